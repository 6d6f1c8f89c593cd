//! Reads a part.

use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use super::{Content, Description};
use crate::error::Result;
use crate::format::manifest::Manifest;
use crate::journal::JournalFile;
use crate::segment::Env;
use crate::store::read::{Entry, Iter, Liveness, Scan, StoredFile, View};
use crate::store::saved::open_version;

/// The records of one of a snapshot's [`parts`](crate::Snapshot::parts), from
/// [`Options::open_part`](crate::Options::open_part). Its errors are those of a [`Scan`].
pub struct Part(Box<dyn Iterator<Item = Result<Entry>> + Send>);

pub fn open(env: &Arc<Env>, bytes: &[u8]) -> Result<Part> {
    let Description { state, segments, content, .. } = Description::from_bytes(bytes)?;
    let (store_id, mut manifest) = (state.store_id, Manifest { state, segments, runs: Vec::new() });
    match content {
        Content::Keys { runs, start, end } => {
            manifest.runs = runs;
            let view = View::new(Arc::new(open_version(env, &manifest)?)).lasting()?;
            let range = (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded));
            Ok(Part(Box::new(Iter::range::<Vec<u8>>(view, range))))
        }
        Content::Blocks { spans, journals, inflates } => {
            let mut version = open_version(env, &manifest)?;
            for (first_seq, excerpts) in journals {
                let file = JournalFile::of_excerpts(&env.disk, first_seq, excerpts)?;
                version.journals.push(Arc::new(file.journal(store_id, first_seq)));
            }
            let view = View::new(Arc::new(version)).lasting()?;
            let start = spans.first().map_or(0, |span| span.range.start);
            let (mut files, mut end) = (Vec::new(), 0);
            for span in spans {
                let file = view.version.pinned_file(span.position)?;
                // The block at which a range ends may reach beyond it.
                let len = match view.version.segment_at(span.position) {
                    Ok(number) => view.version.segments[number].meta.len,
                    Err(_) => file.file()?.len()?,
                };
                let liveness = span.list.map_or(Liveness::All, |it| Liveness::Listed(it.into()));
                files.push(StoredFile { file, len, id: 0, liveness });
                end = span.range.end;
            }
            Ok(Part(Box::new(Scan::of_files(&view, files, [start, end], inflates))))
        }
    }
}

impl Iterator for Part {
    type Item = Result<Entry>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Part").finish_non_exhaustive()
    }
}
