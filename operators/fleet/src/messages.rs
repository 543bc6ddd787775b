//! The layout of the gateways' JSON messages: the fleet file's `[messages]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

crate::string_enum! {
    TimeUnit { Seconds = "s", Milliseconds = "ms", Microseconds = "us", Nanoseconds = "ns" }
}

impl TimeUnit {
    /// The length of one unit in microseconds.
    pub fn to_microseconds(self) -> f64 {
        match self {
            Self::Seconds => 1e6,
            Self::Milliseconds => 1e3,
            Self::Microseconds => 1.0,
            Self::Nanoseconds => 1e-3,
        }
    }
}

crate::string_enum! {
    /// The binary encoding of samples in a base64 string.
    Packing { Int16Le = "int16-le", Int16Be = "int16-be", Float32Le = "float32-le", Float32Be = "float32-be" }
}

/// Each `String` is the dotted path of a field.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MessageFormat {
    pub asset: String,
    pub channel: String,
    pub time: String,
    pub sample_rate: String,
    pub samples: String,
    pub scale: String,
    pub rpm: String,
    pub value: String,
    /// The number of a capture's samples that earlier messages carried, where all of them carry the capture's time.
    pub sample_offset: String,
    /// The path of each channel's samples or reading, where one message carries several.
    pub channels: BTreeMap<String, String>,
    pub time_unit: TimeUnit,
    pub packing: Option<Packing>,
    /// For messages that carry no sample rate.
    pub sample_rate_hz: Option<f64>,
    /// For messages that carry no scale.
    pub sample_scale: f64,
    /// Count, and do not reject, messages for devices that the fleet file does not name.
    pub ignore_unknown: bool,
}

impl Default for MessageFormat {
    fn default() -> Self {
        Self {
            asset: "asset".into(),
            channel: "channel".into(),
            time: "time".into(),
            sample_rate: "sample_rate".into(),
            samples: "samples".into(),
            scale: "scale".into(),
            rpm: "rpm".into(),
            value: "value".into(),
            sample_offset: "sample_offset".into(),
            channels: BTreeMap::new(),
            time_unit: TimeUnit::Milliseconds,
            packing: None,
            sample_rate_hz: None,
            sample_scale: 1.0,
            ignore_unknown: false,
        }
    }
}
