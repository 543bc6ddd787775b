//! The unvalidated keys of a fleet file, and the merging of an asset's keys over its machine type's.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::{Criticality, DefectOrders, Direction, MessageFormat, SensorKind};

pub type NamedTables<T> = BTreeMap<Spanned<String>, T>;
pub type Key<T> = Option<Spanned<T>>;

/// A duration such as `"7d"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DurationValue(pub Duration);

impl<'de> Deserialize<'de> for DurationValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // humantime 2.4 panics if the terms sum to exactly 2^64 seconds. Saturate, so that validation rejects the key.
        let parsed = catch_unwind(AssertUnwindSafe(|| humantime_serde::deserialize::<Duration, D>(deserializer)));
        parsed.unwrap_or(Ok(Duration::MAX)).map(Self)
    }
}

pub trait Merge: Clone {
    /// These keys, with unset ones taken from `base`.
    fn merge_over(self, base: &Self) -> Self;
}

impl<T: Clone> Merge for Option<T> {
    fn merge_over(self, base: &Self) -> Self {
        self.or_else(|| base.clone())
    }
}

impl<T: Merge> Merge for NamedTables<T> {
    fn merge_over(self, base: &Self) -> Self {
        let mut merged = base.clone();
        for (name, overriding) in self {
            let value = match merged.remove(&name) {
                Some(inherited) => overriding.merge_over(&inherited),
                None => overriding,
            };
            merged.insert(name, value);
        }
        merged
    }
}

/// Declares a table of optional keys. Within `either`, each group replaces the others: an asset that gives a bearing's
/// designation drops its type's geometry.
macro_rules! keys {
    ($name:ident { $($key:ident: $type:ty,)+ } $(either $([$($alternative:ident),+])+;)*) => {
        #[derive(Clone, Debug, Default, Deserialize, PartialEq)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $(pub $key: $type,)+ }

        impl Merge for $name {
            fn merge_over(self, base: &Self) -> Self {
                #[allow(unused_mut, reason = "only tables with alternatives change it")]
                let mut base = base.clone();
                $(
                    let is_any_set = $($(self.$alternative.is_some())||+)||+;
                    $(if is_any_set && !($(self.$alternative.is_some())||+) { $(base.$alternative = None;)+ })+
                )*
                Self { $($key: self.$key.merge_over(&base.$key),)+ }
            }
        }
    };
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileKeys {
    pub machines: NamedTables<MachineKeys>,
    pub assets: NamedTables<MachineKeys>,
    pub messages: MessageFormat,
}

keys! {
    MachineKeys {
        machine: Key<String>,
        site: Option<String>,
        criticality: Option<Criticality>,
        external_id: Option<String>,
        device: Option<String>,
        rpm: Key<f64>,
        rpm_range: Key<[f64; 2]>,
        iso_class: Option<IsoClass>,
        zone_limits_mm_s: Key<[f64; 3]>,
        commissioning: Key<DurationValue>,
        baseline: Key<[toml::Value; 2]>,
        rul_horizon: Key<DurationValue>,
        risk_horizon: Key<DurationValue>,
        failure_level: Key<f64>,
        allowed_lateness: Key<DurationValue>,
        idle_timeout: Key<DurationValue>,
        sensors: NamedTables<SensorKeys>,
        shafts: NamedTables<ShaftKeys>,
        bearings: NamedTables<BearingKeys>,
        gears: NamedTables<GearKeys>,
        belts: NamedTables<BeltKeys>,
        motors: NamedTables<MotorKeys>,
    }
    either [iso_class] [zone_limits_mm_s];
}

impl MachineKeys {
    /// Whether an asset sets any key of the machine description.
    pub fn has_overrides(&self) -> bool {
        Self { machine: None, site: None, criticality: None, external_id: None, device: None, ..self.clone() }
            != Self::default()
    }
}

keys! {
    SensorKeys {
        kind: Option<SensorKind>,
        unit: Key<String>,
        near: Key<String>,
        direction: Option<Direction>,
        pulses_per_revolution: Key<f64>,
        range: Key<[f64; 2]>,
        device: Option<String>,
        tag: Option<String>,
    }
}

keys! {
    ShaftKeys {
        ratio: Key<f64>,
        ratio_tolerance: Key<f64>,
        vanes: Key<u32>,
    }
}

keys! {
    BearingKeys {
        elements: Key<u32>,
        element_diameter_mm: Key<f64>,
        pitch_diameter_mm: Key<f64>,
        contact_angle_deg: Key<f64>,
        orders: Key<DefectOrders>,
        designation: Key<String>,
        outer_ring_turns: Option<bool>,
        shaft: Key<String>,
        shaft_ratio: Key<f64>,
    }
    either [elements, element_diameter_mm, pitch_diameter_mm, contact_angle_deg] [orders] [designation];
    either [shaft] [shaft_ratio];
}

keys! {
    GearKeys {
        teeth: Key<[u32; 2]>,
        shaft: Key<String>,
        shaft_ratio: Key<f64>,
    }
    either [shaft] [shaft_ratio];
}

keys! {
    BeltKeys {
        order: Key<f64>,
    }
}

keys! {
    MotorKeys {
        poles: Key<u32>,
        line_hz: Key<f64>,
        drive: Option<bool>,
    }
}

crate::string_enum! {
    /// The machine groups of ISO 10816-3 and 20816-3: medium is 15 to 300 kW, large is above.
    IsoClass {
        MediumRigid = "medium-rigid",
        MediumFlexible = "medium-flexible",
        LargeRigid = "large-rigid",
        LargeFlexible = "large-flexible",
    }
}

impl IsoClass {
    pub fn get_zone_limits_mm_s(self) -> [f64; 3] {
        match self {
            Self::MediumRigid => [1.4, 2.8, 4.5],
            Self::MediumFlexible | Self::LargeRigid => [2.3, 4.5, 7.1],
            Self::LargeFlexible => [3.5, 7.1, 11.0],
        }
    }
}
