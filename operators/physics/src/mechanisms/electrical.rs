//! Induction motor faults: stator faults cause vibration at twice the supply frequency, and broken rotor bars add
//! sidebands to the current (Thomson and Fenger, Current signature analysis to detect induction motor faults, 2001).

use runout_fleet::{Machine, Mechanism, SensorKind};

use super::{AlertText, Descriptor, Excitation};
use crate::{Aggregation, Frequency, Line, LineGroup, Signature};

/// The range of motor slip under load: the fraction by which a drive's output frequency leads the shaft.
const SLIP_RANGE: [f64; 2] = [0.012, 0.04];
/// Sidebands above this level, relative to the supply line, indicate a damaged rotor bar.
const BROKEN_BAR_DB: f32 = -45.0;

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "An electrical fault",
        advice: "Check the supply's balance, the air gap and the rotor bars.",
    },
    build_signatures,
    excitation: Excitation { supply_harmonic: Some(2.0), modulates_current: true, ..Excitation::DEFAULT },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    let [min_slip, max_slip] = SLIP_RANGE;
    let signatures = machine.motors.iter().map(|motor| {
        let (frequency, uncertainty) = match motor.line_hz {
            Some(hz) => (Frequency::Hertz(2.0 * hz), 0.001),
            None => (
                Frequency::Order(f64::from(motor.poles) * (1.0 + (min_slip + max_slip) / 2.0)),
                (max_slip - min_slip) / 2.0,
            ),
        };
        let stator_group = LineGroup::new("2× supply", 1.0, [Line { frequency, weight: 1.0 }]);
        let rotor_bar_group = LineGroup::new("pole-pass sidebands", 1.0, []);
        let groups = vec![
            LineGroup { aggregation: Aggregation::OffHarmonics, uncertainty, ..stator_group },
            LineGroup {
                aggregation: Aggregation::RotorBars { poles: motor.poles },
                fault_db: Some(BROKEN_BAR_DB),
                ..rotor_bar_group
            },
        ];
        let mut signature = Signature::from_tones(machine, &motor.name, Mechanism::Electrical, 1.0, groups);
        signature.sensors.extend(machine.filter_sensors(|kind| kind == SensorKind::Current).map(|(id, _)| id));
        signature
    });
    signatures.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::{list_frequencies, list_signatures};

    #[test]
    fn supply_line_is_fixed_on_mains_and_follows_shaft_on_drive() {
        for (supply, expected_hz) in [("line_hz = 60", 120.0), ("drive = true", 102.6)] {
            let keys = format!("motors.motor = {{ poles = 4, {supply} }}");
            let actual_hz = list_frequencies(&list_signatures(Mechanism::Electrical, &keys)[0].get_groups()[0])[0];
            assert!((actual_hz - expected_hz).abs() < 1e-9, "{supply}: {actual_hz} Hz");
        }
    }
}
