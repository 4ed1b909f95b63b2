//! The `tallies` table: one compressed, checksummed record for each day and source.

use crawltally_bots::Catalogue;
use rusqlite::{Connection, Row, params};

use crate::codec::{self, DayAggregates, RECORD_VERSION};
use crate::count_rows::CountRows;
use crate::error::{Error, Result};

/// Day records are about 11% smaller than at level 1. Higher levels gain little.
const ZSTD_LEVEL: i32 = 3;
/// Several times the size of the largest record that the aggregation limits allow.
const MAX_DECOMPRESSED_BYTES: usize = 1 << 30;

/// A day record as it is stored.
pub(crate) struct CompressedRecord {
    crc: u32,
    data: Vec<u8>,
    version: u32,
}

/// The new content of a row. Building it needs no connection, so it can run on any thread.
pub(crate) struct DayRow {
    record: CompressedRecord,
    pub count_rows: CountRows,
}

impl CompressedRecord {
    /// `row` must start with the columns `crc`, `data` and `record_version`.
    pub fn from_row(row: &Row) -> Result<Self> {
        let (crc, data, version) = row.try_into()?;
        Ok(Self { crc, data, version })
    }

    pub fn size(&self) -> usize {
        self.data.len()
    }

    /// Returns the record's version and its encoded bytes.
    pub fn decompress(&self) -> Result<(u32, Vec<u8>)> {
        verify_checksum(self.crc, &self.data)?;
        Ok((self.version, decompress(&self.data)?))
    }

    pub fn decode(&self, catalogue: &Catalogue) -> Result<DayAggregates> {
        let (version, bytes) = self.decompress()?;
        codec::decode(version, &bytes, catalogue).map_err(Error::corrupt)
    }
}

impl DayRow {
    pub fn new(day: &DayAggregates, catalogue: &Catalogue) -> Result<Self> {
        let data = compress(&codec::encode(day, catalogue))?;
        Ok(Self {
            record: CompressedRecord {
                crc: crc32fast::hash(&data),
                data,
                version: RECORD_VERSION,
            },
            count_rows: CountRows::from_aggregates(&day.aggregates),
        })
    }

    /// Overwrites the existing row `row_id` and its rows in `tally_counts`.
    pub fn write(&self, connection: &Connection, row_id: i64, catalogue: &Catalogue) -> Result<()> {
        let CompressedRecord { crc, data, version } = &self.record;
        connection
            .prepare_cached(
                "UPDATE tallies SET hits = ?, crc = ?, data = ?, record_version = ? WHERE id = ?",
            )?
            .execute(params![
                self.count_rows.total_hits(),
                crc,
                data,
                version,
                row_id
            ])?;
        self.count_rows.write(connection, row_id, catalogue)
    }
}

/// Verifies the checksum and the version of every record.
pub(crate) fn verify_records(connection: &Connection) -> Result<()> {
    let query = "SELECT crc, data, record_version FROM tallies WHERE crc IS NOT NULL";
    let verify_row = |row: &Row| {
        let record = CompressedRecord::from_row(row)?;
        verify_checksum(record.crc, &record.data)?;
        codec::check_version(record.version).map_err(Error::corrupt)
    };
    connection
        .prepare(query)?
        .query_and_then([], verify_row)?
        .collect()
}

/// Verifies the checksum of every record. It runs before migrations, so it may only use columns
/// that every store version has.
pub(crate) fn verify_checksums(connection: &Connection) -> Result<()> {
    let query = "SELECT crc, data FROM tallies WHERE crc IS NOT NULL";
    let verify_row = |row: &Row| verify_checksum(row.get(0)?, &row.get::<_, Vec<u8>>(1)?);
    connection
        .prepare(query)?
        .query_and_then([], verify_row)?
        .collect()
}

pub(crate) fn verify_checksum(expected_crc: u32, data: &[u8]) -> Result<()> {
    if crc32fast::hash(data) != expected_crc {
        return Err(Error::corrupt("checksum mismatch in a day record"));
    }
    Ok(())
}

pub(crate) fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(bytes, ZSTD_LEVEL)?)
}

pub(crate) fn decompress(data: &[u8]) -> Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(data).ok().flatten();
    let capacity = size.map_or(0, |size| size.min(MAX_DECOMPRESSED_BYTES as u64) as usize);
    zstd::bulk::decompress(data, capacity).map_err(Error::corrupt)
}
