//! Counting the records that an export lost to damage.

use super::run::Summary;
use crate::store::Snapshot;

impl Summary {
    /// Corrects `rejected` after a run that wrote one record for each of a whole
    /// [scan](Snapshot::scan) of `store`, and returns by how many it grew.
    ///
    /// A scan rejects a range that it cannot read just once, however many records lay in it. The
    /// index still has their keys, so this counts those.
    pub fn count_damaged_records(&mut self, store: &Snapshot) -> u64 {
        if self.rejected == 0 {
            return 0;
        }
        let accounted_for = self.stored + self.replaced + self.skipped + self.rejected;
        let unreported = (store.iter().count() as u64).saturating_sub(accounted_for);
        self.rejected += unreported;
        unreported
    }
}
