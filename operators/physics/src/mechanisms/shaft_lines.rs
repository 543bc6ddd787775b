//! Line groups at multiples of a shaft's speed, shared by imbalance, misalignment and looseness.
//!
//! Only declared shafts have these signatures. Shafts that only gears imply have none, because gear faults also raise
//! their lines.

use runout_fleet::{Mechanism, Shaft};

use crate::{Line, LineGroup};

/// Each mechanism explains the lines of those after it: looseness raises 2× and 1×, and misalignment raises 1×.
pub const ROTOR_PRECEDENCE: [Mechanism; 3] = [Mechanism::Looseness, Mechanism::Misalignment, Mechanism::Imbalance];

/// Lines at `orders` of `shaft`, with weights proportional to the inverse square root of the order.
pub(super) fn build_shaft_group(shaft: &Shaft, label: &'static str, orders: &[f64]) -> LineGroup {
    let lines = orders.iter().map(|order| Line::from_order(order * shaft.ratio, (orders[0] / order).sqrt()));
    LineGroup { uncertainty: shaft.ratio_tolerance, ..LineGroup::new(label, shaft.ratio, lines) }
}
