//! Where the dataflow's output goes. Worker 0 feeds the alert sink at once, and the committer feeds the others.

mod alerts;
mod samples;
mod sink;
mod states;
mod status;
mod tables;
mod view_publisher;

pub use alerts::{AlertSender, AlertSink};
pub use samples::SampleReservoir;
pub use sink::{Sink, Transaction};
pub use states::StateSink;
pub use status::StatusSink;
pub use tables::TableSink;
pub use view_publisher::ViewPublisher;
