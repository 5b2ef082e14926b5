//! Writing queues, and the settings that go with them, as the text of an `allot.toml`.

mod queue;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

use allot_core::{Access, Otherwise, Policy, QueuePath, Rule};

use self::text::{Text, key, string};
use crate::units::{exact_size, exact_time};
use crate::{Config, ConfigError, NodeConfig, Supply, YarnConfig};

/// Writes what YARN's files can say: the policy, the grace period, YARN's names, and the node's
/// label and amounts. Whatever has its default is left out.
pub fn to_toml(config: &Config) -> String {
    let mut text = Text::default();
    node(&mut text, &config.node);
    text.section("[reclaim]");
    let grace = Some(config.grace).filter(|&grace| grace != Config::default().grace);
    text.optional("grace", grace.map(|grace| string(&exact_time(grace))));
    yarn(&mut text, &config.yarn, &config.policy);
    scheduling(&mut text, &config.policy);
    for (label, spec) in &config.policy.labels {
        text.open(format!("[label.{}]", key(label)));
        text.optional("exclusive", spec.exclusive.then_some(true));
    }
    queue::tree(&mut text, &config.policy.root, &QueuePath::root());
    config.policy.rules.iter().for_each(|one| rule(&mut text, one));
    text.finish()
}

/// Whether the text would be accepted.
pub fn check(text: &str) -> Result<(), ConfigError> {
    crate::file::parse(text, Path::new("allot.toml"), Path::new("/")).map(drop)
}

fn node(text: &mut Text, node: &NodeConfig) {
    text.section("[node]");
    text.optional("cpus", node.cpus.map(text::number));
    text.optional("memory", node.memory.map(|bytes| string(&exact_size(bytes))));
    text.optional("label", node.label.as_deref().map(string));
    for (resource, supply) in &node.resources {
        text.open(format!("[node.resources.{}]", key(resource.name())));
        match supply {
            Supply::Counter(count) => text.set("count", text::number(*count)),
            Supply::Devices(devices) => text.optional("amount", devices.amount),
        }
    }
}

fn yarn(text: &mut Text, yarn: &YarnConfig, policy: &Policy) {
    let usual = YarnConfig::default().all_names();
    let mut names = yarn.names.clone();
    names.retain(|resource, name| usual.get(resource) != Some(name));
    // A type of the site's own may look like a slip of the pen.
    let odd = policy.resources().into_iter().filter(|resource| yarn.meant(resource).is_some());
    names.extend(odd.map(|resource| (resource.clone(), resource.to_string())));
    text.section("[yarn]");
    text.table("names", names.iter().map(|(resource, name)| (resource.name(), string(name))));
}

fn scheduling(text: &mut Text, policy: &Policy) {
    let usual = Policy::default();
    let is_listed =
        policy.root.children.iter().any(|child| child.name == QueuePath::default().name());
    text.section("[scheduling]");
    if policy.default != usual.default || !is_listed {
        text.set("default_queue", string(policy.default.as_ref().map_or("", queue::name)));
    }
    if policy.half_life != usual.half_life {
        text.set("half_life", string(&exact_time(policy.half_life)));
    }
    if policy.placement != usual.placement {
        text.set("placement", string(policy.placement.name()));
    }
}

fn rule(text: &mut Text, rule: &Rule) {
    text.open("[[rule]]");
    if rule.who != Access::everyone() {
        queue::access(text, ["users", "groups"], &rule.who);
    }
    text.optional("job_name", rule.name.as_deref().map(string));
    match &rule.queue {
        Some(queue) => text.set("queue", string(queue)),
        None => text.set("refuse", true),
    }
    text.optional("override", rule.overrides.then_some(true));
    text.optional("create", (!rule.create).then_some(false));
    match rule.otherwise {
        Otherwise::Skip => {}
        Otherwise::Default => text.set("otherwise", string("default")),
        Otherwise::Refuse => text.set("otherwise", string("refuse")),
    }
}
