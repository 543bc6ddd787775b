//! Alerts and the fleet's status as text.

use std::collections::BTreeMap;

use anyhow::Result;
use runout_alerting::format_hours;
use runout_fleet::{Alert, AssetStatus, Mechanism};
use runout_monitor::REMNANT_NOTE;

use super::output::{print_line, print_table, sanitize_text};

const MAX_ROW_COUNT: usize = 25;

pub fn format_alert(alert: &Alert) -> String {
    let time = alert.time.to_utc().format("%Y-%m-%d %H:%M:%S");
    sanitize_text(&format!("{time}  {:7} {:8} {} {}", alert.action, alert.severity, alert.summary, alert.advice), false)
}

fn print_truncated_table(header: &[&str], rows: Vec<Vec<String>>) -> Result<()> {
    let omitted_count = rows.len().saturating_sub(MAX_ROW_COUNT);
    print_table(header, rows.into_iter().take(MAX_ROW_COUNT))?;
    print_line(if omitted_count > 0 { format!("... and {omitted_count} more.\n") } else { String::new() })
}

fn format_episode_row(status: &AssetStatus, alert: &Alert) -> Vec<String> {
    let health = status.health.as_ref().filter(|_| alert.mechanism != Mechanism::Sensor);
    let rul = health.map(|health| match (health.rul_hours, health.rul_low_hours, health.rul_high_hours) {
        (Some(median), Some(low), Some(high)) => {
            format!("{} ({} to {})", format_hours(median), format_hours(low), format_hours(high))
        }
        _ => format!("unknown: {}", health.rul_basis.to_string().replace('_', " ")),
    });
    let (fault, since) =
        (format!("{} at {}", alert.mechanism, alert.component), alert.since.to_utc().format("%Y-%m-%d %H:%M UTC"));
    vec![status.asset.to_string(), fault, alert.severity.to_string(), since.to_string(), rul.unwrap_or_default()]
}

/// Prints the open episodes, the most urgent first, and then the other assets.
pub fn print_summary<'a>(statuses: impl Iterator<Item = &'a AssetStatus>) -> Result<()> {
    let mut statuses: Vec<_> = statuses.filter(|status| status.health.is_some()).collect();
    statuses.sort_by(|a, b| a.compare_urgency(b));
    let episode_rows: Vec<_> = statuses
        .iter()
        .flat_map(|status| status.alerts.iter().map(|alert| format_episode_row(status, alert)))
        .collect();
    if !episode_rows.is_empty() {
        print_truncated_table(&["asset", "fault", "severity", "since", "life left"], episode_rows)?;
    }
    let without_alerts: Vec<_> = statuses.iter().filter(|status| status.alerts.is_empty()).collect();
    let suspect_rows = without_alerts.iter().filter(|status| !status.suspected.is_empty()).map(|status| {
        let faults = status.suspected.iter().map(|(component, mechanism)| format!("{mechanism} at {component}"));
        vec![status.asset.to_string(), faults.collect::<Vec<_>>().join(", ")]
    });
    let suspect_rows: Vec<_> = suspect_rows.collect();
    if !suspect_rows.is_empty() {
        print_line("In the last frame, but not for long enough to raise an alert:")?;
        print_truncated_table(&["asset", "fault"], suspect_rows)?;
    }
    let commissioning = match without_alerts
        .iter()
        .filter(|status| status.health.as_ref().is_some_and(|health| health.commissioning))
        .count()
    {
        0 => String::new(),
        count => format!(", of which {count} are still commissioning"),
    };
    print_line(format!("{} of {} assets have no open alert{commissioning}.", without_alerts.len(), statuses.len()))?;
    let notes = statuses.iter().filter_map(|status| Some((status.health.as_ref()?.note.as_ref()?, &status.asset)));
    let notes: BTreeMap<_, _> = notes.filter(|(note, _)| &***note != REMNANT_NOTE).rev().collect();
    notes.into_iter().try_for_each(|(note, asset)| print_line(format!("Note on {asset}: {note}.")))
}
