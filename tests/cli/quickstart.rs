//! The tutorial, the demo and the commands that a new user runs first.

use std::path::Path;
use std::process::Command;

use crate::harness::*;

fn read_document(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)).unwrap()
}

/// Set `RUNOUT_TEST_BINARY` to run it with an installed binary.
#[test]
fn tutorial_runs_in_empty_directory() {
    let (directory, tutorial) = (tempfile::tempdir().unwrap(), read_document("tutorial.md"));
    let script: String = tutorial.split("```sh\n").skip(1).filter_map(|block| block.split("```").next()).collect();
    let binary = std::env::var("RUNOUT_TEST_BINARY").unwrap_or(BINARY.into());
    let path = format!("{}:{}", Path::new(&binary).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let stdout =
        run_successful_command(Command::new("sh").args(["-ec", &script]).env("PATH", path).current_dir(&directory));
    let expected_line = tutorial.split("```text\n").last().unwrap().lines().nth(1).unwrap();
    let is_expected = |line: &str| line.split_whitespace().take(4).eq(expected_line.split_whitespace().take(4));
    assert!(stdout.lines().any(is_expected), "{stdout}");
}

#[test]
fn drafted_fleet_file_replays_unedited() {
    let directory = TestDirectory::new();
    directory.replay_rows(&select_rows(0..3), "out", "");
    directory.run_command("init out.parquet --out drafted.toml");
    let summary = directory.run_command("replay out.parquet --fleet drafted.toml --out drafted");
    assert!(summary.contains("5 of 5 assets have no open alert"), "{summary}");
}

#[test]
fn check_reports_unresolvable_frequencies() {
    let directory = TestDirectory::new();
    let report = directory.run_command("check fleet.toml --sample-rate 1000 --seconds 0.1");
    for expected in ["BPFO", "needs a sample rate of", "needs captures of"] {
        assert!(report.contains(expected), "{report}");
    }
    directory.run_command(&format!("check {}/deploy/fleet.toml", env!("CARGO_MANIFEST_DIR")));
}

#[test]
fn demo_raises_alert() {
    let directory = TestDirectory::new();
    let mut demo = Process::start(directory.create_command("demo --listen 127.0.0.1:0").env_remove("RUNOUT_TOKEN"));
    assert!(demo.wait_for_url().contains("/#token="));
    demo.wait_for_log("raised");
    demo.stop_gracefully();
}

#[test]
fn published_schema_matches_binary() {
    assert_eq!(TestDirectory::new().run_command("schema"), read_document("alert.schema.json"));
}
