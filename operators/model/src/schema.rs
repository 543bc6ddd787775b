//! The model format: a directory with a JSON card and a MessagePack weights file. Format 1 has no bearing network.
//!
//! A model's version is the hash of its weights file, which must therefore re-encode byte for byte. A change to the
//! name, order or type of any field needs a new format. This module depends on no in-memory type or constant.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const MODEL_FORMAT: u32 = 2;
pub const CARD_FILE: &str = "card.json";
pub const WEIGHTS_FILE: &str = "weights.msgpack";

/// The contents of [`CARD_FILE`].
#[derive(Serialize, Deserialize)]
pub struct Card {
    pub format: u32,
    /// The high 48 bits of the weights file's XXH3-64 hash, in hexadecimal.
    pub version: String,
    pub view_version: u32,
    pub parent: Option<String>,
    pub data: BTreeMap<String, serde_json::Value>,
    pub settings: BTreeMap<String, serde_json::Value>,
    pub scores: BTreeMap<String, f64>,
}

/// The contents of [`WEIGHTS_FILE`]. Structs are encoded as maps with named keys.
#[derive(Serialize, Deserialize)]
pub struct Weights {
    pub layers: Layers,
    /// The gate exponent of each factor.
    pub authority: [f32; 12],
    /// Hidden-layer offsets, by asset.
    pub adapters: BTreeMap<String, Vec<f32>>,
    /// By machine type.
    pub life: BTreeMap<String, LifeHead>,
    /// By machine type, then by parameter name.
    pub priors: BTreeMap<String, BTreeMap<String, Prior>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bearing_network: Option<BearingNetwork>,
}

#[derive(Serialize, Deserialize)]
pub struct BearingNetwork {
    /// The stem, three blocks, and the pool, mix, severity and logit layers.
    pub layers: Vec<Dense>,
    /// For races and rolling elements, the cage, and a free comb without and with described geometry.
    pub thresholds: [f32; 4],
}

#[derive(Serialize, Deserialize)]
pub struct Layers {
    pub stem: Dense,
    pub blocks: [Dense; 4],
    pub mix: Dense,
    pub latents: Dense,
    pub gate: [Dense; 2],
    pub seed: Dense,
    pub mirrors: [Dense; 4],
    pub spectrum: Dense,
    pub gains: Dense,
}

#[derive(Serialize, Deserialize)]
pub struct Dense {
    /// Row-major, with one row per input.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
pub struct Prior {
    pub median: f32,
    /// The standard deviation of the parameter's logarithm.
    pub spread: f32,
}

#[derive(Serialize, Deserialize)]
pub struct LifeHead {
    /// Channel names, then operating condition names.
    pub inputs: Vec<String>,
    pub id: u64,
    pub commissioning_hours: f32,
    pub typical_hours: f32,
    pub horizon_hours: Option<f32>,
    pub normaliser: Normaliser,
    /// By channel: the standard deviation of its change since commissioning.
    pub changes: Vec<f32>,
    /// Principal directions, each with one weight per channel.
    pub directions: Vec<Vec<f32>>,
    /// By head and feature: mean and standard deviation.
    pub standards: [Vec<(f32, f32)>; 3],
    /// By ensemble member and head: the layers.
    pub members: Vec<[Vec<Dense>; 3]>,
    /// The weight of each head.
    pub blend: [f32; 3],
    /// The 5% and 95% error quantiles, at evenly spaced estimates from 0 to 1.
    pub range: Vec<[f32; 2]>,
}

#[derive(Serialize, Deserialize)]
pub struct Normaliser {
    /// By channel: the lower limit before the logarithm is taken, or nil for a linear channel.
    pub floors: Vec<Option<f32>>,
    /// By operating condition: standard deviation, minimum and maximum.
    pub conditions: Vec<[f32; 3]>,
    pub regimes: Vec<Regime>,
}

#[derive(Serialize, Deserialize)]
pub struct Regime {
    pub conditions: Vec<f32>,
    /// By channel: baseline level and gain.
    pub usual: Vec<(f32, f32)>,
}
