//! The 4-byte sketch of a request, and the probes that are looked up among such sketches.

use crawltally_model::{LANES, iter_set_bits, low_bits_mask};
use crawltally_parse::{BlockSelection, Field};

use super::digest::TimeRange;

/// A sketch has a hash of the time and the target, followed by this many bits for the client.
pub(super) const CLIENT_BITS: u32 = 10;
const PROBES_PER_CHUNK: usize = 12;
/// 2^64 divided by the golden ratio.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A little-endian `u32`, which is the unit in which sketches and probes are spooled.
pub(super) type Word = [u8; 4];

#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub time: u32,
    target_hash: u32,
    /// A hash of the peer and the response size.
    client_hash: u32,
}

impl Probe {
    pub fn encode(&self) -> [Word; 3] {
        [self.time, self.target_hash, self.client_hash].map(u32::to_le_bytes)
    }

    pub fn decode(words: &[Word; 3]) -> Self {
        let [time, target_hash, client_hash] = words.map(u32::from_le_bytes);
        Self {
            time,
            target_hash,
            client_hash,
        }
    }

    #[inline(always)]
    fn from_lane(block: &BlockSelection, lane: usize) -> Self {
        let lane = lane % LANES;
        let target = block.text_column(Field::Target).get(lane);
        let peer = block.text_column(Field::Address).get(lane);
        let first_word = target.window().first_chunk().copied();
        let first_word = u64::from_le_bytes(first_word.expect("the window is longer than a word"))
            & low_bits_mask(8 * target.len().min(8));
        let target_hash = first_word.wrapping_mul(MULTIPLIER).rotate_left(32)
            ^ target.last_word().wrapping_add(target.len() as u64);
        let client_hash = peer.last_word() ^ block.bytes()[lane].rotate_left(24);
        Self {
            time: block.times()[lane] as u32,
            target_hash: (target_hash.wrapping_mul(MULTIPLIER) >> 32) as u32,
            client_hash: (client_hash.wrapping_mul(MULTIPLIER) >> (64 - CLIENT_BITS)) as u32,
        }
    }

    #[inline(always)]
    pub fn compute_sketch(self, time: u32) -> u32 {
        let key = u64::from(self.target_hash) << 32 | u64::from(time ^ self.target_hash);
        (key.wrapping_mul(MULTIPLIER) >> 32) as u32 >> CLIENT_BITS << CLIENT_BITS | self.client_hash
    }
}

/// Appends the time range of `block`, the number of its requests and their sketches to `words`.
/// Returns that range and the sketches.
pub(super) fn encode_block<'a>(
    block: &BlockSelection,
    words: &'a mut Vec<Word>,
) -> (TimeRange, &'a [Word]) {
    let (mut sketches, mut count, mut times) = ([[0; 4]; LANES], 0, TimeRange::EMPTY);
    for lane in iter_set_bits(block.lanes()) {
        let probe = Probe::from_lane(block, lane);
        times = times.union(TimeRange::from_time(probe.time));
        sketches[count % LANES] = probe.compute_sketch(probe.time).to_le_bytes();
        count += 1;
    }
    words.extend([times.first, times.last, count as u32].map(u32::to_le_bytes));
    words.extend_from_slice(&sketches[..count]);
    (times, &words[words.len() - count..])
}

/// Yields the time range and the sketches of each block that [`encode_block`] appended to `words`.
pub(super) fn decode_blocks(mut words: &[Word]) -> impl Iterator<Item = (TimeRange, &[Word])> {
    std::iter::from_fn(move || {
        let [first, last, count] = words.split_off(..3)?.as_array()?.map(u32::from_le_bytes);
        Some((
            TimeRange { first, last },
            words.split_off(..count as usize)?,
        ))
    })
}

/// Prefers requests with distinct targets, so that recurring ones do not dominate the probes.
pub(super) fn select_probes(blocks: &[BlockSelection]) -> Vec<Probe> {
    let mut probes = Vec::<Probe>::with_capacity(PROBES_PER_CHUNK);
    let key_functions: [fn(&Probe) -> u32; 2] = [|probe| probe.target_hash, |probe| probe.time];
    for get_key in key_functions {
        let all_probes = blocks.iter().flat_map(|block| {
            iter_set_bits(block.lanes()).map(move |lane| Probe::from_lane(block, lane))
        });
        for probe in all_probes {
            if probes.iter().all(|other| get_key(other) != get_key(&probe)) {
                probes.push(probe);
            }
            if probes.len() == PROBES_PER_CHUNK {
                return probes;
            }
        }
    }
    probes
}
