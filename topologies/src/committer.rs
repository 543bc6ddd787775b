//! Feeds the sinks and commits checkpoints, on a thread beside the dataflow.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use runout_fleet::{Error, Name, Result, Time};

use crate::checkpoint::CheckpointWriter;
use crate::checkpoint::backup::write_backup;
use crate::checkpoint::schema::{AlertTopicState, Manifest};
use crate::handle::JobHandle;
use crate::job::Job;
use crate::message::Output;
use crate::sinks::{AlertSink, Sink, Transaction};

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
const MAX_STAGED_BYTES: u64 = 128 << 20;

/// Everything before it belongs to one checkpoint.
pub struct Barrier {
    pub is_last: bool,
    /// The archive has been read to its end.
    pub is_finished: bool,
    pub alert_topic: Option<AlertTopicState>,
}

/// From worker 0.
pub enum CommitterMessage {
    /// With their estimated byte size.
    Outputs(Vec<Output>, usize),
    ModelServed(Name),
    Barrier(Barrier),
}

pub struct Committer {
    pub job: Arc<Job>,
    pub handle: Arc<JobHandle>,
    pub writer: CheckpointWriter,
    pub alerts: Option<AlertSink>,
    /// The bytes of output that are not committed yet.
    pub backlog_bytes: Arc<AtomicUsize>,
    /// The journal files of earlier runs, whose entries the first checkpoint holds.
    pub old_journal_keys: Vec<String>,
}

impl Committer {
    /// Each output passes through `sinks` in order. Returns after the last checkpoint.
    pub fn run_loop(
        mut self,
        mut sinks: Vec<Box<dyn Sink>>,
        messages: &mpsc::Receiver<CommitterMessage>,
    ) -> Result<()> {
        let (mut next, mut pending_bytes) = (self.writer.manifest.create_next(), 0);
        let (mut refresh_time, mut publish_time) = (Instant::now(), Instant::now());
        loop {
            match messages.recv_timeout(REFRESH_INTERVAL) {
                Ok(CommitterMessage::Outputs(outputs, byte_size)) => {
                    pending_bytes += byte_size;
                    for output in outputs {
                        if let Some(Output::Damaged(cause)) =
                            sinks.iter_mut().try_fold(output, |output, sink| sink.write_output(output))
                        {
                            return Err(Error::Damaged(cause));
                        }
                    }
                }
                Ok(CommitterMessage::ModelServed(version)) => next.served_models.push(version),
                Ok(CommitterMessage::Barrier(Barrier { is_last, is_finished, alert_topic })) => {
                    let transaction =
                        &mut Transaction { writer: &self.writer, handle: &self.handle, manifest: &mut next };
                    sinks.iter_mut().try_for_each(|sink| sink.stage_changes(transaction))?;
                    next.alert_topic = alert_topic;
                    next.replay.iter_mut().for_each(|replay| replay.finished = is_finished);
                    if is_last
                        || publish_time.elapsed() >= self.job.publish_interval
                        || next.count_staged_bytes() > MAX_STAGED_BYTES
                    {
                        next.publish_staged();
                        publish_time = Instant::now();
                    }
                    self.commit_checkpoint(&next, std::mem::take(&mut pending_bytes))?;
                    sinks.iter_mut().try_for_each(|sink| sink.confirm_commit(&next, is_last))?;
                    if is_last {
                        return Ok(());
                    }
                    next = self.writer.manifest.create_next();
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                // Worker 0 has failed, and reports the cause.
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
            }
            if self.job.get_stream_options().is_some() && refresh_time.elapsed() >= REFRESH_INTERVAL {
                refresh_time = Instant::now();
                sinks.iter_mut().for_each(|sink| sink.refresh_results());
            }
        }
    }

    fn commit_checkpoint(&mut self, manifest: &Manifest, byte_size: usize) -> Result<()> {
        let (handle, writer) = (&*self.handle, &mut self.writer);
        handle.retry_store(|| writer.commit(manifest.clone()))?;
        if !manifest.publishing.is_empty() {
            handle.retry_store(|| write_backup(&writer.store, &writer.manifest))?;
        }
        let own_keys =
            self.alerts.iter().flat_map(|alerts| alerts.release_journal(handle.metrics.checkpoints.get() + 1));
        for key in self.old_journal_keys.drain(..).chain(own_keys) {
            handle.retry_store(|| writer.store.delete(&key))?;
        }
        self.backlog_bytes.fetch_sub(byte_size, Ordering::Relaxed);
        handle.metrics.last_checkpoint_timestamp.set(Time::now().0 / 1_000_000);
        handle.metrics.checkpoints.inc();
        tracing::debug!(checkpoint = manifest.number, "committed");
        Ok(())
    }
}
