//! Format 2 of the manifest, which is JSON.

use std::collections::BTreeMap;

use runout_fleet::{Alert, Name, Time};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The manifest file, in every format.
#[derive(Serialize, Deserialize)]
pub struct ManifestEnvelope<'a> {
    pub format: u32,
    pub checksum: u64,
    #[serde(borrow)]
    pub manifest: &'a RawValue,
}

/// An object that a manifest refers to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    pub key: String,
    pub bytes: u64,
    pub checksum: u64,
    /// Of the release that wrote it. A manifest may refer to older objects.
    #[serde(default = "super::v1::get_format")]
    pub format: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplayState {
    pub fingerprint: u64,
    pub finished: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub offset: Option<i64>,
    pub leader_epoch: Option<i32>,
    /// The Kafka cluster id and topic id.
    pub log_id: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AlertTopicState {
    pub topic: String,
    /// The alerts that were sent after this checkpoint lie at or beyond these offsets.
    pub offsets: BTreeMap<i32, i64>,
    pub log_id: Option<Name>,
    /// The episodes that were open on going live may not all have been sent.
    pub announce: bool,
    /// By id, the asset and time of each alert that an earlier run sent and that no run has computed again.
    pub ahead: BTreeMap<Name, (Name, Time)>,
    /// Alerts from before this checkpoint whose delivery is not confirmed.
    #[serde(default)]
    pub unsent: Vec<Alert>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub number: u64,
    /// Identifies the output permanently, also to Kafka.
    pub output_id: String,
    /// Identifies the run that wrote it, so that no two manifests are equal.
    pub writer_id: String,
    /// `None` once a stream continues the output.
    pub replay: Option<ReplayState>,
    /// By `topic/partition`, or by an archive's asset.
    pub positions: BTreeMap<Name, Position>,
    /// The last stream's topics. One of their partitions with no position has appeared since it started.
    pub subscribed_topics: Vec<String>,
    pub fleet: Option<Blob>,
    /// A list of [`super::AssetEnvelope`].
    pub states: Option<Blob>,
    /// A [`super::FleetStatus`].
    pub status: Option<Blob>,
    pub view_revision: u64,
    /// By table: rows that are committed, but in no table file yet.
    pub staged: BTreeMap<String, Vec<Blob>>,
    /// By the key of the table file that they must become.
    pub publishing: BTreeMap<String, Vec<Blob>>,
    pub alert_topic: Option<AlertTopicState>,
    /// The model that the output began with, the one last requested, and each one that has served, in order.
    pub first_model: Name,
    pub requested_model: Name,
    pub is_built_in_requested: bool,
    pub served_models: Vec<Name>,
}
