//! Which keeper runs what, and when one is started or let go.

use std::collections::BTreeMap;
use std::time::Duration;

use allot_core::{AttemptId, Loss, Outcome, Time};
use allot_protocol::agent::{End, Start};
use allot_protocol::keeper::{FromKeeper, ToKeeper};

use crate::{Host, KeeperEvent, KeeperId, Remains};

/// How long a spare keeper waits for another task. One waits for good.
const SPARE_FOR: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Keepers {
    all: BTreeMap<KeeperId, Keeper>,
    /// When to try again, since no keeper could be started.
    pub(super) retry_at: Option<Time>,
}

#[derive(Debug)]
struct Keeper {
    role: Role,
    running: Option<Start>,
    /// Reported, but not yet stored.
    owed: Vec<AttemptId>,
    idle_since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// An earlier agent's, not yet heard from.
    Found,
    /// An earlier agent's. It may be of an older version, so it only finishes its task.
    Adopted,
    Own,
    Dismissed,
    Gone,
}

impl Keeper {
    fn new(role: Role) -> Self {
        Self { role, running: None, owed: Vec::new(), idle_since: Time::default() }
    }

    fn is_free(&self) -> bool {
        self.role == Role::Own && self.running.is_none()
    }

    fn runs(&self, attempt: AttemptId) -> bool {
        self.running.as_ref().is_some_and(|start| start.attempt == attempt)
    }
}

impl Keepers {
    /// `found` are those of earlier agents.
    pub(super) fn new(found: Vec<KeeperId>) -> Self {
        Self {
            all: found.into_iter().map(|id| (id, Keeper::new(Role::Found))).collect(),
            retry_at: None,
        }
    }

    pub(super) fn unheard(&self) -> impl Iterator<Item = KeeperId> {
        self.all.iter().filter(|(_, keeper)| keeper.role == Role::Found).map(|(&id, _)| id)
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Start> {
        self.all.values().filter_map(|keeper| keeper.running.as_ref())
    }

    pub(super) fn task_of(&self, id: KeeperId) -> Option<&Start> {
        self.all.get(&id)?.running.as_ref()
    }

    pub(super) fn know(&self, attempt: AttemptId) -> bool {
        self.all.values().any(|keeper| keeper.runs(attempt) || keeper.owed.contains(&attempt))
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.spares().map(|(_, due)| due).chain(self.retry_at).min()
    }

    /// Returns the ends that are news.
    pub(super) fn hear(
        &mut self,
        host: &mut impl Host,
        id: KeeperId,
        event: KeeperEvent,
        now: Time,
    ) -> Vec<End> {
        let Some(keeper) = self.all.get_mut(&id) else { return Vec::new() };
        let ends = match event {
            KeeperEvent::Said(FromKeeper::Hello { running, mut ended, .. }) => {
                match keeper.role {
                    Role::Found => keeper.role = Role::Adopted,
                    // Its journal has spoken for it, and its task may have ended since.
                    Role::Adopted => ended.retain(|end| keeper.runs(end.start.attempt)),
                    _ => return Vec::new(),
                }
                keeper.running = running;
                ended
            }
            KeeperEvent::Said(FromKeeper::Ended(end)) => {
                (keeper.running, keeper.idle_since) = (None, now);
                vec![end]
            }
            KeeperEvent::Said(FromKeeper::Relay(..)) => return Vec::new(),
            KeeperEvent::Gone(remains) => mourn(keeper, remains, now),
        };
        keeper.owed.extend(ends.iter().map(|end| end.start.attempt));
        self.let_go(host, id);
        ends
    }

    /// Finds a keeper for a task. A machine that is out of processes or descriptors delays tasks,
    /// and fails none.
    pub(super) fn assign(
        &mut self,
        host: &mut impl Host,
        start: &Start,
        now: Time,
    ) -> Option<KeeperId> {
        let id = self.warmest().or_else(|| self.start(host, now))?;
        self.all.entry(id).or_insert_with(|| Keeper::new(Role::Own)).running = Some(start.clone());
        Some(id)
    }

    pub(super) fn tell(&self, host: &mut impl Host, attempt: AttemptId, message: &ToKeeper) {
        if let Some((&id, _)) = self.all.iter().find(|(_, keeper)| keeper.runs(attempt)) {
            host.send(id, message);
        }
    }

    pub(super) fn tell_all(
        &self,
        host: &mut impl Host,
        is_meant: impl Fn(&Start) -> bool,
        message: &ToKeeper,
    ) {
        let meant =
            self.all.iter().filter(|(_, keeper)| keeper.running.as_ref().is_some_and(&is_meant));
        meant.for_each(|(&id, _)| host.send(id, message));
    }

    pub(super) fn forget(&mut self, host: &mut impl Host, mut stored: Vec<AttemptId>) {
        stored.sort_unstable();
        let mut relieved = Vec::new();
        for (&id, keeper) in &mut self.all {
            let forgotten = keeper.owed.extract_if(.., |owed| stored.binary_search(owed).is_ok());
            let forgotten: Vec<_> = forgotten.collect();
            if !forgotten.is_empty() {
                host.send(id, &ToKeeper::Forget(forgotten));
                relieved.push(id);
            }
        }
        relieved.into_iter().for_each(|id| self.let_go(host, id));
    }

    pub(super) fn dismiss_spares(&mut self, host: &mut impl Host, now: Time) {
        let due: Vec<_> = self.spares().filter(|&(_, due)| due <= now).collect();
        due.into_iter().for_each(|(id, _)| self.dismiss(host, id));
    }

    fn start(&mut self, host: &mut impl Host, now: Time) -> Option<KeeperId> {
        if self.retry_at.is_some_and(|due| now < due) {
            return None;
        }
        let started = host.start_keeper().inspect_err(|error| {
            if self.retry_at.replace(now + RETRY_AFTER).is_none() {
                tracing::error!("tasks are delayed, because no keeper can be started: {error}");
            }
        });
        started.ok()
    }

    /// The free keeper that worked last.
    fn warmest(&self) -> Option<KeeperId> {
        let free = self.all.iter().filter(|(_, keeper)| keeper.is_free());
        free.max_by_key(|(_, keeper)| keeper.idle_since).map(|(&id, _)| id)
    }

    /// The keepers that can be done without, and from when.
    fn spares(&self) -> impl Iterator<Item = (KeeperId, Time)> {
        let warmest = self.warmest();
        (self.all.iter())
            .filter(move |&(&id, k)| k.is_free() && k.owed.is_empty() && Some(id) != warmest)
            .map(|(&id, keeper)| (id, keeper.idle_since + SPARE_FOR))
    }

    /// Parts with a keeper that will get no more work, once it has nothing more to give.
    fn let_go(&mut self, host: &mut impl Host, id: KeeperId) {
        let done = self.all.get(&id).filter(|k| k.running.is_none() && k.owed.is_empty());
        match done.map(|keeper| keeper.role) {
            Some(Role::Adopted) => self.dismiss(host, id),
            Some(Role::Gone) => {
                self.all.remove(&id);
                host.discard(id);
            }
            _ => {}
        }
    }

    fn dismiss(&mut self, host: &mut impl Host, id: KeeperId) {
        self.all.insert(id, Keeper::new(Role::Dismissed));
        host.dismiss(id);
    }
}

/// The ends that a keeper which is gone did not report itself.
fn mourn(keeper: &mut Keeper, remains: Remains, now: Time) -> Vec<End> {
    let Remains { mut ended, mut unfinished, is_from_earlier_boot } = remains;
    if keeper.role != Role::Found {
        ended.retain(|end| keeper.runs(end.start.attempt));
        unfinished = keeper.running.take().filter(|_| ended.is_empty());
    }
    keeper.role = Role::Gone;
    let loss = if is_from_earlier_boot { Loss::Reboot } else { Loss::KeeperDied };
    ended.extend(unfinished.map(|start| End { start, outcome: Outcome::Lost(loss), at: now }));
    ended
}
