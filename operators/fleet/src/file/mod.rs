//! Parses and validates a fleet file. Each error gives the line and the correction.

mod components;
#[cfg(test)]
mod fuzz;
mod keys;
#[cfg(test)]
mod tests;
mod validation;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;

use crate::{Asset, Fleet, Machine, Name, Time};
use keys::{FileKeys, IsoClass, MachineKeys, Merge};
use validation::{
    Validated, ValidationError, describe_unknown_name, is_strictly_increasing, require, validate_duration,
    validate_key, validate_positive,
};

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FleetError(String);

impl FleetError {
    pub(crate) fn new(file: &str, location: Option<(&str, Range<usize>)>, message: String) -> Self {
        let Some((text, span)) = location else { return Self(format!("{file}: {message}")) };
        let line_index = text.as_bytes()[..span.start.min(text.len())].iter().filter(|&&byte| byte == b'\n').count();
        let source = text.lines().nth(line_index).unwrap_or_default().trim();
        Self(format!("{file}, line {}: {message}\n    {source:.200}", line_index + 1))
    }
}

pub(crate) fn parse_fleet(file: &str, text: &str) -> Result<Fleet, FleetError> {
    let keys: FileKeys = toml::from_str(text).map_err(|error| {
        FleetError::new(file, error.span().map(|span| (text, span)), error.message().trim().to_owned())
    })?;
    if keys.assets.is_empty() {
        let message = "there are no assets; list them under [assets], as in: pump-1 = { machine = \"pump\" }";
        return Err(FleetError::new(file, None, message.to_owned()));
    }
    let assets = build_assets(&keys)
        .map_err(|ValidationError(span, message)| FleetError::new(file, Some((text, span)), message))?;
    Ok(Fleet::new(assets, keys.messages, text.to_owned()))
}

fn build_assets(file: &FileKeys) -> Validated<Vec<Asset>> {
    for (name, keys) in &file.machines {
        let has_no_asset_keys = keys.machine.is_none() && keys.external_id.is_none() && keys.device.is_none();
        require(
            name,
            has_no_asset_keys,
            "`machine`, `external_id` and `device` belong to an asset; move them under [assets]",
        )?;
    }
    // Assets that override nothing share one description.
    let mut shared_machines = BTreeMap::<&str, Arc<Machine>>::new();
    let mut assets = Vec::new();
    for (name, asset_keys) in &file.assets {
        let Some(machine_type) = &asset_keys.machine else {
            return Err(ValidationError(name.span(), format!("asset `{name}` has no type; add machine = \"<type>\"")));
        };
        let Some(inherited) = file.machines.get(machine_type.get_ref().as_str()) else {
            return Err(describe_unknown_name(
                machine_type,
                "machine type",
                file.machines.keys().map(|name| name.get_ref().as_str()),
            ));
        };
        let machine = match shared_machines.get(machine_type.get_ref().as_str()) {
            Some(machine) if !asset_keys.has_overrides() => machine.clone(),
            _ => Arc::new(build_machine(machine_type, &asset_keys.clone().merge_over(inherited))?),
        };
        if !asset_keys.has_overrides() {
            shared_machines.insert(machine_type.get_ref(), machine.clone());
        }
        assets.push(Asset {
            name: name.get_ref().as_str().into(),
            machine,
            site: asset_keys.site.as_deref().or(inherited.site.as_deref()).map(Name::from),
            criticality: asset_keys.criticality.or(inherited.criticality).unwrap_or_default(),
            external_id: asset_keys.external_id.as_deref().map(Name::from),
            device: asset_keys.device.clone(),
        });
    }
    Ok(assets)
}

fn build_machine(machine_type: &Spanned<String>, keys: &MachineKeys) -> Validated<Machine> {
    let message = "this machine has no sensors; add one, as in: sensors.de = { kind = \"acceleration\", unit = \"g\" }";
    require(machine_type, !keys.sensors.is_empty(), message)?;
    require(
        machine_type,
        keys.sensors.len() <= 1000,
        "a machine may have 1,000 sensors at most; split it into assets",
    )?;
    let component_names = components::list_component_names(keys)?;
    let shafts = components::build_shafts(keys)?;
    let rpm_range = validate_key(
        &keys.rpm_range,
        |range| is_strictly_increasing(range) && range[0] > 0.0,
        "`rpm_range` is [lowest, highest] running speed, both above zero",
    )?;
    let limits = validate_key(
        &keys.zone_limits_mm_s,
        |limits| is_strictly_increasing(limits) && limits[0] > 0.0,
        "`zone_limits_mm_s` is the rising A/B, B/C and C/D boundaries, as in [2.3, 4.5, 7.1]",
    )?;
    Ok(Machine {
        kind: machine_type.get_ref().as_str().into(),
        sensors: components::build_each(&keys.sensors, |name, sensor| {
            components::build_sensor(name, sensor, &component_names)
        })?,
        bearings: components::build_each(&keys.bearings, |name, bearing| {
            components::build_bearing(name, bearing, &shafts)
        })?,
        gears: components::build_each(&keys.gears, |name, gear| components::build_gear(name, gear, &shafts))?,
        belts: components::build_each(&keys.belts, components::build_belt)?,
        motors: components::build_each(&keys.motors, |name, motor| {
            components::build_motor(name, motor, rpm_range.is_some())
        })?,
        shafts,
        rpm: validate_positive(&keys.rpm, "rpm")?,
        rpm_range,
        baseline: keys.baseline.as_ref().map(parse_baseline).transpose()?,
        zone_limits_mm_s: limits.or(keys.iso_class.map(IsoClass::get_zone_limits_mm_s)),
        commissioning: validate_duration(&keys.commissioning, "commissioning")?.unwrap_or(7 * DAY),
        rul_horizon: validate_duration(&keys.rul_horizon, "rul_horizon")?,
        risk_horizon: validate_duration(&keys.risk_horizon, "risk_horizon")?.unwrap_or(30 * DAY),
        failure_level: validate_key(
            &keys.failure_level,
            |level| level.is_finite() && *level > 1.0,
            "`failure_level` is a multiple of the baseline's level, so it must be above 1",
        )?,
        allowed_lateness: validate_duration(&keys.allowed_lateness, "allowed_lateness")?
            .unwrap_or(Duration::from_secs(5)),
        idle_timeout: validate_duration(&keys.idle_timeout, "idle_timeout")?.unwrap_or(Duration::from_secs(2)),
    })
}

fn parse_baseline(period: &Spanned<[toml::Value; 2]>) -> Validated<[Time; 2]> {
    let parse_time = |value: &toml::Value| {
        let text = value.as_str().map(str::to_owned).or(value.as_datetime().map(ToString::to_string))?;
        text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok()
    };
    match period.get_ref().each_ref().map(parse_time) {
        [Some(from), Some(to)] if from < to => Ok([from, to]),
        _ => Err(ValidationError(
            period.span(),
            "`baseline` is [from, to], as in [2026-03-01, 2026-03-08T06:00:00Z]".into(),
        )),
    }
}
