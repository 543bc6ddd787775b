//! The journal of decisions that depend on arrival time, from which a replay reproduces a live run.

use serde::{Deserialize, Serialize};

use crate::{Event, Name, Time};

/// Orders an asset's records by time, then by channel.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RecordSortKey {
    pub time: Time,
    pub channel: Name,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalAction {
    /// `idle_timeout` expired, so the open frames were closed.
    Timeout,
    /// The asset sent nothing for far longer than its longest observed gap.
    Silence,
    /// This record arrived after later records had been released, and was used at this position.
    Late(RecordSortKey),
    /// This record, with this digest, arrived too late for its own channel and was rejected.
    Dropped(RecordSortKey, u64),
    Event(Event),
    /// Frames from here on use this model version.
    Model(Name),
    /// The fleet file changed the machine, so commissioning restarted.
    Reconfigured,
}

/// A row of the `journal` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    pub asset: Name,
    /// Counts this asset's entries from zero.
    pub sequence: u64,
    /// The number of frames that the asset had completed, which is also the index of the first one affected.
    pub frame: u64,
    /// The last record that had been released in order.
    pub after: Option<RecordSortKey>,
    pub what: JournalAction,
}
