//! Exports each record as a file.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::record::Record;
use super::reject::{rejected, rejected_if_damaged};
use super::sink::{Sink, Written};
use super::staging::{Staging, Workspace};
use crate::error::{Error, Result};

/// `EILSEQ`.
const NOT_UTF8_ON_MACOS: i32 = 92;

/// A [`Sink`] that writes each value to a file named by its key, with `/` making folders.
///
/// An empty part of a key becomes `%`, and what could not be a name is percent-encoded, so nothing
/// lands outside the folder. A key whose path is taken or too long is rejected. The files appear in
/// [`Sink::finish`], once all are whole and on the disk.
#[derive(Debug)]
pub struct FileTree(Staging);

impl FileTree {
    /// Starts on `folder`, which must be new or empty.
    ///
    /// # Errors
    /// [`Error::Io`] if the folder cannot be created or holds anything.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self> {
        // The drafts have their final names, which a pattern such as `folder/**/*.json` would find.
        Staging::create(folder.as_ref(), Workspace::Beside).map(Self)
    }

    /// As [`RollingFiles::private_like`](super::RollingFiles::private_like). The names are keys, so
    /// a folder that was there before is restricted too.
    ///
    /// # Errors
    /// [`Error::Io`] if `source` does not exist or the permissions cannot be set.
    pub fn private_like(mut self, source: impl AsRef<Path>) -> Result<Self> {
        self.0.keep_as_private_as(source.as_ref())?;
        self.0.keep_names_private().map(|()| self)
    }

    /// Where a draft will end up, for messages.
    fn final_path(&self, draft: &Path) -> PathBuf {
        self.0.name().join(draft.strip_prefix(self.0.draft()).unwrap_or(draft))
    }

    fn create_file(&self, key: &[u8]) -> (PathBuf, io::Result<File>) {
        let create = |path: &Path| match File::create_new(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(path.parent().unwrap_or(path))
                    .and_then(|()| File::create_new(path))
            }
            created => created,
        };
        let mut plain = self.0.draft().to_owned();
        plain.extend(key.split(|&byte| byte == b'/').map(file_name));
        if let Ok(file) = create(&plain) {
            return (plain, Ok(file));
        }
        let path = self.path_for(key);
        let file = create(&path);
        (path, file)
    }

    /// URLs such as `a` and `a/b` need one name for a file and a folder. The later one gets a
    /// suffix.
    fn path_for(&self, key: &[u8]) -> PathBuf {
        let (mut path, mut parts) =
            (self.0.draft().to_owned(), key.split(|&byte| byte == b'/').peekable());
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
    let is_reserved = matches!(part, b"." | b"..") || cfg!(windows) && is_reserved_on_windows(part);
    let escape = |&byte: &u8| {
        if special(byte) || is_reserved { format!("%{byte:02X}").into() } else { vec![byte] }
    };
    let name: Vec<u8> =
        if part.is_empty() { b"%".into() } else { part.iter().flat_map(escape).collect() };
    #[cfg(unix)]
    return std::os::unix::ffi::OsStringExt::from_vec(name);
    #[cfg(not(unix))]
    return String::from_utf8_lossy(&name).into_owned().into();
}

/// Such a name opens a device, or loses its last dot.
fn is_reserved_on_windows(name: &[u8]) -> bool {
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or_default().to_ascii_uppercase();
    let is_port = matches!(stem.split_last(), Some((b'0'..=b'9', b"COM" | b"LPT")));
    name.ends_with(b".") || is_port || matches!(&stem[..], b"CON" | b"PRN" | b"AUX" | b"NUL")
}

impl Sink for FileTree {
    fn write(&mut self, record: Record) -> Result<Written> {
        let mut value = record.value.reader()?;
        let (path, file) = self.create_file(&record.key);
        let mut file = file.map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
                rejected(format!(
                    "another key has taken {}, or a folder on the way to it",
                    self.final_path(&path).display()
                ))
            }
            kind if matches!(kind, ErrorKind::InvalidFilename | ErrorKind::InvalidInput)
                || cfg!(target_os = "macos") && cause.raw_os_error() == Some(NOT_UTF8_ON_MACOS) =>
            {
                rejected(format!("cannot be a file name, though --format dump takes it: {cause}"))
            }
            _ => Error::io("create", &self.final_path(&path), cause),
        })?;
        let written = match record.value.as_bytes() {
            Some(bytes) => file.write_all(bytes),
            None => io::copy(&mut value, &mut file).map(drop),
        };
        if let Err(cause) =
            written.and_then(|()| record.time.map_or(Ok(()), |time| file.set_modified(time)))
        {
            let _ = fs::remove_file(&path);
            let fatal = |cause| Error::io("write", &self.final_path(&path), cause);
            return Err(rejected_if_damaged(cause, fatal));
        }
        Ok(Written::New)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.seal(".json")?;
        self.0.publish()
    }
}
