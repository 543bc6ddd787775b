//! `runout simulate`: writes a synthetic archive with its fleet file, labels and events.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rayon::prelude::*;
use runout_fleet::{Body, Time};
use runout_simulator::{Scenario, SimulatedAsset, Variety};
use runout_storage::archive::{ArchiveWriter, SensorRow};

use crate::options::{parse_duration, usage_error};
use crate::terminal::{create_progress_bar, print_line};

/// 2025-01-01T00:00:00Z.
pub const START_TIME: Time = Time(1_735_689_600_000_000);

fn parse_fraction(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|fraction| (0.0..=1.0).contains(fraction))
        .ok_or_else(|| "it must be from 0 to 1".to_owned())
}

#[derive(clap::Args)]
pub struct Simulate {
    /// A new directory for archive/, fleet.toml, labels.csv and events.csv
    #[arg(long)]
    out: PathBuf,
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    assets: u32,
    /// The number of captures of each asset
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    captures: u32,
    /// The time between captures
    #[arg(long, default_value = "1h", value_parser = parse_duration)]
    interval: Duration,
    /// Leave no gap between captures
    #[arg(long, conflicts_with = "interval")]
    continuous: bool,
    /// The fraction of assets that develop a fault
    #[arg(long, default_value_t = 0.5, value_parser = parse_fraction)]
    faulty: f64,
    /// The fraction of assets with a sensor fault
    #[arg(long, default_value_t = 0.0, value_parser = parse_fraction)]
    faulty_sensors: f64,
    /// plant, wide (anything) or heavy (slow, and unlike the built-in model's training)
    #[arg(long, default_value = "plant")]
    variety: Variety,
    /// Write each capture's vibration as a CSV file under recordings/, and nothing else, to try `import` on
    #[arg(long)]
    recordings: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// The sensor rows of capture `capture_index` of `asset`.
pub fn simulate_rows(asset: &SimulatedAsset, capture_index: usize) -> impl Iterator<Item = SensorRow> {
    let build_row = move |(sensor, body)| SensorRow {
        asset: asset.name.clone(),
        channel: asset.rig.machine.get_sensor(sensor).name.clone(),
        time: asset.get_capture_time(capture_index as f64),
        body,
    };
    asset.simulate_capture(capture_index).into_iter().map(build_row)
}

/// Writes archive/, labels.csv, events.csv and fleet.toml into `directory`.
pub fn write_scenario(scenario: &Scenario, directory: &Path) -> Result<()> {
    let assets = scenario.generate_assets();
    if assets.iter().any(|asset| asset.get_capture_time(asset.count_captures() as f64) > Time::now()) {
        return Err(usage_error(format!(
            "from {START_TIME}, so many captures would reach into the future; use fewer, or a shorter --interval"
        )));
    }
    let progress_bar =
        create_progress_bar("simulating", assets.iter().map(|asset| asset.count_captures() as u64).sum());
    // A fixed number of assets per writer, so that the files do not depend on the number of cores.
    assets.par_chunks((512 / scenario.capture_count).max(1)).try_for_each(|assets| {
        let mut archive = ArchiveWriter::create(&directory.join("archive").display().to_string())?;
        for (asset, capture_index) in
            assets.iter().flat_map(|asset| (0..asset.count_captures()).map(move |capture_index| (asset, capture_index)))
        {
            simulate_rows(asset, capture_index).try_for_each(|row| archive.write(row))?;
            progress_bar.inc(1);
        }
        archive.flush()
    })?;
    let labels = assets.iter().flat_map(SimulatedAsset::build_labels).map(|label| {
        let faults: Vec<_> = label.faults.iter().map(ToString::to_string).collect();
        format!("{},{},{},{},simulated\n", label.asset, label.from, label.to, faults.join(" "))
    });
    let events = assets.iter().filter_map(SimulatedAsset::get_failure_event).map(|event| {
        let mechanism = event.mechanism.map(|mechanism| mechanism.to_string());
        format!(
            "{},{},{},{},{}\n",
            event.asset,
            event.time,
            event.event,
            event.component.unwrap_or_default(),
            mechanism.unwrap_or_default()
        )
    });
    std::fs::write(
        directory.join("labels.csv"),
        "asset,from,to,faults,note\n".to_owned() + &labels.collect::<String>(),
    )?;
    std::fs::write(
        directory.join("events.csv"),
        "asset,time,event,component,mechanism\n".to_owned() + &events.collect::<String>(),
    )?;
    Ok(std::fs::write(directory.join("fleet.toml"), scenario.format_fleet_file(&assets))?)
}

fn write_recordings(asset: &SimulatedAsset, out: &Path) -> Result<()> {
    let directory = out.join("recordings").join(&*asset.name);
    std::fs::create_dir_all(&directory)?;
    for row in (0..asset.count_captures())
        .flat_map(|capture_index| simulate_rows(asset, capture_index))
        .filter(|row| &*row.channel == "de")
    {
        let Body::Block(block) = row.body else { continue };
        let lines: String = block.samples.iter().map(|sample| format!("{sample:.4}\n")).collect();
        std::fs::write(
            directory.join(row.time.to_utc().format("%Y-%m-%d_%H%M.csv").to_string()),
            format!("de\n{lines}"),
        )?;
    }
    print_line(format!(
        "Wrote {}, sampled in g at {} Hz. The machine:\n{}",
        directory.display(),
        asset.rig.rate_hz,
        asset.rig.machine_toml
    ))
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        let out = self.out.display();
        if self.out.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(usage_error(format!("{out} is not empty; choose another --out")));
        }
        let scenario = Scenario {
            seed: self.seed,
            asset_count: self.assets as usize,
            variety: self.variety,
            capture_count: self.captures as usize,
            interval: (!self.continuous).then_some(self.interval),
            start: START_TIME,
            faulty_fraction: self.faulty,
            faulty_sensor_fraction: self.faulty_sensors,
        };
        if self.recordings {
            return scenario.generate_assets().iter().try_for_each(|asset| write_recordings(asset, &self.out));
        }
        write_scenario(&scenario, &self.out)?;
        print_line(format!(
            "Simulated {} assets. To analyse them: runout replay {out}/archive --fleet {out}/fleet.toml --out {out}/results",
            self.assets
        ))
    }
}
