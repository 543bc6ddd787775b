//! Whether a machine is stopped, changing speed, or running.

use runout_fleet::{Machine, MachineState, STANDARD_GRAVITY, SensorKind};
use runout_physics::{FrameFeatures, SensorFeatures, SpeedEstimate};
use runout_signal::to_decibels;

use crate::baseline::Baseline;
use crate::scoring::RMS_INDEX;

/// Below this speed, and below a twentieth of its nominal speed, a shaft is stopped.
const CREEP_HZ: f64 = 0.05;
/// A larger speed variation within a frame is a start or a stop, which order tracking cannot correct.
const TRANSIENT_VARIATION: f64 = 0.1;
/// In a capture of at least these seconds, this RMS ratio between its two ends is a transient.
const TRANSIENT_DRIFT: (f64, f32) = (0.5, 4.0);
/// A stopped machine is this much quieter than its quietest running regime.
pub const STOPPED_DB: f32 = 15.0;
/// A machine within this much of its quietest running regime runs, whatever is reported.
pub const RUNNING_DB: f32 = 3.0;
/// No bearing at 300 rpm or more runs this quietly, in g RMS.
const STILL_G: f64 = 0.003;

/// The level of the quietest regime.
pub fn find_min_running_db(levels: &Baseline) -> Option<f32> {
    levels
        .list_regimes()
        .filter(|(_, statistics)| statistics.frame_count >= 2)
        .map(|(_, statistics)| statistics.center[RMS_INDEX])
        .reduce(f32::min)
}

/// Whether a sensor or a row reports a standstill.
pub fn is_reported_stopped(machine: &Machine, speed: &SpeedEstimate) -> bool {
    let slowest_hz = machine.rpm_range.map(|range| range[0]).or(machine.rpm).unwrap_or(0.0) / 60.0;
    speed.is_reported && speed.hz.is_some_and(|hz| hz < CREEP_HZ.max(slowest_hz / 20.0))
}

/// Whether the level is that of a stopped machine. `running_db` is the lowest running level so far.
pub fn is_quiet(machine: &Machine, features: &SensorFeatures, running_db: Option<f32>) -> bool {
    let sensor = machine.get_sensor(features.sensor);
    let fast = sensor.kind == SensorKind::Acceleration && machine.rpm.is_some_and(|rpm| rpm >= 300.0);
    let still = fast
        && sensor
            .unit
            .get_gain()
            .is_some_and(|gain| f64::from(features.quality.rms) * gain < STILL_G * STANDARD_GRAVITY);
    running_db.map_or(still, |running| to_decibels(features.quality.rms.powi(2)) < running - STOPPED_DB)
}

/// `quiet` has an entry for each working vibration sensor. With no evidence, `previous_state` holds.
pub fn classify_run_state(
    machine: &Machine,
    features: &FrameFeatures,
    quiet: &[bool],
    previous_state: MachineState,
) -> MachineState {
    let speed = &features.speed;
    let is_all_quiet = !quiet.is_empty() && quiet.iter().all(|quiet| *quiet);
    let is_fading = |features: &SensorFeatures| {
        features.duration_seconds >= TRANSIENT_DRIFT.0
            && features.quality.rms_drift_ratio > TRANSIENT_DRIFT.1
            && features.quality.kurtosis < 20.0
    };
    match speed.hz.filter(|_| speed.is_reported) {
        _ if is_reported_stopped(machine, speed) => MachineState::Stopped,
        // A report that never changes may be the nameplate, so silence outweighs it. Only a tachometer outweighs silence.
        _ if is_all_quiet && !speed.is_exact => MachineState::Stopped,
        _ if speed.variation > TRANSIENT_VARIATION => MachineState::Transient,
        _ if !features.sensors.is_empty() && features.sensors.iter().all(is_fading) => MachineState::Transient,
        None if quiet.is_empty() && machine.has_waveforms() => previous_state,
        _ => MachineState::Running,
    }
}
