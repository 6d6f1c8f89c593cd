//! Cuts a WARC file into records. The workers decode them.

use std::io::{BufRead, Cursor, Read};

use super::capture::{Capture, Fields, Found};
use super::revisit::Revisits;
use super::{Revisit, http};
use crate::error::Result;
use crate::pipeline::input::{Files, Lookahead, Opener, Sound, Text};
use crate::pipeline::item::Item;
use crate::pipeline::record::{Content, MAX_LOADED_LEN, Value};
use crate::pipeline::reject::Origin;
use crate::pipeline::scratch::Scratch;
use crate::pipeline::source::Emit;

/// In how many of a file's long blocks that turn out wrong the next record is looked for.
const MAX_REREAD_BLOCKS: u32 = 16;
const MAX_HEADER_LEN: usize = 256 << 10;
const MAGIC: &[u8] = b"WARC/";

pub fn read_all(opener: &Opener<'_>, mut files: Files, emit: Emit<'_>) -> Result<()> {
    let (scratch, can_be_reread) = (opener.scratch, files.can_be_reread());
    let revisits = Revisits::new(scratch);
    let hold = |revisit| revisits.hold(&revisit);
    opener.parse_all(&mut files, emit, &|text, emit| read(text, &hold, scratch, emit))?;
    let mut superseded = revisits.release(emit)?;
    if can_be_reread && !superseded.is_empty() {
        let meet = &mut |item| match item {
            Item::Capture(record, capture) => superseded.meet(&record, &capture, emit),
            _ => Ok(()),
        };
        opener.parse_all(&mut files, meet, &|text, emit| read(text, &|_| Ok(()), scratch, emit))?;
    }
    superseded.count_the_rest(emit)
}

fn read(
    mut text: Text<'_>,
    hold: &dyn Fn(Revisit) -> Result<()>,
    scratch: &Scratch,
    emit: Emit<'_>,
) -> Result<()> {
    let (mut is_first, mut failed_at, mut rereads) = (true, None, 0);
    loop {
        let has_more = text.input.skip_to(|byte| !byte.is_ascii_whitespace()).is_some();
        let (origin, place) = origin(&text);
        let reject = |reason| Item::Rejected(origin.clone().reject(format!("{reason}{place}")));
        if !has_more {
            let Some(cause) = text.input.take_failure() else { return Ok(()) };
            // Reading goes on after a damaged member, but a failing disk would fail for ever.
            if failed_at.replace(text.input.position) == Some(text.input.position) {
                return Ok(());
            }
            emit(reject(format!("cannot be read: {cause}")))?;
            continue;
        }
        let start = text.input.peek(16);
        if std::mem::take(&mut is_first) && !start.starts_with(MAGIC) {
            return emit(reject(match start.starts_with(b"filedesc://") {
                true => "this is ARC, the older format; `warcio recompress FILE OUT.warc.gz` converts it".into(),
                false => "this is not WARC".into(),
            }));
        }
        match record(&mut text.input, scratch)? {
            Ok((fields, block)) => match Capture::of(fields, block, origin.clone()) {
                Ok(Found::Item(item)) => emit(item)?,
                Ok(Found::Revisit(revisit)) => hold(revisit)?,
                Err(reason) => emit(reject(reason.into()))?,
            },
            Err(Broken(mut reason, consumed)) => {
                match consumed {
                    Some(block) if rereads < MAX_REREAD_BLOCKS => {
                        (text.input, rereads) = (put_back(block, text.input), rereads + 1);
                    }
                    Some(block) => reason += &format!("; {} bytes are left out", block.size_hint()),
                    None => {}
                }
                emit(reject(reason))?;
                skip_to_next_record(&mut text.input);
            }
        }
    }
}

/// What is wrong with a record, and the block that was taken for its own if that has been consumed.
struct Broken(String, Option<Value>);

fn put_back<'a>(
    block: Value,
    rest: Lookahead<Box<dyn Read + 'a>>,
) -> Lookahead<Box<dyn Read + 'a>> {
    let position = rest.position - block.size_hint();
    let mut input = Lookahead::<Box<dyn Read>>::new(match block.content {
        Content::Spooled(block) => Box::new(block.chain(rest)),
        Content::Bytes(block) => Box::new(Cursor::new(block).chain(rest)),
        Content::File(..) | Content::Stored(_) => return rest,
    });
    input.position = position;
    input
}

/// The offset that an index of the file would give, or else a note that it is not that.
fn origin(text: &Text<'_>) -> (Origin, &'static str) {
    let position = text.input.position;
    let in_file = text.members.as_ref().map_or(Some(position), |members| members.find(position));
    let offset = in_file.or(Some(position));
    let place = if in_file.is_some() { "" } else { " (the offset counts decompressed bytes)" };
    (Origin::File { path: text.path.clone(), line: None, offset, key: None }, place)
}

/// A record's fields and block. A broken one may be left unconsumed.
fn record(
    input: &mut Lookahead<impl Read>,
    scratch: &Scratch,
) -> Result<Result<(Fields, Value), Broken>> {
    const CUT: &str = "the file ends inside the record, or its length is wrong";
    const WRONG_LEN: &str = "the record does not end where its Content-Length says";
    let broken = |reason: &str| Ok(Err(Broken(reason.into(), None)));
    let cut = |input: &mut Lookahead<_>| match input.take_failure() {
        Some(cause) => {
            input.consume(usize::MAX);
            broken(&format!("cannot be read: {cause}"))
        }
        None => broken(CUT),
    };
    if !input.window().starts_with(MAGIC) {
        return broken("no record starts here");
    }
    let Some(header_len) = http::head_len(input, MAX_HEADER_LEN) else {
        let is_cut = input.window().len() < MAX_HEADER_LEN;
        return if is_cut { cut(input) } else { broken("the record's header has no end") };
    };
    let fields = Fields(http::headers(&input.window()[..header_len]));
    let Some(len) = fields.get("Content-Length").and_then(|len| len.parse::<u64>().ok()) else {
        return broken("the record has no Content-Length that is a number");
    };
    if len <= MAX_LOADED_LEN {
        let end = header_len + len as usize;
        if input.peek(end).len() < end {
            return cut(input);
        } else if !ends_at(input, end) {
            return broken(WRONG_LEN);
        }
        let block =
            if fields.has_payload() { &input.window()[header_len..end] } else { &[] }.into();
        input.consume(end);
        return Ok(Ok((fields, block)));
    }
    input.consume(header_len);
    let block = scratch.collect(&mut Sound(input).take(len), MAX_LOADED_LEN)?;
    let block = block.map_err(|cause| scratch.error(cause))?;
    Ok(match block.size_hint() < len {
        true => Err(Broken(CUT.into(), Some(block))),
        false if ends_at(input, 0) => Ok((fields, block)),
        false => Err(Broken(WRONG_LEN.into(), Some(block))),
    })
}

/// Whether newlines follow, and then another record or nothing. Two CRLFs are enough by themselves.
fn ends_at(input: &mut Lookahead<impl Read>, end: usize) -> bool {
    if input.peek(end + 4)[end..].starts_with(b"\r\n\r\n") {
        return true;
    }
    let rest = input.peek(end + 32)[end..].trim_ascii_start();
    rest.is_empty() || rest.starts_with(MAGIC)
}

/// Consumes at least a byte, and stops at a line that gives a version.
fn skip_to_next_record(input: &mut Lookahead<impl Read>) {
    let is_version = |line: &[u8]| {
        let number = line.strip_prefix(MAGIC).unwrap_or_default();
        let len = number.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
        len >= 3 && matches!(number.get(len), Some(b'\r' | b'\n'))
    };
    input.consume(1);
    // An empty window means that a damaged member has been passed over, and the next is a new start.
    while !input.window().is_empty() || !is_version(input.peek(16)) {
        if input.skip_to(|byte| byte == MAGIC[0]).is_none() || is_version(input.peek(16)) {
            return;
        }
        input.consume(1);
    }
}
