//! Generates labelled examples with the simulator, through the same feature extraction and monitor as inference.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rand::RngExt;
use rayon::prelude::*;
use runout_fleet::{Asset, Body, Criticality, Machine, Time};
use runout_model::network::{Dense, SHAPES};
use runout_model::{Example, Model};
use runout_monitor::{Context, Monitor};
use runout_physics::extract_features;
use runout_signal::{Capture, Frame, Reading, Transforms};
use runout_simulator::{Fault, Rig, SimulationRng, Variety, create_rng, sample_log_uniform};

use crate::ProgressCallback;

const COMMISSIONING_FRAMES: u32 = 12;
const FAULT_FRAMES: u32 = 30;
/// The fraction of machines whose faults occur before a baseline is learned.
const UNCOMMISSIONED_FRACTION: f64 = 0.4;
const HOUR: Duration = Duration::from_secs(3600);

fn simulate_frame(rig: &Rig, rng: &mut SimulationRng, time: Time, faults: &[Fault]) -> Frame {
    let mut frame = Frame {
        asset: 0,
        time,
        captures: Vec::new(),
        readings: vec![None; rig.machine.sensors.len()],
        speeds: Vec::new(),
        is_remnant: false,
        index_in_recording: 0,
    };
    let operating_point = rig.sample_operating_point(rng);
    for (sensor, body) in rig.simulate_capture(rng, operating_point, faults, rig.capture_seconds) {
        match body {
            Body::Reading(value) => frame.readings[usize::from(sensor)] = Some(Reading { time, value, is_new: true }),
            Body::Block(block) => {
                frame.speeds = block.rpm.map(|rpm| (time, rpm)).into_iter().collect();
                frame.captures.push(Capture { sensor, start: time, rate_hz: block.rate_hz, samples: block.samples });
            }
        }
    }
    frame
}

/// Up to two faults, many of them below the threshold of the physical score.
fn sample_faults(rig: &Rig, rng: &mut SimulationRng, is_commissioned: bool) -> Vec<Fault> {
    let sample_fault = |rng: &mut SimulationRng| loop {
        let signature_index = rng.random_range(0..rig.signature_set.signatures.len());
        if rig.signature_set.signatures[signature_index].mechanism.is_bearing() {
            return Fault { signature_index, severity: sample_log_uniform(rng, 0.1, 8.0) };
        } else if is_commissioned || rng.random_bool(0.2) {
            return Fault { signature_index, severity: sample_log_uniform(rng, 0.5, 10.0) };
        }
    };
    (0..[0, 1, 1, 1, 2, 2][rng.random_range(0..6)]).map(|_| sample_fault(rng)).collect()
}

fn simulate_machine(
    transforms: &mut Transforms,
    model: &Model,
    seed: u64,
    index: u64,
    variety: Variety,
) -> Vec<Example> {
    let rng = &mut create_rng(seed, (2 << 32) + index);
    let (rig, is_commissioned) = (Rig::sample(rng, variety), !rng.random_bool(UNCOMMISSIONED_FRACTION));
    let commissioning = HOUR * if is_commissioned { COMMISSIONING_FRAMES - 1 } else { 1000 };
    let machine = Arc::new(Machine { commissioning, ..(*rig.machine).clone() });
    let asset = Asset {
        name: format!("simulated-{index}").into(),
        machine,
        site: None,
        criticality: Criticality::Medium,
        external_id: None,
        device: None,
    };
    let (mut monitor, mut examples, healthy_frame_count) =
        (Monitor::default(), Vec::new(), if is_commissioned { COMMISSIONING_FRAMES } else { 0 });
    for frame_index in 0..healthy_frame_count + FAULT_FRAMES {
        let faults =
            if frame_index < healthy_frame_count { Vec::new() } else { sample_faults(&rig, rng, is_commissioned) };
        // The last frame of commissioning is moved 1 s earlier, into the commissioning period.
        let frame = simulate_frame(
            &rig,
            rng,
            Time(0) + HOUR * frame_index
                - Duration::from_secs(u64::from(frame_index > 0 && frame_index < healthy_frame_count)),
            &faults,
        );
        let features = extract_features(transforms, &asset.machine, &rig.signature_set, &frame);
        let time = frame.time;
        let output = monitor.process_frame(
            &mut Context {
                asset: &asset,
                signatures: &rig.signature_set,
                model,
                transforms,
                collect_training_data: true,
            },
            frame,
            features,
        );
        let inputs = output.encoder_inputs.into_iter().filter(|input| {
            (frame_index >= healthy_frame_count || frame_index % 4 == 0) && input.signatures.iter().any(Option::is_some)
        });
        examples.extend(inputs.map(|input| {
            let faults = input
                .signatures
                .map(|signature| Some(faults.iter().any(|fault| Some(fault.signature_index) == signature)));
            Example { asset: asset.name.clone(), time, view: input.view, faults }
        }));
    }
    examples
}

/// Labelled examples of `machine_count` machines, ordered by machine. It uses the current rayon pool.
pub fn simulate_examples(
    seed: u64,
    machine_count: usize,
    variety: Variety,
    progress: ProgressCallback,
) -> Vec<Example> {
    // Views are independent of the weights.
    let zero_model = Model::new(
        SHAPES.map(|(inputs, outputs)| Dense { weights: vec![0.0; inputs * outputs], bias: vec![0.0; *outputs] }),
        Default::default(),
    );
    let started_count = AtomicU64::new(0);
    let examples_by_machine =
        (0..machine_count as u64).into_par_iter().map_init(Transforms::default, |transforms, index| {
            progress("simulating machines", started_count.fetch_add(1, Ordering::Relaxed) + 1, machine_count as u64);
            simulate_machine(transforms, &zero_model, seed, index, variety)
        });
    examples_by_machine.flatten_iter().collect()
}
