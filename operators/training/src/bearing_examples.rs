//! Generates the bearing network's examples with the simulator, through the same features and tracker as inference.

use std::sync::atomic::{AtomicU64, Ordering};

use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use runout_factors::{
    Candidate, Explanation, Kind, LINE_COUNT, MODEL_DEVIATION, NOISE_DEVIATION, SLIP_COUNT, Tracker, VIEW_WIDTH,
    get_slip_factor,
};
use runout_fleet::{Fleet, Time};
use runout_physics::{SignatureSet, extract_features};
use runout_signal::{Capture, Frame, Transforms};
use runout_simulator::{BearingGeometry, BearingMachine, SimulationRng, create_rng, sample_log_uniform};

use crate::ProgressCallback;

/// The maximum number of candidates in an example: four described families and two free combs.
pub const SLOT_COUNT: usize = 6;
pub const VIEW_SIZE: usize = SLIP_COUNT * VIEW_WIDTH;
/// A view's value is stored as the byte round(`BYTE_SCALE` × (value + `BYTE_OFFSET`)), which covers -3 to 7.6.
pub const BYTE_SCALE: f32 = 24.0;
pub const BYTE_OFFSET: f32 = 3.0;
/// The sample count that limits the number of captures of one machine after commissioning.
const MAX_SAMPLE_COUNT: usize = 140_000;
const WRONG_GEOMETRY_PROBABILITY: f64 = 0.04;
const BASELINE_PROBABILITY: f64 = 0.3;
/// The probability that an example is repeated without the bearing's geometry.
const NO_GEOMETRY_PROBABILITY: f64 = 0.4;
/// The relative errors within which a stated order describes a defect, and a free comb matches one of its lines.
const DESCRIBED_ORDER_TOLERANCE: f64 = 0.02;
const FREE_ORDER_TOLERANCE: f64 = 0.01;
/// The relative order error and the significance, in standard deviations, of harmonics that contradict a healthy label.
const CONFLICT_ORDER_TOLERANCE: f64 = 0.006;
const CONFLICT_DEVIATIONS: f32 = 3.0;

/// The target of one candidate.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub kind: Kind,
    /// 0 if the candidate matches no defect.
    pub severity: f32,
    /// The log likelihood ratio of the candidate's fit.
    pub log_ratio: f32,
}

/// All candidates of one inference.
pub struct BearingExample {
    /// `VIEW_SIZE` bytes per target.
    pub views: Vec<u8>,
    pub targets: Vec<Target>,
    /// The machine has no defect.
    pub is_healthy: bool,
    pub has_geometry: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SpeedSource {
    Report,
    Nameplate,
    Range,
}

/// The simulator's state at one inference. Arrays are indexed by `Kind`.
struct GroundTruth {
    true_orders: [f64; 4],
    stated_orders: Option<[f64; 4]>,
    severities: [f64; 4],
    /// The estimated shaft speed over the true one.
    speed_ratio: f64,
}

impl BearingExample {
    pub fn decode_views(&self) -> Vec<f32> {
        self.views.iter().map(|byte| f32::from(*byte) / BYTE_SCALE - BYTE_OFFSET).collect()
    }
}

impl GroundTruth {
    fn is_described(&self, defect: usize) -> bool {
        self.stated_orders
            .is_some_and(|orders| (orders[defect] / self.true_orders[defect] - 1.0).abs() < DESCRIBED_ORDER_TOLERANCE)
    }

    /// A free comb matches the first two harmonics of an undescribed defect, and an inner race's first sidebands.
    fn get_severity(&self, candidate: &Candidate) -> f64 {
        if candidate.kind != Kind::Free {
            let defect = candidate.kind as usize;
            return if self.is_described(defect) { self.severities[defect] } else { 0.0 };
        }
        let order = f64::from(candidate.order) * self.speed_ratio;
        let is_match = |defect: usize| {
            let sides: &[f64] = if defect == Kind::InnerRace as usize { &[-1.0, 0.0, 1.0] } else { &[0.0] };
            let harmonics = [self.true_orders[defect], 2.0 * self.true_orders[defect]];
            harmonics
                .iter()
                .any(|harmonic| sides.iter().any(|side| (order / (harmonic + side) - 1.0).abs() < FREE_ORDER_TOLERANCE))
        };
        let defects = (0..Kind::Cage as usize).filter(|defect| !self.is_described(*defect) && is_match(*defect));
        defects.map(|defect| self.severities[defect]).fold(0.0, f64::max)
    }

    /// Whether harmonics 3 and 4 are significant at the bearing's true order. A healthy bearing has no such lines.
    fn has_defect_harmonics(&self, explanation: &Explanation, capture_count: u32) -> bool {
        let Explanation { candidate, fit, view, .. } = explanation;
        if matches!(candidate.kind, Kind::Cage | Kind::Free) {
            return false;
        }
        let get_log_ratio = |slip_index: usize| fit.log_ratios[slip_index].into_iter().fold(f32::MIN, f32::max);
        let slip_index = (0..SLIP_COUNT).max_by(|a, b| get_log_ratio(*a).total_cmp(&get_log_ratio(*b))).unwrap_or(0);
        let order = f64::from(candidate.order * get_slip_factor(slip_index)) * self.speed_ratio;
        // The best band's columns start at `LINE_COUNT`. They hold half levels, so the sum of two is the mean level.
        let mean_level: f32 = view[slip_index * VIEW_WIDTH + LINE_COUNT..][2..4].iter().sum();
        let deviation = (NOISE_DEVIATION.powi(2) / capture_count as f32 + MODEL_DEVIATION.powi(2)).sqrt();
        (order / self.true_orders[candidate.kind as usize] - 1.0).abs() < CONFLICT_ORDER_TOLERANCE
            && mean_level > CONFLICT_DEVIATIONS * deviation
    }

    /// Returns `None` if the evidence contradicts a negative label.
    fn create_example(&self, explanations: &[Explanation], capture_count: u32) -> Option<BearingExample> {
        let (mut views, mut targets) = (Vec::with_capacity(explanations.len() * VIEW_SIZE), Vec::new());
        for explanation in explanations {
            let severity = self.get_severity(&explanation.candidate) as f32;
            if severity == 0.0 && self.has_defect_harmonics(explanation, capture_count) {
                return None;
            }
            views.extend(explanation.view.iter().map(|value| ((value + BYTE_OFFSET) * BYTE_SCALE + 0.5) as u8));
            targets.push(Target { kind: explanation.candidate.kind, severity, log_ratio: explanation.fit.log_ratio });
        }
        let is_healthy = self.severities.iter().all(|severity| *severity == 0.0);
        Some(BearingExample { views, targets, is_healthy, has_geometry: self.stated_orders.is_some() })
    }
}

/// A fleet of one asset. `speed_toml` is its `rpm` or `rpm_range` entry.
fn create_fleet(speed_toml: &str, [bpfo, bpfi, double_bsf, ftf]: [f64; 4]) -> Fleet {
    let bsf = double_bsf / 2.0;
    let text = format!(
        "[machines.m]\n{speed_toml}\n\
         sensors.de = {{ kind = \"acceleration\", unit = \"g\", near = \"drive_end\" }}\n\
         bearings.drive_end = {{ orders = {{ bpfo = {bpfo:.6}, bpfi = {bpfi:.6}, bsf = {bsf:.6}, ftf = {ftf:.6} }} }}\n\
         [assets]\na.machine = \"m\""
    );
    Fleet::parse(&text).expect("the simulator generates a valid fleet file")
}

fn create_frame(samples: Vec<f32>, rate_hz: f64, reported_rpm: Option<f64>) -> Frame {
    Frame {
        asset: 0,
        time: Time(0),
        captures: vec![Capture { sensor: 0, start: Time(0), rate_hz, samples }],
        readings: vec![None],
        speeds: reported_rpm.map(|rpm| (Time(0), rpm)).into_iter().collect(),
        is_remnant: false,
        index_in_recording: 0,
    }
}

/// Simulates an optional commissioning and then the captures with defects. Examples are taken at the end of
/// commissioning, and at the first and last capture after it.
fn simulate_machine(transforms: &mut Transforms, rng: &mut SimulationRng) -> Vec<BearingExample> {
    let mut simulator = BearingMachine::sample(rng);
    let (speed_source, speed_error): (_, f64) = match rng.random_range(0..100_u32) {
        0..50 => (SpeedSource::Report, rng.sample::<f64, _>(StandardNormal) * sample_log_uniform(rng, 3e-4, 5e-3)),
        50..82 => (SpeedSource::Nameplate, rng.random_range(-0.03..0.055)),
        _ => (SpeedSource::Range, 0.0),
    };
    let speed_deviation =
        sample_log_uniform(rng, 2e-4, if speed_source == SpeedSource::Nameplate { 0.004 } else { 0.02 });
    let stated_rpm = 60.0 * simulator.shaft_hz * (1.0 + speed_error);
    let speed_toml = if speed_source == SpeedSource::Range {
        let (low, high) = (rng.random_range(0.6..0.95_f64), rng.random_range(1.05..1.4_f64));
        format!("rpm_range = [{:.3}, {:.3}]", low * stated_rpm, high * stated_rpm)
    } else {
        format!("rpm = {stated_rpm:.3}")
    };
    let geometry =
        if rng.random_bool(WRONG_GEOMETRY_PROBABILITY) { BearingGeometry::sample(rng) } else { simulator.geometry };
    let machine = create_fleet(&speed_toml, geometry.orders).assets[0].machine.clone();
    let signature_set = SignatureSet::from_machine(&machine);
    let site = signature_set.find_bearing_site(0).expect("the sensor is near the bearing");

    let max_capture_count = (MAX_SAMPLE_COUNT / simulator.sample_count).clamp(3, 12) as i32;
    let capture_count = sample_log_uniform(rng, 1.0, f64::from(max_capture_count + 1)) as i32;
    let baseline_count = if rng.random_bool(BASELINE_PROBABILITY) { max_capture_count.min(8) } else { 0 };
    let (mut tracker, mut examples) = (Tracker::default(), Vec::new());
    for index in -baseline_count..capture_count {
        if index == 0 && tracker.accumulator.capture_count > 0 {
            tracker.baseline = Some(std::mem::take(&mut tracker.accumulator).levels);
            simulator.vary_healthy_sources(rng);
        }
        let speed_factor = 1.0 + speed_deviation * rng.sample::<f64, _>(StandardNormal);
        let (shaft_hz, has_defects) = (simulator.shaft_hz * speed_factor, index >= 0);
        let has_ramp = speed_source == SpeedSource::Range && rng.random_bool(0.5);
        let ramp: f64 = if has_ramp { rng.random_range(-0.07..0.07) } else { 0.0 };
        let frame = create_frame(
            simulator.simulate_capture(rng, has_defects, shaft_hz, ramp),
            simulator.rate_hz,
            (speed_source == SpeedSource::Report).then_some(stated_rpm * speed_factor),
        );
        let features = extract_features(transforms, &machine, &signature_set, &frame);
        let Some(spectra) = features.sensors.first().and_then(|sensor| sensor.order_spectra.as_ref()) else { continue };
        tracker.add_capture(spectra);
        if !(index == -1 || index == capture_count - 1 || (index == 0 && capture_count > 2)) {
            continue;
        }
        let variant_count = 1 + usize::from(rng.random_bool(NO_GEOMETRY_PROBABILITY));
        for stated_orders in [Some(geometry.orders), None].into_iter().take(variant_count) {
            let candidates: &[Candidate] = if stated_orders.is_some() { &site.candidates } else { &[] };
            tracker.update_speed(candidates, &spectra.prior);
            let truth = GroundTruth {
                true_orders: simulator.true_orders,
                stated_orders,
                severities: if has_defects { simulator.severities } else { [0.0; 4] },
                speed_ratio: tracker.get_shaft_hz(&spectra.prior) / shaft_hz,
            };
            let explanations = tracker.explain_evidence(candidates, &spectra.prior, &site.periodic_orders);
            examples.extend(truth.create_example(&explanations, tracker.accumulator.capture_count));
        }
    }
    examples
}

/// The examples of each of `machine_count` machines. It uses the current rayon pool.
pub fn simulate_bearing_examples(
    seed: u64,
    machine_count: usize,
    progress: ProgressCallback,
) -> Vec<Vec<BearingExample>> {
    let started_count = AtomicU64::new(0);
    // Short tasks balance the threads, because the cost per machine varies widely.
    let indices = (0..machine_count).into_par_iter().with_max_len(64);
    let examples_by_machine = indices.map_init(Transforms::default, |transforms, index| {
        progress("simulating bearings", started_count.fetch_add(1, Ordering::Relaxed) + 1, machine_count as u64);
        simulate_machine(transforms, &mut create_rng(seed, (16 << 32) + index as u64))
    });
    examples_by_machine.collect()
}
