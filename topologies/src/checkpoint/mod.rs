//! An output directory: its checkpoints, and the table files that they lead to.
//!
//! A checkpoint's objects are written first, under unique keys. Creating the next manifest then commits it, and fails
//! if another writer has created it. Table files are written after the manifest that names them, are never replaced,
//! and are written again from the staged rows after a crash.

mod asset_state;
pub mod backup;
pub mod convert;
pub mod journal;
pub mod manifest;
pub mod models;
mod reader;
pub mod schema;
#[cfg(test)]
mod tests;
mod writer;

use std::borrow::Cow;

use bytes::Bytes;
use runout_fleet::{Error, Name, Result};
use runout_storage::Store;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::handle::FleetStatus;
pub use asset_state::AssetState;
use convert::Convert;
use manifest::{DATA_DIRECTORY, MANIFEST_DIRECTORY, format_manifest_key, parse_key_number};
pub use reader::OutputReader;
use schema::{AssetEnvelope, Blob, Manifest, v1};
pub use writer::CheckpointWriter;

pub const TABLES: [&str; 9] =
    ["health", "attributions", "alerts", "rejects", "journal", "spectra", "waveforms", "views", "archive"];

pub fn create_unique_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

/// The highest manifest number that any key under `directory` carries.
fn find_max_number(store: &Store, directory: &str) -> Result<Option<u64>> {
    Ok(store.list(directory)?.iter().filter_map(|(key, _)| parse_key_number(key)).max())
}

/// `None` if the directory holds no results.
pub fn read_newest_manifest(store: &Store) -> Result<Option<Manifest>> {
    // A running writer removes a manifest once it has committed the next.
    for _ in 0..20 {
        let Some(key) = find_max_number(store, MANIFEST_DIRECTORY)?.map(format_manifest_key) else { continue };
        if let Some(bytes) = store.get(&key)? {
            return Manifest::decode(&bytes, &store.format_path(&key)).map(Some);
        }
    }
    for directory in TABLES.into_iter().chain([DATA_DIRECTORY]) {
        let may_be_foreign = directory == DATA_DIRECTORY || directory == "archive";
        if store.list(directory)?.iter().any(|(key, _)| !may_be_foreign || parse_key_number(key) > Some(1)) {
            let cause = "it holds results but no checkpoint, so it is never written to; choose another --out, or restore `_state`";
            return Err(Error::Damaged(format!("{}: {cause}", store.get_location())));
        }
    }
    Ok(None)
}

pub fn read_blob(store: &Store, blob: &Blob) -> Result<Bytes> {
    match store.get(&blob.key)? {
        Some(bytes) if xxh3_64(&bytes) == blob.checksum => Ok(bytes),
        Some(_) => Err(Error::damaged(store.format_path(&blob.key), "its checksum is wrong")),
        None => Err(Error::damaged(store.format_path(&blob.key), "it is missing")),
    }
}

fn read_msgpack<T: DeserializeOwned + Default>(store: &Store, blob: Option<&Blob>) -> Result<T> {
    let Some(blob) = blob else { return Ok(T::default()) };
    rmp_serde::from_slice(&read_blob(store, blob)?).map_err(|error| Error::damaged(store.format_path(&blob.key), error))
}

pub fn encode_msgpack(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("plain data")
}

pub fn read_fleet_status(store: &Store, manifest: &Manifest) -> Result<FleetStatus> {
    let schema::FleetStatus { statuses, views } = read_msgpack(store, manifest.status.as_ref())?;
    Ok(FleetStatus { statuses: statuses.into_owned(), views: views.into_owned() })
}

pub fn encode_fleet_status(FleetStatus { statuses, views }: &FleetStatus) -> Vec<u8> {
    encode_msgpack(&schema::FleetStatus { statuses: Cow::Borrowed(statuses), views: Cow::Borrowed(views) })
}

fn create_envelope(asset: Name, state: &schema::AssetState) -> AssetEnvelope {
    let mut bytes = encode_msgpack(state);
    // The committer keeps every asset's envelope.
    bytes.shrink_to_fit();
    AssetEnvelope { asset, model: state.framer.model.clone(), state: bytes.into() }
}

pub fn encode_asset_state(asset: Name, state: AssetState) -> AssetEnvelope {
    create_envelope(asset, &state.convert())
}

pub fn decode_asset_state(envelope: &AssetEnvelope) -> Result<AssetState> {
    let state = rmp_serde::from_slice::<schema::AssetState>(&envelope.state);
    state
        .map(Convert::convert)
        .map_err(|error| Error::damaged(format!("the stored state of `{}`", envelope.asset), error))
}

/// Migrates an older format.
pub fn read_asset_states(store: &Store, manifest: &Manifest) -> Result<Vec<AssetEnvelope>> {
    let Some(blob) = manifest.states.as_ref().filter(|blob| blob.format == v1::FORMAT) else {
        return read_msgpack(store, manifest.states.as_ref());
    };
    let migrate = |envelope: v1::AssetEnvelope| match envelope.migrate() {
        Ok((asset, state)) => Ok(create_envelope(asset, &state)),
        Err(error) => Err(Error::damaged(store.format_path(&blob.key), error)),
    };
    read_msgpack::<Vec<_>>(store, Some(blob))?.into_iter().map(migrate).collect()
}
