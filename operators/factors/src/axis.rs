//! The logarithmic order axis, and the statistics of noise on it.

use std::sync::LazyLock;

use runout_signal::ENVELOPE_BANDS;

pub const CELL_COUNT: usize = 2048;
/// The natural logarithm of the ratio between neighbouring cells' orders.
pub const CELL_STEP: f32 = 0.0024;
pub const MIN_ORDER: f32 = 0.25;
/// Just above the last cell's order.
pub const MAX_ORDER: f64 = 34.1;
pub const BAND_COUNT: usize = ENVELOPE_BANDS.len();
pub const CHANNEL_COUNT: usize = 1 + BAND_COUNT;
/// The mean and standard deviation of one capture's level in noise, and the deviation that averaging does not remove.
pub const NOISE_LEVEL: f32 = 0.62;
pub const NOISE_DEVIATION: f32 = 0.40;
pub const MODEL_DEVIATION: f32 = 0.08;
/// A level is stored as the byte round(LEVEL_SCALE × level).
pub const LEVEL_SCALE: f32 = 24.0;
pub const NOISE_BYTE: u8 = (NOISE_LEVEL * LEVEL_SCALE + 0.5) as u8;
/// A line's power falls as (LOBE_BINS / distance in bins)², which is modelled out to the radius.
const LOBE_BINS: f32 = 0.35;
pub const LEAKAGE_RADIUS_BINS: f32 = 8.0;
/// Noise is Student's t with these degrees of freedom, so that no single line dominates a family.
const STUDENT_DEGREES: f32 = 5.0;

pub type Row = [f32; CELL_COUNT];

pub static CELL_ORDERS: LazyLock<Row> =
    LazyLock::new(|| std::array::from_fn(|cell| MIN_ORDER * (CELL_STEP * cell as f32).exp()));
/// The ratio of each stored level.
pub static BYTE_RATIOS: LazyLock<[f32; 256]> =
    LazyLock::new(|| std::array::from_fn(|byte| (byte as f32 / LEVEL_SCALE).exp_m1()));

/// ln(`value`) for a positive normal `value`, within 1e-5. Unlike the library's, it vectorises.
#[inline(always)]
pub fn compute_log(value: f32) -> f32 {
    let bits = value.to_bits() as i32 - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
    let mantissa = f32::from_bits((value.to_bits() as i32 - (bits & !0x7f_ffff)) as u32);
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    (bits >> 23) as f32 * std::f32::consts::LN_2 + z * (2.0 + z * z * (2.0 / 3.0 + 0.4 * z * z))
}

/// The index of the nearest cell, which may be outside the axis.
#[inline(always)]
pub fn find_cell(order: f32) -> isize {
    (compute_log(order.abs().max(1e-3) / MIN_ORDER) / CELL_STEP + 4096.5) as isize - 4096
}

#[inline(always)]
pub fn read_cell<T: Copy>(row: &[T], cell: isize) -> Option<T> {
    row.get(cell as usize).copied()
}

/// The cells of `target` and `source` that coincide when `target[0]` lies on `source[shift]`.
#[inline(always)]
pub fn align_rows<'a, T, U>(
    target: &'a mut [T],
    source: &'a [U],
    shift: isize,
) -> impl Iterator<Item = (&'a mut T, &'a U)> {
    let target = target.get_mut(shift.min(0).unsigned_abs()..).unwrap_or_default();
    target.iter_mut().zip(source.get(shift.max(0).unsigned_abs()..).unwrap_or_default())
}

/// Rewrites rows for a shaft that is exp(CELL_STEP × `shift`) times faster than their axis assumed.
pub fn shift_rows<T: Copy>(rows: &[T], shift: isize, noise: T) -> Vec<T> {
    let mut shifted = vec![noise; rows.len()];
    for (target, source) in shifted.chunks_mut(CELL_COUNT).zip(rows.chunks(CELL_COUNT)) {
        align_rows(target, source, shift).for_each(|(target, source)| *target = *source);
    }
    shifted
}

/// The maximum over the envelope channels of `rows`.
pub fn compute_envelope_maximum(rows: &[Row]) -> Row {
    let mut maximum = rows[1];
    for row in &rows[2..] {
        maximum.iter_mut().zip(row).for_each(|(maximum, value)| *maximum = maximum.max(*value));
    }
    maximum
}

#[inline(always)]
pub fn compute_leakage(distance_bins: f32) -> f32 {
    (LOBE_BINS / distance_bins.max(LOBE_BINS)).powi(2)
}

/// The log likelihood ratio of a line against noise, for a mean `level` over `capture_count` captures.
#[inline(always)]
pub fn compute_line_evidence(level: f32, capture_count: u32) -> f32 {
    let variance = NOISE_DEVIATION.powi(2) / capture_count as f32 + MODEL_DEVIATION.powi(2);
    (STUDENT_DEGREES + 1.0) / 2.0
        * compute_log(1.0 + (level - NOISE_LEVEL).max(0.0).powi(2) * (1.0 / (variance * STUDENT_DEGREES)))
}
