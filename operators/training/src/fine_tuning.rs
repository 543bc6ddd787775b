//! One round of online fine-tuning, and the acceptance checks for its candidate model.

use runout_model::view::FACTOR_COUNT;
use runout_model::{Example, Model, ModelCard, Solver};
use runout_simulator::Variety;
use serde_json::json;

use crate::fit::{TrainingSet, fit};
use crate::recipes::REHEARSAL_MACHINE_COUNT;
use crate::{LossWeights, ModelScores, TrainingDevice, TrainingSettings, TuningError, simulate_examples};

const STEPS_PER_ROUND: usize = 800;
const MIN_EXAMPLES: usize = 64;
/// The regression set of simulated faults is the same in every round and release, and is never trained on.
const REGRESSION_SEED: u64 = 0x006b_6e6f_776e;
const REGRESSION_MACHINE_COUNT: usize = 40;
/// A candidate's held-out misfit must be below this fraction of the serving model's.
const MAX_MISFIT_RATIO: f64 = 0.97;
/// Evidence at or above this score may be a developing fault.
const DEVELOPING_FAULT_SCORE: f32 = 0.5;
/// The maximum number of changed diagnoses per example.
const MAX_FLIP_FRACTION: f32 = 0.005;
/// The minimum ratio of the candidate's gate gain on developing faults to the serving model's.
const MIN_GAIN_RATIO: f32 = 0.99;
/// The maximum magnitude of an input in a valid view.
const MAX_INPUT: f32 = 12.0;

pub struct FineTuner {
    device: TrainingDevice,
    settings: TrainingSettings,
    /// The rehearsal set and the regression set, generated in the first round.
    simulated: Option<[Vec<Example>; 2]>,
}

fn is_valid_example(example: &Example) -> bool {
    let view = &example.view;
    let has_valid_amplitudes =
        view.observed.iter().chain(&view.template).all(|amplitude| amplitude.is_finite() && *amplitude >= 0.0);
    has_valid_amplitudes
        && view.series.iter().chain(&view.context).chain(&view.operating).all(|input| input.abs() <= MAX_INPUT)
}

/// Fails if `candidate` changes the diagnoses of unlabelled `examples`, or attenuates evidence of developing faults.
fn check_diagnosis_stability(serving: &Model, candidate: &Model, examples: &[&Example]) -> Result<(), TuningError> {
    let (mut flip_count, mut serving_gain, mut candidate_gain) = (0_u32, 0.0_f32, 0.0_f32);
    for Example { asset, view, faults, .. } in examples {
        let encodings = [serving, candidate].map(|model| model.encode(asset, view));
        for (factor, score) in (0..FACTOR_COUNT)
            .filter(|factor| faults[*factor].is_none())
            .filter_map(|factor| Some((factor, view.scores[factor]?)))
        {
            let (before, after) =
                (serving.apply_gate(factor, score, &encodings[0]), candidate.apply_gate(factor, score, &encodings[1]));
            flip_count += u32::from((before >= 1.0) != (after >= 1.0));
            if score >= DEVELOPING_FAULT_SCORE {
                serving_gain += before / score;
                candidate_gain += after / score;
            }
        }
    }
    if flip_count as f32 > MAX_FLIP_FRACTION * examples.len() as f32 {
        Err(TuningError::DiagnosesChanged { flip_count })
    } else if candidate_gain < MIN_GAIN_RATIO * serving_gain {
        Err(TuningError::EvidenceAttenuated)
    } else {
        Ok(())
    }
}

impl FineTuner {
    pub fn new(device: TrainingDevice) -> Self {
        let weights = LossWeights { physics: 2.0, ..LossWeights::default() };
        Self {
            device,
            settings: TrainingSettings {
                seed: 0,
                steps: STEPS_PER_ROUND,
                learning_rate: 2e-3,
                weights,
                solver: Solver::ClosedForm,
            },
            simulated: None,
        }
    }

    /// Returns a candidate that passed all acceptance checks and has no version yet. It uses one thread.
    pub fn fine_tune(&mut self, serving: &Model, examples: &[Example]) -> Result<Model, TuningError> {
        let mut usable: Vec<_> =
            examples.iter().filter(|example| example.view.scores.iter().any(Option::is_some)).collect();
        if usable.len() < MIN_EXAMPLES {
            return Err(TuningError::TooFewExamples { count: usable.len(), min_count: MIN_EXAMPLES });
        } else if !usable.iter().all(|example| is_valid_example(example)) {
            return Err(TuningError::CorruptExamples);
        }
        // The split is by runs of 4 frames, because consecutive frames of an asset are highly correlated.
        usable.sort_by_key(|example| (&example.asset, example.time));
        let (held_out, training): (Vec<_>, Vec<_>) =
            usable.chunks(4).enumerate().partition(|(index, _)| index % 4 == 3);
        let [held_out, training] = [held_out, training]
            .map(|runs| runs.into_iter().flat_map(|(_, run)| run.iter().copied()).collect::<Vec<_>>());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
        let simulate = |(seed, machine_count)| {
            pool.install(|| simulate_examples(seed, machine_count, Variety::Wide, &|_, _, _| {}))
        };
        let [rehearsal, regression_set] = &*self.simulated.get_or_insert_with(|| {
            [(0, REHEARSAL_MACHINE_COUNT), (REGRESSION_SEED, REGRESSION_MACHINE_COUNT)].map(simulate)
        });

        // Rehearsal examples are unlabelled, so that they anchor the gates. Labels would shift the gates and diagnoses.
        let rehearsal: Vec<_> =
            rehearsal.iter().map(|example| Example { faults: [None; FACTOR_COUNT], ..example.clone() }).collect();
        self.settings.seed += 1;
        let training_set =
            TrainingSet { training: &training, rehearsal: &rehearsal, held_out: &held_out, learns_adapters: true };
        let mut candidate = fit(&self.device, serving, &training_set, &self.settings, &|_, _, _| {})?;

        let [before, after] = [serving, &candidate].map(|model| ModelScores::compute(model, held_out.iter().copied()));
        let [regression_before, regression_after] =
            [serving, &candidate].map(|model| ModelScores::compute(model, regression_set));
        let improves_on_labels =
            after.true_positives + before.false_positives > before.true_positives + after.false_positives;
        if !(after.misfit < MAX_MISFIT_RATIO * before.misfit || improves_on_labels && after.misfit <= before.misfit) {
            return Err(TuningError::NoImprovement { candidate_misfit: after.misfit, serving_misfit: before.misfit });
        } else if regression_after.true_positives < regression_before.true_positives
            || regression_after.compute_f1() < regression_before.compute_f1().map(|f1| f1 - 0.005)
        {
            return Err(TuningError::Regression { candidate: regression_after, serving: regression_before });
        }
        check_diagnosis_stability(serving, &candidate, &usable)?;
        candidate.card = ModelCard {
            parent: Some(serving.card.version.clone()),
            data: [("fine_tuned_on".into(), json!({ "views": training.len(), "held_out": held_out.len() }))].into(),
            settings: [("encoder".into(), json!(self.settings)), ("device".into(), json!(self.device.name))].into(),
            ..ModelCard::default()
        };
        [("parent_", before), ("", after), ("known_", regression_after)]
            .iter()
            .for_each(|(prefix, scores)| scores.insert_into(prefix, &mut candidate.card.scores));
        Ok(candidate)
    }
}
