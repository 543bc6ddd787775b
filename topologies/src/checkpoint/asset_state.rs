//! One asset's state in every operator, as a snapshot collects it.

use std::collections::BTreeMap;

use runout_fleet::{Name, SensorKind, Time};
use runout_monitor::Monitor;
use runout_signal::framing::AssetFramer;

#[derive(Clone, Debug)]
pub struct AssetState {
    /// The machine that it was learned on, and that machine's sensors in order.
    pub machine_fingerprint: u64,
    pub sensors: Vec<(Name, SensorKind)>,
    pub framer: AssetFramer,
    pub monitor: Monitor,
    /// By operator: the event time at which it processes the asset's frames again.
    pub quarantines: BTreeMap<Name, Time>,
}
