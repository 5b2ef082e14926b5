//! What one task holds.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Amount, Amounts, DeviceId, NodeId, Resource};

/// Amounts and devices on one node. It names them, so it stays true when the node changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub resource: Resource,
    /// The device, unless the resource is only counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Arc<str>>,
    /// That device's hardware, which is still the task's if it gets another address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Arc<str>>,
    pub amount: Amount,
}

/// A task's grant on one of its nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub node: NodeId,
    pub grant: Grant,
}

impl Part {
    /// Which of its resource's devices it is of, given each one's address and identity. Where its
    /// identity is gone, that may only have changed its form, so the address is kept from others.
    pub fn find<'a, T>(
        &self,
        devices: impl Iterator<Item = (T, &'a str, Option<&'a str>)> + Clone,
    ) -> Option<T> {
        let own = self.identity.as_deref();
        let by_identity = own.and_then(|_| devices.clone().find(|&(.., other)| own == other));
        let by_address =
            || devices.clone().find(|&(_, other, _)| self.address.as_deref() == Some(other));
        by_identity.or_else(by_address).map(|(device, ..)| device)
    }
}

impl Grant {
    pub fn parts_of(&self, resource: &Resource) -> impl Iterator<Item = &Part> {
        self.0.iter().filter(move |part| part.resource == *resource)
    }

    /// Each by the address that it had when it was granted, with the share of it that is held.
    pub fn devices(&self) -> impl Iterator<Item = (DeviceId, Amount)> {
        self.0.iter().filter_map(|Part { resource, address, amount, .. }| {
            Some((DeviceId { resource: resource.clone(), address: address.clone()? }, *amount))
        })
    }

    pub fn amounts(&self) -> Amounts {
        self.0.iter().map(|part| (part.resource.clone(), part.amount)).collect()
    }

    pub fn addresses(&self, resource: &Resource) -> impl Iterator<Item = &str> {
        self.parts_of(resource).filter_map(|part| part.address.as_deref())
    }
}
