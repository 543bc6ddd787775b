//! A stream of 10,000 assets that each send three axes per hour, during and after commissioning.

use std::time::{Duration, Instant};

use crate::loads::{self, LoopedRecording, START_TIME};
use crate::process::{Server, WorkDirectory};
use crate::topic::Topic;

const ASSET_COUNT: usize = 10_000;
const AXES: [&str; 3] = ["de", "y", "z"];
const BURST_LENGTH: usize = 4096;
const HOUR_COUNT: usize = 14;
const FRAME_COUNT: f64 = (HOUR_COUNT * ASSET_COUNT) as f64;

pub fn measure_large_fleet() {
    let (directory, topic) = (WorkDirectory::create(), Topic::with_unique_name());
    let recordings = LoopedRecording::simulate_pair(6400.0);
    let extra_sensors: String = AXES[1..]
        .iter()
        .map(|axis| format!("sensors.{axis} = {{ kind = \"acceleration\", unit = \"g\" }}\n"))
        .collect();
    let machine_toml = format!("commissioning = \"9h\"\n{}{extra_sensors}", recordings[0].machine_toml);
    loads::write_fleet(&directory, &machine_toml.replace("\"g\" }", "\"g\", near = \"drive_end\" }"), ASSET_COUNT);
    let (producer, mut stream) = (topic.create_producer(), topic.start_stream(&directory, "out", 1));

    let mut max_stall = 0.0f64;
    for hour in 0..HOUR_COUNT {
        let time = START_TIME.add_seconds(3600.0 * hour as f64);
        for asset_index in 0..ASSET_COUNT {
            let recording = &recordings[usize::from(asset_index % 50 == 0 && hour >= 10)];
            let build_row = |axis_index: usize| {
                let offset = (asset_index + 3 * hour + axis_index) * BURST_LENGTH;
                recording.build_row(asset_index, AXES[axis_index], time, offset..offset + BURST_LENGTH)
            };
            topic.send_rows(&producer, &[0, 1, 2].map(build_row));
            if asset_index % 1000 == 0 {
                max_stall = max_stall.max(stream.fetch_metric("checkpoint_stall_seconds"));
            }
        }
    }
    producer.flush(Duration::from_secs(60)).unwrap();
    stream.wait_until("all frames", |stream| {
        max_stall = max_stall.max(stream.fetch_metric("checkpoint_stall_seconds"));
        stream.fetch_metric("frames_total") >= FRAME_COUNT
    });
    let (megabytes, cpu_ms) = (stream.read_peak_megabytes(), 1e3 * stream.read_cpu_seconds() / FRAME_COUNT);
    println!("peak memory {megabytes:.0} MB; {cpu_ms:.2} ms of CPU per burst; max checkpoint stall {max_stall:.2} s");
    stream.stop_process();

    let start = Instant::now();
    let stream = topic.start_stream(&directory, "out", 1);
    println!("restart: {:.1?}, {:.0} MB", start.elapsed(), stream.read_peak_megabytes());
    stream.stop_process();
    println!("check: {:.2} s", directory.run_command("check fleet.toml").wall_seconds);
    crate::commands::measure_pages(&Server::start(&directory, "serve out"));
}
