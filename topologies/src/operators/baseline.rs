//! The `baseline` operator. It also orders each asset's commands and frames, and closes the feedback loop.
//!
//! A baseline must not learn while an episode is open, and `episodes` is downstream. So after a frame or a command that
//! could change the episodes, that asset's messages wait here until `episodes` has answered a feedback request.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use runout_diagnosis::{BaselineStage, ScoredFrame};
use runout_fleet::{AssetId, Time};
use runout_model::Model;
use runout_monitor::{Command, CommandSchedule, Feedback, Stage};
use runout_physics::FrameFeatures;
use runout_signal::Frame;

use super::context::{Sampling, WorkerContext};
use super::frames::{Control, FrameMessage};
use super::operator::Operator;
use super::stage::{Header, StageMessage, StageOperator};
use crate::message::Output;

const TRAINING_SAMPLE_INTERVAL: Duration = Duration::from_millis(5);

type Message = FrameMessage<(Frame, FrameFeatures)>;
type Outputs = Vec<StageMessage<ScoredFrame>>;

#[derive(Clone, Default)]
struct AssetSlot {
    queue: VecDeque<Message>,
    schedule: CommandSchedule,
    /// `None` is the output's first model.
    model: Option<Arc<Model>>,
}

pub struct BaselineOperator {
    context: Rc<WorkerContext>,
    stage: StageOperator<BaselineStage>,
    /// By asset.
    slots: Vec<Option<Box<AssetSlot>>>,
    /// The assets whose queue is not empty.
    waiting_ids: Vec<AssetId>,
    last_sample_time: Instant,
}

impl BaselineOperator {
    fn get_slot(&mut self, id: AssetId) -> &mut AssetSlot {
        self.slots[id as usize].get_or_insert_default()
    }

    fn create_header(&mut self, id: AssetId, time: Time, feedback: Feedback) -> Header {
        let model = self.get_slot(id).model.clone().or_else(|| self.context.models.borrow().first.clone());
        Header { id, time, model: model.expect("models precede all records"), feedback, collect_training_data: false }
    }

    fn request_feedback(&self, id: AssetId, outputs: &mut Outputs) {
        self.context.feedback[id as usize].set(None);
        outputs.push(StageMessage::FeedbackRequest(id));
    }

    fn send_command(&mut self, header: Header, command: Command, outputs: &mut Outputs) {
        let id = header.id;
        self.stage.process_message(StageMessage::Command(header, Box::new(command), Vec::new()), outputs);
        self.request_feedback(id, outputs);
    }

    fn send_frame(&mut self, mut header: Header, input: (Frame, FrameFeatures), outputs: &mut Outputs) {
        let is_sampled = self.context.sampling == Sampling::Periodic
            && !input.1.sensors.is_empty()
            && self.last_sample_time.elapsed() >= TRAINING_SAMPLE_INTERVAL;
        if is_sampled {
            self.last_sample_time = Instant::now();
        }
        header.collect_training_data = is_sampled || self.context.sampling == Sampling::All;
        let (id, has_fault_history) = (header.id, header.feedback.has_fault_history);
        self.stage.process_message(StageMessage::Frame(header, input), outputs);
        if has_fault_history
            || matches!(outputs.last(), Some(StageMessage::Frame(_, scored)) if scored.may_show_fault())
        {
            self.request_feedback(id, outputs);
        }
    }

    fn apply_control(&mut self, id: AssetId, control: Control, feedback: Feedback, outputs: &mut Outputs) {
        match control {
            Control::Restore(mut state) => {
                self.get_slot(id).schedule = std::mem::take(&mut state.monitor.schedule);
                self.context.feedback[id as usize].set(state.monitor.episodes.get_feedback());
                self.stage.process_message(StageMessage::Restore(id, state), outputs);
            }
            Control::Snapshot(mut state) => {
                state.monitor.schedule = self.get_slot(id).schedule.clone();
                let asset = self.context.fleet.get_asset(id).name.clone();
                self.stage.process_message(StageMessage::Snapshot(id, asset, state), outputs);
            }
            Control::Event(event) => self.get_slot(id).schedule.add_event(event),
            Control::Model(version) => {
                let model = self.context.models.borrow().by_version.get(&version).cloned();
                if model.is_none() {
                    outputs.push(StageMessage::Output(Output::Damaged(format!(
                        "model version {version} is missing from the output's `models` directory"
                    ))));
                }
                self.get_slot(id).model = model;
            }
            Control::Silence => {
                if let Some(time) = self.get_slot(id).schedule.newest_frame_time {
                    let header = self.create_header(id, time, feedback);
                    self.send_command(header, Command::ReportSilence { time }, outputs);
                }
            }
            Control::Failure { operator, time, cause } => {
                let header = self.create_header(id, time, feedback);
                self.stage.quarantine_asset(header, operator, &cause, outputs);
            }
        }
    }

    /// Returns the message if it must wait for feedback.
    fn try_process(&mut self, id: AssetId, message: Message, outputs: &mut Outputs) -> Option<Message> {
        let Some(feedback) = self.context.feedback[id as usize].get() else { return Some(message) };
        match message {
            FrameMessage::Frame(_, input) => {
                let (header, machine) =
                    (self.create_header(id, input.0.time, feedback), &self.context.fleet.get_asset(id).machine);
                if let Some(command) = self.slots[id as usize].get_or_insert_default().schedule.pop_due_command(
                    machine,
                    header.time,
                    feedback,
                ) {
                    self.send_command(header, command, outputs);
                    return Some(FrameMessage::Frame(id, input));
                }
                self.send_frame(header, input, outputs);
            }
            FrameMessage::Control(_, control) => self.apply_control(id, control, feedback, outputs),
            FrameMessage::Output(output) => outputs.push(StageMessage::Output(output)),
        }
        None
    }
}

impl Operator for BaselineOperator {
    const NAME: &str = BaselineStage::NAME;
    type Input = Message;
    type Output = StageMessage<ScoredFrame>;

    fn new(context: Rc<WorkerContext>) -> Self {
        let (stage, slots) = (StageOperator::new(context.clone()), vec![None; context.fleet.assets.len()]);
        Self { context, stage, slots, waiting_ids: Vec::new(), last_sample_time: Instant::now() }
    }

    fn process_message(&mut self, message: Message, outputs: &mut Outputs) {
        let id = match message {
            FrameMessage::Frame(id, _) | FrameMessage::Control(id, _) => id,
            FrameMessage::Output(output) => return outputs.push(StageMessage::Output(output)),
        };
        if !self.get_slot(id).queue.is_empty() {
            self.get_slot(id).queue.push_back(message);
        } else if let Some(message) = self.try_process(id, message, outputs) {
            self.get_slot(id).queue.push_back(message);
            self.waiting_ids.push(id);
        }
    }

    fn process_queued(&mut self, outputs: &mut Outputs) -> bool {
        for id in std::mem::take(&mut self.waiting_ids) {
            let mut queue = std::mem::take(&mut self.get_slot(id).queue);
            while let Some(message) = queue.pop_front() {
                if let Some(message) = self.try_process(id, message, outputs) {
                    queue.push_front(message);
                    self.get_slot(id).queue = queue;
                    self.waiting_ids.push(id);
                    break;
                }
            }
        }
        self.context.has_queued_messages.set(!self.waiting_ids.is_empty());
        !self.waiting_ids.is_empty()
    }
}
