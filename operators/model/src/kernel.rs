//! The encoder on a CPU, with the vector instructions chosen at run time.

use pulp::{Simd, WithSimd};

use crate::network::{BLOCK_WIDTH, DILATIONS, Dense, KERNEL_SIZE, Layers, MAX_LOG_LATENT};
use crate::view::{Encoding, SERIES_COUNT, TIME_STEP_COUNT, View};

/// The zero rows before the first step, which make the convolutions causal.
const PADDING_STEPS: usize = (KERNEL_SIZE - 1) * DILATIONS[DILATIONS.len() - 1];
/// The output tile that is held in registers.
const TILE_ROWS: usize = 4;
const TILE_VECTORS: usize = 2;

/// Adds `max(0, taps · weights + bias)` to each row of `output`. Each tap has `TIME_STEP_COUNT` rows of
/// `input_count` channels.
#[inline(always)]
fn convolve<S: Simd>(simd: S, layer: &Dense, taps: &[&[f32]], input_count: usize, output: &mut [f32]) {
    let (weights, bias) = (S::as_simd_f32s(&layer.weights).0, S::as_simd_f32s(&layer.bias).0);
    let (output, vector_count) = (S::as_mut_simd_f32s(output).0, bias.len());
    for first_row in (0..TIME_STEP_COUNT).step_by(TILE_ROWS) {
        for column in (0..vector_count).step_by(TILE_VECTORS) {
            let mut sums = [[bias[column], bias[column + 1]]; TILE_ROWS];
            for (tap, weights) in taps.iter().zip(weights.chunks_exact(input_count * vector_count)) {
                let rows = &tap[first_row * input_count..][..TILE_ROWS * input_count];
                for (channel, weights) in (0..input_count).zip(weights.chunks_exact(vector_count)) {
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let value = simd.splat_f32s(rows[row * input_count + channel]);
                        sums[0] = simd.mul_add_e_f32s(value, weights[column], sums[0]);
                        sums[1] = simd.mul_add_e_f32s(value, weights[column + 1], sums[1]);
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                for (sum, accumulator) in sums.into_iter().zip(&mut output[(first_row + row) * vector_count + column..])
                {
                    *accumulator = simd.add_f32s(*accumulator, simd.max_f32s(sum, simd.splat_f32s(0.0)));
                }
            }
        }
    }
}

struct Encoder<'a> {
    layers: &'a Layers<Dense>,
    adapter: &'a [f32],
    view: &'a View,
}

impl WithSimd for Encoder<'_> {
    type Output = Encoding;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Encoding {
        let Self { layers, adapter, view } = self;
        let mut state = [0.0; (PADDING_STEPS + TIME_STEP_COUNT) * BLOCK_WIDTH];
        convolve(simd, &layers.stem, &[&view.series], SERIES_COUNT, &mut state[PADDING_STEPS * BLOCK_WIDTH..]);
        for (block, dilation) in layers.blocks.iter().zip(DILATIONS) {
            let previous_state = state;
            let taps: [&[f32]; KERNEL_SIZE] = std::array::from_fn(|tap| {
                &previous_state[(PADDING_STEPS - (KERNEL_SIZE - 1 - tap) * dilation) * BLOCK_WIDTH..]
            });
            convolve(simd, block, &taps, BLOCK_WIDTH, &mut state[PADDING_STEPS * BLOCK_WIDTH..]);
        }
        let mut features = vec![0.0; BLOCK_WIDTH];
        for step in state[PADDING_STEPS * BLOCK_WIDTH..].chunks_exact(BLOCK_WIDTH) {
            features.iter_mut().zip(step).for_each(|(mean, value)| *mean += value / TIME_STEP_COUNT as f32);
        }
        features.extend_from_slice(&view.context);
        let mut hidden = layers.mix.apply(&features);
        hidden.iter_mut().zip(adapter).for_each(|(value, shift)| *value += shift);
        hidden.iter_mut().for_each(|value| *value = value.max(0.0));
        let mut gating = layers.gate[0].apply(&hidden);
        gating.iter_mut().for_each(|value| *value = value.max(0.0));
        let (latents, logits) = (layers.latents.apply(&hidden), layers.gate[1].apply(&gating));
        Encoding {
            latents: std::array::from_fn(|index| latents[index].min(MAX_LOG_LATENT).exp()),
            gates: std::array::from_fn(|index| 1.0 / (1.0 + (-logits[index]).exp())),
        }
    }
}

/// `adapter` shifts the hidden layer for one asset, and may be empty.
pub fn encode(layers: &Layers<Dense>, adapter: &[f32], view: &View) -> Encoding {
    pulp::Arch::new().dispatch(Encoder { layers, adapter, view })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::network::SHAPES;

    #[test]
    fn simd_encoding_matches_scalar_encoding() {
        let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut sample_values = |count: usize| (0..count).map(|_| rng.random_range(-0.15..0.15)).collect::<Vec<f32>>();
        let layers = SHAPES.map(|(input_count, output_count)| Dense {
            weights: sample_values(input_count * output_count),
            bias: sample_values(*output_count),
        });
        let view = View { series: sample_values(TIME_STEP_COUNT * SERIES_COUNT), ..View::default() };
        let scalar = Encoder { layers: &layers, adapter: &[], view: &view }.with_simd(pulp::Scalar::new());
        let vectorised = encode(&layers, &[], &view);
        assert!(
            scalar
                .latents
                .iter()
                .zip(vectorised.latents)
                .all(|(scalar, vectorised)| (scalar - vectorised).abs() < 1e-5)
        );
        assert_ne!(vectorised, encode(&layers, &[], &View::default()));
    }
}
