//! Publishes fleet views, heartbeats and the consumer group's offsets on its own thread, so no outage delays a commit.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use runout_fleet::{Result, Time, ViewRow};
use runout_kafka::{ConsumerGroup, Offsets, Positions, TopicProducer, read_to_end};

use crate::handle::JobHandle;
use crate::job::{DEFAULT_GROUP, StreamOptions};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// The next run sends whatever is not delivered within this time.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(4);

enum Request {
    Views(Vec<ViewRow>),
    Positions(Positions),
    /// The sender is dropped once everything before it is delivered.
    Close(mpsc::Sender<()>),
}

/// If the publisher has ended, it has reported the cause, so its requests may be dropped.
pub struct PublisherHandle(mpsc::Sender<Request>);

impl PublisherHandle {
    pub fn publish_views(&self, rows: Vec<ViewRow>) {
        let _ = self.0.send(Request::Views(rows));
    }

    pub fn commit_positions(&self, positions: Positions) {
        let _ = self.0.send(Request::Positions(positions));
    }

    pub fn close_publisher(self) {
        let (sender, receiver) = mpsc::channel();
        let _ = self.0.send(Request::Close(sender));
        let _ = receiver.recv_timeout(CLOSE_TIMEOUT);
    }
}

pub struct ViewPublisher {
    options: StreamOptions,
    output_id: String,
    handle: Arc<JobHandle>,
    producer: TopicProducer,
    group: ConsumerGroup,
    requests: mpsc::Receiver<Request>,
    /// The topic may differ from the views.
    is_stale: bool,
    heartbeat_time: Option<Instant>,
}

impl ViewPublisher {
    pub fn open(options: &StreamOptions, output_id: &str, handle: &Arc<JobHandle>) -> Result<(Self, PublisherHandle)> {
        let group = ConsumerGroup::claim(
            &options.settings,
            options.group.as_deref(),
            DEFAULT_GROUP,
            &options.views_topic,
            output_id,
        )?;
        if group.name != options.get_reader_group() {
            tracing::warn!(
                "another output uses the group `{DEFAULT_GROUP}`, so this one uses `{}`; --group sets the name",
                group.name
            );
        }
        let (producer, (sender, requests)) = (TopicProducer::new(&options.settings, Some(output_id))?, mpsc::channel());
        let (options, output_id, handle) = (options.clone(), output_id.to_owned(), handle.clone());
        Ok((
            Self { options, output_id, handle, producer, group, requests, is_stale: true, heartbeat_time: None },
            PublisherHandle(sender),
        ))
    }

    pub fn run_loop(mut self) -> Result<()> {
        // The first request follows the first update of the views.
        let mut first_request = self.requests.recv().ok();
        loop {
            let (mut changes, mut positions, mut close_sender) = (BTreeMap::new(), None, None);
            for request in first_request.into_iter().chain(self.requests.try_iter()) {
                match request {
                    Request::Views(rows) => {
                        changes.extend(rows.into_iter().map(|row| (self.format_key(&row.view, &row.key), row.value)))
                    }
                    Request::Positions(newest) => positions = Some(newest),
                    Request::Close(sender) => close_sender = Some(sender),
                }
            }
            match self.publish_changes(changes, close_sender.is_some()) {
                Err(error) if error.is_retryable() => {
                    tracing::warn!("fleet views are waiting: {error}");
                    self.is_stale = true;
                }
                result => result?,
            }
            // Only lag tools read these offsets, and the next checkpoint commits them again.
            if let Some(Err(error)) = positions.map(|positions| self.group.commit_positions(&positions)) {
                tracing::debug!("{error}");
            }
            first_request = match self.requests.recv_timeout(Duration::from_secs(1)) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                result => result.ok(),
            };
        }
    }

    fn format_key(&self, view: &str, key: &str) -> String {
        format!("{}/{view}/{key}", self.group.name)
    }

    fn send_view(&self, key: &str, value: Option<&str>) -> Result<()> {
        self.producer.send(&self.options.views_topic, key, value.map(str::as_bytes))
    }

    fn publish_changes(&mut self, changes: BTreeMap<String, Option<String>>, is_closing: bool) -> Result<()> {
        let is_heartbeat_due = self.heartbeat_time.is_none_or(|time| time.elapsed() >= HEARTBEAT_INTERVAL);
        if is_heartbeat_due {
            self.heartbeat_time = Some(Instant::now());
        }
        if !self.is_stale {
            changes.iter().try_for_each(|(key, value)| self.send_view(key, value.as_deref()))?;
        } else if is_heartbeat_due || is_closing {
            self.synchronize_topic()?;
            self.is_stale = false;
        }
        if is_heartbeat_due {
            self.send_heartbeat()?;
        }
        if is_closing { self.producer.flush(CLOSE_TIMEOUT) } else { Ok(()) }
    }

    /// Makes the topic equal to the views, also where a run that crashed was ahead of its checkpoint.
    fn synchronize_topic(&self) -> Result<()> {
        let (prefix, mut published) = (format!("{}/", self.group.name), BTreeMap::new());
        read_to_end(&self.options.settings, &self.group.name, &self.options.views_topic, Offsets::new(), |message| {
            if message.key.starts_with(&prefix) {
                published.insert(message.key, message.payload);
            }
        })?;
        let views = self.handle.read_status().views.clone();
        for (key, value) in
            views.iter().flat_map(|(view, keys)| keys.iter().map(|(key, value)| (self.format_key(view, key), value)))
        {
            if published.remove(&key).flatten().as_deref() != Some(value.as_bytes()) {
                self.send_view(&key, Some(value))?;
            }
        }
        published.iter().filter(|(_, value)| value.is_some()).try_for_each(|(key, _)| self.send_view(key, None))
    }

    fn send_heartbeat(&self) -> Result<()> {
        let (status, metrics) = (self.handle.read_status(), &self.handle.metrics);
        let heartbeat = serde_json::json!({
            "time": Time::now(),
            "output": self.output_id,
            "every_seconds": HEARTBEAT_INTERVAL.as_secs(),
            "assets": status.statuses.len(),
            "open_alerts": status.statuses.values().map(|status| status.alerts.len()).sum::<usize>(),
            "frames": metrics.frames.get(),
            "rejects": metrics.rejects.get(),
        });
        drop(status);
        self.producer.send(&self.options.heartbeats_topic, &self.group.name, Some(heartbeat.to_string().as_bytes()))
    }
}
