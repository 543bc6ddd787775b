//! Wall time, CPU time and peak memory of child processes, from `/proc`.

use std::time::Instant;

const TICKS_PER_SECOND: f64 = 100.0;
/// Indices of `utime` and `cutime` among the fields of `/proc/PID/stat` that follow the command name.
const OWN_TIME_FIELD: usize = 11;
const CHILDREN_TIME_FIELD: usize = 13;

#[derive(Clone, Copy)]
pub struct Timing {
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
}

/// The user time at `field_index` plus the system time after it.
fn read_stat_seconds(process: &str, field_index: usize) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace().skip(field_index).take(2);
    fields.map(|field| field.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

pub fn read_cpu_seconds(process_id: u32) -> f64 {
    read_stat_seconds(&process_id.to_string(), OWN_TIME_FIELD)
}

pub fn read_peak_megabytes(process_id: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process_id}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The CPU time is that of the processes that `work` spawns and waits for.
pub fn measure_time(work: impl FnOnce()) -> Timing {
    let (start, initial_cpu_seconds) = (Instant::now(), read_stat_seconds("self", CHILDREN_TIME_FIELD));
    work();
    let cpu_seconds = read_stat_seconds("self", CHILDREN_TIME_FIELD) - initial_cpu_seconds;
    Timing { wall_seconds: start.elapsed().as_secs_f64(), cpu_seconds }
}

/// Each field's median over three calls of `measure_run`, which takes the run's index.
pub fn measure_median(measure_run: impl FnMut(usize) -> Timing) -> Timing {
    let timings: [Timing; 3] = std::array::from_fn(measure_run);
    let compute_median = |mut values: [f64; 3]| {
        values.sort_by(f64::total_cmp);
        values[1]
    };
    Timing {
        wall_seconds: compute_median(timings.map(|timing| timing.wall_seconds)),
        cpu_seconds: compute_median(timings.map(|timing| timing.cpu_seconds)),
    }
}
