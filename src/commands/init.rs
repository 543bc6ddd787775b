//! `runout init`: drafts a fleet file from an archive.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use runout_fleet::SensorKind;

use super::survey::{ChannelStatistics, survey_archive};
use crate::options::{ArchiveOptions, usage_error};
use crate::terminal::print_line;

const WEEK_SECONDS: f64 = 7.0 * 86_400.0;

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    archive: ArchiveOptions,
    /// A new file to write, in place of standard output
    #[arg(long)]
    out: Option<PathBuf>,
}

/// `name` as a TOML key, quoted if necessary. A JSON string is a valid TOML basic string.
fn format_toml_key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character));
    if is_bare { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}

fn format_sensor_line(name: &str, statistics: &ChannelStatistics) -> String {
    let name_contains_any = |keywords: &[&str]| keywords.iter().any(|keyword| name.to_lowercase().contains(keyword));
    let (kind, hint) = match statistics.rate_hz {
        Some(_) if name_contains_any(&["tach", "keyphasor"]) => {
            (SensorKind::Tachometer, "add pulses_per_revolution if it is not 1")
        }
        Some(_) if name_contains_any(&["current"]) => (SensorKind::Current, "add unit = \"A\""),
        Some(_) => (SensorKind::Acceleration, "or velocity; add unit = \"g\" or \"m/s2\", and near = \"<bearing>\""),
        None if name_contains_any(&["temp"]) => {
            (SensorKind::Temperature, "read as degC unless you add unit = \"degF\"")
        }
        None if name_contains_any(&["rpm", "speed"]) => (SensorKind::Speed, "read as rpm unless you add unit = \"Hz\""),
        None if name_contains_any(&["load", "torque", "power"]) => (SensorKind::Load, "any unit"),
        None => (SensorKind::Indicator, "or condition, if it is a setting and not a sign of health"),
    };
    let capture_description = statistics
        .rate_hz
        .map(|rate| format!("{rate:.0} Hz for {:.2} s; ", statistics.max_capture_seconds))
        .unwrap_or_default();
    format!("sensors.{} = {{ kind = \"{kind}\" }}  # {capture_description}{hint}\n", format_toml_key(name))
}

impl Init {
    pub fn run(self) -> Result<()> {
        let survey = survey_archive(&self.archive.open()?)?;
        if survey.is_empty() {
            return Err(usage_error("the archive has no rows"));
        }
        let mut text = "# Drafted from an archive. Each sensor's kind is a guess from its name: check them, fill in what is commented\n# out, and run `runout check` on this file.\n".to_owned();
        let (mut type_numbers, mut assets_table) = (BTreeMap::new(), "\n[assets]\n".to_owned());
        for (asset, channels) in &survey {
            // Assets with the same channels are assumed to have the same machine type.
            let (type_count, has_waveforms) =
                (type_numbers.len(), channels.values().any(|statistics| statistics.rate_hz.is_some()));
            let type_number = *type_numbers
                .entry(
                    channels.iter().map(|(name, statistics)| (name, statistics.rate_hz.is_some())).collect::<Vec<_>>(),
                )
                .or_insert(type_count + 1);
            writeln!(assets_table, "{} = {{ machine = \"type-{type_number}\" }}", format_toml_key(asset))?;
            if type_numbers.len() == type_count {
                continue;
            }
            writeln!(text, "\n[machines.type-{type_number}]")?;
            let span_seconds = channels
                .values()
                .map(|statistics| statistics.end_time.seconds_since(statistics.first_time))
                .fold(0.0, f64::max);
            let commissioning = humantime::format_duration(std::time::Duration::from_secs(
                (span_seconds / 5.0).clamp(1.0, WEEK_SECONDS) as u64,
            ));
            writeln!(
                text,
                "commissioning = \"{commissioning}\"  # how long the machine is watched to learn what is normal; a week suits a plant"
            )?;
            channels.iter().for_each(|(name, statistics)| text.push_str(&format_sensor_line(name, statistics)));
            if has_waveforms {
                match channels.values().find_map(|statistics| statistics.rpm) {
                    Some(rpm) => writeln!(text, "rpm = {rpm:.0}  # the rows' own rpm overrides this")?,
                    None => text.push_str("# rpm = 1480  # no fault can be named without the shaft's speed\n"),
                }
                text.push_str("# bearings.drive_end = { designation = \"6205\" }  # or elements, element_diameter_mm and pitch_diameter_mm; or {} if unknown\n");
                text.push_str("# iso_class = \"medium-rigid\"  # for vibration zones; needs each sensor's unit\n");
            }
        }
        text.push_str(&assets_table);
        let Some(path) = self.out else { return print_line(text.trim_end()) };
        let mut file =
            std::fs::File::create_new(&path).map_err(|error| usage_error(format!("{}: {error}", path.display())))?;
        file.write_all(text.as_bytes())?;
        print_line(format!("Wrote {}. Fill it in, then run: runout check {0}", path.display()))
    }
}
