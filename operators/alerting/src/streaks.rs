//! Counts the frames for which a verdict has held, until it may raise an episode.

use runout_diagnosis::Verdict;
use runout_fleet::{Mechanism, Name, Time, Zone};

use crate::{AlertContext, Episodes};

/// Twice as many are needed while there is no baseline.
pub(crate) const RAISE_FRAMES: u32 = 3;
/// The commissioning period is the user's statement of the machine's time scale: a week gives 2.6 hours.
const RAISE_PERIOD_FRACTION: f64 = 1.0 / 64.0;
/// Zone D, or a level of three times the baseline, waits no longer than this.
const URGENT_SECONDS: f64 = 10.0;

#[derive(Clone, Debug)]
pub struct Streak {
    pub component: Name,
    pub mechanism: Mechanism,
    pub since: Time,
    pub hit_count: u32,
    pub miss_count: u32,
}

impl Episodes {
    /// Whether a machine episode is open, or a streak has more than one frame.
    pub fn is_fault_suspected(&self) -> bool {
        self.list_machine_mechanisms().next().is_some()
            || self.streaks.iter().any(|streak| streak.mechanism != Mechanism::Sensor && streak.hit_count > 1)
    }

    /// Whether a streak of a selected mechanism is within one frame of `RAISE_FRAMES`.
    pub fn is_building(&self, is_selected: impl Fn(Mechanism) -> bool) -> bool {
        self.streaks.iter().any(|streak| is_selected(streak.mechanism) && streak.hit_count + 1 >= RAISE_FRAMES)
    }

    /// Adds a verdict to its streak. Returns the streak's start once it is long enough to raise an episode.
    pub(crate) fn update_streak(&mut self, context: &AlertContext, verdict: &Verdict) -> Option<Time> {
        let (time, Verdict { component, mechanism, .. }) = (context.health.time, verdict);
        let min_score = self
            .dismissed
            .iter()
            .filter(|(name, dismissed, _)| name == component && dismissed == mechanism)
            .map(|entry| entry.2)
            .fold(0.0, f32::max);
        let existing_index =
            self.streaks.iter().position(|streak| streak.component == *component && streak.mechanism == *mechanism);
        if !verdict.is_active || (verdict.get_score() < min_score && context.health.zone != Some(Zone::D)) {
            // Over hundreds of frames a real fault has some weak ones, so a streak survives one miss in five.
            let streak = &mut self.streaks[existing_index?];
            streak.miss_count += 1;
            if 4 * streak.miss_count > streak.hit_count || streak.miss_count > 100 {
                self.streaks.remove(existing_index?);
            }
            return None;
        }
        let index = existing_index.unwrap_or_else(|| {
            self.streaks.push(Streak {
                component: component.clone(),
                mechanism: *mechanism,
                since: time,
                hit_count: 0,
                miss_count: 0,
            });
            self.streaks.len() - 1
        });
        let streak = &mut self.streaks[index];
        streak.hit_count += 1;
        streak.miss_count -= u32::from(streak.miss_count > 0 && streak.hit_count.is_multiple_of(16));
        let span = RAISE_PERIOD_FRACTION * context.asset.machine.commissioning.as_secs_f64();
        let is_urgent = context.health.zone == Some(Zone::D) || context.damage >= 0.5;
        let frames = RAISE_FRAMES * if context.health.commissioning && !is_urgent { 2 } else { 1 };
        (streak.hit_count >= frames
            && time.seconds_since(streak.since) >= if is_urgent { span.min(URGENT_SECONDS) } else { span })
        .then_some(streak.since)
    }
}
