//! Random machines with one bearing and one accelerometer, for training the bearing network.
//!
//! Each has any subset of the four defects, and healthy sources that resemble them. Amplitudes are relative to the
//! broadband noise. Arrays by defect are in the order: outer race, inner race, rolling element, cage.

use std::array;
use std::f64::consts::{PI, TAU};

use rand::RngExt;
use rand_distr::{Poisson, StandardNormal};
use runout_physics::Frequency::{self, Hertz, Order};

use crate::impact_source::{ImpactSource, LoadZone, PATH_COUNT, RESONANCE_COUNT, Resonance, add_resonances};
use crate::motion::{Motion, STRIDE};
use crate::{SimulationRng, sample_log_normal, sample_log_uniform, sample_normal};

const OUTER_RACE: usize = 0;
const INNER_RACE: usize = 1;
const ROLLING_ELEMENT: usize = 2;
const CAGE: usize = 3;
/// The defects occur independently.
const DEFECT_PROBABILITIES: [f64; 4] = [0.26, 0.26, 0.16, 0.04];
/// A defect also excites the other families and the shaft order (`None`): the probability, and the maximum level as a
/// fraction of the defect's.
const SECONDARY_SOURCES: [(Option<usize>, f64, f64); 5] = [
    (Some(OUTER_RACE), 0.25, 0.2),
    (Some(INNER_RACE), 0.25, 0.2),
    (Some(ROLLING_ELEMENT), 0.1, 0.15),
    (Some(CAGE), 0.3, 0.5),
    (None, 0.4, 0.8),
];
/// A tone whose squared amplitude times the sample count is lower is far below the noise floor, and is skipped.
const MIN_TONE_ENERGY: f64 = 0.3;

#[derive(Clone, Copy, Debug)]
pub struct BearingGeometry {
    pub element_count: u32,
    /// BPFO, BPFI, 2 × BSF and FTF.
    pub orders: [f64; 4],
}

#[derive(Clone, Debug)]
pub struct BearingMachine {
    /// The nominal speed.
    pub shaft_hz: f64,
    pub rate_hz: f64,
    /// Per capture.
    pub sample_count: usize,
    pub geometry: BearingGeometry,
    /// The geometry's orders after slip.
    pub true_orders: [f64; 4],
    /// By defect, in multiples of `unit_level`, and 0 without that defect.
    pub severities: [f64; 4],
    /// The source level at which an envelope line is about as strong as the floor of one capture.
    unit_level: f64,
    mains_hz: f64,
    /// Relative amplitude of the slow speed fluctuation.
    speed_wander: f64,
    /// The mean number of random impacts per capture.
    transient_count: f64,
    resonances: [Resonance; RESONANCE_COUNT],
    healthy_sources: Vec<ImpactSource>,
    defect_sources: Vec<ImpactSource>,
    /// The frequency and depth of each amplitude modulation of the friction noise.
    modulations: Vec<(Frequency, f64)>,
    /// The frequency and amplitude of each spectral line.
    tones: Vec<(Frequency, f64)>,
}

/// With `probability`, a load zone at `order` whose depth is log-uniform from `low` to `high`.
fn sample_load_zone(rng: &mut SimulationRng, order: f64, probability: f64, [low, high]: [f64; 2]) -> Option<LoadZone> {
    rng.random_bool(probability).then(|| LoadZone { order, depth: sample_log_uniform(rng, low, high) })
}

impl BearingGeometry {
    pub fn sample(rng: &mut SimulationRng) -> Self {
        let element_count: u32 = if rng.random_bool(0.55) { rng.random_range(7..11) } else { rng.random_range(11..23) };
        let count = f64::from(element_count);
        let diameter_ratio = (PI / count * rng.random_range(0.5..0.78_f64)).min(0.3);
        let contact_angle_degrees: f64 = [0.0, 0.0, 0.0, 15.0, 25.0, 40.0][rng.random_range(0..6_usize)];
        let projected_ratio = diameter_ratio * contact_angle_degrees.to_radians().cos();
        let (cage, spin) = ((1.0 - projected_ratio) / 2.0, (1.0 - projected_ratio.powi(2)) / diameter_ratio);
        Self { element_count, orders: [count * cage, count * (1.0 - cage), spin, cage] }
    }

    fn sample_true_orders(&self, rng: &mut SimulationRng) -> [f64; 4] {
        let slip = 1.0 + (sample_normal(rng) * sample_log_uniform(rng, 0.002, 0.01)).clamp(-0.017, 0.017);
        let [outer_race, _, rolling_element, cage] = self.orders;
        let rolling_element = rolling_element * rng.random_range(0.988..1.012_f64);
        [outer_race * slip, f64::from(self.element_count) - outer_race * slip, rolling_element, cage * slip]
    }
}

impl BearingMachine {
    pub fn sample(rng: &mut SimulationRng) -> Self {
        let [min_revolutions, max_revolutions] = if rng.random_bool(0.4) { [60.0, 130.0] } else { [8.5, 60.0] };
        let revolutions = sample_log_uniform(rng, min_revolutions, max_revolutions);
        let length = (revolutions * sample_log_uniform(rng, 130.0, 900.0)).log2().round().clamp(12.0, 16.0).exp2();
        let nominal_mains_hz: f64 = if rng.random_bool(0.5) { 50.0 } else { 60.0 };
        let mains_hz = nominal_mains_hz * rng.random_range(0.9993..1.0007_f64);
        let shaft_hz = if rng.random_bool(0.4) {
            mains_hz / f64::from(rng.random_range(1..4_u32)) * rng.random_range(0.96..1.0_f64)
        } else {
            sample_log_uniform(rng, 8.0, 62.0)
        };
        // The first resonance lies among the defect harmonics.
        let centers: [f64; RESONANCE_COUNT] = [
            (sample_log_uniform(rng, 4.0, 40.0) * revolutions / length).min(0.4),
            sample_log_uniform(rng, 0.02, 0.45),
            rng.random_range(0.03..0.47),
            rng.random_range(0.03..0.47),
        ];
        let geometry = BearingGeometry::sample(rng);
        let mut machine = Self {
            shaft_hz,
            rate_hz: length * shaft_hz / revolutions,
            sample_count: length.round() as usize,
            geometry,
            true_orders: geometry.sample_true_orders(rng),
            severities: [0.0; 4],
            unit_level: 2.0 * length.powf(-0.25),
            mains_hz,
            speed_wander: sample_log_uniform(rng, 2e-5, 2e-3),
            transient_count: if rng.random_bool(0.3) { sample_log_uniform(rng, 1.0, 60.0) } else { 0.0 },
            resonances: centers.map(|cycles_per_sample| Resonance {
                cycles_per_sample,
                quality_factor: sample_log_uniform(rng, 1.5, 20.0),
                noise_gain: sample_log_uniform(rng, 0.15, 1.5),
            }),
            healthy_sources: Vec::new(),
            defect_sources: Vec::new(),
            modulations: Vec::new(),
            tones: Vec::new(),
        };
        machine.healthy_sources = machine.sample_healthy_sources(rng);
        machine.add_modulations(rng);
        machine.add_tones(rng);
        machine.add_defects(rng);
        machine
    }

    /// A source whose severity is log-uniform from `low` to `high`.
    fn sample_source(&self, rng: &mut SimulationRng, order: f64, [low, high]: [f64; 2]) -> ImpactSource {
        let level = self.unit_level * sample_log_uniform(rng, low, high);
        ImpactSource::sample(rng, order, level)
    }

    fn sample_defect_source(&self, rng: &mut SimulationRng, defect: usize, level: f64) -> ImpactSource {
        let load_zones = match defect {
            OUTER_RACE => [sample_load_zone(rng, 1.0, 0.5, [0.1, 3.0]), None],
            INNER_RACE => [
                sample_load_zone(rng, 1.0, 1.0, [0.2, 5.0]),
                sample_load_zone(rng, self.true_orders[OUTER_RACE], 0.3, [0.05, 0.5]),
            ],
            ROLLING_ELEMENT => [
                sample_load_zone(rng, self.true_orders[CAGE], 0.9, [0.2, 4.0]),
                sample_load_zone(rng, 1.0, 0.3, [0.1, 2.0]),
            ],
            _ => [None, None],
        };
        let gain_count = [self.geometry.element_count, self.geometry.element_count, 2, 1][defect];
        let gain_deviation = sample_log_uniform(rng, 0.02, 0.6);
        let [max_timing_jitter, max_fading] = if defect == ROLLING_ELEMENT { [0.05, 1.0] } else { [0.015, 0.3] };
        ImpactSource {
            timing_jitter: sample_log_uniform(rng, 0.001, max_timing_jitter),
            amplitude_jitter: sample_log_uniform(rng, 0.1, 0.7),
            fading: sample_log_uniform(rng, 0.02, max_fading),
            load_zones: load_zones.into_iter().flatten().collect(),
            element_gains: (0..gain_count).map(|_| sample_log_normal(rng, gain_deviation)).collect(),
            echo_delay: rng.random_range(0.05..0.5),
            echo_gain: if rng.random_bool(0.3) { sample_log_uniform(rng, 0.3, 1.0) } else { 0.0 },
            ..ImpactSource::sample(rng, self.true_orders[defect], level)
        }
    }

    fn sample_healthy_sources(&self, rng: &mut SimulationRng) -> Vec<ImpactSource> {
        let (hum_order, mut sources) = (2.0 * self.mains_hz / self.shaft_hz, Vec::new());
        // One impact per revolution.
        if rng.random_bool(0.55) {
            let amplitude_jitter = sample_log_uniform(rng, 0.05, 0.6);
            sources.push(ImpactSource { amplitude_jitter, ..self.sample_source(rng, 1.0, [0.3, 10.0]) });
        }
        // Vanes or coupling elements.
        if rng.random_bool(0.3) {
            let order = f64::from(rng.random_range(2..13_u32));
            let load_zones = sample_load_zone(rng, 1.0, 0.5, [0.1, 2.0]).into_iter().collect();
            sources.push(ImpactSource { load_zones, ..self.sample_source(rng, order, [0.3, 8.0]) });
        }
        // Mains interference.
        if rng.random_bool(0.3) {
            let order = if rng.random_bool(0.25) { hum_order / 2.0 } else { hum_order };
            sources.push(ImpactSource { is_fixed_frequency: true, ..self.sample_source(rng, order, [0.3, 10.0]) });
        }
        // A neighbouring machine or a belt.
        if rng.random_bool(0.15) {
            let (order, is_fixed_frequency) = (sample_log_uniform(rng, 0.5, 2.3), rng.random_bool(0.5));
            sources.push(ImpactSource { is_fixed_frequency, ..self.sample_source(rng, order, [0.3, 8.0]) });
        }
        // Inverter interference: bursts of white noise that pass through no resonance.
        if rng.random_bool(0.25) {
            let order = sample_log_uniform(rng, 0.8, 10.0);
            let load_zones =
                [sample_load_zone(rng, hum_order, 0.7, [0.1, 2.0]), sample_load_zone(rng, 1.0, 0.2, [0.05, 0.5])];
            sources.push(ImpactSource {
                is_fixed_frequency: true,
                path_gains: array::from_fn(|path| f64::from(path == RESONANCE_COUNT)),
                width_fraction: sample_log_uniform(rng, 0.03, 0.4),
                load_zones: load_zones.into_iter().flatten().collect(),
                ..self.sample_source(rng, order, [0.5, 20.0])
            });
        }
        // The weak impacts of a healthy bearing.
        for (defect, max_severity) in [0.8, 0.8, 0.8, 2.0].into_iter().enumerate() {
            if rng.random_bool(0.3) {
                let level = self.unit_level * sample_log_uniform(rng, 0.15, max_severity);
                sources.push(self.sample_defect_source(rng, defect, level));
            }
        }
        // The weak impacts of an undescribed bearing in the same drive train.
        if rng.random_bool(0.2) {
            let (order, timing_jitter) = (sample_log_uniform(rng, 3.0, 12.0), sample_log_uniform(rng, 0.001, 0.015));
            sources.push(ImpactSource { timing_jitter, ..self.sample_source(rng, order, [0.4, 2.0]) });
        }
        sources
    }

    fn add_modulations(&mut self, rng: &mut SimulationRng) {
        if rng.random_bool(0.4) {
            for order in (1..=4_u32).map(f64::from) {
                self.modulations.push((Order(order), sample_log_uniform(rng, 0.03, 0.6) / order));
            }
        }
        if rng.random_bool(0.3) {
            self.modulations.push((Hertz(2.0 * self.mains_hz), sample_log_uniform(rng, 0.03, 0.3)));
        }
        for (defect, probability) in [(OUTER_RACE, 0.35), (INNER_RACE, 0.1), (CAGE, 0.3)] {
            if rng.random_bool(probability) {
                let depth = (self.unit_level.powi(2) * sample_log_uniform(rng, 1.0, 12.0)).min(0.7);
                let (order, harmonic_depth) = (self.true_orders[defect], depth * rng.random_range(0.0..0.4_f64));
                self.modulations.extend([(Order(order), depth), (Order(2.0 * order), harmonic_depth)]);
            }
        }
    }

    fn add_tones(&mut self, rng: &mut SimulationRng) {
        // Amplitudes in this list are multiples of the noise floor's.
        let mut tones = Vec::new();
        if rng.random_bool(0.9) {
            let (amplitude, decay) = (sample_log_uniform(rng, 1.0, 200.0), rng.random_range(0.2..1.5_f64));
            for order in (1..=24_u32).map(f64::from) {
                tones.push((Order(order), amplitude * sample_log_normal(rng, 1.0) / order.powf(decay)));
            }
        }
        // A gear mesh and its sidebands.
        if rng.random_bool(0.4) {
            let tooth_count = rng.random_range(10..90_u32);
            for order in (tooth_count - 3..=tooth_count + 3).map(f64::from) {
                tones.push((Order(order), sample_log_uniform(rng, 3.0, 300.0)));
            }
        }
        if rng.random_bool(0.4) {
            for harmonic in (1..=6_u32).map(f64::from) {
                tones.push((Hertz(harmonic * self.mains_hz), sample_log_uniform(rng, 1.0, 100.0)));
            }
        }
        // An inverter's carrier and its sidebands.
        if rng.random_bool(0.3) {
            let carrier_hz = self.rate_hz * rng.random_range(0.1..0.4_f64);
            let spacing_hz = self.shaft_hz * sample_log_uniform(rng, 1.0, 8.0);
            for side in (-2..=2_i32).map(f64::from) {
                tones.push((Hertz((carrier_hz + side * spacing_hz).abs()), sample_log_uniform(rng, 10.0, 300.0)));
            }
        }
        for _ in 0..rng.random_range(0..12_u32) {
            let order = sample_log_uniform(rng, 0.3, 34.0);
            let frequency = if rng.random_bool(0.5) { Hertz(order * self.shaft_hz) } else { Order(order) };
            tones.push((frequency, sample_log_uniform(rng, 2.0, 60.0)));
        }
        // The ball pass tones of a healthy bearing.
        for order in [self.true_orders[OUTER_RACE], self.true_orders[INNER_RACE]] {
            if rng.random_bool(0.25) {
                for harmonic in (1..=4_u32).map(f64::from) {
                    tones.push((Order(harmonic * order), sample_log_uniform(rng, 1.0, 200.0)));
                }
            }
        }
        let floor = (self.sample_count as f64).sqrt().recip();
        self.tones.extend(tones.into_iter().map(|(frequency, ratio)| (frequency, ratio * floor)));
    }

    fn add_defects(&mut self, rng: &mut SimulationRng) {
        let median_severity = sample_log_uniform(rng, 1.4, 50.0);
        for (defect, probability) in DEFECT_PROBABILITIES.into_iter().enumerate() {
            if !rng.random_bool(probability) {
                continue;
            }
            let min_severity = if defect == CAGE { 3.0 } else { 1.2 };
            self.severities[defect] = (median_severity * sample_log_uniform(rng, 0.45, 2.2)).max(min_severity);
            let primary = self.sample_defect_source(rng, defect, self.severities[defect] * self.unit_level);
            for (family, probability, max_fraction) in SECONDARY_SOURCES {
                if rng.random_bool(probability) {
                    let level = primary.level * max_fraction * sample_log_uniform(rng, 0.3, 1.0);
                    let source = match family {
                        Some(family) => self.sample_defect_source(rng, family, level),
                        None => ImpactSource::sample(rng, 1.0, level),
                    };
                    let path_gains = primary.path_gains.map(|gain| gain * sample_log_normal(rng, 0.3));
                    self.defect_sources.push(ImpactSource { path_gains, ..source });
                }
            }
            self.defect_sources.push(primary);
        }
    }

    /// Changes the healthy sources' levels, as between commissioning and later captures.
    pub fn vary_healthy_sources(&mut self, rng: &mut SimulationRng) {
        self.healthy_sources.iter_mut().for_each(|source| source.level *= sample_log_normal(rng, 0.15));
        self.modulations.iter_mut().for_each(|(_, depth)| *depth *= sample_log_normal(rng, 0.2));
    }

    /// `get_hz` returns the speed at a time, given as a fraction of the capture.
    fn create_motion(&self, get_hz: impl Fn(f64) -> f64) -> Motion {
        let (stride_count, mut angles) = (self.sample_count / STRIDE, vec![0.0_f64]);
        for stride in 0..stride_count {
            let hz = get_hz((stride as f64 + 0.5) / stride_count as f64);
            angles.push(angles[stride] + hz * STRIDE as f64 / self.rate_hz);
        }
        Motion { rate_hz: self.rate_hz, sample_count: self.sample_count, angles }
    }

    /// One capture at a mean speed of `hz`. `ramp` is the relative change of speed from its start to its end.
    pub fn simulate_capture(&self, rng: &mut SimulationRng, has_defects: bool, hz: f64, ramp: f64) -> Vec<f32> {
        let (wander_cycles, wander_phase) = (rng.random_range(0.2..2.0_f64), rng.random::<f64>());
        let motion = self.create_motion(|time| {
            hz * (1.0 + ramp * (time - 0.5) + self.speed_wander * (TAU * (wander_cycles * time + wander_phase)).sin())
        });
        let (nominal_motion, sample_count) = (self.create_motion(|_| self.shaft_hz), self.sample_count);
        let mut synthesise_tones = |offset: f32, tones: &[(Frequency, f64)]| {
            let mut samples = vec![offset; sample_count];
            for (frequency, amplitude) in tones {
                if amplitude * amplitude * sample_count as f64 > MIN_TONE_ENERGY {
                    motion.add_tone(&mut samples, *frequency, *amplitude, rng.random());
                }
            }
            samples
        };
        let mut signal = synthesise_tones(0.0, &self.tones);
        let mut friction_noise = synthesise_tones(1.0, &self.modulations);
        friction_noise.iter_mut().for_each(|sample| *sample *= rng.sample::<f32, _>(StandardNormal));
        // `Poisson::new` rejects a mean of 0.
        let transient_count = Poisson::new(self.transient_count).map_or(0.0, |poisson| rng.sample::<f64, _>(poisson));
        for _ in 0..transient_count as usize {
            friction_noise[rng.random_range(0..sample_count)] += sample_log_uniform(rng, 5.0, 40.0) as f32;
        }
        let mut forces: [Vec<f32>; PATH_COUNT] = array::from_fn(|_| vec![0.0; sample_count]);
        for source in self.healthy_sources.iter().chain(self.defect_sources.iter().filter(|_| has_defects)) {
            source.add_forces(rng, if source.is_fixed_frequency { &nominal_motion } else { &motion }, &mut forces);
        }
        for (sample, force) in signal.iter_mut().zip(&forces[RESONANCE_COUNT]) {
            *sample += 0.5 * (rng.sample::<f32, _>(StandardNormal) + force);
        }
        add_resonances(&mut signal, &self.resonances, &forces, &friction_noise);
        signal
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::create_rng;

    #[test]
    fn outer_race_defect_modulates_signal_power_at_bpfo() {
        let rng = &mut create_rng(1, 0);
        let mut machine = BearingMachine::sample(rng);
        let order = machine.true_orders[OUTER_RACE];
        (machine.healthy_sources, machine.modulations, machine.tones) = (Vec::new(), Vec::new(), Vec::new());
        (machine.speed_wander, machine.transient_count) = (0.0, 0.0);
        machine.defect_sources = vec![ImpactSource::sample(rng, order, 100.0)];
        let radians_per_sample = TAU * order * machine.shaft_hz / machine.rate_hz;
        let [healthy, defective] = [false, true].map(|has_defects| {
            let (mut real, mut imaginary) = (0.0_f64, 0.0_f64);
            for (index, sample) in machine.simulate_capture(rng, has_defects, machine.shaft_hz, 0.0).iter().enumerate()
            {
                let (power, phase) = (f64::from(sample * sample), radians_per_sample * index as f64);
                (real, imaginary) = (real + power * phase.cos(), imaginary + power * phase.sin());
            }
            real.hypot(imaginary)
        });
        assert!(defective > 20.0 * healthy, "the BPFO line is {defective} with the defect and {healthy} without it");
    }
}
