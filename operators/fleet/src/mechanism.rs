//! The list of fault mechanisms.

/// Invokes the macro `$callback` with one `Variant = "name" in module,` entry per mechanism.
///
/// This list defines [`Mechanism`] and registers the modules in `operators/physics/src/mechanisms/`. To add a
/// mechanism, append one entry and write its module. The order of the entries is the order of the variants.
#[macro_export]
macro_rules! with_mechanism_list {
    ($callback:ident) => {
        $callback! {
            Imbalance = "imbalance" in imbalance,
            Misalignment = "misalignment" in misalignment,
            Looseness = "looseness" in looseness,
            OuterRace = "outer_race" in outer_race,
            InnerRace = "inner_race" in inner_race,
            RollingElement = "rolling_element" in rolling_element,
            Cage = "cage" in cage,
            Gear = "gear" in gear,
            Thermal = "thermal" in thermal,
            Electrical = "electrical" in electrical,
            Belt = "belt" in belt,
            VanePass = "vane_pass" in vane_pass,
            Unexplained = "unexplained" in unexplained,
            Sensor = "sensor" in sensor,
            Bearing = "bearing" in bearing,
        }
    };
}

macro_rules! define_mechanism_enum {
    ($($variant:ident = $name:tt in $module:ident,)+) => {
        crate::string_enum! {
            /// What is wrong. The list will grow, so consumers should accept words that they do not know.
            #[derive(schemars::JsonSchema)]
            Mechanism { $($variant = $name),+ }
        }
    };
}

with_mechanism_list!(define_mechanism_enum);

impl Mechanism {
    pub fn is_bearing(self) -> bool {
        matches!(self, Self::OuterRace | Self::InnerRace | Self::RollingElement | Self::Cage | Self::Bearing)
    }

    /// Whether the damage grows by fatigue cracking and so follows Paris' law.
    pub fn is_fatigue(self) -> bool {
        self.is_bearing() || self == Self::Gear
    }

    /// Whether it limits life: fatigue, or an unexplained rise, whose cause is most often a bearing.
    pub fn is_wear(self) -> bool {
        self.is_fatigue() || self == Self::Unexplained
    }

    /// Whether it identifies a cause in the machine; false for `unexplained` and `sensor`.
    pub fn is_diagnosis(self) -> bool {
        !matches!(self, Self::Unexplained | Self::Sensor)
    }
}
