use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use flate2::write::GzEncoder;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

use super::*;

/// A name, and the contents or the target.
#[derive(Clone, Copy)]
enum Entry<'a> {
    Text(&'a str, &'a str),
    Symlink(&'a str, &'a str),
    HardLink(&'a str, &'a str),
}
use Entry::*;

fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &entry in entries {
        let (kind, name, target, text) = match entry {
            Text(name, text) => (EntryType::Regular, name, "", text),
            Symlink(name, target) => (EntryType::Symlink, name, target, ""),
            HardLink(name, target) => (EntryType::Link, name, target, ""),
        };
        // By hand, since the library refuses to write such names.
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_size(text.len() as u64);
        header.set_mode(0o4755);
        header.set_cksum();
        archive.append(&header, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(entries: &[Entry]) -> Vec<u8> {
    let (mut archive, options) =
        (zip::ZipWriter::new(io::Cursor::new(Vec::new())), SimpleFileOptions::default());
    for &entry in entries {
        match entry {
            Text(name, text) => {
                archive.start_file(name, options).unwrap();
                archive.write_all(text.as_bytes()).unwrap();
            }
            Symlink(name, target) | HardLink(name, target) => {
                archive.add_symlink(name, target, options).unwrap()
            }
        }
    }
    archive.finish().unwrap().into_inner()
}

/// Into `inside`, beside a file `outside`, which must stay as it is.
fn unpacked(bytes: &[u8], format: Format) -> io::Result<TempDir> {
    let root = tempfile::tempdir().unwrap();
    let [archive, inside, outside] =
        ["archive", "inside", "outside"].map(|name| root.path().join(name));
    fs::write(&archive, bytes).and(fs::write(&outside, "mine")).unwrap();
    let result = unpack(File::open(archive).unwrap(), format, &inside);
    assert_eq!(fs::read_to_string(outside).unwrap(), "mine");
    assert_eq!(fs::read_dir(&root).unwrap().count(), 3);
    result.map(|()| root)
}

fn both(entries: &[Entry]) -> [io::Result<TempDir>; 2] {
    [unpacked(&tar(entries), Format::Tar), unpacked(&zip(entries), Format::Zip)]
}

fn read(root: &TempDir, name: &str) -> String {
    fs::read_to_string(root.path().join("inside").join(name)).unwrap()
}

#[test]
fn keeps_what_a_python_environment_has() {
    let entries = [
        Text("./lib/é.py", "a"),
        Symlink("lib64", "lib"),
        Text("lib64/b", "b"),
        Symlink("python", "/bin/sh"),
    ];
    for root in both(&entries).map(Result::unwrap) {
        assert_eq!([read(&root, "lib64/é.py"), read(&root, "lib/b")], ["a", "b"]);
        let mode = root.path().join("inside/lib/b").metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o7100, 0o100);
        assert_eq!(root.path().join("inside/python").read_link().unwrap(), Path::new("/bin/sh"));
    }
}

#[test]
fn nothing_is_written_outside() {
    for entries in [
        &[Text("../outside", "theirs")][..],
        &[Text("a/../../new", "theirs")],
        &[Symlink("up", ".."), Text("up/outside", "theirs")],
        &[Symlink("up", ".."), Text("up/new/file", "theirs")],
        &[Symlink("a", "."), Symlink("a/b", ".."), Text("b/outside", "theirs")],
        &[Symlink("gone", "../new"), Text("gone/file", "theirs")],
    ] {
        assert!(both(entries).iter().all(Result::is_err));
    }
    assert!(unpacked(&tar(&[HardLink("link", "../outside")]), Format::Tar).is_err());
    assert!(unpacked(&zip(&[Text(r"..\outside", "theirs")]), Format::Zip).is_err());
    for root in
        both(&[Symlink("file", "../outside"), Text("./file", "later"), Text("/rooted", "in")])
            .map(Result::unwrap)
    {
        assert_eq!([read(&root, "file"), read(&root, "rooted")], ["later", "in"]);
    }
}

#[test]
fn a_tar_may_be_compressed_and_a_broken_archive_is_an_error() {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&tar(&[Text("a", "text"), HardLink("b", "a")])).unwrap();
    let packed = packed.finish().unwrap();
    assert_eq!(read(&unpacked(&packed, Format::Tar).unwrap(), "b"), "text");
    assert!(unpacked(&packed[..40], Format::Tar).is_err());
    assert!(unpacked(&packed, Format::Zip).is_err());
}

#[test]
fn a_file_with_holes_comes_out_whole() {
    let archive = |keys: &[(&str, &str)]| {
        let mut header = tar::Builder::new(Vec::new());
        header
            .append_pax_extensions(keys.iter().map(|&(key, value)| (key, value.as_bytes())))
            .unwrap();
        let data = format!("{:\0<512}abc", "2\n1\n2\n5\n1\n");
        let mut bytes = header.get_ref().clone();
        let mut entry = tar::Builder::new(&mut bytes);
        let mut own = tar::Header::new_ustar();
        own.set_size(data.len() as u64);
        entry.append_data(&mut own, "GNUSparseFile.0/model", data.as_bytes()).unwrap();
        drop(entry);
        unpacked(&bytes, Format::Tar)
    };
    let root = archive(&[("GNU.sparse.name", "model"), ("GNU.sparse.realsize", "8")]).unwrap();
    assert_eq!(read(&root, "model"), "\0ab\0\0c\0\0");
    assert!(archive(&[("GNU.sparse.name", "model"), ("GNU.sparse.size", "8")]).is_err());
}
