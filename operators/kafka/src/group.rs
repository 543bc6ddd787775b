//! A consumer group's committed offsets, and the owner that their metadata names.
//!
//! Two programs that share a default group name would overwrite each other's offsets and keys. So each commit names its
//! owner, and a program that finds another owner on the default group uses a group of its own.

use std::collections::btree_map::Entry;
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};
use runout_fleet::Result;

use crate::admin::list_partitions;
use crate::client::{KafkaConsumer, REQUEST_TIMEOUT, drain_events};
use crate::{KafkaSettings, Offsets, Position, Positions};

/// The time in which a simultaneous claim of the default group becomes visible.
const CLAIM_DELAY: Duration = Duration::from_millis(300);

pub struct ConsumerGroup {
    pub name: String,
    consumer: KafkaConsumer,
    settings: KafkaSettings,
    /// Its partition 0 carries the claim.
    topic: String,
    owner: String,
}

impl ConsumerGroup {
    /// Claims `requested_name`, or without one `default_name` unless that has another owner, and else `DEFAULT-OWNER`.
    pub fn claim(
        settings: &KafkaSettings,
        requested_name: Option<&str>,
        default_name: &str,
        topic: &str,
        owner: &str,
    ) -> Result<Self> {
        let open = |name: &str| {
            let (consumer, settings) = (settings.create_consumer(&[("group.id", name)])?, settings.clone());
            Ok::<_, runout_fleet::Error>(Self {
                name: name.to_owned(),
                consumer,
                settings,
                topic: topic.to_owned(),
                owner: owner.to_owned(),
            })
        };
        let group = open(requested_name.unwrap_or(&format!("{default_name}-{owner}")))?;
        if requested_name.is_none() && !group.fetch_owner().is_ok_and(|current| current.is_some()) {
            let default_group = open(default_name)?;
            if default_group.fetch_owner()?.is_none() {
                default_group.renew_claim()?;
                std::thread::sleep(CLAIM_DELAY);
            }
            if default_group.fetch_owner()?.is_none_or(|current| current == owner) {
                return Ok(default_group);
            }
        }
        group.renew_claim().map(|()| group)
    }

    fn fetch_committed(&self) -> Result<TopicPartitionList> {
        let committed = list_partitions(&self.consumer, &self.topic).and_then(|partitions| {
            let mut list = TopicPartitionList::new();
            partitions.into_iter().for_each(|partition| _ = list.add_partition(&self.topic, partition));
            if list.count() == 0 { Ok(list) } else { self.consumer.committed_offsets(list, REQUEST_TIMEOUT) }
        });
        committed.map_err(|error| self.convert_error(error))
    }

    fn convert_error(&self, error: KafkaError) -> runout_fleet::Error {
        self.settings.convert_error(&format!("using consumer group {}", self.name), error)
    }

    fn fetch_owner(&self) -> Result<Option<String>> {
        let committed = self.fetch_committed()?;
        Ok(committed
            .find_partition(&self.topic, 0)
            .map(|entry| entry.metadata().to_owned())
            .filter(|owner| !owner.is_empty()))
    }

    /// The committed offsets of the claimed topic.
    pub fn fetch_offsets(&self) -> Result<Offsets> {
        let committed = self.fetch_committed()?;
        let offsets =
            committed.elements().into_iter().filter_map(|entry| Some((entry.partition(), entry.offset().to_raw()?)));
        Ok(offsets.filter(|(_, offset)| *offset >= 0).collect())
    }

    /// Commits the group's offsets again. Unless it is renewed, a claim expires with them, by default after 7 days.
    pub fn renew_claim(&self) -> Result<()> {
        let mut offsets = self.fetch_offsets()?;
        if let Entry::Vacant(entry) = offsets.entry(0) {
            let watermarks = self.consumer.fetch_watermarks(&self.topic, 0, REQUEST_TIMEOUT);
            entry.insert(watermarks.map_err(|error| self.convert_error(error))?.0);
        }
        self.commit_offsets(offsets.iter().map(|(partition, offset)| (&*self.topic, *partition, *offset)))
    }

    /// Copies a checkpoint's positions to the group, so that lag tools show them, and renews the claim.
    pub fn commit_positions(&self, positions: &Positions) -> Result<()> {
        let watermarks = self.consumer.fetch_watermarks(&self.topic, 0, REQUEST_TIMEOUT);
        let claim = (&*self.topic, 0, watermarks.map_err(|error| self.convert_error(error))?.1);
        let offsets = positions.iter().filter_map(|(name, position)| {
            let (topic, partition) = Position::parse_key(name)?;
            Some((topic, partition, position.offset?))
        });
        self.commit_offsets(offsets.chain([claim]))
    }

    /// Takes each topic, partition and next offset, and waits for the broker.
    pub fn commit_offsets<'a>(&self, offsets: impl Iterator<Item = (&'a str, i32, i64)>) -> Result<()> {
        let mut list = TopicPartitionList::new();
        for (topic, partition, offset) in offsets {
            let mut entry = list.add_partition(topic, partition);
            entry.set_metadata(&self.owner);
            entry.set_offset(Offset::Offset(offset)).map_err(|error| self.convert_error(error))?;
        }
        drain_events(&self.consumer);
        if list.count() == 0 {
            Ok(())
        } else {
            self.consumer.commit(&list, CommitMode::Sync).map_err(|error| self.convert_error(error))
        }
    }
}
