//! The `rul` stage: age, damage, the health index and remaining useful life.

use runout_diagnosis::{DiagnosedFrame, ResetScope, Verdict};
use runout_fleet::{Alert, EventKind, LearnedParameters, Machine, Name};
use runout_prognosis::{LifeFeatures, LifeState, list_life_inputs};

use crate::{Command, Context, Feedback, Monitor, Stage};

/// The fraction of the health index that evidence alone can remove. Damage removes the rest.
const EVIDENCE_FRACTION: f32 = 0.4;

#[derive(Clone, Debug, Default)]
pub struct RulStage {
    pub life: LifeState,
    /// The running hours of each life that ended in failure.
    pub lives_hours: Vec<f32>,
    /// A frame with no verdicts repeats it.
    pub last_health_index: Option<f32>,
    /// A cache of [`list_life_inputs`], filled when a life head first needs it.
    pub input_names: Vec<Name>,
}

#[derive(Clone, Debug)]
pub struct ForecastFrame {
    /// Its health row is complete.
    pub(crate) diagnosed: DiagnosedFrame,
    pub(crate) damage_fraction: f32,
    pub(crate) life_features: Option<LifeFeatures>,
    pub(crate) parameters: Option<LearnedParameters>,
}

fn is_wearing_part(machine: &Machine, name: &Name) -> bool {
    machine.bearings.iter().any(|bearing| bearing.name == *name) || machine.gears.iter().any(|gear| gear.name == *name)
}

impl Stage for RulStage {
    const NAME: &str = "rul";
    type Input = DiagnosedFrame;
    type Output = ForecastFrame;

    fn select_state(monitor: &mut Monitor) -> &mut Self {
        &mut monitor.rul
    }

    fn process_frame(
        &mut self,
        context: &mut Context,
        mut diagnosed: DiagnosedFrame,
        feedback: Feedback,
    ) -> ForecastFrame {
        let machine = &*context.asset.machine;
        let DiagnosedFrame { scored, verdicts, health, level_ratio, .. } = &mut diagnosed;
        let (head, speed) = (context.model.life_heads.get(&machine.kind).map(|head| &**head), scored.features.speed);
        self.life.advance_age(scored.frame.time, scored.state, speed.hz, scored.load_ratio);
        if scored.is_scored {
            self.life.update_damage(*level_ratio, feedback.is_degrading);
        }
        let life_features = (scored.is_scored && (head.is_some() || context.collect_training_data)).then(|| {
            LifeFeatures::extract(&self.life, machine, &scored.frame, scored.list_usable_captures(), speed.stated_hz)
        });
        if let Some((head, features)) = head.zip(life_features.as_ref()) {
            if self.input_names.is_empty() {
                self.input_names = list_life_inputs(machine);
            }
            self.life.update_track(head, features.select_head_inputs(&self.input_names, head).as_ref());
        }

        let damage_fraction = self.life.compute_damage_fraction(machine);
        let max_score = verdicts.iter().map(Verdict::get_score).fold(0.0, f32::max);
        let health_index =
            (1.0 - EVIDENCE_FRACTION * (1.0 - (0.5 - max_score).min(0.0).exp())) * (1.0 - damage_fraction);
        health.health_index = self.last_health_index.filter(|_| verdicts.is_empty()).unwrap_or(health_index);
        self.last_health_index = Some(health.health_index);
        let active_mechanisms = verdicts.iter().filter(|verdict| verdict.is_active).map(|verdict| verdict.mechanism);
        let limiting = feedback.limiting_mechanism.or(active_mechanisms.max_by_key(|mechanism| mechanism.is_wear()));
        self.life.write_rul(machine, head, limiting, health);

        let parameters = diagnosed.parameters.take().map(|parameters| LearnedParameters {
            asset: context.asset.name.clone(),
            parameters,
            lives_hours: self.lives_hours.clone(),
        });
        let life_features = life_features.filter(|_| context.collect_training_data);
        ForecastFrame { diagnosed, damage_fraction, life_features, parameters }
    }

    fn apply_command(&mut self, context: &Context, command: &Command, _: &mut Vec<Alert>) {
        match command {
            Command::SkipInterval { seconds } => self.life.skip_interval(*seconds),
            Command::ApplyEvent { event, .. } if event.event == EventKind::Failed => {
                self.lives_hours.push(self.life.compute_age_at(event.time) as f32);
            }
            Command::Reset { event, scope: ResetScope::Component { name, includes_levels: true } } => {
                self.life.paris = Default::default();
                let ends_life = name.as_ref().is_none_or(|name| is_wearing_part(&context.asset.machine, name));
                if event.event == EventKind::Replaced && ends_life {
                    self.life.start_new_life(event.time);
                }
            }
            _ => {}
        }
    }
}
