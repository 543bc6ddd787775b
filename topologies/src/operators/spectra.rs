//! The `spectra` operator: frames in, physical features out. It keeps no state.

use std::rc::Rc;

use runout_physics::{FrameFeatures, extract_features};
use runout_signal::Frame;

use super::context::WorkerContext;
use super::frames::{Control, FrameMessage};
use super::operator::{Operator, catch_panic};

pub struct SpectrumOperator(Rc<WorkerContext>);

impl Operator for SpectrumOperator {
    const NAME: &str = "spectra";
    type Input = FrameMessage<Frame>;
    type Output = FrameMessage<(Frame, FrameFeatures)>;

    fn new(context: Rc<WorkerContext>) -> Self {
        Self(context)
    }

    fn process_message(&mut self, message: Self::Input, outputs: &mut Vec<Self::Output>) {
        outputs.push(match message {
            FrameMessage::Frame(id, frame) => {
                let (machine, transforms) = (&self.0.fleet.get_asset(id).machine, &mut self.0.transforms.borrow_mut());
                match catch_panic(|| extract_features(transforms, machine, self.0.get_signatures(id), &frame)) {
                    Ok(features) => FrameMessage::Frame(id, (frame, features)),
                    Err(cause) => {
                        FrameMessage::Control(id, Control::Failure { operator: Self::NAME, time: frame.time, cause })
                    }
                }
            }
            FrameMessage::Control(id, control) => FrameMessage::Control(id, control),
            FrameMessage::Output(output) => FrameMessage::Output(output),
        });
    }
}
