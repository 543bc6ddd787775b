//! Shaft speed and angle: from a tachometer, from speed reports, or from the vibration itself.

use std::f64::consts::TAU;

use runout_fleet::{Machine, SensorKind, Time};
use rustfft::num_complex::Complex32;

use crate::spectrum::FLOOR_BINS;
use crate::{Capture, Frame, Spectrum, Transforms, to_decibels};

pub const MAX_RPM: f64 = 500_000.0;
/// With fewer revolutions, no noise-floor bins remain between a shaft's half orders.
pub const MIN_REVOLUTIONS: f64 = 16.0;
/// A larger ratio between consecutive pulse intervals means a missing or spurious pulse.
const MAX_PULSE_INTERVAL_RATIO: f64 = 1.5;
/// Harmonic h has weight 1/h: low harmonics are the most reliable, and the weights separate a speed from its half.
const COMB_HARMONICS: usize = 8;
/// Detection threshold for the comb's weighted mean height over the floor; noise reaches 6 dB.
const COMB_THRESHOLD_DB: f32 = 12.0;
/// Multiples of twice the mains mimic the comb of a two-pole motor.
const MAINS_HUM_HZ: [f64; 2] = [100.0, 120.0];
const PHASE_POINTS: usize = 128;

/// Shaft angle over a capture, as points of (seconds from its start, revolutions).
#[derive(Clone, Debug, PartialEq)]
pub struct AngleTrack(Vec<(f64, f64)>);

impl AngleTrack {
    /// From the rising edges of a tachometer signal. Returns `None` for fewer than 3 points or irregular pulses.
    pub fn from_pulses(capture: &Capture, pulses_per_revolution: f64) -> Option<Self> {
        let (low, high) =
            capture.samples.iter().fold((f32::MAX, f32::MIN), |(low, high), x| (low.min(*x), high.max(*x)));
        let [low_threshold, high_threshold] = [0.4, 0.6].map(|fraction| low + fraction * (high - low));
        let (mut edges, mut is_armed) = (Vec::new(), false);
        for (index, pair) in capture.samples.windows(2).enumerate() {
            is_armed |= pair[0] < low_threshold;
            if is_armed && pair[1] > high_threshold {
                is_armed = false;
                edges.push(
                    (index as f64 + f64::from((high_threshold - pair[0]) / (pair[1] - pair[0]))) / capture.rate_hz,
                );
            }
        }
        let is_steady = edges.windows(3).all(|window| {
            ((window[2] - window[1]) / (window[1] - window[0])).ln().abs() < MAX_PULSE_INTERVAL_RATIO.ln()
        });
        // Uses the same pulse of each revolution, so that uneven pulse spacing adds no false modulation.
        let reference_edges = edges.iter().enumerate().step_by((pulses_per_revolution.round() as usize).max(1));
        let points: Vec<_> =
            reference_edges.map(|(count, time)| (*time, count as f64 / pulses_per_revolution)).collect();
        (is_steady && points.len() >= 3).then_some(Self(points))
    }

    /// From the reported rpm values `speeds`, interpolated linearly.
    pub fn from_reports(speeds: &[(Time, f64)], start: Time) -> Option<Self> {
        const POINTS_PER_INTERVAL: u32 = 16;
        let mut points = vec![(speeds.first()?.0.seconds_since(start), 0.0)];
        for pair in speeds.windows(2).filter(|pair| pair[0].0 < pair[1].0) {
            let step = pair[1].0.seconds_since(pair[0].0) / f64::from(POINTS_PER_INTERVAL);
            for point_index in 0..POINTS_PER_INTERVAL {
                let rpm = pair[0].1
                    + (pair[1].1 - pair[0].1) * (f64::from(point_index) + 0.5) / f64::from(POINTS_PER_INTERVAL);
                let (time, angle) = points[points.len() - 1];
                points.push((time + step, angle + step * rpm.max(1e-3) / 60.0));
            }
        }
        (points.len() > 1).then_some(Self(points))
    }

    /// A speed that changes linearly by the fraction `ramp` of its mean `hz`.
    pub fn from_ramp(hz: f64, ramp: f64, duration_seconds: f64) -> Self {
        let fractions = (0..=32).map(|index| f64::from(index) / 32.0);
        Self(
            fractions
                .map(|x| (x * duration_seconds, hz * duration_seconds * x * (1.0 + ramp * (x - 1.0) / 2.0)))
                .collect(),
        )
    }

    /// From the phase of the 1× line within 25% of `hz`. Returns `None` if another line in that band interferes.
    pub fn from_vibration(transforms: &mut Transforms, spectrum: &Spectrum, hz: f64) -> Option<Self> {
        let center = (hz * spectrum.duration_seconds).round() as usize;
        let half_width = (center / 4).min(PHASE_POINTS / 4);
        let band = spectrum.bins.get(center - half_width..=center + half_width).filter(|_| half_width >= 4)?;
        let mut analytic = vec![Complex32::ZERO; PHASE_POINTS];
        analytic[..band.len()].copy_from_slice(band);
        analytic.rotate_left(half_width);
        transforms.compute_inverse(&mut analytic);
        // The FFT assumes a periodic signal, which distorts both ends.
        let edge = PHASE_POINTS / 10;
        let inner = &analytic[edge..PHASE_POINTS - edge];
        let mean = inner.iter().map(Complex32::norm_sqr).sum::<f32>() / inner.len() as f32;
        if !inner.iter().all(|point| (0.5 * mean..1.8 * mean).contains(&point.norm_sqr())) {
            return None;
        }
        let (mut angle, step) = (0.0, spectrum.duration_seconds / PHASE_POINTS as f64);
        let points = inner.windows(2).enumerate().map(|(index, pair)| {
            angle += center as f64 / PHASE_POINTS as f64 + f64::from((pair[1] * pair[0].conj()).arg()) / TAU;
            ((edge + index + 1) as f64 * step, angle)
        });
        // A 9-point moving average, because angle noise is multiplied by the harmonic number.
        let points: Vec<_> = points.collect();
        let compute_mean = |window: &[(f64, f64)]| {
            window.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0 / 9.0, sum.1 + point.1 / 9.0))
        };
        Some(Self(points.windows(9).step_by(4).map(compute_mean).collect()))
    }

    /// The same track for a capture that starts `offset_seconds` later.
    pub fn shift_origin(&self, offset_seconds: f64) -> Self {
        Self(self.0.iter().map(|(time, angle)| (time - offset_seconds, *angle)).collect())
    }

    fn interpolate_angle(&self, time_seconds: f64) -> f64 {
        let end_index = self.0.partition_point(|(time, _)| *time < time_seconds).clamp(1, self.0.len() - 1);
        let (start, end) = (self.0[end_index - 1], self.0[end_index]);
        start.1 + (end.1 - start.1) * (time_seconds - start.0) / (end.0 - start.0)
    }

    pub fn compute_mean_hz(&self, from_seconds: f64, to_seconds: f64) -> f64 {
        (self.interpolate_angle(to_seconds) - self.interpolate_angle(from_seconds)) / (to_seconds - from_seconds)
    }

    /// The range of the mean speeds of 8 equal segments, as a fraction of the overall mean.
    pub fn compute_variation(&self, duration_seconds: f64) -> f64 {
        let eighths = (0..8).map(|index| {
            self.compute_mean_hz(
                f64::from(index) * duration_seconds / 8.0,
                f64::from(index + 1) * duration_seconds / 8.0,
            )
        });
        let (low, high) = eighths.fold((f64::MAX, f64::MIN), |(low, high), hz| (low.min(hz), high.max(hz)));
        (high - low) / self.compute_mean_hz(0.0, duration_seconds)
    }

    /// Order tracking: resamples `samples` at uniform shaft angles, keeping the sample count and the revolutions.
    pub fn resample(&self, samples: &[f32], rate_hz: f64) -> Vec<f32> {
        const FIXED_POINT_ONE: f32 = (1u64 << 32) as f32;
        let (first, last) = (self.interpolate_angle(0.0), samples.len() - 1);
        let step = (self.interpolate_angle(samples.len() as f64 / rate_hz) - first) / samples.len() as f64;
        let mut resampled = Vec::with_capacity(samples.len());
        for (index, pair) in self.0.windows(2).enumerate() {
            let end = if index + 2 == self.0.len() {
                samples.len()
            } else {
                (((pair[1].1 - first) / step).ceil() as usize).min(samples.len())
            };
            let seconds_per_revolution = (pair[1].0 - pair[0].0) / (pair[1].1 - pair[0].1);
            let start =
                (pair[0].0 + (first + resampled.len() as f64 * step - pair[0].1) * seconds_per_revolution) * rate_hz;
            // Fixed point, because float-to-index conversion would dominate the loop.
            let [mut position, stride] = [start, step * seconds_per_revolution * rate_hz]
                .map(|samples| (samples * f64::from(FIXED_POINT_ONE)) as i64);
            resampled.extend((resampled.len()..end).map(|_| {
                let (sample_index, x) =
                    ((position.max(0) >> 32) as usize, position.max(0) as u32 as f32 / FIXED_POINT_ONE);
                position = position.saturating_add(stride);
                let [a, b, c, d] = match samples.get(sample_index.wrapping_sub(1)..sample_index + 3) {
                    Some(&[a, b, c, d]) => [a, b, c, d],
                    _ => [sample_index.saturating_sub(1), sample_index, sample_index + 1, sample_index + 2]
                        .map(|index| samples[index.min(last)]),
                };
                // Catmull-Rom interpolation: linear interpolation would attenuate high frequencies by several dB.
                b + 0.5 * x * (c - a + x * (2.0 * a - 5.0 * b + 4.0 * c - d + x * (3.0 * (b - c) + d - a)))
            }));
        }
        resampled
    }
}

/// The frame's tachometer capture, and its track if it has one.
pub fn track_tachometer<'a>(machine: &Machine, frame: &'a Frame) -> Option<(&'a Capture, Option<AngleTrack>)> {
    let capture =
        frame.captures.iter().find(|capture| machine.get_sensor(capture.sensor).kind == SensorKind::Tachometer)?;
    Some((capture, AngleTrack::from_pulses(capture, machine.get_sensor(capture.sensor).pulses_per_revolution)))
}

/// A coarse rpm for sizing the next frame. With no other speed source, a frame with too few pulses returns 60 rpm,
/// which lengthens the next frame.
pub(crate) fn estimate_coarse_rpm(machine: &Machine, frame: &Frame) -> Option<f64> {
    let (capture, track) = track_tachometer(machine, frame)?;
    let is_speed_unknown = machine.rpm.is_none() && machine.rpm_range.is_none() && frame.speeds.is_empty();
    track.map(|track| 60.0 * track.compute_mean_hz(0.0, capture.get_duration())).or(is_speed_unknown.then_some(60.0))
}

/// The shaft frequency from `low_hz` to `high_hz` with the highest harmonic comb. Returns `None` if the comb is less
/// than 12 dB over the floor.
pub fn estimate_from_harmonics(spectra: &[&Spectrum], low_hz: f64, high_hz: f64) -> Option<f64> {
    let duration_seconds = spectra.first()?.duration_seconds;
    if low_hz * duration_seconds < MIN_REVOLUTIONS {
        return None;
    }
    let step = 0.25 / COMB_HARMONICS as f64 / duration_seconds;
    let mut comb = vec![0.0; ((high_hz - low_hz) / step) as usize + 1];
    let weight_sum: f32 = (1..=COMB_HARMONICS).map(|harmonic| 1.0 / harmonic as f32).sum();
    for spectrum in spectra {
        for harmonic in 1..=COMB_HARMONICS {
            let per_hz = harmonic as f64 * spectrum.duration_seconds;
            let (first, end) = ((low_hz * per_hz) as usize, (high_hz * per_hz) as usize + 2);
            let floors: Vec<_> = (first..end)
                .step_by(FLOOR_BINS)
                .map(|block_start| spectrum.estimate_floor((block_start + end.min(block_start + FLOOR_BINS)) / 2))
                .collect();
            let compute_height = |(bin, power): (usize, f32)| {
                let hums = MAINS_HUM_HZ.iter().map(|hum| hum * spectrum.duration_seconds);
                let is_hum = hums.into_iter().any(|hum| (bin as f64 - (bin as f64 / hum).round() * hum).abs() < 1.5);
                if is_hum { 0.0 } else { to_decibels(power / floors[(bin - first) / FLOOR_BINS]).max(0.0) }
            };
            let heights: Vec<_> = (first..).zip(spectrum.compute_powers(first..end)).map(compute_height).collect();
            for (candidate_index, sum) in comb.iter_mut().enumerate() {
                let position = (low_hz + candidate_index as f64 * step) * per_hz - first as f64;
                if let Some([below, above]) = heights.get(position as usize..position as usize + 2) {
                    let fraction = (position - (position as usize) as f64) as f32;
                    *sum +=
                        (below + (above - below) * fraction) / (harmonic as f32 * weight_sum * spectra.len() as f32);
                }
            }
        }
    }
    let (best, height) = comb.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
    let coarse_hz = low_hz + best as f64 * step;
    // The comb is quantised to bins, so interpolated peaks refine it. Higher harmonics have finer resolution.
    let estimates =
        spectra.iter().flat_map(|spectrum| (1..=COMB_HARMONICS).map(move |harmonic| (spectrum, harmonic as f64)));
    let estimates = estimates.filter_map(|(spectrum, harmonic)| {
        let tone = spectrum
            .find_peak(harmonic * coarse_hz - 1.0 / duration_seconds, harmonic * coarse_hz + 1.0 / duration_seconds)?;
        let is_hum =
            MAINS_HUM_HZ.iter().any(|hum| (tone.hz - (tone.hz / hum).round() * hum).abs() * duration_seconds < 1.5);
        (!is_hum && tone.power > 5.0 * tone.floor)
            .then_some((tone.hz / harmonic, harmonic * harmonic * f64::from(tone.power / tone.floor)))
    });
    (*height >= COMB_THRESHOLD_DB).then(|| {
        let (sum, weight) =
            estimates.fold((0.0, 0.0), |(sum, total), (hz, weight)| (sum + hz * weight, total + weight));
        if weight > 0.0 { sum / weight } else { coarse_hz }
    })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    const RATE_HZ: f64 = 4096.0;

    /// Four seconds of a shaft that starts at 24 Hz and gains `slope` Hz a second.
    fn generate_run_up(slope: f64, wave: impl Fn(f64) -> f64) -> Vec<f32> {
        let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
        let angle = |time: f64| TAU * (24.0 * time + slope * time * time / 2.0);
        (0..16_384)
            .map(|index| (wave(angle(f64::from(index) / RATE_HZ)) + rng.random_range(-0.1..0.1)) as f32)
            .collect()
    }

    fn compute_vibration(angle: f64) -> f64 {
        angle.sin() + 0.3 * (2.0 * angle).sin() + 0.2 * (3.0 * angle).sin() + 0.5 * (11.0 * angle).sin()
    }

    #[test]
    fn every_track_source_removes_run_up_smearing() {
        let (transforms, samples) = (&mut Transforms::default(), generate_run_up(0.5, compute_vibration));
        let pulses = Capture {
            sensor: 0,
            start: Time(0),
            rate_hz: RATE_HZ,
            samples: generate_run_up(0.5, |angle| 5.0 * (4.0 * angle).sin()),
        };
        let smeared = Spectrum::compute(transforms, samples.clone(), RATE_HZ).unwrap();
        assert!(smeared.measure_tone(275.0, 0.0).unwrap().power.sqrt() < 0.15);
        for track in [
            AngleTrack::from_pulses(&pulses, 4.0),
            AngleTrack::from_reports(&[(Time(0), 1440.0), (Time(4_000_000), 1560.0)], Time(0)),
            AngleTrack::from_vibration(transforms, &smeared, 24.5),
        ] {
            let track = track.unwrap();
            assert!(
                (track.compute_mean_hz(0.0, 4.0) - 25.0).abs() < 0.03
                    && (track.compute_variation(4.0) - 0.07).abs() < 0.02
            );
            let order_tracked = Spectrum::compute(transforms, track.resample(&samples, RATE_HZ), RATE_HZ).unwrap();
            assert!(
                order_tracked.measure_tone(11.0 * track.compute_mean_hz(0.0, 4.0), 0.0).unwrap().power.sqrt() > 0.4
            );
        }
    }

    #[test]
    fn speed_is_estimated_from_harmonics_but_not_from_noise() {
        let estimate_hz = |wave: fn(f64) -> f64| {
            estimate_from_harmonics(
                &[&Spectrum::compute(&mut Transforms::default(), generate_run_up(0.0, wave), RATE_HZ).unwrap()],
                10.0,
                30.0,
            )
        };
        assert!((estimate_hz(compute_vibration).unwrap() - 24.0).abs() < 0.01);
        assert_eq!(estimate_hz(|_| 0.0), None);
    }
}
