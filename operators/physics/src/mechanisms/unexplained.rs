//! A deviation from the baseline that matches no signature.

use super::{AlertText, Descriptor, Excitation};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "A change that no known fault explains",
        advice: "Have the machine examined, and check its description in the fleet file.",
    },
    build_signatures: |_| Vec::new(),
    excitation: Excitation::DEFAULT,
};

#[cfg(test)]
mod tests {
    use runout_fleet::Mechanism;

    use crate::mechanisms::test_support::list_signatures;

    #[test]
    fn has_no_signature_and_is_not_a_diagnosis() {
        assert!(list_signatures(Mechanism::Unexplained, "").is_empty());
        assert!(!Mechanism::Unexplained.is_diagnosis());
    }
}
