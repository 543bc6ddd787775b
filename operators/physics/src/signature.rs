//! Fault signatures: the spectral lines and patterns that each mechanism produces on a machine.

use runout_fleet::{Machine, Mechanism, Name, SensorId, SensorKind, StringEnum};
use runout_signal::speed;
use serde::Serialize;

use crate::bearing_site::{BearingSite, build_bearing_sites};
use crate::{HARMONIC_COUNT, comb, mechanisms};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frequency {
    /// Cycles per revolution of the reference shaft.
    Order(f64),
    Hertz(f64),
}

impl Frequency {
    pub fn to_hz(self, shaft_hz: f64) -> f64 {
        match self {
            Self::Order(order) => order * shaft_hz,
            Self::Hertz(hz) => hz,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub frequency: Frequency,
    /// Typical amplitude, relative to the other lines of the signature.
    pub weight: f64,
}

impl Line {
    pub fn from_order(order: f64, weight: f64) -> Self {
        Self { frequency: Frequency::Order(order), weight }
    }
}

/// How a group's lines are combined into one level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aggregation {
    /// The summed power of the lines.
    Sum,
    /// The summed power of the lines that are resolved from every shaft harmonic.
    OffHarmonics,
    /// The mean level in dB, for a harmonic series that must rise as a whole.
    Series,
    /// The weaker pole-pass sideband of the supply line in a current, relative to that line.
    RotorBars { poles: u32 },
}

#[derive(Clone, Debug)]
pub struct LineGroup {
    pub label: &'static str,
    pub lines: Vec<Line>,
    pub aggregation: Aggregation,
    /// The order whose cycle count in a capture determines whether the lines are resolved.
    pub base_order: f64,
    /// Relative uncertainty of the line frequencies.
    pub uncertainty: f64,
    /// The rise over the baseline that indicates a fault.
    pub rise_db: f32,
    /// The absolute level that indicates a fault on any machine, if one exists.
    pub fault_db: Option<f32>,
}

impl LineGroup {
    /// About threefold: most lines move by 6 to 9 dB with reassembly and with other faults.
    const DEFAULT_RISE_DB: f32 = 10.0;

    pub fn new(label: &'static str, base_order: f64, lines: impl IntoIterator<Item = Line>) -> Self {
        let lines = lines.into_iter().collect();
        Self {
            label,
            lines,
            aggregation: Aggregation::Sum,
            base_order,
            uncertainty: 0.0,
            rise_db: Self::DEFAULT_RISE_DB,
            fault_db: None,
        }
    }
}

/// Quasi-periodic impacts, which appear in the envelope spectrum.
#[derive(Clone, Copy, Debug)]
pub struct Impacts {
    pub label: &'static str,
    pub order: f64,
    /// The order of the impacts' amplitude modulation.
    pub sideband_order: f64,
    /// Relative amplitudes of three harmonics, then of the lower and upper sidebands of the first two.
    pub weights: [f32; 7],
    /// Multiplier of the detection threshold.
    pub threshold_factor: f32,
    pub uncertainty: f64,
}

#[derive(Clone, Debug)]
pub enum Pattern {
    /// Lines of the amplitude spectrum. Any one group is sufficient evidence.
    Tones(Vec<LineGroup>),
    Impacts(Impacts),
    /// A temperature above the baseline for the speed and load.
    Temperature,
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub component: Name,
    pub mechanism: Mechanism,
    /// Speed of the component's shaft, as a multiple of the reference shaft's.
    pub ratio: f64,
    pub pattern: Pattern,
    /// The sensors that provide evidence for this signature.
    pub sensors: Vec<SensorId>,
}

impl Signature {
    pub fn get_groups(&self) -> &[LineGroup] {
        if let Pattern::Tones(groups) = &self.pattern { groups } else { &[] }
    }

    pub fn get_impacts(&self) -> Option<&Impacts> {
        if let Pattern::Impacts(impacts) = &self.pattern { Some(impacts) } else { None }
    }

    /// A signature of `groups` in the amplitude spectrum of every vibration sensor.
    pub fn from_tones(
        machine: &Machine,
        component: &Name,
        mechanism: Mechanism,
        ratio: f64,
        groups: Vec<LineGroup>,
    ) -> Self {
        let sensors = machine.filter_sensors(SensorKind::is_vibration).map(|(id, _)| id).collect();
        Self { component: component.clone(), mechanism, ratio, pattern: Pattern::Tones(groups), sensors }
    }
}

/// A line to draw on a spectrum, or to list.
#[derive(Clone, Debug, Serialize)]
pub struct Marker {
    pub component: Name,
    pub mechanism: Mechanism,
    pub order: f64,
    pub envelope: bool,
    pub label: String,
}

/// All fault signatures of one machine, and its sources of interference.
#[derive(Clone, Debug)]
pub struct SignatureSet {
    /// Sorted by component, starting with the reference shaft, then by mechanism with temperature last.
    pub signatures: Vec<Signature>,
    /// Each periodic source as (order, relative tolerance). Its harmonics are excluded from bearing evidence.
    pub periodic_orders: Vec<(f64, f64)>,
    /// Twice the mains frequency, which modulates every motor.
    pub mains_hum_hz: Vec<f64>,
    pub bearing_sites: Vec<BearingSite>,
}

impl SignatureSet {
    pub fn from_machine(machine: &Machine) -> Self {
        let descriptors = Mechanism::VARIANTS.iter().map(|mechanism| mechanisms::get_descriptor(*mechanism));
        let mut signatures: Vec<_> =
            descriptors.flat_map(|descriptor| (descriptor.build_signatures)(machine)).collect();
        signatures.retain(|signature| !signature.sensors.is_empty());
        signatures.sort_by_key(|signature| {
            let component_index = machine.list_components().position(|name| *name == signature.component);
            (component_index.unwrap_or(usize::MAX), matches!(signature.pattern, Pattern::Temperature))
        });
        let shafts = machine.shafts.iter().map(|shaft| (shaft.ratio, shaft.ratio_tolerance));
        let wheels = machine.gears.iter().flat_map(|gear| gear.get_wheel_ratios());
        let other_orders = wheels
            .chain(machine.bearings.iter().map(|bearing| bearing.ratio))
            .chain(machine.belts.iter().map(|belt| belt.order));
        let mut periodic_orders: Vec<_> = shafts.collect();
        for order in other_orders {
            if !periodic_orders.iter().any(|(existing_order, _)| (existing_order / order - 1.0).abs() < 1e-4) {
                periodic_orders.push((order, 0.0));
            }
        }
        let declared_hum_hz: Vec<_> = machine.motors.iter().filter_map(|motor| Some(2.0 * motor.line_hz?)).collect();
        Self {
            bearing_sites: build_bearing_sites(machine, &signatures, &periodic_orders),
            signatures,
            periodic_orders,
            mains_hum_hz: if declared_hum_hz.is_empty() { vec![100.0, 120.0] } else { declared_hum_hz },
        }
    }

    pub fn find_bearing_site(&self, sensor: SensorId) -> Option<&BearingSite> {
        self.bearing_sites.iter().find(|site| site.sensor == sensor)
    }

    /// The signatures that `sensor` cannot resolve at `shaft_hz` with captures of `rate_hz` and `duration_seconds`,
    /// each as a predicate to follow the sensor's name.
    pub fn list_resolution_limits(
        &self,
        sensor: SensorId,
        shaft_hz: f64,
        rate_hz: f64,
        duration_seconds: f64,
    ) -> Vec<String> {
        let mut limits = Vec::new();
        for signature in self.signatures.iter().filter(|signature| signature.sensors.contains(&sensor)) {
            // The base order, its minimum revolution count, and the minimum sample rate.
            let (base_order, min_revolutions, min_rate_hz) = match &signature.pattern {
                Pattern::Impacts(impacts) => (
                    signature.ratio,
                    runout_factors::MIN_REVOLUTIONS,
                    comb::compute_min_rate_hz(impacts.order * shaft_hz),
                ),
                Pattern::Tones(groups) => {
                    (groups[0].base_order, speed::MIN_REVOLUTIONS, 2.5 * groups[0].lines[0].frequency.to_hz(shaft_hz))
                }
                Pattern::Temperature => continue,
            };
            let (subject, min_seconds) = (
                format!("{} at `{}`", signature.mechanism, signature.component),
                min_revolutions / (base_order * shaft_hz),
            );
            limits.extend((duration_seconds < min_seconds).then(|| {
                format!("needs captures of {min_seconds:.2} s, not {duration_seconds:.2}, to show {subject}")
            }));
            limits.extend(
                (rate_hz < min_rate_hz).then(|| {
                    format!("needs a sample rate of {min_rate_hz:.0} Hz, not {rate_hz:.0}, to show {subject}")
                }),
            );
            let order = signature.get_impacts().map_or(0.5, |impacts| impacts.order / signature.ratio);
            if duration_seconds >= min_seconds
                && (order - order.round()).abs() * base_order * shaft_hz * duration_seconds < comb::GUARD_BINS
            {
                limits.push(format!(
                    "may not tell {subject} from shaft harmonic {:.0} in captures of {duration_seconds:.2} s",
                    order.round()
                ));
            }
        }
        limits
    }

    /// The main lines of each signature. `rpm` converts fixed frequencies to orders.
    pub fn list_markers(&self, rpm: Option<f64>) -> Vec<Marker> {
        let mut markers = Vec::new();
        for Signature { component, mechanism, pattern, .. } in &self.signatures {
            let mut add_marker = |order, envelope, label| {
                markers.push(Marker { component: component.clone(), mechanism: *mechanism, order, envelope, label })
            };
            match pattern {
                Pattern::Impacts(Impacts { label, order, .. }) => {
                    add_marker(*order, true, (*label).to_owned());
                    (2..=HARMONIC_COUNT)
                        .for_each(|multiple| add_marker(order * multiple as f64, true, format!("{multiple}×{label}")));
                }
                Pattern::Tones(groups) => match (groups[0].lines.first().map(|line| line.frequency), rpm) {
                    (Some(Frequency::Order(order)), _) => add_marker(order, false, groups[0].label.to_owned()),
                    (Some(Frequency::Hertz(hz)), Some(rpm)) => {
                        add_marker(hz * 60.0 / rpm, false, groups[0].label.to_owned())
                    }
                    _ => {}
                },
                Pattern::Temperature => {}
            }
        }
        markers
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::parse_machine;

    #[test]
    fn signatures_are_sorted_by_component_with_temperature_last() {
        let machine = parse_machine(
            r#"shafts.shaft = { vanes = 7 }
            belts.belt = { order = 0.3 }
            sensors.housing = { kind = "temperature", unit = "degC", near = "shaft" }"#,
        );
        let signatures = SignatureSet::from_machine(&machine).signatures;
        let actual: Vec<_> = signatures.iter().map(|signature| signature.mechanism.as_str()).collect();
        assert_eq!(actual, ["imbalance", "misalignment", "looseness", "vane_pass", "thermal", "belt"]);
    }
}
