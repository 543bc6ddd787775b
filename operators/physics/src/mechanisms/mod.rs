//! One file per fault mechanism: its signatures, simulated excitation, alert text and test.
//!
//! To add a mechanism, write a module here that defines `DESCRIPTOR`, and add one line to
//! [`runout_fleet::with_mechanism_list`].

mod bearing_family;
mod excitation;
mod shaft_lines;
#[cfg(test)]
pub(crate) mod test_support;

use runout_fleet::{Machine, Mechanism};

use crate::Signature;
pub(crate) use bearing_family::find_nearest_sensors;
pub use excitation::{ElevatedLevel, Excitation, LineAmplitude, LineContext};
pub use shaft_lines::ROTOR_PRECEDENCE;

/// The wording of a mechanism's alerts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AlertText {
    /// The fault's name, as the start of a sentence.
    pub name: &'static str,
    /// The first maintenance action, as a sentence.
    pub advice: &'static str,
}

/// The definition of one mechanism.
pub(crate) struct Descriptor {
    pub alert_text: AlertText,
    /// Returns one signature per component of the machine that can have this fault.
    pub build_signatures: fn(&Machine) -> Vec<Signature>,
    pub excitation: Excitation,
}

macro_rules! register_mechanisms {
    ($($variant:ident = $name:tt in $module:ident,)+) => {
        $(mod $module;)+

        pub(crate) fn get_descriptor(mechanism: Mechanism) -> &'static Descriptor {
            match mechanism {
                $(Mechanism::$variant => &$module::DESCRIPTOR,)+
            }
        }
    };
}

runout_fleet::with_mechanism_list!(register_mechanisms);

pub fn get_alert_text(mechanism: Mechanism) -> AlertText {
    get_descriptor(mechanism).alert_text
}

pub fn get_excitation(mechanism: Mechanism) -> &'static Excitation {
    &get_descriptor(mechanism).excitation
}
