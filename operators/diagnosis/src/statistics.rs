//! A robust running center and standard deviation of each feature, in fixed memory.

/// The frames that are kept for an exact median. After them, residuals are clipped before they are averaged.
const EXACT_FRAME_COUNT: u32 = 8;
const CLIP_DEVIATIONS: f32 = 3.0;
/// A normal variable's standard deviation over its absolute deviation's third quartile, and over its mean.
const PER_QUARTILE: f32 = 0.869;
const PER_MEAN: f32 = 1.253;

/// A feature that has no observation is NaN.
#[derive(Clone, Debug, Default)]
pub struct RobustStatistics {
    pub center: Vec<f32>,
    /// The standard deviation.
    pub deviation: Vec<f32>,
    pub frame_count: u32,
    pub initial_values: Vec<f32>,
}

fn compute_quantile(sorted: &[f32], fraction: f32) -> f32 {
    let position = fraction * sorted.len().saturating_sub(1) as f32;
    let [below, above] =
        [position.floor(), position.ceil()].map(|index| sorted.get(index as usize).copied().unwrap_or(f32::NAN));
    below + (above - below) * position.fract()
}

impl RobustStatistics {
    /// `min_clip` is the smallest clipping limit, so that a deviation of zero can still grow.
    pub fn add_observation(&mut self, values: &[f32], min_clip: f32) {
        self.frame_count += 1;
        if self.frame_count <= EXACT_FRAME_COUNT {
            self.initial_values.extend_from_slice(values);
            let estimate = |feature: usize| {
                let mut column: Vec<_> = self
                    .initial_values
                    .iter()
                    .skip(feature)
                    .step_by(values.len())
                    .copied()
                    .filter(|value| !value.is_nan())
                    .collect();
                column.sort_by(f32::total_cmp);
                let center = compute_quantile(&column, 0.5);
                column.iter_mut().for_each(|value| *value = (*value - center).abs());
                column.sort_by(f32::total_cmp);
                (center, PER_QUARTILE * compute_quantile(&column, 0.75))
            };
            (self.center, self.deviation) = (0..values.len()).map(estimate).unzip();
            return;
        }
        self.finalize_estimate();
        let weight = 1.0 / self.frame_count as f32;
        for ((center, deviation), value) in
            self.center.iter_mut().zip(&mut self.deviation).zip(values).filter(|(_, value)| !value.is_nan())
        {
            if center.is_nan() {
                (*center, *deviation) = (*value, 0.0);
            }
            let clip = (CLIP_DEVIATIONS * *deviation).max(min_clip).max(1e-3 * center.abs()).max(f32::MIN_POSITIVE);
            let residual = (value - *center).clamp(-clip, clip);
            *center += weight * residual;
            *deviation += weight * (PER_MEAN * residual.abs() - *deviation);
        }
    }

    /// Frees `initial_values`.
    pub fn finalize_estimate(&mut self) {
        self.initial_values = Vec::new();
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn estimate_is_robust_to_outliers() {
        let (mut statistics, mut rng) = (RobustStatistics::default(), rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1));
        for frame in 0..400 {
            let value = 10.0 + 2.0 * rng.sample::<f32, _>(rand_distr::StandardNormal);
            statistics.add_observation(&[if frame % 20 == 3 { 1e6 } else { value }, f32::NAN], 0.0);
        }
        assert!(
            (statistics.center[0] - 10.0).abs() < 0.6 && (statistics.deviation[0] - 2.0).abs() < 0.6,
            "{statistics:?}"
        );
        assert!(statistics.center[1].is_nan());
    }
}
