//! RUL from failure history: causal features, an ensemble of small heads, and a calibrated prediction interval.
//!
//! The heads predict the remaining fraction, from 0 to 1: the RUL divided by the machine's horizon if it has one, and
//! otherwise by the total life. Ages are in running hours.

use runout_fleet::Name;

use crate::network::Dense;

/// Time constants of the moving averages, as fractions of the typical life. The last gives the cumulative mean.
const TIME_CONSTANTS: [f32; 4] = [0.02, 0.06, 0.2, f32::INFINITY];
/// Means per input: one per time constant, then the three indexed below.
pub const MEAN_COUNT: usize = TIME_CONSTANTS.len() + 3;
pub const SHORT_TERM_INDEX: usize = 4;
const EARLY_LIFE_INDEX: usize = 5;
pub const COMMISSIONING_INDEX: usize = 6;
/// Initial wear predicts life, so its mean is refined over this fraction of the typical life.
pub const EARLY_LIFE_FRACTION: f32 = 0.15;
/// The short-term mean's time constant is the sum of these fractions of the age and of the commissioning period.
const SHORT_TERM_AGE_FRACTION: f32 = 0.02;
const SHORT_TERM_COMMISSIONING_FRACTION: f32 = 0.05;
/// Changes are compressed beyond this many fleet standard deviations, since onset is more informative than magnitude.
const COMPRESSION_KNEE: f32 = 0.2;
/// This fraction of the commissioning period is added to the age, so that age 0 has a logarithm and a nonzero RUL.
const AGE_OFFSET_FRACTION: f32 = 0.1;
const MAX_REMAINING_FRACTION: f32 = 0.99;
/// The heads are: linear; linear with the operating conditions as extra features; and a multilayer perceptron.
pub const HEAD_COUNT: usize = 3;
const CONDITIONED_HEAD: usize = 1;
const PERCEPTRON_HEAD: usize = 2;
const FEATURES_PER_DIRECTION: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    pub mean: f32,
    pub standard_deviation: f32,
}

/// One operating condition over the training frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConditionStatistics {
    pub standard_deviation: f32,
    pub min: f32,
    pub max: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChannelBaseline {
    /// The mean level in early life.
    pub level: f32,
    /// Scales the deviation from `level`: the inverse standard deviation, or 1 for a logarithmic channel.
    pub gain: f32,
}

/// A cluster of operating conditions.
#[derive(Clone, Debug, PartialEq)]
pub struct Regime {
    pub conditions: Vec<f32>,
    /// By channel.
    pub baselines: Vec<ChannelBaseline>,
}

/// Removes the effect of operating conditions from each channel.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Normaliser {
    /// By channel: the lower limit of an amplitude, whose logarithm is taken, or `None` for a linear channel.
    pub floors: Vec<Option<f32>>,
    pub conditions: Vec<ConditionStatistics>,
    pub regimes: Vec<Regime>,
}

impl Normaliser {
    /// Between two vectors of operating conditions, in standard deviations. NaN components are ignored.
    pub fn compute_squared_distance(&self, a: &[f32], b: &[f32]) -> f32 {
        let components = a.iter().zip(b).zip(&self.conditions);
        let squares = components.map(|((a, b), condition)| ((a - b) / condition.standard_deviation).powi(2));
        squares.filter(|square| !square.is_nan()).sum()
    }

    /// The index of the nearest regime.
    pub fn find_regime(&self, conditions: &[f32]) -> usize {
        let distances = self.regimes.iter().map(|regime| self.compute_squared_distance(&regime.conditions, conditions));
        distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
    }

    pub fn compute_level(&self, channel: usize, value: f32) -> f32 {
        self.floors[channel].filter(|_| !value.is_nan()).map_or(value, |floor| value.max(floor).ln())
    }

    /// The channels' scaled deviations from their baselines, followed by `conditions`. NaN propagates.
    pub fn apply(&self, values: &[f32], conditions: &[f32]) -> Vec<f32> {
        let channels = self.regimes[self.find_regime(conditions)].baselines.iter().zip(values).enumerate();
        channels
            .map(|(channel, (baseline, value))| (self.compute_level(channel, *value) - baseline.level) * baseline.gain)
            .chain(conditions.iter().copied())
            .collect()
    }
}

/// A head's state for one life: weighted means of each channel and operating condition.
#[derive(Clone, Debug, Default)]
pub struct LifeTrack {
    pub age_hours: f32,
    pub means: [Vec<f32>; MEAN_COUNT],
    /// The accumulated weight of each element of `means`.
    pub weights: [Vec<f32>; MEAN_COUNT],
}

impl LifeTrack {
    /// A copy from which features can be computed, but which cannot be updated.
    pub fn clone_without_weights(&self) -> Self {
        Self { age_hours: self.age_hours, means: self.means.clone(), weights: Default::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LifeEstimate {
    /// The 5% quantile, the point estimate and the 95% quantile of the RUL.
    pub hours: [f64; 3],
    /// The fraction of the variance that comes from the state, and not from the variance between ensemble members.
    pub state_variance_fraction: f32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LifeHead {
    /// The channels and then the operating conditions, which an asset must have in this order.
    pub input_names: Vec<Name>,
    /// Differs between heads whose tracks are incompatible.
    pub track_id: u64,
    pub commissioning_hours: f32,
    pub typical_hours: f32,
    pub horizon_hours: Option<f32>,
    pub normaliser: Normaliser,
    /// By channel: the standard deviation of its change since commissioning.
    pub change_scales: Vec<f32>,
    /// The principal directions of the channels' drift with age.
    pub directions: Vec<Vec<f32>>,
    /// By head and feature.
    pub feature_moments: [Vec<Moments>; HEAD_COUNT],
    /// By ensemble member and head: the layers, with SiLU between them.
    pub members: Vec<[Vec<Dense>; HEAD_COUNT]>,
    /// The weight of each head.
    pub blend: [f32; HEAD_COUNT],
    /// The 5% and 95% quantiles of the error on held-out lives, at evenly spaced estimates from 0 to 1.
    pub error_quantiles: Vec<[f32; 2]>,
}

/// The forward pass of one head of one ensemble member.
pub fn predict_remaining_fraction(layers: &[Dense], features: &[f32]) -> f32 {
    let mut values = layers[0].apply(features);
    for layer in &layers[1..] {
        values.iter_mut().for_each(|value| *value /= 1.0 + (-*value).exp());
        values = layer.apply(&values);
    }
    (values[0] + 0.5).clamp(0.0, 1.0)
}

impl LifeHead {
    pub fn update_track(&self, track: &mut LifeTrack, age_hours: f32, values: &[f32], conditions: &[f32]) {
        let inputs = self.normaliser.apply(values, conditions);
        let elapsed_hours = (age_hours - track.age_hours).max(0.0);
        for (mean_index, (means, weights)) in track.means.iter_mut().zip(&mut track.weights).enumerate() {
            let (time_constant_hours, gain) = match mean_index {
                SHORT_TERM_INDEX => (
                    SHORT_TERM_AGE_FRACTION * age_hours + SHORT_TERM_COMMISSIONING_FRACTION * self.commissioning_hours,
                    1.0,
                ),
                EARLY_LIFE_INDEX => (f32::INFINITY, (-age_hours / (EARLY_LIFE_FRACTION * self.typical_hours)).exp()),
                COMMISSIONING_INDEX => (f32::INFINITY, f32::from(u8::from(age_hours < self.commissioning_hours))),
                _ => (TIME_CONSTANTS[mean_index] * self.typical_hours, 1.0),
            };
            let decay = (-elapsed_hours / time_constant_hours.max(1e-9)).exp();
            means.resize(inputs.len(), 0.0);
            weights.resize(inputs.len(), 0.0);
            for ((mean, weight), input) in means.iter_mut().zip(weights).zip(&inputs) {
                *weight *= decay;
                // A channel that was absent during commissioning is initialised with its first value.
                let gain = if *weight == 0.0 { 1.0 } else { gain };
                if input.is_finite() {
                    *weight += gain;
                    *mean += gain / *weight * (input - *mean);
                }
            }
        }
        track.age_hours = age_hours;
    }

    /// The length of the result of [`Self::compute_features`].
    pub(crate) fn count_features(&self, head_index: usize) -> usize {
        2 + match head_index {
            PERCEPTRON_HEAD => FEATURES_PER_DIRECTION * self.directions.len(),
            CONDITIONED_HEAD => self.change_scales.len() + self.normaliser.conditions.len(),
            _ => self.change_scales.len(),
        }
    }

    /// One head's features, before standardisation.
    pub fn compute_features(&self, track: &LifeTrack, head_index: usize) -> Vec<f32> {
        let mut features = vec![(track.age_hours + AGE_OFFSET_FRACTION * self.commissioning_hours).max(1e-6).ln()];
        if head_index == PERCEPTRON_HEAD {
            features.push(track.age_hours);
            for direction in &self.directions {
                let projections = track
                    .means
                    .each_ref()
                    .map(|means| means.iter().zip(direction).map(|(mean, weight)| mean * weight).sum::<f32>());
                // Differences, because the means themselves are nearly collinear.
                let differences: [f32; FEATURES_PER_DIRECTION] = [
                    projections[1] - projections[EARLY_LIFE_INDEX],
                    projections[0] - projections[1],
                    projections[1] - projections[2],
                    projections[2] - projections[3],
                    projections[EARLY_LIFE_INDEX],
                    projections[COMMISSIONING_INDEX] - projections[EARLY_LIFE_INDEX],
                ];
                features.extend(differences);
            }
            return features;
        }
        let channels =
            track.means[SHORT_TERM_INDEX].iter().zip(&track.means[COMMISSIONING_INDEX]).zip(&self.change_scales);
        let changes: Vec<_> = channels
            .map(|((current, initial), scale)| ((current - initial).abs() / (COMPRESSION_KNEE * scale)).asinh())
            .collect();
        features.push(changes.iter().copied().fold(0.0, f32::max));
        features.extend(changes);
        if head_index == CONDITIONED_HEAD {
            // Operating conditions are clamped to the training range, so that they are never extrapolated.
            let condition_means = &track.means[TIME_CONSTANTS.len() - 1][self.change_scales.len()..];
            let conditions = condition_means.iter().zip(&self.normaliser.conditions);
            features.extend(conditions.map(|(mean, condition)| mean.clamp(condition.min, condition.max)));
        }
        features
    }

    pub fn compute_standardised_features(&self, track: &LifeTrack, head_index: usize) -> Vec<f32> {
        self.compute_features(track, head_index)
            .iter()
            .zip(&self.feature_moments[head_index])
            .map(|(value, moments)| (value - moments.mean) / moments.standard_deviation)
            .collect()
    }

    pub fn estimate_rul(&self, track: &LifeTrack) -> LifeEstimate {
        let mut predictions = vec![0.0_f32; self.members.len()];
        for head_index in (0..HEAD_COUNT).filter(|head_index| self.blend[*head_index] > 0.0) {
            let features = self.compute_standardised_features(track, head_index);
            for (prediction, member) in predictions.iter_mut().zip(&self.members) {
                *prediction += self.blend[head_index] * predict_remaining_fraction(&member[head_index], &features);
            }
        }
        let mean = predictions.iter().sum::<f32>() / predictions.len() as f32;
        let ensemble_variance =
            predictions.iter().map(|prediction| (prediction - mean).powi(2)).sum::<f32>() / predictions.len() as f32;
        let last_knot = self.error_quantiles.len() - 1;
        let position = mean * last_knot as f32;
        let [below, above] =
            [position.floor(), position.ceil()].map(|knot| self.error_quantiles[(knot as usize).min(last_knot)]);
        let [low, high] = [0, 1].map(|side| below[side] + (above[side] - below[side]) * position.fract());
        let hours = [mean + low.min(0.0), mean, mean + high.max(0.0)].map(|fraction| match self.horizon_hours {
            Some(horizon_hours) => fraction.clamp(0.0, 1.0) * horizon_hours,
            None => {
                track.age_hours.max(AGE_OFFSET_FRACTION * self.commissioning_hours)
                    * (1.0 / (1.0 - fraction.clamp(0.0, MAX_REMAINING_FRACTION)) - 1.0)
            }
        });
        // The interval from 5% to 95% spans 3.29 standard deviations.
        LifeEstimate {
            hours: hours.map(f64::from),
            state_variance_fraction: 1.0 - (ensemble_variance / (((high - low) / 3.29).powi(2) + 1e-12)).min(1.0),
        }
    }
}
