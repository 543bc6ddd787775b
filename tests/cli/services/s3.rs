//! Archives and outputs on S3.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use runout_storage::Store;
use runout_storage::archive::{SensorRow, encode_archive};

use super::Deployment;
use crate::harness::*;

/// 4 Mbit/s.
const UPLINK_BYTES_PER_SECOND: f64 = 500_000.0;
/// The store's multipart threshold.
const PART_BYTES: u64 = 5 << 20;

fn copy_stream(mut source: TcpStream, mut target: TcpStream, bytes_per_second: f64) {
    let mut buffer = [0; 16_384];
    while let Ok(length @ 1..) = source.read(&mut buffer) {
        std::thread::sleep(Duration::from_secs_f64(length as f64 / bytes_per_second));
        if target.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = target.shutdown(Shutdown::Write);
}

/// Starts a TCP proxy to the test S3 server that limits each connection's upload rate. Returns its URL.
fn start_throttling_proxy() -> String {
    let server_address = std::env::var("AWS_ENDPOINT").unwrap().replace("http://", "");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let server = TcpStream::connect(&server_address).unwrap();
            let (client_reader, server_reader) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || copy_stream(client_reader, server, UPLINK_BYTES_PER_SECOND));
            std::thread::spawn(move || copy_stream(server_reader, client, f64::INFINITY));
        }
    });
    url
}

#[test]
#[ignore = "needs S3"]
fn archive_on_s3_replays_to_s3() {
    let Deployment { directory, output, .. } = Deployment::new(&PLANT.fleet).with_s3_output();
    Store::open(&format!("{output}-archive")).unwrap().put("2025/plant.parquet", encode_archive(&PLANT.rows)).unwrap();
    directory.run_command(&format!("replay {output}-archive --fleet fleet.toml --out {output}"));
    directory.read_tables(&output).assert_equal(&EXPECTED);
}

#[test]
#[ignore = "needs S3"]
fn multipart_object_commits_at_4_megabits_per_second() {
    let deployment = Deployment::new(MINIMAL_FLEET).with_s3_output();
    let (directory, output) = (&deployment.directory, &deployment.output);
    // The reject of this block holds its samples, which do not compress.
    let mut rows = create_readings(0..3);
    rows.push(SensorRow { asset: "unknown".into(), ..create_noise_block(25_600.0, 1_500_000) });
    directory.write_file("input.parquet", encode_archive(&rows));
    let mut command = directory.create_command(&format!("replay input.parquet --fleet fleet.toml --out {output}"));
    let log = Process::start(command.env("AWS_ENDPOINT", start_throttling_proxy())).wait_for_exit(0, 120);
    assert!(!log.contains("retrying"), "{log}");
    let files = Store::open(output).unwrap().list("rejects").unwrap();
    assert!(files.iter().any(|(_, size)| *size > PART_BYTES), "{files:?}");
    assert_eq!((directory.count_frames(output), deployment.read_rejects().len()), (3, 1));
}

#[test]
#[ignore = "needs S3"]
fn wrong_credentials_or_missing_bucket_is_permanent_error() {
    let Deployment { directory, output, name, .. } = Deployment::new(MINIMAL_FLEET).with_s3_output();
    directory.write_file("input.parquet", encode_archive(&create_readings(0..3)));
    let replay = "replay input.parquet --fleet fleet.toml --out";
    let mut command = directory.create_command(&format!("{replay} {output}"));
    let message = run_failing_command(command.env("AWS_SECRET_ACCESS_KEY", "not-the-key"), 2);
    assert!(message.contains("credentials") && !message.contains("not-the-key"), "{message}");
    directory.assert_permanent_error(&format!("{replay} s3://missing-{name}/out"), "check the bucket");
}
