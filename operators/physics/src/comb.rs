//! Searches envelope spectra for a defect's harmonics. A ratio is power over the local noise floor.

use std::cell::LazyCell;

use runout_signal::{ENVELOPE_BANDS, EnvelopeSpectrum, Spectrum, TRAJECTORY_STEPS, Transforms};

use crate::speed_estimation::STATED_SPEED_ERROR;
use crate::{Impacts, Signature, SignatureSet, SpeedEstimate};

/// A comb's score is the ratio of its weakest harmonic, so that one or two unrelated lines do not raise it.
pub const HARMONIC_COUNT: usize = 3;
/// With fewer revolutions, a line cannot be resolved from a shaft harmonic 0.06 orders away.
pub(crate) const MIN_REVOLUTIONS: f64 = 20.0;
/// A comb must fit within this fraction of a band's width.
const MAX_BAND_FILL: f64 = 0.75;
/// Half-width of a shaft harmonic's main lobe, within which lines are masked.
pub(crate) const GUARD_BINS: f64 = 1.25;
/// Thresholds for the lines one shaft order to each side of a candidate: the ratio that noise exceeds in 1 of 120
/// trials, and a fraction of the candidate's ratio. Above both, the candidate is a shaft harmonic.
const NEIGHBOR_THRESHOLDS: (f32, f32) = (3.0, 0.3);
const SPEED_HARMONIC_COUNT: usize = 8;
/// Each line's ratio is capped, so that no single line dominates a speed candidate's score.
const MAX_LINE_RATIO: f32 = 30.0;
/// The factor by which a speed candidate's score must exceed that of the stated speed.
const MIN_SCORE_GAIN: f32 = 55.0;
const MIN_FUNDAMENTAL_RATIO: f32 = 7.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Comb {
    /// Per band, as (ratio, fundamental in Hz): the best weakest harmonic, and the best fundamental. A ratio of 0 means
    /// that the band cannot resolve the comb.
    pub combs: [(f32, f32); ENVELOPE_BANDS.len()],
    pub fundamentals: [(f32, f32); ENVELOPE_BANDS.len()],
    /// The ratios of the candidate with the highest product of harmonics, in the order of [`Impacts::weights`].
    pub lines: [f32; 7],
    /// That candidate's relative deviation from the nominal frequency, and its distance from a shaft harmonic in bins.
    pub slip: f32,
    pub clearance: f32,
    pub trajectories: [[f32; TRAJECTORY_STEPS]; HARMONIC_COUNT],
}

/// The inputs of a comb search: one sensor's envelope spectra and the shaft speed.
pub(crate) struct CombSearch<'a> {
    pub envelopes: &'a [EnvelopeSpectrum],
    pub signature_set: &'a SignatureSet,
    pub speed: SpeedEstimate,
    pub duration_seconds: f64,
    pub stated_hz: f64,
    pub shaft_hz: f64,
    /// Each periodic source as (frequency in Hz, remaining relative uncertainty).
    pub periodic: Vec<(f64, f64)>,
}

/// The lowest sample rate at which the comb of `defect_hz` fits the widest band, a quarter of the sample rate.
pub(crate) fn compute_min_rate_hz(defect_hz: f64) -> f64 {
    4.0 * HARMONIC_COUNT as f64 * defect_hz / MAX_BAND_FILL
}

/// The distance to the nearest multiple of `base`.
fn compute_multiple_distance(hz: f64, base: f64) -> f64 {
    (hz - (hz / base + 0.5) as i64 as f64 * base).abs()
}

fn get_min_ratio(ratios: [f32; HARMONIC_COUNT]) -> f32 {
    ratios[0].min(ratios[1]).min(ratios[2])
}

fn compute_product_score(ratios: [f32; HARMONIC_COUNT]) -> f32 {
    (1.0 + ratios[0]) * (1.0 + ratios[1]) * (1.0 + ratios[2])
}

/// The shaft frequency near `stated_hz` with the highest harmonics in `spectrum` and `envelope`.
pub(crate) fn refine_shaft_speed(
    spectrum: &Spectrum,
    envelope: &EnvelopeSpectrum,
    signature_set: &SignatureSet,
    stated_hz: f64,
) -> f64 {
    // Harmonics near a defect line are excluded: the defect would bias the speed estimate and then be masked.
    let list_defects = || {
        signature_set
            .signatures
            .iter()
            .filter_map(Signature::get_impacts)
            .filter(|impacts| impacts.order > impacts.sideband_order)
    };
    let is_clear_of_defects = |order: &f64| {
        let is_near = |impacts: &Impacts| {
            (1..=HARMONIC_COUNT).any(|multiple| {
                (multiple as f64 * impacts.order / order - 1.0).abs() < STATED_SPEED_ERROR + impacts.uncertainty
            })
        };
        *order == 1.0 || !list_defects().any(is_near)
    };
    let step = 0.25 / (stated_hz * spectrum.duration_seconds * SPEED_HARMONIC_COUNT as f64);
    let center_index = (STATED_SPEED_ERROR / step) as usize;
    let get_candidate_hz = |index: usize| stated_hz * (1.0 + step * (index as f64 - center_index as f64));
    let (mut scores, mut fundamental_ratios) = (vec![1.0f32; 2 * center_index + 1], vec![0.0f32; 2 * center_index + 1]);
    for order in (1..=SPEED_HARMONIC_COUNT).map(|order| order as f64).filter(is_clear_of_defects) {
        let get_bin = |index: usize| (order * get_candidate_hz(index) * spectrum.duration_seconds + 0.5) as usize;
        let ratios = spectrum.compute_floor_ratios(get_bin(0)..get_bin(2 * center_index) + 1);
        for (index, score) in scores.iter_mut().enumerate() {
            let line_ratios = [
                ratios.get(get_bin(index) - get_bin(0)).copied().unwrap_or(1.0),
                envelope.get_ratio(order * get_candidate_hz(index)),
            ];
            *score *= (1.0 + line_ratios[0].min(MAX_LINE_RATIO)) * (1.0 + line_ratios[1].min(MAX_LINE_RATIO));
            fundamental_ratios[index] =
                if order == 1.0 { line_ratios[0].max(line_ratios[1]) } else { fundamental_ratios[index] };
        }
    }
    // Only candidates on the peak of a prominent 1× line are eligible.
    let min_ratio =
        fundamental_ratios.iter().fold(MIN_FUNDAMENTAL_RATIO, |min_ratio, ratio| min_ratio.max(ratio / 2.0));
    let list_eligible = || (0..scores.len()).filter(|index| fundamental_ratios[*index] >= min_ratio);
    let best_score = list_eligible().map(|index| scores[index]).fold(0.0, f32::max);
    let best_indices: Vec<_> = list_eligible().filter(|index| scores[*index] == best_score).collect();
    if best_score > MIN_SCORE_GAIN * scores[center_index] {
        get_candidate_hz(best_indices[best_indices.len() / 2])
    } else {
        stated_hz
    }
}

impl CombSearch<'_> {
    fn compute_clearance(&self, hz: f64) -> f64 {
        self.periodic
            .iter()
            .map(|(base, uncertainty)| compute_multiple_distance(hz, *base) - uncertainty * hz)
            .fold(f64::MAX, f64::min)
            * self.duration_seconds
    }

    /// Returns `None` if the capture has too few revolutions or too low a sample rate.
    pub fn find_comb(&self, transforms: &mut Transforms, ratio: f64, impacts: &Impacts) -> Option<Comb> {
        let (nominal_hz, revolutions) = (impacts.order * self.shaft_hz, ratio * self.shaft_hz * self.duration_seconds);
        let fits_band =
            |envelope: &EnvelopeSpectrum| (HARMONIC_COUNT as f64) * nominal_hz < MAX_BAND_FILL * envelope.width_hz;
        let bands: Vec<_> = self.envelopes.iter().enumerate().filter(|(_, envelope)| fits_band(envelope)).collect();
        if revolutions < MIN_REVOLUTIONS || bands.is_empty() {
            return None;
        }
        // The search range covers both the stated and the refined speed.
        let [low, high] = [
            self.stated_hz.min(self.shaft_hz) / self.shaft_hz - impacts.uncertainty,
            self.stated_hz.max(self.shaft_hz) / self.shaft_hz + impacts.uncertainty,
        ];
        let step = 0.25 / (HARMONIC_COUNT as f64 * self.duration_seconds);
        let harmonic = (impacts.order / ratio).round();
        let (mut combs, mut fundamentals) =
            ([(0.0, nominal_hz as f32); ENVELOPE_BANDS.len()], [(0.0, nominal_hz as f32); ENVELOPE_BANDS.len()]);
        let mut best = (0.0, bands[0].1, nominal_hz, [1.0; HARMONIC_COUNT]);
        for candidate_index in 0..=((high - low) * nominal_hz / step) as usize {
            let hz = low * nominal_hz + candidate_index as f64 * step;
            if self
                .signature_set
                .mains_hum_hz
                .iter()
                .any(|hum| compute_multiple_distance(hz, *hum) * self.duration_seconds < GUARD_BINS)
            {
                continue;
            }
            let lines: [f64; HARMONIC_COUNT] = std::array::from_fn(|index| (index + 1) as f64 * hz);
            let is_masked = LazyCell::new(|| lines.map(|line| self.compute_clearance(line) < GUARD_BINS));
            let bin_indices = lines.map(|line| bands[0].1.get_bin_index(line));
            // With an inexact speed the comb may be shaft harmonics k, 2k and 3k. Their neighbours are then as high.
            let speed_tolerance = STATED_SPEED_ERROR + 1.0 / (nominal_hz * self.duration_seconds);
            let may_be_shaft_harmonic = !self.speed.is_exact
                && harmonic >= 2.0
                && (hz / (harmonic * ratio * self.stated_hz) - 1.0).abs() < speed_tolerance;
            for (band, envelope) in &bands {
                let mut ratios = bin_indices.map(|index| envelope.ratios.get(index).copied().unwrap_or(1.0));
                // Masking only lowers a ratio, so candidates that improve no maximum are skipped before it.
                if get_min_ratio(ratios) <= combs[*band].0
                    && ratios[0] <= fundamentals[*band].0
                    && compute_product_score(ratios) <= best.0
                {
                    continue;
                }
                for index in 0..HARMONIC_COUNT {
                    let has_high_neighbors = || {
                        let neighbor_product = envelope.get_ratio(lines[index] - hz / harmonic)
                            * envelope.get_ratio(lines[index] + hz / harmonic);
                        neighbor_product > NEIGHBOR_THRESHOLDS.0.max(NEIGHBOR_THRESHOLDS.1 * ratios[index]).powi(2)
                    };
                    if is_masked[index] || (may_be_shaft_harmonic && ratios[index] > 1.0 && has_high_neighbors()) {
                        ratios[index] = ratios[index].min(1.0);
                    }
                }
                if get_min_ratio(ratios) > combs[*band].0 {
                    combs[*band] = (get_min_ratio(ratios), hz as f32);
                }
                // A single line must be a local maximum, not leakage from a masked line.
                let is_peak = || {
                    [-1.0, 1.0].iter().all(|side| envelope.get_ratio(hz + side / self.duration_seconds) <= ratios[0])
                };
                if ratios[0] > fundamentals[*band].0 && is_peak() {
                    fundamentals[*band] = (ratios[0], hz as f32);
                }
                if compute_product_score(ratios) > best.0 {
                    best = (compute_product_score(ratios), envelope, hz, ratios);
                }
            }
        }
        let (_, envelope, hz, [first, second, third]) = best;
        let get_sideband_ratio = |multiple: f64, side: f64| {
            let line = multiple * hz + side * impacts.sideband_order * self.shaft_hz;
            let ratio = envelope.get_ratio(line.abs());
            if self.compute_clearance(line.abs()) < GUARD_BINS { ratio.min(1.0) } else { ratio }
        };
        Some(Comb {
            combs,
            fundamentals,
            lines: [
                first,
                second,
                third,
                get_sideband_ratio(1.0, -1.0),
                get_sideband_ratio(1.0, 1.0),
                get_sideband_ratio(2.0, -1.0),
                get_sideband_ratio(2.0, 1.0),
            ],
            slip: (hz / nominal_hz - 1.0) as f32,
            clearance: self.compute_clearance(hz) as f32,
            trajectories: std::array::from_fn(|index| envelope.compute_trajectory(transforms, (index + 1) as f64 * hz)),
        })
    }
}
