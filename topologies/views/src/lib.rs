//! Fleet views, kept incrementally by differential dataflow: one asset's change costs little however large the fleet.

mod facts;
mod rules;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use differential_dataflow::VecCollection;
use differential_dataflow::input::{Input, InputSession};
use runout_fleet::{AssetStatus, Name};
use runout_model::Prior;
use timely::communication::allocator::{Allocator, Thread};
use timely::dataflow::ProbeHandle;
use timely::worker::Worker;

use facts::Fact;

/// By machine type and parameter.
pub type Priors = BTreeMap<Name, BTreeMap<Name, Prior>>;

/// A view's name, a key, and the value as JSON.
type Entry = (Name, String, String);
/// Each group keeps its own top, so that a change re-ranks a few hundred assets and not all.
const RISK_GROUPS: u64 = 16;

fn build_views(facts: VecCollection<'_, u64, Fact>) -> VecCollection<'_, u64, Entry> {
    let open_alerts = facts
        .clone()
        .flat_map(Fact::into_alert_groups)
        .count()
        .map(|(group, count)| rules::create_open_alerts_entry(&group, count));

    let risks = facts
        .clone()
        .flat_map(Fact::into_risk)
        .map(|(risk, asset)| (xxhash_rust::xxh3::xxh3_64(asset.as_bytes()) % RISK_GROUPS, (risk, asset)));
    let leaders = risks.reduce(|_, ranked, top| {
        top.extend(ranked.iter().take(rules::RANKED_ASSET_COUNT).map(|(leader, _)| ((*leader).clone(), 1isize)))
    });
    let risk = leaders.map(|(_, leader)| ((), leader)).reduce(|(), ranked, top| {
        top.extend(rules::create_risk_entries(ranked.iter().map(|(leader, _)| *leader)).map(|entry| (entry, 1isize)))
    });

    let onsets = facts.clone().flat_map(Fact::into_onset);
    let outbreaks = onsets.reduce(|kind, onsets, output| {
        output.extend(
            rules::find_outbreak(kind, &onsets.iter().map(|(onset, _)| *onset).collect::<Vec<_>>())
                .map(|entry| (entry, 1isize)),
        )
    });

    // Values are binned, so a population is a short histogram, and only the assets in its outlier bins are looked up.
    let values = facts.flat_map(Fact::into_parameter);
    let histograms = values.clone().map(|(population, bin, _)| (population, bin));
    let summaries = histograms.reduce(|population, bins, output| {
        output.extend(
            rules::summarize_population(
                population,
                &bins.iter().map(|(bin, count)| (**bin, *count)).collect::<Vec<_>>(),
            )
            .into_iter()
            .map(|part| (part, 1isize)),
        );
    });
    let priors = summaries.clone().flat_map(|(_, part)| part.ok());
    let outlier_bins =
        summaries.flat_map(|(population, part)| part.err().map(|(bin, median)| ((population, bin), median)));
    let members = values.map(|(population, bin, asset)| ((population, bin), asset));
    let outliers = members.join_map(outlier_bins, |(population, bin), asset, median| {
        rules::create_outlier_entry(population, asset, *bin, *median)
    });

    open_alerts.concatenate([
        risk.map(|((), entry)| entry),
        outbreaks.map(|(_, entry)| entry),
        priors,
        outliers.distinct(),
    ])
}

pub struct FleetViews {
    worker: Worker,
    input: InputSession<u64, Fact, isize>,
    probe: ProbeHandle<u64>,
    changes: Rc<RefCell<BTreeMap<Entry, isize>>>,
    /// What each asset now contributes, so that it can be retracted.
    facts: HashMap<Name, Vec<Fact>>,
}

impl Default for FleetViews {
    fn default() -> Self {
        Self::new()
    }
}

impl FleetViews {
    pub fn new() -> Self {
        let mut worker = Worker::new(Default::default(), Allocator::Thread(Thread::default()), None);
        let (probe, changes) = (ProbeHandle::new(), Rc::new(RefCell::new(BTreeMap::new())));
        let input = worker.dataflow(|scope| {
            let ((input, facts), changes) = (scope.new_collection(), changes.clone());
            build_views(facts)
                .inspect(move |(entry, _, count)| *changes.borrow_mut().entry(entry.clone()).or_default() += count)
                .probe_with(&probe);
            input
        });
        Self { worker, input, probe, changes, facts: HashMap::new() }
    }

    /// Takes assets' new statuses, and returns each changed key's new value, or `None` where it has gone.
    pub fn update<'a>(
        &mut self,
        statuses: impl IntoIterator<Item = &'a AssetStatus>,
    ) -> BTreeMap<(Name, String), Option<String>> {
        for status in statuses {
            let (old, new) = (self.facts.remove(&status.asset).unwrap_or_default(), facts::list_facts(status));
            if old != new {
                old.into_iter().for_each(|fact| self.input.remove(fact));
                new.iter().for_each(|fact| self.input.insert(fact.clone()));
            }
            self.facts.insert(status.asset.clone(), new);
        }
        let next = self.input.time() + 1;
        self.input.advance_to(next);
        self.input.flush();
        self.worker.step_while(|| self.probe.less_than(&next));
        let mut changed = BTreeMap::new();
        for ((view, key, value), count) in self.changes.take().into_iter().filter(|(_, count)| *count != 0) {
            let now = changed.entry((view, key)).or_insert(None);
            *now = now.take().or((count > 0).then_some(value));
        }
        changed
    }

    pub fn compute_priors(statuses: &[AssetStatus]) -> Priors {
        let changes = Self::new().update(statuses).into_iter().filter(|((view, _), _)| &**view == "priors");
        Self::parse_priors(
            &[("priors".into(), changes.filter_map(|((_, key), value)| Some((key, value?))).collect())].into(),
        )
    }

    /// The `priors` view, as a model holds it. A type needs a few assets before they say anything about the next.
    pub fn parse_priors(views: &BTreeMap<Name, BTreeMap<String, String>>) -> Priors {
        let mut priors = Priors::new();
        for row in views
            .get("priors")
            .into_iter()
            .flat_map(BTreeMap::values)
            .filter_map(|json| serde_json::from_str::<rules::PriorRow>(json).ok())
        {
            if row.assets >= rules::MIN_PEER_COUNT {
                priors
                    .entry(row.machine)
                    .or_default()
                    .insert(row.parameter, Prior { median: row.median, log_standard_deviation: row.spread });
            }
        }
        priors
    }
}
