//! All assets of a run, and the routing from a message's device and tag to channels.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::{FleetError, Machine, MessageFormat, Name, SensorId, find_closest_name};

/// An index into [`Fleet::assets`], valid for one run. Stored data identifies assets by name.
pub type AssetId = u32;

crate::string_enum! {
    #[derive(Default, schemars::JsonSchema)]
    Criticality { Low = "low", #[default] Medium = "medium", High = "high" }
}

#[derive(Clone, Debug)]
pub struct Asset {
    pub name: Name,
    pub machine: Arc<Machine>,
    pub site: Option<Name>,
    pub criticality: Criticality,
    pub external_id: Option<Name>,
    /// The id under which its gateway reports it.
    pub device: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channel {
    pub asset: AssetId,
    pub sensor: SensorId,
}

#[derive(Debug)]
pub struct Fleet {
    /// Sorted by name.
    pub assets: Vec<Asset>,
    pub messages: MessageFormat,
    /// The source text of the fleet file.
    pub text: String,
    /// By device, then by tag. The empty device holds tags that arrive with no device.
    routes: HashMap<String, HashMap<String, Vec<Channel>>>,
}

impl Fleet {
    pub fn load(path: &Path) -> Result<Self, FleetError> {
        let name = path.display().to_string();
        let text = std::fs::read_to_string(path).map_err(|error| FleetError::new(&name, None, error.to_string()))?;
        crate::file::parse_fleet(&name, &text)
    }

    pub fn parse(text: &str) -> Result<Self, FleetError> {
        crate::file::parse_fleet("fleet file", text)
    }

    pub(crate) fn new(assets: Vec<Asset>, messages: MessageFormat, text: String) -> Self {
        let mut routes = HashMap::<String, HashMap<String, Vec<Channel>>>::new();
        for (asset_id, asset) in (0..).zip(&assets) {
            for (sensor_id, sensor) in (0..).zip(&asset.machine.sensors) {
                let device = sensor.device.as_ref().or(asset.device.as_ref());
                let Some(tag) = sensor.tag.as_deref().or(device.map(|_| &*sensor.name)) else { continue };
                for device in device.map_or(vec!["", &asset.name], |device| vec![device]) {
                    let channels = routes.entry(device.to_owned()).or_default().entry(tag.to_owned()).or_default();
                    channels.push(Channel { asset: asset_id, sensor: sensor_id });
                }
            }
        }
        Self { assets, messages, text, routes }
    }

    pub fn get_asset(&self, id: AssetId) -> &Asset {
        &self.assets[id as usize]
    }

    pub fn find_asset_id(&self, name: &str) -> Option<AssetId> {
        self.assets.binary_search_by(|asset| (*asset.name).cmp(name)).ok().map(|id| id as AssetId)
    }

    /// The channel with these names in the fleet file.
    pub fn find_channel(&self, asset: &str, channel: &str) -> Option<Channel> {
        let asset = self.find_asset_id(asset)?;
        Some(Channel { asset, sensor: self.get_asset(asset).machine.find_sensor_id(channel)? })
    }

    /// The channels that a gateway's device and tag feed.
    pub fn find_routed_channels(&self, device: &str, tag: &str) -> Option<&[Channel]> {
        self.routes.get(device)?.get(tag).map(Vec::as_slice)
    }

    /// The error message for names that [`Fleet::find_channel`] does not resolve.
    pub fn describe_unknown_channel(&self, asset: &str, channel: &str) -> String {
        let Some(id) = self.find_asset_id(asset) else {
            return format!("the fleet file has no asset `{asset:.100}`");
        };
        let sensors = self.get_asset(id).machine.sensors.iter().map(|sensor| &*sensor.name);
        let hint =
            find_closest_name(&format!("{channel:.100}"), sensors).map(|name| format!("; did you mean `{name}`?"));
        format!("asset `{asset}` has no sensor `{channel:.100}`{}", hint.unwrap_or_default())
    }
}
