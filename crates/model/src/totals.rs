//! The request count, byte count and duration of a set of requests.

use std::iter::Sum;
use std::ops::AddAssign;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::duration_total::DurationTotal;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Pod, Zeroable)]
#[repr(C)]
pub struct RequestTotals {
    pub hits: u64,
    pub bytes: u64,
    #[serde(rename = "duration_ms")]
    pub duration: DurationTotal,
}

impl RequestTotals {
    pub fn for_one_request(bytes: u64) -> Self {
        Self {
            hits: 1,
            bytes,
            duration: DurationTotal::default(),
        }
    }

    /// Subtracts each measure, saturating at zero.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self {
            hits: self.hits.saturating_sub(other.hits),
            bytes: self.bytes.saturating_sub(other.bytes),
            duration: self.duration.saturating_sub(other.duration),
        }
    }
}

impl AddAssign for RequestTotals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.hits += other.hits;
        // Saturate, because a logged response size can be arbitrarily large.
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.duration += other.duration;
    }
}

impl Sum for RequestTotals {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        let mut total = Self::default();
        items.for_each(|item| total += item);
        total
    }
}
