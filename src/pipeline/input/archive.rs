//! tar archives, read as folders from start to end.

use std::io::{self, Read};
use std::path::Path;

use super::Lookahead;
use crate::error::Result;
use crate::pipeline::item::Item;
use crate::pipeline::reject::Origin;
use crate::pipeline::source::Emit;

const HEADER_LEN: usize = 512;

pub fn is_tar(input: &mut Lookahead<impl Read>) -> bool {
    let Some(block) = input.peek_start(HEADER_LEN).first_chunk::<HEADER_LEN>() else {
        return false;
    };
    let mut header = tar::Header::from_byte_slice(block).clone();
    let stated = header.cksum().ok();
    header.set_cksum();
    stated.is_some() && stated == header.cksum().ok() || *block == [0; HEADER_LEN]
}

/// Whether a file's name says that it is one.
pub fn is_named_tar(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.split('.').skip(1).any(|part| ["tar", "tgz", "tbz2", "tzst", "txz"].contains(&part))
}

/// A file in an archive.
pub struct Member<'a> {
    /// Its path there, with `/` between the parts and none before them.
    pub name: Vec<u8>,
    pub contents: &'a mut dyn Read,
}

/// Shows `visit` each file that is `wanted`. What is no file is rejected, and so is a damaged rest.
pub fn for_each_member(
    input: &mut dyn Read,
    path: &Path,
    wanted: &dyn Fn(&[u8]) -> bool,
    emit: Emit<'_>,
    visit: &mut dyn FnMut(Member<'_>, Emit<'_>) -> Result<()>,
) -> Result<()> {
    let reject = |path: &Path, reason| Item::Rejected(Origin::file(path).reject(reason));
    let damaged = |cause: io::Error| reject(path, format!("the rest cannot be read: {cause:.200}"));
    let (mut archive, mut end) = (tar::Archive::new(input.take(u64::MAX)), 0);
    // Archives that were joined have zeros between them.
    archive.set_ignore_zeros(true);
    let entries = match archive.entries() {
        Ok(entries) => entries,
        Err(cause) => return emit(damaged(cause)),
    };
    for entry in entries {
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) => return emit(damaged(cause)),
        };
        let (kind, written) = (entry.header().entry_type(), entry.path_bytes().into_owned());
        let len = if kind.is_gnu_sparse() {
            entry.header().entry_size().unwrap_or(0)
        } else {
            entry.size()
        };
        end = entry.raw_file_position().saturating_add(len);
        let parts = written.split(|&byte| byte == b'/').filter(|part| !matches!(*part, [] | b"."));
        let name = Vec::from_iter(parts).join(&b'/');
        if kind.is_dir()
            || written.ends_with(b"/")
            || kind.is_pax_global_extensions()
            || !wanted(&name)
        {
            continue;
        }
        if kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous() {
            let contents = &mut Whole { left: entry.size(), input: entry };
            visit(Member { name, contents }, emit)?;
        } else {
            let reason = "a link or a device in an archive is not followed; `tar -h --hard-dereference` stores files";
            emit(reject(&path.join(&*String::from_utf8_lossy(&name)), reason.into()))?;
        }
    }
    // A block of zeros follows the last file's padding.
    if (u64::MAX - archive.into_inner().limit()).saturating_sub(end) < HEADER_LEN as u64 {
        return emit(reject(path, "the archive lacks its end, so it may be cut short".into()));
    }
    Ok(())
}

/// Fails where an archive ends inside a file, which must not pass for a short one.
struct Whole<R> {
    input: R,
    left: u64,
}

impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        if count == 0 && !buffer.is_empty() && std::mem::take(&mut self.left) > 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the archive is cut short"));
        }
        self.left = self.left.saturating_sub(count as u64);
        Ok(count)
    }
}
