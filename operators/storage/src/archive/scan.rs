//! Lists an archive's files, and scans their key columns to determine which assets are in time order.

use std::collections::HashMap;
use std::path::Path;

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::reader::ChunkReader;
use runout_fleet::{Error, Result};
use xxhash_rust::xxh3::Xxh3;

use super::{Archive, ArchiveFile, AssetSegment, NameInterner};
use crate::batch::{BatchColumns, KEY_COLUMNS};
use crate::store::is_remote_location;
use crate::{ColumnNames, Store};

/// Each partly read asset buffers its newest waveforms, so an archive that interleaves more assets is sorted.
const MAX_INTERLEAVED_ASSETS: i64 = 512;
/// The fingerprint hashes this many trailing bytes (the footer, with sizes and statistics) instead of the samples.
const FOOTER_HASH_BYTES: u64 = 1 << 14;

fn is_parquet(key: &str) -> bool {
    let extension = Path::new(key).extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    ["parquet", "parq", "pq"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Spark and similar tools store metadata under names that start with `.` or `_`.
fn is_hidden(key: &str) -> bool {
    key.split('/').any(|part| part.starts_with('.') || (part.starts_with('_') && !part.contains('=')))
}

fn list_parquet_files(location: &str) -> Result<(Store, Vec<(String, u64)>)> {
    let path = Path::new(location);
    let is_remote = is_remote_location(location)?;
    if !is_remote && !path.exists() {
        return Err(Error::usage(location, "there is no such file or directory"));
    }
    if is_remote || path.is_dir() {
        let store = Store::open(location)?;
        let mut keys = store.list("")?;
        keys.retain(|(key, _)| is_parquet(key) && !is_hidden(key));
        if !keys.is_empty() {
            return Ok((store, keys));
        } else if !is_remote || !is_parquet(location) {
            return Err(Error::usage(
                location,
                "there are no .parquet files here; `runout import` converts other formats",
            ));
        }
    }
    let directory = path.parent().and_then(Path::to_str).filter(|directory| !directory.is_empty()).unwrap_or(".");
    let (store, key) = (Store::open(directory)?, path.file_name().unwrap_or_default().to_string_lossy().into_owned());
    let size = store.get_size(&key)?;
    Ok((store, vec![(key, size)]))
}

/// The `name=value` directories of a partitioned data set.
fn parse_partition_values(key: &str) -> Vec<(String, String)> {
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = key.rsplit('/').skip(1).filter_map(|directory| directory.split_once('='));
    pairs.map(|(name, value)| (decode(name), decode(value))).collect()
}

pub fn scan_archive(location: &str, columns: ColumnNames) -> Result<Archive> {
    let (store, keys) = list_parquet_files(location)?;
    let (mut assets, mut channels, mut hasher) = (NameInterner::default(), NameInterner::default(), Xxh3::new());
    hasher.update(columns.format_fingerprint_text().as_bytes());
    let mut archive = Archive {
        store,
        columns,
        files: Vec::new(),
        assets: NameInterner::default(),
        channels: NameInterner::default(),
        row_counts: Vec::new(),
        is_sorted: Vec::new(),
        fingerprint: 0,
    };
    for (key, size) in keys {
        let name = archive.store.format_path(&key);
        let to_parquet_error = |error| Error::usage(&name, format!("not a complete Parquet file ({error})"));
        let object = archive.store.open_object(&key, size)?;
        let metadata = ArrowReaderMetadata::load(&object, Default::default()).map_err(to_parquet_error)?;
        hasher.update(key.as_bytes());
        hasher.update(
            &object
                .get_bytes(size.saturating_sub(FOOTER_HASH_BYTES), size.min(FOOTER_HASH_BYTES) as usize)
                .map_err(to_parquet_error)?,
        );
        let mut file = ArchiveFile {
            partition_values: parse_partition_values(&key),
            key,
            name: name.into(),
            size,
            metadata,
            row_groups: Vec::new(),
        };
        // Validate the schema on an empty batch, so that a bad column fails before any rows are processed.
        let empty_batch = RecordBatch::new_empty(file.metadata.schema().clone());
        let columns =
            BatchColumns { batch: &empty_batch, names: &archive.columns, partition_values: &file.partition_values };
        columns.read_keys().and_then(|_| columns.read_bodies()).map_err(|cause| Error::usage(&file.name, cause))?;
        for group_index in 0..file.metadata.metadata().num_row_groups() {
            let segments = scan_row_group(&archive, &file, group_index, &mut assets, &mut channels)?;
            file.row_groups.push(segments);
        }
        archive.files.push(file);
    }
    for (column_name, source_name) in archive.columns.list_mappings() {
        let has_column = |file: &ArchiveFile| {
            archive.columns.find_index(file.metadata.schema(), column_name).is_some()
                || file.partition_values.iter().any(|(name, _)| name.eq_ignore_ascii_case(source_name))
        };
        if !archive.files.iter().any(has_column) {
            return Err(Error::usage(
                format!("--column {column_name}={source_name}"),
                "no file of the archive has that column",
            ));
        }
    }
    archive
        .files
        .sort_by_cached_key(|file| file.row_groups.iter().flatten().filter_map(|segment| segment.first_time).min());
    (archive.assets, archive.channels, archive.fingerprint) = (assets, channels, hasher.digest());
    plan_read_order(&mut archive);
    Ok(archive)
}

fn scan_row_group(
    archive: &Archive,
    file: &ArchiveFile,
    group_index: usize,
    assets: &mut NameInterner,
    channels: &mut NameInterner,
) -> Result<Vec<AssetSegment>> {
    let (mut segments, mut segment_indices) = (Vec::<AssetSegment>::new(), HashMap::new());
    let (mut asset, mut channel, mut segment_index) = (0, 0, 0);
    for batch in archive.open_row_group(file, group_index, &KEY_COLUMNS)? {
        let batch = batch.map_err(|error| Error::damaged(&file.name, error))?;
        let columns = BatchColumns { batch: &batch, names: &archive.columns, partition_values: &file.partition_values };
        let keys = columns.read_keys().map_err(|cause| Error::usage(&file.name, cause))?;
        for row in 0..batch.num_rows() {
            let (asset_name, channel_name, time) = keys.get(row);
            (asset, channel) = (assets.intern(asset_name, asset), channels.intern(channel_name, channel));
            if segments.get(segment_index).is_none_or(|segment| segment.asset != asset) {
                segment_index = *segment_indices.entry(asset).or_insert_with(|| {
                    segments.push(AssetSegment {
                        asset,
                        row_count: 0,
                        first_time: None,
                        last_time: None,
                        is_sorted: true,
                    });
                    segments.len() - 1
                });
            }
            let segment = &mut segments[segment_index];
            segment.row_count += 1;
            segment.is_sorted &= time.is_none() || segment.last_time <= time;
            (segment.first_time, segment.last_time) = (segment.first_time.or(time), segment.last_time.max(time));
        }
    }
    Ok(segments)
}

/// Counts the rows of each asset, and decides which assets can be streamed without sorting.
fn plan_read_order(archive: &mut Archive) {
    let asset_count = archive.assets.names.len();
    let (mut row_counts, mut is_sorted, mut latest_times) =
        (vec![0; asset_count], vec![true; asset_count], vec![None; asset_count]);
    for segment in archive.files.iter().flat_map(|file| file.row_groups.iter().flatten()) {
        let asset = segment.asset as usize;
        row_counts[asset] += segment.row_count;
        is_sorted[asset] &=
            segment.is_sorted && (segment.first_time.is_none() || latest_times[asset] <= segment.first_time);
        latest_times[asset] = latest_times[asset].max(segment.last_time);
    }
    let (mut scanned_counts, mut open_asset_count) = (vec![0; asset_count], 0);
    for file in
        archive.files.iter().filter(|file| archive.columns.find_index(file.metadata.schema(), "samples").is_some())
    {
        for group in &file.row_groups {
            for segment in group {
                let asset = segment.asset as usize;
                open_asset_count += i64::from(scanned_counts[asset] == 0);
                scanned_counts[asset] += segment.row_count;
                open_asset_count -= i64::from(scanned_counts[asset] == row_counts[asset]);
            }
            if open_asset_count > MAX_INTERLEAVED_ASSETS {
                is_sorted.fill(false);
            }
        }
    }
    (archive.row_counts, archive.is_sorted) = (row_counts, is_sorted);
}
