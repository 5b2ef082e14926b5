//! Bringing a container's files from the staging folder, once for each application on each node.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use allot_protocol::token::Digest;
use prost::Message;

use super::archive::{self, Format};
use super::{Cause, Folders, in_file};
use crate::messages::{FileKind, Link, StagedFile};

pub(super) fn localize(links: &[Link], folders: &Folders) -> Result<(), Cause> {
    for Link { name, file } in links {
        let cached = cached(file, &folders.cache)?;
        let link =
            archive::place(&folders.work, name.as_ref()).and_then(|link| symlink(cached, link));
        link.map_err(|cause| Cause::Link { name: name.clone(), cause })?;
    }
    Ok(())
}

/// It keeps its name, which a program may see by following the link.
fn cached(file: &StagedFile, cache: &Path) -> Result<PathBuf, Cause> {
    let source = Path::new(&file.url.path);
    let name = source.file_name().unwrap_or("file".as_ref());
    let entry = cache.join(Digest::of(&file.encode_to_vec()).short());
    let (lock, draft) = (entry.with_extension("lock"), entry.with_extension("part"));
    let _held =
        File::create(&lock).and_then(|it| it.lock().map(|()| it)).map_err(in_file(&lock))?;
    if !entry.exists() {
        // A container may have been stopped in the middle of this.
        fs::remove_dir_all(&draft).ok();
        fs::create_dir(&draft).map_err(in_file(&draft))?;
        fetch(file, source, &draft.join(name))?;
        fs::rename(&draft, &entry).map_err(in_file(&entry))?;
    }
    Ok(entry.join(name))
}

fn fetch(file: &StagedFile, source: &Path, copy: &Path) -> Result<(), Cause> {
    let unseen = |cause| Cause::Unseen { path: source.to_owned(), cause };
    let opened = File::open(source).map_err(unseen)?;
    let found = opened.metadata().map_err(unseen)?;
    // Some versions of Java give whole seconds.
    if found.mtime() != file.modified.div_euclid(1000) {
        return Err(Cause::Changed(source.to_owned()));
    }
    match Format::of(source).filter(|_| file.kind() != FileKind::File && found.is_file()) {
        Some(format) => archive::unpack(opened, format, copy)
            .map_err(|cause| Cause::Archive { path: source.to_owned(), cause }),
        None => copy_all(source, copy),
    }
}

/// Staging loses a script's right to run, so every file gets it.
fn copy_all(source: &Path, copy: &Path) -> Result<(), Cause> {
    if !source.is_dir() {
        fs::copy(source, copy).map_err(in_file(source))?;
        return fs::set_permissions(copy, Permissions::from_mode(0o500)).map_err(in_file(copy));
    }
    fs::create_dir(copy).map_err(in_file(copy))?;
    for entry in fs::read_dir(source).map_err(in_file(source))? {
        let name = entry.map_err(in_file(source))?.file_name();
        copy_all(&source.join(&name), &copy.join(name))?;
    }
    Ok(())
}
