//! An agent as a process of its own, on another machine than its server's.
//!
//! It cannot tell a partition from a dead server, so it only ever calls again. Its keepers need
//! neither it nor the server.

mod allotment;
mod courier;
mod inbox;
pub(crate) mod log;
mod options;
mod uplink;
mod vouching;

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use allot_config::Home;
use allot_core::Time;
use allot_discovery::claim::Claim;
use allot_protocol::agent::ToAgent;
use allot_protocol::application::Spent;
use allot_protocol::door::{Call, DialError, Role};
use allot_protocol::node::{FromNode, Introduction, ToNode};
use allot_protocol::reader::Part;
use mio::{Events, Poll, Token};
use rustix::process::DumpableBehavior;

use self::courier::Courier;
use self::inbox::Inbox;
pub use self::options::{Options, Pooled, RemoteError};
use self::uplink::Uplink;
use self::vouching::Vouching;
use crate::{Agent, Clock, Errands, Host, LocalHost, Outfit, Setup, premises, reader, users};

const SIGNALS: Token = Token(0);
const SERVER: Token = Token(1);
const CALLS: Token = Token(2);
const USERS: Token = Token(3);
const READS: Token = Token(4);

/// How long a starting agent waits for a keeper to speak for itself.
const KEEPERS_PATIENCE: Duration = Duration::from_secs(2);
/// How long one that is being ended waits for the server to hear of its tasks.
const LAST_WORDS: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub struct RemoteAgent {
    agent: Agent<LocalHost>,
    courier: Courier,
    inbox: Inbox,
    uplink: Uplink,
    reads: Errands<(u64, Result<Option<Part>, String>)>,
    vouching: Option<Vouching>,
    home: Home,
    address: Option<String>,
    pooled: Option<Pooled>,
    /// When it last had a task or a server.
    last_needed: Instant,
    /// Since when its manager has been ending it.
    leaving: Option<Instant>,
    clock: Clock,
    poll: Poll,
    _held: (File, UnixStream, Vec<Claim>),
}

impl RemoteAgent {
    /// Returns once earlier tasks are accounted for.
    pub fn start(options: Options) -> Result<Self, RemoteError> {
        premises::raise_limits();
        // Tasks of the same account could otherwise read the token in its environment.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .map_err(std::io::Error::from)?;
        let (home, lock, key) = options.take_home()?;
        let Options { token, node, visible, pooled, .. } = options;
        let is_root = rustix::process::geteuid().is_root();
        let Outfit { mut inventory, isolation, claim_folder } =
            Outfit::discover(&node, visible.as_deref(), is_root)?;
        let claims = pooled.as_ref().map(|pooled| {
            allotment::take(
                &mut inventory,
                &pooled.devices,
                visible.as_deref(),
                &claim_folder,
                &home,
            )
        });
        let claims = claims.transpose()?.unwrap_or_default();
        inventory.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

        let poll = Poll::new()?;
        let (registry, name) = (poll.registry(), inventory.name.clone());
        let (host, keepers) = LocalHost::open(
            home.clone(),
            &inventory,
            &isolation,
            claim_folder,
            &node.scratch,
            registry.try_clone()?,
        )?;
        let setup = Setup {
            inventory,
            protection: isolation.protection,
            boot: crate::boot_id()?,
            logs: home.logs(),
            is_remote: true,
            is_tied: pooled.is_some(),
            ..Setup::default()
        };
        let mut agent = Self {
            agent: Agent::new(host, setup, keepers),
            courier: Courier::new(home.logs(), name.clone()),
            inbox: Inbox::new(Errands::new(registry, USERS)?),
            uplink: Uplink::new(token.clone(), Role::Agent { name, key }, registry)?,
            reads: Errands::new(registry, READS)?,
            vouching: (is_root && pooled.is_none()).then(|| Vouching::new(token)),
            home,
            address: node.address,
            pooled,
            last_needed: Instant::now(),
            leaving: None,
            clock: Clock::default(),
            _held: (lock, premises::watch_signals(registry, SIGNALS)?, claims),
            poll,
        };
        agent.exchange();
        let began = Instant::now();
        while !agent.courier.is_ready() && began.elapsed() < KEEPERS_PATIENCE && agent.turn()? {}
        let silent = agent.agent.unheard();
        agent.agent.host().speak_for(&silent);
        Ok(agent)
    }

    /// Unless it is a pool's, tasks run on after it returns.
    pub fn run(mut self) -> Result<(), RemoteError> {
        let result = loop {
            match self.turn() {
                Ok(true) => {}
                other => break other.map(drop),
            }
        };
        if self.pooled.is_some() {
            self.agent.host().delete_scratch(&Spent::Node);
            fs::remove_dir_all(self.home.folder()).ok();
        }
        result
    }

    /// Waits for something to happen, and deals with it. Returns whether to go on.
    fn turn(&mut self) -> Result<bool, RemoteError> {
        let mut events = Events::with_capacity(256);
        let timeout = self.timeout();
        match self.poll.poll(&mut events, Some(timeout)) {
            Err(error) if error.kind() != std::io::ErrorKind::Interrupted => {
                return Err(error.into());
            }
            _ => {}
        }
        for token in events.iter().map(mio::event::Event::token) {
            match token {
                SIGNALS if self.pooled.is_none() => return Ok(false),
                SIGNALS => self.leave(),
                CALLS => self.take_call()?,
                USERS => self.inbox.take_users(),
                READS => {
                    for (number, part) in self.reads.take() {
                        self.uplink.queue(&FromNode::Read(number, part));
                    }
                }
                SERVER => {}
                _ => self.agent.host().handle(token),
            }
        }
        self.hear_server()?;
        self.exchange();
        if self.courier.is_ready() {
            self.uplink.step(self.courier.shortest_lease());
        }
        Ok(!self.is_done())
    }

    fn timeout(&mut self) -> Duration {
        let now = self.clock.now();
        let timers = [self.agent.poll_timeout(), self.agent.next_survey()];
        let is_watching = self.courier.has_tasks() || self.leaving.is_some();
        let longest = match self.courier.is_ready() {
            true => self.uplink.timeout(self.courier.shortest_lease()),
            false => LOOK_EVERY,
        };
        (timers.into_iter().flatten().map(|due: Time| due.since(now)))
            .chain(is_watching.then_some(LOOK_EVERY))
            .fold(longest, Duration::min)
    }

    fn take_call(&mut self) -> Result<(), DialError> {
        let Some(Call { own, server, channel }) = self.uplink.take_call()? else { return Ok(()) };
        self.uplink.open(channel);
        let uid = rustix::process::geteuid();
        self.uplink.queue(&FromNode::Introduction(Introduction {
            only_as: (!uid.is_root()).then(|| users::name_of(uid.as_raw()).into()),
            address: self.address.clone().unwrap_or_else(|| own.ip().to_canonical().to_string()),
            server: server.ip(),
            time_left: self.pooled.as_ref().and_then(Pooled::time_left),
        }));
        self.courier.rejoin();
        if self.leaving.is_some() {
            self.uplink.queue(&FromNode::Leaving);
        }
        Ok(())
    }

    fn hear_server(&mut self) -> Result<(), RemoteError> {
        loop {
            match self.uplink.receive() {
                Ok(None) => return Ok(()),
                Ok(Some(ToNode::Order(order))) => self.inbox.push(order, || self.uplink.ping()),
                Ok(Some(ToNode::Pong(heard))) => {
                    self.agent.renew_leases(heard);
                    self.inbox.take_pong(heard);
                }
                Ok(Some(ToNode::Logged(attempt, length))) => self.courier.logged(attempt, length),
                Ok(Some(ToNode::Settings { grace, vouches, .. })) => {
                    self.agent.set_grace(grace);
                    self.vouching.take_if(|_| vouches).into_iter().for_each(Vouching::start);
                }
                Ok(Some(ToNode::Read(number, reading))) => {
                    let read = move || (number, reader::read_by_name(*reading));
                    if let Err(error) = self.reads.send(read) {
                        self.uplink.queue(&FromNode::Read(number, Err(error.to_string())));
                    }
                }
                Ok(Some(ToNode::Dismissed(cause))) => return Err(RemoteError::Dismissed(cause)),
                Err(uplink::Lost) => {
                    // The server takes what the next greeting leaves out for never begun.
                    self.inbox.clear();
                    self.agent.lose_server();
                    return Ok(());
                }
            }
        }
    }

    /// Passes messages between the server, the agent and its machine.
    fn exchange(&mut self) {
        let now = self.clock.now();
        while let Some(event) = self.agent.host().poll_event() {
            self.agent.handle_host(event, now);
        }
        while let Some(order) = self.inbox.pop() {
            match order {
                Ok(ToAgent::Launch(launch)) if self.leaving.is_some() => {
                    self.courier.refuse(&launch)
                }
                Ok(order) => {
                    self.courier.note(&order);
                    self.agent.handle_server(order, now);
                }
                Err(refused) => self.courier.turn_down(refused, now),
            }
        }
        if self.agent.next_survey().is_some_and(|due| due <= now) {
            self.agent.survey(now);
        }
        self.agent.step(now);
        while let Some(message) = self.agent.poll_message() {
            self.courier.carry(message, self.leaving.is_some());
        }
        self.courier.deliver(&mut self.uplink);
    }

    fn leave(&mut self) {
        tracing::info!("stopping its tasks, since it is being ended");
        self.leaving.get_or_insert_with(Instant::now);
        self.uplink.queue(&FromNode::Leaving);
        let now = self.clock.now();
        self.courier
            .running()
            .for_each(|attempt| self.agent.handle_server(ToAgent::Stop(attempt), now));
    }

    fn is_done(&mut self) -> bool {
        let Some(Pooled { orphan_timeout, .. }) = self.pooled else { return false };
        let is_busy = self.courier.running().next().is_some();
        if is_busy || (self.uplink.is_open() && self.leaving.is_none()) {
            self.last_needed = Instant::now();
        }
        let unneeded = self.last_needed.elapsed();
        match self.leaving {
            Some(_) => !self.courier.has_tasks() || unneeded > LAST_WORDS,
            None if unneeded < orphan_timeout => false,
            None => {
                tracing::warn!(
                    "ending, having had neither a task nor a server for {orphan_timeout:?}"
                );
                true
            }
        }
    }
}
