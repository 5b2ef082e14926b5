//! Holding a kubeconfig, and the files that it names, to a size. The library reads them without a
//! limit, and only it can resolve their relative paths.

use std::path::{Path, PathBuf};
use std::{env, io};

use allot_config::{KubernetesPool, text};
use kube::config::Kubeconfig;

const LARGEST: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {what} {}: {cause}", path.display())]
pub(super) struct Unreadable {
    what: &'static str,
    path: PathBuf,
    cause: io::Error,
}

pub(super) fn check_sizes(keys: &KubernetesPool) -> Result<(), Unreadable> {
    for path in kubeconfigs(keys) {
        // Without one, a pod has its service account.
        check("the kubeconfig", path, keys.kubeconfig.is_some())?;
    }
    let parsed = keys.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let named = parsed.ok().and_then(|parsed| named_files(parsed, keys.context.clone()));
    // The library says which of these it misses.
    named.into_iter().flatten().try_for_each(|path| check("the kubeconfig's file", path, false))
}

fn check(what: &'static str, path: PathBuf, is_needed: bool) -> Result<(), Unreadable> {
    match text::read_stored(&path, LARGEST) {
        Err(cause) if is_needed || cause.raw_os_error().is_none() => {
            Err(Unreadable { what, path, cause })
        }
        _ => Ok(()),
    }
}

/// The files that the library is about to read.
fn kubeconfigs(keys: &KubernetesPool) -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = env::split_paths(&listed).filter(|it| it != Path::new("")).collect();
    match &keys.kubeconfig {
        Some(path) => vec![path.clone()],
        None if listed.is_empty() => {
            Vec::from_iter(env::home_dir().map(|it| it.join(".kube/config")))
        }
        None => listed,
    }
}

/// The certificates, key and token of one context.
fn named_files(parsed: Kubeconfig, context: Option<String>) -> Option<Vec<PathBuf>> {
    let name = context.or(parsed.current_context)?;
    let context = parsed.contexts.into_iter().find(|it| it.name == name)?.context?;
    let cluster = parsed.clusters.into_iter().find(|it| it.name == context.cluster)?.cluster?;
    let user = parsed.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());
    let user = user.and_then(|it| it.auth_info).unwrap_or_default();
    let files =
        [cluster.certificate_authority, user.client_certificate, user.client_key, user.token_file];
    Some(files.into_iter().flatten().map(PathBuf::from).collect())
}
