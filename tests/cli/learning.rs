//! Training, backtests, and model changes in a running stream.

use std::time::Duration;

use rand::RngExt;
use runout_fleet::{Body, HealthRow, JournalAction, JournalEntry};
use runout_model::Model;
use runout_simulator::create_rng;
use runout_storage::Store;
use runout_storage::archive::{SensorRow, encode_archive};
use runout_topologies::models::get_pinned_version;
use serde_json::Value;

use crate::harness::*;

const WEAR_FLEET: &str = r#"
[machines.m]
commissioning = "10h"
rul_horizon = "60h"
sensors.wear.kind = "indicator"
sensors.load.kind = "condition"
[assets]
"#;

/// 30 assets whose `wear` reading grows towards failure under two loads. One life in five is censored.
fn write_failure_history(directory: &TestDirectory) {
    let (mut rows, mut events, mut fleet) = (Vec::new(), "asset,time,event\n".to_owned(), WEAR_FLEET.to_owned());
    for index in 0..30 {
        let (name, mut rng) = (format!("m{index}"), create_rng(8, index));
        let (life_hours, has_failed) = (rng.random_range(90..200), index % 5 != 0);
        for age in 0..if has_failed { life_hours } else { life_hours / 2 } {
            let load = f64::from(rng.random_range(1..3));
            let growth = ((age as f64 - life_hours as f64) / 30.0).exp();
            let wear = 50.0 * load + 8.0 * growth + rng.random_range(-0.3..0.3);
            rows.extend([("wear", wear), ("load", load)].map(|(channel, value)| SensorRow {
                asset: name.as_str().into(),
                channel: channel.into(),
                time: to_time(age),
                body: Body::Reading(value),
            }));
        }
        fleet += &format!("{name}.machine = \"m\"\n");
        events.extend(has_failed.then(|| format!("{name},{},failed\n", to_time(life_hours))));
    }
    directory.write_file("lives.parquet", encode_archive(&rows));
    directory.write_file("fleet.toml", fleet);
    directory.write_file("events.csv", events);
}

#[test]
fn life_head_interval_covers_held_out_assets() {
    let directory = TestDirectory::with_fleet("");
    write_failure_history(&directory);
    let arguments = "evaluate lives.parquet --fleet fleet.toml --events events.csv --folds 2 --json --device cpu";
    let report: Value = serde_json::from_str(&directory.run_command(arguments)).unwrap();
    let get_metric = |name: &str| report["overall"][name].as_f64().unwrap();
    assert!(get_metric("rul_rmse_hours") < 5.0 && get_metric("range_coverage") > 0.85, "{}", report["overall"]);
    assert_eq!(get_metric("failures_warned"), 24.0);
}

#[test]
fn model_swap_needs_no_restart_and_replays_from_journal() {
    let (directory, (_broker, brokers)) = (TestDirectory::new(), start_broker(32));
    directory.run_command("train --simulated 2 --out model --steps 5 --device cpu");
    let trained_version = Model::load(directory.resolve_path("model").as_ref()).unwrap().card.version;
    let arguments = format!("stream --fleet fleet.toml --out live {brokers} --record --checkpoint-every 200ms");
    let process_hours = |stream: &mut Process, first_hour: usize| {
        directory.publish_rows(&select_rows(first_hour..first_hour + 8), &brokers);
        directory.wait_for_frames("live", ASSET_COUNT * (first_hour + 8), stream);
    };
    let mut stream = directory.start_process(&arguments);
    process_hours(&mut stream, 0);
    stream.stop_gracefully();
    let mut stream = directory.start_process(&format!("{arguments} --model model"));
    process_hours(&mut stream, 8);
    assert!(directory.run_command("models live --roll-back").contains("pinned"));
    stream.wait_until("the rollback", |_| {
        let journal = directory.read_rows::<JournalEntry>("live");
        journal.iter().filter(|entry| matches!(entry.what, JournalAction::Model(_))).count() == 2 * ASSET_COUNT
    });
    process_hours(&mut stream, 16);
    stream.stop_gracefully();

    let built_in_version = Model::built_in().card.version.clone();
    let store = Store::open(&directory.resolve_path("live")).unwrap();
    assert_eq!(get_pinned_version(&store).unwrap(), Some(built_in_version.clone()));
    for row in directory.read_rows::<HealthRow>("live") {
        let is_trained = (to_time(8)..to_time(16)).contains(&row.time);
        assert_eq!(&row.model_version, if is_trained { &trained_version } else { &built_in_version });
    }
    directory.replay_journal("live").assert_equal(&directory.read_tables("live"));
}

#[test]
#[ignore = "takes minutes"]
fn fine_tuning_does_not_delay_alerts() {
    let (directory, (_broker, brokers)) = (TestDirectory::new(), start_broker(32));
    let mut stream = directory.start_process(&format!(
        "stream --fleet fleet.toml --out live {brokers} --checkpoint-every 500ms --tune-every 1s --device cpu"
    ));
    let count_rounds = |stream: &Process| {
        stream.get_log().lines().filter(|line| line.contains("now serves") || line.contains("weights stay")).count()
    };
    for (round, hours) in [0, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60].windows(2).enumerate() {
        directory.publish_rows(&select_rows(hours[0]..hours[1]), &format!("{brokers} --speed 18000"));
        directory.wait_for_frames("live", ASSET_COUNT * hours[1], &mut stream);
        stream.wait_until("a fine-tuning round", |stream| count_rounds(stream) > round);
        std::thread::sleep(Duration::from_millis(200));
    }
    assert!(stream.get_log().contains("now serves"), "{}", stream.get_log());
    stream.stop_gracefully();
    let list_raised = |tables: &Tables| {
        let alerts = tables.alerts.iter().filter(|alert| alert.sequence == 1);
        alerts.map(|alert| ((alert.asset.clone(), alert.mechanism), alert.time)).collect::<Vec<_>>()
    };
    let (tuned, untuned) = (list_raised(&directory.read_tables("live")), list_raised(&EXPECTED));
    let is_no_later = tuned.iter().zip(&untuned).all(|(tuned, untuned)| tuned.0 == untuned.0 && tuned.1 <= untuned.1);
    assert!(is_no_later && tuned.len() == untuned.len(), "{tuned:?}\n{untuned:?}");
}
