//! One simulated machine: its fleet file entry and its hidden physical parameters.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use runout_fleet::{Fleet, Machine};
use runout_physics::dynamics::Support;
use runout_physics::mechanisms::{Excitation, get_excitation};
use runout_physics::{Frequency, SignatureSet};

use crate::{SimulationRng, sample_log_normal, sample_log_uniform};

runout_fleet::string_enum! {
    /// Which machines are drawn.
    Variety {
        /// Common plant machines, as the demo shows them.
        Plant = "plant",
        /// Any geometry, speed, sensor and capture length. The built-in model is trained on these.
        Wide = "wide",
        /// Slower machines with large rollers and low resonances, whose defects and lines look unlike the others'.
        Heavy = "heavy",
    }
}

/// A fault of one signature in [`Rig::signature_set`]. Severity 1 is clearly detectable, and 10 is failure.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub signature_index: usize,
    pub severity: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct OperatingPoint {
    /// Speed of the reference shaft at the middle of the capture; 0 means stopped.
    pub hz: f64,
    /// The speed change over the capture, as a fraction of `hz`.
    pub ramp: f64,
    /// From 0 to 1.
    pub load: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct Resonance {
    pub hz: f64,
    pub quality_factor: f64,
    /// The gains with which noise and impacts excite the resonance.
    pub noise_gain: f64,
    pub impact_gain: f64,
}

/// The transfer path from the machine to one sensor.
#[derive(Clone, Debug)]
pub(crate) struct TransferPath {
    pub gain: f64,
    pub resonances: Vec<Resonance>,
    /// Lines from undeclared sources, as (frequency, amplitude).
    pub interference_tones: Vec<(Frequency, f64)>,
    /// Gain relative to the typical amplitude, indexed by signature and line.
    pub line_gains: Vec<Vec<f64>>,
}

/// The hidden parameters of one signature on this machine.
#[derive(Clone, Debug)]
pub(crate) struct SignatureParameters {
    /// The true frequency over the nominal one.
    pub frequency_ratio: f64,
    /// The amplitude of the lines or impacts without a fault.
    pub healthy_level: f64,
    /// Relative standard deviations of each impact's interval and amplitude.
    pub timing_jitter: f64,
    pub amplitude_jitter: f64,
    /// Standard deviation of the slow variation of the impacts' log amplitude.
    pub fading: f64,
    /// Depth of the load-zone modulation.
    pub modulation_depth: f64,
    /// The duration of an impact as a fraction of the period; a wide defect has few harmonics.
    pub width_fraction: f64,
}

#[derive(Clone, Debug)]
pub struct Rig {
    /// The machine type's entry in the fleet file.
    pub machine_toml: String,
    pub machine: Arc<Machine>,
    pub signature_set: SignatureSet,
    pub rate_hz: f64,
    pub nominal_hz: f64,
    /// Duration of one capture.
    pub capture_seconds: f64,
    pub support: Support,
    /// Whether blocks carry their rpm.
    pub reports_speed: bool,
    pub(crate) transfer_paths: Vec<TransferPath>,
    pub(crate) signature_parameters: Vec<SignatureParameters>,
    /// Depth of the noise's amplitude modulation by the shaft and by the mains.
    pub(crate) noise_modulation: [f64; 2],
    pub(crate) mains_hz: f64,
    /// Mean rate of impacts that are unrelated to any fault.
    pub(crate) transient_rate_hz: f64,
    /// Relative amplitude of the slow speed fluctuation.
    pub(crate) speed_wander: f64,
}

fn sample_bearing_toml(rng: &mut SimulationRng, name: &str, variety: Variety, shaft: &str) -> String {
    let (elements, pitch) = match variety {
        Variety::Heavy => (rng.random_range(17..28), sample_log_uniform(rng, 120.0, 400.0)),
        _ => (rng.random_range(7..17), sample_log_uniform(rng, 25.0, 130.0)),
    };
    let element = std::f64::consts::PI * pitch / f64::from(elements) * rng.random_range(0.5..0.78);
    let angle = [0, 0, 0, 15, 25, 40].choose(rng).copied().unwrap_or(0);
    format!(
        "bearings.{name} = {{ elements = {elements}, element_diameter_mm = {element:.2}, pitch_diameter_mm = {pitch:.2}, contact_angle_deg = {angle}{shaft} }}\n"
    )
}

fn sample_machine_toml(
    rng: &mut SimulationRng,
    variety: Variety,
    rpm: f64,
    poles: u32,
    mains_hz: f64,
    is_variable_speed: bool,
) -> String {
    let mut machine_toml = format!("rpm = {rpm:.0}\n");
    let mut append_line = |line: String| machine_toml.push_str(&line);
    if is_variable_speed {
        append_line(format!("rpm_range = [{:.0}, {rpm:.0}]\n", 0.6 * rpm));
    }
    let is_plant = variety == Variety::Plant;
    append_line("sensors.de = { kind = \"acceleration\", unit = \"g\", near = \"drive_end\" }\n".into());
    append_line(sample_bearing_toml(rng, "drive_end", variety, ""));
    if rng.random_bool(if is_plant { 0.5 } else { 0.15 }) {
        append_line("sensors.nde = { kind = \"acceleration\", unit = \"g\", near = \"free_end\" }\n".into());
        append_line(sample_bearing_toml(rng, "free_end", variety, ""));
    }
    match rng.random_range(0..5) {
        0 | 1 => {
            let teeth = rng.random_range(17..36);
            append_line(format!("gears.mesh = {{ teeth = [{teeth}, {}] }}\n", teeth + rng.random_range(7..60)));
        }
        2 => append_line(format!("belts.belt = {{ order = {:.3} }}\n", rng.random_range(0.27..0.44))),
        3 => append_line(format!(
            "shafts.shaft = {{ vanes = {} }}\n",
            [11, 13, 17, 19].choose(rng).copied().unwrap_or(11)
        )),
        _ => {}
    }
    if poles > 0 && rng.random_bool(0.4) {
        append_line(format!("motors.motor = {{ poles = {poles}, line_hz = {mains_hz} }}\n"));
        if rng.random_bool(0.4) {
            append_line("sensors.current = { kind = \"current\", unit = \"A\" }\n".into());
        }
    }
    if rng.random_bool(0.3) {
        append_line("sensors.housing = { kind = \"temperature\", unit = \"degC\", near = \"drive_end\" }\n".into());
    }
    if rng.random_bool(0.3) {
        append_line("sensors.load = { kind = \"load\", unit = \"%\" }\n".into());
    }
    if rng.random_bool(0.12) {
        append_line(format!(
            "sensors.tach = {{ kind = \"tachometer\", pulses_per_revolution = {} }}\n",
            rng.random_range(1..5)
        ));
    }
    machine_toml
}

impl Rig {
    pub fn sample(rng: &mut SimulationRng, variety: Variety) -> Self {
        let mains_hz = if rng.random_bool(0.6) { 50.0 } else { 60.0 };
        let poles = match variety {
            Variety::Plant => *[2, 4, 4].choose(rng).unwrap_or(&4),
            Variety::Wide => *[0, 0, 2, 4, 4, 6].choose(rng).unwrap_or(&4),
            Variety::Heavy => 0,
        };
        let nominal_hz = match (poles, variety) {
            (0, Variety::Heavy) => sample_log_uniform(rng, 3.0, 9.0),
            (0, _) => sample_log_uniform(rng, 10.0, 70.0),
            _ => 2.0 * mains_hz / f64::from(poles) * rng.random_range(0.965..0.98),
        };
        let nominal_hz = (nominal_hz * 60.0).round() / 60.0;
        let is_variable_speed = rng.random_bool(0.25);
        let machine_toml = sample_machine_toml(rng, variety, nominal_hz * 60.0, poles, mains_hz, is_variable_speed);
        let fleet = Fleet::parse(&format!("[machines.m]\n{machine_toml}[assets]\na.machine = \"m\""))
            .expect("the simulator generates a valid fleet file");
        let machine = fleet.assets[0].machine.clone();
        let signature_set = SignatureSet::from_machine(&machine);

        let (rate_hz, revolutions) = match variety {
            Variety::Plant => (12_800.0, 82.0),
            Variety::Wide => (sample_log_uniform(rng, 300.0, 900.0) * nominal_hz, sample_log_uniform(rng, 35.0, 130.0)),
            Variety::Heavy => (sample_log_uniform(rng, 500.0, 900.0) * nominal_hz, sample_log_uniform(rng, 40.0, 80.0)),
        };
        let rate_hz = rate_hz.round();
        let signature_parameters = signature_set
            .signatures
            .iter()
            .map(|signature| SignatureParameters::sample(rng, get_excitation(signature.mechanism), variety))
            .collect();
        Self {
            transfer_paths: machine
                .sensors
                .iter()
                .map(|_| TransferPath::sample(rng, &signature_set, rate_hz, nominal_hz, variety))
                .collect(),
            reports_speed: is_variable_speed || rng.random_bool(0.4),
            support: Support {
                natural_hz: (nominal_hz * sample_log_uniform(rng, 1.3, 6.0)) as f32,
                damping: sample_log_uniform(rng, 0.08, 0.25) as f32,
            },
            noise_modulation: [
                if rng.random_bool(0.5) { sample_log_uniform(rng, 0.03, 0.6) } else { 0.0 },
                if rng.random_bool(0.3) { sample_log_uniform(rng, 0.03, 0.3) } else { 0.0 },
            ],
            transient_rate_hz: if rng.random_bool(0.25) { sample_log_uniform(rng, 0.2, 8.0) } else { 0.0 },
            speed_wander: sample_log_uniform(rng, 1e-5, if variety == Variety::Plant { 2e-4 } else { 8e-4 }),
            capture_seconds: ((revolutions / nominal_hz * rate_hz / 1024.0).ceil() * 1024.0) / rate_hz,
            machine_toml,
            machine,
            signature_set,
            rate_hz,
            nominal_hz,
            signature_parameters,
            mains_hz,
        }
    }

    /// Samples a running speed and load. A drive uses one of a few set points, and motor slip increases with load.
    pub fn sample_operating_point(&self, rng: &mut SimulationRng) -> OperatingPoint {
        let load = *[0.5, 0.75, 1.0].choose(rng).unwrap_or(&1.0) * rng.random_range(0.97..1.0);
        let set_point =
            if self.machine.rpm_range.is_some() { *[0.65, 0.8, 1.0, 1.0].choose(rng).unwrap_or(&1.0) } else { 1.0 };
        OperatingPoint { hz: self.nominal_hz * set_point * (1.0 + 0.012 * (1.0 - load)), ramp: 0.0, load }
    }
}

impl SignatureParameters {
    fn sample(rng: &mut SimulationRng, excitation: &Excitation, variety: Variety) -> Self {
        let is_plant = variety == Variety::Plant;
        let slip = excitation.max_slip.map_or(0.0, |max_slip| rng.random_range(-max_slip..max_slip));
        let [min_level, max_level] = match excitation.elevated_healthy_level {
            _ if is_plant => excitation.plant_healthy_level_range,
            Some(elevated) if rng.random_bool(elevated.probability) => elevated.range,
            _ => excitation.healthy_level_range,
        };
        Self {
            frequency_ratio: 1.0 + slip,
            healthy_level: sample_log_uniform(rng, min_level, max_level),
            timing_jitter: sample_log_uniform(rng, 0.001, 0.012),
            amplitude_jitter: sample_log_uniform(rng, 0.1, 0.6),
            fading: sample_log_uniform(rng, 0.02, excitation.max_fading),
            modulation_depth: if variety == Variety::Heavy {
                rng.random_range(0.0..0.15)
            } else {
                rng.random_range(0.4..1.0)
            },
            width_fraction: match variety {
                Variety::Heavy => rng.random_range(0.15..0.25),
                _ if is_plant || rng.random_bool(0.6) => 0.0,
                _ => rng.random_range(0.0..0.55),
            },
        }
    }
}

impl TransferPath {
    fn sample(
        rng: &mut SimulationRng,
        signature_set: &SignatureSet,
        rate_hz: f64,
        shaft_hz: f64,
        variety: Variety,
    ) -> Self {
        let max_rate_fraction = if variety == Variety::Heavy { 0.22 } else { 0.42 };
        let resonances = (0..3).map(|_| Resonance {
            hz: rate_hz * sample_log_uniform(rng, 0.07, max_rate_fraction),
            quality_factor: sample_log_uniform(rng, 4.0, 20.0),
            noise_gain: sample_log_uniform(rng, 0.2, 1.5),
            impact_gain: sample_log_uniform(rng, 0.4, 1.4),
        });
        let resonances = resonances.collect();
        let interference_tones = (0..rng.random_range(0..5)).map(|_| {
            let (is_fixed_frequency, order) =
                (rng.random_bool(0.5), sample_log_uniform(rng, 12.0, 0.4 * rate_hz / shaft_hz));
            let frequency =
                if is_fixed_frequency { Frequency::Hertz(order * shaft_hz) } else { Frequency::Order(order) };
            (frequency, sample_log_uniform(rng, 0.1, 2.0))
        });
        let interference_tones = interference_tones.collect();
        let lines = signature_set.signatures.iter().map(|signature| {
            signature.get_groups().iter().flat_map(|group| &group.lines).map(|_| sample_log_normal(rng, 0.35)).collect()
        });
        Self { line_gains: lines.collect(), gain: sample_log_uniform(rng, 0.02, 0.1), resonances, interference_tones }
    }
}
