//! One timely worker: it feeds the dataflow from its source, an epoch at a time, in lockstep with the others.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use runout_fleet::{Error, Result};

use timely::dataflow::operators::Probe;
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::Worker;

use crate::coordinator::{Coordinator, EpochReport, decode_model};
use crate::handle::JobHandle;
use crate::job::Job;
use crate::message::{Input, Output, WorkerRequest};
use crate::operators::{Epoch, Sampling, StreamExt, WorkerContext};
use crate::pipeline::build_pipeline;
use crate::sources::{ReadStatus, Source, open_source};

/// How long an epoch reads: briefly when alerts wait for it, and longer when only throughput counts.
const STREAM_EPOCH_DURATION: Duration = Duration::from_millis(25);
const REPLAY_EPOCH_DURATION: Duration = Duration::from_millis(200);
const POLL_TIMEOUT: Duration = Duration::from_millis(10);
const CLOCK_INTERVAL: Duration = Duration::from_millis(100);
/// Timely has no backpressure, so this bounds what one worker sends to others in an epoch.
const MAX_EXCHANGED_BYTES: usize = 16 << 20;
/// Larger batches are processed at once, while they are still in the cache.
const FLUSH_BYTES: usize = 1 << 14;

struct Driver<'a> {
    worker: &'a mut Worker,
    job: &'a Job,
    job_fingerprint: u64,
    context: Rc<WorkerContext>,
    coordinator: Option<Coordinator>,
    inputs: InputHandleVec<Epoch, Input>,
    reports: InputHandleVec<Epoch, (Epoch, EpochReport)>,
    received_reports: Rc<RefCell<Vec<(Epoch, EpochReport)>>>,
    probe: ProbeHandle<Epoch>,
    /// When this worker closed the previous epoch, which precedes every worker's start of the current one.
    epoch_start_seconds: f64,
}

/// Only worker 0 has a `coordinator`.
pub fn run_worker(
    worker: &mut Worker,
    job: &Job,
    handle: &Arc<JobHandle>,
    sampling: Sampling,
    coordinator: Option<Coordinator>,
) -> Result<()> {
    let options = job.get_stream_options();
    let (clock, record_archive) =
        (options.map(|_| Instant::now()), options.is_some_and(|options| options.record_archive));
    let context = Rc::new(WorkerContext::new(job.fleet.clone(), handle.clone(), sampling, clock, record_archive));
    let (mut inputs, mut reports, probe) = (InputHandleVec::new(), InputHandleVec::new(), ProbeHandle::new());
    let received_reports = Rc::new(RefCell::new(Vec::new()));
    worker.dataflow(|scope| {
        let (sender, received_reports) =
            (coordinator.as_ref().map(|coordinator| coordinator.sender.clone()), received_reports.clone());
        let send_outputs = move |outputs| sender.as_ref().expect("all output goes to worker 0").send_outputs(outputs);
        build_pipeline(inputs.to_stream(scope), &context).consume_batches(send_outputs).probe_with(&probe);
        let context = context.clone();
        let receive_reports = move |mut batch: Vec<(Epoch, EpochReport)>| {
            // Another worker may use a model as soon as the epoch is complete, which is before this one notices that.
            for files in batch.iter_mut().flat_map(|(_, report)| report.models.drain(..)) {
                context.models.borrow_mut().add_model(Arc::new(decode_model(&files)));
            }
            received_reports.borrow_mut().extend(batch);
        };
        reports.to_stream(scope).broadcast().consume_batches(receive_reports).probe_with(&probe);
    });
    let job_fingerprint = job.compute_fingerprint();
    Driver {
        worker,
        job,
        job_fingerprint,
        context,
        coordinator,
        inputs,
        reports,
        received_reports,
        probe,
        epoch_start_seconds: 0.0,
    }
    .run_epochs()
}

impl Driver<'_> {
    fn send_to_self(&mut self, request: WorkerRequest) {
        self.inputs.send(Input::Worker(self.worker.index(), Box::new(request)));
    }

    /// Ends the epoch, waits until all workers have finished it, and returns their reports merged into one.
    fn end_epoch(&mut self, report: EpochReport) -> Result<EpochReport> {
        let epoch = *self.inputs.time();
        let now = self.context.clock.map_or(0.0, |clock| clock.elapsed().as_secs_f64());
        let start_seconds = std::mem::replace(&mut self.epoch_start_seconds, now);
        self.reports.send((
            epoch,
            EpochReport { worker_index: self.worker.index(), job_fingerprint: self.job_fingerprint, ..report },
        ));
        self.inputs.advance_to(epoch + 1);
        self.reports.advance_to(epoch + 1);
        self.worker.step_or_park_while(Some(CLOCK_INTERVAL), || self.probe.less_equal(&epoch));
        self.context.handle.epoch.store(epoch + 1, Ordering::Relaxed);
        let mut merged = EpochReport { is_exhausted: true, ..EpochReport::default() };
        for (_, report) in self.received_reports.borrow_mut().extract_if(.., |(report_epoch, _)| *report_epoch == epoch)
        {
            if report.job_fingerprint != self.job_fingerprint {
                return Err(Error::Usage(
                    "the processes differ in their fleet file, archive or options; give them all the same".into(),
                ));
            }
            merged.is_exhausted &= report.is_exhausted;
            merged.should_stop |= report.should_stop;
            merged.should_checkpoint |= report.should_checkpoint;
            merged.should_pause |= report.should_pause;
            merged.positions.extend(report.positions);
            if let Some(progress) = report.progress {
                self.context.read_times.borrow_mut().update_source(
                    (report.worker_index, self.worker.peers()),
                    progress,
                    start_seconds,
                );
            }
        }
        Ok(merged)
    }

    /// Reads and processes input for at most `duration`.
    fn feed_dataflow(&mut self, source: &mut dyn Source, duration: Duration) -> Result<ReadStatus> {
        let (start, worker_index, worker_count) = (Instant::now(), self.worker.index(), self.worker.peers());
        let (mut inputs, mut exchanged_bytes, mut timeout) = (Vec::new(), 0, POLL_TIMEOUT);
        loop {
            let (status, mut batch_bytes) = (source.read_inputs(std::mem::take(&mut timeout), &mut inputs)?, 0);
            for input in inputs.drain(..) {
                if let Input::Record(record) = &input {
                    batch_bytes += record.get_byte_size();
                    exchanged_bytes +=
                        if record.asset as usize % worker_count == worker_index { 0 } else { record.get_byte_size() };
                }
                self.inputs.send(input);
            }
            if batch_bytes > FLUSH_BYTES {
                self.inputs.flush();
            }
            self.worker.step();
            self.worker.step_while(|| self.context.has_queued_messages.get());
            if status != ReadStatus::Active || exchanged_bytes > MAX_EXCHANGED_BYTES || start.elapsed() > duration {
                return Ok(status);
            }
        }
    }

    fn take_snapshot(&mut self, source: &mut dyn Source, is_last: bool, is_finished: bool) -> Result<()> {
        let start = Instant::now();
        self.send_to_self(WorkerRequest::Snapshot);
        self.send_to_self(WorkerRequest::Forward(Output::Positions(source.get_positions())));
        self.end_epoch(EpochReport::default())?;
        if let Some(coordinator) = &mut self.coordinator {
            self.context.handle.metrics.checkpoint_stall.set(start.elapsed().as_secs_f64());
            coordinator.send_barrier(is_last, is_finished);
        }
        // No worker may emit more output until worker 0 has sent the barrier.
        self.end_epoch(EpochReport::default()).map(drop)
    }

    fn run_epochs(mut self) -> Result<()> {
        let (job, handle) = (self.job, self.context.handle.clone());
        let first_report = self.coordinator.as_mut().map(Coordinator::create_first_report).unwrap_or_default();
        let positions = self.end_epoch(first_report)?.positions;
        self.coordinator
            .iter_mut()
            .flat_map(|coordinator| coordinator.pending_inputs.drain(..))
            .for_each(|input| self.inputs.send(input));
        let mut merged = self.end_epoch(EpochReport::default())?;
        let mut source = open_source(job, &handle, (self.worker.index(), self.worker.peers()), positions)?;
        handle.is_started.store(true, Ordering::Relaxed);

        let epoch_duration = if self.context.clock.is_some() { STREAM_EPOCH_DURATION } else { REPLAY_EPOCH_DURATION };
        let (mut status, mut clock_time) = (ReadStatus::Active, Instant::now());
        loop {
            let mut report = EpochReport::default();
            if merged.should_pause {
                std::thread::sleep(POLL_TIMEOUT);
            } else if status != ReadStatus::Exhausted {
                status = self.feed_dataflow(&mut *source, epoch_duration.min(job.checkpoint_interval))?;
                if clock_time.elapsed() >= CLOCK_INTERVAL {
                    (clock_time, report.progress) = (Instant::now(), source.compute_progress());
                }
            }
            (report.is_exhausted, report.should_stop) = (status == ReadStatus::Exhausted, handle.is_stopping());
            if let Some(coordinator) = &mut self.coordinator {
                coordinator
                    .coordinate_epoch(job, &handle, &mut report)
                    .into_iter()
                    .for_each(|input| self.inputs.send(input));
            }
            let has_progress = report.progress.is_some();
            merged = self.end_epoch(report)?;
            if merged.is_exhausted || merged.should_stop {
                handle.is_finished.store(merged.is_exhausted, Ordering::Relaxed);
                return self.take_snapshot(&mut *source, true, merged.is_exhausted);
            }
            if merged.should_checkpoint {
                self.take_snapshot(&mut *source, false, false)?;
            }
            if has_progress {
                self.send_to_self(WorkerRequest::AdvanceClock);
            }
        }
    }
}
