//! A rolling bearing's defect whose element cannot be told: an envelope comb at an order that nothing described has.

use super::{AlertText, Descriptor, Excitation};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "A bearing defect",
        advice: "Check the lubrication and plan to replace the bearing. Check its description in the fleet file.",
    },
    build_signatures: |_| Vec::new(),
    excitation: Excitation::DEFAULT,
};

#[cfg(test)]
mod tests {
    use runout_fleet::Mechanism;

    use crate::mechanisms::test_support::list_signatures;

    #[test]
    fn has_no_fixed_lines_and_limits_life() {
        assert!(list_signatures(Mechanism::Bearing, "").is_empty() && Mechanism::Bearing.is_fatigue());
    }
}
