//! The reasons for which a record does not count as a request.

use std::ops::Range;

/// A malformed record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RejectedRecord {
    /// The zero-based index of the physical line in the chunk.
    pub line: u32,
    /// The byte range of the record in the chunk.
    pub text: Range<usize>,
    pub reason: Rejection,
}

/// Why a record could not be parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the line is truncated or does not match the log format")]
    LayoutMismatch,
    #[error("the line has a second record, and no delimiter shows where it starts")]
    SecondRecord,
    #[error(
        "the layout has changed, and several columns could be the response size; split the file at \
         the change, and pass --log-format"
    )]
    AmbiguousSize,
    #[error("the timestamp is invalid")]
    InvalidTime,
    #[error("the timestamp is outside the years 1970 to 2069")]
    TimeOutOfRange,
    #[error(
        "the date could be day/month or month/day; pass --date-order, or save dates as YYYY-MM-DD"
    )]
    AmbiguousDate,
    #[error("the status is not a number from 0 to 999")]
    InvalidStatus,
    #[error("the response size is not a whole number of bytes")]
    InvalidBytes,
    #[error("the sample interval is not a whole number up to 1,000,000")]
    InvalidSampleInterval,
    #[error("the record is truncated or is not valid JSON")]
    InvalidJson,
    #[error("the JSON is nested more than 128 levels deep")]
    NestingTooDeep,
    #[error("the record has no known keys for the time and the request; name them with --field")]
    MissingKeys,
    #[error("the row has a different number of columns than the header")]
    ColumnCountMismatch,
    #[error("the header has no known columns for the time and the request; name them with --field")]
    UnknownHeader,
    #[error("the record is longer than 1 MiB")]
    TooLong,
}

/// Why a record yields no request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DropReason {
    /// A blank line, header, server message or other record that is not a request.
    Skipped,
    /// A second record of a request.
    Duplicate,
    Rejected(Rejection),
}

impl From<Rejection> for DropReason {
    fn from(reason: Rejection) -> Self {
        Self::Rejected(reason)
    }
}
