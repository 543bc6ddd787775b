//! Estimates the speed of a frame's reference shaft from the most accurate available source.

use runout_factors::SpeedPrior;
use runout_fleet::Machine;
use runout_signal::speed::{self, AngleTrack};
use runout_signal::{Capture, Frame, SignalQuality, Spectrum, Transforms, to_decibels};

/// Relative error of a stated speed: about an induction motor's slip.
pub(crate) const STATED_SPEED_ERROR: f64 = 0.03;
/// Lines smear once the speed varies by this fraction within a frame.
const MIN_TRACKED_VARIATION: f64 = 0.001;
/// The apparent speed variation that noise causes in a track estimated from vibration.
const VIBRATION_TRACK_NOISE: f64 = 0.008;
const SHARPNESS_HARMONIC_COUNT: u32 = 8;
const MIN_SHARPNESS_GAIN_DB: f32 = 6.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SpeedEstimate {
    /// The best estimate.
    pub hz: Option<f64>,
    /// The speed from a tachometer, a report or the fleet file, before refinement from vibration.
    pub stated_hz: Option<f64>,
    /// The speed comes from a sensor or a record, so it can indicate a stop.
    pub is_reported: bool,
    /// The speed was reported or estimated from vibration, not only read from the nameplate.
    pub is_confirmed: bool,
    /// The speed comes from a tachometer.
    pub is_exact: bool,
    /// The speed range within the frame, as a fraction of the mean.
    pub variation: f64,
    /// The frame has a tachometer capture without usable pulses.
    pub is_tachometer_faulty: bool,
}

/// What is known of the reference shaft's speed before the vibration is read. `None` if it is unknown or zero.
pub(crate) fn create_speed_prior(machine: &Machine, speed: &SpeedEstimate) -> Option<SpeedPrior> {
    let prior = match (speed.stated_hz.filter(|_| speed.is_reported), machine.rpm_range) {
        (Some(hz), _) => SpeedPrior::from_report(hz),
        (None, Some(range)) => SpeedPrior::from_range(range.map(|rpm| rpm / 60.0)),
        (None, None) => SpeedPrior::from_nameplate(machine.rpm? / 60.0),
    };
    (prior.stated_hz > 0.0).then_some(prior)
}

/// The spectrum of `capture` after resampling at the uniform shaft angles of `track`.
pub(crate) fn compute_order_tracked_spectrum(
    transforms: &mut Transforms,
    capture: &Capture,
    spectrum: &Spectrum,
    track: &AngleTrack,
) -> Option<Spectrum> {
    let centered =
        SignalQuality::compute(&capture.samples[..(spectrum.duration_seconds * capture.rate_hz).round() as usize]).1;
    Spectrum::compute(transforms, track.resample(&centered, capture.rate_hz), capture.rate_hz)
}

/// The summed prominence in dB of harmonics 2 to 8 of `hz`. Resampling with a track fitted to noise lowers it.
fn compute_sharpness(spectrum: &Spectrum, hz: f64) -> f32 {
    let tones = (2..=SHARPNESS_HARMONIC_COUNT)
        .filter_map(|harmonic| spectrum.find_peak(0.99 * hz * f64::from(harmonic), 1.01 * hz * f64::from(harmonic)));
    tones.map(|tone| to_decibels(tone.power / tone.floor).max(0.0)).sum()
}

/// `spectra` are the frame's vibration spectra before order tracking. The track's time origin is the frame's start.
pub(crate) fn estimate_shaft_speed(
    transforms: &mut Transforms,
    machine: &Machine,
    frame: &Frame,
    spectra: &[&Spectrum],
) -> (SpeedEstimate, Option<AngleTrack>) {
    let duration_seconds = spectra.first().map_or(frame.get_duration(), |spectrum| spectrum.duration_seconds);
    let apply_track = |speed: SpeedEstimate, track: AngleTrack| {
        let (hz, variation) =
            (Some(track.compute_mean_hz(0.0, duration_seconds)), track.compute_variation(duration_seconds));
        (
            SpeedEstimate { hz, stated_hz: hz, variation, is_confirmed: true, ..speed },
            (variation > MIN_TRACKED_VARIATION).then_some(track),
        )
    };
    let tachometer = speed::track_tachometer(machine, frame);
    let is_tachometer_faulty = matches!(tachometer, Some((_, None)));
    if let Some((capture, Some(track))) = tachometer {
        let exact = SpeedEstimate { is_reported: true, is_exact: true, ..SpeedEstimate::default() };
        return apply_track(exact, track.shift_origin(frame.time.seconds_since(capture.start)));
    }

    let reports = frame.speeds.iter().map(|(_, rpm)| rpm / 60.0);
    let reported_hz = (!frame.speeds.is_empty()).then(|| reports.sum::<f64>() / frame.speeds.len() as f64);
    let stated_hz = reported_hz.or(machine.rpm.filter(|_| machine.rpm_range.is_none()).map(|rpm| rpm / 60.0));
    let stated = SpeedEstimate {
        hz: stated_hz,
        stated_hz,
        is_reported: reported_hz.is_some(),
        is_confirmed: reported_hz.is_some(),
        is_tachometer_faulty,
        ..SpeedEstimate::default()
    };
    // Tracking the jitter of reported speeds would smear the lines of a constant-speed shaft.
    let track = AngleTrack::from_reports(&frame.speeds, frame.time).filter(|track| {
        duration_seconds > 0.0 && track.compute_variation(duration_seconds) > 5.0 * MIN_TRACKED_VARIATION
    });
    if let Some(track) = track {
        return apply_track(stated, track);
    }

    let stated_range = stated_hz.map(|hz| [hz * (1.0 - STATED_SPEED_ERROR), hz * (1.0 + STATED_SPEED_ERROR)]);
    let range = machine
        .rpm_range
        .map(|[low, high]| [low / 60.0 * (1.0 - STATED_SPEED_ERROR), high / 60.0 * (1.0 + STATED_SPEED_ERROR)]);
    let Some([low, high]) = stated_range.or(range) else { return (stated, None) };
    let estimated_hz =
        speed::estimate_from_harmonics(spectra, low.max(speed::MIN_REVOLUTIONS / duration_seconds).min(high), high);
    let estimated_hz = estimated_hz.filter(|_| high * duration_seconds >= speed::MIN_REVOLUTIONS);
    let steady = SpeedEstimate {
        hz: estimated_hz.or(stated_hz),
        stated_hz: stated_hz.or(estimated_hz),
        is_confirmed: stated.is_reported || estimated_hz.is_some(),
        ..stated
    };
    let strongest = spectra
        .iter()
        .filter(|_| !stated.is_reported)
        .filter_map(|spectrum| Some((spectrum, spectrum.find_peak(low, high)?)));
    let strongest = strongest.max_by(|a, b| (a.1.power / a.1.floor).total_cmp(&(b.1.power / b.1.floor)));
    let track = strongest.and_then(|(spectrum, tone)| {
        let track = AngleTrack::from_vibration(transforms, spectrum, steady.hz.unwrap_or(tone.hz))?;
        let hz = Some(track.compute_mean_hz(0.0, duration_seconds)).filter(|hz| {
            (low..high).contains(hz) && track.compute_variation(duration_seconds) > VIBRATION_TRACK_NOISE
        })?;
        // Most tracks fail this test, so it runs on a low-passed, decimated signal.
        let low_passed = spectrum.apply_low_pass(transforms, 1.25 * f64::from(SHARPNESS_HARMONIC_COUNT) * hz);
        let rate_hz = low_passed.len() as f64 / spectrum.duration_seconds;
        let order_tracked = Spectrum::compute(transforms, track.resample(&low_passed, rate_hz), rate_hz)?;
        (compute_sharpness(&order_tracked, hz) > compute_sharpness(spectrum, hz) + MIN_SHARPNESS_GAIN_DB)
            .then_some(track)
    });
    track.map_or((steady, None), |track| apply_track(stated, track))
}
