//! Classification metrics over labelled frames, and false alerts in healthy periods.

use std::collections::{BTreeMap, BTreeSet};

use runout_fleet::{Label, Mechanism, Time};
use runout_model::view::find_factor_index;

use crate::EvaluationCase;
use crate::history::FrameSummary;
use crate::statistics::compute_mean;

pub struct LabelledFrame<'a> {
    pub frame: &'a FrameSummary,
    /// Empty for a healthy frame.
    pub faults: BTreeSet<Mechanism>,
}

fn is_within_label(label: &Label, time: Time) -> bool {
    (label.from..=label.to).contains(&time)
}

/// Each scored frame, once for every label that covers it.
pub fn list_labelled_frames<'a>(cases: &[EvaluationCase<'a>]) -> Vec<LabelledFrame<'a>> {
    let mut samples = Vec::new();
    for case in cases {
        for label in &case.labels {
            let frames =
                case.history.frames.iter().filter(|frame| frame.is_scored && is_within_label(label, frame.time));
            samples.extend(frames.map(|frame| LabelledFrame { frame, faults: label.faults.iter().copied().collect() }));
        }
    }
    samples
}

/// The number of alerts in periods labelled healthy, and the observed duration of those periods in hours.
pub fn count_false_alerts(cases: &[EvaluationCase]) -> (usize, f64) {
    let (mut alert_count, mut healthy_hours) = (0, 0.0);
    for case in cases {
        let (Some(first), Some(last)) = (case.history.frames.first(), case.history.frames.last()) else { continue };
        for label in case.labels.iter().filter(|label| label.faults.is_empty()) {
            alert_count += case.history.alert_times.iter().filter(|time| is_within_label(label, **time)).count();
            healthy_hours += label.to.min(last.time).hours_since(label.from.max(first.time)).max(0.0);
        }
    }
    (alert_count, healthy_hours)
}

/// A `class` of `None` is the healthy class.
fn contains_class(mechanisms: &BTreeSet<Mechanism>, class: Option<Mechanism>) -> bool {
    class.map_or(mechanisms.is_empty(), |mechanism| mechanisms.contains(&mechanism))
}

pub fn compute_macro_f1(samples: &[LabelledFrame]) -> Option<f64> {
    let classes: BTreeSet<_> = samples
        .iter()
        .flat_map(|sample| sample.faults.iter().copied().map(Some).chain(sample.faults.is_empty().then_some(None)))
        .collect();
    compute_mean(classes.into_iter().map(|class| {
        let (mut true_positives, mut actual_count, mut predicted_count) = (0_usize, 0_usize, 0_usize);
        for sample in samples {
            let is_actual = contains_class(&sample.faults, class);
            let is_predicted = contains_class(&sample.frame.active_mechanisms, class);
            true_positives += usize::from(is_actual && is_predicted);
            actual_count += usize::from(is_actual);
            predicted_count += usize::from(is_predicted);
        }
        2.0 * true_positives as f64 / (actual_count + predicted_count) as f64
    }))
}

/// Uses only frames with exactly one fault, and needs at least two fault classes.
pub fn compute_factor_purity(samples: &[LabelledFrame]) -> Option<f64> {
    let mut classes = BTreeMap::<usize, Vec<&FrameSummary>>::new();
    for sample in samples.iter().filter(|sample| sample.faults.len() == 1) {
        if let Some(factor) = sample.faults.first().copied().and_then(find_factor_index) {
            classes.entry(factor).or_default().push(sample.frame);
        }
    }
    compute_mean(classes.keys().filter(|_| classes.len() > 1).map(|factor| {
        let class_means: Vec<_> = classes
            .values()
            .filter_map(|frames| {
                compute_mean(frames.iter().map(|frame| f64::from(frame.activations[*factor].strength)))
            })
            .collect();
        let total = class_means.iter().sum::<f64>() + 1e-12 * classes.len() as f64;
        let fractions = class_means.iter().map(|mean| (mean + 1e-12) / total);
        1.0 + fractions.map(|fraction| fraction * fraction.ln()).sum::<f64>() / (classes.len() as f64).ln()
    }))
}

pub fn compute_spectral_error(samples: &[LabelledFrame]) -> Option<f64> {
    let misfits = samples.iter().flat_map(|sample| {
        sample.faults.iter().filter_map(|mechanism| sample.frame.activations[find_factor_index(*mechanism)?].misfit)
    });
    compute_mean(misfits.map(f64::from)).map(|misfit| misfit.sqrt().exp_m1())
}
