//! Where `compress` and `decompress` write: a file that appears when it is whole, or a stream.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::arguments::Conversion;
use crate::console::{Outcome, about};

const BUFFER_LEN: usize = 256 << 10;
/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// The output. Its last byte waits for [`Self::finish`], so that whatever a failure or a kill
/// leaves in a pipe ends where no stream can end.
pub struct Target {
    output: Output,
    path: PathBuf,
    buffer: Vec<u8>,
    written: u64,
}

enum Output {
    Standard,
    Stream(Box<dyn Write + Send>),
    Draft(NamedTempFile, IfExists),
}

#[derive(Clone, Copy)]
enum IfExists {
    Replace,
    Fail,
}

impl Target {
    pub fn open(files: &Conversion) -> Outcome<Self> {
        let mut path = files.output.clone();
        let stream = |options: &fs::OpenOptions| {
            let file = options.open(&files.output).map_err(about("open", &files.output))?;
            io::Result::Ok(Output::Stream(Box::new(file)))
        };
        let output = match (descriptor(&path), fs::metadata(&path).ok()) {
            _ if path == Path::new("-") => Output::Standard,
            (Some(number), _) if number == "1" => Output::Standard,
            (Some(number), _) if number == "2" => Output::Stream(Box::new(io::stderr())),
            // The shell has emptied the file already, or means it to be added to.
            (Some(_), _) => stream(File::options().append(true))?,
            // A device or a pipe is written to, never replaced.
            (None, Some(existing)) if !existing.is_file() => stream(File::options().write(true))?,
            (None, Some(_)) if !files.force => {
                return Err(format!("{} exists; give --force to replace it", path.display()).into());
            }
            (None, existing) => {
                // A link is written through, not replaced.
                if existing.is_some() && path.is_symlink() {
                    path = path.canonicalize()?;
                }
                let draft = create_draft(folder_of(&path), source_file(&files.input), existing)
                    .map_err(about("create", &path))?;
                Output::Draft(draft, if files.force { IfExists::Replace } else { IfExists::Fail })
            }
        };
        Ok(Self { output, path, buffer: Vec::new(), written: 0 })
    }

    /// Passes on the first `len` bytes of the buffer.
    fn send(&mut self, len: usize) -> io::Result<()> {
        let writer: &mut dyn Write = match &mut self.output {
            Output::Standard => &mut io::stdout(),
            Output::Stream(stream) => stream,
            Output::Draft(draft, _) => draft.as_file_mut(),
        };
        let sent = writer.write_all(&self.buffer[..len]).and_then(|()| writer.flush());
        self.buffer.drain(..len);
        self.written += len as u64;
        sent.map_err(about("write", &self.path)).map_err(|error| match self.output {
            Output::Standard => error,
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
        if let Output::Draft(draft, if_exists) = self.output {
            draft.as_file().sync_data().map_err(about("sync", &self.path))?;
            let named = match if_exists {
                IfExists::Replace => draft.persist(&self.path),
                IfExists::Fail => draft.persist_noclobber(&self.path),
            };
            named.map_err(|failure| about("create", &self.path)(failure.error))?;
        }
        Ok(self.written)
    }
}

impl Write for Target {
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
    let path = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
    fs::metadata(path).ok().filter(Metadata::is_file)
}

fn draft_builder() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    // Only a signal leaves this behind, and then it should be seen.
    builder.prefix("gzstore-unfinished-");
    builder
}

/// A file that allows nobody more than `source` does, or the file that it replaces.
#[cfg(unix)]
fn create_draft(
    folder: &Path,
    source: Option<Metadata>,
    replaced: Option<Metadata>,
) -> io::Result<NamedTempFile> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    // A new file's group depends on its folder, and must be known before anyone can open the draft.
    let group = draft_builder().tempfile_in(folder)?.as_file().metadata()?.gid();
    // Never setuid, setgid or sticky: the output belongs to us, not to the source's owner.
    let mut mode = if source.is_some() { 0o777 } else { 0o666 };
    for model in [source, replaced].into_iter().flatten() {
        mode &= model.mode();
        if model.gid() != group {
            // Our group's members are just others to that file.
            mode &= 0o707 | (model.mode() & 0o007) << 3;
        }
    }
    draft_builder().permissions(fs::Permissions::from_mode(mode)).tempfile_in(folder)
}

#[cfg(not(unix))]
fn create_draft(
    folder: &Path,
    _: Option<Metadata>,
    _: Option<Metadata>,
) -> io::Result<NamedTempFile> {
    draft_builder().tempfile_in(folder)
}
