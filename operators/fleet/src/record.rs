//! Sensor records: scalar readings and waveform blocks.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{AssetId, Channel, Fleet, Name, SensorId, Time};

/// The longest block that one row or message may carry.
pub const MAX_BLOCK_SAMPLES: usize = 1 << 25;
/// The maximum lead of a sensor's clock over the system clock.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(3600);

/// A file and row, or a topic's partition and offset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub source: Name,
    pub position: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub rate_hz: f64,
    pub rpm: Option<f64>,
    /// In the sensor's own unit.
    #[serde(with = "crate::packed")]
    pub samples: Vec<f32>,
}

impl Block {
    /// In seconds.
    pub fn get_duration(&self) -> f64 {
        self.samples.len() as f64 / self.rate_hz
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// In the sensor's own unit. An out-of-range or NaN value is kept, as evidence of a sensor fault.
    Reading(f64),
    Block(Block),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub asset: AssetId,
    pub sensor: SensorId,
    pub time: Time,
    pub body: Body,
    pub origin: Origin,
}

/// A row of the `rejects` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reject {
    pub source: Name,
    pub position: i64,
    pub asset: Option<Name>,
    pub reason: String,
    pub bytes: Vec<u8>,
}

impl Reject {
    pub fn new(origin: Origin, asset: Option<Name>, reason: String, bytes: Vec<u8>) -> Self {
        Self { source: origin.source, position: origin.position, asset, reason, bytes }
    }
}

impl Body {
    /// The reason to reject this body as a record of `channel` at `time`. `now` is the system time.
    pub fn find_rejection_reason(&self, fleet: &Fleet, channel: Channel, time: Time, now: Time) -> Option<String> {
        let sensor = fleet.get_asset(channel.asset).machine.get_sensor(channel.sensor);
        let (name, kind) = (&sensor.name, sensor.kind);
        Some(match self {
            _ if time > now + CLOCK_TOLERANCE => format!("{time} is in the future; check the sensor's clock and zone"),
            _ if time < Time(0) => format!("{time} is before 1970; check the sensor's clock and the time's unit"),
            Self::Reading(_) if kind.is_waveform() => {
                format!("`{name}` is of kind {kind} and needs `samples`; declare a single value as an indicator")
            }
            Self::Reading(_) => return None,
            Self::Block(_) if !kind.is_waveform() => format!("`{name}` is of kind {kind} and needs a `value`"),
            Self::Block(block) if !(1.0..=1e7).contains(&block.rate_hz) => {
                format!("`sample_rate` must be from 1 Hz to 10 MHz, and is {}", block.rate_hz)
            }
            Self::Block(block) if !(1..=MAX_BLOCK_SAMPLES).contains(&block.samples.len()) => {
                format!("a block has from 1 to {MAX_BLOCK_SAMPLES} samples, and this has {}", block.samples.len())
            }
            Self::Block(block) if time.add_seconds(block.get_duration()) > now + CLOCK_TOLERANCE => format!(
                "{} samples at a `sample_rate` of {} Hz end at {}, which is in the future; check `sample_rate`",
                block.samples.len(),
                block.rate_hz,
                time.add_seconds(block.get_duration())
            ),
            Self::Block(_) => return None,
        })
    }

    /// A platform-independent hash that distinguishes duplicate records from conflicting ones.
    pub fn compute_digest(&self) -> u64 {
        match self {
            Self::Reading(value) => value.to_bits(),
            Self::Block(block) => {
                // Position-dependent mixing in independent lanes vectorises, and needs no cast of floats to bytes.
                let mut lanes = [0u32; 32];
                for chunk in block.samples.chunks(lanes.len()) {
                    for (lane, sample) in lanes.iter_mut().zip(chunk) {
                        *lane = (lane.rotate_left(5) ^ sample.to_bits()).wrapping_add(0x9e37_79b9);
                    }
                }
                let header = [block.rate_hz, block.rpm.unwrap_or(-1.0), block.samples.len() as f64];
                let lanes = lanes.iter().flat_map(|lane| lane.to_le_bytes());
                xxh3_64(&header.iter().flat_map(|value| value.to_le_bytes()).chain(lanes).collect::<Vec<_>>())
            }
        }
    }

    /// The row as a JSON sensor message.
    pub fn to_json(&self, asset: &str, channel: &str, time: Option<Time>) -> Vec<u8> {
        #[derive(Serialize)]
        struct Message<'a> {
            asset: &'a str,
            channel: &'a str,
            time: Option<Time>,
            #[serde(skip_serializing_if = "Option::is_none")]
            value: Option<f64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            sample_rate: Option<f64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            rpm: Option<f64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            samples: Option<&'a [f32]>,
        }
        let (value, block) = match self {
            Self::Reading(value) => (Some(*value), None),
            Self::Block(block) => (None, Some(block)),
        };
        let (sample_rate, rpm) = (block.map(|block| block.rate_hz), block.and_then(|block| block.rpm));
        let samples = block.map(|block| &block.samples[..]);
        serde_json::to_vec(&Message { asset, channel, time, value, sample_rate, rpm, samples })
            .expect("strings and numbers serialise to JSON")
    }
}

impl Record {
    /// The time one sample period after the last sample.
    pub fn get_end_time(&self) -> Time {
        match &self.body {
            Body::Reading(_) => self.time,
            Body::Block(block) => self.time.add_seconds(block.get_duration()),
        }
    }

    /// Its size in memory, including the samples.
    pub fn get_byte_size(&self) -> usize {
        size_of::<Self>() + if let Body::Block(block) = &self.body { size_of_val(&block.samples[..]) } else { 0 }
    }

    /// Its `rejects` row, whose `bytes` can be republished once the cause is fixed.
    pub fn into_reject(self, fleet: &Fleet, reason: String) -> Reject {
        let asset = fleet.get_asset(self.asset);
        let bytes = self.body.to_json(&asset.name, &asset.machine.get_sensor(self.sensor).name, Some(self.time));
        Reject::new(self.origin, Some(asset.name.clone()), reason, bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_that_ends_after_clock_tolerance_is_rejected() {
        let text = "[machines.m]\nsensors.de.kind = \"acceleration\"\n[assets]\np1.machine = \"m\"";
        let (fleet, now) = (Fleet::parse(text).unwrap(), Time(1_735_689_600_000_000));
        let find_reason = |rate_hz, sample_count| {
            let body = Body::Block(Block { rate_hz, rpm: None, samples: vec![0.0; sample_count] });
            body.find_rejection_reason(&fleet, Channel { asset: 0, sensor: 0 }, now, now)
        };
        assert_eq!(find_reason(1.0, 3600), None);
        assert_eq!(find_reason(25_600.0, 3601), None);
        let reason = find_reason(1.0, 3601).unwrap();
        assert!(reason.contains("`sample_rate` of 1 Hz") && reason.contains("in the future"), "{reason}");
    }
}
