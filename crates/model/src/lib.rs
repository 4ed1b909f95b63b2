//! The value types and primitives that several stages of the pipeline share.

mod atomic_file;
mod cache_status;
mod cdn_verification;
mod client_category;
mod completeness;
mod content_kind;
mod day;
mod duration_total;
mod hash;
mod lanes;
mod padded_bytes;
mod path_masks;
mod plain_pattern;
mod prefetch;
pub mod redact;
mod robots_status;
mod severity;
mod status;
mod totals;
mod training_preference;
mod url_pattern;
mod verdict;

pub use atomic_file::AtomicFile;
pub use cache_status::CacheStatus;
pub use cdn_verification::CdnVerification;
pub use client_category::ClientCategory;
pub use completeness::Completeness;
pub use content_kind::{ContentKind, get_section, strip_query};
pub use day::{Day, LocalDayCache, SECONDS_PER_DAY};
pub use duration_total::DurationTotal;
pub use hash::{NhHasher, PrehashedMap};
pub use lanes::{Column, LANES, has_lane, iter_set_bits, low_bits_mask};
pub use padded_bytes::{PaddedBytes, TrimmedBytes, load_zero_padded, match_byte_64};
pub use plain_pattern::{
    PathClass, PatternBuffer, classify_path, get_path_block, write_plain_pattern,
};
pub use prefetch::prefetch;
pub use robots_status::RobotsStatus;
pub use severity::Severity;
pub use status::{
    BLOCKED_STATUSES, REDIRECT_STATUSES, SERVER_ERROR_STATUSES, is_blocked, is_redirect, is_served,
};
pub use totals::RequestTotals;
pub use training_preference::TrainingPreference;
pub use url_pattern::{
    MASKED_PARAMETER_NAME, PATTERN_PLACEHOLDERS, ParameterNames, get_pattern_section,
    write_path_pattern, write_url_pattern,
};
pub use verdict::{Reason, Verdict, VerificationResult};
