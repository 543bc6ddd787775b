//! MATLAB MAT files. Each vector is a signal, as is each row or column along a matrix's longer dimension. Scalars may
//! give the speed and the sample rate.

use matfile::{MatFile, NumericData};
use runout_fleet::Result;
use runout_storage::archive::SensorRow;

use super::FileImporter;
use crate::job::{ImportJob, Signal};

pub struct MatImporter;

impl FileImporter for MatImporter {
    fn get_extensions(&self) -> &'static [&'static str] {
        &["mat"]
    }

    fn read_rows(&self, job: &ImportJob) -> Result<Vec<SensorRow>> {
        let file = std::fs::File::open(job.path).map_err(|error| job.build_error(error))?;
        let parsed = MatFile::parse(std::io::BufReader::new(file));
        let parsed = parsed.map_err(|_| {
            job.build_error("not a MAT file of version 5 to 7; save it with -v7, as plain numeric arrays")
        })?;
        let (mut signals, mut rpm, mut rate_hz) = (Vec::new(), None, None);
        for array in parsed.arrays() {
            let (name, values) = (array.name(), extract_real_parts(array.data()));
            let lowercase_name = name.to_lowercase();
            match array.size()[..] {
                [1, 1] if lowercase_name.ends_with("rpm") => rpm = values.first().copied(),
                [1, 1] if ["fs", "sample_rate"].contains(&lowercase_name.as_str()) => rate_hz = values.first().copied(),
                [1, 1] | [0, _] | [_, 0] => {}
                [1, _] | [_, 1] => signals.push(Signal { name: name.to_owned(), samples: values }),
                [row_count, column_count] => signals.extend((0..row_count.min(column_count)).map(|index| {
                    let (offset, stride) =
                        if row_count >= column_count { (index * row_count, 1) } else { (index, row_count) };
                    Signal {
                        name: format!("{name}_{}", index + 1),
                        samples: values
                            .iter()
                            .skip(offset)
                            .step_by(stride)
                            .take(row_count.max(column_count))
                            .copied()
                            .collect(),
                    }
                })),
                _ => {
                    return Err(
                        job.build_error(format!("`{name}` has more than two dimensions; save one signal per variable"))
                    );
                }
            }
        }
        job.build_capture_rows(&signals, rate_hz, rpm)
    }
}

fn extract_real_parts(data: &NumericData) -> Vec<f64> {
    macro_rules! widen {
        ($($kind:ident),+) => {
            match data { $(NumericData::$kind { real, .. } => real.iter().map(|value| *value as f64).collect(),)+
                NumericData::Double { real, .. } => real.clone() }
        };
    }
    widen!(Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Single)
}
