//! The server's logic: persist, then act.
//!
//! Whatever must not be seen before it is on disk is *held* until the next commit, and holding
//! anything makes that commit happen at once. All else is committed within [`COMMIT_WITHIN`].

mod commands;
mod history;
mod marks;
mod outages;
mod queries;
mod recovery;
mod rights;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use allot_config::Config;
use allot_core::{
    AttemptId, Effect, Grant, Job, JobId, NodeId, NodeSpec, QueuePath, Refusal, Scheduler, Time,
};
use allot_protocol::agent::{End, FromAgent, Launch, Start, Status, ToAgent};
use allot_protocol::client::{Ask, Reply, Standing};
use allot_protocol::reader::Warrant;
use allot_protocol::{Account, Command, Environment, OsText, Protection, Spec};

use self::history::Pruner;
use self::marks::Marks;
pub use self::rights::Caller;
use crate::store::{LastingOutage, Recalled, Result, Store, StoreError};

const COMMIT_WITHIN: Duration = Duration::from_millis(100);
const SWEEP_WITHIN: Duration = Duration::from_secs(1);
/// At most, and only with a commit that is made anyway.
const PAST_USE_EVERY: Duration = Duration::from_secs(60);

/// The node whose agent runs inside the server.
const LOCAL: NodeId = NodeId(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub usize);

#[derive(Debug)]
pub enum Output {
    Reply(ClientId, Reply),
    Agent(ToAgent),
    /// The client's connection is to go to a reader.
    Reader(ClientId, Box<Warrant>),
    /// The client is owed the answer to this [`Ask::Reload`].
    Reload {
        client: ClientId,
        named: Option<OsText>,
        usual: Option<OsText>,
    },
    /// A client has asked the server to stop.
    Shutdown,
}

/// After an error, drop it: the next one recovers from the store, as after a crash.
#[derive(Debug)]
pub struct Server<S> {
    store: S,
    scheduler: Scheduler,
    /// The name of the user whom the server runs as.
    operator: Arc<str>,
    last_id: u64,
    phase: Phase,
    marks: Marks,
    pruner: Pruner,
    /// When past use is next worth storing.
    past_use_due: Time,
    sweep_due: Option<Time>,
    lasting: Vec<LastingOutage>,
    /// The local agent's.
    status: Status,
    protection: Protection,
    /// What the jobs that have started tasks run, so that it is read only once.
    programs: BTreeMap<JobId, Program>,
    /// What the last job submitted runs, since it often starts at once.
    newest: Option<(JobId, Program)>,
    watches: BTreeMap<ClientId, Watch>,
    batch: Batch,
    outbox: VecDeque<Output>,
}

#[derive(Debug)]
enum Phase {
    /// The agent has yet to say what became of the last server's tasks.
    Recovering {
        last_boot: Option<String>,
    },
    /// Tasks that the store does not know are being stopped. They hold devices until then.
    Clearing {
        node: NodeSpec,
        strays: BTreeSet<AttemptId>,
    },
    Serving,
}

#[derive(Clone, Copy, Debug)]
struct Watch {
    job: JobId,
    owner: bool,
    standing: Standing,
}

/// What waits for the next commit.
#[derive(Debug, Default)]
struct Batch {
    changed: BTreeSet<JobId>,
    /// For the agent to forget.
    ended: Vec<AttemptId>,
    held: Vec<Output>,
    due: Option<Time>,
    /// It is to be committed at once, although nothing is held.
    is_urgent: bool,
}

/// Why an ask got no proper answer.
#[derive(Debug)]
enum Unanswered {
    Refused(Refusal),
    Store(StoreError),
}

impl From<Refusal> for Unanswered {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<StoreError> for Unanswered {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

type Program = (Option<Account>, Arc<Spec>, Arc<Environment>);
type Answer<T = Reply> = Result<T, Unanswered>;

impl<S: Store> Server<S> {
    pub fn new(store: S, config: &Config, operator: Arc<str>, now: Time) -> Result<Self> {
        let Recalled { last_id, boot, unfinished, finished, outages, past_use } = store.recall()?;
        let marks = unfinished.iter().filter_map(|(job, mark)| Some((job.id, (*mark)?)));
        let marks = Marks::new(marks.collect());
        let mut scheduler = Scheduler::default();
        scheduler.configure(config.policy.clone(), now);
        scheduler.recall(past_use);
        unfinished.into_iter().for_each(|(job, _)| scheduler.restore(job));
        Ok(Self {
            store,
            scheduler,
            operator,
            last_id,
            phase: Phase::Recovering { last_boot: boot },
            marks,
            pruner: Pruner::new(config.history, finished, now),
            past_use_due: now + PAST_USE_EVERY,
            sweep_due: None,
            lasting: outages,
            status: Status::default(),
            protection: Protection::default(),
            programs: BTreeMap::new(),
            newest: None,
            watches: BTreeMap::new(),
            batch: Batch::default(),
            outbox: VecDeque::new(),
        })
    }

    /// Until it is, it must be handed no ask.
    pub fn is_ready(&self) -> bool {
        !matches!(self.phase, Phase::Recovering { .. })
    }

    pub fn has_unfinished_jobs(&self) -> bool {
        self.scheduler.job_count() > 0
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop_front()
    }

    /// When to call [`step`](Self::step), even if nothing happens.
    pub fn poll_timeout(&self) -> Option<Time> {
        let dues = [self.batch.due, self.pruner.due(), self.sweep_due];
        dues.into_iter().flatten().min().filter(|_| self.is_ready())
    }

    pub fn handle_ask(
        &mut self,
        client: ClientId,
        caller: &Caller,
        ask: Ask,
        now: Time,
    ) -> Result<()> {
        if let Err(refusal) = self.permit(caller, &ask) {
            return self.reply(client, Err(refusal), now);
        }
        let answer = match ask {
            Ask::Submit(submission) => self.submit(client, caller, *submission, now),
            Ask::Cancel(targets) => self.cancel(&targets, now),
            Ask::CancelAll => self.cancel_all(Some(caller), now),
            Ask::CancelEverything => self.cancel_all(None, now),
            Ask::Change { jobs, changes } => self.change(&jobs, &changes),
            Ask::Rerun { target, all } => self.rerun(caller, &target, all),
            Ask::Exec { job, index, guest } => self.exec(caller, job, index, guest),
            Ask::Drain { scope, reason } => self.drain(&scope, reason),
            Ask::Resume(scope) => self.resume(&scope),
            Ask::Shutdown => {
                self.batch.held.push(Output::Shutdown);
                return Ok(());
            }
            Ask::Reload { named, usual } => {
                self.batch.held.push(Output::Reload { client, named, usual });
                return Ok(());
            }
            Ask::Queues => self.report(now, |s| Ok(Reply::Queues(s.scheduler.queues())))?,
            Ask::Logs(job) => match self.warrant(job) {
                Ok(warrant) => {
                    self.batch.held.push(Output::Reader(client, Box::new(warrant)));
                    return Ok(());
                }
                Err(refusal) => Err(refusal),
            },
            Ask::Watch { job, owner } => {
                self.report(now, |s| s.watch(client, caller, job, owner, now))?
            }
            Ask::Job(job) => self.report(now, |s| s.show_job(caller, job, now))?,
            Ask::Jobs { states, before, limit } => {
                self.report(now, |s| s.list_jobs(caller, &states, before, limit, now))?
            }
            Ask::Tasks { target, states, from } => {
                self.report(now, |s| s.list_tasks(caller, &target, &states, from))?
            }
            Ask::Nodes => self.report(now, |s| s.list_nodes())?,
        };
        self.reply(client, answer, now)
    }

    /// Returns the queues that had jobs, and that the configuration has no place for.
    pub fn reload(&mut self, config: Config, now: Time) -> Vec<QueuePath> {
        self.pruner.set_history(config.history, now);
        self.scheduler.configure(config.policy, now);
        self.scheduler.retired_queues()
    }

    pub fn handle_hang_up(&mut self, client: ClientId, now: Time) -> Result<()> {
        if let Some(Watch { job, owner: true, .. }) = self.watches.remove(&client) {
            // It may have finished already.
            self.scheduler.cancel(job, None, now).ok();
        }
        self.take_effects(now)
    }

    pub fn handle_agent(&mut self, message: FromAgent, now: Time) -> Result<()> {
        match message {
            FromAgent::Joined { node, protection, boot, running, ended, last_logged } => {
                // Or after a store has been deleted, a new job would show an old one's output.
                self.last_id = self.last_id.max(last_logged.map_or(0, |job| job.0));
                self.protection = protection;
                self.recover(node, &boot, running, ended, now)
            }
            FromAgent::Ended(end) => {
                self.end(end);
                self.take_effects(now)
            }
            FromAgent::Status(status) => self.take_status(status),
            FromAgent::Refused(attempt) => {
                self.scheduler.never_began(attempt, now);
                self.take_effects(now)
            }
        }
    }

    /// Starts what can start, and commits if it is time. Call it after each batch of events.
    pub fn step(&mut self, now: Time) -> Result<()> {
        if !self.is_ready() {
            return Ok(());
        }
        if self.sweep_due.take_if(|due| *due <= now).is_some() {
            self.scheduler.sweep(now);
        } else {
            self.scheduler.schedule(now);
            if self.scheduler.needs_sweep() {
                self.sweep_due.get_or_insert(now + SWEEP_WITHIN);
            }
        }
        self.take_effects(now)?;
        let Batch { held, due, is_urgent, .. } = &self.batch;
        if *is_urgent || !held.is_empty() || due.is_some_and(|due| due <= now) {
            self.commit(now)?;
        }
        self.prune(now)
    }

    /// Leaves the store with no mark, so that a reboot costs no task that never started.
    pub fn close(mut self, now: Time) -> Result<()> {
        self.marks.stop_looking_ahead();
        self.past_use_due = now;
        if self.is_ready() { self.commit(now) } else { Ok(()) }
    }

    fn reply(&mut self, client: ClientId, answer: Answer, now: Time) -> Result<()> {
        let reply = match answer {
            Ok(reply) => reply,
            Err(Unanswered::Refused(refusal)) => Reply::Refused(refusal),
            Err(Unanswered::Store(error)) => return Err(error),
        };
        self.batch.held.push(Output::Reply(client, reply));
        self.take_effects(now)
    }

    /// Answers a question, from a state that is settled and on disk. A record that cannot be read
    /// fails that question alone.
    fn report(&mut self, now: Time, answer: impl FnOnce(&mut Self) -> Answer) -> Result<Answer> {
        self.scheduler.schedule(now);
        self.take_effects(now)?;
        self.commit(now)?;
        Ok(answer(self).or_else(|unanswered| match unanswered {
            Unanswered::Store(error) => {
                Ok(Reply::Failed(format!("cannot read the store: {error}")))
            }
            refused @ Unanswered::Refused(_) => Err(refused),
        }))
    }

    fn end(&mut self, End { start: Start { attempt, .. }, outcome, at }: End) {
        self.batch.ended.push(attempt);
        self.scheduler.end(attempt, outcome, at);
        if let Phase::Clearing { strays, .. } = &mut self.phase {
            strays.remove(&attempt);
            self.open_node_if_clear(at);
        }
    }

    fn take_effects(&mut self, now: Time) -> Result<()> {
        while let Some(effect) = self.scheduler.poll_effect() {
            match effect {
                Effect::Start { attempt, grant, time, .. } => {
                    let launch = Output::Agent(self.launch(attempt, grant, time, now)?);
                    if self.marks.covers(attempt) {
                        self.outbox.push_back(launch);
                    } else {
                        self.batch.held.push(launch);
                    }
                }
                Effect::Stop { attempt, .. } => self.hold(ToAgent::Stop(attempt)),
                Effect::Limit { attempt, time, .. } => self.hold(ToAgent::Limit(attempt, time)),
                Effect::Ended(attempt) => {
                    self.marks.note_end(&attempt);
                    self.store.add_attempt(&attempt)?;
                }
                Effect::Changed(job) => drop(self.batch.changed.insert(job)),
                Effect::Finished(job) => self.finish(*job, now)?,
            }
        }
        if !(self.batch.changed.is_empty() && self.batch.ended.is_empty()) {
            self.batch.due.get_or_insert(now + COMMIT_WITHIN);
        }
        Ok(())
    }

    fn hold(&mut self, message: ToAgent) {
        self.batch.held.push(Output::Agent(message));
    }

    fn launch(
        &mut self,
        attempt: AttemptId,
        grant: Grant,
        time: Option<Duration>,
        now: Time,
    ) -> Result<ToAgent> {
        let job = attempt.job;
        self.programs.extend(self.newest.take_if(|(newest, _)| *newest == job));
        let (account, spec, environment) = match self.programs.get(&job) {
            Some(program) => program.clone(),
            None => {
                let (spec, environment) = (self.store.spec(job)?, self.store.environment(job)?);
                let program = (self.store.account(job)?, spec.into(), environment.into());
                self.programs.entry(job).or_insert(program).clone()
            }
        };
        let line = match spec.command {
            Command::EachLine(_) => self.store.line(job, attempt.index)?,
            Command::Words(_) => None,
        };
        let start = Start { attempt, grant, at: now };
        Ok(ToAgent::Launch(Launch { start, time, account, spec, environment, line }))
    }

    fn finish(&mut self, job: Job, now: Time) -> Result<()> {
        self.store.put_job(&job, None)?;
        self.programs.remove(&job.id);
        self.newest.take_if(|(newest, _)| *newest == job.id);
        self.marks.forget(job.id);
        self.pruner.note_finish(now);
        let watchers: Vec<_> = self.watchers(job.id).collect();
        for (client, standing) in watchers {
            self.watches.remove(&client);
            let progress = Reply::Progress(Box::new(self.progress(job.clone(), standing, now)?));
            self.batch.held.push(Output::Reply(client, progress));
        }
        Ok(())
    }

    fn watchers(&self, job: JobId) -> impl Iterator<Item = (ClientId, Standing)> {
        let watches = self.watches.iter().filter(move |(_, watch)| watch.job == job);
        watches.map(|(&client, watch)| (client, watch.standing))
    }

    fn commit(&mut self, now: Time) -> Result<()> {
        let Batch { changed, ended, held, .. } = std::mem::take(&mut self.batch);
        let stale: BTreeSet<_> = self.marks.jobs().chain(changed.iter().copied()).collect();
        for job in stale.into_iter().filter_map(|id| self.scheduler.job(id)) {
            self.store.put_job(job, self.marks.renew(job))?;
        }
        if self.past_use_due <= now {
            self.store.put_past_use(&self.scheduler.past_use(now))?;
            self.past_use_due = now + PAST_USE_EVERY;
        }
        self.store.commit()?;

        self.outbox.extend(held);
        if !ended.is_empty() {
            self.outbox.push_back(Output::Agent(ToAgent::Stored(ended)));
        }
        for (&client, watch) in self.watches.iter().filter(|(_, w)| changed.contains(&w.job)) {
            // It has finished only if its submission was repeated after that.
            if let Ok(job) = self.find(watch.job) {
                let progress =
                    Reply::Progress(Box::new(self.progress(job, watch.standing, now)?));
                self.outbox.push_back(Output::Reply(client, progress));
            }
        }
        // A mark that is not used soon is taken back.
        self.batch.due = self.marks.jobs().next().map(|_| now + COMMIT_WITHIN);
        Ok(())
    }
}
