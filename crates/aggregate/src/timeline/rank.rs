//! The rank of a request, which decides whether it passes the initial threshold of a sample.

use crawltally_model::PaddedBytes;

/// A cheap hash for the initial threshold. Time is multiplied by the golden ratio, so that repeats
/// of one request are sampled at nearly equal intervals. The end of `target` separates the requests
/// of one second that have equal sizes.
#[inline(always)]
pub(super) fn rank_request(time: i64, bytes: u64, target: PaddedBytes) -> u32 {
    let suffix = target.last_word().swap_bytes();
    let product = u128::from(bytes ^ suffix) * 0xd6e8_feb8_6659_fd93;
    let content_hash =
        ((product >> u64::BITS) as u64 ^ product as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (time as u32)
        .wrapping_mul(0x9e37_79b9)
        .wrapping_add((content_hash >> u32::BITS) as u32)
}

/// Counts the recent requests of one batch by rank. Without it, all identical requests of a second
/// would be sampled or none, and a short flood of them would usually be missed.
pub(super) struct RepeatCounter([(u32, u32); 256]);

impl RepeatCounter {
    pub const EMPTY: Self = Self([(0, 0); _]);

    /// Returns `rank` for its first occurrence, and evenly spread ranks for its repeats.
    #[inline(always)]
    pub fn adjust_rank(&mut self, rank: u32) -> u32 {
        /// The fractional part of the square root of 2.
        const STEP: u32 = 0x6a09_e667;
        let slot = &mut self.0[usize::from(rank as u8)];
        let repeat_count = std::hint::select_unpredictable(slot.0 == rank, slot.1 + 1, 0);
        *slot = (rank, repeat_count);
        rank.wrapping_add(repeat_count.wrapping_mul(STEP))
    }
}
