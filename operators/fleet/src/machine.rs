//! The validated description of a machine, with names resolved and defaults applied.

use std::time::Duration;

use crate::{DefectOrders, Name, Time, Unit};

/// An index into [`Machine::sensors`].
pub type SensorId = u16;

crate::string_enum! {
    SensorKind {
        Acceleration = "acceleration",
        Velocity = "velocity",
        Displacement = "displacement",
        Current = "current",
        Tachometer = "tachometer",
        Speed = "speed",
        Temperature = "temperature",
        Load = "load",
        Condition = "condition",
        Indicator = "indicator",
    }
}

impl SensorKind {
    pub fn is_vibration(self) -> bool {
        matches!(self, Self::Acceleration | Self::Velocity | Self::Displacement)
    }

    pub fn is_waveform(self) -> bool {
        self.is_vibration() || matches!(self, Self::Current | Self::Tachometer)
    }

    /// Whether it measures the operating point rather than the machine's condition.
    pub fn is_operating(self) -> bool {
        matches!(self, Self::Speed | Self::Load | Self::Condition)
    }
}

crate::string_enum! {
    Direction { Radial = "radial", Horizontal = "horizontal", Vertical = "vertical", Axial = "axial" }
}

#[derive(Clone, Debug)]
pub struct Sensor {
    pub name: Name,
    pub kind: SensorKind,
    pub unit: Unit,
    /// The component that it is mounted on.
    pub near: Option<Name>,
    pub direction: Option<Direction>,
    pub pulses_per_revolution: f64,
    /// Readings outside these limits, in the sensor's own unit, are a sensor fault.
    pub range: Option<[f64; 2]>,
    pub device: Option<String>,
    pub tag: Option<String>,
}

/// Every `ratio` in this module is a speed as a multiple of the reference shaft's.
#[derive(Clone, Debug)]
pub struct Shaft {
    pub name: Name,
    pub ratio: f64,
    /// The fraction by which the true ratio may differ, as it does behind a belt.
    pub ratio_tolerance: f64,
    pub vanes: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Bearing {
    pub name: Name,
    pub ratio: f64,
    pub ratio_tolerance: f64,
    /// `None` if the fleet file does not describe the bearing, whose faults then cannot be named.
    pub orders: Option<DefectOrders>,
    pub outer_ring_turns: bool,
    /// The source of the geometry, if it is from the catalogue.
    pub source: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Gear {
    pub name: Name,
    pub teeth: [u32; 2],
    /// The speed ratio of the shaft that carries the first wheel.
    pub ratio: f64,
}

impl Gear {
    pub fn get_mesh_order(&self) -> f64 {
        self.ratio * f64::from(self.teeth[0])
    }

    pub fn get_wheel_ratios(&self) -> [f64; 2] {
        [self.ratio, self.get_mesh_order() / f64::from(self.teeth[1])]
    }
}

#[derive(Clone, Debug)]
pub struct Belt {
    pub name: Name,
    pub order: f64,
}

/// An induction motor on the reference shaft.
#[derive(Clone, Debug)]
pub struct Motor {
    pub name: Name,
    pub poles: u32,
    /// `None` behind a variable-frequency drive, whose output follows the speed.
    pub line_hz: Option<f64>,
}

/// A baseline is valid only for one value of [`Machine::compute_fingerprint`].
#[derive(Clone, Debug)]
pub struct Machine {
    /// The machine type's name.
    pub kind: Name,
    /// Sorted by name.
    pub sensors: Vec<Sensor>,
    /// The reference shaft comes first.
    pub shafts: Vec<Shaft>,
    pub bearings: Vec<Bearing>,
    pub gears: Vec<Gear>,
    pub belts: Vec<Belt>,
    pub motors: Vec<Motor>,
    pub rpm: Option<f64>,
    /// A period known to be healthy, which replaces commissioning.
    pub baseline: Option<[Time; 2]>,
    pub rpm_range: Option<[f64; 2]>,
    /// The A/B, B/C and C/D boundaries of velocity RMS.
    pub zone_limits_mm_s: Option<[f64; 3]>,
    pub commissioning: Duration,
    pub rul_horizon: Option<Duration>,
    /// The period that `failure_probability` refers to.
    pub risk_horizon: Duration,
    /// The multiple of the baseline's vibration level at which the machine has failed.
    pub failure_level: Option<f64>,
    pub allowed_lateness: Duration,
    pub idle_timeout: Duration,
}

impl Machine {
    /// The component name that denotes the whole machine.
    pub const WHOLE: &str = "machine";
    pub const REFERENCE_SHAFT: &str = "shaft";

    pub fn get_sensor(&self, id: SensorId) -> &Sensor {
        &self.sensors[usize::from(id)]
    }

    pub fn find_sensor_id(&self, name: &str) -> Option<SensorId> {
        self.sensors.binary_search_by(|sensor| (*sensor.name).cmp(name)).ok().map(|id| id as SensorId)
    }

    pub fn filter_sensors(&self, predicate: impl Fn(SensorKind) -> bool) -> impl Iterator<Item = (SensorId, &Sensor)> {
        (0..).zip(&self.sensors).filter(move |(_, sensor)| predicate(sensor.kind))
    }

    pub fn has_waveforms(&self) -> bool {
        self.sensors.iter().any(|sensor| sensor.kind.is_waveform())
    }

    pub fn list_components(&self) -> impl Iterator<Item = &Name> {
        let shafts = self.shafts.iter().map(|component| &component.name);
        let names = shafts.chain(self.bearings.iter().map(|component| &component.name));
        let names = names.chain(self.gears.iter().map(|component| &component.name));
        names
            .chain(self.belts.iter().map(|component| &component.name))
            .chain(self.motors.iter().map(|component| &component.name))
    }
}
