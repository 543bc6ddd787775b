//! Serialises samples as little-endian bytes, for `#[serde(with)]`. Per-element serialisation is too slow for
//! checkpoints.

use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<S: Serializer>(samples: &[f32], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(samples.iter().map(|sample| sample.to_le_bytes()).collect::<Vec<_>>().as_flattened())
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f32>, D::Error> {
    let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
    Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}
