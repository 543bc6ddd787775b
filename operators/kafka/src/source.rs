//! One worker's share of the input topics. runout assigns partitions itself, and its checkpoints hold the positions.
//! No method here waits for a broker.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use runout_fleet::{Name, Origin, Result};

use crate::client::KafkaConsumer;
use crate::partition::Partition;
use crate::watermarks::{MonitorEvent, PartitionInfo, SAMPLE_TIMEOUT, start_monitor};
use crate::{DataLoss, KafkaSettings, Position, Positions, Subscription, ffi};

/// A partition with no sample for this long is unavailable, as are the brokers with no metadata.
const AVAILABILITY_TIMEOUT: Duration = Duration::from_secs(2 * SAMPLE_TIMEOUT.as_secs());

pub enum SourceItem<'a> {
    Message { topic: &'a str, origin: Origin, payload: &'a [u8] },
    Loss(DataLoss),
}

/// How far a source has read. Each duration is the time since the moment as of which it is caught up.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct SourceProgress {
    pub partition_delays: Vec<(Name, Duration)>,
    /// The largest among the available partitions, and among all of them while none is.
    pub max_delay: Duration,
    pub lag_messages: u64,
    pub unavailable_partition_count: usize,
    /// The brokers respond.
    pub is_up: bool,
}

pub struct KafkaSource {
    /// `None` only while it is dropped.
    consumer: Option<Arc<KafkaConsumer>>,
    settings: KafkaSettings,
    /// Of the partitions that are not in `topics`.
    stored_positions: Positions,
    topics: HashMap<String, BTreeMap<i32, Partition>>,
    assigned: HashSet<Name>,
    events: mpsc::Receiver<MonitorEvent>,
    _monitor_lifetime: Arc<()>,
    start_time: Instant,
    metadata_time: Option<Instant>,
}

impl Position {
    /// The topic and partition of a key of [`Positions`].
    pub fn parse_key(name: &str) -> Option<(&str, i32)> {
        name.rsplit_once('/').and_then(|(topic, partition)| Some((topic, partition.parse().ok()?)))
    }
}

impl KafkaSource {
    /// A partition that `positions` lacks has appeared since they were taken, and is read from offset 0.
    pub fn open(
        settings: &KafkaSettings,
        group: &str,
        subscription: Subscription,
        (worker_index, worker_count): (usize, usize),
        positions: Positions,
    ) -> Result<Self> {
        let is_owned = move |partition: &PartitionInfo| {
            let first_worker = xxhash_rust::xxh3::xxh3_64(partition.topic.as_bytes()) as usize % worker_count;
            (first_worker + partition.id as usize) % worker_count == worker_index
        };
        let lifetime = Arc::new(());
        Ok(Self {
            consumer: Some(Arc::new(settings.create_consumer(&[("group.id", group), ("check.crcs", "true")])?)),
            settings: settings.clone(),
            stored_positions: positions,
            topics: HashMap::new(),
            assigned: HashSet::new(),
            events: start_monitor(settings, subscription, is_owned, Arc::downgrade(&lifetime))?,
            _monitor_lifetime: lifetime,
            start_time: Instant::now(),
            metadata_time: None,
        })
    }

    fn get_consumer(&self) -> Arc<KafkaConsumer> {
        self.consumer.clone().expect("it is set until the drop")
    }

    fn find_partition(&mut self, name: &str) -> Option<&mut Partition> {
        Position::parse_key(name).and_then(|(topic, id)| self.topics.get_mut(topic)?.get_mut(&id))
    }

    fn update_positions(&mut self) {
        for entry in self.get_consumer().position().unwrap_or_default().elements() {
            let partition =
                self.topics.get_mut(entry.topic()).and_then(|partitions| partitions.get_mut(&entry.partition()));
            if let (Some(partition), Offset::Offset(offset)) = (partition, entry.offset()) {
                partition.skip_markers(offset);
            }
        }
    }

    pub fn get_positions(&mut self) -> Positions {
        self.update_positions();
        let partitions = self.topics.values().flat_map(BTreeMap::values);
        partitions.map(|partition| (partition.name.clone(), partition.position.clone())).collect()
    }

    pub fn compute_progress(&mut self) -> SourceProgress {
        self.update_positions();
        let is_recent = |time: Instant| time.elapsed() < AVAILABILITY_TIMEOUT;
        let mut progress = SourceProgress { is_up: self.metadata_time.is_some_and(is_recent), ..Default::default() };
        let mut available_delay = None;
        for partition in self.topics.values_mut().flat_map(BTreeMap::values_mut) {
            partition.update_caught_up_time();
            let delay = partition.caught_up_time.unwrap_or(self.start_time).elapsed();
            progress.partition_delays.push((partition.name.clone(), delay));
            progress.lag_messages += partition.compute_lag();
            if is_recent(partition.last_sample.map_or(partition.creation_time, |(time, _)| time)) {
                available_delay = available_delay.max(Some(delay));
            } else {
                progress.unavailable_partition_count += 1;
            }
        }
        let outage_delay = (!progress.is_up).then(|| self.metadata_time.unwrap_or(self.start_time).elapsed());
        progress.max_delay = available_delay.max(outage_delay).unwrap_or_default();
        progress
    }

    fn apply_metadata(
        &mut self,
        partitions: Vec<PartitionInfo>,
        handle_item: &mut impl FnMut(SourceItem),
    ) -> Result<(), KafkaError> {
        let now = *self.metadata_time.insert(Instant::now());
        let names: HashSet<_> = partitions.iter().map(|info| &info.name).collect();
        let topics = self.topics.values_mut();
        let deleted: Vec<_> =
            topics.flat_map(|topic| topic.extract_if(.., |_, partition| !names.contains(&partition.name))).collect();
        for (_, partition) in deleted {
            tracing::warn!("partition {} no longer exists, or this user may not see it", partition.name);
            self.unassign(&partition.name)?;
            self.stored_positions.insert(partition.name, partition.position);
        }
        for PartitionInfo { topic, id, name, log_id, .. } in partitions {
            let partition = self.topics.entry(topic).or_default().entry(id).or_insert_with(|| {
                let position =
                    self.stored_positions.remove(&name).unwrap_or(Position { offset: Some(0), ..Position::default() });
                Partition::new(name, position, now)
            });
            if let Some(log_id) = log_id {
                partition.set_log_id(&log_id, now).into_iter().for_each(|loss| handle_item(SourceItem::Loss(loss)));
            }
        }
        Ok(())
    }

    fn unassign(&mut self, name: &Name) -> Result<(), KafkaError> {
        let Some((topic, id)) = Position::parse_key(name).filter(|_| self.assigned.remove(name)) else { return Ok(()) };
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, id);
        self.get_consumer().incremental_unassign(&list)
    }

    fn assign(&mut self, name: &Name, position: &Position) -> Result<(), KafkaError> {
        self.unassign(name)?;
        let Some((topic, id)) = Position::parse_key(name) else { return Ok(()) };
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, id, position.offset.map_or(Offset::Beginning, Offset::Offset))?;
        if let Some(epoch) = position.leader_epoch {
            ffi::set_leader_epoch(&mut list, epoch);
        }
        self.assigned.insert(name.clone());
        self.get_consumer().incremental_assign(&list)
    }

    fn apply_event(&mut self, event: MonitorEvent, handle_item: &mut impl FnMut(SourceItem)) -> Result<()> {
        let result = match event {
            MonitorEvent::Failure(error) => return Err(error),
            MonitorEvent::Metadata(partitions) => self.apply_metadata(partitions, handle_item),
            MonitorEvent::Samples(samples) => samples.iter().try_for_each(|sample| {
                let Some(partition) = self.find_partition(&sample.name) else { return Ok(()) };
                partition
                    .add_sample(sample, Instant::now())
                    .into_iter()
                    .for_each(|loss| handle_item(SourceItem::Loss(loss)));
                let position = (partition.last_sample.is_some() && std::mem::take(&mut partition.needs_seek))
                    .then(|| partition.position.clone());
                position.map_or(Ok(()), |position| self.assign(&sample.name, &position))
            }),
        };
        result.map_err(|error| self.settings.convert_error("assigning partitions", error))
    }

    /// Passes on any losses and at most one message. Returns false if nothing arrived within `timeout`.
    pub fn poll(&mut self, timeout: Duration, mut handle_item: impl FnMut(SourceItem)) -> Result<bool> {
        while let Ok(event) = self.events.try_recv() {
            self.apply_event(event, &mut handle_item)?;
        }
        match self.get_consumer().poll(timeout) {
            None => return Ok(false),
            Some(Ok(message)) => {
                let (topic, offset) = (message.topic(), message.offset());
                let partition =
                    self.topics.get_mut(topic).and_then(|partitions| partitions.get_mut(&message.partition()));
                // A partition that awaits a seek will be fetched again from its position.
                if let Some(partition) = partition.filter(|partition| !partition.needs_seek) {
                    let loss = partition.record_message(offset, ffi::get_leader_epoch(&message), Instant::now());
                    loss.into_iter().for_each(|loss| handle_item(SourceItem::Loss(loss)));
                    let origin = Origin { source: partition.name.clone(), position: offset };
                    handle_item(SourceItem::Message { topic, origin, payload: message.payload().unwrap_or_default() });
                }
            }
            Some(Err(error)) => {
                let is_fatal = matches!(error, KafkaError::MessageConsumptionFatal(_));
                let error = self.settings.convert_error("reading", error);
                if is_fatal || error.is_permanent() {
                    return Err(error);
                }
            }
        }
        Ok(true)
    }
}

impl Drop for KafkaSource {
    /// Closing a consumer waits for the brokers, so another thread does it.
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        std::thread::spawn(move || drop(consumer));
    }
}
