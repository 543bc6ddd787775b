//! Conversions between the stored types of [`crate::schema`] and the in-memory types.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::bearing_network::BearingNetwork;
use crate::life::{ChannelBaseline, ConditionStatistics, LifeHead, Moments, Normaliser, Regime};
use crate::network::{Dense, Layers};
use crate::{Model, ModelCard, Prior, schema};

fn convert_items<T, U: From<T>>(items: impl IntoIterator<Item = T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

fn load_map<T, U>(map: BTreeMap<String, T>, convert: impl Fn(T) -> U) -> BTreeMap<Arc<str>, U> {
    map.into_iter().map(|(key, value)| (key.into(), convert(value))).collect()
}

fn store_map<T, U>(map: &BTreeMap<Arc<str>, T>, convert: impl Fn(&T) -> U) -> BTreeMap<String, U> {
    map.iter().map(|(key, value)| (key.to_string(), convert(value))).collect()
}

pub fn load_model(card: schema::Card, weights: schema::Weights) -> Model {
    let load_prior = |prior: schema::Prior| Prior { median: prior.median, log_standard_deviation: prior.spread };
    Model {
        card: card.into(),
        layers: weights.layers.into(),
        gate_exponents: weights.authority,
        bearing_network: weights.bearing_network.map(|schema::BearingNetwork { layers, thresholds }| {
            Arc::new(BearingNetwork { layers: convert_items(layers), thresholds })
        }),
        adapters: load_map(weights.adapters, |offsets| offsets),
        life_heads: load_map(weights.life, |head| Arc::new(LifeHead::from(head))),
        priors: load_map(weights.priors, |priors| load_map(priors, load_prior)),
    }
}

impl From<&Model> for schema::Weights {
    fn from(model: &Model) -> Self {
        let store_prior = |prior: &Prior| schema::Prior { median: prior.median, spread: prior.log_standard_deviation };
        Self {
            layers: (&model.layers).into(),
            authority: model.gate_exponents,
            bearing_network: model.bearing_network.as_ref().map(|network| schema::BearingNetwork {
                layers: convert_items(&network.layers),
                thresholds: network.thresholds,
            }),
            adapters: store_map(&model.adapters, |offsets| offsets.clone()),
            life: store_map(&model.life_heads, |head| schema::LifeHead::from(&**head)),
            priors: store_map(&model.priors, |priors| store_map(priors, store_prior)),
        }
    }
}

impl From<schema::Card> for ModelCard {
    fn from(card: schema::Card) -> Self {
        Self {
            format: card.format,
            version: card.version.into(),
            view_version: card.view_version,
            parent: card.parent.map(Into::into),
            data: card.data,
            settings: card.settings,
            scores: card.scores,
        }
    }
}

impl From<&ModelCard> for schema::Card {
    fn from(card: &ModelCard) -> Self {
        Self {
            format: card.format,
            version: card.version.to_string(),
            view_version: card.view_version,
            parent: card.parent.as_deref().map(str::to_owned),
            data: card.data.clone(),
            settings: card.settings.clone(),
            scores: card.scores.clone(),
        }
    }
}

impl From<schema::Dense> for Dense {
    fn from(layer: schema::Dense) -> Self {
        Self { weights: layer.weights, bias: layer.bias }
    }
}

impl From<&Dense> for schema::Dense {
    fn from(layer: &Dense) -> Self {
        Self { weights: layer.weights.clone(), bias: layer.bias.clone() }
    }
}

impl From<schema::Layers> for Layers<Dense> {
    fn from(layers: schema::Layers) -> Self {
        Self {
            stem: layers.stem.into(),
            blocks: layers.blocks.map(Dense::from),
            mix: layers.mix.into(),
            latents: layers.latents.into(),
            gate: layers.gate.map(Dense::from),
            seed: layers.seed.into(),
            mirrors: layers.mirrors.map(Dense::from),
            spectrum: layers.spectrum.into(),
            gains: layers.gains.into(),
        }
    }
}

impl From<&Layers<Dense>> for schema::Layers {
    fn from(layers: &Layers<Dense>) -> Self {
        let Layers { stem, blocks, mix, latents, gate, seed, mirrors, spectrum, gains } =
            layers.map(schema::Dense::from);
        Self { stem, blocks, mix, latents, gate, seed, mirrors, spectrum, gains }
    }
}

impl From<schema::LifeHead> for LifeHead {
    fn from(head: schema::LifeHead) -> Self {
        let load_moments = |(mean, standard_deviation): (f32, f32)| Moments { mean, standard_deviation };
        Self {
            input_names: convert_items(head.inputs),
            track_id: head.id,
            commissioning_hours: head.commissioning_hours,
            typical_hours: head.typical_hours,
            horizon_hours: head.horizon_hours,
            normaliser: head.normaliser.into(),
            change_scales: head.changes,
            directions: head.directions,
            feature_moments: head.standards.map(|features| features.into_iter().map(load_moments).collect()),
            members: head.members.into_iter().map(|member| member.map(convert_items)).collect(),
            blend: head.blend,
            error_quantiles: head.range,
        }
    }
}

impl From<&LifeHead> for schema::LifeHead {
    fn from(head: &LifeHead) -> Self {
        let store_moments = |moments: &Moments| (moments.mean, moments.standard_deviation);
        Self {
            inputs: head.input_names.iter().map(ToString::to_string).collect(),
            id: head.track_id,
            commissioning_hours: head.commissioning_hours,
            typical_hours: head.typical_hours,
            horizon_hours: head.horizon_hours,
            normaliser: (&head.normaliser).into(),
            changes: head.change_scales.clone(),
            directions: head.directions.clone(),
            standards: head.feature_moments.each_ref().map(|features| features.iter().map(store_moments).collect()),
            members: head.members.iter().map(|member| member.each_ref().map(convert_items)).collect(),
            blend: head.blend,
            range: head.error_quantiles.clone(),
        }
    }
}

impl From<schema::Normaliser> for Normaliser {
    fn from(normaliser: schema::Normaliser) -> Self {
        let load_condition =
            |[standard_deviation, min, max]: [f32; 3]| ConditionStatistics { standard_deviation, min, max };
        let load_regime = |regime: schema::Regime| Regime {
            conditions: regime.conditions,
            baselines: regime.usual.into_iter().map(|(level, gain)| ChannelBaseline { level, gain }).collect(),
        };
        Self {
            floors: normaliser.floors,
            conditions: normaliser.conditions.into_iter().map(load_condition).collect(),
            regimes: normaliser.regimes.into_iter().map(load_regime).collect(),
        }
    }
}

impl From<&Normaliser> for schema::Normaliser {
    fn from(normaliser: &Normaliser) -> Self {
        let store_condition =
            |condition: &ConditionStatistics| [condition.standard_deviation, condition.min, condition.max];
        let store_regime = |regime: &Regime| schema::Regime {
            conditions: regime.conditions.clone(),
            usual: regime.baselines.iter().map(|baseline| (baseline.level, baseline.gain)).collect(),
        };
        Self {
            floors: normaliser.floors.clone(),
            conditions: normaliser.conditions.iter().map(store_condition).collect(),
            regimes: normaliser.regimes.iter().map(store_regime).collect(),
        }
    }
}
