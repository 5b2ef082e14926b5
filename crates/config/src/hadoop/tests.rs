//! Folders written for each test, and read back.

mod amounts;
mod documents;
mod findings;
mod queues;
mod rules;
mod units;

use std::fs;

use allot_core::{Amount, Amounts, InEffect, QueueSpec};
use tempfile::TempDir;

use super::*;
use crate::units::parse_size;

const ONE_QUEUE: &str = "P.root.queues=a\nP.root.a.capacity=100";
const DOMINANT: &str = "P.resource-calculator=x.DominantResourceCalculator";

/// From lines of `key=value`, where `P.` is the scheduler's prefix. Line n stays line n.
fn xml(lines: &str) -> String {
    let properties = lines.lines().map(|line| {
        let (key, value) = line.trim_start().split_once('=').unwrap();
        let key = key.replacen("P.", SCHEDULER, 1);
        format!("<property><name>{key}</name><value>{value}</value></property>\n")
    });
    format!("<configuration>{}</configuration>", properties.collect::<String>())
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn from_files(files: &[(&str, &str)]) -> Import {
    let import = read(folder(files).path(), &BTreeMap::new());
    assert!(import.policy.iter().all(|policy| policy.faults().is_empty()), "{import:#?}");
    import
}

fn with_site(site: &str, queues: &str) -> Import {
    from_files(&[(load::SITE, &xml(site)), (load::QUEUES, &xml(queues))])
}

fn queues(queues: &str) -> Import {
    from_files(&[(load::QUEUES, &xml(queues))])
}

fn with_gpus(queues: &str) -> Import {
    with_site(&format!("yarn.resource-types=yarn.io/gpu\n{DOMINANT}"), queues)
}

#[test]
fn the_placement_is_kept_beside_yarns_queues() {
    let text = "scheduling.placement = 'spread'\nyarn.conf = '.'";
    let mut config = crate::file::tests::read(text).unwrap();
    config.import(folder(&[(load::QUEUES, &xml(ONE_QUEUE))]).path()).unwrap();
    assert_eq!(config.policy.root.children[0].name, "a");
    assert_eq!(config.policy.placement, allot_core::Placement::Spread);
}

/// Such as `cpu=2,memory=1G`.
fn amounts(text: &str) -> Amounts {
    let entries = text.split(',').filter_map(|entry| entry.split_once('='));
    let entries = entries.map(|(name, amount)| match name {
        "memory" => (Resource::Memory, Amount::from_bytes(parse_size(amount).unwrap())),
        _ => (name.parse().unwrap(), amount.parse().unwrap()),
    });
    entries.collect()
}

impl Import {
    #[track_caller]
    fn loaded(&self) -> &Policy {
        self.policy.as_ref().unwrap_or_else(|| panic!("{:#?}", self.findings))
    }

    #[track_caller]
    fn queue(&self, path: &str) -> &QueueSpec {
        path.split('.').fold(&self.loaded().root, |parent, name| {
            parent.children.iter().find(|child| child.name == name).unwrap()
        })
    }

    /// The guarantee and the limit, on a cluster with no labels.
    #[track_caller]
    fn effect(&self, path: &str, cluster: &str) -> (Amounts, Amounts) {
        let all = self.loaded().in_effect(&[(None, amounts(cluster))].into());
        let InEffect { limit, entitlements, .. } =
            all.into_iter().find(|queue| queue.path.short() == path).unwrap();
        (entitlements[0].guarantee.clone(), limit)
    }

    #[track_caller]
    fn error(&self) -> String {
        assert_eq!(self.policy, None);
        self.findings[0].to_string()
    }

    fn lines_of(&self, problem: impl Into<Problem>) -> Vec<usize> {
        let problem = problem.into();
        let found = self.findings.iter().filter(|finding| finding.problem == problem);
        found.flat_map(|finding| finding.place.line).collect()
    }
}
