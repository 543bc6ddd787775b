//! A model version in memory: encoder weights, adapters, life heads and priors.

use std::collections::BTreeMap;
use std::sync::Arc;

use runout_fleet::Name;

use crate::bearing_network::BearingNetwork;
use crate::life::LifeHead;
use crate::network::{Dense, Layers};
use crate::view::FACTOR_COUNT;
use crate::{Encoding, View, kernel};

/// The gate value that leaves the evidence unchanged: the base rate of faults in the training set.
const NEUTRAL_GATE: f32 = 0.15;

/// The log-normal distribution of a parameter over the assets of a machine type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prior {
    pub median: f32,
    pub log_standard_deviation: f32,
}

/// A model's version, provenance and validation scores.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelCard {
    pub format: u32,
    /// The hash of the weights file, so equal versions produce equal rows.
    pub version: Name,
    pub view_version: u32,
    /// The version that training started from.
    pub parent: Option<Name>,
    pub data: BTreeMap<String, serde_json::Value>,
    pub settings: BTreeMap<String, serde_json::Value>,
    /// Measured on held-out assets or frames.
    pub scores: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub card: ModelCard,
    pub layers: Layers<Dense>,
    /// By factor. A gate of 1 multiplies the physical evidence by e to this power, and a gate of 0 lowers it slightly.
    /// So the network can neither create a diagnosis without evidence nor suppress strong evidence.
    pub gate_exponents: [f32; FACTOR_COUNT],
    /// `None` in a model of format 1, for which the built-in model's serves.
    pub bearing_network: Option<Arc<BearingNetwork>>,
    /// Hidden-layer offsets, by asset.
    pub adapters: BTreeMap<Name, Vec<f32>>,
    /// By machine type.
    pub life_heads: BTreeMap<Name, Arc<LifeHead>>,
    /// By machine type, then by parameter name.
    pub priors: BTreeMap<Name, BTreeMap<Name, Prior>>,
}

impl Model {
    pub fn new(layers: Layers<Dense>, gate_exponents: [f32; FACTOR_COUNT]) -> Self {
        Self {
            card: ModelCard::default(),
            layers,
            gate_exponents,
            bearing_network: None,
            adapters: BTreeMap::new(),
            life_heads: BTreeMap::new(),
            priors: BTreeMap::new(),
        }
    }

    pub fn encode(&self, asset: &str, view: &View) -> Encoding {
        kernel::encode(&self.layers, self.adapters.get(asset).map_or(&[], Vec::as_slice), view)
    }

    /// Scales the physical `evidence` for `factor` by that factor's gate.
    pub fn apply_gate(&self, factor: usize, evidence: f32, encoding: &Encoding) -> f32 {
        evidence * (self.gate_exponents[factor] * (encoding.gates[factor] - NEUTRAL_GATE) / (1.0 - NEUTRAL_GATE)).exp()
    }

    /// A copy whose gates have no effect on the evidence, for ablation.
    pub fn to_physics_only(&self) -> Self {
        Self { gate_exponents: [0.0; FACTOR_COUNT], ..self.clone() }
    }
}
