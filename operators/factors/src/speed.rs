//! The shaft speed as a variable: its prior, and its most probable value given the spectra and the defect families.

use std::ops::RangeInclusive;

use crate::axis::{CELL_STEP, Row, align_rows, compute_envelope_maximum, compute_leakage, find_cell};
use crate::families::{
    Candidate, HARMONIC_WEIGHTS, LINE_COST, SLIP_COUNT, find_comb, get_harmonic_offset, get_slip_factor,
};
use crate::residual::{LINE_RADIUS, Residual};

/// The largest relative error of a reported or nameplate speed.
const SPEED_TOLERANCE: f64 = 0.06;
/// The prior's cost, in log likelihood, of a defect and of a comb that belongs to no described part.
const FAULT_COST: f32 = 4.0;
const UNKNOWN_COMB_COST: f32 = 3.0;
/// The fraction of its evidence that such a comb keeps, because its order was searched for.
const UNKNOWN_COMB_FRACTION: f32 = 0.8;
const SLIP_DEVIATION: f32 = 0.01;

/// From `low_hz` to `high_hz`, the log prior is max(-(ln(hz / stated_hz) / deviation)² / 2, -max_cost).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpeedPrior {
    pub stated_hz: f64,
    low_hz: f64,
    high_hz: f64,
    deviation: f32,
    max_cost: f32,
    pub is_reported: bool,
    /// The speed may be anywhere in a drive's range, and may change within a capture.
    pub is_range: bool,
}

impl SpeedPrior {
    pub fn from_nameplate(hz: f64) -> Self {
        let [low_hz, high_hz] = [hz * (1.0 - SPEED_TOLERANCE), hz * (1.0 + SPEED_TOLERANCE)];
        Self { stated_hz: hz, low_hz, high_hz, deviation: 0.03, max_cost: 3.0, is_reported: false, is_range: false }
    }

    pub fn from_report(hz: f64) -> Self {
        Self { deviation: 0.003, max_cost: 25.0, is_reported: true, ..Self::from_nameplate(hz) }
    }

    pub fn from_range([low_hz, high_hz]: [f64; 2]) -> Self {
        let low_hz = low_hz.max(high_hz / 50.0);
        Self {
            stated_hz: (low_hz * high_hz).sqrt(),
            low_hz,
            high_hz,
            deviation: 1.0,
            max_cost: 0.0,
            is_reported: false,
            is_range: true,
        }
    }

    /// The prior of a shaft that turns `ratio` times as fast.
    pub fn scale_speed(self, ratio: f64) -> Self {
        Self { stated_hz: self.stated_hz * ratio, low_hz: self.low_hz * ratio, high_hz: self.high_hz * ratio, ..self }
    }

    /// The number of cells by which `hz` is above the stated speed.
    pub(crate) fn find_offset(&self, hz: f64) -> isize {
        ((hz / self.stated_hz).ln() / f64::from(CELL_STEP)).round() as isize
    }

    /// The shifts that keep an axis at `offset` within the prior.
    pub(crate) fn list_shifts(&self, offset: isize) -> RangeInclusive<isize> {
        self.find_offset(self.low_hz) - offset..=self.find_offset(self.high_hz) - offset
    }

    fn compute_log_prior(&self, offset: isize) -> f32 {
        (-(offset as f32 * CELL_STEP / self.deviation).powi(2) / 2.0).max(-self.max_cost)
    }
}

/// For each shift from `first_shift` on: the shaft harmonics' evidence plus that of the best defect family.
fn score_shifts(
    spectrum: &Row,
    envelope: &Row,
    candidates: &[Candidate],
    revolutions: f32,
    first_shift: isize,
    shift_count: usize,
) -> Vec<f32> {
    // A spectrum line counts for a defect as far as the envelope confirms it.
    let defect_lines: Row = std::array::from_fn(|cell| envelope[cell] + spectrum[cell].min(envelope[cell]) - LINE_COST);
    let (mut scores, mut family) = (vec![0.0f32; shift_count], vec![0.0; shift_count]);
    for (candidate, slip_index) in
        candidates.iter().flat_map(|candidate| (0..SLIP_COUNT).map(move |index| (candidate, index)))
    {
        family.fill(-FAULT_COST - (get_slip_factor(slip_index).ln() / SLIP_DEVIATION).powi(2) / 2.0);
        for (order, weight) in candidate.list_lines(slip_index, HARMONIC_WEIGHTS.len()) {
            // A line on a shaft harmonic counts for the shaft.
            let weight = weight
                * (1.0
                    - compute_leakage(
                        ((order - order.round()).abs() - LINE_RADIUS as f32 * CELL_STEP * order) * revolutions,
                    ));
            align_rows(&mut family, &defect_lines, find_cell(order) + first_shift)
                .for_each(|(sum, line)| *sum += weight * line);
        }
        scores.iter_mut().zip(&family).for_each(|(score, family)| *score = score.max(*family));
    }
    for (index, weight) in HARMONIC_WEIGHTS.iter().enumerate() {
        for row in [spectrum, envelope] {
            align_rows(&mut scores, row, find_cell(1.0) + get_harmonic_offset(index) + first_shift)
                .for_each(|(score, line)| *score += weight * line);
        }
    }
    scores
}

/// The most probable shift of an axis that is at `offset`, with or without a comb of unknown origin.
pub(crate) fn find_speed_shift(
    mut residual: Residual,
    candidates: &[Candidate],
    prior: &SpeedPrior,
    offset: isize,
) -> isize {
    let (evidence, shifts, revolutions) =
        (residual.compute_evidence(), prior.list_shifts(offset), residual.revolutions);
    let envelope = compute_envelope_maximum(&evidence);
    let (comb_order, comb_log_ratio) = find_comb(std::slice::from_ref(&envelope), HARMONIC_WEIGHTS.len());
    residual.explain_harmonics(comb_order, HARMONIC_WEIGHTS.len() as u8);
    let [without_comb, with_comb] =
        [envelope, compute_envelope_maximum(&residual.compute_evidence())].map(|envelope| {
            score_shifts(&evidence[0], &envelope, candidates, revolutions, *shifts.start(), shifts.clone().count())
        });
    let scores = shifts.zip(without_comb).zip(with_comb).map(|((shift, without_comb), with_comb)| {
        let with_comb = with_comb + UNKNOWN_COMB_FRACTION * comb_log_ratio - UNKNOWN_COMB_COST;
        (shift, without_comb.max(with_comb) + prior.compute_log_prior(offset + shift))
    });
    scores.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(shift, _)| shift)
}
