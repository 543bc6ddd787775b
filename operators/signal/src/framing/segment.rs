//! A gap-free segment of one channel's samples that is waiting to be cut into frames.

use runout_fleet::{Block, SensorId, Time};

use crate::Capture;

/// How far a block's time may be from the end of the previous block, in seconds. Gateways round times to the
/// millisecond and jitter, but a whole missing block must still be detected.
pub fn compute_jitter_tolerance(block: &Block) -> f64 {
    (block.get_duration() / 4.0).clamp(1.1e-3, 5e-3).max(1.5 / block.rate_hz)
}

/// A queue of samples. Taking from its front costs time and memory in proportion to what is taken.
#[derive(Clone, Debug, Default)]
pub struct SampleBuffer {
    storage: Vec<f32>,
    taken_count: usize,
}

impl From<Vec<f32>> for SampleBuffer {
    fn from(storage: Vec<f32>) -> Self {
        Self { storage, taken_count: 0 }
    }
}

impl From<SampleBuffer> for Vec<f32> {
    fn from(mut buffer: SampleBuffer) -> Self {
        buffer.storage.drain(..buffer.taken_count);
        buffer.storage
    }
}

impl std::ops::Deref for SampleBuffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.storage[self.taken_count..]
    }
}

impl SampleBuffer {
    /// `capacity` is the length to allocate for, so that a frame's samples are copied once.
    fn append(&mut self, samples: Vec<f32>, capacity: usize) {
        if self.is_empty() {
            return *self = samples.into();
        }
        self.storage.drain(..std::mem::take(&mut self.taken_count));
        self.storage.reserve_exact(capacity.saturating_sub(self.storage.len()));
        self.storage.extend_from_slice(&samples);
    }

    fn take_front(&mut self, count: usize) -> Vec<f32> {
        // The shorter part is the one that is copied.
        if self.taken_count == 0 && 2 * count >= self.storage.len() {
            let rest = self.storage.split_off(count);
            return std::mem::replace(&mut self.storage, rest);
        }
        let front = self[..count].to_vec();
        self.taken_count += count;
        if self.taken_count > self.len() {
            *self = self.to_vec().into();
        }
        front
    }
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub start: Time,
    pub end: Time,
    pub rate_hz: f64,
    pub samples: SampleBuffer,
    /// Including the samples that are already in frames.
    pub total_sample_count: usize,
    /// It came as one block, so it can be cut into equal frames.
    pub is_single_block: bool,
    /// No more samples are expected.
    pub is_complete: bool,
}

impl Segment {
    pub fn new(start: Time, block: Block) -> Self {
        Self {
            start,
            end: start.add_seconds(block.get_duration()),
            rate_hz: block.rate_hz,
            total_sample_count: block.samples.len(),
            samples: block.samples.into(),
            is_single_block: true,
            is_complete: false,
        }
    }

    pub fn is_continued_by(&self, time: Time, block: &Block) -> bool {
        time.seconds_since(self.end).abs() <= compute_jitter_tolerance(block)
            && (block.rate_hz / self.rate_hz - 1.0).abs() < 0.01
    }

    pub fn append_block(&mut self, time: Time, block: Block, frame_length: usize) {
        let weight = block.samples.len() as f64 / (self.samples.len() + block.samples.len()) as f64;
        self.rate_hz += weight * (block.rate_hz - self.rate_hz);
        self.end = time.add_seconds(block.get_duration());
        self.total_sample_count += block.samples.len();
        (self.is_single_block, self.is_complete) = (false, false);
        if self.samples.is_empty() {
            self.start = time;
        }
        self.samples.append(block.samples, frame_length);
    }

    /// How many of its samples precede `time`, whether or not they have arrived.
    pub fn count_samples_before(&self, time: Time) -> usize {
        (time.seconds_since(self.start) * self.rate_hz).round().max(0.0) as usize
    }

    pub fn take_capture(&mut self, sensor: SensorId, sample_count: usize) -> Capture {
        let samples = self.samples.take_front(sample_count);
        let capture = Capture { sensor, start: self.start, rate_hz: self.rate_hz, samples };
        // Counted back from the newest block, so that clock drift does not accumulate.
        self.start = self.end.add_seconds(-(self.samples.len() as f64) / self.rate_hz);
        capture
    }
}
