//! The network that turns the views of one sensor's defect candidates into a logit for each.
//!
//! Dilated convolutions run along each view's slip axis. After pooling, each candidate is mixed with the maximum over
//! its rivals, so that it is judged against the other explanations of the same spectra.

use runout_factors::{Kind, SLIP_COUNT, VIEW_WIDTH};

use crate::network::Dense;

pub const WIDTH: usize = 32;
pub const HIDDEN_WIDTH: usize = 48;
pub const DILATIONS: [usize; 3] = [1, 2, 4];
/// The inputs and outputs of the stem, the three blocks, and the pool, mix, severity and logit layers.
pub const SHAPES: [(usize, usize); 8] = [
    (VIEW_WIDTH, WIDTH),
    (3 * WIDTH, WIDTH),
    (3 * WIDTH, WIDTH),
    (3 * WIDTH, WIDTH),
    (2 * WIDTH, HIDDEN_WIDTH),
    (2 * HIDDEN_WIDTH, HIDDEN_WIDTH),
    (HIDDEN_WIDTH, 1),
    (HIDDEN_WIDTH + 1, 1),
];

#[derive(Clone, Debug, PartialEq)]
pub struct BearingNetwork {
    /// In the order of [`SHAPES`].
    pub layers: Vec<Dense>,
    /// Of the joint score, by [`get_threshold_index`].
    pub thresholds: [f32; THRESHOLD_COUNT],
}

/// Races and rolling elements, the cage, and a free comb without and with described geometry.
pub const THRESHOLD_COUNT: usize = 4;
/// The weight of the physics' log likelihood ratio beside the logit, and the most of it that counts.
const PHYSICS_WEIGHT: f32 = 0.2;
const MAX_PHYSICS_LOG_RATIO: f32 = 30.0;

pub fn get_threshold_index(kind: Kind, has_geometry: bool) -> usize {
    if kind == Kind::Free { 2 + usize::from(has_geometry) } else { usize::from(kind == Kind::Cage) }
}

/// A product of experts: the network and the tempered physics. A searched order inflates a free comb's `log_ratio`.
pub fn compute_joint_score(kind: Kind, logit: f32, log_ratio: f32) -> f32 {
    if kind == Kind::Free { logit } else { logit + PHYSICS_WEIGHT * log_ratio.min(MAX_PHYSICS_LOG_RATIO) }
}

/// The layer's output after ReLU, for the concatenation of `inputs`.
#[inline(always)]
fn apply_layer<const OUTPUTS: usize>(layer: &Dense, inputs: &[&[f32]]) -> [f32; OUTPUTS] {
    let (mut sums, mut rows): ([f32; OUTPUTS], _) =
        (std::array::from_fn(|index| layer.bias[index]), layer.weights.as_chunks::<OUTPUTS>().0.iter());
    for input in inputs {
        for (value, row) in input.iter().zip(&mut rows) {
            sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += value * weight);
        }
    }
    sums.map(|sum| sum.max(0.0))
}

impl BearingNetwork {
    pub(crate) fn is_valid(&self) -> bool {
        let has_shapes =
            self.layers.len() == SHAPES.len() && self.layers.iter().zip(&SHAPES).all(Dense::has_valid_shape);
        has_shapes && self.thresholds.iter().all(|threshold| threshold.is_finite())
    }

    #[inline(always)]
    fn encode_view(&self, view: &[f32]) -> [f32; HIDDEN_WIDTH] {
        let mut hidden = [[0.0; WIDTH]; SLIP_COUNT];
        for (hidden, row) in hidden.iter_mut().zip(view.chunks(VIEW_WIDTH)) {
            *hidden = apply_layer(&self.layers[0], &[row]);
        }
        for (layer, dilation) in self.layers[1..].iter().zip(DILATIONS) {
            let previous = hidden;
            for (index, hidden) in hidden.iter_mut().enumerate() {
                let taps = [index.wrapping_sub(dilation), index, index + dilation]
                    .map(|tap| &previous.get(tap).unwrap_or(&[0.0; WIDTH])[..]);
                hidden.iter_mut().zip(apply_layer::<WIDTH>(layer, &taps)).for_each(|(sum, value)| *sum += value);
            }
        }
        let maximum: [f32; WIDTH] =
            std::array::from_fn(|channel| hidden.iter().fold(0.0, |maximum, row| row[channel].max(maximum)));
        let mean: [f32; WIDTH] =
            std::array::from_fn(|channel| hidden.iter().map(|row| row[channel]).sum::<f32>() / SLIP_COUNT as f32);
        apply_layer(&self.layers[4], &[&maximum, &mean])
    }

    /// Each view's logit of a defect. `views` are all candidates of one sensor.
    pub fn evaluate_views(&self, views: &[&[f32]]) -> Vec<f32> {
        let mut encodings = Vec::with_capacity(views.len());
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || {
                for view in views {
                    encodings.push(self.encode_view(view));
                }
            },
        );
        let logits = encodings.iter().enumerate().map(|(index, own)| {
            let list_rivals = || encodings.iter().enumerate().filter(|(other, _)| *other != index);
            let rivals: [f32; HIDDEN_WIDTH] = std::array::from_fn(|channel| {
                list_rivals().fold(0.0, |maximum, (_, rival)| rival[channel].max(maximum))
            });
            let mut hidden = apply_layer::<HIDDEN_WIDTH>(&self.layers[5], &[own, &rivals]).to_vec();
            let severity = self.layers[6].apply(&hidden)[0];
            hidden.push(severity.max(0.0) + (-severity.abs()).exp().ln_1p());
            self.layers[7].apply(&hidden)[0]
        });
        logits.collect()
    }
}
