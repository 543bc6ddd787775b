//! `runout train`: adapts a model to an archive, or trains one from scratch on the simulator.

use std::path::PathBuf;

use anyhow::Result;
use chrono_tz::Tz;
use runout_model::Model;
use runout_simulator::Variety;
use runout_storage::Store;
use runout_training::{BearingSettings, TrainingDevice, simulate_examples, train_bearing_network, train_from_scratch};

use super::study::{Study, load_labels};
use super::training_options::TrainingOptions;
use crate::options::{ColumnOptions, PlantOptions, usage_error};
use crate::terminal::{create_stage_reporter, print_line, print_table};

/// The bearing network's simulated machines per machine of the encoder. Each of them yields only a few examples.
const BEARING_MACHINE_FACTOR: usize = 10;
const BEARING_STEPS: u32 = 6000;

#[derive(clap::Args)]
pub struct Train {
    /// A Parquet file or a directory of them, local or s3://
    #[arg(required_unless_present = "simulated", requires = "fleet")]
    archive: Option<String>,
    #[command(flatten)]
    columns: ColumnOptions,
    /// The fleet file
    #[arg(long)]
    fleet: Option<PathBuf>,
    /// Known faults and healthy periods, as CSV
    #[arg(long)]
    labels: Option<PathBuf>,
    /// Maintenance events, as CSV. A machine type with at least two failures gets a remaining-life head
    #[arg(long)]
    events: Option<PathBuf>,
    /// The time zone of times without an offset in --events and --labels, such as Europe/Berlin
    #[arg(long, default_value = "UTC")]
    time_zone: Tz,
    /// The model directory to start from, instead of the built-in model
    #[arg(long)]
    model: Option<PathBuf>,
    /// The model directory to write
    #[arg(long)]
    out: PathBuf,
    /// Replace an existing model in --out
    #[arg(long)]
    overwrite: bool,
    /// Train from scratch on this many simulated machines, and the bearing network on 10 times as many
    #[arg(long, value_name = "MACHINES", conflicts_with_all = ["archive", "fleet", "labels", "events", "model"], value_parser = clap::value_parser!(u32).range(2..))]
    simulated: Option<u32>,
    /// Train only the bearing network, on MACHINES machines, and keep the built-in model's other weights
    #[arg(long, requires = "simulated", conflicts_with_all = ["archive", "fleet", "labels", "events", "model"])]
    bearing_only: bool,
    #[command(flatten)]
    training: TrainingOptions,
}

impl Train {
    fn train_on_simulator(&self, device: &TrainingDevice) -> Result<Model> {
        let (settings, progress) = (self.training.to_scratch_settings(), create_stage_reporter());
        let machine_count = self.simulated.unwrap_or(2) as usize;
        let mut model = if self.bearing_only {
            Model::clone(&Model::built_in())
        } else {
            let examples = simulate_examples(settings.seed, machine_count, Variety::Wide, &progress);
            train_from_scratch(device, &examples, &settings, &progress)?
        };
        model.card.data.insert("source".into(), "the simulator alone".into());
        let bearing_settings = BearingSettings {
            seed: settings.seed,
            machine_count: if self.bearing_only { machine_count } else { BEARING_MACHINE_FACTOR * machine_count },
            steps: self.training.steps.unwrap_or(BEARING_STEPS) as usize,
        };
        Ok(train_bearing_network(device, model, &bearing_settings, &progress)?.assign_version())
    }

    fn train_model(self) -> Result<Model> {
        let device = self.training.open_device()?;
        let (Some(archive), Some(fleet)) = (self.archive.clone(), self.fleet.clone()) else {
            return self.train_on_simulator(&device);
        };
        let plant = PlantOptions { fleet, model: self.model, events: self.events, time_zone: self.time_zone }.load()?;
        let labels = load_labels(self.labels.as_deref(), &plant)?;
        let study = Study { archive: self.columns.open(&archive)?, plant, labels };
        let assets = study.collect_training_data()?;
        study.train_model(&assets.iter().collect::<Vec<_>>(), &device, &self.training.to_adaptation_settings())
    }

    pub fn run(self) -> Result<()> {
        let output_directory = self.out.display().to_string();
        if !self.overwrite && self.out.join("card.json").exists() {
            return Err(usage_error(format!(
                "{output_directory} already holds a model; choose another --out, or add --overwrite"
            )));
        }
        let store = Store::create(&output_directory)?;
        let model = self.train_model()?;
        model.to_files().into_iter().try_for_each(|(name, bytes)| store.put(name, bytes.into()))?;
        if !model.card.scores.is_empty() {
            print_table(
                &["on held-out assets", ""],
                model.card.scores.iter().map(|(name, score)| vec![name.clone(), format!("{score:.3}")]),
            )?;
        }
        let version = &model.card.version;
        print_line(format!("Wrote model {version} to {output_directory}. To use it, add --model {output_directory}"))
    }
}
