//! One module for each command, and the private modules that several of them share.

#[cfg(feature = "training")]
pub mod ablate;
pub mod alerts;
pub mod check;
pub mod demo;
pub mod evaluate;
pub mod import;
pub mod init;
#[cfg(feature = "training")]
mod learning;
#[cfg(not(feature = "training"))]
pub mod missing_feature;
pub mod models;
pub mod publish;
pub mod replay;
pub mod serve;
pub mod simulate;
pub mod stream;
mod study;
mod survey;
#[cfg(feature = "training")]
pub mod train;
mod training_options;
mod webhook;
