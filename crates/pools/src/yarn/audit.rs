//! Comparing the ledger with the containers that YARN has.
//!
//! A heartbeat tells of each grant and each end once, so a crash on either side can lose one.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use allot_yarn::messages::{ContainerId, ContainerState, GetContainers, GetStatuses};

use super::application::Session;
use super::ledger::Placed;
use super::{Yarn, YarnError, words};

const INTERVAL: Duration = Duration::from_secs(10);
/// As long as YARN waits for a silent node, unless it is configured otherwise.
const LOST_AFTER: Duration = Duration::from_secs(600);

impl Yarn {
    pub(super) fn audited_heartbeat(&mut self) -> Result<(), YarnError> {
        let Some(mut session) = self.session.take() else { return Ok(()) };
        let outcome = match Instant::now() < session.next_audit {
            true => self.heartbeat(&mut session),
            false => self.audit(&mut session),
        };
        // A lost reply is repeated within the session. An exception may mean that it is over.
        if !outcome.as_ref().is_err_and(YarnError::is_thrown) {
            self.session = Some(session);
        }
        outcome
    }

    fn audit(&mut self, session: &mut Session) -> Result<(), YarnError> {
        // Listed first, so that the heartbeat brings any grant and any end that the list shows.
        let listed = self.manager.call(&GetContainers { attempt: session.attempt })?.containers;
        let listed: BTreeSet<_> = listed.into_iter().map(|container| container.id).collect();
        let before = self.containers();
        self.heartbeat(session)?;
        let after = self.containers();
        session.releases.extend(listed.difference(&after).filter(|id| !before.contains(id)));
        // A stop may have been lost too, and saying it again does no harm.
        session.stopping.clear();

        let (now, is_missing) = (Instant::now(), |id: &&ContainerId| !listed.contains(id));
        let since = |id: &ContainerId| (*id, self.missing.get(id).copied().unwrap_or(now));
        self.missing = before.intersection(&after).filter(is_missing).map(since).collect();
        self.ask_nodes(session);
        session.next_audit = Instant::now() + INTERVAL;
        Ok(())
    }

    fn containers(&self) -> BTreeSet<ContainerId> {
        self.ledger.placed().map(|placed| placed.container).collect()
    }

    /// A ResourceManager that has restarted lists a container only once its node has called in.
    fn ask_nodes(&mut self, session: &mut Session) {
        let is_in_doubt = |it: &Placed| !it.is_started || self.missing.contains_key(&it.container);
        for (node, ids) in self.ledger.by_node(is_in_doubt) {
            let mut ends = Vec::new();
            match self.call_node(&node, &GetStatuses { ids: ids.clone() }) {
                Ok(reply) => {
                    for status in reply.statuses {
                        match status.state() {
                            ContainerState::Complete => ends.push((status.id, words::end(&status))),
                            _ => self.ledger.mark_started(status.id),
                        }
                    }
                    let unknown = |id| (id, "its node does not have it".to_owned());
                    ends.extend(reply.failures.iter().map(|failure| unknown(failure.id)));
                }
                Err(error) => {
                    let is_lost = |id: &ContainerId| {
                        self.missing.get(id).is_some_and(|since| since.elapsed() > LOST_AFTER)
                    };
                    let lost = |id| (id, format!("it is lost with its node: {error}"));
                    ends.extend(ids.into_iter().filter(is_lost).map(lost));
                }
            }
            for (id, how) in ends {
                self.ledger.end(id, &how);
                session.releases.insert(id);
            }
        }
    }
}
