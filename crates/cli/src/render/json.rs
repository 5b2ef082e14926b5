//! What `--json` prints. This is a public interface: add fields, and never change or drop one.

mod machines;
mod node;
mod queue;

use std::io::{BufWriter, Write};

use allot_core::{
    Amount, Exit, Grant, JobId, Lack, Loss, NodeId, Outage, Outcome, Resource, Running, Shortage,
    Standing, State, StopCause, Time, Unsafe, Wait,
};
use allot_protocol::client::{JobView, Progress, TaskView, Whereabouts};
use allot_protocol::{Command, OsText};
use serde_json::{Map, Value, json};

pub(crate) use self::machines::{pool, token};
pub(crate) use self::node::{inventory, node};
pub(crate) use self::queue::queue;
use super::{exit_code, outage, reason, stream, summary, timestamp};
use crate::error::Result;
use crate::site::Site;

pub(crate) fn print(value: &Value) -> Result<()> {
    let mut out = stream(false);
    writeln!(out, "{value}")?;
    Ok(out.flush()?)
}

pub(crate) fn print_list(values: impl IntoIterator<Item = Value>) -> Result<()> {
    let mut list = List::new();
    values.into_iter().try_for_each(|value| list.push(&value))?;
    list.finish()
}

/// An array that is printed as it grows, one item to a line.
pub(crate) struct List {
    out: BufWriter<Box<dyn Write>>,
    is_empty: bool,
}

impl List {
    pub(crate) fn new() -> Self {
        Self { out: stream(false), is_empty: true }
    }

    pub(crate) fn push(&mut self, value: &Value) -> Result<()> {
        let opening = if std::mem::take(&mut self.is_empty) { "[" } else { ",\n " };
        Ok(write!(self.out, "{opening}{value}")?)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        writeln!(self.out, "{}]", if self.is_empty { "[" } else { "" })?;
        Ok(self.out.flush()?)
    }
}

pub(crate) fn job(view: &JobView, site: &Site) -> Value {
    let JobView { progress: progress @ Progress { job, failure, nodes, .. }, spec, .. } = view;
    let is_shown = view.standing.has_control();
    let (words, each_line) = match &spec.command {
        _ if !is_shown => (None, None),
        Command::Words(words) => (Some(words.iter().map(text).collect::<Vec<_>>()), None),
        Command::EachLine(path) => (None, Some(text(path))),
        Command::Application => (None, None),
    };
    let demands = job.request.demands.iter().filter(|(_, demand)| !demand.amount.is_zero());
    let gpu = job.request.demands.get(&Resource::Gpu).cloned().unwrap_or_default();
    let running =
        job.running().map(|(id, task)| merged(json!({ "index": id.index }), running(nodes, task)));
    let succeeded = (job.state() == State::Succeeded).then_some(0);
    let application = progress.application.as_ref().zip(job.master.as_ref()).map(|(own, master)| {
        json!({ "id": own.id, "master": master.index, "url": own.url, "diagnostics": own.diagnostics })
    });
    json!({
        "id": job.id,
        "name": spec.name,
        "user": job.user,
        "queue": job.queue,
        "state": job.state(),
        "tasks": job.counts(),
        "message": summary(progress, spec.array.is_some()),
        "exit_code": failure.as_ref().and_then(|last| exit_code(&last.outcome)).or(succeeded),
        "waiting": waiting(progress),
        "running": running.collect::<Vec<_>>(),
        "warnings": view.notices.iter().map(outage::notice_json).collect::<Vec<_>>(),
        "command": words,
        "each_line": each_line,
        "application": application,
        "folder": (is_shown && job.master.is_none()).then(|| text(&spec.folder)),
        "output": spec.array.is_none().then(|| output(view, 0, site)),
        "array": spec.array,
        "at_most": job.at_most,
        "request": amounts(demands.map(|(resource, demand)| (resource, demand.amount))),
        "gpu_memory": gpu.memory,
        "gpu_models": gpu.models,
        "time_limit": job.request.time.map(|time| time.as_secs_f64()),
        "label": job.request.label,
        "nodes": job.request.nodes,
        "node": job.request.node,
        "lease": job.lease.map(|time| time.as_secs_f64()),
        "no_reclaim": job.request.protected,
        "reclaims": queue::reclaims(&job.reclaims),
        "priority": job.priority,
        "retries": job.retries,
        "held": job.held,
        "submitted": time(job.submitted),
        "started": job.started.map(time),
        "finished": job.finished.map(time),
    })
}

pub(crate) fn task(view: &JobView, task: &TaskView, site: &Site) -> Value {
    let ended = task.ended.iter().map(|ended| {
        let start = attempt(&task.nodes, ended.id.number, ended.places(), ended.started);
        merged(start, json!({ "ended": time(ended.ended), "outcome": outcome(&ended.outcome), "rank": ended.rank, "claimant": ended.claimant.as_ref().map(queue::claimant) }))
    });
    let running = (task.running.iter())
        .map(|it| merged(running(&task.nodes, it), json!({ "ended": null, "outcome": null })));
    let notices = view.notices.iter().filter(|notice| notice.attempt.index == task.index);
    let last = task.ended.last().filter(|_| task.state.is_finished());
    json!({
        "job": view.progress.job.id,
        "index": task.index,
        "state": task.state,
        "exit_code": last.and_then(|last| exit_code(&last.outcome)),
        "line": task.line.as_ref().map(text),
        "output": output(view, task.index, site),
        "warnings": notices.map(outage::notice_json).collect::<Vec<_>>(),
        "attempts": ended.chain(running).collect::<Vec<_>>(),
    })
}

pub(crate) fn why(id: JobId, state: State, message: &str, progress: &Progress) -> Value {
    json!({ "id": id, "state": state, "message": message, "waiting": waiting(progress) })
}

fn waiting(progress: &Progress) -> Option<Value> {
    let pools: Vec<_> = progress.pools.iter().map(pool).collect();
    let more = json!({ "message": reason::waiting(progress), "pools": pools });
    Some(merged(wait(progress.wait.as_ref()?), more))
}

fn wait(wait: &Wait) -> Value {
    let list = |shortages: &[Shortage]| shortages.iter().map(shortage).collect::<Vec<_>>();
    match wait {
        Wait::Held => json!({ "kind": "held" }),
        Wait::After(after) => {
            json!({ "kind": "after", "jobs": after.iter().map(|a| a.job).collect::<Vec<_>>() })
        }
        Wait::AtMost(most) => json!({ "kind": "at_most", "at_most": most }),
        Wait::NoNode => json!({ "kind": "no_node" }),
        Wait::NeverFits { node, shortages } => {
            json!({ "kind": "never_fits", "node": node, "shortages": list(shortages) })
        }
        Wait::Closed { node, cause } => {
            let outage = outage::json(&Outage { device: None, cause: cause.clone() });
            json!({ "kind": outage["kind"], "node": node, "outages": [outage] })
        }
        Wait::Room { node, shortages, holders, outages, behind, starts_by, standing } => json!({
            "kind": "room",
            "node": node,
            "shortages": list(shortages),
            "holders": holders,
            "outages": outages.iter().map(outage::json).collect::<Vec<_>>(),
            "behind": behind,
            "starts_by": starts_by.map(time),
            "owed_by": standing.as_deref().and_then(|standing| match standing {
                Standing::Owed(queue) => Some(queue),
                Standing::Kept(_) | Standing::Beyond(_) => None,
            }),
        }),
        Wait::Nodes { wanted, suitable, free } => {
            json!({ "kind": "nodes", "needed": wanted, "suitable": suitable, "free": free })
        }
        Wait::Pool => json!({ "kind": "pool" }),
        Wait::OutOfTime { node, ends } => {
            json!({ "kind": "out_of_time", "node": node, "ends": time(*ends) })
        }
        Wait::Barred(_) => json!({ "kind": "barred" }),
        Wait::Stopped(queue) => json!({ "kind": "queue_stopped", "queue": queue }),
        Wait::RunningJobs { queue, user, most } => {
            json!({ "kind": "running_jobs", "queue": queue, "user": user, "at_most": most })
        }
        Wait::Limit(excess) => merged(json!({ "kind": "limit" }), queue::excess(excess)),
        Wait::Masters(excess) => merged(json!({ "kind": "masters" }), queue::excess(excess)),
        Wait::LimitHeld { queue, job } => {
            json!({ "kind": "limit_held", "queue": queue, "behind": job })
        }
        Wait::GuaranteeHeld { queue, job } => {
            json!({ "kind": "guarantee_held", "queue": queue, "behind": job })
        }
        Wait::NotSafe(why) => merged(
            json!({ "kind": "not_safe" }),
            match &**why {
                Unsafe::NoGuarantee(queue) => json!({ "queue": queue }),
                Unsafe::Guarantee(excess) | Unsafe::Allowance(excess) => queue::excess(excess),
            },
        ),
        Wait::Reclaiming { victims, since } => {
            json!({ "kind": "reclaiming", "victims": queue::tasks(victims), "since": time(*since) })
        }
        Wait::RoomOwed { job } => json!({ "kind": "room_held", "behind": job, "until": null }),
        Wait::RoomHeld { job, until, .. } => {
            json!({ "kind": "room_held", "behind": job, "until": until.map(time) })
        }
    }
}

fn shortage(Shortage { resource, demand, lack }: &Shortage) -> Value {
    let (needed, free) = match *lack {
        Lack::Count { free, .. } => (demand.amount, free),
        Lack::Devices { free, .. } => (demand.amount, Amount::whole(free)),
        Lack::Share { free, needed } => (needed, free),
        _ => (demand.amount, Amount::ZERO),
    };
    json!({ "resource": resource, "needed": amount(resource, needed), "free": amount(resource, free) })
}

fn running(nodes: &Whereabouts, task: &Running) -> Value {
    let start = attempt(nodes, task.tries.attempts + 1, task.places(), task.started);
    let more = json!({
        "claimant": task.claimant.as_ref().map(queue::claimant),
        "unreachable": reason::silence_of([task].into_iter(), nodes).is_some(),
    });
    merged(merged(start, queue::charge(task.charge.as_ref())), more)
}

fn attempt<'a>(
    nodes: &Whereabouts,
    number: u32,
    places: impl Iterator<Item = (NodeId, &'a Grant)>,
    started: Time,
) -> Value {
    let places = places.map(|(node, grant)| {
        let parts = grant.0.iter().map(|part| {
            let amount = amount(&part.resource, part.amount);
            json!({ "resource": part.resource, "address": part.address, "amount": amount })
        });
        json!({ "node": nodes.get(&node).map(|node| &node.name), "grant": parts.collect::<Vec<_>>() })
    });
    let places: Vec<_> = places.collect();
    let first = merged(json!({ "attempt": number }), places.first().cloned().unwrap_or_default());
    merged(first, json!({ "ranks": places, "started": time(started) }))
}

fn outcome(outcome: &Outcome) -> Value {
    let kind = match (outcome.stop_cause(), outcome) {
        (Some(StopCause::Cancelled), _) => "cancelled",
        (Some(StopCause::TimeLimit), _) => "time_limit",
        (Some(StopCause::OutOfMemory), _) => "out_of_memory",
        (Some(StopCause::HungUp), _) => "hung_up",
        (Some(StopCause::Interrupted), _) => "interrupted",
        (Some(StopCause::Reclaimed), _) => "reclaimed",
        (Some(StopCause::LeaseRanOut), _) | (_, Outcome::Lost(Loss::Silence)) => "lease",
        (Some(StopCause::Displaced), _) => "displaced",
        (None, Outcome::Lost(Loss::NodeGone)) => "node_gone",
        (None, Outcome::NotStarted { .. }) => "not_started",
        (None, Outcome::Lost(Loss::Reboot)) => "reboot",
        (None, Outcome::Lost(Loss::KeeperDied)) => "keeper_died",
        (None, _) => "exited",
    };
    let signal = match outcome {
        Outcome::Ran { exit: Exit::Signal(signal), .. } => Some(signal),
        _ => None,
    };
    let message = reason::outcome(outcome);
    json!({ "kind": kind, "exit_code": exit_code(outcome), "signal": signal, "message": message })
}

fn output(
    JobView { progress, spec, standing, .. }: &JobView,
    index: u32,
    site: &Site,
) -> Option<String> {
    let [output, _] = super::files(progress.job.id, spec, index, site);
    output.filter(|_| standing.has_control()).map(|path| path.to_string_lossy().into_owned())
}

pub(super) fn amounts<'a>(
    amounts: impl Iterator<Item = (&'a Resource, Amount)>,
) -> Map<String, Value> {
    amounts.map(|(resource, value)| (resource.to_string(), amount(resource, value))).collect()
}

/// Memory is in bytes.
pub(super) fn amount(resource: &Resource, amount: Amount) -> Value {
    match resource {
        Resource::Memory => amount.bytes().into(),
        _ => amount.to_string().parse().map_or(Value::Null, Value::Number),
    }
}

fn time(time: Time) -> String {
    format!("{:.3}", timestamp(time))
}

fn text(text: &OsText) -> String {
    text.to_string_lossy().into_owned()
}

pub(super) fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}
