//! A file with holes in a pax archive, as bsdtar writes one unasked. The `tar` crate takes its map for data.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const BLOCK: usize = 512;
const LONGEST_NUMBER: u64 = 32;

pub(super) struct Sparse {
    pub(super) name: PathBuf,
    size: u64,
}

impl Sparse {
    /// `None` for any other entry.
    pub(super) fn of(entry: &mut tar::Entry<impl Read>) -> io::Result<Option<Self>> {
        let (mut name, mut size, mut is_sparse) = (None, None, false);
        for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = extension.key_bytes().strip_prefix(b"GNU.sparse.") else { continue };
            is_sparse = true;
            match key {
                b"name" => name = Some(OsStr::from_bytes(extension.value_bytes()).into()),
                b"realsize" => size = extension.value().ok().and_then(|text| text.parse().ok()),
                _ => {}
            }
        }
        match name.zip(size) {
            None if is_sparse => {
                Err(io::Error::other("it has a sparse file of a version before 1.0"))
            }
            found => Ok(found.map(|(name, size)| Self { name, size })),
        }
    }

    /// The entry begins with the count of its pieces and each one's offset and length, a number to a line.
    pub(super) fn expand(self, entry: impl Read, mut file: &File) -> io::Result<()> {
        let (mut entry, mut taken) = (BufReader::new(entry), 0);
        let mut number = || -> io::Result<u64> {
            let mut line = String::new();
            taken += (&mut entry).take(LONGEST_NUMBER).read_line(&mut line)?;
            line.trim_end().parse().map_err(|_| io::Error::other("a sparse file's map is damaged"))
        };
        let pieces = (0..number()?).map(|_| Ok((number()?, number()?)));
        let pieces = pieces.collect::<io::Result<Vec<_>>>()?;
        entry.read_exact(&mut [0; BLOCK][..taken.next_multiple_of(BLOCK) - taken])?;
        for (offset, length) in pieces {
            file.seek(SeekFrom::Start(offset))?;
            if io::copy(&mut (&mut entry).take(length), &mut file)? < length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        file.set_len(self.size)
    }
}
