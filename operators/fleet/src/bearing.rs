//! Bearing kinematics and the catalogue of common bearings.

use serde::Deserialize;

const CATALOGUE: &str = include_str!("../data/bearings.csv");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Geometry {
    pub elements: u32,
    pub element_diameter_mm: f64,
    pub pitch_diameter_mm: f64,
    pub contact_angle_deg: f64,
}

/// Bearing defect frequencies, per revolution of the bearing's own shaft.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DefectOrders {
    pub bpfo: f64,
    pub bpfi: f64,
    /// Ball spin frequency. A rolling element defect causes impacts at twice this order.
    pub bsf: f64,
    pub ftf: f64,
}

#[derive(Deserialize)]
struct CatalogueEntry {
    designation: String,
    elements: u32,
    element_diameter_mm: f64,
    pitch_diameter_mm: f64,
    contact_angle_deg: f64,
    source: String,
}

impl Geometry {
    /// Rolling without slip (Randall, Vibration-based Condition Monitoring, section 2.2).
    pub fn compute_defect_orders(&self, outer_ring_turns: bool) -> DefectOrders {
        let diameter_ratio = self.element_diameter_mm / self.pitch_diameter_mm;
        let projected_ratio = diameter_ratio * self.contact_angle_deg.to_radians().cos();
        let half_element_count = f64::from(self.elements) / 2.0;
        DefectOrders {
            bpfo: half_element_count * (1.0 - projected_ratio),
            bpfi: half_element_count * (1.0 + projected_ratio),
            bsf: (1.0 - projected_ratio * projected_ratio) / (2.0 * diameter_ratio),
            ftf: if outer_ring_turns { 1.0 + projected_ratio } else { 1.0 - projected_ratio } / 2.0,
        }
    }

    /// The catalogue geometry of `designation` and its source. Ignores a manufacturer prefix, and seal and clearance
    /// suffixes.
    pub fn from_designation(designation: &str) -> Option<(Self, String)> {
        let uppercase = designation.to_uppercase();
        // A preceding alphanumeric character or a following digit makes it a different designation.
        let matches_designation = |name: &str| {
            uppercase.match_indices(name).any(|(index, _)| {
                !uppercase[..index].ends_with(char::is_alphanumeric)
                    && !uppercase[index + name.len()..].starts_with(char::is_numeric)
            })
        };
        let mut entries = csv::Reader::from_reader(CATALOGUE.as_bytes()).into_deserialize::<CatalogueEntry>().flatten();
        let CatalogueEntry { elements, element_diameter_mm, pitch_diameter_mm, contact_angle_deg, source, .. } =
            entries.find(|entry| matches_designation(&entry.designation))?;
        Some((Self { elements, element_diameter_mm, pitch_diameter_mm, contact_angle_deg }, source))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bearing_6205_matches_published_orders() {
        let orders = Geometry::from_designation("SKF 6205-2RS C3").unwrap().0.compute_defect_orders(false);
        for (actual, expected) in
            [(orders.bpfo, 3.5848), (orders.bpfi, 5.4152), (2.0 * orders.bsf, 4.7135), (orders.ftf, 0.39828)]
        {
            assert!((actual / expected - 1.0).abs() < 1e-3, "{actual} against {expected}");
        }
        assert_eq!(Geometry::from_designation("62052"), None);
    }

    #[test]
    fn catalogue_entries_have_valid_geometry_and_source() {
        for entry in csv::Reader::from_reader(CATALOGUE.as_bytes()).into_deserialize::<CatalogueEntry>() {
            let entry = entry.unwrap();
            let occupied_length_mm = f64::from(entry.elements) * entry.element_diameter_mm;
            assert!(occupied_length_mm < std::f64::consts::PI * entry.pitch_diameter_mm, "{}", entry.designation);
            assert!(!entry.source.is_empty());
        }
    }
}
