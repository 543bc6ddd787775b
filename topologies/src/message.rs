//! The messages that enter and leave the dataflow, which may cross between processes.

use runout_fleet::{AssetId, JournalAction, JournalEntry, Record, Reject, Time};
use runout_kafka::Positions;
use runout_monitor::FrameOutput;
use runout_storage::archive::SensorRow;
use serde::{Deserialize, Serialize};

use crate::checkpoint::schema::AssetEnvelope;

/// Into the first operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Record(Record),
    Asset(AssetId, Box<AssetRequest>),
    /// For the worker with this index.
    Worker(usize, Box<WorkerRequest>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AssetRequest {
    Restore(AssetEnvelope),
    /// Entries to repeat, and the time of the last alert that was already sent.
    LoadJournal(Vec<JournalEntry>, Option<Time>),
    Submit(JournalAction),
    /// The archive has no more records of this asset.
    Finish,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorkerRequest {
    /// Applies the timeouts of a live stream.
    AdvanceClock,
    Snapshot,
    Forward(Output),
}

/// Out of the last operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Output {
    Frame(Box<FrameOutput>),
    Journal(JournalEntry),
    Reject(Reject),
    Accepted(SensorRow),
    Duplicate,
    State(AssetEnvelope),
    Positions(Positions),
    /// Stored data is unusable, so the run must end.
    Damaged(String),
}

impl Input {
    pub fn submit_action(id: AssetId, action: JournalAction) -> Self {
        Self::Asset(id, Box::new(AssetRequest::Submit(action)))
    }

    pub fn forward_reject(worker_index: usize, reject: Reject) -> Self {
        Self::Worker(worker_index, Box::new(WorkerRequest::Forward(Output::Reject(reject))))
    }

    /// Assets are assigned round-robin in the order of their names, which balances better than a hash.
    pub fn get_routing_key(&self) -> u64 {
        match self {
            Self::Record(record) => record.asset.into(),
            Self::Asset(id, _) => (*id).into(),
            Self::Worker(index, _) => *index as u64,
        }
    }
}

impl Output {
    /// Roughly the memory that it takes until it is committed.
    pub fn estimate_byte_size(&self) -> usize {
        const ROW_BYTES: usize = 160;
        match self {
            Self::Frame(output) => {
                let spectrum_lengths = output.spectra.iter().map(|row| row.spectrum.len() + row.envelope.len());
                let value_count: usize =
                    spectrum_lengths.chain(output.waveforms.iter().map(|row| row.samples.len())).sum();
                ROW_BYTES * (1 + output.attributions.len()) + 4 * value_count
            }
            Self::Reject(reject) => ROW_BYTES + reject.bytes.len(),
            Self::Accepted(row) => ROW_BYTES + 4 * row.count_values(),
            Self::Journal(_) => ROW_BYTES,
            Self::Duplicate | Self::State(_) | Self::Positions(_) | Self::Damaged(_) => 0,
        }
    }
}
