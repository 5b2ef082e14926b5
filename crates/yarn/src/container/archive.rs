//! Unpacking an archive, with nothing written outside its folder.
//!
//! A link may point anywhere, as those of a Python environment do, but nothing is written through one
//! that leads out.

mod sparse;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::bufread::MultiGzDecoder;
use tar::EntryType;
use zip::ZipArchive;

use self::sparse::Sparse;

const BUFFER: usize = 256 << 10;
const LONGEST_LINK: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Zip,
    /// Compressed or not, whatever it is called.
    Tar,
}

impl Format {
    /// As in YARN, any other file is passed on as it is.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let ends = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix));
        let zip = ends(&[".zip", ".jar"]).then_some(Self::Zip);
        zip.or(ends(&[".tar", ".tar.gz", ".tgz"]).then_some(Self::Tar))
    }
}

/// Makes the folder.
pub(super) fn unpack(archive: File, format: Format, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    let (folder, mut archive) = (folder.canonicalize()?, BufReader::with_capacity(BUFFER, archive));
    match format {
        Format::Zip => unzip(archive, &folder),
        Format::Tar if archive.fill_buf()?.starts_with(&[0x1f, 0x8b]) => {
            untar(MultiGzDecoder::new(archive), &folder)
        }
        Format::Tar => untar(archive, &folder),
    }
}

fn unzip(archive: BufReader<File>, folder: &Path) -> io::Result<()> {
    let mut archive = ZipArchive::new(archive)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // Many tools write UTF-8 without saying so, and those of Windows write backslashes.
        let name = str::from_utf8(entry.name_raw()).unwrap_or(entry.name()).replace('\\', "/");
        let path = place(folder, name.as_ref())?;
        if name.ends_with('/') {
            fs::create_dir_all(path)?;
        } else if entry.is_symlink() {
            let mut target = Vec::new();
            entry.take(LONGEST_LINK).read_to_end(&mut target)?;
            symlink(OsString::from_vec(target), vacated(path)?)?;
        } else {
            // YARN lets every file run, and zips that carry no modes rely on it.
            copy(&mut entry, &create(path, 0o700)?)?;
        }
    }
    Ok(())
}

fn untar(archive: impl Read, folder: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let sparse = Sparse::of(&mut entry)?;
        let name =
            sparse.as_ref().map_or_else(|| entry.path(), |it| Ok(it.name.as_path().into()))?;
        let (path, header) = (place(folder, &name)?, entry.header().clone());
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match header.entry_type() {
            EntryType::Directory => fs::create_dir_all(path)?,
            EntryType::Symlink => symlink(target, vacated(path)?)?,
            EntryType::Link => fs::hard_link(place(folder, &target)?, vacated(path)?)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let file = create(path, header.mode().unwrap_or(0o700) & 0o777 | 0o600)?;
                match sparse {
                    Some(sparse) => sparse.expand(&mut entry, &file)?,
                    None => copy(&mut entry, &file)?,
                }
                // Python's compiled files are good only for sources of that age.
                let age = header.mtime().ok().map(Duration::from_secs);
                let modified = age.and_then(|age| SystemTime::UNIX_EPOCH.checked_add(age));
                modified.map_or(Ok(()), |modified| file.set_modified(modified))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Where a name is in a folder, whose own path has no link in it. Makes the folders on the way.
pub(super) fn place(folder: &Path, name: &Path) -> io::Result<PathBuf> {
    let outside = || io::Error::other(format!("{} leads out of its folder", name.display()));
    let mut path = folder.to_owned();
    for part in
        name.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir))
    {
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => path = path.canonicalize()?,
            Ok(_) => {}
            Err(_) => fs::create_dir(&path)?,
        }
        if part == Component::ParentDir || !path.starts_with(folder) {
            return Err(outside());
        }
        path.push(part);
    }
    Ok(path)
}

/// Of two entries with one name, the later wins.
fn vacated(path: PathBuf) -> io::Result<PathBuf> {
    match fs::remove_file(&path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(path),
    }
}

fn create(path: PathBuf, mode: u32) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(mode).open(vacated(path)?)
}

fn copy(entry: &mut impl Read, mut file: &File) -> io::Result<()> {
    io::copy(&mut BufReader::with_capacity(BUFFER, entry), &mut file).map(drop)
}

#[cfg(test)]
mod tests;
