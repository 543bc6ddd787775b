//! Fits one head for all members of the ensemble at once, under the data loss and the physics losses.

use burn::tensor::Tensor;
use burn::tensor::activation::{relu, silu};
use rand::RngExt;
use rand::seq::IndexedRandom;
use runout_model::life::{HEAD_COUNT, LifeHead, LifeTrack};
use runout_model::network::Dense;
use runout_simulator::create_rng;

use super::{FRAMES_PER_LIFE, Life, LifeSettings, TrackSnapshot};
use crate::device::read_values;
use crate::optimiser::Optimiser;
use crate::{ProgressCallback, TrainingDevice};

/// Each head's hidden layer sizes and training steps. Wider networks overfit.
const HEAD_CONFIGURATIONS: [(&[usize], usize); HEAD_COUNT] = [(&[], 600), (&[], 600), (&[16, 16], 2000)];
const BATCH_SIZE: usize = 96;
const LEARNING_RATE: f64 = 0.01;
const LEARNING_RATE_WARM_UP_STEPS: f64 = 50.0;
const WEIGHT_DECAY: f64 = 0.2;
/// The linear heads' L2 penalty. For all but the first two features it is multiplied by their count.
const RIDGE_PENALTY: f32 = 0.04;
const MONOTONICITY_WEIGHT: f32 = 0.3;
const SMOOTHNESS_WEIGHT: f32 = 0.1;
const PARIS_WEIGHT: f32 = 0.1;
/// The fraction of the steps over which the physics weight ramps up.
const PHYSICS_WARM_UP: f32 = 0.3;
/// The physics losses compare snapshots at this offset, which is 2% of a life.
const DIFFERENCE_STRIDE: usize = FRAMES_PER_LIFE / 50;
/// The damage of a new machine. The damage at failure is this plus 1.
const INITIAL_DAMAGE: f32 = 0.1;

/// Each field is indexed by life and then by snapshot.
pub struct LifeDataset {
    pub features: [Vec<Vec<Vec<f32>>>; HEAD_COUNT],
    pub remaining_fractions: Vec<Vec<f32>>,
    /// Whether `remaining_fractions` is only a lower bound.
    is_lower_bound: Vec<Vec<bool>>,
    /// In load-weighted revolutions, on the scale of `remaining_fractions`. Zero where that scale is unknown.
    usage: Vec<Vec<f32>>,
}

impl LifeDataset {
    pub(super) fn new(head: &LifeHead, lives: &[Life], tracks: &[Vec<TrackSnapshot>]) -> Self {
        fn map_snapshots<T>(
            lives: &[Life],
            tracks: &[Vec<TrackSnapshot>],
            value: impl Fn(&Life, &LifeTrack, f32) -> T,
        ) -> Vec<Vec<T>> {
            lives
                .iter()
                .zip(tracks)
                .map(|(life, snapshots)| {
                    snapshots.iter().map(|snapshot| value(life, &snapshot.track, snapshot.usage_hours)).collect()
                })
                .collect()
        }
        let get_scale_hours = |life: &Life| head.horizon_hours.unwrap_or(life.end_hours).max(1e-9);
        let compute_remaining_fraction = |life: &Life, track: &LifeTrack| {
            ((life.end_hours - track.age_hours) / get_scale_hours(life)).clamp(0.0, 1.0)
        };
        let compute_mean_usage_rate =
            |life: &Life| life.frames.last().map_or(1.0, |last| (last.usage_hours / last.age_hours).max(1e-9));
        Self {
            features: std::array::from_fn(|head_index| {
                map_snapshots(lives, tracks, |_, track, _| head.compute_standardised_features(track, head_index))
            }),
            remaining_fractions: map_snapshots(lives, tracks, |life, track, _| compute_remaining_fraction(life, track)),
            is_lower_bound: map_snapshots(lives, tracks, |life, track, _| {
                !life.has_failed || compute_remaining_fraction(life, track) >= 1.0
            }),
            usage: map_snapshots(lives, tracks, |life, _, usage| {
                if life.has_failed || head.horizon_hours.is_some() {
                    usage / compute_mean_usage_rate(life) / get_scale_hours(life)
                } else {
                    0.0
                }
            }),
        }
    }
}

/// `estimates` are before, at and after a frame. `paris_parameters` holds each member's ln C and m of
/// da/dN = C a^(m/2).
fn compute_physics_loss(estimates: &Tensor<3>, usage: Tensor<3>, paris_parameters: &Tensor<3>) -> Tensor<3> {
    let [before, current, after] =
        [0, 1, 2].map(|part| estimates.clone().narrow(1, part * BATCH_SIZE, BATCH_SIZE).clamp_max(1.0));
    let (first_difference, second_difference) =
        (after.clone() - before.clone(), before + after - current.clone() * 2.0);
    let damage = current.neg() + (1.0 + INITIAL_DAMAGE);
    let growth = (paris_parameters.clone().narrow(2, 0, 1)
        + damage.log() * paris_parameters.clone().narrow(2, 1, 1) / 2.0)
        .exp()
        * usage.clone();
    relu(first_difference.clone()).square() * MONOTONICITY_WEIGHT
        + second_difference.square() * SMOOTHNESS_WEIGHT
        + (first_difference + growth).square() * usage.sign() * PARIS_WEIGHT
}

/// Returns each member's layers, and their mean Paris exponent. `training_lives` has each member's life indices.
pub fn fit_head(
    data: &LifeDataset,
    head_index: usize,
    training_lives: &[Vec<usize>],
    settings: &LifeSettings,
    progress: ProgressCallback,
) -> (Vec<Vec<Dense>>, f32) {
    // These matrices are too small to benefit from a GPU.
    let (device, rng) = (TrainingDevice::cpu(), &mut create_rng(settings.seed, 10 + head_index as u64));
    let ((hidden_sizes, steps), member_count, input_count) =
        (HEAD_CONFIGURATIONS[head_index], training_lives.len(), data.features[head_index][0][0].len());
    let sizes = [&[input_count], hidden_sizes, &[1]].concat();
    let mut parameters = Vec::new();
    for pair in sizes.windows(2) {
        let weights = (0..member_count * pair[0] * pair[1])
            .map(|_| 0.5 * rng.sample::<f32, _>(rand_distr::StandardNormal) / (pair[0] as f32).sqrt());
        parameters.push(device.create_tensor(weights.collect(), [member_count, pair[0], pair[1]]));
        parameters.push(device.create_tensor(vec![0.0; member_count * pair[1]], [member_count, 1, pair[1]]));
    }
    let layer_tensor_count = parameters.len();
    parameters.push(device.create_tensor([0.0, 3.0].repeat(member_count), [member_count, 1, 2]));
    let ridge = device.create_tensor(
        (0..input_count).map(|index| RIDGE_PENALTY * if index < 2 { 1.0 } else { (input_count - 2) as f32 }).collect(),
        [1, input_count, 1],
    );

    let mut optimiser = Optimiser::new(parameters);
    for step in 1..=steps {
        let (mut features, mut remaining_fractions, mut exact_mask, mut usage) =
            (Vec::with_capacity(member_count * 3 * BATCH_SIZE * input_count), Vec::new(), Vec::new(), Vec::new());
        for lives in training_lives {
            let get_neighbours = |frame: usize| {
                [frame.saturating_sub(DIFFERENCE_STRIDE), frame, (frame + DIFFERENCE_STRIDE).min(FRAMES_PER_LIFE - 1)]
            };
            let samples: Vec<_> = (0..BATCH_SIZE)
                .filter_map(|_| Some((*lives.choose(rng)?, get_neighbours(rng.random_range(0..FRAMES_PER_LIFE)))))
                .collect();
            for (life, frame) in (0..3).flat_map(|part| samples.iter().map(move |(life, frames)| (*life, frames[part])))
            {
                features.extend_from_slice(&data.features[head_index][life][frame]);
                remaining_fractions.push(data.remaining_fractions[life][frame]);
                exact_mask.push(f32::from(u8::from(!data.is_lower_bound[life][frame])));
            }
            usage.extend(
                samples.iter().map(|(life, [before, _, after])| data.usage[*life][*after] - data.usage[*life][*before]),
            );
        }
        let parameters = &optimiser.parameters;
        let apply_dense = |input: Tensor<3>, layer: &[Tensor<3>]| input.matmul(layer[0].clone()) + layer[1].clone();
        let first_layer =
            apply_dense(device.create_tensor(features, [member_count, 3 * BATCH_SIZE, input_count]), &parameters[..2]);
        let estimates = parameters[2..layer_tensor_count]
            .chunks(2)
            .fold(first_layer, |values, layer| apply_dense(silu(values), layer))
            + 0.5;
        // Where the target is only a lower bound, an estimate above it has no error.
        let error = estimates.clone() - device.create_tensor(remaining_fractions, [member_count, 3 * BATCH_SIZE, 1]);
        let error = error.clone()
            - relu(error) * (device.create_tensor(exact_mask, [member_count, 3 * BATCH_SIZE, 1]).neg() + 1.0);
        let fraction = step as f32 / steps as f32;
        let physics = compute_physics_loss(
            &estimates,
            device.create_tensor(usage, [member_count, BATCH_SIZE, 1]),
            &parameters[layer_tensor_count],
        );
        let mut loss =
            error.square().mean() + physics.mean() * (settings.physics_weight * (fraction / PHYSICS_WARM_UP).min(1.0));
        if hidden_sizes.is_empty() {
            loss = loss + (parameters[0].clone().square() * ridge.clone()).sum() / member_count as f32;
        }
        let get_weight_decay = |index: usize| {
            if index < layer_tensor_count && index.is_multiple_of(2) && !hidden_sizes.is_empty() {
                WEIGHT_DECAY
            } else {
                0.0
            }
        };
        optimiser.step(
            &loss,
            LEARNING_RATE * (step as f64 / LEARNING_RATE_WARM_UP_STEPS).min(1.0) * f64::from(1.0 - fraction),
            get_weight_decay,
        );
        if !hidden_sizes.is_empty() {
            progress("training the life heads", step as u64, steps as u64);
        }
    }
    let trained_values: Vec<_> = optimiser.parameters.into_iter().map(read_values).collect();
    let slice_member = |values: &[f32], member: usize| {
        values[member * values.len() / member_count..][..values.len() / member_count].to_vec()
    };
    let get_member_layers = |member| {
        trained_values[..layer_tensor_count]
            .chunks(2)
            .map(|layer| Dense { weights: slice_member(&layer[0], member), bias: slice_member(&layer[1], member) })
            .collect()
    };
    (
        (0..member_count).map(get_member_layers).collect(),
        trained_values[layer_tensor_count].iter().skip(1).step_by(2).sum::<f32>() / member_count as f32,
    )
}
