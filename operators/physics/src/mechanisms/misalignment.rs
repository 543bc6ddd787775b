//! Misalignment: a coupling force at 2× shaft speed.

use runout_fleet::{Machine, Mechanism};

use super::shaft_lines::build_shaft_group;
use super::{AlertText, Descriptor, Excitation, LineAmplitude, LineContext};
use crate::{LineGroup, Signature};

/// Relative half-width of the 2× band, as in a band alarm. On a two-pole motor it includes twice the mains frequency,
/// so it applies only if no motor is declared.
const BAND_HALF_WIDTH: f64 = 0.01;

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText { name: "Misalignment", advice: "Check the coupling and soft foot, then align the shafts." },
    build_signatures,
    excitation: Excitation { compute_line_amplitude, is_rotating_force: true, ..Excitation::DEFAULT },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    let half_width = if machine.motors.is_empty() { BAND_HALF_WIDTH } else { 0.0 };
    let signatures = machine.shafts.iter().map(|shaft| {
        let uncertainty = shaft.ratio_tolerance.max(half_width);
        let group = LineGroup { uncertainty, ..build_shaft_group(shaft, "2×", &[2.0]) };
        Signature::from_tones(machine, &shaft.name, Mechanism::Misalignment, shaft.ratio, vec![group])
    });
    signatures.collect()
}

/// Looseness of the same shaft also raises 2×.
fn compute_line_amplitude(context: &LineContext) -> LineAmplitude {
    let LineContext { healthy_level, severity, get_component_severity } = *context;
    let fault = (0.6 * healthy_level + 0.4) * severity + 0.3 * get_component_severity(Mechanism::Looseness);
    LineAmplitude { healthy: 0.1 * healthy_level, fault }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::{list_frequencies, list_signatures};

    #[test]
    fn declared_motor_narrows_band_at_twice_shaft_speed() {
        for (keys, expected) in [("", BAND_HALF_WIDTH), ("motors.motor = { poles = 2, line_hz = 50 }", 0.0)] {
            let signatures = list_signatures(Mechanism::Misalignment, keys);
            let group = &signatures[0].get_groups()[0];
            assert_eq!((list_frequencies(group), group.uncertainty), (vec![50.0], expected));
        }
    }
}
