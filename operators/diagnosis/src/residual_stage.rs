//! The `residuals` stage: each factor's misfit and gated score, and the verdicts from every sensor's latest evidence.

use runout_fleet::{HealthRow, Machine, Mechanism, Name, SensorId, SensorKind};
use runout_model::Encoding;
use runout_model::view::FACTOR_COUNT;
use runout_physics::FrameFeatures;

use crate::verdicts::resolve_competing_verdicts;
use crate::{Context, EncodedFrame, EncoderInput, Evidence, ResetScope, ScoredFrame, Verdict, WHOLE_MACHINE};

const MISFIT_FRAME_COUNT: f32 = 20.0;
const OPEN_GATE: f32 = 0.5;
/// No vibration zone is given below this speed.
const MIN_ZONE_HZ: f64 = 2.0;

/// One sensor's latest evidence.
#[derive(Clone, Debug, Default)]
pub struct SensorEvidence {
    pub by_signature: Vec<Option<Evidence>>,
    /// Of a change that has no signature.
    pub broadband: Option<Evidence>,
    /// Of a bearing defect at an order that no described bearing has.
    pub undescribed_bearing: Option<Evidence>,
    pub velocity_mm_s: Option<f32>,
    /// It is from the current frame.
    pub is_current: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ResidualStage {
    /// Indexed by sensor.
    pub sensors: Vec<SensorEvidence>,
    /// A running mean of the worst factor's misfit.
    pub mean_misfit: f32,
}

#[derive(Clone, Debug)]
pub struct DiagnosedFrame {
    pub scored: ScoredFrame,
    /// One for each signature, those for `bearing` and `unexplained`, or none if the frame is not scored.
    pub verdicts: Vec<Verdict>,
    /// Without the health index and the RUL columns.
    pub health: HealthRow,
    /// The highest ratio of an overall level or an indicator to its baseline.
    pub level_ratio: Option<f32>,
    /// Empty unless the context collects training data.
    pub encoder_inputs: Vec<EncoderInput>,
    /// When a report of the learned parameters is due.
    pub parameters: Option<Vec<(Name, f32)>>,
}

impl ResidualStage {
    pub fn process_frame(&mut self, context: &Context, encoded: EncodedFrame) -> DiagnosedFrame {
        let EncodedFrame { mut scored, encodings, bearing_evidence, hottest_sensor, parameters } = encoded;
        let machine = &*context.asset.machine;
        self.sensors.resize_with(machine.sensors.len(), SensorEvidence::default);
        self.sensors.iter_mut().for_each(|sensor| sensor.is_current = false);
        // A faulty sensor's earlier evidence is void.
        for (id, _) in
            scored.sensor_checks.iter().filter(|(_, fault)| fault.is_some_and(|fault| !fault.is_capture_usable()))
        {
            self.sensors[usize::from(*id)] = SensorEvidence::default();
        }
        let (mut verdicts, mut level_ratio) = (Vec::new(), None);
        if scored.is_scored {
            let indicator_ratio = self.update_reading_evidence(context, &mut scored);
            self.update_capture_evidence(context, &mut scored, &encodings, hottest_sensor);
            for evidence in bearing_evidence {
                let sensor = &mut self.sensors[usize::from(evidence.sensor)];
                evidence.merge_into(sensor, &mut scored.features.speed);
            }
            verdicts = self.decide_verdicts(context, &scored.features);
            let rises = self.list_vibration_evidence(machine).filter_map(|sensor| sensor.broadband.as_ref()?.rise);
            level_ratio = rises.reduce(f32::max).or(indicator_ratio);
        }
        let health = self.create_health_row(context, &scored, &verdicts);
        let inputs = encodings.into_iter().flatten().map(|(input, _)| input);
        let encoder_inputs = inputs.filter(|_| context.collect_training_data).collect();
        DiagnosedFrame { scored, verdicts, health, level_ratio, encoder_inputs, parameters }
    }

    pub fn reset(&mut self, scope: &ResetScope) {
        for (id, sensor) in (0..).zip(&mut self.sensors) {
            match scope {
                ResetScope::Sensor(reset_id) if *reset_id == id => *sensor = SensorEvidence::default(),
                ResetScope::Sensor(_) => {}
                ResetScope::Component { .. } => {
                    (sensor.by_signature, sensor.broadband, sensor.undescribed_bearing) = Default::default()
                }
            }
        }
    }

    pub(crate) fn list_vibration_evidence<'a>(
        &'a self,
        machine: &'a Machine,
    ) -> impl Iterator<Item = &'a SensorEvidence> {
        machine.filter_sensors(SensorKind::is_vibration).map(|(id, _)| &self.sensors[usize::from(id)])
    }

    /// Returns the highest ratio of an indicator to its baseline.
    fn update_reading_evidence(&mut self, context: &Context, scored: &mut ScoredFrame) -> Option<f32> {
        for (index, id, evidence) in scored.scores.temperatures.drain(..) {
            let sensor = &mut self.sensors[usize::from(id)];
            sensor.by_signature.resize(context.signatures.signatures.len(), None);
            (sensor.by_signature[index], sensor.is_current) = (Some(evidence), true);
        }
        let (id, evidence, ratio) = scored.scores.indicator.take()?;
        for (other, _) in context.asset.machine.filter_sensors(|kind| kind == SensorKind::Indicator) {
            self.sensors[usize::from(other)].broadband = None;
        }
        let sensor = &mut self.sensors[usize::from(id)];
        (sensor.broadband, sensor.is_current) = (Some(evidence), true);
        ratio
    }

    fn update_capture_evidence(
        &mut self,
        context: &Context,
        scored: &mut ScoredFrame,
        encodings: &[Vec<(EncoderInput, Encoding)>],
        hottest_sensor: Option<SensorId>,
    ) {
        let (model, mut worst_misfit) = (context.model, 0.0f32);
        let has_zone = scored.features.speed.hz.is_none_or(|hz| hz >= MIN_ZONE_HZ);
        for ((capture_index, scores), encodings) in scored.scores.captures.iter_mut().zip(encodings) {
            for (EncoderInput { view, signatures, .. }, encoding) in encodings {
                let is_healthy = encoding.gates.iter().all(|gate| *gate <= OPEN_GATE);
                for (factor, index) in (0..FACTOR_COUNT).filter_map(|factor| Some((factor, signatures[factor]?))) {
                    let misfit = encoding.compute_misfit(view, &model.layers.gains.bias, factor).unwrap_or(f32::NAN);
                    let outputs = Some([encoding.latents[factor], encoding.gates[factor], misfit]);
                    // Beside a fault, the lines of the factors with closed gates are its by-products.
                    if is_healthy || encoding.gates[factor] > OPEN_GATE {
                        worst_misfit = worst_misfit.max(misfit);
                    }
                    if let Some(evidence) = &mut scores.evidence[index] {
                        (evidence.score, evidence.encoder_outputs) =
                            (model.apply_gate(factor, evidence.score, encoding), outputs);
                    } else if let Some(id) = hottest_sensor {
                        // The network describes a temperature, and does not change its score.
                        self.sensors[usize::from(id)].by_signature[index]
                            .iter_mut()
                            .for_each(|evidence| evidence.encoder_outputs = outputs);
                    }
                }
            }
            let features = &scored.features.sensors[*capture_index];
            self.sensors[usize::from(features.sensor)] = SensorEvidence {
                by_signature: std::mem::take(&mut scores.evidence),
                broadband: scores.broadband.take(),
                undescribed_bearing: None,
                velocity_mm_s: features.velocity_rms_mm_s.filter(|_| has_zone),
                is_current: true,
            };
        }
        self.mean_misfit += (worst_misfit - self.mean_misfit) / MISFIT_FRAME_COUNT;
    }

    fn find_strongest_evidence(
        &self,
        ids: impl Iterator<Item = SensorId>,
        get_evidence: impl Fn(&SensorEvidence) -> Option<Evidence>,
    ) -> Option<(SensorId, Evidence, bool)> {
        let sensors = ids.map(|id| (id, &self.sensors[usize::from(id)]));
        let candidates = sensors.filter_map(|(id, sensor)| Some((id, get_evidence(sensor)?, sensor.is_current)));
        candidates.max_by(|a, b| a.1.score.total_cmp(&b.1.score))
    }

    /// Adds a `bearing` verdict for each component with such evidence. A named defect accounts for other combs.
    fn add_undescribed_verdicts(&self, context: &Context, verdicts: &mut Vec<Verdict>) {
        let has_named_defect = verdicts.iter().any(|verdict| verdict.is_active && verdict.mechanism.is_bearing());
        let sites = &context.signatures.bearing_sites;
        for (index, site) in sites.iter().enumerate() {
            let ids = sites.iter().filter(|other| other.component == site.component).map(|other| other.sensor);
            let source = self.find_strongest_evidence(ids, |sensor| sensor.undescribed_bearing.clone());
            if source.is_some() && sites[..index].iter().all(|other| other.component != site.component) {
                let mut verdict = Verdict::new(site.component.clone(), Mechanism::Bearing, source);
                if has_named_defect {
                    verdict.explain_away();
                }
                verdicts.push(verdict);
            }
        }
    }

    fn decide_verdicts(&self, context: &Context, features: &FrameFeatures) -> Vec<Verdict> {
        let machine = &*context.asset.machine;
        let verdicts = context.signatures.signatures.iter().enumerate().map(|(index, signature)| {
            let ids = signature.sensors.iter().copied();
            let source = self.find_strongest_evidence(ids, |sensor| sensor.by_signature.get(index)?.clone());
            Verdict::new(signature.component.clone(), signature.mechanism, source)
        });
        let mut verdicts: Vec<_> = verdicts.collect();
        let bin_hz = 1.0 / features.sensors.first().map_or(1.0, |capture| capture.duration_seconds);
        let shaft_hz = features.speed.hz.unwrap_or(1.0);
        resolve_competing_verdicts(machine, context.signatures, &mut verdicts, shaft_hz as f32, bin_hz as f32);

        self.add_undescribed_verdicts(context, &mut verdicts);

        // Zone C or D is a fault in any regime, with or without a baseline.
        let source = self.find_strongest_evidence(0..machine.sensors.len() as SensorId, |sensor| {
            let zone_ratio = sensor
                .velocity_mm_s
                .zip(machine.zone_limits_mm_s)
                .map(|(velocity, limits)| velocity / limits[1] as f32);
            let zone = zone_ratio
                .map(|ratio| Evidence { score: ratio * ratio, ..sensor.broadband.clone().unwrap_or_default() });
            [sensor.broadband.clone(), zone].into_iter().flatten().max_by(|a, b| a.score.total_cmp(&b.score))
        });
        let component = source.as_ref().and_then(|(id, ..)| machine.get_sensor(*id).near.clone());
        let mut unexplained =
            Verdict::new(component.unwrap_or_else(|| WHOLE_MACHINE.clone()), Mechanism::Unexplained, source);
        unexplained.is_active &=
            !verdicts.iter().any(|verdict| verdict.is_active && verdict.mechanism != Mechanism::Thermal);
        verdicts.push(unexplained);
        verdicts
    }
}
