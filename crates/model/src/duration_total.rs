//! The sum of the durations of a set of requests, and what those durations measure.

use std::ops::AddAssign;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize, Serializer};

const ORIGIN_FLAG: u64 = 1;
const REQUEST_FLAG: u64 = 2;
const FLAG_BITS: u32 = 2;
const FLAG_MASK: u64 = (1 << FLAG_BITS) - 1;

/// A sum of durations in microseconds. The default means that none is logged, which differs from 0.
///
/// It is one word, because every aggregate entry has one: the low bits flag the kinds of duration
/// in the sum. JSON has whole milliseconds, or `null`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Pod, Zeroable)]
#[repr(transparent)]
pub struct DurationTotal(u64);

impl DurationTotal {
    /// If neither kind is set, the duration is not logged and `micros` is ignored.
    #[inline(always)]
    pub fn new(micros: u64, has_origin_time: bool, has_request_time: bool) -> Self {
        match u64::from(has_origin_time) * ORIGIN_FLAG + u64::from(has_request_time) * REQUEST_FLAG
        {
            0 => Self::default(),
            flags => Self(micros.min(u64::MAX >> FLAG_BITS) << FLAG_BITS | flags),
        }
    }

    /// `None` if no request has a duration.
    pub fn micros(self) -> Option<u64> {
        (self.0 & FLAG_MASK != 0).then_some(self.0 >> FLAG_BITS)
    }

    /// Rounded to the nearest millisecond.
    pub fn millis(self) -> Option<u64> {
        self.micros().map(|micros| (micros + 500) / 1_000)
    }

    /// Whether the sum includes time that a proxy or CDN waited for the origin server.
    pub fn has_origin_time(self) -> bool {
        self.0 & ORIGIN_FLAG != 0
    }

    /// Whether the sum includes the time of whole requests.
    pub fn has_request_time(self) -> bool {
        self.0 & REQUEST_FLAG != 0
    }

    /// This sum as a fraction of `whole`. `None` if `whole` is not logged or is 0.
    pub fn compute_share_of(self, whole: Self) -> Option<f64> {
        let whole_micros = whole.micros().filter(|&micros| micros > 0)?;
        Some(self.micros().unwrap_or(0) as f64 / whole_micros as f64)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self((self.0 & !FLAG_MASK).saturating_sub(other.0 & !FLAG_MASK) | self.0 & FLAG_MASK)
    }
}

impl AddAssign for DurationTotal {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0 & !FLAG_MASK) | other.0 & FLAG_MASK;
    }
}

impl Serialize for DurationTotal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => self.millis().serialize(serializer),
            false => self.0.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sum_keeps_kinds_and_distinguishes_zero_from_unlogged() {
        let mut total = DurationTotal::default();
        total += DurationTotal::default();
        assert_eq!(total.micros(), None);
        total += DurationTotal::new(0, true, false);
        assert_eq!((total.micros(), total.has_request_time()), (Some(0), false));
        total += DurationTotal::new(1_200, true, false);
        total += DurationTotal::new(300, false, true);
        assert_eq!(total, DurationTotal::new(1_500, true, true));
        assert_eq!(total.millis(), Some(2));
    }
}
