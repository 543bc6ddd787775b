//! Each asset's current status, the fleet views over the statuses, and the output metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use runout_fleet::{Action, Name, Result, Severity, StringEnum, ViewRow};
use runout_monitor::FrameOutput;
use runout_storage::tables::{Table, encode_rows};
use runout_views::FleetViews;

use super::sink::{Sink, Transaction};
use super::view_publisher::PublisherHandle;
use crate::checkpoint::convert::Convert;
use crate::checkpoint::encode_fleet_status;
use crate::checkpoint::schema::Manifest;
use crate::handle::JobHandle;
use crate::message::Output;

pub struct StatusSink {
    handle: Arc<JobHandle>,
    is_stream: bool,
    views: FleetViews,
    publisher: Option<PublisherHandle>,
    /// The assets whose status the views do not reflect yet.
    changed_assets: BTreeSet<Name>,
    revision: u64,
    /// Since the last checkpoint.
    view_rows: Vec<ViewRow>,
    is_changed: bool,
}

impl StatusSink {
    /// Replaces the stored views, since the fleet file may have been edited.
    pub fn new(handle: Arc<JobHandle>, is_stream: bool, revision: u64, publisher: Option<PublisherHandle>) -> Self {
        let status = handle.read_status();
        let removals = status
            .views
            .iter()
            .flat_map(|(view, keys)| keys.keys().map(|key| ((view.clone(), key.clone()), None)))
            .collect();
        let changed_assets = status.statuses.keys().cloned().collect();
        drop(status);
        let mut sink = Self {
            handle,
            is_stream,
            views: FleetViews::new(),
            publisher,
            changed_assets,
            revision,
            view_rows: Vec::new(),
            is_changed: true,
        };
        sink.update_views(removals);
        sink
    }

    fn update_status(&mut self, output: &FrameOutput) -> Option<()> {
        let (name, mut fleet_status) = (output.get_asset()?, self.handle.write_status());
        let status = fleet_status.statuses.get_mut(name)?;
        status.health = output.health.clone().or(status.health.take());
        for alert in &output.alerts {
            status.alerts.retain(|open| open.episode_id != alert.episode_id);
            status.alerts.extend((alert.action != Action::Cleared).then(|| alert.clone()));
        }
        if !output.attributions.is_empty() {
            let active_rows = output.attributions.iter().filter(|row| row.active);
            status.suspected = active_rows.map(|row| (row.component.clone(), row.mechanism)).collect();
        }
        if let Some(learned) = &output.parameters {
            (status.parameters, status.lives_hours) = (learned.parameters.clone(), learned.lives_hours.clone());
        }
        self.changed_assets.insert(name.clone());
        Some(())
    }

    /// Applies `changes`, overridden by those that follow from the changed assets.
    fn update_views(&mut self, mut changes: BTreeMap<(Name, String), Option<String>>) {
        let status = self.handle.read_status();
        changes.extend(
            self.views
                .update(std::mem::take(&mut self.changed_assets).iter().filter_map(|name| status.statuses.get(name))),
        );
        for severity in Severity::VARIANTS {
            let alerts =
                status.statuses.values().flat_map(|status| &status.alerts).filter(|alert| alert.severity == *severity);
            self.handle
                .metrics
                .open_alerts
                .get_or_create(&[("severity", severity.as_str())])
                .set(alerts.count() as i64);
        }
        drop(status);
        let (mut status, previous_count) = (self.handle.write_status(), self.view_rows.len());
        for ((view, key), value) in changes {
            let keys = status.views.entry(view.clone()).or_default();
            let previous =
                if let Some(value) = &value { keys.insert(key.clone(), value.clone()) } else { keys.remove(&key) };
            if previous != value {
                self.revision += 1;
                self.view_rows.push(ViewRow { revision: self.revision, view, key, value });
            }
        }
        self.is_changed = true;
        self.publisher.iter().for_each(|publisher| publisher.publish_views(self.view_rows[previous_count..].to_vec()));
    }
}

impl Sink for StatusSink {
    fn write_output(&mut self, output: Output) -> Option<Output> {
        let metrics = &self.handle.metrics;
        match &output {
            Output::Frame(frame) => {
                metrics.frames.inc_by(u64::from(frame.health.is_some()));
                metrics.alerts.inc_by(frame.alerts.len() as u64);
                self.update_status(frame);
            }
            Output::Reject(reject) if metrics.rejects.inc() == 0 && self.is_stream => {
                tracing::warn!(source = %reject.source, position = reject.position, "first rejected record: {}", reject.reason);
            }
            Output::Duplicate => _ = metrics.duplicates.inc(),
            _ => {}
        }
        Some(output)
    }

    fn refresh_results(&mut self) {
        if !self.changed_assets.is_empty() {
            self.update_views(BTreeMap::new());
        }
    }

    fn stage_changes(&mut self, transaction: &mut Transaction) -> Result<()> {
        self.refresh_results();
        if !self.view_rows.is_empty() {
            transaction.stage_rows(ViewRow::NAME, encode_rows(&std::mem::take(&mut self.view_rows)))?;
        }
        if std::mem::take(&mut self.is_changed) {
            let bytes = encode_fleet_status(&self.handle.read_status());
            transaction.manifest.status = Some(transaction.stage_blob("status", bytes.into())?);
        }
        transaction.manifest.view_revision = self.revision;
        Ok(())
    }

    fn confirm_commit(&mut self, manifest: &Manifest, is_last: bool) -> Result<()> {
        self.publisher.iter().for_each(|publisher| publisher.commit_positions(manifest.positions.clone().convert()));
        self.publisher.take_if(|_| is_last).into_iter().for_each(PublisherHandle::close_publisher);
        Ok(())
    }
}
