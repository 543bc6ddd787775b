//! The stages that an asset's frames pass through, from features to output rows.
//!
//! Each [`Stage`] is a state machine with its own state. The dataflow runs each as an operator, and a [`Monitor`] runs
//! them in sequence. [`Feedback`] is the only path from a later stage to an earlier one.

mod attributions;
mod commands;
mod diagnosis_stages;
mod episode_stage;
mod row_stage;
mod rul_stage;
#[cfg(test)]
mod tests;

use runout_diagnosis::{BaselineStage, EncoderStage, ResidualStage};
use runout_fleet::{Alert, Mechanism};
use runout_physics::FrameFeatures;
use runout_signal::Frame;

pub use commands::{Command, CommandSchedule};
pub use episode_stage::{AlertedFrame, EpisodeStage};
pub use row_stage::{FrameOutput, RowStage};
pub use rul_stage::{ForecastFrame, RulStage};
pub use runout_diagnosis::{Context, REMNANT_NOTE};

/// What the open episodes mean for the next frame. The default is that of a machine with no sign of a fault.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Feedback {
    /// A machine episode is open or a streak has begun, so any frame may change this feedback.
    pub has_fault_history: bool,
    /// No new regime may be learned as normal.
    pub is_fault_suspected: bool,
    /// The damage filter counts growth.
    pub is_degrading: bool,
    pub has_fatigue_episode: bool,
    /// Of the open episode that limits life.
    pub limiting_mechanism: Option<Mechanism>,
}

pub trait Stage: Clone + Default + 'static {
    /// The operator's name. Checkpoints store it with a quarantine.
    const NAME: &str;
    type Input: Clone + 'static;
    type Output: Clone + 'static;

    /// This stage's part of an asset's state.
    fn select_state(monitor: &mut Monitor) -> &mut Self;

    /// `feedback` is that of the episodes after the previous frame and the commands since.
    fn process_frame(&mut self, context: &mut Context, input: Self::Input, feedback: Feedback) -> Self::Output;

    /// `alerts` are those that the command has caused in this stage and the earlier ones.
    fn apply_command(&mut self, context: &Context, command: &Command, alerts: &mut Vec<Alert>);

    /// Only the stage that computes the feedback returns it.
    fn get_feedback(&self) -> Option<Feedback> {
        None
    }
}

/// One asset's state in every stage.
#[derive(Clone, Debug, Default)]
pub struct Monitor {
    pub schedule: CommandSchedule,
    pub baseline: BaselineStage,
    pub encoder: EncoderStage,
    pub residuals: ResidualStage,
    pub rul: RulStage,
    pub episodes: EpisodeStage,
    pub rows: RowStage,
}

impl Monitor {
    /// Runs the commands that are due and then the frame through every stage.
    pub fn process_frame(&mut self, context: &mut Context, frame: Frame, features: FrameFeatures) -> FrameOutput {
        let mut alerts = Vec::new();
        while let Some(command) =
            self.schedule.pop_due_command(&context.asset.machine, frame.time, self.episodes.compute_feedback())
        {
            alerts.extend(self.apply_command(context, &command));
        }
        let feedback = self.episodes.compute_feedback();
        let scored = Stage::process_frame(&mut self.baseline, context, (frame, features), feedback);
        let encoded = Stage::process_frame(&mut self.encoder, context, scored, feedback);
        let diagnosed = Stage::process_frame(&mut self.residuals, context, encoded, feedback);
        let forecast = self.rul.process_frame(context, diagnosed, feedback);
        let alerted = self.episodes.process_frame(context, forecast, feedback);
        let mut output = self.rows.process_frame(context, alerted, feedback);
        output.alerts.splice(..0, alerts);
        *output
    }

    fn apply_command(&mut self, context: &Context, command: &Command) -> Vec<Alert> {
        let mut alerts = Vec::new();
        self.baseline.apply_command(context, command, &mut alerts);
        self.encoder.apply_command(context, command, &mut alerts);
        self.residuals.apply_command(context, command, &mut alerts);
        self.rul.apply_command(context, command, &mut alerts);
        self.episodes.apply_command(context, command, &mut alerts);
        self.rows.apply_command(context, command, &mut alerts);
        alerts
    }

    /// After an edit to the machine's description: discards the baselines and the damage state, and keeps the age,
    /// the pending events and, until the next frame, the episodes.
    pub fn reconfigure(&mut self) {
        self.baseline = BaselineStage { reference_load: self.baseline.reference_load, ..Default::default() };
        (self.encoder, self.residuals, self.rows, self.rul.life.paris) = Default::default();
        self.schedule.is_reconfigured = true;
    }
}
