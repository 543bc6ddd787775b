//! Parquet archives of sensor rows, the output tables, and the object store (a local directory or S3) that holds them.
//!
//! It converts between stored files and records or rows, and depends only on `runout-fleet`. No other crate uses
//! `object_store`.

pub mod archive;
pub mod batch;
mod store;
pub mod tables;

pub use batch::ColumnNames;
pub use store::{Store, is_remote_location};
