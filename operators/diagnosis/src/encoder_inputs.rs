//! Builds the encoder's views of one sensor's frame. Changing what an input means needs a new `VIEW_VERSION`.

use runout_fleet::{Mechanism, SensorId};
use runout_model::View;
use runout_model::view::{FACTOR_COUNT, FACTORS, SERIES_COUNT, find_factor_index};
use runout_physics::dynamics::Support;
use runout_physics::{Comb, Impacts, Pattern, SensorFeatures, SignatureSet, SpeedEstimate};
use serde::{Deserialize, Serialize};

use crate::encoder_stage::SlipEstimate;
use crate::scoring::SensorScores;

/// The context has three values for each slot of tones, sixteen for each defect family, the scores, and then the rest.
const PER_TONE: usize = 3;
const PER_FAMILY: usize = 16;
const TONE_SLOTS: usize = 12;
const FAMILIES_OFFSET: usize = PER_TONE * TONE_SLOTS;
const SCORES_OFFSET: usize = FAMILIES_OFFSET + 4 * PER_FAMILY;
const GLOBALS_OFFSET: usize = SCORES_OFFSET + FACTOR_COUNT;
/// The amplitude over the floor that the best of many tries reaches in plain noise.
const NOISE_AMPLITUDE: f32 = 2.5;

/// A view, and the signature that each of its factors stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EncoderInput {
    pub sensor: SensorId,
    pub view: View,
    pub signatures: [Option<usize>; FACTOR_COUNT],
}

pub struct EncoderInputBuilder<'a> {
    pub signature_set: &'a SignatureSet,
    pub features: &'a SensorFeatures,
    pub scores: &'a SensorScores,
    pub speed: &'a SpeedEstimate,
    pub support: Option<Support>,
    /// By signature: the slip that this machine has shown so far.
    pub slips: &'a [SlipEstimate],
    /// The load over the reference load.
    pub load: f32,
    /// The signature index and score of the highest temperature score.
    pub max_temperature: Option<(usize, f32)>,
}

fn compress_ratio(ratio: f32) -> f32 {
    ratio.ln_1p() / 4.0
}

fn write_series(view: &mut View, series: usize, steps: &[f32]) {
    for (row, step) in view.series.chunks_exact_mut(SERIES_COUNT).zip(steps) {
        row[series] = step / (1.0 + 0.25 * step.abs());
    }
}

impl EncoderInputBuilder<'_> {
    /// One view holds one signature of each factor, so a machine with two bearings on a sensor gets two views.
    pub fn build_inputs(&self) -> Vec<EncoderInput> {
        let (mut inputs, mut view_indices) = (Vec::<EncoderInput>::new(), [0; FACTOR_COUNT]);
        let (mut group, mut family) = (0, 0);
        for (index, signature) in self.signature_set.signatures.iter().enumerate() {
            let (groups, comb) = (group..group + signature.get_groups().len(), family);
            (group, family) = (groups.end, family + usize::from(signature.get_impacts().is_some()));
            let max_temperature =
                self.max_temperature.filter(|(signature_index, _)| *signature_index == index).map(|(_, score)| score);
            let score = self.scores.evidence[index].as_ref().map(|evidence| evidence.score).or(max_temperature);
            let (Some(factor), Some(score)) = (find_factor_index(signature.mechanism), score) else { continue };
            if view_indices[factor] == inputs.len() {
                inputs.push(EncoderInput {
                    sensor: self.features.sensor,
                    view: self.build_common_view(),
                    signatures: [None; FACTOR_COUNT],
                });
            }
            let EncoderInput { view, signatures, .. } = &mut inputs[view_indices[factor]];
            view_indices[factor] += 1;
            (signatures[factor], view.scores[factor], view.context[SCORES_OFFSET + factor]) =
                (Some(index), Some(score), (2.0 * score).ln_1p());
            let slots = FACTORS[factor].slots.clone();
            match &signature.pattern {
                Pattern::Tones(_) => {
                    slots.zip(groups).for_each(|(slot, group)| self.add_tone(view, signature.mechanism, slot, group))
                }
                Pattern::Impacts(impacts) => {
                    if let Some(detected) = &self.features.combs[comb] {
                        add_defect_family(
                            view,
                            slots.start,
                            impacts,
                            detected,
                            self.scores.impact_rises[comb],
                            self.slips[index].mean,
                        );
                    }
                }
                Pattern::Temperature => (view.observed[slots.start], view.template[slots.start]) = (score, 1.0),
            }
        }
        if inputs.is_empty() {
            inputs.push(EncoderInput {
                sensor: self.features.sensor,
                view: self.build_common_view(),
                signatures: [None; FACTOR_COUNT],
            });
        }
        inputs
    }

    fn build_common_view(&self) -> View {
        let (mut view, features) = (View::default(), self.features);
        let hz = self.speed.hz.unwrap_or(0.0);
        let deviation =
            self.speed.stated_hz.map_or(0.0, |stated| (hz / stated - 1.0).abs() + self.speed.variation) as f32;
        view.operating = [self.load.clamp(0.0, 3.0), (30.0 * deviation).min(3.0)];
        if let Some(support) = self.support.filter(|_| hz > 0.0) {
            view.support = [(support.natural_hz / hz as f32).clamp(0.3, view.support[0]), support.damping];
        }
        let broadband = self.scores.broadband.as_ref();
        let twice_over_once = features
            .levels
            .first()
            .zip(features.levels.get(1))
            .and_then(|(once, twice)| Some(twice.as_ref()?.db - once.as_ref()?.db));
        view.context[GLOBALS_OFFSET..].copy_from_slice(&[
            compress_ratio(features.modulation[0]),
            compress_ratio(features.modulation[1]),
            compress_ratio(features.modulation[2]),
            (features.quality.kurtosis / 3.0).max(0.1).ln().min(3.0),
            ((hz * features.duration_seconds).clamp(20.0, 160.0) as f32 / 80.0).ln(),
            f32::from(u8::from(broadband.is_some())),
            broadband.map_or(0.0, |evidence| evidence.score.min(3.0)),
            twice_over_once.map_or(0.0, |db| (db / 20.0).clamp(-2.0, 2.0)),
            view.operating[0] - 1.0,
            view.operating[1],
        ]);
        features
            .trajectories
            .iter()
            .enumerate()
            .for_each(|(index, steps)| write_series(&mut view, SERIES_COUNT - 4 + index, steps));
        view
    }

    fn add_tone(&self, view: &mut View, mechanism: Mechanism, slot: usize, group: usize) {
        let Some(level) = self.features.levels[group] else { return };
        let rise_db = self.scores.tone_rises[group];
        let context =
            [rise_db.map_or(0.0, |db| (db / 20.0).clamp(-1.0, 3.0)), (level.prominence_db / 40.0).clamp(0.0, 2.0), 1.0];
        view.context[PER_TONE * slot..][..PER_TONE].copy_from_slice(&context);
        // The rotor's response is its force times the closed form, which leaves the force for the latent.
        let support = Support { natural_hz: view.support[0], damping: view.support[1] };
        let gain = match mechanism {
            Mechanism::Imbalance => support.compute_gain(1.0),
            Mechanism::Misalignment => support.compute_gain(2.0),
            _ => 1.0,
        };
        if let Some(rise_db) = rise_db {
            // A rise of 3 dB is within what healthy lines do.
            view.observed[slot] = gain * (10f32.powf((rise_db.min(60.0) - 3.0) / 20.0) - 1.0).max(0.0);
            view.template[slot] = gain;
        }
    }
}

fn add_defect_family(
    view: &mut View,
    slot: usize,
    impacts: &Impacts,
    comb: &Comb,
    rises_db: Option<[f32; 2]>,
    mean_slip: f32,
) {
    let family = (slot - TONE_SLOTS) / comb.lines.len();
    let mut bands = comb.combs.map(|(ratio, _)| ratio);
    bands.sort_by(|a, b| b.total_cmp(a));
    let [comb_rise, line_rise] = rises_db.unwrap_or_default().map(|db| (db / 20.0).clamp(-1.0, 2.0));
    let context = &mut view.context[FAMILIES_OFFSET + PER_FAMILY * family..][..PER_FAMILY];
    context[..7].copy_from_slice(&comb.lines.map(compress_ratio));
    context[7..].copy_from_slice(&[
        compress_ratio(bands[0]),
        compress_ratio(bands[1]),
        compress_ratio(bands[3]),
        compress_ratio(comb.fundamentals.iter().map(|(ratio, _)| *ratio).fold(0.0, f32::max)),
        comb_rise,
        line_rise,
        (25.0 * (comb.slip - mean_slip).abs()).min(1.5),
        comb.clearance.clamp(0.0, 6.0) / 6.0,
        1.0,
    ]);
    for (index, (ratio, weight)) in comb.lines.iter().zip(impacts.weights).enumerate() {
        (view.observed[slot + index], view.template[slot + index]) =
            ((ratio.sqrt() - NOISE_AMPLITUDE).max(0.0) / NOISE_AMPLITUDE, weight);
    }
    comb.trajectories.iter().enumerate().for_each(|(harmonic, steps)| write_series(view, 3 * family + harmonic, steps));
}
