//! Simulates a rig's sensor signals. Amplitudes are relative to the broadband noise, whose RMS is about 1.

use std::f64::consts::TAU;

use rand::RngExt;
use rand_distr::StandardNormal;
use runout_fleet::{Block, Body, Mechanism, SensorId, SensorKind};
use runout_physics::mechanisms::{Excitation, LineAmplitude, LineContext, get_excitation};
use runout_physics::{Frequency, Impacts, Pattern, Signature};

use crate::motion::{Motion, STRIDE};
use crate::rig::{SignatureParameters, TransferPath};
use crate::{Fault, OperatingPoint, Rig, SimulationRng, sample_log_normal, sample_log_uniform};

/// RMS of impacts at severity 1, relative to the noise in the resonances that they excite.
const IMPACT_LEVEL: f64 = 0.8;
/// The fraction of a bearing's impact amplitude that reaches a sensor on another bearing.
const CROSSTALK: f64 = 0.25;

fn generate_noise(rng: &mut SimulationRng, sample_count: usize, level: f32) -> Vec<f32> {
    // The sum of four uniform samples approximates a normal sample at lower cost.
    let to_normal = |bits: u64| (0..4).map(|part| (bits >> (16 * part)) as i16 as i32).sum::<i32>() as f32 / 37_837.0;
    (0..sample_count).map(|_| level * to_normal(rng.random())).collect()
}

fn sum_severity(faults: &[Fault], signature_index: usize) -> f64 {
    faults.iter().filter(|fault| fault.signature_index == signature_index).map(|fault| fault.severity).sum()
}

/// Adds a train of impacts whose RMS is `level`.
fn add_impacts(
    force: &mut [f32],
    rng: &mut SimulationRng,
    motion: &Motion,
    impacts: &Impacts,
    parameters: &SignatureParameters,
    level: f64,
) {
    let period = 1.0 / (impacts.order * parameters.frequency_ratio);
    let spacing = motion.get_sample_position(motion.angles[0] + period).max(1.0);
    let modulation_depth = parameters.modulation_depth * f64::from(impacts.weights[3]) * 2.0;
    let (mut angle, load_zone_phase) = (motion.angles[0] + period * rng.random::<f64>(), rng.random::<f64>());
    let mut fading = 0.0;
    while motion.get_sample_position(angle) < force.len() as f64 {
        // A defect on a ball rolls in and out of the track.
        fading = 0.9 * fading + 0.44 * parameters.fading * rng.sample::<f64, _>(StandardNormal);
        let load = (1.0
            + modulation_depth
                * (TAU * (impacts.sideband_order * parameters.frequency_ratio * angle + load_zone_phase)).cos())
        .max(0.0);
        let (start, length) =
            (motion.get_sample_position(angle).max(0.0) as usize, 1 + (parameters.width_fraction * spacing) as usize);
        let strength = level
            * load
            * (fading - parameters.fading.powi(2)).exp()
            * sample_log_normal(rng, parameters.amplitude_jitter)
            * (spacing / length as f64).sqrt();
        for sample in force.iter_mut().skip(start).take(length) {
            *sample += strength as f32 * if length == 1 { 1.0 } else { rng.sample(StandardNormal) };
        }
        // Rolling elements slip, and each slip carries over to all later impacts.
        angle += period * (1.0 + parameters.timing_jitter * rng.sample::<f64, _>(StandardNormal));
    }
}

impl Rig {
    /// One capture or reading of every sensor.
    pub fn simulate_capture(
        &self,
        rng: &mut SimulationRng,
        operating_point: OperatingPoint,
        faults: &[Fault],
        capture_seconds: f64,
    ) -> Vec<(SensorId, Body)> {
        let sample_count = (capture_seconds * self.rate_hz).round() as usize;
        let (wander_hz, wander_phase) = (sample_log_uniform(rng, 0.1, 1.0), rng.random::<f64>());
        let mut angles = vec![rng.random::<f64>()];
        for stride in 0..=sample_count / STRIDE {
            let time = (stride as f64 + 0.5) * STRIDE as f64 / self.rate_hz;
            let change = operating_point.ramp * (time / capture_seconds - 0.5)
                + self.speed_wander * (TAU * (wander_hz * time + wander_phase)).sin();
            angles.push(angles[stride] + operating_point.hz * (1.0 + change) * STRIDE as f64 / self.rate_hz);
        }
        let motion = Motion { rate_hz: self.rate_hz, sample_count, angles };
        let rpm = self.reports_speed.then(|| 60.0 * operating_point.hz * sample_log_normal(rng, 5e-4));
        let build_block = |samples| Body::Block(Block { rate_hz: self.rate_hz, rpm, samples });
        let bodies = self.machine.filter_sensors(|_| true).map(|(id, sensor)| {
            let body = match sensor.kind {
                SensorKind::Tachometer => {
                    let compute_pulse = |index| {
                        (4.0 * (TAU * sensor.pulses_per_revolution * motion.get_angle(index)).sin()).clamp(-2.5, 2.5)
                            as f32
                    };
                    build_block((0..sample_count).map(compute_pulse).collect())
                }
                SensorKind::Current => build_block(self.simulate_current(rng, &motion, operating_point, faults)),
                SensorKind::Temperature => {
                    Body::Reading(self.compute_temperature(operating_point, faults) + rng.random_range(-0.5..0.5))
                }
                SensorKind::Load => Body::Reading(100.0 * operating_point.load),
                _ => build_block(self.simulate_acceleration(rng, &motion, id, operating_point, faults)),
            };
            (id, body)
        });
        bodies.collect()
    }

    fn get_fault_excitation(&self, fault: &Fault) -> &'static Excitation {
        get_excitation(self.signature_set.signatures[fault.signature_index].mechanism)
    }

    fn compute_temperature(&self, operating_point: OperatingPoint, faults: &[Fault]) -> f64 {
        let friction =
            faults.iter().map(|fault| (self.get_fault_excitation(fault).compute_temperature_rise)(fault.severity));
        24.0 + 25.0 * (1.0 + friction.sum::<f64>()) * (0.6 + 0.4 * operating_point.load) * operating_point.hz
            / self.nominal_hz
    }

    fn compute_supply_hz(&self, operating_point: OperatingPoint) -> f64 {
        let compute_drive_hz =
            |poles: u32| operating_point.hz * f64::from(poles) / 2.0 * (1.015 + 0.015 * operating_point.load);
        self.machine
            .motors
            .first()
            .map_or(self.mains_hz, |motor| motor.line_hz.unwrap_or(compute_drive_hz(motor.poles)))
    }

    fn simulate_current(
        &self,
        rng: &mut SimulationRng,
        motion: &Motion,
        operating_point: OperatingPoint,
        faults: &[Fault],
    ) -> Vec<f32> {
        let (mut signal, supply_hz) =
            (generate_noise(rng, motion.sample_count, 0.01), self.compute_supply_hz(operating_point));
        let modulates_current = |fault: &&Fault| self.get_fault_excitation(fault).modulates_current;
        let sideband_ratio =
            0.0005 + 0.015 * faults.iter().filter(modulates_current).map(|fault| fault.severity).sum::<f64>();
        let pole_pass_hz = 2.0 * supply_hz
            - operating_point.hz * self.machine.motors.first().map_or(2.0, |motor| f64::from(motor.poles));
        for (hz, fraction) in [
            (supply_hz, 1.0),
            (supply_hz - pole_pass_hz, sideband_ratio),
            (supply_hz + pole_pass_hz, 0.8 * sideband_ratio),
            (5.0 * supply_hz, 0.02),
        ] {
            let amplitude = if operating_point.hz > 0.0 { 20.0 * operating_point.load * fraction } else { 0.0 };
            motion.add_tone(&mut signal, Frequency::Hertz(hz), amplitude, rng.random());
        }
        signal
    }

    fn simulate_acceleration(
        &self,
        rng: &mut SimulationRng,
        motion: &Motion,
        sensor: SensorId,
        operating_point: OperatingPoint,
        faults: &[Fault],
    ) -> Vec<f32> {
        let (path, speed_ratio) = (&self.transfer_paths[usize::from(sensor)], operating_point.hz / self.nominal_hz);
        if operating_point.hz == 0.0 {
            return generate_noise(rng, motion.sample_count, 0.02 * path.gain as f32);
        }
        let mut friction_noise = generate_noise(rng, motion.sample_count, 1.0);
        let mut depth = vec![1.0; motion.sample_count];
        (1..=4).for_each(|harmonic| {
            motion.add_tone(
                &mut depth,
                Frequency::Order(f64::from(harmonic)),
                self.noise_modulation[0] / f64::from(harmonic),
                0.0,
            )
        });
        motion.add_tone(&mut depth, Frequency::Hertz(2.0 * self.mains_hz), self.noise_modulation[1], rng.random());
        friction_noise.iter_mut().zip(&depth).for_each(|(sample, depth)| *sample *= depth);

        let mut impact_force = vec![0.0; motion.sample_count];
        for _ in 0..(self.transient_rate_hz * self.capture_seconds * 2.0 * rng.random::<f64>()) as usize {
            impact_force[rng.random_range(0..motion.sample_count)] += sample_log_uniform(rng, 5.0, 40.0) as f32;
        }
        let mut signal = generate_noise(rng, motion.sample_count, 0.5);
        for (index, signature) in self.signature_set.signatures.iter().enumerate() {
            let (parameters, severity) = (&self.signature_parameters[index], sum_severity(faults, index));
            if let Pattern::Impacts(impacts) = &signature.pattern {
                let coupling_gain = if signature.sensors.contains(&sensor) { 1.0 } else { CROSSTALK };
                // A wide defect needs more energy to be as detectable as a narrow one.
                let damage = severity * 2.5f64.powf(severity / 10.0) * (1.0 + 3.0 * parameters.width_fraction);
                let level = IMPACT_LEVEL * (parameters.healthy_level + damage) * coupling_gain;
                add_impacts(&mut impact_force, rng, motion, impacts, parameters, level);
            }
            self.add_lines(&mut signal, rng, motion, path, index, operating_point, faults);
        }
        for (frequency, amplitude) in &path.interference_tones {
            motion.add_tone(&mut signal, *frequency, *amplitude, rng.random());
        }
        for resonance in &path.resonances {
            // A two-pole band-pass filter, scaled to pass unit noise as unit noise.
            let angle = TAU * resonance.hz / self.rate_hz;
            let radius = (-angle / (2.0 * resonance.quality_factor)).exp();
            let [a, b, gain] = [2.0 * radius * angle.cos(), -radius * radius, ((1.0 - radius * radius) / 2.0).sqrt()]
                .map(|value| value as f32);
            let (mut previous, mut second_previous) = (0.0, 0.0);
            for ((sample, friction_noise), impact) in signal.iter_mut().zip(&friction_noise).zip(&impact_force) {
                let next = resonance.noise_gain as f32 * friction_noise
                    + resonance.impact_gain as f32 * impact
                    + a * previous
                    + b * second_previous;
                *sample += gain * (next - second_previous);
                (second_previous, previous) = (previous, next);
            }
        }
        let gain = (path.gain * speed_ratio * (0.8 + 0.2 * operating_point.load) * sample_log_normal(rng, 0.03)) as f32;
        signal.iter_mut().for_each(|sample| *sample *= gain);
        signal
    }

    #[expect(clippy::too_many_arguments, reason = "one step of `simulate_acceleration`")]
    fn add_lines(
        &self,
        signal: &mut [f32],
        rng: &mut SimulationRng,
        motion: &Motion,
        path: &TransferPath,
        signature_index: usize,
        operating_point: OperatingPoint,
        faults: &[Fault],
    ) {
        let Signature { mechanism, component, .. } = &self.signature_set.signatures[signature_index];
        let excitation = get_excitation(*mechanism);
        let get_component_severity = |other_mechanism: Mechanism| {
            let is_match = |other: &Signature| other.mechanism == other_mechanism && other.component == *component;
            self.signature_set
                .signatures
                .iter()
                .position(is_match)
                .map_or(0.0, |other_index| sum_severity(faults, other_index))
        };
        let LineAmplitude { healthy, fault } = (excitation.compute_line_amplitude)(&LineContext {
            healthy_level: self.signature_parameters[signature_index].healthy_level,
            severity: sum_severity(faults, signature_index),
            get_component_severity: &get_component_severity,
        });
        let groups = self.signature_set.signatures[signature_index].get_groups().iter().enumerate();
        let lines = groups.flat_map(|(index, group)| group.lines.iter().map(move |line| (index, line)));
        for ((group, line), strength) in lines.zip(&path.line_gains[signature_index]) {
            let mut amplitude = line.weight
                * strength
                * sample_log_normal(rng, 0.06)
                * (fault + healthy * if group == 0 { 1.0 } else { 0.2 });
            if excitation.is_rotating_force {
                let compute_response =
                    |hz: f64| f64::from(self.support.compute_gain(line.frequency.to_hz(hz) as f32)) * hz.powi(3);
                amplitude *= compute_response(operating_point.hz) / compute_response(self.nominal_hz);
            }
            let frequency = excitation.supply_harmonic.map_or(line.frequency, |harmonic| {
                Frequency::Hertz(harmonic * self.compute_supply_hz(operating_point))
            });
            // Lines far below the noise floor are skipped.
            if amplitude > 0.004 {
                motion.add_tone(signal, frequency, amplitude, rng.random());
            }
        }
    }
}
