//! A stable external merge sort of archive rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufReader, BufWriter, Seek};

use runout_fleet::{Body, Error, Result, Time};

use super::{ArchiveRow, DECODE_BATCH_VALUES};

const MAX_RUN_BYTES: usize = if cfg!(test) { 4096 } else { 128 << 20 };

type SortKey = (u32, Option<Time>);
type Run = Box<dyn Iterator<Item = io::Result<ArchiveRow>> + Send>;

pub struct ExternalSorter {
    get_sort_key: fn(&ArchiveRow) -> SortKey,
    buffer: Vec<ArchiveRow>,
    buffered_bytes: usize,
    /// Each sorted run, with its next row once merging has begun.
    runs: Vec<(Run, Option<ArchiveRow>)>,
    heads: Option<BinaryHeap<Reverse<(SortKey, usize)>>>,
}

fn get_byte_size(row: &ArchiveRow) -> usize {
    size_of::<ArchiveRow>() + if let Body::Block(block) = &row.body { size_of_val(&block.samples[..]) } else { 0 }
}

fn to_spill_error(error: io::Error) -> Error {
    Error::unavailable(
        format!("sorting the archive in {}", std::env::temp_dir().display()),
        format!("{error}; set TMPDIR"),
    )
}

fn spill_run(rows: Vec<ArchiveRow>) -> io::Result<Run> {
    let (mut file, mut encoded) = (BufWriter::new(tempfile::tempfile()?), Vec::new());
    for row in &rows {
        encoded.clear();
        encoded = postcard::to_extend(row, encoded).map_err(io::Error::other)?;
        io::Write::write_all(&mut file, &encoded.len().to_le_bytes())?;
        io::Write::write_all(&mut file, &encoded)?;
    }
    let mut file = BufReader::new(file.into_inner()?);
    file.rewind()?;
    Ok(Box::new((0..rows.len()).map(move |_| {
        let mut length = [0; size_of::<usize>()];
        io::Read::read_exact(&mut file, &mut length)?;
        encoded.resize(usize::from_le_bytes(length), 0);
        io::Read::read_exact(&mut file, &mut encoded)?;
        postcard::from_bytes(&encoded).map_err(io::Error::other)
    })))
}

impl ExternalSorter {
    pub fn new(get_sort_key: fn(&ArchiveRow) -> SortKey) -> Self {
        Self { get_sort_key, buffer: Vec::new(), buffered_bytes: 0, runs: Vec::new(), heads: None }
    }

    fn take_sorted_buffer(&mut self) -> Vec<ArchiveRow> {
        self.buffered_bytes = 0;
        self.buffer.sort_by_key(self.get_sort_key);
        std::mem::take(&mut self.buffer)
    }

    pub fn push(&mut self, row: ArchiveRow) -> Result<()> {
        self.buffered_bytes += get_byte_size(&row);
        self.buffer.push(row);
        if self.buffered_bytes >= MAX_RUN_BYTES {
            let run = spill_run(self.take_sorted_buffer()).map_err(to_spill_error)?;
            self.runs.push((run, None));
        }
        Ok(())
    }

    /// Loads the next row of run `run_index`, and returns its previous head.
    fn advance_run(&mut self, run_index: usize) -> Result<Option<ArchiveRow>> {
        let (run, head) = &mut self.runs[run_index];
        let next = run.next().transpose().map_err(to_spill_error)?;
        self.heads
            .get_or_insert_default()
            .extend(next.as_ref().map(|row| Reverse(((self.get_sort_key)(row), run_index))));
        Ok(std::mem::replace(head, next))
    }

    /// The next batch of rows in order, which is empty at the end. `push` must not be called afterwards.
    pub fn pop_sorted_rows(&mut self) -> Result<Vec<ArchiveRow>> {
        if self.heads.is_none() {
            let last_run = self.take_sorted_buffer();
            self.runs.push((Box::new(last_run.into_iter().map(Ok)), None));
            (0..self.runs.len()).try_for_each(|run_index| self.advance_run(run_index).map(drop))?;
        }
        let (mut rows, mut batch_bytes) = (Vec::new(), 0);
        while batch_bytes < 4 * DECODE_BATCH_VALUES
            && let Some(Reverse((_, run_index))) = self.heads.as_mut().and_then(BinaryHeap::pop)
        {
            rows.extend(self.advance_run(run_index)?.inspect(|row| batch_bytes += get_byte_size(row)));
        }
        Ok(rows)
    }
}
