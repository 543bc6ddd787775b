//! The encoder's architecture, weights and CPU inference kernel, the RUL head, and the stored model format.
//!
//! It takes a [`View`], returns an [`Encoding`], and depends on `runout-fleet` and `runout-factors`. Training is in
//! `runout-training`, so that inference does not need burn.

pub mod bearing_network;
mod conversion;
mod error;
mod files;
mod kernel;
pub mod life;
mod model;
pub mod network;
mod schema;
mod training_options;
mod validation;
pub mod view;

pub use error::{LifeHeadError, ModelError};
pub use model::{Model, ModelCard, Prior};
pub use schema::MODEL_FORMAT;
pub use training_options::{DeviceChoice, Solver};
pub use view::{Encoding, Example, View};
