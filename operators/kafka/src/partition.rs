//! The read position in one partition: how far it is caught up, and whether messages were lost. It makes no request.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use runout_fleet::{Name, Origin};

use crate::watermarks::WatermarkSample;

/// With no message for this long, none of the partition's is left in the client's queue.
const QUEUE_DRAIN_TIME: Duration = Duration::from_secs(2);
const MAX_PENDING_SAMPLE_COUNT: usize = 64;

/// The next offset of a Kafka partition, or the number of rows read of an archive's asset.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Position {
    /// `None` is the partition's beginning, wherever that is.
    pub offset: Option<i64>,
    /// Of the last message read.
    pub leader_epoch: Option<i32>,
    /// The cluster and topic that the offset belongs to, if that is known.
    pub log_id: Option<Name>,
}

/// By `topic/partition`, or by asset.
pub type Positions = BTreeMap<Name, Position>;

#[derive(Debug, PartialEq)]
pub struct DataLoss {
    pub origin: Origin,
    /// Zero if the count is unknown.
    pub message_count: u64,
    pub reason: String,
}

pub(crate) struct Partition {
    pub name: Name,
    pub position: Position,
    /// The consumer must fetch from `position` anew.
    pub needs_seek: bool,
    /// Everything that it held at this time has been read.
    pub caught_up_time: Option<Instant>,
    /// The time and high watermark of the newest sample.
    pub last_sample: Option<(Instant, i64)>,
    /// The high watermarks that the position has not reached, oldest first.
    pending_samples: VecDeque<(Instant, i64)>,
    pub creation_time: Instant,
    /// When the position last changed.
    progress_time: Instant,
    /// Offsets that the consumer passed over, and when. Only a later low watermark tells retention from compaction.
    skipped: Option<(Range<i64>, Instant)>,
    /// The offset as of a time. A later high watermark below it means truncation.
    confirmed: Option<(i64, Instant)>,
}

impl Partition {
    pub fn new(name: Name, position: Position, now: Instant) -> Self {
        Self {
            confirmed: position.offset.map(|offset| (offset, now)),
            name,
            position,
            needs_seek: true,
            caught_up_time: None,
            last_sample: None,
            pending_samples: VecDeque::new(),
            creation_time: now,
            progress_time: now,
            skipped: None,
        }
    }

    fn create_loss(&self, position: i64, message_count: i64, reason: String) -> DataLoss {
        DataLoss { origin: Origin { source: self.name.clone(), position }, message_count: message_count as u64, reason }
    }

    fn create_retention_loss(&self, Range { start, end }: Range<i64>) -> DataLoss {
        self.create_loss(
            start,
            end - start,
            format!("retention removed offsets {start} to {} before they were read", end - 1),
        )
    }

    fn create_truncation_loss(&self, end: i64, offset: i64) -> DataLoss {
        let reason =
            format!("the log was truncated from offset {offset} to {end}; any unread messages beyond were lost");
        self.create_loss(end, 0, reason)
    }

    /// Starts again at offset 0 if the topic was created anew or is on another cluster.
    pub fn set_log_id(&mut self, log_id: &Name, now: Instant) -> Option<DataLoss> {
        let previous_id = self.position.log_id.replace(log_id.clone()).filter(|previous| previous != log_id)?;
        let reason = format!(
            "the topic was created again or is on another cluster (log {log_id}, was {previous_id}), and is read from its start; any unread messages of the old one were lost"
        );
        let loss = self.create_loss(self.position.offset.unwrap_or(0), 0, reason);
        *self = Self::new(
            self.name.clone(),
            Position { offset: Some(0), leader_epoch: None, log_id: Some(log_id.clone()) },
            now,
        );
        Some(loss)
    }

    pub fn record_message(&mut self, offset: i64, leader_epoch: Option<i32>, now: Instant) -> Option<DataLoss> {
        let expected = self.position.offset.unwrap_or(offset);
        (self.position.offset, self.position.leader_epoch, self.progress_time) = (Some(offset + 1), leader_epoch, now);
        if offset > expected {
            self.skipped.get_or_insert((expected..offset, now));
        } else if offset < expected {
            // librdkafka has found where the logs diverge, and has moved there.
            (self.confirmed, self.skipped, self.pending_samples) = Default::default();
            return Some(self.create_truncation_loss(offset, expected));
        }
        None
    }

    /// Takes the consumer's own position, which is further where transaction markers follow the last message.
    pub fn skip_markers(&mut self, consumer_offset: i64) {
        let is_current = self.position.offset.is_some() && !self.needs_seek && self.confirmed.is_some();
        if is_current && self.last_sample.is_some_and(|(_, high)| consumer_offset <= high) {
            self.position.offset = self.position.offset.max(Some(consumer_offset));
        }
    }

    pub fn add_sample(&mut self, sample: &WatermarkSample, now: Instant) -> Vec<DataLoss> {
        if sample.time < self.creation_time {
            // It may be of the previous log.
            return Vec::new();
        }
        let (mut losses, offset) = (Vec::new(), *self.position.offset.get_or_insert(sample.low));
        if let Some((skipped, _)) = self.skipped.take_if(|(_, time)| *time <= sample.time)
            && skipped.start < sample.low
        {
            losses.push(self.create_retention_loss(skipped.start..skipped.end.min(sample.low)));
        }
        if offset < sample.low && (self.needs_seek || now - self.progress_time > QUEUE_DRAIN_TIME) {
            losses.push(self.create_retention_loss(offset..sample.low));
            (self.position.offset, self.position.leader_epoch, self.needs_seek) = (Some(sample.low), None, true);
        } else if self.confirmed.is_some_and(|(confirmed, time)| time <= sample.time && sample.high < confirmed) {
            losses.push(self.create_truncation_loss(sample.high, offset));
            // With the epoch, librdkafka moves further back if the logs diverge before that offset.
            // Without one, as in a format 1 checkpoint, this may be another log, and all of it is read.
            let offset = if self.position.leader_epoch.is_some() { sample.high } else { sample.low };
            (self.position.offset, self.needs_seek) = (Some(offset), true);
            self.pending_samples.clear();
        }
        self.confirmed = self.position.offset.map(|offset| (offset, now));
        self.last_sample = Some((sample.time, sample.high));
        // In a long backlog the newest sample replaces the one before it, so that the older ones are still reached.
        self.pending_samples.truncate(MAX_PENDING_SAMPLE_COUNT - 1);
        self.pending_samples.push_back((sample.time, sample.high));
        losses
    }

    /// A partition is caught up as of a time once its position reaches the high watermark sampled at that time.
    pub fn update_caught_up_time(&mut self) {
        while let Some((time, _)) = self.pending_samples.pop_front_if(|(_, high)| self.position.offset >= Some(*high)) {
            self.caught_up_time = Some(time);
        }
    }

    pub fn compute_lag(&self) -> u64 {
        self.last_sample.zip(self.position.offset).map_or(0, |((_, high), offset)| (high - offset).max(0) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Scenario {
        partition: Partition,
        start: Instant,
    }

    impl Scenario {
        fn new(offset: i64) -> Self {
            let (start, position) =
                (Instant::now(), Position { offset: Some(offset), leader_epoch: None, log_id: Some("a".into()) });
            Self { partition: Partition::new("t/0".into(), position, start), start }
        }

        fn get_time(&self, second: u64) -> Instant {
            self.start + Duration::from_secs(second)
        }

        /// Returns the position and message count of each loss.
        fn add_sample(&mut self, second: u64, low: i64, high: i64) -> Vec<(i64, u64)> {
            let time = self.get_time(second);
            let losses = self.partition.add_sample(&WatermarkSample { name: "t/0".into(), time, low, high }, time);
            self.partition.needs_seek = false;
            losses.iter().map(|loss| (loss.origin.position, loss.message_count)).collect()
        }

        fn read_messages(&mut self, second: u64, offsets: Range<i64>) -> usize {
            let time = self.get_time(second);
            offsets.filter_map(|offset| self.partition.record_message(offset, None, time)).count()
        }
    }

    #[test]
    fn busy_partition_is_caught_up_as_of_each_sample_that_it_reaches() {
        let mut scenario = Scenario::new(0);
        for second in 1..5 {
            scenario.add_sample(second, 0, 100 * second as i64);
        }
        scenario.read_messages(5, 0..350);
        scenario.partition.update_caught_up_time();
        assert_eq!(
            (scenario.partition.caught_up_time, scenario.partition.compute_lag()),
            (Some(scenario.get_time(3)), 50)
        );
    }

    #[test]
    fn retention_loss_is_counted_at_the_start_and_while_reading() {
        let mut scenario = Scenario::new(0);
        assert_eq!(scenario.add_sample(1, 60, 200), [(0, 60)]);
        scenario.read_messages(2, 60..70);
        scenario.read_messages(2, 90..100);
        assert_eq!(scenario.add_sample(3, 90, 200), [(70, 20)]);
        assert_eq!(scenario.add_sample(9, 200, 200), [(100, 100)]);
    }

    #[test]
    fn transaction_markers_and_compaction_are_no_loss() {
        let mut scenario = Scenario::new(0);
        scenario.add_sample(1, 0, 9);
        scenario.read_messages(2, 0..3);
        scenario.read_messages(2, 6..20);
        assert_eq!(scenario.add_sample(3, 0, 20), []);
    }

    #[test]
    fn offset_without_an_epoch_beyond_the_end_is_read_from_the_start() {
        let mut scenario = Scenario::new(100);
        assert_eq!((scenario.add_sample(1, 5, 80), scenario.partition.position.offset), (vec![(80, 0)], Some(5)));
    }

    #[test]
    fn truncation_is_reported_from_a_watermark_or_a_message() {
        let mut scenario = Scenario::new(100);
        scenario.partition.position.leader_epoch = Some(0);
        assert_eq!((scenario.add_sample(1, 0, 80), scenario.partition.position.offset), (vec![(80, 0)], Some(80)));
        assert_eq!((scenario.read_messages(2, 70..90), scenario.add_sample(3, 0, 90)), (1, vec![]));
    }

    #[test]
    fn another_log_is_read_from_its_start() {
        let Scenario { mut partition, start } = Scenario::new(100);
        assert_eq!(partition.set_log_id(&"a".into(), start), None);
        assert!(partition.set_log_id(&"b".into(), start).is_some() && partition.position.offset == Some(0));
    }
}
