//! Keeping a pool's agent to the devices that are its own.

use std::path::Path;
use std::time::Duration;

use allot_config::Home;
use allot_core::Resource;
use allot_discovery::Device;
use allot_discovery::claim::{Claim, Claimant, Claims};

use super::RemoteError;
use crate::{Found, Inventory};

/// Agents that start together may each take a part of what one needs.
const TRIES: u32 = 20;

/// A manager shows an agent its devices by hiding the others, or by naming them in their vendor's
/// variable or in CUDA's, which is `visible`. Where it does neither, the agents of a host share its
/// devices out by claims, which last as long as the result.
pub(super) fn take(
    inventory: &mut Inventory,
    wanted: &[(Resource, u32)],
    visible: Option<&str>,
    claim_folder: &Path,
    home: &Home,
) -> Result<Vec<Claim>, RemoteError> {
    // The built-in plugin has heeded it already, and knows more ways to name a card.
    let named = inventory
        .devices
        .iter_mut()
        .filter(|f| f.resource == Resource::Gpu && f.found_by != "nvidia");
    for found in named {
        let own = found.variables.lists.iter().find_map(|name| std::env::var(name).ok());
        // Where the others are hidden too, the manager counts only those that are left.
        let is_narrower =
            |list: &&str| list.is_empty() || list.split(',').count() < found.devices.len();
        let Some(visible) = own.as_deref().or(visible).filter(is_narrower) else { continue };
        let is_named =
            |device: &Device, name| device.address == name || device.uuid.as_deref() == Some(name);
        keep(found, |device| visible.split(',').any(|name| is_named(device, name.trim())));
    }
    for found in &mut inventory.devices {
        if wanted.iter().all(|(resource, _)| *resource != found.resource) {
            keep(found, |_| false);
        }
    }
    let (claims, mut held) = (Claims::new(claim_folder, home.claim_owner()), Vec::new());
    for &(ref resource, count) in wanted {
        let too_few = |found, free| RemoteError::TooFew {
            resource: resource.clone(),
            wanted: count,
            found,
            free,
        };
        let found = inventory.devices.iter_mut().find(|found| found.resource == *resource);
        let found = found.ok_or_else(|| too_few(0, 0))?;
        let own = claim(&claims, found, count as usize)
            .map_err(|free| too_few(found.devices.len(), free))?;
        keep(found, |device| own.iter().any(|(address, _)| *address == device.address));
        held.extend(own.into_iter().map(|(_, claim)| claim));
    }
    Ok(held)
}

/// With their addresses, or else how many were free.
fn claim(claims: &Claims, found: &Found, count: usize) -> Result<Vec<(String, Claim)>, usize> {
    let (claimant, mut free) = (Claimant::of(std::process::id()), 0);
    for _ in (0..TRIES).take_while(|_| found.devices.len() >= count) {
        let taken = found.devices.iter().filter_map(|device| {
            let claim = claims.take(found.resource.name(), device.identity(), &claimant);
            Some((device.address.clone(), claim.ok()?))
        });
        free = match taken.take(count).collect::<Vec<_>>() {
            taken if taken.len() == count => return Ok(taken),
            taken => taken.len(),
        };
        std::thread::sleep(Duration::from_millis(fastrand::u64(10..200)));
    }
    Err(if found.devices.len() < count { found.devices.len() } else { free })
}

/// No task may open the others.
fn keep(found: &mut Found, is_own: impl Fn(&Device) -> bool) {
    let others = found.devices.extract_if(.., |device| !is_own(device));
    found.withheld.extend(others.flat_map(|device| device.files));
}
