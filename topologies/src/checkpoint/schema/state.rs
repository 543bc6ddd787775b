//! Format 2 of the assets' states, which is MessagePack with field names. An `alias` is a field's name in format 1.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use runout_fleet::{
    Alert, AssetStatus, Event, HealthRow, JournalAction, JournalEntry, MachineState, Mechanism, Name, RecordSortKey,
    SensorKind, Time,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Declares structs whose fields are all public and stored.
macro_rules! stored_structs {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident $(= $alias:literal)?: $type:ty),+ $(,)? })+) => {
        $($(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub struct $name { $($(#[$attribute])* $(#[serde(alias = $alias)])? pub $field: $type),+ })+
    };
}
pub(super) use stored_structs;

#[derive(Default, Serialize, Deserialize)]
pub struct FleetStatus<'a> {
    pub statuses: Cow<'a, BTreeMap<Name, AssetStatus>>,
    /// JSON values, by view and key.
    pub views: Cow<'a, BTreeMap<Name, BTreeMap<String, String>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    Reading(f64),
    Block(Block),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SensorFault {
    #[serde(alias = "a flat line")]
    Flat,
    #[serde(alias = "dropouts")]
    Dropouts,
    #[serde(alias = "clipping")]
    Clipping,
    #[serde(alias = "a drifting bias")]
    Bias,
    #[serde(alias = "almost no signal while the machine runs")]
    Weak,
    #[serde(alias = "no usable pulses while the machine runs")]
    NoPulses,
    #[serde(alias = "a speed of zero while the machine runs")]
    ZeroSpeed,
    #[serde(alias = "impossible readings")]
    ImplausibleReading,
    #[serde(alias = "nothing")]
    Silent,
    AnalysisFailure,
}

stored_structs! {
    /// One asset's encoded [`AssetState`], and what a start needs without decoding it.
    AssetEnvelope { asset: Name, model: Option<Name>, state: ByteBuf }

    /// Nothing in it depends on the workers or on other assets. Lists by sensor are in the order of `sensors`.
    AssetState {
        machine_fingerprint: u64,
        sensors: Vec<(Name, SensorKind)>,
        framer: AssetFramer,
        monitor: Monitor,
        /// By operator: the event time at which it processes the asset's frames again.
        quarantines: BTreeMap<Name, Time>,
    }

    Monitor {
        schedule: CommandSchedule,
        baseline: BaselineStage,
        encoder: EncoderStage,
        residuals: ResidualStage,
        rul: RulStage,
        episodes: EpisodeStage,
        rows: RowStage,
    }
}

// Framing.
stored_structs! {
    AssetFramer {
        queue: ReorderQueue,
        cutter: FrameCutter,
        recent_records: Vec<VecDeque<(Time, u64)>>,
        timelines: Vec<Timeline>,
        last_in_order: Option<(Time, u16)>,
        journal_length: u64,
        max_interval_seconds: f64,
        max_arrival_pause_seconds: f64,
        is_silent: bool,
        pending_entries: VecDeque<JournalEntry>,
        deferred_records: BTreeMap<RecordSortKey, Option<QueuedRecord>>,
        repeat_until: Option<Time>,
        deferred_actions: Vec<JournalAction>,
        events: Vec<Event>,
        model: Option<Name>,
    }
    Timeline { newest: Option<(Time, Time)>, gaps: Vec<(Time, Time)> }
    ReorderQueue { records = "held": VecDeque<QueuedRecord>, channels: Vec<ChannelProgress> }
    ChannelProgress {
        received_until = "heard": Option<Time>,
        released_until = "released": Option<Time>,
        is_bursty = "bursts": bool,
        is_absent = "absent": bool,
    }
    QueuedRecord { record: Record, digest: u64 }
    Record { sensor: u16, time: Time, body: Body, origin: Origin }
    Origin { source: Name, position: i64 }
    Block { rate_hz: f64, rpm: Option<f64>, #[serde(with = "runout_fleet::packed")] samples: Vec<f32> }
    FrameCutter {
        channels: Vec<ChannelBuffer>,
        speeds: VecDeque<(Time, f64)>,
        measured_rpm: Option<f64>,
        open_readings: Option<(Time, usize)>,
        timeline: Timeline,
        frame_count: u64,
    }
    ChannelBuffer {
        segments = "runs": VecDeque<Segment>,
        burst_length = "usual_burst": Option<usize>,
        reading: Option<Reading>,
    }
    Segment {
        start: Time,
        end: Time,
        rate_hz: f64,
        #[serde(with = "runout_fleet::packed")]
        samples: Vec<f32>,
        total_sample_count = "total": usize,
        is_single_block = "whole": bool,
        is_complete = "ended": bool,
    }
    Reading { time: Time, value: f64, is_new = "fresh": bool }
}

// Diagnosis.
stored_structs! {
    CommandSchedule {
        pending_events: Vec<Event>,
        is_reconfigured: bool,
        newest_frame_time: Option<Time>,
        last_interval_seconds: f64,
    }
    BaselineStage {
        sensors: Vec<SensorState>,
        readings: ReadingBaselines,
        liveness: SensorLiveness,
        first_frame_time: Option<Time>,
        run_state: Option<MachineState>,
        reference_load: Option<f64>,
        last_report: Option<(Time, bool)>,
    }
    SensorState { liveness: SensorLiveness, baselines: SensorBaselines, high_level_frame_count: u32 }
    SensorLiveness { last_time = "last": Option<Time>, max_interval_seconds = "pause": f64 }
    SensorBaselines { levels: Baseline, components: BTreeMap<Name, Baseline> }
    Baseline {
        start_time = "start": Option<Time>,
        ready_time = "ready": Option<Time>,
        regimes: Vec<Regime>,
        pooled_deviation = "pooled": Vec<f32>,
    }
    Regime {
        point: OperatingPoint,
        statistics = "usual": RobustStatistics,
        closed_time = "closed": Option<Time>,
        run_in_sums = "recent": (Vec<f32>, u32),
    }
    OperatingPoint { hz: Option<f32>, settings: Vec<(f32, f32)> }
    RobustStatistics {
        center = "centre": Vec<f32>,
        deviation = "spread": Vec<f32>,
        frame_count = "frames": u32,
        initial_values = "kept": Vec<f32>,
    }
    ReadingBaselines {
        indicators: Baseline,
        temperatures = "heat": Vec<TemperatureBaseline>,
        largest_settings: Vec<f32>,
    }
    TemperatureBaseline {
        baseline: Baseline,
        warm_up = "warming": Option<(Time, f32)>,
        is_settled = "settled": bool,
        seasonal_offset = "season": (f32, Time),
    }
    EncoderStage { slips: Vec<SlipEstimate>, support: Option<Support>, bearings: Vec<BearingInference> }
    BearingInference {
        tracker: Tracker,
        capture_count: u64,
        commissioning_end: Option<Time>,
        inference_time: Option<Time>,
        shaft_hz: f64,
        described: Vec<Finding>,
        undescribed: Option<Finding>,
        new_line: Option<Finding>,
    }
    /// Levels are 8 channels of 2,048 cells, each the byte round(24 ln(1 + ratio)).
    Tracker { accumulator: Accumulator, baseline: Option<ByteBuf>, offset: i32 }
    Accumulator { levels: ByteBuf, capture_count: u32, revolutions: f32 }
    Finding { score: f32, hz: f32, amplitude: f32 }
    SlipEstimate { mean: f32, frame_count: u32 }
    Support { natural_hz: f32, damping: f32 }
    ResidualStage { sensors: Vec<SensorEvidence>, mean_misfit: f32 }
    SensorEvidence {
        by_signature: Vec<Option<Evidence>>,
        broadband: Option<Evidence>,
        undescribed_bearing: Option<Evidence>,
        velocity_mm_s: Option<f32>,
    }
    Evidence {
        score: f32,
        hz: Option<f32>,
        amplitude: Option<f32>,
        rise: Option<f32>,
        is_single_line = "lone": bool,
        #[serde(default)]
        is_inferred: bool,
        encoder_outputs = "encoded": Option<[f32; 3]>,
    }
}

// Prognosis, alerting and rows.
stored_structs! {
    RulStage { life: LifeState, lives_hours: Vec<f32>, last_health_index: Option<f32> }
    LifeState {
        last_frame: Option<(Time, bool)>,
        age_hours: f64,
        usage_hours: f64,
        reference_hz: Option<f64>,
        wear_rate: f64,
        recent_hours: [f64; 3],
        paris: ParisFilter,
        track: Option<(u64, Option<LifeTrack>)>,
    }
    ParisFilter {
        used: Option<f64>,
        onset: Option<f64>,
        recent: [f64; 2],
        level: f64,
        peak: f64,
        start: f64,
        exposure: [f64; 5],
    }
    LifeTrack { age_hours = "age": f32, means: [Vec<f32>; 7], weights: [Vec<f32>; 7] }
    EpisodeStage { episodes: Episodes, last_health: Option<HealthRow> }
    Episodes {
        streaks: Vec<Streak>,
        open: Vec<Episode>,
        raised_count = "raised": u64,
        shelved: Vec<(Option<Name>, Time)>,
        dismissed: Vec<(Name, Mechanism, f32)>,
    }
    Streak { component: Name, mechanism: Mechanism, since: Time, hit_count = "hits": u32, miss_count = "misses": u32 }
    Episode {
        alert: Alert,
        mechanisms: Vec<Mechanism>,
        sensor_fault = "trouble": Option<SensorFault>,
        quiet: (Time, u32),
        worse_frame_count = "worse": u32,
        mean_score = "level": f32,
        is_serviced = "serviced": bool,
        peak_score = "score": f32,
    }
    RowStage { snapshot_times: Vec<Option<Time>> }
}
