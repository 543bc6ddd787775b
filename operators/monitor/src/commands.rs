//! What changes an asset's state between its frames, and when each change is due.

use runout_diagnosis::ResetScope;
use runout_fleet::{Event, EventKind, Machine, Time};

use crate::Feedback;

const DAY_SECONDS: f64 = 86_400.0;
/// A longer interval between frames is a step of the sensor's clock or an outage, unless it is the asset's cadence.
const MIN_DISCONTINUITY_SECONDS: f64 = 100.0 * DAY_SECONDS;
/// An interval is the cadence if it is within this multiple of the previous one, and below the limit.
const CADENCE_FACTOR: f64 = 3.0;
const MAX_CADENCE_SECONDS: f64 = 730.0 * DAY_SECONDS;

/// Each `time` is the one that the resulting alerts carry.
#[derive(Clone, Debug)]
pub enum Command {
    /// The `seconds` before the next frame count towards no age, commissioning period or streak.
    SkipInterval {
        seconds: f64,
    },
    /// The fleet file has changed the machine's description.
    Reconfigure {
        time: Time,
    },
    ApplyEvent {
        event: Event,
        time: Time,
    },
    /// Follows the `ApplyEvent` of a replacement or a recommissioning.
    Reset {
        event: Event,
        scope: ResetScope,
    },
    /// The asset has stopped sending.
    ReportSilence {
        time: Time,
    },
    /// A stage has panicked on this asset.
    ReportFailure {
        time: Time,
    },
}

#[derive(Clone, Debug, Default)]
pub struct CommandSchedule {
    /// Events whose time has not come, in order.
    pub pending_events: Vec<Event>,
    pub is_reconfigured: bool,
    pub newest_frame_time: Option<Time>,
    /// Between the two newest frames.
    pub last_interval_seconds: f64,
    /// An event whose `Reset` depends on the episodes that it left open. It is `None` between frames.
    pub event_awaiting_reset: Option<Event>,
}

impl CommandSchedule {
    /// The event applies at the first frame that does not start before it.
    pub fn add_event(&mut self, event: Event) {
        self.pending_events.insert(self.pending_events.partition_point(|earlier| *earlier <= event), event);
    }

    /// The next command that precedes the frame at `time`. `feedback` must reflect every earlier command.
    pub fn pop_due_command(&mut self, machine: &Machine, time: Time, feedback: Feedback) -> Option<Command> {
        if let Some(event) = self.event_awaiting_reset.take() {
            let scope = ResetScope::from_event(machine, &event, feedback.has_fatigue_episode);
            return Some(Command::Reset { event, scope });
        }
        if self.newest_frame_time < Some(time) {
            let seconds = self.newest_frame_time.replace(time).map_or(0.0, |previous| time.seconds_since(previous));
            let cadence_seconds = CADENCE_FACTOR * std::mem::replace(&mut self.last_interval_seconds, seconds);
            if seconds > cadence_seconds.clamp(MIN_DISCONTINUITY_SECONDS, MAX_CADENCE_SECONDS) {
                return Some(Command::SkipInterval { seconds });
            }
        }
        if std::mem::take(&mut self.is_reconfigured) {
            return Some(Command::Reconfigure { time });
        }
        let event = (self.pending_events.first()?.time <= time).then(|| self.pending_events.remove(0))?;
        if matches!(event.event, EventKind::Replaced | EventKind::Recommissioned) {
            self.event_awaiting_reset = Some(event.clone());
        }
        Some(Command::ApplyEvent { event, time })
    }
}
