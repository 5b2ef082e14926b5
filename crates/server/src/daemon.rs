//! The server as a process: one thread that waits for sockets, and never polls.

mod ceilings;
mod clients;
mod clock;
mod connection;
mod lookout;
mod names;
mod options;
mod premises;
mod rations;
mod reload;

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use allot_agent::{Agent, LocalHost, Setup};
use allot_config::{Config, HomeError, NodeConfig, SYSTEM_FOLDER};
use allot_core::Time;
use allot_protocol::client::{self, Reply, Welcome};
use allot_protocol::{Limit, LimitKind};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::process::Rlimit;

use self::clients::{Clients, Heard};
use self::clock::Clock;
use self::lookout::Lookout;
pub use self::options::{Mode, Options, OptionsError, Reach};
use self::premises::Premises;
pub use self::premises::Record;
use crate::{ClientId, Output, Server, SqliteStore, StoreError};

const LISTENER: Token = Token(0);
const SIGNALS: Token = Token(1);
const DELETIONS: Token = Token(2);
const NAMES: Token = Token(3);
const FIRST_CLIENT: usize = 4;

/// How long a starting server waits for a keeper to speak for itself.
const KEEPERS_PATIENCE: Duration = Duration::from_secs(2);
/// How long a trial's server waits for more work.
const TRIAL_LINGER: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("a server is already running for {}", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("this machine has a system-wide server already; ALLOT_HOME names a place for another")]
    SystemTaken,
    #[error(
        "cannot let users find it in {SYSTEM_FOLDER}: {0}; `allot serve --private` serves root alone"
    )]
    Unpublished(io::Error),
    #[error("cannot use the store {}: {cause}", path.display())]
    Store { path: PathBuf, cause: StoreError },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the server cannot go on: {0}")]
    System(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stop {
    Asked,
    Signalled,
    Idle,
    /// Nobody can reach this server any more, so it makes way for another.
    SocketDeleted,
}

pub struct Daemon {
    server: Server<SqliteStore>,
    agent: Agent<LocalHost>,
    clients: Clients,
    lookout: Lookout,
    premises: Premises,
    record: Record,
    /// As it was when the agent looked at the machine.
    node: NodeConfig,
    poll: Poll,
    events: Events,
    _signals: UnixStream,
    clock: Clock,
    mode: Mode,
    idle_since: Option<Time>,
    stop: Option<Stop>,
}

impl Daemon {
    /// Returns once earlier tasks are accounted for and clients can connect.
    pub fn start(options: Options) -> Result<Self, DaemonError> {
        let Options {
            home,
            config: file,
            visible,
            inventory,
            isolation,
            claim_folder,
            mode,
            reach,
            rehost,
        } = options;
        let config = file.as_ref().map_or_else(Config::default, |file| file.config.clone());
        // Above all for descriptors: each running task and each waiting client takes one.
        for Limit(kind, _, maximum) in
            Limit::own().into_iter().filter(|l| l.0 != LimitKind::Stack && l.0 != LimitKind::Core)
        {
            rustix::process::setrlimit(kind.into(), Rlimit { current: maximum, maximum }).ok();
        }

        let premises = Premises::lock(home.clone(), reach)?;
        let operator = names::operator();
        let (boot, mut clock) = (allot_agent::boot_id()?, Clock::new());
        let server = SqliteStore::open(&home.store()).and_then(|mut store| {
            store.claim(&allot_config::host_name(), &boot, rehost)?;
            Server::new(store, &config, operator.user.name.clone(), clock.now())
        });
        let server = server.map_err(|cause| premises.store_error(cause))?;

        let poll = Poll::new()?;
        let (logs, registry) = (home.logs(), poll.registry().try_clone()?);
        let (host, keepers) =
            LocalHost::open(home, &inventory, &isolation, claim_folder, registry)?;
        let last_logged = allot_agent::reader::last_logged_job(&logs);
        let (protection, grace) = (isolation.protection, config.grace);
        let setup = Setup { inventory, protection, boot, logs, last_logged, grace };
        let foreground = mode == Mode::Foreground;
        let record = Record {
            config: file.as_ref().and_then(|file| Some(file.own_path()?.to_owned().into())),
            hadoop_conf: file.as_ref().and_then(|file| Some(file.hadoop_conf.clone()?.into())),
            visible,
            claims: allot_discovery::claim::given_folder().map(Into::into),
        };
        let welcome = Welcome {
            version: client::VERSION,
            foreground,
            config_digest: file.map(|file| file.digest),
            limits: Limit::own(),
            nice: rustix::process::getpriority_process(None).unwrap_or_default(),
        };
        let is_shared = reach != Reach::Private;
        let mut daemon = Self {
            server,
            agent: Agent::new(host, setup, keepers),
            clients: Clients::new(poll.registry().try_clone()?, welcome, operator, is_shared)?,
            lookout: Lookout::default(),
            premises,
            record,
            node: config.node,
            _signals: watch_signals(&poll)?,
            poll,
            events: Events::with_capacity(256),
            clock,
            mode,
            idle_since: None,
            stop: None,
        };
        daemon.exchange()?;
        let began = Instant::now();
        let mut is_patient = true;
        while !daemon.server.is_ready() && daemon.stop.is_none() {
            let left = KEEPERS_PATIENCE.checked_sub(began.elapsed());
            if left.is_none() && std::mem::take(&mut is_patient) {
                let silent = daemon.agent.unheard();
                daemon.agent.host().speak_for(&silent);
                daemon.exchange()?;
            } else {
                daemon.turn(left)?;
            }
        }
        let listeners = daemon.premises.open(&daemon.record, daemon.poll.registry())?;
        listeners.into_iter().try_for_each(|listener| daemon.clients.listen(listener))?;
        Ok(daemon)
    }

    /// Tasks run on after it returns, whatever the reason.
    pub fn run(mut self) -> Result<(), DaemonError> {
        let stop = loop {
            match self.turn(None).map(|()| self.stop) {
                Ok(None) => {}
                Ok(Some(stop)) => break stop,
                Err(error) => {
                    self.clients.broadcast(&Reply::Failed(error.to_string()));
                    return Err(error);
                }
            }
        };
        let Self { server, agent, mut clients, premises, mut clock, mode, .. } = self;
        if stop != Stop::SocketDeleted {
            premises.close(server.has_unfinished_jobs());
        }
        let closed = server.close(clock.now()).map_err(|cause| premises.store_error(cause));
        drop((agent, premises));
        // Last, so that whoever asked can start the next server at once.
        if stop == Stop::Asked || (stop == Stop::Signalled && mode == Mode::Foreground) {
            clients.broadcast(&Reply::Goodbye);
        }
        closed
    }

    /// Waits for something to happen, and deals with it.
    fn turn(&mut self, limit: Option<Duration>) -> Result<(), DaemonError> {
        let now = self.clock.now();
        let is_idle = !self.server.has_unfinished_jobs() && self.clients.is_empty();
        self.idle_since =
            (is_idle && self.mode == Mode::Trial).then(|| self.idle_since.unwrap_or(now));
        let exit_at = self.idle_since.map(|since| since + TRIAL_LINGER);
        if exit_at.is_some_and(|due| due <= now) {
            self.stop.get_or_insert(Stop::Idle);
        }
        if self.stop.is_some() {
            return Ok(());
        }
        let survey_at = self.lookout.poll_timeout(&self.agent, self.has_jobs());
        let timers = [self.server.poll_timeout(), self.agent.poll_timeout(), survey_at, exit_at];
        let timeout = (timers.into_iter().flatten().map(|due| due.since(now)))
            .chain(self.clients.retry_after())
            .chain(limit)
            .min();
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error.into()),
            _ => {}
        }

        for token in self.events.iter().map(mio::event::Event::token) {
            match token {
                LISTENER => self.clients.accept(),
                SIGNALS => self.stop = Some(Stop::Signalled),
                DELETIONS if self.premises.is_socket_deleted() => {
                    self.stop = Some(Stop::SocketDeleted);
                }
                DELETIONS => {}
                NAMES => self.clients.take_names(),
                _ if LocalHost::owns(token) => self.agent.host().handle(token),
                Token(client) => self.clients.read(ClientId(client)),
            }
        }
        self.clients.catch_up();
        self.exchange()
    }

    /// Passes messages between clients, server and agent until none has more to say.
    fn exchange(&mut self) -> Result<(), DaemonError> {
        loop {
            let now = self.clock.now();
            self.feed(now).map_err(|cause| self.premises.store_error(cause))?;
            let mut is_quiet = true;
            while let Some(output) = self.server.poll_output() {
                is_quiet = false;
                match output {
                    Output::Reply(client, reply) => self.clients.reply(client, reply),
                    Output::Agent(message) => self.agent.handle_server(message, now),
                    Output::Reader(client, warrant) => {
                        self.clients.pass_on(client, &warrant, &self.premises.logs());
                    }
                    Output::Reload { client, named, usual } => {
                        let reply = self.reload(named, usual, now);
                        self.clients.reply(client, reply);
                    }
                    Output::Shutdown => self.stop = Some(Stop::Asked),
                }
            }
            self.agent.step(now);
            if is_quiet {
                return Ok(());
            }
        }
    }

    fn has_jobs(&self) -> bool {
        self.server.is_ready() && self.server.has_unfinished_jobs()
    }

    fn feed(&mut self, now: Time) -> Result<(), StoreError> {
        while let Some(event) = self.agent.host().poll_event() {
            self.agent.handle_host(event, now);
        }
        let has_jobs = self.has_jobs();
        Lookout::step(&mut self.agent, has_jobs, now);
        loop {
            while let Some(message) = self.agent.poll_message() {
                self.server.handle_agent(message, now)?;
            }
            let (client, heard) = match self.lookout.release(&self.agent, now) {
                Some((client, heard)) => (client, Some(heard)),
                None => {
                    let Some((client, heard)) = self.clients.poll_heard() else { break };
                    (client, self.lookout.screen(client, heard, &mut self.agent, now))
                }
            };
            match heard {
                Some(Heard::Ask(caller, ask)) => {
                    self.server.handle_ask(client, &caller, ask, now)?
                }
                Some(Heard::HangUp) => self.server.handle_hang_up(client, now)?,
                None => {}
            }
        }
        self.server.step(now)
    }
}

fn watch_signals(poll: &Poll) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    poll.registry().register(&mut SourceFd(&reader.as_raw_fd()), SIGNALS, Interest::READABLE)?;
    Ok(reader)
}
