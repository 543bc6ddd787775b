//! Time-domain statistics of a capture, including indicators of sensor faults.

use crate::{LANES, sum_of, vectorised};

/// A chunk of this many equal samples is a dropout.
const DROPOUT_LENGTH: usize = 64;
/// A sample of larger magnitude is corrupt and would overflow the power spectrum.
const MAX_MAGNITUDE: f32 = 1e12;
const MIN_CLIPPED_FRACTION: f32 = 0.002;

/// `mean`, `rms` and `peak` are in the sensor's unit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SignalQuality {
    pub mean: f32,
    /// RMS after subtracting `mean`.
    pub rms: f32,
    pub peak: f32,
    pub kurtosis: f32,
    /// The fraction of samples that are missing or frozen.
    pub lost_fraction: f32,
    pub is_clipped: bool,
    /// The larger RMS of the first and last quarter, divided by the smaller.
    pub rms_drift_ratio: f32,
}

impl SignalQuality {
    /// Returns the statistics and the zero-mean samples, with 0 for each missing sample.
    pub fn compute(samples: &[f32]) -> (Self, Vec<f32>) {
        vectorised(
            #[inline(always)]
            || {
                let indicator = |condition: bool| f32::from(u8::from(condition));
                let valid_count = sum_of(samples, |sample| indicator(sample.abs() < MAX_MAGNITUDE)).max(1.0);
                let mean =
                    sum_of(samples, |sample| if sample.abs() < MAX_MAGNITUDE { *sample } else { 0.0 }) / valid_count;
                let mut centered = vec![0.0; samples.len()];
                for (centered, sample) in centered.iter_mut().zip(samples) {
                    *centered = if sample.abs() < MAX_MAGNITUDE { sample - mean } else { 0.0 };
                }

                let (mut low, mut high, mut frozen_count) = ([0.0f32; LANES], [0.0f32; LANES], 0);
                for chunk in centered.as_chunks::<DROPOUT_LENGTH>().0 {
                    for group in chunk.as_chunks::<LANES>().0 {
                        for lane in 0..LANES {
                            low[lane] = if group[lane] < low[lane] { group[lane] } else { low[lane] };
                            high[lane] = if group[lane] > high[lane] { group[lane] } else { high[lane] };
                        }
                    }
                    frozen_count += DROPOUT_LENGTH
                        * usize::from(
                            chunk[0] == chunk[DROPOUT_LENGTH - 1] && chunk.iter().all(|sample| *sample == chunk[0]),
                        );
                }
                let (low, high) = (low.into_iter().fold(0.0, f32::min), high.into_iter().fold(0.0, f32::max));

                let mut energies = [0.0; 4];
                for (energy, quarter) in energies.iter_mut().zip(centered.chunks(samples.len().div_ceil(4))) {
                    *energy = sum_of(quarter, |sample| sample * sample);
                }
                let variance = energies.iter().sum::<f32>() / valid_count;
                let inverse_variance = 1.0 / variance.max(1e-30);
                let kurtosis = sum_of(&centered, |sample| (sample * sample * inverse_variance).powi(2)) / valid_count;

                // A coarsely quantised signal also has samples on its rails, but none within 10% of them.
                let rail_count = sum_of(&centered, |sample| indicator((*sample == high) | (*sample == low)));
                let is_clipped = rail_count >= (MIN_CLIPPED_FRACTION * valid_count).max(8.0) && {
                    let near_rail_count =
                        sum_of(&centered, |sample| indicator((*sample > 0.9 * high) | (*sample < 0.9 * low)))
                            - rail_count;
                    near_rail_count > 0.0 && rail_count > near_rail_count / 2.0
                };
                let end_energy_ratio = energies[0].max(1e-30) / energies[3].max(1e-30);
                let quality = Self {
                    mean,
                    rms: variance.sqrt(),
                    peak: high.max(-low),
                    kurtosis,
                    lost_fraction: (1.0 - valid_count / samples.len() as f32)
                        .max(frozen_count as f32 / samples.len() as f32),
                    is_clipped,
                    rms_drift_ratio: end_energy_ratio.max(1.0 / end_energy_ratio).sqrt(),
                };
                (quality, centered)
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn generate_noise() -> Vec<f32> {
        let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
        (0..20_000).map(|_| 3.0 + 2.0 * rng.sample::<f32, _>(rand_distr::StandardNormal)).collect()
    }

    #[test]
    fn gaussian_noise_has_expected_statistics() {
        let quality = SignalQuality::compute(&generate_noise()).0;
        assert!(
            (quality.mean - 3.0).abs() < 0.05
                && (quality.rms - 2.0).abs() < 0.05
                && (quality.kurtosis - 3.0).abs() < 0.15
        );
        assert!(quality.lost_fraction == 0.0 && !quality.is_clipped && quality.rms_drift_ratio < 1.1);
    }

    #[test]
    fn clipping_and_dropouts_are_detected_but_quantization_is_not() {
        let compute_with = |distort: fn(usize, f32) -> f32| {
            SignalQuality::compute(
                &generate_noise()
                    .into_iter()
                    .enumerate()
                    .map(|(index, sample)| distort(index, sample))
                    .collect::<Vec<_>>(),
            )
            .0
        };
        assert!(compute_with(|_, sample| sample.clamp(-1.0, 7.0)).is_clipped);
        assert!(!compute_with(|_, sample| (sample / 4.0).round()).is_clipped);
        assert!(
            (compute_with(|index, sample| if index < 2000 { f32::NAN } else { sample }).lost_fraction - 0.1).abs()
                < 0.01
        );
        assert!(
            (compute_with(|index, sample| if index % 5000 < 1000 { 0.0 } else { sample }).lost_fraction - 0.2).abs()
                < 0.03
        );
    }
}
