//! From files, folders, pipes and archives to their contents, decompressed and checked.

mod archive;
mod checked;
mod files;
mod glob;
mod lookahead;
mod members;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;

pub use checked::AfterDamage;
use checked::{CheckedReader, MemberStarts};
pub use files::Files;
pub(super) use files::check_source;
use files::{FoundFile, Purpose, Wanted};
pub use lookahead::Lookahead;
#[cfg(feature = "warc")]
pub use lookahead::Sound;
pub use members::{Members, Next};

use super::item::Item;
use super::record::{Content, MAX_LOADED_LEN, Record, Value};
use super::reject::{Origin, unreadable};
use super::scratch::Scratch;
use super::source::Emit;
use crate::codec::CodecFactory;
use crate::error::{Error, Result};

/// How many archives and compressed files may lie one inside another.
const MAX_DEPTH: usize = 4;

pub type Input = Box<dyn Read + Send>;

/// The contents of one file.
pub struct Text<'a> {
    pub path: Arc<Path>,
    pub input: Lookahead<Box<dyn Read + 'a>>,
    /// `None` if it is not compressed.
    #[cfg_attr(not(feature = "warc"), allow(dead_code))]
    pub members: Option<MemberStarts>,
}

type Parse<'a> = &'a dyn Fn(Text<'_>, Emit<'_>) -> Result<()>;

pub struct Opener<'a> {
    pub codecs: CodecFactory,
    pub scratch: &'a Scratch,
    pub after_damage: AfterDamage,
}

impl Opener<'_> {
    pub fn open_path(&self, path: &Arc<Path>) -> io::Result<Text<'static>> {
        let file = File::open(path)?;
        let again = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
        self.open(Box::new(file), again, path.clone())
    }

    /// Its name is for messages, and says nothing of its format.
    pub fn open_stream(&self, input: Input, name: &Arc<Path>) -> io::Result<Text<'static>> {
        Ok(Text { path: name.clone(), ..self.open(input, None, Path::new("").into())? })
    }

    /// `file` is what `input` reads, if that can be read again.
    fn open(
        &self,
        input: Input,
        mut file: Option<File>,
        path: Arc<Path>,
    ) -> io::Result<Text<'static>> {
        let (mut input, mut members) = (Lookahead::new(input), None);
        for depth in 0..MAX_DEPTH {
            // The name tells only of the outermost format.
            let name = if depth == 0 { &path } else { Path::new("") };
            let found = match archive::is_tar(&mut input) {
                true => None,
                false => Members::detect(&mut input, name, &self.codecs)?,
            };
            let Some(found) = found else { break };
            let checked =
                CheckedReader::new(found, input, file.take(), self.after_damage, self.scratch);
            members =
                Some(if depth == 0 { checked.starts.clone() } else { MemberStarts::default() });
            input = Lookahead::new(Box::new(checked));
        }
        Ok(Text { path, input: Lookahead::new(Box::new(input)), members })
    }

    fn open_found(&self, found: &mut FoundFile) -> io::Result<Text<'static>> {
        match found.stream.take() {
            Some(stream) => self.open_stream(stream, &found.path),
            None => self.open_path(&found.path),
        }
    }

    /// Has `parse` read each file of a dump. Archives are folders, and what Spark takes for its own
    /// bookkeeping is left out.
    pub fn parse_all(&self, files: &mut Files, emit: Emit<'_>, parse: Parse<'_>) -> Result<()> {
        files.walk(Purpose::Dumps, emit, |mut found, wanted, emit| {
            if found.is_below_root && is_hidden(&found.relative) {
                return emit(Item::LeftOut("hidden files"));
            }
            match self.open_found(&mut found) {
                Ok(text) => self.parse_text(text, found.is_wanted, wanted, 0, emit, parse),
                Err(cause) => emit(unopened(&found.path, cause)),
            }
        })
    }

    fn parse_text(
        &self,
        mut text: Text<'_>,
        is_wanted: bool,
        wanted: Wanted<'_>,
        depth: usize,
        emit: Emit<'_>,
        parse: Parse<'_>,
    ) -> Result<()> {
        if !archive::is_tar(&mut text.input) {
            return if is_wanted { parse(text, emit) } else { Ok(()) };
        } else if text.input.window()[0] == 0 && !archive::is_named_tar(&text.path) {
            // An empty archive looks the same.
            let cause = "it starts with zeros, as a download may that did not finish";
            return emit(unopened(&text.path, io::Error::other(cause)));
        } else if depth == MAX_DEPTH {
            return emit(unopened(
                &text.path,
                io::Error::other("archives lie too deep in each other"),
            ));
        }
        let is_opened = &|name: &[u8]| {
            wanted(name) || archive::is_named_tar(Path::new(&*String::from_utf8_lossy(name)))
        };
        archive::for_each_member(
            &mut text.input,
            &text.path,
            is_opened,
            emit,
            &mut |member, emit| {
                if is_hidden(&member.name) {
                    return emit(Item::LeftOut("hidden files"));
                }
                let path: Arc<Path> =
                    text.path.join(&*String::from_utf8_lossy(&member.name)).into();
                let is_wanted = wanted(&member.name);
                let inside = &|name: &[u8]| is_wanted || wanted(&[&member.name, name].join(&b'/'));
                match self.open_member(member.contents, path.clone()) {
                    Ok(text) => self.parse_text(text, is_wanted, inside, depth + 1, emit, parse),
                    Err(cause) => emit(unopened(&path, cause)),
                }
            },
        )
    }

    fn open_member<'a>(&self, contents: &'a mut dyn Read, path: Arc<Path>) -> io::Result<Text<'a>> {
        let mut input = Lookahead::new(Box::new(contents) as Box<dyn Read>);
        if !members::is_encoded(input.peek(16), &path, &self.codecs) {
            return Ok(Text { path, input, members: None });
        }
        // A codec takes only input that may move to another thread, which an archive's cannot.
        let mut copy = self.scratch.buffer(MAX_LOADED_LEN as usize);
        io::copy(&mut input, &mut copy)?;
        copy.rewind()?;
        self.open(Box::new(copy), None, path)
    }

    /// Emits each file's exact bytes under its path. An archive is a folder if it is all that was asked for.
    pub fn read_whole(&self, mut files: Files, emit: Emit<'_>) -> Result<()> {
        files.walk(Purpose::Documents, emit, |mut found, wanted, emit| {
            let is_stream = found.stream.is_some();
            if !found.is_below_root && (is_stream || self.holds_archive(&found.path)) {
                let mut text = match self.open_found(&mut found) {
                    Ok(text) => text,
                    Err(cause) => return emit(unopened(&found.path, cause)),
                };
                if is_stream && !archive::is_tar(&mut text.input) && !text.input.has_failed() {
                    let way = "give the field with each record's key, or put it as one value";
                    let message = format!("{} is no tar archive; {way}", found.path.display());
                    return Err(Error::InvalidArgument(message));
                }
                let path = text.path;
                return archive::for_each_member(
                    &mut text.input,
                    &path,
                    wanted,
                    emit,
                    &mut |member, emit| {
                        let origin =
                            Origin::file(&path.join(&*String::from_utf8_lossy(&member.name)));
                        emit(match self.scratch.collect(member.contents, MAX_LOADED_LEN)? {
                            Ok(value) => {
                                Item::Record(Record { origin, ..Record::new(member.name, value) })
                            }
                            Err(cause) => Item::from_error(origin, unreadable(cause)),
                        })
                    },
                );
            }
            let FoundFile { path, relative, len, is_wanted, .. } = found;
            let (origin, value) = (Origin::file(&path), Value::new(Content::File(path, len)));
            if is_wanted {
                emit(Item::Record(Record { origin, ..Record::new(relative, value) }))
            } else {
                Ok(())
            }
        })
    }

    /// Looks at the start alone, unchecked. One that cannot be looked into counts if its name says so.
    fn holds_archive(&self, path: &Path) -> bool {
        let look = || {
            let mut input = Lookahead::new(File::open(path)?);
            if archive::is_tar(&mut input) {
                return Ok(input.window()[0] != 0 || archive::is_named_tar(path));
            }
            let Some(members) = Members::detect(&mut input, path, &self.codecs)? else {
                return Ok(false);
            };
            let mut text = Lookahead::new(members.codec.create_input_stream(Box::new(input))?);
            let is_tar = archive::is_tar(&mut text)
                && (text.window()[0] != 0 || archive::is_named_tar(path));
            text.take_failure().filter(|_| !is_tar).map_or(Ok(is_tar), Err)
        };
        look().unwrap_or_else(|_: io::Error| archive::is_named_tar(path))
    }
}

/// Spark's rule, by which a partition's folder such as `_day=1` is not hidden.
fn is_hidden(relative: &[u8]) -> bool {
    let is_hidden = |part: &[u8]| {
        part.starts_with(b".") && part != b".." || part.starts_with(b"_") && !part.contains(&b'=')
    };
    relative.split(|&byte| byte == b'/').any(is_hidden)
}

/// What takes the place of the records of a file that could not be opened.
pub fn unopened(path: &Path, cause: io::Error) -> Item {
    Item::from_error(Origin::file(path), unreadable(cause))
}
