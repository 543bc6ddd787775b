//! The dataflow that connects runout's stages, and its checkpoints.
//!
//! [`run_job`] runs a [`Job`] on timely workers and commits its tables. The graph is in `pipeline.rs`. Workers advance
//! through short epochs in lockstep, which bounds the bytes in flight and makes the end of any epoch a consistent cut.
//! All output goes to worker 0, which hands it to the sinks. Training is reached only through [`Tuner`].

mod analysis;
mod checkpoint;
mod cluster;
mod committer;
mod coordinator;
mod handle;
mod job;
mod message;
mod model_manager;
mod operators;
mod pipeline;
mod sinks;
mod sources;
mod startup;
mod supervisor;
mod takeover;
mod worker;

pub use analysis::{ArchiveAnalysis, analyze_archive};
pub use checkpoint::{OutputReader, models};
pub use handle::{FleetStatus, JobHandle, Metrics};
pub use job::{Cluster, Job, JobInput, StreamOptions};
pub use model_manager::{Tuner, Tuning};
pub use runout_views::{FleetViews, Priors};
pub use supervisor::run_job;
