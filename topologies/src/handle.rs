//! What a running job shares with the rest of its process: metrics, the fleet's status, and the stop flag.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use runout_fleet::{AssetStatus, Name, Result};

/// How long a store may fail before the run ends, normally and after a stop request. The next run repeats the work.
const STORE_RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const STOPPING_STORE_RETRY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Metrics {
    pub records: Counter,
    pub rejects: Counter,
    pub duplicates: Counter,
    pub ignored: Counter,
    pub frames: Counter,
    pub alerts: Counter,
    pub lost_messages: Counter,
    pub store_errors: Counter,
    pub kafka_errors: Counter,
    pub quarantined_assets: Counter,
    pub checkpoints: Counter,
    pub start_timestamp: Gauge,
    pub last_checkpoint_timestamp: Gauge,
    pub checkpoint_stall: Gauge<f64, AtomicU64>,
    pub lag_messages: Gauge,
    pub unavailable_partitions: Gauge,
    pub unsent_alerts: Gauge,
    /// This process's workers whose brokers do not respond.
    pub disconnected_sources: Gauge,
    pub open_alerts: Family<[(&'static str, &'static str); 1], Gauge>,
}

/// Every asset's status, and the fleet views as JSON by view and key.
#[derive(Clone, Debug, Default)]
pub struct FleetStatus {
    pub statuses: BTreeMap<Name, AssetStatus>,
    pub views: BTreeMap<Name, BTreeMap<String, String>>,
}

#[derive(Default)]
pub struct JobHandle {
    pub metrics: Metrics,
    /// Set this to have the job commit what it has and end.
    pub stop_flag: Arc<AtomicBool>,
    /// The archive has been read to its end.
    pub is_finished: AtomicBool,
    /// The state is restored and the sources are open.
    pub is_started: AtomicBool,
    /// Archive rows that this and earlier runs have read.
    pub read_row_count: AtomicU64,
    pub(crate) epoch: AtomicU64,
    status: RwLock<FleetStatus>,
}

impl JobHandle {
    pub fn read_status(&self) -> RwLockReadGuard<'_, FleetStatus> {
        self.status.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write_status(&self) -> RwLockWriteGuard<'_, FleetStatus> {
        self.status.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn request_stop(&self) {
        self.stop_flag.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stop_flag.load(Ordering::Relaxed)
    }

    fn is_source_up(&self) -> bool {
        self.is_started.load(Ordering::Relaxed) && self.metrics.disconnected_sources.get() == 0
    }

    /// Whether the job is reading its input.
    pub fn is_ready(&self) -> bool {
        self.is_source_up() && !self.is_stopping()
    }

    /// Repeats an idempotent operation on the output's store while it fails transiently.
    pub(crate) fn retry_store<T>(&self, mut operation: impl FnMut() -> Result<T>) -> Result<T> {
        let mut first_failure_time = None;
        loop {
            let timeout = if self.is_stopping() { STOPPING_STORE_RETRY_TIMEOUT } else { STORE_RETRY_TIMEOUT };
            match operation() {
                Err(error)
                    if error.is_retryable()
                        && first_failure_time.get_or_insert_with(Instant::now).elapsed() < timeout =>
                {
                    self.metrics.store_errors.inc();
                    tracing::warn!("cannot write the output, retrying: {error}");
                    std::thread::sleep(Duration::from_secs(2));
                }
                result => return result,
            }
        }
    }

    /// In the OpenMetrics text format.
    pub fn encode_metrics(&self) -> String {
        let (metrics, mut registry) = (&self.metrics, Registry::with_prefix("runout"));
        for (name, help, counter) in [
            ("records", "Records read", &metrics.records),
            ("rejects", "Records that could not be used", &metrics.rejects),
            ("duplicates", "Records received again", &metrics.duplicates),
            ("ignored", "Foreign messages skipped", &metrics.ignored),
            ("frames", "Frames analysed", &metrics.frames),
            ("alerts", "Changes of alert episodes", &metrics.alerts),
            ("lost_messages", "Messages that were removed before they were read", &metrics.lost_messages),
            ("store_errors", "Failed attempts to write the output", &metrics.store_errors),
            ("kafka_errors", "Errors that the Kafka clients reported", &metrics.kafka_errors),
            ("quarantined_assets", "Quarantines after a panic in an asset's analysis", &metrics.quarantined_assets),
            ("checkpoints", "Checkpoints committed", &metrics.checkpoints),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, help, gauge) in [
            ("start_timestamp_seconds", "When this run started", &metrics.start_timestamp),
            (
                "last_checkpoint_timestamp_seconds",
                "When the last checkpoint was committed",
                &metrics.last_checkpoint_timestamp,
            ),
            ("lag_messages", "Messages that this process has yet to read", &metrics.lag_messages),
            (
                "unavailable_partitions",
                "This process's partitions that do not respond",
                &metrics.unavailable_partitions,
            ),
            ("unsent_alerts", "Alerts that wait for the brokers", &metrics.unsent_alerts),
        ] {
            registry.register(name, help, gauge.clone());
        }
        registry.register(
            "source_up",
            "1 while the input can be read",
            ConstGauge::new(i64::from(self.is_source_up())),
        );
        registry.register(
            "checkpoint_stall_seconds",
            "How long the last snapshot blocked the stream",
            metrics.checkpoint_stall.clone(),
        );
        registry.register("open_alerts", "Open episodes", metrics.open_alerts.clone());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string does not fail");
        text
    }
}
