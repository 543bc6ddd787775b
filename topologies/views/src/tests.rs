use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runout_fleet::{Alert, Criticality, Mechanism, Severity, StringEnum, Time};

use super::*;

fn create_alert(mechanism: Mechanism, severity: Severity, hour: i64) -> Alert {
    let fields = serde_json::json!({
        "schema_version": 1, "id": "", "episode_id": "", "sequence": 1, "asset": "", "machine": "", "criticality": "low",
        "time": Time(0), "since": Time(hour * 3_600_000_000), "action": "raised", "reason": "", "severity": severity,
        "component": "", "mechanism": mechanism, "summary": "", "advice": "", "score": 1, "rul_basis": "paris_law",
        "acknowledged": false,
    });
    serde_json::from_value(fields).unwrap()
}

fn create_status(asset: usize, level: f32, alerts: Vec<Alert>) -> AssetStatus {
    AssetStatus {
        asset: format!("a{asset}").into(),
        machine: format!("type-{}", asset % 2).into(),
        site: Some(format!("site-{}", asset % 3).into()),
        criticality: Criticality::VARIANTS[asset % 3],
        alerts,
        parameters: vec![("RMS".into(), level)],
        ..AssetStatus::default()
    }
}

fn group_by_key<K: Ord, V: Ord>(pairs: impl Iterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups.values_mut().for_each(|values| values.sort());
    groups
}

/// The views by plain loops over all facts.
fn recompute_views(statuses: &BTreeMap<usize, AssetStatus>) -> BTreeSet<Entry> {
    let facts = || statuses.values().flat_map(facts::list_facts);
    let counts = group_by_key(facts().flat_map(Fact::into_alert_groups).map(|group| (group, ())));
    let mut entries: BTreeSet<_> =
        counts.iter().map(|(group, all)| rules::create_open_alerts_entry(group, all.len() as isize)).collect();
    entries.extend(rules::create_risk_entries(facts().filter_map(Fact::into_risk).collect::<BTreeSet<_>>().iter()));
    for (kind, mut onsets) in group_by_key(facts().filter_map(Fact::into_onset)) {
        onsets.dedup();
        entries.extend(rules::find_outbreak(&kind, &onsets.iter().collect::<Vec<_>>()));
    }
    for (population, members) in group_by_key(
        facts().filter_map(Fact::into_parameter).map(|(population, bin, asset)| (population, (bin, asset))),
    ) {
        let bins: Vec<_> = members.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.len() as isize)).collect();
        for part in rules::summarize_population(&population, &bins) {
            match part {
                Ok(prior) => _ = entries.insert(prior),
                Err((outlier_bin, median)) => entries.extend(
                    members
                        .iter()
                        .filter(|(bin, _)| *bin == outlier_bin)
                        .map(|(_, asset)| rules::create_outlier_entry(&population, asset, outlier_bin, median)),
                ),
            }
        }
    }
    entries
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn incremental_views_equal_a_recomputation(
        rounds in prop::collection::vec(prop::collection::vec((0..90usize, 0.0..1.0f32, prop::collection::vec((0..3usize, 0..3usize, 0..90i64), 0..3)), 1..40), 1..8),
    ) {
        let (mut views, mut statuses, mut kept) = (FleetViews::new(), BTreeMap::new(), BTreeMap::new());
        for round in rounds {
            let changed: Vec<_> = round.into_iter().map(|(asset, level, alerts)| {
                let alerts = alerts.into_iter().map(|(mechanism, severity, hour)| create_alert(Mechanism::VARIANTS[mechanism], Severity::VARIANTS[severity], hour));
                (asset, create_status(asset, 1.0 + 20.0 * level.powi(8), alerts.collect()))
            }).collect();
            kept.extend(views.update(changed.iter().map(|(_, status)| status)));
            statuses.extend(changed);
            let entries = kept.iter().filter_map(|((view, key), value)| Some((view.clone(), key.clone(), value.clone()?)));
            prop_assert_eq!(entries.collect::<BTreeSet<_>>(), recompute_views(&statuses));
        }
    }
}

#[test]
fn outlier_and_outbreak_appear_and_are_retracted() {
    let mut views = FleetViews::new();
    let faulty = |asset: usize| {
        if asset.is_multiple_of(3) { vec![create_alert(Mechanism::Gear, Severity::Warning, 2)] } else { Vec::new() }
    };
    let fleet: Vec<_> =
        (0..12).map(|asset| create_status(asset, if asset == 4 { 5.0 } else { 1.0 }, faulty(asset))).collect();
    let values = |changes: BTreeMap<(Name, String), Option<String>>, view_name: &str| {
        changes.into_iter().filter(|((view, _), _)| **view == *view_name).map(|(_, value)| value).collect::<Vec<_>>()
    };
    let first = views.update(&fleet);
    assert!(
        matches!(&values(first.clone(), "outliers")[..], [Some(json)] if json.contains("\"a4\"") && json.contains("4.95"))
    );
    assert!(matches!(&values(first, "outbreaks")[..], [Some(json)] if json.contains(r#"["a0","a3","a6","a9"]"#)));
    let second = views.update(&[0, 3, 4].map(|asset| create_status(asset, 1.0, Vec::new())));
    assert_eq!((values(second.clone(), "outliers"), values(second, "outbreaks")), (vec![None], vec![None]));
}

#[test]
#[ignore = "a benchmark"]
fn time_one_change_among_ten_thousand_assets() {
    let one = |asset: usize, turn: usize| {
        let alerts = (asset + turn)
            .is_multiple_of(5)
            .then(|| create_alert(Mechanism::VARIANTS[asset % 7], Severity::VARIANTS[turn % 3], (asset % 900) as i64));
        let parameters = (0..15)
            .map(|index| (format!("p{index}").into(), 1.0 + ((asset * (index + 3) + turn) % 97) as f32 / 60.0))
            .collect();
        AssetStatus { parameters, ..create_status(asset, 1.0, alerts.into_iter().collect()) }
    };
    let mut views = FleetViews::new();
    views.update(&(0..10_000).map(|asset| one(asset, 0)).collect::<Vec<_>>());
    let mut times: Vec<_> = (1..=1000)
        .map(|turn| {
            let (changed, start) = ([one(turn * 37 % 10_000, turn)], std::time::Instant::now());
            std::hint::black_box(views.update(&changed));
            start.elapsed()
        })
        .collect();
    times.sort();
    println!("one change among 10,000 assets: median {:?}, p99 {:?}", times[500], times[990]);
}
