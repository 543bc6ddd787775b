//! Streams that start with a backlog: throughput by message format, and memory by backlog size.

use std::time::Duration;

use crate::loads::{ASSET_COUNT, BLOCK_LENGTH, ContinuousLoad, LoopedRecording, RATE_HZ, write_fleet};
use crate::measurement::{measure_median, measure_time};
use crate::process::WorkDirectory;
use crate::replay::measure_replay;
use crate::topic::Topic;

/// Streams `row_count` rows, and returns the peak memory in megabytes.
fn consume_backlog(directory: &WorkDirectory, row_count: usize, topic: &Topic, output: &str) -> f64 {
    let mut stream = topic.start_stream(directory, output, 1);
    stream.wait_for_records(row_count);
    let megabytes = stream.read_peak_megabytes();
    stream.stop_process();
    megabytes
}

pub fn measure_formats() {
    let load = ContinuousLoad::create(RATE_HZ, BLOCK_LENGTH, 320 * BLOCK_LENGTH);
    let replay_seconds = measure_replay(&load.directory, 1).cpu_seconds;
    for format in ["arrow", "json"] {
        let topic = Topic::with_unique_name();
        load.directory.run_command(&topic.format_publish_command(&format!("--format {format}")));
        let timing = measure_median(|run_index| {
            measure_time(|| {
                _ = consume_backlog(&load.directory, load.row_count, &topic, &format!("{format}-{run_index}"))
            })
        });
        let channel_count = load.sample_count / RATE_HZ / timing.cpu_seconds;
        let percent = 100.0 * replay_seconds / timing.cpu_seconds;
        println!("{format}: {channel_count:.0} channels per core, {percent:.0}% of replay's throughput");
    }
}

/// Both backlogs are large enough to fill the buffer of uncommitted rows, so that both peaks include it.
pub fn measure_backlogs() {
    let recording = LoopedRecording::simulate(6400.0, 0.0);
    for block_count in [320, 3200] {
        let (directory, topic) = (WorkDirectory::create(), Topic::with_unique_name());
        write_fleet(&directory, &format!("commissioning = \"20s\"\n{}", recording.machine_toml), ASSET_COUNT);
        let producer = topic.create_producer();
        for block_index in 0..block_count {
            for asset_index in 0..ASSET_COUNT {
                topic.send_rows(&producer, &[recording.build_block(asset_index, block_index, BLOCK_LENGTH)]);
            }
        }
        producer.flush(Duration::from_secs(60)).unwrap();
        let row_count = block_count * ASSET_COUNT;
        let megabytes = consume_backlog(&directory, row_count, &topic, "out");
        println!("backlog of {} MB: peak memory {megabytes:.0} MB", 4 * BLOCK_LENGTH * row_count / 1_000_000);
    }
}
