//! Rolling-element defect: impacts at twice BSF, one per race, modulated at the cage frequency.

use runout_fleet::{Machine, Mechanism};

use super::bearing_family::{BEARING_EXCITATION, MODULATED_WEIGHTS, build_bearing_signatures, build_impacts};
use super::{AlertText, Descriptor, Excitation};
use crate::{Impacts, Signature};

/// The defect rolls in and out of the contact track, so its impact amplitude varies more than a race defect's.
const MAX_FADING: f64 = 0.8;

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "A rolling-element defect",
        advice: "Check the lubricant for debris and plan to replace the bearing.",
    },
    build_signatures,
    excitation: Excitation { max_fading: MAX_FADING, ..BEARING_EXCITATION },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    build_bearing_signatures(machine, Mechanism::RollingElement, |_, orders| Impacts {
        sideband_order: orders.ftf,
        ..build_impacts("(2 BSF)", 2.0 * orders.bsf, MODULATED_WEIGHTS)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::get_bearing_impacts;

    #[test]
    fn impacts_are_at_twice_bsf_with_cage_sidebands() {
        let impacts = get_bearing_impacts(Mechanism::RollingElement, false);
        assert_eq!((impacts.order, impacts.sideband_order, impacts.weights), (9.0, 0.75, MODULATED_WEIGHTS));
    }
}
