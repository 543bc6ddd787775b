//! Replay throughput by archive size, block length, sample rate and worker count, and on readings.

use rand::RngExt;
use runout_fleet::Body;
use runout_simulator::create_rng;
use runout_storage::archive::SensorRow;

use crate::loads::{self, ASSET_COUNT, BLOCK_LENGTH, ContinuousLoad, RATE_HZ, START_TIME};
use crate::measurement::{Timing, measure_median};
use crate::process::WorkDirectory;

pub fn measure_replay(directory: &WorkDirectory, worker_count: usize) -> Timing {
    measure_median(|run_index| {
        directory.run_command(&format!(
            "replay archive --fleet fleet.toml --out {worker_count}-{run_index} --workers {worker_count}"
        ))
    })
}

pub fn measure_waveforms() {
    const SAMPLE_COUNT: usize = 64 * BLOCK_LENGTH;
    let cases = [
        (RATE_HZ, BLOCK_LENGTH, SAMPLE_COUNT),
        (RATE_HZ, BLOCK_LENGTH, 10 * SAMPLE_COUNT),
        (RATE_HZ, 10_007, SAMPLE_COUNT),
        (RATE_HZ, 256, SAMPLE_COUNT),
        (12_000.0, BLOCK_LENGTH, SAMPLE_COUNT),
        (20_480.0, BLOCK_LENGTH, SAMPLE_COUNT),
        (48_000.0, BLOCK_LENGTH, SAMPLE_COUNT),
    ];
    for (rate_hz, block_length, samples_per_channel) in cases {
        let load = ContinuousLoad::create(rate_hz, block_length, samples_per_channel);
        let timing = measure_replay(&load.directory, 1);
        let sample_nanoseconds = 1e9 * timing.cpu_seconds / load.sample_count;
        let channel_count = load.sample_count / rate_hz / timing.cpu_seconds;
        println!(
            "{samples_per_channel} samples per channel at {rate_hz} Hz in blocks of {block_length}: \
             {sample_nanoseconds:.2} ns each, {channel_count:.0} channels per core"
        );
        if samples_per_channel > SAMPLE_COUNT {
            let speedup = timing.wall_seconds / measure_replay(&load.directory, 2).wall_seconds;
            println!("  two workers: {speedup:.2} times as fast as one");
        }
    }
}

pub fn measure_readings() {
    const READING_COUNT: usize = 4_000_000;
    for channel_count in [1, 4, 24] {
        let directory = WorkDirectory::create();
        let names = &(0..channel_count).map(|index| format!("r{index}")).collect::<Vec<_>>();
        let machine_toml: String = names.iter().map(|name| format!("sensors.{name}.kind = \"indicator\"\n")).collect();
        loads::write_fleet(&directory, &machine_toml, ASSET_COUNT);
        loads::write_archive(&directory, ASSET_COUNT, |asset_index| {
            let mut rng = create_rng(2, asset_index as u64);
            (0..READING_COUNT / ASSET_COUNT).map(move |index| SensorRow {
                asset: loads::format_asset_name(asset_index).into(),
                channel: names[index % channel_count].as_str().into(),
                time: START_TIME.add_seconds(60.0 * (index / channel_count) as f64),
                body: Body::Reading(rng.random_range(9.0..11.0)),
            })
        });
        let throughput = READING_COUNT as f64 / measure_replay(&directory, 1).cpu_seconds;
        println!("{channel_count} readings per frame: {throughput:.0} per second per core");
    }
}
