//! Code shared by the four defect families of a rolling bearing (Randall and Antoni, Rolling element bearing
//! diagnostics, 2011).

use runout_fleet::{Bearing, DefectOrders, Machine, Mechanism, SensorId, SensorKind};

use super::Excitation;
use crate::{Impacts, Pattern, Signature};

/// Relative frequency uncertainty from cage slip and the tolerance of the stated geometry.
const SLIP: f64 = 0.02;
/// Line weights of a defect that stays in the load zone and has impacts of constant amplitude.
pub(super) const UNMODULATED_WEIGHTS: [f32; 7] = [1.0, 0.7, 0.5, 0.05, 0.05, 0.05, 0.05];
/// Line weights of a defect that passes through the load zone and has sidebands.
pub(super) const MODULATED_WEIGHTS: [f32; 7] = [1.0, 0.7, 0.5, 0.5, 0.5, 0.35, 0.35];

pub(super) const BEARING_EXCITATION: Excitation = Excitation {
    compute_temperature_rise: |severity| 0.05 * severity,
    max_slip: Some(0.015),
    plant_healthy_level_range: [0.001, 0.02],
    healthy_level_range: [0.001, 0.06],
    ..Excitation::DEFAULT
};

/// Impacts at `order` per revolution of the bearing's own shaft, with sidebands at that shaft's speed.
pub(super) fn build_impacts(label: &'static str, order: f64, weights: [f32; 7]) -> Impacts {
    Impacts { label, order, sideband_order: 1.0, weights, threshold_factor: 1.0, uncertainty: SLIP }
}

/// One signature per bearing with known defect orders. `get_impacts` returns orders of the bearing's own shaft, which
/// are converted to orders of the reference shaft.
pub(super) fn build_bearing_signatures(
    machine: &Machine,
    mechanism: Mechanism,
    get_impacts: impl Fn(&Bearing, DefectOrders) -> Impacts,
) -> Vec<Signature> {
    let signatures = machine.bearings.iter().filter_map(|bearing| {
        let impacts = get_impacts(bearing, bearing.orders?);
        Some(Signature {
            component: bearing.name.clone(),
            mechanism,
            ratio: bearing.ratio,
            pattern: Pattern::Impacts(Impacts {
                order: impacts.order * bearing.ratio,
                sideband_order: impacts.sideband_order * bearing.ratio,
                uncertainty: impacts.uncertainty + bearing.ratio_tolerance,
                ..impacts
            }),
            sensors: find_nearest_sensors(machine, bearing),
        })
    });
    signatures.collect()
}

/// The sensors on `bearing`, or else those on no other bearing, or else all acceleration and velocity sensors.
pub(crate) fn find_nearest_sensors(machine: &Machine, bearing: &Bearing) -> Vec<SensorId> {
    let list_sensors =
        || machine.filter_sensors(|kind| matches!(kind, SensorKind::Acceleration | SensorKind::Velocity));
    let get_distance = |near: &Option<_>| match near {
        Some(near) if *near == bearing.name => 0,
        Some(near) if machine.bearings.iter().any(|other| other.name == *near) => 2,
        _ => 1,
    };
    let min_distance = list_sensors().map(|(_, sensor)| get_distance(&sensor.near)).min();
    list_sensors().filter(|(_, sensor)| Some(get_distance(&sensor.near)) == min_distance).map(|(id, _)| id).collect()
}
