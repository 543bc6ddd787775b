use crate::{Channel, Criticality, Fleet};

pub const FAN_FLEET: &str = r#"[machines.fan]
rpm = 1480
rpm_range = [600, 1500]
iso_class = "medium-rigid"
commissioning = "7d"
shafts.impeller = { ratio = 0.62, ratio_tolerance = 0.02, vanes = 12 }
sensors.de = { kind = "acceleration", unit = "g", near = "drive_end", direction = "radial" }
sensors.line = { kind = "speed", device = "plc", tag = "S-1" }
bearings.drive_end = { elements = 8, element_diameter_mm = 7.94, pitch_diameter_mm = 33.5, contact_angle_deg = 0 }
bearings.fan_end = { designation = "6205", shaft = "impeller" }
gears.first = { teeth = [32, 96], shaft_ratio = 1.0 }
belts.main = { order = 0.21 }
motors.drive = { poles = 4, line_hz = 50 }

[assets]
fan-12 = { machine = "fan", device = "A1" }
fan-13 = { machine = "fan", site = "mill-2", criticality = "high", rpm = 990, bearings.drive_end.designation = "6205", sensors.de.unit = "mg" }
"#;

#[test]
fn asset_overrides_single_keys_of_machine_type() {
    let fleet = Fleet::parse(FAN_FLEET).unwrap();
    let [inheriting, overriding] = &fleet.assets[..] else { panic!("two assets") };
    assert_eq!((inheriting.machine.rpm, overriding.machine.rpm), (Some(1480.0), Some(990.0)));
    assert_eq!(overriding.criticality, Criticality::High);
    assert_eq!(overriding.machine.bearings[0].orders, overriding.machine.bearings[1].orders);
    assert_eq!(overriding.machine.sensors[0].unit.label, "mg");
    assert_eq!(overriding.machine.sensors[0].near.as_deref(), Some("drive_end"));
    assert_eq!(inheriting.machine.bearings[1].ratio, 0.62);
    assert_eq!(inheriting.machine.zone_limits_mm_s, Some([1.4, 2.8, 4.5]));
    assert_ne!(inheriting.machine.compute_fingerprint(), overriding.machine.compute_fingerprint());
}

#[test]
fn shared_tag_routes_to_all_assets_and_device_routes_to_one() {
    let fleet = Fleet::parse(FAN_FLEET).unwrap();
    assert_eq!(
        fleet.find_routed_channels("plc", "S-1").unwrap(),
        [Channel { asset: 0, sensor: 1 }, Channel { asset: 1, sensor: 1 }]
    );
    assert_eq!(fleet.find_routed_channels("A1", "de").unwrap(), [Channel { asset: 0, sensor: 0 }]);
    assert_eq!(fleet.find_routed_channels("A2", "de"), None);
}

#[test]
fn bom_and_crlf_do_not_change_fingerprint() {
    let windows_text = format!("\u{feff}{}", FAN_FLEET.replace('\n', "\r\n"));
    let compute_fingerprint = |text: &str| Fleet::parse(text).unwrap().assets[1].machine.compute_fingerprint();
    assert_eq!(compute_fingerprint(&windows_text), compute_fingerprint(FAN_FLEET));
}

#[test]
fn invalid_key_error_gives_line_and_correction() {
    for (valid, invalid, line, expected) in [
        ("rpm = 1480", "rmp = 1480", 2, "unknown field `rmp`"),
        ("rpm = 1480", "rpm = -5", 2, "above zero"),
        ("[600, 1500]", "[1500, 600]", 3, "[lowest, highest]"),
        ("\"7d\"", "\"soon\"", 5, "duration"),
        ("unit = \"g\"", "unit = \"bar\"", 7, "use one of g"),
        ("near = \"drive_end\"", "near = \"drive-end\"", 7, "did you mean `drive_end`"),
        ("pitch_diameter_mm = 33.5", "pitch_diameter_mm = 3.35", 9, "do not fit"),
        ("\"6205\", shaft", "\"99999\", shaft", 10, "not in the catalogue"),
        ("belts.main", "belts.first", 12, "rename this one"),
        ("poles = 4", "poles = 3", 13, "not pole pairs"),
        ("\"fan\", device", "\"fann\", device", 16, "did you mean `fan`"),
    ] {
        let message = Fleet::parse(&FAN_FLEET.replace(valid, invalid)).unwrap_err().to_string();
        assert!(message.contains(&format!("line {line}:")) && message.contains(expected), "{message}");
    }
}

#[test]
fn duration_over_1000_years_error_names_key() {
    for key in ["commissioning", "rul_horizon", "risk_horizon", "allowed_lateness", "idle_timeout"] {
        let parse_with = |duration: &str| {
            Fleet::parse(&FAN_FLEET.replace("commissioning = \"7d\"", &format!("{key} = \"{duration}\"")))
        };
        assert!(parse_with("1000years").is_ok(), "{key}");
        for duration in ["1000years 1s", "18446744073709551615s", "18446744073709551615s 500ms 500ms"] {
            let message = parse_with(duration).unwrap_err().to_string();
            assert!(message.contains(&format!("line 5: `{key}` must be at most 1,000 years")), "{message}");
        }
    }
}
