//! Fine-tunes beside a stream, and applies the pins and events that reach the stream through its output.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use runout_fleet::{AssetId, Error, Event, Fleet, Result};
use runout_model::{Example, Model};
use runout_views::FleetViews;

use crate::checkpoint::OutputReader;
use crate::checkpoint::models::{get_pinned_version, load_model, save_model};
use crate::handle::JobHandle;
use crate::sinks::SampleReservoir;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub type TuningResult = Result<Model, Box<dyn std::error::Error + Send + Sync>>;

/// Returns a model that is better than the serving one, or the reason that there is none.
pub type Tuner = Box<dyn FnMut(&Model, &[Example]) -> TuningResult + Send>;

pub struct Tuning {
    pub tuner: Tuner,
    pub interval: Duration,
}

/// To worker 0.
pub enum ManagerRequest {
    ApplyEvent(AssetId, Event),
    ServeModel(Arc<Model>),
}

pub struct ModelManager {
    pub fleet: Arc<Fleet>,
    pub handle: Arc<JobHandle>,
    pub output: OutputReader,
    pub serving_model: Arc<Model>,
    pub requests: mpsc::Sender<ManagerRequest>,
}

impl ModelManager {
    pub fn run_loop(mut self, mut idle_tuning: Option<Tuning>, reservoir: &SampleReservoir) -> Result<()> {
        let (mut event_keys, mut round, mut round_start) =
            (HashSet::new(), None::<JoinHandle<(Tuning, TuningResult)>>, Instant::now());
        while !self.handle.is_stopping() {
            std::thread::sleep(POLL_INTERVAL);
            let is_pinned = self.poll_output(&mut event_keys).unwrap_or_else(|error| {
                tracing::warn!("cannot read pins and recorded events: {error}");
                true
            });
            if let Some(finished_round) = round.take_if(|round| round.is_finished()) {
                let (tuning, candidate) =
                    finished_round.join().map_err(|_| Error::Internal("fine-tuning panicked".into()))?;
                idle_tuning = Some(tuning);
                self.finish_round(candidate, is_pinned);
            }
            if let Some(mut tuning) =
                idle_tuning.take_if(|tuning| !is_pinned && round_start.elapsed() >= tuning.interval)
            {
                let (model, examples) = (self.serving_model.clone(), reservoir.start_round());
                round_start = Instant::now();
                round = Some(std::thread::spawn(move || {
                    let result = catch_unwind(AssertUnwindSafe(|| (tuning.tuner)(&model, &examples)));
                    (tuning, result.unwrap_or_else(|_| Err("training panicked".into())))
                }));
            }
        }
        Ok(())
    }

    /// Forwards new events and a new pin. Returns whether a version is pinned.
    fn poll_output(&mut self, event_keys: &mut HashSet<String>) -> Result<bool> {
        for (key, event) in self.output.read_recorded_events(event_keys)? {
            event_keys.insert(key);
            if let Some(id) = self.fleet.find_asset_id(&event.asset) {
                let _ = self.requests.send(ManagerRequest::ApplyEvent(id, event));
            }
        }
        let pinned_version = get_pinned_version(&self.output.store)?;
        if let Some(version) = pinned_version.as_ref().filter(|version| **version != self.serving_model.card.version) {
            self.serve_model(load_model(&self.output.store, version)?);
            tracing::info!(%version, "the pinned model now serves");
        }
        Ok(pinned_version.is_some())
    }

    fn finish_round(&mut self, candidate: TuningResult, is_pinned: bool) {
        if is_pinned {
            return tracing::info!("the serving weights stay: a version is pinned");
        }
        match candidate.and_then(|model| Ok(self.promote_model(model)?)) {
            Ok(()) => {
                let card = &self.serving_model.card;
                tracing::info!(version = %card.version, scores = ?card.scores, "a fine-tuned model now serves");
            }
            Err(reason) => {
                tracing::info!("the serving weights stay: {reason}");
                self.adopt_priors()
                    .unwrap_or_else(|error| tracing::warn!("the fleet's priors were not stored: {error}"));
            }
        }
    }

    /// A machine type's first prior does not wait for a better encoder, so that its new assets can use it.
    fn adopt_priors(&mut self) -> Result<()> {
        let priors = FleetViews::parse_priors(&self.handle.read_status().views);
        if priors.keys().all(|kind| self.serving_model.priors.contains_key(kind)) {
            return Ok(());
        }
        let mut model = (*self.serving_model).clone();
        model.card.parent = Some(self.serving_model.card.version.clone());
        self.promote_model(model)
    }

    /// The model is stored before any asset uses it, so that a resumed run or a replay finds it.
    fn promote_model(&mut self, mut model: Model) -> Result<()> {
        model.priors.extend(FleetViews::parse_priors(&self.handle.read_status().views));
        let model = model.assign_version();
        save_model(&self.output.store, &model).map(|()| self.serve_model(model))
    }

    fn serve_model(&mut self, model: Model) {
        self.serving_model = Arc::new(model);
        let _ = self.requests.send(ManagerRequest::ServeModel(self.serving_model.clone()));
    }
}
