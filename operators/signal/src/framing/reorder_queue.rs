//! Buffers an asset's records until no earlier one is expected.

use std::collections::VecDeque;

use runout_fleet::{Body, Machine, Name, Record, SensorId, SensorKind, Time};

use super::segment::compute_jitter_tolerance;

/// An unkeyed producer switches partition within this many bytes, which are a few batches.
const SINGLE_PARTITION_BYTES: usize = 4 << 20;

/// The partitions that an asset's blocks have come from in this run.
#[derive(Clone, Debug, Default)]
pub enum Partitioning {
    #[default]
    Unknown,
    /// With the bytes so far.
    One(Name, usize),
    Several,
}

#[derive(Clone, Debug, Default)]
pub struct ChannelProgress {
    /// The end of the newest record received.
    pub received_until: Option<Time>,
    /// The end of the last record released.
    pub released_until: Option<Time>,
    /// Its last block followed a gap, so another long gap is no sign of disorder.
    pub is_bursty: bool,
    /// The wait for it timed out, and it is not waited for until its next record.
    pub is_absent: bool,
}

#[derive(Clone, Debug)]
pub struct QueuedRecord {
    pub record: Record,
    pub digest: u64,
    /// On this process's clock, in seconds.
    pub arrival_seconds: f64,
}

impl QueuedRecord {
    /// The digest comes last, so that content resolves a conflict.
    fn get_sort_key(&self) -> (Time, SensorId, u64) {
        (self.record.time, self.record.sensor, self.digest)
    }
}

#[derive(Clone, Debug, Default)]
pub struct ReorderQueue {
    pub records: VecDeque<QueuedRecord>,
    pub channels: Vec<ChannelProgress>,
    pub byte_size: usize,
    pub partitioning: Partitioning,
}

impl ReorderQueue {
    pub fn remap_sensors(&mut self, new_ids: &[Option<SensorId>], sensors: usize) -> Vec<QueuedRecord> {
        self.channels = super::remap_by_sensor(std::mem::take(&mut self.channels), new_ids, sensors);
        self.byte_size = 0;
        std::mem::take(&mut self.records).into()
    }

    pub fn get_front(&self) -> Option<&QueuedRecord> {
        self.records.front()
    }

    pub fn get_newest_time(&self) -> Option<Time> {
        self.records.back().map(|queued| queued.record.time)
    }

    pub fn insert(&mut self, machine: &Machine, queued: QueuedRecord) {
        self.channels.resize_with(machine.sensors.len(), ChannelProgress::default);
        let channel = &mut self.channels[usize::from(queued.record.sensor)];
        (channel.received_until, channel.is_absent) =
            (channel.received_until.max(Some(queued.record.get_end_time())), false);
        self.byte_size += queued.record.get_byte_size();
        if let Record { body: Body::Block(_), origin, .. } = &queued.record {
            match &mut self.partitioning {
                Partitioning::Unknown => self.partitioning = Partitioning::One(origin.source.clone(), 0),
                Partitioning::One(source, bytes) if *source == origin.source => *bytes += queued.record.get_byte_size(),
                partitioning => *partitioning = Partitioning::Several,
            }
        }
        if self.records.back().is_none_or(|last| last.get_sort_key() <= queued.get_sort_key()) {
            self.records.push_back(queued);
        } else {
            self.records
                .insert(self.records.partition_point(|other| other.get_sort_key() <= queued.get_sort_key()), queued);
        }
    }

    /// Whether all its waveforms come through one partition, so that no other can hold what is missing.
    pub fn is_single_partition(&self, machine: &Machine) -> bool {
        let has_sent = |(id, _): (SensorId, _)| self.channels[usize::from(id)].received_until.is_some();
        matches!(self.partitioning, Partitioning::One(_, SINGLE_PARTITION_BYTES..))
            && machine.filter_sensors(SensorKind::is_waveform).all(has_sent)
    }

    /// Whether a channel has never sent a record, and is still waited for.
    pub fn has_unseen_channel(&self) -> bool {
        self.channels.iter().any(|channel| channel.received_until.is_none() && !channel.is_absent)
    }

    /// The sensors that could still send something older than `record`. Readings block no waveform.
    fn find_awaited_sensors<'a>(
        &'a self,
        machine: &'a Machine,
        has_waveforms: bool,
        record: &Record,
    ) -> impl Iterator<Item = usize> + 'a {
        let tolerance = if let Body::Block(block) = &record.body { compute_jitter_tolerance(block) } else { 0.0 };
        let required_time = Some(record.time.add_seconds(-tolerance));
        // Channels mostly report in order, so the last is the likeliest to be missing.
        let channels = self.channels.iter().zip(&machine.sensors).enumerate().rev();
        channels
            .filter(move |(_, (channel, sensor))| {
                channel.received_until < required_time
                    && !channel.is_absent
                    && sensor.kind.is_waveform() == has_waveforms
            })
            .map(|(id, _)| id)
    }

    /// Whether `record` is a block that starts where its channel's newest one ended.
    pub fn is_contiguous(&self, record: &Record) -> bool {
        let Body::Block(block) = &record.body else { return false };
        let end = self.channels.get(usize::from(record.sensor)).and_then(|channel| channel.received_until);
        end.is_some_and(|end| record.time.seconds_since(end).abs() <= compute_jitter_tolerance(block))
    }

    fn follows_gap(&self, record: &Record) -> bool {
        let Body::Block(block) = &record.body else { return false };
        let released_until = self.channels[usize::from(record.sensor)].released_until;
        released_until.is_none_or(|end| record.time.seconds_since(end) > compute_jitter_tolerance(block))
    }

    /// Whether nothing is known to be missing before the oldest record.
    pub fn is_front_ready(&self, machine: &Machine, has_waveforms: bool) -> bool {
        self.get_front().is_some_and(|QueuedRecord { record, .. }| {
            let ChannelProgress { released_until, is_bursty, .. } = self.channels[usize::from(record.sensor)];
            let follows_pause = released_until.is_some_and(|end| {
                record.time.seconds_since(end) > 2.0 * record.get_end_time().seconds_since(record.time)
            });
            let is_in_sequence = (is_bursty && follows_pause) || !self.follows_gap(record);
            is_in_sequence && self.find_awaited_sensors(machine, has_waveforms, record).next().is_none()
        })
    }

    /// Marks the channels that block the oldest record as absent.
    pub fn stop_waiting(&mut self, machine: &Machine, has_waveforms: bool) {
        let awaited = self
            .get_front()
            .map(|queued| self.find_awaited_sensors(machine, has_waveforms, &queued.record).collect::<Vec<_>>());
        for id in awaited.unwrap_or_default() {
            self.channels[id].is_absent = true;
        }
    }

    pub fn pop(&mut self) -> Option<QueuedRecord> {
        let queued = self.records.pop_front()?;
        let is_bursty = self.follows_gap(&queued.record);
        let channel = &mut self.channels[usize::from(queued.record.sensor)];
        channel.is_bursty = is_bursty;
        channel.released_until = channel.released_until.max(Some(queued.record.get_end_time()));
        self.byte_size -= queued.record.get_byte_size();
        Some(queued)
    }
}
