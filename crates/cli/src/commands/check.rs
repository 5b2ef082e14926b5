//! `allot check`.

mod cluster;
mod least;

use std::path::Path;

use allot_api::review;
use allot_config::{Config, ConfigFile, Places};
use allot_core::Cluster;
use allot_protocol::client::Mention;
use allot_server::hook_warning;
use allot_web::Tls;
use nix::unistd::{Group, User};

pub(crate) use self::cluster::ClusterError;
use crate::args::check::Check;
use crate::error::{REFUSED, Result};
use crate::render::check::Messages;
use crate::render::{self, json};

/// What is checked, and on which cluster.
struct Subject {
    config: Config,
    places: Places,
    cluster: Cluster,
}

pub(super) fn check(flag: Option<&Path>, args: &Check) -> Result<u8> {
    let mut messages = Messages::default();
    let subject = subject(flag, args, &mut messages).map_err(|error| messages.refuse(error)).ok();
    let mut queues = Vec::new();
    if let Some(Subject { config, places, cluster }) = &subject {
        queues = review::divide(&config.policy, cluster);
        messages.warnings.extend(review::amount_warnings(&queues, cluster, places));
        if args.cluster.is_empty() && args.hadoop_conf.is_none() {
            messages.warnings.extend(strangers(&review::mentions(&config.policy, places)));
        }
        // Only warnings, since the server may be another user, or on another machine.
        messages.warnings.extend(missing_files(config));
    }

    if args.format.json {
        let cluster = subject.as_ref().map(|subject| subject.cluster.clone()).unwrap_or_default();
        json::print(&render::check::json(&queues, &cluster, &messages))?;
    } else if subject.is_some() {
        render::check::print(&queues)?;
    }
    messages.print();
    Ok(if messages.errors.is_empty() { 0 } else { REFUSED })
}

/// What a server would find out only later.
pub(super) fn missing_files(config: &Config) -> impl Iterator<Item = String> {
    let tls = config.web.tls.as_ref().and_then(|(chain, key)| Tls::read(chain, key).err());
    let tls = tls.map(|error| format!("[web] {error}"));
    tls.into_iter().chain(config.hook.as_ref().and_then(hook_warning))
}

/// Warns of those whom this machine does not know. A lookup that fails proves nothing.
pub(super) fn strangers(mentions: &[Mention]) -> impl Iterator<Item = String> {
    mentions.iter().flat_map(|Mention { by, users, groups }| {
        let users = users.iter().filter(|name| User::from_name(name) == Ok(None));
        let groups = groups.iter().filter(|name| Group::from_name(name) == Ok(None));
        let all = users.map(|name| ("user", name)).chain(groups.map(|name| ("group", name)));
        all.map(move |(kind, name)| format!("{by} names the {kind} {name}, which is unknown here"))
    })
}

fn subject(flag: Option<&Path>, args: &Check, messages: &mut Messages) -> Result<Subject> {
    let path = ConfigFile::named(flag).or_else(ConfigFile::usual);
    let file = path.map(|path| ConfigFile::read(&path)).transpose()?;
    let written_node = file.as_ref().map_or(Config::default().node, |it| it.config.node.clone());
    let ConfigFile { config, places, import, .. } =
        ConfigFile::with_yarn(file, args.hadoop_conf.as_deref())?.unwrap_or_default();
    let own_node = if args.hadoop_conf.is_some() { written_node } else { config.node.clone() };

    let cluster = if args.cluster.is_empty() {
        let mut machine = cluster::machine(&own_node, &mut messages.warnings)?;
        match import.as_ref().filter(|_| args.hadoop_conf.is_some()) {
            Some(import) => {
                cluster::describe(&mut machine, &import.node);
                let least = least::cluster(&config.policy, &machine);
                messages.notes.push(render::check::assumed(&least));
                least
            }
            None => cluster::installed(own_node, machine, &config, &mut messages.notes),
        }
    } else {
        cluster::given(&args.cluster, &config)?
    };
    let Some(import) = import else { return Ok(Subject { config, places, cluster }) };
    // What YARN would do on a cluster that is only assumed says little.
    match args.cluster.is_empty() && args.hadoop_conf.is_some() {
        true => messages.add(&import.findings),
        false => messages.add(&import.findings_on(&cluster)),
    }
    Ok(Subject { config, places, cluster })
}
