//! What the bearing inference needs to know about each vibration sensor.

use runout_factors::{Candidate, Kind};
use runout_fleet::{Machine, Mechanism, Name, SensorId, SensorKind};

use crate::Signature;
use crate::mechanisms::find_nearest_sensors;

/// A sensor, and the bearings that it is nearest to on one shaft. Orders are of that shaft.
#[derive(Clone, Debug, PartialEq)]
pub struct BearingSite {
    pub sensor: SensorId,
    /// The component that a comb of an undescribed order is reported on.
    pub component: Name,
    /// False if the fleet file names no rolling bearing, so that the machine may have none.
    pub has_bearing: bool,
    /// The shaft's speed over the reference shaft's.
    pub ratio: f64,
    pub candidates: Vec<Candidate>,
    /// For each candidate, its signatures. Identical bearings share a candidate.
    pub signature_indices: Vec<Vec<usize>>,
    pub periodic_orders: Vec<f32>,
}

fn create_candidate(signature: &Signature) -> Option<Candidate> {
    let impacts = signature.get_impacts()?;
    let kind = match signature.mechanism {
        Mechanism::OuterRace => Kind::OuterRace,
        Mechanism::InnerRace => Kind::InnerRace,
        Mechanism::RollingElement => Kind::RollingElement,
        Mechanism::Cage => Kind::Cage,
        _ => return None,
    };
    Some(Candidate {
        kind,
        order: (impacts.order / signature.ratio) as f32,
        spacing: (impacts.sideband_order / signature.ratio) as f32,
    })
}

pub(crate) fn build_bearing_sites(
    machine: &Machine,
    signatures: &[Signature],
    periodic_orders: &[(f64, f64)],
) -> Vec<BearingSite> {
    let sensors = machine.filter_sensors(|kind| matches!(kind, SensorKind::Acceleration | SensorKind::Velocity));
    let sites = sensors.filter_map(|(id, sensor)| {
        let bearings = machine.bearings.iter().filter(|bearing| find_nearest_sensors(machine, bearing).contains(&id));
        let (component, ratio) = match bearings
            .min_by_key(|bearing| (sensor.near.as_ref() != Some(&bearing.name), bearing.orders.is_some()))
        {
            Some(bearing) => (bearing.name.clone(), bearing.ratio),
            None if machine.bearings.is_empty() => (sensor.near.clone().unwrap_or(Machine::WHOLE.into()), 1.0),
            None => return None,
        };
        let periodic_orders = periodic_orders.iter().map(|(order, _)| (order / ratio) as f32).collect();
        let mut site = BearingSite {
            sensor: id,
            component,
            has_bearing: !machine.bearings.is_empty(),
            ratio,
            candidates: Vec::new(),
            signature_indices: Vec::new(),
            periodic_orders,
        };
        for (index, signature) in signatures
            .iter()
            .enumerate()
            .filter(|(_, signature)| signature.sensors.contains(&id) && signature.ratio == ratio)
        {
            let Some(candidate) = create_candidate(signature) else { continue };
            match site.candidates.iter().position(|other| *other == candidate) {
                Some(position) => site.signature_indices[position].push(index),
                None => {
                    site.candidates.push(candidate);
                    site.signature_indices.push(vec![index]);
                }
            }
        }
        Some(site)
    });
    sites.collect()
}
