//! `runout evaluate`: scores a model on an archive against labels and maintenance events.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use runout_evaluation::{Metrics, compute_metrics};
use runout_fleet::Name;
use serde_json::{Value, json};

use super::study::{Study, load_labels};
use super::training_options::TrainingOptions;
use crate::options::{ArchiveOptions, PlantOptions, usage_error};
use crate::terminal::{print_line, print_table};

const MAX_PRINTED_ASSETS: usize = 30;

#[derive(clap::Args)]
pub struct Evaluate {
    #[command(flatten)]
    archive: ArchiveOptions,
    #[command(flatten)]
    plant: PlantOptions,
    /// Known faults and healthy periods, as CSV
    #[arg(long)]
    labels: Option<PathBuf>,
    /// Split the assets into this many folds, and score each with a model trained on the others
    #[arg(long, value_parser = clap::value_parser!(u16).range(2..))]
    folds: Option<u16>,
    /// Print JSON, with every asset's metrics
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    #[cfg_attr(not(feature = "training"), allow(dead_code))]
    training: TrainingOptions,
}

pub fn format_metric(metric: Option<f64>) -> String {
    metric.map_or("-".into(), |value| {
        if value.fract() == 0.0 && value.abs() != 1.0 { format!("{value}") } else { format!("{value:.3}") }
    })
}

fn print_metrics(overall: &Metrics, assets: &BTreeMap<&Name, Metrics>) -> Result<()> {
    let rows = assets.iter().take(MAX_PRINTED_ASSETS).map(|(name, metrics)| {
        vec![
            name.to_string(),
            metrics.frames.to_string(),
            format_metric(metrics.accuracy),
            format_metric(metrics.life_share_rmse),
            format_metric(metrics.range_coverage),
            format_metric(metrics.warning_hours),
            metrics.false_alerts.to_string(),
        ]
    });
    print_table(&["asset", "frames", "accuracy", "life error", "coverage", "warning hours", "false alerts"], rows)?;
    print_line(if assets.len() > MAX_PRINTED_ASSETS {
        format!("... and {} more in --json.\n", assets.len() - MAX_PRINTED_ASSETS)
    } else {
        String::new()
    })?;
    let Value::Object(fields) = json!(overall) else { return Ok(()) };
    print_table(
        &["all assets", ""],
        fields.iter().map(|(name, value)| vec![name.replace('_', " "), format_metric(value.as_f64())]),
    )
}

impl Evaluate {
    pub fn run(self) -> Result<()> {
        #[cfg(not(feature = "training"))]
        if self.folds.is_some() {
            return Err(crate::options::missing_feature_error("evaluate --folds", "training"));
        }
        let plant = self.plant.load()?;
        let labels = load_labels(self.labels.as_deref(), &plant)?;
        if labels.is_empty() && plant.events.is_empty() {
            return Err(usage_error("there is nothing to score against; give --labels, --events or both"));
        }
        let study = Study { archive: self.archive.open()?, plant, labels };
        #[cfg(feature = "training")]
        let histories = match self.folds {
            Some(fold_count) => study.cross_validate(usize::from(fold_count), &self.training)?,
            None => study.collect_histories(study.plant.model.clone())?,
        };
        #[cfg(not(feature = "training"))]
        let histories = study.collect_histories(study.plant.model.clone())?;
        let cases = study.build_cases(&histories);
        let overall = compute_metrics(&cases);
        let assets: BTreeMap<_, _> =
            cases.iter().map(|case| (case.name, compute_metrics(std::slice::from_ref(case)))).collect();
        if self.json {
            print_line(format!("{:#}", json!({ "overall": overall, "assets": assets })))
        } else {
            print_metrics(&overall, &assets)
        }
    }
}
