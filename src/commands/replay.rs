use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use runout_fleet::Reject;
use runout_topologies::{JobHandle, JobInput, OutputReader, run_job};

use crate::options::{ArchiveOptions, JobOptions, stop_on_signals, usage_error};
use crate::terminal::{print_line, print_summary, show_read_progress};

#[derive(clap::Args)]
pub struct Replay {
    #[command(flatten)]
    archive: ArchiveOptions,
    #[command(flatten)]
    job: JobOptions,
    /// A stream's output, whose journal and models are repeated so as to give the same rows
    #[arg(long, value_name = "DIR", conflicts_with = "model")]
    journal: Option<String>,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        let (plant, archive) = (self.job.plant.load()?, self.archive.open()?);
        if archive.get_asset_names().iter().all(|name| plant.fleet.find_asset_id(name).is_none()) {
            let example = archive
                .get_asset_names()
                .first()
                .map_or("it has no rows".to_owned(), |name| format!("one of them is `{name:.100}`"));
            return Err(usage_error(format!(
                "the fleet file has none of the archive's assets ({example}); `runout init` drafts one that does"
            )));
        }
        let (job, handle) = (
            self.job
                .create_job(plant, JobInput::Archive { archive: archive.clone(), journal_location: self.journal })?,
            Arc::new(JobHandle::default()),
        );
        let (is_leader, out) = (job.is_leader(), job.output_location.clone());
        stop_on_signals(&handle)?;
        show_read_progress("replaying", archive.count_rows(), &handle, || run_job(job, &handle, None))?;
        if !handle.is_finished.load(Ordering::Relaxed) {
            bail!("stopped before the archive's end; the same command continues from here");
        }
        if !is_leader {
            return Ok(());
        }
        let reject_count = handle.metrics.rejects.get();
        let first =
            (reject_count > 0).then(|| OutputReader::open(&out)?.read_first_row::<Reject>()).transpose()?.flatten();
        let rejects = first.map(|first| {
            format!(
                "{reject_count} records went to the `rejects` table, such as row {} of {}: {}",
                first.position, first.source, first.reason
            )
        });
        if let Some(rejects) =
            rejects.as_ref().filter(|_| handle.read_status().statuses.values().all(|status| status.health.is_none()))
        {
            return Err(usage_error(format!("nothing could be analysed: {rejects}")));
        }
        print_summary(handle.read_status().statuses.values())?;
        rejects.map(print_line).transpose()?;
        match handle.metrics.duplicates.get() {
            0 => {}
            duplicates => print_line(format!("{duplicates} duplicate records were counted once."))?,
        }
        print_line(format!("The tables are in {out}. To explore them: runout serve {out}"))
    }
}
