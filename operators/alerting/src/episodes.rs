//! Turns verdicts that persist into episodes. An episode is one problem on one component, and so one work order.

use std::time::Duration;

use runout_diagnosis::{SensorFault, Verdict, get_amplitude_unit};
use runout_fleet::{
    ALERT_SCHEMA_VERSION, Action, Alert, Asset, Event, EventKind, HealthRow, Machine, Mechanism, Name, Severity, Time,
    Zone,
};

use crate::streaks::{RAISE_FRAMES, Streak};
use crate::text::write_alert_text;

const CLEAR_SCORE: f32 = 0.5;
/// A healthy bearing exceeds that score in one frame of thirty, so a running mean must exceed it too.
const MEAN_SCORE_FRAMES: f32 = 8.0;
const MEAN_SCORE_CAP: f32 = 4.0;
/// Consecutive quiet frames. Unless the machine was serviced, they must also span a commissioning period.
const CLEAR_FRAMES: u32 = 12;
/// The damage fractions at which an episode becomes a warning, and critical.
const SEVERITY_DAMAGE_FRACTIONS: [f32; 2] = [0.3, 0.65];
const DEFAULT_SHELVING: Duration = Duration::from_secs(7 * 86_400);

/// The machine's state in the current frame, and the list that alerts are appended to.
pub struct AlertContext<'a> {
    pub asset: &'a Asset,
    pub health: &'a HealthRow,
    /// The fraction of the log distance from the baseline's level to the failure level.
    pub damage: f32,
    pub alerts: &'a mut Vec<Alert>,
}

#[derive(Clone, Debug)]
pub struct Episode {
    /// The last message, which is the whole state.
    pub alert: Alert,
    pub mechanisms: Vec<Mechanism>,
    pub sensor_fault: Option<SensorFault>,
    /// Since when, and for how many frames, its scores have been below `CLEAR_SCORE`.
    pub quiet: (Time, u32),
    pub worse_frame_count: u32,
    /// The running mean of its worst score.
    pub mean_score: f32,
    pub is_serviced: bool,
    /// Its highest score, with exponential decay.
    pub peak_score: f32,
}

#[derive(Clone, Debug, Default)]
pub struct Episodes {
    pub streaks: Vec<Streak>,
    pub open: Vec<Episode>,
    pub raised_count: u64,
    /// A component, or all of them, and until when.
    pub shelved: Vec<(Option<Name>, Time)>,
    /// After a false alarm: the score that this mechanism must reach there to be raised again.
    pub dismissed: Vec<(Name, Mechanism, f32)>,
}

impl Episode {
    fn matches_component(&self, component: &str, mechanism: Mechanism) -> bool {
        *self.alert.component == *component && self.sensor_fault.is_some() == (mechanism == Mechanism::Sensor)
    }

    /// An event with no component matches every episode, and any event matches an unexplained whole-machine one.
    fn matches_event(&self, event: &Event) -> bool {
        let component = event.component.as_deref().filter(|component| *component != Machine::WHOLE);
        let unexplained_match =
            self.alert.mechanism == Mechanism::Unexplained && *self.alert.component == *Machine::WHOLE;
        let named = event
            .mechanism
            .is_none_or(|mechanism| self.mechanisms.contains(&mechanism) || event.event == EventKind::Replaced);
        named && component.is_none_or(|component| unexplained_match || *self.alert.component == *component)
    }

    fn emit_alert(&mut self, context: &mut AlertContext, action: Action, reason: &str, verdict: Option<&Verdict>) {
        let (alert, health, asset) = (&mut self.alert, context.health, context.asset);
        if let Some((sensor, evidence)) = verdict.and_then(|verdict| verdict.source.as_ref()) {
            let sensor = asset.machine.get_sensor(*sensor);
            (alert.channel, alert.unit) = (Some(sensor.name.clone()), get_amplitude_unit(sensor, alert.mechanism));
            (alert.score, alert.frequency_hz, alert.amplitude, alert.rise) =
                (evidence.score, evidence.hz, evidence.amplitude, evidence.rise);
            alert.order = evidence.hz.zip(health.rpm).map(|(hz, rpm)| hz * 60.0 / rpm);
        }
        alert.sequence += 1;
        alert.id = format!("{}-{}", alert.episode_id, alert.sequence).into();
        (alert.time, alert.action, alert.reason) = (health.time, action, reason.to_owned());
        (alert.machine, alert.site, alert.external_id, alert.criticality) =
            (asset.machine.kind.clone(), asset.site.clone(), asset.external_id.clone(), asset.criticality);
        (alert.velocity_rms_mm_s, alert.zone, alert.rul_basis) =
            (health.velocity_rms_mm_s, health.zone, health.rul_basis);
        (alert.rul_hours, alert.rul_low_hours, alert.rul_high_hours) =
            (health.rul_hours, health.rul_low_hours, health.rul_high_hours);
        write_alert_text(alert, &self.mechanisms, self.sensor_fault);
        if action == Action::Cleared {
            alert.advice = "Nothing more needs doing.".to_owned();
        }
        context.alerts.push(alert.clone());
    }
}

fn compute_severity(context: &AlertContext, verdict: &Verdict) -> Severity {
    let is_strong = verdict.mechanism.is_diagnosis()
        && verdict.get_score() >= if verdict.mechanism.is_bearing() { 10.0 } else { 2.0 };
    match context.health.zone {
        _ if verdict.mechanism == Mechanism::Sensor => Severity::Advisory,
        zone if zone == Some(Zone::D) || context.damage >= SEVERITY_DAMAGE_FRACTIONS[1] => Severity::Critical,
        zone if zone == Some(Zone::C) || context.damage >= SEVERITY_DAMAGE_FRACTIONS[0] || is_strong => {
            Severity::Warning
        }
        _ => Severity::Advisory,
    }
}

impl Episodes {
    /// The mechanisms of the open episodes about the machine itself.
    pub fn list_machine_mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.open.iter().map(|episode| episode.alert.mechanism).filter(|mechanism| *mechanism != Mechanism::Sensor)
    }

    /// Shelving never suppresses zone D.
    fn is_shelved(&self, component: &Name, health: &HealthRow) -> bool {
        let time = health.time;
        health.zone != Some(Zone::D)
            && self
                .shelved
                .iter()
                .any(|(shelved, until)| time < *until && shelved.as_ref().is_none_or(|shelved| shelved == component))
    }

    fn raise_episode(
        &mut self,
        context: &mut AlertContext,
        verdict: &Verdict,
        since: Time,
        sensor_fault: Option<SensorFault>,
    ) {
        let (asset, health) = (context.asset, context.health);
        self.raised_count += 1;
        let identity = format!("{}\n{}\n{}", asset.name, self.raised_count, health.time.0);
        let alert = Alert {
            schema_version: ALERT_SCHEMA_VERSION,
            id: Name::default(),
            episode_id: format!("{:016x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes())).into(),
            sequence: 0,
            asset: asset.name.clone(),
            machine: Name::default(),
            site: None,
            external_id: None,
            criticality: asset.criticality,
            time: health.time,
            since,
            action: Action::Raised,
            reason: String::new(),
            severity: compute_severity(context, verdict),
            component: verdict.component.clone(),
            mechanism: verdict.mechanism,
            channel: None,
            summary: String::new(),
            advice: String::new(),
            score: 1.0,
            frequency_hz: None,
            order: None,
            amplitude: None,
            unit: None,
            rise: None,
            velocity_rms_mm_s: None,
            zone: None,
            rul_hours: None,
            rul_low_hours: None,
            rul_high_hours: None,
            rul_basis: health.rul_basis,
            acknowledged: false,
        };
        let (mechanisms, score) = (vec![verdict.mechanism], verdict.get_score());
        let mut episode = Episode {
            alert,
            mechanisms,
            sensor_fault,
            quiet: (health.time, 0),
            worse_frame_count: 0,
            mean_score: 1.0,
            is_serviced: false,
            peak_score: score,
        };
        episode.emit_alert(context, Action::Raised, "the evidence has persisted", Some(verdict));
        self.open.push(episode);
    }

    /// Processes a running frame's verdicts about the machine.
    pub fn process_verdicts(&mut self, context: &mut AlertContext, verdicts: &[Verdict]) {
        let current = verdicts.iter().filter(|verdict| verdict.is_current);
        let mut persistent: Vec<_> =
            current.filter_map(|verdict| Some((verdict, self.update_streak(context, verdict)?))).collect();
        persistent.sort_by(|a, b| b.0.get_score().total_cmp(&a.0.get_score()));
        for (verdict, since) in persistent {
            let unexplained = verdict.mechanism == Mechanism::Unexplained;
            if self.is_shelved(&verdict.component, context.health)
                || (unexplained && self.list_machine_mechanisms().next().is_some())
            {
                continue;
            }
            let own =
                self.open.iter().position(|episode| episode.matches_component(&verdict.component, verdict.mechanism));
            let unexplained_match =
                self.open.iter().position(|episode| episode.alert.mechanism == Mechanism::Unexplained);
            let Some(episode) = own.or(unexplained_match).map(|index| &mut self.open[index]) else {
                self.raise_episode(context, verdict, since, None);
                continue;
            };
            if !episode.mechanisms.contains(&verdict.mechanism) {
                episode.mechanisms.push(verdict.mechanism);
                let is_still_active = verdicts.iter().any(|other| {
                    other.is_active
                        && episode.matches_component(&other.component, other.mechanism)
                        && other.mechanism == episode.alert.mechanism
                });
                // Heat is a symptom, so it never replaces a cause.
                let is_replacement = match (episode.alert.mechanism, verdict.mechanism) {
                    (Mechanism::Unexplained | Mechanism::Thermal, _) => true,
                    (_, Mechanism::Bearing) if episode.alert.mechanism.is_bearing() => false,
                    (_, new) => new != Mechanism::Thermal && !is_still_active,
                };
                if is_replacement {
                    (episode.alert.component, episode.alert.mechanism) = (verdict.component.clone(), verdict.mechanism);
                }
                let reason = if is_replacement { "the diagnosis is better" } else { "another fault has joined it" };
                episode.emit_alert(context, Action::Updated, reason, Some(verdict).filter(|_| is_replacement));
            }
        }
        self.update_open_episodes(context, verdicts);
    }

    /// Raises the severity of what has worsened, and clears what has been quiet for long enough.
    fn update_open_episodes(&mut self, context: &mut AlertContext, verdicts: &[Verdict]) {
        let time = context.health.time;
        for mut episode in std::mem::take(&mut self.open) {
            let own = |verdict: &&Verdict| {
                episode.matches_component(&verdict.component, verdict.mechanism)
                    && episode.mechanisms.contains(&verdict.mechanism)
            };
            let unexplained_match = |verdict: &&Verdict| verdict.mechanism == Mechanism::Unexplained;
            let named = verdicts
                .iter()
                .filter(|verdict| own(verdict) || unexplained_match(verdict))
                .find(|verdict| verdict.mechanism == episode.alert.mechanism);
            // Silence, or a capture that cannot assess the mechanism, is not recovery.
            let Some(verdict) = named.filter(|verdict| verdict.is_current && episode.sensor_fault.is_none()) else {
                self.open.push(episode);
                continue;
            };
            // Defect lines fade as damage spreads, so the level must be back too.
            let worst = verdicts
                .iter()
                .filter(|verdict| own(verdict) || unexplained_match(verdict))
                .map(Verdict::get_score)
                .fold(0.0, f32::max);
            episode.peak_score = verdict.get_score().max(0.95 * episode.peak_score);
            episode.mean_score += (worst.min(MEAN_SCORE_CAP) - episode.mean_score) / MEAN_SCORE_FRAMES;
            let is_elevated = worst.min(episode.mean_score) >= CLEAR_SCORE;
            episode.quiet = if is_elevated { (time, 0) } else { (episode.quiet.0, episode.quiet.1 + 1) };
            let severity = compute_severity(context, verdict);
            episode.worse_frame_count =
                if severity > episode.alert.severity { episode.worse_frame_count + 1 } else { 0 };
            if episode.quiet.1 >= CLEAR_FRAMES
                && worst < CLEAR_SCORE
                && (episode.is_serviced || time >= episode.quiet.0 + context.asset.machine.commissioning)
            {
                let reason = if episode.is_serviced {
                    "the evidence has gone since the service"
                } else {
                    "the evidence has gone"
                };
                episode.emit_alert(context, Action::Cleared, reason, Some(verdict));
                continue;
            }
            if episode.worse_frame_count >= RAISE_FRAMES && !self.is_shelved(&episode.alert.component, context.health) {
                (episode.alert.severity, episode.alert.acknowledged) = (severity, false);
                episode.emit_alert(context, Action::Updated, "it has worsened", Some(verdict));
            }
            self.open.push(episode);
        }
    }

    /// Processes a frame's check of one sensor, or of the asset's data as a whole.
    pub fn process_sensor_check(&mut self, context: &mut AlertContext, name: &Name, sensor_fault: Option<SensorFault>) {
        if sensor_fault.is_none() && self.streaks.is_empty() && self.open.is_empty() {
            return;
        }
        let verdict = Verdict {
            component: name.clone(),
            mechanism: Mechanism::Sensor,
            source: None,
            is_active: sensor_fault.is_some(),
            is_current: true,
        };
        let (time, is_whole_asset) = (context.health.time, **name == *Machine::WHOLE);
        let since = if is_whole_asset { sensor_fault.map(|_| time) } else { self.update_streak(context, &verdict) };
        match (self.open.iter().position(|episode| episode.matches_component(name, Mechanism::Sensor)), since) {
            (None, Some(since)) if !self.is_shelved(name, context.health) => {
                self.raise_episode(context, &verdict, since, sensor_fault)
            }
            (None, _) => {}
            (Some(index), _)
                if is_whole_asset && sensor_fault.is_some_and(|fault| self.open[index].sensor_fault != Some(fault)) =>
            {
                self.open[index].sensor_fault = sensor_fault;
                self.open[index].emit_alert(context, Action::Updated, "the cause has changed", None);
            }
            (Some(index), _) => {
                let quiet = &mut self.open[index].quiet.1;
                *quiet = if sensor_fault.is_some() { 0 } else { *quiet + 1 };
                if *quiet >= if is_whole_asset { 1 } else { CLEAR_FRAMES } {
                    self.open.remove(index).emit_alert(context, Action::Cleared, "the data is sound again", None);
                }
            }
        }
    }

    /// Clears the episodes that `matches` selects.
    pub fn clear_episodes(&mut self, context: &mut AlertContext, reason: &str, matches: impl Fn(&Alert) -> bool) {
        for mut episode in self.open.extract_if(.., |episode| matches(&episode.alert)) {
            self.streaks.retain(|streak| streak.component != episode.alert.component);
            episode.emit_alert(context, Action::Cleared, reason, None);
        }
    }

    pub fn apply_event(&mut self, context: &mut AlertContext, event: &Event) {
        let matches: Vec<_> = self
            .open
            .iter()
            .filter(|episode| episode.matches_event(event))
            .map(|episode| episode.alert.episode_id.clone())
            .collect();
        let is_matched = |alert: &Alert| matches.contains(&alert.episode_id);
        let episodes = self.open.iter_mut().filter(|episode| is_matched(&episode.alert));
        match event.event {
            EventKind::Failed => {}
            EventKind::Serviced => episodes.for_each(|episode| episode.is_serviced = true),
            EventKind::Acknowledged => {
                for episode in episodes.filter(|episode| !episode.alert.acknowledged) {
                    episode.alert.acknowledged = true;
                    episode.emit_alert(context, Action::Updated, "it was acknowledged", None);
                }
            }
            EventKind::Shelved => {
                let component = event.component.clone().filter(|component| **component != *Machine::WHOLE);
                self.shelved.retain(|(other, until)| *other != component && *until > event.time);
                self.shelved.push((component, event.until.unwrap_or(event.time + DEFAULT_SHELVING)));
            }
            EventKind::FalseAlarm => {
                // It is raised again only if it grows to twice what was dismissed.
                self.dismissed.extend(episodes.flat_map(|episode| {
                    episode
                        .mechanisms
                        .iter()
                        .map(|mechanism| {
                            (episode.alert.component.clone(), *mechanism, 2.0 * episode.peak_score.max(1.0))
                        })
                        .collect::<Vec<_>>()
                }));
                self.clear_episodes(context, "it was reported as a false alarm", is_matched);
            }
            EventKind::Replaced | EventKind::Recommissioned => {
                self.dismissed.retain(|(name, ..)| event.component.as_ref().is_some_and(|component| component != name));
                let reason = if event.event == EventKind::Replaced {
                    "the component was replaced"
                } else {
                    "the machine was recommissioned"
                };
                self.clear_episodes(context, reason, is_matched);
            }
        }
    }
}
