//! Reads a Parquet file as batches of selected columns, or as JSON lines.
//!
//! `row_group` decodes the columns for both. `projection` delivers them as they are, and `json`
//! joins all of them into the text that is printed for a row and that identifies the file.

mod column;
mod fragments;
mod json;
mod pages;
mod partition;
mod projection;
mod row_group;
mod strings;
mod table;
mod time;
mod value;

use std::io;
use std::panic::{self, AssertUnwindSafe};

pub(crate) use json::ParquetJsonReader;
use parquet::errors::ParquetError;
pub(crate) use projection::Projection;
pub(crate) use table::ParquetTable;

use crate::Error;

/// The parquet crate panics on some corrupt files, which must not abort the other inputs.
fn catch_decoder_panic<T>(decode: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    panic::catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Error::Corrupt("invalid Parquet data".into())))
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => match cause.downcast::<io::Error>() {
                Ok(error) => (*error).into(),
                Err(cause) => Self::Corrupt(cause.to_string()),
            },
            ParquetError::NYI(feature) => Self::Unsupported(feature),
            _ => Self::Corrupt(format!("possibly truncated: {error}")),
        }
    }
}
