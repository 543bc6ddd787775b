//! A temporary working directory for commands.

use std::path::{Path, PathBuf};
use std::process::Command;

use runout_fleet::HealthRow;
use runout_storage::archive::{SensorRow, encode_archive};
use runout_storage::tables::Table;
use runout_topologies::OutputReader;

use super::{PLANT, Process, TOKEN, Tables, run_failing_command, run_successful_command};

pub const BINARY: &str = env!("CARGO_BIN_EXE_runout");
/// Options of a stream whose rows are committed without delay.
pub const FAST_STREAM: &str = "--fleet fleet.toml --checkpoint-every 200ms --no-tuning";

pub struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    /// Its `fleet.toml` is that of [`PLANT`].
    pub fn new() -> Self {
        Self::with_fleet(&PLANT.fleet)
    }

    pub fn with_fleet(fleet: &str) -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        directory.write_file("fleet.toml", fleet);
        directory
    }

    pub fn get_root(&self) -> &Path {
        self.0.path()
    }

    /// An S3 URL is returned unchanged.
    pub fn resolve_path(&self, name: &str) -> String {
        if name.starts_with("s3://") { name.to_owned() } else { self.get_root().join(name).display().to_string() }
    }

    pub fn write_file(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.resolve_path(name), bytes).unwrap();
    }

    /// The entries of the subdirectory `name`, sorted.
    pub fn list_files(&self, name: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.resolve_path(name)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    /// `arguments` are separated by spaces.
    pub fn create_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split_whitespace()).current_dir(self.get_root()).env_remove("RUNOUT_PEER_SECRET");
        command.envs([("RUNOUT_TOKEN", TOKEN), ("NO_PROXY", "127.0.0.1"), ("no_proxy", "127.0.0.1")]);
        command
    }

    /// Returns the standard output of a command that must succeed.
    #[track_caller]
    pub fn run_command(&self, arguments: &str) -> String {
        run_successful_command(&mut self.create_command(arguments))
    }

    /// Asserts that the command ends with status 2 and an error that contains `expected_text`.
    #[track_caller]
    pub fn assert_permanent_error(&self, arguments: &str, expected_text: &str) {
        let message = run_failing_command(&mut self.create_command(arguments), 2);
        assert!(message.contains(expected_text), "{message}");
    }

    pub fn start_process(&self, arguments: &str) -> Process {
        Process::start(&mut self.create_command(arguments))
    }

    /// Writes `OUTPUT.parquet` and replays it into `output`.
    pub fn replay_rows(&self, rows: &[SensorRow], output: &str, options: &str) -> Tables {
        self.write_file(&format!("{output}.parquet"), encode_archive(rows));
        self.run_command(&format!("replay {output}.parquet --fleet fleet.toml --out {output} {options}"));
        self.read_tables(output)
    }

    /// Replays the recorded archive of the stream `output` with its journal.
    pub fn replay_journal(&self, output: &str) -> Tables {
        self.run_command(&format!("replay {output}/archive --fleet fleet.toml --out repeated --journal {output}"));
        self.read_tables("repeated")
    }

    pub fn publish_rows(&self, rows: &[SensorRow], options: &str) {
        let file = tempfile::Builder::new().suffix(".parquet").tempfile_in(self.get_root()).unwrap();
        std::fs::write(&file, encode_archive(rows)).unwrap();
        self.run_command(&format!("publish {} {options}", file.path().display()));
    }

    pub fn read_tables(&self, output: &str) -> Tables {
        Tables::read_output(&self.resolve_path(output))
    }

    /// The committed rows of a table. Empty while `output` is unreadable.
    pub fn read_rows<T: Table>(&self, output: &str) -> Vec<T> {
        OutputReader::open(&self.resolve_path(output)).and_then(|reader| reader.read_rows(None)).unwrap_or_default()
    }

    pub fn count_frames(&self, output: &str) -> usize {
        self.read_rows::<HealthRow>(output).len()
    }

    #[track_caller]
    pub fn wait_for_frames(&self, output: &str, frame_count: usize, process: &mut Process) {
        process.wait_until(&format!("{frame_count} frames"), |_| self.count_frames(output) >= frame_count);
    }
}
