//! Inner-race defect: impacts at BPFI, modulated at shaft speed unless the outer ring rotates.

use runout_fleet::{Machine, Mechanism};

use super::bearing_family::{
    BEARING_EXCITATION, MODULATED_WEIGHTS, UNMODULATED_WEIGHTS, build_bearing_signatures, build_impacts,
};
use super::{AlertText, Descriptor, Excitation};
use crate::Signature;

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "An inner-race defect",
        advice: "Check the lubrication and the shaft fit, and plan to replace the bearing.",
    },
    build_signatures,
    excitation: Excitation { fault_weight: 3.0, ..BEARING_EXCITATION },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    build_bearing_signatures(machine, Mechanism::InnerRace, |bearing, orders| {
        let weights = if bearing.outer_ring_turns { UNMODULATED_WEIGHTS } else { MODULATED_WEIGHTS };
        build_impacts("BPFI", orders.bpfi, weights)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::get_bearing_impacts;

    #[test]
    fn bpfi_has_sidebands_only_if_inner_ring_rotates() {
        let impacts = get_bearing_impacts(Mechanism::InnerRace, false);
        assert_eq!((impacts.order, impacts.sideband_order, impacts.weights), (11.0, 2.0, MODULATED_WEIGHTS));
        assert_eq!(get_bearing_impacts(Mechanism::InnerRace, true).weights, UNMODULATED_WEIGHTS);
    }
}
