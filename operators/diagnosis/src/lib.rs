//! From a frame's features to verdicts, in three stages that each keep their own state.
//!
//! [`BaselineStage`] finds the run state and sensor faults, and scores the features against the baselines.
//! [`EncoderStage`] runs the network. [`ResidualStage`] weighs each factor's evidence and decides the verdicts.
//! Baselines are physical features that no weights affect, so a new model never needs a new commissioning.

mod baseline;
mod baseline_stage;
mod bearing_evidence;
mod bearing_inference;
mod encoder_inputs;
mod encoder_stage;
mod health_row;
mod parameters;
mod readings;
mod residual_stage;
mod run_state;
mod scoring;
mod sensor_faults;
mod statistics;
mod verdicts;

use std::sync::LazyLock;

use runout_fleet::{Asset, Event, Machine, Mechanism, Name, Sensor, SensorId};
use runout_model::Model;
use runout_physics::SignatureSet;
use runout_signal::Transforms;

pub use baseline::{Baseline, OperatingPoint, Regime};
pub use baseline_stage::{BaselineStage, ScoredFrame, SensorState};
pub use bearing_inference::{BearingInference, Finding};
pub use encoder_inputs::EncoderInput;
pub use encoder_stage::{EncodedFrame, EncoderStage, SlipEstimate};
pub use health_row::{REMNANT_NOTE, create_blank_health_row};
pub use readings::{ReadingBaselines, TemperatureBaseline};
pub use residual_stage::{DiagnosedFrame, ResidualStage, SensorEvidence};
pub use scoring::{Evidence, SensorBaselines};
pub use sensor_faults::{SensorCheck, SensorFault, SensorLiveness};
pub use statistics::RobustStatistics;
pub use verdicts::Verdict;

/// The component that stands for a whole machine.
pub static WHOLE_MACHINE: LazyLock<Name> = LazyLock::new(|| Machine::WHOLE.into());

/// What every stage needs to process one asset's frame.
pub struct Context<'a> {
    pub asset: &'a Asset,
    pub signatures: &'a SignatureSet,
    pub model: &'a Model,
    pub transforms: &'a mut Transforms,
    pub collect_training_data: bool,
}

/// The state that a `replaced` or `recommissioned` event discards.
#[derive(Clone, Debug)]
pub enum ResetScope {
    Sensor(SensorId),
    Component {
        /// `None` is the whole machine.
        name: Option<Name>,
        /// Also the overall levels and the damage state.
        includes_levels: bool,
    },
}

impl ResetScope {
    /// While another component has a fatigue episode, the levels are its own and must not be learned as normal.
    pub fn from_event(machine: &Machine, event: &Event, has_fatigue_episode: bool) -> Self {
        let target = event.component.as_ref().filter(|name| ***name != *Machine::WHOLE);
        let name = target.filter(|name| machine.list_components().any(|component| component == *name)).cloned();
        match target.and_then(|name| machine.find_sensor_id(name)) {
            Some(id) if name.is_none() => Self::Sensor(id),
            _ => Self::Component { name, includes_levels: !has_fatigue_episode },
        }
    }
}

/// The unit of a verdict's amplitude.
pub fn get_amplitude_unit(sensor: &Sensor, mechanism: Mechanism) -> Option<Name> {
    if mechanism.is_bearing() {
        return Some("× the envelope's floor".into());
    }
    Some(&*sensor.unit.label).filter(|label| !label.is_empty()).map(Name::from)
}
