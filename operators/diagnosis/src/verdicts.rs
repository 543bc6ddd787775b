//! Decides, from all sensors' latest evidence, which faults a machine has and which only look like them.

use runout_fleet::{Machine, Mechanism, Name, SensorId};
use runout_physics::SignatureSet;
use runout_physics::mechanisms::ROTOR_PRECEDENCE;

use crate::scoring::Evidence;

/// A second defect family needs this share of the strongest one's score, or it is that one's ghost.
const RIVAL_SHARE: f32 = 0.5;
/// A cage's score is on a stricter scale; times this, it compares with another family's.
pub(crate) const CAGE_SHARE: f32 = 3.0;
/// Two fundamentals within this many bins are one line.
const SAME_LINE_BINS: f32 = 1.5;
/// The share by which slip moves a higher harmonic from its place.
const JITTER: f32 = 0.002;
/// The highest score of a mechanism whose lines another one accounts for.
pub(crate) const EXPLAINED: f32 = 0.9;

#[derive(Clone, Debug)]
pub struct Verdict {
    pub component: Name,
    pub mechanism: Mechanism,
    /// The sensor with the strongest evidence, and that evidence, unless no sensor can assess the mechanism.
    pub source: Option<(SensorId, Evidence)>,
    pub is_active: bool,
    /// The evidence is from this frame, and not from another sensor's earlier one.
    pub is_current: bool,
}

impl Verdict {
    pub fn new(component: Name, mechanism: Mechanism, source: Option<(SensorId, Evidence, bool)>) -> Self {
        let (is_active, is_current) =
            source.as_ref().map_or((false, false), |(_, evidence, is_current)| (evidence.score >= 1.0, *is_current));
        Self {
            component,
            mechanism,
            source: source.map(|(sensor, evidence, _)| (sensor, evidence)),
            is_active,
            is_current,
        }
    }

    pub fn get_evidence(&self) -> Option<&Evidence> {
        self.source.as_ref().map(|(_, evidence)| evidence)
    }

    pub fn get_score(&self) -> f32 {
        self.get_evidence().map_or(0.0, |evidence| evidence.score)
    }

    fn is_inferred(&self) -> bool {
        self.get_evidence().is_some_and(|evidence| evidence.is_inferred)
    }

    fn get_frequency_hz(&self) -> f32 {
        self.get_evidence().and_then(|evidence| evidence.hz).unwrap_or(f32::NAN)
    }

    pub(crate) fn explain_away(&mut self) {
        self.is_active = false;
        self.source.iter_mut().for_each(|(_, evidence)| evidence.score = evidence.score.min(EXPLAINED));
    }
}

/// `verdicts` are by signature. `bin_hz` is the frame's resolution.
pub fn resolve_competing_verdicts(
    machine: &Machine,
    signature_set: &SignatureSet,
    verdicts: &mut [Verdict],
    shaft_hz: f32,
    bin_hz: f32,
) {
    let same_line = |gap: f32| gap.abs() < SAME_LINE_BINS * bin_hz;
    let mut overrule = |is_explained_by: &dyn Fn(usize, &Verdict, usize, &Verdict) -> bool| {
        let beaten = |index: &usize| {
            verdicts
                .iter()
                .enumerate()
                .any(|(other, rival)| other != *index && is_explained_by(*index, &verdicts[*index], other, rival))
        };
        let beaten: Vec<_> = (0..verdicts.len()).filter(|index| verdicts[*index].is_active).filter(beaten).collect();
        beaten.into_iter().for_each(|index| verdicts[index].explain_away());
    };
    let rank = |mechanism| ROTOR_PRECEDENCE.iter().position(|rotor| *rotor == mechanism);
    let loudness = |verdict: &Verdict| verdict.get_evidence().and_then(|evidence| evidence.amplitude);

    // One line that is heard on two bearings belongs to the one where it is louder.
    overrule(&|_, own, _, rival| {
        own.mechanism.is_bearing()
            && own.mechanism == rival.mechanism
            && same_line(own.get_frequency_hz() - rival.get_frequency_hz())
            && loudness(rival) > loudness(own)
    });
    // Another bearing's lines carry to this one's sensor, where a harmonic or sideband may fall on any family.
    overrule(&|index, own, other, rival| {
        let bearings = own.mechanism.is_bearing()
            && rival.mechanism.is_bearing()
            && signature_set.signatures[index].sensors != signature_set.signatures[other].sensors;
        let on_its_comb = signature_set.signatures[other].get_impacts().is_some_and(|impacts| {
            let (times, sideband_hz) =
                ((own.get_frequency_hz() / rival.get_frequency_hz()).round(), shaft_hz * impacts.sideband_order as f32);
            let blur = JITTER * (times - 1.0) * rival.get_frequency_hz();
            let gaps = [-1.0, 0.0, 1.0]
                .map(|side| (own.get_frequency_hz() - times * rival.get_frequency_hz() + side * sideband_hz).abs());
            times >= 1.0 && gaps.iter().any(|gap| same_line((gap - blur).max(0.0)))
        });
        bearings && rival.is_active && on_its_comb && loudness(rival) > loudness(own)
    });
    overrule(&|index, own, _, rival| {
        let (shaft, gap) = (
            shaft_hz * signature_set.signatures[index].ratio as f32,
            own.get_frequency_hz() - rival.get_frequency_hz(),
        );
        let cage_factor = if own.is_inferred() || rival.is_inferred() { 1.0 } else { CAGE_SHARE };
        let explains = match (own.mechanism, rival.mechanism) {
            // The multiples of BPFI less some shaft speeds are a whole comb of inner-race sidebands.
            (Mechanism::OuterRace | Mechanism::RollingElement, Mechanism::InnerRace) => {
                !own.is_inferred() && same_line(gap - (gap / shaft).round() * shaft)
            }
            // The cage's rate comes with every other defect, and BPFO is one of its multiples. The stronger comb tells.
            (Mechanism::Cage, other) => other.is_bearing() && cage_factor * own.get_score() <= rival.get_score(),
            (other, Mechanism::Cage) => other.is_bearing() && cage_factor * rival.get_score() > own.get_score(),
            (own, other) => rank(own).zip(rank(other)).is_some_and(|(own, other)| other < own),
        };
        explains && rival.is_active && rival.component == own.component
    });
    overrule(&|index, own, other, rival| {
        let fraction =
            if own.get_evidence().is_some_and(|evidence| evidence.is_single_line) { 1.0 } else { RIVAL_SHARE };
        let bearings = own.mechanism.is_bearing()
            && rival.mechanism.is_bearing()
            && signature_set.signatures[index].sensors == signature_set.signatures[other].sensors;
        bearings && !own.is_inferred() && rival.is_active && own.get_score() < fraction * rival.get_score()
    });
    // A fault in one stage shakes the other that shares its shaft.
    overrule(&|_, own, _, rival| {
        let wheels = |verdict: &Verdict| {
            machine
                .gears
                .iter()
                .find(|gear| gear.name == verdict.component && verdict.mechanism == Mechanism::Gear)
                .map(|gear| gear.get_wheel_ratios())
        };
        let share_a_shaft = wheels(own)
            .zip(wheels(rival))
            .is_some_and(|(a, b)| a.iter().any(|a| b.iter().any(|b| (a / b - 1.0).abs() < 1e-3)));
        share_a_shaft && rival.is_active && rival.get_score() > own.get_score()
    });
}
