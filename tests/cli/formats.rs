//! Every later release opens what an earlier one stored. Never regenerate a fixture: add a new one.

use std::process::Command;

use runout_fleet::{Alert, Block, Body, HealthRow, JournalEntry, Reject, RulBasis, SpectrumRow, ViewRow, WaveformRow};
use runout_kafka::ALERTS_TOPIC;
use runout_storage::Store;
use runout_storage::archive::SensorRow;
use runout_storage::tables::{Table, read_rows};
use serde_json::{Value, json};

use crate::harness::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
/// Of `format-1-fleet`: its topic's partitions, and its frames before and in `continuation.parquet`.
const PARTITION_COUNT: i32 = 3;
const STORED_FRAME_COUNT: usize = 231;
const NEW_FRAME_COUNT: usize = 45;

fn copy_fixture(name: &str) -> TestDirectory {
    let directory = TestDirectory::with_fleet("");
    run_successful_command(Command::new("cp").args(["-R", &format!("{FIXTURES}/{name}/.")]).arg(directory.get_root()));
    directory
}

fn read_expected_rows<T: Table>(directory: &TestDirectory) -> Vec<T> {
    let (location, key) = (directory.resolve_path("expected"), format!("{}.parquet", T::NAME));
    let size = std::fs::metadata(format!("{location}/{key}")).unwrap().len();
    read_rows(&Store::open(&location).unwrap(), &key, size, None, usize::MAX).unwrap()
}

/// Numbers must agree within 0.1%, because the last bits depend on the CPU. All other fields must be equal.
fn assert_rows_close<T>(actual: &[T], expected: &[T], to_json: impl Fn(&T) -> Value) {
    for (actual, expected) in actual.iter().map(&to_json).zip(expected.iter().map(&to_json)) {
        for (column, expected_value) in expected.as_object().unwrap() {
            let is_close = match (actual[column].as_f64(), expected_value.as_f64()) {
                (Some(actual), Some(expected)) => (actual - expected).abs() <= 1e-3 * expected.abs() + 1e-6,
                _ => actual[column] == *expected_value,
            };
            assert!(is_close, "column `{column}` differs:\n  actual {actual}\nexpected {expected}");
        }
    }
    assert_eq!(actual.len(), expected.len());
}

fn assert_tables_close(actual: &Tables, expected: &Tables) {
    assert_rows_close(&actual.alerts, &expected.alerts, |alert| {
        let Alert { id, episode_id, sequence, action, severity, time, mechanism, acknowledged, .. } = alert;
        json!({ "key": [id, episode_id, sequence, action, severity, time, mechanism, acknowledged] })
    });
    assert_rows_close(&actual.health, &expected.health, |row| {
        let mut value = json!(row);
        value["failure_date"] = json!(row.failure_date.map(|date| date.hours_since(row.time)));
        // These follow from the scores, which a later method may compute differently.
        (value["health_index"], value["note"]) = Default::default();
        value
    });
    let [actual, expected] =
        [actual, expected].map(|tables| tables.attributions.iter().filter(|row| row.active).collect::<Vec<_>>());
    assert_rows_close(&actual, &expected, |row| json!({ "key": [row.asset, row.time, row.component, row.mechanism] }));
}

#[test]
fn format_1_fleet_continues_with_same_episodes() {
    let (directory, (broker, brokers)) = (copy_fixture("format-1-fleet"), start_broker(PARTITION_COUNT));
    let stored = directory.read_tables("out");
    assert_eq!((stored.health.len(), stored.alerts.len()), (STORED_FRAME_COUNT, 7));
    directory.run_command(&format!("publish continuation.parquet {brokers}"));
    let arguments = format!("stream --out out {brokers} {FAST_STREAM} --listen 127.0.0.1:0");
    let mut stream = directory.start_process(&arguments);
    directory.wait_for_frames("out", STORED_FRAME_COUNT + NEW_FRAME_COUNT, &mut stream);
    stream.stop_gracefully();

    let (health, attributions) = (read_expected_rows(&directory), read_expected_rows(&directory));
    let tables = directory.read_tables("out");
    assert_tables_close(&tables, &Tables { health, attributions, alerts: read_expected_rows(&directory) }.sort_rows());
    let new_alerts: Vec<_> = tables.alerts.iter().filter(|alert| !stored.alerts.contains(alert)).cloned().collect();
    assert_rows_equal(&read_alert_topic(&broker.get_address(), ALERTS_TOPIC), &new_alerts);
    let manifest = std::fs::read(directory.list_files("out/_state/manifests").last().unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&manifest).unwrap()["format"], 2);

    let mut stream = directory.start_process(&arguments);
    stream.wait_for_readiness();
    let url = stream.wait_for_url();
    stream.wait_until("a checkpoint", |_| fetch_metric(&url, "runout_checkpoints_total") > Some(0));
    stream.stop_gracefully();
    directory.read_tables("out").assert_equal(&tables);
    assert_rows_equal(&read_alert_topic(&broker.get_address(), ALERTS_TOPIC), &new_alerts);
}

#[test]
fn stream_continues_after_life_head_input_is_removed() {
    let (directory, (_broker, brokers)) = (copy_fixture("format-1-fleet"), start_broker(PARTITION_COUNT));
    let fleet = std::fs::read_to_string(directory.resolve_path("fleet.toml")).unwrap();
    directory.write_file("fleet.toml", fleet.replace("sensors.oil_debris = { kind = \"indicator\" }\n", ""));
    directory.run_command(&format!("publish continuation.parquet {brokers}"));
    let mut stream = directory.start_process(&format!("stream --out out {brokers} {FAST_STREAM}"));
    directory.wait_for_frames("out", STORED_FRAME_COUNT + NEW_FRAME_COUNT, &mut stream);
    stream.stop_gracefully();
    let rejects = directory.read_rows::<Reject>("out");
    assert!(rejects.iter().any(|reject| reject.reason.contains("no sensor `oil_debris`")));
    assert_eq!(rejects.iter().find(|reject| reject.reason.contains("panicked")), None);
}

#[test]
fn format_1_replay_is_read_and_continued() {
    let (directory, (_broker, brokers)) = (copy_fixture("format-1"), start_broker(1));
    let stored = directory.read_tables("out");
    let last = stored.health.last().unwrap();
    assert!(!directory.read_rows::<SpectrumRow>("out").is_empty());
    assert!(!directory.read_rows::<WaveformRow>("out").is_empty());
    assert!(!directory.read_rows::<ViewRow>("out").is_empty());
    assert!(!directory.read_rows::<JournalEntry>("out").is_empty());
    assert_eq!(last.rul_basis, RulBasis::ParisLaw);

    let mut stream = directory.start_process(&format!("stream --out out {brokers} {FAST_STREAM}"));
    let body = Body::Block(Block { rate_hz: 12_800.0, rpm: Some(0.0), samples: vec![0.0; 4096] });
    let row = SensorRow { asset: last.asset.clone(), channel: "de".into(), time: last.time.add_seconds(3600.0), body };
    directory.publish_rows(&[row], &brokers);
    directory.wait_for_frames("out", stored.health.len() + 1, &mut stream);
    stream.stop_gracefully();
    // A stopped frame's row comes only from the restored baseline, damage state and episode.
    let next = directory.read_rows::<HealthRow>("out").into_iter().max_by_key(|row| row.time).unwrap();
    assert!(!next.commissioning && (next.rul_hours.unwrap() / last.rul_hours.unwrap() - 1.0).abs() < 0.1);
    assert_eq!(next.rul_mechanism, last.rul_mechanism);
    assert_eq!(directory.read_rows::<Alert>("out").len(), stored.alerts.len());
}

#[test]
fn format_1_model_loads_with_life_head() {
    let model = runout_model::Model::load(format!("{FIXTURES}/format-1/model").as_ref()).unwrap();
    assert!(!model.life_heads.is_empty() && !model.priors.is_empty());
}
