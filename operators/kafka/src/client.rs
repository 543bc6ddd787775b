//! Client settings, the classification of Kafka's errors, and librdkafka's callbacks.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};
use runout_fleet::{Error, Result};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const ENVIRONMENT_PREFIX: &str = "RUNOUT_KAFKA_";
/// A dropped connection during a handshake has the same code as a refusal, so it is permanent only if no other
/// error follows within this time.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);
/// An error is logged again after this time, so that every outage is logged and none floods the log.
const LOG_INTERVAL: Duration = Duration::from_secs(30);
const FETCH_BYTES: usize = 8 << 20;
/// The delivery guarantees depend on these, so users may not set them.
const RESERVED_KEYS: [&str; 7] = [
    "transactional.id",
    "isolation.level",
    "enable.auto.commit",
    "auto.offset.reset",
    "enable.partition.eof",
    "group.id",
    "enable.idempotence",
];

/// It has no `Debug`, so that its secrets cannot reach a log.
#[derive(Clone)]
pub struct KafkaSettings {
    pub brokers: String,
    overrides: BTreeMap<String, String>,
    /// Shared by all clients that are created from these settings.
    errors: Arc<ErrorLog>,
}

impl KafkaSettings {
    /// Takes librdkafka settings from `RUNOUT_KAFKA_*` variables, and then from `overrides`.
    pub fn new(brokers: &str, overrides: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let key = name.to_str()?.strip_prefix(ENVIRONMENT_PREFIX)?.to_lowercase().replace('_', ".");
            Some((key, value.into_string().ok()?))
        });
        let overrides: BTreeMap<_, _> = variables.chain(overrides).collect();
        match overrides.keys().find(|key| RESERVED_KEYS.contains(&key.as_str())) {
            Some(key) => Err(Error::usage(format!("Kafka setting `{key}`"), "runout sets this itself; leave it out")),
            None => Ok(Self { brokers: brokers.to_owned(), overrides, errors: Arc::default() }),
        }
    }

    /// For the embedded broker, to which the environment's settings do not apply.
    pub fn from_brokers(brokers: &str) -> Self {
        Self { brokers: brokers.to_owned(), overrides: BTreeMap::new(), errors: Arc::default() }
    }

    /// The errors that all clients have reported so far.
    pub fn count_errors(&self) -> u64 {
        self.errors.count.load(Ordering::Relaxed)
    }

    pub(crate) fn create_client<T: FromClientConfigAndContext<ClientEvents>>(
        &self,
        defaults: &[(&str, &str)],
    ) -> Result<T> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("client.id", "runout").set("socket.nagle.disable", "true");
        config.set("reconnect.backoff.max.ms", "2000").set_log_level(RDKafkaLogLevel::Error);
        // The vendored OpenSSL has no default CA store, but it reads these variables.
        let has_ca_variable = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
        for prefix in ["ssl.ca.", "https.ca."] {
            if !has_ca_variable && !self.overrides.keys().any(|key| key.starts_with(prefix)) {
                config.set(format!("{prefix}location"), "probe");
            }
        }
        for (key, value) in defaults.iter().copied().chain(self.overrides.iter().map(|(key, value)| (&**key, &**value)))
        {
            config.set(key, value);
        }
        let events = ClientEvents { errors: self.errors.clone(), ..ClientEvents::default() };
        config.create_with_context(events).map_err(|error| match error {
            // This error's own text would repeat the value, which may be a secret.
            KafkaError::ClientConfig(_, cause, key, _) => Error::usage(format!("Kafka setting `{key}`"), cause),
            other => Error::usage("Kafka settings", other),
        })
    }

    pub(crate) fn create_consumer(&self, extra_defaults: &[(&str, &str)]) -> Result<KafkaConsumer> {
        // librdkafka refuses a `fetch.max.bytes` below `message.max.bytes`.
        let message_bytes = self.overrides.get("message.max.bytes").and_then(|bytes| bytes.parse().ok());
        let fetch_bytes = FETCH_BYTES.max(message_bytes.unwrap_or(0)).to_string();
        let defaults = [
            ("enable.auto.commit", "false"),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "earliest"),
            // The queue bounds memory in a backlog; the default pause of a second when it is full would bound speed.
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.max.bytes", &fetch_bytes),
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.wait.max.ms", "50"),
        ];
        self.create_client(&[&defaults, extra_defaults].concat())
    }

    /// A consumer with no group, for metadata and watermarks. Its requests never queue behind a fetch.
    pub(crate) fn create_metadata_client(&self) -> Result<KafkaConsumer> {
        self.create_consumer(&[])
    }

    /// Connects once, so that a wrong address or password gives one clear error and not endless retries.
    pub fn check_connection(&self) -> Result<()> {
        let (consumer, start) = (self.create_metadata_client()?, Instant::now());
        let subject = format!("Kafka at {}", self.brokers);
        // An unreachable identity provider has the same code as a refused login.
        let uses_oidc =
            self.overrides.get("sasl.oauthbearer.method").is_some_and(|method| method.eq_ignore_ascii_case("oidc"));
        while consumer.fetch_metadata(None, Duration::from_millis(500)).is_err() {
            drain_events(&consumer);
            let series = consumer.context().error_series.lock().expect("callbacks do not panic").clone();
            let persistent = series.as_ref().filter(|series| series.first_time.elapsed() > REFUSAL_TIMEOUT);
            let advice = persistent.and_then(|series| match series.code {
                RDKafkaErrorCode::Authentication if !uses_oidc => {
                    Some("the login was refused; check the user name, password and mechanism")
                }
                RDKafkaErrorCode::SSL => Some("TLS failed; check security.protocol and ssl.ca.location"),
                _ => None,
            });
            let cause = series.map_or("no response".to_owned(), |series| series.reason);
            if let Some(advice) = advice {
                return Err(Error::usage(subject, format!("{advice} ({cause})")));
            } else if start.elapsed() > REQUEST_TIMEOUT {
                return Err(Error::unavailable(subject, format!("no broker could be reached ({cause})")));
            }
        }
        Ok(())
    }

    pub(crate) fn convert_error(&self, operation: &str, error: KafkaError) -> Error {
        use RDKafkaErrorCode::*;
        let subject = format!("{operation} on Kafka at {}", self.brokers);
        let code = match &error {
            KafkaError::Transaction(error) => Some(error.code()),
            KafkaError::AdminOp(code) => Some(*code),
            other => other.rdkafka_error_code(),
        };
        // A fenced producer is transient here: a transaction timeout fences too, and only the output's manifest tells.
        match code {
            Some(
                TopicAuthorizationFailed
                | GroupAuthorizationFailed
                | ClusterAuthorizationFailed
                | TransactionalIdAuthorizationFailed
                | InvalidTopic
                | InvalidConfig
                | PolicyViolation
                | MessageSizeTooLarge,
            ) => Error::usage(subject, error),
            _ => Error::unavailable(subject, error),
        }
    }
}

pub(crate) type KafkaConsumer = BaseConsumer<ClientEvents>;

/// Runs the callbacks of a consumer that reads no partition.
pub(crate) fn drain_events(consumer: &KafkaConsumer) {
    // With no timeout, a poll returns `None` after the first log event.
    while consumer.poll(Duration::from_millis(1)).is_some() {}
}

#[derive(Default)]
struct ErrorLog {
    count: AtomicU64,
    /// By error code.
    logged_times: Mutex<BTreeMap<i32, Instant>>,
}

/// Consecutive errors with one code.
#[derive(Clone)]
struct ErrorSeries {
    code: RDKafkaErrorCode,
    reason: String,
    first_time: Instant,
}

/// Collects what librdkafka reports through callbacks.
#[derive(Default)]
pub(crate) struct ClientEvents {
    errors: Arc<ErrorLog>,
    error_series: Mutex<Option<ErrorSeries>>,
    /// The offset after the last message delivered to each partition, and the first failure.
    deliveries: Mutex<(BTreeMap<i32, i64>, Option<KafkaError>)>,
}

impl ClientEvents {
    pub fn take_deliveries(&self) -> Result<BTreeMap<i32, i64>, KafkaError> {
        let (offsets, failure) = std::mem::take(&mut *self.deliveries.lock().expect("callbacks do not panic"));
        failure.map_or(Ok(offsets), Err)
    }
}

impl ClientContext for ClientEvents {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let (code, now) = (error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown), Instant::now());
        if matches!(code, RDKafkaErrorCode::PartitionEOF | RDKafkaErrorCode::AllBrokersDown) {
            return;
        }
        let mut series = self.error_series.lock().expect("callbacks do not panic");
        let first_time = series.as_ref().filter(|series| series.code == code).map_or(now, |series| series.first_time);
        *series = Some(ErrorSeries { code, reason: reason.to_owned(), first_time });
        self.errors.count.fetch_add(1, Ordering::Relaxed);
        let mut logged_times = self.errors.logged_times.lock().expect("callbacks do not panic");
        if logged_times.get(&(code as i32)).is_none_or(|time| time.elapsed() > LOG_INTERVAL) {
            logged_times.insert(code as i32, now);
            tracing::warn!("Kafka: {reason}");
        }
    }
}

impl ConsumerContext for ClientEvents {}

impl ProducerContext for ClientEvents {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        let mut deliveries = self.deliveries.lock().expect("callbacks do not panic");
        match result {
            Ok(message) => drop(deliveries.0.insert(message.partition(), message.offset() + 1)),
            Err((error, _)) => drop(deliveries.1.get_or_insert(error.clone())),
        }
    }
}
