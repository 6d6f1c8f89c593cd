//! Decompression that yields no byte of a member until the member has passed its checksum.
//!
//! A checksum comes at the end of its member. A short member waits for it in memory. A long one is
//! decompressed twice, first only to check it, which needs no room for the result.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use tempfile::SpooledTempFile;

use super::members::{Members, Next};
use super::{Input, Lookahead};
use crate::pipeline::scratch::Scratch;
use crate::threads::lock;

const BUFFER_LEN: usize = 256 << 10;
/// How much of a member's text waits in memory.
const MAX_HELD_LEN: u64 = 32 << 20;
/// bzip2 is so much slower than a disk that this much more of its text waits in a scratch file.
const MAX_SPOOLED_BZIP2_LEN: u64 = 4 << 30;
/// How much of the copy of a pipe's member stays in memory.
const MAX_COPY_IN_MEMORY_LEN: usize = 4 << 20;

/// What reading does once it has reported a member that is damaged.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterDamage {
    Stop,
    /// For formats whose records each have a member.
    #[cfg_attr(not(feature = "warc"), allow(dead_code))]
    Resume,
}

/// Where the latest members start, in the text and in the file.
#[derive(Clone, Default)]
pub struct MemberStarts(Arc<Mutex<VecDeque<(u64, u64)>>>);

impl MemberStarts {
    /// Where the member lies in the file that starts at this place of the text, if one does.
    #[cfg_attr(not(feature = "warc"), allow(dead_code))]
    pub fn find(&self, in_text: u64) -> Option<u64> {
        lock(&self.0).iter().rfind(|start| start.0 == in_text).map(|start| start.1)
    }

    fn push(&self, start: (u64, u64)) {
        let mut starts = lock(&self.0);
        if starts.len() == 4096 {
            starts.pop_front();
        }
        starts.push_back(start);
    }
}

pub struct CheckedReader {
    members: Members,
    input: Rereadable,
    after_damage: AfterDamage,
    pub starts: MemberStarts,
    /// The rest of the member that was checked last.
    checked: Input,
    text_len: u64,
    /// The last member was damaged.
    is_lost: bool,
    /// Members that start before this have been looked for twice.
    rewound_from: u64,
}

impl CheckedReader {
    /// `file` is what `input` reads from its start, if that can be read again.
    pub fn new(
        members: Members,
        input: Lookahead<Input>,
        file: Option<File>,
        after_damage: AfterDamage,
        scratch: &Scratch,
    ) -> Self {
        let source = file.map_or_else(
            || RereadFrom::Pipe(Ok(scratch.buffer(MAX_COPY_IN_MEMORY_LEN))),
            |file| RereadFrom::File { file, resume_at: None },
        );
        let input = Rereadable { input, member_start: 0, source, scratch: scratch.clone() };
        let (starts, checked) = (MemberStarts::default(), Box::new(io::empty()));
        Self {
            members,
            input,
            after_damage,
            starts,
            checked,
            text_len: 0,
            is_lost: false,
            rewound_from: 0,
        }
    }

    /// Reads the next member to its end, and returns its text.
    fn check_member(&mut self) -> io::Result<Input> {
        let scratch = self.input.scratch.clone();
        let mut member = self.members.open(&mut self.input)?;
        let mut held = Vec::with_capacity(16 << 10);
        if (member.by_ref().take(MAX_HELD_LEN).read_to_end(&mut held)? as u64) < MAX_HELD_LEN {
            return Ok(Box::new(Cursor::new(held)));
        }
        let mut member = BufReader::with_capacity(BUFFER_LEN, member);
        if self.members.codec.name() == "bzip2" {
            let mut spool = scratch.file()?;
            let spooled = io::copy(&mut member.by_ref().take(MAX_SPOOLED_BZIP2_LEN), &mut spool)?;
            if spooled < MAX_SPOOLED_BZIP2_LEN {
                spool.rewind()?;
                return Ok(Box::new(Cursor::new(held).chain(spool)));
            }
        }
        drop(held);
        io::copy(&mut member, &mut io::sink())?;
        drop(member);
        self.members.open(BufReader::with_capacity(BUFFER_LEN, self.input.reread()?))
    }

    /// The text of the next member, or `None` at the end.
    fn next_member(&mut self) -> io::Result<Option<Input>> {
        self.input.end_rereading()?;
        if self.is_lost {
            return self.next_sound_member();
        }
        let next = self.members.next(&mut self.input.input)?;
        self.input.start_member()?;
        let start = self.input.member_start;
        self.starts.push((self.text_len, start));
        let text = match next {
            Next::End => return Ok(None),
            Next::Member => self.check_member().map_err(explain_cut)?,
            Next::Foreign => {
                let name = self.members.codec.name();
                return Err(io::Error::other(format!(
                    "trailing bytes from byte {start} on are not {name}"
                )));
            }
        };
        if self.input.member_len() == 0 {
            return Err(io::Error::other("the codec takes none of the bytes that follow"));
        }
        Ok(Some(text))
    }

    fn next_sound_member(&mut self) -> io::Result<Option<Input>> {
        while self.after_damage == AfterDamage::Resume {
            // A decoder may have run on into the members after the damaged one.
            let (start, end) = (self.input.member_start, self.input.input.position);
            if start >= self.rewound_from && end - start <= MAX_HELD_LEN {
                let mut consumed = Vec::new();
                self.input.reread()?.read_to_end(&mut consumed)?;
                self.input.end_rereading()?;
                self.input.input.unread(&consumed);
                self.rewound_from = end;
            }
            if self.input.input.position == start {
                self.input.input.fill_buf()?;
                self.input.input.consume(1);
            }
            if !self.members.resume(&mut self.input.input) {
                break;
            }
            self.input.start_member()?;
            if let Ok(text) = self.check_member() {
                self.starts.push((self.text_len, self.input.member_start));
                self.is_lost = false;
                return Ok(Some(text));
            }
        }
        Ok(None)
    }
}

impl Read for CheckedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count =
                self.checked.read(buffer).inspect_err(|_| self.checked = Box::new(io::empty()))?;
            if count > 0 || buffer.is_empty() {
                self.text_len += count as u64;
                return Ok(count);
            }
            self.checked = Box::new(io::empty());
            match self.next_member() {
                Ok(Some(text)) => self.checked = text,
                Ok(None) => return Ok(0),
                Err(error) => {
                    // A second failure in a row is not the data's.
                    if std::mem::replace(&mut self.is_lost, true) {
                        self.after_damage = AfterDamage::Stop;
                    }
                    return Err(error);
                }
            }
        }
    }
}

/// Tells how to get the rows of a file that is cut short, whose last member has no checksum.
fn explain_cut(cause: io::Error) -> io::Error {
    if cause.kind() != io::ErrorKind::UnexpectedEof {
        return cause;
    }
    let way_out = "to take rows that cannot be checked, decompress the file into a pipe";
    io::Error::new(cause.kind(), format!("the data is cut short ({cause}); {way_out}"))
}

/// Compressed input whose present member can be read once more.
struct Rereadable {
    input: Lookahead<Input>,
    member_start: u64,
    source: RereadFrom,
    scratch: Scratch,
}

enum RereadFrom {
    /// From the file itself, which has to be put back at `resume_at` afterwards.
    File { file: File, resume_at: Option<u64> },
    /// From a copy of what was consumed, or not at all if that could not be written.
    Pipe(io::Result<SpooledTempFile>),
}

impl Rereadable {
    fn member_len(&self) -> u64 {
        self.input.position - self.member_start
    }

    /// Forgets the last member.
    fn start_member(&mut self) -> io::Result<()> {
        self.member_start = self.input.position;
        if let RereadFrom::Pipe(Ok(copy)) = &mut self.source { copy.rewind() } else { Ok(()) }
    }

    /// The member's compressed bytes. Nothing else may be read until [`Self::end_rereading`].
    fn reread(&mut self) -> io::Result<Input> {
        let len = self.member_len();
        match &mut self.source {
            RereadFrom::File { file, resume_at } => {
                // A clone shares its position with the original.
                let mut file = file.try_clone()?;
                *resume_at = Some(file.stream_position()?);
                let behind = len + self.input.window().len() as u64;
                file.seek(SeekFrom::Current(-(behind as i64)))?;
                Ok(Box::new(file.take(len)))
            }
            RereadFrom::Pipe(copy) => {
                let fresh = Ok(self.scratch.buffer(MAX_COPY_IN_MEMORY_LEN));
                let mut copy =
                    std::mem::replace(copy, fresh).map_err(|cause| self.scratch.error(cause))?;
                copy.rewind()?;
                Ok(Box::new(copy.take(len)))
            }
        }
    }

    fn end_rereading(&mut self) -> io::Result<()> {
        if let RereadFrom::File { file, resume_at } = &mut self.source
            && let Some(offset) = resume_at.take()
        {
            file.seek(SeekFrom::Start(offset))?;
        }
        Ok(())
    }
}

impl BufRead for Rereadable {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        let count = count.min(self.input.window().len());
        if let RereadFrom::Pipe(Ok(copy)) = &mut self.source
            && let Err(cause) = copy.write_all(&self.input.window()[..count])
        {
            self.source = RereadFrom::Pipe(Err(cause));
        }
        self.input.consume(count);
    }
}

impl Read for Rereadable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
