//! The types that all runout crates share: machines and sensors as the fleet file describes them, input records,
//! output rows and the error type.
//!
//! It parses a fleet file into a [`Fleet`], and depends on no other runout crate.

mod alert;
mod bearing;
mod error;
mod event;
mod file;
mod fingerprint;
mod fleet;
mod journal;
mod machine;
mod mechanism;
mod messages;
pub mod packed;
mod record;
mod rows;
mod status;
mod string_enum;
mod time;
mod units;

pub use alert::{ALERT_SCHEMA_VERSION, Action, Alert, Severity};
pub use bearing::{DefectOrders, Geometry};
pub use error::{Error, Result};
pub use event::{Event, EventKind, Label};
pub use file::FleetError;
pub use fleet::{Asset, AssetId, Channel, Criticality, Fleet};
pub use journal::{JournalAction, JournalEntry, RecordSortKey};
pub use machine::{Bearing, Belt, Direction, Gear, Machine, Motor, Sensor, SensorId, SensorKind, Shaft};
pub use mechanism::Mechanism;
pub use messages::{MessageFormat, Packing, TimeUnit};
pub use record::{Block, Body, MAX_BLOCK_SAMPLES, Origin, Record, Reject};
pub use rows::{AttributionRow, HealthRow, MachineState, RulBasis, SpectrumRow, ViewRow, WaveformRow, Zone};
pub use status::{AssetStatus, LearnedParameters};
pub use string_enum::{StringEnum, UnknownVariant, find_closest_name};
pub use time::Time;
pub use units::{STANDARD_GRAVITY, Unit};

/// A reference-counted name, cheap to clone into every row.
pub type Name = std::sync::Arc<str>;
