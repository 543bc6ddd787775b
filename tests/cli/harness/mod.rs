//! Runs the binary on small simulated fleets, and compares its outputs.

mod directory;
mod http;
mod inputs;
mod kafka;
mod process;
mod tables;

pub use directory::*;
pub use http::*;
pub use inputs::*;
pub use kafka::*;
pub use process::*;
pub use tables::*;
