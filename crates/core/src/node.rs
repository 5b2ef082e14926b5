//! What a node has.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Amount, Amounts, DeviceId, Label, Part, Resource, Time};

/// What an agent offers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSpec {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
    pub stocks: Vec<Stock>,
    #[serde(default)]
    pub terms: Terms,
}

/// Which tasks a node takes, whatever it has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Its agent cannot become any other user.
    pub only_for: Option<Arc<str>>,
    pub pool: Option<Arc<str>>,
    /// No task with a longer time limit could ever start on it.
    pub longest: Option<Duration>,
    /// When its manager will take it away.
    pub ends: Option<Time>,
}

/// The nodes that a pool can bring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    /// Its terms name the pool.
    pub node: NodeSpec,
    pub most: u32,
    pub ratio: Amount,
    /// A higher one is asked first.
    pub preference: i32,
}

/// One thing that is booked on its own: a device, or all of a counted resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stock {
    pub resource: Resource,
    pub total: Amount,
    pub device: Option<Device>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub address: Arc<str>,
    pub model: Option<String>,
    /// In bytes.
    pub memory: Option<u64>,
    /// Names the hardware, whatever its address becomes.
    pub identity: Option<Arc<str>>,
    /// To each other device of its resource, by address. Empty if none is known.
    pub distances: BTreeMap<Arc<str>, u32>,
}

impl Stock {
    pub fn counted(resource: Resource, total: Amount) -> Self {
        Self { resource, total, device: None }
    }

    pub fn device(resource: Resource, device: Device) -> Self {
        Self { resource, total: Amount::ONE, device: Some(device) }
    }

    pub fn id(&self) -> Option<DeviceId> {
        let address = Arc::clone(&self.device.as_ref()?.address);
        Some(DeviceId { resource: self.resource.clone(), address })
    }

    pub(crate) fn part(&self, amount: Amount) -> Part {
        let address = self.device.as_ref().map(|device| Arc::clone(&device.address));
        let identity = self.device.as_ref().and_then(|device| device.identity.clone());
        Part { resource: self.resource.clone(), address, identity, amount }
    }
}

impl NodeSpec {
    pub fn totals(&self) -> Amounts {
        self.stocks.iter().map(|stock| (stock.resource.clone(), stock.total)).collect()
    }
}
