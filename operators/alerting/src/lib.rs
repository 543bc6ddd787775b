//! From verdicts and maintenance events to alert episodes, their severities and their text.

mod episodes;
mod streaks;
mod text;

pub use episodes::{AlertContext, Episode, Episodes};
pub use streaks::Streak;
pub use text::format_hours;
