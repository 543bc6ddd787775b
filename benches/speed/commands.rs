//! The wall time of every command and dashboard page, on a small and a large simulated plant.

use std::time::Instant;

use runout_storage::ColumnNames;
use runout_storage::archive::Archive;
use serde_json::Value;

use crate::measurement::measure_time;
use crate::process::{Server, WorkDirectory};
use crate::topic::Topic;

/// Times the API requests of each page, for the first asset in the list.
pub fn measure_pages(server: &Server) {
    let fleet: Value = serde_json::from_str(&server.fetch_text("api/fleet").unwrap()).unwrap();
    let name = fleet["assets"][0]["asset"].as_str().unwrap();
    let pages = [
        ("fleet page", vec!["api/fleet".to_owned(), "api/views".to_owned()]),
        ("search", vec!["api/fleet?search=outer".to_owned()]),
        ("asset page", vec![format!("api/asset?name={name}"), format!("api/spectra?name={name}")]),
    ];
    for (page, requests) in pages {
        let start = Instant::now();
        requests.iter().for_each(|request| drop(server.fetch_text(request).unwrap()));
        println!("{page}: {:.1?}", start.elapsed());
    }
}

pub fn measure_commands() {
    for (asset_count, capture_count, file_count) in [(4, 48, 24), (80, 96, 960)] {
        println!("{asset_count} assets of {capture_count} captures; {file_count} files to import");
        let (directory, import_directory) = (WorkDirectory::create(), WorkDirectory::create());
        let topic = Topic::with_unique_name();
        let time_command = |arguments: &str| {
            println!(
                "{}: {:.2} s",
                arguments.split(' ').next().unwrap(),
                directory.run_command(arguments).wall_seconds
            );
        };
        time_command(&format!("simulate --out . --assets {asset_count} --captures {capture_count} --seed 77"));
        import_directory.run_command(&format!(
            "simulate --out . --assets 1 --captures {file_count} --faulty 0 --seed 77 --recordings"
        ));
        let import_options = "--asset-from-folder --sample-rate 12800 --name-format %Y-%m-%d_%H%M";
        time_command(&format!("import {} --out imported {import_options}", import_directory.get_path("recordings")));
        time_command("init archive --out draft.toml");
        time_command("check fleet.toml --archive archive");
        time_command("replay archive --fleet fleet.toml --out out");
        time_command("evaluate archive --fleet fleet.toml --labels labels.csv --events events.csv");
        if cfg!(feature = "training") {
            time_command(
                "train archive --fleet fleet.toml --labels labels.csv --events events.csv --out model --device cpu",
            );
        }
        time_command("models out");
        time_command(&topic.format_publish_command(""));
        let row_count = Archive::open(&directory.get_path("archive"), ColumnNames::default()).unwrap().count_rows();
        let timing = measure_time(|| {
            let mut stream = topic.start_stream(&directory, "live", 2);
            stream.wait_for_records(row_count as usize);
            stream.stop_process();
        });
        println!("stream: {:.2} s", timing.wall_seconds);
        time_command(&format!("alerts --brokers {} --topic {}.alerts --no-follow", topic.brokers, topic.name));
        measure_pages(&Server::start(&directory, "serve out"));
    }
}
