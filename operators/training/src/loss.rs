//! The encoder's total loss.

use burn::tensor::Tensor;
use burn::tensor::activation::softplus;
use runout_model::view::{FACTOR_COUNT, LOAD_LATENT_INDEX};
use serde::Serialize;

use crate::batch::Batch;
use crate::factor_graph::FactorGraph;
use crate::network::Network;

const GAIN_PENALTY_WEIGHT: f32 = 0.1;

/// The weight of each loss term. It is serialised into the model card.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LossWeights {
    /// The gates' cross-entropy against labels or, without a label, against the initial model's gates.
    pub gates: f32,
    pub reconstruction: f32,
    pub physics: f32,
    pub decorrelation: f32,
    pub sparsity: f32,
    /// One residual for all factors together, as in a plain physics-informed network. Used for ablation.
    #[serde(rename = "summed")]
    pub is_summed: bool,
}

impl Default for LossWeights {
    fn default() -> Self {
        Self { gates: 1.0, reconstruction: 0.2, physics: 0.3, decorrelation: 0.02, sparsity: 0.01, is_summed: false }
    }
}

/// The sum of the squared correlations between different columns.
fn compute_correlation(values: Tensor<2>) -> Tensor<1> {
    let centred = values.clone() - values.mean_dim(0);
    let normalised = centred.clone() / (centred.square().sum_dim(0) + 1e-2).sqrt();
    let diagonal = normalised.clone().square().sum_dim(0).square().sum();
    normalised.clone().transpose().matmul(normalised).square().sum() - diagonal
}

/// Each example's and factor's mean squared error, on the logarithmic scale.
pub fn compute_residuals(graph: &FactorGraph, batch: &Batch, predicted: Tensor<2>) -> Tensor<2> {
    let sum_by_factor = |slots: Tensor<2>| slots.matmul(graph.slots.clone().transpose());
    sum_by_factor((predicted.log1p() - batch.observed.clone()).square() * batch.mask.clone())
        / sum_by_factor(batch.mask.clone()).clamp_min(1.0)
}

pub fn compute_loss(network: &Network, graph: &FactorGraph, batch: &Batch, weights: &LossWeights) -> Tensor<1> {
    let encoded = network.encode(batch);
    let reduce_batch = |terms: Tensor<2>| terms.sum_dim(1).mean();
    let severities = encoded.latents.clone().narrow(1, 0, FACTOR_COUNT);

    let cross_entropy = softplus(encoded.logits.clone(), 1.0) - encoded.logits * batch.targets.clone();
    let reconstruction_error =
        (network.decode(encoded.latents.clone()) - batch.observed.clone()).square() * batch.mask.clone();
    let predicted =
        graph.predict(batch, encoded.latents.clone(), encoded.gates.clone(), network.layers.gains.1.clone());
    let misfit = match weights.is_summed {
        true => {
            ((predicted.log1p() - batch.observed.clone()) * batch.mask.clone()).sum_dim(1).square()
                / batch.mask.clone().sum_dim(1).clamp_min(1.0)
        }
        false => compute_residuals(graph, batch, predicted) * batch.residual_weights.clone(),
    };
    let operating = (encoded.latents.narrow(1, LOAD_LATENT_INDEX, 2) - batch.operating.clone()).square();
    // Without the latent term, a gate could close while its latent grows to compensate.
    let sparsity = encoded.gates.clone() + severities.clone().log1p() * 0.5;
    // Without this term, latents would shrink to evade the sparsity and decorrelation losses while their gains grow.
    let gain_penalty = network.layers.gains.1.clone().matmul(graph.slots.clone().transpose()).square().sum();

    reduce_batch(cross_entropy * batch.weights.clone()) * weights.gates
        + reduce_batch(reconstruction_error) * (weights.reconstruction / 4.0)
        + (reduce_batch(misfit) + reduce_batch(operating)) * weights.physics
        + compute_correlation((severities * encoded.gates).log1p()) * weights.decorrelation
        + reduce_batch(sparsity) * weights.sparsity
        + gain_penalty * GAIN_PENALTY_WEIGHT
}
