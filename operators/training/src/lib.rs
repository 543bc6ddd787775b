//! Training: losses, differentiable factors and solvers, and the training loops. No other crate depends on burn.
//!
//! It takes examples and lives, and returns a `runout_model::Model`. On a given device type, the result is
//! deterministic for a seed. The Cargo feature `wgpu` adds training on a GPU.

mod batch;
mod bearing_calibration;
mod bearing_examples;
mod bearing_training;
mod device;
mod error;
mod factor_graph;
mod fine_tuning;
mod fit;
pub mod life;
mod loss;
mod network;
mod optimiser;
mod recipes;
mod scores;
mod simulated;
#[cfg(test)]
mod tests;
mod training_data;

pub use bearing_training::{BearingSettings, train_bearing_network};
pub use device::TrainingDevice;
pub use error::{DeviceError, TrainingError, TuningError};
pub use fine_tuning::FineTuner;
pub use fit::TrainingSettings;
pub use loss::LossWeights;
pub use recipes::{adapt_model, train_from_scratch};
pub use scores::ModelScores;
pub use simulated::simulate_examples;
pub use training_data::AssetTrainingData;

/// Called with the stage name, the completed step count and the total step count.
pub type ProgressCallback<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);
