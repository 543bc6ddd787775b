//! Parquet archives of sensor rows: one reader for replay, publishing and training, and a writer.
//!
//! Opening an archive scans its key columns. Assets whose rows are in time order are then streamed; the rest go
//! through an external sort.

mod reader;
mod resolver;
mod scan;
mod sort;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::HashMap;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use runout_fleet::{Body, Error, Name, Result, Time};
use serde::{Deserialize, Serialize};

pub use crate::batch::SensorRow;
use crate::{ColumnNames, Store};
pub use reader::{ArchiveReader, ReadOrder};
pub use resolver::RecordResolver;
pub use writer::{ArchiveWriter, encode_archive};

/// Values decoded at a time: few enough to fit in the CPU cache.
const DECODE_BATCH_VALUES: usize = 1 << 16;

/// A row as stored. `asset` and `channel` index the archive's own names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArchiveRow {
    pub asset: u32,
    pub channel: u32,
    pub time: Option<Time>,
    pub body: Body,
    /// No more rows of this asset follow.
    pub is_last: bool,
    file_index: u32,
    position: i64,
}

#[derive(Debug, Default)]
struct NameInterner {
    names: Vec<Name>,
    ids: HashMap<Name, u32>,
}

impl NameInterner {
    /// `hint` and its successor are tried first, as names mostly repeat or cycle.
    fn find_id(&self, name: &str, hint: u32) -> Option<u32> {
        let hinted_id = [hint, hint + 1]
            .into_iter()
            .find(|id| self.names.get(*id as usize).is_some_and(|candidate| **candidate == *name));
        hinted_id.or_else(|| self.ids.get(name).copied())
    }

    fn intern(&mut self, name: &str, hint: u32) -> u32 {
        self.find_id(name, hint).unwrap_or_else(|| {
            let (id, name) = (self.names.len() as u32, Name::from(name));
            self.names.push(name.clone());
            self.ids.insert(name, id);
            id
        })
    }
}

/// One asset's rows within a row group.
#[derive(Clone, Copy, Debug)]
struct AssetSegment {
    asset: u32,
    row_count: u64,
    first_time: Option<Time>,
    last_time: Option<Time>,
    is_sorted: bool,
}

#[derive(Debug)]
struct ArchiveFile {
    key: String,
    name: Name,
    size: u64,
    metadata: ArrowReaderMetadata,
    partition_values: Vec<(String, String)>,
    row_groups: Vec<Vec<AssetSegment>>,
}

#[derive(Debug)]
pub struct Archive {
    store: Store,
    columns: ColumnNames,
    /// Sorted by earliest time.
    files: Vec<ArchiveFile>,
    assets: NameInterner,
    channels: NameInterner,
    /// Indexed by asset.
    row_counts: Vec<u64>,
    /// Indexed by asset: whether its rows can be streamed without sorting.
    is_sorted: Vec<bool>,
    fingerprint: u64,
}

impl Archive {
    /// Opens a Parquet file or a directory of them, local or on S3.
    pub fn open(location: &str, columns: ColumnNames) -> Result<Self> {
        scan::scan_archive(location, columns)
    }

    pub fn get_asset_names(&self) -> &[Name] {
        &self.assets.names
    }

    pub fn get_channel_names(&self) -> &[Name] {
        &self.channels.names
    }

    pub fn count_rows(&self) -> u64 {
        self.row_counts.iter().sum()
    }

    /// Differs between archives, and stays the same when one is moved.
    pub fn get_fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn open_row_group(
        &self,
        file: &ArchiveFile,
        group_index: usize,
        column_names: &[&str],
    ) -> Result<ParquetRecordBatchReader> {
        let roots: Vec<_> = column_names
            .iter()
            .filter_map(|column_name| self.columns.find_index(file.metadata.schema(), column_name))
            .collect();
        let mask = ProjectionMask::roots(file.metadata.parquet_schema(), roots);
        let row_group = file.metadata.metadata().row_group(group_index);
        let chunks = row_group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
        let values_per_row = chunks.map(|(_, chunk)| chunk.num_values()).sum::<i64>() / row_group.num_rows().max(1);
        ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.store.open_object(&file.key, file.size)?,
            file.metadata.clone(),
        )
        .with_row_groups(vec![group_index])
        .with_projection(mask)
        .with_batch_size((DECODE_BATCH_VALUES / values_per_row.max(1) as usize).clamp(1, 4096))
        .build()
        .map_err(|error| Error::damaged(&file.name, error))
    }
}
