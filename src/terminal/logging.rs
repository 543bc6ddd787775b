//! Log lines and the final error, on standard error.

use std::io::IsTerminal;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::output::sanitize_text;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start_logging(format: LogFormat) {
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal());
    let layer = if format == LogFormat::Json { layer.json().flatten_event(true).boxed() } else { layer.boxed() };
    let default_levels = Targets::new().with_target("runout", LevelFilter::INFO);
    let levels = std::env::var("RUST_LOG").ok().and_then(|levels| levels.parse().ok()).unwrap_or(default_levels);
    tracing_subscriber::registry().with(layer).with(levels).init();
    // These libraries panic on malformed input or a lost peer. Each such panic is caught, and reported as an error.
    std::panic::set_hook(Box::new(|panic| {
        let file = panic.location().map_or("", |location| location.file());
        let is_expected = ["arrow", "flatbuffers", "timely"].iter().any(|name| file.contains(name));
        if is_expected && std::thread::current().name() != Some("main") {
            tracing::debug!("{panic}")
        } else {
            tracing::error!("{panic}")
        }
    }));
}

pub fn report_error(format: LogFormat, error: &anyhow::Error) {
    match format {
        LogFormat::Text => eprintln!("error: {}", sanitize_text(&format!("{error:#}"), true)),
        LogFormat::Json => tracing::error!("{error:#}"),
    }
}
