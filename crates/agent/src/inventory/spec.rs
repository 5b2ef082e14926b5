//! The inventory, in the scheduler's terms.

use allot_core::{NodeSpec, Stock};
use allot_discovery::{Device, Link};

use super::{Found, Inventory};

/// Having a direct link outweighs any difference on the PCI bus.
pub fn distance(one: &Device, other: &Device) -> u32 {
    match one.link_to(other) {
        Some(Link::Direct(count @ 1..)) => 100 - count.min(100),
        Some(Link::Switch) => 1000,
        Some(Link::Switches) => 1010,
        Some(Link::HostBridge) => 1020,
        Some(Link::Numa) => 1030,
        _ => 1100,
    }
}

impl Inventory {
    pub fn node_spec(&self) -> NodeSpec {
        let counted = self.counted.iter().map(|c| Stock::counted(c.resource.clone(), c.total));
        let devices = self.devices.iter().flat_map(|found| {
            let has_links = found.devices.iter().any(|d| d.numa.is_some() || !d.links.is_empty());
            found.devices.iter().map(move |device| stock(found, device, has_links))
        });
        NodeSpec {
            name: self.name.clone(),
            label: self.label.clone(),
            stocks: counted.chain(devices).collect(),
            terms: Default::default(),
        }
    }
}

/// Its identity, unless that is only its address.
pub(crate) fn hardware(device: &Device) -> Option<&str> {
    device.uuid.as_deref().or(device.id.as_deref())
}

fn stock(found: &Found, device: &Device, has_links: bool) -> Stock {
    let others = found.devices.iter().take_while(|_| has_links);
    let others = others.filter(|other| other.address != device.address);
    let device = allot_core::Device {
        address: device.address.as_str().into(),
        model: device.model.clone(),
        memory: device.memory,
        identity: hardware(device).map(Into::into),
        distances: others.map(|o| (o.address.as_str().into(), distance(device, o))).collect(),
    };
    Stock::device(found.resource.clone(), device)
}
