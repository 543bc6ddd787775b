//! From one asset's records, as they arrive, to its frames.
//!
//! Records wait in a reorder queue, and then go to a frame cutter that is a pure function of their order. Every
//! departure from time order, and every timeout, is a journal entry. Given those entries, the same records in any
//! other order of arrival give the same frames.

mod cutter;
mod reorder_queue;
mod segment;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::{BTreeMap, VecDeque};

use runout_fleet::{
    Asset, AssetId, Event, JournalAction, JournalEntry, Machine, Name, Record, RecordSortKey, SensorId, Time,
};

use crate::Frame;
pub use cutter::{ChannelBuffer, FrameCutter};
pub use reorder_queue::{ChannelProgress, QueuedRecord, ReorderQueue};
pub use segment::{SampleBuffer, Segment};
pub use timeline::Timeline;

/// The records kept of each channel, to tell a duplicate from a late record.
const RECENT_RECORD_COUNT: usize = 16;
/// An asset is silent after this many of its longest recent intervals, and no sooner than the seconds below.
const SILENCE_INTERVALS: f64 = 5.0;
const MIN_SILENCE_SECONDS: f64 = 600.0;
/// A longer interval between records is a step of the clock or an outage, and not the asset's cadence: 100 days.
const MAX_INTERVAL_SECONDS: f64 = 100.0 * 86_400.0;
/// A record that is this far behind its asset's other channels has a clock that was never set: two years.
const MAX_LATENESS_SECONDS: f64 = 730.0 * 86_400.0;
/// The idle timeout is at least this multiple of the pauses seen within captures, up to the limit below.
const PAUSE_MARGIN: f64 = 2.0;
const MAX_PAUSE_SECONDS: f64 = 300.0;
/// How long a timeout waits for other partitions, which may hold a channel that has never sent a record.
const UNSEEN_CHANNEL_WAIT_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, PartialEq)]
pub enum FramerOutput {
    Frame(Frame),
    Event(Event),
    Model(Name),
    Silence,
    Journal(JournalEntry),
    /// A copy of a record that went into frames, if `emit_accepted_records` is set.
    Accepted(Record),
    Rejected(Record, String),
    Duplicate,
}

/// How records arrive.
#[derive(Clone, Copy, Debug)]
pub enum ArrivalMode {
    /// In time order, and never late.
    Archive,
    /// As a broker delivers them.
    Live(ReadProgress),
}

/// How far the sources have been read. All fields are seconds on this process's clock.
#[derive(Clone, Copy, Debug)]
pub struct ReadProgress {
    pub now: f64,
    /// The partitions that this asset has come from are read up to what they held at this time.
    pub own_partitions: f64,
    /// The same for every available partition, and never after `own_partitions`.
    pub all_partitions: f64,
}

impl ReadProgress {
    /// The time up to which the asset's records have been read, after waiting `wait_seconds` for other partitions.
    fn get_read_time(self, wait_seconds: f64) -> f64 {
        self.all_partitions.max(self.own_partitions - wait_seconds)
    }
}

/// The asset that an [`AssetFramer`] serves, and the list that its outputs are appended to.
pub struct FramerContext<'a> {
    pub id: AssetId,
    pub asset: &'a Asset,
    pub outputs: &'a mut Vec<FramerOutput>,
    pub emit_accepted_records: bool,
}

#[derive(Clone, Debug, Default)]
pub struct AssetFramer {
    pub queue: ReorderQueue,
    pub cutter: FrameCutter,
    pub has_waveforms: bool,
    /// The time and digest of each channel's newest records.
    pub recent_records: Vec<VecDeque<(Time, u64)>>,
    /// The times that each channel has used.
    pub timelines: Vec<Timeline>,
    /// The last record used in order.
    pub last_in_order: Option<(Time, SensorId)>,
    pub journal_length: u64,
    /// The longest recent interval between record times, in seconds.
    pub max_interval_seconds: f64,
    /// The longest recent pause in arrival between contiguous blocks, in seconds.
    pub max_arrival_pause_seconds: f64,
    pub is_silent: bool,
    /// Journal entries of an earlier run over the same records, still to be repeated.
    pub pending_entries: VecDeque<JournalEntry>,
    /// The records that those entries mark as late, once they have been read.
    pub deferred_records: BTreeMap<RecordSortKey, Option<QueuedRecord>>,
    /// An earlier run raised an alert on the frame at this time, so nothing new may be decided before it.
    pub repeat_until: Option<Time>,
    /// Actions that were submitted while journal entries were being repeated.
    pub deferred_actions: Vec<JournalAction>,
    /// Every event applied, in order, so that a repeated one is ignored.
    pub events: Vec<Event>,
    /// The model version, once it differs from the output's first.
    pub model: Option<Name>,
    /// On this process's clock, or 0 if no record has arrived live in this run.
    pub last_arrival_seconds: f64,
}

fn remap_by_sensor<T: Default>(old: Vec<T>, new_ids: &[Option<SensorId>], sensors: usize) -> Vec<T> {
    let mut new: Vec<T> = std::iter::repeat_with(T::default).take(sensors).collect();
    for (item, key) in old.into_iter().zip(new_ids) {
        if let Some(key) = key {
            new[usize::from(*key)] = item;
        }
    }
    new
}

fn create_sort_key(machine: &Machine, time: Time, sensor: SensorId) -> RecordSortKey {
    RecordSortKey { time, channel: machine.get_sensor(sensor).name.clone() }
}

impl AssetFramer {
    pub fn new(machine: &Machine) -> Self {
        let recent_records = vec![VecDeque::new(); machine.sensors.len()];
        let timelines = vec![Timeline::default(); machine.sensors.len()];
        Self { has_waveforms: machine.has_waveforms(), recent_records, timelines, ..Self::default() }
    }

    /// Adapts restored state to the current fleet file. `new_ids` gives each old sensor's new id, if it has one.
    pub fn remap_sensors(&mut self, id: AssetId, machine: &Machine, new_ids: &[Option<SensorId>]) {
        let sensors = machine.sensors.len();
        let remap_record = |mut queued: QueuedRecord| {
            (queued.record.asset, queued.record.sensor) = (id, new_ids[usize::from(queued.record.sensor)]?);
            Some(queued)
        };
        for queued in self.queue.remap_sensors(new_ids, sensors).into_iter().filter_map(remap_record) {
            self.queue.insert(machine, queued);
        }
        self.deferred_records
            .values_mut()
            .for_each(|deferred_records| *deferred_records = deferred_records.take().and_then(remap_record));
        self.cutter.remap_sensors(new_ids, sensors);
        self.recent_records = remap_by_sensor(std::mem::take(&mut self.recent_records), new_ids, sensors);
        self.timelines = remap_by_sensor(std::mem::take(&mut self.timelines), new_ids, sensors);
        self.last_in_order = self.last_in_order.map(|(time, sensor)| (time, new_ids[usize::from(sensor)].unwrap_or(0)));
        self.has_waveforms = machine.has_waveforms();
    }

    /// The bytes of samples that [`Self::release_memory`] would free.
    pub fn get_releasable_bytes(&self) -> usize {
        self.queue.byte_size + if self.cutter.is_continuous() { 0 } else { self.cutter.get_byte_size() }
    }

    /// Repeats an earlier run's journal, and makes no new decision until it has emitted the frame at `until`.
    pub fn load_journal(&mut self, context: &mut FramerContext, entries: Vec<JournalEntry>, until: Option<Time>) {
        for entry in entries {
            if entry.sequence == self.journal_length + self.pending_entries.len() as u64 {
                if let JournalAction::Late(key) = &entry.what {
                    self.deferred_records.insert(key.clone(), None);
                }
                self.pending_entries.push_back(entry);
            }
        }
        self.repeat_until = self.repeat_until.max(until);
        self.repeat_due_entries(context, false);
    }

    fn is_repeating(&self) -> bool {
        !self.pending_entries.is_empty() || self.repeat_until > self.cutter.timeline.get_newest_time()
    }

    pub fn push_record(&mut self, context: &mut FramerContext, record: Record, mode: ArrivalMode) {
        let machine = &*context.asset.machine;
        if let ArrivalMode::Live(progress) = mode {
            if self.last_arrival_seconds > 0.0 && self.queue.is_contiguous(&record) {
                let pause_seconds = (progress.own_partitions - self.last_arrival_seconds).min(MAX_PAUSE_SECONDS);
                self.max_arrival_pause_seconds = pause_seconds.max(0.999 * self.max_arrival_pause_seconds);
            }
            self.last_arrival_seconds = progress.now;
        }
        self.is_silent = false;
        let queued =
            QueuedRecord { digest: record.body.compute_digest(), record, arrival_seconds: self.last_arrival_seconds };
        if let Some(queued) = self.intercept_journalled_record(context, queued) {
            self.queue.insert(machine, queued);
        }
        self.release_ready_records(context, mode);
    }

    /// Submits an event, a model version or a fleet edit, which applies from the next open frame.
    pub fn submit_action(&mut self, context: &mut FramerContext, action: JournalAction) {
        let is_known = match &action {
            JournalAction::Event(event) => self.events.binary_search(event).is_ok(),
            JournalAction::Model(version) => self.model.as_ref() == Some(version) && !self.is_repeating(),
            _ => false,
        };
        match (is_known, self.is_repeating()) {
            (true, _) => {}
            (false, true) => self.deferred_actions.push(action),
            (false, false) => self.apply_action(context, action),
        }
    }

    /// Applies the timeouts of a live stream.
    pub fn advance_clock(&mut self, context: &mut FramerContext, progress: ReadProgress) {
        self.release_ready_records(context, ArrivalMode::Live(progress));
        let wait_seconds = if self.queue.has_unseen_channel() { UNSEEN_CHANNEL_WAIT_SECONDS } else { 0.0 };
        let idle_seconds = progress.get_read_time(wait_seconds) - self.last_arrival_seconds;
        let idle_timeout = context.asset.machine.idle_timeout.as_secs_f64();
        if idle_seconds >= idle_timeout.max(PAUSE_MARGIN * self.max_arrival_pause_seconds) {
            self.drain_records(context);
            self.close_idle_frames(context);
        }
        if !self.is_silent
            && self.max_interval_seconds > 0.0
            && idle_seconds >= (SILENCE_INTERVALS * self.max_interval_seconds).max(MIN_SILENCE_SECONDS)
        {
            self.apply_action(context, JournalAction::Silence);
        }
    }

    /// Frees memory by ending every wait, except that for the rest of a continuous signal's frame.
    pub fn release_memory(&mut self, context: &mut FramerContext) {
        self.release_all(context);
        if !self.is_repeating() && !self.cutter.is_continuous() {
            self.close_idle_frames(context);
        }
    }

    /// Discards the buffered records and samples, which a panic may have left inconsistent.
    pub fn discard_buffers(&mut self) {
        self.queue = ReorderQueue::default();
        self.cutter.channels.clear();
        self.cutter.open_readings = None;
    }

    /// The archive has no more records of this asset.
    pub fn finish(&mut self, context: &mut FramerContext) {
        self.drain_records(context);
        self.flush(context);
    }

    fn close_idle_frames(&mut self, context: &mut FramerContext) {
        if self.cutter.has_open_frame(&context.asset.machine) {
            self.apply_action(context, JournalAction::Timeout);
        }
    }

    fn flush(&mut self, context: &mut FramerContext) {
        self.cutter
            .flush(context.id, &context.asset.machine, &mut |frame| context.outputs.push(FramerOutput::Frame(frame)));
    }

    fn release_all(&mut self, context: &mut FramerContext) {
        while self.queue.get_front().is_some() {
            self.queue.stop_waiting(&context.asset.machine, self.has_waveforms);
            self.process_next_record(context);
        }
    }

    /// Processes all queued records and all pending journal entries.
    fn drain_records(&mut self, context: &mut FramerContext) {
        self.release_all(context);
        self.repeat_until = None;
        self.repeat_due_entries(context, true);
    }

    fn release_ready_records(&mut self, context: &mut FramerContext, mode: ArrivalMode) {
        let machine = &*context.asset.machine;
        while let (Some(oldest), Some(newest)) = (self.queue.get_front(), self.queue.get_newest_time()) {
            match mode {
                ArrivalMode::Archive if oldest.record.time < newest => {}
                ArrivalMode::Archive => break,
                ArrivalMode::Live(_)
                    if !self.is_repeating() && self.queue.is_front_ready(machine, self.has_waveforms) => {}
                // In a backlog, what is missing may only be in a partition that has not been read yet.
                ArrivalMode::Live(progress)
                    if progress.get_read_time(UNSEEN_CHANNEL_WAIT_SECONDS) < oldest.arrival_seconds
                        && !self.queue.is_single_partition(machine) =>
                {
                    break;
                }
                ArrivalMode::Live(_) if newest < oldest.record.time + machine.allowed_lateness => break,
                ArrivalMode::Live(_) => self.queue.stop_waiting(machine, self.has_waveforms),
            }
            self.process_next_record(context);
        }
    }

    /// Withholds a record that a pending journal entry marks as dropped or late.
    fn intercept_journalled_record(
        &mut self,
        context: &mut FramerContext,
        queued: QueuedRecord,
    ) -> Option<QueuedRecord> {
        if self.pending_entries.is_empty() {
            return Some(queued);
        }
        let key = create_sort_key(&context.asset.machine, queued.record.time, queued.record.sensor);
        let dropped = JournalAction::Dropped(key.clone(), queued.digest);
        if self.pending_entries.iter().any(|entry| entry.what == dropped) {
            context.outputs.push(FramerOutput::Rejected(
                queued.record,
                "the journal says that it came too late to be used".into(),
            ));
            return None;
        }
        let Some(slot @ None) = self.deferred_records.get_mut(&key) else { return Some(queued) };
        *slot = Some(queued);
        self.repeat_due_entries(context, false);
        None
    }

    /// Repeats the pending entries that are due, or with `repeat_all` every one.
    fn repeat_due_entries(&mut self, context: &mut FramerContext, repeat_all: bool) {
        while let Some(entry) = self.pending_entries.front() {
            let missing =
                matches!(&entry.what, JournalAction::Late(key) if matches!(self.deferred_records.get(key), Some(None)));
            if !repeat_all && (missing || entry.after > self.get_last_sort_key(&context.asset.machine)) {
                return;
            }
            self.repeat_entry(context);
        }
        if !self.is_repeating() {
            for action in std::mem::take(&mut self.deferred_actions) {
                self.submit_action(context, action);
            }
        }
    }

    fn repeat_entry(&mut self, context: &mut FramerContext) {
        if let Some(entry) = self.pending_entries.pop_front() {
            self.apply_action(context, entry.what);
        }
    }

    fn get_last_sort_key(&self, machine: &Machine) -> Option<RecordSortKey> {
        self.last_in_order.map(|(time, sensor)| create_sort_key(machine, time, sensor))
    }

    /// Journals a decision that depended on arrival, and applies it.
    fn apply_action(&mut self, context: &mut FramerContext, action: JournalAction) {
        context.outputs.push(FramerOutput::Journal(JournalEntry {
            asset: context.asset.name.clone(),
            sequence: self.journal_length,
            frame: self.cutter.frame_count,
            after: self.get_last_sort_key(&context.asset.machine),
            what: action.clone(),
        }));
        self.journal_length += 1;
        match action {
            JournalAction::Timeout => self.flush(context),
            JournalAction::Silence => {
                self.is_silent = true;
                context.outputs.push(FramerOutput::Silence);
            }
            JournalAction::Late(key) => {
                if let Some(queued) = self.deferred_records.remove(&key).flatten() {
                    self.use_record(context, queued);
                }
            }
            JournalAction::Event(event) => {
                self.events.insert(self.events.partition_point(|earlier| *earlier < event), event.clone());
                context.outputs.push(FramerOutput::Event(event));
            }
            JournalAction::Model(version) => {
                self.model = Some(version.clone());
                context.outputs.push(FramerOutput::Model(version));
            }
            JournalAction::Dropped(..) | JournalAction::Reconfigured => {}
        }
    }

    fn find_rejection_reason(&self, time: Time, sensor: SensorId) -> Option<String> {
        let timeline = &self.timelines[usize::from(sensor)];
        if timeline.is_unused(time) {
            let (newest, _) =
                self.last_in_order.filter(|(newest, _)| newest.seconds_since(time) > MAX_LATENESS_SECONDS)?;
            let is_first = timeline.newest.is_none();
            return is_first.then(|| {
                format!("{time} is years before the asset's other channels, at {newest}; set the sensor's clock")
            });
        }
        if self.recent_records[usize::from(sensor)].iter().any(|(other, _)| *other == time) {
            return Some("another record has the same channel and time, but other content".to_owned());
        }
        let newest = timeline.get_newest_time()?;
        Some(format!("it is late: its channel had reached {newest}; raise `allowed_lateness` to wait longer"))
    }

    fn process_next_record(&mut self, context: &mut FramerContext) {
        let Some(queued) = self.queue.pop() else { return };
        let machine = &*context.asset.machine;
        let (time, sensor) = (queued.record.time, queued.record.sensor);
        // An entry whose record was never read must not block the rest.
        while self
            .pending_entries
            .front()
            .is_some_and(|entry| entry.after < Some(create_sort_key(machine, time, sensor)))
        {
            self.repeat_entry(context);
        }
        let recent_records = &self.recent_records[usize::from(sensor)];
        if recent_records.contains(&(time, queued.digest)) {
            return context.outputs.push(FramerOutput::Duplicate);
        }
        if let Some(reason) = self.find_rejection_reason(time, sensor) {
            // A record older than `recent_records` may be a duplicate, and a replay must not drop the original.
            if !self.is_repeating()
                && self.last_arrival_seconds > 0.0
                && (recent_records.len() < RECENT_RECORD_COUNT
                    || recent_records[0].0 <= time
                    || self.timelines[usize::from(sensor)].is_unused(time))
            {
                self.apply_action(
                    context,
                    JournalAction::Dropped(create_sort_key(machine, time, sensor), queued.digest),
                );
            }
            return context.outputs.push(FramerOutput::Rejected(queued.record, reason));
        }
        match self.last_in_order {
            Some(last_in_order) if (time, sensor) < last_in_order => {
                self.apply_action(context, JournalAction::Late(create_sort_key(machine, time, sensor)))
            }
            before => {
                if let Some((earlier, _)) =
                    before.filter(|(earlier, _)| *earlier < time && time.seconds_since(*earlier) < MAX_INTERVAL_SECONDS)
                {
                    self.max_interval_seconds = (self.max_interval_seconds * 0.99).max(time.seconds_since(earlier));
                }
                self.last_in_order = Some((time, sensor));
            }
        }
        self.use_record(context, queued);
        if !self.pending_entries.is_empty() || !self.deferred_actions.is_empty() {
            self.repeat_due_entries(context, false);
        }
    }

    fn use_record(&mut self, context: &mut FramerContext, queued: QueuedRecord) {
        let recent_records = &mut self.recent_records[usize::from(queued.record.sensor)];
        if recent_records.len() == RECENT_RECORD_COUNT {
            recent_records.pop_front();
        }
        recent_records.push_back((queued.record.time, queued.digest));
        self.timelines[usize::from(queued.record.sensor)].add_item(queued.record.time, queued.record.get_end_time());
        if context.emit_accepted_records {
            context.outputs.push(FramerOutput::Accepted(queued.record.clone()));
        }
        let mut emit = |frame| context.outputs.push(FramerOutput::Frame(frame));
        self.cutter.push_record(&context.asset.machine, self.has_waveforms, queued.record, &mut emit);
    }
}
