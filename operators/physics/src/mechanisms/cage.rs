//! Cage defect: impacts at FTF.

use runout_fleet::{Machine, Mechanism};

use super::bearing_family::{BEARING_EXCITATION, UNMODULATED_WEIGHTS, build_bearing_signatures, build_impacts};
use super::{AlertText, Descriptor, ElevatedLevel, Excitation};
use crate::{Impacts, Signature};

/// Healthy bearings also have modulation at FTF, so the detection threshold is higher.
const THRESHOLD_FACTOR: f32 = 6.0;

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "A cage defect",
        advice: "Replace the bearing soon, as cages fail with little warning.",
    },
    build_signatures,
    excitation: Excitation {
        elevated_healthy_level: Some(ElevatedLevel { probability: 0.3, range: [0.02, 0.15] }),
        ..BEARING_EXCITATION
    },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    build_bearing_signatures(machine, Mechanism::Cage, |_, orders| Impacts {
        threshold_factor: THRESHOLD_FACTOR,
        ..build_impacts("FTF", orders.ftf, UNMODULATED_WEIGHTS)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::get_bearing_impacts;

    #[test]
    fn impacts_are_at_ftf_with_higher_threshold_than_race_defects() {
        let impacts = get_bearing_impacts(Mechanism::Cage, false);
        assert_eq!(impacts.order, 0.75);
        assert!(impacts.threshold_factor > get_bearing_impacts(Mechanism::OuterRace, false).threshold_factor);
    }
}
