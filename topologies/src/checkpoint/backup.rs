//! A second copy of a checkpoint, from which a run resumes if the newest one is damaged.
//!
//! A backup is made at each start and after each publication of table files, and is deleted before the next. So no
//! table file is newer than a backup, and resuming from it is the same as resuming after a crash.

use runout_fleet::{JournalEntry, Result};
use runout_storage::{Store, tables};

use super::journal::write_journal_file;
use super::manifest::{DATA_DIRECTORY, MANIFEST_DIRECTORY, parse_key_number};
use super::schema::{Blob, Manifest};
use super::{CheckpointWriter, TABLES, find_max_number};

const BACKUP_DIRECTORY: &str = "_state/backup";

fn format_backup_key(number: u64, name: &str) -> String {
    format!("{BACKUP_DIRECTORY}/{number:012}-{name}")
}

fn list_copies(manifest: &Manifest) -> impl Iterator<Item = (&Blob, String)> {
    manifest
        .list_blobs()
        .enumerate()
        .map(|(index, blob)| (blob, format_backup_key(manifest.number, &index.to_string())))
}

/// Replaces the older backups with one of `manifest`, which must be the newest committed one.
pub fn write_backup(store: &Store, manifest: &Manifest) -> Result<()> {
    list_copies(manifest).try_for_each(|(blob, key)| store.copy(&blob.key, &key))?;
    store.put(&format_backup_key(manifest.number, "manifest.json"), manifest.encode().into())?;
    delete_backups(store, manifest.number)
}

/// Deletes the backups of the manifests before `number`, each one's manifest first.
pub fn delete_backups(store: &Store, number: u64) -> Result<()> {
    let keys = store.list(BACKUP_DIRECTORY)?.into_iter().rev().map(|(key, _)| key);
    keys.filter(|key| parse_key_number(key) < Some(number)).try_for_each(|key| store.delete(&key))
}

/// Commits the backup as the newest checkpoint. Returns false if there is no usable one.
pub fn restore_backup(store: &Store) -> Result<bool> {
    let Some((key, _)) = store.list(BACKUP_DIRECTORY)?.into_iter().rfind(|(key, _)| key.ends_with(".json")) else {
        return Ok(false);
    };
    let backup = Manifest::decode(&store.get(&key)?.unwrap_or_default(), &store.format_path(&key))?;
    for table in TABLES {
        if find_max_number(store, table)? > Some(backup.number) {
            return Ok(false);
        }
    }
    // Alerts that were sent since depend on these entries.
    let mut entries = Vec::<JournalEntry>::new();
    for (key, size) in store.list(DATA_DIRECTORY)? {
        if key.ends_with("-journal") && parse_key_number(&key) > Some(backup.number) {
            match tables::read_rows(store, &key, size, None, usize::MAX) {
                Ok(rows) => entries.extend(rows),
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) => tracing::error!("alerts may be repeated with other ids: {error}"),
            }
        }
    }
    write_journal_file(store, &entries)?;
    list_copies(&backup).try_for_each(|(blob, key)| store.copy(&key, &blob.key))?;
    let newest_number = find_max_number(store, MANIFEST_DIRECTORY)?.max(find_max_number(store, DATA_DIRECTORY)?);
    let number = newest_number.unwrap_or(0).max(backup.number) + 1;
    CheckpointWriter::new(store.clone(), Manifest::default()).commit(Manifest { number, ..backup }).map(|()| true)
}
