//! Maintenance events and ground-truth fault labels.

use serde::{Deserialize, Serialize};

use crate::{Fleet, Machine, Mechanism, Name, Time};

crate::string_enum! {
    EventKind {
        Failed = "failed",
        Replaced = "replaced",
        Serviced = "serviced",
        Recommissioned = "recommissioned",
        Acknowledged = "acknowledged",
        FalseAlarm = "false_alarm",
        Shelved = "shelved",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Event {
    pub asset: Name,
    pub time: Time,
    pub event: EventKind,
    #[serde(default)]
    pub component: Option<Name>,
    #[serde(default)]
    pub mechanism: Option<Mechanism>,
    /// When shelving ends.
    #[serde(default)]
    pub until: Option<Time>,
}

impl Event {
    /// The reason to reject this event: its `asset` or `component` is not in `fleet`.
    pub fn find_rejection_reason(&self, fleet: &Fleet) -> Option<String> {
        let Some(id) = fleet.find_asset_id(&self.asset) else {
            return Some(fleet.describe_unknown_channel(&self.asset, ""));
        };
        let machine = &fleet.get_asset(id).machine;
        let component = self.component.as_ref().filter(|name| &***name != Machine::WHOLE)?;
        let is_known =
            machine.list_components().any(|name| name == component) || machine.find_sensor_id(component).is_some();
        (!is_known).then(|| format!("asset `{}` has no component or sensor `{component:.100}`", self.asset))
    }
}

/// The known faults of `asset` between `from` and `to`. Empty `faults` means healthy.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub asset: Name,
    pub from: Time,
    pub to: Time,
    pub faults: Vec<Mechanism>,
}
