//! The bearing network's thresholds and scores, from held-out examples and the inference kernel.

use std::collections::BTreeMap;

use rayon::prelude::*;
use runout_factors::Kind;
use runout_model::bearing_network::{BearingNetwork, THRESHOLD_COUNT, compute_joint_score, get_threshold_index};

use crate::bearing_examples::{BearingExample, VIEW_SIZE};

/// Per inference on a simulated healthy machine, by threshold index.
pub const FALSE_POSITIVE_RATES: [f64; THRESHOLD_COUNT] = [0.01, 0.002, 0.01, 0.001];
/// The threshold if no healthy held-out example has a candidate for it.
const DEFAULT_THRESHOLD: f32 = 5.0;
const CALIBRATION_BIN_COUNT: usize = 10;
const RECALL_NAMES: [(Kind, &str); 5] = [
    (Kind::OuterRace, "bearing_outer_race_recall"),
    (Kind::InnerRace, "bearing_inner_race_recall"),
    (Kind::RollingElement, "bearing_rolling_element_recall"),
    (Kind::Cage, "bearing_cage_recall"),
    (Kind::Free, "bearing_undescribed_recall"),
];

/// The network's output for one candidate.
struct Prediction {
    kind: Kind,
    is_defect: bool,
    logit: f64,
    joint_score: f32,
    threshold_index: usize,
}

fn predict_example(network: &BearingNetwork, example: &BearingExample) -> Vec<Prediction> {
    let views = example.decode_views();
    let logits = network.evaluate_views(&views.chunks(VIEW_SIZE).collect::<Vec<_>>());
    let predictions = example.targets.iter().zip(logits).map(|(target, logit)| Prediction {
        kind: target.kind,
        is_defect: target.severity > 0.0,
        logit: f64::from(logit),
        joint_score: compute_joint_score(target.kind, logit, target.log_ratio),
        threshold_index: get_threshold_index(target.kind, example.has_geometry),
    });
    predictions.collect()
}

/// The joint score that the stated fraction of `healthy_examples` exceed in at least one candidate.
fn compute_threshold(healthy_examples: &[&Vec<Prediction>], threshold_index: usize) -> f32 {
    let maxima = healthy_examples.iter().filter_map(|predictions| {
        let candidates = predictions.iter().filter(|prediction| prediction.threshold_index == threshold_index);
        candidates.map(|prediction| prediction.joint_score).reduce(f32::max)
    });
    let mut maxima: Vec<f32> = maxima.collect();
    maxima.sort_by(|a, b| b.total_cmp(a));
    let false_positive_count = (FALSE_POSITIVE_RATES[threshold_index] * maxima.len() as f64) as usize;
    maxima.get(false_positive_count).copied().unwrap_or(DEFAULT_THRESHOLD)
}

fn compute_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0_f64, 0_u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The expected calibration error of the logits' probabilities, over bins of equal width.
fn compute_calibration_error(predictions: &[&Prediction]) -> Option<f64> {
    let mut errors = [0.0_f64; CALIBRATION_BIN_COUNT];
    for prediction in predictions {
        let probability = 1.0 / (1.0 + (-prediction.logit).exp());
        let bin = ((probability * CALIBRATION_BIN_COUNT as f64) as usize).min(CALIBRATION_BIN_COUNT - 1);
        errors[bin] += probability - f64::from(prediction.is_defect);
    }
    (!predictions.is_empty()).then(|| errors.iter().map(|error| error.abs()).sum::<f64>() / predictions.len() as f64)
}

/// Sets the thresholds of `network` at `FALSE_POSITIVE_RATES`, and returns the scores for the model card.
pub fn calibrate_thresholds(network: &mut BearingNetwork, held_out: &[&BearingExample]) -> BTreeMap<String, f64> {
    let by_example: Vec<Vec<Prediction>> =
        held_out.par_iter().map(|example| predict_example(network, example)).collect();
    let healthy = by_example.iter().zip(held_out).filter(|(_, example)| example.is_healthy);
    let healthy: Vec<&Vec<Prediction>> = healthy.map(|(predictions, _)| predictions).collect();
    network.thresholds = std::array::from_fn(|index| compute_threshold(&healthy, index));

    let predictions: Vec<&Prediction> = by_example.iter().flatten().collect();
    let cross_entropies = predictions.iter().map(|prediction| {
        let margin = if prediction.is_defect { -prediction.logit } else { prediction.logit };
        margin.max(0.0) + (-margin.abs()).exp().ln_1p()
    });
    let recalls = RECALL_NAMES.map(|(kind, name)| {
        let defects = predictions.iter().filter(|prediction| prediction.is_defect && prediction.kind == kind);
        let detections = defects.map(|defect| defect.joint_score > network.thresholds[defect.threshold_index]);
        (name, compute_mean(detections.map(f64::from)))
    });
    let scores = [
        ("bearing_loss", compute_mean(cross_entropies)),
        ("bearing_calibration_error", compute_calibration_error(&predictions)),
    ];
    scores.into_iter().chain(recalls).filter_map(|(name, score)| Some((name.to_string(), score?))).collect()
}
