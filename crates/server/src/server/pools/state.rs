//! One pool, as far as its manager has told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use allot_config::PoolConfig;
use allot_core::{Device, Need, NodeSpec, Offer, Ramp, Resource, Stock, Terms, Time, Waste};
use allot_pools::Stage;
use allot_protocol::client::PoolView;

use super::RoundResult;

/// Between listings, while agents come or go, and otherwise.
const LIST_EVERY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
/// It doubles with each failure in a row.
const BACKOFF: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(300));
/// After this long with no failure, the earlier ones no longer count.
const FORGIVEN: Duration = Duration::from_secs(600);
/// After waiting this long for an agent, the next pool is asked too.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) config: PoolConfig,
    pub(super) ramp: Ramp,
    pub(super) need: Need,
    pub(super) members: BTreeMap<String, Member>,
    pub(super) is_stalled: bool,
    /// Those that the manager lists and that have ended, or that no token is for.
    leftovers: Vec<String>,
    /// Those that it has been told to stop; when it is told again, and how often it has been.
    told: (BTreeSet<String>, Time, u32),
    is_in_round: bool,
    /// `None` until it has been asked what an earlier server left.
    listed: Option<Time>,
    failures: u32,
    /// Those of the failures that were of listings alone, and end with the next good one.
    blind: u32,
    last_error: Option<(Time, String)>,
    retry_at: Option<Time>,
    warnings: Vec<String>,
    waste: Vec<Waste>,
    /// Those of the last node to join, which the next is likely to share.
    learned: Option<Terms>,
}

/// An agent that has been asked for.
#[derive(Debug)]
pub(super) struct Member {
    pub(super) token: u64,
    pub(super) stage: Stage,
    pub(super) is_stopping: bool,
    has_run: bool,
    asked: Time,
}

impl Member {
    pub(super) fn new(token: u64, asked: Time) -> Self {
        Self { token, stage: Stage::Waiting(None), is_stopping: false, has_run: false, asked }
    }

    pub(super) fn is_running(&self) -> bool {
        self.stage == Stage::Running
    }
}

impl Pool {
    pub(super) fn new(config: PoolConfig, members: BTreeMap<String, Member>) -> Self {
        Self {
            ramp: match members.len() {
                0 => Ramp::new(config.growth),
                found => Ramp::resume(config.growth, found as u32),
            },
            config,
            need: Need::default(),
            members,
            is_stalled: false,
            leftovers: Vec::new(),
            told: Default::default(),
            is_in_round: false,
            listed: None,
            failures: 0,
            blind: 0,
            last_error: None,
            retry_at: None,
            warnings: Vec::new(),
            waste: Vec::new(),
            learned: None,
        }
    }

    /// An edit may be what ends its failures.
    pub(super) fn with(self, config: PoolConfig) -> Self {
        if config == self.config {
            return self;
        }
        let ramp = Ramp::resume(config.growth, self.ramp.target());
        Self { config, ramp, failures: 0, retry_at: None, learned: None, waste: Vec::new(), ..self }
    }

    pub(super) fn is_active(&self) -> bool {
        let has_agents = !self.members.is_empty() || !self.leftovers.is_empty();
        has_agents || self.need.has_backlog || self.ramp.target() > 0 || self.listed.is_none()
    }

    /// `own` is the server's user, unless that is root.
    pub(super) fn offer(&self, own: Option<&Arc<str>>) -> Offer {
        let PoolConfig { name, shape, growth, preference, run_as, .. } = &self.config;
        let stocks = shape.amounts.iter().flat_map(|(resource, amount)| match resource {
            Resource::Cpu | Resource::Memory => vec![Stock::counted(resource.clone(), amount)],
            _ => Vec::from_iter((0..amount.rounded_up()).map(|address| {
                let mut device =
                    Device { address: address.to_string().into(), ..Device::default() };
                if *resource == Resource::Gpu {
                    (device.model, device.memory) = (shape.gpu_model.clone(), shape.gpu_memory);
                }
                Stock::device(resource.clone(), device)
            })),
        });
        let terms = self.learned.clone().unwrap_or_else(|| Terms {
            only_for: own.filter(|_| run_as.is_none()).cloned(),
            pool: Some(name.as_str().into()),
            longest: self.config.manager.time().map(usable),
            ends: None,
        });
        let node = NodeSpec {
            name: format!("a node of the pool {name}"),
            label: shape.label.clone(),
            stocks: stocks.collect(),
            terms,
        };
        Offer { node, most: growth.max, ratio: growth.ratio, preference: *preference }
    }

    /// From a node that has joined. Returns the longest time limit that it is good for.
    pub(super) fn learn(&mut self, terms: &Terms, now: Time) -> Option<Duration> {
        let seen = terms.ends.map(|end| usable(end.since(now)));
        let asked = self.config.manager.time().map(usable);
        let known = asked.or(self.learned.as_ref().and_then(|it| it.longest));
        // So that nodes which differ by seconds count as alike.
        let is_alike = |&known: &Duration| {
            terms.ends.is_some_and(|end| now + known < end) && seen < Some(known + known / 10)
        };
        let longest = known.filter(is_alike).or(seen);
        // One node that came late, or got less, says nothing of the next.
        let offered = asked.or(longest.and(longest.max(known)));
        self.learned = Some(Terms { longest: offered, ends: None, ..terms.clone() });
        (self.failures, self.retry_at) = (0, None);
        longest
    }

    pub(super) fn set_need(&mut self, need: Need, now: Time) {
        self.ramp.set_backlog(need.has_backlog, now);
        if need.has_backlog {
            self.waste.clone_from(&need.waste);
        }
        self.need = need;
    }

    /// Returns whether it has stalled, or got going again.
    pub(super) fn review(&mut self, now: Time) -> bool {
        self.retry_at.take_if(|due| *due <= now);
        if self.last_error.as_ref().is_some_and(|&(at, _)| at + FORGIVEN <= now) {
            (self.failures, self.blind) = (0, 0);
        }
        let is_late = |member: &Member| !member.has_run && member.asked + PATIENCE < now;
        let is_stalled = self.failures > 0 || self.members.values().any(is_late);
        std::mem::replace(&mut self.is_stalled, is_stalled) != is_stalled
    }

    /// For how long a node that takes none of the tasks is kept, needed or not. It may only be
    /// reconnecting.
    pub(super) fn unfit_timeout(&self) -> Duration {
        self.config.growth.idle_timeout.max(LIST_EVERY.1)
    }

    pub(super) fn release(&mut self, name: &str) {
        self.members.get_mut(name).into_iter().for_each(|member| member.is_stopping = true);
    }

    /// It no longer counts, but is stopped until it is no longer listed. Returns its token.
    pub(super) fn write_off(&mut self, name: &str) -> Option<u64> {
        let (name, member) = self.members.remove_entry(name)?;
        self.leftovers.push(name);
        Some(member.token)
    }

    /// If it is time for one: whom to stop, and how many to start.
    pub(super) fn begin_round(&mut self, now: Time) -> Option<(Vec<String>, usize)> {
        let staying = self.members.values().filter(|member| !member.is_stopping).count();
        let room = (self.config.growth.max as usize).saturating_sub(self.members.len());
        let may_start = self.listed.is_some() && self.retry_at.is_none();
        let starts = (self.ramp.target() as usize).saturating_sub(staying).min(room)
            * usize::from(may_start);
        let stopping = self.members.iter().filter(|(_, member)| member.is_stopping);
        let unwanted: BTreeSet<_> =
            stopping.map(|(name, _)| name).chain(&self.leftovers).cloned().collect();
        let (told, again, times) = &mut self.told;
        let has_stops = !unwanted.is_subset(told);
        let is_changing = !self.leftovers.is_empty()
            || self.members.values().any(|it| it.is_stopping || !it.is_running());
        let pause = if is_changing { LIST_EVERY.0 } else { LIST_EVERY.1 };
        let is_due = match self.listed {
            None => self.retry_at.is_none(),
            Some(at) => (is_changing || staying > 0) && at + pause <= now,
        };
        if self.is_in_round || !(starts > 0 || has_stops || is_due) {
            return None;
        }
        self.is_in_round = true;
        let is_repeated = *again <= now && !unwanted.is_empty();
        let stop = unwanted.iter().filter(|&name| is_repeated || !told.contains(name));
        let stop = stop.cloned().collect();
        if has_stops || is_repeated {
            *times = if has_stops { 0 } else { times.saturating_add(1) };
            *again = now + backoff(*times);
        }
        *told = unwanted;
        Some((stop, starts))
    }

    /// Returns the agents that are gone, with their tokens.
    pub(super) fn end_round(
        &mut self,
        RoundResult { mut failure, listing }: RoundResult,
        now: Time,
    ) -> Vec<(String, u64)> {
        self.is_in_round = false;
        self.listed = self.listed.map(|_| now);
        let mut gone = Vec::new();
        match listing {
            Err(cause) => {
                self.blind += u32::from(failure.is_none() && self.retry_at.is_none());
                failure = failure.or(Some(cause));
            }
            Ok(listing) => {
                self.failures = self.failures.saturating_sub(std::mem::take(&mut self.blind));
                self.retry_at.take_if(|_| self.failures == 0);
                (self.listed, self.warnings) = (Some(now), listing.warnings);
                let stages = BTreeMap::from_iter(listing.agents);
                self.members.retain(|name, member| {
                    let account = match stages.get(name) {
                        Some(Stage::Ended(account)) => Some(account.as_str()),
                        None => member.has_run.then_some("its manager no longer knows it"),
                        Some(stage) => {
                            member.stage = stage.clone();
                            member.has_run |= member.is_running();
                            return true;
                        }
                    };
                    if let Some(account) = account.filter(|_| !member.is_stopping) {
                        failure.get_or_insert_with(|| format!("{name} has ended: {account}"));
                    }
                    gone.push((name.clone(), member.token));
                    false
                });
                self.leftovers =
                    stages.into_keys().filter(|it| !self.members.contains_key(it)).collect();
            }
        }
        if let Some(failure) = failure {
            self.fail(failure, now);
        }
        gone
    }

    fn fail(&mut self, cause: String, now: Time) {
        if self.last_error.as_ref().is_none_or(|(_, last)| *last != cause) {
            tracing::warn!("pool {}: {cause}", self.config.name);
        }
        self.last_error = Some((now, cause));
        // Listings go on meanwhile, and do not put the next try off.
        if self.retry_at.is_none() {
            self.retry_at = Some(now + backoff(self.failures));
            self.failures += 1;
        }
    }

    /// What a job that waits for it would want to hear of.
    pub(super) fn news(&self) -> impl PartialEq + use<> {
        let stages = self.members.values().map(|member| member.stage.clone()).collect::<Vec<_>>();
        (stages, self.last_error.clone().map(|(_, cause)| cause))
    }

    pub(super) fn view(&self, starting: usize, live: usize, delay: Option<String>) -> PoolView {
        let PoolConfig { name, manager, shape, growth, .. } = &self.config;
        PoolView {
            name: name.clone(),
            manager: manager.name().to_owned(),
            shape: shape.amounts.clone(),
            min: growth.min,
            max: growth.max,
            target: self.ramp.target(),
            starting: starting as u32,
            live: live as u32,
            leaving: (self.members.len() - starting - live) as u32,
            delay,
            last_error: self.last_error.clone(),
            is_failing: self.failures > 0,
            retry_at: self.retry_at,
            warnings: self.warnings.clone(),
            waste: self.waste.clone(),
        }
    }
}

fn backoff(times: u32) -> Duration {
    BACKOFF.1.min(BACKOFF.0 * (1 << times.min(16)))
}

/// Of an allocation's time. The rest is for the agent to start, and for the task to be placed.
fn usable(time: Duration) -> Duration {
    Duration::from_secs((time - (time / 10).min(Duration::from_secs(60))).as_secs())
}
