//! Taking up an edited configuration: all of it, or none.

use std::path::{Path, PathBuf};

use allot_api::review;
use allot_config::{ConfigError, ConfigFile, NodeConfig};
use allot_core::Time;
use allot_protocol::OsText;
use allot_protocol::client::Reply;

use super::{Daemon, DaemonError, Record, hook_warning};
use crate::StoreError;

#[derive(Debug, thiserror::Error)]
enum Unfit {
    #[error("there is no configuration file; the usual one is {}", .0.display())]
    NoFile(PathBuf),
    #[error(transparent)]
    File(#[from] ConfigError),
    #[error(
        "{} changes what the node has, and a server looks at its node only when it starts; \
         `allot shutdown` makes way for a new one, and stops no task",
        .0.display()
    )]
    Node(PathBuf),
    #[error(
        "the pool {0} still has agents, so neither it nor its manager's table can change; set its \
         `min` and `max` to 0 until `allot pools` shows none"
    )]
    Pool(String),
    #[error(transparent)]
    Daemon(#[from] DaemonError),
}

impl Daemon {
    /// Reads the file that is `named`, or else the one in use, or else the `usual` one.
    pub(super) fn reload(
        &mut self,
        named: Option<OsText>,
        usual: Option<OsText>,
        now: Time,
    ) -> Result<Reply, StoreError> {
        let path = named.or_else(|| self.record.config.clone()).or(usual);
        let ConfigFile { path, digest, config, places, mut warnings, .. } =
            match self.read(path.as_ref().map(OsText::as_path)) {
                Ok(file) => file,
                Err(cause) => return Ok(Reply::NotReloaded(cause.to_string())),
            };
        tracing::info!("reloaded {}", path.display());
        self.agent.set_grace(config.grace);
        self.hooks.hook.clone_from(&config.hook);
        self.clients.set_config_digest(digest);
        let cluster = self.server.cluster_with(&config.pools);
        let queues = review::divide(&config.policy, &cluster);
        warnings.extend(review::amount_warnings(&queues, &cluster, &places));
        warnings.extend(config.hook.as_ref().and_then(hook_warning));
        Ok(Reply::Reloaded {
            path: path.into(),
            warnings,
            mentions: review::mentions(&config.policy, &places),
            retired: self.server.reload(config, now),
        })
    }

    fn read(&mut self, path: Option<&Path>) -> Result<ConfigFile, Unfit> {
        let hadoop_conf = self.record.hadoop_conf.as_ref().map(OsText::as_path);
        let file = ConfigFile::with_yarn(path.map(ConfigFile::read).transpose()?, hadoop_conf)?
            .ok_or_else(|| Unfit::NoFile(self.premises.usual_config()))?;
        // The folder matters only to plugins, which run in it.
        let has_plugins = !self.node.plugins.is_empty();
        let folder = if has_plugins { &file.config.node.folder } else { &self.node.folder }.clone();
        if self.node != (NodeConfig { folder, ..file.config.node.clone() }) {
            return Err(Unfit::Node(file.path));
        }
        if let Some(pool) = self.server.abandoned_pool(&file.config.pools) {
            return Err(Unfit::Pool(pool.to_owned()));
        }
        let (yarn, web) = (self.front.config().clone(), self.web.config.clone());
        let listens = (self.configure_front(file.config.yarn.clone()))
            .and_then(|()| self.configure_web(file.config.web.clone()))
            .and_then(|()| self.configure_door(&file.config));
        listens.inspect_err(|_| drop((self.configure_front(yarn), self.configure_web(web))))?;
        let config = file.own_path().map(|path| path.to_owned().into());
        let record = Record { config, ..self.record.clone() };
        if record.config != self.record.config {
            self.premises.put_record(&record)?;
            self.record = record;
        }
        Ok(file)
    }
}
