//! What an asset's status contributes to the views. It is rounded, so that most frames change nothing.

use runout_fleet::{AssetStatus, Criticality, Mechanism, Name, Severity, Time};
use serde::{Deserialize, Serialize};

/// Bins in each factor of e: about 2% wide.
pub const BINS_PER_E: f32 = 50.0;

/// A machine type and a parameter.
pub type Population = (Name, Name);
pub type Onset = (Time, Name);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    Open {
        asset: Name,
        site: Name,
        machine: Name,
        mechanism: Mechanism,
        since: Time,
    },
    /// In hundredths, and negative so that the highest sorts first.
    Risk(i32, Name),
    Parameter(Population, i32, Name),
}

/// From 0 to 1: how bad and how near the trouble is, weighed by how much the asset matters.
fn compute_risk(status: &AssetStatus) -> f32 {
    let machine_alerts = status.alerts.iter().filter(|alert| alert.mechanism != Mechanism::Sensor);
    let severity = machine_alerts.map(|alert| alert.severity).max().map_or(0.0, |severity| match severity {
        Severity::Advisory => 0.3,
        Severity::Warning => 0.6,
        Severity::Critical => 0.9,
    });
    let probability = status.health.as_ref().and_then(|health| health.failure_probability).unwrap_or(0.0);
    let weight = match status.criticality {
        Criticality::Low => 0.5,
        Criticality::Medium => 0.75,
        Criticality::High => 1.0,
    };
    weight * (severity + probability) / 1.9
}

pub fn list_facts(status: &AssetStatus) -> Vec<Fact> {
    let (asset, machine) = (&status.asset, &status.machine);
    let site = || status.site.clone().unwrap_or_default();
    let open = status.alerts.iter().map(|alert| Fact::Open {
        asset: asset.clone(),
        site: site(),
        machine: machine.clone(),
        mechanism: alert.mechanism,
        since: alert.since,
    });
    let risk = Some((100.0 * compute_risk(status)).round() as i32)
        .filter(|risk| *risk > 0)
        .map(|risk| Fact::Risk(-risk, asset.clone()));
    let lives = status.lives_hours.iter().map(|hours| ("life in hours".into(), *hours));
    let parameters = status.parameters.iter().cloned().chain(lives).filter(|(_, value)| *value > 0.0);
    let parameters = parameters.map(|(name, value)| {
        Fact::Parameter((machine.clone(), name), (value.ln() * BINS_PER_E).round() as i32, asset.clone())
    });
    open.chain(risk).chain(parameters).collect()
}

impl Fact {
    pub fn into_alert_groups(self) -> Vec<(Name, Name)> {
        let Self::Open { site, machine, mechanism, .. } = self else { return Vec::new() };
        let groups = [("site", site), ("machine", machine), ("mechanism", mechanism.to_string().into())];
        groups.into_iter().filter(|(_, name)| !name.is_empty()).map(|(by, name)| (by.into(), name)).collect()
    }

    pub fn into_risk(self) -> Option<(i32, Name)> {
        if let Self::Risk(risk, asset) = self { Some((risk, asset)) } else { None }
    }

    pub fn into_onset(self) -> Option<((Mechanism, Name), Onset)> {
        if let Self::Open { asset, site, mechanism, since, .. } = self {
            Some(((mechanism, site), (since, asset)))
        } else {
            None
        }
    }

    pub fn into_parameter(self) -> Option<(Population, i32, Name)> {
        if let Self::Parameter(population, bin, asset) = self { Some((population, bin, asset)) } else { None }
    }
}
