//! Parses timestamps in common date formats, spreadsheet day numbers and epoch counts.

use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeZone};
use chrono_tz::Tz;
use runout_fleet::Time;

/// `%y` comes before `%Y`, which would also take two digits.
const UNAMBIGUOUS_DATES: [&str; 13] = [
    "%d.%m.%y",
    "%d.%m.%Y",
    "%Y.%m.%d",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %B %y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%d. %B %Y",
    "%A, %B %d, %Y",
    "%a, %d %b %Y",
    "%Y%m%d",
];
const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
const DAY_FIRST: [&str; 4] = ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 4] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"];
const TIME_OF_DAY_FORMATS: [&str; 6] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H%M%S", "%H.%M.%S"];

runout_fleet::string_enum! {
    /// Which comes first in a date such as 01/02/2026.
    DateOrder { DayFirst = "day-first", MonthFirst = "month-first" }
}

#[derive(Debug, thiserror::Error)]
pub enum TimeError {
    #[error("`{text}` could have the day or the month first; write it as 2026-03-01")]
    AmbiguousDateOrder { text: String },
    #[error("`{text:.60}` is not a time; write it as 2026-03-01 14:30:00")]
    UnknownFormat { text: String },
    #[error("{local} occurs twice in {time_zone}; add its offset, as in +01:00")]
    AmbiguousLocalTime { local: NaiveDateTime, time_zone: Tz },
    #[error("{local} does not exist in {time_zone}, whose clocks skip it; check the time zone")]
    NonexistentLocalTime { local: NaiveDateTime, time_zone: Tz },
}

impl TimeError {
    /// The message for a command that has the option `--date-order`.
    pub fn describe_with_option_hint(&self) -> String {
        match self {
            Self::AmbiguousDateOrder { .. } => format!("{self}, or use --date-order"),
            _ => self.to_string(),
        }
    }
}

/// Parses the timestamps of one file, which usually share a format.
pub struct TimeParser {
    time_zone: Tz,
    order: Option<DateOrder>,
    /// The format that matched most recently.
    cached_format: String,
    previous: Option<Time>,
}

fn generate_formats(dates: &[&str]) -> impl Iterator<Item = String> {
    dates.iter().flat_map(|date| {
        let joined = ["T", " ", ", "].into_iter().flat_map(move |separator| {
            TIME_OF_DAY_FORMATS.map(|time_of_day| format!("{date}{separator}{time_of_day}"))
        });
        joined.flat_map(|format| [format!("{format} %#z"), format]).chain([(*date).to_owned()])
    })
}

enum ParsedTime {
    Zoned(Time),
    Local(NaiveDateTime),
}

fn parse_with_format(text: &str, format: &str) -> Option<ParsedTime> {
    if format.contains("z") {
        return DateTime::parse_from_str(text, format).ok().map(|time| ParsedTime::Zoned(time.into()));
    }
    let parse_date_only =
        || NaiveDate::parse_from_str(text, format).ok().filter(|_| !format.contains("%M")).map(Into::into);
    NaiveDateTime::parse_from_str(text, format).ok().or_else(parse_date_only).map(ParsedTime::Local)
}

fn normalize_text(text: &str) -> String {
    let text = text.trim().replace(['\u{a0}', '\u{202f}'], " ");
    let text = ["UTC", "GMT"]
        .iter()
        .find_map(|time_zone| text.strip_suffix(time_zone))
        .map_or(text.clone(), |prefix| format!("{prefix}Z"));
    // A decimal comma in the seconds.
    match text.rsplit_once(',') {
        Some((time, fraction)) if time.contains(':') && fraction.starts_with(char::is_numeric) => {
            format!("{time}.{fraction}")
        }
        _ => text,
    }
}

impl TimeParser {
    /// If `order` is `None`, it is inferred from the first of `texts` with a day above 12.
    pub fn new<'a>(time_zone: Tz, order: Option<DateOrder>, texts: impl Iterator<Item = &'a str>) -> Self {
        let infer_order = |text: &str| {
            let mut parts = text.trim().split(['/', '-']).map(|part| part.parse::<u8>().ok());
            match (parts.next()??, parts.next()??) {
                (13.., ..=12) => Some(DateOrder::DayFirst),
                (..=12, 13..) => Some(DateOrder::MonthFirst),
                _ => None,
            }
        };
        Self {
            time_zone,
            order: order.or_else(|| texts.filter_map(infer_order).next()),
            cached_format: String::new(),
            previous: None,
        }
    }

    pub fn parse_time(&mut self, text: &str) -> Result<Time, TimeError> {
        let parsed = match self.parse_numeric(text) {
            Some(parsed) => parsed,
            None => self.parse_formatted(&normalize_text(text))?,
        };
        let time = match parsed {
            ParsedTime::Zoned(time) => time,
            ParsedTime::Local(local) => self.resolve_local_time(local)?,
        };
        self.previous = Some(time);
        Ok(time)
    }

    /// A count since an epoch. For the years 1973 to 2173 the units' ranges do not overlap.
    fn parse_numeric(&self, text: &str) -> Option<ParsedTime> {
        const SPREADSHEET_DAYS_TO_1970: f64 = 25_569.0;
        if let Some(compact) = ["%Y%m%d%H%M%S", "%Y%m%d%H%M"]
            .into_iter()
            .find_map(|format| parse_with_format(text, format))
            .filter(|_| text.starts_with("20"))
        {
            return Some(compact);
        }
        let count: f64 = text.trim().replace(',', ".").parse().ok()?;
        if (26_700.0..100_000.0).contains(&count) {
            let milliseconds = ((count - SPREADSHEET_DAYS_TO_1970) * 864e5).round() as i64;
            return Some(ParsedTime::Local(DateTime::from_timestamp_millis(milliseconds)?.naive_utc()));
        }
        let microseconds =
            [1e6, 1e3, 1.0, 1e-3].into_iter().map(|unit| count * unit).find(|micros| (1e14..64e14).contains(micros))?;
        Some(ParsedTime::Zoned(Time(microseconds.round() as i64)))
    }

    fn parse_formatted(&mut self, text: &str) -> Result<ParsedTime, TimeError> {
        if let Some(parsed) = parse_with_format(text, &self.cached_format) {
            return Ok(parsed);
        }
        let find_format = |dates: &[&str]| {
            generate_formats(dates).find_map(|format| Some((parse_with_format(text, &format)?, format)))
        };
        let is_year_first = text.bytes().take(4).all(|byte| byte.is_ascii_digit());
        let matched =
            is_year_first.then(|| find_format(&YEAR_FIRST)).flatten().or_else(|| find_format(&UNAMBIGUOUS_DATES));
        let (parsed, format) = match (matched, self.order) {
            (Some(matched), _) => Some(matched),
            (None, Some(DateOrder::DayFirst)) => find_format(&DAY_FIRST),
            (None, Some(DateOrder::MonthFirst)) => find_format(&MONTH_FIRST),
            (None, None) => {
                let mut parts = text.split(['/', '-']).map(str::parse::<u8>);
                match find_format(&DAY_FIRST) {
                    // Day and month are equal, so the order is irrelevant here and the format is not cached.
                    Some((parsed, _)) if parts.next() == parts.next() => return Ok(parsed),
                    Some(_) => return Err(TimeError::AmbiguousDateOrder { text: text.to_owned() }),
                    None => None,
                }
            }
        }
        .ok_or_else(|| TimeError::UnknownFormat { text: text.to_owned() })?;
        self.cached_format = format;
        Ok(parsed)
    }

    /// The other instant with the same local time as `time`, if a daylight saving transition repeats it.
    pub fn find_repeated_instant(&self, time: Time) -> Option<Time> {
        let candidates = self
            .time_zone
            .from_local_datetime(&time.to_utc().with_timezone(&self.time_zone).naive_local())
            .map(Time::from);
        [candidates.earliest()?, candidates.latest()?].into_iter().find(|other| *other != time)
    }

    /// Converts a local time in the file's zone. The previous timestamp disambiguates a repeated hour.
    pub fn resolve_local_time(&self, local: NaiveDateTime) -> Result<Time, TimeError> {
        let candidates = self.time_zone.from_local_datetime(&local).map(Time::from);
        match (candidates.earliest(), candidates.latest()) {
            (Some(first), Some(second)) if first == second => Ok(first),
            (Some(first), Some(second)) => match self.previous {
                Some(previous) => Ok(if previous <= first { first } else { second }),
                None => Err(TimeError::AmbiguousLocalTime { local, time_zone: self.time_zone }),
            },
            _ => Err(TimeError::NonexistentLocalTime { local, time_zone: self.time_zone }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_times(time_zone: Tz, texts: &[&str]) -> Result<Vec<String>, TimeError> {
        let mut parser = TimeParser::new(time_zone, None, texts.iter().copied());
        texts.iter().map(|text| parser.parse_time(text).map(|time| time.to_string())).collect()
    }

    #[test]
    fn all_formats_parse_to_same_time() {
        for text in [
            "2026-03-14T14:30:00Z",
            "2026-03-14 15:30:00+01:00",
            "2026-03-14 14:30",
            "2026/03/14 14:30:00",
            "14.03.2026 14:30",
            "14.03.26 14:30:00,000",
            "14/03/2026 14:30",
            "3/14/26 2:30 PM",
            "14-Mar-26 14:30:00",
            "March 14, 2026 2:30 pm",
            "2026-03-14 14:30:00 UTC",
            "20260314T143000Z",
            "202603141430",
            "1773498600",
            "1773498600000",
            "46095.604166667",
        ] {
            assert_eq!(parse_times(Tz::UTC, &[text]).unwrap(), ["2026-03-14T14:30:00Z"], "{text}");
        }
    }

    #[test]
    fn ambiguous_date_order_is_error() {
        assert!(matches!(parse_times(Tz::UTC, &["01/02/2026"]), Err(TimeError::AmbiguousDateOrder { .. })));
        assert_eq!(parse_times(Tz::UTC, &["01/02/2026", "13/02/2026"]).unwrap()[0], "2026-02-01T00:00:00Z");
    }

    #[test]
    fn repeated_hour_is_resolved_by_previous_time() {
        let times =
            parse_times(Tz::Europe__Berlin, &["2026-10-25 01:45", "2026-10-25 02:45", "2026-10-25 02:15"]).unwrap();
        assert_eq!(times[1..], ["2026-10-25T00:45:00Z", "2026-10-25T01:15:00Z"]);
    }
}
