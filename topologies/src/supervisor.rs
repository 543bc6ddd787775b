//! Starts a job's threads, and ends the job at the first failure of any of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use runout_fleet::{Error, Result, Time};
use timely::{CommunicationConfig, WorkerConfig};

use crate::checkpoint::OutputReader;
use crate::checkpoint::convert::Convert;
use crate::cluster::connect_cluster;
use crate::committer::Committer;
use crate::coordinator::{Coordinator, OutputSender};
use crate::handle::JobHandle;
use crate::job::Job;
use crate::model_manager::{ModelManager, Tuning};
use crate::operators::{Sampling, format_panic};
use crate::sinks::{SampleReservoir, Sink, StateSink, StatusSink, TableSink, ViewPublisher};
use crate::startup::{StartState, prepare_run};
use crate::worker::run_worker;

/// How long a cluster may make no progress. Timely itself would wait indefinitely for a frozen process.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);
const DATAFLOW_THREAD: &str = "dataflow";
const COMMITTER_THREAD: &str = "committer";

#[derive(Clone)]
struct Supervisor {
    job: Arc<Job>,
    handle: Arc<JobHandle>,
    /// Each thread's name and result.
    results: mpsc::Sender<(&'static str, Result<()>)>,
    is_peer_lost: Arc<AtomicBool>,
}

impl Supervisor {
    /// Runs `work`, and reports its result or panic. Returns whether it succeeded.
    fn run_reported(&self, name: &'static str, work: impl FnOnce() -> Result<()>) -> bool {
        let result = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|panic| Err(self.convert_panic(name, &format_panic(panic))));
        let is_ok = result.is_ok();
        let _ = self.results.send((name, result));
        is_ok
    }

    /// Timely reports a closed connection as a panic in every thread that uses it.
    fn convert_panic(&self, name: &str, message: &str) -> Error {
        match self.is_peer_lost.load(Ordering::Relaxed) {
            true => Error::Unavailable("another process of this run has died; start them all again to resume".into()),
            false => Error::Internal(format!(
                "the {name} thread panicked ({message}); the output is intact up to its last checkpoint"
            )),
        }
    }

    fn spawn_thread(&self, name: &'static str, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        let supervisor = self.clone();
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || supervisor.run_reported(name, work));
        thread.map(drop).map_err(|error| Error::unavailable("cannot start a thread", error))
    }

    /// Takes over the output, and starts the threads that run beside worker 0.
    fn start_leader(&self, tuning: Option<Tuning>) -> Result<Coordinator> {
        let (job, handle) = (self.job.clone(), self.handle.clone());
        let StartState { writer, states, inputs, models, alerts, old_journal_keys } = prepare_run(&job, &handle)?;
        let (manifest, is_stream, reservoir) =
            (&writer.manifest, job.get_stream_options().is_some(), SampleReservoir::default());
        let ((committer_sender, committer_messages), (request_sender, requests)) = (mpsc::channel(), mpsc::channel());
        let publisher =
            job.get_publishing_options().map(|options| ViewPublisher::open(options, &manifest.output_id, &handle));
        let ((publisher, publisher_handle), (alert_sender, alerts)) = (publisher.transpose()?.unzip(), alerts.unzip());
        publisher.map(|publisher| self.spawn_thread("views", || publisher.run_loop())).transpose()?;
        alert_sender.map(|sender| self.spawn_thread("alerts", || sender.run_loop())).transpose()?;
        if is_stream {
            let serving_model = models
                .iter()
                .find(|model| model.card.version == *manifest.get_serving_model())
                .unwrap_or(&models[0])
                .clone();
            let (output, reservoir) = (OutputReader { store: writer.store.clone() }, reservoir.clone());
            let manager = ModelManager {
                fleet: job.fleet.clone(),
                handle: handle.clone(),
                output,
                serving_model,
                requests: request_sender,
            };
            self.spawn_thread("models", move || manager.run_loop(tuning, &reservoir))?;
        }
        let (initial_positions, revision) = (manifest.positions.clone().convert(), manifest.view_revision);
        let backlog_bytes = Arc::new(AtomicUsize::new(0));
        let sender =
            OutputSender { alerts: alerts.clone(), committer: committer_sender, backlog_bytes: backlog_bytes.clone() };
        self.spawn_thread(COMMITTER_THREAD, move || {
            let status = StatusSink::new(handle.clone(), is_stream, revision, publisher_handle);
            let sinks: Vec<Box<dyn Sink>> = vec![
                Box::new(reservoir),
                Box::new(status),
                Box::new(TableSink::default()),
                Box::new(StateSink::new(states)),
            ];
            Committer { job, handle, writer, alerts, backlog_bytes, old_journal_keys }
                .run_loop(sinks, &committer_messages)
        })?;
        Ok(Coordinator {
            pending_inputs: inputs,
            initial_models: models,
            initial_positions,
            requests,
            sender,
            barrier_count: 0,
            barrier_time: Instant::now(),
        })
    }

    fn run_dataflow(self, tuning: Option<Tuning>) -> Result<()> {
        let job = self.job.clone();
        job.get_stream_options().map(|options| options.settings.check_connection()).transpose()?;
        let sampling = if tuning.is_some() { Sampling::Periodic } else { Sampling::None };
        let coordinator = Mutex::new(job.is_leader().then(|| self.start_leader(tuning)).transpose()?);
        let (allocators, network) = match &job.cluster {
            Some(cluster) => connect_cluster(cluster, &job.output_location, job.worker_count, &self.is_peer_lost)?,
            None if job.worker_count == 1 => CommunicationConfig::Thread.try_build().map_err(Error::Internal)?,
            None => CommunicationConfig::Process(job.worker_count).try_build().map_err(Error::Internal)?,
        };
        let supervisor = self.clone();
        let workers = timely::execute::execute_from(allocators, network, WorkerConfig::default(), move |worker| {
            let coordinator = coordinator.lock().ok().filter(|_| worker.index() == 0).and_then(|mut slot| slot.take());
            if !supervisor
                .run_reported("worker", || run_worker(worker, &job, &supervisor.handle, sampling, coordinator))
            {
                // Returning would close this worker's input, and let the others continue as if it had finished.
                loop {
                    std::thread::park();
                }
            }
        });
        let results = workers.map_err(|cause| Error::unavailable("cannot start the workers", cause))?.join();
        results.into_iter().collect::<Result<(), String>>().map_err(|message| self.convert_panic("worker", &message))
    }
}

/// Runs a job until its archive ends or a stop is requested. Threads may remain after it returns, so end the process.
pub fn run_job(job: Job, handle: &Arc<JobHandle>, tuning: Option<Tuning>) -> Result<()> {
    handle.metrics.start_timestamp.set(Time::now().0 / 1_000_000);
    let (is_clustered, (sender, results)) = (job.cluster.is_some(), mpsc::channel());
    let mut awaited_threads =
        if job.is_leader() { vec![DATAFLOW_THREAD, COMMITTER_THREAD] } else { vec![DATAFLOW_THREAD] };
    let supervisor =
        Supervisor { job: Arc::new(job), handle: handle.clone(), results: sender, is_peer_lost: Arc::default() };
    supervisor.clone().spawn_thread(DATAFLOW_THREAD, move || supervisor.run_dataflow(tuning))?;
    let (mut last_epoch, mut progress_time) = (0, Instant::now());
    while !awaited_threads.is_empty() {
        if let Ok((name, result)) = results.recv_timeout(Duration::from_millis(100)) {
            result?;
            awaited_threads.retain(|awaited| *awaited != name);
        }
        let epoch = handle.epoch.load(Ordering::Relaxed);
        if epoch == 0 && handle.is_stopping() {
            // Nothing has been read, and every step of the start is safe to interrupt.
            return Ok(());
        } else if epoch != last_epoch || epoch == 0 {
            (last_epoch, progress_time) = (epoch, Instant::now());
        } else if is_clustered && awaited_threads.contains(&DATAFLOW_THREAD) && progress_time.elapsed() > STALL_TIMEOUT
        {
            return Err(Error::Unavailable(
                "another process of this run has frozen or is cut off; start them all again to resume".into(),
            ));
        }
    }
    Ok(())
}
