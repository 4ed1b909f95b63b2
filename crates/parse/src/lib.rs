//! Detects access log formats and parses chunks into requests.
//!
//! A [`Detector`] reads the head of a file and returns its [`LogFormat`]. The format's [`Framing`]
//! defines where the file may be split into chunks, and a [`Parser`] turns each chunk into a
//! [`ParsedChunk`] of [`Request`]s that borrow from it.
//!
//! The formats are defined in `data/formats.toml`, and each uses one of three syntaxes: an nginx or
//! Apache format string (`layout`), JSON (`json`), or delimited columns (`table`). Each syntax has
//! a scalar parser, which handles any one record, and a vectorized parser, which handles 64
//! well-formed lines at a time: layouts and tables compile to a pattern (`vectorized`), and JSON uses
//! one parser for both. `block_parser` runs the vectorized parser, and passes the lines that it does
//! not match to the scalar parser. Both find the spans of the fields, which `value` then decodes. If
//! no format matches, `infer` derives a format string from the lines.

mod address_prefix;
mod block;
mod block_parser;
mod chunk;
mod chunk_text;
mod column_parser;
mod definition;
mod detect;
mod duration;
mod field;
mod format;
mod format_error;
mod framing;
mod infer;
mod inspect_inputs;
mod inspection;
mod joined_records;
mod json;
mod keys;
mod layout;
mod lines;
mod mode;
mod parser;
mod record;
mod registry;
mod rejection;
mod request;
mod scalar_parser;
mod second_record;
mod server_message;
mod simd;
mod table;
mod value;
mod vectorized;
mod wrapper;

pub use chunk::{BlockSelection, ParsedChunk, TextColumn};
pub use column_parser::{ColumnParser, ColumnProjection};
pub use detect::Detector;
pub use detect::error::DetectionError;
pub use duration::DurationKind;
pub use field::Field;
pub use format::LogFormat;
pub use format_error::FormatError;
pub use framing::{Framer, Framing, FramingContext};
pub use inspect_inputs::{InspectedFile, inspect_inputs};
pub use inspection::{InspectedRecord, InspectedRejection, Inspection, MissingField};
pub use mode::ParseMode;
pub use parser::Parser;
pub use registry::DetectorOptions;
pub use rejection::{RejectedRecord, Rejection};
pub use request::Request;
pub use value::date_formats::DateOrder;
