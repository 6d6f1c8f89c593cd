//! The end of the write path: packed blocks go into the last segment, and the manifest moves on.

use std::sync::{Arc, Mutex, OnceLock};

use crate::blocks::{BlockFile, Encoding, Packer, Walker, value};
use crate::disk::{Access, Folder};
use crate::error::{Error, Result, Tolerate};
use crate::format::control::Settings;
use crate::format::manifest::SegmentMeta;
use crate::format::names::{self, SegmentName};
use crate::format::node::Address;
use crate::index::{Home, Run, RunWriter, lookup};
use crate::journal::Journal;
use crate::segment::{self, Draft, Segment, SegmentWriter};
use crate::store::config::block_size;
use crate::store::version::{Catalog, Version};
use crate::threads::{Pool, Task, lock};

/// How many of a journal's keys are looked up, to estimate how much its writes have made dead.
const SAMPLED_KEYS: usize = 1024;

/// The encoding for one journal: the store's at the moment that work on the journal starts, which
/// lets a new dictionary reach the journals that are still waiting.
struct Choice {
    current: Arc<Mutex<Arc<Encoding>>>,
    made: OnceLock<Arc<Encoding>>,
}

impl Choice {
    fn get(&self) -> &Arc<Encoding> {
        self.made.get_or_init(|| lock(&self.current).clone())
    }
}

/// A journal that takes no more writes, and whose slices the packers are compressing.
pub struct Frozen {
    pub journal: Arc<Journal>,
    encoding: Arc<Choice>,
    slices: Vec<Task<Vec<u8>>>,
}

impl Frozen {
    pub fn new(
        journal: Arc<Journal>,
        current: Arc<Mutex<Arc<Encoding>>>,
        settings: &Settings,
        pool: &Pool,
    ) -> Self {
        let encoding = Arc::new(Choice { current, made: OnceLock::new() });
        let table = journal.table();
        let ends = table.cuts.iter().skip(1).chain([&table.reach.len]);
        let submit = |(&start, &end): (&u64, &u64)| {
            let (journal, encoding, settings) =
                (journal.clone(), encoding.clone(), settings.clone());
            pool.submit(move || {
                let packer = Packer::for_segment(
                    encoding.get().clone(),
                    block_size(&settings, encoding.get()),
                );
                pack(&*journal, Walker::new(journal.file()?, journal.binding(), start..end), packer)
            })
        };
        let slices = table.cuts.iter().zip(ends).map(submit).collect();
        drop(table);
        Self { journal, encoding, slices }
    }
}

fn pack(journal: &dyn BlockFile, mut walker: Walker, mut packer: Packer) -> Result<Vec<u8>> {
    while let Some(block) = walker.read()? {
        value::for_each_record(journal, &block, &mut Vec::new(), |record, _, data| {
            packer.push(record, data)
        })?;
    }
    packer.finish()
}

pub struct Appender {
    catalog: Arc<Catalog>,
    /// The last segment, if it may be appended to, and whether it has the store's present settings.
    open: Option<(SegmentWriter, bool)>,
}

impl Appender {
    /// `resume` says that the last segment ends exactly where the manifest says.
    pub fn new(catalog: Arc<Catalog>, resume: bool) -> Result<Self> {
        let version = catalog.current();
        let mut open = None;
        if let Some(last) = version.segments.last().filter(|last| resume && !last.meta.sealed) {
            let header = segment::read_header(&last.file()?, &last.meta.name).intact()?;
            let file = version.disk().open(
                Folder::Segments,
                &last.meta.name.to_string(),
                Access::Write,
            )?;
            let writer = SegmentWriter::resume(file, version.state.store_id, last.meta.clone());
            open = Some((
                writer,
                header.is_some_and(|header| header.settings == version.state.settings),
            ));
        }
        Ok(Self { catalog, open })
    }

    /// Moves a journal's writes into a segment and the index, and deletes the journal.
    pub fn checkpoint(&mut self, frozen: Frozen) -> Result<()> {
        let Frozen { journal, encoding, slices } = frozen;
        let catalog = self.catalog.clone();
        let disk = catalog.current().disk().clone();
        let writer = self.segment_for(encoding.get())?;
        let (reach, len_before) = (journal.table().reach, writer.meta.len);
        let mut addresses = Vec::with_capacity(reach.records);
        for slice in slices {
            writer.append(&mut slice.wait()?, &mut |_, address| addresses.push(address))?;
        }
        if addresses.len() != reach.records {
            return Err(Error::corrupt(
                journal.path(),
                0,
                "the journal changed while it was being packed",
            ));
        }
        writer.mark(reach.seq, false)?;
        let mut run = RunWriter::new(&Home { disk: disk.clone(), in_memory: false })?;
        journal
            .table()
            .range(..)
            .try_for_each(|(key, number)| run.push(key, addresses[number as usize]))?;
        let run = run.finish()?;
        let stride = reach.records.div_ceil(SAMPLED_KEYS).max(1);
        let killed = journal
            .table()
            .range(..)
            .step_by(stride)
            .map(|(key, _)| stored_bytes(&catalog, key))
            .fold(0, u64::saturating_add)
            .saturating_mul(stride as u64);
        // Or a power cut could leave an index that is ahead of the data, and no journal.
        writer.sync()?;
        catalog.publish(|version| {
            set_last(version, &writer.meta);
            add_run(version, run, writer.meta.len - len_before, killed);
        })?;
        disk.discard(Folder::Journal, &names::journal(journal.first_seq));
        Ok(())
    }

    /// The segment to append to. A journal goes into one segment, so segments roll between
    /// journals.
    fn segment_for(&mut self, encoding: &Encoding) -> Result<&mut SegmentWriter> {
        let version = self.catalog.current();
        let settings = &version.state.settings;
        let fits = |(writer, current): &mut (SegmentWriter, bool)| {
            let meta = &writer.meta;
            let roomy = meta.tally.value_bytes + meta.tally.tombstone_bytes < settings.segment_size;
            *current
                && roomy
                && meta.dictionary_id == encoding.dictionary_id()
                && !writer.has_long_empty_run()
        };
        let writer = match self.open.take_if(fits) {
            Some((writer, _)) => writer,
            None => {
                let name = SegmentName::fresh(version.last_position() + 1, &settings.codec);
                let (mut writer, draft) = SegmentWriter::create(
                    version.disk(),
                    version.state.store_id,
                    settings,
                    name,
                    encoding,
                )?;
                writer.mark(version.last_seq(), false)?;
                self.add(&mut writer, draft, None)?;
                writer
            }
        };
        Ok(&mut self.open.insert((writer, true)).0)
    }

    /// Ends the last segment for good.
    pub fn seal(&mut self) -> Result<()> {
        let mut meta = match (self.open.take(), self.catalog.current().segments.last()) {
            (Some((mut writer, _)), _) => {
                writer.mark(writer.meta.seq, true)?;
                // Or a power cut could tear a segment that is no longer the last.
                writer.sync()?;
                writer.meta
            }
            // A damaged segment is left as it is.
            (None, Some(last)) if !last.meta.sealed => last.meta.clone(),
            (None, _) => return Ok(()),
        };
        meta.sealed = true;
        self.catalog.publish(|version| set_last(version, &meta))
    }

    /// Makes a marked draft the last segment. `value` is the one value that it holds, if any.
    pub fn add(
        &mut self,
        writer: &mut SegmentWriter,
        draft: Draft,
        value: Option<(&[u8], Address)>,
    ) -> Result<()> {
        self.seal()?;
        let disk = self.catalog.current().disk().clone();
        let killed = value.map_or(0, |(key, _)| stored_bytes(&self.catalog, key));
        let mut run = None;
        if let Some((key, address)) = value {
            let mut run_writer = RunWriter::new(&Home { disk: disk.clone(), in_memory: false })?;
            run_writer.push(key, Some(address))?;
            run = Some(run_writer.finish()?);
        }
        // Or a power cut could leave a torn file in `segments/`.
        writer.sync()?;
        draft.rename(Folder::Segments, &writer.meta.name)?;
        writer.moved_to(&disk);
        // Or the manifest could list a segment whose name is lost.
        disk.sync_folder(Folder::Segments)?;
        self.catalog.publish(|version| {
            version.segments.push(Segment::new(&version.shelf, writer.meta.clone()));
            run.into_iter().for_each(|run| add_run(version, run, writer.meta.len, killed));
        })
    }
}

fn set_last(version: &mut Version, meta: &SegmentMeta) {
    if let Some(last) = version.segments.last_mut() {
        *last = last.grown(meta.clone());
    }
}

/// The room that `key`'s value takes in the segments. This only decides when dead space is counted,
/// so an index that cannot be read is for the reads that need it to report.
fn stored_bytes(catalog: &Catalog, key: &[u8]) -> u64 {
    lookup(&catalog.current().runs, key).ok().flatten().map_or(0, |address| address.stored)
}

/// Adds the run for `written` new bytes of a segment, which made about `killed` older bytes dead.
fn add_run(version: &mut Version, run: Arc<Run>, written: u64, killed: u64) {
    // What is killed and not replaced counts twice: dead space grows, and its allowance shrinks.
    let spent = written.max(killed).saturating_add(killed.saturating_sub(written));
    let recount = &mut version.state.recount;
    recount.credit_bytes = recount.credit_bytes.saturating_sub(spent);
    recount.credit_records = recount.credit_records.saturating_sub(run.count());
    version.runs.push(run);
}
