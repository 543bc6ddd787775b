//! The encoder's input and output for one sensor in one frame. All inputs are machine-independent: ratios to the noise
//! floor and to the baseline, at the orders given by the machine's geometry.

use std::ops::Range;

use runout_fleet::{Mechanism, Name, Time};
use serde::{Deserialize, Serialize};

/// Incremented whenever the meaning of an input changes. A model accepts only the version that it was trained on.
pub const VIEW_VERSION: u32 = 1;
/// Time steps per frame.
pub const TIME_STEP_COUNT: usize = 32;
/// Spectral lines tracked through the time steps.
pub const SERIES_COUNT: usize = 16;
/// Inputs that are constant over the frame.
pub const CONTEXT_SIZE: usize = 122;
/// Spectral lines whose amplitudes the factors predict.
pub const SLOT_COUNT: usize = 40;
pub const FACTOR_COUNT: usize = FACTORS.len();
/// A severity for each factor, then the load and the speed's deviation.
pub const LATENT_COUNT: usize = FACTOR_COUNT + 2;
pub const LOAD_LATENT_INDEX: usize = FACTOR_COUNT;
/// Fraction of a bearing factor's strength that is added to the thermal factor.
pub const BEARING_HEAT_FRACTION: f32 = 0.05;

/// One fault mechanism in the factor graph.
#[derive(Clone, Debug)]
pub struct Factor {
    pub mechanism: Mechanism,
    pub latent_name: &'static str,
    /// Indices into [`View::observed`] and [`View::template`].
    pub slots: Range<usize>,
}

pub const FACTORS: [Factor; 12] = [
    Factor { mechanism: Mechanism::Imbalance, latent_name: "eccentricity", slots: 0..1 },
    Factor { mechanism: Mechanism::Misalignment, latent_name: "misalignment", slots: 1..2 },
    Factor { mechanism: Mechanism::Looseness, latent_name: "clearance", slots: 2..4 },
    Factor { mechanism: Mechanism::Gear, latent_name: "mesh variation", slots: 4..7 },
    Factor { mechanism: Mechanism::Belt, latent_name: "belt wear", slots: 7..8 },
    Factor { mechanism: Mechanism::VanePass, latent_name: "vane pulsation", slots: 8..9 },
    Factor { mechanism: Mechanism::Electrical, latent_name: "field asymmetry", slots: 9..11 },
    Factor { mechanism: Mechanism::Thermal, latent_name: "friction", slots: 11..12 },
    Factor { mechanism: Mechanism::OuterRace, latent_name: "outer race severity", slots: 12..19 },
    Factor { mechanism: Mechanism::InnerRace, latent_name: "inner race severity", slots: 19..26 },
    Factor { mechanism: Mechanism::RollingElement, latent_name: "element severity", slots: 26..33 },
    Factor { mechanism: Mechanism::Cage, latent_name: "cage severity", slots: 33..40 },
];

pub fn find_factor_index(mechanism: Mechanism) -> Option<usize> {
    FACTORS.iter().position(|factor| factor.mechanism == mechanism)
}

/// The encoder's input. It is serialised only between workers, and never stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// [`TIME_STEP_COUNT`] rows of [`SERIES_COUNT`] values.
    pub series: Vec<f32>,
    pub context: Vec<f32>,
    /// Each slot's amplitude in excess of a healthy machine's.
    pub observed: Vec<f32>,
    /// Each slot's amplitude at a severity of 1, or zero if the slot is not observable in this frame.
    pub template: Vec<f32>,
    /// The load relative to the baseline load, and the speed deviation.
    pub operating: [f32; 2],
    /// The rotor's natural frequency as an order, and its damping ratio.
    pub support: [f32; 2],
    /// The physical evidence for each factor, where 1 is the threshold.
    pub scores: [Option<f32>; FACTOR_COUNT],
}

impl Default for View {
    fn default() -> Self {
        let [series, context, observed, template] =
            [TIME_STEP_COUNT * SERIES_COUNT, CONTEXT_SIZE, SLOT_COUNT, SLOT_COUNT].map(|length| vec![0.0; length]);
        Self {
            series,
            context,
            observed,
            template,
            operating: [1.0, 0.0],
            support: [6.0, 0.1],
            scores: [None; FACTOR_COUNT],
        }
    }
}

/// A view with its labels, for training.
#[derive(Clone, Debug)]
pub struct Example {
    pub asset: Name,
    pub time: Time,
    pub view: View,
    /// Whether each factor's fault is present, where that is known.
    pub faults: [Option<bool>; FACTOR_COUNT],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub latents: [f32; LATENT_COUNT],
    pub gates: [f32; FACTOR_COUNT],
}

impl Encoding {
    /// The amplitude that `factor` predicts for a slot whose template is 1. The gate scales the prediction and not the
    /// residual, so that a closed gate leaves real evidence unexplained.
    pub fn compute_strength(&self, factor: usize) -> f32 {
        let gated_latent = self.gates[factor] * self.latents[factor];
        if FACTORS[factor].mechanism != Mechanism::Thermal {
            return gated_latent;
        }
        let bearing_factors = (0..FACTOR_COUNT).filter(|other| FACTORS[*other].mechanism.is_bearing());
        (gated_latent + BEARING_HEAT_FRACTION * bearing_factors.map(|other| self.compute_strength(other)).sum::<f32>())
            * self.latents[LOAD_LATENT_INDEX]
    }

    /// The mean squared log-amplitude error over the observable slots of `factor`. `gains` are per-slot log gains.
    pub fn compute_misfit(&self, view: &View, gains: &[f32], factor: usize) -> Option<f32> {
        let slots = FACTORS[factor].slots.clone().filter(|slot| view.template[*slot] > 0.0);
        let factor_strength = self.compute_strength(factor);
        let compute_error = |slot: usize| {
            view.observed[slot].ln_1p() - (factor_strength * view.template[slot] * gains[slot].exp()).ln_1p()
        };
        let (sum, count) =
            slots.fold((0.0, 0.0), |(sum, count), slot| (sum + compute_error(slot).powi(2), count + 1.0));
        (count > 0.0).then(|| sum / count)
    }
}
