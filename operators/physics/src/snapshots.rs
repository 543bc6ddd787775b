//! Decimated spectra for the dashboard and the spectrum table.

use runout_signal::{Capture, EnvelopeSpectrum, SignalQuality, Spectrum, Transforms, WhitenedSpectrum};

use crate::SignatureSet;
use crate::features::compute_max_envelope_hz;

const MAX_SNAPSHOT_POINTS: usize = 1024;

/// The peak-amplitude spectrum and the envelope spectrum of `capture`, decimated for display, each as (bin width in Hz,
/// values).
pub fn compute_spectrum_snapshots(
    transforms: &mut Transforms,
    signature_set: &SignatureSet,
    capture: &Capture,
    shaft_hz: Option<f64>,
) -> Option<[(f32, Vec<f32>); 2]> {
    let decimate = |powers: Vec<f32>, step_hz: f64| {
        let stride = powers.len().div_ceil(MAX_SNAPSHOT_POINTS).max(1);
        // Eight significant bits suffice for display and halve the compressed size.
        let to_amplitude =
            |window: &[f32]| f32::from_bits(window.iter().copied().fold(0.0, f32::max).sqrt().to_bits() & 0xffff_0000);
        let centered =
            [0.0].into_iter().chain(powers[stride.div_ceil(2).min(powers.len())..].chunks(stride).map(to_amplitude));
        ((step_hz * stride as f64) as f32, centered.collect())
    };
    let spectrum = Spectrum::compute(transforms, SignalQuality::compute(&capture.samples).1, capture.rate_hz)?;
    let max_order = signature_set
        .list_markers(None)
        .iter()
        .filter(|marker| !marker.envelope)
        .map(|marker| 3.3 * marker.order)
        .fold(40.0, f64::max);
    let end_hz = shaft_hz.map_or(f64::MAX, |hz| hz * max_order).min(spectrum.get_nyquist_hz());
    let amplitude_spectrum = decimate(
        spectrum.compute_powers(0..(end_hz * spectrum.duration_seconds) as usize).collect(),
        1.0 / spectrum.duration_seconds,
    );
    let max_hz =
        shaft_hz.and_then(|hz| compute_max_envelope_hz(signature_set, hz)).unwrap_or(spectrum.get_nyquist_hz() / 16.0);
    let best_envelope = WhitenedSpectrum::from_spectrum(&spectrum).and_then(|whitened| {
        let compute_peak_score = |envelope: &EnvelopeSpectrum| {
            envelope.ratios.iter().skip(8).map(|ratio| ratio.ln_1p().powi(4)).sum::<f32>()
        };
        let envelopes = [0, 2, 3].map(|band| whitened.compute_envelope(transforms, band, max_hz, None));
        envelopes
            .into_iter()
            .map(|envelope| (compute_peak_score(&envelope), envelope))
            .max_by(|a, b| a.0.total_cmp(&b.0))
    });
    Some([
        amplitude_spectrum,
        best_envelope.map_or((1.0, Vec::new()), |(_, envelope)| decimate(envelope.ratios, 1.0 / envelope.bins_per_hz)),
    ])
}
