//! Posts alerts to an HTTP endpoint. Its URL may hold a secret, so no message shows it.

use std::time::Duration;

use anyhow::Result;
use reqwest::blocking::Client;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{StatusCode, Url};

use crate::options::usage_error;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Webhook {
    client: Client,
    url: Url,
}

impl Webhook {
    pub fn new(url: &str) -> Result<Self> {
        let url = url.parse().ok().filter(|url: &Url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| usage_error("--webhook must be an http:// or https:// URL"))?;
        Ok(Self {
            client: Client::builder().timeout(REQUEST_TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?,
            url,
        })
    }

    /// Retries until the receiver accepts the alert or refuses it permanently.
    pub fn post_alert(&self, id: &str, payload: &[u8]) -> Result<()> {
        let mut backoff = Duration::from_millis(500);
        loop {
            let request = self
                .client
                .post(self.url.clone())
                .header(CONTENT_TYPE, "application/json")
                .header("Idempotency-Key", id);
            let (cause, retry_after) = match request.body(payload.to_vec()).send() {
                Ok(response) => {
                    let status = response.status();
                    // 409 is how a receiver says that it has this idempotency key already.
                    if status.is_success() || status == StatusCode::CONFLICT {
                        return Ok(());
                    } else if !status.is_server_error()
                        && ![StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
                    {
                        return Err(usage_error(format!(
                            "the webhook answered {status} to alert {id}; the next run starts with that alert"
                        )));
                    }
                    let seconds =
                        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                    (status.to_string(), Duration::from_secs(seconds.unwrap_or(0)))
                }
                Err(error) if error.is_builder() => {
                    return Err(usage_error(format!("alert {id} cannot be posted: {}", error.without_url())));
                }
                Err(error) => (error.without_url().to_string(), Duration::ZERO),
            };
            let delay = backoff.max(retry_after.min(MAX_RETRY_AFTER));
            tracing::warn!("the webhook failed, retrying in {delay:?}: {cause}");
            std::thread::sleep(delay);
            backoff = (2 * backoff).min(MAX_BACKOFF);
        }
    }
}
