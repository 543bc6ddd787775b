//! The quarantine of a panicking stage, and the feedback loop.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use runout_fleet::{Alert, AssetId, Event, EventKind, Fleet, HealthRow, JournalAction, Origin, Record, Time};
use runout_model::Model;
use runout_monitor::{Command, Context, Feedback, FrameOutput, Monitor, Stage};
use runout_physics::{SignatureSet, extract_features};
use runout_signal::Transforms;
use runout_signal::framing::{ArrivalMode, AssetFramer, FramerContext, FramerOutput};
use runout_simulator::{Scenario, Variety};

use super::operator::Operator;
use super::stage::Header;
use super::{Sampling, StageMessage, StageOperator, WorkerContext};
use crate::analysis::LocalPipeline;
use crate::checkpoint::{AssetState, decode_asset_state, encode_asset_state};
use crate::message::{AssetRequest, Input, Output};

const START_TIME: Time = Time(1_735_689_600_000_000);

/// Panics on a frame whose input is `true`.
#[derive(Clone, Default)]
struct PanickingStage;

impl Stage for PanickingStage {
    const NAME: &str = "panicking";
    type Input = bool;
    type Output = ();

    fn select_state(_: &mut Monitor) -> &mut Self {
        Box::leak(Box::new(Self))
    }

    fn process_frame(&mut self, _: &mut Context, should_panic: bool, _: Feedback) {
        assert!(!should_panic, "injected failure");
    }

    fn apply_command(&mut self, _: &Context, _: &Command, _: &mut Vec<Alert>) {}
}

fn process_message(operator: &mut StageOperator<PanickingStage>, message: StageMessage<bool>) -> Vec<StageMessage<()>> {
    let mut outputs = Vec::new();
    operator.process_message(message, &mut outputs);
    outputs
}

fn create_frame(id: AssetId, seconds: f64, should_panic: bool) -> StageMessage<bool> {
    let (time, model, feedback) = (START_TIME.add_seconds(seconds), Model::built_in(), Feedback::default());
    StageMessage::Frame(Header { id, time, model, feedback, collect_training_data: false }, should_panic)
}

fn is_frame_processed(operator: &mut StageOperator<PanickingStage>, id: AssetId, seconds: f64) -> bool {
    match &process_message(operator, create_frame(id, seconds, false))[..] {
        [] => false,
        [StageMessage::Frame(header, ())] if header.id == id => true,
        outputs => panic!("expected the frame or nothing, got {} other messages", outputs.len()),
    }
}

#[test]
fn panic_quarantines_one_asset_for_an_hour_across_a_restore() {
    let text = "[machines.m]\nsensors.de.kind = \"acceleration\"\n[assets]\na.machine = \"m\"\nb.machine = \"m\"";
    let fleet = Arc::new(Fleet::parse(text).unwrap());
    let context = Rc::new(WorkerContext::new(fleet.clone(), Arc::default(), Sampling::None, None, false));
    let mut operator = StageOperator::<PanickingStage>::new(context.clone());

    let outputs = process_message(&mut operator, create_frame(0, 0.0, true));
    let [StageMessage::Output(Output::Reject(reject)), StageMessage::Command(header, command, _)] = &outputs[..] else {
        panic!("expected a reject and a command, got {} messages", outputs.len());
    };
    assert_eq!((reject.asset.as_deref(), &*reject.source, header.id), (Some("a"), "panicking", 0));
    assert!(reject.reason.contains("injected failure"), "{}", reject.reason);
    assert!(matches!(**command, Command::ReportFailure { time } if time == START_TIME));
    assert!(process_message(&mut operator, create_frame(0, 1.0, true)).is_empty());
    assert_eq!(context.handle.metrics.quarantined_assets.get(), 1);

    let machine = &fleet.get_asset(0).machine;
    let state = AssetState {
        machine_fingerprint: machine.compute_fingerprint(),
        sensors: machine.sensors.iter().map(|sensor| (sensor.name.clone(), sensor.kind)).collect(),
        framer: AssetFramer::new(machine),
        monitor: Default::default(),
        quarantines: Default::default(),
    };
    let snapshot = process_message(&mut operator, StageMessage::Snapshot(0, "a".into(), Box::new(state))).pop();
    let Some(StageMessage::Snapshot(_, asset, state)) = snapshot else { panic!("expected a snapshot") };
    let state = decode_asset_state(&encode_asset_state(asset, *state)).unwrap();
    let mut restored_operator = StageOperator::<PanickingStage>::new(context);
    process_message(&mut restored_operator, StageMessage::Restore(0, Box::new(state)));

    for operator in [&mut operator, &mut restored_operator] {
        assert!(is_frame_processed(operator, 1, 1.0));
        assert!(!is_frame_processed(operator, 0, 3599.0));
        assert!(is_frame_processed(operator, 0, 3600.0));
    }
}

/// The reference: one asset's frames, each through every stage before the next.
fn run_monitor(fleet: &Fleet, id: AssetId, records: &[Record], event: &Event) -> Vec<FrameOutput> {
    let (asset, model, mut framer_outputs) = (fleet.get_asset(id), Model::built_in(), Vec::new());
    let (mut framer, signatures) = (AssetFramer::new(&asset.machine), SignatureSet::from_machine(&asset.machine));
    let context = &mut FramerContext { id, asset, outputs: &mut framer_outputs, emit_accepted_records: false };
    for record in records {
        framer.push_record(context, record.clone(), ArrivalMode::Archive);
    }
    framer.finish(context);

    let (mut monitor, mut transforms, mut outputs) = (Monitor::default(), Transforms::default(), Vec::new());
    monitor.schedule.add_event(event.clone());
    for output in framer_outputs {
        let FramerOutput::Frame(frame) = output else { continue };
        let features = extract_features(&mut transforms, &asset.machine, &signatures, &frame);
        let transforms = &mut transforms;
        let mut context =
            Context { asset, signatures: &signatures, model: &model, transforms, collect_training_data: true };
        outputs.push(monitor.process_frame(&mut context, frame, features));
    }
    outputs
}

fn collect_rows(outputs: impl IntoIterator<Item = FrameOutput>) -> (Vec<HealthRow>, Vec<Alert>) {
    let (mut health, mut alerts) = (Vec::new(), Vec::new());
    for output in outputs {
        health.extend(output.health);
        alerts.extend(output.alerts);
    }
    (health, alerts)
}

#[test]
fn single_batch_equals_sequential_monitor() {
    let scenario = Scenario {
        seed: 11,
        asset_count: 5,
        variety: Variety::Plant,
        capture_count: 60,
        interval: Some(Duration::from_secs(3600)),
        start: START_TIME,
        faulty_fraction: 0.6,
        faulty_sensor_fraction: 0.2,
    };
    let mut assets = scenario.generate_assets();
    assets.iter_mut().for_each(|asset| asset.rig.capture_seconds = 1.28);
    let fleet = Arc::new(Fleet::parse(&scenario.format_fleet_file(&assets)).unwrap());
    let (mut pipeline, mut all_alerts) = (LocalPipeline::new(&fleet, &Arc::default(), Model::built_in()), Vec::new());
    for asset in &assets {
        let (id, mut records) = (fleet.find_asset_id(&asset.name).unwrap(), Vec::new());
        for index in 0..scenario.capture_count {
            let time = asset.get_capture_time(index as f64);
            let to_record = |(sensor, body)| Record { asset: id, sensor, time, body, origin: Origin::default() };
            records.extend(asset.simulate_capture(index).into_iter().map(to_record));
        }
        records.sort_by_key(|record| (record.time, record.sensor));
        let (time, event) = (asset.get_capture_time(56.5), EventKind::Replaced);
        let event = Event { asset: asset.name.clone(), time, event, component: None, mechanism: None, until: None };
        let (expected_health, expected_alerts) = collect_rows(run_monitor(&fleet, id, &records, &event));

        let mut inputs = vec![Input::submit_action(id, JournalAction::Event(event))];
        inputs.extend(records.into_iter().map(Input::Record));
        inputs.push(Input::Asset(id, Box::new(AssetRequest::Finish)));
        let outputs = pipeline.process_inputs(&mut inputs).into_iter();
        let (health, alerts) = collect_rows(
            outputs.filter_map(|output| if let Output::Frame(frame) = output { Some(*frame) } else { None }),
        );
        assert_eq!((health.len(), expected_health.len()), (scenario.capture_count, scenario.capture_count));
        health.iter().zip(&expected_health).for_each(|(actual, expected)| assert_eq!(actual, expected));
        assert_eq!(alerts, expected_alerts);
        all_alerts.extend(alerts);
    }
    assert!(all_alerts.iter().any(|alert| alert.reason.contains("replaced")), "{all_alerts:?}");
}
