//! The `baseline`, `encoder` and `residuals` stages, whose algorithms are in `runout-diagnosis`.

use runout_diagnosis::{BaselineStage, DiagnosedFrame, EncodedFrame, EncoderStage, ResidualStage, ScoredFrame};
use runout_fleet::{Alert, EventKind};
use runout_physics::FrameFeatures;
use runout_signal::Frame;

use crate::{Command, Context, Feedback, Monitor, Stage};

impl Stage for BaselineStage {
    const NAME: &str = "baseline";
    type Input = (Frame, FrameFeatures);
    type Output = ScoredFrame;

    fn select_state(monitor: &mut Monitor) -> &mut Self {
        &mut monitor.baseline
    }

    fn process_frame(
        &mut self,
        context: &mut Context,
        (frame, features): Self::Input,
        feedback: Feedback,
    ) -> ScoredFrame {
        self.process_frame(context, frame, features, feedback.is_fault_suspected)
    }

    fn apply_command(&mut self, context: &Context, command: &Command, _: &mut Vec<Alert>) {
        match command {
            Command::SkipInterval { seconds } => self.skip_interval(*seconds),
            // The next report carries the length of that life.
            Command::ApplyEvent { event, .. } if event.event == EventKind::Failed => self.last_report = None,
            Command::Reset { scope, .. } => self.reset(&context.asset.machine, scope),
            _ => {}
        }
    }
}

impl Stage for EncoderStage {
    const NAME: &str = "encoder";
    type Input = ScoredFrame;
    type Output = EncodedFrame;

    fn select_state(monitor: &mut Monitor) -> &mut Self {
        &mut monitor.encoder
    }

    fn process_frame(&mut self, context: &mut Context, input: ScoredFrame, _: Feedback) -> EncodedFrame {
        self.process_frame(context, input)
    }

    fn apply_command(&mut self, context: &Context, command: &Command, _: &mut Vec<Alert>) {
        if let Command::Reset { scope, .. } = command {
            self.reset(context, scope);
        }
    }
}

impl Stage for ResidualStage {
    const NAME: &str = "residuals";
    type Input = EncodedFrame;
    type Output = DiagnosedFrame;

    fn select_state(monitor: &mut Monitor) -> &mut Self {
        &mut monitor.residuals
    }

    fn process_frame(&mut self, context: &mut Context, input: EncodedFrame, _: Feedback) -> DiagnosedFrame {
        self.process_frame(context, input)
    }

    fn apply_command(&mut self, _: &Context, command: &Command, _: &mut Vec<Alert>) {
        if let Command::Reset { scope, .. } = command {
            self.reset(scope);
        }
    }
}
