use anyhow::Result;
use runout_fleet::Name;
use runout_topologies::OutputReader;
use runout_topologies::models::{get_pinned_version, load_model, set_pinned_version};

use crate::options::usage_error;
use crate::terminal::{print_line, print_table};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").multiple(false))]
pub struct Models {
    /// The output of a stream, local or s3://
    dir: String,
    /// Serve this version, and stop fine-tuning
    #[arg(long, value_name = "VERSION", group = "change")]
    pin: Option<String>,
    /// Pin the version that the serving one was made from
    #[arg(long, group = "change")]
    roll_back: bool,
    /// Resume fine-tuning
    #[arg(long, group = "change")]
    unpin: bool,
}

impl Models {
    pub fn run(self) -> Result<()> {
        let output = OutputReader::open(&self.dir)?;
        let (store, served) = (&output.store, output.list_served_models()?);
        let serving = served.last().cloned().unwrap_or_default();
        let versions: Vec<_> = served
            .iter()
            .enumerate()
            .filter(|(index, version)| !served[..*index].contains(version))
            .map(|(_, version)| version)
            .collect();
        let mut new_pin = self.pin.map(Name::from);
        if self.roll_back {
            let current = get_pinned_version(store)?.unwrap_or(serving.clone());
            let parent = load_model(store, &current)?.card.parent.filter(|parent| served.contains(parent));
            let predecessor = versions.iter().copied().take_while(|version| **version != current).last();
            new_pin = Some(
                parent.or(predecessor.cloned()).ok_or_else(|| usage_error("no version came before the serving one"))?,
            );
        }
        if let Some(version) = new_pin.as_ref().filter(|version| !served.contains(version)) {
            return Err(usage_error(format!(
                "`{version}` is not a version of this output; run `runout models {}` to list them",
                self.dir
            )));
        }
        if new_pin.is_some() || self.unpin {
            set_pinned_version(store, new_pin.as_deref())?;
            print_line("A running stream follows within seconds, and a stopped one when it starts.")?;
        }
        let pinned = get_pinned_version(store)?;
        let format_row = |version: &Name| {
            let card = load_model(store, version)?.card;
            let states =
                [(serving == *version).then_some("serving"), (pinned.as_ref() == Some(version)).then_some("pinned")];
            let states: Vec<_> = states.into_iter().flatten().collect();
            let scores: Vec<_> = card.scores.iter().map(|(name, score)| format!("{name} {score:.3}")).collect();
            Ok(vec![
                version.to_string(),
                states.join(", "),
                card.parent.unwrap_or_default().to_string(),
                scores.join(", "),
            ])
        };
        print_table(
            &["version", "state", "made from", "held-out scores"],
            versions.into_iter().map(format_row).collect::<Result<Vec<_>>>()?,
        )
    }
}
