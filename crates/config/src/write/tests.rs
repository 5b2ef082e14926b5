use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use allot_core::*;
use proptest::collection::{btree_map, btree_set, vec};
use proptest::option::{of, weighted};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::to_toml;
use crate::{Config, DeviceConfig, Supply};

fn read(text: &str) -> Config {
    let parsed = crate::file::parse(text, Path::new("allot.toml"), Path::new("/"));
    let mut config = parsed.unwrap_or_else(|error| panic!("{error}\n{text}")).0;
    (config.node.folder, config.yarn.keeps_grace) = (None, false);
    config
}

fn one_of<T: From<&'static str> + Debug>(
    all: &[&'static str],
) -> impl Strategy<Value = T> + use<T> {
    select(all.to_vec()).prop_map(T::from)
}

fn resource() -> impl Strategy<Value = Resource> {
    select(vec!["cpu", "memory", "gpu", "fpga", "acme.com/tpu", "GPUs"])
        .prop_map(|name| name.parse().unwrap())
}

fn label() -> impl Strategy<Value = Label> {
    one_of(&["h100", "a.b", "é"])
}

fn amount() -> impl Strategy<Value = Amount> {
    let units = prop_oneof![any::<u64>(), 0..3_000_000_000u64, (0..99u64).prop_map(|n| n << 30)];
    prop_oneof![units.prop_map(Amount::from_units), (0..9u32).prop_map(Amount::whole)]
}

fn percent() -> impl Strategy<Value = Amount> {
    (0..=Amount::whole(100).units()).prop_map(Amount::from_units)
}

fn time() -> impl Strategy<Value = Duration> {
    let unit = select(vec![1, 1000, 60_000, 86_400_000]);
    (1..5000u64, unit).prop_map(|(count, unit)| Duration::from_millis(count * unit))
}

fn per_resource<T: Clone + Debug + 'static>(
    absolute: fn(Amount) -> T,
    relative: impl Strategy<Value = T> + 'static,
) -> impl Strategy<Value = PerResource<T>> {
    let relative = relative.boxed();
    let each =
        btree_map(resource(), prop_oneof![amount().prop_map(absolute), relative.clone()], 0..3);
    (each, of(relative)).prop_map(|(each, rest)| PerResource { each, rest }).boxed()
}

fn caps() -> impl Strategy<Value = PerResource<Cap>> {
    per_resource(Cap::Absolute, percent().prop_map(Cap::Percent))
}

fn quota() -> impl Strategy<Value = Quota> {
    let relative =
        prop_oneof![percent().prop_map(Share::Percent), amount().prop_map(Share::Weight)];
    (per_resource(Share::Absolute, relative), caps())
        .prop_map(|(guarantee, limit)| Quota { guarantee, limit })
        .boxed()
}

fn access(names: &[&'static str]) -> impl Strategy<Value = Access> + use<> {
    (btree_set(one_of(&[names, &["*"]].concat()), 0..3), btree_set(one_of(names), 0..2))
        .prop_map(|(users, groups)| Access { users, groups })
}

fn jobs() -> impl Strategy<Value = JobLimits> {
    any::<[Option<u32>; 3]>().prop_map(|[running, waiting, unfinished]| JobLimits {
        running,
        waiting,
        unfinished,
    })
}

const PEOPLE: &[&str] = &["ana", "CORP\\o'neil", "a \"b\""];

prop_compose! {
    fn settings(people: &[&'static str])(
        (quota, general_limit, by_label) in (quota(), caps(), btree_map(label(), quota(), 0..2)),
        (jobs, user_jobs) in (jobs(), jobs()),
        user_limit in per_resource(
            UserCap::Absolute,
            prop_oneof![percent().prop_map(UserCap::Percent), amount().prop_map(UserCap::Times)],
        ),
        amounts in [btree_map(resource(), amount(), 0..3), btree_map(resource(), amount(), 0..3)],
        (default_time, max_time) in (of(time()), of(time())),
        (max_priority, reclaimable) in any::<(Option<i32>, Option<bool>)>(),
        (access, admins) in (of(access(people)), access(people)),
        labels in of(of(btree_set(label(), 0..3))),
        default_label in of(one_of(&["", "h100"])),
        state in select(vec![QueueState::Open, QueueState::Draining, QueueState::Stopped]),
        order in of(select(vec![Order::Fair, Order::Fifo])),
    ) -> QueueSpec {
        // Limits lie above all defaults, since the reader refuses those that clash.
        let [limits, defaults] = amounts.map(BTreeMap::into_iter);
        let half = Amount::from_units(u64::MAX / 2);
        let with_default = |mut only: BTreeSet<Label>| {
            only.insert("h100".into());
            LabelAccess::Only(only)
        };
        QueueSpec {
            quota, general_limit, by_label, jobs, user_jobs, user_limit, max_priority, reclaimable,
            access, admins, default_label, state, order, default_time,
            task_limit: limits.map(|(resource, amount)| (resource, amount + half)).collect(),
            default: defaults.map(|(resource, amount)| (resource, amount.min(half))).collect(),
            max_time: max_time.map(|time| time + Duration::from_secs(5000 * 86_400)),
            labels: labels.map(|only| only.map_or(LabelAccess::All, with_default)),
            ..QueueSpec::default()
        }
    }
}

fn templates() -> impl Strategy<Value = Templates> {
    let template = || settings(&["{queue}", "{queue}-admins"]).prop_map(Box::new).boxed();
    let parent = (template(), template()).prop_map(|(mut parent, leaf)| {
        parent.templates.leaf = Some(leaf);
        parent
    });
    (weighted(0.3, template()), weighted(0.2, parent), any::<Option<u32>>()).prop_map(
        |(leaf, parent, most)| {
            let most = most.filter(|_| leaf.is_some() || parent.is_some());
            Templates { leaf, parent, most }
        },
    )
}

fn tree(depth: usize) -> BoxedStrategy<QueueSpec> {
    let children = match depth {
        0 => Just(BTreeMap::new()).boxed(),
        _ => btree_map(one_of(&["a", "root", "x y", "é"]), tree(depth - 1), 0..3).boxed(),
    };
    let spec = (settings(PEOPLE).boxed(), templates().boxed(), children).prop_map(
        |(spec, templates, children)| {
            let children = children.into_iter().map(|(name, child)| QueueSpec { name, ..child });
            QueueSpec { templates, children: children.collect(), ..spec }
        },
    );
    spec.boxed()
}

/// Drops the percentages and weights that would be faults, and root's guarantee.
fn mend(spec: &mut QueueSpec, depth: usize) {
    let below = spec.templates.leaf.iter_mut().chain(&mut spec.templates.parent).map(Box::as_mut);
    spec.children.iter_mut().chain(below).for_each(|child| mend(child, depth + 1));
    for Quota { guarantee, .. } in spec.by_label.values_mut().chain([&mut spec.quota]) {
        guarantee
            .each
            .retain(|_, share| depth == 1 || (depth > 1 && matches!(share, Share::Absolute(_))));
        guarantee.rest.take_if(|_| depth != 1);
    }
}

prop_compose! {
    fn rule()(
        who in access(PEOPLE),
        name in of(any::<String>()),
        queue in of(one_of(&["default", "root.default", "{user}", "{group}.{name}", "{asked}"])),
        (overrides, create) in any::<(bool, bool)>(),
        otherwise in select(vec![Otherwise::Skip, Otherwise::Default, Otherwise::Refuse]),
    ) -> Rule {
        Rule { who, name, queue, overrides, create, otherwise }
    }
}

prop_compose! {
    fn policy()(
        mut root in tree(2),
        rules in vec(rule(), 0..3),
        default in of(select(vec!["default", "z"])),
        labels in btree_map(label(), any::<bool>().prop_map(|exclusive| LabelSpec { exclusive }), 0..3),
        half_life in time(),
        placement in select(vec![Placement::Pack, Placement::BestFit, Placement::Spread]),
    ) -> Policy {
        root.children.extend(["default", "z"].map(QueueSpec::named));
        root.children.sort_by(|one, other| one.name.cmp(&other.name));
        mend(&mut root, 0);
        let default = default.map(|name| name.parse().unwrap());
        Policy { root, rules, default, labels, half_life, placement }
    }
}

proptest! {
    // PROPTEST_CASES runs more of the same sequence.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7466), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_written_is_read_back(policy in policy(), grace in time(), label in of(label())) {
        let mut config = Config { policy, grace, ..Config::default() };
        config.node.label = label;
        let back = read(&to_toml(&config));
        prop_assert_eq!((back.policy, back.grace, back.node), (config.policy, grace, config.node));
    }
}

#[test]
fn a_policy_may_have_no_queue_called_default() {
    let mut config = Config::default();
    config.policy.root.children = vec![QueueSpec::named("a")];
    config.policy.default = None;
    assert_eq!(read(&to_toml(&config)), config);

    config.policy.root.templates.leaf = Some(Box::default());
    config.policy.default = Some(QueuePath::default());
    assert_eq!(read(&to_toml(&config)), config);
}

#[test]
fn writes_as_a_person_would() {
    let text = r#"[node]
cpus = 8
memory = "1536MiB"

[node.resources.gpu]
amount = 2

[node.resources."acme.com/seat"]
count = 5

[yarn]
names = { gpu = "acme.com/gpu" }

[[queue]]
name = "default"

[[queue]]
name = "users"
guarantee = "50%"
limit = { memory = "12GiB", gpu = 1.5, "*" = "80%" }
on.h100.guarantee = { gpu = 2 }

[queue.template]
users = ["{queue}"]

[[rule]]
queue = "users.{user}"
"#;
    let config = read(text);
    let two = DeviceConfig { amount: Some(2), ..DeviceConfig::default() };
    assert_eq!(config.node.resources[&Resource::Gpu], Supply::Devices(two));
    assert_eq!(to_toml(&config), text);
}
