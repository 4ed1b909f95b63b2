//! Caches the lookups of keys by their raw text, so that each spelling is parsed, unescaped and
//! normalised once.

use crawltally_model::{load_zero_padded, low_bits_mask, match_byte_64};
use fearless_simd::Simd;

use crate::json::syntax::{parse_key, unescape_name};
use crate::keys::{KeyMap, KeyNode, KeyPrefix};
use crate::record::Span;
use crate::simd::match_equal_32;

const SLOT_COUNT: usize = 1024;
/// The number of consecutive slots in which a key may be.
const MAX_PROBES: usize = 8;
const MAX_TEXT_BYTES: usize = 64;

/// Identifies a key map and an object in it, whose keys are looked up. It is never 0.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Scope(u64);

impl Scope {
    #[inline(always)]
    pub fn new(map: &KeyMap, prefix: KeyPrefix) -> Self {
        Self(u64::from(map.id) << 32 | u64::from(prefix.key) << 16 | u64::from(prefix.len))
    }

    fn get_prefix(self) -> KeyPrefix {
        KeyPrefix {
            key: (self.0 >> 16) as u16,
            len: self.0 as u16,
        }
    }
}

/// All but `second_half` is in one cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct CachedKey {
    /// The start of the text: a member from its delimiter up to its value, or a header's name with
    /// its quotes.
    first_half: [u8; 32],
    /// The default scope, which matches nothing, if the slot is empty or the text is too long.
    scope: Scope,
    /// For each half of the text, the mask of the bytes before `len`.
    masks: [u32; 2],
    pub len: u32,
    pub node: KeyNode,
    second_half: [u8; 32],
}

impl CachedKey {
    /// Whether `window` starts with the text of this key.
    #[inline(always)]
    fn matches<S: Simd>(&self, simd: S, scope: Scope, window: &[u8; MAX_TEXT_BYTES]) -> bool {
        let halves = window.as_chunks::<32>().0;
        self.scope == scope
            && !(match_equal_32(simd, &self.first_half, &halves[0]) as u32) & self.masks[0] == 0
            && (self.masks[1] == 0
                || !(match_equal_32(simd, &self.second_half, &halves[1]) as u32) & self.masks[1]
                    == 0)
    }
}

/// What precedes a key. The key that last followed it is compared first, which saves the hash if
/// records repeat their order.
#[derive(Clone, Copy, Default)]
pub(super) struct Predecessor(usize);

impl Predecessor {
    pub const RECORD_START: Self = Self(2 * SLOT_COUNT);

    /// The start of the object that is this member's value.
    #[inline(always)]
    pub fn enter_object(self) -> Self {
        Self(self.0 + SLOT_COUNT)
    }
}

/// An open-addressing hash table that evicts a key when its probe sequence is full.
pub(super) struct KeyCache {
    slots: [CachedKey; SLOT_COUNT],
    /// The slot of the key that last followed each [`Predecessor`].
    successors: [u16; 2 * SLOT_COUNT + 1],
    eviction_count: usize,
}

impl KeyCache {
    #[cold]
    #[inline(never)]
    pub fn allocate() -> Box<Self> {
        Box::new(Self {
            slots: [CachedKey::default(); _],
            successors: [0; _],
            eviction_count: 0,
        })
    }

    /// Looks up the key of the member after the delimiter at `position`, and makes it the
    /// `predecessor`. Returns `None` if no key and colon follow.
    #[inline(always)]
    pub fn look_up_member<S: Simd>(
        &mut self,
        simd: S,
        (map, scope): (&KeyMap, Scope),
        predecessor: &mut Predecessor,
        text: &[u8],
        position: usize,
    ) -> Option<&CachedKey> {
        let slot = match self.predict_member(simd, scope, *predecessor, text, position) {
            Some((Predecessor(slot), _)) => slot,
            None => {
                let slot = self.find_member(simd, map, scope, &text[position..])?;
                self.successors[predecessor.0] = slot as u16;
                slot
            }
        };
        *predecessor = Predecessor(slot);
        Some(&self.slots[slot])
    }

    /// Returns the key that last followed `predecessor`, if the member after the delimiter at
    /// `position` has it, and that member as the next predecessor.
    #[inline(always)]
    pub fn predict_member<S: Simd>(
        &self,
        simd: S,
        scope: Scope,
        predecessor: Predecessor,
        text: &[u8],
        position: usize,
    ) -> Option<(Predecessor, &CachedKey)> {
        let slot = usize::from(self.successors[predecessor.0]) % SLOT_COUNT;
        let window = text
            .get(position..position + MAX_TEXT_BYTES)?
            .first_chunk()?;
        let key = &self.slots[slot];
        key.matches(simd, scope, window)
            .then_some((Predecessor(slot), key))
    }

    /// Returns the slot of the key in `member`, which starts with its delimiter.
    #[inline(never)]
    fn find_member<S: Simd>(
        &mut self,
        simd: S,
        map: &KeyMap,
        scope: Scope,
        member: &[u8],
    ) -> Option<usize> {
        simd.vectorize(
            #[inline(always)]
            move || {
                if member.starts_with(b"{}") {
                    return None;
                }
                let mut padded = None;
                let window = get_window(member, &mut padded);
                let len = match_byte_64(simd, window, b':').trailing_zeros() as usize;
                let hash = hash_key(scope, window, len);
                match self.find_slot(simd, scope, hash, window) {
                    None => self.insert_member(map, scope, hash, member),
                    slot => slot,
                }
            },
        )
    }

    /// Looks up the string `quoted_name` as a key.
    #[inline(always)]
    pub fn look_up_name<S: Simd>(
        &mut self,
        simd: S,
        (map, scope): (&KeyMap, Scope),
        text: &[u8],
        quoted_name: Span,
    ) -> KeyNode {
        let (len, mut padded) = (quoted_name.len(), None);
        let window = get_window(&text[quoted_name.start as usize..], &mut padded);
        let hash = hash_key(scope, window, len);
        match self.find_slot(simd, scope, hash, window) {
            Some(slot) if self.slots[slot].len as usize == len => self.slots[slot].node,
            _ => {
                let raw = &text[quoted_name.range()];
                let slot = self.insert(map, scope, hash, raw, &raw[1..len - 1]);
                self.slots[slot].node
            }
        }
    }

    #[inline(always)]
    fn find_slot<S: Simd>(
        &self,
        simd: S,
        scope: Scope,
        hash: usize,
        window: &[u8; MAX_TEXT_BYTES],
    ) -> Option<usize> {
        for probe in 0..MAX_PROBES {
            let slot = (hash + probe) % SLOT_COUNT;
            if self.slots[slot].matches(simd, scope, window) {
                return Some(slot);
            }
        }
        None
    }

    /// `member` starts with its delimiter.
    #[cold]
    fn insert_member(
        &mut self,
        map: &KeyMap,
        scope: Scope,
        hash: usize,
        member: &[u8],
    ) -> Option<usize> {
        let (name, key_len) = parse_key(&member[1..])?;
        Some(self.insert(map, scope, hash, &member[..=key_len], name))
    }

    /// Stores the lookup of `name` under the text `raw`, and returns its slot.
    #[cold]
    fn insert(
        &mut self,
        map: &KeyMap,
        scope: Scope,
        hash: usize,
        raw: &[u8],
        name: &[u8],
    ) -> usize {
        let empty_probe = (0..MAX_PROBES)
            .find(|probe| self.slots[(hash + probe) % SLOT_COUNT].scope == Scope::default());
        let probe = empty_probe.unwrap_or_else(|| {
            self.eviction_count += 1;
            self.eviction_count % MAX_PROBES
        });
        let slot = (hash + probe) % SLOT_COUNT;
        let mask = low_bits_mask(raw.len().min(MAX_TEXT_BYTES));
        self.slots[slot] = CachedKey {
            first_half: load_zero_padded(raw, 0),
            second_half: load_zero_padded(raw, 32),
            scope: match raw.len() <= MAX_TEXT_BYTES {
                true => scope,
                false => Scope::default(),
            },
            masks: [mask as u32, (mask >> 32) as u32],
            len: raw.len() as u32,
            node: map.look_up_child(scope.get_prefix(), &unescape_name(name)),
        };
        slot
    }
}

/// Returns the first bytes of `text`, or stores them in `padded` if it is too short.
#[inline(always)]
fn get_window<'a>(
    text: &'a [u8],
    padded: &'a mut Option<[u8; MAX_TEXT_BYTES]>,
) -> &'a [u8; MAX_TEXT_BYTES] {
    match text.first_chunk() {
        Some(window) => window,
        None => padded.insert(load_zero_padded(text, 0)),
    }
}

/// Returns the first slot to probe, from the first and last eight of `len` bytes of `window`.
#[inline(always)]
fn hash_key(scope: Scope, window: &[u8; MAX_TEXT_BYTES], len: usize) -> usize {
    let len = len.clamp(1, MAX_TEXT_BYTES);
    let unused_bits = 64 - 8 * len.min(8);
    let load_word = |offset| u64::from_le_bytes(load_zero_padded(window, offset)) << unused_bits;
    let words = load_word(0) ^ load_word(len.saturating_sub(8)).rotate_left(29);
    let hash = (words ^ scope.0 ^ (len as u64) << 8).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (hash >> (64 - SLOT_COUNT.ilog2())) as usize
}
