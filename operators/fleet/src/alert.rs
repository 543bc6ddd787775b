//! The alert message. Doc comments on its types are the descriptions in `docs/alert.schema.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Criticality, Mechanism, Name, RulBasis, Time, Zone};

/// Incremented only when a field changes its meaning or is removed.
pub const ALERT_SCHEMA_VERSION: u32 = 1;

crate::string_enum! {
    #[derive(JsonSchema)]
    Action { Raised = "raised", Updated = "updated", Cleared = "cleared" }
}

crate::string_enum! {
    #[derive(JsonSchema)]
    Severity { Advisory = "advisory", Warning = "warning", Critical = "critical" }
}

/// One change of an episode, with the episode's whole state. An episode is one problem, and so one work order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub schema_version: u32,
    /// Unique to this change, and the same however often the run is repeated.
    pub id: Name,
    pub episode_id: Name,
    /// Counts the episode's changes from 1.
    pub sequence: u32,
    pub asset: Name,
    pub machine: Name,
    pub site: Option<Name>,
    pub external_id: Option<Name>,
    pub criticality: Criticality,
    /// The start of the frame that caused this change.
    pub time: Time,
    /// When the evidence was first seen.
    pub since: Time,
    pub action: Action,
    /// Why the episode changed.
    pub reason: String,
    pub severity: Severity,
    pub component: Name,
    pub mechanism: Mechanism,
    /// The sensor that shows it most clearly.
    pub channel: Option<Name>,
    /// What was seen, in a sentence.
    pub summary: String,
    /// What to do next.
    pub advice: String,
    /// The strength of the evidence; 1 is the threshold.
    pub score: f32,
    pub frequency_hz: Option<f32>,
    /// The same, per revolution of the reference shaft.
    pub order: Option<f32>,
    pub amplitude: Option<f32>,
    pub unit: Option<Name>,
    /// The amplitude as a multiple of the baseline's.
    pub rise: Option<f32>,
    pub velocity_rms_mm_s: Option<f32>,
    pub zone: Option<Zone>,
    /// Running hours left: the median, and the 5% and 95% bounds.
    pub rul_hours: Option<f64>,
    pub rul_low_hours: Option<f64>,
    pub rul_high_hours: Option<f64>,
    pub rul_basis: RulBasis,
    pub acknowledged: bool,
}
