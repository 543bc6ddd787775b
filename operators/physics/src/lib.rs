//! The physics of rotating machines: fault signatures, and the features that measure them in a frame.
//!
//! It takes a machine and its frames, returns [`FrameFeatures`] that depend on no baseline and no model weights, and
//! depends on `runout-fleet`, `runout-signal` and `runout-factors`. Each file in [`mechanisms`] defines one fault mechanism's lines,
//! simulated excitation and alert text, which serving, training, the simulator and the dashboard all read.

mod bearing_site;
mod comb;
pub mod dynamics;
mod features;
pub mod mechanisms;
mod signature;
mod snapshots;
mod speed_estimation;
mod tones;

pub use bearing_site::BearingSite;
pub use comb::{Comb, HARMONIC_COUNT};
pub use features::{FrameFeatures, SensorFeatures, extract_features};
pub use signature::{Aggregation, Frequency, Impacts, Line, LineGroup, Marker, Pattern, Signature, SignatureSet};
pub use snapshots::compute_spectrum_snapshots;
pub use speed_estimation::SpeedEstimate;
pub use tones::GroupLevel;
