//! Asking for containers, and starting and stopping the agents in them.

use std::collections::BTreeMap;

use allot_yarn::messages::{
    Allocate, Allocated, Container, ContainerId, NodeId, Start, StartContainers, StopContainers,
};
use allot_yarn::{Fault, Identity};

use super::application::Session;
use super::ledger::{Agent, Placed};
use super::{Yarn, YarnError, command, words};

type Starts = BTreeMap<NodeId, Vec<(ContainerId, Start)>>;

impl Yarn {
    pub(super) fn heartbeat(&mut self, session: &mut Session) -> Result<(), YarnError> {
        self.stop_unwanted(session);
        // A grant crosses the count that was sent. The next call corrects it, and the third gives
        // back what was granted in between.
        for _ in 0..3 {
            let reply = self.allocate(session)?;
            let is_settled = reply.granted.is_empty();
            self.take(session, reply)?;
            if is_settled {
                break;
            }
        }
        Ok(())
    }

    fn allocate(&mut self, session: &mut Session) -> Result<Allocated, YarnError> {
        // The next call tells YARN that it may forget the last reply.
        self.ledger.save()?;
        let error = match session.scheduler.call(&Allocate {
            asks: vec![session.demand.ask(self.waiting.len())],
            releases: session.releases.iter().copied().collect(),
            response_id: session.response_id,
            progress: 0.0,
        }) {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        match &error.fault {
            Fault::Thrown { class, message } if is_refusal(class) && !self.waiting.is_empty() => {
                self.refuse_waiting(&format!("YARN can grant no such container: {message}"));
                self.allocate(session)
            }
            _ => Err(error.into()),
        }
    }

    fn take(&mut self, session: &mut Session, reply: Allocated) -> Result<(), YarnError> {
        session.response_id = reply.response_id;
        session.releases.clear();
        if let Some(token) = &reply.master_token {
            session.scheduler.identify(Identity::Token(token.clone()));
        }
        self.delay = Some(session.demand.delay(&session.queue, &reply));
        self.ledger.keep_tokens(reply.master_token, reply.node_tokens);
        let starts = self.place(session, reply.granted);
        for status in &reply.completed {
            self.ledger.end(status.id, &words::end(status));
        }
        // An agent must be on record before it can run.
        self.ledger.save()?;
        starts.into_iter().for_each(|(node, starts)| self.launch(session, &node, starts));
        Ok(())
    }

    fn place(&mut self, session: &mut Session, granted: Vec<Container>) -> Starts {
        let mut starts = Starts::new();
        for Container { id, node, resources, token, .. } in granted {
            // It may answer an ask from before the pool's shape was changed.
            let fits = session.demand.is_met_by(&resources);
            let Some(waiter) = fits.then(|| self.waiting.pop_front()).flatten() else {
                session.releases.insert(id);
                continue;
            };
            let context = command::context(&self.recipe, &waiter.name, &waiter.token);
            starts.entry(node.clone()).or_default().push((id, Start { context, token }));
            let placed = Placed { container: id, node, is_started: false, is_unwanted: false };
            self.ledger.agents.insert(waiter.name, Agent::Placed(placed));
        }
        starts
    }

    fn launch(&mut self, session: &mut Session, node: &NodeId, starts: Vec<(ContainerId, Start)>) {
        let (ids, starts): (Vec<_>, _) = starts.into_iter().unzip();
        let failures: BTreeMap<_, _> = match self.call_node(node, &StartContainers { starts }) {
            Ok(reply) => {
                reply.failures.into_iter().map(|it| (it.id, it.exception.message)).collect()
            }
            Err(error) => ids.iter().map(|&id| (id, error.to_string())).collect(),
        };
        for id in ids {
            if let Some(why) = failures.get(&id) {
                self.ledger.end(id, &words::with_details("it did not start", why));
                session.releases.insert(id);
            } else {
                self.ledger.mark_started(id);
            }
        }
    }

    /// The node reports an end once the process is gone, whereas a release counts as one at once.
    fn stop_unwanted(&mut self, session: &mut Session) {
        let is_due = |it: &Placed| it.is_unwanted && !session.stopping.contains(&it.container);
        for (node, ids) in self.ledger.by_node(is_due) {
            let reply = self.call_node(&node, &StopContainers { ids: ids.clone() });
            let stopping = reply.unwrap_or_default().stopping;
            session.releases.extend(ids.iter().filter(|id| !stopping.contains(id)));
            session.stopping.extend(ids);
        }
    }
}

fn is_refusal(class: &str) -> bool {
    matches!(class, "InvalidResourceRequestException" | "InvalidLabelResourceRequestException")
}
