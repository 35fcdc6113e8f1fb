//! The buyers that this instance has written orders for. While it is the only one that has sold an
//! event, a buyer who is not among them is new, and Postgres need not search for earlier orders.
//!
//! Postgres checks that condition: the event's row says whether one instance made all its commits, and
//! their number says that none has slipped in since the batch was planned.

use fastbloom::AtomicBloomFilter;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use uuid::Uuid;

use crate::domain::{BuyerId, Change};

/// 8 MB. After 5,000,000 buyers, one new one in a hundred passes for seen.
const BITS: usize = 1 << 26;
const MOST_EVENTS: usize = 100_000;

pub struct Buyers {
    seen: AtomicBloomFilter,
    commits: Mutex<Cache<Uuid, i64>>,
}

impl Default for Buyers {
    fn default() -> Self {
        let seen = AtomicBloomFilter::with_num_bits(BITS).hashes(3);
        Self { seen, commits: Cache::new(MOST_EVENTS).into() }
    }
}

impl Buyers {
    /// Call it before the changes are sent. Gives this instance's count of the event's commits, and for
    /// each change whether it is an order of a buyer who was in none of them.
    pub fn meet(&self, event_id: Uuid, changes: &[Change]) -> (i64, Vec<bool>) {
        // First, so that it cannot include a commit whose buyers were added after the look below.
        let commits = self.commits.lock().get(&event_id).copied().unwrap_or(0);
        let is_unseen = |change: &Change| {
            change.before.is_none() && !self.seen.insert_hash(BuyerId::of(change.order.id).0)
        };
        (commits, changes.iter().map(is_unseen).collect())
    }

    /// Call it only for commits that are known to have succeeded.
    pub fn count_commits(&self, event_id: Uuid, more: i64) {
        let mut commits = self.commits.lock();
        let before = commits.get(&event_id).copied().unwrap_or(0);
        commits.insert(event_id, before + more);
    }
}
