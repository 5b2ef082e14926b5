//! The users and groups that a policy names.

use std::collections::BTreeSet;

use allot_config::Places;
use allot_core::{Access, Policy};
use allot_protocol::client::Mention;

use super::located;
use super::queues::specs;

/// Each name is given only where it first comes. Patterns are left out.
pub fn mentions(policy: &Policy, places: &Places) -> Vec<Mention> {
    let (mut users, mut groups) = (BTreeSet::new(), BTreeSet::new());
    let mut found = Vec::new();
    let mut note = |who: &Access, by: &dyn Fn() -> String| {
        let (users, groups) = (unseen(&who.users, &mut users), unseen(&who.groups, &mut groups));
        if !users.is_empty() || !groups.is_empty() {
            found.push(Mention { by: by(), users, groups });
        }
    };
    for (path, spec) in specs(policy) {
        for who in spec.access.iter().chain([&spec.admins]) {
            note(who, &|| located(&path, places));
        }
    }
    for (rule, place) in policy.rules.iter().zip(&places.rules) {
        note(&rule.who, &|| format!("{place}: the rule"));
    }
    found
}

fn unseen<'a>(
    names: impl IntoIterator<Item = &'a String>,
    seen: &mut BTreeSet<String>,
) -> Vec<String> {
    let plain = names.into_iter().filter(|name| !name.contains(['*', '{']));
    plain.filter(|&name| seen.insert(name.clone())).cloned().collect()
}
