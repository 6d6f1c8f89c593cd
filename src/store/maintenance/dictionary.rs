//! The dictionary of a compacted segment.

use std::sync::Arc;

use super::Maintenance;
use super::plan::{Group, Plan, Scope};
use crate::blocks::Encoding;
use crate::error::{Result, ResultExt};
use crate::store::training::{Sample, challenge};

/// When all is packed anew there is time for a larger dictionary, from this share of the values.
const SAMPLED_SHARE: u64 = 16;
const MAX_SAMPLE_BYTES: u64 = 32 << 20;

impl Maintenance {
    /// The encoding for a group's new segment. `trained` has the dictionary that this pass made last,
    /// which is used again unless a new one beats it.
    pub(super) fn encoding_for(
        &self,
        plan: &Plan,
        group: Group,
        trained: &mut Arc<Encoding>,
    ) -> Result<Arc<Encoding>> {
        let (version, planned) = (self.version(), &plan.segments[group]);
        let first = version.segment_at(planned[0].position())?;
        let inputs = &version.segments[first..first + planned.len()];
        let keepers = inputs.iter().filter(|input| plan.may_keep_dictionary(&input.meta));
        if let Some(largest) = keepers.max_by_key(|input| input.meta.live.stored_bytes)
            && let Some(dictionary) = largest.dictionary().none_if_damaged()?
        {
            return Ok(Encoding::new(trained.codec.clone(), dictionary));
        }
        if plan.scope == Scope::Background || !plan.settings.dictionary {
            return Ok(self.writer.trainer.encoding());
        }
        let raw_bytes = inputs.iter().map(|input| input.meta.live.raw_bytes).sum();
        let share = if plan.scope == Scope::Everything { raw_bytes / SAMPLED_SHARE } else { 0 };
        let mut sample = Sample::new(share.clamp(Sample::USUAL_BYTES, MAX_SAMPLE_BYTES));
        sample.add_segments(&version, inputs)?;
        if let Some(winner) = challenge(trained, &sample, raw_bytes)? {
            *trained = winner;
        }
        Ok(trained.clone())
    }
}
