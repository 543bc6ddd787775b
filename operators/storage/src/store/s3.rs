//! The S3 client, and the classification of its errors.

use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use runout_fleet::{Error, Result};

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("the system allows one more thread")
});

/// The HTTP statuses that one store has received. The library's errors do not expose them.
#[derive(Debug, Default)]
pub struct ResponseLog {
    /// Zero if the last request got no response.
    last_status: AtomicU16,
    /// A write has succeeded, so the bucket, region and credentials were right.
    has_written: AtomicBool,
}

impl ResponseLog {
    /// A refusal is permanent until a write has succeeded. After that it may be a credential that is being renewed.
    pub fn classify_error(&self, path: String, cause: String) -> Error {
        let is_refusal = matches!(self.last_status.load(Ordering::Relaxed), 301 | 307 | 400 | 401 | 403..=405 | 501);
        if is_refusal && !self.has_written.load(Ordering::Relaxed) {
            Error::usage(path, format!("check the bucket, its region and the AWS_* credentials: {cause}"))
        } else {
            Error::unavailable(path, cause)
        }
    }
}

#[derive(Debug)]
struct LoggingConnector(Arc<ResponseLog>);

#[derive(Debug)]
struct LoggingClient(HttpClient, Arc<ResponseLog>);

impl HttpConnector for LoggingConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(LoggingClient(ReqwestConnector::default().connect(options)?, self.0.clone())))
    }
}

#[async_trait::async_trait]
impl HttpService for LoggingClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (Self(client, log), is_write) =
            (self, request.method() == "PUT" && request.headers().contains_key("authorization"));
        log.last_status.store(0, Ordering::Relaxed);
        let response = client.execute(request).await?;
        log.last_status.store(response.status().as_u16(), Ordering::Relaxed);
        log.has_written.fetch_or(is_write && response.status().is_success(), Ordering::Relaxed);
        Ok(response)
    }
}

pub fn connect(location: &str, responses: &Arc<ResponseLog>) -> Result<Arc<dyn ObjectStore>> {
    let path = location.trim_start_matches("s3://");
    let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
    let builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        // The library's timeout includes the body. `run_request` applies one that grows with the body instead.
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1d")
        .with_retry(RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() })
        .with_http_connector(LoggingConnector(responses.clone()));
    let objects = builder.build().map_err(|error| Error::usage(location, error))?;
    Ok(Arc::new(PrefixStore::new(objects, Path::parse(prefix).map_err(|error| Error::usage(location, error))?)))
}

pub fn run_request<T>(request: impl Future<Output = object_store::Result<T>>, timeout: Duration) -> Result<T, String> {
    match RUNTIME.block_on(async { tokio::time::timeout(timeout, request).await }) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err(format!("the request timed out after {} s", timeout.as_secs())),
    }
}
