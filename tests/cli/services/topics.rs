//! Topics that are added, grown, trimmed, created again or shared.

use std::collections::BTreeMap;

use runout_kafka::{KafkaSettings, has_topic};
use runout_topologies::OutputReader;
use serde_json::json;

use super::{Deployment, run_kafka_tool};
use crate::harness::*;

/// The broker's `num.partitions`.
const PARTITION_COUNT: usize = 3;

/// Deletes every message of the sensor topic, as retention would.
fn delete_records(deployment: &Deployment) {
    let to_entry = |partition| json!({ "topic": deployment.sensors_topic, "partition": partition, "offset": -1 });
    let partitions: Vec<_> = (0..PARTITION_COUNT).map(to_entry).collect();
    deployment.directory.write_file("offsets.json", json!({ "version": 1, "partitions": partitions }).to_string());
    let path = deployment.directory.resolve_path("offsets.json");
    run_kafka_tool("DeleteRecordsCommand", &format!("--offset-json-file {path}"));
}

#[test]
#[ignore = "needs Kafka"]
fn new_topics_and_partitions_are_read() {
    let deployment = Deployment::new(MINIMAL_FLEET);
    let send_invalid_messages = |topic: &str| {
        TestProducer::new(&deployment.brokers, topic).send_messages((0..40).map(|key| (key.to_string(), "invalid")));
    };
    let (mut stream, second_topic) = (deployment.start_stream(""), format!("{}-more", deployment.sensors_topic));
    stream.wait_for_readiness();
    send_invalid_messages(&deployment.sensors_topic);
    send_invalid_messages(&second_topic);
    stream.wait_until("both topics", |_| deployment.read_rejects().len() == 80);
    run_kafka_tool("TopicCommand", &format!("--alter --topic {second_topic} --partitions 5"));
    send_invalid_messages(&second_topic);
    stream.wait_until("the added partitions", |_| deployment.read_rejects().len() == 120);
    assert!(deployment.read_rejects().iter().any(|reject| reject.source.ends_with("-more/4")));
}

#[test]
#[ignore = "needs Kafka"]
fn retention_loss_is_reported_for_unread_and_read_partitions() {
    let deployment = Deployment::new(MINIMAL_FLEET);
    let (producer, mut stream) = (deployment.create_producer(), deployment.start_stream(""));
    stream.wait_for_readiness();
    stream.stop_gracefully();
    for (loss_count, first_hour) in [(1, 0), (2, 100)] {
        producer.send_rows(&create_readings(first_hour..first_hour + 60));
        delete_records(&deployment);
        producer.send_rows(&create_readings(first_hour + 60..first_hour + 100));
        let mut stream = deployment.start_stream("");
        deployment.wait_for_frames(40 * loss_count, &mut stream);
        stream.wait_for_metric("runout_lost_messages_total", 60);
        stream.stop_gracefully();
        let rejects = deployment.read_rejects();
        let expected_reason = format!("retention removed offsets {first_hour} to {}", first_hour + 59);
        assert_eq!(rejects.len(), loss_count, "{rejects:?}");
        assert!(rejects.iter().any(|reject| reject.reason.contains(&expected_reason)), "{rejects:?}");
    }
}

#[test]
#[ignore = "needs Kafka"]
fn recreated_topic_is_read_from_start() {
    let deployment = Deployment::new(MINIMAL_FLEET);
    let settings = KafkaSettings::from_brokers(&deployment.brokers);
    // The second topic is longer than the first, so the stored offset is within its range.
    for hours in [0..100, 100..250] {
        deployment.create_producer().send_rows(&create_readings(hours.clone()));
        let mut stream = deployment.start_stream("");
        deployment.wait_for_frames(hours.end, &mut stream);
        stream.stop_gracefully();
        run_kafka_tool("TopicCommand", &format!("--delete --topic {}", deployment.sensors_topic));
        assert!(!has_topic(&settings, &deployment.sensors_topic).unwrap());
    }
    assert_eq!(deployment.directory.count_frames(&deployment.output), 250);
    assert!(deployment.read_rejects().iter().any(|reject| reject.reason.contains("created again")));
}

#[test]
#[ignore = "needs Kafka"]
fn outputs_with_default_group_keep_separate_view_keys() {
    let mut deployments = [Deployment::new(&PLANT.fleet), Deployment::new(&PLANT.fleet)];
    let (views_topic, mut expected) = (format!("{}.views", deployments[0].name), Vec::new());
    for (deployment, hour_count) in deployments.iter_mut().zip([CAPTURE_COUNT, 50]) {
        deployment.view_options = format!("--views-topic {views_topic}");
        deployment.publish_hours(0..hour_count, "");
        let mut stream = deployment.start_stream("");
        deployment.wait_for_frames(ASSET_COUNT * hour_count, &mut stream);
        stream.stop_gracefully();
        let output = OutputReader::open(&deployment.directory.resolve_path(&deployment.output)).unwrap();
        let mut values = BTreeMap::new();
        for (view, rows) in output.read_status().unwrap().views {
            values.extend(rows.into_iter().map(|(key, value)| (format!("{view}/{key}"), value)));
        }
        expected.push(values);
    }
    assert!(expected[0] != expected[1] && expected[0].keys().any(|key| key.starts_with("risk/")));

    // By key prefix. The first output's is `runout`, and the second's is `runout-ID`.
    let mut published = BTreeMap::<String, BTreeMap<String, String>>::new();
    for message in read_topic(&deployments[0].brokers, &views_topic) {
        let (prefix, key) = message.key.split_once('/').unwrap();
        let values = published.entry(prefix.to_owned()).or_default();
        match message.payload {
            Some(payload) => values.insert(key.to_owned(), String::from_utf8(payload).unwrap()),
            None => values.remove(key),
        };
    }
    assert_eq!(published.into_values().collect::<Vec<_>>(), expected);
}
