//! The network of `runout_model::bearing_network` on tensors, and its training on simulated machines.

use std::sync::Arc;

use burn::tensor::Tensor;
use burn::tensor::activation::{relu, softplus};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;
use runout_factors::{SLIP_COUNT, VIEW_WIDTH};
use runout_model::Model;
use runout_model::bearing_network::{BearingNetwork, DILATIONS, HIDDEN_WIDTH, SHAPES, THRESHOLD_COUNT, WIDTH};
use runout_model::network::Dense;
use runout_simulator::{SimulationRng, create_rng};
use serde_json::json;

use crate::bearing_calibration::{FALSE_POSITIVE_RATES, calibrate_thresholds};
use crate::bearing_examples::{
    BYTE_OFFSET, BYTE_SCALE, BearingExample, SLOT_COUNT, VIEW_SIZE, simulate_bearing_examples,
};
use crate::device::read_values;
use crate::optimiser::Optimiser;
use crate::{ProgressCallback, TrainingDevice, TrainingError};

const MAX_BATCH_SIZE: usize = 512;
/// A small training set gets smaller batches, so that it holds at least this many.
const MIN_BATCH_COUNT: usize = 16;
const HELD_OUT_FRACTION: f64 = 0.15;
const LEARNING_RATE: f64 = 4e-3;
/// The fraction of the steps over which the learning rate ramps up. It then decays linearly.
const WARM_UP_FRACTION: f64 = 0.03;
const WEIGHT_DECAY: f64 = 0.2;
const SEVERITY_WEIGHT: f32 = 0.1;
/// The loss is read every so many steps, which also bounds the device's queue.
const LOSS_CHECK_PERIOD: usize = 16;
/// The standard deviation of the Gaussian noise on each input.
const INPUT_NOISE: f32 = 0.08;
/// That of a view's last columns, which get one draw per candidate so that they cannot identify a machine.
const DESCRIPTOR_NOISE: [f32; 13] = [0.15, 0.0, 0.2, 0.2, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
const EXAMPLE_SIZE: usize = SLOT_COUNT * VIEW_SIZE;
/// An `f32` holds three bytes exactly, so an example is sent to the device as this many values.
const PACKED_SIZE: usize = EXAMPLE_SIZE / 3;

#[derive(Clone, Copy, Debug)]
pub struct BearingSettings {
    pub seed: u64,
    pub machine_count: usize,
    pub steps: usize,
}

/// Examples on the device. A slot without a candidate has a mask of 0.
struct BearingBatch {
    /// `[batch_size, SLOT_COUNT * SLIP_COUNT, VIEW_WIDTH]`.
    views: Tensor<3>,
    /// These are `[1, batch_size * SLOT_COUNT, 1]`.
    mask: Tensor<3>,
    labels: Tensor<3>,
    log_severities: Tensor<3>,
}

impl BearingBatch {
    fn new(device: &TrainingDevice, examples: &[&BearingExample]) -> Self {
        let (batch_size, row_count) = (examples.len(), examples.len() * SLOT_COUNT);
        let (mut packed, mut columns) = (Vec::with_capacity(batch_size * PACKED_SIZE), vec![0.0_f32; 3 * row_count]);
        let mut bytes = vec![0_u8; EXAMPLE_SIZE];
        for (index, example) in examples.iter().enumerate() {
            // An absent slot keeps the bytes of an earlier example, and is masked.
            bytes[..example.views.len()].copy_from_slice(&example.views);
            let thirds = bytes[..PACKED_SIZE].iter().zip(&bytes[PACKED_SIZE..]).zip(&bytes[2 * PACKED_SIZE..]);
            packed.extend(thirds.map(|((high, middle), low)| {
                65_536.0 * f32::from(*high) + 256.0 * f32::from(*middle) + f32::from(*low)
            }));
            for (row, target) in (index * SLOT_COUNT..).zip(&example.targets) {
                columns[row] = 1.0;
                columns[row_count + row] = f32::from(target.severity > 0.0);
                columns[2 * row_count + row] = target.severity.ln_1p();
            }
        }
        let shifts = device.create_tensor(vec![1.0 / 65_536.0, 1.0 / 256.0, 1.0], [1, 3, 1]);
        let shifted = (device.create_tensor(packed, [batch_size, 1, PACKED_SIZE]) * shifts).floor();
        let unpacked = shifted.clone() - (shifted * (1.0_f32 / 256.0)).floor() * 256.0_f32;
        let views = unpacked * BYTE_SCALE.recip() - BYTE_OFFSET;
        let [mask, labels, log_severities] = [0_usize, 1, 2]
            .map(|index| device.create_tensor(columns[index * row_count..][..row_count].to_vec(), [1, row_count, 1]));
        Self { views: views.reshape([batch_size, SLOT_COUNT * SLIP_COUNT, VIEW_WIDTH]), mask, labels, log_severities }
    }
}

fn initialise_layers(rng: &mut SimulationRng) -> Vec<Dense> {
    let layers = SHAPES.iter().map(|&(input_count, output_count)| {
        let scale = (1.0 / input_count as f32).sqrt();
        let mut sample_values =
            |count: usize| (0..count).map(|_| scale * rng.random_range(-1.0..1.0_f32)).collect::<Vec<f32>>();
        Dense { weights: sample_values(input_count * output_count), bias: sample_values(output_count) }
    });
    layers.collect()
}

/// Each layer's weights and then its bias, with a leading axis of 1 for broadcasting.
fn create_parameters(device: &TrainingDevice, layers: &[Dense]) -> Vec<Tensor<3>> {
    let tensors = layers.iter().flat_map(|layer| {
        [
            device.create_tensor(layer.weights.clone(), [1, layer.count_inputs(), layer.bias.len()]),
            device.create_tensor(layer.bias.clone(), [1, 1, layer.bias.len()]),
        ]
    });
    tensors.collect()
}

/// Input noise for `example_count` examples, in the shape of `BearingBatch::views`.
fn create_noise_pool(device: &TrainingDevice, rng: &mut SimulationRng, example_count: usize) -> Tensor<3> {
    let mut values = Vec::with_capacity(example_count * EXAMPLE_SIZE);
    for _ in 0..example_count * SLOT_COUNT {
        let descriptors = DESCRIPTOR_NOISE.map(|deviation| deviation * rng.sample::<f32, _>(StandardNormal));
        for _ in 0..SLIP_COUNT {
            let columns = 0..VIEW_WIDTH - descriptors.len();
            values.extend(columns.map(|_| INPUT_NOISE * rng.sample::<f32, _>(StandardNormal)));
            values.extend(descriptors);
        }
    }
    device.create_tensor(values, [example_count, SLOT_COUNT * SLIP_COUNT, VIEW_WIDTH])
}

/// Returns the logits and the log severities, in the shape of `batch.mask`.
fn evaluate_batch(device: &TrainingDevice, parameters: &[Tensor<3>], batch: &BearingBatch) -> [Tensor<3>; 2] {
    let apply_layer = |index: usize, input: Tensor<3>| {
        input.matmul(parameters[2 * index].clone()) + parameters[2 * index + 1].clone()
    };
    let batch_size = batch.views.dims()[0];
    let row_count = batch_size * SLOT_COUNT;
    // The stem and the blocks are batched by example, so that a weight gradient is many short products, which run in
    // parallel on a GPU, and not one long product.
    let mut state = relu(apply_layer(0, batch.views.clone())).reshape([row_count, SLIP_COUNT, WIDTH]);
    for (index, dilation) in DILATIONS.into_iter().enumerate() {
        let zeros = Tensor::<3>::zeros([row_count, dilation, WIDTH], &state.device());
        let padded = Tensor::cat(vec![zeros.clone(), state.clone(), zeros], 1);
        let [before, after] = [0, 2 * dilation].map(|start| padded.clone().narrow(1, start, SLIP_COUNT));
        let taps = Tensor::cat(vec![before, state.clone(), after], 2);
        let update = relu(apply_layer(1 + index, taps.reshape([batch_size, SLOT_COUNT * SLIP_COUNT, 3 * WIDTH])));
        state = state + update.reshape([row_count, SLIP_COUNT, WIDTH]);
    }
    let pooled = Tensor::cat(vec![state.clone().max_dim(1), state.mean_dim(1)], 2);
    // Encodings are not negative, so a masked one never raises the maximum over a candidate's rivals.
    let own = relu(apply_layer(4, pooled.reshape([1, row_count, 2 * WIDTH]))) * batch.mask.clone();
    let is_rival = (0..SLOT_COUNT * SLOT_COUNT).map(|index| f32::from(index / SLOT_COUNT != index % SLOT_COUNT));
    let rival_mask = device.create_tensor(is_rival.collect(), [1, SLOT_COUNT, SLOT_COUNT, 1]);
    let rivals = (own.clone().reshape([batch_size, 1, SLOT_COUNT, HIDDEN_WIDTH]) * rival_mask).max_dim(2);
    let hidden = relu(apply_layer(5, Tensor::cat(vec![own, rivals.reshape([1, row_count, HIDDEN_WIDTH])], 2)));
    let log_severities = softplus(apply_layer(6, hidden.clone()), 1.0);
    [apply_layer(7, Tensor::cat(vec![hidden, log_severities.clone()], 2)), log_severities]
}

/// The mean over the present slots of the cross-entropy and the weighted squared error of the log severity.
fn compute_loss(device: &TrainingDevice, parameters: &[Tensor<3>], batch: &BearingBatch) -> Tensor<1> {
    let [logits, log_severities] = evaluate_batch(device, parameters, batch);
    let cross_entropy = softplus(logits.clone(), 1.0) - logits * batch.labels.clone();
    let losses = cross_entropy + (log_severities - batch.log_severities.clone()).square() * SEVERITY_WEIGHT;
    (losses * batch.mask.clone()).sum() / batch.mask.clone().sum()
}

fn fit_layers(
    device: &TrainingDevice,
    examples: &[&BearingExample],
    settings: &BearingSettings,
    progress: ProgressCallback,
) -> Result<Vec<Dense>, TrainingError> {
    let rng = &mut create_rng(settings.seed, 3);
    let initial_layers = initialise_layers(rng);
    if examples.is_empty() {
        return Ok(initial_layers);
    }
    let batch_size = (examples.len() / MIN_BATCH_COUNT).clamp(1, MAX_BATCH_SIZE);
    let noise_pool = create_noise_pool(device, rng, 2 * batch_size);
    let mut optimiser = Optimiser::new(create_parameters(device, &initial_layers));
    for step in 1..=settings.steps {
        let samples: Vec<&BearingExample> = (0..batch_size).filter_map(|_| examples.choose(rng).copied()).collect();
        let mut batch = BearingBatch::new(device, &samples);
        batch.views = batch.views + noise_pool.clone().narrow(0, rng.random_range(0..=batch_size), batch_size);
        let loss = compute_loss(device, &optimiser.parameters, &batch);
        let warm_up = step as f64 / settings.steps as f64 / WARM_UP_FRACTION;
        let decay = 1.0 - (step - 1) as f64 / settings.steps as f64;
        optimiser.step(&loss, LEARNING_RATE * warm_up.min(decay), |_| WEIGHT_DECAY);
        if step.is_multiple_of(LOSS_CHECK_PERIOD) && !read_values(loss)[0].is_finite() {
            return Err(TrainingError::Diverged);
        }
        progress("training the bearing network", step as u64, settings.steps as u64);
    }
    let layers: Vec<Dense> = optimiser
        .parameters
        .chunks(2)
        .map(|pair| Dense { weights: read_values(pair[0].clone()), bias: read_values(pair[1].clone()) })
        .collect();
    let is_finite = layers.iter().flat_map(|layer| layer.weights.iter().chain(&layer.bias)).all(|x| x.is_finite());
    if is_finite { Ok(layers) } else { Err(TrainingError::Diverged) }
}

/// Replaces the bearing network of `model`, and its card's `bearing_` entries, by training from scratch.
pub fn train_bearing_network(
    device: &TrainingDevice,
    mut model: Model,
    settings: &BearingSettings,
    progress: ProgressCallback,
) -> Result<Model, TrainingError> {
    let machines = simulate_bearing_examples(settings.seed, settings.machine_count, progress);
    let held_out_count = (HELD_OUT_FRACTION * machines.len() as f64).ceil() as usize;
    let (held_out_machines, training_machines) = machines.split_at(held_out_count);
    let training: Vec<&BearingExample> = training_machines.iter().flatten().collect();
    let held_out: Vec<&BearingExample> = held_out_machines.iter().flatten().collect();
    let layers = fit_layers(device, &training, settings, progress)?;
    let mut network = BearingNetwork { layers, thresholds: [0.0; THRESHOLD_COUNT] };
    let scores = calibrate_thresholds(&mut network, &held_out);
    if !scores.values().all(|score| score.is_finite()) {
        return Err(TrainingError::Diverged);
    }

    let card = &mut model.card;
    card.scores.retain(|name, _| !name.starts_with("bearing_"));
    card.scores.extend(scores);
    for (name, asset_count, example_count) in [
        ("bearing_trained_on", training_machines.len(), training.len()),
        ("bearing_held_out", held_out_count, held_out.len()),
    ] {
        card.data.insert(name.into(), json!({ "assets": asset_count, "examples": example_count }));
    }
    let description = json!({
        "seed": settings.seed,
        "steps": settings.steps,
        "rate": LEARNING_RATE,
        "false_positive_rates": FALSE_POSITIVE_RATES,
        "device": device.name,
    });
    card.settings.insert("bearing_network".into(), description);
    model.bearing_network = Some(Arc::new(network));
    Ok(model)
}

#[cfg(test)]
mod tests {
    use runout_factors::Kind;

    use super::*;
    use crate::bearing_examples::Target;

    #[test]
    fn tensor_forward_pass_equals_inference_kernel() {
        let (device, rng) = (TrainingDevice::cpu(), &mut create_rng(1, 0));
        let network = BearingNetwork { layers: initialise_layers(rng), thresholds: [0.0; THRESHOLD_COUNT] };
        let [full, partial] = [SLOT_COUNT, 2].map(|candidate_count| BearingExample {
            views: (0..candidate_count * VIEW_SIZE).map(|_| rng.random::<u8>()).collect(),
            targets: vec![Target { kind: Kind::Free, severity: 0.0, log_ratio: 0.0 }; candidate_count],
            is_healthy: true,
            has_geometry: false,
        });
        let examples = [&full, &partial];
        let parameters = create_parameters(&device, &network.layers);
        let [logits, _] = evaluate_batch(&device, &parameters, &BearingBatch::new(&device, &examples));
        for (example, logits) in examples.iter().zip(read_values(logits).chunks(SLOT_COUNT)) {
            let views = example.decode_views();
            let expected_logits = network.evaluate_views(&views.chunks(VIEW_SIZE).collect::<Vec<_>>());
            for (actual, expected) in logits.iter().zip(expected_logits) {
                assert!((actual - expected).abs() < 1e-4, "the logit is {actual}, and the kernel's is {expected}");
            }
        }
    }
}
