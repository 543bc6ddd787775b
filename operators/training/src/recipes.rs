//! Training from scratch on simulated examples, and adaptation of an existing model to a plant's frames.

use std::collections::BTreeSet;

use runout_model::view::{FACTOR_COUNT, FACTORS};
use runout_model::{Example, Model, ModelCard};
use runout_simulator::{Variety, create_rng};
use serde_json::json;

use crate::fit::{TrainingSet, fit};
use crate::network::initialise_layers;
use crate::{ModelScores, ProgressCallback, TrainingDevice, TrainingError, TrainingSettings, simulate_examples};

/// A gate of 1 doubles the physical evidence.
const GATE_EXPONENT: f32 = std::f32::consts::LN_2;
/// Simulated machines that are mixed with a plant's frames, to prevent forgetting of faults that the plant has not had.
pub const REHEARSAL_MACHINE_COUNT: usize = 100;

/// Returns the training and held-out examples. It holds out one in `part_count` assets or, if there is only one
/// asset, the last 1 / `part_count` of its frames.
fn split_examples(examples: &[Example], part_count: usize, seed: u64) -> (Vec<&Example>, Vec<&Example>) {
    let mut assets: Vec<_> =
        examples.iter().map(|example| &example.asset).collect::<BTreeSet<_>>().into_iter().collect();
    if assets.len() == 1 {
        let (training, held_out) = examples.split_at(examples.len() - examples.len() / part_count);
        return (training.iter().collect(), held_out.iter().collect());
    }
    rand::seq::SliceRandom::shuffle(&mut assets[..], &mut create_rng(seed, 2));
    let held_out: BTreeSet<_> = assets.into_iter().step_by(part_count).collect();
    examples.iter().partition(|example| !held_out.contains(&example.asset))
}

fn create_card(
    device: &TrainingDevice,
    settings: &TrainingSettings,
    training: &[&Example],
    held_out: &[&Example],
) -> ModelCard {
    let count_assets =
        |examples: &[&Example]| examples.iter().map(|example| &example.asset).collect::<BTreeSet<_>>().len();
    let summarise = |examples| json!({ "assets": count_assets(examples), "views": examples.len() });
    ModelCard {
        data: [("trained_on".into(), summarise(training)), ("held_out".into(), summarise(held_out))].into(),
        settings: [("encoder".into(), json!(settings)), ("device".into(), json!(device.name))].into(),
        ..ModelCard::default()
    }
}

pub fn train_from_scratch(
    device: &TrainingDevice,
    examples: &[Example],
    settings: &TrainingSettings,
    progress: ProgressCallback,
) -> Result<Model, TrainingError> {
    let (training, held_out) = split_examples(examples, 12, settings.seed);
    // For a bearing defect, harmonics, sidebands and stationarity add information to the physical score. A tone has
    // only its level, and the simulator does not model the variance of healthy tones.
    let gate_exponents = FACTORS.map(|factor| if factor.mechanism.is_bearing() { GATE_EXPONENT } else { 0.0 });
    let initial_model = Model::new(initialise_layers(&mut create_rng(settings.seed, 0)), gate_exponents);
    let mut model = fit(
        device,
        &initial_model,
        &TrainingSet { training: &training, rehearsal: &[], held_out: &held_out, learns_adapters: false },
        settings,
        progress,
    )?;
    model.card = create_card(device, settings, &training, &held_out);
    let physics_only_scores = ModelScores::compute(&initial_model.to_physics_only(), held_out.iter().copied());
    model.card.scores.extend(physics_only_scores.compute_f1().map(|f1| ("physics_alone_f1".into(), f1)));
    ModelScores::compute(&model, held_out).insert_into("", &mut model.card.scores);
    Ok(model)
}

/// Keeps the encoder of `initial_model` if training makes it worse on the held-out assets.
pub fn adapt_model(
    device: &TrainingDevice,
    initial_model: &Model,
    examples: &[Example],
    settings: &TrainingSettings,
    progress: ProgressCallback,
) -> Result<Model, TrainingError> {
    let (training, held_out) = split_examples(examples, 4, settings.seed);
    let mut model = initial_model.clone();
    if !training.is_empty() && !held_out.is_empty() {
        let rehearsal = simulate_examples(settings.seed, REHEARSAL_MACHINE_COUNT, Variety::Wide, progress);
        let mut trained = fit(
            device,
            initial_model,
            &TrainingSet { training: &training, rehearsal: &rehearsal, held_out: &held_out, learns_adapters: false },
            settings,
            progress,
        )?;
        // A factor with positive labels from the plant has a calibrated gate.
        for factor in
            (0..FACTOR_COUNT).filter(|factor| training.iter().any(|example| example.faults[*factor] == Some(true)))
        {
            trained.gate_exponents[factor] = GATE_EXPONENT;
        }
        let [before, after] =
            [initial_model, &trained].map(|model| ModelScores::compute(model, held_out.iter().copied()));
        if after.compute_f1() >= before.compute_f1() && after.false_positives <= before.false_positives {
            model = trained;
        }
    }
    model.card = ModelCard {
        parent: Some(initial_model.card.version.clone()),
        ..create_card(device, settings, &training, &held_out)
    };
    if !held_out.is_empty() {
        ModelScores::compute(initial_model, held_out.iter().copied()).insert_into("parent_", &mut model.card.scores);
        ModelScores::compute(&model, held_out).insert_into("", &mut model.card.scores);
    }
    Ok(model)
}
