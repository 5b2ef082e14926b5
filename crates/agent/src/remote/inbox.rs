//! The server's orders, in their order, each with its user's account on this machine.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use allot_protocol::Account;
use allot_protocol::agent::ToAgent;

use crate::{Errands, users};

const KEEP_FOR: Duration = Duration::from_secs(30);

/// `None` for the agent's own user.
type Found = Result<Option<Account>, String>;

/// An order for a user whom the agent cannot be.
pub(super) struct Refused {
    pub(super) order: ToAgent,
    pub(super) cause: String,
}

pub(super) struct Inbox {
    /// Each with the ping whose answer it waits for.
    orders: VecDeque<(ToAgent, Duration)>,
    answered: Duration,
    known: BTreeMap<Arc<str>, (Found, Instant)>,
    lookups: Errands<(Arc<str>, Found)>,
    is_looking: bool,
}

impl Inbox {
    pub(super) fn new(lookups: Errands<(Arc<str>, Found)>) -> Self {
        let (orders, answered, known, is_looking) = Default::default();
        Self { orders, answered, known, lookups, is_looking }
    }

    /// A lease counts from the last ping that was answered, so a task with one waits for a new ping.
    pub(super) fn push(&mut self, order: ToAgent, ping: impl FnOnce() -> Duration) {
        let is_leased = matches!(&order, ToAgent::Launch(launch) if launch.start.lease.is_some());
        self.orders.push_back((order, if is_leased { ping() } else { Duration::ZERO }));
    }

    pub(super) fn take_pong(&mut self, ping: Duration) {
        self.answered = ping;
    }

    pub(super) fn clear(&mut self) {
        self.orders.clear();
    }

    pub(super) fn take_users(&mut self) {
        self.known.retain(|_, (_, at)| at.elapsed() < KEEP_FOR);
        for (user, found) in self.lookups.take() {
            self.known.insert(user, (found, Instant::now()));
            self.is_looking = false;
        }
    }

    pub(super) fn pop(&mut self) -> Option<Result<ToAgent, Refused>> {
        let (order, _) = self.orders.front_mut().filter(|(_, ping)| *ping <= self.answered)?;
        let (user, account) = match order {
            ToAgent::Launch(launch) => (&launch.user, &mut launch.account),
            ToAgent::Exec { user, account, .. } => (&*user, account),
            _ => return self.orders.pop_front().map(|(order, _)| Ok(order)),
        };
        let found = match self.known.get(user).filter(|(_, at)| at.elapsed() < KEEP_FOR) {
            Some((found, _)) => found.clone(),
            None if std::mem::replace(&mut self.is_looking, true) => return None,
            None => {
                let (user, there) = (Arc::clone(user), account.clone());
                let look_up = move || (Arc::clone(&user), users::switch_to(&user, there.as_ref()));
                let error = self.lookups.send(look_up).err()?;
                self.is_looking = false;
                Err(format!("cannot look up its user: {error}"))
            }
        };
        let found = found.map(|found| *account = found);
        let (order, _) = self.orders.pop_front()?;
        Some(match found {
            Ok(()) => Ok(order),
            Err(cause) => Err(Refused { order, cause }),
        })
    }
}
