//! The network architecture, shared by training (burn) and inference (the CPU kernel).

use crate::view::{CONTEXT_SIZE, FACTOR_COUNT, LATENT_COUNT, SERIES_COUNT, SLOT_COUNT};

/// The channels of the causal blocks.
pub const BLOCK_WIDTH: usize = 32;
pub const KERNEL_SIZE: usize = 3;
pub const DILATIONS: [usize; 4] = [1, 2, 4, 8];
pub const HIDDEN_SIZE: usize = 96;
pub const DECODER_WIDTH: usize = 4;
/// The network outputs log latents, because severities span decades. They are clamped to this value.
pub const MAX_LOG_LATENT: f32 = 10.0;

/// A matrix of `inputs` rows and `outputs` columns, and a bias. A convolution's rows are its taps, oldest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Dense {
    /// Whether the layer has these numbers of inputs and outputs, and finite values.
    pub(crate) fn has_valid_shape((layer, (inputs, outputs)): (&Self, &(usize, usize))) -> bool {
        let is_finite = layer.weights.iter().chain(&layer.bias).all(|value| value.is_finite());
        is_finite && layer.bias.len() == *outputs && layer.weights.len() == inputs * outputs
    }

    pub fn count_inputs(&self) -> usize {
        self.weights.len() / self.bias.len().max(1)
    }

    #[inline(always)]
    pub fn apply(&self, input: &[f32]) -> Vec<f32> {
        let mut output = self.bias.clone();
        for (value, row) in input.iter().zip(self.weights.chunks_exact(output.len())) {
            output.iter_mut().zip(row).for_each(|(sum, weight)| *sum += value * weight);
        }
        output
    }
}

/// The network's layers, each as a `T`: shapes, weights or tensors.
#[derive(Clone, Debug, PartialEq)]
pub struct Layers<T> {
    /// Projects each time step's series to the block channels.
    pub stem: T,
    /// Residual dilated causal convolutions, whose output is then averaged over the frame.
    pub blocks: [T; 4],
    /// Maps that average and the context to the hidden layer.
    pub mix: T,
    pub latents: T,
    pub gate: [T; 2],
    /// The decoder, which reconstructs the slots' spectrum from the latents with transposed convolutions.
    pub seed: T,
    pub mirrors: [T; 4],
    pub spectrum: T,
    /// Only a bias: the logarithm of a learned gain on each slot's template.
    pub gains: T,
}

/// The input and output size of each layer.
pub const SHAPES: Layers<(usize, usize)> = Layers {
    stem: (SERIES_COUNT, BLOCK_WIDTH),
    blocks: [(KERNEL_SIZE * BLOCK_WIDTH, BLOCK_WIDTH); 4],
    mix: (BLOCK_WIDTH + CONTEXT_SIZE, HIDDEN_SIZE),
    latents: (HIDDEN_SIZE, LATENT_COUNT),
    gate: [(HIDDEN_SIZE, BLOCK_WIDTH), (BLOCK_WIDTH, FACTOR_COUNT)],
    seed: (LATENT_COUNT, SLOT_COUNT * DECODER_WIDTH),
    mirrors: [(KERNEL_SIZE * DECODER_WIDTH, DECODER_WIDTH); 4],
    spectrum: (DECODER_WIDTH, 1),
    gains: (1, SLOT_COUNT),
};

impl<T> Layers<T> {
    pub fn map<'a, U>(&'a self, mut transform: impl FnMut(&'a T) -> U) -> Layers<U> {
        Layers {
            stem: transform(&self.stem),
            blocks: self.blocks.each_ref().map(&mut transform),
            mix: transform(&self.mix),
            latents: transform(&self.latents),
            gate: self.gate.each_ref().map(&mut transform),
            seed: transform(&self.seed),
            mirrors: self.mirrors.each_ref().map(&mut transform),
            spectrum: transform(&self.spectrum),
            gains: transform(&self.gains),
        }
    }

    /// In the order in which [`Layers::map`] visits them.
    pub fn to_vec(&self) -> Vec<&T> {
        let mut layers = Vec::new();
        self.map(|layer| layers.push(layer));
        layers
    }
}

impl Layers<Dense> {
    pub(crate) fn is_valid(&self) -> bool {
        self.to_vec().into_iter().zip(SHAPES.to_vec()).all(Dense::has_valid_shape)
    }
}
