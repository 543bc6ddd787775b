//! One sensor's accumulated evidence, and the inference over it.

use crate::axis::{
    BYTE_RATIOS, CELL_COUNT, CELL_ORDERS, CELL_STEP, CHANNEL_COUNT, LEVEL_SCALE, NOISE_BYTE, NOISE_LEVEL, Row,
    align_rows, compute_envelope_maximum, find_cell, read_cell, shift_rows,
};
use crate::families::{Candidate, FIT_HARMONIC_COUNT, Kind, find_comb};
use crate::residual::{BASELINE_RADIUS, Fit, Residual, decode_ratios};
use crate::speed::find_speed_shift;
use crate::view::build_view;
use crate::{OrderSpectra, SpeedPrior};

/// The mean spans about this many revolutions, within these numbers of captures.
const MEMORY_REVOLUTIONS: f32 = 400.0;
const MEMORY_CAPTURE_RANGE: (u32, u32) = (4, 12);
/// Only levels above these, in a new capture and in the mean, align the two.
const ALIGNMENT_LEVELS: [f32; 2] = [2.0, 1.2];
const ALIGNMENT_MARGIN: f32 = 1.0;
const FREE_COMB_COUNT: usize = 2;
/// The prior's cost, in log likelihood, of a comb whose order was searched for.
const FREE_COMB_COST: f32 = 6.0;
const SHAFT_HARMONIC_COUNT: u8 = 34;

/// A running mean of levels. Its size is constant.
#[derive(Clone, Debug, Default)]
pub struct Accumulator {
    /// By channel and cell, and empty before the first capture.
    pub levels: Vec<u8>,
    pub capture_count: u32,
    /// The mean per capture.
    pub revolutions: f32,
}

#[derive(Clone, Debug, Default)]
pub struct Tracker {
    pub accumulator: Accumulator,
    /// The accumulated levels at the end of commissioning.
    pub baseline: Option<Vec<u8>>,
    /// The number of cells by which the shaft speed is above the stated one.
    pub offset: i32,
}

/// A candidate's fit to what the stronger factors leave.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub candidate: Candidate,
    /// Among the described candidates, or `None` for a free comb.
    pub described_index: Option<usize>,
    pub fit: Fit,
    pub view: Vec<f32>,
}

/// The spectrum's and the envelopes' lines above `threshold`.
fn extract_lines(levels: &[Row], threshold: f32) -> [Row; 2] {
    [levels[0], compute_envelope_maximum(levels)].map(|row| row.map(|level| (level - threshold).max(0.0)))
}

impl Tracker {
    pub fn get_shaft_hz(&self, prior: &SpeedPrior) -> f64 {
        prior.stated_hz * f64::from(CELL_STEP * self.offset as f32).exp()
    }

    /// The shift that best aligns a capture's lines with the accumulated ones. The capture's axis is `axis_shift` off.
    fn find_alignment(&self, spectra: &OrderSpectra, axis_shift: isize) -> isize {
        let mean: Vec<Row> = self
            .accumulator
            .levels
            .as_chunks()
            .0
            .iter()
            .map(|row: &[u8; CELL_COUNT]| row.map(|byte| f32::from(byte) / LEVEL_SCALE))
            .collect();
        let (shifts, new_lines) =
            (spectra.prior.list_shifts(self.offset as isize), extract_lines(&spectra.levels, ALIGNMENT_LEVELS[0]));
        let mut correlations = vec![0.0f32; shifts.clone().count()];
        for (old_row, new_row) in extract_lines(&mean, ALIGNMENT_LEVELS[1]).iter().zip(&new_lines) {
            for (cell, old) in (0..).zip(old_row).filter(|(_, level)| **level > 0.0) {
                align_rows(&mut correlations, new_row, cell + axis_shift + shifts.start())
                    .for_each(|(sum, new)| *sum += old * new);
            }
        }
        let threshold = read_cell(&correlations, -shifts.start()).unwrap_or(0.0) + ALIGNMENT_MARGIN;
        shifts.zip(correlations).fold((0, threshold), |best, other| if other.1 > best.1 { other } else { best }).0
    }

    pub fn add_capture(&mut self, spectra: &OrderSpectra) {
        let axis_offset = spectra.prior.find_offset(spectra.axis_hz);
        if self.accumulator.levels.len() != CHANNEL_COUNT * CELL_COUNT {
            self.accumulator =
                Accumulator { levels: vec![NOISE_BYTE; CHANNEL_COUNT * CELL_COUNT], ..Accumulator::default() };
        } else if !spectra.prior.is_reported {
            self.offset += self.find_alignment(spectra, self.offset as isize - axis_offset) as i32;
        }
        let levels = shift_rows(spectra.levels.as_flattened(), self.offset as isize - axis_offset, NOISE_LEVEL);
        let (revolutions, mean) =
            ((self.get_shaft_hz(&spectra.prior) * spectra.duration_seconds) as f32, &mut self.accumulator);
        mean.capture_count = (mean.capture_count + 1)
            .min(((MEMORY_REVOLUTIONS / revolutions) as u32).clamp(MEMORY_CAPTURE_RANGE.0, MEMORY_CAPTURE_RANGE.1));
        let weight = 1.0 / mean.capture_count as f32;
        for (byte, level) in mean.levels.iter_mut().zip(levels) {
            // Adding 2^23 rounds to an integer in the low bits, which vectorises where a cast does not.
            let value = f32::from(*byte) + weight * (level * LEVEL_SCALE - f32::from(*byte));
            *byte = (value.min(255.0) + 8_388_608.0).to_bits() as u8;
        }
        mean.revolutions += weight * (revolutions - mean.revolutions);
    }

    fn create_residual<'a>(&self, ratios: &'a [Row]) -> Residual<'a> {
        Residual::new(ratios, self.accumulator.capture_count, self.accumulator.revolutions)
    }

    /// Moves the axis so that order 1 is the most probable shaft speed. It needs at least one capture.
    pub fn update_speed(&mut self, candidates: &[Candidate], prior: &SpeedPrior) {
        let ratios = decode_ratios(&self.accumulator.levels);
        let shift = find_speed_shift(self.create_residual(&ratios), candidates, prior, self.offset as isize);
        for levels in self.baseline.iter_mut().chain([&mut self.accumulator.levels]).filter(|_| shift != 0) {
            *levels = shift_rows(levels, shift, NOISE_BYTE);
        }
        self.offset += shift as i32;
        self.accumulator.revolutions *= (CELL_STEP * shift as f32).exp();
    }

    /// The residual after the factors that are no defect: the shafts and belts at `periodic_orders`, and the baseline.
    fn explain_healthy_factors<'a>(&self, ratios: &'a [Row], periodic_orders: &[f32]) -> Residual<'a> {
        let mut residual = self.create_residual(ratios);
        periodic_orders.iter().for_each(|order| residual.explain_harmonics(*order, SHAFT_HARMONIC_COUNT));
        self.baseline.iter().for_each(|baseline| residual.explain_baseline(baseline));
        residual
    }

    /// Fits each of `described` and two free combs, each given the stronger factors. It needs at least one capture.
    pub fn explain_evidence(
        &self,
        described: &[Candidate],
        prior: &SpeedPrior,
        periodic_orders: &[f32],
    ) -> Vec<Explanation> {
        let ratios = decode_ratios(&self.accumulator.levels);
        let mut residual = self.explain_healthy_factors(&ratios, periodic_orders);
        let mut initial: Vec<_> = described
            .iter()
            .enumerate()
            .map(|(index, candidate)| (residual.fit_family(candidate).log_ratio, index))
            .collect();
        initial.sort_by(|a, b| b.0.total_cmp(&a.0));
        // The first pass ranks the factors. The described ones go first, so a free comb takes only what they leave.
        let (mut ranking_residual, mut ranked) = (residual.clone(), Vec::new());
        for index in initial.into_iter().map(|(_, index)| Some(index)).chain([None; FREE_COMB_COUNT]) {
            let find_free_comb = || Candidate {
                kind: Kind::Free,
                order: find_comb(&ranking_residual.compute_evidence()[1..], FIT_HARMONIC_COUNT).0,
                spacing: 1.0,
            };
            let candidate = index.map_or_else(find_free_comb, |index| described[index]);
            let fit = ranking_residual.fit_family(&candidate);
            ranking_residual.explain_family(&candidate, &fit);
            ranked.push((fit.log_ratio - if index.is_none() { FREE_COMB_COST } else { 0.0 }, index, candidate));
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let flags = [prior.is_reported, prior.is_range, self.baseline.is_some(), !described.is_empty()];
        let explanations = ranked.into_iter().map(|(_, described_index, candidate)| {
            let fit = residual.fit_family(&candidate);
            let view = build_view(&residual, &candidate, &fit, flags);
            residual.explain_family(&candidate, &fit);
            Explanation { candidate, described_index, fit, view }
        });
        explanations.collect()
    }

    /// The order and ratio of the strongest spectrum line that no shaft, family or baseline explains.
    pub fn find_new_line(&self, explanations: &[Explanation], periodic_orders: &[f32]) -> Option<(f32, f32)> {
        self.baseline.as_ref()?;
        let ratios = decode_ratios(&self.accumulator.levels);
        let mut residual = self.explain_healthy_factors(&ratios, periodic_orders);
        explanations.iter().for_each(|explanation| residual.explain_family(&explanation.candidate, &explanation.fit));
        (0..)
            .zip(*CELL_ORDERS)
            .filter_map(|(cell, order)| Some((order, residual.read_ratio(0, cell)?)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// In the band where they are strongest: the mean ratio of the first `harmonic_count` harmonics of `order`.
    pub fn measure_comb(&self, order: f32, harmonic_count: u8) -> f32 {
        let sum_levels = |row: &[u8]| {
            let cells = (1..=harmonic_count).map(|harmonic| find_cell(f32::from(harmonic) * order));
            let find_peak = |cell: isize| {
                (-BASELINE_RADIUS..=BASELINE_RADIUS).filter_map(|shift| read_cell(row, cell + shift)).max()
            };
            cells.map(|cell| usize::from(find_peak(cell).unwrap_or(NOISE_BYTE))).sum::<usize>()
        };
        BYTE_RATIOS[self.accumulator.levels.chunks(CELL_COUNT).skip(1).map(sum_levels).max().unwrap_or(0)
            / usize::from(harmonic_count)]
    }
}
