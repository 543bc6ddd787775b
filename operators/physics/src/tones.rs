//! Measures the level of a line group in the amplitude spectrum.

use std::f64::consts::TAU;

use runout_fleet::{Sensor, SensorKind};
use runout_signal::speed::MIN_REVOLUTIONS;
use runout_signal::{Spectrum, Tone, to_decibels};

use crate::speed_estimation::STATED_SPEED_ERROR;
use crate::{Aggregation, LineGroup, SignatureSet, SpeedEstimate};

/// Relative error of a confirmed speed that is not from a tachometer. It widens high-order lines.
const CONFIRMED_SPEED_ERROR: f64 = 0.001;
/// Half a Hann window's main lobe.
const LEAKAGE_BINS: f64 = 2.0;
/// At this distance from the supply line, the window's leakage is 58 dB down.
const SIDEBAND_CLEARANCE_BINS: f64 = 6.0;
const MOTOR_SLIP_RANGE: [f64; 2] = [0.002, 0.06];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupLevel {
    /// The level in dB of acceleration, so that groups are comparable across sensor kinds.
    pub db: f32,
    /// The level over this frame's noise floor.
    pub prominence_db: f32,
    /// The strongest line's frequency, and its peak amplitude in the sensor's unit.
    pub hz: f32,
    pub amplitude: f32,
}

/// The number of differentiations that convert a signal of `kind` to acceleration.
pub(crate) fn get_derivative_order(kind: SensorKind) -> i32 {
    match kind {
        SensorKind::Velocity => 1,
        SensorKind::Displacement => 2,
        _ => 0,
    }
}

fn build_level(db: f32, prominence_db: f32, strongest: &Tone) -> GroupLevel {
    GroupLevel { db, prominence_db, hz: strongest.hz as f32, amplitude: strongest.power.sqrt() }
}

fn measure_rotor_bars(spectrum: &Spectrum, poles: u32, speed: &SpeedEstimate) -> Option<GroupLevel> {
    let rotor_electrical_hz = speed.hz? * f64::from(poles) / 2.0;
    let supply = spectrum
        .find_peak(rotor_electrical_hz * 0.97, rotor_electrical_hz * 1.1)
        .filter(|tone| tone.power > 1e3 * tone.floor)?;
    let [min_offset_hz, max_offset_hz] = MOTOR_SLIP_RANGE.map(|slip| 2.0 * slip * supply.hz);
    let min_offset_hz = min_offset_hz.max(SIDEBAND_CLEARANCE_BINS / spectrum.duration_seconds);
    let lower = spectrum
        .find_peak(supply.hz - max_offset_hz, supply.hz - min_offset_hz)
        .filter(|_| min_offset_hz < max_offset_hz)?;
    let upper = spectrum.measure_tone(2.0 * supply.hz - lower.hz, 0.0)?;
    let weaker = if lower.power < upper.power { lower } else { upper };
    Some(build_level(to_decibels(weaker.power / supply.power), to_decibels(weaker.power / weaker.floor), &lower))
}

/// Returns `None` if `group` does not apply to `sensor` or the capture is too short to resolve it.
pub(crate) fn measure_group(
    spectrum: &Spectrum,
    sensor: &Sensor,
    group: &LineGroup,
    signature_set: &SignatureSet,
    speed: &SpeedEstimate,
) -> Option<GroupLevel> {
    match (group.aggregation, sensor.kind) {
        (Aggregation::RotorBars { poles }, SensorKind::Current) => return measure_rotor_bars(spectrum, poles, speed),
        (Aggregation::RotorBars { .. }, _) | (_, SensorKind::Current) => return None,
        _ => {}
    }
    let shaft_hz = speed.hz.filter(|hz| group.base_order * hz * spectrum.duration_seconds >= MIN_REVOLUTIONS)?;
    // Lines measured at a wrong speed would bias the baseline low, so an unconfirmed speed widens them.
    let speed_error = if speed.is_exact {
        0.0
    } else if speed.is_confirmed {
        CONFIRMED_SPEED_ERROR
    } else {
        STATED_SPEED_ERROR
    };
    let uncertainty = group.uncertainty.max(speed_error);
    let is_clear = |hz: &f64| {
        let others =
            signature_set.periodic_orders.iter().filter(|(order, _)| *order != group.base_order || *order == 1.0);
        others.into_iter().all(|(order, tolerance)| {
            let distance_hz =
                (hz - (hz / (order * shaft_hz)).round() * order * shaft_hz).abs() - (tolerance + uncertainty) * hz;
            distance_hz * spectrum.duration_seconds > LEAKAGE_BINS
        })
    };
    let lines = group
        .lines
        .iter()
        .map(|line| line.frequency.to_hz(shaft_hz))
        .filter(|hz| speed.is_confirmed || speed_error * hz < group.base_order * shaft_hz / 4.0)
        .filter(|hz| group.aggregation != Aggregation::OffHarmonics || is_clear(hz));
    let tones: Vec<_> = lines.filter_map(|hz| spectrum.measure_tone(hz, uncertainty)).collect();
    let get_acceleration_power =
        |tone: &Tone| tone.power * (TAU * tone.hz).powi(2 * get_derivative_order(sensor.kind)) as f32;
    let strongest = tones.iter().max_by(|a, b| get_acceleration_power(a).total_cmp(&get_acceleration_power(b)))?;
    let compute_mean_db = |ratio: &dyn Fn(&Tone) -> f32| {
        tones.iter().map(|tone| to_decibels(ratio(tone))).sum::<f32>() / tones.len() as f32
    };
    Some(match group.aggregation {
        Aggregation::Series => build_level(
            compute_mean_db(&get_acceleration_power),
            compute_mean_db(&|tone| tone.power / tone.floor),
            strongest,
        ),
        _ => {
            // Prominence covers the whole group. Otherwise one prominent line plus a raised floor under the weak lines
            // would count as a rise.
            let sum: f32 = tones.iter().map(get_acceleration_power).sum();
            build_level(
                to_decibels(sum),
                to_decibels(
                    sum / tones
                        .iter()
                        .map(|tone| get_acceleration_power(tone) * tone.floor / tone.power.max(1e-30))
                        .sum::<f32>(),
                ),
                strongest,
            )
        }
    })
}
