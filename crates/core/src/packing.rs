//! Choosing the nodes and devices of a task that has room.

use crate::nodes::{Booking, Node, Nodes, Scope, View};
use crate::{NodeId, Place, Request};

#[derive(Debug, Default)]
pub(crate) struct Packer;

impl Packer {
    /// Hears of each request as it is submitted.
    pub(crate) fn observe(&mut self, _request: &Request) {}

    pub(crate) fn place(
        &self,
        nodes: &Nodes,
        request: &Request,
        scope: &Scope<'_>,
        view: &View<'_>,
    ) -> Option<Vec<Place>> {
        if request.nodes.is_one() {
            return self.complete(Vec::new(), nodes, request, scope, view);
        }
        let mut parts = scope.by_part().into_iter();
        let (_, scope) = parts.find(|(_, scope)| nodes.has_room(request, scope, view))?;
        self.complete(Vec::new(), nodes, request, &scope, view)
    }

    /// Adds to `places` until the task has enough, if it can.
    pub(crate) fn complete(
        &self,
        mut places: Vec<Place>,
        nodes: &Nodes,
        request: &Request,
        scope: &Scope<'_>,
        view: &View<'_>,
    ) -> Option<Vec<Place>> {
        let mut used: Vec<NodeId> = places.iter().map(|place| place.node).collect();
        used.sort_unstable();
        while places.len() < request.nodes.count() {
            let (node, booking) = self.choose(nodes, request, scope, &|node| {
                used.binary_search(&node.id).is_err().then(|| view(node))?
            })?;
            places.push(Place { node: node.id, grant: node.grant(&booking) });
            if places.len() < request.nodes.count() {
                used.insert(used.partition_point(|&id| id < node.id), node.id);
            }
        }
        Some(places)
    }

    /// One node, and what to take there. `None` only if the request fits on none.
    fn choose<'a>(
        &self,
        nodes: &'a Nodes,
        request: &Request,
        scope: &Scope<'_>,
        view: &View<'_>,
    ) -> Option<(&'a Node, Booking)> {
        let node = nodes.vacant(request, scope, view).next()?;
        Some((node, scope.room(node, &*view(node)?)?.place(request)?))
    }
}
