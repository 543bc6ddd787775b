//! Runs an archive through the pipeline with no output directory, for training and backtests.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use runout_fleet::{Event, Fleet, JournalAction, Result};
use runout_kafka::Positions;
use runout_model::Model;
use runout_monitor::FrameOutput;
use runout_storage::archive::Archive;
use timely::communication::allocator::{Allocator, Thread};
use timely::dataflow::InputHandleVec;
use timely::worker::Worker;

use crate::handle::JobHandle;
use crate::message::{Input, Output};
use crate::operators::{Epoch, Sampling, StreamExt, WorkerContext};
use crate::pipeline::build_pipeline;
use crate::sources::{ArchiveSource, ReadStatus, Source};

pub struct ArchiveAnalysis<'a> {
    pub archive: &'a Arc<Archive>,
    pub fleet: &'a Arc<Fleet>,
    pub model: Arc<Model>,
    pub events: &'a [Event],
    pub thread_count: usize,
    pub handle: &'a Arc<JobHandle>,
}

/// The pipeline on the calling thread.
pub(crate) struct LocalPipeline {
    inputs: InputHandleVec<Epoch, Input>,
    worker: Worker,
    context: Rc<WorkerContext>,
    outputs: Rc<RefCell<Vec<Output>>>,
}

impl LocalPipeline {
    pub fn new(fleet: &Arc<Fleet>, handle: &Arc<JobHandle>, model: Arc<Model>) -> Self {
        let context = Rc::new(WorkerContext::new(fleet.clone(), handle.clone(), Sampling::All, None, false));
        context.models.borrow_mut().add_model(model);
        let mut worker = Worker::new(Default::default(), Allocator::Thread(Thread::default()), None);
        let (mut inputs, outputs) = (InputHandleVec::new(), Rc::new(RefCell::new(Vec::new())));
        worker.dataflow(|scope| {
            let outputs = outputs.clone();
            build_pipeline(inputs.to_stream(scope), &context)
                .consume_batches(move |batch| outputs.borrow_mut().extend(batch));
        });
        Self { inputs, worker, context, outputs }
    }

    pub fn process_inputs(&mut self, inputs: &mut Vec<Input>) -> Vec<Output> {
        self.inputs.send_batch(inputs);
        inputs.clear();
        // A step runs each operator that has input, in the order of the pipeline.
        self.worker.step();
        self.worker.step_while(|| self.context.has_queued_messages.get());
        self.outputs.take()
    }
}

/// Passes every frame's output to `accumulate`, each asset's in order. Returns each thread's `T`.
pub fn analyze_archive<T: Default + Send>(
    analysis: &ArchiveAnalysis,
    accumulate: impl Fn(&mut T, FrameOutput) + Sync,
) -> Result<Vec<T>> {
    let ArchiveAnalysis { archive, fleet, model, events, thread_count, handle } = analysis;
    let analyze_shard = |thread_index: usize| {
        let mut pipeline = LocalPipeline::new(fleet, handle, model.clone());
        let mut source = ArchiveSource::new(archive, fleet, handle, (thread_index, *thread_count), &Positions::new());
        let to_input = |event: &Event| {
            Some(Input::submit_action(fleet.find_asset_id(&event.asset)?, JournalAction::Event(event.clone())))
        };
        let (mut inputs, mut result): (Vec<_>, _) = (events.iter().filter_map(to_input).collect(), T::default());
        while source.read_inputs(Duration::ZERO, &mut inputs)? != ReadStatus::Exhausted {
            for output in pipeline.process_inputs(&mut inputs) {
                match output {
                    Output::Frame(frame) => accumulate(&mut result, *frame),
                    Output::Reject(_) => _ = handle.metrics.rejects.inc(),
                    _ => {}
                }
            }
        }
        Ok(result)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..*thread_count).map(|index| scope.spawn(move || analyze_shard(index))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
