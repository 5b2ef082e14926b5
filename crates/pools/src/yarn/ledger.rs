//! What a restart must not lose: the application, its tokens, and each agent's container.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use allot_yarn::messages::{ApplicationId, ContainerId, NodeId, NodeToken, Token};
use serde::{Deserialize, Serialize};

use super::YarnError;

const FILE: &str = "yarn.json";

pub(super) struct Ledger {
    folder: PathBuf,
    entries: Entries,
    saved: Entries,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Entries {
    pub(super) application: Option<Application>,
    pub(super) agents: BTreeMap<String, Agent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Application {
    pub(super) id: ApplicationId,
    /// YARN hands it out only until the master has registered.
    pub(super) master_token: Option<Token>,
    /// By address.
    pub(super) node_tokens: BTreeMap<String, Token>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Agent {
    Placed(Placed),
    Ended(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Placed {
    pub(super) container: ContainerId,
    pub(super) node: NodeId,
    /// Its node has said so.
    pub(super) is_started: bool,
    pub(super) is_unwanted: bool,
}

impl Ledger {
    pub(super) fn open(folder: &Path) -> Result<Self, YarnError> {
        let path = folder.join(FILE);
        let read = match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(io::Error::from),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Entries::default()),
            Err(error) => Err(error),
        };
        let entries: Entries = read.map_err(|cause| YarnError::Ledger { path, cause })?;
        Ok(Self { folder: folder.to_owned(), saved: entries.clone(), entries })
    }

    /// Costs no write if nothing has changed.
    pub(super) fn save(&mut self) -> Result<(), YarnError> {
        if self.entries != self.saved {
            let path = self.folder.join(FILE);
            self.replace(&path).map_err(|cause| YarnError::Ledger { path, cause })?;
            self.saved = self.entries.clone();
        }
        Ok(())
    }

    fn replace(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("new");
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&serde_json::to_vec(&self.entries)?)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        File::open(&self.folder)?.sync_all()
    }
}

impl Deref for Ledger {
    type Target = Entries;

    fn deref(&self) -> &Entries {
        &self.entries
    }
}

impl DerefMut for Ledger {
    fn deref_mut(&mut self) -> &mut Entries {
        &mut self.entries
    }
}

impl Entries {
    pub(super) fn placed(&self) -> impl Iterator<Item = &Placed> {
        self.agents.values().filter_map(|agent| match agent {
            Agent::Placed(placed) => Some(placed),
            Agent::Ended(_) => None,
        })
    }

    /// The containers of the chosen agents.
    pub(super) fn by_node(
        &self,
        is_chosen: impl Fn(&Placed) -> bool,
    ) -> BTreeMap<NodeId, Vec<ContainerId>> {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for placed in self.placed().filter(|placed| is_chosen(placed)) {
            nodes.entry(placed.node.clone()).or_default().push(placed.container);
        }
        nodes
    }

    pub(super) fn mark_started(&mut self, container: ContainerId) {
        for agent in self.agents.values_mut() {
            if let Agent::Placed(placed) = agent {
                placed.is_started |= placed.container == container;
            }
        }
    }

    /// The agent in it, if there is one, has ended. If it was stopped, it is forgotten.
    pub(super) fn end(&mut self, container: ContainerId, how: &str) {
        self.agents.retain(|_, agent| match agent {
            Agent::Placed(placed) if placed.container == container => {
                let is_wanted = !placed.is_unwanted;
                *agent = Agent::Ended(format!("{container} on {}: {how}", placed.node.host));
                is_wanted
            }
            _ => true,
        });
    }

    pub(super) fn keep_tokens(&mut self, master: Option<Token>, nodes: Vec<NodeToken>) {
        let Some(application) = &mut self.application else { return };
        application.master_token = master.or(application.master_token.take());
        application.node_tokens.extend(nodes.into_iter().map(|it| (it.node.to_string(), it.token)));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn container(number: i64) -> ContainerId {
        ContainerId { number, ..ContainerId::default() }
    }

    fn placed(number: i64, is_unwanted: bool) -> Agent {
        let node = NodeId { host: "n1".to_owned(), port: 1 };
        Agent::Placed(Placed { container: container(number), node, is_started: true, is_unwanted })
    }

    #[test]
    fn is_saved_for_its_owner_alone() {
        let folder = tempfile::tempdir().unwrap();
        let mut ledger = Ledger::open(folder.path()).unwrap();
        ledger.agents.insert("a".to_owned(), placed(1, false));
        ledger.save().unwrap();
        assert_eq!(Ledger::open(folder.path()).unwrap().entries, ledger.entries);
        let mode = folder.path().join(FILE).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }

    #[test]
    fn a_damaged_one_is_not_taken_for_empty() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FILE), "{\"agents\":").unwrap();
        let error = Ledger::open(folder.path()).err().unwrap().to_string();
        assert!(error.contains("yarn.json: EOF while parsing"), "{error}");
    }

    #[test]
    fn only_an_end_that_was_not_asked_for_is_remembered() {
        let agents = [("a", placed(1, false)), ("b", placed(2, true)), ("c", placed(3, true))];
        let agents = agents.map(|(name, agent)| (name.to_owned(), agent)).into();
        let mut entries = Entries { application: None, agents };
        entries.end(container(1), "gone");
        entries.end(container(2), "gone");
        let ended = Agent::Ended("container_0_0000_00_000001 on n1: gone".to_owned());
        assert_eq!(entries.agents.into_values().collect::<Vec<_>>(), [ended, placed(3, true)]);
    }
}
