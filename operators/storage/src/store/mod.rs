//! A local directory or an S3 prefix, behind one blocking interface.

mod local;
mod parquet_input;
mod s3;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use runout_fleet::{Error, Result};

/// The time that a request may take, beside the time for its bytes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// A transfer times out below this rate, which is 256 kbit/s.
const MIN_BYTES_PER_SECOND: u64 = 32_000;
/// S3's minimum for every part but the last. Larger objects are transferred in parts of this size.
const PART_BYTES: usize = 5 << 20;

#[derive(Clone, Debug)]
enum Backend {
    Local(PathBuf),
    S3(Arc<s3::ResponseLog>),
}

#[derive(Clone, Debug)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    location: String,
    backend: Backend,
}

/// Whether `location` is `s3://bucket/prefix`. Any other URL is refused, and never taken for a relative path.
pub fn is_remote_location(location: &str) -> Result<bool> {
    let is_scheme =
        |text: &str| text.len() > 1 && text.chars().all(|char| char.is_ascii_alphanumeric() || "+-.".contains(char));
    match location.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) {
        None => Ok(false),
        Some(_) if location.starts_with("s3://") => Ok(true),
        Some(_) => {
            Err(Error::usage(location, "this kind of URL is not supported; give a local path or s3://bucket/prefix"))
        }
    }
}

fn ignore_not_found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Store {
    /// Opens a directory that exists, or `s3://bucket/prefix` with the `AWS_*` variables.
    pub fn open(location: &str) -> Result<Self> {
        let (objects, backend): (Arc<dyn ObjectStore>, _) = if is_remote_location(location)? {
            let responses = Arc::default();
            (s3::connect(location, &responses)?, Backend::S3(responses))
        } else if std::path::Path::new(location).is_dir() {
            let objects = LocalFileSystem::new_with_prefix(location).map_err(|error| Error::usage(location, error))?;
            (Arc::new(objects), Backend::Local(location.into()))
        } else {
            return Err(Error::usage(location, "there is no such directory"));
        };
        Ok(Self { objects, location: location.to_owned(), backend })
    }

    /// Like [`Store::open`], but creates the directory if it is missing.
    pub fn create(location: &str) -> Result<Self> {
        if !is_remote_location(location)? {
            std::fs::create_dir_all(location)
                .map_err(|error| Error::usage(location, format!("the directory cannot be created: {error}")))?;
        }
        Self::open(location)
    }

    pub fn get_location(&self) -> &str {
        &self.location
    }

    /// The object's full path or URL, for messages.
    pub fn format_path(&self, key: &str) -> String {
        format!("{}/{key}", self.location.trim_end_matches('/'))
    }

    /// Runs a request that transfers at most `byte_count` bytes.
    fn send_request<T>(
        &self,
        key: &str,
        byte_count: u64,
        request: impl AsyncFnOnce(&Path) -> object_store::Result<T>,
    ) -> Result<T> {
        let path = Path::parse(key).map_err(|error| Error::usage(self.format_path(key), error))?;
        match &self.backend {
            // Outside a runtime the local store works on the calling thread.
            Backend::Local(_) => futures::executor::block_on(request(&path))
                .map_err(|error| Error::unavailable(self.format_path(key), error)),
            Backend::S3(responses) => {
                let timeout = REQUEST_TIMEOUT + Duration::from_secs(byte_count / MIN_BYTES_PER_SECOND);
                s3::run_request(request(&path), timeout)
                    .map_err(|cause| responses.classify_error(self.format_path(key), cause))
            }
        }
    }

    pub fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let response = self.send_request(key, 0, async |path| ignore_not_found(self.objects.get(path).await))?;
        response
            .map(|response| self.send_request(key, response.meta.size, async |_| response.bytes().await))
            .transpose()
    }

    fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        self.send_request(key, range.end.saturating_sub(range.start), async |path| {
            self.objects.get_range(path, range).await
        })
    }

    /// Writes a whole object durably. Readers see all of it or nothing.
    pub fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        match &self.backend {
            Backend::Local(root) => self.put_file(root, key, &bytes, true).map(drop),
            Backend::S3(_) if bytes.len() > PART_BYTES => self.put_multipart(key, &bytes),
            Backend::S3(_) => self.send_request(key, bytes.len() as u64, async |path| {
                self.objects.put(path, bytes.into()).await.map(drop)
            }),
        }
    }

    /// Like [`Store::put`], but leaves an existing object as it is and then returns false. The check is atomic.
    pub fn put_exclusive(&self, key: &str, bytes: Bytes) -> Result<bool> {
        if let Backend::Local(root) = &self.backend {
            return self.put_file(root, key, &bytes, false);
        }
        self.send_request(key, bytes.len() as u64, async |path| {
            match self.objects.put_opts(path, bytes.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                result => result.map(|_| true),
            }
        })
    }

    /// Like [`Store::put_exclusive`], for keys that every writer gives the same content: a multipart upload has no
    /// atomic check.
    pub fn put_if_absent(&self, key: &str, bytes: Bytes) -> Result<bool> {
        match bytes.len() {
            ..=PART_BYTES => self.put_exclusive(key, bytes),
            _ if self.exists(key)? => Ok(false),
            _ => self.put(key, bytes).map(|()| true),
        }
    }

    /// One part at a time, so that a slow link is not shared and a retry repeats one part.
    fn put_multipart(&self, key: &str, bytes: &Bytes) -> Result<()> {
        let mut upload = self.send_request(key, 0, async |path| self.objects.put_multipart(path).await)?;
        let mut parts = bytes.chunks(PART_BYTES).map(|part| bytes.slice_ref(part));
        let result = parts
            .try_for_each(|part| {
                self.send_request(key, part.len() as u64, async |_| upload.put_part(part.into()).await)
            })
            .and_then(|()| self.send_request(key, PART_BYTES as u64, async |_| upload.complete().await.map(drop)));
        if result.is_err()
            && let Err(error) = self.send_request(key, 0, async |_| upload.abort().await)
        {
            tracing::warn!("the parts of a failed upload were not removed: {error}");
        }
        result
    }

    /// Makes an independent copy. On S3 the server makes it.
    pub fn copy(&self, source_key: &str, key: &str) -> Result<()> {
        if let Backend::Local(_) = self.backend {
            let bytes = self
                .get(source_key)?
                .ok_or_else(|| Error::unavailable(self.format_path(source_key), "it is missing"))?;
            return self.put(key, bytes);
        }
        self.send_request(key, PART_BYTES as u64, async |path| self.objects.copy(&Path::parse(source_key)?, path).await)
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        self.send_request(key, 0, async |path| ignore_not_found(self.objects.delete(path).await).map(drop))
    }

    /// The keys and sizes of all objects under a directory, at any depth, in order.
    pub fn list(&self, directory: &str) -> Result<Vec<(String, u64)>> {
        let mut listing = self.send_request(directory, 0, async |path| Ok(self.objects.list(Some(path))))?;
        let mut keys = Vec::new();
        // Each page has its own timeout.
        while let Some(object) = self.send_request(directory, 0, async |_| listing.try_next().await)? {
            keys.push((object.location.to_string(), object.size));
        }
        keys.sort();
        Ok(keys)
    }

    pub fn exists(&self, key: &str) -> Result<bool> {
        self.send_request(key, 0, async |path| Ok(ignore_not_found(self.objects.head(path).await)?.is_some()))
    }

    pub(crate) fn get_size(&self, key: &str) -> Result<u64> {
        self.send_request(key, 0, async |path| Ok(self.objects.head(path).await?.size))
    }

    /// Fails unless the store accepts a write of the unused `key` and refuses a second one, which fencing relies on.
    pub fn probe_conditional_put(&self, key: &str) -> Result<()> {
        self.put_exclusive(key, Bytes::from_static(b"1"))?;
        let is_overwritten = self.put_exclusive(key, Bytes::from_static(b"2"))?;
        self.delete(key)?;
        let cause = "this store ignores conditional writes (If-None-Match), so two runs could corrupt an output";
        if is_overwritten { Err(Error::usage(&self.location, cause)) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unsupported_urls_are_refused() {
        for location in
            ["gs://bucket/out", "abfss://a@b/c", "s3a://bucket", "S3://bucket", "s3:/bucket", "file:///tmp/out"]
        {
            assert!(matches!(Store::create(location), Err(Error::Usage(_))), "{location}");
        }
        for location in ["out", "C:/out", "./a:/b", "2026-03-01T08:00"] {
            assert!(!is_remote_location(location).unwrap(), "{location}");
        }
    }
}
