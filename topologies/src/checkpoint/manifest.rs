//! The keys of a checkpoint's objects, and the pure decisions about its manifest.

use std::collections::{BTreeMap, BTreeSet};

use runout_fleet::{Error, Name, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::schema::{Blob, FORMAT, Manifest, ManifestEnvelope, v1};

pub const MANIFEST_DIRECTORY: &str = "_state/manifests";
pub const DATA_DIRECTORY: &str = "_state/data";
pub const JOURNAL_DIRECTORY: &str = "_state/journal";

pub fn format_manifest_key(number: u64) -> String {
    format!("{MANIFEST_DIRECTORY}/manifest-{number:012}.json")
}

pub fn format_table_key(table: &str, number: u64) -> String {
    format!("{table}/part-{number:012}.parquet")
}

/// The number of the manifest that a key was written for.
pub fn parse_key_number(key: &str) -> Option<u64> {
    key.rsplit('/')
        .next()?
        .split(|character: char| !character.is_ascii_digit())
        .find(|digits| digits.len() == 12)?
        .parse()
        .ok()
}

impl Manifest {
    pub fn encode(&self) -> Vec<u8> {
        let manifest = serde_json::value::to_raw_value(self).expect("plain data");
        serde_json::to_vec(&ManifestEnvelope {
            format: FORMAT,
            checksum: xxh3_64(manifest.get().as_bytes()),
            manifest: &manifest,
        })
        .expect("plain data")
    }

    /// Migrates an older format. `path` is for error messages.
    pub fn decode(bytes: &[u8], path: &str) -> Result<Self> {
        let to_error = |error| Error::damaged(path, error);
        let ManifestEnvelope { format, checksum, manifest } = serde_json::from_slice(bytes).map_err(to_error)?;
        match format {
            _ if checksum != xxh3_64(manifest.get().as_bytes()) && format <= FORMAT => {
                Err(Error::damaged(path, "its checksum is wrong"))
            }
            v1::FORMAT => serde_json::from_str(manifest.get()).map(v1::Manifest::migrate).map_err(to_error),
            FORMAT => serde_json::from_str(manifest.get()).map_err(to_error),
            _ => Err(Error::usage(
                path,
                format!("it has format {format}, and this runout reads up to {FORMAT}; upgrade"),
            )),
        }
    }

    /// Every object that it refers to, except those that are being published.
    pub fn list_blobs(&self) -> impl Iterator<Item = &Blob> {
        [&self.fleet, &self.states, &self.status].into_iter().flatten().chain(self.staged.values().flatten())
    }

    pub fn get_serving_model(&self) -> &Name {
        self.served_models.last().unwrap_or(&self.first_model)
    }

    /// The next manifest, given that this one's table files have been written.
    pub fn create_next(&self) -> Self {
        Self { number: self.number + 1, publishing: BTreeMap::new(), ..self.clone() }
    }

    /// Fixes the names of the table files that the staged rows will become.
    pub fn publish_staged(&mut self) {
        let staged = std::mem::take(&mut self.staged).into_iter();
        self.publishing.extend(staged.map(|(table, blobs)| (format_table_key(&table, self.number), blobs)));
    }

    pub fn count_staged_bytes(&self) -> u64 {
        self.staged.values().flatten().map(|blob| blob.bytes).sum()
    }

    /// The keys that are obsolete once this manifest is committed and its table files are written. Objects
    /// for later manifests may be a newer writer's, and are left alone.
    pub fn find_garbage<'a>(&self, keys: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let own_key = format_manifest_key(self.number);
        let needed: BTreeSet<_> = self.list_blobs().map(|blob| blob.key.as_str()).chain([own_key.as_str()]).collect();
        keys.filter(|key| !needed.contains(key) && parse_key_number(key).is_some_and(|number| number <= self.number))
            .collect()
    }
}
