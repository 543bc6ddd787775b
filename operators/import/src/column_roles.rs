//! Assigns a role to each column of a file, from its header and `--columns`.

use crate::delimited_text::normalize_column_name;

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnRole {
    Skip,
    Asset,
    /// In a long table: the column that names each row's channel, and the one with its value.
    Tag,
    Value,
    /// A date and time, or seconds since the capture began.
    Time,
    /// The date, where the time of day has a column of its own.
    Date,
    /// A part of the time of day, with its unit in seconds.
    Clock(f64),
    /// The time since the capture began, with its unit in seconds.
    Elapsed(f64),
    /// A historian's quality flag.
    Quality,
    /// Counts the intervals since the start.
    Step,
    Channel(String),
}

/// The unit or zone after a column's name.
pub fn extract_bracketed_text(name: &str) -> &str {
    name.split(['(', '[', ')', ']']).nth(1).unwrap_or_default().trim()
}

fn infer_role(name: &str) -> ColumnRole {
    let elapsed = [("ms", 1e-3), ("us", 1e-6), ("µs", 1e-6), ("min", 60.0), ("h", 3600.0)]
        .into_iter()
        .find(|unit| unit.0 == extract_bracketed_text(name));
    let time_role = elapsed.map_or(ColumnRole::Time, |(_, seconds)| ColumnRole::Elapsed(seconds));
    match normalize_column_name(name.split(['(', '[']).next().unwrap_or_default()).as_str() {
        "_" | "" | "status" | "unit" | "units" | "index" | "unnamed:_0" => ColumnRole::Skip,
        "asset" => ColumnRole::Asset,
        "channel" | "tag" | "tagname" | "tag_name" | "sensor" => ColumnRole::Tag,
        "value" => ColumnRole::Value,
        "time" | "timestamp" | "time_stamp" | "datetime" | "date_time" | "seconds" => time_role,
        "quality" => ColumnRole::Quality,
        "date" => ColumnRole::Date,
        "hour" => ColumnRole::Clock(3600.0),
        "minute" => ColumnRole::Clock(60.0),
        "second" => ColumnRole::Clock(1.0),
        "tenth" => ColumnRole::Clock(0.1),
        "millisecond" => ColumnRole::Clock(1e-3),
        "microsecond" => ColumnRole::Clock(1e-6),
        "step" | "cycle" => ColumnRole::Step,
        _ => ColumnRole::Channel(name.to_owned()),
    }
}

/// `overrides` is `--columns`: a name for every column in order, or `old=new` for some. An `old` may start with `*`.
/// Unless `infer_roles` is set, every name other than `-` is a channel.
pub fn assign_roles(overrides: &[String], header: &[&str], infer_roles: bool) -> Result<Vec<ColumnRole>, String> {
    let mut names = header.to_vec();
    if overrides.iter().all(|name| name.contains('=')) {
        for (old, new) in overrides.iter().filter_map(|pair| pair.split_once('=')) {
            let matches_old_name = |name: &&str| {
                old.strip_prefix('*').map_or(normalize_column_name(name) == normalize_column_name(old), |suffix| {
                    normalize_column_name(name).ends_with(&normalize_column_name(suffix))
                })
            };
            let index = header
                .iter()
                .position(matches_old_name)
                .ok_or_else(|| format!("there is no `{old}`, only: {}", header.join(", ")))?;
            names[index] = new;
        }
    } else if overrides.len() == header.len() {
        names = overrides.iter().map(String::as_str).collect();
    } else {
        return Err(format!(
            "--columns has {} names, but the file has {}: {:.300}",
            overrides.len(),
            header.len(),
            header.join(", ")
        ));
    }
    let mut roles: Vec<_> = names
        .iter()
        .map(
            |name| if infer_roles || *name == "-" { infer_role(name) } else { ColumnRole::Channel((*name).to_owned()) },
        )
        .collect();
    if !roles.contains(&ColumnRole::Tag) {
        roles
            .iter_mut()
            .filter(|role| **role == ColumnRole::Value)
            .for_each(|role| *role = ColumnRole::Channel("value".into()));
    }
    match roles.iter().enumerate().find(|(index, role)| **role != ColumnRole::Skip && roles[..*index].contains(role)) {
        Some((index, _)) => Err(format!("two columns map to `{}`; rename or skip one with --columns", names[index])),
        None => Ok(roles),
    }
}
