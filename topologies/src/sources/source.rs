//! The interface of every source.

use std::time::Duration;

use runout_fleet::Result;
use runout_kafka::{Positions, SourceProgress};

use crate::message::Input;

/// A worker's index, and the number of workers.
pub type Shard = (usize, usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadStatus {
    Active,
    /// Nothing arrived within the timeout.
    Idle,
    Exhausted,
}

pub trait Source {
    /// Reads a small batch, and waits for input for at most `timeout`.
    fn read_inputs(&mut self, timeout: Duration, inputs: &mut Vec<Input>) -> Result<ReadStatus>;

    /// Where a run resumes after everything that has been read so far.
    fn get_positions(&mut self) -> Positions;

    /// `None` if its records do not arrive live.
    fn compute_progress(&mut self) -> Option<SourceProgress> {
        None
    }
}
