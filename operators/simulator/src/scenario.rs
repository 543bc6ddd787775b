//! A simulated fleet over time: duty cycles, stops, faults that grow until failure, and sensor faults.

use std::fmt::Write;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use runout_fleet::{Body, Event, EventKind, Label, Name, SensorId, Time};
use runout_physics::mechanisms::get_excitation;

use crate::{Fault, OperatingPoint, Rig, SimulationRng, Variety, create_rng, sample_log_uniform};

const ONSET_SEVERITY: f64 = 0.1;
const DETECTABLE_SEVERITY: f64 = 1.0;
const FAILURE_SEVERITY: f64 = 10.0;

/// How severity grows between onset and failure.
#[derive(Clone, Copy, Debug)]
pub enum Growth {
    /// da/dN = C a^(m/2), with this m. Severity is the square root of a.
    Paris(f64),
    Linear,
    /// In this many steps of equal ratio.
    Steps(f64),
}

impl Growth {
    /// The level at `fraction` of the progression: `first` at 0 and `last` at 1.
    pub fn compute_level(self, fraction: f64, first: f64, last: f64) -> f64 {
        match self {
            Self::Paris(m) => {
                (first.powf(2.0 - m) + fraction * (last.powf(2.0 - m) - first.powf(2.0 - m))).powf(1.0 / (2.0 - m))
            }
            Self::Linear => first + fraction * (last - first),
            Self::Steps(count) => first * (last / first).powf((fraction * count).ceil() / count),
        }
    }
}

runout_fleet::string_enum! {
    SensorFault { Flat = "flat", Clipping = "clipping", Bias = "bias", Dropouts = "dropouts", Silence = "silence" }
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub asset_count: usize,
    pub variety: Variety,
    /// Number of captures per asset.
    pub capture_count: usize,
    /// Time between captures. `None` makes them contiguous.
    pub interval: Option<Duration>,
    pub start: Time,
    /// The fractions of assets that develop a machine fault, and a fault of their first sensor.
    pub faulty_fraction: f64,
    pub faulty_sensor_fraction: f64,
}

#[derive(Clone, Copy, Debug)]
struct FaultProgression {
    signature_index: usize,
    growth: Growth,
    /// `onset` and `failure` are capture indices.
    onset: f64,
    failure: f64,
}

/// One asset of a scenario.
#[derive(Clone, Debug)]
pub struct SimulatedAsset {
    pub name: Name,
    pub machine_type: String,
    pub rig: Rig,
    pub sensor_fault: Option<(SensorFault, usize)>,
    progressions: Vec<FaultProgression>,
    scenario: Scenario,
    seed: u64,
}

impl Scenario {
    /// Generates one machine type per four assets, up to 64 types. Assets of a type share a fleet file entry.
    pub fn generate_assets(&self) -> Vec<SimulatedAsset> {
        let type_count = self.asset_count.div_ceil(4).min(64);
        let rigs: Vec<_> =
            (0..type_count).map(|index| Rig::sample(&mut create_rng(self.seed, index as u64), self.variety)).collect();
        (0..self.asset_count)
            .map(|index| self.generate_asset(index, index % type_count, &rigs[index % type_count]))
            .collect()
    }

    fn generate_asset(&self, index: usize, type_index: usize, rig: &Rig) -> SimulatedAsset {
        let rng = &mut create_rng(self.seed, (1 << 32) + index as u64);
        let mut rig = rig.clone();
        rig.signature_parameters
            .iter_mut()
            .for_each(|parameters| parameters.healthy_level *= sample_log_uniform(rng, 0.85, 1.15));
        // Selects evenly spaced indices, so that a small fleet also has the requested fraction.
        let is_selected =
            |fraction: f64, index: usize| ((index + 1) as f64 * fraction).ceil() > (index as f64 * fraction).ceil();
        let fault_count =
            if is_selected(self.faulty_fraction, index) { 1 + usize::from(rng.random_bool(0.25)) } else { 0 };
        let signatures: Vec<_> = (0..rig.signature_set.signatures.len()).collect();
        let get_weight = |index: &usize| get_excitation(rig.signature_set.signatures[*index].mechanism).fault_weight;
        let progressions = (0..fault_count).filter_map(|_| {
            let (capture_count, onset) = (self.capture_count as f64, rng.random_range(0.3..0.5));
            Some(FaultProgression {
                signature_index: *signatures.choose_weighted(rng, get_weight).ok()?,
                growth: if rng.random_bool(0.75) {
                    Growth::Paris(rng.random_range(2.05..2.8))
                } else {
                    Growth::Steps(6.0)
                },
                onset: onset * capture_count,
                failure: rng.random_range(0.85..1.15) * capture_count,
            })
        });
        let progressions = progressions.collect();
        let sensor_fault = <SensorFault as runout_fleet::StringEnum>::VARIANTS
            .choose(rng)
            .filter(|_| is_selected(self.faulty_sensor_fraction, index + 1));
        let machine = &rig.machine;
        let family = match (machine.gears.len(), machine.belts.len(), machine.shafts[0].vanes) {
            (1.., ..) => "gearbox",
            (_, 1.., _) => "fan",
            (.., Some(_)) => "pump",
            _ => "motor",
        };
        SimulatedAsset {
            name: format!("{family}-{:0width$}", index + 1, width = self.asset_count.to_string().len()).into(),
            machine_type: format!("{family}-type-{}", type_index + 1),
            sensor_fault: sensor_fault
                .map(|fault| (*fault, (self.capture_count as f64 * rng.random_range(0.4..0.7)) as usize)),
            rig,
            progressions,
            scenario: self.clone(),
            seed: rng.random(),
        }
    }

    /// Commissioning takes the first fifth of the scenario, or a week if that is less.
    pub fn format_fleet_file(&self, assets: &[SimulatedAsset]) -> String {
        let (mut text, mut assets_toml, mut written_types) =
            (String::new(), String::from("[assets]\n"), std::collections::HashSet::new());
        for (index, asset) in assets.iter().enumerate() {
            if written_types.insert(&asset.machine_type) {
                let commissioning_seconds =
                    (asset.get_step_seconds() * self.capture_count as f64 / 5.0).min(7.0 * 86_400.0);
                let _ = writeln!(
                    text,
                    "[machines.{}]\ncommissioning = \"{commissioning_seconds:.0}s\"\niso_class = \"large-flexible\"\n{}",
                    asset.machine_type, asset.rig.machine_toml
                );
            }
            let _ = writeln!(
                assets_toml,
                "{} = {{ machine = \"{}\", site = \"line-{}\" }}",
                asset.name,
                asset.machine_type,
                1 + index % 3
            );
        }
        text + &assets_toml
    }
}

impl SimulatedAsset {
    fn get_step_seconds(&self) -> f64 {
        self.scenario
            .interval
            .map_or(self.rig.capture_seconds, |interval| interval.as_secs_f64().max(self.rig.capture_seconds))
    }

    pub fn get_capture_time(&self, capture_index: f64) -> Time {
        self.scenario.start.add_seconds(capture_index * self.get_step_seconds())
    }

    fn find_first_failure(&self) -> Option<&FaultProgression> {
        self.progressions
            .iter()
            .min_by(|a, b| a.failure.total_cmp(&b.failure))
            .filter(|progression| progression.failure < self.scenario.capture_count as f64)
    }

    /// The number of captures before the asset fails or the scenario ends.
    pub fn count_captures(&self) -> usize {
        self.find_first_failure().map_or(self.scenario.capture_count, |progression| progression.failure.ceil() as usize)
    }

    pub fn get_faults(&self, capture_index: usize) -> Vec<Fault> {
        let active = self.progressions.iter().filter(|progression| progression.onset <= capture_index as f64);
        let to_fault = |progression: &FaultProgression| {
            let fraction =
                ((capture_index as f64 - progression.onset) / (progression.failure - progression.onset)).min(1.0);
            Fault {
                signature_index: progression.signature_index,
                severity: progression.growth.compute_level(fraction, ONSET_SEVERITY, FAILURE_SEVERITY),
            }
        };
        active.map(to_fault).collect()
    }

    /// Speed and load are constant within a shift of 6 captures. 8% of shifts begin with a stop and a run-up.
    fn get_operating_point(&self, capture_index: usize) -> OperatingPoint {
        const SHIFT_CAPTURE_COUNT: usize = 6;
        let rng = &mut create_rng(self.seed, (capture_index / SHIFT_CAPTURE_COUNT) as u64);
        let running = self.rig.sample_operating_point(rng);
        match (rng.random_bool(0.08) && capture_index > SHIFT_CAPTURE_COUNT, capture_index % SHIFT_CAPTURE_COUNT) {
            (true, 0) => OperatingPoint { hz: 0.0, load: 0.0, ..running },
            (true, 1) => OperatingPoint { hz: 0.7 * running.hz, ramp: 0.8, ..running },
            _ => running,
        }
    }

    pub fn simulate_capture(&self, capture_index: usize) -> Vec<(SensorId, Body)> {
        let rng = &mut create_rng(self.seed, (1 << 32) + capture_index as u64);
        let mut bodies = self.rig.simulate_capture(
            rng,
            self.get_operating_point(capture_index),
            &self.get_faults(capture_index),
            self.rig.capture_seconds,
        );
        let sensor = self.rig.machine.find_sensor_id("de");
        let body_index = bodies.iter().position(|(id, _)| Some(*id) == sensor);
        match (self.sensor_fault.filter(|(_, onset)| capture_index >= *onset), body_index) {
            (Some((SensorFault::Silence, _)), Some(index)) => drop(bodies.remove(index)),
            (Some((fault, onset)), Some(index)) => {
                inject_sensor_fault(&mut bodies[index].1, fault, capture_index - onset, rng)
            }
            _ => {}
        }
        bodies
    }

    /// Labels for the healthy period and for the period in which every fault is detectable.
    pub fn build_labels(&self) -> Vec<Label> {
        let build_label = |from: usize, to: usize, faults| Label {
            asset: self.name.clone(),
            from: self.get_capture_time(from as f64),
            to: self.get_capture_time(to as f64 - 0.5),
            faults,
        };
        let healthy_count =
            (0..self.count_captures()).take_while(|capture_index| self.get_faults(*capture_index).is_empty()).count();
        let is_detectable = |capture_index: &usize| {
            let faults = self.get_faults(*capture_index);
            faults.len() == self.progressions.len() && faults.iter().all(|fault| fault.severity >= DETECTABLE_SEVERITY)
        };
        let mut mechanisms: Vec<_> = self
            .progressions
            .iter()
            .map(|progression| self.rig.signature_set.signatures[progression.signature_index].mechanism)
            .collect();
        mechanisms.sort();
        mechanisms.dedup();
        let fault_label = (healthy_count..self.count_captures())
            .find(is_detectable)
            .map(|from| build_label(from, self.count_captures(), mechanisms));
        [build_label(0, healthy_count, Vec::new())].into_iter().chain(fault_label).collect()
    }

    pub fn get_failure_event(&self) -> Option<Event> {
        let signature = &self.rig.signature_set.signatures[self.find_first_failure()?.signature_index];
        let (component, mechanism) = (Some(signature.component.clone()), Some(signature.mechanism));
        Some(Event {
            asset: self.name.clone(),
            time: self.get_capture_time(self.count_captures() as f64),
            event: EventKind::Failed,
            component,
            mechanism,
            until: None,
        })
    }
}

fn inject_sensor_fault(body: &mut Body, fault: SensorFault, captures_since_onset: usize, rng: &mut SimulationRng) {
    let Body::Block(block) = body else { return };
    let samples = &mut block.samples;
    let rms = (samples.iter().map(|sample| sample * sample).sum::<f32>() / samples.len() as f32).sqrt();
    match fault {
        SensorFault::Flat => samples.fill(0.012),
        SensorFault::Clipping => samples.iter_mut().for_each(|sample| *sample = sample.clamp(-1.2 * rms, 1.2 * rms)),
        SensorFault::Bias => samples.iter_mut().for_each(|sample| *sample += 1.0 + 0.2 * captures_since_onset as f32),
        SensorFault::Dropouts => {
            samples.chunks_mut(512).filter(|_| rng.random_bool(0.25)).for_each(|part| part.fill(0.0))
        }
        SensorFault::Silence => {}
    }
}
