//! Users' and groups' names. They may come from a directory server that is slow or down, so no
//! lookup for a client is made in the server's loop.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use allot_agent::{Errands, users};
use allot_core::User;
use allot_protocol::Account;
use mio::{Registry, Token};
use nix::unistd::{self, Gid, Uid};

use crate::Caller;

const KEEP_FOR: Duration = Duration::from_secs(30);

/// Who a client is, as far as its connection says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Person {
    Local(Account),
    /// On another machine, where they may have other ids.
    Named(String, Option<Account>),
}

/// `None` for a name that this machine does not know.
pub(super) type Found = Option<Arc<Caller>>;

pub(super) struct Names {
    /// `None` while it is being looked up.
    known: BTreeMap<Person, Option<(Found, Instant)>>,
    lookups: Errands<(Person, Found)>,
}

impl Names {
    pub(super) fn new(registry: &Registry, token: Token) -> io::Result<Self> {
        Ok(Self { known: BTreeMap::new(), lookups: Errands::new(registry, token)? })
    }

    /// `None` if the answer is to come from [`take_found`](Self::take_found).
    pub(super) fn caller(&mut self, person: &Person) -> io::Result<Option<Found>> {
        self.known.retain(|_, known| known.as_ref().is_none_or(|(_, at)| at.elapsed() < KEEP_FOR));
        if let Some(known) = self.known.get(person) {
            return Ok(known.as_ref().map(|(found, _)| found.clone()));
        }
        let wanted = person.clone();
        self.lookups.send(move || {
            let account = match &wanted {
                Person::Local(account) => Some(account.clone()),
                Person::Named(name, there) => users::account_of(name, there.as_ref()),
            };
            let caller = |account: Account| {
                let user = look_up(&account);
                Caller {
                    account: (account.uid != Uid::effective().as_raw()).then_some(account),
                    user,
                }
            };
            (wanted, account.map(caller).map(Arc::new))
        })?;
        self.known.insert(person.clone(), None);
        Ok(None)
    }

    /// Call it for each event of its token.
    pub(super) fn take_found(&mut self) -> Vec<(Person, Found)> {
        let all = self.lookups.take();
        let now = Instant::now();
        self.known
            .extend(all.iter().map(|(person, found)| (person.clone(), Some((found.clone(), now)))));
        all
    }
}

/// The user whom this process runs as.
pub(super) fn operator() -> Caller {
    let (uid, gid) = (Uid::effective().as_raw(), Gid::effective().as_raw());
    let groups = unistd::getgroups().unwrap_or_default().into_iter().map(Gid::as_raw).collect();
    Caller { account: None, user: look_up(&Account { uid, gid, groups }) }
}

/// An id with no name goes by its number.
fn look_up(Account { uid, gid, groups }: &Account) -> User {
    let groups = [gid].into_iter().chain(groups.iter().filter(|&other| other != gid)).map(|&gid| {
        let group = unistd::Group::from_gid(Gid::from_raw(gid)).ok().flatten();
        group.map_or_else(|| gid.to_string(), |group| group.name)
    });
    User { name: users::name_of(*uid).into(), groups: groups.collect() }
}
