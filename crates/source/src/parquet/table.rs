//! The metadata of an open Parquet file, and the list of its readable columns.

use std::sync::Arc;

use parquet::basic::Type;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::pages::ParquetFile;
use super::{catch_decoder_panic, partition, value};
use crate::Error;
use crate::blob::Blob;

/// Where the values of a column come from.
pub(super) enum ColumnSource {
    /// The leaf of the file's schema with this index.
    Stored(usize),
    /// A directory in the file's path, which gives every row this value.
    Partition(String),
}

pub(crate) struct ParquetTable {
    pub(super) file: Arc<ParquetFile>,
    pub(super) metadata: ParquetMetaData,
    /// The stored columns, then the partition columns. A nested column has a dotted name.
    pub column_names: Vec<String>,
    /// One for each of `column_names`.
    pub(super) column_sources: Vec<ColumnSource>,
}

impl ParquetTable {
    pub fn open(blob: Arc<dyn Blob>, path: &str) -> Result<Self, Error> {
        let file = ParquetFile {
            size: blob.size()?,
            blob,
        };
        let metadata =
            catch_decoder_panic(|| Ok(ParquetMetaDataReader::new().parse_and_finish(&file)?))?;
        let schema = metadata.file_metadata().schema_descr();
        // Lists, maps and fixed-length binary columns such as UUIDs are skipped.
        let stored_columns = (schema.columns().iter().enumerate())
            .filter(|(_, descriptor)| {
                descriptor.max_rep_level() == 0
                    && (descriptor.physical_type() != Type::FIXED_LEN_BYTE_ARRAY
                        || value::is_decimal(descriptor))
            })
            .map(|(index, descriptor)| (descriptor.path().string(), ColumnSource::Stored(index)));
        let partition_columns = (partition::parse_partition_columns(path, schema).into_iter())
            .map(|(key, value)| (key, ColumnSource::Partition(value)));
        let (column_names, column_sources) = stored_columns.chain(partition_columns).unzip();
        Ok(Self {
            file: Arc::new(file),
            metadata,
            column_names,
            column_sources,
        })
    }
}
