//! Mechanical looseness: a series of shaft harmonics, or of half orders.

use runout_fleet::{Machine, Mechanism};

use super::shaft_lines::build_shaft_group;
use super::{AlertText, Descriptor, Excitation, LineAmplitude, LineContext};
use crate::{Aggregation, LineGroup, Signature};

const HARMONIC_ORDERS: [f64; 7] = [3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0];
const HALF_ORDERS: [f64; 3] = [0.5, 1.5, 2.5];

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText { name: "Looseness", advice: "Check hold-down bolts, bearing fits and the foundation." },
    build_signatures,
    excitation: Excitation { compute_line_amplitude, ..Excitation::DEFAULT },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    let signatures = machine.shafts.iter().map(|shaft| {
        let build_series = |label, orders: &[f64]| LineGroup {
            aggregation: Aggregation::Series,
            ..build_shaft_group(shaft, label, orders)
        };
        let groups = vec![build_series("3× to 9×", &HARMONIC_ORDERS), build_series("half orders", &HALF_ORDERS)];
        Signature::from_tones(machine, &shaft.name, Mechanism::Looseness, shaft.ratio, groups)
    });
    signatures.collect()
}

fn compute_line_amplitude(context: &LineContext) -> LineAmplitude {
    LineAmplitude { healthy: 0.02 * context.healthy_level, fault: 1.2 * context.severity }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::{compute_fault_amplitude, list_frequencies, list_signatures};

    #[test]
    fn half_orders_scale_with_shaft_ratio() {
        let signatures = list_signatures(Mechanism::Looseness, "shafts.fan = { ratio = 2.0 }");
        assert_eq!(list_frequencies(&signatures[1].get_groups()[1]), [25.0, 75.0, 125.0]);
    }

    #[test]
    fn looseness_raises_other_rotor_lines_but_not_conversely() {
        for other in [Mechanism::Imbalance, Mechanism::Misalignment] {
            assert!(compute_fault_amplitude(other, Mechanism::Looseness) > 0.0);
            assert_eq!(compute_fault_amplitude(Mechanism::Looseness, other), 0.0);
        }
    }
}
