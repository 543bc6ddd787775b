//! The accumulated spectra, less what the factors accepted so far predict.

use runout_signal::vectorised;

use crate::axis::{
    BAND_COUNT, BYTE_RATIOS, CELL_COUNT, CELL_ORDERS, CELL_STEP, CHANNEL_COUNT, LEAKAGE_RADIUS_BINS, MIN_ORDER, Row,
    align_rows, compute_leakage, compute_line_evidence, compute_log, find_cell, read_cell,
};
use crate::families::{Candidate, FIT_HARMONIC_COUNT, LINE_COST, SLIP_COUNT, get_slip_factor};

/// A line is the strongest cell within this many cells of its order.
pub const LINE_RADIUS: usize = 1;
/// A baseline line may move by this many cells.
pub const BASELINE_RADIUS: isize = 2;
/// A family explains lines only above this log likelihood ratio.
const MIN_EXPLAINING_RATIO: f32 = 5.0;
const EXPLAINED_HARMONIC_COUNT: u8 = 10;

/// A family's log likelihood ratio under each hypothesis, and the best of them.
#[derive(Clone, Debug)]
pub struct Fit {
    pub log_ratio: f32,
    pub order: f32,
    pub band: usize,
    /// By slip and band.
    pub log_ratios: [[f32; BAND_COUNT]; SLIP_COUNT],
}

#[derive(Clone)]
pub struct Residual<'a> {
    /// By channel.
    pub ratios: &'a [Row],
    expected: Vec<Row>,
    pub capture_count: u32,
    pub revolutions: f32,
}

pub fn decode_ratios(levels: &[u8]) -> Vec<Row> {
    let table = &*BYTE_RATIOS;
    levels
        .as_chunks::<CELL_COUNT>()
        .0
        .iter()
        .map(|row| std::array::from_fn(|cell| table[usize::from(row[cell])]))
        .collect()
}

impl<'a> Residual<'a> {
    pub fn new(ratios: &'a [Row], capture_count: u32, revolutions: f32) -> Self {
        Self { ratios, expected: vec![[1.0; CELL_COUNT]; CHANNEL_COUNT], capture_count, revolutions }
    }

    /// `None` outside the axis.
    #[inline(always)]
    pub fn read_ratio(&self, channel: usize, cell: isize) -> Option<f32> {
        Some(read_cell(&self.ratios[channel], cell)? / self.expected[channel][cell as usize])
    }

    /// Each cell's evidence of a line, by channel.
    pub fn compute_evidence(&self) -> Vec<Row> {
        let (mut evidence, capture_count) = (self.expected.clone(), self.capture_count);
        vectorised(
            #[inline(always)]
            || {
                for (value, ratio) in evidence.as_flattened_mut().iter_mut().zip(self.ratios.as_flattened()) {
                    *value = compute_line_evidence(compute_log(1.0 + ratio / *value), capture_count);
                }
            },
        );
        evidence
    }

    pub fn explain_baseline(&mut self, baseline: &[u8]) {
        for (expected, ratios) in self.expected.iter_mut().zip(decode_ratios(baseline)) {
            for shift in -BASELINE_RADIUS..=BASELINE_RADIUS {
                align_rows(expected, &ratios, shift).for_each(|(expected, ratio)| *expected = expected.max(*ratio));
            }
        }
    }

    /// The line at `order` takes its strongest cell, and predicts that cell's leakage.
    pub fn explain_line(&mut self, order: f32) {
        let Some(cell) = usize::try_from(find_cell(order))
            .ok()
            .filter(|cell| (LINE_RADIUS..CELL_COUNT - LINE_RADIUS).contains(cell))
        else {
            return;
        };
        let radius = LINE_RADIUS
            + 4
            + (LEAKAGE_RADIUS_BINS / (self.revolutions * order * CELL_STEP)).min(CELL_COUNT as f32) as usize;
        let cells = cell.saturating_sub(radius)..(cell + radius + 1).min(CELL_COUNT);
        let get_leakage = |other: &f32| {
            compute_leakage(((other - order).abs() - LINE_RADIUS as f32 * CELL_STEP * order) * self.revolutions)
        };
        let leakages: Vec<_> = CELL_ORDERS[cells.clone()].iter().map(get_leakage).collect();
        for (expected, ratios) in self.expected.iter_mut().zip(self.ratios) {
            let excess =
                ratios[cell - LINE_RADIUS..=cell + LINE_RADIUS].iter().fold(1.0, |peak, ratio| ratio.max(peak)) - 1.0;
            expected[cells.clone()]
                .iter_mut()
                .zip(&leakages)
                .for_each(|(expected, leakage)| *expected = expected.max(1.0 + excess * leakage));
        }
    }

    pub fn explain_harmonics(&mut self, order: f32, harmonic_count: u8) {
        (1..=harmonic_count).for_each(|harmonic| self.explain_line(f32::from(harmonic) * order));
    }

    pub fn explain_family(&mut self, candidate: &Candidate, fit: &Fit) {
        for harmonic in (1..=EXPLAINED_HARMONIC_COUNT).filter(|_| fit.log_ratio > MIN_EXPLAINING_RATIO) {
            let sides = -candidate.count_sidebands()..=candidate.count_sidebands();
            let orders = sides.map(|side| f32::from(harmonic) * fit.order + side as f32 * candidate.spacing);
            orders.filter(|order| *order > MIN_ORDER).for_each(|order| self.explain_line(order));
        }
    }

    pub fn fit_family(&self, candidate: &Candidate) -> Fit {
        let mut fit =
            Fit { log_ratio: f32::MIN, order: candidate.order, band: 0, log_ratios: [[0.0; BAND_COUNT]; SLIP_COUNT] };
        for (slip_index, sums) in fit.log_ratios.iter_mut().enumerate() {
            for (order, weight) in candidate.list_lines(slip_index, FIT_HARMONIC_COUNT) {
                let cell = find_cell(order);
                // All channels, since 8 lanes vectorise and 7 do not.
                let mut values: [f32; CHANNEL_COUNT] =
                    std::array::from_fn(|channel| self.read_ratio(channel, cell).unwrap_or(0.0));
                values
                    .iter_mut()
                    .for_each(|value| *value = compute_line_evidence(compute_log(1.0 + *value), self.capture_count));
                sums.iter_mut().zip(&values[1..]).for_each(|(sum, evidence)| *sum += weight * (evidence - LINE_COST));
            }
        }
        for (band, slip_index) in
            (0..BAND_COUNT).flat_map(|band| (0..SLIP_COUNT).map(move |slip_index| (band, slip_index)))
        {
            if fit.log_ratios[slip_index][band] > fit.log_ratio {
                (fit.log_ratio, fit.order, fit.band) =
                    (fit.log_ratios[slip_index][band], candidate.order * get_slip_factor(slip_index), band);
            }
        }
        fit
    }
}
