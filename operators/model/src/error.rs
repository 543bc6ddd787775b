//! Errors from loading a model.

use std::path::PathBuf;

use runout_fleet::Name;

use crate::schema::{CARD_FILE, WEIGHTS_FILE};

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("cannot read {file_name}: {cause}")]
    Read { file_name: &'static str, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("{CARD_FILE} is damaged: {0}")]
    InvalidCard(serde_json::Error),
    #[error("it has format {format} and view_version {view_version}, from a newer runout; upgrade")]
    UnsupportedFormat { format: u32, view_version: u32 },
    #[error("{WEIGHTS_FILE} is damaged, or belongs to another card: its hash is {actual}, and the card has {expected}")]
    VersionMismatch { expected: Name, actual: Name },
    #[error("{WEIGHTS_FILE} is damaged: {0}")]
    InvalidWeights(rmp_serde::decode::Error),
    #[error("{WEIGHTS_FILE} is damaged: the encoder has a wrong dimension or a non-finite value")]
    InvalidEncoder,
    #[error("{WEIGHTS_FILE} is damaged: in the life head of machine type {machine_type}, {cause}")]
    InvalidLifeHead { machine_type: Name, cause: LifeHeadError },
    /// Adds the path to any other variant.
    #[error("{} is not a usable model directory: {cause}", .path.display())]
    Directory { path: PathBuf, cause: Box<ModelError> },
}

/// An inconsistency in a life head. `field` is its key in the weights file.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LifeHeadError {
    #[error("`{field}` has length {actual}, expected {expected}")]
    WrongLength { field: &'static str, actual: usize, expected: usize },
    #[error("`{field}` is empty")]
    Empty { field: &'static str },
    #[error("operating condition {index} has the invalid range {min} to {max}")]
    InvalidConditionRange { index: usize, min: f32, max: f32 },
}
