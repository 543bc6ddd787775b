//! The dataflow. Records are exchanged once, by asset, and stay on that worker until they are rows.

use std::rc::Rc;

use runout_diagnosis::{EncoderStage, ResidualStage};
use runout_monitor::{EpisodeStage, RowStage, RulStage};
use timely::dataflow::operators::Exchange;
use timely::dataflow::operators::vec::Map;

use crate::message::{Input, Output};
use crate::operators::{
    BaselineOperator, EpochStream, FrameOperator, SpectrumOperator, StageMessage, StageOperator, StreamExt,
    WorkerContext,
};

pub fn build_pipeline<'scope>(
    inputs: EpochStream<'scope, Input>,
    context: &Rc<WorkerContext>,
) -> EpochStream<'scope, Output> {
    inputs
        .exchange(Input::get_routing_key)
        .apply_operator::<FrameOperator>(context)
        .apply_operator::<SpectrumOperator>(context)
        .apply_operator::<BaselineOperator>(context)
        .apply_operator::<StageOperator<EncoderStage>>(context)
        .apply_operator::<StageOperator<ResidualStage>>(context)
        .apply_operator::<StageOperator<RulStage>>(context)
        .apply_operator::<StageOperator<EpisodeStage>>(context)
        .apply_operator::<StageOperator<RowStage>>(context)
        .flat_map(StageMessage::into_output)
        .exchange(|_| 0)
}
