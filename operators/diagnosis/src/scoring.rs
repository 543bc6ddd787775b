//! Scores one vibration or current sensor's features against the noise floor and the sensor's baselines.

use std::collections::BTreeMap;
use std::f32::consts::{SQRT_2, TAU};

use runout_fleet::{Machine, Mechanism, Name, SensorKind, Time};
use runout_model::Prior;
use runout_physics::{Comb, GroupLevel, LineGroup, Pattern, SensorFeatures, Signature, SignatureSet};
use runout_signal::{ENVELOPE_BANDS, OCTAVE_COUNT, to_decibels};

use crate::baseline::{Baseline, LearningRules, OperatingPoint};
use crate::statistics::RobustStatistics;

/// Load shows as a motor's slip of about 1%, and a line that grows as the speed to the fourth moves 1 dB in 3%.
const TONES: LearningRules =
    LearningRules { learning_tolerance: 0.005, tolerance: 0.03, min_clip: 3.0, run_in_feature_count: 0 };
const IMPACTS: LearningRules =
    LearningRules { learning_tolerance: 0.06, tolerance: 0.06, min_clip: 3.0, run_in_feature_count: 0 };
/// The features are the octaves, the whole RMS in dB, and the mean.
const LEVELS: LearningRules = LearningRules { run_in_feature_count: OCTAVE_COUNT + 1, min_clip: 1.0, ..IMPACTS };
pub const RMS_INDEX: usize = OCTAVE_COUNT;
pub const MEAN_INDEX: usize = OCTAVE_COUNT + 1;

/// Nine in ten healthy frames stay within this many standard deviations.
const HEALTHY_DEVIATIONS: f32 = 1.645;
const THRESHOLD_DEVIATIONS: f32 = 3.0;
/// A lifted floor, as from a failing bearing, is not a line.
const PROMINENCE_DB: f32 = 10.0;
/// Harmonics under a quarter of the same sensor's 1× are harmless, however they grew.
const SHARE_DB: f32 = -12.0;
/// A line that alone carries this share of the zone B limit names the cause, even with no baseline.
const ZONE_SHARE: f32 = 0.7;
/// Noise passes these ratios with a chance of e^(−3 × 7) and e^(−13) a try.
pub const COMB: f32 = 7.0;
const LONE_LINE: f32 = 13.0;
/// A defect line must double in amplitude over its baseline.
const IMPACT_RISE_DB: f32 = 6.0;
/// A comb of this many thresholds during commissioning is a fault, and is not learned as normal.
const BORN_FAULTY: f32 = 2.0;
/// A lone line counts only against a baseline that knows its spread.
const LONE_LINE_FRAMES: u32 = 12;
/// Five times the power, about the width of an ISO zone, in at least two octaves.
const BROADBAND_DB: f32 = 7.0;
/// For so many commissioning periods levels still wander, and their limit is wider by this factor.
const RUN_IN: (u32, f32) = (4, 1.5);
/// Assets of one type differ by mounting, so a type's prior is held with this much more margin.
const PRIOR_MARGIN_DB: f32 = 6.0;
/// Another regime's baseline is held with this much more margin, and its lines may grow as this power of the speed.
const OTHER_REGIME_DB: f32 = 6.0;
const SPEED_POWER: f32 = 4.0;

/// One sensor's evidence for one signature.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// The departure from a healthy machine. 1 is the threshold.
    pub score: f32,
    pub hz: Option<f32>,
    /// In the sensor's unit; for impacts, as a multiple of the envelope's floor.
    pub amplitude: Option<f32>,
    /// As a multiple of the baseline's amplitude.
    pub rise: Option<f32>,
    /// It rests on a fundamental with no harmonics.
    pub is_single_line: bool,
    /// It comes from the joint inference, in which the defect families have already competed.
    pub is_inferred: bool,
    /// The encoder's latent, gate and misfit.
    pub encoder_outputs: Option<[f32; 3]>,
}

/// One sensor's scores in one frame.
#[derive(Clone, Debug, Default)]
pub struct SensorScores {
    /// By signature.
    pub evidence: Vec<Option<Evidence>>,
    pub broadband: Option<Evidence>,
    /// By group, in dB over the baseline; and by signature of impacts, the comb's and the fundamental's.
    pub tone_rises: Vec<Option<f32>>,
    pub impact_rises: Vec<Option<[f32; 2]>>,
}

#[derive(Clone, Debug, Default)]
pub struct SensorBaselines {
    pub levels: Baseline,
    pub components: BTreeMap<Name, Baseline>,
}

/// The frame that is being scored.
pub struct FrameContext<'a> {
    pub machine: &'a Machine,
    pub signature_set: &'a SignatureSet,
    pub time: Time,
    pub point: OperatingPoint,
    /// While this is set, a new regime must not be learned as normal.
    pub is_fault_suspected: bool,
    pub priors: Option<&'a BTreeMap<Name, Prior>>,
}

fn from_decibels(db: f32) -> f32 {
    10f32.powf(db / 10.0)
}

pub fn format_parameter_name(sensor: &str, component: &str, index: usize, group: &LineGroup) -> Name {
    format!(
        "{sensor}: {component} {}{}",
        group.label,
        if index == 2 && group.label.contains("sidebands") { " of the driven wheel" } else { "" }
    )
    .into()
}

impl SensorBaselines {
    pub fn collect_level_features(features: &SensorFeatures) -> [f32; OCTAVE_COUNT + 2] {
        std::array::from_fn(|index| match index {
            RMS_INDEX => to_decibels(features.quality.rms.powi(2)),
            MEAN_INDEX => features.quality.mean,
            octave => features.octaves_db[octave],
        })
    }

    /// Scores a running frame, and then adds it to the baselines.
    pub fn score_frame(&mut self, context: &FrameContext, features: &SensorFeatures) -> SensorScores {
        let FrameContext { machine, signature_set, time, .. } = *context;
        let mut point = context.point.clone();
        point.settings.push((features.rate_hz as f32, 0.0));
        let is_fault_suspected = context.is_fault_suspected || features.quality.is_clipped;
        let mut scores = SensorScores::default();
        if machine.get_sensor(features.sensor).kind.is_vibration() {
            self.levels.end_commissioning_if_due(machine, time);
            let values = Self::collect_level_features(features);
            scores.broadband = self.score_broadband(context, &point, features, &values);
            self.levels.add_frame(&LEVELS, machine, time, &point, &values, is_fault_suspected);
        }
        let (mut levels, mut combs) = (&features.levels[..], &features.combs[..]);
        // A component's signatures are next to each other, and of one pattern.
        for signatures in signature_set.signatures.chunk_by(|a, b| {
            a.component == b.component
                && a.get_impacts().is_some() == b.get_impacts().is_some()
                && a.get_groups().is_empty() == b.get_groups().is_empty()
        }) {
            let own_levels = levels
                .split_off(..signatures.iter().map(|signature| signature.get_groups().len()).sum())
                .unwrap_or_default();
            let own_combs =
                combs.split_off(..signatures.iter().filter_map(Signature::get_impacts).count()).unwrap_or_default();
            if own_levels.iter().all(Option::is_none) && own_combs.iter().all(Option::is_none) {
                scores.evidence.extend(signatures.iter().map(|_| None));
                scores.tone_rises.extend(own_levels.iter().map(|_| None));
                scores.impact_rises.extend(own_combs.iter().map(|_| None));
                continue;
            }
            let baseline = self.components.entry(signatures[0].component.clone()).or_default();
            baseline.end_commissioning_if_due(machine, time);
            if matches!(signatures[0].pattern, Pattern::Impacts(_)) {
                // Ratios to the floor change little with speed, so the nearest regime serves until a new one is learned.
                let statistics = baseline.find_statistics(&point, f32::MAX).or(baseline
                    .find_largest_regime()
                    .map(|(_, statistics)| statistics)
                    .filter(|_| baseline.ready_time.is_some()));
                score_impacts(signatures, own_combs, statistics, &mut scores);
                let ratios = |comb: &Option<Comb>, index: usize| {
                    comb.as_ref().map(|comb| {
                        [comb.combs, comb.fundamentals][index / ENVELOPE_BANDS.len()][index % ENVELOPE_BANDS.len()].0
                    })
                };
                let values = own_combs.iter().flat_map(|comb| {
                    (0..2 * ENVELOPE_BANDS.len())
                        .map(move |index| ratios(comb, index).map_or(f32::NAN, |ratio| to_decibels(ratio.max(1.0))))
                });
                baseline.add_frame(&IMPACTS, machine, time, &point, &values.collect::<Vec<_>>(), is_fault_suspected);
            } else {
                score_tones(
                    context,
                    features,
                    signatures,
                    own_levels,
                    (baseline, baseline.find_statistics(&point, TONES.tolerance)),
                    &mut scores,
                );
                let values: Vec<_> = own_levels.iter().map(|level| level.map_or(f32::NAN, |level| level.db)).collect();
                if !features.quality.is_clipped {
                    baseline.add_frame(&TONES, machine, time, &point, &values, is_fault_suspected);
                }
            }
        }
        scores
    }

    fn score_broadband(
        &self,
        context: &FrameContext,
        point: &OperatingPoint,
        features: &SensorFeatures,
        values: &[f32],
    ) -> Option<Evidence> {
        let (statistics, ready_time) = (self.levels.find_statistics(point, LEVELS.tolerance)?, self.levels.ready_time?);
        let running_in =
            context.machine.baseline.is_none() && context.time < ready_time + context.machine.commissioning * RUN_IN.0;
        let limit = |octave: usize| {
            BROADBAND_DB.max(THRESHOLD_DEVIATIONS * statistics.deviation[octave])
                * if running_in { RUN_IN.1 } else { 1.0 }
        };
        let mut scores: [f32; OCTAVE_COUNT] =
            std::array::from_fn(|octave| ((values[octave] - statistics.center[octave]) / limit(octave)).max(0.0));
        scores.sort_by(f32::total_cmp);
        let rise = Some(from_decibels(values[RMS_INDEX] - statistics.center[RMS_INDEX]).sqrt());
        Some(Evidence {
            score: scores[OCTAVE_COUNT - 2],
            amplitude: Some(features.quality.rms),
            rise,
            ..Evidence::default()
        })
    }
}

fn score_impacts(
    signatures: &[Signature],
    combs: &[Option<Comb>],
    statistics: Option<&RobustStatistics>,
    scores: &mut SensorScores,
) {
    for (family, (signature, comb)) in signatures.iter().zip(combs).enumerate() {
        let (Some(impacts), Some(comb)) = (signature.get_impacts(), comb) else {
            scores.evidence.push(None);
            scores.impact_rises.push(None);
            continue;
        };
        let feature = |kind: usize, band: usize| (2 * family + kind) * ENVELOPE_BANDS.len() + band;
        let center = |kind, band| {
            statistics
                .map(|statistics| from_decibels(statistics.center[feature(kind, band)]))
                .filter(|center| !center.is_nan())
        };
        let learned = |kind, band| {
            let (statistics, center) = (statistics?, center(kind, band)?);
            // The centre is uncertain too.
            let doubt = (1.0 + 1.0 / statistics.frame_count as f32).sqrt();
            Some(
                center
                    * from_decibels(
                        doubt * IMPACT_RISE_DB.max(THRESHOLD_DEVIATIONS * statistics.deviation[feature(kind, band)]),
                    ),
            )
        };
        let born_faulty = (0..ENVELOPE_BANDS.len())
            .any(|band| center(0, band) >= Some(BORN_FAULTY * COMB * impacts.threshold_factor));
        let knows_spread = statistics.is_some_and(|statistics| statistics.frame_count >= LONE_LINE_FRAMES);
        let candidates = (0..ENVELOPE_BANDS.len()).flat_map(|band| {
            let comb_limit =
                learned(0, band).filter(|_| !born_faulty).unwrap_or(0.0).max(COMB * impacts.threshold_factor);
            let line_limit = learned(1, band)
                .filter(|_| knows_spread)
                .map_or(f32::INFINITY, |limit| limit.max(LONE_LINE * impacts.threshold_factor));
            [(comb.combs[band].0 / comb_limit, 0, band), (comb.fundamentals[band].0 / line_limit, 1, band)]
        });
        let (score, kind, band) =
            candidates.fold((0.0, 0, 0), |best, candidate| if candidate.0 > best.0 { candidate } else { best });
        let ratio = |kind: usize, band: usize| [comb.combs, comb.fundamentals][kind][band];
        let rise = |kind, band| Some(ratio(kind, band).0.max(1.0) / center(kind, band)?);
        let highest =
            |kind| (0..ENVELOPE_BANDS.len()).filter_map(|band| rise(kind, band)).reduce(f32::max).map(to_decibels);
        scores.impact_rises.push(highest(0).zip(highest(1)).map(Into::into));
        scores.evidence.push(Some(Evidence {
            score,
            hz: Some(ratio(if ratio(0, band).0 >= COMB { 0 } else { kind }, band).1),
            amplitude: comb.fundamentals.iter().map(|line| line.0.sqrt()).reduce(f32::max),
            rise: rise(kind, band).map(f32::sqrt),
            is_single_line: comb.combs.iter().all(|(ratio, _)| *ratio < COMB),
            ..Evidence::default()
        }));
    }
}

fn score_tones(
    context: &FrameContext,
    features: &SensorFeatures,
    signatures: &[Signature],
    levels: &[Option<GroupLevel>],
    (baseline, statistics): (&Baseline, Option<&RobustStatistics>),
    scores: &mut SensorScores,
) {
    let sensor = context.machine.get_sensor(features.sensor);
    // No regime is learned while a fault is suspected, so a second fault there would go unseen for good.
    let nearest = context
        .point
        .hz
        .filter(|_| statistics.is_none() && context.is_fault_suspected)
        .and_then(|hz| baseline.find_nearest_by_speed(hz));
    let mut levels_in_turn = levels.iter().enumerate();
    for signature in signatures {
        let mut best: Option<Evidence> = None;
        for ((index, group), (feature, level)) in signature.get_groups().iter().enumerate().zip(&mut levels_in_turn) {
            let own = statistics
                .map(|statistics| (statistics.center[feature], HEALTHY_DEVIATIONS * baseline.pooled_deviation[feature]))
                .filter(|(center, _)| !center.is_nan());
            let of_type = || {
                let priors = context.priors.filter(|_| baseline.ready_time.is_none())?;
                let alike = (priors.get("rpm")?.median / 60.0 / context.point.hz? - 1.0).abs() < TONES.tolerance;
                let prior = priors
                    .get(&format_parameter_name(&sensor.name, &signature.component, index, group))
                    .filter(|_| alike)?;
                Some((
                    2.0 * to_decibels(prior.median),
                    PRIOR_MARGIN_DB + THRESHOLD_DEVIATIONS * 2.0 * to_decibels(prior.log_standard_deviation.exp()),
                ))
            };
            let reference = own.or_else(of_type);
            scores.tone_rises.push(level.zip(reference).map(|(level, (center, _))| level.db - center));
            // Clipping makes harmonics of its own.
            let Some(level) =
                level.filter(|_| !features.quality.is_clipped && signature.sensors.contains(&features.sensor))
            else {
                continue;
            };
            let borrowed = nearest.map(|(statistics, speed_ratio)| {
                let margin = OTHER_REGIME_DB + HEALTHY_DEVIATIONS * baseline.pooled_deviation[feature];
                (statistics.center[feature] + 2.0 * SPEED_POWER * to_decibels(speed_ratio.max(1.0)), margin)
            });
            let risen = reference
                .or(borrowed.filter(|(center, _)| !center.is_nan()))
                .map(|(center, margin)| (level.db - center - margin) / group.rise_db);
            let absolute = group.fault_db.map(|fault_db| 1.0 + (level.db - fault_db) / group.rise_db);
            let zone = compute_zone_ratio(context.machine, features, &level)
                .map(|fraction| 1.0 + 2.0 * to_decibels(fraction) / group.rise_db);
            let Some(score) = [risen, absolute, zone].into_iter().flatten().reduce(f32::max) else { continue };
            let mut gate = level.prominence_db - PROMINENCE_DB;
            if matches!(signature.mechanism, Mechanism::Misalignment | Mechanism::Looseness) {
                gate = levels[0].map_or(gate, |once| gate.min(level.db - once.db - SHARE_DB));
            }
            // A shut gate holds the score under 1, and an open one leaves it to the rise.
            let score = if gate < 0.0 { score.min(1.0 + gate / group.rise_db) } else { score }.max(0.0);
            if best.as_ref().is_none_or(|best| score > best.score) {
                let rise = reference.map(|(center, _)| from_decibels(level.db - center).sqrt());
                best = Some(Evidence {
                    score,
                    hz: Some(level.hz),
                    amplitude: Some(level.amplitude),
                    rise,
                    ..Evidence::default()
                });
            }
        }
        scores.evidence.push(best);
    }
}

/// The line's velocity over the limit of zone B, on a machine that is beyond that limit.
fn compute_zone_ratio(machine: &Machine, features: &SensorFeatures, level: &GroupLevel) -> Option<f32> {
    let (sensor, limit) = (machine.get_sensor(features.sensor), machine.zone_limits_mm_s?[1] as f32);
    let per_unit = if sensor.kind == SensorKind::Acceleration { 1.0 / (TAU * level.hz) } else { 1.0 };
    let velocity = level.amplitude * sensor.unit.get_gain()? as f32 * per_unit * 1e3 / SQRT_2;
    features
        .velocity_rms_mm_s
        .filter(|whole| *whole >= limit && velocity <= 1.1 * whole)
        .map(|_| velocity / (ZONE_SHARE * limit))
}
