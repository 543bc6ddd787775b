//! The unit of analysis: a gap-free interval of one asset's signals.

use runout_fleet::{AssetId, Machine, Sensor, SensorId, SensorKind, Time};

/// The temperatures that a rolling bearing or winding can have, in °C.
const PLAUSIBLE_CELSIUS: [f64; 2] = [-70.0, 350.0];

/// One sensor's samples within a frame, in the sensor's own unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Capture {
    pub sensor: SensorId,
    pub start: Time,
    pub rate_hz: f64,
    pub samples: Vec<f32>,
}

impl Capture {
    /// In seconds.
    pub fn get_duration(&self) -> f64 {
        self.samples.len() as f64 / self.rate_hz
    }
}

/// A sensor's latest reading, in the sensor's own unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub time: Time,
    pub value: f64,
    /// No earlier frame carried it.
    pub is_new: bool,
}

impl Reading {
    /// Whether the value is within the sensor's `range`, or the default range of its kind.
    pub fn is_plausible(&self, sensor: &Sensor) -> bool {
        let default_range = (sensor.kind == SensorKind::Temperature)
            .then(|| (PLAUSIBLE_CELSIUS, sensor.unit.convert_to_standard(self.value)));
        let range = sensor.range.map(|range| (range, self.value)).or(default_range);
        range.is_none_or(|([low, high], value)| (low..=high).contains(&value)) && self.value.abs() < 1e15
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub asset: AssetId,
    pub time: Time,
    /// The sensors that were sampled together. Empty for a frame of readings.
    pub captures: Vec<Capture>,
    /// Indexed by sensor.
    pub readings: Vec<Option<Reading>>,
    /// The reference shaft's rpm as rows and speed sensors reported it, in time order.
    pub speeds: Vec<(Time, f64)>,
    /// The end of a longer recording, too short to compare with the frames before it.
    pub is_remnant: bool,
    /// The number of frames before it in the same gap-free recording.
    pub index_in_recording: usize,
}

impl Frame {
    /// Of the longest capture, in seconds.
    pub fn get_duration(&self) -> f64 {
        self.captures.iter().map(Capture::get_duration).fold(0.0, f64::max)
    }

    /// A sensor's latest reading in the standard unit, or NaN if it has no plausible one.
    pub fn get_value(&self, machine: &Machine, id: SensorId) -> f32 {
        let sensor = machine.get_sensor(id);
        let reading = self.readings[usize::from(id)].filter(|reading| reading.is_plausible(sensor));
        reading.map_or(f32::NAN, |reading| sensor.unit.convert_to_standard(reading.value) as f32)
    }

    /// Like [`Self::get_value`], but NaN also if an earlier frame carried the reading.
    pub fn get_new_value(&self, machine: &Machine, id: SensorId) -> f32 {
        let is_new = self.readings[usize::from(id)].is_some_and(|reading| reading.is_new);
        if is_new { self.get_value(machine, id) } else { f32::NAN }
    }

    /// The memory that its samples and readings take.
    pub fn get_byte_size(&self) -> usize {
        let sample_bytes: usize = self.captures.iter().map(|capture| size_of_val(&capture.samples[..])).sum();
        size_of::<Self>() + size_of_val(&self.readings[..]) + sample_bytes
    }
}
