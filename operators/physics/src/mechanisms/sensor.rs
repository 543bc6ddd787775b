//! A sensor fault. It is detected from signal quality and liveness, and has no signature.

use super::{AlertText, Descriptor, Excitation};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText {
        name: "A sensor fault",
        advice: "Check the sensor, its mounting, cable and gateway; this part of the machine is not being watched.",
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
        assert!(list_signatures(Mechanism::Sensor, "").is_empty());
        assert!(!Mechanism::Sensor.is_diagnosis());
    }
}
