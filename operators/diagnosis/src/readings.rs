//! Baselines and scores of readings: temperatures, indicators, and the settings that define the operating point.

use runout_fleet::{Machine, Sensor, SensorId, SensorKind, Time};
use runout_signal::Frame;

use crate::baseline::{Baseline, LearningRules, OperatingPoint};
use crate::scoring::{Evidence, FrameContext};

const RULES: LearningRules =
    LearningRules { learning_tolerance: 0.06, tolerance: 0.06, min_clip: 0.0, run_in_feature_count: 0 };
/// An indicator must differ from its baseline by this many standard deviations, and by this fraction of it.
const INDICATOR_DEVIATIONS: f32 = 8.0;
const INDICATOR_FRACTION: f32 = 0.002;
const TEMPERATURE_RISE_CELSIUS: f32 = 20.0;
/// A temperature has settled when a whole commissioning period raises its highest value by less than this.
const SETTLED_CELSIUS: f32 = 3.0;
/// The baseline temperature follows the seasons with this time constant in commissioning periods, while healthy.
const SEASON_PERIODS: f64 = 4.0;
/// Settings near zero are compared against this fraction of the largest value so far.
const SETTING_SCALE: f32 = 0.3;

#[derive(Clone, Debug, Default)]
pub struct TemperatureBaseline {
    pub baseline: Baseline,
    /// While warming up: when the highest temperature last rose by much, and to what.
    pub warm_up: Option<(Time, f32)>,
    pub is_settled: bool,
    /// The slow change that is attributed to the weather, and when it was last updated.
    pub seasonal_offset: (f32, Time),
}

#[derive(Clone, Debug, Default)]
pub struct ReadingBaselines {
    pub indicators: Baseline,
    /// By sensor.
    pub temperatures: Vec<TemperatureBaseline>,
    pub largest_settings: Vec<f32>,
}

impl ReadingBaselines {
    pub fn compute_operating_point(&mut self, machine: &Machine, frame: &Frame, hz: Option<f64>) -> OperatingPoint {
        let settings = machine.filter_sensors(|kind| matches!(kind, SensorKind::Load | SensorKind::Condition));
        let values: Vec<_> = settings.map(|(id, _)| frame.get_value(machine, id)).collect();
        self.largest_settings.resize(values.len(), 0.0);
        let settings = values.into_iter().zip(&mut self.largest_settings).map(|(value, largest)| {
            *largest = largest.max(value.abs());
            (value, SETTING_SCALE * *largest)
        });
        OperatingPoint { hz: hz.map(|hz| hz as f32), settings: settings.collect() }
    }

    /// Discards the temperature baselines of the sensors that `is_affected` selects.
    pub fn reset_temperatures(&mut self, machine: &Machine, is_affected: impl Fn(&Sensor) -> bool) {
        self.temperatures
            .iter_mut()
            .zip(&machine.sensors)
            .filter(|(_, sensor)| is_affected(sensor))
            .for_each(|(temperature, _)| *temperature = TemperatureBaseline::default());
    }

    pub fn skip_interval(&mut self, seconds: f64) {
        self.indicators.skip_interval(seconds);
        for temperature in &mut self.temperatures {
            temperature.baseline.skip_interval(seconds);
            temperature.warm_up.iter_mut().for_each(|(since, _)| *since = since.add_seconds(seconds));
        }
    }

    pub fn is_ready(&self) -> bool {
        self.indicators.ready_time.is_some()
            || self.temperatures.iter().any(|temperature| temperature.baseline.ready_time.is_some())
    }

    /// The indicator with the highest score, and the highest ratio to baseline among those that measure an amplitude.
    pub fn score_indicators(
        &mut self,
        context: &FrameContext,
        frame: &Frame,
    ) -> Option<(SensorId, Evidence, Option<f32>)> {
        let FrameContext { machine, time, ref point, .. } = *context;
        let sensors = || machine.filter_sensors(|kind| kind == SensorKind::Indicator).map(|(id, _)| id);
        let values: Vec<_> = sensors().map(|id| frame.get_new_value(machine, id)).collect();
        if values.iter().all(|value| value.is_nan()) {
            return None;
        }
        self.indicators.end_commissioning_if_due(machine, time);
        let scores = self.indicators.find_statistics(point, RULES.tolerance).and_then(|statistics| {
            let doubt = (1.0 + 1.0 / statistics.frame_count as f32).sqrt();
            let (mut worst, mut ratio) = (None::<(SensorId, f32, usize)>, None::<f32>);
            for (index, id) in sensors().enumerate() {
                let (center, deviation) = (
                    statistics.center[index],
                    statistics.deviation[index].max(self.indicators.pooled_deviation[index]),
                );
                let score = (values[index] - center).abs()
                    / (INDICATOR_DEVIATIONS * doubt * deviation).max(INDICATOR_FRACTION * center.abs());
                if score.is_finite() && worst.is_none_or(|worst| score > worst.1) {
                    worst = Some((id, score, index));
                }
                // A ratio means nothing for a reading that lies near zero.
                if center > 3.0 * deviation && values[index] > 0.0 {
                    ratio = Some(ratio.unwrap_or(0.0).max(values[index] / center));
                }
            }
            let (id, score, index) = worst?;
            let rise = Some(values[index] / statistics.center[index]).filter(|rise| rise.is_finite());
            Some((id, Evidence { score, amplitude: Some(values[index]), rise, ..Evidence::default() }, ratio))
        });
        self.indicators.add_frame(&RULES, machine, time, point, &values, context.is_fault_suspected);
        scores
    }

    /// A temperature sensor's evidence, once it has a baseline.
    pub fn score_temperature(&mut self, context: &FrameContext, frame: &Frame, id: SensorId) -> Option<Evidence> {
        let FrameContext { machine, time, ref point, .. } = *context;
        let celsius = Some(frame.get_new_value(machine, id)).filter(|celsius| !celsius.is_nan())?;
        self.temperatures.resize_with(machine.sensors.len(), TemperatureBaseline::default);
        let temperature = &mut self.temperatures[usize::from(id)];
        if !temperature.is_settled {
            let (since, highest) = *temperature.warm_up.get_or_insert((time, celsius));
            if celsius > highest + SETTLED_CELSIUS && machine.baseline.is_none() {
                (temperature.warm_up, temperature.baseline) = (Some((time, celsius)), Baseline::default());
            }
            temperature.is_settled = time >= since + machine.commissioning;
        }
        temperature.baseline.end_commissioning_if_due(machine, time);
        let evidence = temperature.baseline.find_statistics(point, RULES.tolerance).map(|statistics| {
            let rise = celsius - statistics.center[0] - temperature.seasonal_offset.0;
            let score = (rise / (TEMPERATURE_RISE_CELSIUS + 2.0 * statistics.deviation[0])).max(0.0);
            let fraction = time.seconds_since(temperature.seasonal_offset.1)
                / (SEASON_PERIODS * machine.commissioning.as_secs_f64());
            if score < 0.75 && !context.is_fault_suspected {
                temperature.seasonal_offset.0 += rise * fraction.clamp(0.0, 0.1) as f32;
            }
            let reading = frame.readings[usize::from(id)].map(|reading| reading.value as f32);
            Evidence { score, amplitude: reading, ..Evidence::default() }
        });
        temperature.seasonal_offset.1 = time;
        temperature.baseline.add_frame(
            &LearningRules { min_clip: 1.0, ..RULES },
            machine,
            time,
            point,
            &[celsius],
            context.is_fault_suspected,
        );
        evidence
    }
}
