//! An asset's age and duty, and its remaining useful life (RUL) from the Paris-law filter or a trained life head.

mod life_inputs;
mod paris;

use runout_fleet::{HealthRow, Machine, MachineState, Mechanism, RulBasis, Time};
use runout_model::life::{LifeHead, LifeTrack};

pub use life_inputs::{LifeFeatures, list_life_inputs};
use paris::FAILURE_LEVEL;
pub use paris::ParisFilter;

/// The normal distribution's 95% point.
const Z95: f64 = 1.6449;
/// Duty and wear rate are averaged over about this many hours.
const DUTY_HOURS: f64 = 30.0 * 24.0;
/// Bearing life goes as the inverse cube of the load (ISO 281).
const LOAD_EXPONENT: i32 = 3;

#[derive(Clone, Debug, Default)]
pub struct LifeState {
    /// The newest frame's time, and whether the machine was running in it.
    pub last_frame: Option<(Time, bool)>,
    pub age_hours: f64,
    /// Load-weighted revolutions, as hours at the reference speed and load.
    pub usage_hours: f64,
    /// The first running speed.
    pub reference_hz: Option<f64>,
    /// Usage hours per running hour, in the last running frame.
    pub wear_rate: f64,
    /// Exponentially weighted sums of all hours, running hours and usage hours.
    pub recent_hours: [f64; 3],
    pub paris: ParisFilter,
    /// The life head's `track_id`, and its track unless the head cannot follow this life.
    pub track: Option<(u64, Option<LifeTrack>)>,
}

impl LifeState {
    /// Starts a new life at `since`. The age never rises, whatever that time is.
    pub fn start_new_life(&mut self, since: Time) {
        let running_hours =
            self.last_frame.map_or(0.0, |(last, _)| last.hours_since(since).max(0.0) * self.compute_duty());
        self.age_hours = running_hours.min(self.age_hours);
        self.usage_hours = self.age_hours * self.wear_rate;
        self.last_frame = self.last_frame.map(|(last, is_running)| (last.max(since), is_running));
        (self.paris, self.track) = (ParisFilter::default(), None);
    }

    /// Excludes the next `seconds` after the newest frame from the age.
    pub fn skip_interval(&mut self, seconds: f64) {
        self.last_frame.iter_mut().for_each(|(last, _)| *last = last.add_seconds(seconds));
    }

    /// The age at a time near the newest frame's.
    pub fn compute_age_at(&self, time: Time) -> f64 {
        let last_running = self.last_frame.filter(|(_, is_running)| *is_running);
        (self.age_hours + last_running.map_or(0.0, |(last, _)| time.hours_since(last))).max(0.0)
    }

    fn compute_duty(&self) -> f64 {
        let [all_hours, running_hours, _] = self.recent_hours;
        if all_hours > 0.0 { (running_hours / all_hours).max(0.01) } else { 1.0 }
    }

    /// Counts the time up to a frame. A gap keeps the previous run state, and stopped time adds no age.
    pub fn advance_age(&mut self, time: Time, state: MachineState, hz: Option<f64>, load_ratio: f64) {
        let (previous_time, was_running) = self.last_frame.unwrap_or((time, false));
        let hours = time.hours_since(previous_time).max(0.0);
        let running_hours = if was_running { hours } else { 0.0 };
        self.age_hours += running_hours;
        self.usage_hours += running_hours * self.wear_rate;
        let (decay, increments) = ((-hours / DUTY_HOURS).exp(), [hours, running_hours, running_hours * self.wear_rate]);
        self.recent_hours = std::array::from_fn(|index| self.recent_hours[index] * decay + increments[index]);
        if time >= previous_time {
            self.last_frame = Some((time, state != MachineState::Stopped));
        }
        if state == MachineState::Running {
            let speed_ratio = hz.filter(|hz| *hz > 0.0).map_or(1.0, |hz| hz / *self.reference_hz.get_or_insert(hz));
            self.wear_rate = speed_ratio * load_ratio.powi(LOAD_EXPONENT);
        }
    }

    /// `level_ratio` is a running frame's highest ratio of any level to its baseline.
    pub fn update_damage(&mut self, level_ratio: Option<f32>, is_degrading: bool) {
        if let Some(ratio) = level_ratio.filter(|ratio| *ratio > 0.0) {
            self.paris.update(self.usage_hours, f64::from(ratio).ln(), is_degrading);
        }
    }

    /// `inputs` are in the order of the head's `input_names`, or `None` if the machine measures none of them.
    pub fn update_track(&mut self, head: &LifeHead, inputs: Option<&LifeFeatures>) {
        let Some(inputs) = inputs else { return self.track = Some((head.track_id, None)) };
        if self.track.as_ref().is_none_or(|(id, _)| *id != head.track_id) {
            // A track that began in mid-life would take the machine's wear for its commissioning level.
            self.track = Some((head.track_id, (inputs.age_hours <= head.commissioning_hours).then(LifeTrack::default)));
        }
        if let Some((_, Some(track))) = &mut self.track {
            head.update_track(track, inputs.age_hours, &inputs.values, &inputs.conditions);
        }
    }

    /// The fraction of the log distance from the baseline's level to the failure level.
    pub fn compute_damage_fraction(&self, machine: &Machine) -> f32 {
        (self.paris.get_damage() / machine.failure_level.unwrap_or(FAILURE_LEVEL).ln()).min(1.0) as f32
    }

    /// Sets a health row's RUL columns. `limiting` is the mechanism of the open episode that limits life.
    pub fn write_rul(
        &self,
        machine: &Machine,
        head: Option<&LifeHead>,
        limiting: Option<Mechanism>,
        row: &mut HealthRow,
    ) {
        let tracked = head
            .zip(self.track.as_ref())
            .and_then(|(head, (id, track))| Some(head.estimate_rul(track.as_ref().filter(|_| *id == head.track_id)?)));
        let filtered = || {
            let forecast = self.paris.forecast(machine.failure_level.unwrap_or(FAILURE_LEVEL))?;
            let (variance, rate) = (forecast.state + forecast.parameters, self.recent_hours[2] / self.recent_hours[1]);
            let hours = [-Z95, 0.0, Z95].map(|z| (forecast.mean + z * variance.sqrt()).exp() / rate);
            hours[2].is_finite().then_some((hours, (forecast.state / variance) as f32, RulBasis::ParisLaw))
        };
        let estimate = tracked
            .map(|estimate| (estimate.hours, estimate.state_variance_fraction, RulBasis::FailureHistory))
            .or_else(filtered);
        let Some((hours, state_fraction, basis)) = estimate else {
            row.rul_basis = match limiting {
                _ if row.commissioning => RulBasis::Commissioning,
                Some(mechanism) if !mechanism.is_wear() => RulBasis::NotFatigue,
                _ => RulBasis::NoFailureInSight,
            };
            return;
        };
        let cap = machine.rul_horizon.map_or(f64::MAX, |horizon| horizon.as_secs_f64() / 3600.0);
        [row.rul_low_hours, row.rul_hours, row.rul_high_hours] = hours.map(|hours| Some(hours.min(cap)));
        (row.rul_basis, row.rul_state_share, row.rul_mechanism) = (basis, Some(state_fraction), limiting);
        row.failure_date =
            (hours[1] < cap).then(|| row.time.add_seconds(3600.0 * (hours[1] / self.compute_duty()).min(1e6)));
        // Nothing is known of what lies beyond the cap.
        let horizon_hours = machine.risk_horizon.as_secs_f64() / 3600.0 * self.compute_duty();
        row.failure_probability =
            (horizon_hours < cap || hours[2] < cap).then(|| compute_failure_probability(horizon_hours, hours));
    }
}

/// From a distribution that is log-normal on each side of its median.
fn compute_failure_probability(hours: f64, [low, median, high]: [f64; 3]) -> f32 {
    let log = |value: f64| (value.max(1e-3 * median).max(1e-9) / median.max(1e-9)).ln();
    let z = Z95 * log(hours) / log(if hours < median { low } else { high }).abs().max(0.05);
    // Within 0.0002 of the normal distribution (Page, 1977).
    (1.0 / (1.0 + (-1.5976 * z * (1.0 + 0.04417 * z * z)).exp())) as f32
}

#[cfg(test)]
mod tests {
    #[test]
    fn failure_probability_matches_the_interval() {
        for (hours, expected) in [(10.0, 0.05), (100.0, 0.5), (300.0, 0.95)] {
            assert!((super::compute_failure_probability(hours, [10.0, 100.0, 300.0]) - expected).abs() < 0.001);
        }
    }
}
