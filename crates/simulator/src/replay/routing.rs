//! Finding a place for a trace's queues in a policy that was not written for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use allot_core::{Policy, QueuePath, QueueRefusal, QueueSpec, Refusal, Scheduler, User};

use crate::{Trace, TraceJob};

/// The jobs of any further ones are rerouted.
const MOST_QUEUES: usize = 10_000;

/// A policy that says nothing of queues gets those that the trace names, with no guarantee or limit.
pub(super) fn with_queues_of(trace: &Trace, mut policy: Policy) -> Policy {
    let plain = Policy::default().root;
    let root = &mut policy.root;
    if root.children == plain.children && root.templates == plain.templates {
        let names: BTreeSet<_> = trace.jobs.iter().filter_map(|job| job.queue.as_deref()).collect();
        let paths = names.into_iter().filter_map(|name| name.parse().ok()).take(MOST_QUEUES);
        let default = QueuePath::default();
        let mut paths: Vec<QueuePath> =
            paths.filter(|path: &QueuePath| !path.is_within(&default)).collect();
        paths.sort_by(|one, other| one.parts().cmp(other.parts()));
        paths.iter().for_each(|path| add(root, &mut path.parts()));
    }
    policy
}

/// Paths must come in order.
fn add(parent: &mut QueueSpec, names: &mut dyn Iterator<Item = &str>) {
    let Some(name) = names.next() else { return };
    if parent.children.last().is_none_or(|last| last.name != name) {
        parent.children.push(QueueSpec::named(name));
    }
    if let Some(child) = parent.children.last_mut() {
        add(child, names);
    }
}

/// A job whose queue does not take jobs under this policy goes where one that names none would, and
/// is counted in `rerouted`.
pub(super) fn queue(
    scheduler: &Scheduler,
    job: &TraceJob,
    rerouted: &mut BTreeMap<Arc<str>, u64>,
) -> Result<QueuePath, Refusal> {
    let nobody = User::default();
    let (user, name) = (job.user.as_deref().unwrap_or(&nobody), job.name.as_deref());
    let route = |asked| match scheduler.route(user, asked, name.unwrap_or_default()) {
        Err(Refusal::Queue(refusal)) => match *refusal {
            QueueRefusal::NoAccess { queue, .. } if job.user.is_none() => Ok(queue),
            refusal => Err(refusal.into()),
        },
        verdict => verdict,
    };
    let verdict = route(job.queue.as_deref());
    let (Err(Refusal::Queue(refusal)), Some(asked)) = (&verdict, &job.queue) else {
        return verdict;
    };
    if let QueueRefusal::Unknown { .. } | QueueRefusal::HasChildren { .. } = **refusal
        && let Ok(path) = route(None)
    {
        *rerouted.entry(Arc::clone(asked)).or_default() += 1;
        return Ok(path);
    }
    verdict
}
