//! WAV files. Integer samples are converted to fractions of full scale.

use runout_fleet::Result;
use runout_storage::archive::SensorRow;

use super::FileImporter;
use crate::job::{ImportJob, Signal};

pub struct WavImporter;

impl FileImporter for WavImporter {
    fn get_extensions(&self) -> &'static [&'static str] {
        &["wav"]
    }

    fn read_rows(&self, job: &ImportJob) -> Result<Vec<SensorRow>> {
        let to_wav_error = |error| job.build_error(format!("not a readable WAV file: {error}"));
        let reader = hound::WavReader::open(job.path).map_err(to_wav_error)?;
        let spec = reader.spec();
        let full_scale = 2f64.powi(i32::from(spec.bits_per_sample) - 1);
        let interleaved: hound::Result<Vec<f64>> = match spec.sample_format {
            hound::SampleFormat::Float => reader.into_samples::<f32>().map(|sample| sample.map(f64::from)).collect(),
            hound::SampleFormat::Int => {
                reader.into_samples::<i32>().map(|sample| Ok(f64::from(sample?) / full_scale)).collect()
            }
        };
        let (interleaved, channel_count) = (interleaved.map_err(to_wav_error)?, usize::from(spec.channels));
        let extract_channel = |index| Signal {
            name: format!("channel_{}", index + 1),
            samples: interleaved.iter().skip(index).step_by(channel_count).copied().collect(),
        };
        let signals: Vec<_> = (0..channel_count).map(extract_channel).collect();
        job.build_capture_rows(&signals, Some(spec.sample_rate.into()), None)
    }
}
