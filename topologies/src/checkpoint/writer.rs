//! The commit protocol.

use bytes::Bytes;
use runout_fleet::{Error, Result};
use runout_storage::{Store, tables};
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::{DATA_DIRECTORY, MANIFEST_DIRECTORY, format_manifest_key, parse_key_number};
use super::schema::{Blob, FORMAT, Manifest};
use super::{backup, create_unique_id, read_blob, read_newest_manifest};

/// The one run that may write to an output.
pub struct CheckpointWriter {
    pub store: Store,
    /// The last one committed.
    pub manifest: Manifest,
    pub id: String,
}

impl CheckpointWriter {
    /// Prepares to continue from `manifest`. Its first commit fences any other writer.
    pub fn new(store: Store, manifest: Manifest) -> Self {
        Self { store, manifest, id: create_unique_id() }
    }

    /// Writes an object for the next manifest.
    pub fn stage_blob(&self, name: &str, bytes: Bytes) -> Result<Blob> {
        let key = format!("{DATA_DIRECTORY}/{:012}-{}-{name}", self.manifest.number + 1, self.id);
        let blob = Blob { bytes: bytes.len() as u64, checksum: xxh3_64(&bytes), key, format: FORMAT };
        self.store.put(&blob.key, bytes).map(|()| blob)
    }

    /// Commits `next`, writes its table files, and deletes the objects that it makes obsolete. It is idempotent.
    pub fn commit(&mut self, next: Manifest) -> Result<()> {
        let next = Manifest { writer_id: self.id.clone(), ..next };
        let (key, bytes) = (format_manifest_key(next.number), Bytes::from(next.encode()));
        // If a response was lost, the existing manifest may be this one.
        let is_created = self.store.put_exclusive(&key, bytes.clone())? || self.store.get(&key)? == Some(bytes);
        // Old manifests are deleted, so a writer that was suspended for long could create one of those again.
        let manifests = self.store.list(MANIFEST_DIRECTORY)?;
        let has_successor = manifests.iter().any(|(other, _)| parse_key_number(other) > Some(next.number));
        if !is_created
            || (has_successor && read_newest_manifest(&self.store)?.is_none_or(|newest| newest.writer_id != self.id))
        {
            return Err(Error::Fenced(self.store.get_location().to_owned()));
        }
        if !next.publishing.is_empty() {
            // This is recorded before the staged rows are deleted, so that users may then move or delete table files.
            self.write_table_files(&next)?;
            return self.commit(next.create_next());
        }
        let data = self.store.list(DATA_DIRECTORY)?;
        for key in next.find_garbage(manifests.iter().chain(&data).map(|(key, _)| key.as_str())) {
            self.store.delete(key)?;
        }
        self.manifest = next;
        Ok(())
    }

    fn write_table_files(&self, manifest: &Manifest) -> Result<()> {
        let mut files = Vec::new();
        for (key, blobs) in &manifest.publishing {
            if !self.store.exists(key)? {
                files.push((key, blobs.iter().map(|blob| read_blob(&self.store, blob)).collect::<Result<Vec<_>>>()?));
            }
        }
        // A run from an earlier checkpoint would write these rows again.
        backup::delete_backups(&self.store, manifest.number)?;
        for (key, parts) in files {
            let bytes = tables::concatenate_files(parts)
                .map_err(|error| Error::damaged(format!("the rows staged for {key}"), error))?;
            self.store.put_if_absent(key, bytes)?;
        }
        Ok(())
    }
}
