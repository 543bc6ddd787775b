//! A broker inside this process, for the demo and for tests.

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use runout_fleet::{Error, Result};

use crate::{ALERTS_TOPIC, EVENTS_TOPIC, HEARTBEATS_TOPIC, SENSORS_TOPIC, VIEWS_TOPIC};

/// It listens on loopback, keeps only 5 MiB a partition, and gives no delivery guarantees.
pub struct EmbeddedBroker(MockCluster<'static, DefaultProducerContext>);

fn to_error(error: rdkafka::error::KafkaError) -> Error {
    Error::unavailable("the embedded broker", error)
}

impl EmbeddedBroker {
    pub fn start(sensor_partition_count: i32) -> Result<Self> {
        Self::start_cluster(1, sensor_partition_count)
    }

    /// Broker 1 leads every partition.
    pub fn start_cluster(broker_count: i32, sensor_partition_count: i32) -> Result<Self> {
        let cluster = MockCluster::new(broker_count).map_err(to_error)?;
        cluster.create_topic(SENSORS_TOPIC, sensor_partition_count, 1).map_err(to_error)?;
        for partition in 0..sensor_partition_count {
            cluster.partition_leader(SENSORS_TOPIC, partition, Some(1)).map_err(to_error)?;
        }
        for topic in [EVENTS_TOPIC, ALERTS_TOPIC, VIEWS_TOPIC, HEARTBEATS_TOPIC] {
            cluster.create_topic(topic, 1, 1).map_err(to_error)?;
        }
        Ok(Self(cluster))
    }

    pub fn get_address(&self) -> String {
        self.0.bootstrap_servers()
    }

    /// Starts or ends an outage of broker 1.
    pub fn set_available(&self, is_available: bool) -> Result<()> {
        if is_available { self.0.broker_up(1) } else { self.0.broker_down(1) }.map_err(to_error)
    }

    /// Moves a partition to broker 2, which must exist, and stops that broker.
    pub fn remove_leader(&self, topic: &str, partition: i32) -> Result<()> {
        self.0.broker_down(2).and_then(|()| self.0.partition_leader(topic, partition, Some(2))).map_err(to_error)
    }
}
