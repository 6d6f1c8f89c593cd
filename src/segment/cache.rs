//! Inflated values that are asked for again and again.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use crate::format::filter::{KeyHash, mix};
use crate::format::node::Address;

/// What the cache and the allocator keep for each value, about.
const ENTRY_OVERHEAD: u64 = 112;
const SHARDS: usize = 8;
/// The clock ticks this often while values of the cache's capacity are missed.
const TICKS_PER_CAPACITY: u64 = 64;

/// Names bytes that never change, so the cache cannot serve a value that has been replaced.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ValueId {
    segment: u64,
    offset: u64,
    slot: u32,
    key_hash: u32,
}

impl ValueId {
    pub(super) fn new(segment: u64, key: &[u8], address: &Address) -> Self {
        Self {
            segment,
            offset: address.offset,
            slot: address.slot,
            key_hash: KeyHash::of(key).0 as u32,
        }
    }
}

#[derive(Clone)]
struct ByLength;

impl Weighter<ValueId, Arc<[u8]>> for ByLength {
    fn weight(&self, _: &ValueId, value: &Arc<[u8]>) -> u64 {
        value.len() as u64 + ENTRY_OVERHEAD
    }
}

/// A value gets in only if it is missed twice within the time that the cache could have held it. So
/// scans and uniform gets pay for no copy, and push nothing out.
pub struct ValueCache {
    capacity: u64,
    values: OnceLock<Cache<ValueId, Arc<[u8]>, ByLength>>,
    /// By the hash of a value's identity: 16 more bits of that, and the tick of its last miss.
    misses: OnceLock<Box<[AtomicU32]>>,
    missed_bytes: AtomicU64,
}

impl ValueCache {
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity as u64;
        Self { capacity, values: OnceLock::new(), misses: OnceLock::new(), missed_bytes: 0.into() }
    }

    #[inline]
    pub fn get(&self, id: &ValueId) -> Option<Arc<[u8]>> {
        self.values.get()?.get(id)
    }

    /// Offers a value that [`Self::get`] did not have.
    #[inline]
    pub fn offer(&self, id: ValueId, value: &[u8]) {
        let weight = value.len() as u64 + ENTRY_OVERHEAD;
        if weight <= self.capacity / (2 * SHARDS as u64)
            && self.was_missed_lately(&id, weight)
            && let Ok(options) = OptionsBuilder::new()
                .shards(SHARDS)
                .estimated_items_capacity(self.expected_values())
                .weight_capacity(self.capacity)
                .build()
        {
            let (hasher, lifecycle) = (DefaultHashBuilder::default, DefaultLifecycle::default);
            let create = || Cache::with_options(options, ByLength, hasher(), lifecycle());
            self.values.get_or_init(create).insert(id, value.into());
        }
    }

    fn expected_values(&self) -> usize {
        (self.capacity / 1024).clamp(1024, 1 << 22) as usize
    }

    fn was_missed_lately(&self, id: &ValueId, weight: u64) -> bool {
        let create = || (0..2 * self.expected_values()).map(|_| AtomicU32::new(0)).collect();
        let misses = self.misses.get_or_init(create);
        let hash = mix(mix(id.segment) ^ id.offset ^ u64::from(id.key_hash) << 32);
        let tick_bytes = self.capacity / TICKS_PER_CAPACITY;
        let now = (self.missed_bytes.fetch_add(weight, Relaxed) / tick_bytes) as u16;
        let tag = (hash >> 48) as u32;
        let last = misses[hash as usize % misses.len()].swap(tag << 16 | u32::from(now), Relaxed);
        last >> 16 == tag && u64::from(now.wrapping_sub(last as u16)) <= TICKS_PER_CAPACITY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn popular_values_outlast_a_pass_over_many_others() {
        let cache = ValueCache::new(1 << 20);
        let is_hit = |offset| {
            let id = ValueId { segment: 1, offset, slot: 0, key_hash: 0 };
            let is_hit = cache.get(&id).is_some();
            if !is_hit {
                cache.offer(id, &[0; 1000]);
            }
            is_hit
        };
        assert_eq!((0..100).filter(|&offset| is_hit(offset) || is_hit(offset)).count(), 0);
        assert_eq!((100..50_000).filter(|&offset| is_hit(offset)).count(), 0);
        assert!((0..100).all(is_hit));
    }
}
