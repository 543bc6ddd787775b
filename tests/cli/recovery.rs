//! Recovery from kills, damaged checkpoints and a full disk.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use rand::RngExt;
use runout_fleet::{Block, Body};
use runout_kafka::ALERTS_TOPIC;
use runout_simulator::create_rng;
use runout_storage::archive::{SensorRow, encode_archive};

use crate::harness::*;

const REPLAY: &str = "replay out.parquet --fleet fleet.toml --out out";
/// The directory and file name suffix of a checkpoint's manifest and of its asset states.
const CHECKPOINT_FILES: [(&str, &str); 2] = [("out/_state/manifests", ".json"), ("out/_state/data", "-states")];

/// The waveforms of [`PLANT`] without gaps, in blocks of a prime length, so that checkpoints fall within frames.
fn create_continuous_rows() -> Vec<SensorRow> {
    let (mut rows, mut sample_counts) = (Vec::new(), HashMap::<_, usize>::new());
    for row in &PLANT.rows {
        let Body::Block(block) = &row.body else { continue };
        let sample_count = sample_counts.entry((&row.asset, &row.channel)).or_default();
        for samples in block.samples.chunks(4099) {
            let time = to_time(0).add_seconds(*sample_count as f64 / block.rate_hz);
            let body = Body::Block(Block { samples: samples.to_vec(), ..*block });
            rows.push(SensorRow { asset: row.asset.clone(), channel: row.channel.clone(), time, body });
            *sample_count += samples.len();
        }
    }
    rows.sort_by_key(|row| row.time);
    rows
}

/// Flips one bit in each file of `subdirectory` whose name ends with `suffix`.
fn corrupt_files(directory: &TestDirectory, (subdirectory, suffix): (&str, &str)) {
    for path in directory.list_files(subdirectory).iter().filter(|path| path.to_string_lossy().ends_with(suffix)) {
        let mut bytes = std::fs::read(path).unwrap();
        bytes[200] ^= 1;
        std::fs::write(path, bytes).unwrap();
    }
}

#[test]
fn replay_resumes_after_kills_with_any_worker_count() {
    let (directory, mut rng) = (TestDirectory::with_fleet(&PLANT.fleet.replace("43200s", "20s")), create_rng(1, 0));
    let (expected, mut interruption_count) = (directory.replay_rows(&create_continuous_rows(), "whole", ""), 0);
    let arguments = "replay whole.parquet --fleet fleet.toml --out out --checkpoint-every 1ms --publish-every 20ms";
    for _ in 0..12 {
        let frame_count = directory.count_frames("out");
        let mut replay = directory.start_process(&format!("{arguments} --workers {}", rng.random_range(1..4)));
        while directory.count_frames("out") == frame_count && replay.is_running() {}
        std::thread::sleep(Duration::from_micros(rng.random_range(0..3000)));
        drop(replay);
        interruption_count += usize::from(directory.count_frames("out") < expected.health.len());
        let paths = directory.list_files("out/health");
        assert!(paths.iter().all(|path| path.to_string_lossy().ends_with(".parquet")), "{paths:?}");
    }
    directory.run_command(&format!("{arguments} --workers 2"));
    assert!(interruption_count > 0 && !expected.alerts.is_empty());
    directory.read_tables("out").assert_equal(&expected);
}

#[test]
fn temporary_file_of_format_1_is_removed_from_table_directory() {
    let directory = TestDirectory::with_fleet(MINIMAL_FLEET);
    directory.replay_rows(&create_readings(0..5), "out", "");
    let paths = directory.list_files("out/health");
    std::fs::copy(&paths[0], format!("{}#1", paths[0].display())).unwrap();
    directory.run_command(REPLAY);
    assert_eq!(directory.list_files("out/health"), paths);
}

#[test]
fn damaged_checkpoint_falls_back_to_backup() {
    for files in CHECKPOINT_FILES {
        let (directory, (broker, brokers)) = (TestDirectory::new(), start_broker(32));
        directory.replay_rows(&select_rows(0..54), "out", "");
        // The backup is from the stream's start, so it is three hours behind the newest checkpoint.
        let arguments = format!("stream --out out {brokers} {FAST_STREAM}");
        let mut stream = directory.start_process(&arguments);
        directory.publish_rows(&select_rows(54..57), &brokers);
        directory.wait_for_frames("out", ASSET_COUNT * 57, &mut stream);
        drop(stream);
        corrupt_files(&directory, files);

        let mut stream = directory.start_process(&arguments);
        stream.wait_for_log("continues from the backup");
        directory.publish_rows(&select_rows(57..CAPTURE_COUNT), &brokers);
        directory.wait_for_frames("out", ASSET_COUNT * CAPTURE_COUNT, &mut stream);
        stream.stop_gracefully();
        directory.read_tables("out").assert_equal(&EXPECTED);
        let mut alerts = read_alert_topic(&broker.get_address(), ALERTS_TOPIC);
        alerts.retain(|alert| alert.time >= to_time(54));
        assert_rows_equal(&alerts, &EXPECTED.filter_rows(|_, time| time >= to_time(54)).alerts);
    }
}

#[test]
fn damaged_checkpoint_without_backup_is_permanent_error() {
    for files in CHECKPOINT_FILES {
        let directory = TestDirectory::new();
        directory.replay_rows(&select_rows(0..5), "out", "");
        corrupt_files(&directory, files);
        std::fs::remove_dir_all(directory.resolve_path("out/_state/backup")).unwrap();
        directory.assert_permanent_error(REPLAY, "is damaged");
    }
}

#[test]
fn full_disk_loses_nothing() {
    let directory = TestDirectory::new();
    directory.write_file("out.parquet", encode_archive(&PLANT.rows));
    // A file size limit makes writes fail as a full disk does.
    let script = format!("trap '' XFSZ; ulimit -f 600; exec {BINARY} {REPLAY}");
    let mut replay = Process::start(Command::new("sh").args(["-c", &script]).current_dir(directory.get_root()));
    replay.wait_for_log("cannot write the output");
    // SIGTERM shortens the retry timeout from 60 s to 5 s.
    replay.send_signal("TERM");
    replay.wait_for_exit(1, 30);
    directory.run_command(REPLAY);
    directory.read_tables("out").assert_equal(&EXPECTED);
}
