//! A deterministic, seeded simulator of rotating machines for training, tests and the demo. Each mechanism's excitation
//! comes from its file in `runout_physics::mechanisms`.

mod bearing_machine;
mod impact_source;
mod motion;
mod rig;
mod scenario;
mod vibration;

pub use bearing_machine::{BearingGeometry, BearingMachine};
use rand::RngExt;
pub use rig::{Fault, OperatingPoint, Rig, Variety};
pub use scenario::{Growth, Scenario, SensorFault, SimulatedAsset};

/// A random number generator whose output is stable across releases of `rand`.
pub type SimulationRng = rand::rngs::Xoshiro256PlusPlus;

/// Creates an independent generator for each `stream` of a `seed`.
pub fn create_rng(seed: u64, stream: u64) -> SimulationRng {
    rand::SeedableRng::seed_from_u64(
        seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ stream.wrapping_mul(0xd6e8_feb8_6659_fd93),
    )
}

/// Samples a log-uniform value from `low` to `high`.
pub fn sample_log_uniform(rng: &mut SimulationRng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.random())
}

/// Samples a value with mean 0 and standard deviation 1.
fn sample_normal(rng: &mut SimulationRng) -> f64 {
    rng.sample(rand_distr::StandardNormal)
}

/// Samples a log-normal factor with median 1, whose logarithm has `standard_deviation`.
fn sample_log_normal(rng: &mut SimulationRng, standard_deviation: f64) -> f64 {
    (standard_deviation * sample_normal(rng)).exp()
}
