//! What each view says about one group of facts.

use std::collections::BTreeSet;
use std::time::Duration;

use runout_fleet::{Mechanism, Name};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Entry;
use super::facts::{BINS_PER_E, Onset, Population};

pub const RANKED_ASSET_COUNT: usize = 50;
pub const MIN_PEER_COUNT: isize = 4;
/// So many assets of one site, within so long, have a common cause.
const OUTBREAK: (usize, Duration) = (3, Duration::from_secs(86_400));
/// An outlier is this many spreads, and this factor, from its peers' median.
const OUTLIER_LIMITS: (f32, f32) = (4.0, 2.0);

#[derive(Serialize, Deserialize)]
pub struct PriorRow {
    pub machine: Name,
    pub parameter: Name,
    pub median: f32,
    /// Of the logarithm.
    pub spread: f32,
    pub assets: isize,
}

/// Keys are JSON lists, since names may hold any separator.
fn create_entry(view: &str, key: &[&str], value: &impl Serialize) -> Entry {
    (view.into(), json!(key).to_string(), serde_json::to_string(value).expect("plain data"))
}

pub fn create_open_alerts_entry((by, name): &(Name, Name), count: isize) -> Entry {
    create_entry("open_alerts", &[by, name], &json!({ "by": by, "name": name, "count": count }))
}

pub fn create_risk_entries<'a>(ranked: impl Iterator<Item = &'a (i32, Name)>) -> impl Iterator<Item = Entry> {
    (1..=RANKED_ASSET_COUNT).zip(ranked).map(|(rank, (risk, asset))| {
        create_entry(
            "risk",
            &[&format!("{rank:02}")],
            &json!({ "rank": rank, "asset": asset, "risk": f64::from(-risk) / 100.0 }),
        )
    })
}

/// The largest cluster among onsets in time order.
pub fn find_outbreak((mechanism, site): &(Mechanism, Name), onsets: &[&Onset]) -> Option<Entry> {
    let cluster =
        |first: usize| &onsets[first..onsets.partition_point(|(since, _)| *since <= onsets[first].0 + OUTBREAK.1)];
    let largest = (0..onsets.len()).map(cluster).max_by_key(|cluster| cluster.len())?;
    let assets: BTreeSet<_> = largest.iter().map(|(_, asset)| asset).collect();
    let value = || json!({ "mechanism": mechanism, "site": site, "day": largest[0].0.to_utc().date_naive().to_string(), "assets": assets });
    (assets.len() >= OUTBREAK.0).then(|| create_entry("outbreaks", &[&mechanism.to_string(), site], &value()))
}

/// From a histogram in order: the prior, and then each outlier bin with the median's.
pub fn summarize_population(
    (machine, parameter): &Population,
    bins: &[(i32, isize)],
) -> Vec<Result<Entry, (i32, i32)>> {
    let assets: isize = bins.iter().map(|(_, count)| count).sum();
    let find_median = |sorted: &[(i32, isize)]| {
        sorted
            .iter()
            .scan(0, |below, (bin, count)| Some((*bin, std::mem::replace(below, *below + count))))
            .take_while(|(_, below)| 2 * below < assets)
            .last()
    };
    let median = find_median(bins).map_or(0, |(bin, _)| bin);
    let mut deviations: Vec<_> = bins.iter().map(|(bin, count)| ((bin - median).abs(), *count)).collect();
    deviations.sort_unstable();
    let spread = 1.4826 * find_median(&deviations).map_or(0, |(deviation, _)| deviation) as f32 / BINS_PER_E;
    let row = PriorRow {
        machine: machine.clone(),
        parameter: parameter.clone(),
        median: (median as f32 / BINS_PER_E).exp(),
        spread,
        assets,
    };
    let is_outlier = |bin: &i32| {
        assets > MIN_PEER_COUNT
            && (bin - median).abs() as f32 / BINS_PER_E > (OUTLIER_LIMITS.0 * spread).max(OUTLIER_LIMITS.1.ln())
    };
    [Ok(create_entry("priors", &[machine, parameter], &row))]
        .into_iter()
        .chain(bins.iter().map(|(bin, _)| *bin).filter(is_outlier).map(|bin| Err((bin, median))))
        .collect()
}

pub fn create_outlier_entry((machine, parameter): &Population, asset: &Name, bin: i32, median: i32) -> Entry {
    let ratio = ((bin - median) as f32 / BINS_PER_E).exp();
    create_entry(
        "outliers",
        &[asset, parameter, &bin.to_string()],
        &json!({ "asset": asset, "machine": machine, "parameter": parameter, "ratio": (f64::from(ratio) * 1e3).round() / 1e3 }),
    )
}
