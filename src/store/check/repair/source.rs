//! Finds and inspects the file of each segment in the log.

use std::sync::Arc;

use crate::disk::{File, Folder};
use crate::error::Result;
use crate::format::manifest::SegmentMeta;
use crate::format::names::SegmentName;
use crate::progress::Progress;
use crate::segment::probe::{self, Likeness, Probe};
use crate::segment::{Env, Segment};
use crate::store::check::Damage;
use crate::store::check::inspect::{Inspection, inspect};
use crate::store::open::{Basis, Loaded};

pub struct FoundSegment {
    /// As the log has it.
    pub meta: SegmentMeta,
    /// The file and its present name, unless it is lost.
    pub found: Option<(SegmentName, Arc<File>)>,
    /// The part of the file that may hold committed writes.
    pub len: u64,
    /// What the file has beyond that.
    pub excess: Option<Damage>,
    /// The file ends where the log says.
    pub is_exact: bool,
}

impl FoundSegment {
    pub fn segment(&self, env: &Arc<Env>) -> Option<Segment> {
        let (_, file) = self.found.as_ref()?;
        Some(Segment::in_file(
            env,
            SegmentMeta { len: self.len, ..self.meta.clone() },
            file.clone(),
        ))
    }
}

/// Calls `visit` for each segment of the log in turn, so that few files are open at once.
pub fn for_each_source(
    env: &Arc<Env>,
    loaded: &Loaded,
    progress: &Progress,
    mut visit: impl FnMut(FoundSegment, Inspection) -> Result<()>,
) -> Result<()> {
    let (disk, listed) = (&env.disk, &loaded.log.manifest);
    let mut probes = Vec::new();
    for name in probe::list(disk)? {
        probes.extend(Probe::of(disk, &name)?.map(|probe| (probe.meta.id(), name)));
    }
    probes.sort();
    progress.expect(listed.segments.iter().map(|meta| meta.len).sum());
    for (number, meta) in listed.segments.iter().enumerate() {
        let mut source = FoundSegment {
            meta: meta.clone(),
            found: None,
            len: meta.len,
            excess: None,
            is_exact: false,
        };
        let path = disk.path(Folder::Segments, &meta.name.to_string());
        // Its file may be under another name, if two were swapped.
        let same_id = probes[probes.partition_point(|(id, _)| *id < meta.id())..].iter();
        let others = same_id.take_while(|(id, _)| *id == meta.id()).map(|(_, name)| name);
        let history = Arc::new(listed.state.history.clone());
        for name in [&meta.name].into_iter().chain(others) {
            let candidate =
                Segment::new(env, &history, SegmentMeta { name: name.clone(), ..meta.clone() });
            if let Some((file, Likeness::Same | Likeness::Partial)) = candidate.find()? {
                let (is_last, file_len) = (number + 1 == listed.segments.len(), file.len()?);
                // What a crash left after the last segment is still in a journal.
                let torn =
                    is_last && meta.len > 0 && loaded.journal_files.follow(meta.mark.write.seq);
                // Otherwise the mark that ended it may be the damage, unless a manifest has that.
                let open_ended =
                    loaded.log.basis == Basis::Segments || is_last && loaded.log.damage.is_some();
                if file_len > meta.len && !torn && open_ended {
                    source.len = file_len;
                } else if file_len > meta.len && !torn {
                    source.excess = Some(Damage::new(
                        &path,
                        meta.len..file_len,
                        "foreign bytes follow the end of the segment",
                    ));
                }
                source.is_exact = file_len == meta.len && *name == meta.name;
                source.found = Some((name.clone(), file));
                break;
            }
        }
        let inspection = match source.segment(env) {
            Some(segment) => inspect(&segment, source.len, progress, |_, _, _| {})?,
            None => Inspection::of_lost(Damage::new(
                &path,
                0..meta.len,
                "the file is missing, or is another",
            )),
        };
        visit(source, inspection)?;
    }
    Ok(())
}
