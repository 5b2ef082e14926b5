//! Many agents in one thread. They speak the real protocol over TLS, and start no process.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use allot_core::{Amount, AttemptId, Device, NodeSpec, Outcome, Resource, Stock, Time};
use allot_protocol::Link;
use allot_protocol::agent::{End, FromAgent, Greeting, Start, ToAgent};
use allot_protocol::door::{self, Role};
use allot_protocol::node::{FromNode, Introduction, ToNode};
use allot_protocol::token::{Secret, Token};
use mio::{Events, Poll};

use crate::Result;

/// As real ones do by default. The server is patient, since a swarm rests during others' turns.
const PING_EVERY: Duration = Duration::from_secs(3);

pub(crate) struct Swarm {
    token: Token,
    poll: Poll,
    agents: Vec<Agent>,
    pinged: Instant,
    /// Tasks run on, and do not end at once.
    is_holding: bool,
    pub(crate) launched: usize,
}

struct Agent {
    key: Secret,
    link: Option<Link>,
    /// Until their ends are stored.
    tasks: BTreeMap<AttemptId, Start>,
}

impl Swarm {
    pub(crate) fn new(token: Token, size: usize) -> Result<Self> {
        let agent = |_| Agent { key: Secret::random(), link: None, tasks: BTreeMap::new() };
        let (poll, agents) = (Poll::new()?, (0..size).map(agent).collect());
        Ok(Self { token, poll, agents, pinged: Instant::now(), is_holding: false, launched: 0 })
    }

    /// Each has 8 CPUs and 4 GPUs.
    pub(crate) fn join(&mut self) -> Result<()> {
        for (number, agent) in self.agents.iter_mut().enumerate() {
            let name = format!("node{number}");
            let role = Role::Agent { name: name.clone(), key: agent.key.clone() };
            let mut call = door::dial(&self.token, role)?;
            call.channel.queue(&FromNode::Introduction(Introduction {
                only_as: None,
                address: call.own.ip().to_string(),
                server: call.server.ip(),
                time_left: None,
            }));
            let gpu = |n: u32| Device { address: n.to_string().into(), ..Device::default() };
            let mut stocks = vec![Stock::counted(Resource::Cpu, Amount::whole(8))];
            stocks.extend((0..4).map(|n| Stock::device(Resource::Gpu, gpu(n))));
            let node = NodeSpec { name, stocks, ..NodeSpec::default() };
            let running = agent.tasks.values().cloned().collect();
            let greeting = Greeting { node, running, ..Greeting::default() };
            call.channel.send(&FromNode::Report(FromAgent::Joined(Box::new(greeting))));
            agent.link = Some(Link::new(call.channel, self.poll.registry(), mio::Token(number))?);
        }
        (0..self.agents.len()).try_for_each(|number| self.attend(number))
    }

    /// Tasks that are held end when it is lifted.
    pub(crate) fn hold(&mut self, is_holding: bool) -> Result<()> {
        self.is_holding = is_holding;
        for Agent { link, tasks, .. } in self.agents.iter_mut().filter(|_| !is_holding) {
            let link = link.as_mut().ok_or("it has not joined")?;
            tasks.values().for_each(|start| link.channel.queue(&end(start.clone())));
            link.flush(self.poll.registry());
        }
        Ok(())
    }

    pub(crate) fn unstored(&self) -> usize {
        self.agents.iter().map(|agent| agent.tasks.len()).sum()
    }

    pub(crate) fn serve_until(
        &mut self,
        mut is_done: impl FnMut(&Self) -> Result<bool>,
    ) -> Result<()> {
        let mut events = Events::with_capacity(1024);
        while !is_done(self)? {
            self.poll.poll(&mut events, Some(Duration::from_millis(5)))?;
            events.iter().try_for_each(|event| self.attend(event.token().0))?;
            if self.pinged.elapsed() > PING_EVERY {
                self.pinged = Instant::now();
                let links = self.agents.iter_mut().filter_map(|agent| agent.link.as_mut());
                links.for_each(|link| link.channel.send(&FromNode::Ping(Duration::ZERO)));
            }
        }
        Ok(())
    }

    fn attend(&mut self, number: usize) -> Result<()> {
        let Agent { link: Some(link), tasks, .. } = &mut self.agents[number] else { return Ok(()) };
        while let Some(message) = link.channel.receive()? {
            match message {
                ToNode::Order(ToAgent::Launch(launch)) => {
                    self.launched += 1;
                    tasks.insert(launch.start.attempt, launch.start.clone());
                    if !self.is_holding {
                        link.channel.queue(&end(launch.start));
                    }
                }
                ToNode::Order(ToAgent::Stored(ends)) => {
                    ends.iter().for_each(|it| drop(tasks.remove(it)))
                }
                ToNode::Order(ToAgent::Stop(attempt)) => {
                    return Err(format!("{attempt} was stopped").into());
                }
                _ => {}
            }
        }
        link.flush(self.poll.registry());
        Ok(())
    }
}

fn end(start: Start) -> FromNode {
    let at = Time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64);
    FromNode::Report(FromAgent::Ended(End { start, outcome: Outcome::SUCCESS, at }))
}
