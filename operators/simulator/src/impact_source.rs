//! Trains of impacts, and the resonances through which they reach a sensor.

use std::array;
use std::f64::consts::{PI, TAU};

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::motion::Motion;
use crate::{SimulationRng, sample_log_normal, sample_log_uniform, sample_normal};

pub(crate) const RESONANCE_COUNT: usize = 4;
/// One transfer path per resonance, and a last one that leads directly to the sensor.
pub(crate) const PATH_COUNT: usize = RESONANCE_COUNT + 1;

/// An amplitude modulation by exp(`depth` × (cos − 1)), at `order` cycles per revolution.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoadZone {
    pub order: f64,
    pub depth: f64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ImpactSource {
    pub order: f64,
    /// The frequency is constant in hertz, and `order` applies at the nominal speed.
    pub is_fixed_frequency: bool,
    /// The RMS of the force, relative to the noise.
    pub level: f64,
    pub path_gains: [f64; PATH_COUNT],
    /// The duration of an impact as a fraction of the period.
    pub width_fraction: f64,
    /// Relative standard deviations of each impact's interval and amplitude.
    pub timing_jitter: f64,
    pub amplitude_jitter: f64,
    /// Standard deviation of the slow variation of the impacts' log amplitude.
    pub fading: f64,
    pub load_zones: Vec<LoadZone>,
    /// The gains of successive impacts, repeated cyclically. Empty for equal gains.
    pub element_gains: Vec<f64>,
    /// The delay in periods and the relative amplitude of a second impact.
    pub echo_delay: f64,
    pub echo_gain: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Resonance {
    pub cycles_per_sample: f64,
    pub quality_factor: f64,
    pub noise_gain: f64,
}

impl ImpactSource {
    /// A source without timing jitter or modulation, with random path gains and a random width.
    pub fn sample(rng: &mut SimulationRng, order: f64, level: f64) -> Self {
        let mut path_gains: [f64; PATH_COUNT] = array::from_fn(|_| sample_log_uniform(rng, 0.05, 1.0));
        let max_gain = path_gains[..RESONANCE_COUNT].iter().copied().fold(0.0, f64::max);
        path_gains[RESONANCE_COUNT] = max_gain * sample_log_uniform(rng, 0.01, 0.3);
        Self {
            order,
            level,
            path_gains: path_gains.map(|gain| gain / max_gain),
            width_fraction: if rng.random_bool(0.45) { sample_log_uniform(rng, 0.01, 0.4) } else { 0.0 },
            amplitude_jitter: 0.1,
            ..Self::default()
        }
    }

    /// The force over one capture, at an arbitrary scale.
    fn generate_force(&self, rng: &mut SimulationRng, motion: &Motion) -> Vec<f32> {
        let period = 1.0 / (self.order * (1.0 + 0.1 * self.timing_jitter * sample_normal(rng)));
        let end_angle = motion.angles[motion.angles.len() - 1];
        let length = 1 + (self.width_fraction * period * motion.sample_count as f64 / end_angle) as usize;
        let phases: Vec<f64> = self.load_zones.iter().map(|_| rng.random()).collect();
        let (mut force, mut element_gains) = (vec![0.0f32; motion.sample_count], self.element_gains.iter().cycle());
        let (mut angle, mut fading) = (-period * rng.random::<f64>(), 0.0f64);
        while angle < end_angle {
            fading = 0.9 * fading + 0.44 * self.fading * sample_normal(rng);
            let zones = self.load_zones.iter().zip(&phases);
            let log_load: f64 =
                zones.map(|(zone, phase)| zone.depth * ((TAU * (zone.order * angle + phase)).cos() - 1.0)).sum();
            let amplitude = (fading + log_load).exp()
                * sample_log_normal(rng, self.amplitude_jitter)
                * element_gains.next().copied().unwrap_or(1.0);
            for (start_angle, gain) in [(angle, 1.0), (angle + self.echo_delay * period, self.echo_gain)] {
                if start_angle >= 0.0 && gain > 0.0 {
                    let samples = force.iter_mut().skip(motion.get_sample_position(start_angle) as usize);
                    samples.take(length).for_each(|sample| *sample += (amplitude * gain) as f32);
                }
            }
            angle += period * (1.0 + self.timing_jitter * sample_normal(rng));
        }
        // An impact longer than one sample is a burst of noise.
        if length > 1 {
            for sample in force.iter_mut().filter(|sample| **sample != 0.0) {
                *sample *= rng.sample::<f32, _>(StandardNormal);
            }
        }
        force
    }

    /// Adds one capture's force to each transfer path. The angles of `motion` start at 0.
    pub fn add_forces(&self, rng: &mut SimulationRng, motion: &Motion, forces: &mut [Vec<f32>; PATH_COUNT]) {
        let force = self.generate_force(rng, motion);
        let energy: f32 = force.iter().map(|sample| sample * sample).sum();
        let scale = self.level / ((f64::from(energy) / force.len() as f64).sqrt() + 1e-9);
        for (path, gain) in forces.iter_mut().zip(self.path_gains) {
            let gain = (gain * scale) as f32;
            path.iter_mut().zip(&force).for_each(|(sum, sample)| *sum += gain * sample);
        }
    }
}

/// Adds each resonance's response to its force and to `friction_noise`. A resonance is a two-pole band-pass filter.
pub(crate) fn add_resonances(
    signal: &mut [f32],
    resonances: &[Resonance; RESONANCE_COUNT],
    forces: &[Vec<f32>; PATH_COUNT],
    friction_noise: &[f32],
) {
    let coefficients = resonances.map(|Resonance { cycles_per_sample, quality_factor, noise_gain }| {
        let radius = (-PI * cycles_per_sample / quality_factor).exp();
        let output_gain = ((1.0 - radius * radius) / 2.0).sqrt();
        [2.0 * radius * (TAU * cycles_per_sample).cos(), -radius * radius, noise_gain, output_gain]
            .map(|value| value as f32)
    });
    // The filters advance together, so that their recurrences overlap in the CPU pipeline.
    let mut states = [[0.0f32; 2]; RESONANCE_COUNT];
    for (index, (sample, noise)) in signal.iter_mut().zip(friction_noise).enumerate() {
        for ((state, [a, b, noise_gain, output_gain]), force) in states.iter_mut().zip(coefficients).zip(forces) {
            let next = noise_gain * noise + force[index] + b * state[1] + a * state[0];
            *sample += output_gain * (next - state[1]);
            *state = [next, state[0]];
        }
    }
}
