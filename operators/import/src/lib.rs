//! Converts recordings and historian exports into sensor rows, and reads the CSV files of labels and maintenance
//! events. A sample rate comes from the file or from an option, and is never guessed.

mod column_roles;
mod delimited_text;
mod formats;
mod job;
mod label_and_event_csv;
mod number_parser;
#[cfg(test)]
mod tests;
mod time_parser;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono_tz::Tz;
use rayon::iter::Either;
use rayon::prelude::*;
use runout_fleet::{Error, Result};
use runout_storage::archive::SensorRow;

use job::ImportJob;
pub use label_and_event_csv::{read_events, read_labels};
pub use number_parser::DecimalMark;
pub use time_parser::DateOrder;

const BATCH_FILES_PER_THREAD: usize = 4;
const MAX_PARALLEL_BATCH_BYTES: u64 = 512 << 20;

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// For files with no asset column.
    pub asset: Option<String>,
    /// Take the asset from the name of each file's directory.
    pub asset_from_directory: bool,
    /// The role or channel name of each column in order, or `old=new` pairs.
    pub columns: Vec<String>,
    pub sample_rate_hz: Option<f64>,
    pub scale: Option<f64>,
    pub rpm: Option<f64>,
    /// Each row is a reading, although the file has no column of dates.
    pub readings: bool,
    pub start: Option<String>,
    /// The time between files, or between rows of readings.
    pub interval: Option<Duration>,
    /// The time within each file's name, in strftime notation.
    pub name_format: Option<String>,
    /// The zone of times without an offset. The default is UTC.
    pub time_zone: Option<Tz>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<DecimalMark>,
}

/// Orders `2.csv` before `10.csv`.
fn compute_natural_sort_key(path: &Path) -> Vec<(usize, Vec<u8>)> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let parts = bytes.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part.to_vec())).collect()
}

/// The files in `paths` and, recursively, the non-hidden files of its directories, in natural sort order.
pub fn list_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let is_visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in walkdir::WalkDir::new(path).follow_links(true).into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|error| Error::Usage(error.to_string()))?;
            files.extend(entry.file_type().is_file().then(|| entry.into_path()));
        }
    }
    files.sort_by_cached_key(|path| compute_natural_sort_key(path));
    files.dedup();
    Ok(files)
}

/// The rows of each of `files`, in order. Files are read in parallel batches.
pub fn import_files<'a>(
    files: &'a [PathBuf],
    options: &'a ImportOptions,
) -> impl Iterator<Item = Result<Vec<SensorRow>>> + 'a {
    let (mut file_counts, thread_count) = (HashMap::<_, u32>::new(), rayon::current_num_threads());
    files.chunks(BATCH_FILES_PER_THREAD * thread_count).flat_map(move |paths| {
        let create_job = |path: &'a PathBuf| {
            let count = file_counts.entry(path.parent().filter(|_| options.asset_from_directory)).or_default();
            ImportJob { path, index: std::mem::replace(count, *count + 1), options }
        };
        let jobs: Vec<_> = paths.iter().map(create_job).collect();
        let bytes: u64 = paths.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum();
        // A large batch is read sequentially, so that only one file is in memory.
        if bytes > MAX_PARALLEL_BATCH_BYTES {
            Either::Left(jobs.into_iter().map(ImportJob::read_rows))
        } else {
            Either::Right(jobs.into_par_iter().map(ImportJob::read_rows).collect::<Vec<_>>().into_iter())
        }
    })
}
