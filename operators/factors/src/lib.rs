//! Joint inference of a shaft's speed and its bearings' defects, from one sensor's accumulated spectra.
//!
//! Spectra lie on a logarithmic order axis, where a speed error is an index shift. Channel 0 is the plain spectrum, and
//! the others are envelope spectra. A *ratio* is power over the local noise floor, and a *level* is ln(1 + ratio).
//! Factors compete for lines: shaft harmonics and the baseline first, and then the defect families, strongest first.
//! The result for each family is a view, from which the network in `runout-model` computes a probability.

mod axis;
mod families;
mod measurement;
mod residual;
mod speed;
#[cfg(test)]
mod tests;
mod tracker;
mod view;

pub use axis::{CELL_STEP, MAX_ORDER, MODEL_DEVIATION, NOISE_DEVIATION};
pub use families::{Candidate, Kind, MIN_BEARING_ORDER, SLIP_COUNT, get_slip_factor};
pub use measurement::{MIN_REVOLUTIONS, OrderSpectra, find_ramp};
pub use residual::Fit;
pub use speed::SpeedPrior;
pub use tracker::{Accumulator, Explanation, Tracker};
pub use view::{LINE_COUNT, VIEW_WIDTH};
