//! The `episodes` stage: raises, updates and clears alerts, and computes the feedback for the earlier stages.

use runout_alerting::{AlertContext, Episodes};
use runout_diagnosis::{SensorFault, WHOLE_MACHINE, create_blank_health_row};
use runout_fleet::{Alert, HealthRow, Mechanism};

use crate::{Command, Context, Feedback, ForecastFrame, Monitor, Stage};

#[derive(Clone, Debug, Default)]
pub struct EpisodeStage {
    pub episodes: Episodes,
    /// Gives its zone and RUL to the alerts that commands cause.
    pub last_health: Option<HealthRow>,
}

#[derive(Clone, Debug)]
pub struct AlertedFrame {
    pub(crate) forecast: ForecastFrame,
    pub(crate) alerts: Vec<Alert>,
    pub(crate) is_fault_suspected: bool,
}

impl EpisodeStage {
    pub(crate) fn compute_feedback(&self) -> Feedback {
        let list_mechanisms = || self.episodes.list_machine_mechanisms();
        let limiting_mechanism =
            list_mechanisms().max_by_key(|mechanism| (mechanism.is_fatigue(), mechanism.is_wear()));
        let has_streak = self.episodes.streaks.iter().any(|streak| streak.mechanism != Mechanism::Sensor);
        Feedback {
            has_fault_history: has_streak || limiting_mechanism.is_some(),
            is_fault_suspected: self.episodes.is_fault_suspected(),
            is_degrading: list_mechanisms().any(Mechanism::is_wear) || self.episodes.is_building(Mechanism::is_wear),
            has_fatigue_episode: list_mechanisms().any(Mechanism::is_fatigue),
            limiting_mechanism,
        }
    }
}

impl Stage for EpisodeStage {
    const NAME: &str = "episodes";
    type Input = ForecastFrame;
    type Output = AlertedFrame;

    fn select_state(monitor: &mut Monitor) -> &mut Self {
        &mut monitor.episodes
    }

    fn process_frame(&mut self, context: &mut Context, forecast: ForecastFrame, _: Feedback) -> AlertedFrame {
        let (asset, diagnosed, mut alerts) = (context.asset, &forecast.diagnosed, Vec::new());
        let alert_context = &mut AlertContext {
            asset,
            health: &diagnosed.health,
            damage: forecast.damage_fraction,
            alerts: &mut alerts,
        };
        self.episodes.process_verdicts(alert_context, &diagnosed.verdicts);
        self.episodes.process_sensor_check(alert_context, &WHOLE_MACHINE, None);
        for (id, fault) in &diagnosed.scored.sensor_checks {
            self.episodes.process_sensor_check(alert_context, &asset.machine.get_sensor(*id).name, *fault);
        }
        self.last_health = Some(diagnosed.health.clone());
        AlertedFrame { forecast, alerts, is_fault_suspected: self.episodes.is_fault_suspected() }
    }

    fn get_feedback(&self) -> Option<Feedback> {
        Some(self.compute_feedback())
    }

    fn apply_command(&mut self, context: &Context, command: &Command, alerts: &mut Vec<Alert>) {
        let time = match command {
            Command::SkipInterval { .. } => return self.episodes.streaks.clear(),
            Command::Reset { .. } => return,
            Command::Reconfigure { time }
            | Command::ApplyEvent { time, .. }
            | Command::ReportSilence { time }
            | Command::ReportFailure { time } => *time,
        };
        let health = self
            .last_health
            .clone()
            .map_or_else(|| create_blank_health_row(context, time), |last| HealthRow { time, ..last });
        let context = &mut AlertContext { asset: context.asset, health: &health, damage: 0.0, alerts };
        match command {
            // A rise over the discarded baseline cannot be measured again, and a fault that remains is raised anew.
            Command::Reconfigure { .. } => {
                self.episodes.clear_episodes(context, "the fleet file changed the machine's description", |_| true)
            }
            Command::ApplyEvent { event, .. } => self.episodes.apply_event(context, event),
            Command::ReportSilence { .. } => {
                self.episodes.process_sensor_check(context, &WHOLE_MACHINE, Some(SensorFault::Silent))
            }
            Command::ReportFailure { .. } => {
                self.episodes.process_sensor_check(context, &WHOLE_MACHINE, Some(SensorFault::AnalysisFailure))
            }
            Command::SkipInterval { .. } | Command::Reset { .. } => {}
        }
    }
}
