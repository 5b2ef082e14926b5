//! What is valid, and yet may not be what the admin meant.

use std::collections::{BTreeMap, BTreeSet};

use allot_config::Places;
use allot_core::{Amounts, Cap, Cluster, Label, LabelAccess, QueueSpec, Remark, Resource, Share};

use super::{Queue, located, on};

/// Resources and labels that the cluster lacks, and guarantees that are not as they are written.
pub fn amount_warnings(queues: &[Queue<'_>], cluster: &Cluster, places: &Places) -> Vec<String> {
    let (mut warnings, mut total) = (Vec::new(), Amounts::default());
    cluster.values().for_each(|amounts| total.add(amounts));
    let lacks_label = |label: &Label| !cluster.contains_key(&Some(label.clone()));
    // What is missing is reported only where it first comes.
    let (mut told_resources, mut told_labels) = (BTreeSet::new(), BTreeSet::new());
    for Queue { spec, effect } in queues {
        let mut warn = |text| warnings.push(format!("{} {text}", located(&effect.path, places)));
        for resource in wanted(spec).filter(|resource| total.of(resource).is_zero()) {
            if told_resources.insert(resource) {
                warn(format!("names {resource}, and the cluster has none"));
            }
        }
        for label in labels(spec).filter(|label| lacks_label(label)) {
            if told_labels.insert(label) {
                warn(format!("names the label {label}, and no node has it"));
            }
        }
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (words, label, resource) in effect.remarks.iter().map(words) {
            if !total.of(resource).is_zero() && !label.as_ref().is_some_and(lacks_label) {
                alike.entry((label, words)).or_default().push(resource.name());
            }
        }
        for ((label, [before, after]), resources) in alike {
            let resources = resources.join(" and ");
            warn(format!("{before} {resources}{}{after}", on(label)));
        }
    }
    warnings
}

/// What goes before and after the resources' names.
fn words(remark: &Remark) -> ([&'static str; 2], &Option<Label>, &Resource) {
    match remark {
        Remark::Shrunk { label, resource } => {
            let cause = " than is written: with its siblings, it asks for more than there is";
            (["is guaranteed less", cause], label, resource)
        }
        Remark::Capped { label, resource } => {
            (["is guaranteed less", " than is written: its limit is lower"], label, resource)
        }
        Remark::EmptyAllowance { label, resource } => {
            let effect = ", so none of its tasks that ask for any is safe from reclaim; name it in \
                          the guarantee, or guarantee its siblings less";
            (["has an empty allowance of", effect], label, resource)
        }
    }
}

/// The resources that it names with more than nothing.
fn wanted(spec: &QueueSpec) -> impl Iterator<Item = &Resource> {
    let quotas = || spec.by_label.values().chain([&spec.quota]);
    let shares = quotas().flat_map(|quota| &quota.guarantee.each).map(|(resource, share)| {
        let (Share::Absolute(figure) | Share::Percent(figure) | Share::Weight(figure)) = *share;
        (resource, figure)
    });
    let caps = quotas().map(|quota| &quota.limit).chain([&spec.general_limit]);
    let caps = caps.flat_map(|caps| &caps.each).map(|(resource, cap)| {
        let (Cap::Absolute(figure) | Cap::Percent(figure)) = *cap;
        (resource, figure)
    });
    let all = shares.chain(caps).chain(spec.task_limit.iter()).chain(spec.default.iter());
    let named = all.filter(|(_, figure)| !figure.is_zero()).map(|(resource, _)| resource);
    named.chain(spec.user_limit.each.keys())
}

fn labels(spec: &QueueSpec) -> impl Iterator<Item = &Label> {
    let allowed = match &spec.labels {
        Some(LabelAccess::Only(labels)) => Some(labels),
        Some(LabelAccess::All) | None => None,
    };
    let default = spec.default_label.iter().filter(|label| !label.is_empty());
    spec.by_label.keys().chain(allowed.into_iter().flatten()).chain(default)
}
