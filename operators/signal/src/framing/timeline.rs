//! The newest time of a sequence, and the recent intervals that the sequence skipped.
//!
//! After a timestamp that is ahead of the true time, the correct ones that follow fall into such an interval. They are
//! used, where any other time before the newest is late.

use std::time::Duration;

use runout_fleet::Time;

const MAX_GAP_COUNT: usize = 4;
/// A gap is forgotten once the sequence has gone this far past it.
const GAP_RETENTION: Duration = Duration::from_secs(3600);
/// Blocks that are closer than this, in seconds, are contiguous.
const MIN_GAP_SECONDS: f64 = 5e-3;

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// The start and end of the newest item.
    pub newest: Option<(Time, Time)>,
    /// Open intervals between consecutive items, oldest first.
    pub gaps: Vec<(Time, Time)>,
}

fn compute_gap_start(item_start: Time, item_end: Time) -> Time {
    item_start.max(item_end.add_seconds(-MIN_GAP_SECONDS))
}

impl Timeline {
    pub fn get_newest_time(&self) -> Option<Time> {
        self.newest.map(|(start, _)| start)
    }

    /// Whether `time` is after the newest item, or within a gap.
    pub fn is_unused(&self, time: Time) -> bool {
        self.get_newest_time() < Some(time) || self.gaps.iter().any(|(from, to)| *from < time && time < *to)
    }

    pub fn add_item(&mut self, start: Time, end: Time) {
        let gap_start = match self.newest {
            Some((newest, _)) if start <= newest => {
                self.gaps
                    .iter_mut()
                    .filter(|(from, to)| *from < start && start < *to)
                    .for_each(|gap| gap.0 = compute_gap_start(start, end));
                return;
            }
            Some((newest, newest_end)) => {
                (start.seconds_since(newest_end) > MIN_GAP_SECONDS).then(|| compute_gap_start(newest, newest_end))
            }
            None => Some(start - GAP_RETENTION),
        };
        self.newest = Some((start, end));
        let expiry = start - GAP_RETENTION;
        self.gaps.retain(|(_, to)| *to > expiry);
        if let Some(gap_start) = gap_start {
            if self.gaps.len() == MAX_GAP_COUNT {
                let narrowest = (0..MAX_GAP_COUNT).min_by_key(|index| self.gaps[*index].1.0 - self.gaps[*index].0.0);
                self.gaps.remove(narrowest.unwrap_or(0));
            }
            self.gaps.push((gap_start, start));
        }
    }
}
