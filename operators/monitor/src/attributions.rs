//! The `attributions` rows of a frame.

use runout_diagnosis::{SensorCheck, Verdict, get_amplitude_unit};
use runout_fleet::{Asset, AttributionRow, HealthRow, Mechanism};

pub fn create_attribution_rows(
    asset: &Asset,
    health: &HealthRow,
    verdicts: &[Verdict],
    checks: &[SensorCheck],
) -> Vec<AttributionRow> {
    let create_row = |verdict: &Verdict| {
        let sensor = verdict.source.as_ref().map(|(id, _)| asset.machine.get_sensor(*id));
        let evidence = verdict.get_evidence();
        let get_encoder_output = |index: usize| Some(evidence?.encoder_outputs?[index]).filter(|value| !value.is_nan());
        let (hz, amplitude) =
            (evidence.and_then(|evidence| evidence.hz), evidence.and_then(|evidence| evidence.amplitude));
        AttributionRow {
            asset: asset.name.clone(),
            time: health.time,
            component: verdict.component.clone(),
            mechanism: verdict.mechanism,
            channel: sensor.map(|sensor| sensor.name.clone()),
            score: evidence.map(|evidence| evidence.score),
            active: verdict.is_active,
            latent: get_encoder_output(0),
            gate: get_encoder_output(1),
            misfit: get_encoder_output(2),
            frequency_hz: hz,
            order: hz.zip(health.rpm).map(|(hz, rpm)| hz * 60.0 / rpm),
            amplitude,
            unit: sensor
                .filter(|_| amplitude.is_some())
                .and_then(|sensor| get_amplitude_unit(sensor, verdict.mechanism)),
            rise: evidence.and_then(|evidence| evidence.rise),
        }
    };
    let sensor_rows = checks.iter().filter(|(_, fault)| fault.is_some()).map(|(id, _)| {
        let name = asset.machine.get_sensor(*id).name.clone();
        let blank = create_row(&Verdict::new(name.clone(), Mechanism::Sensor, None));
        AttributionRow { channel: Some(name), score: Some(1.0), active: true, ..blank }
    });
    verdicts.iter().map(create_row).chain(sensor_rows).collect()
}
