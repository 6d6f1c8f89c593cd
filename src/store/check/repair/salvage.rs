//! Writes new segments from the intact blocks of damaged files.

use std::sync::Arc;

use crate::blocks::{BlockFile, Encoding, Packer, Walker, value};
use crate::disk::Folder;
use crate::error::{Result, Tolerate};
use crate::format::block::{Block, Kind};
use crate::format::control::Settings;
use crate::format::manifest::State;
use crate::format::names::SegmentName;
use crate::format::record::Records;
use crate::journal::Journal;
use crate::segment::{Draft, Segment, SegmentWriter, Shelf};
use crate::store::check::Damage;
use crate::store::check::inspect::{Inspection, keys_of, next_block};
use crate::store::config::block_size;

/// A sealed segment in the making.
pub struct Salvage {
    output: SegmentWriter,
    draft: Draft,
    packer: Packer,
}

impl Salvage {
    /// Starts the segment `name`, encoded as `source` is.
    pub fn new(
        shelf: &Shelf,
        state: &State,
        name: SegmentName,
        source: Option<&Segment>,
    ) -> Result<Self> {
        let stored =
            source.map(|source| source.encoding().intact()).transpose()?.flatten().flatten();
        let encoding: Arc<_> = Encoding::new(
            shelf.codecs.by_name(&name.codec)?,
            stored.and_then(|encoding| encoding.dictionary.clone()),
        );
        let level = source.and_then(|source| source.meta.level).or(encoding.codec.level());
        let settings = Settings { codec: name.codec.clone(), level, ..state.settings.clone() };
        let (output, draft) =
            SegmentWriter::create(&shelf.disk, state.store_id, &settings, name, &encoding)?;
        Ok(Self {
            output,
            draft,
            packer: Packer::for_segment(encoding.clone(), block_size(&settings, &encoding)),
        })
    }

    fn drain(&mut self) -> Result<()> {
        self.output.append(&mut self.packer.blocks, &mut |_, _| {})?;
        self.packer.blocks.clear();
        Ok(())
    }

    /// Copies the usable blocks, and the tombstones of any other block whose directory is readable.
    pub fn add_segment(&mut self, source: &Segment, inspection: &Inspection) -> Result<()> {
        let (file, mut walker): (&dyn BlockFile, _) = (source, source.walk(0)?);
        while let Some(block) = walker.read_past_damage()? {
            if block.head.kind != Kind::Records {
                continue;
            }
            if inspection.is_usable(block.offset) {
                self.packer.copy(
                    &block,
                    file.at(block.offset, block.body())?,
                    file.binding().envelope,
                )?;
            } else if let Ok(mut records) = Records::of(&block) {
                while let Ok(Some((record, _))) = records.read() {
                    if record.tombstone {
                        self.packer.push(&record, &[])?;
                    }
                }
            }
            self.drain()?;
        }
        Ok(())
    }

    /// Packs each whole write of a journal, and moves `seq` on to the last one seen.
    pub fn add_journal(&mut self, journal: &Journal, seq: &mut u64) -> Result<Inspection> {
        let file = journal.file()?;
        let mut walker = Walker::new(file.clone(), journal.binding(), 0..file.len()?);
        let (mut found, mut write) = (Inspection::default(), Vec::<Block<'static>>::new());
        let give_up = |found: &mut Inspection, write: &mut Vec<Block<'_>>| {
            for block in write.drain(..) {
                let range = block.offset..block.end();
                found.note(
                    Some(Damage::new(
                        journal.path(),
                        range.clone(),
                        "a write is damaged or incomplete",
                    )),
                    range,
                    keys_of(&block),
                );
            }
        };
        while let Some(next) = next_block(journal, &mut walker)? {
            let block = match next {
                Ok(block) if block.head.kind != Kind::JournalRecords => continue,
                Ok(block) => block,
                Err(damage) => {
                    give_up(&mut found, &mut write);
                    found.note(Some(damage.clone()), damage.bytes, []);
                    continue;
                }
            };
            let stamp = Records::of(&block).map(|records| records.stamp).unwrap_or_default();
            *seq = stamp.seq.max(*seq);
            let sound = stamp.ordinal == write.len() as u64
                && value::for_each_record(journal, &block, &mut Vec::new(), |_, _, _| Ok(()))
                    .is_ok();
            write.push(block);
            if !sound {
                give_up(&mut found, &mut write);
            }
            for block in write.extract_if(.., |_| stamp.last) {
                value::for_each_record(journal, &block, &mut Vec::new(), |record, _, data| {
                    found.supersede(record.key);
                    self.packer.push(record, data)
                })?;
                self.drain()?;
            }
        }
        give_up(&mut found, &mut write);
        Ok(found.finish())
    }

    /// Seals the segment and moves it into `segments/`.
    pub fn install(mut self, seq: u64) -> Result<()> {
        self.packer.finish_block()?;
        self.drain()?;
        self.output.mark(seq, true)?;
        // Or a power cut could leave a torn segment in the place of one that was only damaged.
        self.output.sync()?;
        self.draft.rename(Folder::Segments, &self.output.meta.name)
    }
}
