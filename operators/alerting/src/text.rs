//! An alert's summary and advice.

use std::fmt::Write;

use runout_diagnosis::SensorFault;
use runout_fleet::{Alert, Machine, Mechanism, Severity};
use runout_physics::mechanisms::{AlertText, get_alert_text};

/// Three significant digits.
fn format_amplitude(value: f32) -> String {
    let decimals = (2.0 - value.abs().max(1e-6).log10().floor()).clamp(0.0, 8.0);
    format!("{value:.*}", decimals as usize)
}

pub fn format_hours(hours: f64) -> String {
    match hours {
        ..1.5 => format!("{:.0} min", hours * 60.0),
        ..72.0 => format!("{hours:.0} h"),
        _ => format!("{:.0} days", hours / 24.0),
    }
}

/// Sets the summary and advice from the alert's other fields. `mechanisms` are all those of its episode.
pub fn write_alert_text(alert: &mut Alert, mechanisms: &[Mechanism], sensor_fault: Option<SensorFault>) {
    let AlertText { name, advice } = get_alert_text(alert.mechanism);
    let mut text = match (sensor_fault, &*alert.component) {
        (Some(SensorFault::AnalysisFailure), _) => {
            format!("{} is quarantined because runout failed to analyse its data", alert.asset)
        }
        (Some(_), Machine::WHOLE) => format!("{} has stopped sending data", alert.asset),
        (Some(sensor_fault), sensor) => format!("Sensor {sensor} of {} sends {sensor_fault}", alert.asset),
        (None, Machine::WHOLE) => format!("{name} on {}", alert.asset),
        (None, component) => format!("{name} at {component} of {}", alert.asset),
    };
    if let (None, Some(channel), Some(amplitude)) = (sensor_fault, &alert.channel, alert.amplitude) {
        let _ = write!(
            text,
            ": sensor {channel} shows {}",
            format!("{} {}", format_amplitude(amplitude), alert.unit.as_deref().unwrap_or_default()).trim_end()
        );
        if let Some((hz, order)) = alert.frequency_hz.zip(alert.order) {
            let _ = write!(text, " at {} Hz (order {order:.2})", format_amplitude(hz));
        }
        if let Some(rise) = alert.rise {
            let _ = write!(text, ", {rise:.1} times its baseline");
        }
    }
    text.push('.');
    if let Some((velocity, zone)) = alert.velocity_rms_mm_s.zip(alert.zone).filter(|_| sensor_fault.is_none()) {
        let _ = write!(text, " Vibration is {velocity:.1} mm/s, in zone {zone}.");
    }
    let others: Vec<_> = mechanisms
        .iter()
        .filter(|other| **other != alert.mechanism && other.is_diagnosis())
        .map(|other| get_alert_text(*other).name.to_lowercase())
        .collect();
    if !others.is_empty() {
        let _ = write!(text, " Also seen there: {}.", others.join(", "));
    }
    if let (None, Some(median), Some(low), Some(high)) =
        (sensor_fault, alert.rul_hours, alert.rul_low_hours, alert.rul_high_hours)
    {
        let _ = write!(
            text,
            " About {} of running is left ({} to {}).",
            format_hours(median),
            format_hours(low),
            format_hours(high)
        );
    }
    alert.summary = text;
    alert.advice = match alert.severity {
        _ if sensor_fault == Some(SensorFault::AnalysisFailure) => {
            "Report the cause in the `rejects` table as a defect of runout; this machine is not being watched."
                .to_owned()
        }
        Severity::Critical => format!("Stop the machine as soon as it is safe to. {advice}"),
        Severity::Warning | Severity::Advisory => advice.to_owned(),
    };
}
