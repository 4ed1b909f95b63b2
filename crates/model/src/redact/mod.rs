//! Masks secrets in log text, before it reaches a report, a message or a store.
//!
//! Paths, user agents and hosts are what reports are about, so they keep everything but the parts
//! that look like secrets. A line that could not be parsed keeps only what an allow list accepts.
//!
//! These functions are too slow to call for each request. Call them once for each distinct value.

mod decoded_text;
mod field;
mod line;
mod prefilter;
#[cfg(test)]
mod tests;
mod token;

pub use field::{get_unmasked_prefix, is_same_host, redact_host, redact_path, redact_user_agent};
pub use line::{redact_header, redact_line};
pub(crate) use prefilter::may_contain_secret;
pub(crate) use token::{MIN_TOKEN_BYTES, contains_token, count_irregular_pairs, find_tokens};

/// Replaces a secret. The value of a URL parameter is removed instead, which leaves `name=`.
pub(crate) const MASK: &str = "***";
