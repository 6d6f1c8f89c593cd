//! Exports each record as a file.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use gzstore::Error;
use gzstore::pipeline::{Record, Sink, Written};

use crate::console::about;

/// A folder that starts empty and gets only files and folders, so no path in it leads elsewhere.
pub struct Tree(PathBuf);

impl Tree {
    pub fn create(root: &Path) -> io::Result<Self> {
        let occupied =
            fs::create_dir_all(root).and_then(|()| Ok(fs::read_dir(root)?.next().is_some()));
        if occupied.map_err(about("create", root))? {
            return Err(about("write into", root)(ErrorKind::DirectoryNotEmpty.into()));
        }
        Ok(Self(root.into()))
    }

    /// URLs such as `a` and `a/b` need one name for a file and a folder. The later one gets a
    /// suffix.
    fn path_for(&self, key: &[u8]) -> PathBuf {
        let (mut path, mut parts) = (self.0.clone(), key.split(|&byte| byte == b'/').peekable());
        while let Some(part) = parts.next() {
            path.push(file_name(part));
            match parts.peek() {
                Some(_) if path.is_file() => path.as_mut_os_string().push("%folder"),
                None if path.is_dir() => path.as_mut_os_string().push("%file"),
                _ => {}
            }
        }
        path
    }
}

/// The name for one part of a key between slashes. Only what could not be a name is changed.
fn file_name(part: &[u8]) -> OsString {
    let special = |byte: u8| {
        if cfg!(unix) {
            byte == 0
        } else {
            !byte.is_ascii_alphanumeric() && !b"-_.".contains(&byte)
        }
    };
    let escape = |&byte: &u8| {
        if special(byte) || matches!(part, b"." | b"..") {
            format!("%{byte:02X}").into()
        } else {
            vec![byte]
        }
    };
    let name: Vec<u8> =
        if part.is_empty() { b"%".into() } else { part.iter().flat_map(escape).collect() };
    #[cfg(unix)]
    return std::os::unix::ffi::OsStringExt::from_vec(name);
    #[cfg(not(unix))]
    return String::from_utf8_lossy(&name).into_owned().into();
}

impl Sink for Tree {
    fn write(&mut self, record: Record) -> gzstore::Result<Written> {
        let path = self.path_for(&record.key);
        let mut value = record.value.reader()?;
        let mut file = fs::create_dir_all(path.parent().unwrap_or(&self.0))
            .and_then(|()| File::create_new(&path))
            .map_err(|cause| match cause.kind() {
                ErrorKind::AlreadyExists | ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
                    Error::Rejected(format!(
                        "another key has taken {}, or a folder on the way to it",
                        path.display()
                    ))
                }
                ErrorKind::InvalidFilename | ErrorKind::InvalidInput => Error::Rejected(format!(
                    "cannot be a file name, though --format dump takes it: {cause}"
                )),
                _ => Error::External(about("create", &path)(cause).into()),
            })?;
        if let Err(cause) = io::copy(&mut value, &mut file)
            .and_then(|_| record.time.map_or(Ok(()), |time| file.set_modified(time)))
        {
            let _ = fs::remove_file(&path);
            let damaged = cause.kind() == ErrorKind::InvalidData;
            return Err(if damaged {
                Error::Rejected(cause.to_string())
            } else {
                Error::External(about("write", &path)(cause).into())
            });
        }
        Ok(Written::New)
    }
}
