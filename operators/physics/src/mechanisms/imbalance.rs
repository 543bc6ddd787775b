//! Imbalance: a rotating radial force at 1× shaft speed.

use runout_fleet::{Direction, Machine, Mechanism};

use super::shaft_lines::build_shaft_group;
use super::{AlertText, Descriptor, Excitation, LineAmplitude, LineContext};
use crate::{LineGroup, Signature};

/// 1× is the most stable line, and analysts act when its amplitude doubles.
const RISE_DB: f32 = 6.0;

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "Imbalance",
        advice: "Look for deposits or lost material on the rotor, then balance it.",
    },
    build_signatures,
    excitation: Excitation { compute_line_amplitude, is_rotating_force: true, ..Excitation::DEFAULT },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    let signatures = machine.shafts.iter().map(|shaft| {
        let group = LineGroup { rise_db: RISE_DB, ..build_shaft_group(shaft, "1×", &[1.0]) };
        let mut signature = Signature::from_tones(machine, &shaft.name, Mechanism::Imbalance, shaft.ratio, vec![group]);
        // The force is radial, so axial sensors provide no evidence.
        signature.sensors.retain(|id| machine.get_sensor(*id).direction != Some(Direction::Axial));
        signature
    });
    signatures.collect()
}

/// Misalignment and looseness of the same shaft also raise 1×.
fn compute_line_amplitude(context: &LineContext) -> LineAmplitude {
    let LineContext { healthy_level, severity, get_component_severity } = *context;
    let coupled_severity =
        get_component_severity(Mechanism::Misalignment) + get_component_severity(Mechanism::Looseness);
    LineAmplitude { healthy: 0.4 * healthy_level, fault: 1.4 * healthy_level * severity + 0.3 * coupled_severity }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::{compute_fault_amplitude, list_frequencies, list_signatures};

    #[test]
    fn signature_is_shaft_speed_on_radial_sensors() {
        let keys = r#"sensors.thrust = { kind = "acceleration", unit = "g", direction = "axial" }"#;
        let signatures = list_signatures(Mechanism::Imbalance, keys);
        assert_eq!(list_frequencies(&signatures[0].get_groups()[0]), [25.0]);
        assert_eq!(signatures[0].sensors, [0]);
    }

    #[test]
    fn misalignment_raises_line_less_than_imbalance() {
        let coupled = compute_fault_amplitude(Mechanism::Imbalance, Mechanism::Misalignment);
        assert!(0.0 < coupled && coupled < compute_fault_amplitude(Mechanism::Imbalance, Mechanism::Imbalance));
    }
}
