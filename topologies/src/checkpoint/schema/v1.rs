//! The types of format 1 whose shape differs from format 2, and their migration. Their field names are stored.

use std::collections::{BTreeMap, VecDeque};

use runout_fleet::{
    Event, HealthRow, JournalAction, JournalEntry, MachineState, Name, RecordSortKey, SensorKind, Time,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::state::stored_structs;
use crate::checkpoint::schema as v2;

pub const FORMAT: u32 = 1;

pub(super) fn get_format() -> u32 {
    FORMAT
}

stored_structs! {
    Manifest {
        number: u64,
        output: String,
        writer: String,
        replayed: Option<v2::ReplayState>,
        positions: BTreeMap<Name, i64>,
        fleet: Option<v2::Blob>,
        states: Option<v2::Blob>,
        board: Option<v2::Blob>,
        revision: u64,
        staged: BTreeMap<String, Vec<v2::Blob>>,
        publishing: BTreeMap<String, Vec<v2::Blob>>,
        mailing: Option<v2::AlertTopicState>,
        first_model: Name,
        requested_model: Name,
        requested_built_in: bool,
        served_models: Vec<Name>,
    }
    /// `intake` is an encoded [`AssetFramer`], and `monitor` an encoded [`Monitor`].
    AssetEnvelope { asset: Name, fingerprint: u64, sensors: Vec<(Name, SensorKind)>, intake: ByteBuf, monitor: ByteBuf }
    AssetFramer {
        queue: v2::ReorderQueue,
        framer: FrameCutter,
        remembered: Vec<VecDeque<(Time, u64)>>,
        high_water: Option<(Time, u16)>,
        entries: u64,
        pause: f64,
        silent: bool,
        guide: VecDeque<JournalEntry>,
        parked: BTreeMap<RecordSortKey, Option<v2::QueuedRecord>>,
        repeat_until: Option<Time>,
        deferred: Vec<JournalAction>,
        events: Vec<Event>,
        model: Option<Name>,
    }
    FrameCutter {
        lanes: Vec<v2::ChannelBuffer>,
        speeds: VecDeque<(Time, f64)>,
        measured_rpm: Option<f64>,
        open_readings: Option<(Time, usize)>,
        last_frame: Option<Time>,
        frames: u64,
    }
    Monitor {
        witnesses: Vec<SensorState>,
        readings: v2::ReadingBaselines,
        episodes: v2::Episodes,
        life: LifeState,
        pulse: v2::SensorLiveness,
        first_frame: Option<Time>,
        state: Option<MachineState>,
        last: Option<HealthRow>,
        pending: Vec<Event>,
        lives_hours: Vec<f32>,
        slips: Vec<(f32, u32)>,
        support: Option<v2::Support>,
        misfit: f32,
        reported: Option<(Time, bool)>,
        reconfigured: bool,
    }
    SensorState {
        pulse: v2::SensorLiveness,
        baselines: v2::SensorBaselines,
        evidence: Vec<Option<v2::Evidence>>,
        broadband: Option<v2::Evidence>,
        velocity_mm_s: Option<f32>,
        louder: u32,
        pictured: Option<Time>,
    }
    LifeState {
        last: Option<(Time, bool)>,
        age_hours: f64,
        used: f64,
        /// The reference speed and load.
        reference: (Option<f64>, Option<f64>),
        wear: f64,
        recent: [f64; 3],
        paris: v2::ParisFilter,
        track: Option<(u64, Option<v2::LifeTrack>)>,
    }
}

impl Manifest {
    pub fn migrate(self) -> v2::Manifest {
        let to_position = |(name, offset)| (name, v2::Position { offset: Some(offset), ..Default::default() });
        v2::Manifest {
            number: self.number,
            output_id: self.output,
            writer_id: self.writer,
            replay: self.replayed,
            positions: self.positions.into_iter().map(to_position).collect(),
            subscribed_topics: Vec::new(),
            fleet: self.fleet,
            states: self.states,
            status: self.board,
            view_revision: self.revision,
            staged: self.staged,
            publishing: self.publishing,
            alert_topic: self.mailing,
            first_model: self.first_model,
            requested_model: self.requested_model,
            is_built_in_requested: self.requested_built_in,
            served_models: self.served_models,
        }
    }
}

impl AssetEnvelope {
    pub fn migrate(self) -> Result<(Name, v2::AssetState), rmp_serde::decode::Error> {
        let state = v2::AssetState {
            machine_fingerprint: self.fingerprint,
            sensors: self.sensors,
            framer: rmp_serde::from_slice::<AssetFramer>(&self.intake)?.migrate(),
            monitor: rmp_serde::from_slice::<Monitor>(&self.monitor)?.migrate(),
            quarantines: BTreeMap::new(),
        };
        Ok((self.asset, state))
    }
}

fn create_timeline(newest: Option<Time>) -> v2::Timeline {
    v2::Timeline { newest: newest.map(|time| (time, time)), gaps: Vec::new() }
}

impl AssetFramer {
    fn migrate(self) -> v2::AssetFramer {
        let FrameCutter { lanes, speeds, measured_rpm, open_readings, last_frame, frames } = self.framer;
        let timeline = create_timeline(last_frame);
        v2::AssetFramer {
            queue: self.queue,
            cutter: v2::FrameCutter {
                channels: lanes,
                speeds,
                measured_rpm,
                open_readings,
                timeline,
                frame_count: frames,
            },
            timelines: self
                .remembered
                .iter()
                .map(|records| create_timeline(records.back().map(|(time, _)| *time)))
                .collect(),
            recent_records: self.remembered,
            last_in_order: self.high_water,
            journal_length: self.entries,
            max_interval_seconds: self.pause,
            max_arrival_pause_seconds: 0.0,
            is_silent: self.silent,
            pending_entries: self.guide,
            deferred_records: self.parked,
            repeat_until: self.repeat_until,
            deferred_actions: self.deferred,
            events: self.events,
            model: self.model,
        }
    }
}

impl Monitor {
    fn migrate(self) -> v2::Monitor {
        let split_sensor = |SensorState { pulse, baselines, evidence, broadband, velocity_mm_s, louder, pictured }| {
            let state = v2::SensorState { liveness: pulse, baselines, high_level_frame_count: louder };
            (
                state,
                v2::SensorEvidence { by_signature: evidence, broadband, undescribed_bearing: None, velocity_mm_s },
                pictured,
            )
        };
        let (sensors, evidence, snapshot_times): (Vec<_>, Vec<_>, Vec<_>) =
            self.witnesses.into_iter().map(split_sensor).collect();
        let LifeState { last, age_hours, used, reference: (reference_hz, reference_load), wear, recent, paris, track } =
            self.life;
        let life = v2::LifeState {
            last_frame: last,
            age_hours,
            usage_hours: used,
            reference_hz,
            wear_rate: wear,
            recent_hours: recent,
            paris,
            track,
        };
        let slips = self.slips.into_iter().map(|(mean, frame_count)| v2::SlipEstimate { mean, frame_count }).collect();
        v2::Monitor {
            schedule: v2::CommandSchedule {
                pending_events: self.pending,
                is_reconfigured: self.reconfigured,
                newest_frame_time: self.pulse.last_time.or(self.last.as_ref().map(|row| row.time)),
                last_interval_seconds: self.pulse.max_interval_seconds,
            },
            baseline: v2::BaselineStage {
                sensors,
                readings: self.readings,
                liveness: self.pulse,
                first_frame_time: self.first_frame,
                run_state: self.state,
                reference_load,
                last_report: self.reported,
            },
            encoder: v2::EncoderStage { slips, support: self.support, bearings: Vec::new() },
            residuals: v2::ResidualStage { sensors: evidence, mean_misfit: self.misfit },
            rul: v2::RulStage {
                life,
                lives_hours: self.lives_hours,
                last_health_index: self.last.as_ref().map(|row| row.health_index),
            },
            episodes: v2::EpisodeStage { episodes: self.episodes, last_health: self.last },
            rows: v2::RowStage { snapshot_times },
        }
    }
}
