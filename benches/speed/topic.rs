//! A new sensor topic on the test broker, with its producers and streams.

use runout_fleet::Time;
use runout_kafka::messages::encode_arrow;
use runout_kafka::{KafkaSettings, TopicKind, TopicProducer, ensure_topic};
use runout_storage::archive::SensorRow;

use crate::process::{Server, WorkDirectory};

pub struct Topic {
    pub brokers: String,
    pub name: String,
}

impl Topic {
    pub fn with_unique_name() -> Self {
        let brokers = std::env::var("RUNOUT_TEST_BROKERS").expect("run: eval \"$(.ci/services start)\"");
        Self { brokers, name: format!("b{}", Time::now().0) }
    }

    pub fn format_publish_command(&self, options: &str) -> String {
        format!("publish archive --brokers {} --topic {} {options}", self.brokers, self.name)
    }

    /// Also creates the topic.
    pub fn create_producer(&self) -> TopicProducer {
        let settings = KafkaSettings::from_brokers(&self.brokers);
        ensure_topic(&settings, &self.name, TopicKind::Input).unwrap();
        TopicProducer::with_max_message_bytes(&settings, 1_000_000).unwrap()
    }

    /// Sends one asset's `rows` as one message.
    pub fn send_rows(&self, producer: &TopicProducer, rows: &[SensorRow]) {
        producer.send(&self.name, &rows[0].asset, Some(encode_arrow(rows).as_slice())).unwrap();
    }

    /// Starts a stream of this topic into `output`, and waits until it is ready.
    pub fn start_stream(&self, directory: &WorkDirectory, output: &str, worker_count: usize) -> Server {
        let Self { brokers, name } = self;
        let topics = format!("--topic {name} --alerts-topic {name}.alerts --views-topic {name}.views --group {name}");
        let arguments =
            format!("stream --fleet fleet.toml --out {output} --brokers {brokers} {topics} --workers {worker_count}");
        let mut stream = Server::start(directory, &arguments);
        stream.wait_until("readiness", |stream| stream.fetch_text("readyz").is_some());
        stream
    }
}
