//! Locates the inferred defects among a machine's sensors, and merges them with each capture's own evidence.

use runout_factors::Kind;
use runout_fleet::SensorId;
use runout_physics::{BearingSite, SpeedEstimate};

use crate::verdicts::{CAGE_SHARE, EXPLAINED};
use crate::{BearingInference, Context, Evidence, Finding, SensorEvidence};

/// One capture's combs are searched at its own speed estimate, and count only if the inferred speed is this close.
const MAX_SPEED_DISAGREEMENT: f64 = 0.01;

#[derive(Clone, Debug)]
pub struct BearingEvidence {
    pub sensor: SensorId,
    /// Of the reference shaft.
    shaft_hz: f64,
    /// With each signature's index.
    described: Vec<(usize, Evidence)>,
    cage_index: Option<usize>,
    undescribed: Option<Evidence>,
    new_line: Option<Evidence>,
}

/// `inferences` are indexed by sensor.
pub fn collect_bearing_evidence(
    context: &Context,
    site: &BearingSite,
    inferences: &[BearingInference],
) -> BearingEvidence {
    let own = &inferences[usize::from(site.sensor)];
    // A defect's impacts carry to other bearings, so a comb belongs to the one where it is strongest.
    let create_evidence = |&Finding { score, hz, amplitude }: &Finding| {
        let other_sites = context.signatures.bearing_sites.iter().filter(|other| other.component != site.component);
        let mut others =
            other_sites.map(|other| &inferences[usize::from(other.sensor)]).filter(|other| other.capture_count > 0);
        let is_foreign = score > EXPLAINED && others.any(|other| other.measure_comb(hz) > own.measure_comb(hz));
        let score = if is_foreign { EXPLAINED } else { score };
        Evidence { score, hz: Some(hz), amplitude: Some(amplitude), is_inferred: true, ..Evidence::default() }
    };
    let described = site
        .signature_indices
        .iter()
        .zip(&own.described)
        .flat_map(|(indices, finding)| indices.iter().map(|index| (*index, create_evidence(finding))));
    BearingEvidence {
        sensor: site.sensor,
        shaft_hz: own.shaft_hz / site.ratio,
        described: described.collect(),
        cage_index: site
            .candidates
            .iter()
            .position(|candidate| candidate.kind == Kind::Cage)
            .map(|index| site.signature_indices[index][0]),
        undescribed: own.undescribed.as_ref().map(create_evidence),
        new_line: own.new_line.as_ref().map(|line| Evidence {
            score: line.score,
            hz: Some(line.hz),
            ..Evidence::default()
        }),
    }
}

impl BearingEvidence {
    /// Each signature keeps the higher score: accumulation finds weak defects, and one capture finds sudden ones.
    /// An active defect's lines measure the speed better than an estimate without them, and replace that in `speed`.
    pub fn merge_into(self, sensor: &mut SensorEvidence, speed: &mut SpeedEstimate) {
        let is_speed_confirmed = speed.hz.is_some_and(|hz| (hz / self.shaft_hz - 1.0).abs() < MAX_SPEED_DISAGREEMENT);
        // At a wrong speed any constant comb can pass for a defect, so an estimated speed also needs a baseline.
        let is_reliable = |own: &Evidence| speed.is_reported || (is_speed_confirmed && own.rise.is_some());
        let get_own_score = |index: usize| {
            sensor.by_signature[index].as_ref().filter(|own| is_reliable(own)).map_or(0.0, |own| own.score)
        };
        let cage_score = self.cage_index.map_or(0.0, get_own_score);
        if cage_score >= 1.0 && self.described.iter().all(|(index, _)| get_own_score(*index) < CAGE_SHARE * cage_score)
        {
            // A cage's high harmonics include BPFO and its multiples, which the inference would take for a defect.
            return;
        }
        let is_defect_active = self.described.iter().any(|(_, evidence)| evidence.score >= 1.0);
        for (index, inferred) in self.described {
            let slot = &mut sensor.by_signature[index];
            *slot = Some(match slot.take() {
                Some(own) if is_reliable(&own) && own.score > inferred.score => {
                    Evidence { is_inferred: inferred.score >= 1.0, ..own }
                }
                Some(own) => Evidence { rise: own.rise, encoder_outputs: own.encoder_outputs, ..inferred },
                None => inferred,
            });
        }
        if is_defect_active && !speed.is_reported && !is_speed_confirmed {
            speed.hz = Some(self.shaft_hz);
        }
        sensor.undescribed_bearing = self.undescribed;
        if let Some((broadband, line)) = sensor
            .broadband
            .as_mut()
            .zip(self.new_line)
            .filter(|(broadband, line)| line.score >= broadband.score.max(1.0))
        {
            (broadband.score, broadband.hz) = (line.score, line.hz);
        }
    }
}
