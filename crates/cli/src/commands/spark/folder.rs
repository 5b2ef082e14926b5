//! The files that `spark env` writes, in a folder of the user's for each server and each site.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use allot_config::xdg_folder;
use allot_protocol::token::Digest;
use allot_protocol::{Environment, OsText, encode};
use allot_yarn::site::Site;
use tempfile::NamedTempFile;

use crate::error::{Context, Error, Result};

/// Spark sends all of it to every container, so no token is in there.
const CONFIGURATION: &str = "hadoop";
/// It lists the site's folders, for when the variables name ours.
const ORIGINS: &str = "origins.json";

pub(super) struct Folder {
    all: PathBuf,
    own: PathBuf,
}

impl Folder {
    /// `theirs` are folders of the site's settings, of which the first wins.
    pub(super) fn write(site: &Site, theirs: &[PathBuf], inherited: &Environment) -> Result<Self> {
        let state = xdg_folder("XDG_STATE_HOME", ".local/state");
        let all =
            state.ok_or(io::ErrorKind::NotFound).to("find your home folder")?.join("allot-spark");
        let mut origins = Vec::new();
        for folder in theirs {
            let found = origins_of(folder, &all).in_file(folder)?;
            origins
                .extend(found.into_iter().filter(|it| !origins.contains(it)).collect::<Vec<_>>());
        }
        // Another shell may have other variables, and must keep what it has been given.
        let (token, listed) = (site.token_file(inherited), encode(&origins));
        let this = Self { own: all.join(Digest::of(&[&token[..], &listed].concat()).short()), all };
        let folder = this.configuration();
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).in_file(&folder)?;

        let own = site.configuration();
        link(&origins, &folder, &own.each_ref().map(|(name, _)| *name))?;
        own.iter().try_for_each(|(name, text)| this.put(&folder.join(name), text.as_bytes()))?;
        this.put(&this.own.join(ORIGINS), &listed)?;
        this.put(&this.curl(), format!("header = \"{}\"\n", site.header()).as_bytes())?;
        this.put(&this.token(), &token).map(|()| this)
    }

    pub(super) fn configuration(&self) -> PathBuf {
        self.own.join(CONFIGURATION)
    }

    pub(super) fn token(&self) -> PathBuf {
        self.own.join("token")
    }

    /// For `curl --config`.
    pub(super) fn curl(&self) -> PathBuf {
        self.own.join("curlrc")
    }

    pub(super) fn staging(&self) -> PathBuf {
        self.all.join("staging")
    }

    /// Privately, and at once, since Spark may be reading the old one.
    fn put(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut draft = NamedTempFile::new_in(&self.own).in_file(&self.own)?;
        draft.write_all(bytes).and_then(|()| Ok(draft.persist(path).map(drop)?)).in_file(path)
    }
}

/// The folder itself, unless it is one of ours.
fn origins_of(folder: &Path, all: &Path) -> io::Result<Vec<OsText>> {
    if !folder.starts_with(all) {
        return Ok(vec![folder.canonicalize()?.into()]);
    }
    match fs::read(folder.with_file_name(ORIGINS)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listed => Ok(serde_json::from_slice(&listed?)?),
    }
}

/// Links, so that the site's edits apply at once.
fn link(origins: &[OsText], folder: &Path, own: &[&str]) -> Result<()> {
    let mut wanted = BTreeMap::<OsString, PathBuf>::new();
    for origin in origins.iter().map(OsText::as_path).rev() {
        for entry in fs::read_dir(origin).in_file(origin)? {
            let entry = entry.in_file(origin)?;
            wanted.insert(entry.file_name(), entry.path());
        }
    }
    wanted.retain(|name, _| own.iter().all(|own| name != own));
    for old in fs::read_dir(folder).in_file(folder)?.flatten() {
        if fs::read_link(old.path())
            .is_ok_and(|target| wanted.get(&old.file_name()) != Some(&target))
        {
            fs::remove_file(old.path()).ok();
        }
    }
    wanted.iter().try_for_each(|(name, target)| match symlink(target, folder.join(name)) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
            Err(Error::File { path: folder.join(name), cause })
        }
        _ => Ok(()),
    })
}
