//! Puts one capture's spectra on the order axis. It keeps no state.

use runout_signal::speed::AngleTrack;
use runout_signal::{ENVELOPE_BANDS, EnvelopeSpectrum, Spectrum, Transforms, WhitenedSpectrum, vectorised};

use crate::SpeedPrior;
use crate::axis::{
    CELL_COUNT, CELL_ORDERS, CELL_STEP, CHANNEL_COUNT, LEAKAGE_RADIUS_BINS, MAX_ORDER, NOISE_LEVEL, Row,
    compute_leakage, compute_log,
};

/// With fewer, the lines of a family merge with the shaft's harmonics.
pub const MIN_REVOLUTIONS: f64 = 8.0;
/// A line must lie within this fraction of its demodulation band's width.
const MAX_BAND_FILL: f64 = 0.75;
const HUM_HARMONIC_COUNT: u32 = 8;
/// The relative deviation of the mains frequency.
const HUM_TOLERANCE: f32 = 0.001;
const MIN_HUM_RATIO: f32 = 3.0;
/// The largest relative speed change within a capture that is searched for, and the search step in revolutions.
const MAX_RAMP: f64 = 0.08;
const RAMP_STEP_REVOLUTIONS: f64 = 0.5;
const MAX_RAMP_STEP_COUNT: i32 = 32;
const RAMP_MAX_ORDER: f64 = 16.0;
const RAMP_BLOCK_ORDERS: f64 = 0.4;
const RAMP_MIN_RATIO: f32 = 5.0;
/// The prior for a steady speed: a factor and an offset on its sharpness.
const STEADY_PRIOR: (f32, f32) = (1.05, 2.0);

/// One capture's levels, by channel and cell.
#[derive(Clone, Debug, PartialEq)]
pub struct OrderSpectra {
    pub(crate) levels: Vec<Row>,
    /// The frequency of order 1 on this axis.
    pub axis_hz: f64,
    pub duration_seconds: f64,
    pub prior: SpeedPrior,
}

/// Mains hum is constant in hertz, so its factor applies before the order axis.
fn remove_hum(ratios: &mut [f32], steps_per_bin: f32, duration_seconds: f64, hum_hz: &[f64]) {
    for hz in hum_hz.iter().flat_map(|hz| (1..=HUM_HARMONIC_COUNT).map(move |harmonic| f64::from(harmonic) * hz)) {
        let center = (hz * duration_seconds) as f32;
        let [first, end] = [-1.0, 1.0]
            .map(|side| (((center + side * LEAKAGE_RADIUS_BINS) * steps_per_bin) as usize).min(ratios.len()));
        let get_distance =
            |step: usize| (step as f32 / steps_per_bin - center).abs() - center * HUM_TOLERANCE - 0.5 / steps_per_bin;
        let peak = (first..end).filter(|step| get_distance(*step) <= 0.0).map(|step| ratios[step]).fold(0.0, f32::max);
        if peak > MIN_HUM_RATIO {
            (first..end).for_each(|step| ratios[step] /= 1.0 + (peak - 1.0) * compute_leakage(get_distance(step)));
        }
    }
}

/// Each cell's level in every lane, from the mean of `ratios` over the cell, which is widened to at least one step.
/// Cells beyond a lane's entry in `step_counts` read as noise.
#[inline(always)]
fn resample_to_cells<const LANES: usize>(
    ratios: &[[f32; LANES]],
    steps_per_order: f32,
    step_counts: [usize; LANES],
) -> Vec<Row> {
    let mut levels = vec![[NOISE_LEVEL; CELL_COUNT]; LANES];
    for (cell, order) in CELL_ORDERS.iter().enumerate() {
        let center = order * steps_per_order + 0.5;
        let width = (CELL_STEP * center).max(1.0);
        let (low, high) = ((center - 0.5 * width).max(0.0), center + 0.5 * width);
        let (first, last) = (low as u32, (high as u32).max(low as u32 + 1));
        let Some([head, middle @ .., tail]) = ratios.get(first as usize..=last as usize) else { break };
        let (mut sums, head_weight, tail_weight) =
            ([0.0; LANES], (first + 1) as f32 - low, (high - last as f32).max(0.0));
        for step in middle {
            (0..LANES).for_each(|lane| sums[lane] += step[lane]);
        }
        for lane in 0..LANES {
            let mean = (sums[lane] + head[lane] * head_weight + tail[lane] * tail_weight) / width;
            sums[lane] = compute_log(1.0 + if mean > 0.0 { mean.min(1e9) } else { 0.0 });
        }
        for lane in (0..LANES).filter(|lane| (last as usize) < step_counts[*lane]) {
            levels[lane][cell] = sums[lane];
        }
    }
    levels
}

impl OrderSpectra {
    /// `spectrum` and `envelopes` are order-tracked, and the envelopes reach `MAX_ORDER` × `axis_hz`.
    pub fn measure(
        spectrum: &Spectrum,
        envelopes: &[EnvelopeSpectrum],
        axis_hz: f64,
        hum_hz: &[f64],
        prior: SpeedPrior,
    ) -> Self {
        let (duration_seconds, steps_per_hz) = (spectrum.duration_seconds, envelopes[0].bins_per_hz);
        let mut lines = spectrum.compute_line_ratios(MAX_ORDER * axis_hz);
        remove_hum(&mut lines, 1.0, duration_seconds, hum_hz);
        // The envelopes share their steps, so they are resampled together. Lane 0 then takes the plain spectrum.
        let (mut steps, mut step_counts) = (vec![[0.0; CHANNEL_COUNT]; envelopes[0].ratios.len()], [0; CHANNEL_COUNT]);
        for (lane, envelope) in (1..).zip(envelopes) {
            step_counts[lane] = envelope.get_bin_index(MAX_BAND_FILL * envelope.width_hz).min(envelope.ratios.len());
            let mut ratios = envelope.ratios[..step_counts[lane]].to_vec();
            remove_hum(&mut ratios, (steps_per_hz / duration_seconds) as f32, duration_seconds, hum_hz);
            steps.iter_mut().zip(ratios).for_each(|(step, ratio)| step[lane] = ratio);
        }
        let mut levels = vectorised(
            #[inline(always)]
            || resample_to_cells(&steps, (steps_per_hz * axis_hz) as f32, step_counts),
        );
        levels[0] = resample_to_cells(lines.as_chunks::<1>().0, (duration_seconds * axis_hz) as f32, [lines.len()])[0];
        Self { levels, axis_hz, duration_seconds, prior }
    }
}

/// The linear speed ramp that gives the sharpest lines in the signal and its envelope, or `None` for a steady speed.
pub fn find_ramp(transforms: &mut Transforms, spectrum: &Spectrum, shaft_hz: f64) -> Option<AngleTrack> {
    let (whitened, duration_seconds) = (WhitenedSpectrum::from_spectrum(spectrum)?, spectrum.duration_seconds);
    let mut envelope = whitened.demodulate_band(transforms, 0, MAX_ORDER * shaft_hz);
    for band in 1..ENVELOPE_BANDS.len() {
        envelope
            .iter_mut()
            .zip(whitened.demodulate_band(transforms, band, MAX_ORDER * shaft_hz))
            .for_each(|(sum, value)| *sum += value);
    }
    let (envelope_rate_hz, max_hz) =
        (envelope.len() as f64 / duration_seconds, (RAMP_MAX_ORDER * shaft_hz).min(spectrum.get_nyquist_hz() / 2.0));
    let envelope = Spectrum::compute(transforms, envelope, envelope_rate_hz)?;
    let signals = [spectrum, &envelope].map(|spectrum| spectrum.apply_low_pass(transforms, max_hz));
    let step_count =
        ((MAX_RAMP * shaft_hz * duration_seconds / RAMP_STEP_REVOLUTIONS) as i32 + 1).min(MAX_RAMP_STEP_COUNT);
    let tracks = (-step_count..=step_count).map(|step| {
        let track = (step != 0).then(|| {
            AngleTrack::from_ramp(shaft_hz, MAX_RAMP * f64::from(step) / f64::from(step_count), duration_seconds)
        });
        let mut sharpness = 0.0;
        for signal in &signals {
            let lines =
                EnvelopeSpectrum::from_series(transforms, signal.clone(), duration_seconds, max_hz, track.as_ref());
            let step_count = lines.get_bin_index(max_hz - 32.0 / duration_seconds).min(lines.ratios.len());
            // One peak per block, because a smeared line would otherwise gain from covering more bins.
            let blocks = lines.ratios[..step_count].chunks(lines.get_bin_index(RAMP_BLOCK_ORDERS * shaft_hz).max(1));
            let peaks = blocks.map(|block| block.iter().fold(RAMP_MIN_RATIO, |peak, ratio| ratio.max(peak)));
            sharpness += peaks.map(|peak| compute_log(peak / RAMP_MIN_RATIO).powi(2)).sum::<f32>();
        }
        (if step == 0 { sharpness * STEADY_PRIOR.0 + STEADY_PRIOR.1 } else { sharpness }, track)
    });
    tracks.max_by(|a, b| a.0.total_cmp(&b.0))?.1
}
