//! The `runout` command.

mod commands;
mod dashboard;
mod options;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
#[cfg(not(feature = "training"))]
use commands::missing_feature::{MissingFeature as Ablate, MissingFeature as Train};
#[cfg(feature = "training")]
use commands::{ablate::Ablate, train::Train};

/// Frames allocate hundreds of kilobytes, which the system's allocator would request from the kernel each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Tells a plant which machine is failing, why, and how long it has.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done, 1 a failure that a restart may cure, 2 wrong usage, configuration or data."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How log lines on standard error are written
    #[arg(long, global = true, value_enum, default_value = "text", env = "RUNOUT_LOG")]
    log: terminal::LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a simulated fleet, live, with the dashboard; needs nothing else
    Demo(commands::demo::Demo),
    /// Turn CSV, WAV, MAT and historian files into an archive
    Import(commands::import::Import),
    /// Draft a fleet file from an archive
    Init(commands::init::Init),
    /// Validate a fleet file, and list each machine's fault frequencies
    Check(commands::check::Check),
    /// Analyse an archive
    Replay(commands::replay::Replay),
    /// Analyse Kafka topics, without end
    Stream(commands::stream::Stream),
    /// Serve the dashboard over an output directory
    Serve(commands::serve::Serve),
    /// Send an archive to a sensor topic
    Publish(commands::publish::Publish),
    /// Follow the fleet's alerts
    Alerts(commands::alerts::Alerts),
    /// Print the JSON Schema of alert messages
    Schema,
    /// Learn from a plant's own archive
    Train(Train),
    /// Backtest against labels and events
    Evaluate(commands::evaluate::Evaluate),
    /// Train the encoder with each part of its loss left out, and compare
    Ablate(Ablate),
    /// List an output's model versions, pin one, or roll back
    Models(commands::models::Models),
    /// Make an archive of simulated machines, with its fleet file, labels and events
    Simulate(commands::simulate::Simulate),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    terminal::start_logging(cli.log);
    let result = match cli.command {
        Command::Demo(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Init(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::Stream(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Publish(command) => command.run(),
        Command::Alerts(command) => command.run(),
        Command::Schema => terminal::print_line(format!("{:#}", schemars::schema_for!(runout_fleet::Alert).as_value())),
        Command::Train(command) => command.run(),
        Command::Evaluate(command) => command.run(),
        Command::Ablate(command) => command.run(),
        Command::Models(command) => command.run(),
        Command::Simulate(command) => command.run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<terminal::OutputClosed>() {
        return ExitCode::SUCCESS;
    }
    terminal::report_error(cli.log, &error);
    let is_invalid_file = error.is::<runout_fleet::FleetError>() || error.is::<runout_model::ModelError>();
    ExitCode::from(if is_invalid_file || error.downcast_ref().is_some_and(runout_fleet::Error::is_permanent) {
        2
    } else {
        1
    })
}
