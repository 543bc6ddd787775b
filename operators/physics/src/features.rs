//! Stateless feature extraction from a frame's samples. Replay, streaming and training all use it.

use runout_factors::{MAX_ORDER, MIN_REVOLUTIONS, OrderSpectra, SpeedPrior, find_ramp};
use runout_fleet::{Machine, Sensor, SensorId, SensorKind};
use runout_signal::speed::AngleTrack;
use runout_signal::{
    Capture, ENVELOPE_BANDS, EnvelopeSpectrum, Frame, OCTAVE_COUNT, SignalQuality, Spectrum, TRAJECTORY_STEPS,
    Transforms, WhitenedSpectrum,
};

use crate::comb::{self, CombSearch};
use crate::speed_estimation::{self, STATED_SPEED_ERROR};
use crate::{Comb, GroupLevel, HARMONIC_COUNT, Signature, SignatureSet, SpeedEstimate, tones};

/// ISO 20816-3 measures from 10 Hz, or from 2 Hz below 600 rpm, up to 1,000 Hz.
const VELOCITY_BAND_HZ: [f64; 3] = [2.0, 10.0, 1000.0];

/// The accumulated spectra span few frames, so a long recording adds its first ones and then one in this many.
const ACCUMULATION_STRIDE: usize = 4;

/// Spectral and envelope features of one vibration or current sensor's capture.
#[derive(Clone, Debug, PartialEq)]
pub struct SensorFeatures {
    pub sensor: SensorId,
    pub quality: SignalQuality,
    pub rate_hz: f64,
    pub duration_seconds: f64,
    pub octaves_db: [f32; OCTAVE_COUNT],
    pub velocity_rms_mm_s: Option<f32>,
    /// One entry per line group, in signature order.
    pub levels: Vec<Option<GroupLevel>>,
    /// One entry per impact signature, in signature order.
    pub combs: Vec<Option<Comb>>,
    /// The shaft's first harmonics in the envelope, as ratios to the floor.
    pub modulation: [f32; HARMONIC_COUNT],
    /// Amplitude over the frame of 1×, 2× and 3× in the signal, and of 1× in the envelope.
    pub trajectories: [[f32; TRAJECTORY_STEPS]; 4],
    /// For a sensor that has a bearing site, if the capture is long enough and is to be accumulated.
    pub order_spectra: Option<OrderSpectra>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FrameFeatures {
    pub speed: SpeedEstimate,
    pub sensors: Vec<SensorFeatures>,
}

/// Extracts the features of each vibration and current capture in `frame`.
pub fn extract_features(
    transforms: &mut Transforms,
    machine: &Machine,
    signature_set: &SignatureSet,
    frame: &Frame,
) -> FrameFeatures {
    let captures =
        frame.captures.iter().filter(|capture| machine.get_sensor(capture.sensor).kind != SensorKind::Tachometer);
    let analyzed: Vec<_> = captures
        .map(|capture| {
            let (quality, centered) = SignalQuality::compute(&capture.samples);
            (capture, quality, Spectrum::compute(transforms, centered, capture.rate_hz))
        })
        .collect();
    let vibration_spectra =
        analyzed.iter().filter(|(capture, ..)| machine.get_sensor(capture.sensor).kind.is_vibration());
    let vibration_spectra: Vec<_> = vibration_spectra.filter_map(|(.., spectrum)| spectrum.as_ref()).collect();
    let (speed, track) = speed_estimation::estimate_shaft_speed(transforms, machine, frame, &vibration_spectra);

    let prior = speed_estimation::create_speed_prior(machine, &speed);
    let track = track.or_else(|| {
        let prior = prior.filter(|prior| prior.is_range)?;
        find_ramp(transforms, vibration_spectra.first()?, speed.hz.unwrap_or(prior.stated_hz))
    });

    let is_accumulated =
        frame.index_in_recording < ACCUMULATION_STRIDE || frame.index_in_recording.is_multiple_of(ACCUMULATION_STRIDE);
    let mut sensors = Vec::new();
    for (capture, quality, spectrum) in analyzed {
        let mut features = SensorFeatures {
            sensor: capture.sensor,
            quality,
            rate_hz: capture.rate_hz,
            duration_seconds: capture.get_duration(),
            octaves_db: [f32::NAN; OCTAVE_COUNT],
            velocity_rms_mm_s: None,
            levels: vec![None; signature_set.signatures.iter().map(|signature| signature.get_groups().len()).sum()],
            combs: vec![None; signature_set.signatures.iter().filter_map(Signature::get_impacts).count()],
            modulation: [1.0; HARMONIC_COUNT],
            trajectories: [[0.0; TRAJECTORY_STEPS]; 4],
            order_spectra: None,
        };
        if let Some(spectrum) = spectrum.filter(|_| quality.rms > 0.0) {
            let track = track.as_ref().map(|track| track.shift_origin(capture.start.seconds_since(frame.time)));
            let sensor = machine.get_sensor(capture.sensor);
            FeatureExtractor { sensor, capture, signature_set, speed, prior, track, spectrum, is_accumulated }
                .extract(transforms, &mut features);
        }
        sensors.push(features);
    }
    FrameFeatures { speed, sensors }
}

struct FeatureExtractor<'a> {
    sensor: &'a Sensor,
    capture: &'a Capture,
    signature_set: &'a SignatureSet,
    speed: SpeedEstimate,
    prior: Option<SpeedPrior>,
    is_accumulated: bool,
    track: Option<AngleTrack>,
    spectrum: Spectrum,
}

/// The highest envelope frequency that the comb search reads at `shaft_hz`, or `None` without impact signatures.
pub(crate) fn compute_max_envelope_hz(signature_set: &SignatureSet, shaft_hz: f64) -> Option<f64> {
    let max_orders = signature_set
        .signatures
        .iter()
        .filter_map(Signature::get_impacts)
        .map(|impacts| impacts.order * (1.0 + impacts.uncertainty + STATED_SPEED_ERROR));
    max_orders.reduce(f64::max).map(|order| HARMONIC_COUNT as f64 * order * shaft_hz)
}

impl FeatureExtractor<'_> {
    fn extract(&self, transforms: &mut Transforms, features: &mut SensorFeatures) {
        features.octaves_db = self.spectrum.compute_octave_levels();
        features.velocity_rms_mm_s = self.compute_velocity_rms_mm_s();
        let Some(prior) = self.prior else { return };
        // Lines scale with shaft speed, so they are read after order tracking. Resonances do not, so the demodulation
        // bands are selected before it.
        let track = self.track.as_ref().filter(|_| self.sensor.kind.is_vibration());
        let order_tracked = track.and_then(|track| {
            speed_estimation::compute_order_tracked_spectrum(transforms, self.capture, &self.spectrum, track)
        });
        let order_spectrum = order_tracked.as_ref().unwrap_or(&self.spectrum);
        let envelopes = self.compute_envelopes(transforms, order_spectrum, prior, features);
        let Some(shaft_hz) = self.speed.hz else { return };
        for (level, group) in
            features.levels.iter_mut().zip(self.signature_set.signatures.iter().flat_map(Signature::get_groups))
        {
            *level = tones::measure_group(order_spectrum, self.sensor, group, self.signature_set, &self.speed);
        }
        for harmonic in 0..3 {
            features.trajectories[harmonic] =
                order_spectrum.compute_trajectory(transforms, (harmonic + 1) as f64 * shaft_hz);
        }
        if let Some(envelopes) = envelopes {
            self.search_envelopes(transforms, order_spectrum, envelopes, shaft_hz, features);
        }
    }

    /// Computes the envelope spectra of a sensor that has a bearing site, and stores their order spectra.
    fn compute_envelopes(
        &self,
        transforms: &mut Transforms,
        order_spectrum: &Spectrum,
        prior: SpeedPrior,
        features: &mut SensorFeatures,
    ) -> Option<Vec<EnvelopeSpectrum>> {
        let site = self.signature_set.find_bearing_site(features.sensor)?;
        let reference_hz = self.speed.hz.filter(|_| prior.is_range).unwrap_or(prior.stated_hz);
        let (axis_hz, whitened) = (site.ratio * reference_hz, WhitenedSpectrum::from_spectrum(&self.spectrum)?);
        let is_measured = self.is_accumulated && axis_hz * self.spectrum.duration_seconds >= MIN_REVOLUTIONS;
        let max_hz = compute_max_envelope_hz(self.signature_set, reference_hz)
            .into_iter()
            .chain(is_measured.then_some(MAX_ORDER * axis_hz))
            .reduce(f64::max)?;
        let envelopes: Vec<_> = (0..ENVELOPE_BANDS.len())
            .map(|band| whitened.compute_envelope(transforms, band, max_hz, self.track.as_ref()))
            .collect();
        let measure_spectra = || {
            OrderSpectra::measure(
                order_spectrum,
                &envelopes,
                axis_hz,
                &self.signature_set.mains_hum_hz,
                prior.scale_speed(site.ratio),
            )
        };
        features.order_spectra = is_measured.then(measure_spectra);
        Some(envelopes)
    }

    fn compute_velocity_rms_mm_s(&self) -> Option<f32> {
        let gain = self.sensor.unit.get_gain().filter(|_| self.sensor.kind.is_vibration())?;
        let is_low_speed = self.speed.hz.is_some_and(|hz| hz < 10.0);
        let band = self.spectrum.compute_band_rms(
            VELOCITY_BAND_HZ[usize::from(!is_low_speed)],
            VELOCITY_BAND_HZ[2],
            tones::get_derivative_order(self.sensor.kind) - 1,
        );
        // A proximity probe measures the shaft, but the ISO zones apply to housings.
        band.filter(|_| self.sensor.kind != SensorKind::Displacement).map(|rms| (rms * gain * 1e3) as f32)
    }

    fn search_envelopes(
        &self,
        transforms: &mut Transforms,
        order_spectrum: &Spectrum,
        envelopes: Vec<EnvelopeSpectrum>,
        shaft_hz: f64,
        features: &mut SensorFeatures,
    ) {
        let list_impacts =
            || self.signature_set.signatures.iter().filter_map(|signature| Some((signature, signature.get_impacts()?)));
        let (duration_seconds, stated_hz) = (self.spectrum.duration_seconds, self.speed.stated_hz.unwrap_or(shaft_hz));
        let is_resolvable = |signature: &Signature| {
            signature.sensors.contains(&features.sensor)
                && signature.ratio * shaft_hz * duration_seconds >= comb::MIN_REVOLUTIONS
        };
        if !list_impacts().any(|(signature, _)| is_resolvable(signature)) {
            return;
        }
        let is_speed_final = self.speed.is_exact || self.track.is_some() || shaft_hz != stated_hz;
        let shaft_hz = if is_speed_final {
            shaft_hz
        } else {
            comb::refine_shaft_speed(order_spectrum, &envelopes[0], self.signature_set, stated_hz)
        };
        // The speed of a belt-driven shaft is measured from its own 1× line.
        let periodic = self.signature_set.periodic_orders.iter().map(|&(order, tolerance)| {
            let (hz, half_width_hz) = (order * shaft_hz, order * shaft_hz * tolerance);
            let line =
                (tolerance > 0.0).then(|| order_spectrum.find_peak(hz - half_width_hz, hz + half_width_hz)).flatten();
            line.filter(|line| line.power > 10.0 * line.floor).map_or((hz, tolerance / 4.0), |line| (line.hz, 0.0))
        });
        let search = CombSearch {
            envelopes: &envelopes,
            signature_set: self.signature_set,
            speed: self.speed,
            duration_seconds,
            stated_hz,
            shaft_hz,
            periodic: periodic.collect(),
        };
        let combs = list_impacts().map(|(signature, impacts)| {
            is_resolvable(signature).then(|| search.find_comb(transforms, signature.ratio, impacts)).flatten()
        });
        features.combs = combs.collect();
        features.modulation = std::array::from_fn(|index| {
            envelopes.iter().map(|envelope| envelope.get_ratio((index + 1) as f64 * shaft_hz)).fold(0.0, f32::max)
        });
        features.trajectories[3] = envelopes[0].compute_trajectory(transforms, shaft_hz);
    }
}
