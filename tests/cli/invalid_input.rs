//! Invalid input gives a clear error or a reject, and changes nothing else.

use runout_fleet::{Body, HealthRow, JournalAction, JournalEntry, Reject, Time};
use runout_kafka::{EVENTS_TOPIC, SENSORS_TOPIC};
use runout_storage::archive::{SensorRow, encode_archive};
use serde_json::{Value, json};

use crate::harness::*;

const REPLAY: &str = "replay out.parquet --fleet fleet.toml --out out";

#[test]
fn invalid_fleet_file_creates_no_output() {
    let directory = TestDirectory::with_fleet(&PLANT.fleet.replacen("iso_class", "iso_clas", 1));
    directory.write_file("out.parquet", encode_archive(&select_rows(0..1)));
    directory.assert_permanent_error(REPLAY, "fleet.toml, line 3: unknown field `iso_clas`");
    assert!(!std::fs::exists(directory.resolve_path("out")).unwrap());
}

#[test]
fn unsupported_url_creates_no_directory() {
    let directory = TestDirectory::with_fleet(MINIMAL_FLEET);
    directory.write_file("out.parquet", encode_archive(&create_readings(0..3)));
    let paths = directory.list_files(".");
    directory.assert_permanent_error("replay out.parquet --fleet fleet.toml --out other://bucket/out", "not supported");
    assert_eq!(directory.list_files("."), paths);
}

#[test]
fn invalid_records_only_add_rejects() {
    let (directory, mut rows) = (TestDirectory::new(), PLANT.rows.clone());
    let valid_row = rows.iter().find(|row| &*row.channel == "de").unwrap().clone();
    rows.insert(0, SensorRow { asset: "unknown".into(), ..valid_row.clone() });
    rows.insert(9, SensorRow { channel: "dee".into(), ..valid_row.clone() });
    rows.insert(30, SensorRow { time: to_time(1_000_000), ..valid_row.clone() });
    rows.push(SensorRow { body: Body::Reading(1.0), ..valid_row });
    directory.replay_rows(&rows, "out", "").assert_equal(&EXPECTED);
    let mut rejects: Vec<Reject> = directory.read_rows("out");
    rejects.sort_by_key(|reject| reject.position);
    assert_eq!(rejects.iter().map(|reject| reject.position).collect::<Vec<_>>(), [0, 9, 30, rows.len() as i64 - 1]);
    let reasons = ["no asset `unknown`", "did you mean `de`", "in the future", "needs `samples`"];
    for (reject, expected_reason) in rejects.iter().zip(reasons) {
        assert!(reject.reason.contains(expected_reason), "{}", reject.reason);
        assert!(serde_json::from_slice::<Value>(&reject.bytes).unwrap()["channel"].is_string());
    }
}

#[test]
fn output_accepts_only_its_own_replay() {
    let directory = TestDirectory::new();
    let expected = directory.replay_rows(&select_rows(0..5), "out", "");
    directory.run_command(REPLAY);
    directory.write_file("other.parquet", encode_archive(&select_rows(0..6)));
    directory.assert_permanent_error("replay other.parquet --fleet fleet.toml --out out", "another archive");
    directory.read_tables("out").assert_equal(&expected);
    std::fs::remove_dir_all(directory.resolve_path("out/spectra")).unwrap();
    directory.run_command(REPLAY);
    std::fs::remove_dir_all(directory.resolve_path("out/_state")).unwrap();
    directory.assert_permanent_error(REPLAY, "results but no checkpoint");
}

#[test]
fn unknown_kafka_setting_error_omits_value() {
    let (directory, (_broker, brokers)) = (TestDirectory::with_fleet(MINIMAL_FLEET), start_broker(1));
    let mut command = directory.create_command(&format!("alerts {brokers}"));
    let message = run_failing_command(command.env("RUNOUT_KAFKA_SASL_PASWORD", "hunter2"), 2);
    assert!(message.contains("sasl.pasword") && !message.contains("hunter2"), "{message}");
}

#[test]
fn capture_dated_1970_changes_neither_commissioning_nor_rul() {
    let asset = &EXPECTED.health.iter().find(|row| row.rul_hours.is_some()).unwrap().asset;
    let early_rows = select_rows(0..1).into_iter().map(|row| SensorRow { time: Time(41_000_000), ..row });
    let rows: Vec<_> = early_rows.chain(PLANT.rows.iter().cloned()).filter(|row| row.asset == *asset).collect();
    let summarize_health = |tables: &Tables| {
        let health = tables.filter_rows(|name, time| name == &**asset && time >= to_time(0)).health;
        (health.iter().filter(|row| row.commissioning).count(), health.iter().find_map(|row| row.rul_hours).unwrap())
    };
    let (frame_count, rul_hours) = summarize_health(&TestDirectory::new().replay_rows(&rows, "out", ""));
    let (expected_frame_count, expected_rul_hours) = summarize_health(&EXPECTED);
    assert!(frame_count.abs_diff(expected_frame_count) <= 1, "{frame_count}, expected {expected_frame_count}");
    assert!((0.5..2.0).contains(&(rul_hours / expected_rul_hours)), "{rul_hours}, expected {expected_rul_hours}");
}

#[test]
fn event_time_in_epoch_seconds_is_converted() {
    let (directory, (broker, brokers)) = (TestDirectory::with_fleet(MINIMAL_FLEET), start_broker(1));
    let event = json!({ "asset": "pump", "event": "replaced", "time": to_time(2).0 / 1_000_000 });
    TestProducer::new(&broker.get_address(), SENSORS_TOPIC).send_rows(&create_readings(0..5));
    TestProducer::new(&broker.get_address(), EVENTS_TOPIC).send_messages([("pump", event.to_string())]);
    let find_event_time = || {
        directory.read_rows::<JournalEntry>("out").into_iter().find_map(|entry| match entry.what {
            JournalAction::Event(event) => Some(event.time),
            _ => None,
        })
    };
    let mut stream = directory.start_process(&format!("stream --out out {brokers} {FAST_STREAM}"));
    stream.wait_until("the event", |_| find_event_time().is_some());
    assert_eq!(find_event_time(), Some(to_time(2)));
}

#[test]
fn sample_rate_in_kilohertz_does_not_stop_stream() {
    let (directory, (broker, brokers)) = (TestDirectory::with_fleet(MINIMAL_FLEET), start_broker(1));
    let producer = TestProducer::new(&broker.get_address(), SENSORS_TOPIC);
    producer.send_rows(&[create_noise_block(25.6, 480_000)]);
    let count_frames = |asset: &str| {
        let health = directory.read_rows::<HealthRow>("out");
        health.iter().filter(|row| &*row.asset == asset).count()
    };
    for hours in [0..3, 3..6] {
        let mut stream = directory.start_process(&format!("stream --out out {brokers} {FAST_STREAM}"));
        producer.send_rows(&create_readings(hours.clone()));
        stream.wait_until("frames of both assets", |_| count_frames("fan") > 0 && count_frames("pump") == hours.end);
        stream.stop_gracefully();
    }
    assert_eq!(directory.read_rows::<Reject>("out").len(), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn block_of_32_mib_needs_under_1_gb() {
    let directory = TestDirectory::with_fleet(MINIMAL_FLEET);
    directory.write_file("out.parquet", encode_archive(&[create_noise_block(12_800.0, 1 << 23)]));
    let mut replay = directory.start_process(REPLAY);
    while replay.is_running() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", replay.get_id())).unwrap_or_default();
        let peak_kb: Option<u64> =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        assert!(peak_kb < Some(1_000_000), "the peak RSS is {peak_kb:?} kB");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    replay.wait_for_exit(0, 1);
    // The block lasts 655 s.
    assert!(directory.read_tables("out").health.last().unwrap().time.seconds_since(to_time(0)) > 600.0);
}
