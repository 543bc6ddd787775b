//! What the operators of one worker share.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use runout_fleet::{AssetId, Fleet, Name};
use runout_kafka::SourceProgress;
use runout_model::Model;
use runout_monitor::Feedback;
use runout_physics::SignatureSet;
use runout_signal::Transforms;

use crate::handle::JobHandle;

/// The frames that also yield training data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sampling {
    #[default]
    None,
    /// At a bounded rate, for fine-tuning.
    Periodic,
    All,
}

#[derive(Default)]
pub struct ModelRegistry {
    /// The one that an asset uses until its journal names another.
    pub first: Option<Arc<Model>>,
    pub by_version: HashMap<Name, Arc<Model>>,
}

impl ModelRegistry {
    pub fn add_model(&mut self, model: Arc<Model>) {
        self.first.get_or_insert_with(|| model.clone());
        self.by_version.insert(model.card.version.clone(), model);
    }
}

/// The times, in seconds on this worker's clock, as of which each worker's source is caught up.
#[derive(Default)]
pub struct ReadTimes(Vec<Option<(f64, HashMap<Name, f64>)>>);

impl ReadTimes {
    /// `progress` was computed no earlier than `seconds`.
    pub fn update_source(
        &mut self,
        (worker_index, worker_count): (usize, usize),
        progress: SourceProgress,
        seconds: f64,
    ) {
        let partitions =
            progress.partition_delays.into_iter().map(|(name, delay)| (name, seconds - delay.as_secs_f64()));
        self.0.resize(worker_count, None);
        self.0[worker_index] = Some((seconds - progress.max_delay.as_secs_f64(), partitions.collect()));
    }

    pub fn compute_overall_time(&self) -> f64 {
        self.0
            .iter()
            .map(|source| source.as_ref().map_or(f64::MIN, |source| source.0))
            .reduce(f64::min)
            .unwrap_or(f64::MIN)
    }

    /// `None` if no source has any of `partitions`.
    pub fn compute_partition_time(&self, partitions: &[Name]) -> Option<f64> {
        let find_time = |name| self.0.iter().flatten().find_map(|source| source.1.get(name).copied());
        partitions.iter().filter_map(find_time).reduce(f64::min)
    }
}

pub struct WorkerContext {
    pub fleet: Arc<Fleet>,
    pub handle: Arc<JobHandle>,
    /// The origin of the worker's clock, if records arrive live.
    pub clock: Option<Instant>,
    pub record_archive: bool,
    pub sampling: Sampling,
    pub models: RefCell<ModelRegistry>,
    pub read_times: RefCell<ReadTimes>,
    pub transforms: RefCell<Transforms>,
    /// By asset: what `episodes` last told `baseline`, or `None` while a request for it is in flight.
    pub feedback: Vec<Cell<Option<Feedback>>>,
    /// `baseline` holds messages that wait for feedback, so the worker must step before it reads more.
    pub has_queued_messages: Cell<bool>,
    signatures: Vec<OnceCell<Rc<SignatureSet>>>,
    /// By the machine's address, since most assets share their machine.
    shared_signatures: RefCell<HashMap<usize, Rc<SignatureSet>>>,
}

impl WorkerContext {
    pub fn new(
        fleet: Arc<Fleet>,
        handle: Arc<JobHandle>,
        sampling: Sampling,
        clock: Option<Instant>,
        record_archive: bool,
    ) -> Self {
        let asset_count = fleet.assets.len();
        Self {
            fleet,
            handle,
            clock,
            record_archive,
            sampling,
            models: RefCell::default(),
            read_times: RefCell::default(),
            transforms: RefCell::default(),
            feedback: vec![Cell::new(Some(Feedback::default())); asset_count],
            has_queued_messages: Cell::new(false),
            signatures: vec![OnceCell::new(); asset_count],
            shared_signatures: RefCell::default(),
        }
    }

    pub fn get_signatures(&self, id: AssetId) -> &SignatureSet {
        self.signatures[id as usize].get_or_init(|| {
            let (machine, mut shared) = (&self.fleet.get_asset(id).machine, self.shared_signatures.borrow_mut());
            shared
                .entry(Arc::as_ptr(machine).addr())
                .or_insert_with(|| Rc::new(SignatureSet::from_machine(machine)))
                .clone()
        })
    }
}
