//! Where a conversion writes: a file that appears when it is whole, or a stream.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::Error;
use crate::pipeline::staging::{UNFINISHED_PREFIX, sync};

/// The path that means standard input or output.
pub const STANDARD: &str = "-";
const BUFFER_LEN: usize = 256 << 10;
/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// The output. Its last byte waits for [`Self::finish`], so that whatever a failure or a kill
/// leaves in a pipe ends where no stream can end.
pub struct Destination {
    channel: Channel,
    path: PathBuf,
    buffer: Vec<u8>,
    written: u64,
}

enum Channel {
    Standard,
    Stream(Box<dyn Write + Send>),
    Draft(NamedTempFile, IfExists),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IfExists {
    Replace,
    Fail,
}

/// Names the file in an I/O error, and keeps its kind.
pub fn failed(operation: &'static str, path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| Error::io(operation, path, cause).into()
}

impl Destination {
    /// Opens `output`. A new file allows nobody more than `input` does.
    pub fn open(output: &Path, if_exists: IfExists, input: &Path) -> io::Result<Self> {
        let mut path = output.to_owned();
        let stream = |options: &fs::OpenOptions| {
            let file = options.open(output).map_err(failed("open", output))?;
            io::Result::Ok(Channel::Stream(Box::new(file)))
        };
        let channel = match (descriptor(output), fs::metadata(output).ok()) {
            _ if output == Path::new(STANDARD) => Channel::Standard,
            (Some(number), _) if number == "1" => Channel::Standard,
            (Some(number), _) if number == "2" => Channel::Stream(Box::new(io::stderr())),
            // The shell has emptied the file already, or means it to be added to.
            (Some(_), _) => stream(File::options().append(true))?,
            _ if cfg!(windows) && output.as_os_str().eq_ignore_ascii_case("nul") => {
                stream(File::options().write(true))?
            }
            // A device or a pipe is written to, never replaced.
            (None, Some(existing)) if !existing.is_file() => stream(File::options().write(true))?,
            (None, Some(_)) if if_exists == IfExists::Fail => {
                return Err(failed("create", output)(io::ErrorKind::AlreadyExists.into()));
            }
            (None, existing) => {
                // A link is written through, not replaced.
                if existing.is_some() && path.is_symlink() {
                    path = path.canonicalize()?;
                }
                let draft = create_draft(folder_of(&path), source_file(input), existing);
                Channel::Draft(draft.map_err(failed("create", &path))?, if_exists)
            }
        };
        Ok(Self { channel, path, buffer: Vec::new(), written: 0 })
    }

    /// Passes on the first `len` bytes of the buffer.
    fn send(&mut self, len: usize) -> io::Result<()> {
        let writer: &mut dyn Write = match &mut self.channel {
            Channel::Standard => &mut io::stdout(),
            Channel::Stream(stream) => stream,
            Channel::Draft(draft, _) => draft.as_file_mut(),
        };
        let sent = writer.write_all(&self.buffer[..len]).and_then(|()| writer.flush());
        self.buffer.drain(..len);
        self.written += len as u64;
        sent.map_err(failed("write", &self.path)).map_err(|error| match self.channel {
            Channel::Standard => error,
            // Only the reader of standard output may quit early without that being a failure.
            _ => io::Error::other(error.to_string()),
        })
    }

    /// Leaves a stream that no decoder accepts, though an encoder ends its own when it is dropped.
    pub fn cut_short(&mut self) {
        self.buffer.clear();
        // In Hadoop's framing, no bytes at all are a valid stream.
        if self.written == 0 {
            self.buffer.push(0);
            let _ = self.send(1);
        }
    }

    /// Passes on all that was written, the last byte included.
    pub fn send_all(&mut self) -> io::Result<()> {
        self.send(self.buffer.len())
    }

    /// Completes the output, and returns its length.
    pub fn finish(mut self) -> io::Result<u64> {
        self.send_all()?;
        if let Channel::Draft(draft, if_exists) = self.channel {
            sync(draft.as_file()).map_err(failed("sync", &self.path))?;
            let named = match if_exists {
                IfExists::Replace => draft.persist(&self.path),
                IfExists::Fail => draft.persist_noclobber(&self.path),
            };
            named.map_err(|failure| failed("create", &self.path)(failure.error))?;
        }
        Ok(self.written)
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() > BUFFER_LEN {
            self.send(self.buffer.len() - 1)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send(self.buffer.len().saturating_sub(1))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The number of the open descriptor that `path` leads to, as `/dev/stdout` does to 1.
fn descriptor(path: &Path) -> Option<OsString> {
    let descriptors = Path::new("/dev/fd").canonicalize().ok()?;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let folder = folder_of(&path).canonicalize().ok()?;
        if folder == descriptors {
            return path.file_name().map(Into::into);
        }
        path = folder.join(path.read_link().ok()?);
    }
    None
}

fn source_file(input: &Path) -> Option<Metadata> {
    let path = if input == Path::new(STANDARD) { Path::new("/dev/stdin") } else { input };
    fs::metadata(path).ok().filter(Metadata::is_file)
}

/// A file that allows nobody more than `source` does, or the file that it replaces.
#[cfg_attr(not(unix), allow(unused_variables))]
fn create_draft(
    folder: &Path,
    source: Option<Metadata>,
    replaced: Option<Metadata>,
) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(UNFINISHED_PREFIX);
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, PermissionsExt};
        // A new file's group depends on its folder, and must be known before the draft exists.
        let group = builder.tempfile_in(folder)?.as_file().metadata()?.gid();
        // Never setuid, setgid or sticky: the output belongs to us, not to the source's owner.
        let mut mode = if source.is_some() { 0o777 } else { 0o666 };
        for model in [source, replaced].into_iter().flatten() {
            mode &= model.mode();
            if model.gid() != group {
                // To that file our group's members are "others", so they get no more than those.
                mode &= 0o707 | (model.mode() & 0o007) << 3;
            }
        }
        builder.permissions(fs::Permissions::from_mode(mode));
    }
    builder.tempfile_in(folder)
}
