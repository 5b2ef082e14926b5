//! Pools and tokens.

use allot_protocol::client::{Holder, PoolView, TokenView};
use serde::Serialize;
use utoipa::ToSchema;

use crate::words::pool::warnings;
use crate::{Moment, Quantities, quantities};

#[derive(Debug, Serialize, ToSchema)]
pub struct Pool {
    name: String,
    manager: String,
    /// What each of its nodes has.
    shape: Quantities,
    min: u32,
    max: u32,
    target: u32,
    starting: u32,
    live: u32,
    leaving: u32,
    /// Why a node that was asked for has not joined.
    delay: Option<String>,
    last_error: Option<String>,
    last_error_at: Option<Moment>,
    /// It asks for no node until then.
    retry_at: Option<Moment>,
    warnings: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Token {
    id: u64,
    name: Option<String>,
    /// `user` or `agent`.
    kind: &'static str,
    user: Option<String>,
    node: Option<String>,
    vouch: bool,
    run_as: Option<String>,
    pool: Option<String>,
    created: Moment,
    expires: Option<Moment>,
}

impl Pool {
    pub fn new(pool: &PoolView) -> Self {
        let PoolView { min, max, target, starting, live, leaving, .. } = *pool;
        let (last_error_at, last_error) = pool.last_error.clone().unzip();
        Self {
            name: pool.name.clone(),
            manager: pool.manager.clone(),
            shape: quantities(pool.shape.iter()),
            min,
            max,
            target,
            starting,
            live,
            leaving,
            delay: pool.delay.clone(),
            last_error,
            last_error_at: last_error_at.map(Into::into),
            retry_at: pool.retry_at.map(Into::into),
            warnings: warnings(pool).collect(),
        }
    }
}

impl Token {
    pub fn new(token: &TokenView) -> Self {
        let TokenView { id, name, holder, pool, created, expires } = token.clone();
        let (kind, user, node, vouch, run_as) = match holder {
            Holder::User(user) => ("user", user, None, false, None),
            Holder::Agent { node, vouches, run_as } => ("agent", None, node, vouches, run_as),
        };
        Self {
            id,
            name,
            kind,
            user,
            node,
            vouch,
            run_as,
            pool,
            created: created.into(),
            expires: expires.map(Into::into),
        }
    }
}
