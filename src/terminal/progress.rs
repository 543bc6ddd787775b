//! Progress bars, and log lines instead where standard error is no terminal.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use runout_topologies::JobHandle;

const UPDATE_INTERVAL: Duration = Duration::from_millis(100);
const UPDATES_PER_LOG_LINE: u64 = 100;

pub fn create_progress_bar(label: &str, step_count: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% ({eta} left)").expect("a valid template");
    ProgressBar::new(step_count).with_style(style).with_message(label.to_owned()).with_finish(ProgressFinish::AndClear)
}

/// A callback that takes a stage's label, its finished steps and its total steps.
#[cfg(feature = "training")]
pub fn create_stage_reporter() -> impl Fn(&str, u64, u64) + Sync {
    let bar = std::sync::Mutex::new(create_progress_bar("", 1));
    move |label, finished_count, step_count| {
        let Ok(bar) = bar.lock() else { return };
        if bar.message() != label {
            bar.set_message(label.to_owned());
            bar.reset_eta();
            if bar.is_hidden() {
                tracing::info!("{label}");
            }
        }
        bar.update(|state| {
            state.set_len(step_count);
            state.set_pos(finished_count);
        });
    }
}

/// Shows how many of an archive's `row_count` rows have been read while `work` runs.
pub fn show_read_progress<T>(label: &str, row_count: u64, handle: &Arc<JobHandle>, work: impl FnOnce() -> T) -> T {
    let bar = create_progress_bar(label, row_count);
    let (thread_bar, handle) = (bar.clone(), handle.clone());
    std::thread::spawn(move || {
        for update_count in (1..).take_while(|_| !thread_bar.is_finished()) {
            thread_bar.set_position(handle.read_row_count.load(Ordering::Relaxed));
            if thread_bar.is_hidden() && update_count % UPDATES_PER_LOG_LINE == 0 {
                tracing::info!(
                    "{}: {} of {row_count} rows in {} s",
                    thread_bar.message(),
                    thread_bar.position(),
                    thread_bar.elapsed().as_secs()
                );
            }
            std::thread::sleep(UPDATE_INTERVAL);
        }
    });
    let result = work();
    bar.finish_and_clear();
    result
}
