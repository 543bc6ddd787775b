//! Resolves the names in archive rows against a fleet, which gives records or rejects.

use std::sync::Arc;

use runout_fleet::{AssetId, Channel, Fleet, Origin, Record, Reject, SensorId, Time};

use super::{Archive, ArchiveRow};

pub struct RecordResolver {
    archive: Arc<Archive>,
    fleet: Arc<Fleet>,
    asset_ids: Vec<Option<AssetId>>,
    /// Indexed by archive channel: the last resolved sensor id, which usually matches for the next asset too.
    cached_sensor_ids: Vec<SensorId>,
    now: Time,
}

impl RecordResolver {
    pub fn new(archive: Arc<Archive>, fleet: Arc<Fleet>) -> Self {
        let asset_ids = archive.get_asset_names().iter().map(|name| fleet.find_asset_id(name)).collect();
        Self {
            cached_sensor_ids: vec![0; archive.get_channel_names().len()],
            archive,
            fleet,
            asset_ids,
            now: Time::now(),
        }
    }

    pub fn find_asset_id(&self, row: &ArchiveRow) -> Option<AssetId> {
        self.asset_ids[row.asset as usize]
    }

    fn find_channel(&mut self, row: &ArchiveRow) -> Option<Channel> {
        let asset = self.find_asset_id(row)?;
        let (machine, name) =
            (&self.fleet.get_asset(asset).machine, &self.archive.get_channel_names()[row.channel as usize]);
        let sensor = &mut self.cached_sensor_ids[row.channel as usize];
        if machine.sensors.get(usize::from(*sensor)).is_none_or(|cached| cached.name != *name) {
            *sensor = machine.find_sensor_id(name)?;
        }
        Some(Channel { asset, sensor: *sensor })
    }

    pub fn resolve_row(&mut self, row: ArchiveRow) -> Result<Record, Reject> {
        let channel = self.find_channel(&row);
        let origin =
            Origin { source: self.archive.files[row.file_index as usize].name.clone(), position: row.position };
        let (asset, name) = (
            &self.archive.get_asset_names()[row.asset as usize],
            &self.archive.get_channel_names()[row.channel as usize],
        );
        let reason = match (channel, row.time) {
            (None, _) => self.fleet.describe_unknown_channel(asset, name),
            (_, None) => "`time` is missing or unreadable".to_owned(),
            (Some(channel), Some(time)) => match row.body.find_rejection_reason(&self.fleet, channel, time, self.now) {
                Some(reason) => reason,
                None => {
                    return Ok(Record { asset: channel.asset, sensor: channel.sensor, time, body: row.body, origin });
                }
            },
        };
        Err(Reject::new(origin, Some(asset.clone()), reason, row.body.to_json(asset, name, row.time)))
    }
}
