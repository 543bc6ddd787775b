//! Reads an output, whether or not a run is writing to it.

use std::collections::HashSet;

use runout_fleet::{Error, Event, Fleet, Name, Result};
use runout_storage::Store;
use runout_storage::tables::{self, Table};

use super::manifest::parse_key_number;
use super::schema::Manifest;
use super::{read_blob, read_fleet_status, read_newest_manifest};
use crate::handle::FleetStatus;

/// Events that were recorded through the dashboard. A stream takes them from here.
const EVENT_DIRECTORY: &str = "events";

#[derive(Clone)]
pub struct OutputReader {
    pub store: Store,
}

impl OutputReader {
    pub fn open(location: &str) -> Result<Self> {
        Store::open(location).map(|store| Self { store })
    }

    pub(crate) fn read_manifest(&self) -> Result<Manifest> {
        read_newest_manifest(&self.store)?.ok_or_else(|| {
            Error::Usage(format!(
                "{}: it holds no results; run `runout replay` or `runout stream` first",
                self.store.get_location()
            ))
        })
    }

    /// A writer may remove an object after a manifest that names it has been read, so a failure is tried again.
    fn read_with_retries<T>(&self, read: impl Fn(&Manifest) -> Result<T>) -> Result<T> {
        (0..5).fold(read(&self.read_manifest()?), |result, _| result.or_else(|_| read(&self.read_manifest()?)))
    }

    /// Changes with every checkpoint.
    pub fn read_checkpoint_number(&self) -> Result<u64> {
        Ok(self.read_manifest()?.number)
    }

    pub fn is_stream_output(&self) -> Result<bool> {
        Ok(self.read_manifest()?.replay.is_none())
    }

    pub fn read_fleet(&self) -> Result<Fleet> {
        let text = self.read_with_retries(|manifest| {
            manifest.fleet.as_ref().map(|blob| read_blob(&self.store, blob)).transpose()
        })?;
        Fleet::parse(&String::from_utf8_lossy(&text.unwrap_or_default()))
            .map_err(|error| Error::damaged("the output's copy of the fleet file", error))
    }

    pub fn read_status(&self) -> Result<FleetStatus> {
        self.read_with_retries(|manifest| read_fleet_status(&self.store, manifest))
    }

    /// Each model version in the order in which it began to serve.
    pub fn list_served_models(&self) -> Result<Vec<Name>> {
        let manifest = self.read_manifest()?;
        Ok([manifest.first_model].into_iter().chain(manifest.served_models).collect())
    }

    /// The keys and sizes of a table's files, and of its rows that are only staged so far.
    fn list_files(&self, manifest: &Manifest, table: &str) -> Result<Vec<(String, u64)>> {
        let mut files = self.store.list(table)?;
        files.retain(|(key, _)| {
            key.ends_with(".parquet") && parse_key_number(key).is_some_and(|number| number <= manifest.number)
        });
        let unwritten = manifest
            .publishing
            .iter()
            .filter(|(key, _)| key.starts_with(&format!("{table}/")) && files.iter().all(|file| file.0 != **key));
        let staged: Vec<_> =
            unwritten.flat_map(|(_, blobs)| blobs).chain(manifest.staged.get(table).into_iter().flatten()).collect();
        Ok(files.into_iter().chain(staged.into_iter().map(|blob| (blob.key.clone(), blob.bytes))).collect())
    }

    /// Every committed row of a table, or of one asset in it.
    pub fn read_rows<T: Table>(&self, asset: Option<&str>) -> Result<Vec<T>> {
        self.read_with_retries(|manifest| {
            let parts = self
                .list_files(manifest, T::NAME)?
                .into_iter()
                .map(|(key, size)| tables::read_rows(&self.store, &key, size, asset, usize::MAX));
            Ok(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        })
    }

    pub fn read_first_row<T: Table>(&self) -> Result<Option<T>> {
        self.read_with_retries(|manifest| {
            let mut first_rows = self
                .list_files(manifest, T::NAME)?
                .into_iter()
                .map(|(key, size)| tables::read_rows(&self.store, &key, size, None, 1));
            first_rows.find_map(|rows| rows.map(|mut rows| rows.pop()).transpose()).transpose()
        })
    }

    /// Recording the same event again changes nothing.
    pub fn record_event(&self, event: &Event) -> Result<()> {
        let json = serde_json::to_vec(event).expect("plain data");
        self.store.put(&format!("{EVENT_DIRECTORY}/{:016x}.json", xxhash_rust::xxh3::xxh3_64(&json)), json.into())
    }

    /// The recorded events with their keys, except those in `known_keys`.
    pub fn read_recorded_events(&self, known_keys: &HashSet<String>) -> Result<Vec<(String, Event)>> {
        let mut events = Vec::new();
        for (key, _) in self
            .store
            .list(EVENT_DIRECTORY)?
            .into_iter()
            .filter(|(key, _)| key.ends_with(".json") && !known_keys.contains(key))
        {
            let event = serde_json::from_slice(&self.store.get(&key)?.unwrap_or_default());
            events.push((key.clone(), event.map_err(|error| Error::damaged(self.store.format_path(&key), error))?));
        }
        Ok(events)
    }
}
