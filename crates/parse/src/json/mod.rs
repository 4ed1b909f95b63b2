//! Parses JSON records, and finds them in arrays and envelopes.
//!
//! Parsing has two passes. `delimiters` finds the commas, brackets and braces outside strings with
//! SIMD instructions. `record_reader` then visits only those, looks up the key after each in
//! `key_cache`, and passes the values of known keys to `selector`. `parser` runs both passes, and
//! `columns` decodes their result for 64 records at a time.
//!
//! The parser accepts valid JSON, and also the invalid JSON that servers write: `\xHH` escapes,
//! invalid UTF-8, and unquoted values such as `-` or `000`. It rejects a record with an unterminated
//! string or unbalanced brackets, but does not validate the values that it skips.

pub(crate) mod columns;
mod delimiters;
mod key_cache;
pub(crate) mod parser;
mod record_reader;
pub(crate) mod record_scanner;
mod selector;
mod syntax;
