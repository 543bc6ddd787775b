//! The interface of every sink.

use bytes::Bytes;
use runout_fleet::Result;

use crate::checkpoint::CheckpointWriter;
use crate::checkpoint::schema::{Blob, Manifest};
use crate::handle::JobHandle;
use crate::message::Output;

/// A checkpoint that is being assembled.
pub struct Transaction<'a> {
    pub writer: &'a CheckpointWriter,
    pub handle: &'a JobHandle,
    pub manifest: &'a mut Manifest,
}

impl Transaction<'_> {
    pub fn stage_blob(&self, name: &str, bytes: Bytes) -> Result<Blob> {
        self.handle.retry_store(|| self.writer.stage_blob(name, bytes.clone()))
    }

    pub fn stage_rows(&mut self, table: &str, file: Bytes) -> Result<()> {
        let blob = self.stage_blob(table, file)?;
        self.manifest.staged.entry(table.to_owned()).or_default().push(blob);
        Ok(())
    }
}

pub trait Sink {
    /// Returns the output for the next sink, unless this one keeps it.
    fn write_output(&mut self, output: Output) -> Option<Output>;

    /// Called several times a second in a stream.
    fn refresh_results(&mut self) {}

    /// Adds to a checkpoint what it has received since the previous one.
    fn stage_changes(&mut self, _transaction: &mut Transaction) -> Result<()> {
        Ok(())
    }

    /// The checkpoint with the staged changes is durable. With `is_last`, the run ends after this call.
    fn confirm_commit(&mut self, _manifest: &Manifest, _is_last: bool) -> Result<()> {
        Ok(())
    }
}
