//! Kafka clients.

use std::time::Duration;

use runout_fleet::Alert;
use runout_kafka::messages::encode_arrow;
use runout_kafka::{EmbeddedBroker, KafkaSettings, Message, Offsets, TopicProducer, read_to_end};
use runout_storage::archive::SensorRow;

/// Returns the broker and its `--brokers` option.
pub fn start_broker(sensor_partition_count: i32) -> (EmbeddedBroker, String) {
    let broker = EmbeddedBroker::start(sensor_partition_count).unwrap();
    let option = format!("--brokers {}", broker.get_address());
    (broker, option)
}

/// Each method returns once its messages are delivered.
pub struct TestProducer {
    producer: TopicProducer,
    topic: String,
}

impl TestProducer {
    pub fn new(brokers: &str, topic: &str) -> Self {
        let producer = TopicProducer::with_max_message_bytes(&KafkaSettings::from_brokers(brokers), 8 << 20).unwrap();
        Self { producer, topic: topic.to_owned() }
    }

    /// Takes each message's key and payload.
    pub fn send_messages(&self, messages: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) {
        for (key, payload) in messages {
            self.producer.send(&self.topic, key.as_ref(), Some(payload.as_ref())).unwrap();
        }
        self.producer.flush(Duration::from_secs(60)).unwrap();
    }

    /// Consecutive rows with the same asset and time share a message.
    pub fn send_rows(&self, rows: &[SensorRow]) {
        let captures = rows.chunk_by(|row, next| row.asset == next.asset && row.time == next.time);
        self.send_messages(captures.map(|capture| (&capture[0].asset, encode_arrow(capture))));
    }
}

/// Every committed message of `topic`.
pub fn read_topic(brokers: &str, topic: &str) -> Vec<Message> {
    let (settings, mut messages) = (KafkaSettings::from_brokers(brokers), Vec::new());
    read_to_end(&settings, "test", topic, Offsets::new(), |message| messages.push(message)).unwrap();
    messages
}

/// In the order of [`super::Tables`].
pub fn read_alert_topic(brokers: &str, topic: &str) -> Vec<Alert> {
    let parse_alert = |message: Message| {
        let alert: Alert = serde_json::from_slice(&message.payload.unwrap()).unwrap();
        assert_eq!(message.key, *alert.asset);
        alert
    };
    let mut alerts: Vec<_> = read_topic(brokers, topic).into_iter().map(parse_alert).collect();
    alerts.sort_by_key(|alert| (alert.asset.clone(), alert.time));
    alerts
}
