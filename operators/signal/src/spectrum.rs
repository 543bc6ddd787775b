//! The spectrum of one capture.

use std::f64::consts::TAU;

use rustfft::num_complex::Complex32;

use crate::envelope::divide_by_floor;
use crate::fft::find_usable_length;
use crate::{TRAJECTORY_STEPS, Transforms, next_fast_length, sum_of, vectorised};

/// Number of octave bands below Nyquist whose broadband level is computed.
pub const OCTAVE_COUNT: usize = 5;
/// Half-width of the noise floor's median window. The median of 49 bins is stable and robust to a few lines.
pub(crate) const FLOOR_BINS: usize = 24;
/// Equivalent noise bandwidth of the Hann window, in bins.
const HANN_WIDTH: f32 = 1.5;
/// The sum of the squares of the window's three taps.
const HANN_NOISE_GAIN: f32 = 6.0;
/// The anti-alias filter's roll-off lies above this fraction of Nyquist.
const USABLE_BANDWIDTH_FRACTION: f64 = 0.8;
const MIN_SAMPLE_COUNT: usize = 64;

pub fn to_decibels(power: f32) -> f32 {
    10.0 * power.max(1e-30).log10()
}

/// A spectral line. `power` is its squared peak amplitude, and `floor` is the noise power in the same bins.
#[derive(Clone, Copy, Debug)]
pub struct Tone {
    pub hz: f64,
    pub power: f32,
    pub floor: f32,
}

/// One transform of the unwindowed capture. The Hann window is applied to the bins, where it is three taps.
pub struct Spectrum {
    /// Scaled so that a tone on a bin has half its peak amplitude there. Nyquist is left out.
    pub(crate) bins: Vec<Complex32>,
    /// Duration of the transformed samples; the bin width in Hz is its inverse.
    pub duration_seconds: f64,
}

impl Spectrum {
    /// Transforms the zero-mean samples `centered`. Returns `None` if fewer than 64 samples are usable.
    pub fn compute(transforms: &mut Transforms, mut centered: Vec<f32>, rate_hz: f64) -> Option<Self> {
        let length = find_usable_length(centered.len());
        if length < MIN_SAMPLE_COUNT {
            return None;
        }
        let mut bins = transforms.compute_forward(&mut centered[..length]);
        bins.pop();
        bins[0] = Complex32::ZERO;
        let scale = 1.0 / length as f32;
        vectorised(
            #[inline(always)]
            || bins.iter_mut().for_each(|bin| *bin *= scale),
        );
        Some(Self { bins, duration_seconds: length as f64 / rate_hz })
    }

    pub fn get_nyquist_hz(&self) -> f64 {
        self.bins.len() as f64 / self.duration_seconds
    }

    /// The signal below `max_hz`, plus the bins of its noise floor, resampled at about four times that bandwidth.
    pub fn apply_low_pass(&self, transforms: &mut Transforms, max_hz: f64) -> Vec<f32> {
        let mut bins =
            self.bins[..((max_hz * self.duration_seconds) as usize + 2 * FLOOR_BINS).min(self.bins.len())].to_vec();
        bins.resize(next_fast_length(4 * bins.len()), Complex32::ZERO);
        transforms.compute_inverse(&mut bins);
        bins.iter().map(|point| 2.0 * point.re).collect()
    }

    /// The Hann-windowed power of `bins`, as squared peak amplitude.
    pub fn compute_powers(&self, bins: std::ops::Range<usize>) -> impl Iterator<Item = f32> {
        let (first, end) = (bins.start.clamp(1, self.bins.len() - 1), bins.end.clamp(1, self.bins.len() - 1));
        let taps = self.bins[first - 1..=end.max(first)]
            .windows(3)
            .map(|window| (2.0 * window[1] - window[0] - window[2]).norm_sqr());
        std::iter::repeat_n(0.0, first.saturating_sub(bins.start).min(1)).chain(taps)
    }

    /// Each bin's Hann-windowed power over the local noise floor, up to at least `max_hz`.
    pub fn compute_line_ratios(&self, max_hz: f64) -> Vec<f32> {
        const BLOCK_LENGTH: usize = 64;
        let mut ratios: Vec<_> =
            self.compute_powers(0..(max_hz * self.duration_seconds) as usize + 2 * BLOCK_LENGTH).collect();
        ratios[0] = ratios[1];
        divide_by_floor(&mut ratios, BLOCK_LENGTH);
        ratios
    }

    /// The mean noise power per bin around `bin`, estimated from the median.
    pub(crate) fn estimate_floor(&self, bin: usize) -> f32 {
        let mut window = [0; 2 * FLOOR_BINS + 1];
        let powers = self.compute_powers(bin.saturating_sub(FLOOR_BINS).max(2)..bin + FLOOR_BINS + 1);
        // Non-negative floats have the same order as their bit patterns.
        let count = window.iter_mut().zip(powers).map(|(slot, power)| *slot = power.to_bits()).count().max(1);
        (f32::from_bits(*window[..count].select_nth_unstable(count / 2).1) / std::f32::consts::LN_2).max(1e-30)
    }

    /// The unwindowed power of `bins` over their noise floor, which has finer resolution than the Hann window.
    pub fn compute_floor_ratios(&self, bins: std::ops::Range<usize>) -> Vec<f32> {
        let floor = self.estimate_floor((bins.start + bins.end) / 2) / HANN_NOISE_GAIN;
        self.bins.get(bins).unwrap_or_default().iter().map(|bin| bin.norm_sqr() / floor).collect()
    }

    /// Half-width in bins of a line at `hz` with the relative frequency error `uncertainty`.
    fn compute_half_width(&self, hz: f64, uncertainty: f64) -> usize {
        1 + (uncertainty * hz * self.duration_seconds) as usize
    }

    /// The line at `hz` with the relative frequency error `uncertainty`. Returns `None` outside the usable bandwidth.
    pub fn measure_tone(&self, hz: f64, uncertainty: f64) -> Option<Tone> {
        let (bin, half_width) =
            ((hz * self.duration_seconds).round() as usize, self.compute_half_width(hz, uncertainty));
        (bin > half_width && ((bin + half_width) as f64) < USABLE_BANDWIDTH_FRACTION * self.bins.len() as f64).then(
            || Tone {
                hz,
                power: self.compute_powers(bin - half_width..bin + half_width + 1).sum::<f32>() / HANN_WIDTH,
                floor: (2 * half_width + 1) as f32 * self.estimate_floor(bin) / HANN_WIDTH,
            },
        )
    }

    /// The highest peak from `low_hz` to `high_hz`, with its frequency from parabolic interpolation of log power.
    pub fn find_peak(&self, low_hz: f64, high_hz: f64) -> Option<Tone> {
        let first = ((low_hz * self.duration_seconds).round() as usize).max(2);
        let (bin, _) = (first..)
            .zip(self.compute_powers(first..(high_hz * self.duration_seconds).round() as usize + 1))
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        let [left, peak, right] = self.compute_powers(bin - 1..bin + 2).map(to_decibels).collect::<Vec<_>>()[..] else {
            return None;
        };
        let shift = if peak > left.max(right) { 0.5 * (left - right) / (left - 2.0 * peak + right) } else { 0.0 };
        self.measure_tone((bin as f64 + f64::from(shift)) / self.duration_seconds, 0.0)
    }

    /// The mean square in each octave in dB, from the highest down.
    pub fn compute_octave_levels(&self) -> [f32; OCTAVE_COUNT] {
        let bin_count = self.bins.len();
        let compute_level = |octave: usize| {
            vectorised(
                #[inline(always)]
                || 2.0 * sum_of(&self.bins[bin_count >> (octave + 1)..bin_count >> octave], Complex32::norm_sqr),
            )
        };
        std::array::from_fn(|octave| to_decibels(compute_level(octave)))
    }

    /// The RMS from `low_hz` to `high_hz` after differentiation (`derivative_order` 1) or integration (-1). Returns
    /// `None` if the capture is too short for `low_hz` or its sample rate too low for `high_hz`.
    pub fn compute_band_rms(&self, low_hz: f64, high_hz: f64, derivative_order: i32) -> Option<f64> {
        let (first, last) =
            ((low_hz * self.duration_seconds).ceil() as usize, (high_hz * self.duration_seconds) as usize);
        let step = (TAU / self.duration_seconds) as f32;
        let compute_gain = |bin: usize| match (derivative_order, (bin as f32 * step).powi(2)) {
            (0, _) => 1.0,
            (1.., squared) => squared,
            (_, squared) => 1.0 / squared,
        };
        (first >= 3 && high_hz <= USABLE_BANDWIDTH_FRACTION * self.get_nyquist_hz()).then(|| {
            let sum: f32 =
                (first..).zip(self.compute_powers(first..last + 1)).map(|(bin, power)| power * compute_gain(bin)).sum();
            f64::from(sum / (2.0 * HANN_WIDTH)).sqrt()
        })
    }

    /// The amplitude of the line at `hz` over the frame, relative to the noise of one time step.
    pub fn compute_trajectory(&self, transforms: &mut Transforms, hz: f64) -> [f32; TRAJECTORY_STEPS] {
        let center = (hz * self.duration_seconds).round() as usize;
        let noise = (self.estimate_floor(center) / HANN_NOISE_GAIN * TRAJECTORY_STEPS as f32).sqrt();
        let get_bin = |offset| {
            center
                .checked_add_signed(offset)
                .and_then(|index| self.bins.get(index))
                .map_or(Complex32::ZERO, |bin| bin / noise)
        };
        transforms.compute_trajectory(get_bin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_sine_spectrum(tones: &[(f64, f64)]) -> Spectrum {
        let sample = |index: usize| {
            tones.iter().map(|(hz, peak)| peak * (TAU * hz * index as f64 / 5120.0).sin()).sum::<f64>() as f32
        };
        Spectrum::compute(&mut Transforms::default(), (0..10_301).map(sample).collect(), 5120.0).unwrap()
    }

    #[test]
    fn tone_between_bins_keeps_amplitude_and_frequency() {
        let actual = build_sine_spectrum(&[(49.63, 3.0)]).find_peak(40.0, 60.0).unwrap();
        assert!((actual.power.sqrt() - 3.0).abs() < 0.03 && (actual.hz - 49.63).abs() < 0.01, "{actual:?}");
    }

    #[test]
    fn velocity_is_the_integral_of_acceleration_within_the_band() {
        // 1 m/s² at 50 Hz is 1 / (2π 50 √2) m/s; the other two tones lie outside.
        let actual =
            build_sine_spectrum(&[(50.0, 1.0), (4.0, 0.1), (1500.0, 5.0)]).compute_band_rms(10.0, 1000.0, -1).unwrap();
        assert!((actual * 1e3 - 2.2508).abs() < 0.01, "{actual}");
        assert_eq!(build_sine_spectrum(&[]).compute_band_rms(10.0, 2500.0, -1), None);
    }

    #[test]
    fn hann_taps_equal_a_windowed_transform() {
        let (spectrum, length) = (build_sine_spectrum(&[(100.2, 1.0)]), 10_240);
        for (bin, actual) in (196..).zip(spectrum.compute_powers(196..205)) {
            let term = |index: usize| {
                let angle = TAU * index as f64 / length as f64;
                rustfft::num_complex::Complex64::from_polar(
                    (1.0 - angle.cos()) * (TAU * 100.2 * index as f64 / 5120.0).sin(),
                    -angle * f64::from(bin),
                )
            };
            let expected =
                ((0..length).map(term).sum::<rustfft::num_complex::Complex64>() * 2.0 / length as f64).norm_sqr();
            assert!((f64::from(actual) - expected).abs() < 1e-4, "bin {bin}");
        }
    }
}
