//! Gear damage: wear raises the mesh harmonics, and a damaged tooth adds sidebands at its wheel's speed.

use runout_fleet::{Machine, Mechanism};

use super::excitation::compute_strong_line_amplitude;
use super::{AlertText, Descriptor, Excitation};
use crate::{Line, LineGroup, Signature};

const MESH_HARMONICS: [f64; 3] = [1.0, 2.0, 3.0];
const SIDEBANDS: [f64; 6] = [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0];

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText { name: "Gear damage", advice: "Take an oil sample and inspect the teeth." },
    build_signatures,
    excitation: Excitation { compute_line_amplitude: compute_strong_line_amplitude, ..Excitation::DEFAULT },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    let signatures = machine.gears.iter().map(|gear| {
        let mesh_order = gear.get_mesh_order();
        let mesh_lines = MESH_HARMONICS.map(|harmonic| Line::from_order(harmonic * mesh_order, 1.0 / harmonic));
        let sideband_groups = gear.get_wheel_ratios().map(|wheel_ratio| {
            let build_sidebands = |harmonic: f64| {
                SIDEBANDS.map(|offset| {
                    Line::from_order(harmonic * mesh_order + offset * wheel_ratio, 0.4 / (harmonic * offset.abs()))
                })
            };
            LineGroup::new("mesh sidebands", wheel_ratio, MESH_HARMONICS.into_iter().flat_map(build_sidebands))
        });
        let groups = [LineGroup::new("mesh", gear.ratio, mesh_lines)].into_iter().chain(sideband_groups).collect();
        Signature::from_tones(machine, &gear.name, Mechanism::Gear, gear.ratio, groups)
    });
    signatures.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mechanisms::test_support::{list_frequencies, list_signatures};

    #[test]
    fn mesh_harmonics_have_sidebands_at_each_wheel_speed() {
        let signatures = list_signatures(Mechanism::Gear, "gears.mesh = { teeth = [20, 40] }");
        let groups = signatures[0].get_groups();
        assert_eq!(list_frequencies(&groups[0]), [500.0, 1000.0, 1500.0]);
        assert_eq!(list_frequencies(&groups[1])[2..4], [475.0, 525.0]);
        assert_eq!(list_frequencies(&groups[2])[2..4], [487.5, 512.5]);
    }
}
