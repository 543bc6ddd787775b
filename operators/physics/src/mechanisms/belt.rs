//! Belt wear: harmonics of the belt frequency. The second is the strongest, because a flaw passes both pulleys.

use runout_fleet::{Machine, Mechanism};

use super::{AlertText, Descriptor, Excitation};
use crate::{Aggregation, Line, LineGroup, Signature};

/// Each line as (harmonic, weight).
const LINES: [(f64, f64); 4] = [(1.0, 0.6), (2.0, 1.0), (3.0, 0.5), (4.0, 0.4)];

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText { name: "Belt wear", advice: "Inspect the belts, their tension and the pulleys' alignment." },
    build_signatures,
    excitation: Excitation::DEFAULT,
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    let signatures = machine.belts.iter().map(|belt| {
        let lines = LINES.map(|(harmonic, weight)| Line::from_order(harmonic * belt.order, weight));
        let group = LineGroup {
            aggregation: Aggregation::OffHarmonics,
            uncertainty: 0.005,
            ..LineGroup::new("belt", belt.order, lines)
        };
        Signature::from_tones(machine, &belt.name, Mechanism::Belt, belt.order, vec![group])
    });
    signatures.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::{list_frequencies, list_signatures};

    #[test]
    fn lines_are_belt_harmonics_excluding_shaft_harmonics() {
        let signatures = list_signatures(Mechanism::Belt, "belts.belt = { order = 0.25 }");
        let group = &signatures[0].get_groups()[0];
        assert_eq!(list_frequencies(group), [6.25, 12.5, 18.75, 25.0]);
        assert_eq!(group.aggregation, Aggregation::OffHarmonics);
    }
}
