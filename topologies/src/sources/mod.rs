//! A worker's share of the input.

mod archive;
mod kafka;
mod source;

use std::sync::Arc;

use runout_fleet::Result;
use runout_kafka::Positions;

use crate::handle::JobHandle;
use crate::job::{Job, JobInput};
pub use archive::ArchiveSource;
pub use source::{ReadStatus, Shard, Source};

pub fn open_source(job: &Job, handle: &Arc<JobHandle>, shard: Shard, positions: Positions) -> Result<Box<dyn Source>> {
    Ok(match &job.input {
        JobInput::Archive { archive, .. } => {
            Box::new(ArchiveSource::new(archive, &job.fleet, handle, shard, &positions))
        }
        JobInput::Kafka(options) => Box::new(kafka::StreamSource::open(options, &job.fleet, handle, shard, positions)?),
    })
}
