//! Records from a Parquet archive. Each worker reads its own assets, so no samples cross between workers.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use runout_fleet::{Fleet, Result};
use runout_kafka::{Position, Positions};
use runout_storage::archive::{Archive, ArchiveReader, ArchiveRow, ReadOrder, RecordResolver};

use super::source::{ReadStatus, Shard, Source};
use crate::handle::JobHandle;
use crate::message::{AssetRequest, Input};

pub struct ArchiveSource {
    reader: ArchiveReader,
    resolver: RecordResolver,
    rows: Vec<ArchiveRow>,
    handle: Arc<JobHandle>,
    worker_index: usize,
}

impl ArchiveSource {
    pub fn new(
        archive: &Arc<Archive>,
        fleet: &Arc<Fleet>,
        handle: &Arc<JobHandle>,
        (worker_index, worker_count): Shard,
        positions: &Positions,
    ) -> Self {
        let reader = ArchiveReader::new(archive.clone(), ReadOrder::PerAsset, |name| {
            let is_owned = fleet.find_asset_id(name).unwrap_or(0) as usize % worker_count == worker_index;
            let row_count =
                is_owned.then(|| positions.get(name).and_then(|position| position.offset).unwrap_or(0) as u64);
            row_count.inspect(|row_count| _ = handle.read_row_count.fetch_add(*row_count, Ordering::Relaxed))
        });
        Self {
            reader,
            resolver: RecordResolver::new(archive.clone(), fleet.clone()),
            rows: Vec::new(),
            handle: handle.clone(),
            worker_index,
        }
    }
}

impl Source for ArchiveSource {
    fn read_inputs(&mut self, _: Duration, inputs: &mut Vec<Input>) -> Result<ReadStatus> {
        let has_more = self.reader.read_rows(&mut self.rows)?;
        self.handle.read_row_count.fetch_add(self.rows.len() as u64, Ordering::Relaxed);
        self.handle.metrics.records.inc_by(self.rows.len() as u64);
        for row in self.rows.drain(..) {
            let finished_id = self.resolver.find_asset_id(&row).filter(|_| row.is_last);
            inputs.push(
                self.resolver
                    .resolve_row(row)
                    .map_or_else(|reject| Input::forward_reject(self.worker_index, reject), Input::Record),
            );
            inputs.extend(finished_id.map(|id| Input::Asset(id, Box::new(AssetRequest::Finish))));
        }
        Ok(if has_more { ReadStatus::Active } else { ReadStatus::Exhausted })
    }

    fn get_positions(&mut self) -> Positions {
        let to_position = |row_count| Position { offset: Some(row_count as i64), ..Position::default() };
        self.reader.get_consumed_row_counts().map(|(name, row_count)| (name.clone(), to_position(row_count))).collect()
    }
}
