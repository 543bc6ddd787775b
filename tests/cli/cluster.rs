//! Runs on several processes.

use std::io::Write;
use std::net::TcpStream;

use runout_storage::archive::encode_archive;

use crate::harness::*;

const REPLAY: &str = "replay plant.parquet --fleet fleet.toml --out out";
const SECRET: &str = "the-cluster-test-secret";

fn create_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write_file("plant.parquet", encode_archive(&PLANT.rows));
    directory
}

#[test]
fn two_processes_give_rows_of_one() {
    let directory = create_directory();
    let start_peer = |options| directory.start_process(&format!("{REPLAY} {options} --workers 2"));
    let processes: Vec<_> = create_cluster_options(2).into_iter().map(start_peer).collect();
    for process in processes {
        process.wait_for_exit(0, 90);
    }
    directory.read_tables("out").assert_equal(&EXPECTED);
}

#[test]
fn unauthenticated_connections_are_refused() {
    let (directory, addresses) = (create_directory(), allocate_addresses(2));
    let start_peer = |index: usize, secret: &str| {
        let arguments = format!("{REPLAY} --peers {} --process {index}", addresses.join(","));
        Process::start(directory.create_command(&arguments).env("RUNOUT_PEER_SECRET", secret))
    };
    let mut leader = start_peer(0, SECRET);
    leader.wait_until("the peer port", |_| {
        TcpStream::connect(&addresses[0]).and_then(|mut client| client.write_all(&[b'x'; 200])).is_ok()
    });
    leader.wait_for_log("refused a connection");

    let mut misconfigured_peer = start_peer(1, "a-different-test-secret");
    misconfigured_peer.wait_for_log("RUNOUT_PEER_SECRET");
    drop(misconfigured_peer);
    assert!(leader.is_running() && directory.count_frames("out") == 0, "{}", leader.get_log());

    let _silent_client = TcpStream::connect(&addresses[0]).unwrap();
    start_peer(1, SECRET).wait_for_exit(0, 90);
    leader.wait_for_exit(0, 90);
    directory.read_tables("out").assert_equal(&EXPECTED);
}
