//! Agents as pods.
//!
//! Each pod owns a Secret of the same name that holds its token, so Kubernetes deletes the two
//! together. Secrets are only ever created, which spares the server the right to read any.

mod api;
mod connection;
mod kubeconfig;
mod manifest;
mod place;
mod status;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use allot_config::KubernetesPool;

use self::api::Api;
use self::manifest::TemplateError;
use self::place::Record;
use self::status::{Event, Pod};
use crate::{Listing, Pool, PoolError, Recipe, Stage};

#[derive(Debug, thiserror::Error)]
pub enum KubernetesError {
    #[error("cannot tell how to reach Kubernetes: {0}")]
    Access(String),
    #[error("the kubeconfig, or its credential plugin, gave no answer within {0:?}")]
    AccessTimedOut(Duration),
    #[error("cannot reach Kubernetes at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("Kubernetes at {address} did not answer within {limit:?}")]
    TimedOut { address: String, limit: Duration },
    #[error("Kubernetes refused to {action}: {message}")]
    Refused { action: String, code: u16, message: String },
    #[error("Kubernetes's answer cannot be read: {0}")]
    Garbled(#[from] serde_json::Error),
    #[error("the pod template {}: {problem}", path.display())]
    Template { path: PathBuf, problem: TemplateError },
    #[error(
        "this pool has pods in {was}, but now looks in {is}; point it back, or delete those pods \
         and then {}", record.display()
    )]
    Moved { was: String, is: String, record: PathBuf },
    #[error("cannot keep {}: {error}", path.display())]
    Record { path: PathBuf, error: io::Error },
    #[error("cannot start the client for Kubernetes: {0}")]
    Runtime(io::Error),
}

pub(crate) struct Kubernetes {
    keys: KubernetesPool,
    recipe: Recipe,
    api: Api,
    record: Record,
    /// What Kubernetes had to say of the last pod that it took.
    warnings: Vec<String>,
}

impl Kubernetes {
    pub(crate) fn new(keys: KubernetesPool, recipe: Recipe) -> Self {
        let (api, record) = (Api::new(keys.clone()), Record::new(&recipe.folder));
        Self { keys, recipe, api, record, warnings: Vec::new() }
    }

    /// A server that dies between making a pod and its Secret leaves a pod that would wait for
    /// ever. The kubelet's word may be old, and a trial of making the Secret settles it.
    fn lacks_token(&mut self, pod: &Pod) -> bool {
        pod.waits_for_its_secret()
            && self.api.could_create("secrets", &manifest::secret(&self.recipe, &pod.metadata, ""))
    }
}

impl Pool for Kubernetes {
    fn start(&mut self, name: &str, token: &str) -> Result<(), PoolError> {
        let pod = manifest::pod(&self.keys, &self.recipe, name)?;
        self.record.expect_pods(&self.api.place()?)?;
        let (pod, warnings): (Pod, _) = self.api.create("pods", &pod)?;
        self.warnings = warnings;
        let secret = manifest::secret(&self.recipe, &pod.metadata, token);
        if let Err(error) = self.api.create::<serde::de::IgnoredAny>("secrets", &secret) {
            self.stop(name).ok();
            return Err(error.into());
        }
        Ok(())
    }

    fn stop(&mut self, name: &str) -> Result<(), PoolError> {
        Ok(self.api.delete("pods", &manifest::pod_name(&self.recipe, name))?)
    }

    fn list(&mut self) -> Result<Listing, PoolError> {
        let place = self.api.place()?;
        let pods: Vec<Pod> =
            self.api.list("pods", ("labelSelector", &manifest::selector(&self.recipe)))?;
        self.record.note_listing(&place, !pods.is_empty())?;
        let mut listing = Listing { agents: Vec::new(), warnings: self.warnings.clone() };
        let mut events: Vec<Event> = Vec::new();
        if pods.iter().any(Pod::waits_in_silence) {
            let selector = ("fieldSelector", "type=Warning,involvedObject.kind=Pod");
            match self.api.list("events", selector) {
                Ok(found) => events = found,
                Err(error) => listing.warnings.push(error.to_string()),
            }
        }
        for pod in &pods {
            let pod_name = &pod.metadata.name;
            let Some(name) = manifest::agent_name(&self.recipe, pod_name) else {
                let warning = format!("the pod {pod_name} has this pool's labels, but is no agent");
                listing.warnings.push(warning);
                continue;
            };
            let stage = match self.lacks_token(pod) {
                true => Stage::Ended(format!("the pod {pod_name} has no Secret with its token")),
                false => pod.stage(&events),
            };
            listing.agents.push((name.to_owned(), stage));
        }
        Ok(listing)
    }
}
