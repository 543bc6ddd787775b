//! `runout ablate`: trains the encoder without each loss term in turn, and scores the variants.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono_tz::Tz;
use rayon::prelude::*;
use runout_evaluation::compute_metrics;
use runout_model::Model;
use runout_simulator::{Scenario, Variety};
use runout_storage::archive::Archive;
use runout_training::{LossWeights, TrainingDevice, TrainingSettings, simulate_examples, train_from_scratch};

use super::evaluate::format_metric;
use super::simulate::{START_TIME, write_scenario};
use super::study::{Study, load_labels};
use super::training_options::TrainingOptions;
use crate::options::PlantOptions;
use crate::terminal::{create_stage_reporter, print_line, print_table};

#[derive(clap::Args)]
pub struct Ablate {
    /// Real data sets to score in addition to a simulated one: directories with archive/, fleet.toml and labels.csv
    sets: Vec<PathBuf>,
    /// The number of simulated machines that each variant is trained on
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(2..))]
    machines: u32,
    /// The number of held-out simulated machines that each variant is scored on
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    unseen: u32,
    #[command(flatten)]
    training: TrainingOptions,
}

struct Variant {
    name: &'static str,
    model: Arc<Model>,
}

fn open_study(directory: &Path) -> Result<Study> {
    let plant =
        PlantOptions { fleet: directory.join("fleet.toml"), model: None, events: None, time_zone: Tz::UTC }.load()?;
    let labels = load_labels(Some(directory.join("labels.csv").as_path()), &plant)?;
    let archive = Archive::open(&directory.join("archive").display().to_string(), Default::default())?;
    Ok(Study { archive: Arc::new(archive), plant, labels })
}

fn train_variants(device: &TrainingDevice, settings: TrainingSettings, machine_count: usize) -> Result<Vec<Variant>> {
    let progress = create_stage_reporter();
    let examples = simulate_examples(settings.seed, machine_count, Variety::Wide, &progress);
    let full_weights = settings.weights;
    let configurations = [
        ("whole", full_weights),
        ("without physics losses", LossWeights { physics: 0.0, ..full_weights }),
        ("without decorrelation", LossWeights { decorrelation: 0.0, ..full_weights }),
        ("without sparsity", LossWeights { sparsity: 0.0, ..full_weights }),
        ("one summed residual", LossWeights { is_summed: true, ..full_weights }),
    ];
    let train_variant = |(name, weights): (&'static str, LossWeights)| -> Result<Variant> {
        let model = train_from_scratch(device, &examples, &TrainingSettings { weights, ..settings }, &progress)?;
        Ok(Variant { name, model: Arc::new(model) })
    };
    let mut variants = configurations.into_par_iter().map(train_variant).collect::<Result<Vec<_>>>()?;
    let physics_only_model = Arc::new(variants[0].model.to_physics_only());
    variants.push(Variant { name: "physics without the network", model: physics_only_model });
    Ok(variants)
}

/// Returns the table row of `variant`.
fn score_variant(study: &Study, variant: &Variant) -> Result<Vec<String>> {
    let metrics = compute_metrics(&study.build_cases(&study.collect_histories(variant.model.clone())?));
    let uses_network = *variant.model != variant.model.to_physics_only();
    let values = [
        metrics.accuracy,
        metrics.macro_f1,
        metrics.attribution_accuracy,
        metrics.concurrent_named,
        metrics.factor_purity.filter(|_| uses_network),
        metrics.spectral_error.filter(|_| uses_network),
    ];
    Ok([variant.name.to_owned()].into_iter().chain(values.map(format_metric)).collect())
}

impl Ablate {
    pub fn run(self) -> Result<()> {
        let mut studies: Vec<_> =
            self.sets.iter().map(|set| Ok((set.display().to_string(), open_study(set)?))).collect::<Result<_>>()?;
        let (device, settings) = (self.training.open_device()?, self.training.to_scratch_settings());
        let scenario = Scenario {
            seed: !settings.seed,
            asset_count: self.unseen as usize,
            variety: Variety::Wide,
            capture_count: 70,
            interval: Some(Duration::from_secs(3600)),
            start: START_TIME,
            faulty_fraction: 1.0,
            faulty_sensor_fraction: 0.0,
        };
        let scenario_directory = tempfile::tempdir()?;
        write_scenario(&scenario, scenario_directory.path())?;
        studies.insert(0, ("simulated".into(), open_study(scenario_directory.path())?));

        let variants = train_variants(&device, settings, self.machines as usize)?;
        for (name, study) in &studies {
            print_table(
                &[name, "accuracy", "macro F1", "attribution", "concurrent", "purity", "spectral error"],
                variants.iter().map(|variant| score_variant(study, variant)).collect::<Result<Vec<_>>>()?,
            )?;
            print_line("")?;
        }
        Ok(())
    }
}
