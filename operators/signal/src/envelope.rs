//! Squared envelope spectra of a pre-whitened signal (Randall and Antoni, Rolling element bearing diagnostics, 2011).

use rustfft::num_complex::Complex32;

use crate::speed::AngleTrack;
use crate::{Spectrum, TRAJECTORY_STEPS, Transforms, sum_of, vectorised};

/// Start and width of each demodulation band, in sixteenths of Nyquist. Each defect family selects its best band.
pub const ENVELOPE_BANDS: [(usize, usize); 7] = [(8, 8), (12, 4), (4, 4), (0, 4), (0, 2), (1, 1), (0, 1)];
/// The blocks are narrow enough to follow resonances and wide enough to be robust to a tone.
const WHITENING_BLOCK_COUNT: usize = 64;
/// The power-to-floor ratio that noise exceeds in 1 of 8,000 bins. Tones are clipped to it, because the beat of two
/// tones resembles a defect.
const TONE_CLIP_RATIO: f32 = 9.0;
/// The envelope's sample rate over its highest line.
const OVERSAMPLING: f64 = 2.8;
/// Half-bin steps lose at most 0.9 dB of a line, where whole bins lose 3.9.
const PADDING: usize = 2;
const FLOOR_BLOCK_LENGTH: usize = 64 * PADDING;

/// The mean noise power, estimated from the geometric mean of `powers`, which is robust to a few lines.
#[inline(always)]
fn estimate_noise_floor(powers: &[f32]) -> f32 {
    // A float's bits are its logarithm to base 2, low by 0.0573 on average. Noise power is exponential, and its mean
    // logarithm is low by Euler's constant.
    const CORRECTION: f32 = 0.0573 + 0.5772 * std::f32::consts::LOG2_E;
    let mut bits = 0;
    for power in powers {
        bits += u64::from(power.to_bits());
    }
    ((bits / powers.len() as u64) as f32 / (1 << 23) as f32 - 127.0 + CORRECTION).exp2().max(1e-30)
}

/// A spectrum divided by its own floor, with tones clipped.
pub struct WhitenedSpectrum {
    bins: Vec<Complex32>,
    duration_seconds: f64,
}

impl WhitenedSpectrum {
    /// Returns `None` if `spectrum` has too few bins to estimate the noise floor.
    pub fn from_spectrum(spectrum: &Spectrum) -> Option<Self> {
        let block_length = spectrum.bins.len() / WHITENING_BLOCK_COUNT;
        if block_length < 16 {
            return None;
        }
        let (mut bins, mut powers) = (spectrum.bins.clone(), vec![0.0; block_length]);
        vectorised(
            #[inline(always)]
            || {
                for bins in bins.chunks_mut(block_length) {
                    let powers = &mut powers[..bins.len()];
                    powers.iter_mut().zip(&*bins).for_each(|(power, bin)| *power = bin.norm_sqr());
                    let floor = estimate_noise_floor(powers);
                    for (bin, power) in bins.iter_mut().zip(&*powers) {
                        let clipped = power * (1.0 / TONE_CLIP_RATIO);
                        *bin *= 1.0 / if clipped > floor { clipped } else { floor }.sqrt();
                    }
                }
            },
        );
        Some(Self { bins, duration_seconds: spectrum.duration_seconds })
    }

    /// The envelope spectrum of `ENVELOPE_BANDS[band]` up to `max_hz`. With a `track`, the envelope is resampled at
    /// uniform shaft angles.
    pub fn compute_envelope(
        &self,
        transforms: &mut Transforms,
        band: usize,
        max_hz: f64,
        track: Option<&AngleTrack>,
    ) -> EnvelopeSpectrum {
        let series = self.demodulate_band(transforms, band, max_hz);
        let width_hz = (ENVELOPE_BANDS[band].1 * (self.bins.len() / 16)) as f64 / self.duration_seconds;
        EnvelopeSpectrum {
            width_hz,
            ..EnvelopeSpectrum::from_series(transforms, series, self.duration_seconds, max_hz, track)
        }
    }

    /// The squared envelope of `ENVELOPE_BANDS[band]` over its mean, less 1, at a rate that resolves `max_hz`.
    pub fn demodulate_band(&self, transforms: &mut Transforms, band: usize, max_hz: f64) -> Vec<f32> {
        let (sixteenth, (start, width)) = (self.bins.len() / 16, ENVELOPE_BANDS[band]);
        let slice = &self.bins[start * sixteenth..][..width * sixteenth];
        let mut size = 16 * sixteenth;
        while size.is_multiple_of(2)
            && size >= 512
            && (size / 2) as f64 >= OVERSAMPLING * max_hz * self.duration_seconds
        {
            size /= 2;
        }
        let mut analytic = Vec::with_capacity(slice.len().max(size));
        analytic.extend_from_slice(slice);
        analytic.resize(slice.len().next_multiple_of(size), Complex32::ZERO);
        transforms.compute_inverse(&mut analytic);

        let mut envelope = Vec::with_capacity(PADDING * size);
        envelope.resize(size, 0.0);
        vectorised(
            #[inline(always)]
            || {
                // Constant widths let the compiler vectorise the common cases.
                #[inline(always)]
                fn apply_boxcar<const WIDTH: usize>(envelope: &mut [f32], analytic: &[Complex32]) {
                    for (sum, group) in envelope.iter_mut().zip(analytic.as_chunks::<WIDTH>().0) {
                        *sum = group.iter().map(Complex32::norm_sqr).sum();
                    }
                }
                match analytic.len() / size {
                    1 => apply_boxcar::<1>(&mut envelope, &analytic),
                    2 => apply_boxcar::<2>(&mut envelope, &analytic),
                    4 => apply_boxcar::<4>(&mut envelope, &analytic),
                    width => {
                        for (sum, group) in envelope.iter_mut().zip(analytic.chunks(width)) {
                            *sum = sum_of(group, Complex32::norm_sqr);
                        }
                    }
                }
                let mean = sum_of(&envelope[..size], |power| *power) / size as f32;
                let scale = 1.0 / mean.max(1e-30);
                envelope[..size].iter_mut().for_each(|power| *power = (*power - mean) * scale);
            },
        );
        envelope
    }
}

/// Divides `powers` by their noise floor, which is linear between the centres of blocks. Returns each block's floor.
#[inline(always)]
pub(crate) fn divide_by_floor(powers: &mut [f32], block_length: usize) -> Vec<f32> {
    let (block_length, mut floors) = (block_length.min(powers.len()), Vec::new());
    for block in powers.chunks_exact(block_length) {
        floors.push(estimate_noise_floor(block));
    }
    let (head, rest) = powers.split_at_mut(block_length / 2);
    head.iter_mut().for_each(|power| *power /= floors[0]);
    for (index, block) in rest.chunks_mut(block_length).enumerate() {
        let [start_floor, end_floor] = [index, index + 1].map(|index| floors[index.min(floors.len() - 1)]);
        let slope = (end_floor - start_floor) / block_length as f32;
        block.iter_mut().zip(0i32..).for_each(|(power, step)| *power /= start_floor + slope * step as f32);
    }
    floors
}

pub struct EnvelopeSpectrum {
    bins: Vec<Complex32>,
    floors: Vec<f32>,
    /// Power over the local floor, which for noise is exponential with mean 1.
    pub ratios: Vec<f32>,
    pub bins_per_hz: f64,
    /// Width of the demodulation band, which bounds the modulation frequency.
    pub width_hz: f64,
}

impl EnvelopeSpectrum {
    /// The lines of a zero-mean `series` up to `max_hz`, after resampling at the uniform shaft angles of `track`.
    pub fn from_series(
        transforms: &mut Transforms,
        series: Vec<f32>,
        duration_seconds: f64,
        max_hz: f64,
        track: Option<&AngleTrack>,
    ) -> Self {
        let size = series.len();
        let mut ratios = track.map(|track| track.resample(&series, size as f64 / duration_seconds)).unwrap_or(series);
        ratios.resize(PADDING * size, 0.0);
        let mut bins = transforms.compute_forward(&mut ratios);
        let required_bin_count = (max_hz * duration_seconds * PADDING as f64) as usize + FLOOR_BLOCK_LENGTH;
        bins.truncate(required_bin_count.next_multiple_of(FLOOR_BLOCK_LENGTH).min(size));
        ratios.truncate(bins.len());
        let floors = vectorised(
            #[inline(always)]
            || {
                ratios.iter_mut().zip(&bins).for_each(|(power, bin)| *power = bin.norm_sqr());
                divide_by_floor(&mut ratios, FLOOR_BLOCK_LENGTH)
            },
        );
        Self {
            bins,
            floors,
            ratios,
            bins_per_hz: duration_seconds * PADDING as f64,
            width_hz: size as f64 / 2.0 / duration_seconds,
        }
    }

    #[inline]
    pub fn get_bin_index(&self, hz: f64) -> usize {
        (hz * self.bins_per_hz + 0.5) as u32 as usize
    }

    /// The power-to-floor ratio at `hz`, or 1 beyond the end of the spectrum.
    #[inline]
    pub fn get_ratio(&self, hz: f64) -> f32 {
        self.ratios.get(self.get_bin_index(hz)).copied().unwrap_or(1.0)
    }

    /// The amplitude of the line at `hz` over the frame, relative to the noise of one time step.
    pub fn compute_trajectory(&self, transforms: &mut Transforms, hz: f64) -> [f32; TRAJECTORY_STEPS] {
        let center = self.get_bin_index(hz);
        let scale = 1.0
            / (self.floors[(center / FLOOR_BLOCK_LENGTH).min(self.floors.len() - 1)] * TRAJECTORY_STEPS as f32).sqrt();
        let get_bin = |offset: isize| self.bins.get(center.checked_add_signed(offset * PADDING as isize)?);
        transforms.compute_trajectory(|offset| get_bin(offset).map_or(Complex32::ZERO, |bin| bin * scale))
    }
}

#[cfg(test)]
mod tests {
    use std::f32::consts::TAU;

    use rand::{RngExt, SeedableRng};

    use super::*;

    fn build_envelope(signal: impl Fn(f32, f32) -> f32) -> EnvelopeSpectrum {
        let (mut rng, transforms) = (rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1), &mut Transforms::default());
        let samples =
            (0..32_768).map(|index| signal(index as f32 / 16_384.0, rng.sample(rand_distr::StandardNormal))).collect();
        WhitenedSpectrum::from_spectrum(&Spectrum::compute(transforms, samples, 16_384.0).unwrap())
            .unwrap()
            .compute_envelope(transforms, 0, 500.0, None)
    }

    #[test]
    fn noise_ratios_have_unit_mean_despite_beating_tones() {
        let envelope =
            build_envelope(|time, noise| noise + 5.0 * (TAU * 5000.0 * time).sin() + 5.0 * (TAU * 5107.0 * time).sin());
        let mean = envelope.ratios.iter().sum::<f32>() / envelope.ratios.len() as f32;
        assert!((mean - 1.0).abs() < 0.08 && envelope.get_ratio(107.0) < 8.0, "{mean}");
    }

    #[test]
    fn modulated_noise_shows_modulation_frequency_and_onset() {
        let envelope =
            build_envelope(|time, noise| noise * if time < 1.0 { 1.0 } else { 1.0 + 0.5 * (TAU * 107.0 * time).sin() });
        assert!(envelope.get_ratio(107.0) > 100.0 && envelope.get_ratio(150.0) < 10.0);
        let steps = envelope.compute_trajectory(&mut Transforms::default(), 107.0);
        assert!(steps[18..30].iter().sum::<f32>() > 10.0 * steps[2..14].iter().sum::<f32>().abs());
    }
}
