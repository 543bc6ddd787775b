//! The `baseline` stage: a frame's run state, its sensor faults, and its scores against the baselines.

use runout_fleet::{Machine, MachineState, SensorId, SensorKind, Time};
use runout_physics::{FrameFeatures, Pattern, SensorFeatures, extract_features};
use runout_signal::{Frame, to_decibels};

use crate::parameters::BaselineReport;
use crate::run_state::{self, RUNNING_DB, STOPPED_DB};
use crate::scoring::{FrameContext, RMS_INDEX, SensorScores};
use crate::sensor_faults::detect_capture_fault;
use crate::{
    Context, Evidence, ReadingBaselines, ResetScope, SensorBaselines, SensorCheck, SensorFault, SensorLiveness,
};

/// After this many consecutive frames far above an unfinished baseline, that baseline was learned at standstill.
const START_FRAME_COUNT: u32 = 3;

#[derive(Clone, Debug, Default)]
pub struct SensorState {
    pub liveness: SensorLiveness,
    pub baselines: SensorBaselines,
    /// Consecutive frames whose level was far above an unfinished baseline.
    pub high_level_frame_count: u32,
}

#[derive(Clone, Debug, Default)]
pub struct BaselineStage {
    /// Indexed by sensor.
    pub sensors: Vec<SensorState>,
    pub readings: ReadingBaselines,
    pub liveness: SensorLiveness,
    pub first_frame_time: Option<Time>,
    pub run_state: Option<MachineState>,
    /// The first running load, which load ratios refer to.
    pub reference_load: Option<f64>,
    /// When the learned parameters were last reported, and whether that was during commissioning.
    pub last_report: Option<(Time, bool)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FrameScores {
    /// For each usable capture: its index in the frame's features, and its scores.
    pub captures: Vec<(usize, SensorScores)>,
    /// The indicator with the highest score, and the highest ratio of an indicator to its baseline.
    pub indicator: Option<(SensorId, Evidence, Option<f32>)>,
    /// Each with its signature's index.
    pub temperatures: Vec<(usize, SensorId, Evidence)>,
}

#[derive(Clone, Debug)]
pub struct ScoredFrame {
    pub frame: Frame,
    pub features: FrameFeatures,
    pub state: MachineState,
    /// The machine is running, and the frame is no remnant.
    pub is_scored: bool,
    pub sensor_checks: Vec<SensorCheck>,
    /// The load over the reference load.
    pub load_ratio: f64,
    pub(crate) is_commissioning: bool,
    pub(crate) has_missed_pinned_period: bool,
    pub(crate) scores: FrameScores,
    pub(crate) report: Option<BaselineReport>,
}

impl ScoredFrame {
    pub fn list_usable_captures(&self) -> impl Iterator<Item = &SensorFeatures> + Clone {
        self.scores.captures.iter().map(|(index, _)| &self.features.sensors[*index])
    }

    /// False if no later stage can find a machine fault in this frame.
    pub fn may_show_fault(&self) -> bool {
        let temperatures = self.scores.temperatures.iter().map(|(.., evidence)| evidence);
        let mut readings = temperatures.chain(self.scores.indicator.iter().map(|(_, evidence, _)| evidence));
        !self.scores.captures.is_empty() || readings.any(|evidence| evidence.score >= 1.0)
    }
}

impl BaselineStage {
    pub fn process_frame(
        &mut self,
        context: &mut Context,
        frame: Frame,
        mut features: FrameFeatures,
        is_fault_suspected: bool,
    ) -> ScoredFrame {
        let machine = &*context.asset.machine;
        self.sensors.resize_with(machine.sensors.len(), SensorState::default);
        let is_speed_stuck = self.is_speed_stuck_at_zero(machine, &features);
        if is_speed_stuck || self.is_speed_stale(machine, &frame) {
            let without_speed = Frame { speeds: Vec::new(), ..frame.clone() };
            features = extract_features(context.transforms, machine, context.signatures, &without_speed);
        }
        let (state, mut sensor_checks) = self.check_captures(machine, &frame, &features);
        let is_usable = |index: &usize| {
            let id = features.sensors[*index].sensor;
            sensor_checks
                .iter()
                .any(|(sensor, fault)| *sensor == id && fault.is_none_or(SensorFault::is_capture_usable))
        };
        let usable_indices: Vec<_> = (0..features.sensors.len()).filter(is_usable).collect();
        self.check_other_sensors(machine, &frame, &features, !usable_indices.is_empty(), &mut sensor_checks);
        for (id, _) in machine.filter_sensors(|kind| is_speed_stuck && kind == SensorKind::Speed) {
            sensor_checks.retain(|(other, _)| *other != id);
            sensor_checks.push((id, Some(SensorFault::ZeroSpeed)));
        }

        let is_running = state == MachineState::Running;
        let load_ratio = if is_running { self.compute_load_ratio(machine, &frame) } else { 1.0 };
        let is_scored = is_running && !frame.is_remnant;
        let scores = match is_scored {
            true => self.score_frame(context, &frame, &features, &usable_indices, is_fault_suspected),
            false => FrameScores::default(),
        };
        let is_commissioning = self.is_commissioning(machine);
        let has_missed_pinned_period =
            self.sensors.iter().any(|sensor| sensor.baselines.levels.has_missed_pinned_period(machine, frame.time));
        let report = self.report_if_due(context, frame.time, is_commissioning);
        ScoredFrame {
            frame,
            features,
            state,
            is_scored,
            sensor_checks,
            load_ratio,
            is_commissioning,
            has_missed_pinned_period,
            scores,
            report,
        }
    }

    pub fn reset(&mut self, machine: &Machine, scope: &ResetScope) {
        self.sensors.resize_with(machine.sensors.len(), SensorState::default);
        match scope {
            ResetScope::Sensor(id) => {
                self.sensors[usize::from(*id)] = SensorState::default();
                self.readings.reset_temperatures(machine, |sensor| sensor.name == machine.get_sensor(*id).name);
            }
            ResetScope::Component { name, includes_levels } => {
                for SensorState { baselines, .. } in &mut self.sensors {
                    baselines.components.retain(|component, _| name.as_ref().is_some_and(|name| name != component));
                    if *includes_levels {
                        baselines.levels = Default::default();
                    }
                }
                self.readings.reset_temperatures(machine, |sensor| name.is_none() || sensor.near == *name);
                if *includes_levels {
                    self.readings.indicators = Default::default();
                }
            }
        }
    }

    /// Excludes the `seconds` after the newest frame from commissioning periods and from the sensors' intervals.
    pub fn skip_interval(&mut self, seconds: f64) {
        for SensorState { liveness, baselines, .. } in &mut self.sensors {
            liveness.skip_interval(seconds);
            baselines
                .components
                .values_mut()
                .chain([&mut baselines.levels])
                .for_each(|baseline| baseline.skip_interval(seconds));
        }
        self.readings.skip_interval(seconds);
        self.liveness.skip_interval(seconds);
        self.first_frame_time = self.first_frame_time.map(|time| time.add_seconds(seconds));
    }

    fn is_commissioning(&self, machine: &Machine) -> bool {
        if machine.sensors.iter().any(|sensor| sensor.kind.is_vibration()) {
            return self.sensors.iter().all(|sensor| sensor.baselines.levels.ready_time.is_none());
        }
        let mut components = self.sensors.iter().flat_map(|sensor| sensor.baselines.components.values());
        !self.readings.is_ready() && components.all(|baseline| baseline.ready_time.is_none())
    }

    /// Whether a standstill is reported at a running vibration level. A failed speed sensor must not stop monitoring.
    fn is_speed_stuck_at_zero(&self, machine: &Machine, features: &FrameFeatures) -> bool {
        let has_running_level = |capture: &SensorFeatures| {
            let running_db =
                run_state::find_min_running_db(&self.sensors[usize::from(capture.sensor)].baselines.levels);
            running_db.is_some_and(|db| to_decibels(capture.quality.rms.powi(2)) > db - RUNNING_DB)
        };
        run_state::is_reported_stopped(machine, &features.speed)
            && !features.speed.is_exact
            && features.sensors.iter().any(has_running_level)
    }

    /// Whether the frame's speed is the last reading of sensors that have gone silent, and the fleet file has another.
    fn is_speed_stale(&self, machine: &Machine, frame: &Frame) -> bool {
        let start = self.first_frame_time.unwrap_or(frame.time);
        let is_silent = |id: SensorId| {
            let has_new_reading = frame.readings[usize::from(id)].is_some_and(|reading| reading.is_new);
            !has_new_reading
                && self.sensors[usize::from(id)].liveness.is_silent(
                    machine,
                    start,
                    frame.time,
                    self.liveness.max_interval_seconds,
                )
        };
        let list_speed_sensors = || machine.filter_sensors(|kind| kind == SensorKind::Speed);
        let is_last_reading = |time: Time| {
            list_speed_sensors()
                .any(|(id, _)| frame.readings[usize::from(id)].is_some_and(|reading| reading.time == time))
        };
        !frame.captures.is_empty()
            && (machine.rpm.is_some() || machine.rpm_range.is_some())
            && frame.speeds.last().is_some_and(|(time, rpm)| *rpm > 0.0 && is_last_reading(*time))
            && list_speed_sensors().all(|(id, _)| is_silent(id))
    }

    /// The run state, and in a scored frame a check of each capture.
    fn check_captures(
        &mut self,
        machine: &Machine,
        frame: &Frame,
        features: &FrameFeatures,
    ) -> (MachineState, Vec<SensorCheck>) {
        let (mut checks, mut quiet_flags) = (Vec::with_capacity(machine.sensors.len()), Vec::new());
        for capture in &features.sensors {
            let levels = &self.sensors[usize::from(capture.sensor)].baselines.levels;
            let mut fault = detect_capture_fault(capture, levels);
            // Coarse quantisation makes a stopped machine look like dropouts, so only a flat line is left out.
            if machine.get_sensor(capture.sensor).kind.is_vibration() && fault != Some(SensorFault::Flat) {
                let is_quiet = run_state::is_quiet(machine, capture, run_state::find_min_running_db(levels));
                quiet_flags.push(is_quiet);
                fault = fault.or(is_quiet.then_some(SensorFault::Weak));
            }
            checks.push((capture.sensor, fault));
        }
        let previous_state = self.run_state.unwrap_or(MachineState::Running);
        let state =
            *self.run_state.insert(run_state::classify_run_state(machine, features, &quiet_flags, previous_state));
        if state != MachineState::Running || frame.is_remnant {
            checks.clear();
        }
        (state, checks)
    }

    /// Adds the checks of readings, tachometers and silent sensors.
    fn check_other_sensors(
        &mut self,
        machine: &Machine,
        frame: &Frame,
        features: &FrameFeatures,
        has_usable_capture: bool,
        checks: &mut Vec<SensorCheck>,
    ) {
        let start = *self.first_frame_time.get_or_insert(frame.time);
        self.liveness.record_arrival(frame.time);
        let is_running = self.run_state == Some(MachineState::Running);
        for ((id, sensor), SensorState { liveness, .. }) in (0..).zip(&machine.sensors).zip(&mut self.sensors) {
            let reading = frame.readings[usize::from(id)].filter(|reading| reading.is_new);
            let has_capture = frame.captures.iter().any(|capture| capture.sensor == id);
            if let Some(reading) = reading {
                checks.push((id, (!reading.is_plausible(sensor)).then_some(SensorFault::ImplausibleReading)));
            } else if has_capture && sensor.kind == SensorKind::Tachometer && is_running && has_usable_capture {
                checks.push((id, features.speed.is_tachometer_faulty.then_some(SensorFault::NoPulses)));
            }
            if has_capture || reading.is_some() {
                liveness.record_arrival(frame.time);
            } else if is_running && liveness.is_silent(machine, start, frame.time, self.liveness.max_interval_seconds) {
                checks.push((id, Some(SensorFault::Silent)));
            }
        }
    }

    fn compute_load_ratio(&mut self, machine: &Machine, frame: &Frame) -> f64 {
        let sensor = machine.filter_sensors(|kind| kind == SensorKind::Load).next();
        let load = sensor.map(|(id, _)| f64::from(frame.get_value(machine, id)).abs()).filter(|load| *load > 0.0);
        load.map_or(1.0, |load| (load / *self.reference_load.get_or_insert(load)).clamp(0.1, 10.0))
    }

    fn score_frame(
        &mut self,
        context: &Context,
        frame: &Frame,
        features: &FrameFeatures,
        usable_indices: &[usize],
        is_fault_suspected: bool,
    ) -> FrameScores {
        let machine = &*context.asset.machine;
        let frame_context = FrameContext {
            machine,
            signature_set: context.signatures,
            time: frame.time,
            point: self.readings.compute_operating_point(machine, frame, features.speed.hz),
            is_fault_suspected,
            priors: context.model.priors.get(&machine.kind),
        };
        let mut scores =
            FrameScores { indicator: self.readings.score_indicators(&frame_context, frame), ..Default::default() };
        let signatures = context.signatures.signatures.iter().enumerate();
        for (index, signature) in signatures.filter(|(_, signature)| matches!(signature.pattern, Pattern::Temperature))
        {
            for id in &signature.sensors {
                let evidence = self.readings.score_temperature(&frame_context, frame, *id);
                scores.temperatures.extend(evidence.map(|evidence| (index, *id, evidence)));
            }
        }
        for index in usable_indices {
            let capture = &features.sensors[*index];
            let sensor = &mut self.sensors[usize::from(capture.sensor)];
            sensor.discard_standstill_baseline(capture, features.speed.is_exact);
            scores.captures.push((*index, sensor.baselines.score_frame(&frame_context, capture)));
        }
        scores
    }
}

impl SensorState {
    /// Without a tachometer, a machine that was stopped when monitoring began has its standstill learned as normal.
    fn discard_standstill_baseline(&mut self, capture: &SensorFeatures, is_speed_exact: bool) {
        let levels = &self.baselines.levels;
        let regime = levels.find_largest_regime().filter(|_| levels.ready_time.is_none() && !is_speed_exact);
        let rms_db = to_decibels(capture.quality.rms.powi(2));
        let is_far_above = regime.is_some_and(|(_, statistics)| rms_db > statistics.center[RMS_INDEX] + STOPPED_DB);
        self.high_level_frame_count = if is_far_above { self.high_level_frame_count + 1 } else { 0 };
        if self.high_level_frame_count >= START_FRAME_COUNT {
            (self.baselines, self.high_level_frame_count) = (SensorBaselines::default(), 0);
        }
    }
}
