//! Kafka clients and message formats: the sensor source, the transactional alert producer, and plain producers and
//! readers. No other crate uses rdkafka.

mod admin;
mod alert_producer;
mod client;
mod embedded;
mod ffi;
mod group;
pub mod messages;
mod partition;
mod producer;
mod source;
mod topic_reader;
mod watermarks;

pub use admin::{TopicKind, ensure_topic, has_topic};
pub use alert_producer::{AlertProducer, TopicPosition};
pub use client::KafkaSettings;
pub use embedded::EmbeddedBroker;
pub use group::ConsumerGroup;
pub use partition::{DataLoss, Position, Positions};
pub use producer::TopicProducer;
pub use source::{KafkaSource, SourceItem, SourceProgress};
pub use topic_reader::{Message, Offsets, TopicReader, read_to_end};
pub use watermarks::{Subscription, fetch_start_positions};

pub const SENSORS_TOPIC: &str = "runout.sensors";
pub const EVENTS_TOPIC: &str = "runout.events";
pub const ALERTS_TOPIC: &str = "runout.alerts";
pub const VIEWS_TOPIC: &str = "runout.views";
pub const HEARTBEATS_TOPIC: &str = "runout.heartbeats";
