//! Runs the binary in a temporary directory, in the foreground or as an HTTP server.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::measurement::{self, Timing, measure_time};

const TOKEN: &str = "benchmark";
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct WorkDirectory(tempfile::TempDir);

impl WorkDirectory {
    pub fn create() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn get_path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// `arguments` is split at whitespace.
    fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_runout"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env("RUNOUT_TOKEN", TOKEN);
        command
    }

    /// Panics unless the command succeeds.
    pub fn run_command(&self, arguments: &str) -> Timing {
        measure_time(|| {
            let output = self.build_command(arguments).stdout(Stdio::null()).output().unwrap();
            assert!(
                output.status.success(),
                "{arguments}: {}\n{}",
                output.status,
                String::from_utf8_lossy(&output.stderr)
            );
        })
    }
}

/// A `stream` or `serve` process, which is killed on drop.
pub struct Server {
    child: Child,
    /// Its standard output and error.
    log_file: tempfile::NamedTempFile,
    url: String,
    client: reqwest::blocking::Client,
}

impl Server {
    pub fn start(directory: &WorkDirectory, arguments: &str) -> Self {
        let log_file = tempfile::NamedTempFile::new().unwrap();
        let clone_log = || log_file.as_file().try_clone().unwrap();
        let mut command = directory.build_command(&format!("{arguments} --listen 127.0.0.1:0"));
        let child = command.stdin(Stdio::null()).stdout(clone_log()).stderr(clone_log()).spawn().unwrap();
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let mut server = Self { child, log_file, url: String::new(), client };
        server.wait_until("its URL", |server| server.find_url().is_some());
        server.url = server.find_url().unwrap();
        server
    }

    fn read_log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log_file.path()).unwrap()).into_owned()
    }

    fn find_url(&self) -> Option<String> {
        let log = self.read_log();
        let (address, _) = log.split_once("http://")?.1.split_once('/')?;
        Some(format!("http://{address}/"))
    }

    /// The response body, or `None` if the request fails.
    pub fn fetch_text(&self, path: &str) -> Option<String> {
        let response = self.client.get(format!("{}{path}", self.url)).bearer_auth(TOKEN).send().ok()?;
        response.error_for_status().ok()?.text().ok()
    }

    pub fn fetch_metric(&self, name: &str) -> f64 {
        let (metrics, prefix) = (self.fetch_text("metrics").unwrap(), format!("runout_{name} "));
        metrics.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }

    pub fn wait_until(&mut self, description: &str, mut condition: impl FnMut(&Self) -> bool) {
        while !condition(self) {
            let is_running = self.child.try_wait().unwrap().is_none();
            assert!(is_running, "the process exited while waiting for {description}:\n{}", self.read_log());
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    pub fn wait_for_records(&mut self, record_count: usize) {
        self.wait_until("all records", |server| server.fetch_metric("records_total") >= record_count as f64);
    }

    pub fn read_cpu_seconds(&self) -> f64 {
        measurement::read_cpu_seconds(self.child.id())
    }

    pub fn read_peak_megabytes(&self) -> f64 {
        measurement::read_peak_megabytes(self.child.id())
    }

    /// Sends SIGTERM, and waits for exit status 0.
    pub fn stop_process(mut self) {
        assert!(Command::new("kill").args(["-TERM", &self.child.id().to_string()]).status().unwrap().success());
        let status = self.child.wait().unwrap();
        assert!(status.success(), "{status}\n{}", self.read_log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
