//! Fleet files and sensor rows.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use rand::RngExt;
use runout_fleet::{Block, Body, Time};
use runout_simulator::{Scenario, Variety, create_rng};
use runout_storage::archive::SensorRow;

pub const ASSET_COUNT: usize = 5;
pub const CAPTURE_COUNT: usize = 60;

/// One asset with only a waveform, and one with only readings.
pub const MINIMAL_FLEET: &str = r#"
[machines.fan]
rpm = 3000
sensors.de = { kind = "acceleration", unit = "g" }
[machines.pump]
sensors.temperature = { kind = "temperature" }
[assets]
fan = { machine = "fan" }
pump = { machine = "pump" }
"#;

pub struct Plant {
    pub fleet: String,
    /// In time order.
    pub rows: Vec<SensorRow>,
}

/// `ASSET_COUNT` machines with `CAPTURE_COUNT` hourly captures. Three develop faults.
pub static PLANT: LazyLock<Plant> = LazyLock::new(|| {
    let scenario = Scenario {
        seed: 11,
        asset_count: ASSET_COUNT,
        variety: Variety::Plant,
        capture_count: CAPTURE_COUNT,
        interval: Some(Duration::from_secs(3600)),
        start: to_time(0),
        faulty_fraction: 0.6,
        faulty_sensor_fraction: 0.2,
    };
    let mut assets = scenario.generate_assets();
    assets.iter_mut().for_each(|asset| asset.rig.capture_seconds = 1.28);
    let mut rows = Vec::new();
    for (hour, asset) in (0..CAPTURE_COUNT).flat_map(|hour| assets.iter().map(move |asset| (hour, asset))) {
        rows.extend(asset.simulate_capture(hour).into_iter().map(|(sensor, body)| SensorRow {
            asset: asset.name.clone(),
            channel: asset.rig.machine.get_sensor(sensor).name.clone(),
            time: to_time(hour),
            body,
        }));
    }
    Plant { fleet: scenario.format_fleet_file(&assets), rows }
});

/// The time `hour` hours after 2025-01-01T00:00:00Z.
pub fn to_time(hour: usize) -> Time {
    Time(1_735_689_600_000_000).add_seconds(3600.0 * hour as f64)
}

/// The rows of [`PLANT`] in `hours`.
pub fn select_rows(hours: Range<usize>) -> Vec<SensorRow> {
    let times = to_time(hours.start)..to_time(hours.end);
    PLANT.rows.iter().filter(|row| times.contains(&row.time)).cloned().collect()
}

/// The fleet file of [`PLANT`] with this `idle_timeout` for every machine.
pub fn format_fleet_with_timeout(idle_timeout: &str) -> String {
    PLANT.fleet.replace("commissioning", &format!("idle_timeout = \"{idle_timeout}\"\ncommissioning"))
}

/// Hourly readings of `pump` in [`MINIMAL_FLEET`].
pub fn create_readings(hours: Range<usize>) -> Vec<SensorRow> {
    let create_row = |hour| SensorRow {
        asset: "pump".into(),
        channel: "temperature".into(),
        time: to_time(hour),
        body: Body::Reading(40.0 + (hour % 3) as f64),
    };
    hours.map(create_row).collect()
}

/// A block of white noise of `fan` in [`MINIMAL_FLEET`], at hour 0.
pub fn create_noise_block(rate_hz: f64, sample_count: usize) -> SensorRow {
    let mut rng = create_rng(1, 0);
    let samples = (0..sample_count).map(|_| rng.random_range(-0.1..0.1)).collect();
    let body = Body::Block(Block { rate_hz, rpm: None, samples });
    SensorRow { asset: "fan".into(), channel: "de".into(), time: to_time(0), body }
}
