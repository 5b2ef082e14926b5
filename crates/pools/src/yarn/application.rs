//! Submitting the application, becoming its master, and finishing it.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant};

use allot_yarn::messages::{
    ApplicationId, ApplicationState, AttemptId, ContainerId, Counted, Finish, GetNewApplication,
    GetReport, Kill, Outcome, Register, Report, Submission, Submit, Token,
};
use allot_yarn::{Client, Identity, RpcError};

use super::demand::Demand;
use super::ledger::Application;
use super::{Yarn, YarnError, words};

/// How long one call waits for a new application to be accepted or refused.
const ADMISSION: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);
const FAREWELL: &str = "The pool needs no more agents.";

/// One registration as the master. Another can always be made.
pub(super) struct Session {
    pub(super) scheduler: Client,
    pub(super) attempt: AttemptId,
    pub(super) queue: String,
    pub(super) demand: Demand,
    pub(super) response_id: i32,
    pub(super) releases: BTreeSet<ContainerId>,
    /// Their nodes, or else the ResourceManager, have been told to end them.
    pub(super) stopping: BTreeSet<ContainerId>,
    pub(super) next_audit: Instant,
}

impl Yarn {
    /// Leaves no session if YARN is not ready, or if no agent is left to want one.
    pub(super) fn join(&mut self) -> Result<(), YarnError> {
        if let Some(id) = self.ledger.application.as_ref().map(|application| application.id) {
            self.follow(id, Duration::ZERO)?;
        }
        if self.ledger.application.is_none() && !self.waiting.is_empty() {
            let refusal = match self.submit() {
                Ok(id) => self.follow(id, ADMISSION)?,
                Err(error @ YarnError::TooLarge { .. }) => Some(error.to_string()),
                Err(error) if error.is_thrown() => Some(error.to_string()),
                Err(error) => return Err(error),
            };
            if let Some(why) = refusal {
                self.refuse_waiting(&why);
            }
        }
        Ok(())
    }

    fn submit(&mut self) -> Result<ApplicationId, YarnError> {
        let new = self.manager.call(&GetNewApplication {})?;
        Demand::new(&self.recipe, &new.largest).check(&new.largest)?;
        // Noted first, so that no crash can leave one that nobody knows of.
        let application =
            Application { id: new.id, master_token: None, node_tokens: BTreeMap::new() };
        self.ledger.application = Some(application);
        self.ledger.save()?;
        let submission = Submission {
            id: new.id,
            name: format!("allot pool {}", self.recipe.config.name),
            queue: self.queue.clone(),
            is_unmanaged: true,
            most_attempts: 1,
            kind: "allot".to_owned(),
            keeps_containers: true,
            tags: vec![format!("allot-{}", self.recipe.installation)],
            ..Submission::default()
        };
        self.manager.call(&Submit { submission })?;
        Ok(new.id)
    }

    /// Registers as soon as YARN allows. If the application is over instead, says how it ended.
    fn follow(&mut self, id: ApplicationId, wait: Duration) -> Result<Option<String>, YarnError> {
        let deadline = Instant::now() + wait;
        let how = loop {
            let Some(report) = unless_unknown(self.manager.call(&GetReport { id }))? else {
                break format!("the ResourceManager does not know {id}");
            };
            let mut report = report.report;
            self.ledger.keep_tokens(report.master_token.take(), Vec::new());
            let token = self.ledger.application.as_ref().and_then(|it| it.master_token.clone());
            let news = |what| words::with_details(&format!("{id} {what}"), &report.diagnostics);
            match (report.state(), token) {
                (ApplicationState::Finished, _) => break news("has finished"),
                (ApplicationState::Failed, _) => break news("has failed"),
                (ApplicationState::Killed, _) => break news("was killed"),
                (_, Some(token)) => return self.register(&report, token).map(|()| None),
                _ if Instant::now() < deadline => thread::sleep(POLL),
                _ => {
                    self.delay = Some(news("is not yet accepted"));
                    return Ok(None);
                }
            }
        };
        let containers: Vec<_> = self.ledger.placed().map(|placed| placed.container).collect();
        containers.into_iter().for_each(|container| self.ledger.end(container, &how));
        self.ledger.application = None;
        Ok(Some(how))
    }

    fn register(&mut self, report: &Report, token: Token) -> Result<(), YarnError> {
        self.ledger.save()?;
        let mut scheduler = Client::new(self.schedulers.clone(), Identity::Token(token));
        let register =
            Register { host: allot_config::host_name(), port: -1, ..Register::default() };
        let registered = scheduler.call(&register)?;
        let mut demand = Demand::new(&self.recipe, &registered.largest);
        demand.counts_cpus = registered.counted().any(|counted| counted == Counted::Cpu);
        self.warnings = demand.warnings();
        self.ledger.keep_tokens(None, registered.node_tokens);
        self.session = Some(Session {
            scheduler,
            attempt: report.attempt,
            queue: registered.queue,
            demand,
            response_id: 0,
            releases: BTreeSet::new(),
            stopping: BTreeSet::new(),
            next_audit: Instant::now(),
        });
        Ok(())
    }

    /// With it go any asks, and any containers that hold no agent.
    pub(super) fn finish(&mut self) -> Result<(), YarnError> {
        let Some(Application { id, .. }) = self.ledger.application else { return Ok(()) };
        let finish = Finish {
            diagnostics: FAREWELL.to_owned(),
            outcome: Outcome::Succeeded.into(),
            tracking_url: None,
        };
        // Only a registered master can finish it, and its owner can always kill it.
        if self.session.take().is_none_or(|mut session| session.scheduler.call(&finish).is_err()) {
            unless_unknown(self.manager.call(&Kill { id, diagnostics: FAREWELL.to_owned() }))?;
        }
        self.ledger.application = None;
        Ok(())
    }
}

fn unless_unknown<T>(outcome: Result<T, RpcError>) -> Result<Option<T>, RpcError> {
    match outcome {
        Err(error) if error.fault.exception("ApplicationNotFoundException").is_some() => Ok(None),
        outcome => outcome.map(Some),
    }
}
