//! The encoder's training loop: Adam, a warm-up of the physics weight, cosine decay, and early stopping.

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;
use runout_fleet::Name;
use runout_model::network::HIDDEN_SIZE;
use runout_model::{Example, Model, Solver};
use runout_simulator::create_rng;
use serde::Serialize;

use crate::batch::{Batch, TrainingSample};
use crate::device::read_values;
use crate::factor_graph::FactorGraph;
use crate::loss::compute_loss;
use crate::network::{Network, create_parameters};
use crate::optimiser::Optimiser;
use crate::{LossWeights, ProgressCallback, TrainingDevice, TrainingError};

const BATCH_SIZE: usize = 64;
/// The fractions of the steps over which the learning rate and the physics weight ramp up.
const LEARNING_RATE_WARM_UP: f64 = 0.03;
const PHYSICS_WARM_UP: f32 = 0.2;
/// The number of evaluations of the held-out loss in one run.
const VALIDATION_COUNT: usize = 12;
/// In the second half of a run, training stops after this many validations without a new minimum.
const MAX_STALE_VALIDATIONS: usize = 4;
const MAX_HELD_OUT_SAMPLES: usize = 2048;
const WEIGHT_DECAY: f64 = 0.02;
const ADAPTER_WEIGHT_DECAY: f64 = 1.0;
/// An unlabelled gate's target is the initial model's output, so that a common fault is not learned as normal.
const DISTILLATION_WEIGHT: f32 = 3.0;

/// The hyperparameters of one training run. They are serialised into the model card.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TrainingSettings {
    pub seed: u64,
    pub steps: usize,
    #[serde(rename = "rate")]
    pub learning_rate: f64,
    pub weights: LossWeights,
    pub solver: Solver,
}

/// Each batch is drawn equally from `training` and `rehearsal`, unless the latter is empty.
pub struct TrainingSet<'a> {
    pub training: &'a [&'a Example],
    pub rehearsal: &'a [Example],
    pub held_out: &'a [&'a Example],
    /// Whether to learn an adapter for each asset in `training`.
    pub learns_adapters: bool,
}

fn create_sample<'a>(
    initial_model: &Model,
    example: &'a Example,
    adapters: &BTreeMap<&Name, usize>,
) -> TrainingSample<'a> {
    let has_unlabelled_factor =
        example.view.scores.iter().zip(example.faults).any(|(score, fault)| score.is_some() && fault.is_none());
    let initial_gates = has_unlabelled_factor.then(|| initial_model.encode(&example.asset, &example.view).gates);
    let gates =
        std::array::from_fn(|factor| match (example.view.scores[factor], example.faults[factor], initial_gates) {
            (Some(_), Some(fault), _) => (f32::from(u8::from(fault)), 1.0),
            (Some(_), None, Some(initial_gates)) => (initial_gates[factor], DISTILLATION_WEIGHT),
            _ => (0.0, 0.2),
        });
    TrainingSample { view: &example.view, gates, adapter_index: adapters.get(&example.asset).copied().unwrap_or(0) }
}

/// Returns the weights with the lowest held-out loss, which may be those of `initial_model`.
pub fn fit(
    device: &TrainingDevice,
    initial_model: &Model,
    training_set: &TrainingSet,
    settings: &TrainingSettings,
    progress: ProgressCallback,
) -> Result<Model, TrainingError> {
    let (mut adapter_indices, mut adapters) = (BTreeMap::new(), vec![vec![0.0; HIDDEN_SIZE]]);
    for example in training_set.training.iter().filter(|_| training_set.learns_adapters) {
        adapter_indices.entry(&example.asset).or_insert_with(|| {
            adapters.push(initial_model.adapters.get(&example.asset).cloned().unwrap_or(vec![0.0; HIDDEN_SIZE]));
            adapters.len() - 1
        });
    }
    let training: Vec<_> =
        training_set.training.iter().map(|example| create_sample(initial_model, example, &adapter_indices)).collect();
    let rehearsal: Vec<_> =
        training_set.rehearsal.iter().map(|example| create_sample(initial_model, example, &BTreeMap::new())).collect();
    let held_out =
        training_set.held_out.iter().step_by(training_set.held_out.len().div_ceil(MAX_HELD_OUT_SAMPLES).max(1));
    let held_out: Vec<_> = held_out.map(|example| create_sample(initial_model, example, &adapter_indices)).collect();
    let held_out: Vec<_> = held_out
        .chunks(4 * BATCH_SIZE)
        .map(|samples| (samples.len(), Batch::new(device, &samples.iter().collect::<Vec<_>>())))
        .collect();

    let (graph, rng) = (FactorGraph::new(device, settings.solver), &mut create_rng(settings.seed, 1));
    let mut optimiser = Optimiser::new(create_parameters(device, &initial_model.layers, &adapters));
    let validate = |parameters: &[burn::tensor::Tensor<2>]| {
        let network = Network::from_parameters(
            &parameters.iter().map(|parameter| parameter.clone().detach().set_require_grad(false)).collect::<Vec<_>>(),
        );
        let losses = held_out.iter().map(|(count, batch)| {
            *count as f32 * read_values(compute_loss(&network, &graph, batch, &settings.weights))[0]
        });
        (losses.sum::<f32>(), network.read_weights())
    };
    let (mut best, mut stale_count) = (validate(&optimiser.parameters), 0);
    for step in 1..=settings.steps {
        let pools = [&training, if rehearsal.is_empty() { &training } else { &rehearsal }];
        let samples: Vec<_> = (0..BATCH_SIZE).filter_map(|index| pools[index % 2].choose(rng)).collect();
        let fraction = step as f64 / settings.steps as f64;
        let weights = LossWeights {
            physics: settings.weights.physics * (fraction as f32 / PHYSICS_WARM_UP).min(1.0),
            ..settings.weights
        };
        let learning_rate = settings.learning_rate
            * (fraction / LEARNING_RATE_WARM_UP).min(1.0)
            * (1.0 + (std::f64::consts::PI * fraction).cos())
            / 2.0;
        let (batch_loss, adapters_index) = (
            compute_loss(
                &Network::from_parameters(&optimiser.parameters),
                &graph,
                &Batch::new(device, &samples),
                &weights,
            ),
            optimiser.parameters.len() - 1,
        );
        optimiser.step(&batch_loss, learning_rate, |index| {
            if index == adapters_index {
                ADAPTER_WEIGHT_DECAY
            } else {
                WEIGHT_DECAY * f64::from(u8::from(index % 2 == 0))
            }
        });
        progress("training the encoder", step as u64, settings.steps as u64);
        if step == settings.steps || step.is_multiple_of(settings.steps.div_ceil(VALIDATION_COUNT)) {
            let current = validate(&optimiser.parameters);
            if !current.0.is_finite() {
                return Err(TrainingError::Diverged);
            }
            (best, stale_count) = if current.0 <= best.0 { (current, 0) } else { (best, stale_count + 1) };
            if stale_count >= MAX_STALE_VALIDATIONS && fraction > 0.5 {
                break;
            }
        }
    }
    let (mut model, (layers, adapters)) = (initial_model.clone(), best.1);
    model.layers = layers;
    model.adapters.extend(
        adapter_indices.into_iter().map(|(asset, adapter_index)| (asset.clone(), adapters[adapter_index].clone())),
    );
    if model.has_valid_encoder() { Ok(model) } else { Err(TrainingError::Diverged) }
}
