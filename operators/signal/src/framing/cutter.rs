//! Cuts an asset's records into frames. The frames depend on the sequence of records and flushes, and on nothing else.

use std::collections::VecDeque;

use runout_fleet::{AssetId, Block, Body, Machine, Record, SensorId, SensorKind, Time};

use super::segment::Segment;
use super::timeline::Timeline;
use crate::{Frame, Reading, next_fast_length, speed};

/// Resolves a defect line from a shaft harmonic 0.02 orders away.
const TARGET_REVOLUTIONS: f64 = 80.0;
/// Of the slowest shaft, whatever frame duration that takes.
const MIN_REVOLUTIONS: f64 = 32.0;
const MIN_SECONDS: f64 = 1.0;
const TARGET_MAX_SECONDS: f64 = 8.0;
const SECONDS_AT_UNKNOWN_SPEED: f64 = 4.0;
/// Bounds the number of frames that a block with a mistyped sample rate gives.
const MIN_SAMPLES: usize = 256;
const MAX_SAMPLES: usize = 1 << 23;
const MIN_RPM: f64 = 10.0;
/// A machine whose waveforms pause for this long gets frames from its readings.
const READINGS_ONLY_SECONDS: f64 = 900.0;
/// How long such a frame waits for a capture that would replace it.
const CAPTURE_WAIT_SECONDS: f64 = 60.0;
const MAX_SPEED_REPORTS: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct ChannelBuffer {
    /// Oldest first. The newest stays when it is empty, so that the next block can continue it.
    pub segments: VecDeque<Segment>,
    /// The previous burst's sample count. Bursts repeat, so a segment of that length is complete.
    pub burst_length: Option<usize>,
    pub reading: Option<Reading>,
}

impl ChannelBuffer {
    fn get_pending_segment(&self) -> Option<&Segment> {
        self.segments.front().filter(|segment| !segment.samples.is_empty())
    }

    fn drop_empty_segments(&mut self) {
        while self.segments.len() > 1 && self.segments[0].samples.is_empty() {
            self.segments.pop_front();
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct FrameCutter {
    pub channels: Vec<ChannelBuffer>,
    pub speeds: VecDeque<(Time, f64)>,
    /// From the tachometer in the last frame.
    pub measured_rpm: Option<f64>,
    /// The time of the frame of readings that is being filled, and how many it has.
    pub open_readings: Option<(Time, usize)>,
    /// The start times of the frames so far.
    pub timeline: Timeline,
    pub frame_count: u64,
}

struct FramePlan {
    sample_counts: Vec<(SensorId, usize)>,
    start: Time,
    end: Time,
    is_remnant: bool,
    index_in_recording: usize,
}

impl FrameCutter {
    /// Moves each buffer to its sensor's new id. `new_ids` has an entry for every old sensor.
    pub fn remap_sensors(&mut self, new_ids: &[Option<SensorId>], sensors: usize) {
        self.channels = super::remap_by_sensor(std::mem::take(&mut self.channels), new_ids, sensors);
    }

    pub fn get_byte_size(&self) -> usize {
        self.channels
            .iter()
            .flat_map(|channel| &channel.segments)
            .map(|segment| size_of_val(&segment.samples[..]))
            .sum()
    }

    /// Whether a flush would make a frame.
    pub fn has_open_frame(&self, machine: &Machine) -> bool {
        let readings = self.open_readings.is_some() && !machine.has_waveforms();
        readings || self.channels.iter().any(|channel| channel.get_pending_segment().is_some())
    }

    /// Whether a channel appears to send a continuous signal, and not bursts.
    pub fn is_continuous(&self) -> bool {
        self.channels.iter().any(|channel| {
            channel.burst_length.is_none() && channel.segments.back().is_some_and(|segment| !segment.is_single_block)
        })
    }

    /// Each channel's records come in time order, except after a timestamp that was ahead.
    pub fn push_record(
        &mut self,
        machine: &Machine,
        has_waveforms: bool,
        record: Record,
        emit: &mut impl FnMut(Frame),
    ) {
        self.channels.resize_with(machine.sensors.len(), ChannelBuffer::default);
        let Record { asset, sensor, time, body, .. } = record;
        match body {
            Body::Reading(value) if has_waveforms => {
                self.emit_complete_frames(asset, machine, time, emit);
                self.frame_readings_between_captures(asset, time, emit);
                self.store_reading(machine, sensor, time, value);
            }
            Body::Reading(value) => {
                // A reading for a time that has had its frame goes into the next one.
                let is_open = self.open_readings.is_some_and(|(open, _)| open == time);
                if !is_open && self.timeline.is_unused(time) {
                    self.close_readings(asset, emit);
                    self.open_readings = Some((time, 0));
                }
                self.store_reading(machine, sensor, time, value);
                if let Some((_, count)) = self.open_readings.as_mut().filter(|(open, _)| *open == time) {
                    *count += 1;
                    if *count == self.channels.len() {
                        self.close_readings(asset, emit);
                    }
                }
            }
            Body::Block(block) => {
                self.open_readings = None;
                if self.channels[usize::from(sensor)].segments.back().is_some_and(|last| {
                    !last.samples.is_empty() && time < last.start && !last.is_continued_by(time, &block)
                }) {
                    // The buffered samples are stamped ahead, and would block this channel until their time.
                    self.flush(asset, machine, emit);
                }
                if let Some(rpm) = block.rpm {
                    // The speed applies to the block's middle, but a long block's first frame needs it too.
                    self.store_speed(time.add_seconds(block.get_duration().min(MIN_SECONDS) / 2.0), rpm);
                }
                self.append_block(machine, sensor, time, block);
                self.emit_complete_frames(asset, machine, time, emit);
            }
        }
    }

    /// Emits every open frame.
    pub fn flush(&mut self, asset: AssetId, machine: &Machine, emit: &mut impl FnMut(Frame)) {
        if machine.has_waveforms() {
            self.emit_complete_frames(asset, machine, Time(i64::MAX), emit);
        } else {
            self.close_readings(asset, emit);
        }
    }

    fn store_reading(&mut self, machine: &Machine, id: SensorId, time: Time, value: f64) {
        self.channels[usize::from(id)].reading = Some(Reading { time, value, is_new: true });
        let sensor = machine.get_sensor(id);
        if sensor.kind == SensorKind::Speed && sensor.range.is_none_or(|[low, high]| (low..=high).contains(&value)) {
            self.store_speed(time, sensor.unit.convert_to_standard(value));
        }
    }

    fn store_speed(&mut self, time: Time, rpm: f64) {
        // The sign is only the direction.
        if rpm.abs() <= speed::MAX_RPM {
            let index = self.speeds.partition_point(|(earlier, _)| *earlier <= time);
            self.speeds.insert(index, (time, rpm.abs()));
            if self.speeds.len() > MAX_SPEED_REPORTS {
                self.speeds.pop_front();
            }
        }
    }

    fn frame_readings_between_captures(&mut self, asset: AssetId, time: Time, emit: &mut impl FnMut(Frame)) {
        if self.open_readings.is_some_and(|(open, _)| time.seconds_since(open) >= CAPTURE_WAIT_SECONDS) {
            self.open_readings = self.channels.iter().filter_map(|channel| Some((channel.reading?.time, 0))).max();
            self.close_readings(asset, emit);
        }
        let overdue =
            self.timeline.get_newest_time().is_none_or(|last| time.seconds_since(last) >= READINGS_ONLY_SECONDS);
        if overdue && self.channels.iter().all(|channel| channel.get_pending_segment().is_none()) {
            self.open_readings.get_or_insert((time, 0));
        }
    }

    fn close_readings(&mut self, asset: AssetId, emit: &mut impl FnMut(Frame)) {
        if let Some((time, _)) = self.open_readings.take() {
            emit(self.start_frame(asset, time, time));
        }
    }

    fn start_frame(&mut self, asset: AssetId, time: Time, end: Time) -> Frame {
        let readings = self.channels.iter().map(|channel| channel.reading).collect();
        self.channels
            .iter_mut()
            .filter_map(|channel| channel.reading.as_mut())
            .for_each(|reading| reading.is_new = false);
        // The reports within the frame, or else the last one before it.
        let after = self.speeds.partition_point(|(report_time, _)| *report_time <= end);
        let first = self.speeds.partition_point(|(report_time, _)| *report_time < time).min(after.saturating_sub(1));
        let speeds = self.speeds.range(first..after).copied().collect();
        self.speeds.drain(..after.saturating_sub(1));
        self.timeline.add_item(time, time);
        self.frame_count += 1;
        Frame { asset, time, captures: Vec::new(), readings, speeds, is_remnant: false, index_in_recording: 0 }
    }

    fn append_block(&mut self, machine: &Machine, sensor: SensorId, time: Time, block: Block) {
        let frame_length = self.compute_frame_length(machine, block.rate_hz);
        let channel = &mut self.channels[usize::from(sensor)];
        match channel.segments.back_mut() {
            Some(segment) if segment.is_continued_by(time, &block) => segment.append_block(time, block, frame_length),
            before => {
                channel.burst_length = before.and_then(|segment| {
                    segment.is_complete = true;
                    (time.seconds_since(segment.end) > segment.total_sample_count as f64 / segment.rate_hz)
                        .then_some(segment.total_sample_count)
                });
                channel.segments.push_back(Segment::new(time, block));
                channel.drop_empty_segments();
            }
        }
        let segment = channel.segments.back_mut().expect("a run was just added or extended");
        segment.is_complete = channel.burst_length == Some(segment.total_sample_count);
        channel.burst_length = channel.burst_length.filter(|typical| segment.total_sample_count <= *typical);
    }

    /// The samples in a frame of a continuous signal.
    fn compute_frame_length(&self, machine: &Machine, rate_hz: f64) -> usize {
        let reported = self.speeds.back().map(|(_, rpm)| *rpm);
        let known = [self.measured_rpm, reported, machine.rpm_range.map(|range| range[0]), machine.rpm];
        let seconds = known.into_iter().flatten().find(|rpm| *rpm >= MIN_RPM / 2.0).map(|rpm| {
            let ratios = machine.bearings.iter().map(|bearing| bearing.ratio);
            let slowest_rpm = (rpm * ratios.fold(1.0, f64::min)).max(MIN_RPM);
            let typical = (TARGET_REVOLUTIONS * 60.0 / rpm).clamp(MIN_SECONDS, TARGET_MAX_SECONDS);
            typical.max(MIN_REVOLUTIONS * 60.0 / slowest_rpm)
        });
        next_fast_length((seconds.unwrap_or(SECONDS_AT_UNKNOWN_SPEED) * rate_hz) as usize)
            .clamp(MIN_SAMPLES, MAX_SAMPLES)
    }

    /// Emits every frame that is complete, given that no record before `now` is still to come.
    fn emit_complete_frames(&mut self, asset: AssetId, machine: &Machine, now: Time, emit: &mut impl FnMut(Frame)) {
        while let Some(FramePlan { sample_counts, start, end, is_remnant, index_in_recording }) =
            self.plan_next_frame(machine, now)
        {
            let mut frame = Frame { is_remnant, index_in_recording, ..self.start_frame(asset, start, end) };
            for (sensor, count) in sample_counts {
                let channel = &mut self.channels[usize::from(sensor)];
                frame.captures.push(channel.segments[0].take_capture(sensor, count));
                channel.drop_empty_segments();
            }
            self.measured_rpm = speed::estimate_coarse_rpm(machine, &frame).or(self.measured_rpm);
            emit(frame);
        }
    }

    fn plan_next_frame(&self, machine: &Machine, now: Time) -> Option<FramePlan> {
        let earliest =
            self.channels.iter().filter_map(ChannelBuffer::get_pending_segment).min_by_key(|segment| segment.start)?;
        let has_ended =
            |segment: &Segment| segment.is_complete || now.seconds_since(segment.end) > 5e-3 + 1.5 / segment.rate_hz;
        let (target, buffered_count) = (self.compute_frame_length(machine, earliest.rate_hz), earliest.samples.len());
        let count = match buffered_count / target {
            0 if has_ended(earliest) => buffered_count,
            0 => return None,
            frame_count if earliest.is_single_block => buffered_count / frame_count,
            _ => target,
        };
        let seconds = count as f64 / earliest.rate_hz;
        let (middle, end) = (earliest.start.add_seconds(seconds / 2.0), earliest.start.add_seconds(seconds));
        // Speed readings from within the frame arrive after its samples.
        let has_speed_sensor = machine.filter_sensors(|kind| kind == SensorKind::Speed).next().is_some();
        if has_speed_sensor && !earliest.is_complete && now < end.add_seconds(-seconds / 4.0) {
            return None;
        }
        let mut sample_counts = Vec::new();
        for (sensor, _) in machine.filter_sensors(SensorKind::is_waveform) {
            match self.channels[usize::from(sensor)].get_pending_segment() {
                Some(segment) if segment.start <= middle => {
                    let (required_count, buffered_count) =
                        (segment.count_samples_before(end).max(1), segment.samples.len());
                    let has_enough = buffered_count + 2 + required_count / 1000 >= required_count;
                    if !has_enough && !has_ended(segment) {
                        return None;
                    }
                    // Clocks differ a little, and a few samples left over would make a frame of their own.
                    let takes_all = buffered_count <= required_count + 2 + required_count / 1000
                        || (segment.is_single_block && buffered_count < 2 * required_count);
                    let channel_count = if std::ptr::eq(segment, earliest) {
                        count
                    } else if takes_all {
                        buffered_count
                    } else {
                        required_count
                    };
                    sample_counts.push((sensor, channel_count));
                }
                None if now <= middle => return None,
                _ => {}
            }
        }
        let index_in_recording = earliest.total_sample_count.saturating_sub(buffered_count) / count.max(1);
        let is_remnant = earliest.total_sample_count > buffered_count && count < target / 2;
        Some(FramePlan { sample_counts, start: earliest.start, end, is_remnant, index_in_recording })
    }
}
