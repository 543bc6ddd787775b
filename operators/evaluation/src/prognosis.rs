//! RUL metrics and warning time of lives that ended in failure.

use runout_fleet::{EventKind, Time};

use crate::EvaluationCase;
use crate::history::{FrameSummary, RulEstimate};
use crate::statistics::{compute_mean, compute_true_fraction};

/// The PHM 2008 score's scales for estimates below and above the true RUL.
const PHM_EARLY_SCALE_HOURS: f64 = 13.0;
const PHM_LATE_SCALE_HOURS: f64 = 10.0;

pub struct FailedLife<'a> {
    case: &'a EvaluationCase<'a>,
    start_time: Time,
    failure_time: Time,
    frames: Vec<&'a FrameSummary>,
}

/// A life starts at the first frame since the previous replacement or failure. Lives without frames are skipped.
pub fn find_failed_lives<'a>(case: &'a EvaluationCase) -> impl Iterator<Item = FailedLife<'a>> {
    case.events.iter().filter(|event| event.event == EventKind::Failed).filter_map(move |failure| {
        let renewals = case.events.iter().filter(|event| {
            matches!(event.event, EventKind::Replaced | EventKind::Failed) && event.time < failure.time
        });
        let renewal_time = renewals.map(|event| event.time).max();
        let frames: Vec<_> = case
            .history
            .frames
            .iter()
            .filter(|frame| Some(frame.time) >= renewal_time && frame.time < failure.time)
            .collect();
        Some(FailedLife { case, start_time: frames.first()?.time, failure_time: failure.time, frames })
    })
}

impl FailedLife<'_> {
    /// Each estimate with the true RUL in hours, both capped at the horizon.
    fn iterate_estimates(&self) -> impl Iterator<Item = (RulEstimate, f64)> {
        let max_hours = self.case.horizon_hours.unwrap_or(f64::MAX);
        self.frames
            .iter()
            .filter_map(move |frame| Some((frame.rul?, self.failure_time.hours_since(frame.time).min(max_hours))))
    }

    /// In hours squared.
    pub fn iterate_squared_errors(&self) -> impl Iterator<Item = f64> {
        self.iterate_estimates().map(|(estimate, true_hours)| (estimate.median_hours - true_hours).powi(2))
    }

    /// The RMSE of the remaining fraction of life. `None` for a machine with a horizon.
    pub fn compute_fraction_rmse(&self) -> Option<f64> {
        let compute_squared_error = |frame: &&FrameSummary| {
            let to_fraction = |hours: f64| hours / (frame.time.hours_since(self.start_time) + hours).max(1e-9);
            let estimated_fraction = frame.rul.map_or(1.0, |estimate| to_fraction(estimate.median_hours));
            (estimated_fraction - to_fraction(self.failure_time.hours_since(frame.time))).powi(2)
        };
        compute_mean(self.frames.iter().map(compute_squared_error))
            .filter(|_| self.case.horizon_hours.is_none())
            .map(f64::sqrt)
    }

    /// The PHM 2008 score of the last estimate.
    pub fn compute_phm_score(&self) -> Option<f64> {
        let (RulEstimate { median_hours, .. }, true_hours) = self.iterate_estimates().last()?;
        let late_error = (median_hours - true_hours) / PHM_LATE_SCALE_HOURS;
        let early_error = (true_hours - median_hours) / PHM_EARLY_SCALE_HOURS;
        Some(late_error.max(early_error).min(50.0).exp_m1())
    }

    /// The fraction of prediction intervals that contain the true RUL.
    pub fn compute_coverage(&self) -> Option<f64> {
        compute_true_fraction(
            self.iterate_estimates()
                .map(|(estimate, true_hours)| (estimate.low_hours..=estimate.high_hours).contains(&true_hours)),
        )
    }

    /// The time from the life's first alert to its failure.
    pub fn compute_warning_hours(&self) -> Option<f64> {
        let mut alert_times = self.case.history.alert_times.iter().copied();
        let first_alert_time = alert_times.find(|time| (self.start_time..self.failure_time).contains(time))?;
        Some(self.failure_time.hours_since(first_alert_time))
    }
}
