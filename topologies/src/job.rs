//! The configuration of a run.

use std::sync::Arc;
use std::time::Duration;

use runout_fleet::{Event, Fleet, Result};
use runout_kafka::{KafkaSettings, Subscription};
use runout_model::Model;
use runout_storage::archive::Archive;

pub(crate) const DEFAULT_GROUP: &str = "runout";

pub struct Job {
    pub fleet: Arc<Fleet>,
    /// `None` keeps the output's own model, which for a new output is the built-in one.
    pub model: Option<Arc<Model>>,
    pub input: JobInput,
    /// A directory, or `s3://bucket/prefix`.
    pub output_location: String,
    pub events: Vec<Event>,
    /// In this process.
    pub worker_count: usize,
    pub cluster: Option<Cluster>,
    pub checkpoint_interval: Duration,
    /// How often staged rows become table files.
    pub publish_interval: Duration,
}

pub enum JobInput {
    Archive {
        archive: Arc<Archive>,
        /// An output whose journal and models are repeated.
        journal_location: Option<String>,
    },
    Kafka(Box<StreamOptions>),
}

#[derive(Clone)]
pub struct StreamOptions {
    pub settings: KafkaSettings,
    /// `None` is `runout`, unless another output has claimed that group.
    pub group: Option<String>,
    /// One that starts with `^` is a regular expression.
    pub sensor_topics: Vec<String>,
    pub events_topic: String,
    pub alerts_topic: String,
    pub views_topic: String,
    pub heartbeats_topic: String,
    /// Publish nothing to Kafka.
    pub is_shadow: bool,
    /// Keep the accepted records, as the table `archive`.
    pub record_archive: bool,
}

impl StreamOptions {
    pub fn new(settings: KafkaSettings) -> Self {
        Self {
            settings,
            group: None,
            sensor_topics: vec![runout_kafka::SENSORS_TOPIC.into()],
            events_topic: runout_kafka::EVENTS_TOPIC.into(),
            alerts_topic: runout_kafka::ALERTS_TOPIC.into(),
            views_topic: runout_kafka::VIEWS_TOPIC.into(),
            heartbeats_topic: runout_kafka::HEARTBEATS_TOPIC.into(),
            is_shadow: false,
            record_archive: false,
        }
    }

    /// The `group.id` of consumers that commit nothing.
    pub(crate) fn get_reader_group(&self) -> &str {
        self.group.as_deref().unwrap_or(DEFAULT_GROUP)
    }

    pub(crate) fn list_input_topics(&self) -> Vec<String> {
        self.sensor_topics.iter().chain([&self.events_topic]).cloned().collect()
    }

    /// No pattern among `topics` matches a topic that the stream writes.
    pub(crate) fn create_subscription(&self, topics: Vec<String>) -> Result<Subscription> {
        Subscription::new(
            topics,
            [&self.alerts_topic, &self.views_topic, &self.heartbeats_topic].map(String::clone).into(),
        )
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub addresses: Vec<String>,
    pub process_index: usize,
    /// Authenticates the processes to each other. With `None`, process 0 passes a random one through the output.
    pub secret: Option<String>,
}

impl Job {
    pub(crate) fn get_stream_options(&self) -> Option<&StreamOptions> {
        if let JobInput::Kafka(options) = &self.input { Some(options) } else { None }
    }

    /// The options of a stream that publishes to Kafka.
    pub(crate) fn get_publishing_options(&self) -> Option<&StreamOptions> {
        self.get_stream_options().filter(|options| !options.is_shadow)
    }

    /// Whether this is the process that writes the output.
    pub fn is_leader(&self) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.process_index == 0)
    }

    /// Differs between jobs that would give different rows from the same records and model.
    pub(crate) fn compute_fingerprint(&self) -> u64 {
        let archive = match &self.input {
            JobInput::Archive { archive, journal_location } => Some((archive.get_fingerprint(), journal_location)),
            JobInput::Kafka(_) => None,
        };
        // Manifests store the hash, so the shape of this tuple is part of the format.
        let json = serde_json::to_vec(&(&self.fleet.text, archive, &self.events, false)).expect("plain data");
        xxhash_rust::xxh3::xxh3_64(&json)
    }
}
