//! Signal processing: records in order, frames, spectra, envelopes, and shaft speed.
//!
//! It takes records, gives frames and spectra, and depends on `runout-fleet` alone. Transforms are planned once, in a
//! [`Transforms`] that the caller owns. Spectra are in the sensor's own unit, and each type states its scaling.

mod envelope;
mod fft;
mod frame;
pub mod framing;
mod quality;
mod spectrum;
pub mod speed;

pub use envelope::{ENVELOPE_BANDS, EnvelopeSpectrum, WhitenedSpectrum};
pub use fft::{TRAJECTORY_STEPS, Transforms, next_fast_length};
pub use frame::{Capture, Frame, Reading};
pub use quality::SignalQuality;
pub use spectrum::{OCTAVE_COUNT, Spectrum, Tone, to_decibels};

/// Runs `work` compiled for the widest vectors that this processor has. Closures must be `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// Independent accumulators, which let the compiler vectorise a sum without reordering it.
const LANES: usize = 16;

#[inline(always)]
fn sum_of<T>(values: &[T], term: impl Fn(&T) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            sums[lane] += term(&chunk[lane]);
        }
    }
    for (sum, value) in sums.iter_mut().zip(rest) {
        *sum += term(value);
    }
    sums.iter().sum()
}
