//! What `nodes --json` and `discover --json` print.

use allot_agent::{Found, Inventory};
use allot_core::{Amount, NodeUse, StockUse};
use allot_protocol::client::NodeView;
use serde_json::{Value, json};

use super::amount;
use crate::render::outage;

pub(crate) fn node(
    NodeView {
        usage: usage @ NodeUse { name, label, stocks, outages, terms, .. },
        protection,
        address,
    }: &NodeView,
) -> Value {
    let resources = stocks.chunk_by(|one, other| one.stock.resource == other.stock.resource);
    let resources = resources.map(|stocks| {
        let resource = &stocks[0].stock.resource;
        let sum = |of: fn(&StockUse) -> Amount| amount(resource, stocks.iter().map(of).sum());
        let devices = stocks.iter().filter_map(|used| {
            let (device, id) = (used.stock.device.as_ref()?, used.stock.id()?);
            Some(json!({
                "address": device.address,
                "model": device.model,
                "memory": device.memory,
                "booked": amount(resource, used.booked),
                "holders": holders(std::slice::from_ref(used)),
                "fenced": !protection.unfenced.contains(&id),
                "available": outages.iter().all(|out| out.device.as_ref().is_some_and(|d| *d != id)),
            }))
        });
        json!({
            "name": resource,
            "total": sum(|used| used.stock.total),
            "booked": sum(|used| used.booked),
            "holders": holders(stocks),
            "devices": devices.collect::<Vec<_>>(),
        })
    });
    json!({
        "name": name,
        "connected": outage::is_connected(usage),
        "address": address,
        "pool": terms.pool,
        "only_for": terms.only_for,
        "ends": terms.ends.map(super::time),
        "label": label,
        "resources": resources.collect::<Vec<_>>(),
        "outages": outages.iter().map(outage::json).collect::<Vec<_>>(),
        "isolation": outage::protection_json(protection),
    })
}

pub(crate) fn inventory(inventory: &Inventory) -> impl Iterator<Item = Value> {
    let devices = inventory.devices.iter().map(|found| {
        json!({
            "name": found.resource,
            "addresses": found.devices.iter().map(|device| &device.address).collect::<Vec<_>>(),
            "amount": found.devices.len(),
            "found_by": found.found_by,
            "passed": passed(inventory, found),
            "devices": found.devices.iter().map(device).collect::<Vec<_>>(),
        })
    });
    devices.chain(inventory.counted.iter().map(|counted| {
        json!({
            "name": counted.resource,
            "addresses": [],
            "amount": amount(&counted.resource, counted.total),
            "found_by": counted.found_by,
            "passed": [],
            "devices": [],
        })
    }))
}

fn device(device: &allot_discovery::Device) -> Value {
    json!({
        "address": device.address,
        "model": device.model,
        "memory": device.memory,
        "uuid": device.uuid,
        "id": device.id,
        "minor": device.minor,
        "files": device.files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(),
        "numa": device.numa,
        "links": device.links,
        "attributes": device.attributes,
    })
}

fn passed(inventory: &Inventory, found: &Found) -> Vec<Value> {
    let passes = inventory.passed.iter().filter(|(resource, _)| *resource == found.resource);
    let passes = passes.flat_map(|(_, passes)| passes);
    passes.map(|p| json!({ "name": p.name, "reason": p.reason, "failed": p.has_failed })).collect()
}

fn holders(stocks: &[StockUse]) -> Vec<Value> {
    let mut held = std::collections::BTreeMap::<_, Amount>::new();
    for holder in stocks.iter().flat_map(|used| &used.holders) {
        *held.entry(holder.attempt).or_default() += holder.amount;
    }
    let shown = held.into_iter().map(|(attempt, held)| {
        let amount = amount(&stocks[0].stock.resource, held);
        json!({ "job": attempt.job, "index": attempt.index, "amount": amount })
    });
    shown.collect()
}
