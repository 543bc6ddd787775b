//! Validates and builds the sensors and components of one machine.

use std::f64::consts::PI;

use toml::Spanned;

use super::keys::{BearingKeys, BeltKeys, GearKeys, MachineKeys, MotorKeys, NamedTables, SensorKeys, ShaftKeys};
use super::validation::{
    Validated, ValidationError, describe_unknown_name, is_strictly_increasing, require, validate_key, validate_positive,
};
use crate::{Bearing, Belt, DefectOrders, Gear, Geometry, Machine, Motor, Name, Sensor, Shaft, Unit};

type SpannedName = Spanned<String>;

pub fn build_each<K, T>(
    tables: &NamedTables<K>,
    build: impl Fn(&SpannedName, &K) -> Validated<T>,
) -> Validated<Vec<T>> {
    tables.iter().map(|(name, keys)| build(name, keys)).collect()
}

fn to_name(name: &SpannedName) -> Name {
    name.get_ref().as_str().into()
}

fn require_key<T>(value: Option<T>, name: &SpannedName, example: &str) -> Validated<T> {
    value.ok_or_else(|| {
        ValidationError(name.span(), format!("`{name}` lacks a required key; add one such as {example}"))
    })
}

pub fn list_component_names(keys: &MachineKeys) -> Validated<Vec<&str>> {
    let mut names = vec![Machine::REFERENCE_SHAFT, Machine::WHOLE];
    let shafts = keys.shafts.keys().filter(|name| name.get_ref() != Machine::REFERENCE_SHAFT);
    let other_components =
        keys.bearings.keys().chain(keys.gears.keys()).chain(keys.belts.keys()).chain(keys.motors.keys());
    for name in shafts.chain(other_components) {
        let message = format!("another component of this machine is called `{name}`; rename this one");
        require(name, !names.contains(&name.get_ref().as_str()), &message)?;
        names.push(name.get_ref());
    }
    Ok(names)
}

pub fn build_sensor(name: &SpannedName, keys: &SensorKeys, components: &[&str]) -> Validated<Sensor> {
    let kind = require_key(keys.kind, name, "kind = \"acceleration\"")?;
    let unit = Unit::parse(kind, keys.unit.as_ref().map_or("", |unit| unit.get_ref()))
        .map_err(|message| ValidationError(keys.unit.as_ref().unwrap_or(name).span(), message))?;
    if let Some(near) = keys.near.as_ref().filter(|near| !components.contains(&near.get_ref().as_str())) {
        return Err(describe_unknown_name(near, "component", components.iter().copied()));
    }
    Ok(Sensor {
        name: to_name(name),
        kind,
        unit,
        near: keys.near.as_ref().map(to_name),
        direction: keys.direction,
        pulses_per_revolution: validate_positive(&keys.pulses_per_revolution, "pulses_per_revolution")?.unwrap_or(1.0),
        range: validate_key(
            &keys.range,
            |range| is_strictly_increasing(range),
            "`range` is [lowest, highest] possible reading",
        )?,
        device: keys.device.clone(),
        tag: keys.tag.clone(),
    })
}

pub fn build_shafts(keys: &MachineKeys) -> Validated<Vec<Shaft>> {
    let mut shafts = build_each(&keys.shafts, build_shaft)?;
    let reference = match shafts.iter().position(|shaft| &*shaft.name == Machine::REFERENCE_SHAFT) {
        Some(index) => shafts.remove(index),
        None => Shaft { name: Machine::REFERENCE_SHAFT.into(), ratio: 1.0, ratio_tolerance: 0.0, vanes: None },
    };
    shafts.insert(0, reference);
    Ok(shafts)
}

fn build_shaft(name: &SpannedName, keys: &ShaftKeys) -> Validated<Shaft> {
    let ratio = if name.get_ref() == Machine::REFERENCE_SHAFT {
        validate_key(
            &keys.ratio,
            |ratio| *ratio == 1.0,
            "`shaft` is the reference, so its ratio is 1; set `rpm` instead",
        )?;
        1.0
    } else {
        require_key(validate_positive(&keys.ratio, "ratio")?, name, "ratio = 0.62")?
    };
    let message = "`ratio_tolerance` is a fraction from 0 to 0.1; write 0.02 for 2%";
    Ok(Shaft {
        name: to_name(name),
        ratio,
        ratio_tolerance: validate_key(&keys.ratio_tolerance, |fraction| (0.0..=0.1).contains(fraction), message)?
            .unwrap_or(0.0),
        vanes: validate_key(&keys.vanes, |vanes| *vanes >= 2, "`vanes` counts the vanes or blades: at least 2")?,
    })
}

/// The speed ratio, and its tolerance, of the shaft that carries a component.
fn resolve_shaft_ratio(
    shaft: &Option<SpannedName>,
    ratio: &Option<Spanned<f64>>,
    shafts: &[Shaft],
) -> Validated<(f64, f64)> {
    let Some(name) = shaft else { return Ok((validate_positive(ratio, "shaft_ratio")?.unwrap_or(1.0), 0.0)) };
    require(name, ratio.is_none(), "give either `shaft` or `shaft_ratio`, not both")?;
    let shaft = shafts.iter().find(|shaft| *shaft.name == **name.get_ref());
    let shaft = shaft.ok_or_else(|| describe_unknown_name(name, "shaft", shafts.iter().map(|shaft| &*shaft.name)))?;
    Ok((shaft.ratio, shaft.ratio_tolerance))
}

fn build_geometry(name: &SpannedName, keys: &BearingKeys) -> Validated<Option<Geometry>> {
    let elements =
        validate_key(&keys.elements, |count| *count >= 3, "`elements` counts one row's balls or rollers: at least 3")?;
    let element_diameter = validate_positive(&keys.element_diameter_mm, "element_diameter_mm")?;
    let pitch_diameter = validate_positive(&keys.pitch_diameter_mm, "pitch_diameter_mm")?;
    let message = "`contact_angle_deg` is from 0 (radial) to 90 (thrust)";
    let angle = validate_key(&keys.contact_angle_deg, |angle| (0.0..=90.0).contains(angle), message)?;
    if elements.is_none() && element_diameter.is_none() && pitch_diameter.is_none() && angle.is_none() {
        return Ok(None);
    }
    let geometry = Geometry {
        elements: require_key(elements, name, "elements = 9")?,
        element_diameter_mm: require_key(element_diameter, name, "element_diameter_mm = 7.94")?,
        pitch_diameter_mm: require_key(pitch_diameter, name, "pitch_diameter_mm = 39.04")?,
        contact_angle_deg: angle.unwrap_or(0.0),
    };
    let elements_fit = f64::from(geometry.elements) * geometry.element_diameter_mm <= PI * geometry.pitch_diameter_mm;
    require(name, elements_fit, "these elements do not fit on the pitch circle; check the count and both diameters")?;
    Ok(Some(geometry))
}

pub fn build_bearing(name: &SpannedName, keys: &BearingKeys, shafts: &[Shaft]) -> Validated<Bearing> {
    let (ratio, ratio_tolerance) = resolve_shaft_ratio(&keys.shaft, &keys.shaft_ratio, shafts)?;
    let outer_ring_turns = keys.outer_ring_turns.unwrap_or(false);
    let explicit_geometry = build_geometry(name, keys)?;
    let are_valid_orders = |orders: &DefectOrders| {
        is_strictly_increasing(&[0.0, orders.ftf, 1.0, orders.bpfo, 200.0])
            && orders.bpfo <= orders.bpfi
            && is_strictly_increasing(&[0.0, orders.bsf, 200.0])
            && orders.bpfi < 200.0
    };
    let message = "`orders` are per revolution, not in Hz, with ftf below 1 and bpfo between 1 and bpfi";
    let explicit_orders = validate_key(&keys.orders, are_valid_orders, message)?;
    let description_count = [explicit_geometry.is_some(), explicit_orders.is_some(), keys.designation.is_some()]
        .into_iter()
        .filter(|is_set| *is_set)
        .count();
    require(
        name,
        description_count <= 1,
        "describe a bearing in one way: by geometry, by `orders` or by `designation`",
    )?;
    let catalogue_geometry = keys.designation.as_ref().map(|designation| {
        let message = format!(
            "`{designation}` is not in the catalogue; give the geometry or `orders` from the manufacturer's data"
        );
        Geometry::from_designation(designation.get_ref()).ok_or(ValidationError(designation.span(), message))
    });
    let (catalogue_geometry, source) = catalogue_geometry.transpose()?.unzip();
    let orders = explicit_orders
        .or(explicit_geometry.or(catalogue_geometry).map(|geometry| geometry.compute_defect_orders(outer_ring_turns)));
    Ok(Bearing { name: to_name(name), ratio, ratio_tolerance, orders, outer_ring_turns, source })
}

pub fn build_gear(name: &SpannedName, keys: &GearKeys, shafts: &[Shaft]) -> Validated<Gear> {
    let teeth = validate_key(&keys.teeth, |teeth| !teeth.contains(&0), "`teeth` counts both wheels, as in [32, 96]")?;
    let (ratio, _) = resolve_shaft_ratio(&keys.shaft, &keys.shaft_ratio, shafts)?;
    Ok(Gear { name: to_name(name), teeth: require_key(teeth, name, "teeth = [32, 96]")?, ratio })
}

pub fn build_belt(name: &SpannedName, keys: &BeltKeys) -> Validated<Belt> {
    Ok(Belt {
        name: to_name(name),
        order: require_key(validate_positive(&keys.order, "order")?, name, "order = 0.21")?,
    })
}

pub fn build_motor(name: &SpannedName, keys: &MotorKeys, variable_speed: bool) -> Validated<Motor> {
    let message = "`poles` is even; count poles, not pole pairs";
    let poles =
        require_key(validate_key(&keys.poles, |poles| *poles >= 2 && poles % 2 == 0, message)?, name, "poles = 4")?;
    let line_hz = validate_positive(&keys.line_hz, "line_hz")?;
    let has_drive = keys.drive.unwrap_or(variable_speed);
    let line_hz = if has_drive { None } else { Some(require_key(line_hz, name, "line_hz = 50, or drive = true")?) };
    Ok(Motor { name: to_name(name), poles, line_hz })
}
