//! Each queue and template, with its amounts as written and in effect.

use std::collections::{BTreeMap, BTreeSet};

use allot_core::{Cluster, Policy, QueuePath, QueueSpec};

use super::{LEAF, PARENT, Queue};

/// Each comes before its children, and those before its templates.
pub fn divide<'a>(policy: &'a Policy, cluster: &Cluster) -> Vec<Queue<'a>> {
    let mut rounds = BTreeSet::new();
    find_rounds(&policy.root, 0, &mut rounds);
    // Templates that are alike are tried all at once: a division for each would be quadratic.
    let tried = rounds.into_iter().flat_map(|(depth, parents)| {
        let mut policy = policy.clone();
        make(&mut policy.root, depth, parents);
        policy.in_effect(cluster)
    });
    let mut effects = BTreeMap::new();
    for effect in policy.in_effect(cluster).into_iter().chain(tried) {
        effects.entry(effect.path.clone()).or_insert(effect);
    }
    let divided = |(path, spec)| Some(Queue { spec, effect: effects.remove(&path)? });
    specs(policy).filter_map(divided).collect()
}

/// As they are written, in the order of [`divide`].
pub(super) fn specs(policy: &Policy) -> impl Iterator<Item = (QueuePath, &QueueSpec)> {
    let mut left = vec![(QueuePath::root(), &policy.root)];
    std::iter::from_fn(move || {
        let (path, spec) = left.pop()?;
        let children = spec.children.iter().map(|child| (child.name.as_str(), child));
        let templates = [(LEAF, &spec.templates.leaf), (PARENT, &spec.templates.parent)];
        let templates = templates.into_iter().filter_map(|(name, it)| Some((name, it.as_deref()?)));
        left.extend(children.chain(templates).rev().map(|(name, it)| (path.child(name), it)));
        Some((path, spec))
    })
}

/// For each leaf template: the depth of its queue, and how many parents are made on the way to it.
fn find_rounds(spec: &QueueSpec, depth: usize, rounds: &mut BTreeSet<(usize, usize)>) {
    let chain = std::iter::successors(Some(spec), |spec| spec.templates.parent.as_deref());
    let with_leaf = chain.enumerate().filter(|(_, spec)| spec.templates.leaf.is_some());
    rounds.extend(with_leaf.map(|(parents, _)| (depth, parents)));
    spec.children.iter().for_each(|child| find_rounds(child, depth + 1, rounds));
}

fn make(spec: &mut QueueSpec, depth: usize, parents: usize) {
    if let Some(depth) = depth.checked_sub(1) {
        return spec.children.iter_mut().for_each(|child| make(child, depth, parents));
    }
    let (name, template) = match parents {
        0 => (LEAF, &spec.templates.leaf),
        _ => (PARENT, &spec.templates.parent),
    };
    if let Some(template) = template.as_deref() {
        let mut made = QueueSpec { name: name.to_owned(), ..template.clone() };
        make(&mut made, 0, parents.saturating_sub(1));
        spec.children.push(made);
    }
}
