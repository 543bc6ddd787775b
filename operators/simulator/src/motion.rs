//! Shaft rotation over one capture, and synthesis of tones that follow it.

use std::f64::consts::TAU;

use runout_physics::Frequency;

/// The speed is constant within a stride of this many samples.
pub(crate) const STRIDE: usize = 512;
const LANES: usize = 16;

/// Shaft angle over one capture.
pub(crate) struct Motion {
    pub rate_hz: f64,
    pub sample_count: usize,
    /// The angle in revolutions at the start of each stride.
    pub angles: Vec<f64>,
}

impl Motion {
    pub fn get_angle(&self, sample: usize) -> f64 {
        let (start_angle, end_angle) = (self.angles[sample / STRIDE], self.angles[sample / STRIDE + 1]);
        start_angle + (end_angle - start_angle) * (sample % STRIDE) as f64 / STRIDE as f64
    }

    pub fn get_sample_position(&self, angle: f64) -> f64 {
        let end_index = self.angles.partition_point(|other| *other < angle).clamp(1, self.angles.len() - 1);
        let (start_angle, end_angle) = (self.angles[end_index - 1], self.angles[end_index]);
        ((end_index - 1) as f64 + (angle - start_angle) / (end_angle - start_angle)) * STRIDE as f64
    }

    pub fn add_tone(&self, signal: &mut [f32], frequency: Frequency, amplitude: f64, phase: f64) {
        for (index, part) in signal.chunks_mut(STRIDE).enumerate() {
            let [start_angle, end_angle] = [index, index + 1].map(|index| match frequency {
                Frequency::Order(order) => order * self.angles[index],
                Frequency::Hertz(hz) => hz * (index * STRIDE) as f64 / self.rate_hz,
            });
            let cycles_per_sample = (end_angle - start_angle) / STRIDE as f64;
            // Models an anti-alias filter with a cutoff at 0.45 of the sample rate.
            if cycles_per_sample < 0.45 {
                // cos(x + d) = 2 cos(d) cos(x) - cos(x - d): first from sample to sample, then in lanes.
                let (start, recurrence_gain) =
                    (TAU * (start_angle + phase).fract(), 2.0 * (TAU * cycles_per_sample).cos());
                let (mut lanes, mut pair) =
                    ([[0.0; LANES]; 2], [start, start + TAU * cycles_per_sample].map(|angle| amplitude * angle.cos()));
                for value in lanes.as_flattened_mut() {
                    (*value, pair) = (pair[0] as f32, [pair[1], recurrence_gain * pair[1] - pair[0]]);
                }
                let recurrence_gain = 2.0 * (TAU * cycles_per_sample * LANES as f64).cos() as f32;
                let (full_chunks, remainder) = part.as_chunks_mut::<LANES>();
                for samples in full_chunks {
                    *samples = std::array::from_fn(|lane| samples[lane] + lanes[0][lane]);
                    lanes = [lanes[1], std::array::from_fn(|lane| recurrence_gain * lanes[1][lane] - lanes[0][lane])];
                }
                remainder.iter_mut().zip(lanes[0]).for_each(|(sample, value)| *sample += value);
            }
        }
    }
}
