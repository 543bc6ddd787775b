//! Where the dashboard's data comes from.

use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::State;
use runout_fleet::{Fleet, Result};
use runout_topologies::{FleetStatus, JobHandle, OutputReader};

pub struct DashboardState {
    pub output_location: String,
    /// The job that writes the output, if it runs in this process.
    pub running_job: Option<(Arc<JobHandle>, Arc<Fleet>)>,
    /// Otherwise the last checkpoint read, with its number.
    pub cached_checkpoint: Mutex<Option<(u64, Arc<Fleet>, FleetStatus)>>,
}

pub type SharedState = State<Arc<DashboardState>>;

impl DashboardState {
    pub fn open_output(&self) -> Result<OutputReader> {
        OutputReader::open(&self.output_location)
    }

    pub fn read_status<T>(&self, read: impl FnOnce(&Arc<Fleet>, &FleetStatus) -> T) -> Result<T> {
        if let Some((handle, fleet)) = &self.running_job {
            return Ok(read(fleet, &handle.read_status()));
        }
        let (output, mut cache) =
            (self.open_output()?, self.cached_checkpoint.lock().unwrap_or_else(PoisonError::into_inner));
        let number = output.read_checkpoint_number()?;
        let (_, fleet, status) = match &mut *cache {
            Some(checkpoint) if checkpoint.0 == number => checkpoint,
            stale => stale.insert((number, Arc::new(output.read_fleet()?), output.read_status()?)),
        };
        Ok(read(fleet, status))
    }
}
