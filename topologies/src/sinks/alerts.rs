//! Sends each alert exactly once, without waiting for a checkpoint.
//!
//! Worker 0 appends to a queue, and a sender thread drains it in Kafka transactions. A checkpoint stores the queue and
//! the topic's offsets. A later run reads the topic back from those offsets, and skips the alerts that it finds.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use runout_fleet::{Alert, Error, JournalEntry, Name, Result, Time};
use runout_kafka::{AlertProducer, TopicKind, TopicPosition, ensure_topic};
use runout_storage::Store;

use crate::checkpoint::journal::write_journal_file;
use crate::checkpoint::read_newest_manifest;
use crate::checkpoint::schema::{AlertTopicState, Manifest};
use crate::handle::JobHandle;
use crate::job::StreamOptions;
use crate::message::Output;

/// How long the last checkpoint waits for the queue to drain. The next run sends what remains.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_TRANSACTION_ALERT_COUNT: usize = 10_000;

struct Queue {
    /// `unsent` is the queue, including the transaction in progress.
    state: AlertTopicState,
    /// Entries that are durable nowhere yet, each with the number of cuts before it.
    unsaved_entries: Vec<(u64, JournalEntry)>,
    /// Keys of journal files, each with the number of cuts before its last entry.
    journal_files: Vec<(u64, String)>,
    cut_count: u64,
}

#[derive(Clone)]
pub struct AlertSink {
    queue: Arc<(Mutex<Queue>, Condvar)>,
    handle: Arc<JobHandle>,
}

impl AlertSink {
    fn lock_queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn notify_change(&self, queue: &Queue) {
        self.handle.metrics.unsent_alerts.set(queue.state.unsent.len() as i64);
        self.queue.1.notify_all();
    }

    /// Queues the alerts that no earlier run has sent. It never waits for I/O.
    pub fn enqueue_outputs(&self, outputs: &[Output]) {
        let queue = &mut *self.lock_queue();
        let previous_count = queue.state.unsent.len();
        for output in outputs {
            match output {
                Output::Journal(entry) => queue.unsaved_entries.push((queue.cut_count, entry.clone())),
                Output::Frame(frame) => {
                    queue.state.unsent.extend(
                        frame.alerts.iter().filter(|alert| queue.state.ahead.remove(&alert.id).is_none()).cloned(),
                    );
                }
                _ => {}
            }
        }
        if queue.state.unsent.len() > previous_count {
            self.notify_change(queue);
        }
    }

    /// The state for a checkpoint of everything that has been enqueued.
    pub fn mark_cut(&self, is_last: bool) -> AlertTopicState {
        let timeout = if is_last { DRAIN_TIMEOUT } else { Duration::ZERO };
        let result =
            self.queue.1.wait_timeout_while(self.lock_queue(), timeout, |queue| !queue.state.unsent.is_empty());
        let (mut queue, _) = result.unwrap_or_else(PoisonError::into_inner);
        if is_last && !queue.state.unsent.is_empty() {
            tracing::warn!("{} alerts are not delivered; the next run sends them", queue.state.unsent.len());
        }
        queue.cut_count += 1;
        queue.state.clone()
    }

    /// The first `cut_count` cuts are committed. Returns the keys of the journal files that this makes obsolete.
    pub fn release_journal(&self, cut_count: u64) -> Vec<String> {
        let mut queue = self.lock_queue();
        queue.unsaved_entries.retain(|(cut_index, _)| *cut_index >= cut_count);
        queue.journal_files.extract_if(.., |(cut_index, _)| *cut_index < cut_count).map(|(_, key)| key).collect()
    }

    /// The asset and time of each alert that an earlier run sent after its last checkpoint.
    pub fn list_sent_ahead(&self) -> Vec<(Name, Time)> {
        self.lock_queue().state.ahead.values().cloned().collect()
    }

    /// Reconciles the queue with the `sent` alerts that a newly opened producer has found in the topic.
    fn reconcile_queue(&self, position: &TopicPosition, sent: Vec<Alert>, is_new_run: bool) {
        let (status, mut queue) = (self.handle.read_status(), self.lock_queue());
        let state = &mut queue.state;
        let is_new_log = state.log_id.is_some() && state.log_id != position.log_id;
        if is_new_log {
            tracing::warn!(
                "topic {} was created again or is on another cluster, so the open episodes are announced again",
                state.topic
            );
            state.ahead.clear();
        }
        if std::mem::take(&mut state.announce) || is_new_log {
            // An episode with a queued message is announced by that message.
            let queued_episodes: HashSet<_> = state.unsent.iter().map(|alert| alert.episode_id.clone()).collect();
            let open_alerts = status.statuses.values().flat_map(|status| &status.alerts);
            state.unsent.splice(..0, open_alerts.filter(|alert| !queued_episodes.contains(&alert.episode_id)).cloned());
        }
        let mut sent: BTreeMap<_, _> = sent.into_iter().map(|alert| (alert.id, (alert.asset, alert.time))).collect();
        state.unsent.retain(|alert| sent.remove(&alert.id).is_none());
        // Another log is read from its beginning, so it may hold alerts that will not be computed again.
        let get_frame_time = |asset: &Name| Some(status.statuses.get(asset)?.health.as_ref()?.time);
        sent.retain(|_, (asset, time)| !is_new_log || (is_new_run && Some(*time) >= get_frame_time(asset)));
        state.ahead.extend(sent);
        (state.offsets, state.log_id) = (position.offsets.clone(), position.log_id.clone());
        self.notify_change(&queue);
    }
}

pub struct AlertSender {
    sink: AlertSink,
    options: StreamOptions,
    store: Store,
    output_id: String,
    writer_id: String,
    /// `None` after a failure, until it is opened again.
    producer: Option<AlertProducer>,
}

impl AlertSender {
    /// Fences earlier senders, and learns what they sent after the checkpoint that `state` is from.
    pub fn open(
        options: &StreamOptions,
        store: &Store,
        manifest: &Manifest,
        state: AlertTopicState,
        handle: &Arc<JobHandle>,
    ) -> Result<(Self, AlertSink)> {
        let queue = Queue { state, unsaved_entries: Vec::new(), journal_files: Vec::new(), cut_count: 0 };
        let sink = AlertSink { queue: Arc::new((Mutex::new(queue), Condvar::new())), handle: handle.clone() };
        let (output_id, writer_id) = (manifest.output_id.clone(), manifest.writer_id.clone());
        let mut sender = Self {
            sink: sink.clone(),
            options: options.clone(),
            store: store.clone(),
            output_id,
            writer_id,
            producer: None,
        };
        sender.open_producer(true).map(|()| (sender, sink))
    }

    fn check_ownership(&self) -> Result<()> {
        match read_newest_manifest(&self.store)? {
            Some(manifest) if manifest.writer_id == self.writer_id => Ok(()),
            _ => Err(Error::Fenced(self.store.get_location().to_owned())),
        }
    }

    /// Opening a producer fences all others, so only the output's current writer may open one or use it.
    fn open_producer(&mut self, is_new_run: bool) -> Result<()> {
        let StreamOptions { settings, alerts_topic, .. } = &self.options;
        let queue = self.sink.lock_queue();
        let position = TopicPosition { offsets: queue.state.offsets.clone(), log_id: queue.state.log_id.clone() };
        drop(queue);
        if !is_new_run {
            ensure_topic(settings, alerts_topic, TopicKind::Alerts)?;
        }
        self.check_ownership()?;
        let (producer, sent) =
            AlertProducer::open(settings, self.options.get_reader_group(), alerts_topic, &self.output_id, &position)?;
        self.check_ownership()?;
        self.sink.reconcile_queue(&producer.position, sent, is_new_run);
        self.producer = Some(producer);
        Ok(())
    }

    /// What an alert depends on must be durable before the alert is sent.
    fn save_journal(&self, alerts: &[Alert]) -> Result<()> {
        let assets: HashSet<_> = alerts.iter().map(|alert| &alert.asset).collect();
        let (cut_indices, entries): (Vec<u64>, Vec<_>) =
            self.sink.lock_queue().unsaved_entries.extract_if(.., |(_, entry)| assets.contains(&entry.asset)).unzip();
        if let Some(cut_index) = cut_indices.last() {
            let key = self.sink.handle.retry_store(|| write_journal_file(&self.store, &entries))?;
            self.sink.lock_queue().journal_files.push((*cut_index, key));
        }
        Ok(())
    }

    fn send_alerts(&mut self, alerts: &[Alert]) -> Result<()> {
        let Some(mut producer) = self.producer.take() else { return self.open_producer(false) };
        producer.send(alerts)?;
        let mut queue = self.sink.lock_queue();
        queue.state.unsent.drain(..alerts.len());
        queue.state.offsets = producer.position.offsets.clone();
        self.sink.notify_change(&queue);
        self.producer = Some(producer);
        Ok(())
    }

    /// Runs until a permanent error. It outlasts any broker outage.
    pub fn run_loop(mut self) -> Result<()> {
        loop {
            let result = self.sink.queue.1.wait_while(self.sink.lock_queue(), |queue| queue.state.unsent.is_empty());
            let alerts: Vec<_> = result
                .unwrap_or_else(PoisonError::into_inner)
                .state
                .unsent
                .iter()
                .take(MAX_TRANSACTION_ALERT_COUNT)
                .cloned()
                .collect();
            self.save_journal(&alerts)?;
            match self.send_alerts(&alerts) {
                Err(error) if error.is_retryable() => {
                    tracing::warn!("alerts are waiting: {error}");
                    std::thread::sleep(Duration::from_secs(1));
                }
                result => result?,
            }
        }
    }
}
