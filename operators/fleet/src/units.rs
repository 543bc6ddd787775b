//! Sensor units, and their conversion to the units that the analysis works in.

use std::f64::consts::TAU;

use crate::SensorKind;

/// In m/s².
pub const STANDARD_GRAVITY: f64 = 9.806_65;

/// Units of a waveform that was never calibrated. It is analysed, but has no vibration zone.
const UNCALIBRATED_UNITS: [&str; 4] = ["v", "mv", "counts", "raw"];

/// A sensor's unit. The standard units are m/s², m/s, m, A, rpm and °C.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// As the fleet file spells it; empty if it gives none.
    pub label: String,
    /// The gain and offset that convert to the standard unit. `None` if uncalibrated or unitless.
    pub(crate) conversion: Option<(f64, f64)>,
}

/// The spellings of one unit, with its gain and offset.
type UnitDefinition = (&'static [&'static str], f64, f64);

fn get_unit_definitions(kind: SensorKind) -> &'static [UnitDefinition] {
    match kind {
        SensorKind::Acceleration => &[
            (&["g"], STANDARD_GRAVITY, 0.0),
            (&["mg"], STANDARD_GRAVITY / 1e3, 0.0),
            (&["m/s2", "m/s/s"], 1.0, 0.0),
            (&["mm/s2"], 1e-3, 0.0),
            (&["in/s2"], 0.0254, 0.0),
        ],
        SensorKind::Velocity => &[(&["mm/s"], 1e-3, 0.0), (&["m/s"], 1.0, 0.0), (&["in/s", "ips"], 0.0254, 0.0)],
        SensorKind::Displacement => &[
            (&["um", "µm", "μm", "micron"], 1e-6, 0.0),
            (&["mm"], 1e-3, 0.0),
            (&["m"], 1.0, 0.0),
            (&["mil", "mils"], 25.4e-6, 0.0),
            (&["in"], 0.0254, 0.0),
        ],
        SensorKind::Current => &[(&["a"], 1.0, 0.0), (&["ma"], 1e-3, 0.0), (&["ka"], 1e3, 0.0)],
        SensorKind::Speed => {
            &[(&["rpm", "r/min", "1/min", ""], 1.0, 0.0), (&["hz", "rps"], 60.0, 0.0), (&["rad/s"], 60.0 / TAU, 0.0)]
        }
        SensorKind::Temperature => &[
            (&["degc", "°c", "c", "celsius", ""], 1.0, 0.0),
            (&["degf", "°f", "f", "fahrenheit"], 5.0 / 9.0, -160.0 / 9.0),
            (&["k", "kelvin"], 1.0, -273.15),
        ],
        SensorKind::Tachometer | SensorKind::Load | SensorKind::Condition | SensorKind::Indicator => &[],
    }
}

impl Unit {
    pub fn parse(kind: SensorKind, label: &str) -> Result<Self, String> {
        let normalized = label.to_lowercase().replace([' ', '^'], "").replace('²', "2");
        let definitions = get_unit_definitions(kind);
        let conversion = definitions
            .iter()
            .find(|(spellings, ..)| spellings.contains(&normalized.as_str()))
            .map(|&(_, gain, offset)| (gain, offset));
        let is_uncalibrated =
            kind.is_waveform() && (normalized.is_empty() || UNCALIBRATED_UNITS.contains(&normalized.as_str()));
        if conversion.is_none() && !definitions.is_empty() && !is_uncalibrated {
            let names: Vec<_> = definitions.iter().map(|(spellings, ..)| spellings[0]).collect();
            return Err(format!("`{label}` is not a unit of {kind}; use one of {}", names.join(", ")));
        }
        Ok(Self { label: label.to_owned(), conversion })
    }

    /// The factor that converts to the standard unit, if the sensor is calibrated.
    pub fn get_gain(&self) -> Option<f64> {
        self.conversion.map(|(gain, _)| gain)
    }

    /// A reading in the standard unit, or unchanged if its kind has none.
    pub fn convert_to_standard(&self, value: f64) -> f64 {
        self.conversion.map_or(value, |(gain, offset)| value * gain + offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_convert_to_standard_units() {
        for (kind, label, value, expected) in [
            (SensorKind::Acceleration, "m/s²", 2.0, 2.0),
            (SensorKind::Acceleration, "M/S^2", 2.0, 2.0),
            (SensorKind::Acceleration, "g", 1.0, 9.80665),
            (SensorKind::Velocity, "ips", 1.0, 0.0254),
            (SensorKind::Temperature, "°F", 212.0, 100.0),
            (SensorKind::Speed, "Hz", 25.0, 1500.0),
        ] {
            assert!((Unit::parse(kind, label).unwrap().convert_to_standard(value) - expected).abs() < 1e-9, "{label}");
        }
    }

    #[test]
    fn unit_of_another_kind_is_rejected() {
        assert!(Unit::parse(SensorKind::Acceleration, "mm/s").unwrap_err().contains("use one of g"));
    }

    #[test]
    fn volts_are_uncalibrated() {
        assert_eq!(Unit::parse(SensorKind::Acceleration, "mV").unwrap().get_gain(), None);
    }
}
