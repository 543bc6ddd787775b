//! Writes sensor rows as an archive.

use bytes::Bytes;
use runout_fleet::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::SensorRow;
use crate::batch::build_sensor_batch;
use crate::{Store, tables};

const ROW_GROUP_VALUES: usize = 1 << 20;
const MAX_FILE_VALUES: usize = 1 << 24;
/// The size of a row's key columns, expressed in samples.
const ROW_OVERHEAD_VALUES: usize = 16;

/// One Parquet file of these rows.
pub fn encode_archive(rows: &[SensorRow]) -> Bytes {
    let value_count: usize = rows.iter().map(|row| row.count_values() + ROW_OVERHEAD_VALUES).sum();
    let rows_per_group = (ROW_GROUP_VALUES * rows.len() / value_count.max(1)).max(1);
    tables::encode_batches(build_sensor_batch(&[]).schema(), rows.chunks(rows_per_group).map(build_sensor_batch))
}

/// Adds files to an archive. File names contain a content hash, so writing is idempotent.
pub struct ArchiveWriter {
    store: Store,
    rows: Vec<SensorRow>,
    value_count: usize,
}

impl ArchiveWriter {
    pub fn create(location: &str) -> Result<Self> {
        Ok(Self { store: Store::create(location)?, rows: Vec::new(), value_count: 0 })
    }

    pub fn write(&mut self, row: SensorRow) -> Result<()> {
        self.value_count += row.count_values() + ROW_OVERHEAD_VALUES;
        self.rows.push(row);
        if self.value_count >= MAX_FILE_VALUES { self.flush() } else { Ok(()) }
    }

    /// Writes the buffered rows as one file. Dropping the writer discards unflushed rows.
    pub fn flush(&mut self) -> Result<()> {
        self.rows.sort_by(|a, b| (&a.asset, a.time).cmp(&(&b.asset, b.time)));
        if let Some(first_time) = self.rows.iter().map(|row| row.time).min() {
            let bytes = encode_archive(&self.rows);
            self.store.put_if_absent(
                &format!("{}-{:016x}.parquet", first_time.to_utc().format("%Y%m%dT%H%M%S"), xxh3_64(&bytes)),
                bytes,
            )?;
        }
        self.rows.clear();
        self.value_count = 0;
        Ok(())
    }
}
