//! The network of `runout_model::network`, on tensors. Channels come last, so that every layer is a matrix product.

use burn::tensor::Tensor;
use burn::tensor::activation::{relu, sigmoid};
use rand::RngExt;
use runout_model::network::{
    BLOCK_WIDTH, DECODER_WIDTH, DILATIONS, Dense, KERNEL_SIZE, Layers, MAX_LOG_LATENT, SHAPES,
};
use runout_model::view::{SLOT_COUNT, TIME_STEP_COUNT};
use runout_simulator::SimulationRng;

use crate::TrainingDevice;
use crate::batch::Batch;
use crate::device::read_values;

/// Weights, and a bias of one row.
pub type Layer = (Tensor<2>, Tensor<2>);

pub struct Network {
    pub layers: Layers<Layer>,
    /// One row per asset. Row 0 is unused.
    pub adapters: Tensor<2>,
}

pub struct EncodedBatch {
    pub latents: Tensor<2>,
    pub logits: Tensor<2>,
    pub gates: Tensor<2>,
}

pub fn initialise_layers(rng: &mut SimulationRng) -> Layers<Dense> {
    SHAPES.map(|&(input_count, output_count)| {
        let scale = (1.0 / input_count as f32).sqrt();
        Dense {
            weights: (0..input_count * output_count).map(|_| scale * rng.random_range(-1.0..1.0)).collect(),
            bias: vec![0.0; output_count],
        }
    })
}

/// Each layer's weights and then its bias, and the adapters last.
pub fn create_parameters(device: &TrainingDevice, layers: &Layers<Dense>, adapters: &[Vec<f32>]) -> Vec<Tensor<2>> {
    let create_layer_tensors = |layer: &Dense| {
        let output_count = layer.bias.len();
        [
            device.create_tensor(layer.weights.clone(), [layer.count_inputs(), output_count]),
            device.create_tensor(layer.bias.clone(), [1, output_count]),
        ]
    };
    layers
        .to_vec()
        .into_iter()
        .flat_map(create_layer_tensors)
        .chain([device.create_tensor(adapters.concat(), [adapters.len(), adapters[0].len()])])
        .collect()
}

fn apply_dense((weights, bias): &Layer, input: Tensor<2>) -> Tensor<2> {
    input.matmul(weights.clone()) + bias.clone()
}

/// A residual block over `[batch_size, steps, channels]`. A transposed convolution of stride 1 is the same operation
/// with anti-causal taps.
fn apply_block(layer: &Layer, state: Tensor<3>, dilation: usize, transposed: bool) -> Tensor<3> {
    let ([batch_size, steps, channels], padding) = (state.dims(), (KERNEL_SIZE - 1) * dilation);
    let zeros = Tensor::zeros([batch_size, padding, channels], &state.device());
    let padded = Tensor::cat(if transposed { vec![state.clone(), zeros] } else { vec![zeros, state.clone()] }, 1);
    let taps = Tensor::cat((0..KERNEL_SIZE).map(|tap| padded.clone().narrow(1, tap * dilation, steps)).collect(), 2);
    state
        + relu(apply_dense(layer, taps.reshape([batch_size * steps, KERNEL_SIZE * channels])))
            .reshape([batch_size, steps, channels])
}

impl Network {
    pub fn from_parameters(parameters: &[Tensor<2>]) -> Self {
        let mut index = 0;
        let layers = SHAPES.map(|_| {
            index += 2;
            (parameters[index - 2].clone(), parameters[index - 1].clone())
        });
        Self { layers, adapters: parameters[index].clone() }
    }

    pub fn read_weights(&self) -> (Layers<Dense>, Vec<Vec<f32>>) {
        let layers = self
            .layers
            .map(|(weights, bias)| Dense { weights: read_values(weights.clone()), bias: read_values(bias.clone()) });
        (layers, read_values(self.adapters.clone()).chunks(self.adapters.dims()[1]).map(<[f32]>::to_vec).collect())
    }

    pub fn encode(&self, batch: &Batch) -> EncodedBatch {
        let (layers, [batch_size, _, series]) = (&self.layers, batch.series.dims());
        let stem =
            relu(apply_dense(&layers.stem, batch.series.clone().reshape([batch_size * TIME_STEP_COUNT, series])))
                .reshape([batch_size, TIME_STEP_COUNT, BLOCK_WIDTH]);
        let state = layers
            .blocks
            .iter()
            .zip(DILATIONS)
            .fold(stem, |state, (layer, dilation)| apply_block(layer, state, dilation, false));
        let features =
            Tensor::cat(vec![state.mean_dim(1).reshape([batch_size, BLOCK_WIDTH]), batch.context.clone()], 1);
        let has_adapter = batch.adapters.clone().float().clamp_max(1.0).reshape([batch_size, 1]);
        let hidden = relu(
            apply_dense(&layers.mix, features) + self.adapters.clone().select(0, batch.adapters.clone()) * has_adapter,
        );
        let logits = apply_dense(&layers.gate[1], relu(apply_dense(&layers.gate[0], hidden.clone())));
        EncodedBatch {
            latents: apply_dense(&layers.latents, hidden).clamp_max(MAX_LOG_LATENT).exp(),
            gates: sigmoid(logits.clone()),
            logits,
        }
    }

    /// Reconstructs the slots' spectrum, on the scale of `Batch::observed`. The latents hold no phase information.
    pub fn decode(&self, latents: Tensor<2>) -> Tensor<2> {
        let (layers, batch_size) = (&self.layers, latents.dims()[0]);
        let seed = apply_dense(&layers.seed, latents.log1p()).reshape([batch_size, SLOT_COUNT, DECODER_WIDTH]);
        let state = layers
            .mirrors
            .iter()
            .zip(DILATIONS.into_iter().rev())
            .fold(seed, |state, (layer, dilation)| apply_block(layer, state, dilation, true));
        apply_dense(&layers.spectrum, state.reshape([batch_size * SLOT_COUNT, DECODER_WIDTH]))
            .reshape([batch_size, SLOT_COUNT])
    }
}
