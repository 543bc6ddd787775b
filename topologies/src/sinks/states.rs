//! The assets' states and the sources' positions.

use std::collections::BTreeMap;

use runout_fleet::{Name, Result};
use runout_kafka::Positions;

use super::sink::{Sink, Transaction};
use crate::checkpoint::convert::Convert;
use crate::checkpoint::encode_msgpack;
use crate::checkpoint::schema::{AssetEnvelope, FORMAT};
use crate::message::Output;

pub struct StateSink {
    /// It keeps the assets that the fleet file no longer has, in case they return.
    states: BTreeMap<Name, AssetEnvelope>,
    is_changed: bool,
    positions: Positions,
}

impl StateSink {
    pub fn new(states: Vec<AssetEnvelope>) -> Self {
        let states = states.into_iter().map(|envelope| (envelope.asset.clone(), envelope)).collect();
        Self { states, is_changed: false, positions: Positions::new() }
    }
}

impl Sink for StateSink {
    fn write_output(&mut self, output: Output) -> Option<Output> {
        match output {
            Output::State(envelope) => {
                self.is_changed = true;
                self.states.insert(envelope.asset.clone(), envelope);
            }
            Output::Positions(positions) => self.positions.extend(positions),
            other => return Some(other),
        }
        None
    }

    fn stage_changes(&mut self, transaction: &mut Transaction) -> Result<()> {
        let is_outdated = transaction.manifest.states.as_ref().is_some_and(|blob| blob.format != FORMAT);
        if std::mem::take(&mut self.is_changed) || is_outdated {
            let bytes = encode_msgpack(&self.states.values().collect::<Vec<_>>());
            transaction.manifest.states = Some(transaction.stage_blob("states", bytes.into())?);
        }
        let positions = std::mem::take(&mut self.positions).into_iter();
        transaction.manifest.positions.extend(positions.map(|(name, position)| (name, position.convert())));
        Ok(())
    }
}
