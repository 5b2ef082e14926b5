//! `allot queues` and `allot reload`.

use allot_config::ConfigFile;
use allot_core::{Amount, Entitlement, PartUse, QueueState, QueueUse, Resource};
use allot_protocol::client::{Ask, Reply};

use crate::args::Format;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::render::{self, json, note, plural, printable, queue, tree};
use crate::site::Site;

pub(super) fn queues(site: &Site, format: Format) -> Result<()> {
    let Reply::Queues(queues) = Client::new(site).ask(Ask::Queues)? else {
        return Err(Error::Unexpected);
    };
    if format.json {
        return json::print_list(queues.iter().map(allot_api::Queue::new));
    }
    let header = ["RESOURCE", "GUARANTEE", "USED", "BORROWED", "LIMIT", "WAITING", "NOTE"];
    tree::table(header, queues.iter().map(|queue| (&queue.path, rows(queue))).collect()).print()
}

pub(super) fn reload(site: &Site) -> Result<()> {
    let named = site.named.as_ref().map(|file| file.path.clone().into());
    let usual = ConfigFile::usual().and_then(|path| std::path::absolute(path).ok()).map(Into::into);
    match Client::new(site).ask(Ask::Reload { named, usual })? {
        Reply::Reloaded { path, warnings, retired } => {
            warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
            for queue in retired {
                let name = printable(queue.short());
                note(format_args!(
                    "warning: queue {name} is no longer in the file, and drains with no guarantee or limit"
                ));
            }
            note(format_args!("{} is in effect", path.display()));
            Ok(())
        }
        Reply::NotReloaded(cause) => Err(Error::NotReloaded(cause)),
        _ => Err(Error::Unexpected),
    }
}

/// One for each resource of the general nodes and of each label's, devices first.
fn rows(queue: &QueueUse) -> Vec<[String; 7]> {
    let mut notes = Some(notes(queue));
    let mut rows = Vec::new();
    for PartUse { entitlement, used, borrowed, waiting } in &queue.parts {
        let Entitlement { label, guarantee, allowance, limit } = entitlement;
        let mut resources: Vec<_> = limit.iter().collect();
        resources.sort_by_key(|(resource, _)| matches!(resource, Resource::Cpu | Resource::Memory));
        for (resource, limit) in resources {
            let show = |amount| render::amount(resource, amount);
            let or_blank =
                |amount: Amount| if amount.is_zero() { "-".to_owned() } else { show(amount) };
            let waiting = waiting.of(resource);
            if [limit, used.of(resource), waiting].iter().all(|amount| amount.is_zero())
                && label.is_some()
            {
                continue;
            }
            let allowance = allowance.get(resource).map(|amount| format!("({})", show(amount)));
            rows.push([
                label
                    .as_ref()
                    .map_or(resource.to_string(), |label| format!("{resource} on {label}")),
                guarantee.get(resource).map(show).or(allowance).unwrap_or("-".to_owned()),
                or_blank(used.of(resource)),
                or_blank(borrowed.of(resource)),
                show(limit),
                or_blank(waiting),
                notes.take().unwrap_or_default(),
            ]);
        }
    }
    rows
}

fn notes(queue: &QueueUse) -> String {
    let state = (queue.state != QueueState::Open).then(|| queue::state(queue.state).to_owned());
    let jobs = [(queue.running_jobs, "running"), (queue.waiting_jobs, "waiting")];
    let jobs = jobs.into_iter().filter(|&(count, _)| count > 0);
    let jobs = jobs.map(|(count, doing)| format!("{} {doing}", plural(count, "job")));
    state.into_iter().chain(jobs).collect::<Vec<_>>().join(", ")
}
