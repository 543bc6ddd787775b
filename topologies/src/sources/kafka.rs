//! Records and events from Kafka.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use runout_fleet::{Fleet, JournalAction, Reject, Result, Time};
use runout_kafka::messages::{Decoded, decode_event, decode_message};
use runout_kafka::{DataLoss, KafkaSource, Positions, SourceItem, SourceProgress};

use super::source::{ReadStatus, Shard, Source};
use crate::handle::JobHandle;
use crate::job::StreamOptions;
use crate::message::Input;

pub struct StreamSource {
    source: KafkaSource,
    options: StreamOptions,
    fleet: Arc<Fleet>,
    handle: Arc<JobHandle>,
    worker_index: usize,
    /// This worker's part of each gauge: lag, unavailable partitions, and 1 while it is disconnected.
    gauge_values: [i64; 3],
    has_connected: bool,
}

impl StreamSource {
    pub fn open(
        options: &StreamOptions,
        fleet: &Arc<Fleet>,
        handle: &Arc<JobHandle>,
        shard: Shard,
        positions: Positions,
    ) -> Result<Self> {
        let subscription = options.create_subscription(options.list_input_topics())?;
        let source = KafkaSource::open(&options.settings, options.get_reader_group(), subscription, shard, positions)?;
        handle.metrics.disconnected_sources.inc();
        let (options, fleet, handle) = (options.clone(), fleet.clone(), handle.clone());
        Ok(Self {
            source,
            options,
            fleet,
            handle,
            worker_index: shard.0,
            gauge_values: [0, 0, 1],
            has_connected: false,
        })
    }
}

impl Source for StreamSource {
    fn read_inputs(&mut self, timeout: Duration, inputs: &mut Vec<Input>) -> Result<ReadStatus> {
        let (fleet, metrics, worker_index) = (&*self.fleet, &self.handle.metrics, self.worker_index);
        let is_active = self.source.poll(timeout, |item| match item {
            SourceItem::Message { topic, origin, payload } if topic == self.options.events_topic => {
                match decode_event(fleet, origin, payload) {
                    Ok(event) => inputs.extend(
                        fleet
                            .find_asset_id(&event.asset)
                            .map(|id| Input::submit_action(id, JournalAction::Event(event))),
                    ),
                    Err(reject) => inputs.push(Input::forward_reject(worker_index, reject)),
                }
            }
            SourceItem::Message { origin, payload, .. } => {
                let decoded = decode_message(fleet, &origin, payload, Time::now());
                metrics.records.inc_by(decoded.len() as u64);
                for item in decoded {
                    match item {
                        Decoded::Record(record) => inputs.push(Input::Record(record)),
                        Decoded::Rejected(reject) => inputs.push(Input::forward_reject(worker_index, reject)),
                        Decoded::Ignored => _ = metrics.ignored.inc(),
                    }
                }
            }
            SourceItem::Loss(DataLoss { origin, message_count, reason }) => {
                tracing::error!(partition = %origin.source, "{reason}");
                metrics.lost_messages.inc_by(message_count);
                inputs.push(Input::forward_reject(worker_index, Reject::new(origin, None, reason, Vec::new())));
            }
        })?;
        Ok(if is_active { ReadStatus::Active } else { ReadStatus::Idle })
    }

    fn get_positions(&mut self) -> Positions {
        self.source.get_positions()
    }

    fn compute_progress(&mut self) -> Option<SourceProgress> {
        let (progress, metrics) = (self.source.compute_progress(), &self.handle.metrics);
        let values =
            [progress.lag_messages as i64, progress.unavailable_partition_count as i64, i64::from(!progress.is_up)];
        let previous_values = std::mem::replace(&mut self.gauge_values, values);
        for (index, gauge) in [&metrics.lag_messages, &metrics.unavailable_partitions, &metrics.disconnected_sources]
            .into_iter()
            .enumerate()
        {
            gauge.inc_by(values[index] - previous_values[index]);
        }
        metrics.kafka_errors.inner().fetch_max(self.options.settings.count_errors(), Ordering::Relaxed);
        let (brokers, worker) = (&self.options.settings.brokers, self.worker_index);
        match values[2] - previous_values[2] {
            1 => tracing::error!(worker, "Kafka at {brokers} does not respond; nothing is read until it does"),
            -1 if std::mem::replace(&mut self.has_connected, true) => {
                tracing::info!(worker, "Kafka at {brokers} responds again")
            }
            _ if progress.is_up && values[1] > previous_values[1] => {
                tracing::warn!(worker, "{} partitions are unavailable", values[1])
            }
            _ => {}
        }
        Some(progress)
    }
}
