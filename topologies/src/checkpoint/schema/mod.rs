//! The stored form of a checkpoint. These types depend on no algorithm, and a change to one is a change of format.
//!
//! Besides plain data they contain only published types, whose field names the tables, messages and API fix: alerts,
//! health rows, events, journal entries and asset statuses.

mod manifest;
mod state;
pub mod v1;

pub use manifest::*;
pub use state::*;

/// The format that this release writes.
pub const FORMAT: u32 = 2;
