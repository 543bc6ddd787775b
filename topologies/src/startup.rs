//! Derives from an output's checkpoint what a run begins with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use runout_fleet::{JournalAction, JournalEntry, Name, Result, Time};
use runout_kafka::{Position, TopicKind, TopicPosition, ensure_topic, fetch_start_positions};
use runout_model::Model;

use crate::checkpoint::backup::write_backup;
use crate::checkpoint::convert::Convert;
use crate::checkpoint::journal::read_journal_files;
use crate::checkpoint::models::{load_model, save_model};
use crate::checkpoint::schema::{AlertTopicState, AssetEnvelope, Manifest};
use crate::checkpoint::{CheckpointWriter, OutputReader};
use crate::handle::JobHandle;
use crate::job::{Job, JobInput, StreamOptions};
use crate::message::{AssetRequest, Input};
use crate::sinks::{AlertSender, AlertSink};
use crate::takeover::take_over_output;

/// A stored state's pending journal entries may name this many of the last versions.
const RECENT_MODEL_COUNT: usize = 4;

pub struct StartState {
    pub writer: CheckpointWriter,
    pub states: Vec<AssetEnvelope>,
    /// They precede every record.
    pub inputs: Vec<Input>,
    /// The first is the one that the output began with.
    pub models: Vec<Arc<Model>>,
    pub alerts: Option<(AlertSender, AlertSink)>,
    pub old_journal_keys: Vec<String>,
}

fn ensure_topics(options: &StreamOptions) -> Result<()> {
    let topics = [
        (&options.alerts_topic, TopicKind::Alerts),
        (&options.views_topic, TopicKind::Views),
        (&options.heartbeats_topic, TopicKind::Heartbeats),
        (&options.events_topic, TopicKind::Input),
    ];
    topics.into_iter().try_for_each(|(topic, kind)| ensure_topic(&options.settings, topic, kind))
}

/// A replay or a shadow run stores no such state, so going live after one announces the open episodes.
fn prepare_alert_topic(options: &StreamOptions, stored: Option<AlertTopicState>) -> Result<AlertTopicState> {
    let stored = stored.unwrap_or_default();
    if stored.topic == options.alerts_topic {
        return Ok(stored);
    }
    let TopicPosition { offsets, log_id } = TopicPosition::fetch_end(&options.settings, &options.alerts_topic)?;
    Ok(AlertTopicState {
        topic: options.alerts_topic.clone(),
        offsets,
        log_id,
        announce: true,
        ahead: BTreeMap::new(),
        unsent: stored.unsent,
    })
}

/// Stores where each newly subscribed partition starts, so that a later run detects a loss before its first message.
fn add_start_positions(options: &StreamOptions, manifest: &mut Manifest) -> Result<()> {
    let previous =
        options.create_subscription(std::mem::replace(&mut manifest.subscribed_topics, options.list_input_topics()))?;
    for (name, position) in
        fetch_start_positions(&options.settings, &options.create_subscription(options.list_input_topics())?)?
    {
        if Position::parse_key(&name).is_some_and(|(topic, _)| !previous.matches(topic)) {
            manifest.positions.entry(name).or_insert(position.convert());
        }
    }
    Ok(())
}

/// Commits this run's fleet file, topics and model.
fn commit_configuration(job: &Job, writer: &mut CheckpointWriter) -> Result<()> {
    let mut next = writer.manifest.create_next();
    next.fleet = Some(writer.stage_blob("fleet.toml", job.fleet.text.clone().into())?);
    next.alert_topic = job
        .get_publishing_options()
        .map(|options| prepare_alert_topic(options, next.alert_topic.take()))
        .transpose()?;
    job.get_stream_options().map(|options| add_start_positions(options, &mut next)).transpose()?;
    // With no model option an output keeps its own, and follows a new built-in one if it had the previous.
    let requested = job.model.clone().or_else(|| next.is_built_in_requested.then(Model::built_in));
    if let Some(model) = requested.filter(|model| model.card.version != next.requested_model) {
        save_model(&writer.store, &model)?;
        (next.requested_model, next.is_built_in_requested) = (model.card.version.clone(), job.model.is_none());
        next.served_models.push(model.card.version.clone());
    }
    writer.commit(next)?;
    write_backup(&writer.store, &writer.manifest)
}

pub fn prepare_run(job: &Job, handle: &Arc<JobHandle>) -> Result<StartState> {
    let repeated_output = match &job.input {
        JobInput::Archive { journal_location: Some(location), .. } => Some(OutputReader::open(location)?),
        _ => None,
    };
    let first_model = repeated_output
        .as_ref()
        .map(|output| load_model(&output.store, &output.read_manifest()?.first_model).map(Arc::new));
    let first_model = first_model.transpose()?.or(job.model.clone()).unwrap_or_else(Model::built_in);
    job.get_publishing_options().map(ensure_topics).transpose()?;
    let (mut writer, states, mut status) = take_over_output(job, &first_model)?;
    commit_configuration(job, &mut writer)?;
    let statuses =
        job.fleet.assets.iter().map(|asset| {
            (asset.name.clone(), status.statuses.remove(&asset.name).unwrap_or_default().with_asset(asset))
        });
    status.statuses = statuses.collect();
    *handle.write_status() = status;

    let (store, manifest) = (&writer.store, &writer.manifest);
    let alert_topic = job.get_publishing_options().zip(manifest.alert_topic.clone());
    let alerts =
        alert_topic.map(|(options, state)| AlertSender::open(options, store, manifest, state, handle)).transpose()?;
    // The journal is complete only now that earlier senders are fenced.
    let (old_journal_keys, mut journal) = read_journal_files(store)?;
    if let Some(output) = &repeated_output {
        journal.extend(output.read_rows::<JournalEntry>(None)?);
    }

    let journal_versions = journal
        .iter()
        .filter_map(|entry| if let JournalAction::Model(version) = &entry.what { Some(version) } else { None });
    let state_versions = states.iter().filter_map(|envelope| envelope.model.as_ref());
    let versions: BTreeSet<_> = journal_versions
        .chain(state_versions)
        .chain(manifest.served_models.iter().rev().take(RECENT_MODEL_COUNT))
        .collect();
    let mut models = vec![Arc::new(load_model(store, &manifest.first_model)?)];
    for version in versions {
        models.push(Arc::new(load_model(repeated_output.as_ref().map_or(store, |output| &output.store), version)?));
    }
    let sent_ahead = alerts.iter().flat_map(|(_, sink)| sink.list_sent_ahead()).collect();
    let inputs = create_initial_inputs(job, manifest, &states, journal, sent_ahead);
    Ok(StartState { writer, states, inputs, models, alerts, old_journal_keys })
}

/// Each asset's state, the journal that it repeats, its model, and its events.
fn create_initial_inputs(
    job: &Job,
    manifest: &Manifest,
    states: &[AssetEnvelope],
    mut journal: Vec<JournalEntry>,
    sent_ahead: Vec<(Name, Time)>,
) -> Vec<Input> {
    journal.sort_by_key(|entry| entry.sequence);
    let mut journals = BTreeMap::<Name, (Vec<JournalEntry>, Option<Time>)>::new();
    journal.into_iter().for_each(|entry| journals.entry(entry.asset.clone()).or_default().0.push(entry));
    for (asset, time) in sent_ahead {
        let until = &mut journals.entry(asset).or_default().1;
        *until = Some(time).max(*until);
    }
    let restores = states.iter().map(|envelope| (envelope.asset.clone(), AssetRequest::Restore(envelope.clone())));
    let journals =
        journals.into_iter().map(|(asset, (entries, until))| (asset, AssetRequest::LoadJournal(entries, until)));
    let models = job.fleet.assets.iter().filter_map(|asset| {
        Some((asset.name.clone(), AssetRequest::Submit(JournalAction::Model(manifest.served_models.last()?.clone()))))
    });
    let events =
        job.events.iter().map(|event| (event.asset.clone(), AssetRequest::Submit(JournalAction::Event(event.clone()))));
    let requests = restores.chain(journals).chain(models).chain(events);
    requests
        .filter_map(|(asset, request)| Some(Input::Asset(job.fleet.find_asset_id(&asset)?, Box::new(request))))
        .collect()
}
