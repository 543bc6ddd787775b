//! The inputs of a backtest: a summary of each asset's outputs, and its ground truth.

use std::collections::BTreeSet;

use runout_fleet::{Action, Event, Label, MachineState, Mechanism, Name, Time};
use runout_model::view::{FACTOR_COUNT, find_factor_index};
use runout_monitor::FrameOutput;

/// A factor's largest gated latent over the components, and the misfit of that component.
#[derive(Clone, Copy, Default)]
pub(crate) struct FactorActivation {
    pub strength: f32,
    pub misfit: Option<f32>,
}

#[derive(Clone, Copy)]
pub(crate) struct RulEstimate {
    pub low_hours: f64,
    pub median_hours: f64,
    pub high_hours: f64,
}

pub(crate) struct FrameSummary {
    pub time: Time,
    /// Whether the machine was running and any mechanism had a score.
    pub is_scored: bool,
    pub active_mechanisms: BTreeSet<Mechanism>,
    pub top_mechanism: Option<Mechanism>,
    pub activations: [FactorActivation; FACTOR_COUNT],
    pub rul: Option<RulEstimate>,
}

/// One asset's frame summaries, and the times at which its machine (not sensor) alerts were raised.
#[derive(Default)]
pub struct AssetHistory {
    pub(crate) frames: Vec<FrameSummary>,
    pub(crate) alert_times: Vec<Time>,
}

impl AssetHistory {
    pub fn add_output(&mut self, output: &FrameOutput) {
        let raised_alerts =
            output.alerts.iter().filter(|alert| alert.action == Action::Raised && alert.mechanism != Mechanism::Sensor);
        self.alert_times.extend(raised_alerts.map(|alert| alert.time));
        let Some(health) = &output.health else { return };
        let rows = output.attributions.iter().filter(|row| row.mechanism != Mechanism::Sensor);
        let mut activations = [FactorActivation::default(); FACTOR_COUNT];
        for (row, factor) in rows.clone().filter_map(|row| Some((row, find_factor_index(row.mechanism)?))) {
            let strength = row.latent.zip(row.gate).map_or(0.0, |(latent, gate)| latent * gate);
            if strength > activations[factor].strength {
                activations[factor] = FactorActivation { strength, misfit: row.misfit };
            }
        }
        let scores =
            rows.clone().filter(|row| row.mechanism.is_diagnosis()).filter_map(|row| Some((row.score?, row.mechanism)));
        let rul_hours = health.rul_low_hours.zip(health.rul_hours).zip(health.rul_high_hours);
        self.frames.push(FrameSummary {
            time: health.time,
            is_scored: health.state == MachineState::Running && rows.clone().any(|row| row.score.is_some()),
            active_mechanisms: rows.filter(|row| row.active).map(|row| row.mechanism).collect(),
            top_mechanism: scores.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, mechanism)| mechanism),
            activations,
            rul: rul_hours.map(|((low_hours, median_hours), high_hours)| RulEstimate {
                low_hours,
                median_hours,
                high_hours,
            }),
        });
    }
}

/// One asset's history with its ground truth.
pub struct EvaluationCase<'a> {
    pub name: &'a Name,
    pub history: &'a AssetHistory,
    pub labels: Vec<&'a Label>,
    pub events: Vec<&'a Event>,
    pub horizon_hours: Option<f64>,
}
