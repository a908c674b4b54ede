//! Derives the sizes of batches, queues and reads from a relay's share of the memory budget.
//!
//! Each destination gets an equal part of the share, so one that is slow or down takes nothing from
//! the others. With a large enough part, only the settings and the constants here are the limit.

/// What a delivery in memory costs besides its payload, roughly.
const DELIVERY_BYTES: usize = 1024;
/// How many batches a dispatcher has room for. It is full with one less, as the router may add one.
const BATCHES: usize = 4;
/// There is room for the deliveries of all those batches, and for their payloads.
const PART_PER_BATCH_ENTRY: usize = 6 * DELIVERY_BYTES;
const MOST_FULL_BYTES: usize = 16 << 20;

/// What a relay may use until its next round.
#[derive(Clone, Copy)]
pub(crate) struct MemoryShare {
    /// For all of its destinations together.
    pub bytes: usize,
    /// The size of the reserve for large messages, which all relays draw on.
    pub reserve: usize,
}

/// What a relay has in memory. A payload counts once for each delivery, since a send may copy it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryUsage {
    pub bytes: usize,
    /// The large messages, which `bytes` leaves out.
    pub large: usize,
}

impl MemoryUsage {
    pub(super) fn add(&mut self, deliveries: usize, payloads: usize, large: usize) {
        self.bytes += deliveries * DELIVERY_BYTES + payloads - large;
        self.large += large;
    }
}

/// The limits for each of a relay's destinations.
#[derive(Clone, Copy)]
pub(crate) struct MemoryLimits {
    part: usize,
    destinations: usize,
    reserve: usize,
    /// How many of a dispatcher's batches the router may read at once.
    routed_batches: usize,
}

impl MemoryLimits {
    pub(super) const NONE: Self = Self {
        part: usize::MAX,
        destinations: 1,
        reserve: usize::MAX,
        routed_batches: 1,
    };

    /// A relay that is alone reads ahead, so that its destinations never wait. Among the relays of a
    /// group, the others fill such gaps, and a small share is better spent on fewer, larger reads.
    pub(super) fn new(share: MemoryShare, destinations: usize, has_peers: bool) -> Self {
        let destinations = destinations.max(1);
        Self {
            part: (share.bytes / destinations).max(PART_PER_BATCH_ENTRY),
            destinations,
            reserve: share.reserve,
            routed_batches: if has_peers { BATCHES - 1 } else { 1 },
        }
    }

    pub fn destinations(self) -> usize {
        self.destinations
    }

    /// As much of the `wanted` batch size as fits, and at least 1.
    pub(super) fn batch_size(self, wanted: usize) -> usize {
        wanted.min(self.part / PART_PER_BATCH_ENTRY)
    }

    /// The same for routing, while this many destinations take messages in memory. A delivery for
    /// any other is only a change in the write buffer, which costs about a quarter as much.
    pub(super) fn routing_batch_size(self, wanted: usize, open: usize) -> usize {
        let quarters = self.destinations + 3 * open.min(self.destinations);
        let room = self.routed_batches * self.batch_size(usize::MAX);
        wanted.min(room * 4 * self.destinations / quarters)
    }

    /// With this many deliveries, a dispatcher that has the `wanted` batch size takes no new messages.
    pub(super) fn full_count(self, wanted: usize) -> usize {
        let room = self.batch_size(usize::MAX);
        let left = BATCHES * room - wanted.min(self.routed_batches * room);
        left.min((BATCHES - 1) * self.batch_size(wanted))
    }

    /// With this many bytes of payloads, a dispatcher takes no new messages.
    pub(super) fn full_bytes(self) -> usize {
        MOST_FULL_BYTES.min(self.part / 2)
    }

    /// With this many it loads nothing from the backlog either.
    pub(super) fn most_bytes(self) -> usize {
        (2 * MOST_FULL_BYTES).min(self.part / 4 * 3)
    }

    /// The most bytes that one read returns, unless its first message alone is larger.
    pub fn read_bytes(self) -> usize {
        self.full_bytes() / 2
    }

    /// Whether a message does not fit in a destination's part, and so needs the reserve.
    pub fn is_large(self, bytes: usize) -> bool {
        bytes > self.part / 2
    }

    /// How many destinations get a new message in memory. The others load it from the backlog, each
    /// when the reserve has room.
    pub fn copies(self, bytes: usize) -> usize {
        match self.is_large(bytes) {
            true => (self.reserve / bytes).clamp(1, self.destinations),
            false => usize::MAX,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_share_among_peers_gives_larger_reads_in_the_same_memory() {
        for (entries, has_peers, read, full) in [
            (200, false, 200, 600),
            (200, true, 600, 200),
            (500, true, 1000, 1000),
            (5000, false, 1000, 3000),
            (5000, true, 1000, 3000),
        ] {
            let (bytes, reserve) = (entries * PART_PER_BATCH_ENTRY, 0);
            let limits = MemoryLimits::new(MemoryShare { bytes, reserve }, 1, has_peers);
            let found = (limits.routing_batch_size(1000, 1), limits.full_count(1000));
            assert_eq!(found, (read, full), "{entries} {has_peers}");
        }
    }
}
