//! The layout of record version 2: that of version 1 with durations in its totals, followed by one
//! [`PatternsRow`] for each `ClientStatsRow`.

use crawltally_model::{DurationTotal, RequestTotals};
use serde::{Deserialize, Serialize};

use super::error::DecodeError;
use super::record_v1::validate_hits;

const ORIGIN_FLAG: u64 = 1;
const REQUEST_FLAG: u64 = 2;
/// Most logs have whole milliseconds, which are shorter to store than microseconds.
const MILLIS_FLAG: u64 = 4;
const FLAG_BITS: u32 = 3;

/// The stored form of [`RequestTotals`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct StoredTotals {
    hits: u64,
    bytes: u64,
    /// The sum, shifted left by [`FLAG_BITS`], and the flags. 0 if no duration is logged.
    duration: u64,
}

impl From<RequestTotals> for StoredTotals {
    fn from(
        RequestTotals {
            hits,
            bytes,
            duration,
        }: RequestTotals,
    ) -> Self {
        let kind_flags = u64::from(duration.has_origin_time()) * ORIGIN_FLAG
            + u64::from(duration.has_request_time()) * REQUEST_FLAG;
        let duration = match duration
            .micros()
            .map(|micros| micros.min(u64::MAX >> FLAG_BITS))
        {
            None => 0,
            Some(micros) if micros % 1_000 == 0 => {
                (micros / 1_000) << FLAG_BITS | MILLIS_FLAG | kind_flags
            }
            Some(micros) => micros << FLAG_BITS | kind_flags,
        };
        Self {
            hits,
            bytes,
            duration,
        }
    }
}

impl TryFrom<StoredTotals> for RequestTotals {
    type Error = DecodeError;

    #[inline]
    fn try_from(
        StoredTotals {
            hits,
            bytes,
            duration,
        }: StoredTotals,
    ) -> Result<Self, DecodeError> {
        let has_flag = |flag| duration & flag != 0;
        let unit_micros = if has_flag(MILLIS_FLAG) { 1_000 } else { 1 };
        let micros = (duration >> FLAG_BITS).saturating_mul(unit_micros);
        Ok(Self {
            hits: validate_hits(hits)?,
            bytes,
            duration: DurationTotal::new(micros, has_flag(ORIGIN_FLAG), has_flag(REQUEST_FLAG)),
        })
    }
}

/// What a client's lists of URL patterns have beyond ordinary top-k lists.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PatternsRow<'a> {
    pub hits_without_patterns: u64,
    /// The bytes of a `DistinctUrls` for each entry of those lists, in their stored order.
    #[serde(borrow)]
    pub distinct_urls: Vec<&'a [u8]>,
}
