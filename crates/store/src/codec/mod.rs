//! The versioned binary encoding of one day's aggregates.
//!
//! Records are encoded with postcard, which is positional, so a released record layout never
//! changes. To store a new field:
//!
//! 1. Define the next layout beside `record_v2`, make `encode` write it, and increment
//!    [`RECORD_VERSION`].
//! 2. Add it to [`ParsedRecord`]. The older decoders give the new field a default.
//! 3. Append a migration, even an empty one, so that older releases reject the store as newer.
//!
//! Old records need no conversion: each row keeps its version until the day is next written.

mod day_aggregates;
mod decode;
mod encode;
mod error;
mod host_periods;
mod parsed_record;
mod record_v1;
mod record_v2;
#[cfg(test)]
mod tests;
mod timeline;

use crawltally_aggregate::Aggregates;
use crawltally_bots::Catalogue;

pub(crate) use day_aggregates::DayAggregates;
pub(crate) use decode::DetachedPart;
pub(crate) use encode::encode;
use error::DecodeError;
pub(crate) use host_periods::HostPeriods;
pub(crate) use parsed_record::ParsedRecord;

/// The version of the records that [`encode()`] writes.
pub(crate) const RECORD_VERSION: u32 = 2;

/// Decodes a record of any released `version`.
pub(crate) fn decode(
    version: u32,
    bytes: &[u8],
    catalogue: &Catalogue,
) -> Result<DayAggregates, DecodeError> {
    let (day, _) = ParsedRecord::parse(version, bytes)?.decode(catalogue, &|_| false)?;
    Ok(day)
}

/// Like [`decode()`], but only the groups and the sizes of robots.txt are complete.
pub(crate) fn decode_counts(
    version: u32,
    bytes: &[u8],
    catalogue: &Catalogue,
) -> Result<Aggregates, DecodeError> {
    let (day, _) = ParsedRecord::parse_counts(version, bytes)?.decode(catalogue, &|_| true)?;
    Ok(day.aggregates)
}

/// Fails unless [`decode()`] supports `version`.
pub(crate) fn check_version(version: u32) -> Result<(), DecodeError> {
    match version {
        1..=RECORD_VERSION => Ok(()),
        _ => Err(DecodeError::UnknownVersion(version)),
    }
}
