//! Whole simulated machines through a monitor.

use std::time::Duration;

use runout_fleet::{
    Action, Alert, Body, Event, EventKind, Fleet, MachineState, Mechanism, Origin, Record, RulBasis, SensorId,
    Severity, Time, Zone,
};
use runout_model::Model;
use runout_physics::{SignatureSet, extract_features};
use runout_signal::Transforms;
use runout_signal::framing::{ArrivalMode, AssetFramer, FramerContext, FramerOutput};
use runout_simulator::{
    Fault, OperatingPoint, Rig, Scenario, SensorFault, SimulatedAsset, SimulationRng, Variety, create_rng,
};

use crate::{Context, FrameOutput, Monitor};

const HOUR: Duration = Duration::from_secs(3600);

struct MonitorHarness {
    fleet: Fleet,
    signature_set: SignatureSet,
    framer: AssetFramer,
    monitor: Monitor,
    transforms: Transforms,

    frame_outputs: Vec<FrameOutput>,
}

impl MonitorHarness {
    fn new(keys: &str) -> Self {
        let fleet = Fleet::parse(&format!("[machines.m]\n{keys}\n[assets]\na.machine = \"m\"")).unwrap();
        let (signature_set, framer) =
            (SignatureSet::from_machine(&fleet.assets[0].machine), AssetFramer::new(&fleet.assets[0].machine));
        Self {
            fleet,
            signature_set,
            framer,
            monitor: Monitor::default(),
            transforms: Transforms::default(),

            frame_outputs: Vec::new(),
        }
    }

    fn push_records(&mut self, time: Time, bodies: Vec<(SensorId, Body)>) {
        let (asset, mut outputs) = (&self.fleet.assets[0], Vec::new());
        let framer_context = &mut FramerContext { id: 0, asset, outputs: &mut outputs, emit_accepted_records: false };
        for (sensor, body) in bodies {
            self.framer.push_record(
                framer_context,
                Record { asset: 0, sensor, time, body, origin: Origin::default() },
                ArrivalMode::Archive,
            );
        }
        self.framer.finish(framer_context);
        for frame in outputs
            .into_iter()
            .filter_map(|item| if let FramerOutput::Frame(frame) = item { Some(frame) } else { None })
        {
            let features = extract_features(&mut self.transforms, &asset.machine, &self.signature_set, &frame);
            let context = &mut Context {
                asset,
                signatures: &self.signature_set,
                model: &Model::built_in(),
                transforms: &mut self.transforms,
                collect_training_data: false,
            };
            self.frame_outputs.push(FrameOutput {
                spectra: Vec::new(),
                waveforms: Vec::new(),
                ..self.monitor.process_frame(context, frame, features)
            });
        }
    }

    fn list_alerts(&self) -> Vec<&Alert> {
        self.frame_outputs.iter().flat_map(|output| &output.alerts).collect()
    }

    fn list_raised(&self) -> Vec<(&str, Mechanism)> {
        self.list_alerts()
            .into_iter()
            .filter(|alert| alert.action == Action::Raised)
            .map(|alert| (&*alert.component, alert.mechanism))
            .collect()
    }

    fn get_last_health(&self) -> &runout_fleet::HealthRow {
        self.frame_outputs.last().unwrap().health.as_ref().unwrap()
    }
}

/// A fixed-speed plant machine that is captured every hour, and commissions in twelve.
struct SimulatedMachine {
    rig: Rig,
    harness: MonitorHarness,
    rng: SimulationRng,
    hours: u32,
}

impl SimulatedMachine {
    /// The first machine whose description has this text, with more keys after it.
    fn from_description(text: &str, more: &str) -> Self {
        let mut rigs = (0..).map(|seed| Rig::sample(&mut create_rng(seed, 0), Variety::Plant));
        let rig = rigs.find(|rig| rig.machine_toml.contains(text) && rig.machine.rpm_range.is_none()).unwrap();
        Self {
            harness: MonitorHarness::new(&format!("commissioning = \"12h\"\n{}{more}", rig.machine_toml)),
            rig,
            rng: create_rng(1, 1),
            hours: 0,
        }
    }

    fn create_commissioned(text: &str) -> Self {
        let mut machine = Self::from_description(text, "");
        machine.run_hours(14, &[]);
        machine
    }

    fn get_time(&self) -> Time {
        Time(0) + HOUR * self.hours
    }

    fn run_at_speed(
        &mut self,
        hours: u32,
        speed_ratio: f64,
        faults: &[(&str, Mechanism, f64)],
        corrupt: impl Fn(&mut Body),
    ) {
        let fault = |(component, mechanism, severity): &(&str, Mechanism, f64)| {
            let signature = self
                .rig
                .signature_set
                .signatures
                .iter()
                .position(|candidate| *candidate.component == **component && candidate.mechanism == *mechanism);
            Fault { signature_index: signature.unwrap(), severity: *severity }
        };
        let faults: Vec<_> = faults.iter().map(fault).collect();
        for _ in 0..hours {
            let operation = OperatingPoint { hz: speed_ratio * self.rig.nominal_hz, ramp: 0.0, load: 1.0 };
            let mut bodies = self.rig.simulate_capture(&mut self.rng, operation, &faults, self.rig.capture_seconds);
            bodies.iter_mut().for_each(|(_, body)| corrupt(body));
            self.harness.push_records(self.get_time(), bodies);
            self.hours += 1;
        }
    }

    fn run_hours(&mut self, hours: u32, faults: &[(&str, Mechanism, f64)]) {
        self.run_at_speed(hours, 1.0, faults, |_| {});
    }

    fn add_event(&mut self, event: EventKind, until: Option<Time>) {
        self.harness.monitor.schedule.add_event(Event {
            asset: "a".into(),
            time: self.get_time(),
            event,
            component: Some("drive_end".into()),
            mechanism: None,
            until,
        });
    }

    fn get_last_action(&self) -> Action {
        self.harness.list_alerts().last().unwrap().action
    }
}

const OUTER: (&str, Mechanism, f64) = ("drive_end", Mechanism::OuterRace, 1.5);

#[test]
fn each_mechanism_is_named_on_its_component() {
    for (text, component, mechanism) in [
        ("nde", "drive_end", Mechanism::OuterRace),
        ("nde", "free_end", Mechanism::InnerRace),
        ("belts", "drive_end", Mechanism::RollingElement),
        ("rpm", "drive_end", Mechanism::Cage),
        ("rpm", "shaft", Mechanism::Imbalance),
        ("rpm", "shaft", Mechanism::Misalignment),
        ("rpm", "shaft", Mechanism::Looseness),
        ("gears", "mesh", Mechanism::Gear),
        ("belts", "belt", Mechanism::Belt),
        ("vanes", "shaft", Mechanism::VanePass),
        ("current", "motor", Mechanism::Electrical),
        ("temperature", "drive_end", Mechanism::Thermal),
    ] {
        let mut machine = SimulatedMachine::create_commissioned(text);
        machine.run_hours(6, &[(component, mechanism, 2.0)]);
        assert_eq!(machine.harness.list_raised(), [(component, mechanism)], "{}", machine.rig.machine_toml);
    }
}

#[test]
fn concurrent_faults_are_each_named() {
    let mut machine = SimulatedMachine::create_commissioned("gears");
    machine.run_hours(6, &[OUTER, ("mesh", Mechanism::Gear, 2.0), ("shaft", Mechanism::Imbalance, 2.0)]);
    let mut raised = machine.harness.list_raised();
    raised.sort();
    assert_eq!(
        raised,
        [("drive_end", Mechanism::OuterRace), ("mesh", Mechanism::Gear), ("shaft", Mechanism::Imbalance)]
    );
}

#[test]
fn second_fault_is_named_at_an_unlearned_speed() {
    let mut machine = SimulatedMachine::create_commissioned("gears");
    machine.rig.reports_speed = true;
    machine.run_hours(6, &[OUTER]);
    machine.run_at_speed(10, 0.8, &[OUTER], |_| {});
    assert_eq!(machine.harness.list_raised(), [("drive_end", Mechanism::OuterRace)]);
    machine.run_at_speed(6, 0.8, &[OUTER, ("mesh", Mechanism::Gear, 4.0)], |_| {});
    assert_eq!(machine.harness.list_raised()[1..], [("mesh", Mechanism::Gear)]);
}

#[test]
fn fault_present_during_commissioning_stays_open() {
    let mut machine = SimulatedMachine::from_description("rpm", "");
    machine.run_hours(40, &[OUTER]);
    assert_eq!(machine.harness.list_raised(), [("drive_end", Mechanism::OuterRace)]);
    assert!(
        machine.harness.list_alerts()[0].time < Time(0) + 12 * HOUR && machine.get_last_action() != Action::Cleared
    );
}

#[test]
fn growing_fault_escalates_one_episode_and_shortens_rul() {
    let mut machine = SimulatedMachine::create_commissioned("rpm");
    assert_eq!(
        (machine.harness.get_last_health().rul_hours, machine.harness.get_last_health().rul_basis),
        (None, RulBasis::NoFailureInSight)
    );
    let lives = [1.0, 2.0, 4.0, 8.0].map(|severity| {
        machine.run_hours(6, &[("drive_end", Mechanism::InnerRace, severity)]);
        machine.harness.get_last_health().rul_hours.unwrap()
    });
    let alerts = machine.harness.list_alerts();
    assert!(lives[3] < lives[1] && alerts.iter().all(|alert| alert.episode_id == alerts[0].episode_id), "{lives:?}");
    assert_eq!(alerts.last().unwrap().severity, Severity::Critical);
}

#[test]
fn stopped_state_keeps_alert_and_rul_until_recovery() {
    let mut machine = SimulatedMachine::create_commissioned("rpm");
    machine.run_hours(6, &[OUTER]);
    let before = machine.harness.get_last_health().rul_hours;
    machine.run_at_speed(40, 0.0, &[], |_| {});
    assert_eq!(machine.harness.get_last_health().state, MachineState::Stopped);
    assert!((machine.harness.get_last_health().rul_hours.unwrap() / before.unwrap() - 1.0).abs() < 1e-3);
    machine.run_hours(11, &[]);
    assert_ne!(machine.get_last_action(), Action::Cleared);
    machine.run_hours(24, &[]);
    assert_eq!(machine.harness.list_alerts().last().unwrap().reason, "the evidence has gone");
}

#[test]
fn episode_clears_after_a_quiet_week() {
    let mut machine = SimulatedMachine::from_description("rpm", "");
    machine.harness = MonitorHarness::new(&machine.rig.machine_toml);
    machine.run_hours(170, &[]);
    machine.run_hours(6, &[OUTER]);
    machine.run_hours(200, &[]);
    assert_eq!(machine.harness.list_alerts().iter().map(|alert| alert.action).next_back(), Some(Action::Cleared));
    assert_eq!(machine.harness.list_raised().len(), 1);
}

#[test]
fn maintenance_events_change_episodes() {
    let faulty = || {
        let mut machine = SimulatedMachine::create_commissioned("rpm");
        machine.run_hours(6, &[OUTER]);
        machine
    };
    let mut replaced = faulty();
    replaced.add_event(EventKind::Replaced, None);
    replaced.run_hours(1, &[]);
    assert!(
        replaced.get_last_action() == Action::Cleared
            && replaced.harness.get_last_health().commissioning
            && replaced.harness.get_last_health().rul_hours.is_none()
    );

    let mut serviced = faulty();
    serviced.add_event(EventKind::Serviced, None);
    serviced.run_hours(1, &[OUTER]);
    assert!(
        serviced.get_last_action() != Action::Cleared
            && !serviced.harness.get_last_health().commissioning
            && serviced.harness.get_last_health().rul_hours.is_some()
    );

    let mut dismissed = faulty();
    dismissed.add_event(EventKind::FalseAlarm, None);
    dismissed.run_hours(10, &[OUTER]);
    assert_eq!(dismissed.get_last_action(), Action::Cleared);

    let mut shelved = SimulatedMachine::create_commissioned("rpm");
    let until = shelved.get_time() + 10 * HOUR;
    shelved.add_event(EventKind::Shelved, Some(until));
    shelved.run_hours(12, &[OUTER]);
    assert_eq!(shelved.harness.list_alerts()[0].time, until);
}

#[test]
fn speed_stuck_at_zero_does_not_suppress_alerts() {
    let mut machine = SimulatedMachine::create_commissioned("belts");
    machine.run_at_speed(6, 1.0, &[OUTER], |body| {
        if let Body::Block(block) = body {
            block.rpm = Some(0.0);
        }
    });
    assert_eq!(machine.harness.list_raised(), [("drive_end", Mechanism::OuterRace)]);
}

#[test]
fn shelving_does_not_mute_zone_d() {
    let mut machine = SimulatedMachine::from_description("rpm", "zone_limits_mm_s = [1.4, 2.8, 4.5]");
    machine.harness.monitor.schedule.add_event(Event {
        asset: "a".into(),
        time: Time(0),
        event: EventKind::Shelved,
        component: None,
        mechanism: None,
        until: None,
    });
    machine.run_hours(4, &[("shaft", Mechanism::Imbalance, 40.0)]);
    assert_eq!(machine.harness.list_raised(), [("shaft", Mechanism::Imbalance)]);
}

#[test]
fn pinned_period_is_the_baseline() {
    let mut machine =
        SimulatedMachine::from_description("rpm", "baseline = [1970-01-01T10:00:00Z, 1970-01-01T20:00:00Z]");
    machine.run_hours(10, &[("shaft", Mechanism::Imbalance, 3.0)]);
    machine.run_hours(12, &[]);
    machine.run_hours(6, &[("shaft", Mechanism::Imbalance, 3.0)]);
    assert_eq!(machine.harness.list_raised(), [("shaft", Mechanism::Imbalance)]);
}

#[test]
fn zone_d_alerts_during_commissioning() {
    let mut machine = SimulatedMachine::from_description("rpm", "zone_limits_mm_s = [1.4, 2.8, 4.5]");
    machine.run_hours(4, &[("shaft", Mechanism::Imbalance, 40.0)]);
    assert_eq!(
        (machine.harness.list_raised(), machine.harness.get_last_health().zone),
        (vec![("shaft", Mechanism::Imbalance)], Some(Zone::D))
    );
}

#[test]
fn sensor_overload_does_not_suppress_alerts() {
    let mut machine = SimulatedMachine::create_commissioned("rpm");
    let clip = |body: &mut Body| {
        if let Body::Block(block) = body {
            block.samples.iter_mut().for_each(|sample| *sample = sample.clamp(-1.0, 1.0));
        }
    };
    machine.run_at_speed(6, 1.0, &[("drive_end", Mechanism::OuterRace, 12.0)], clip);
    assert_eq!(machine.harness.list_raised(), [("drive_end", Mechanism::OuterRace)]);
}

#[test]
fn short_capture_gives_a_note_and_an_unexplained_alert() {
    let mut machine = SimulatedMachine::from_description("rpm", "");
    machine.rig.capture_seconds = 0.15;
    machine.run_hours(14, &[]);
    machine.run_hours(6, &[("drive_end", Mechanism::OuterRace, 8.0)]);
    assert_eq!(machine.harness.list_raised(), [("drive_end", Mechanism::Unexplained)]);
    assert!(machine.harness.get_last_health().note.as_ref().unwrap().contains("too short"));
}

fn run_simulated_asset(asset: &SimulatedAsset, commissioning: &str) -> MonitorHarness {
    let mut harness = MonitorHarness::new(&format!("commissioning = \"{commissioning}\"\n{}", asset.rig.machine_toml));
    (0..asset.count_captures()).for_each(|capture| {
        harness.push_records(asset.get_capture_time(capture as f64), asset.simulate_capture(capture))
    });
    harness
}

fn generate_healthy_assets(
    seed: u64,
    assets: usize,
    captures: usize,
    interval: Option<Duration>,
    faulty_sensors: f64,
) -> Vec<SimulatedAsset> {
    Scenario {
        seed,
        asset_count: assets,
        variety: Variety::Wide,
        capture_count: captures,
        interval,
        start: Time(0),
        faulty_fraction: 0.0,
        faulty_sensor_fraction: faulty_sensors,
    }
    .generate_assets()
}

#[test]
fn sensor_faults_raise_only_sensor_alerts() {
    let assets = generate_healthy_assets(3, 20, 70, Some(HOUR), 1.0);
    for fault in <SensorFault as runout_fleet::StringEnum>::VARIANTS {
        let has = |asset: &&SimulatedAsset| {
            asset.sensor_fault.is_some_and(|(own, _)| own == *fault) && asset.rig.machine.sensors.len() > 1
        };
        assert_eq!(
            run_simulated_asset(assets.iter().find(has).unwrap(), "14h").list_raised(),
            [("de", Mechanism::Sensor)],
            "{fault}"
        );
    }
}

/// False machine alerts and asset-years of healthy machines of every kind, with hourly captures, speed and load
/// changes, stops, and a faulty sensor on one in five.
fn count_false_alerts(machine_count: u64) -> (usize, f64) {
    const CAPTURE_COUNT: usize = 900;
    let count_alerts = |seed: u64| {
        let asset =
            &generate_healthy_assets(1000 + seed, 1, CAPTURE_COUNT, Some(HOUR), f64::from(seed.is_multiple_of(5)))[0];
        run_simulated_asset(asset, "7d")
            .list_raised()
            .iter()
            .filter(|(_, mechanism)| *mechanism != Mechanism::Sensor)
            .count()
    };
    ((0..machine_count).map(count_alerts).sum(), machine_count as f64 * CAPTURE_COUNT as f64 / 8766.0)
}

/// At a rate of 0.1 per asset-year, two or more alerts in one asset-year have a probability of 0.5%.
#[test]
fn false_alerts_in_one_asset_year_are_within_the_rate() {
    let (alert_count, asset_years) = count_false_alerts(10);
    assert!(alert_count <= 1 && asset_years > 1.0, "{alert_count} in {asset_years} asset-years");
}

#[test]
#[ignore = "takes minutes"]
fn false_alert_rate_is_at_most_a_tenth_per_asset_year() {
    let (alert_count, asset_years) = count_false_alerts(200);
    println!("{alert_count} false alerts in {asset_years:.1} asset-years");
    assert!(alert_count as f64 / asset_years <= 0.1);
}

#[test]
fn clock_step_changes_neither_commissioning_nor_rul() {
    // The first capture is stamped this many hours before the others.
    let [expected, stepped @ ..] = [1, 24 * 200, 24 * 365 * 55].map(|step_hours| {
        let mut machine = SimulatedMachine::from_description("rpm", "");
        machine.run_hours(1, &[]);
        machine.hours = step_hours;
        machine.run_hours(20, &[]);
        machine.run_hours(6, &[OUTER]);
        let rows = machine.harness.frame_outputs.iter().flat_map(|output| &output.health);
        (rows.filter(|row| row.commissioning).count(), machine.harness.get_last_health().rul_hours.unwrap())
    });
    for (commissioning_count, rul_hours) in stepped {
        assert!(commissioning_count.abs_diff(expected.0) <= 1 && (rul_hours / expected.1 - 1.0).abs() < 0.2);
    }
}

#[test]
fn replacement_dated_before_monitoring_does_not_raise_the_age() {
    let mut machine = SimulatedMachine::from_description("rpm", "");
    machine.hours = 24 * 365 * 55;
    machine.run_hours(5, &[]);
    let event = Event {
        asset: "a".into(),
        time: Time(0),
        event: EventKind::Replaced,
        component: None,
        mechanism: None,
        until: None,
    };
    machine.harness.monitor.schedule.add_event(event);
    machine.run_hours(1, &[]);
    assert_eq!(machine.harness.monitor.rul.life.age_hours, 5.0);
}
