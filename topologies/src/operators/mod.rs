//! The timely operators. Each wraps a state machine from a stage crate, and keeps one state per asset.

mod baseline;
mod context;
mod frames;
mod operator;
mod spectra;
mod stage;
#[cfg(test)]
mod tests;

pub use baseline::BaselineOperator;
pub use context::{Sampling, WorkerContext};
pub use frames::FrameOperator;
pub use operator::{Epoch, EpochStream, StreamExt, format_panic};
pub use spectra::SpectrumOperator;
pub use stage::{StageMessage, StageOperator};
