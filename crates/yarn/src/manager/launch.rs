//! Starting containers, with no token that they should not have.

use std::io;

use allot_protocol::Bytes;
use allot_protocol::application::Brief;
use prost::Message;

use super::Answer;
use super::application::Attempt;
use super::case::Case;
use crate::credentials::Credentials;
use crate::messages::{Failure, LaunchContext, Outcome, Start, StartContainers, Started, Thrown};
use crate::site::ENVIRONMENT;
use crate::ticket::{MASTER_KIND, USER_KIND};
use crate::{Exception, Ticket, container};

/// What no node could serve.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unservable {
    #[error(
        "allot brings containers only files that every node can open by a path, and {name} is \
         {scheme}://{host}{path}; have spark.yarn.stagingDir name a file:// folder, \
         as `allot spark env` does"
    )]
    Remote { name: String, scheme: String, host: String, path: String },
    #[error(
        "allot has no service {0:?} on its nodes; set spark.shuffle.service.enabled=false, and for \
         dynamic allocation spark.dynamicAllocation.shuffleTracking.enabled=true"
    )]
    Service(String),
    #[error("its credentials are not a token file of Hadoop's first format")]
    Credentials,
}

/// Takes allot's own tokens out, which Spark passes on to all its containers. Returns what `spark env`
/// has put beside them.
pub(super) fn screen(context: &mut LaunchContext) -> Result<Option<Vec<u8>>, Unservable> {
    if let Some(link) = context.files.iter().find(|link| link.file.url.scheme != "file") {
        let url = link.file.url.clone();
        return Err(Unservable::Remote {
            name: link.name.clone(),
            scheme: url.scheme,
            host: url.host,
            path: url.path,
        });
    } else if let Some(service) = context.services.first() {
        return Err(Unservable::Service(service.name.clone()));
    }
    let mut credentials = credentials(context).ok_or(Unservable::Credentials)?;
    credentials.tokens.retain(|_, token| ![USER_KIND, MASTER_KIND].contains(&&*token.kind));
    let environment = credentials.secrets.remove(ENVIRONMENT);
    context.credentials = Some(credentials.to_file());
    Ok(environment)
}

fn credentials(context: &LaunchContext) -> Option<Credentials> {
    match context.credentials() {
        [] => Some(Credentials::default()),
        file => Credentials::parse(file),
    }
}

impl Case<'_> {
    pub(super) fn launch_master(&mut self, index: u32) -> io::Result<()> {
        let mut context = LaunchContext::decode(&self.application.context.0[..])?;
        let mut credentials = credentials(&context).unwrap_or_default();
        let ticket = Ticket::Master(self.job.id, self.application.attempt.number);
        credentials.tokens.insert(MASTER_KIND.into(), self.manager.key().token(ticket));
        context.credentials = Some(credentials.to_file());
        self.application.attempt.master = self.launch(index, &context)?.then_some(index);
        Ok(())
    }

    /// Once a master has been launched, its node sees to them.
    pub(super) fn discard_staged(&mut self) {
        let Attempt { number: 1, master: None, .. } = self.application.attempt else { return };
        let context = LaunchContext::decode(&self.application.context.0[..]).unwrap_or_default();
        if let Some(folder) = container::staged(&context, self.manager.id(self.job.id)) {
            self.cluster.discard(self.job.id, folder.into());
        }
    }

    pub(super) fn start(&mut self, call: StartContainers) -> Answer<Started> {
        let mut reply = Started::default();
        for Start { mut context, token } in call.starts {
            let index = match self.manager.key().check(&token) {
                Some(Ticket::Container(job, index)) if job == self.job.id => index,
                _ => {
                    return Err(Exception::WrongToken(
                        "a container of this application".to_owned(),
                    )
                    .into());
                }
            };
            let (id, application) = (self.container_id(index), &self.application);
            let is_granted =
                application.attempt.containers.get(&index).is_some_and(|it| it.ending.is_none())
                    && !application.launched.contains(&index)
                    && application.end.is_none();
            let refusal = match screen(&mut context) {
                _ if !is_granted => Exception::NotStartable(id),
                Ok(_) if self.launch(index, &context)? => {
                    reply.started.push(id);
                    continue;
                }
                Ok(_) => Exception::NotStartable(id),
                // Spark would ask for another, and try the same again for ever.
                Err(cause) => {
                    self.end(Outcome::Failed, format!("a container cannot start: {cause}"));
                    Exception::Refused(cause.to_string())
                }
            };
            let exception = Thrown { message: refusal.to_string(), class: refusal.class() };
            reply.failures.push(Failure { id, exception });
        }
        Ok(reply)
    }

    /// A task whose node has gone silent ends here, at nobody's cost.
    fn launch(&mut self, index: u32, context: &LaunchContext) -> io::Result<bool> {
        let Some((attempt, task)) = self.job.running_task(index) else { return Ok(false) };
        let host = self.cluster.host(task.node, &self.job);
        if !host.is_there {
            let now = self.cluster.now();
            self.cluster.scheduler_mut().never_began(attempt, now);
            return Ok(false);
        }
        let brief = container::Brief {
            id: self.container_id(index),
            is_master: self.job.master.as_ref().is_some_and(|master| master.index == index),
            user: host.user,
            node: host.node,
            host: host.address.unwrap_or_else(|| self.application.home.to_string()),
            grant: task.grant.clone(),
            types: self.types.clone(),
            context: Bytes(context.encode_to_vec()),
        };
        self.cluster.launch(attempt, Brief(serde_json::to_string(&brief)?))?;
        self.application.launched.insert(index);
        Ok(true)
    }
}
