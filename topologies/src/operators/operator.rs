//! The operator trait, and its adapter to timely.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator as _;

use super::context::WorkerContext;

/// Timely's timestamp. Event time is kept per asset, so no asset waits for another.
pub type Epoch = u64;
pub type EpochStream<'scope, T> = StreamVec<'scope, Epoch, T>;

pub trait Operator: 'static {
    const NAME: &str;
    type Input: Clone + 'static;
    type Output: Clone + 'static;

    fn new(context: Rc<WorkerContext>) -> Self;

    fn process_message(&mut self, message: Self::Input, outputs: &mut Vec<Self::Output>);

    /// Continues with messages that it has queued. Returns whether any remain.
    fn process_queued(&mut self, _outputs: &mut Vec<Self::Output>) -> bool {
        false
    }
}

pub trait StreamExt<'scope, T> {
    fn apply_operator<O: Operator<Input = T>>(self, context: &Rc<WorkerContext>) -> EpochStream<'scope, O::Output>;

    /// Passes each batch to `consume`. The returned stream is empty, and can be probed.
    fn consume_batches(self, consume: impl FnMut(Vec<T>) + 'static) -> EpochStream<'scope, ()>;
}

impl<'scope, T: Clone + 'static> StreamExt<'scope, T> for EpochStream<'scope, T> {
    fn apply_operator<O: Operator<Input = T>>(self, context: &Rc<WorkerContext>) -> EpochStream<'scope, O::Output> {
        let (scope, mut operator) = (self.scope(), O::new(context.clone()));
        self.unary(Pipeline, O::NAME, move |_, info| {
            // Workers advance in lockstep, so all messages in flight belong to one epoch.
            let (activator, mut capability, mut outputs) = (scope.activator_for(info.address), None, Vec::new());
            move |input, output| {
                input.for_each(|epoch, messages| {
                    capability = capability.take().or_else(|| epoch.retain_least(0));
                    messages.drain(..).for_each(|message| operator.process_message(message, &mut outputs));
                });
                let Some(held) = &capability else { return };
                let has_queued = operator.process_queued(&mut outputs);
                output.session(held).give_container(&mut outputs);
                outputs.clear();
                if has_queued { activator.activate() } else { capability = None }
            }
        })
    }

    fn consume_batches(self, mut consume: impl FnMut(Vec<T>) + 'static) -> EpochStream<'scope, ()> {
        self.unary::<CapacityContainerBuilder<Vec<()>>, _, _, _>(Pipeline, "sink", |_, _| {
            move |input, _| input.for_each(|_, batch: &mut Vec<T>| consume(std::mem::take(batch)))
        })
    }
}

pub fn format_panic(payload: Box<dyn Any + Send>) -> String {
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    message.unwrap_or("no message").to_owned()
}

/// Returns the message of a panic in `work`. The caller must quarantine the state that `work` was changing.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(format_panic)
}
