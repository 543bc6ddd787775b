//! Rows are causal and deterministic, for any row order, worker count and source.

use std::time::Duration;

use runout_fleet::{Action, Alert, Fleet, JournalAction, JournalEntry};
use runout_kafka::ALERTS_TOPIC;

use crate::harness::*;

#[test]
fn truncated_archive_gives_prefix_of_rows() {
    let tables = TestDirectory::new().replay_rows(&select_rows(0..47), "out", "");
    tables.assert_equal(&EXPECTED.filter_rows(|_, time| time < to_time(47)));
}

#[test]
fn reversed_archive_with_duplicates_gives_same_rows() {
    let rows: Vec<_> = PLANT.rows.iter().rev().chain(&PLANT.rows[40..60]).cloned().collect();
    TestDirectory::new().replay_rows(&rows, "out", "").assert_equal(&EXPECTED);
}

#[test]
fn worker_count_does_not_change_rows_with_events() {
    let directory = TestDirectory::new();
    let fleet = Fleet::parse(&PLANT.fleet).unwrap();
    let events: Vec<_> = fleet.assets.iter().map(|asset| format!("{},{},replaced", asset.name, to_time(58))).collect();
    directory.write_file("events.csv", format!("asset,time,event\n{}\n", events.join("\n")));
    let expected = directory.replay_rows(&PLANT.rows, "one", "--events events.csv --workers 1");
    assert!(expected.alerts.iter().any(|alert| alert.reason.contains("replaced")));
    for (index, worker_count) in [2, 3, 5, 2, 3, 5].into_iter().enumerate() {
        let options = format!("--events events.csv --workers {worker_count} --out out-{index}");
        directory.run_command(&format!("replay one.parquet --fleet fleet.toml {options}"));
        directory.read_tables(&format!("out-{index}")).assert_equal(&expected);
    }
}

#[test]
fn stream_equals_replay_across_restart() {
    let (directory, (broker, brokers)) = (TestDirectory::new(), start_broker(32));
    // The embedded broker retains 5 MiB a partition, so five hours are sent at a time.
    for (worker_count, format, hours) in [(1, "arrow", 0..35), (3, "json", 35..CAPTURE_COUNT)] {
        let mut stream =
            directory.start_process(&format!("stream --out live {brokers} {FAST_STREAM} --workers {worker_count}"));
        for hour in hours.step_by(5) {
            directory.publish_rows(&select_rows(hour..hour + 5), &format!("{brokers} --format {format}"));
            directory.wait_for_frames("live", ASSET_COUNT * (hour + 5), &mut stream);
        }
        stream.stop_gracefully();
    }
    directory.read_tables("live").assert_equal(&EXPECTED);
    assert_rows_equal(&read_alert_topic(&broker.get_address(), ALERTS_TOPIC), &EXPECTED.alerts);

    let mechanism = EXPECTED.alerts[0].mechanism;
    let stdout = directory.run_command(&format!("alerts {brokers} --no-follow --json --mechanism {mechanism}"));
    assert_eq!(stdout.lines().count(), EXPECTED.alerts.iter().filter(|alert| alert.mechanism == mechanism).count());
}

#[test]
fn stream_continues_replay_and_fleet_edit_resets_one_asset() {
    let (directory, (broker, brokers)) = (TestDirectory::new(), start_broker(32));
    let history = directory.replay_rows(&select_rows(0..55), "out", "");
    let edited = &*EXPECTED.health[0].asset;
    let machine_type = Fleet::parse(&PLANT.fleet).unwrap().assets[0].machine.kind.clone();
    let replacement =
        format!("aaa-new.machine = \"{machine_type}\"\n{edited} = {{ bearings.drive_end.designation = \"6205\",");
    directory.write_file("fleet.toml", PLANT.fleet.replace(&format!("{edited} = {{"), &replacement));
    let mut stream = directory.start_process(&format!("stream --out out {brokers} {FAST_STREAM}"));
    directory.publish_rows(&select_rows(55..CAPTURE_COUNT), &brokers);
    directory.wait_for_frames("out", ASSET_COUNT * CAPTURE_COUNT, &mut stream);
    stream.stop_gracefully();

    let tables = directory.read_tables("out");
    let edited_health = tables.filter_rows(|asset, time| asset == edited && time >= to_time(55)).health;
    assert!(edited_health.iter().all(|row| row.commissioning));
    tables.filter_rows(|asset, _| asset != edited).assert_equal(&EXPECTED.filter_rows(|asset, _| asset != edited));

    let is_open = |alert: &&Alert| {
        let is_newer = |other: &Alert| other.episode_id == alert.episode_id && other.sequence > alert.sequence;
        alert.action != Action::Cleared && !history.alerts.iter().any(is_newer)
    };
    let open_alerts: Vec<_> = history.alerts.iter().filter(is_open).collect();
    let mut announced = read_alert_topic(&broker.get_address(), ALERTS_TOPIC);
    announced.retain(|alert| alert.time < to_time(55));
    assert!(!open_alerts.is_empty() && open_alerts.iter().all(|alert| announced.contains(alert)));
    assert_eq!(announced.len(), open_alerts.len());
}

#[test]
fn journal_replay_reproduces_late_records() {
    let directory = TestDirectory::with_fleet(&format_fleet_with_timeout("300ms"));
    let (broker, brokers) = start_broker(32);
    let mut stream = directory.start_process(&format!("stream --out live {brokers} {FAST_STREAM} --record --shadow"));
    // One sensor of each machine delivers hours late.
    let (late_rows, timely_rows): (Vec<_>, Vec<_>) =
        select_rows(0..20).into_iter().partition(|row| &*row.channel == "de" && row.time >= to_time(15));
    for rows in [timely_rows, late_rows] {
        directory.publish_rows(&rows, &brokers);
        std::thread::sleep(Duration::from_secs(2));
    }
    stream.wait_until("the late records", |_| {
        directory.read_rows::<JournalEntry>("live").iter().any(|entry| matches!(entry.what, JournalAction::Late(_)))
    });
    std::thread::sleep(Duration::from_secs(2));
    stream.stop_gracefully();
    assert!(read_topic(&broker.get_address(), ALERTS_TOPIC).is_empty());

    let tables = directory.read_tables("live");
    directory.replay_journal("live").assert_equal(&tables);
    assert_ne!(directory.replay_rows(&select_rows(0..20), "sorted", ""), tables);
}
