//! The metrics that `runout evaluate` reports.

use serde::Serialize;

use crate::EvaluationCase;
use crate::diagnosis::{
    compute_factor_purity, compute_macro_f1, compute_spectral_error, count_false_alerts, list_labelled_frames,
};
use crate::prognosis::{FailedLife, find_failed_lives};
use crate::statistics::{compute_mean, compute_true_fraction};

const HOURS_PER_YEAR: f64 = 8766.0;

/// A metric is `None` if the labels and events do not define it. The field names are the keys of `evaluate --json`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Metrics {
    pub frames: usize,
    /// The fraction of labelled frames whose active mechanisms equal the label's.
    pub accuracy: Option<f64>,
    pub macro_f1: Option<f64>,
    /// The fraction of faulty frames whose highest-scoring mechanism is in the label.
    pub attribution_accuracy: Option<f64>,
    /// The fraction of frames with several faults in which all of them are active.
    pub concurrent_named: Option<f64>,
    /// 1 minus the normalised entropy of each latent's mean activation over the fault classes.
    pub factor_purity: Option<f64>,
    /// The RMS relative error of the amplitudes that the true fault's factor predicts.
    pub spectral_error: Option<f64>,
    pub rul_rmse_hours: Option<f64>,
    /// The RMSE of the remaining fraction of life, where a missing estimate counts as 1.
    pub life_share_rmse: Option<f64>,
    /// The mean PHM 2008 score of each life's last estimate.
    pub rul_score: Option<f64>,
    pub range_coverage: Option<f64>,
    /// The median time from the first alert to failure.
    pub warning_hours: Option<f64>,
    pub failures: usize,
    pub failures_warned: usize,
    pub false_alerts: usize,
    pub healthy_asset_years: f64,
    pub false_alerts_per_asset_year: Option<f64>,
}

pub fn compute_metrics(cases: &[EvaluationCase]) -> Metrics {
    let samples = list_labelled_frames(cases);
    let faulty_samples = samples.iter().filter(|sample| !sample.faults.is_empty());
    let multi_fault_samples = samples.iter().filter(|sample| sample.faults.len() > 1);
    let (false_alerts, healthy_hours) = count_false_alerts(cases);
    let lives: Vec<_> = cases.iter().flat_map(find_failed_lives).collect();
    let mut warning_hours: Vec<_> = lives.iter().filter_map(FailedLife::compute_warning_hours).collect();
    warning_hours.sort_by(f64::total_cmp);
    Metrics {
        frames: cases.iter().map(|case| case.history.frames.len()).sum(),
        accuracy: compute_true_fraction(samples.iter().map(|sample| sample.frame.active_mechanisms == sample.faults)),
        macro_f1: compute_macro_f1(&samples),
        attribution_accuracy: compute_true_fraction(
            faulty_samples
                .map(|sample| sample.frame.top_mechanism.is_some_and(|mechanism| sample.faults.contains(&mechanism))),
        ),
        concurrent_named: compute_true_fraction(
            multi_fault_samples.map(|sample| sample.faults.is_subset(&sample.frame.active_mechanisms)),
        ),
        factor_purity: compute_factor_purity(&samples),
        spectral_error: compute_spectral_error(&samples),
        rul_rmse_hours: compute_mean(lives.iter().flat_map(FailedLife::iterate_squared_errors)).map(f64::sqrt),
        life_share_rmse: compute_mean(lives.iter().filter_map(FailedLife::compute_fraction_rmse)),
        rul_score: compute_mean(lives.iter().filter_map(FailedLife::compute_phm_score)),
        range_coverage: compute_mean(lives.iter().filter_map(FailedLife::compute_coverage)),
        warning_hours: warning_hours.get(warning_hours.len() / 2).copied(),
        failures: lives.len(),
        failures_warned: warning_hours.len(),
        false_alerts,
        healthy_asset_years: healthy_hours / HOURS_PER_YEAR,
        false_alerts_per_asset_year: (healthy_hours > 0.0)
            .then(|| false_alerts as f64 * HOURS_PER_YEAR / healthy_hours),
    }
}
