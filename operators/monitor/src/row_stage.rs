//! The `rows` stage: a frame's table rows, with spectra at intervals, and spectra and a waveform for each alert.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use runout_diagnosis::{DiagnosedFrame, EncoderInput, ResetScope};
use runout_fleet::{
    Action, Alert, AttributionRow, HealthRow, LearnedParameters, Name, SensorKind, SpectrumRow, Time, WaveformRow,
};
use runout_physics::compute_spectrum_snapshots;
use runout_prognosis::LifeFeatures;
use serde::{Deserialize, Serialize};

use crate::attributions::create_attribution_rows;
use crate::{AlertedFrame, Command, Context, Feedback, ForecastFrame, Monitor, Stage};

const SNAPSHOTS_PER_COMMISSIONING_PERIOD: u32 = 4;
const MIN_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(600);
const MAX_WAVEFORM_SAMPLES: usize = 1 << 14;

/// The rows of one frame, or the alerts of one command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FrameOutput {
    pub health: Option<HealthRow>,
    pub attributions: Vec<AttributionRow>,
    pub alerts: Vec<Alert>,
    pub spectra: Vec<SpectrumRow>,
    pub waveforms: Vec<WaveformRow>,
    pub parameters: Option<LearnedParameters>,
    pub encoder_inputs: Vec<EncoderInput>,
    #[serde(skip)]
    pub life_features: Option<LifeFeatures>,
    /// A machine episode is open or about to be.
    pub is_fault_suspected: bool,
}

impl FrameOutput {
    pub fn get_asset(&self) -> Option<&Name> {
        self.health.as_ref().map(|row| &row.asset).or(self.alerts.first().map(|alert| &alert.asset))
    }
}

#[derive(Clone, Debug, Default)]
pub struct RowStage {
    /// Indexed by sensor: the time of its last spectrum row.
    pub snapshot_times: Vec<Option<Time>>,
    /// The alerts of the events that precede the next frame. It is empty between frames.
    pub event_alerts: Vec<Alert>,
}

impl RowStage {
    fn add_snapshots(&mut self, context: &mut Context, diagnosed: &DiagnosedFrame, output: &mut FrameOutput) {
        let (asset, machine, DiagnosedFrame { scored, health, .. }) =
            (context.asset, &*context.asset.machine, diagnosed);
        let interval = (machine.commissioning / SNAPSHOTS_PER_COMMISSIONING_PERIOD).max(MIN_SNAPSHOT_INTERVAL);
        self.snapshot_times.resize(machine.sensors.len(), None);
        let event_alerts = std::mem::take(&mut self.event_alerts);
        for capture in &scored.frame.captures {
            let sensor = machine.get_sensor(capture.sensor);
            if sensor.kind == SensorKind::Tachometer {
                continue;
            }
            let is_on_sensor = |alert: &&Alert| {
                *alert.channel.as_ref().unwrap_or(&alert.component) == sensor.name && alert.action != Action::Cleared
            };
            let previous_count = output.waveforms.len();
            output.waveforms.extend(event_alerts.iter().chain(&output.alerts).filter(is_on_sensor).map(|alert| {
                WaveformRow {
                    asset: asset.name.clone(),
                    time: capture.start,
                    channel: sensor.name.clone(),
                    alert_id: alert.id.clone(),
                    unit: sensor.unit.label.as_str().into(),
                    sample_rate: capture.rate_hz,
                    samples: capture.samples.iter().take(MAX_WAVEFORM_SAMPLES).copied().collect(),
                }
            }));
            let snapshot_time = &mut self.snapshot_times[usize::from(capture.sensor)];
            let is_due = snapshot_time.is_none_or(|last| health.time >= last + interval)
                || output.waveforms.len() > previous_count;
            if !is_due || scored.list_usable_captures().all(|features| features.sensor != capture.sensor) {
                continue;
            }
            *snapshot_time = Some(health.time);
            let shaft_hz = health.rpm.map(|rpm| f64::from(rpm) / 60.0);
            let snapshots = compute_spectrum_snapshots(context.transforms, context.signatures, capture, shaft_hz);
            output.spectra.extend(snapshots.map(|[(step_hz, spectrum), (envelope_step_hz, envelope)]| SpectrumRow {
                asset: asset.name.clone(),
                time: health.time,
                channel: sensor.name.clone(),
                commissioning: health.commissioning,
                rpm: health.rpm,
                unit: sensor.unit.label.as_str().into(),
                step_hz,
                spectrum,
                envelope_step_hz,
                envelope,
            }));
        }
    }
}

impl Stage for RowStage {
    const NAME: &str = "rows";
    type Input = AlertedFrame;
    type Output = Box<FrameOutput>;

    fn select_state(monitor: &mut Monitor) -> &mut Self {
        &mut monitor.rows
    }

    fn process_frame(&mut self, context: &mut Context, input: AlertedFrame, _: Feedback) -> Box<FrameOutput> {
        let AlertedFrame {
            forecast: ForecastFrame { diagnosed, life_features, parameters, .. },
            alerts,
            is_fault_suspected,
        } = input;
        let attributions = create_attribution_rows(
            context.asset,
            &diagnosed.health,
            &diagnosed.verdicts,
            &diagnosed.scored.sensor_checks,
        );
        let mut output = Box::new(FrameOutput {
            attributions,
            alerts,
            parameters,
            life_features,
            is_fault_suspected,
            ..Default::default()
        });
        // Snapshots are for display, so a panic in them must not cost the frame's alerts. The panic hook logs it.
        let _ = catch_unwind(AssertUnwindSafe(|| self.add_snapshots(context, &diagnosed, &mut output)));
        (output.health, output.encoder_inputs) = (Some(diagnosed.health), diagnosed.encoder_inputs);
        output
    }

    fn apply_command(&mut self, _: &Context, command: &Command, alerts: &mut Vec<Alert>) {
        match command {
            Command::ApplyEvent { .. } => self.event_alerts.extend_from_slice(alerts),
            Command::Reset { scope: ResetScope::Sensor(id), .. } => {
                self.snapshot_times.get_mut(usize::from(*id)).into_iter().for_each(|time| *time = None);
            }
            _ => {}
        }
    }
}
