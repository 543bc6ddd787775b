//! The network's input for one candidate: for each slip hypothesis, the levels at its own and its rivals' lines.

use crate::axis::{BAND_COUNT, CHANNEL_COUNT, NOISE_LEVEL, compute_log, find_cell, read_cell};
use crate::families::{Candidate, Kind, MIN_BEARING_ORDER, SLIP_COUNT, get_slip_factor};
use crate::residual::{Fit, Residual};

/// Multiples of the order, of the sideband spacing, and of the order over the nearest shaft harmonic's number.
type Line = (f32, i8, i8);

#[rustfmt::skip]
const OWN_LINES: [Line; 16] = [
    (1.0, 0, 0), (2.0, 0, 0), (3.0, 0, 0), (4.0, 0, 0), (5.0, 0, 0), (6.0, 0, 0), (1.0, -2, 0), (1.0, -1, 0),
    (1.0, 1, 0), (1.0, 2, 0), (2.0, -2, 0), (2.0, -1, 0), (2.0, 1, 0), (2.0, 2, 0), (3.0, -1, 0), (3.0, 1, 0),
];
/// The lines of a comb of which this candidate would be a harmonic.
#[rustfmt::skip]
const RIVAL_LINES: [Line; 10] = [
    (0.5, 0, 0), (1.5, 0, 0), (1.0 / 3.0, 0, 0), (2.0 / 3.0, 0, 0), (4.0 / 3.0, 0, 0),
    (0.0, 0, 1), (0.0, 0, 2), (1.0, 0, -1), (1.0, 0, 1), (2.0, 0, 1),
];
/// These are read before any explaining away.
const RAW_LINES: [Line; 8] =
    [(1.0, 0, 0), (2.0, 0, 0), (3.0, 0, 0), (0.0, 1, 0), (0.0, 2, 0), (0.0, 3, 0), (1.0, 0, -1), (1.0, 0, 1)];
pub const LINE_COUNT: usize = OWN_LINES.len() + RIVAL_LINES.len() + RAW_LINES.len();
/// Each line in the spectrum, the best band and the mean of all bands; each band's likelihood; and 17 descriptors.
pub const VIEW_WIDTH: usize = 3 * LINE_COUNT + BAND_COUNT + 17;

/// `SLIP_COUNT` rows of `VIEW_WIDTH` values. `flags`: the speed is reported, is a range, has a baseline, has geometry.
pub fn build_view(residual: &Residual, candidate: &Candidate, fit: &Fit, flags: [bool; 4]) -> Vec<f32> {
    let (first_raw_index, harmonic_number) = (LINE_COUNT - RAW_LINES.len(), candidate.order.round().max(2.0));
    let mut view = Vec::with_capacity(SLIP_COUNT * VIEW_WIDTH);
    for (slip_index, log_ratios) in fit.log_ratios.iter().enumerate() {
        let (slip, mut columns) = (get_slip_factor(slip_index), [[0.0; LINE_COUNT]; 3]);
        let order = candidate.order * slip;
        for (index, (multiple, side, fraction)) in OWN_LINES.iter().chain(&RIVAL_LINES).chain(&RAW_LINES).enumerate() {
            let cell = find_cell(
                order * (multiple + f32::from(*fraction) / harmonic_number) + candidate.spacing * f32::from(*side),
            );
            let read_ratio = |channel: usize| {
                if index < first_raw_index {
                    residual.read_ratio(channel, cell)
                } else {
                    read_cell(&residual.ratios[channel], cell)
                }
            };
            let ratios: [f32; CHANNEL_COUNT] =
                std::array::from_fn(|channel| read_ratio(channel).unwrap_or(NOISE_LEVEL.exp_m1()));
            let levels = ratios.map(|ratio| (compute_log(1.0 + ratio) - NOISE_LEVEL) / 2.0);
            // A healthy bearing has tones at its defect orders, so those are no evidence.
            let is_own_tone = candidate.kind != Kind::Free
                && (index < OWN_LINES.len() || (first_raw_index..first_raw_index + 3).contains(&index));
            columns[0][index] = if is_own_tone { 0.0 } else { levels[0] };
            (columns[1][index], columns[2][index]) =
                (levels[1 + fit.band], levels[1..].iter().sum::<f32>() / BAND_COUNT as f32);
        }
        let shaft_distance = (order - order.round()).abs();
        view.extend(columns.as_flattened());
        view.extend(log_ratios.map(|log_ratio| (log_ratio / 4.0).asinh()));
        view.extend([
            50.0 * slip.ln(),
            50.0 * slip.ln().abs(),
            (-shaft_distance * residual.revolutions).exp(),
            (-100.0 * shaft_distance / order).exp(),
        ]);
        view.extend([candidate.order.ln() - 1.5, f32::from(candidate.order < MIN_BEARING_ORDER)]);
        view.extend([residual.revolutions.min(MAX_REVOLUTIONS).ln() - 3.5, (residual.capture_count as f32).ln() - 1.0]);
        view.extend(flags.map(f32::from));
        view.extend((0..5).map(|index| f32::from(index == candidate.kind as usize)));
    }
    view
}

/// The most revolutions of any capture in training.
const MAX_REVOLUTIONS: f32 = 130.0;
