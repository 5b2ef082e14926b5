//! Why a job waits.

use std::collections::BTreeMap;

use allot_core::{Amount, Excess, Lack, Shortage, Standing, Unsafe, Wait};
use allot_protocol::client::Progress;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::node::Outage;
use crate::words::reason;
use crate::{Moment, Pool, Quantity};

/// Why a job's pending tasks wait. Further fields depend on the `kind`.
#[derive(Debug, Serialize, ToSchema)]
pub struct Waiting {
    /// Such as `room`, `limit`, `held` or `after`. More may come.
    kind: String,
    #[serde(flatten)]
    details: BTreeMap<String, Value>,
    message: String,
    /// Those that could end the wait.
    pools: Vec<Pool>,
}

impl Waiting {
    pub fn of(progress: &Progress) -> Option<Self> {
        let mut details: BTreeMap<_, _> =
            serde_json::from_value(details(progress.wait.as_ref()?)).ok()?;
        Some(Self {
            kind: serde_json::from_value(details.remove("kind")?).ok()?,
            details,
            message: reason::waiting(progress)?,
            pools: progress.pools.iter().map(Pool::new).collect(),
        })
    }
}

fn details(wait: &Wait) -> Value {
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
            let outage =
                json!(Outage::new(&allot_core::Outage { device: None, cause: cause.clone() }));
            json!({ "kind": outage["kind"], "node": node, "outages": [outage] })
        }
        Wait::Room { node, shortages, holders, outages, behind, starts_by, standing } => json!({
            "kind": "room",
            "node": node,
            "shortages": list(shortages),
            "holders": holders,
            "outages": outages.iter().map(Outage::new).collect::<Vec<_>>(),
            "behind": behind,
            "starts_by": starts_by.map(Moment::from),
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
            json!({ "kind": "out_of_time", "node": node, "ends": Moment::from(*ends) })
        }
        Wait::Barred(_) => json!({ "kind": "barred" }),
        Wait::Stopped(queue) => json!({ "kind": "queue_stopped", "queue": queue }),
        Wait::RunningJobs { queue, user, most } => {
            json!({ "kind": "running_jobs", "queue": queue, "user": user, "at_most": most })
        }
        Wait::Limit(excess) => beyond("limit", excess),
        Wait::Masters(excess) => beyond("masters", excess),
        Wait::LimitHeld { queue, job } => {
            json!({ "kind": "limit_held", "queue": queue, "behind": job })
        }
        Wait::GuaranteeHeld { queue, job } => {
            json!({ "kind": "guarantee_held", "queue": queue, "behind": job })
        }
        Wait::NotSafe(why) => match &**why {
            Unsafe::NoGuarantee(queue) => json!({ "kind": "not_safe", "queue": queue }),
            Unsafe::Guarantee(excess) | Unsafe::Allowance(excess) => beyond("not_safe", excess),
        },
        Wait::Reclaiming { victims, since } => {
            json!({ "kind": "reclaiming", "victims": victims.iter().map(|it| json!({ "job": it.job, "index": it.index })).collect::<Vec<_>>(), "since": Moment::from(*since) })
        }
        Wait::RoomOwed { job } => json!({ "kind": "room_held", "behind": job, "until": null }),
        Wait::RoomHeld { job, until, .. } => {
            json!({ "kind": "room_held", "behind": job, "until": until.map(Moment::from) })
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
    json!({ "resource": resource, "needed": Quantity::of(resource, needed), "free": Quantity::of(resource, free) })
}

fn beyond(
    kind: &str,
    Excess { queue, user, label, resource, bound, used, needed }: &Excess,
) -> Value {
    let [bound, used, needed] = [bound, used, needed].map(|value| Quantity::of(resource, *value));
    json!({
        "kind": kind,
        "queue": queue,
        "user": user,
        "label": label,
        "resource": resource,
        "bound": bound,
        "used": used,
        "needed": needed,
    })
}
