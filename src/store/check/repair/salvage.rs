//! Writes a new segment from the usable blocks of damaged files.

use crate::blocks::{BlockFile, Encoding, Packer, value};
use crate::error::{Result, ResultExt};
use crate::format::block::Kind;
use crate::format::control::Settings;
use crate::format::directory::Records;
use crate::format::manifest::State;
use crate::format::names::SegmentName;
use crate::format::record::RecordHead;
use crate::segment::{Env, Segment, SegmentWriter};
use crate::store::check::inspect::Inspection;

pub struct Salvage {
    output: SegmentWriter,
    packer: Packer,
}

impl Salvage {
    /// Starts the segment `name`, encoded as `source` is.
    pub fn new(
        env: &Env,
        state: &State,
        name: SegmentName,
        source: Option<&Segment>,
    ) -> Result<Self> {
        let stored = source.map(|source| source.dictionary().none_if_damaged()).transpose()?;
        let dictionary = stored.flatten().flatten();
        let mut codec = env.codecs.by_name(&name.codec)?;
        if let Some(level) = state.settings.level.filter(|_| name.codec == state.settings.codec) {
            codec = codec.with_level(level)?;
        }
        let level = source.and_then(|source| source.meta.level).or(codec.level());
        let encoding = Encoding::new(codec, dictionary);
        let settings = Settings { codec: name.codec.clone(), level, ..state.settings.clone() };
        let output = SegmentWriter::create(&env.disk, state.store_id, &settings, name, &encoding)?;
        Ok(Self { output, packer: Packer::new(encoding, settings.block_size) })
    }

    /// Copies a segment's blocks as they are, or packs a journal's.
    pub fn add(&mut self, file: &dyn BlockFile, len: u64, inspection: &Inspection) -> Result<()> {
        let mut blocks = file.blocks(0..len)?;
        while let Some(block) = blocks.read_past_damage()? {
            match (block.head.kind, inspection.is_usable(block.offset)) {
                (Kind::Records | Kind::PackedRecords | Kind::SpilledRecords, true) => {
                    let body = file.or_corrupt(block.offset, block.body())?;
                    self.packer.copy(&block, body)?;
                }
                // A tombstone needs only its directory.
                (Kind::Records | Kind::PackedRecords | Kind::SpilledRecords, false) => {
                    let Ok(mut records) = Records::of(&block) else { continue };
                    while let Ok(Some((record, _))) = records.read() {
                        if record.tombstone {
                            self.packer.push(&record, &[])?;
                        }
                    }
                }
                (Kind::JournalRecords, true) => {
                    let mut records = file.or_corrupt(block.offset, Records::of(&block))?;
                    let push =
                        |record: &RecordHead<'_>, data: &[u8]| self.packer.push(record, data);
                    value::for_each_record(file, &block, &mut records, &mut Vec::new(), 0.., push)?;
                }
                _ => {}
            }
            self.output.append(&mut self.packer.blocks, &mut |_, _| {})?;
            self.packer.blocks.clear();
        }
        Ok(())
    }

    /// The segment, ready for its mark.
    pub fn finish(mut self) -> Result<SegmentWriter> {
        self.output.append(&mut self.packer.finish()?, &mut |_, _| {})?;
        Ok(self.output)
    }
}
