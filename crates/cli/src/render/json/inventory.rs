//! What `discover --json` prints.

use allot_agent::{Found, Inventory};
use serde_json::{Value, json};

use super::amount;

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
