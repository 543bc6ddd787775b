//! Vane pass: an uneven gap or an obstruction raises the vane-pass or blade-pass frequency.

use runout_fleet::{Machine, Mechanism};

use super::excitation::compute_strong_line_amplitude;
use super::{AlertText, Descriptor, Excitation};
use crate::{Line, LineGroup, Signature};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "Raised vane-pass vibration",
        advice: "Check the operating point, and look for obstructions or damaged vanes.",
    },
    build_signatures,
    excitation: Excitation { compute_line_amplitude: compute_strong_line_amplitude, ..Excitation::DEFAULT },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    let signatures = machine.shafts.iter().filter_map(|shaft| {
        let order = f64::from(shaft.vanes?) * shaft.ratio;
        let lines = [Line::from_order(order, 1.0), Line::from_order(2.0 * order, 0.4)];
        let group = LineGroup { uncertainty: shaft.ratio_tolerance, ..LineGroup::new("vane pass", shaft.ratio, lines) };
        Some(Signature::from_tones(machine, &shaft.name, Mechanism::VanePass, shaft.ratio, vec![group]))
    });
    signatures.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::{list_frequencies, list_signatures};

    #[test]
    fn only_shafts_with_vanes_have_vane_pass_lines() {
        let signatures = list_signatures(Mechanism::VanePass, "shafts.fan = { ratio = 0.5, vanes = 8 }");
        assert_eq!(signatures.len(), 1);
        assert_eq!(list_frequencies(&signatures[0].get_groups()[0]), [100.0, 200.0]);
    }
}
