//! Runs a [`Stage`] as an operator, and quarantines an asset on which it panics.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use runout_fleet::{Alert, AssetId, Name, Origin, Reject, Time};
use runout_model::Model;
use runout_monitor::{Command, Context, Feedback, FrameOutput, Stage};

use super::context::WorkerContext;
use super::operator::{Operator, catch_panic};
use crate::checkpoint::{AssetState, encode_asset_state};
use crate::message::Output;

/// In event time, so that a replay skips the same frames.
const QUARANTINE_DURATION: Duration = Duration::from_secs(3600);

/// What `baseline` decides once for a frame or a command, so that every stage sees the same.
#[derive(Clone)]
pub struct Header {
    pub id: AssetId,
    pub time: Time,
    pub model: Arc<Model>,
    pub feedback: Feedback,
    pub collect_training_data: bool,
}

/// Between `baseline` and the end of the pipeline.
#[derive(Clone)]
pub enum StageMessage<F> {
    Frame(Header, F),
    /// With the alerts that it has caused so far.
    Command(Header, Box<Command>, Vec<Alert>),
    /// `episodes` answers it in [`WorkerContext::feedback`].
    FeedbackRequest(AssetId),
    Restore(AssetId, Box<AssetState>),
    Snapshot(AssetId, Name, Box<AssetState>),
    Output(Output),
}

impl StageMessage<Box<FrameOutput>> {
    pub fn into_output(self) -> Option<Output> {
        match self {
            Self::Frame(_, output) => Some(Output::Frame(output)),
            Self::Command(.., alerts) => {
                (!alerts.is_empty()).then(|| Output::Frame(Box::new(FrameOutput { alerts, ..Default::default() })))
            }
            Self::Snapshot(_, asset, state) => Some(Output::State(encode_asset_state(asset, *state))),
            Self::Output(output) => Some(output),
            Self::FeedbackRequest(_) | Self::Restore(..) => None,
        }
    }
}

#[derive(Clone, Default)]
struct AssetSlot<S> {
    stage: S,
    quarantine_end: Option<Time>,
}

pub struct StageOperator<S> {
    context: Rc<WorkerContext>,
    /// By asset.
    slots: Vec<Option<Box<AssetSlot<S>>>>,
}

impl<S: Stage> StageOperator<S> {
    fn get_slot(&mut self, id: AssetId) -> &mut AssetSlot<S> {
        self.slots[id as usize].get_or_insert_default()
    }

    fn update_stage<T>(
        &mut self,
        header: &Header,
        update: impl FnOnce(&mut S, &mut Context) -> T,
    ) -> Result<T, String> {
        let (shared, stage) = (&*self.context, &mut self.slots[header.id as usize].get_or_insert_default().stage);
        catch_panic(|| {
            let (asset, signatures) = (shared.fleet.get_asset(header.id), shared.get_signatures(header.id));
            let (model, transforms) = (&*header.model, &mut *shared.transforms.borrow_mut());
            update(
                stage,
                &mut Context {
                    asset,
                    signatures,
                    model,
                    transforms,
                    collect_training_data: header.collect_training_data,
                },
            )
        })
    }

    fn is_quarantined(&mut self, header: &Header) -> bool {
        self.get_slot(header.id).quarantine_end.is_some_and(|end| header.time < end)
    }

    /// Skips the asset's next frames, and raises a `sensor` alert that the first frame to be analysed again clears.
    pub fn quarantine_asset(
        &mut self,
        header: Header,
        operator: &str,
        cause: &str,
        outputs: &mut Vec<StageMessage<S::Output>>,
    ) {
        if self.is_quarantined(&header) {
            return;
        }
        let (time, end) = (header.time, header.time + QUARANTINE_DURATION);
        self.get_slot(header.id).quarantine_end = Some(end);
        let asset = self.context.fleet.get_asset(header.id).name.clone();
        let reason = format!(
            "the `{operator}` operator panicked at {time} ({cause}); the asset's frames are skipped until {end}"
        );
        tracing::error!(%asset, "{reason}");
        self.context.handle.metrics.quarantined_assets.inc();
        let origin = Origin { source: operator.into(), position: time.0 };
        outputs.push(StageMessage::Output(Output::Reject(Reject::new(origin, Some(asset), reason, Vec::new()))));
        self.process_message(
            StageMessage::Command(header, Box::new(Command::ReportFailure { time }), Vec::new()),
            outputs,
        );
    }
}

impl<S: Stage> Operator for StageOperator<S> {
    const NAME: &str = S::NAME;
    type Input = StageMessage<S::Input>;
    type Output = StageMessage<S::Output>;

    fn new(context: Rc<WorkerContext>) -> Self {
        Self { slots: vec![None; context.fleet.assets.len()], context }
    }

    fn process_message(&mut self, message: Self::Input, outputs: &mut Vec<Self::Output>) {
        match message {
            StageMessage::Frame(header, _) if self.is_quarantined(&header) => {}
            StageMessage::Frame(header, input) => {
                match self.update_stage(&header, |stage, context| stage.process_frame(context, input, header.feedback))
                {
                    Ok(output) => outputs.push(StageMessage::Frame(header, output)),
                    Err(cause) => self.quarantine_asset(header, S::NAME, &cause, outputs),
                }
            }
            StageMessage::Command(header, command, mut alerts) => {
                let result =
                    self.update_stage(&header, |stage, context| stage.apply_command(context, &command, &mut alerts));
                outputs.push(StageMessage::Command(header.clone(), command, alerts));
                if let Err(cause) = result {
                    self.quarantine_asset(header, S::NAME, &cause, outputs);
                }
            }
            StageMessage::FeedbackRequest(id) => match self.get_slot(id).stage.get_feedback() {
                Some(feedback) => self.context.feedback[id as usize].set(Some(feedback)),
                None => outputs.push(StageMessage::FeedbackRequest(id)),
            },
            StageMessage::Restore(id, mut state) => {
                let stage = std::mem::take(S::select_state(&mut state.monitor));
                *self.get_slot(id) = AssetSlot { stage, quarantine_end: state.quarantines.remove(S::NAME) };
                outputs.push(StageMessage::Restore(id, state));
            }
            StageMessage::Snapshot(id, asset, mut state) => {
                let slot = self.get_slot(id);
                *S::select_state(&mut state.monitor) = slot.stage.clone();
                state.quarantines.extend(slot.quarantine_end.map(|end| (S::NAME.into(), end)));
                outputs.push(StageMessage::Snapshot(id, asset, state));
            }
            StageMessage::Output(output) => outputs.push(StageMessage::Output(output)),
        }
    }
}
