//! Training and cross-validation on a [`Study`]. It is compiled only with the `training` feature.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use runout_evaluation::AssetHistory;
use runout_fleet::Name;
use runout_model::Model;
use runout_prognosis::list_life_inputs;
use runout_topologies::FleetViews;
use runout_training::life::{LifeSettings, MIN_FAILURES, train_life_head};
use runout_training::{AssetTrainingData, LossWeights, TrainingDevice, TrainingSettings, adapt_model};
use serde_json::json;

use super::study::Study;
use super::training_options::TrainingOptions;
use crate::options::{Plant, usage_error};
use crate::terminal::create_stage_reporter;

impl TrainingOptions {
    pub fn open_device(&self) -> Result<TrainingDevice> {
        TrainingDevice::open(self.device).map_err(|error| usage_error(error.to_string()))
    }

    /// The settings for training from random weights.
    pub fn to_scratch_settings(&self) -> TrainingSettings {
        self.to_settings(12_000, 4e-3)
    }

    /// The settings for adapting an existing model to an archive.
    pub fn to_adaptation_settings(&self) -> TrainingSettings {
        self.to_settings(600, 7e-4)
    }

    fn to_settings(&self, default_steps: u32, learning_rate: f64) -> TrainingSettings {
        let default_weights = LossWeights::default();
        TrainingSettings {
            seed: self.seed,
            steps: self.steps.unwrap_or(default_steps) as usize,
            learning_rate,
            weights: if self.no_physics { LossWeights { physics: 0.0, ..default_weights } } else { default_weights },
            solver: self.solver,
        }
    }
}

impl Study {
    pub fn collect_training_data(&self) -> Result<BTreeMap<Name, AssetTrainingData>> {
        self.fold_outputs(self.plant.model.clone(), AssetTrainingData::add_output)
    }

    /// Trains the encoder, and each machine type's life head and priors, on `assets`.
    pub fn train_model(
        &self,
        assets: &[(&Name, &AssetTrainingData)],
        device: &TrainingDevice,
        settings: &TrainingSettings,
    ) -> Result<Model> {
        let Plant { fleet, model: initial_model, events, .. } = &self.plant;
        let progress = create_stage_reporter();
        let examples: Vec<_> = assets.iter().flat_map(|(name, data)| data.build_examples(name, &self.labels)).collect();
        let mut model = adapt_model(device, initial_model, &examples, settings, &progress)?;

        let (mut machine_types, mut statuses) = (BTreeMap::<_, (_, Vec<_>)>::new(), Vec::new());
        for (asset, data) in
            assets.iter().filter_map(|(name, data)| Some((fleet.get_asset(fleet.find_asset_id(name)?), data)))
        {
            statuses.push(data.build_status(asset));
            let (machine, lives) = machine_types.entry(&asset.machine.kind).or_insert((&asset.machine, Vec::new()));
            if list_life_inputs(machine) == list_life_inputs(&asset.machine) {
                lives.extend(data.build_lives(events.iter().filter(|event| event.asset == asset.name)));
            }
        }
        let life_settings =
            LifeSettings { seed: settings.seed, physics_weight: f32::from(u8::from(settings.weights.physics > 0.0)) };
        for (machine_type, (machine, lives)) in machine_types {
            let failure_count = lives.iter().filter(|life| life.has_failed).count();
            let life_counts = json!({ "failed": failure_count, "censored": lives.len() - failure_count });
            model.card.data.insert(format!("lives_of_{machine_type}"), life_counts);
            if failure_count >= MIN_FAILURES {
                let (head, scores) = train_life_head(machine, &lives, &life_settings, &progress);
                let scores = scores.into_iter().map(|(name, score)| (format!("{machine_type}: {name}"), score));
                model.card.scores.extend(scores);
                model.life_heads.insert(machine_type.clone(), Arc::new(head));
            }
        }
        model.priors.extend(FleetViews::compute_priors(&statuses));
        let fingerprint = format!("{:016x}", self.archive.get_fingerprint());
        model.card.data.insert("archive_fingerprint".into(), json!(fingerprint));
        Ok(model.assign_version())
    }

    /// Returns each asset's history under a model that was trained on the other folds.
    pub fn cross_validate(&self, fold_count: usize, options: &TrainingOptions) -> Result<BTreeMap<Name, AssetHistory>> {
        let device = options.open_device()?;
        let assets = self.collect_training_data()?;
        if assets.len() < fold_count {
            return Err(usage_error(format!("--folds is {fold_count}, and the archive has {} assets", assets.len())));
        }
        let mut histories = BTreeMap::new();
        for fold in 0..fold_count {
            let training_assets: Vec<_> = assets
                .iter()
                .enumerate()
                .filter(|(index, _)| index % fold_count != fold)
                .map(|(_, asset)| asset)
                .collect();
            let model = Arc::new(self.train_model(&training_assets, &device, &options.to_adaptation_settings())?);
            histories.extend(self.collect_histories(model)?.into_iter().skip(fold).step_by(fold_count));
        }
        Ok(histories)
    }
}
