//! Worker 0's extra duties: it starts the run, schedules checkpoints, and passes all output to the sinks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use runout_fleet::JournalAction;
use runout_kafka::{Positions, SourceProgress};
use runout_model::Model;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::committer::{Barrier, CommitterMessage};
use crate::handle::JobHandle;
use crate::job::Job;
use crate::message::{Input, Output};
use crate::model_manager::ManagerRequest;
use crate::sinks::AlertSink;

/// Uncommitted output that triggers a checkpoint early, and that pauses the sources.
const CHECKPOINT_BACKLOG_BYTES: usize = 32 << 20;
const PAUSE_BACKLOG_BYTES: usize = 96 << 20;

/// A model's file names and contents.
pub type ModelFiles = Vec<(String, ByteBuf)>;

/// What each worker broadcasts at the end of each epoch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EpochReport {
    pub worker_index: usize,
    /// It must be the same in every process.
    pub job_fingerprint: u64,
    pub progress: Option<SourceProgress>,
    pub is_exhausted: bool,
    pub should_stop: bool,
    /// Only worker 0 sets the remaining fields.
    pub should_checkpoint: bool,
    pub should_pause: bool,
    /// In the first epoch, the first is the one that assets begin with.
    pub models: Vec<ModelFiles>,
    pub positions: Positions,
}

/// A failed send is ignored, because a committer that has ended has reported the cause.
#[derive(Clone)]
pub struct OutputSender {
    pub alerts: Option<AlertSink>,
    pub committer: mpsc::Sender<CommitterMessage>,
    pub backlog_bytes: Arc<AtomicUsize>,
}

impl OutputSender {
    pub fn send_outputs(&self, outputs: Vec<Output>) {
        self.alerts.iter().for_each(|alerts| alerts.enqueue_outputs(&outputs));
        let byte_size = outputs.iter().map(Output::estimate_byte_size).sum();
        self.backlog_bytes.fetch_add(byte_size, Ordering::Relaxed);
        let _ = self.committer.send(CommitterMessage::Outputs(outputs, byte_size));
    }
}

pub struct Coordinator {
    /// For the next epoch.
    pub pending_inputs: Vec<Input>,
    pub initial_models: Vec<Arc<Model>>,
    pub initial_positions: Positions,
    pub requests: mpsc::Receiver<ManagerRequest>,
    pub sender: OutputSender,
    pub barrier_count: u64,
    pub barrier_time: Instant,
}

fn encode_model(model: &Model) -> ModelFiles {
    model.to_files().into_iter().map(|(name, bytes)| (name.to_owned(), bytes.into())).collect()
}

pub fn decode_model(files: &ModelFiles) -> Model {
    let read_file =
        |name: &str| files.iter().find(|file| file.0 == name).map(|file| file.1.to_vec()).ok_or("a file is missing");
    Model::from_files(read_file).expect("worker 0 encoded a valid model")
}

impl Coordinator {
    pub fn create_first_report(&mut self) -> EpochReport {
        let models = self.initial_models.drain(..).map(|model| encode_model(&model)).collect();
        EpochReport { models, positions: std::mem::take(&mut self.initial_positions), ..EpochReport::default() }
    }

    /// Completes `report`, and returns this epoch's inputs. A new model is broadcast one epoch before assets use it.
    pub fn coordinate_epoch(&mut self, job: &Job, handle: &JobHandle, report: &mut EpochReport) -> Vec<Input> {
        let mut inputs = std::mem::take(&mut self.pending_inputs);
        for request in self.requests.try_iter() {
            match request {
                ManagerRequest::ApplyEvent(id, event) => {
                    inputs.push(Input::submit_action(id, JournalAction::Event(event)))
                }
                ManagerRequest::ServeModel(model) => {
                    let (version, ids) = (&model.card.version, 0..job.fleet.assets.len() as u32);
                    report.models.push(encode_model(&model));
                    self.pending_inputs
                        .extend(ids.map(|id| Input::submit_action(id, JournalAction::Model(version.clone()))));
                    let _ = self.sender.committer.send(CommitterMessage::ModelServed(version.clone()));
                }
            }
        }
        let backlog_bytes = self.sender.backlog_bytes.load(Ordering::Relaxed);
        let is_due = self.barrier_time.elapsed() >= job.checkpoint_interval || backlog_bytes > CHECKPOINT_BACKLOG_BYTES;
        report.should_checkpoint = is_due && handle.metrics.checkpoints.get() >= self.barrier_count;
        report.should_pause = backlog_bytes > PAUSE_BACKLOG_BYTES;
        inputs
    }

    pub fn send_barrier(&mut self, is_last: bool, is_finished: bool) {
        let alert_topic = self.sender.alerts.as_ref().map(|alerts| alerts.mark_cut(is_last));
        let _ = self.sender.committer.send(CommitterMessage::Barrier(Barrier { is_last, is_finished, alert_topic }));
        (self.barrier_count, self.barrier_time) = (self.barrier_count + 1, Instant::now());
    }
}
