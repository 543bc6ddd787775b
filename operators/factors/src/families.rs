//! The line families of bearing defects, and the search for a comb of any order.

use crate::axis::{CELL_ORDERS, CELL_STEP, Row, align_rows, find_cell};

/// The hypothesis axis: one cell of slip per step, about 1.8% to each side.
pub const SLIP_COUNT: usize = 16;
/// The prior's cost, in log likelihood, of each line that a family claims.
pub const LINE_COST: f32 = 1.0;
pub const HARMONIC_WEIGHTS: [f32; 12] = [1.0, 1.0, 0.8, 0.6, 0.4, 0.4, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3];
/// A fit uses the first harmonics, and the speed search all of them.
pub const FIT_HARMONIC_COUNT: usize = 5;
const SIDEBAND_WEIGHT: f32 = 0.4;
const FREE_ORDER_RANGE: [f32; 2] = [0.6, 15.0];
/// A comb of a lower order is a belt, a cage or another shaft, and not a race or a rolling element.
pub const MIN_BEARING_ORDER: f32 = 2.4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    OuterRace,
    InnerRace,
    RollingElement,
    Cage,
    /// A comb whose order is searched for.
    Free,
}

/// A defect family, in orders of the bearing's shaft.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub kind: Kind,
    pub order: f32,
    /// Of its sidebands.
    pub spacing: f32,
}

pub fn get_slip_factor(index: usize) -> f32 {
    (CELL_STEP * (index as f32 - (SLIP_COUNT / 2) as f32)).exp()
}

impl Candidate {
    /// The number of sidebands to each side of a harmonic.
    pub(crate) fn count_sidebands(&self) -> i32 {
        match self.kind {
            Kind::InnerRace => 3,
            Kind::RollingElement => 2,
            _ => 0,
        }
    }

    /// The order and weight of each line, under the slip hypothesis `slip_index`.
    pub(crate) fn list_lines(&self, slip_index: usize, harmonic_count: usize) -> impl Iterator<Item = (f32, f32)> {
        let (order, sideband_count) =
            (self.order * get_slip_factor(slip_index), if self.count_sidebands() > 0 { 4 } else { 0 });
        let harmonics = (1u8..)
            .zip(HARMONIC_WEIGHTS)
            .take(harmonic_count)
            .map(move |(harmonic, weight)| (f32::from(harmonic) * order, weight));
        let sidebands = [(1.0, -1.0), (1.0, 1.0), (2.0, -1.0), (2.0, 1.0)]
            .map(|(harmonic, side)| (harmonic * order + side * self.spacing, SIDEBAND_WEIGHT));
        harmonics.chain(sidebands.into_iter().take(sideband_count))
    }
}

/// The distance in cells from a line to its harmonic with this zero-based index.
pub(crate) fn get_harmonic_offset(index: usize) -> isize {
    (((index + 1) as f32).ln() / CELL_STEP).round() as isize
}

/// The order and the log likelihood ratio of the best harmonic comb in any row of `evidence`.
pub(crate) fn find_comb(evidence: &[Row], harmonic_count: usize) -> (f32, f32) {
    let ([first, end], mut best) = (FREE_ORDER_RANGE.map(find_cell), (0, f32::MIN));
    for row in evidence {
        let mut combs = vec![0.0; (end - first) as usize];
        for (index, weight) in HARMONIC_WEIGHTS.iter().enumerate().take(harmonic_count) {
            align_rows(&mut combs, row, first + get_harmonic_offset(index))
                .for_each(|(sum, line)| *sum += weight * (line - LINE_COST));
        }
        best = combs.into_iter().enumerate().fold(best, |best, comb| if comb.1 > best.1 { comb } else { best });
    }
    (CELL_ORDERS[first as usize + best.0], best.1)
}
