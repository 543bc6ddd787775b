//! The rows of the output tables, other than alerts, rejects and the journal.

use serde::{Deserialize, Serialize};

use crate::{Mechanism, Name, Time};

crate::string_enum! {
    MachineState { Stopped = "stopped", Transient = "transient", Running = "running" }
}

crate::string_enum! {
    /// A vibration zone of ISO 10816-3 and 20816-3.
    #[derive(schemars::JsonSchema)]
    Zone { A = "A", B = "B", C = "C", D = "D" }
}

crate::string_enum! {
    /// What a remaining life rests on, or why there is none.
    #[derive(schemars::JsonSchema)]
    #[schemars(rename = "LifeBasis")]
    RulBasis {
        Commissioning = "commissioning",
        NoFailureInSight = "no_failure_in_sight",
        NotFatigue = "not_fatigue",
        ParisLaw = "paris_law",
        FailureHistory = "failure_history",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HealthRow {
    pub asset: Name,
    pub time: Time,
    pub state: MachineState,
    pub commissioning: bool,
    pub rpm: Option<f32>,
    pub health_index: f32,
    pub velocity_rms_mm_s: Option<f32>,
    pub zone: Option<Zone>,
    pub rul_hours: Option<f64>,
    pub rul_low_hours: Option<f64>,
    pub rul_high_hours: Option<f64>,
    pub rul_basis: RulBasis,
    /// The fraction of the RUL variance that comes from the damage state; the rest is from the parameters.
    pub rul_state_share: Option<f32>,
    pub rul_mechanism: Option<Mechanism>,
    /// The median RUL as a date, at the asset's recent duty cycle.
    pub failure_date: Option<Time>,
    /// The probability of failure within the machine's `risk_horizon`.
    pub failure_probability: Option<f32>,
    /// The limitations of this frame's analysis, with their causes.
    pub note: Option<Name>,
    pub model_version: Name,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttributionRow {
    pub asset: Name,
    pub time: Time,
    pub component: Name,
    pub mechanism: Mechanism,
    pub channel: Option<Name>,
    /// 1 is the threshold. `None` if the mechanism is not observable in this frame.
    pub score: Option<f32>,
    pub active: bool,
    pub latent: Option<f32>,
    pub gate: Option<f32>,
    pub misfit: Option<f32>,
    pub frequency_hz: Option<f32>,
    pub order: Option<f32>,
    pub amplitude: Option<f32>,
    pub unit: Option<Name>,
    pub rise: Option<f32>,
}

/// Peak amplitudes in the sensor's unit, decimated to the maximum in each step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpectrumRow {
    pub asset: Name,
    pub time: Time,
    pub channel: Name,
    pub commissioning: bool,
    pub rpm: Option<f32>,
    pub unit: Name,
    pub step_hz: f32,
    pub spectrum: Vec<f32>,
    pub envelope_step_hz: f32,
    /// As a multiple of the envelope spectrum's floor.
    pub envelope: Vec<f32>,
}

/// The samples of the frame that caused an alert.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaveformRow {
    pub asset: Name,
    pub time: Time,
    pub channel: Name,
    pub alert_id: Name,
    pub unit: Name,
    pub sample_rate: f64,
    pub samples: Vec<f32>,
}

/// One change to a fleet view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewRow {
    /// For each view and key, the row with the highest revision is current.
    pub revision: u64,
    pub view: Name,
    pub key: String,
    /// JSON, or `None` if the key was deleted.
    pub value: Option<String>,
}
