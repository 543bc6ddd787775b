//! Converts between the in-memory types and the stored ones, so that neither constrains the other.
//!
//! Every conversion names every field, so a field that is added to either side does not compile until it is mapped.

use std::collections::{BTreeMap, VecDeque};

use runout_fleet::{
    Alert, Event, HealthRow, JournalAction, JournalEntry, MachineState, Mechanism, Name, SensorKind, Time,
};
use runout_signal::framing::SampleBuffer;

use serde_bytes::ByteBuf;

use super::schema;

pub trait Convert<T> {
    fn convert(self) -> T;
}

macro_rules! convert_unchanged {
    ($($type:ty),+) => { $(impl Convert<$type> for $type { fn convert(self) -> Self { self } })+ };
}

/// Each line maps an in-memory struct to a stored one. `transient` fields are not stored, and start at their default.
macro_rules! convert_structs {
    ($($($path:ident)::+ => $stored:ident { $($field:ident),+ } $(transient { $($transient:ident),+ })?;)+) => {
        $(impl Convert<schema::$stored> for $($path)::+ {
            fn convert(self) -> schema::$stored {
                let Self { $($field,)+ $($($transient: _,)+)? } = self;
                schema::$stored { $($field: $field.convert()),+ }
            }
        }

        impl Convert<$($path)::+> for schema::$stored {
            fn convert(self) -> $($path)::+ {
                let Self { $($field),+ } = self;
                $($path)::+ { $($field: $field.convert(),)+ $($($transient: Default::default(),)+)? }
            }
        })+
    };
}

/// Maps the variants of two enums in both directions.
macro_rules! convert_enum {
    ($first:ty, $second:ty, $variants:tt) => {
        convert_enum!($first => $second, $variants);
        convert_enum!($second => $first, $variants);
    };
    ($from:ty => $to:ty, { $($variant:ident $(($value:ident))?),+ }) => {
        impl Convert<$to> for $from {
            fn convert(self) -> $to {
                match self { $(Self::$variant $(($value))? => <$to>::$variant $(($value.convert()))?),+ }
            }
        }
    };
}

convert_unchanged!(bool, u16, u32, u64, usize, i32, i64, f32, f64, Name, Time, Mechanism, MachineState, SensorKind);
convert_unchanged!(Alert, Event, HealthRow, JournalAction, JournalEntry, (Name, Mechanism, f32));
convert_enum!(runout_fleet::Body, schema::Body, { Reading(value), Block(block) });
convert_enum!(runout_diagnosis::SensorFault, schema::SensorFault, {
    Flat, Dropouts, Clipping, Bias, Weak, NoPulses, ZeroSpeed, ImplausibleReading, Silent, AnalysisFailure
});

convert_structs! {
    runout_kafka::Position => Position { offset, leader_epoch, log_id };
    super::asset_state::AssetState => AssetState { machine_fingerprint, sensors, framer, monitor, quarantines };
    runout_monitor::Monitor => Monitor { schedule, baseline, encoder, residuals, rul, episodes, rows };
    runout_signal::framing::AssetFramer => AssetFramer {
        queue, cutter, recent_records, timelines, last_in_order, journal_length, max_interval_seconds,
        max_arrival_pause_seconds, is_silent, pending_entries, deferred_records, repeat_until, deferred_actions, events,
        model
    } transient { has_waveforms, last_arrival_seconds };
    runout_signal::framing::Timeline => Timeline { newest, gaps };
    runout_signal::framing::ReorderQueue => ReorderQueue { records, channels } transient { byte_size, partitioning };
    runout_signal::framing::ChannelProgress => ChannelProgress { received_until, released_until, is_bursty, is_absent };
    runout_signal::framing::QueuedRecord => QueuedRecord { record, digest } transient { arrival_seconds };
    runout_fleet::Record => Record { sensor, time, body, origin } transient { asset };
    runout_fleet::Origin => Origin { source, position };
    runout_fleet::Block => Block { rate_hz, rpm, samples };
    runout_signal::framing::FrameCutter => FrameCutter {
        channels, speeds, measured_rpm, open_readings, timeline, frame_count
    };
    runout_signal::framing::ChannelBuffer => ChannelBuffer { segments, burst_length, reading };
    runout_signal::framing::Segment => Segment {
        start, end, rate_hz, samples, total_sample_count, is_single_block, is_complete
    };
    runout_signal::Reading => Reading { time, value, is_new };
    runout_monitor::CommandSchedule => CommandSchedule {
        pending_events, is_reconfigured, newest_frame_time, last_interval_seconds
    } transient { event_awaiting_reset };
    runout_diagnosis::BaselineStage => BaselineStage {
        sensors, readings, liveness, first_frame_time, run_state, reference_load, last_report
    };
    runout_diagnosis::SensorState => SensorState { liveness, baselines, high_level_frame_count };
    runout_diagnosis::SensorLiveness => SensorLiveness { last_time, max_interval_seconds };
    runout_diagnosis::SensorBaselines => SensorBaselines { levels, components };
    runout_diagnosis::Baseline => Baseline { start_time, ready_time, regimes, pooled_deviation };
    runout_diagnosis::Regime => Regime { point, statistics, closed_time, run_in_sums };
    runout_diagnosis::OperatingPoint => OperatingPoint { hz, settings };
    runout_diagnosis::RobustStatistics => RobustStatistics { center, deviation, frame_count, initial_values };
    runout_diagnosis::ReadingBaselines => ReadingBaselines { indicators, temperatures, largest_settings };
    runout_diagnosis::TemperatureBaseline => TemperatureBaseline { baseline, warm_up, is_settled, seasonal_offset };
    runout_diagnosis::EncoderStage => EncoderStage { slips, support, bearings };
    runout_diagnosis::BearingInference => BearingInference {
        tracker, capture_count, commissioning_end, inference_time, shaft_hz, described, undescribed, new_line
    };
    runout_factors::Tracker => Tracker { accumulator, baseline, offset };
    runout_factors::Accumulator => Accumulator { levels, capture_count, revolutions };
    runout_diagnosis::Finding => Finding { score, hz, amplitude };
    runout_diagnosis::SlipEstimate => SlipEstimate { mean, frame_count };
    runout_physics::dynamics::Support => Support { natural_hz, damping };
    runout_diagnosis::ResidualStage => ResidualStage { sensors, mean_misfit };
    runout_diagnosis::SensorEvidence => SensorEvidence {
        by_signature, broadband, undescribed_bearing, velocity_mm_s
    } transient { is_current };
    runout_diagnosis::Evidence => Evidence {
        score, hz, amplitude, rise, is_single_line, is_inferred, encoder_outputs
    };
    runout_monitor::RulStage => RulStage { life, lives_hours, last_health_index } transient { input_names };
    runout_prognosis::LifeState => LifeState {
        last_frame, age_hours, usage_hours, reference_hz, wear_rate, recent_hours, paris, track
    };
    runout_prognosis::ParisFilter => ParisFilter { used, onset, recent, level, peak, start, exposure };
    runout_model::life::LifeTrack => LifeTrack { age_hours, means, weights };
    runout_monitor::EpisodeStage => EpisodeStage { episodes, last_health };
    runout_alerting::Episodes => Episodes { streaks, open, raised_count, shelved, dismissed };
    runout_alerting::Streak => Streak { component, mechanism, since, hit_count, miss_count };
    runout_alerting::Episode => Episode {
        alert, mechanisms, sensor_fault, quiet, worse_frame_count, mean_score, is_serviced, peak_score
    };
    runout_monitor::RowStage => RowStage { snapshot_times } transient { event_alerts };
}

impl Convert<ByteBuf> for Vec<u8> {
    fn convert(self) -> ByteBuf {
        self.into()
    }
}

impl Convert<Vec<u8>> for ByteBuf {
    fn convert(self) -> Vec<u8> {
        self.into_vec()
    }
}

impl Convert<Vec<f32>> for SampleBuffer {
    fn convert(self) -> Vec<f32> {
        self.into()
    }
}

impl Convert<SampleBuffer> for Vec<f32> {
    fn convert(self) -> SampleBuffer {
        self.into()
    }
}

impl<T: Convert<U>, U> Convert<Option<U>> for Option<T> {
    fn convert(self) -> Option<U> {
        self.map(T::convert)
    }
}

impl<T: Convert<U>, U> Convert<Vec<U>> for Vec<T> {
    fn convert(self) -> Vec<U> {
        self.into_iter().map(T::convert).collect()
    }
}

impl<T: Convert<U>, U> Convert<VecDeque<U>> for VecDeque<T> {
    fn convert(self) -> VecDeque<U> {
        self.into_iter().map(T::convert).collect()
    }
}

impl<T: Convert<U>, U, const N: usize> Convert<[U; N]> for [T; N] {
    fn convert(self) -> [U; N] {
        self.map(T::convert)
    }
}

impl<K: Ord, T: Convert<U>, U> Convert<BTreeMap<K, U>> for BTreeMap<K, T> {
    fn convert(self) -> BTreeMap<K, U> {
        self.into_iter().map(|(key, value)| (key, value.convert())).collect()
    }
}

impl<A: Convert<C>, B: Convert<D>, C, D> Convert<(C, D)> for (A, B) {
    fn convert(self) -> (C, D) {
        (self.0.convert(), self.1.convert())
    }
}
