//! The statistics of some features in each regime of speed and load, learned during commissioning.

use runout_fleet::{Machine, Time};

use crate::statistics::RobustStatistics;

/// The frames needed to end commissioning, and to close a regime that is first seen later.
pub const MIN_FRAME_COUNT: u32 = 8;
/// Beyond this count a frame joins any regime within `tolerance`, so that a wide speed range stays covered.
const NARROW_REGIME_COUNT: usize = 16;
const MAX_REGIME_COUNT: usize = 48;
/// The fraction by which a load, another setting or a sample rate may differ within a regime.
const SETTING_TOLERANCE: f32 = 0.15;
/// The frames that a period needs to lower the baseline during run-in.
const RUN_IN_FRAME_COUNT: u32 = 16;

/// The speed and settings at which a machine runs.
#[derive(Clone, Debug, Default)]
pub struct OperatingPoint {
    pub hz: Option<f32>,
    /// Each value with the minimum magnitude against which a difference is measured. NaN matches anything.
    pub settings: Vec<(f32, f32)>,
}

impl OperatingPoint {
    /// The distance in speed, if the settings match.
    fn compute_distance(&self, other: &Self) -> Option<f32> {
        let differ = |(a, b): (&(f32, f32), &(f32, f32))| {
            (a.0 - b.0).abs() > SETTING_TOLERANCE * a.0.abs().max(b.0.abs()).max(a.1).max(b.1)
        };
        let speeds = match (self.hz, other.hz) {
            (Some(a), Some(b)) => Some(2.0 * (a - b).abs() / (a + b)),
            (a, b) => (a == b).then_some(0.0),
        };
        speeds.filter(|_| !self.settings.iter().zip(&other.settings).any(differ))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LearningRules {
    /// The relative speed difference within which frames are learned together, and within which a regime applies.
    pub learning_tolerance: f32,
    pub tolerance: f32,
    /// See [`RobustStatistics::add_observation`].
    pub min_clip: f32,
    /// The number of leading features whose baseline falls with the machine's level during run-in.
    pub run_in_feature_count: usize,
}

#[derive(Clone, Debug)]
pub struct Regime {
    pub point: OperatingPoint,
    pub statistics: RobustStatistics,
    /// When it stopped learning, or was last lowered.
    pub closed_time: Option<Time>,
    /// The sums and the count of the run-in features since then.
    pub run_in_sums: (Vec<f32>, u32),
}

#[derive(Clone, Debug, Default)]
pub struct Baseline {
    pub start_time: Option<Time>,
    /// When commissioning ended.
    pub ready_time: Option<Time>,
    pub regimes: Vec<Regime>,
    /// The standard deviation within regimes, pooled over all of them, since one may hold a single frame.
    pub pooled_deviation: Vec<f32>,
}

impl Baseline {
    fn find_nearest_regime(&self, point: &OperatingPoint, tolerance: f32, closed: bool) -> Option<usize> {
        let candidates = self.regimes.iter().enumerate().filter(|(_, regime)| regime.closed_time.is_some() == closed);
        let near = candidates.filter_map(|(index, regime)| {
            Some((index, regime.point.compute_distance(point).filter(|distance| *distance <= tolerance)?))
        });
        near.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
    }

    /// The statistics of the nearest closed regime within `tolerance`.
    pub fn find_statistics(&self, point: &OperatingPoint, tolerance: f32) -> Option<&RobustStatistics> {
        self.find_nearest_regime(point, tolerance, true).map(|index| &self.regimes[index].statistics)
    }

    /// The closed regime that is nearest in speed, whatever its settings, and `hz` over its speed.
    pub fn find_nearest_by_speed(&self, hz: f32) -> Option<(&RobustStatistics, f32)> {
        let closed = self.regimes.iter().filter(|regime| regime.closed_time.is_some());
        let speed_ratios = closed.filter_map(|regime| Some((&regime.statistics, hz / regime.point.hz?)));
        speed_ratios.min_by(|a, b| a.1.ln().abs().total_cmp(&b.1.ln().abs()))
    }

    pub fn list_regimes(&self) -> impl Iterator<Item = (&OperatingPoint, &RobustStatistics)> {
        self.regimes.iter().map(|regime| (&regime.point, &regime.statistics))
    }

    /// Whether the fleet file pins a period that had passed before this baseline could learn from it.
    pub fn has_missed_pinned_period(&self, machine: &Machine, time: Time) -> bool {
        machine.baseline.zip(self.start_time).is_some_and(|([from, to], start_time)| start_time < from && time > to)
    }

    /// The regime with the most frames.
    pub fn find_largest_regime(&self) -> Option<(&OperatingPoint, &RobustStatistics)> {
        self.list_regimes().max_by_key(|(_, statistics)| statistics.frame_count)
    }

    /// Moves the start of an unfinished commissioning, so that a skipped interval does not count towards it.
    pub fn skip_interval(&mut self, seconds: f64) {
        if self.ready_time.is_none() {
            self.start_time = self.start_time.map(|time| time.add_seconds(seconds));
        }
    }

    /// Returns whether commissioning ended. Call it before scoring a frame.
    pub fn end_commissioning_if_due(&mut self, machine: &Machine, time: Time) -> bool {
        if machine.baseline.is_some_and(|[from, to]| {
            (from..=to).contains(&time) && self.start_time.is_some_and(|start_time| start_time < from)
        }) {
            *self = Self::default();
        }
        let Some(start_time) = self.start_time.filter(|_| self.ready_time.is_none()) else { return false };
        let frames: u32 = self.regimes.iter().map(|regime| regime.statistics.frame_count).sum();
        let is_due = match machine.baseline {
            Some([_, to]) if start_time <= to => time > to,
            _ => time >= start_time + machine.commissioning,
        };
        if !is_due || frames < MIN_FRAME_COUNT {
            return false;
        }
        let pooled_deviation = |feature: usize| {
            let deviations = self
                .regimes
                .iter()
                .map(|regime| (regime.statistics.deviation[feature], (regime.statistics.frame_count - 1) as f32));
            let (sum, weight) = deviations
                .filter(|(deviation, _)| !deviation.is_nan())
                .fold((0.0, 0.0), |sums, (deviation, weight)| {
                    (sums.0 + weight * deviation * deviation, sums.1 + weight)
                });
            (sum / f32::max(weight, 1.0)).sqrt()
        };
        self.pooled_deviation = (0..self.regimes[0].statistics.deviation.len()).map(pooled_deviation).collect();
        for regime in &mut self.regimes {
            regime.closed_time = Some(time);
            regime.statistics.finalize_estimate();
        }
        self.ready_time = Some(time);
        true
    }

    /// Adds a running frame after it has been scored. While a fault is suspected, no new regime is opened.
    pub fn add_frame(
        &mut self,
        rules: &LearningRules,
        machine: &Machine,
        time: Time,
        point: &OperatingPoint,
        values: &[f32],
        is_fault_suspected: bool,
    ) {
        if let Some(index) = self.find_nearest_regime(point, rules.tolerance, true) {
            return self.regimes[index].follow_run_in(rules, machine, time, values);
        }
        if machine.baseline.is_some_and(|[from, _]| time < from && self.start_time.is_none())
            || (is_fault_suspected && self.ready_time.is_some())
        {
            return;
        }
        self.start_time.get_or_insert(time);
        let is_narrow = self.ready_time.is_none() && self.regimes.len() < NARROW_REGIME_COUNT;
        let index = self
            .find_nearest_regime(point, if is_narrow { rules.learning_tolerance } else { rules.tolerance }, false)
            .unwrap_or(self.regimes.len());
        if index == self.regimes.len() && index < MAX_REGIME_COUNT {
            self.regimes.push(Regime {
                point: point.clone(),
                statistics: RobustStatistics::default(),
                closed_time: None,
                run_in_sums: Default::default(),
            });
        }
        if let Some(regime) = self.regimes.get_mut(index) {
            regime.statistics.add_observation(values, rules.min_clip);
            if self.ready_time.is_some() && regime.statistics.frame_count >= MIN_FRAME_COUNT {
                regime.closed_time = Some(time);
                regime.statistics.finalize_estimate();
            }
        }
    }
}

impl Regime {
    /// Levels fall during run-in, and a baseline that stayed high would mask a later rise.
    fn follow_run_in(&mut self, rules: &LearningRules, machine: &Machine, time: Time, values: &[f32]) {
        if rules.run_in_feature_count == 0 || machine.baseline.is_some() {
            return;
        }
        let (sums, count) = &mut self.run_in_sums;
        sums.resize(rules.run_in_feature_count, 0.0);
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        *count += 1;
        if *count >= RUN_IN_FRAME_COUNT && self.closed_time.is_some_and(|closed| time >= closed + machine.commissioning)
        {
            self.statistics
                .center
                .iter_mut()
                .zip(&*sums)
                .for_each(|(center, sum)| *center = center.min(sum / *count as f32));
            (self.closed_time, self.run_in_sums) = (Some(time), Default::default());
        }
    }
}
