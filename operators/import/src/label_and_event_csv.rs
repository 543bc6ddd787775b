//! The CSV files of labels and maintenance events.

use std::path::Path;

use chrono_tz::Tz;
use runout_fleet::{AssetId, Event, Fleet, Label, Mechanism, Name, Result, StringEnum};

use crate::delimited_text::{DelimitedText, Row, normalize_column_name};
use crate::time_parser::TimeParser;

/// Any error in one row. It is reported with the file name and line number.
type RowError = Box<dyn std::error::Error>;

/// Passes each row's cells to `convert` in the order of `columns`, of which the first `required_count` must be in
/// the header.
fn read_csv<T, const N: usize>(
    path: &Path,
    columns: [&str; N],
    required_count: usize,
    time_zone: Tz,
    convert: impl Fn([&str; N], &mut TimeParser) -> Result<T, RowError>,
) -> Result<Vec<T>> {
    let file = DelimitedText::read_file(path, None)?;
    let all_rows = file.list_rows();
    let find_column_indices =
        |row: &Row| columns.map(|column| row.iter().position(|cell| normalize_column_name(cell) == column));
    let header_index =
        all_rows.iter().position(|row| find_column_indices(row)[..required_count].iter().all(Option::is_some));
    let header_index = header_index.ok_or_else(|| {
        file.build_error(format!("no row names the columns {}", columns[..required_count].join(", ")))
    })?;
    let (column_indices, rows) = (find_column_indices(&all_rows[header_index]), &all_rows[header_index + 1..]);
    let mut time_parser = TimeParser::new(time_zone, None, rows.iter().flat_map(|row| row.iter()));
    let rows = rows.iter().filter(|row| **row != all_rows[header_index]).map(|row| {
        let cells = column_indices.map(|index| index.and_then(|index| row.get(index)).unwrap_or_default());
        convert(cells, &mut time_parser).map_err(|error| file.build_row_error(row, error))
    });
    rows.collect()
}

fn filter_missing_value(cell: &str) -> Option<&str> {
    Some(cell).filter(|cell| !["", "-", "n/a", "na", "null", "none"].contains(&cell.to_lowercase().as_str()))
}

/// The only candidate that equals `input` ignoring case, or else `input` itself.
fn resolve_letter_case<'a>(input: &str, candidates: impl Iterator<Item = &'a Name>) -> Name {
    let mut matching_names = candidates.filter(|name| name.eq_ignore_ascii_case(input));
    matching_names.next().filter(|_| matching_names.next().is_none()).cloned().unwrap_or_else(|| input.into())
}

fn resolve_asset_id(input: &str, fleet: &Fleet) -> Result<AssetId, String> {
    let find_ignoring_case =
        || fleet.find_asset_id(&resolve_letter_case(input, fleet.assets.iter().map(|asset| &asset.name)));
    fleet.find_asset_id(input).or_else(find_ignoring_case).ok_or_else(|| fleet.describe_unknown_channel(input, ""))
}

/// The events, sorted by asset and time, without duplicates. Times without an offset are in `time_zone`.
pub fn read_events(path: &Path, fleet: &Fleet, time_zone: Tz) -> Result<Vec<Event>> {
    let columns = ["asset", "time", "event", "component", "mechanism", "until"];
    let mut events =
        read_csv(path, columns, 3, time_zone, |[asset, time, event, component, mechanism, until], time_parser| {
            let asset = fleet.get_asset(resolve_asset_id(asset, fleet)?);
            let event = Event {
                asset: asset.name.clone(),
                time: time_parser.parse_time(time)?,
                event: event.parse()?,
                component: filter_missing_value(component)
                    .map(|input| resolve_letter_case(input, asset.machine.list_components())),
                mechanism: filter_missing_value(mechanism).map(str::parse::<Mechanism>).transpose()?,
                until: filter_missing_value(until).map(|until| time_parser.parse_time(until)).transpose()?,
            };
            event.find_rejection_reason(fleet).map_or(Ok(event), |reason| Err(reason.into()))
        })?;
    events.sort();
    events.dedup();
    Ok(events)
}

/// The labels in file order. Times without an offset are in `time_zone`.
pub fn read_labels(path: &Path, fleet: &Fleet, time_zone: Tz) -> Result<Vec<Label>> {
    read_csv(path, ["asset", "from", "to", "faults"], 4, time_zone, |[asset, from, to, faults], time_parser| {
        // A two-word mechanism may be written with a space, which is also a separator.
        let join_words = |text: String, mechanism: &Mechanism| {
            text.replace(&mechanism.to_string().replace('_', " "), &mechanism.to_string())
        };
        let faults = filter_missing_value(faults).unwrap_or_default().to_lowercase();
        let faults = Mechanism::VARIANTS.iter().fold(faults, join_words);
        let faults = faults
            .split([' ', ',', ';', '+'])
            .filter(|word| !["", "healthy"].contains(word))
            .map(str::parse::<Mechanism>);
        let label = Label {
            asset: fleet.get_asset(resolve_asset_id(asset, fleet)?).name.clone(),
            from: time_parser.parse_time(from)?,
            to: time_parser.parse_time(to)?,
            faults: faults.collect::<Result<Vec<_>, _>>()?,
        };
        if label.to < label.from { Err("`to` is before `from`".into()) } else { Ok(label) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_fixture(bytes: impl AsRef<[u8]>) -> (tempfile::NamedTempFile, Fleet) {
        let fleet = "[machines.m]\nsensors.x.kind = \"indicator\"\nbearings.de = {}\n[assets]\np1.machine = \"m\"";
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        (file, Fleet::parse(fleet).unwrap())
    }

    fn parse_events(bytes: impl AsRef<[u8]>) -> Result<Vec<Event>> {
        let (file, fleet) = create_fixture(bytes);
        read_events(file.path(), &fleet, Tz::UTC)
    }

    #[test]
    fn event_times_without_offset_use_time_zone() {
        let (file, fleet) = create_fixture(
            "asset,time,event,until\np1,2026-01-14 08:00,shelved,2026-07-14 08:00\np1,2026-03-14T08:00:00Z,serviced,\n",
        );
        let events = read_events(file.path(), &fleet, Tz::Europe__Berlin).unwrap();
        assert_eq!(events[0].time.to_string(), "2026-01-14T07:00:00Z");
        assert_eq!(events[0].until.unwrap().to_string(), "2026-07-14T06:00:00Z");
        assert_eq!(events[1].time.to_string(), "2026-03-14T08:00:00Z");
    }

    #[test]
    fn label_times_without_offset_use_time_zone() {
        let (file, fleet) =
            create_fixture("asset,from,to,faults\np1,2026-01-14 08:00,2026-03-14T08:00:00Z,outer race\n");
        let labels = read_labels(file.path(), &fleet, Tz::America__New_York).unwrap();
        assert_eq!(labels[0].from.to_string(), "2026-01-14T13:00:00Z");
        assert_eq!(labels[0].to.to_string(), "2026-03-14T08:00:00Z");
        assert_eq!(labels[0].faults, [Mechanism::OuterRace]);
    }

    #[test]
    fn ambiguous_date_error_does_not_suggest_import_option() {
        let message = parse_events("asset,time,event\np1,01/02/2026,serviced\n").unwrap_err().to_string();
        assert!(message.contains("day or the month first") && !message.contains("--date-order"), "{message}");
    }

    #[test]
    fn spreadsheet_export_parses_like_plain_csv() {
        let expected =
            parse_events("asset,time,event,component,mechanism\np1,2026-03-14T08:00:00Z,false_alarm,de,outer_race\n")
                .unwrap();
        let exported = "\u{feff}Maintenance, March;;;\r\n;;;\r\nTime;Asset;Event;Component;Mechanism\r\n14.03.2026 08:00;P1;False alarm;DE;Outer race\r\n;;;\r\n";
        assert_eq!(parse_events(exported).unwrap(), expected);
        assert_eq!(
            parse_events(exported.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(),
            expected
        );
    }

    #[test]
    fn invalid_row_error_gives_line_number() {
        let message =
            parse_events("asset,time,event\np1,2026-03-14,serviced\np1,2026-03-15,fixed\n").unwrap_err().to_string();
        assert!(message.contains("line 3: `fixed` is not one of"), "{message}");
    }
}
