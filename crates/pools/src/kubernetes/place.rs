//! Where a pool's pods are.
//!
//! A `kubectl config use-context` can point a pool at another cluster or namespace. Its pods would
//! then seem gone while they run on. So their place is kept on disk for as long as there are any.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::KubernetesError;

pub(super) struct Record {
    path: PathBuf,
}

impl Record {
    pub(super) fn new(folder: &Path) -> Self {
        Self { path: folder.join("kubernetes-place") }
    }

    pub(super) fn expect_pods(&self, place: &str) -> Result<(), KubernetesError> {
        match self.read()? {
            None => self.write(place),
            Some(was) if was == place => Ok(()),
            Some(was) => Err(self.moved(was, place)),
        }
    }

    pub(super) fn note_listing(&self, place: &str, has_pods: bool) -> Result<(), KubernetesError> {
        match (self.read()?, has_pods) {
            (Some(was), true) if was == place => Ok(()),
            // The same cluster may have got a new address.
            (_, true) => self.write(place),
            (Some(was), false) if was != place => Err(self.moved(was, place)),
            (Some(_), false) => fs::remove_file(&self.path).map_err(|error| self.failed(error)),
            (None, false) => Ok(()),
        }
    }

    fn read(&self) -> Result<Option<String>, KubernetesError> {
        match fs::read_to_string(&self.path) {
            // A crash may have cut it short.
            Ok(text) => Ok(text.strip_suffix('\n').map(str::to_owned)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed(error)),
        }
    }

    fn write(&self, place: &str) -> Result<(), KubernetesError> {
        fs::write(&self.path, format!("{place}\n")).map_err(|error| self.failed(error))
    }

    fn moved(&self, was: String, is: &str) -> KubernetesError {
        KubernetesError::Moved { was, is: is.to_owned(), record: self.path.clone() }
    }

    fn failed(&self, error: io::Error) -> KubernetesError {
        KubernetesError::Record { path: self.path.clone(), error }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_moves_only_with_its_pods_or_with_none() {
        let folder = tempfile::tempdir().unwrap();
        let record = Record::new(folder.path());
        record.expect_pods("a").unwrap();
        assert!(matches!(record.note_listing("b", false), Err(KubernetesError::Moved { .. })));
        assert!(matches!(record.expect_pods("b"), Err(KubernetesError::Moved { .. })));
        record.note_listing("b", true).unwrap();
        assert!(record.note_listing("a", false).is_err());
        record.note_listing("b", false).unwrap();
        record.expect_pods("c").unwrap();
    }
}
