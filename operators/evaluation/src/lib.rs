//! Backtesting: scores a run's diagnoses, RUL estimates and alerts against labels and maintenance events.
//!
//! It takes each asset's `runout_monitor::FrameOutput`s, and returns [`Metrics`].

mod diagnosis;
mod history;
mod metrics;
mod prognosis;
mod statistics;

pub use history::{AssetHistory, EvaluationCase};
pub use metrics::{Metrics, compute_metrics};
