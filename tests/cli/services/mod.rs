//! Tests on real Kafka and a real S3 server, which `.ci/services start` provides. They must run one at a time.

mod failover;
mod kills;
mod s3;
mod topics;

use std::ops::Range;
use std::process::Command;

use runout_fleet::{Alert, Reject, Time};
use runout_kafka::{KafkaSettings, TopicKind, ensure_topic};

use crate::harness::*;

fn get_variable(name: &str) -> String {
    std::env::var(format!("RUNOUT_TEST_{name}")).expect("run: eval \"$(.ci/services start)\"")
}

fn run_services_script(arguments: &str) -> String {
    run_successful_command(Command::new(get_variable("SERVICES")).args(arguments.split_whitespace()))
}

fn run_kafka_tool(class: &str, arguments: &str) -> String {
    let brokers = get_variable("BROKERS");
    run_services_script(&format!("tool org.apache.kafka.tools.{class} --bootstrap-server {brokers} {arguments}"))
}

/// A stream's configuration, with its own topics, consumer group and output.
struct Deployment {
    directory: TestDirectory,
    name: String,
    output: String,
    brokers: String,
    sensors_topic: String,
    /// The `--views-topic` and `--group` options.
    view_options: String,
}

impl Deployment {
    fn new(fleet: &str) -> Self {
        let name = format!("t{}", Time::now().0);
        Self {
            directory: TestDirectory::with_fleet(fleet),
            output: "live".into(),
            brokers: get_variable("BROKERS"),
            sensors_topic: format!("{name}.sensors"),
            view_options: format!("--views-topic {name}.views --group {name}"),
            name,
        }
    }

    fn with_s3_output(self) -> Self {
        Self { output: format!("{}/{}", get_variable("BUCKET"), self.name), ..self }
    }

    fn create_command(&self, options: &str) -> Command {
        let Self { name, output, brokers, view_options, .. } = self;
        self.directory.create_command(&format!(
            "stream --fleet fleet.toml --out {output} --brokers {brokers} --topic ^{name}\\.sensors \
             --alerts-topic {name}.alerts {view_options} --checkpoint-every 150ms --publish-every 400ms \
             --listen 127.0.0.1:0 {options}"
        ))
    }

    fn start_stream(&self, options: &str) -> Process {
        Process::start(&mut self.create_command(options))
    }

    /// Creates the sensor topic if it is missing.
    fn create_producer(&self) -> TestProducer {
        let brokers = get_variable("BROKERS");
        ensure_topic(&KafkaSettings::from_brokers(&brokers), &self.sensors_topic, TopicKind::Input).unwrap();
        TestProducer::new(&brokers, &self.sensors_topic)
    }

    fn publish_hours(&self, hours: Range<usize>, options: &str) {
        let options = format!("--brokers {} --topic {} {options}", get_variable("BROKERS"), self.sensors_topic);
        self.directory.publish_rows(&select_rows(hours), &options);
    }

    #[track_caller]
    fn wait_for_frames(&self, frame_count: usize, stream: &mut Process) {
        self.directory.wait_for_frames(&self.output, frame_count, stream);
    }

    fn read_rejects(&self) -> Vec<Reject> {
        self.directory.read_rows(&self.output)
    }

    fn read_sent_alerts(&self) -> Vec<Alert> {
        read_alert_topic(&get_variable("BROKERS"), &format!("{}.alerts", self.name))
    }

    /// Stops `stream` once it has processed all of [`PLANT`], and compares its tables and alert topic with a replay.
    fn assert_complete(&self, mut stream: Process) {
        // An earlier run may have committed every frame, and a process that is only starting has no signal handler.
        stream.wait_for_readiness();
        self.wait_for_frames(ASSET_COUNT * CAPTURE_COUNT, &mut stream);
        stream.wait_for_metric("runout_unsent_alerts", 0);
        stream.stop_gracefully();
        self.directory.read_tables(&self.output).assert_equal(&EXPECTED);
        assert_rows_equal(&self.read_sent_alerts(), &EXPECTED.alerts);
    }
}
