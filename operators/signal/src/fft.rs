//! Cached FFT plans and efficient FFT lengths. No transform normalises its output.

use std::collections::HashSet;

use realfft::RealFftPlanner;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

/// Number of time steps in a spectral line's amplitude trajectory over one frame.
pub const TRAJECTORY_STEPS: usize = 32;
/// The plan cache is cleared above this number of distinct lengths, to bound its memory.
const MAX_CACHED_LENGTHS: usize = 96;

/// The smallest length of 4, 5 or 6 times a power of two that is at least `min_length`.
pub fn next_fast_length(min_length: usize) -> usize {
    let eighth = min_length.max(8).next_power_of_two() / 8;
    [5, 6, 8].map(|eighths| eighths * eighth).into_iter().find(|length| *length >= min_length).unwrap_or(8 * eighth)
}

/// The largest length up to `sample_count` with prime factors up to 11 and a large power-of-two factor. It discards at
/// most a few percent of the samples.
pub(crate) fn find_usable_length(sample_count: usize) -> usize {
    let granularity = (sample_count / 64).next_power_of_two().clamp(2, 256);
    let is_smooth = |mut count: usize| {
        for prime in [2, 3, 5, 7, 11] {
            while count.is_multiple_of(prime) {
                count /= prime;
            }
        }
        count == 1
    };
    (1..=sample_count / granularity).rev().find(|count| is_smooth(*count)).map_or(0, |count| count * granularity)
}

pub struct Transforms {
    real: RealFftPlanner<f32>,
    complex: FftPlanner<f32>,
    cached_lengths: HashSet<usize>,
    scratch: Vec<Complex32>,
}

impl Default for Transforms {
    fn default() -> Self {
        Self {
            real: RealFftPlanner::new(),
            complex: FftPlanner::new(),
            cached_lengths: HashSet::new(),
            scratch: Vec::new(),
        }
    }
}

impl Transforms {
    fn reserve_scratch(scratch: &mut Vec<Complex32>, length: usize) -> &mut [Complex32] {
        if scratch.len() < length {
            scratch.resize(length, Complex32::ZERO);
        }
        &mut scratch[..length]
    }

    /// The bins from zero to Nyquist. `samples` is used as scratch space.
    pub(crate) fn compute_forward(&mut self, samples: &mut [f32]) -> Vec<Complex32> {
        if self.cached_lengths.insert(samples.len()) && self.cached_lengths.len() > MAX_CACHED_LENGTHS {
            // Results must not depend on the cached plans; see `transform_is_independent_of_cached_plans`.
            *self = Self::default();
        }
        let plan = self.real.plan_fft_forward(samples.len());
        let mut bins = plan.make_output_vec();
        let scratch = Self::reserve_scratch(&mut self.scratch, plan.get_scratch_len());
        plan.process_with_scratch(samples, &mut bins, scratch).expect("buffer lengths match the FFT plan");
        bins
    }

    pub(crate) fn compute_inverse(&mut self, bins: &mut [Complex32]) {
        let plan = self.complex.plan_fft_inverse(bins.len());
        plan.process_with_scratch(bins, Self::reserve_scratch(&mut self.scratch, plan.get_inplace_scratch_len()));
    }

    /// A line's amplitude over the frame, projected on the phase of its mean. `get_bin` returns the bin at an offset
    /// from the line.
    pub(crate) fn compute_trajectory(&mut self, get_bin: impl Fn(isize) -> Complex32) -> [f32; TRAJECTORY_STEPS] {
        let half = TRAJECTORY_STEPS as isize / 2;
        let mut steps: [Complex32; TRAJECTORY_STEPS] =
            std::array::from_fn(|index| get_bin((index as isize + half) % TRAJECTORY_STEPS as isize - half));
        let phase = steps[0].conj() / steps[0].norm_sqr().sqrt().max(f32::MIN_POSITIVE);
        self.compute_inverse(&mut steps);
        steps.map(|step| (step * phase).re)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fft_lengths_are_close_to_sample_count() {
        for sample_count in (64..300_000).step_by(997) {
            assert!((sample_count..=sample_count * 4 / 3 + 1).contains(&next_fast_length(sample_count)));
            assert!(
                (sample_count * 9 / 10..=sample_count).contains(&find_usable_length(sample_count)),
                "{sample_count}"
            );
        }
    }

    #[test]
    fn transform_is_independent_of_cached_plans() {
        let generate_signal = |length: usize| (0..length).map(|index| (index as f32 * 0.37).sin()).collect::<Vec<_>>();
        let lengths = [2560, 4096, 640, 20_480, 39_424, 1232, 65_536, 8192, 59_136, 49_152, 12_288, 256_000, 32_768];
        let mut reused = Transforms::default();
        for length in lengths {
            let expected = Transforms::default().compute_forward(&mut generate_signal(length));
            assert_eq!(reused.compute_forward(&mut generate_signal(length)), expected, "{length}");
            let (mut actual, mut expected) = (expected[1..].to_vec(), expected[1..].to_vec());
            reused.compute_inverse(&mut actual);
            Transforms::default().compute_inverse(&mut expected);
            assert_eq!(actual, expected, "{length}");
        }
    }
}
