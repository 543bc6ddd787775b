//! Measures the figures of docs/speed.md on the release binary. Requires Linux and the servers of
//! `.ci/services start`. The arguments name the benchmarks to run; the default is all.

mod commands;
mod fleet;
mod kafka;
mod latency;
mod loads;
mod measurement;
mod process;
mod replay;
mod topic;

fn main() {
    let benchmarks: [(&str, fn()); 7] = [
        ("replay", replay::measure_waveforms),
        ("readings", replay::measure_readings),
        ("kafka", kafka::measure_formats),
        ("backlog", kafka::measure_backlogs),
        ("latency", latency::measure_alert_latency),
        ("fleet", fleet::measure_large_fleet),
        ("commands", commands::measure_commands),
    ];
    let selected: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run_benchmark) in benchmarks {
        if selected.is_empty() || selected.iter().any(|argument| argument == name) {
            println!("\n{name}");
            run_benchmark();
        }
    }
}
