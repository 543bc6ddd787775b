//! Fits a life head's preprocessing: operating regimes, feature scales and principal directions.

use nalgebra::DMatrix;
use runout_fleet::Machine;
use runout_model::life::{
    COMMISSIONING_INDEX, ChannelBaseline, ConditionStatistics, EARLY_LIFE_FRACTION, HEAD_COUNT, LifeHead, LifeTrack,
    Moments, Normaliser, Regime, SHORT_TERM_INDEX,
};
use runout_prognosis::LifeFeatures;

use super::{FRAMES_PER_LIFE, Life, TrackSnapshot};

const MAX_REGIMES: usize = 16;
/// The minimum distance between regimes, in standard deviations.
const MIN_REGIME_DISTANCE: f32 = 0.25;
/// Regimes are merged into one unless they explain this fraction of the variance of some channel.
const MIN_EXPLAINED_VARIANCE: f32 = 0.5;
/// A positive channel that spans this ratio within a regime is an amplitude, and its logarithm is taken.
const MIN_AMPLITUDE_RATIO: f32 = 2.0;
const MAX_DIRECTIONS: usize = 4;
/// The minimum ratio of a direction's smoothed variance to the noise variance.
const MIN_DIRECTION_VARIANCE: f32 = 0.25;

/// The mean and standard deviation of the finite `values`, or zeros if there are none.
fn compute_moments(values: impl Iterator<Item = f32> + Clone) -> Moments {
    let finite_values = values.filter(|value| value.is_finite()).map(f64::from);
    let count = finite_values.clone().count().max(1) as f64;
    let mean = finite_values.clone().sum::<f64>() / count;
    Moments {
        mean: mean as f32,
        standard_deviation: (finite_values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt() as f32,
    }
}

/// Adds regimes to `normaliser` by farthest-point clustering, and returns the frames of each.
fn cluster_regimes<'a>(normaliser: &mut Normaliser, frames: &[&'a LifeFeatures]) -> Vec<Vec<&'a LifeFeatures>> {
    let (mut distances, mut next_seed) = (vec![f32::MAX; frames.len()], Some(0));
    while let Some(seed) = next_seed.filter(|_| normaliser.regimes.len() < MAX_REGIMES) {
        normaliser.regimes.push(Regime { conditions: frames[seed].conditions.clone(), baselines: Vec::new() });
        for (distance, frame) in distances.iter_mut().zip(frames) {
            *distance = distance.min(normaliser.compute_squared_distance(&frame.conditions, &frames[seed].conditions));
        }
        next_seed = (0..frames.len())
            .max_by(|a, b| distances[*a].total_cmp(&distances[*b]))
            .filter(|index| distances[*index] > MIN_REGIME_DISTANCE.powi(2));
    }
    let mut groups = vec![Vec::new(); normaliser.regimes.len()];
    frames.iter().for_each(|frame| groups[normaliser.find_regime(&frame.conditions)].push(*frame));
    let compute_sum_of_squares = |frames: &[&LifeFeatures], channel: usize| {
        compute_moments(frames.iter().map(|frame| frame.values[channel])).standard_deviation.powi(2)
            * frames.len() as f32
    };
    let is_explained = |channel| {
        groups.iter().map(|group| compute_sum_of_squares(group, channel)).sum::<f32>()
            < (1.0 - MIN_EXPLAINED_VARIANCE) * compute_sum_of_squares(frames, channel) - 1e-9
    };
    if (0..frames[0].values.len()).any(is_explained) {
        return groups;
    }
    normaliser.regimes.truncate(1);
    vec![frames.to_vec()]
}

fn fit_normaliser(frames: &[&LifeFeatures], early_life_hours: f32) -> Normaliser {
    let compute_statistics = |condition: usize| {
        let values = frames.iter().map(|frame| frame.conditions[condition]).filter(|value| value.is_finite());
        ConditionStatistics {
            standard_deviation: compute_moments(values.clone()).standard_deviation + 1e-9,
            min: values.clone().reduce(f32::min).unwrap_or(0.0),
            max: values.reduce(f32::max).unwrap_or(0.0),
        }
    };
    let mut normaliser = Normaliser {
        conditions: (0..frames[0].conditions.len()).map(compute_statistics).collect(),
        ..Normaliser::default()
    };
    let (groups, channels) = (cluster_regimes(&mut normaliser, frames), 0..frames[0].values.len());
    let compute_floor = |channel: usize| {
        let extremes = groups.iter().filter_map(|group| {
            let mut values: Vec<_> =
                group.iter().map(|frame| frame.values[channel]).filter(|value| value.is_finite()).collect();
            values.sort_by(f32::total_cmp);
            Some((*values.get(values.len() / 1000)?, values[values.len() - 1 - values.len() / 1000]))
        });
        let (min, is_amplitude) = extremes.fold((f32::MAX, false), |(min, is_amplitude), (low, high)| {
            (min.min(low), is_amplitude || high > MIN_AMPLITUDE_RATIO * low)
        });
        (min > 0.0 && is_amplitude).then_some(min / 2.0)
    };
    normaliser.floors = channels.clone().map(compute_floor).collect();
    for (index, group) in groups.iter().enumerate() {
        let has_early_frames = group.iter().any(|frame| frame.age_hours <= early_life_hours);
        let compute_baseline = |channel: usize| {
            let levels = |early_only: bool| {
                group
                    .iter()
                    .filter(move |frame| !early_only || frame.age_hours <= early_life_hours)
                    .map(|frame| normaliser.compute_level(channel, frame.values[channel]))
            };
            let (level, standard_deviation) =
                (compute_moments(levels(has_early_frames)).mean, compute_moments(levels(false)).standard_deviation);
            // A constant channel gets a gain of zero.
            let linear_gain = if standard_deviation > 1e-6 * level.abs() { 1.0 / standard_deviation } else { 0.0 };
            ChannelBaseline { level, gain: normaliser.floors[channel].map_or(linear_gain, |_| 1.0) }
        };
        normaliser.regimes[index].baselines = channels.clone().map(compute_baseline).collect();
    }
    normaliser
}

/// The principal directions of the smoothed channels, in units of each channel's noise.
fn compute_directions(head: &LifeHead, lives: &[Life], tracks: &[Vec<TrackSnapshot>]) -> Vec<Vec<f32>> {
    let channels = head.normaliser.floors.len();
    let inputs: Vec<Vec<_>> = lives
        .iter()
        .map(|life| life.frames.iter().map(|frame| head.normaliser.apply(&frame.values, &frame.conditions)).collect())
        .collect();
    let compute_gain = |channel: usize| {
        let noise = compute_moments(
            inputs.iter().flat_map(|life| life.windows(2)).map(|pair| pair[1][channel] - pair[0][channel]),
        )
        .standard_deviation
            / std::f32::consts::SQRT_2;
        if noise > 1e-6 { 1.0 / noise } else { 0.0 }
    };
    let gains: Vec<_> = (0..channels).map(compute_gain).collect();
    let commissioned_tracks: Vec<_> = tracks
        .iter()
        .flatten()
        .map(|snapshot| &snapshot.track)
        .filter(|track| track.age_hours >= head.commissioning_hours)
        .collect();
    if commissioned_tracks.is_empty() || channels == 0 {
        return Vec::new();
    }
    let mut smoothed = DMatrix::from_fn(commissioned_tracks.len(), channels, |row, channel| {
        f64::from(commissioned_tracks[row].means[1][channel] * gains[channel])
    });
    smoothed.column_iter_mut().for_each(|mut column| column.add_scalar_mut(-column.mean()));
    let eigen = (smoothed.tr_mul(&smoothed) / commissioned_tracks.len() as f64).symmetric_eigen();
    let mut order: Vec<_> = (0..channels).collect();
    order.sort_by(|a, b| eigen.eigenvalues[*b].total_cmp(&eigen.eigenvalues[*a]));
    order.truncate(
        order
            .iter()
            .filter(|index| eigen.eigenvalues[**index] > f64::from(MIN_DIRECTION_VARIANCE))
            .count()
            .clamp(1, MAX_DIRECTIONS),
    );
    order
        .into_iter()
        .map(|index| {
            eigen.eigenvectors.column(index).iter().zip(&gains).map(|(weight, gain)| *weight as f32 * gain).collect()
        })
        .collect()
}

/// Returns the head without members, and `FRAMES_PER_LIFE` evenly spaced snapshots of each life.
pub(super) fn prepare_head(machine: &Machine, lives: &[Life]) -> (LifeHead, Vec<Vec<TrackSnapshot>>) {
    let to_hours = |duration: std::time::Duration| duration.as_secs_f32() / 3600.0;
    let mut life_hours: Vec<_> = lives.iter().filter(|life| life.has_failed).map(|life| life.end_hours).collect();
    life_hours.sort_by(f32::total_cmp);
    let (typical_hours, frames) =
        (life_hours[life_hours.len() / 2], lives.iter().flat_map(|life| &life.frames).collect::<Vec<_>>());
    let mut head = LifeHead {
        commissioning_hours: to_hours(machine.commissioning),
        typical_hours,
        horizon_hours: machine.rul_horizon.map(to_hours),
        normaliser: fit_normaliser(&frames, EARLY_LIFE_FRACTION * typical_hours),
        ..LifeHead::default()
    };
    let track_life = |life: &Life| {
        let (mut track, mut snapshots) = (LifeTrack::default(), Vec::new());
        for (index, frame) in life.frames.iter().enumerate() {
            head.update_track(&mut track, frame.age_hours, &frame.values, &frame.conditions);
            while snapshots.len() < FRAMES_PER_LIFE
                && (snapshots.len() * (life.frames.len() - 1) + FRAMES_PER_LIFE / 2) / (FRAMES_PER_LIFE - 1) <= index
            {
                snapshots.push(TrackSnapshot { track: track.clone_without_weights(), usage_hours: frame.usage_hours });
            }
        }
        snapshots
    };
    let tracks: Vec<_> = lives.iter().map(track_life).collect();
    let iterate_tracks = || tracks.iter().flatten().map(|snapshot| &snapshot.track);
    let compute_change_scale = |channel: usize| {
        compute_moments(
            iterate_tracks()
                .map(move |track| track.means[SHORT_TERM_INDEX][channel] - track.means[COMMISSIONING_INDEX][channel]),
        )
        .standard_deviation
            + 1e-9
    };
    head.change_scales = (0..head.normaliser.floors.len()).map(compute_change_scale).collect();
    head.directions = compute_directions(&head, lives, &tracks);
    head.feature_moments = std::array::from_fn::<_, HEAD_COUNT, _>(|head_index| {
        let features: Vec<_> = iterate_tracks().map(|track| head.compute_features(track, head_index)).collect();
        (0..features[0].len())
            .map(|index| compute_moments(features.iter().map(|row| row[index])))
            .map(|Moments { mean, standard_deviation }| Moments {
                mean,
                standard_deviation: standard_deviation + 1e-6 * (1.0 + mean.abs()),
            })
            .collect()
    });
    (head, tracks)
}
