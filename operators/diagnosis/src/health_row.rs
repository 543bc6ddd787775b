//! The columns of a `health` row that diagnosis determines.

use runout_fleet::{HealthRow, Machine, MachineState, RulBasis, SensorKind, StringEnum, Time, Zone};

use crate::{Context, ResidualStage, ScoredFrame, Verdict};

/// The note on a frame that is only the remainder of a longer recording.
pub const REMNANT_NOTE: &str = "the end of a recording, too short to judge";

/// A mean misfit above this means that the factors cannot account for the lines.
const MAX_MEAN_MISFIT: f32 = 1.0;

impl ResidualStage {
    /// What this frame cannot assess, and why.
    fn find_note(&self, machine: &Machine, scored: &ScoredFrame, verdicts: &[Verdict]) -> Option<&'static str> {
        let ScoredFrame { frame, features, .. } = scored;
        let is_bearing_unassessed =
            verdicts.iter().any(|verdict| verdict.mechanism.is_bearing() && verdict.source.is_none());
        let has_vibration =
            features.sensors.iter().any(|capture| machine.get_sensor(capture.sensor).kind.is_vibration());
        let has_all_captures = features.sensors.len()
            == machine.filter_sensors(|kind| kind.is_waveform() && kind != SensorKind::Tachometer).count();
        let is_all_current = self.list_vibration_evidence(machine).all(|sensor| sensor.is_current);
        Some(match () {
            () if frame.is_remnant => REMNANT_NOTE,
            () if has_vibration && features.sensors.iter().all(|capture| capture.octaves_db[0].is_nan()) => {
                "no capture is long enough, or has any signal, to be judged"
            }
            () if verdicts.is_empty() || !has_vibration => return None,
            () if features.speed.hz.is_none() => {
                "the speed is unknown, so no fault can be named; give `rpm`, or a speed sensor"
            }
            () if machine.bearings.is_empty() || machine.bearings.iter().any(|bearing| bearing.orders.is_none()) => {
                "a bearing is not described, so its defects cannot be named"
            }
            () if is_bearing_unassessed && has_all_captures && is_all_current => {
                "the capture is too short, or its sample rate too low, to tell defect lines apart"
            }
            () if scored.has_missed_pinned_period => {
                "the pinned period had passed, so the earlier baseline still holds; replay the archive to use it"
            }
            () if self.mean_misfit > MAX_MEAN_MISFIT => {
                "the physics does not fit this machine; check its speed and geometry in the fleet file"
            }
            () => return None,
        })
    }

    pub(crate) fn create_health_row(&self, context: &Context, scored: &ScoredFrame, verdicts: &[Verdict]) -> HealthRow {
        let (machine, state) = (&*context.asset.machine, scored.state);
        let velocities = self.sensors.iter().filter_map(|sensor| sensor.velocity_mm_s);
        let velocity = velocities.reduce(f32::max).filter(|_| state == MachineState::Running);
        let zone = velocity
            .zip(machine.zone_limits_mm_s)
            .map(|(velocity, limits)| Zone::VARIANTS[limits.partition_point(|limit| *limit <= f64::from(velocity))]);
        HealthRow {
            state,
            commissioning: scored.is_commissioning,
            rpm: scored
                .features
                .speed
                .hz
                .map(|hz| if state == MachineState::Stopped { 0.0 } else { (60.0 * hz) as f32 }),
            velocity_rms_mm_s: velocity,
            zone,
            note: self.find_note(machine, scored, verdicts).map(Into::into),
            ..create_blank_health_row(context, scored.frame.time)
        }
    }
}

/// The row of a machine with no data.
pub fn create_blank_health_row(context: &Context, time: Time) -> HealthRow {
    HealthRow {
        asset: context.asset.name.clone(),
        time,
        state: MachineState::Running,
        commissioning: true,
        rpm: None,
        health_index: 1.0,
        velocity_rms_mm_s: None,
        zone: None,
        rul_hours: None,
        rul_low_hours: None,
        rul_high_hours: None,
        rul_basis: RulBasis::Commissioning,
        rul_state_share: None,
        rul_mechanism: None,
        failure_date: None,
        failure_probability: None,
        note: None,
        model_version: context.model.card.version.clone(),
    }
}
