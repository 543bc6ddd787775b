//! End-to-end tests of the binary. They form one test program, because linking is slow.

mod broker_faults;
mod cluster;
mod dashboard;
mod formats;
mod harness;
mod invalid_input;
mod invariants;
#[cfg(feature = "training")]
mod learning;
mod quickstart;
mod recovery;
mod services;
mod webhook;
