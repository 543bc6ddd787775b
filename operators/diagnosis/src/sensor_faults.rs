//! Detects faults of the measurement, as distinct from faults of the machine.

use runout_fleet::{Machine, SensorId, Time};
use runout_physics::SensorFeatures;
use runout_signal::to_decibels;

use crate::baseline::Baseline;
use crate::scoring::{MEAN_INDEX, RMS_INDEX};

const MAX_LOST_FRACTION: f32 = 0.02;
/// A bias has drifted when it differs from its baseline by this multiple of the RMS, and of its standard deviation.
const BIAS: (f32, f32) = (3.0, 10.0);
/// A sensor is silent after this many of its longest recent intervals, and no sooner than these seconds.
const SILENCE: (f64, f64) = (10.0, 600.0);
/// Clipping at a level this far above the baseline is caused by the machine.
const OVERLOAD_DB: f32 = 6.0;

runout_fleet::string_enum! {
    /// Each string completes the alert text "sensor X sends ...".
 SensorFault { Flat = "a flat line",
        Dropouts = "dropouts",
        Clipping = "clipping",
        Bias = "a drifting bias",
        Weak = "almost no signal while the machine runs",
        NoPulses = "no usable pulses while the machine runs",
        ZeroSpeed = "a speed of zero while the machine runs",
        ImplausibleReading = "impossible readings",
        Silent = "nothing",
 AnalysisFailure = "data that runout failed to analyse",
    }
}

impl SensorFault {
    /// Whether the capture is still valid evidence about the machine.
    pub fn is_capture_usable(self) -> bool {
        matches!(self, Self::Bias)
    }
}

pub fn detect_capture_fault(features: &SensorFeatures, levels: &Baseline) -> Option<SensorFault> {
    let (quality, statistics) = (
        &features.quality,
        levels.find_largest_regime().map(|(_, statistics)| statistics).filter(|_| levels.ready_time.is_some()),
    );
    let max_rms_db = levels
        .list_regimes()
        .map(|(_, statistics)| statistics.center[RMS_INDEX])
        .reduce(f32::max)
        .filter(|_| statistics.is_some());
    let has_drifted = statistics.is_some_and(|statistics| {
        let signal = quality.rms.max(10f32.powf(statistics.center[RMS_INDEX] / 20.0));
        (quality.mean - statistics.center[MEAN_INDEX]).abs()
            > (BIAS.0 * signal).max(BIAS.1 * statistics.deviation[MEAN_INDEX])
    });
    match () {
        () if quality.lost_fraction > 0.98 || quality.rms <= 1e-6 * quality.mean.abs() => Some(SensorFault::Flat),
        () if quality.is_clipped
            && max_rms_db.is_some_and(|statistics| to_decibels(quality.rms.powi(2)) < statistics + OVERLOAD_DB) =>
        {
            Some(SensorFault::Clipping)
        }
        () if quality.lost_fraction > MAX_LOST_FRACTION && !quality.is_clipped => Some(SensorFault::Dropouts),
        () => has_drifted.then_some(SensorFault::Bias),
    }
}

/// The time of a sensor's last frame, and its longest recent interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct SensorLiveness {
    pub last_time: Option<Time>,
    pub max_interval_seconds: f64,
}

impl SensorLiveness {
    pub fn record_arrival(&mut self, time: Time) {
        self.max_interval_seconds =
            self.last_time.map_or(0.0, |last_time| time.seconds_since(last_time).max(0.99 * self.max_interval_seconds));
        self.last_time = self.last_time.max(Some(time));
    }

    pub fn skip_interval(&mut self, seconds: f64) {
        self.last_time = self.last_time.map(|time| time.add_seconds(seconds));
    }

    /// A sensor with no known interval gets the whole commissioning period from `start`.
    pub fn is_silent(&self, machine: &Machine, start: Time, time: Time, asset_interval_seconds: f64) -> bool {
        let timeout_seconds = (SILENCE.0 * self.max_interval_seconds.max(asset_interval_seconds)).max(SILENCE.1);
        let timeout_seconds = if self.max_interval_seconds > 0.0 {
            timeout_seconds
        } else {
            timeout_seconds.max(machine.commissioning.as_secs_f64())
        };
        time.seconds_since(self.last_time.unwrap_or(start)) > timeout_seconds
    }
}

/// A sensor's fault in this frame, or `None` if it sent valid data.
pub type SensorCheck = (SensorId, Option<SensorFault>);
