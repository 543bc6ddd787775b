//! The `frames` operator: records in, frames out.

use std::rc::Rc;

use runout_fleet::{AssetId, Event, JournalAction, Name, Record, Time};
use runout_signal::Frame;
use runout_signal::framing::{ArrivalMode, AssetFramer, FramerContext, FramerOutput, ReadProgress};
use runout_storage::archive::SensorRow;

use super::context::WorkerContext;
use super::operator::{Operator, catch_panic};
use crate::checkpoint::schema::AssetEnvelope;
use crate::checkpoint::{AssetState, decode_asset_state};
use crate::message::{AssetRequest, Input, Output, WorkerRequest};

/// Beyond this, a worker stops waiting for the assets that have been idle longest.
const MAX_BUFFERED_BYTES: usize = 96 << 20;

/// Between `frames` and `baseline`. `F` is a frame, and then a frame with its features.
#[derive(Clone, Debug)]
pub enum FrameMessage<F> {
    Frame(AssetId, F),
    Control(AssetId, Control),
    Output(Output),
}

#[derive(Clone, Debug)]
pub enum Control {
    Restore(Box<AssetState>),
    /// Each later operator adds its part.
    Snapshot(Box<AssetState>),
    Event(Event),
    Model(Name),
    Silence,
    /// An operator panicked on the asset's data of this time.
    Failure {
        operator: &'static str,
        time: Time,
        cause: String,
    },
}

type Outputs = Vec<FrameMessage<Frame>>;

#[derive(Clone)]
struct AssetSlot {
    framer: AssetFramer,
    /// Since the last snapshot.
    is_changed: bool,
    /// The partitions that its records have come from in this run, and the time up to which those are read.
    partitions: Vec<Name>,
    read_time: f64,
}

pub struct FrameOperator {
    context: Rc<WorkerContext>,
    /// By asset.
    slots: Vec<Option<Box<AssetSlot>>>,
    /// The time up to which every available partition is read.
    overall_read_time: f64,
    framer_outputs: Vec<FramerOutput>,
}

impl FrameOperator {
    fn get_slot(&mut self, id: AssetId) -> &mut AssetSlot {
        self.slots[id as usize].get_or_insert_with(|| {
            let framer = AssetFramer::new(&self.context.fleet.get_asset(id).machine);
            Box::new(AssetSlot { framer, is_changed: true, partitions: Vec::new(), read_time: f64::MIN })
        })
    }

    /// Runs `update` on an asset's framer, and forwards what that emits.
    fn update_framer(
        &mut self,
        id: AssetId,
        outputs: &mut Outputs,
        update: impl FnOnce(&mut AssetFramer, &mut FramerContext),
    ) {
        let (context, mut framer_outputs) = (self.context.clone(), std::mem::take(&mut self.framer_outputs));
        let (slot, asset) = (self.get_slot(id), context.fleet.get_asset(id));
        let mut framer_context =
            FramerContext { id, asset, outputs: &mut framer_outputs, emit_accepted_records: context.record_archive };
        let result = catch_panic(|| update(&mut slot.framer, &mut framer_context));
        slot.is_changed |= result.is_err() || !framer_outputs.is_empty();
        outputs.extend(framer_outputs.drain(..).map(|output| match output {
            FramerOutput::Frame(frame) => FrameMessage::Frame(id, frame),
            FramerOutput::Event(event) => FrameMessage::Control(id, Control::Event(event)),
            FramerOutput::Model(version) => FrameMessage::Control(id, Control::Model(version)),
            FramerOutput::Silence => FrameMessage::Control(id, Control::Silence),
            FramerOutput::Journal(entry) => FrameMessage::Output(Output::Journal(entry)),
            FramerOutput::Accepted(Record { sensor, time, body, .. }) => {
                let channel = asset.machine.get_sensor(sensor).name.clone();
                FrameMessage::Output(Output::Accepted(SensorRow { asset: asset.name.clone(), channel, time, body }))
            }
            FramerOutput::Rejected(record, reason) => {
                FrameMessage::Output(Output::Reject(record.into_reject(&context.fleet, reason)))
            }
            FramerOutput::Duplicate => FrameMessage::Output(Output::Duplicate),
        }));
        if let Err(cause) = result {
            slot.framer.discard_buffers();
            let time = slot.framer.last_in_order.map_or(Time(0), |(time, _)| time);
            outputs.push(FrameMessage::Control(id, Control::Failure { operator: Self::NAME, time, cause }));
        }
        self.framer_outputs = framer_outputs;
    }

    fn create_progress(&self, now: f64, own_partitions: f64) -> ReadProgress {
        ReadProgress { now, own_partitions, all_partitions: self.overall_read_time.min(own_partitions) }
    }

    fn push_record(&mut self, record: Record, outputs: &mut Outputs) {
        let (id, now) = (record.asset, self.context.clock.map(|clock| clock.elapsed().as_secs_f64()));
        let slot = self.get_slot(id);
        slot.is_changed = true;
        if now.is_some() && !slot.partitions.contains(&record.origin.source) {
            slot.partitions.push(record.origin.source.clone());
            slot.read_time = f64::MIN;
        }
        let read_time = slot.read_time;
        let mode = now.map_or(ArrivalMode::Archive, |now| ArrivalMode::Live(self.create_progress(now, read_time)));
        self.update_framer(id, outputs, |framer, context| framer.push_record(context, record, mode));
    }

    fn restore_asset(&mut self, id: AssetId, envelope: &AssetEnvelope, outputs: &mut Outputs) {
        let mut state = match decode_asset_state(envelope) {
            Ok(state) => Box::new(state),
            Err(error) => return outputs.push(FrameMessage::Output(Output::Damaged(error.to_string()))),
        };
        let machine = self.context.fleet.get_asset(id).machine.clone();
        let find_new_id =
            |(name, kind): &(Name, _)| machine.find_sensor_id(name).filter(|id| machine.get_sensor(*id).kind == *kind);
        let is_reconfigured = state.machine_fingerprint != machine.compute_fingerprint();
        let slot = self.get_slot(id);
        (slot.framer, slot.is_changed) = (std::mem::take(&mut state.framer), is_reconfigured);
        slot.framer.remap_sensors(id, &machine, &state.sensors.iter().map(find_new_id).collect::<Vec<_>>());
        if is_reconfigured {
            state.monitor.reconfigure();
        }
        outputs.push(FrameMessage::Control(id, Control::Restore(state)));
        outputs.extend(envelope.model.clone().map(|version| FrameMessage::Control(id, Control::Model(version))));
        if is_reconfigured {
            self.update_framer(id, outputs, |framer, context| {
                framer.submit_action(context, JournalAction::Reconfigured)
            });
        }
    }

    fn advance_clock(&mut self, outputs: &mut Outputs) {
        let (context, mut assets) = (self.context.clone(), Vec::new());
        let (now, read_times) =
            (context.clock.map_or(0.0, |clock| clock.elapsed().as_secs_f64()), context.read_times.borrow());
        self.overall_read_time = read_times.compute_overall_time();
        for (id, slot) in (0..).zip(&mut self.slots).filter_map(|(id, slot)| Some((id, slot.as_mut()?))) {
            let byte_count = slot.framer.get_releasable_bytes();
            slot.read_time = read_times.compute_partition_time(&slot.partitions).unwrap_or(self.overall_read_time);
            slot.is_changed |= byte_count > 0;
            assets.push((id, byte_count, slot.framer.last_arrival_seconds, slot.read_time));
        }
        let mut buffered_bytes: usize = assets.iter().map(|asset| asset.1).sum();
        if buffered_bytes > MAX_BUFFERED_BYTES {
            assets.sort_by(|a, b| a.2.total_cmp(&b.2));
        }
        for (id, byte_count, _, read_time) in assets {
            let progress = self.create_progress(now, read_time);
            self.update_framer(id, outputs, |framer, context| {
                framer.advance_clock(context, progress);
                if buffered_bytes > MAX_BUFFERED_BYTES {
                    framer.release_memory(context);
                    buffered_bytes -= byte_count.saturating_sub(framer.get_releasable_bytes());
                }
            });
        }
    }

    fn snapshot_assets(&mut self, outputs: &mut Outputs) {
        for ((id, asset), slot) in (0..).zip(&self.context.fleet.assets).zip(&mut self.slots) {
            let Some(slot) = slot.as_mut().filter(|slot| slot.is_changed) else { continue };
            slot.is_changed = false;
            let state = AssetState {
                machine_fingerprint: asset.machine.compute_fingerprint(),
                sensors: asset.machine.sensors.iter().map(|sensor| (sensor.name.clone(), sensor.kind)).collect(),
                framer: slot.framer.clone(),
                monitor: Default::default(),
                quarantines: Default::default(),
            };
            outputs.push(FrameMessage::Control(id, Control::Snapshot(Box::new(state))));
        }
    }
}

impl Operator for FrameOperator {
    const NAME: &str = "frames";
    type Input = Input;
    type Output = FrameMessage<Frame>;

    fn new(context: Rc<WorkerContext>) -> Self {
        Self {
            slots: vec![None; context.fleet.assets.len()],
            context,
            overall_read_time: f64::MIN,
            framer_outputs: Vec::new(),
        }
    }

    fn process_message(&mut self, message: Input, outputs: &mut Outputs) {
        match message {
            Input::Record(record) => self.push_record(record, outputs),
            Input::Asset(id, request) => {
                self.get_slot(id).is_changed = true;
                match *request {
                    AssetRequest::Restore(envelope) => self.restore_asset(id, &envelope, outputs),
                    AssetRequest::LoadJournal(entries, until) => {
                        self.update_framer(id, outputs, |framer, context| framer.load_journal(context, entries, until))
                    }
                    AssetRequest::Submit(action) => {
                        self.update_framer(id, outputs, |framer, context| framer.submit_action(context, action))
                    }
                    AssetRequest::Finish => self.update_framer(id, outputs, AssetFramer::finish),
                }
            }
            Input::Worker(_, request) => match *request {
                WorkerRequest::AdvanceClock => self.advance_clock(outputs),
                WorkerRequest::Snapshot => self.snapshot_assets(outputs),
                WorkerRequest::Forward(output) => outputs.push(FrameMessage::Output(output)),
            },
        }
    }
}
