//! What people see: tables on standard output, and progress and logs on standard error.

mod logging;
mod output;
mod progress;
mod summary;

pub use logging::{LogFormat, report_error, start_logging};
pub use output::{OutputClosed, print_line, print_table};
#[cfg(feature = "training")]
pub use progress::create_stage_reporter;
pub use progress::{create_progress_bar, show_read_progress};
pub use summary::{format_alert, print_summary};
