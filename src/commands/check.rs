//! `runout check`: validates a fleet file, lists each machine's fault frequencies, and warns of undetectable faults.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use runout_fleet::{Fleet, Machine, SensorKind};
use runout_physics::SignatureSet;

use super::survey::survey_archive;
use crate::options::{ColumnOptions, parse_positive};
use crate::terminal::{print_line, print_table};

#[derive(clap::Args)]
pub struct Check {
    /// The fleet file
    fleet: PathBuf,
    /// An archive whose channels, sample rates and capture lengths to check it against
    #[arg(long)]
    archive: Option<String>,
    #[command(flatten)]
    columns: ColumnOptions,
    /// The sensors' sample rate in Hz, if there is no archive yet
    #[arg(long, value_parser = parse_positive, requires = "seconds", conflicts_with = "archive")]
    sample_rate: Option<f64>,
    /// The length of their captures, in seconds
    #[arg(long, value_parser = parse_positive, requires = "sample_rate")]
    seconds: Option<f64>,
}

/// Warnings about missing or approximate information in the description of `machine`.
fn list_description_warnings(machine: &Machine, is_speed_known: bool) -> Vec<String> {
    let vibration_sensors: Vec<_> =
        machine.filter_sensors(SensorKind::is_vibration).map(|(_, sensor)| sensor).collect();
    let mut warnings = Vec::new();
    if !vibration_sensors.is_empty() {
        warnings.extend(
            (!is_speed_known)
                .then(|| "the speed is unknown, so unless rows carry `rpm` no fault can be named".to_owned()),
        );
        warnings.extend(
            machine
                .bearings
                .is_empty()
                .then(|| "no bearing is declared, so bearing defects show only as `unexplained`".to_owned()),
        );
    }
    let uncalibrated = vibration_sensors
        .iter()
        .filter(|sensor| machine.zone_limits_mm_s.is_some() && sensor.unit.get_gain().is_none());
    warnings.extend(
        uncalibrated
            .map(|sensor| format!("sensor `{}` has no physical unit, so it gives no vibration zone", sensor.name)),
    );
    for bearing in &machine.bearings {
        warnings.extend(
            bearing
                .orders
                .is_none()
                .then(|| format!("bearing `{}` is not described, so its defects cannot be named", bearing.name)),
        );
        warnings.extend(bearing.source.as_ref().map(|source| {
            format!(
                "bearing `{}` is from the catalogue ({source}); another maker's may differ by over 10%",
                bearing.name
            )
        }));
    }
    warnings
}

impl Check {
    pub fn run(self) -> Result<()> {
        let fleet = Fleet::load(&self.fleet)?;
        let survey = self
            .archive
            .as_ref()
            .map(|archive| survey_archive(&self.columns.open(archive)?))
            .transpose()?
            .unwrap_or_default();
        let mut warnings = BTreeSet::new();
        for (asset, channels) in &survey {
            let unknown_channels = channels.keys().filter(|channel| fleet.find_channel(asset, channel).is_none());
            warnings.extend(unknown_channels.map(|channel| {
                format!("{}; its records would be rejected", fleet.describe_unknown_channel(asset, channel))
            }));
        }
        let mut machines = BTreeMap::<_, Vec<_>>::new();
        fleet.assets.iter().for_each(|asset| {
            machines.entry((&asset.machine.kind, asset.machine.compute_fingerprint())).or_default().push(asset)
        });
        for assets in machines.values() {
            let (machine, signature_set) = (&assets[0].machine, SignatureSet::from_machine(&assets[0].machine));
            let list_channel_statistics = || assets.iter().filter_map(|asset| survey.get(&asset.name)).flatten();
            let rpm = machine
                .rpm
                .or(machine.rpm_range.map(|range| range[1]))
                .or(list_channel_statistics().find_map(|(_, statistics)| statistics.rpm));
            let more_assets = if assets.len() > 1 { format!(" and {} more", assets.len() - 1) } else { String::new() };
            print_line(format!(
                "{}: {}{more_assets}{}",
                machine.kind,
                assets[0].name,
                rpm.map(|rpm| format!(", at {rpm:.0} rpm")).unwrap_or_default()
            ))?;
            let lines = signature_set
                .list_markers(rpm)
                .into_iter()
                .filter(|marker| !(marker.envelope && marker.label.contains('×')))
                .map(|marker| {
                    let hz = rpm.map(|rpm| format!("{:.2}", marker.order * rpm / 60.0)).unwrap_or_default();
                    vec![
                        marker.component.to_string(),
                        marker.mechanism.to_string(),
                        marker.label,
                        format!("{:.3}", marker.order),
                        hz,
                    ]
                });
            let lines: Vec<_> = lines.collect();
            if !lines.is_empty() {
                print_table(&["component", "mechanism", "line", "order", "Hz"], lines)?;
            }
            print_line("")?;
            let has_speed_sensor = machine
                .filter_sensors(|kind| matches!(kind, SensorKind::Speed | SensorKind::Tachometer))
                .next()
                .is_some();
            let mut machine_warnings = list_description_warnings(machine, rpm.is_some() || has_speed_sensor);
            for (id, sensor) in machine.filter_sensors(SensorKind::is_vibration) {
                let captures = list_channel_statistics()
                    .filter(|(name, _)| **name == sensor.name)
                    .filter_map(|(_, statistics)| Some((statistics.rate_hz?, statistics.max_capture_seconds)));
                let capture =
                    captures.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1))).or(self.sample_rate.zip(self.seconds));
                let limits = capture
                    .zip(rpm)
                    .map(|((rate_hz, seconds), rpm)| {
                        signature_set.list_resolution_limits(id, rpm / 60.0, rate_hz, seconds)
                    })
                    .unwrap_or_default();
                machine_warnings.extend(limits.into_iter().map(|limit| format!("sensor `{}` {limit}", sensor.name)));
            }
            warnings.extend(machine_warnings.into_iter().map(|warning| format!("{}: {warning}", machine.kind)));
        }
        warnings.iter().take(100).try_for_each(|warning| print_line(format!("warning: {warning}")))?;
        print_line(format!(
            "{} is valid. Assets: {}. Warnings: {}.",
            self.fleet.display(),
            fleet.assets.len(),
            warnings.len()
        ))
    }
}
