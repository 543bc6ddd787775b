//! The `encoder` stage: accumulates each sensor's spectra, builds their views, and runs the networks.

use runout_fleet::{Name, SensorId};
use runout_model::Encoding;
use runout_physics::SensorFeatures;
use runout_physics::dynamics::Support;

use crate::baseline::MIN_FRAME_COUNT;
use crate::bearing_evidence::{BearingEvidence, collect_bearing_evidence};
use crate::encoder_inputs::EncoderInputBuilder;
use crate::parameters::BaselineReport;
use crate::scoring::SensorScores;
use crate::{BearingInference, Context, EncoderInput, ResetScope, ScoredFrame};

/// A defect's slip is averaged over at most this many frames, so that it can drift slowly.
const MAX_SLIP_FRAME_COUNT: u32 = 500;

/// A defect's measured order over its nominal order, less 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct SlipEstimate {
    pub mean: f32,
    pub frame_count: u32,
}

/// The machine's physical parameters that the views depend on.
#[derive(Clone, Debug, Default)]
pub struct EncoderStage {
    /// Indexed by signature.
    pub slips: Vec<SlipEstimate>,
    pub support: Option<Support>,
    /// Indexed by sensor.
    pub bearings: Vec<BearingInference>,
}

#[derive(Clone, Debug)]
pub struct EncodedFrame {
    pub(crate) scored: ScoredFrame,
    /// For each usable capture.
    pub(crate) encodings: Vec<Vec<(EncoderInput, Encoding)>>,
    pub(crate) bearing_evidence: Vec<BearingEvidence>,
    /// The temperature sensor with the highest score.
    pub(crate) hottest_sensor: Option<SensorId>,
    pub(crate) parameters: Option<Vec<(Name, f32)>>,
}

impl EncoderStage {
    pub fn process_frame(&mut self, context: &Context, mut scored: ScoredFrame) -> EncodedFrame {
        self.slips.resize(context.signatures.signatures.len(), SlipEstimate::default());
        let temperatures = scored.scores.temperatures.iter().map(|(index, id, evidence)| (*index, *id, evidence.score));
        let hottest = temperatures.reduce(|hottest, other| if hottest.2 >= other.2 { hottest } else { other });
        let mut encodings = Vec::with_capacity(scored.scores.captures.len());
        for (index, scores) in &scored.scores.captures {
            let features = &scored.features.sensors[*index];
            let builder = EncoderInputBuilder {
                signature_set: context.signatures,
                features,
                scores,
                speed: &scored.features.speed,
                support: self.support,
                slips: &self.slips,
                load: scored.load_ratio as f32,
                max_temperature: hottest.map(|(index, _, score)| (index, score)),
            };
            let encode = |input: EncoderInput| {
                let encoding = context.model.encode(&context.asset.name, &input.view);
                (input, encoding)
            };
            encodings.push(builder.build_inputs().into_iter().map(encode).collect());
            self.update_slips(context, features, scores);
        }
        let bearing_evidence = self.infer_bearings(context, &mut scored);
        let parameters = scored.report.take().map(|report| self.apply_report(context, report, scored.is_commissioning));
        EncodedFrame { scored, encodings, bearing_evidence, hottest_sensor: hottest.map(|(_, id, _)| id), parameters }
    }

    fn infer_bearings(&mut self, context: &Context, scored: &mut ScoredFrame) -> Vec<BearingEvidence> {
        let mut sites = Vec::new();
        for (index, _) in &scored.scores.captures {
            let features = &mut scored.features.sensors[*index];
            let Some(site) = context.signatures.find_bearing_site(features.sensor) else { continue };
            self.bearings.resize_with(context.asset.machine.sensors.len(), BearingInference::default);
            let inference = &mut self.bearings[usize::from(site.sensor)];
            if let Some(spectra) = features.order_spectra.take() {
                inference.add_capture(context, site, scored.frame.time, &spectra);
                sites.push(site);
            } else if scored.frame.index_in_recording > 0 && inference.capture_count > 0 {
                sites.push(site);
            }
        }
        sites.into_iter().map(|site| collect_bearing_evidence(context, site, &self.bearings)).collect()
    }

    pub fn reset(&mut self, context: &Context, scope: &ResetScope) {
        for site in &context.signatures.bearing_sites {
            let mut components = site
                .signature_indices
                .iter()
                .flatten()
                .map(|index| &context.signatures.signatures[*index].component)
                .chain([&site.component]);
            let is_reset = match scope {
                ResetScope::Sensor(id) => *id == site.sensor,
                ResetScope::Component { name, .. } => {
                    name.as_ref().is_none_or(|name| components.any(|component| component == name))
                }
            };
            self.bearings.get_mut(usize::from(site.sensor)).filter(|_| is_reset).map(std::mem::take);
        }
        let ResetScope::Component { name, .. } = scope else { return };
        for (slip, signature) in self.slips.iter_mut().zip(&context.signatures.signatures) {
            if name.as_ref().is_none_or(|name| signature.component == *name) {
                *slip = SlipEstimate::default();
            }
        }
    }

    fn update_slips(&mut self, context: &Context, features: &SensorFeatures, scores: &SensorScores) {
        let signatures = context.signatures.signatures.iter().enumerate();
        for ((index, _), comb) in
            signatures.filter(|(_, signature)| signature.get_impacts().is_some()).zip(&features.combs)
        {
            let has_harmonics = scores.evidence[index].as_ref().is_some_and(|evidence| !evidence.is_single_line);
            if let Some(comb) = comb.as_ref().filter(|_| has_harmonics) {
                let slip = &mut self.slips[index];
                slip.frame_count = (slip.frame_count + 1).min(MAX_SLIP_FRAME_COUNT);
                slip.mean += (comb.slip - slip.mean) / slip.frame_count.max(MIN_FRAME_COUNT / 4) as f32;
            }
        }
    }

    /// Adopts the report's support, and returns its parameters with this stage's own.
    fn apply_report(&mut self, context: &Context, report: BaselineReport, is_commissioning: bool) -> Vec<(Name, f32)> {
        let BaselineReport { mut parameters, support } = report;
        self.support = support;
        if is_commissioning {
            return parameters;
        }
        for (signature, slip) in context.signatures.signatures.iter().zip(&self.slips) {
            if let Some(impacts) = signature.get_impacts().filter(|_| slip.frame_count >= MIN_FRAME_COUNT) {
                let name = format!("{} {} order", signature.component, impacts.label);
                parameters.push((name.into(), impacts.order as f32 * (1.0 + slip.mean)));
            }
        }
        if let Some(Support { natural_hz, damping }) = support {
            parameters.extend([("natural frequency".into(), natural_hz), ("damping ratio".into(), damping)]);
        }
        parameters.retain(|(_, value)| value.is_finite() && *value > 0.0);
        parameters
    }
}
