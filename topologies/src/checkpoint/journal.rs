//! Journal entries that must be durable before the next checkpoint, because an alert depends on them.

use runout_fleet::{Error, JournalEntry, Result};
use runout_storage::Store;

use super::create_unique_id;
use super::manifest::JOURNAL_DIRECTORY;

/// Returns the file's key.
pub fn write_journal_file(store: &Store, entries: &[JournalEntry]) -> Result<String> {
    let key = format!("{JOURNAL_DIRECTORY}/{}.json", create_unique_id());
    store.put(&key, serde_json::to_vec(entries).expect("plain data").into()).map(|()| key)
}

/// The keys of all journal files, and their entries.
pub fn read_journal_files(store: &Store) -> Result<(Vec<String>, Vec<JournalEntry>)> {
    let keys = store.list(JOURNAL_DIRECTORY)?.into_iter().map(|(key, _)| key);
    let (keys, mut entries): (Vec<_>, _) = (keys.filter(|key| key.ends_with(".json")).collect(), Vec::new());
    for key in &keys {
        // A fenced writer may delete a file that its last checkpoint covers.
        if let Some(bytes) = store.get(key)? {
            entries.extend(
                serde_json::from_slice::<Vec<_>>(&bytes)
                    .map_err(|error| Error::damaged(store.format_path(key), error))?,
            );
        }
    }
    Ok((keys, entries))
}
