//! What `pools --json` and `token list --json` print.

use allot_protocol::client::{Holder, PoolView, TokenView};
use serde_json::{Value, json};

use super::{amounts, time};
use crate::render::pool::warnings;

pub(crate) fn pool(pool: &PoolView) -> Value {
    let PoolView { name, manager, shape, min, max, target, starting, live, leaving, .. } = pool;
    json!({
        "name": name,
        "manager": manager,
        "shape": amounts(shape.iter()),
        "min": min,
        "max": max,
        "target": target,
        "starting": starting,
        "live": live,
        "leaving": leaving,
        "delay": pool.delay,
        "last_error": pool.last_error.as_ref().map(|(_, cause)| cause),
        "last_error_at": pool.last_error.as_ref().map(|(at, _)| time(*at)),
        "retry_at": pool.retry_at.map(time),
        "warnings": warnings(pool).collect::<Vec<_>>(),
    })
}

pub(crate) fn token(TokenView { id, name, holder, pool, created, expires }: &TokenView) -> Value {
    let (kind, user, node, vouches, run_as) = match holder {
        Holder::User(user) => ("user", user, &None, false, &None),
        Holder::Agent { node, vouches, run_as } => ("agent", &None, node, *vouches, run_as),
    };
    json!({
        "id": id,
        "name": name,
        "kind": kind,
        "user": user,
        "node": node,
        "vouch": vouches,
        "run_as": run_as,
        "pool": pool,
        "created": time(*created),
        "expires": expires.map(time),
    })
}
