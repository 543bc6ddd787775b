//! An archive with its ground truth, as `train`, `evaluate` and `ablate` read it. It needs no `training` feature.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use runout_evaluation::{AssetHistory, EvaluationCase};
use runout_fleet::{Label, Name};
use runout_import::read_labels;
use runout_model::Model;
use runout_monitor::FrameOutput;
use runout_storage::archive::Archive;
use runout_topologies::{ArchiveAnalysis, JobHandle, analyze_archive};

use crate::options::{Plant, count_cores, usage_error};
use crate::terminal::show_read_progress;

pub struct Study {
    pub archive: Arc<Archive>,
    pub plant: Plant,
    pub labels: Vec<Label>,
}

/// Returns no labels if `path` is `None`.
pub fn load_labels(path: Option<&Path>, plant: &Plant) -> Result<Vec<Label>> {
    Ok(path.map(|path| read_labels(path, &plant.fleet, plant.time_zone)).transpose()?.unwrap_or_default())
}

impl Study {
    /// Analyses the archive with `model`, and folds each asset's outputs into one `T` with `accumulate`.
    pub fn fold_outputs<T: Default + Send>(
        &self,
        model: Arc<Model>,
        accumulate: impl Fn(&mut T, FrameOutput) + Sync,
    ) -> Result<BTreeMap<Name, T>> {
        let handle = Arc::new(JobHandle::default());
        let analysis = ArchiveAnalysis {
            archive: &self.archive,
            fleet: &self.plant.fleet,
            model,
            events: &self.plant.events,
            thread_count: count_cores(),
            handle: &handle,
        };
        let accumulate_by_asset = |assets: &mut BTreeMap<Name, T>, output: FrameOutput| {
            if let Some(name) = output.get_asset().cloned() {
                accumulate(assets.entry(name).or_default(), output);
            }
        };
        let thread_results = show_read_progress("reading the archive", self.archive.count_rows(), &handle, || {
            analyze_archive(&analysis, accumulate_by_asset)
        })?;
        let reject_count = handle.metrics.rejects.get();
        if reject_count > 0 {
            tracing::warn!("{reject_count} records were rejected; the `rejects` table of a replay lists the reasons");
        }
        let assets: BTreeMap<_, _> = thread_results.into_iter().flatten().collect();
        if assets.is_empty() {
            Err(usage_error("the archive has no usable record of the fleet file's assets"))
        } else {
            Ok(assets)
        }
    }

    pub fn collect_histories(&self, model: Arc<Model>) -> Result<BTreeMap<Name, AssetHistory>> {
        self.fold_outputs(model, |history: &mut AssetHistory, output| history.add_output(&output))
    }

    pub fn build_cases<'a>(&'a self, histories: &'a BTreeMap<Name, AssetHistory>) -> Vec<EvaluationCase<'a>> {
        let Plant { fleet, events, .. } = &self.plant;
        let build_case = |(name, history): (&'a Name, _)| EvaluationCase {
            name,
            history,
            labels: self.labels.iter().filter(|label| label.asset == *name).collect(),
            events: events.iter().filter(|event| event.asset == *name).collect(),
            horizon_hours: fleet
                .find_asset_id(name)
                .and_then(|id| fleet.get_asset(id).machine.rul_horizon)
                .map(|horizon| horizon.as_secs_f64() / 3600.0),
        };
        histories.iter().map(build_case).collect()
    }
}
