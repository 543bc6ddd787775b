//! Trains the RUL head of one machine type, and calibrates its prediction interval on held-out lives.

mod heads;
mod preprocessing;

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use rayon::prelude::*;
use runout_fleet::Machine;
use runout_model::life::{HEAD_COUNT, LifeHead, LifeTrack, predict_remaining_fraction};
use runout_prognosis::{LifeFeatures, list_life_inputs};
use runout_simulator::create_rng;

use crate::ProgressCallback;
use heads::LifeDataset;

/// Evenly spaced frames sampled from each life, so that all lives have equal weight.
const FRAMES_PER_LIFE: usize = 400;
/// The cross-validation models are also the served ensemble, so each should be trained on most lives.
const MAX_FOLDS: usize = 10;
/// Candidate head weights. There are few, to limit overfitting on a small number of lives.
const BLENDS: [[f32; HEAD_COUNT]; 5] =
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.5, 0.0, 0.5], [0.0, 0.5, 0.5]];
/// The error quantiles are tabulated at this many estimates.
const KNOT_COUNT: usize = 21;
/// The bandwidth of the Gaussian kernel that weights the errors around a knot.
const KNOT_BANDWIDTH: f32 = 0.05;
/// Each tail is 5% × lives / (lives + this), because a small sample underestimates the extremes.
const TAIL_CORRECTION: f32 = 2.0;
/// Divided by the failure count, this is added to the bandwidth and is the fraction by which the interval is widened,
/// because each life contributes only one independent error per knot.
const SMALL_SAMPLE_CORRECTION: f32 = 0.5;
pub const MIN_FAILURES: usize = 2;

#[derive(Clone, Debug)]
pub struct Life {
    pub frames: Vec<LifeFeatures>,
    /// The age at failure, or the last age seen.
    pub end_hours: f32,
    /// If false, the life is right-censored.
    pub has_failed: bool,
}

/// The state of a life at one sampled frame.
struct TrackSnapshot {
    track: LifeTrack,
    usage_hours: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct LifeSettings {
    pub seed: u64,
    /// Scales the monotonic, smooth and Paris-law losses.
    pub physics_weight: f32,
}

/// `errors` are (error, estimate) pairs sorted by error, and `weight` maps an estimate to its weight.
fn compute_weighted_quantile(errors: &[(f32, f32)], weight: impl Fn(f32) -> f64, fraction: f32) -> f32 {
    let mut remaining_weight = f64::from(fraction) * errors.iter().map(|(_, estimate)| weight(*estimate)).sum::<f64>();
    let quantile_entry = errors.iter().find(|(_, estimate)| {
        remaining_weight -= weight(*estimate);
        remaining_weight <= 0.0
    });
    quantile_entry.or(errors.last()).map_or(0.0, |(error, _)| *error)
}

/// Needs [`MIN_FAILURES`] failed lives. Also returns the scores on held-out lives.
pub fn train_life_head(
    machine: &Machine,
    lives: &[Life],
    settings: &LifeSettings,
    progress: ProgressCallback,
) -> (LifeHead, BTreeMap<String, f64>) {
    let (mut head, tracks) = preprocessing::prepare_head(machine, lives);
    head.input_names = list_life_inputs(machine);
    let data = LifeDataset::new(&head, lives, &tracks);

    // Failed lives are assigned to folds first, so that every fold has some.
    let failed_lives: Vec<_> = (0..lives.len()).filter(|life| lives[*life].has_failed).collect();
    let (fold_count, rng) = (MAX_FOLDS.min(failed_lives.len()), &mut create_rng(settings.seed, 3));
    let mut order: Vec<_> = (0..lives.len()).collect();
    order.shuffle(rng);
    order.sort_by_key(|life| !lives[*life].has_failed);
    let held_out: Vec<Vec<_>> =
        (0..fold_count).map(|fold| order.iter().skip(fold).step_by(fold_count).copied().collect()).collect();
    let training_lives: Vec<Vec<_>> =
        held_out.iter().map(|held_out| (0..lives.len()).filter(|life| !held_out.contains(life)).collect()).collect();
    let fitted: Vec<_> = (0..HEAD_COUNT)
        .into_par_iter()
        .rev()
        .map(|head_index| heads::fit_head(&data, head_index, &training_lives, settings, progress))
        .collect();
    head.members = (0..training_lives.len())
        .map(|member| std::array::from_fn(|head_index| fitted[HEAD_COUNT - 1 - head_index].0[member].clone()))
        .collect();

    // By failed life and frame: each head's estimate from the members that held that life out, and the target.
    let estimate_life = |life: &usize| {
        let held_out_members: Vec<_> = head
            .members
            .iter()
            .zip(&held_out)
            .filter(|(_, held_out)| held_out.contains(life))
            .map(|(member, _)| member)
            .collect();
        let estimate = |frame: usize, head_index: usize| {
            held_out_members
                .iter()
                .map(|member| predict_remaining_fraction(&member[head_index], &data.features[head_index][*life][frame]))
                .sum::<f32>()
                / held_out_members.len() as f32
        };
        (0..FRAMES_PER_LIFE)
            .map(|frame| {
                (
                    std::array::from_fn::<_, HEAD_COUNT, _>(|head_index| estimate(frame, head_index)),
                    data.remaining_fractions[*life][frame],
                )
            })
            .collect::<Vec<_>>()
    };
    let estimates: Vec<_> = failed_lives.iter().map(estimate_life).collect();
    let apply_blend = |blend: &[f32; HEAD_COUNT], predictions: &[f32; HEAD_COUNT]| {
        blend.iter().zip(predictions).map(|(fraction, estimate)| fraction * estimate).sum::<f32>()
    };
    let compute_rmse = |blend: &[f32; HEAD_COUNT]| {
        let compute_life_rmse = |frames: &Vec<([f32; HEAD_COUNT], f32)>| {
            (frames.iter().map(|(predictions, target)| (apply_blend(blend, predictions) - target).powi(2)).sum::<f32>()
                / FRAMES_PER_LIFE as f32)
                .sqrt()
        };
        estimates.iter().map(compute_life_rmse).sum::<f32>() / estimates.len() as f32
    };
    head.blend = BLENDS.into_iter().min_by(|a, b| compute_rmse(a).total_cmp(&compute_rmse(b))).unwrap_or(BLENDS[0]);

    let mut errors: Vec<_> = estimates
        .iter()
        .flatten()
        .map(|(predictions, target)| {
            (target - apply_blend(&head.blend, predictions), apply_blend(&head.blend, predictions))
        })
        .collect();
    errors.sort_by(|a, b| a.0.total_cmp(&b.0));
    let tail = 0.05 * failed_lives.len() as f32 / (failed_lives.len() as f32 + TAIL_CORRECTION);
    let correction = SMALL_SAMPLE_CORRECTION / failed_lives.len() as f32;
    let compute_knot_quantiles = |knot: usize| {
        let (position, bandwidth) = (knot as f32 / (KNOT_COUNT - 1) as f32, KNOT_BANDWIDTH + correction);
        let compute_kernel_weight = |estimate: f32| f64::from(-0.5 * ((estimate - position) / bandwidth).powi(2)).exp();
        [tail, 1.0 - tail]
            .map(|fraction| (1.0 + correction) * compute_weighted_quantile(&errors, compute_kernel_weight, fraction))
    };
    head.error_quantiles = (0..KNOT_COUNT).map(compute_knot_quantiles).collect();
    head.track_id = compute_track_id(&head);
    let scores = [
        ("life_share_rmse", compute_rmse(&head.blend)),
        ("paris_exponent", fitted[0].1),
        ("failures", failed_lives.len() as f32),
    ];
    (head, scores.map(|(name, score)| (name.to_owned(), f64::from(score))).into())
}

/// Hashes the baselines and time constants. Heads with equal hashes have compatible tracks.
fn compute_track_id(head: &LifeHead) -> u64 {
    let parameters = head
        .normaliser
        .regimes
        .iter()
        .flat_map(|regime| &regime.baselines)
        .flat_map(|baseline| [baseline.level, baseline.gain]);
    parameters
        .chain([head.typical_hours, head.commissioning_hours])
        .fold(0, |id: u64, parameter| id.wrapping_mul(0x100_0000_01b3) ^ u64::from(parameter.to_bits()))
}
