//! Outer-race defect: impacts at BPFO, modulated at shaft speed only if the outer ring rotates.

use runout_fleet::{Machine, Mechanism};

use super::bearing_family::{
    BEARING_EXCITATION, MODULATED_WEIGHTS, UNMODULATED_WEIGHTS, build_bearing_signatures, build_impacts,
};
use super::{AlertText, Descriptor, Excitation};
use crate::Signature;

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "An outer-race defect",
        advice: "Check the lubrication and plan to replace the bearing.",
    },
    build_signatures,
    excitation: Excitation { fault_weight: 3.0, ..BEARING_EXCITATION },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    build_bearing_signatures(machine, Mechanism::OuterRace, |bearing, orders| {
        let weights = if bearing.outer_ring_turns { MODULATED_WEIGHTS } else { UNMODULATED_WEIGHTS };
        build_impacts("BPFO", orders.bpfo, weights)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::get_bearing_impacts;

    #[test]
    fn bpfo_has_sidebands_only_if_outer_ring_rotates() {
        let impacts = get_bearing_impacts(Mechanism::OuterRace, false);
        assert_eq!((impacts.order, impacts.sideband_order, impacts.weights), (7.0, 2.0, UNMODULATED_WEIGHTS));
        assert_eq!(get_bearing_impacts(Mechanism::OuterRace, true).weights, MODULATED_WEIGHTS);
    }
}
