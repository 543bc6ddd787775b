//! Child processes.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{fetch_metric, fetch_status};

const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Returns the standard output.
#[track_caller]
pub fn run_successful_command(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Returns the standard error.
#[track_caller]
pub fn run_failing_command(command: &mut Command, expected_status: i32) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(expected_status), "{message}");
    message
}

/// A background process. Dropping it sends SIGKILL.
pub struct Process {
    child: Child,
    /// Its standard output and error so far.
    log: Arc<Mutex<String>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).stdin(Stdio::null()).spawn().unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let shared_log = log.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(reader).lines().map_while(Result::ok) {
                shared_log.lock().unwrap().push_str(&(line + "\n"));
            }
        });
        Self { child, log }
    }

    pub fn get_id(&self) -> u32 {
        self.child.id()
    }

    pub fn get_log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Fails if the process exits, or `WAIT_TIMEOUT` expires, before `predicate` holds.
    #[track_caller]
    pub fn wait_until(&mut self, description: &str, mut predicate: impl FnMut(&Self) -> bool) {
        let (start, mut can_progress) = (Instant::now(), true);
        while !predicate(self) {
            assert!(can_progress, "exit or timeout while waiting for {description}:\n{}", self.get_log());
            can_progress = self.is_running() && start.elapsed() < WAIT_TIMEOUT;
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        self.wait_until(&format!("`{text}` in the log"), |process| process.get_log().contains(text));
    }

    /// The dashboard's URL.
    pub fn wait_for_url(&mut self) -> String {
        self.wait_for_log("http://");
        self.get_log().split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for_readiness(&mut self) {
        let url = self.wait_for_url();
        self.wait_until("readiness", |_| fetch_status(&format!("{url}readyz")) == Some(200));
    }

    #[track_caller]
    pub fn wait_for_metric(&mut self, name: &str, expected: usize) {
        let url = self.wait_for_url();
        self.wait_until(&format!("{name} {expected}"), |_| fetch_metric(&url, name) == Some(expected));
    }

    pub fn send_signal(&self, name: &str) {
        run_successful_command(Command::new("kill").args(["-s", name, &self.get_id().to_string()]));
    }

    /// Asserts that it exits with `expected_status` within `timeout_seconds`. Returns its log.
    #[track_caller]
    pub fn wait_for_exit(mut self, expected_status: i32, timeout_seconds: u64) -> String {
        let deadline = Instant::now() + Duration::from_secs(timeout_seconds);
        while self.is_running() {
            assert!(Instant::now() < deadline, "no exit within {timeout_seconds} s:\n{}", self.get_log());
            std::thread::sleep(POLL_INTERVAL);
        }
        // The reader thread may not have the last lines yet.
        std::thread::sleep(POLL_INTERVAL);
        assert_eq!(self.child.wait().unwrap().code(), Some(expected_status), "{}", self.get_log());
        self.get_log()
    }

    #[track_caller]
    pub fn stop_gracefully(self) {
        self.send_signal("TERM");
        self.wait_for_exit(0, 60);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Unused loopback addresses, below the ephemeral port range.
pub fn allocate_addresses(count: usize) -> Vec<String> {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(22_000);
    let addresses = std::iter::repeat_with(|| format!("127.0.0.1:{}", NEXT_PORT.fetch_add(1, Ordering::Relaxed)));
    addresses.filter(|address| TcpListener::bind(address).is_ok()).take(count).collect()
}

/// The `--peers` and `--process` options of each process of a cluster.
pub fn create_cluster_options(process_count: usize) -> Vec<String> {
    let peers = allocate_addresses(process_count).join(",");
    (0..process_count).map(|index| format!("--peers {peers} --process {index}")).collect()
}
