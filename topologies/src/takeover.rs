//! Makes this run an output's only writer, and reads the checkpoint that it continues.

use runout_fleet::{Error, Name, Result};
use runout_model::Model;
use runout_storage::Store;

use crate::checkpoint::backup::restore_backup;
use crate::checkpoint::manifest::{DATA_DIRECTORY, format_table_key};
use crate::checkpoint::models::save_model;
use crate::checkpoint::schema::{AssetEnvelope, Manifest, ReplayState};
use crate::checkpoint::{
    CheckpointWriter, TABLES, create_unique_id, read_asset_states, read_blob, read_fleet_status, read_newest_manifest,
};
use crate::handle::FleetStatus;
use crate::job::Job;
use crate::sinks::TableSink;

/// The manifest that claims the output for `job`, whose newest manifest is `current`.
fn create_claim(job: &Job, current: Option<&Manifest>, first_model: &Name) -> Result<Manifest> {
    let fingerprint = job.compute_fingerprint();
    let requested_model = job.model.clone().unwrap_or_else(Model::built_in).card.version.clone();
    let Some(current) = current else {
        return Ok(Manifest {
            number: 1,
            output_id: create_unique_id(),
            replay: job.get_stream_options().is_none().then_some(ReplayState { fingerprint, finished: false }),
            first_model: first_model.clone(),
            requested_model,
            is_built_in_requested: job.model.is_none(),
            ..Manifest::default()
        });
    };
    let next = Manifest { publishing: current.publishing.clone(), ..current.create_next() };
    let cause = match (&current.replay, job.get_stream_options()) {
        (Some(replay), None) if replay.fingerprint == fingerprint && current.requested_model == requested_model => {
            return Ok(next);
        }
        (Some(_), None) => {
            "it holds the results of another archive, fleet file, model or options; choose another --out"
        }
        (None, None) => "it holds the results of a stream; choose another --out",
        (Some(ReplayState { finished: false, .. }), Some(_)) => "its replay has not finished; run that again first",
        (Some(_), Some(_)) => return Ok(Manifest { replay: None, positions: Default::default(), ..next }),
        (None, Some(_)) => return Ok(next),
    };
    Err(Error::usage(&job.output_location, cause))
}

/// Commits a manifest that changes little, so that it fits between two checkpoints of a writer that is still running.
fn claim_output(job: &Job, writer: &mut CheckpointWriter, first_model: &Model) -> Result<()> {
    loop {
        let current = read_newest_manifest(&writer.store)?;
        let mut next = create_claim(job, current.as_ref(), &first_model.card.version)?;
        writer.store.probe_conditional_put(&format!("{DATA_DIRECTORY}/000000000000-{}-probe", writer.id))?;
        writer.manifest = current.unwrap_or_default();
        if next.number == 1 {
            save_model(&writer.store, first_model)?;
            for (table, file) in TableSink::encode_empty_tables() {
                next.publishing.insert(format_table_key(table, 0), vec![writer.stage_blob(table, file)?]);
            }
        }
        match writer.commit(next) {
            Err(Error::Fenced(_)) => {}
            result => return result,
        }
    }
}

fn load_checkpoint(
    job: &Job,
    writer: &mut CheckpointWriter,
    first_model: &Model,
) -> Result<(Vec<AssetEnvelope>, FleetStatus)> {
    claim_output(job, writer, first_model)?;
    let (store, manifest) = (&writer.store, &writer.manifest);
    manifest.staged.values().flatten().try_for_each(|blob| read_blob(store, blob).map(drop))?;
    Ok((read_asset_states(store, manifest)?, read_fleet_status(store, manifest)?))
}

/// If the newest checkpoint is damaged, the run continues from the backup.
pub fn take_over_output(job: &Job, first_model: &Model) -> Result<(CheckpointWriter, Vec<AssetEnvelope>, FleetStatus)> {
    let store = Store::create(&job.output_location)?;
    let mut writer = CheckpointWriter::new(store.clone(), Manifest::default());
    let (states, status) = match load_checkpoint(job, &mut writer, first_model) {
        Err(Error::Damaged(cause)) => {
            // An object is also missing if a newer writer has replaced it.
            if read_newest_manifest(&store)
                .is_ok_and(|newest| newest.is_some_and(|newest| newest.writer_id != writer.id))
            {
                return Err(Error::Fenced(store.get_location().to_owned()));
            } else if !restore_backup(&store)? {
                return Err(Error::Damaged(cause));
            }
            tracing::error!("{cause}; the run continues from the backup checkpoint");
            load_checkpoint(job, &mut writer, first_model)?
        }
        result => result?,
    };
    store.remove_temporary_files(&TABLES)?;
    Ok((writer, states, status))
}
