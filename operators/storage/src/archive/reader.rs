//! Reads an archive so that each asset's rows are in time order.

use std::sync::Arc;

use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use runout_fleet::{Error, Name, Result, Time};

use super::sort::ExternalSorter;
use super::{Archive, ArchiveRow};
use crate::batch::{BODY_COLUMNS, BatchColumns, KEY_COLUMNS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadOrder {
    /// Each asset's rows are in time order; the order between assets is unspecified.
    PerAsset,
    /// All rows are in time order.
    Global,
}

pub struct ArchiveReader {
    archive: Arc<Archive>,
    order: ReadOrder,
    /// Indexed by asset: the number of rows that an earlier run consumed, or `None` if the asset is excluded.
    skip_counts: Vec<Option<u64>>,
    /// Indexed by asset: the number of rows emitted or skipped.
    positions: Vec<u64>,
    /// A stack of the file and row group indices that remain to be read.
    pending_groups: Vec<(usize, usize)>,
    /// The open row group: its file index, the next row's position in the file, and its batches.
    current: Option<(usize, i64, ParquetRecordBatchReader)>,
    sorter: ExternalSorter,
}

impl ArchiveReader {
    /// `get_skip_count` maps an asset name to the number of leading rows to skip, or to `None` to exclude the asset.
    pub fn new(archive: Arc<Archive>, order: ReadOrder, get_skip_count: impl Fn(&str) -> Option<u64>) -> Self {
        let skip_counts = archive
            .get_asset_names()
            .iter()
            .zip(&archive.row_counts)
            .map(|(name, row_count)| get_skip_count(name).filter(|skip_count| skip_count < row_count));
        let files = archive.files.iter().enumerate();
        let pending_groups = files
            .flat_map(|(file_index, file)| (0..file.row_groups.len()).map(move |group_index| (file_index, group_index)))
            .rev()
            .collect();
        let get_sort_key: fn(&ArchiveRow) -> (u32, Option<Time>) = match order {
            ReadOrder::PerAsset => |row| (row.asset, row.time),
            ReadOrder::Global => |row| (0, row.time),
        };
        let (skip_counts, positions) = (skip_counts.collect(), vec![0; archive.row_counts.len()]);
        Self {
            archive,
            order,
            skip_counts,
            positions,
            pending_groups,
            current: None,
            sorter: ExternalSorter::new(get_sort_key),
        }
    }

    /// The number of rows of each included asset that this reader or an earlier run has emitted.
    pub fn get_consumed_row_counts(&self) -> impl Iterator<Item = (&Name, u64)> {
        let counts = self
            .skip_counts
            .iter()
            .zip(&self.positions)
            .map(|(skip_count, position)| skip_count.map(|count| count.max(*position)));
        self.archive.get_asset_names().iter().zip(counts).filter_map(|(name, count)| Some((name, count?)))
    }

    fn is_streamed(&self, asset: u32) -> bool {
        self.order == ReadOrder::PerAsset && self.archive.is_sorted[asset as usize]
    }

    /// Processes one batch, which may append to `rows`. Returns false at the end of the archive.
    pub fn read_rows(&mut self, rows: &mut Vec<ArchiveRow>) -> Result<bool> {
        if self.current.is_some() || self.open_next_row_group()? {
            self.read_batch(rows)?;
            return Ok(true);
        }
        let sorted = self.sorter.pop_sorted_rows()?;
        let has_more = !sorted.is_empty();
        sorted.into_iter().for_each(|row| self.emit_row(row, rows));
        Ok(has_more)
    }

    fn emit_row(&mut self, mut row: ArchiveRow, rows: &mut Vec<ArchiveRow>) {
        let asset = row.asset as usize;
        self.positions[asset] += 1;
        row.is_last = self.positions[asset] == self.archive.row_counts[asset];
        if self.skip_counts[asset].is_some_and(|skip_count| self.positions[asset] > skip_count) {
            rows.push(row);
        }
    }

    fn open_next_row_group(&mut self) -> Result<bool> {
        while let Some((file_index, group_index)) = self.pending_groups.pop() {
            let file = &self.archive.files[file_index];
            let is_needed = file.row_groups[group_index].iter().any(|segment| {
                let end_position = self.positions[segment.asset as usize] + segment.row_count;
                self.skip_counts[segment.asset as usize]
                    .is_some_and(|skip_count| end_position > skip_count || !self.is_streamed(segment.asset))
            });
            if is_needed {
                let first_position = file.metadata.metadata().row_groups()[..group_index]
                    .iter()
                    .map(|metadata| metadata.num_rows())
                    .sum();
                let batches =
                    self.archive.open_row_group(file, group_index, &[&KEY_COLUMNS[..], &BODY_COLUMNS].concat())?;
                self.current = Some((file_index, first_position, batches));
                return Ok(true);
            }
            file.row_groups[group_index]
                .iter()
                .for_each(|segment| self.positions[segment.asset as usize] += segment.row_count);
        }
        Ok(false)
    }

    fn read_batch(&mut self, rows: &mut Vec<ArchiveRow>) -> Result<()> {
        let Some((file_index, first_position, mut batches)) = self.current.take() else { return Ok(()) };
        let archive = self.archive.clone();
        let file = &archive.files[file_index];
        let Some(batch) = batches.next().transpose().map_err(|error| Error::damaged(&file.name, error))? else {
            return Ok(());
        };
        self.current = Some((file_index, first_position + batch.num_rows() as i64, batches));
        let columns = BatchColumns { batch: &batch, names: &archive.columns, partition_values: &file.partition_values };
        let parts = columns.read_keys().and_then(|keys| Ok((keys, columns.read_bodies()?)));
        let (keys, bodies) = parts.map_err(|cause| Error::usage(&file.name, cause))?;
        let (mut asset, mut channel) = (0, 0);
        for index in 0..batch.num_rows() {
            let (asset_name, channel_name, time) = keys.get(index);
            let ids = archive.assets.find_id(asset_name, asset).zip(archive.channels.find_id(channel_name, channel));
            (asset, channel) =
                ids.ok_or_else(|| Error::damaged(&file.name, "the file changed while it was being read"))?;
            if self.skip_counts[asset as usize].is_some() {
                let position = first_position + index as i64;
                let row = ArchiveRow {
                    asset,
                    channel,
                    time,
                    body: bodies.get(index),
                    is_last: false,
                    file_index: file_index as u32,
                    position,
                };
                if self.is_streamed(asset) { self.emit_row(row, rows) } else { self.sorter.push(row)? }
            }
        }
        Ok(())
    }
}
