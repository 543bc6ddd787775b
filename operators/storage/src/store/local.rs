//! Atomic writes to a local directory. They need no hard links, and leave no temporary file beside a finished one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use runout_fleet::{Error, Result};

use super::{Backend, Store};

/// Parquet readers skip names that start with an underscore.
const STAGING_DIRECTORY: &str = "_staging";
/// A younger staged file may belong to a write in progress.
const STAGED_FILE_LIFETIME: Duration = Duration::from_secs(600);

fn sync_directory(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn create_directories(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    create_directories(parent)?;
    fs::create_dir_all(path)?;
    sync_directory(parent)
}

fn write_file(root: &Path, key: &str, bytes: &[u8], overwrite: bool) -> io::Result<bool> {
    let (path, staging) = (root.join(key), root.join(STAGING_DIRECTORY));
    let directory = path.parent().unwrap_or(root);
    // A key in the root has no table directory to keep clean, and its directory may be the user's own.
    let staging = if directory == root { directory } else { &staging };
    create_directories(staging)?;
    create_directories(directory)?;
    let mut file = tempfile::Builder::new().make_in(staging, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match if overwrite { file.persist(&path) } else { file.persist_noclobber(&path) } {
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        result => result.map_err(io::Error::from).and_then(|_| sync_directory(directory)).map(|()| true),
    }
}

impl Store {
    /// Returns false if the file exists and `overwrite` is not set.
    pub(super) fn put_file(&self, root: &Path, key: &str, bytes: &[u8], overwrite: bool) -> Result<bool> {
        write_file(root, key, bytes, overwrite).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                Error::usage(self.format_path(key), error)
            }
            _ => Error::unavailable(self.format_path(key), error),
        })
    }

    /// Deletes what interrupted writes left: staged files, and the `NAME#N` files of format 1 in `directories`.
    pub fn remove_temporary_files(&self, directories: &[&str]) -> Result<()> {
        let Backend::Local(root) = &self.backend else { return Ok(()) };
        let list_entries = |directory: &str| fs::read_dir(root.join(directory)).into_iter().flatten().flatten();
        let is_expired = |entry: &fs::DirEntry| {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STAGED_FILE_LIFETIME))
        };
        let has_upload_suffix = |entry: &fs::DirEntry| {
            entry
                .file_name()
                .to_string_lossy()
                .rsplit_once('#')
                .is_some_and(|(_, number)| number.parse::<u32>().is_ok())
        };
        let uploads = directories.iter().flat_map(|directory| list_entries(directory)).filter(has_upload_suffix);
        for entry in list_entries(STAGING_DIRECTORY).filter(is_expired).chain(uploads) {
            fs::remove_file(entry.path()).map_err(|error| Error::unavailable(entry.path().display(), error))?;
        }
        Ok(())
    }
}
