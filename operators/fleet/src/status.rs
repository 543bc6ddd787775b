//! An asset's current status: the input of the fleet page, the final summary and the fleet views.

use std::cmp::{Ordering, Reverse};

use serde::{Deserialize, Serialize};

use crate::{Alert, Asset, Criticality, HealthRow, Mechanism, Name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssetStatus {
    pub asset: Name,
    pub machine: Name,
    pub site: Option<Name>,
    pub criticality: Criticality,
    pub health: Option<HealthRow>,
    /// The latest message of each open episode.
    pub alerts: Vec<Alert>,
    /// The components and mechanisms that were active in the last scored frame.
    pub suspected: Vec<(Name, Mechanism)>,
    /// What commissioning learned, by name: levels, true defect orders and rotor parameters.
    pub parameters: Vec<(Name, f32)>,
    /// The running hours of each life that ended in failure.
    pub lives_hours: Vec<f32>,
}

/// What has been estimated for one asset. The fields are those of the same name in [`AssetStatus`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedParameters {
    pub asset: Name,
    pub parameters: Vec<(Name, f32)>,
    pub lives_hours: Vec<f32>,
}

impl AssetStatus {
    pub fn new(asset: &Asset) -> Self {
        Self::default().with_asset(asset)
    }

    /// Replaces the fields that come from the fleet file with those of `asset`.
    pub fn with_asset(self, asset: &Asset) -> Self {
        Self {
            asset: asset.name.clone(),
            machine: asset.machine.kind.clone(),
            site: asset.site.clone(),
            criticality: asset.criticality,
            ..self
        }
    }

    /// Orders the most urgent first: by highest alert severity, then lowest RUL bound, then lowest health index.
    pub fn compare_urgency(&self, other: &Self) -> Ordering {
        let get_alert_rank = |status: &Self| {
            Reverse(
                status
                    .alerts
                    .iter()
                    .map(|alert| (alert.severity, alert.mechanism != Mechanism::Sensor, status.criticality))
                    .max(),
            )
        };
        let get_rul_low_hours =
            |status: &Self| status.health.as_ref().and_then(|health| health.rul_low_hours).unwrap_or(f64::MAX);
        let get_health_bucket =
            |status: &Self| status.health.as_ref().map_or(2.0, |health| (health.health_index * 10.0).round());
        get_alert_rank(self)
            .cmp(&get_alert_rank(other))
            .then(get_rul_low_hours(self).total_cmp(&get_rul_low_hours(other)))
            .then(get_health_bucket(self).total_cmp(&get_health_bucket(other)))
            .then(self.asset.cmp(&other.asset))
    }
}
