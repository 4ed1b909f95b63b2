//! The `request_digests` table, which identifies the counted requests by log and hour.
//!
//! The latest requests each have a digest. Earlier blocks are thinned to a sample, which bounds the
//! table's growth to about one bit a request.

use std::io;
use std::ops::RangeInclusive;

use crawltally_pipeline::{DigestBlock, DigestIndex, Hour, IndexedLog, RecordedDigests, TimeRange};
use crawltally_source::StreamId;
use foldhash::HashMap;
use rayon::prelude::*;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use crate::error::{Error, Result};
use crate::sql::query_column;

/// The default number of requests that each have a digest. They take 3.2 MB.
pub(crate) const MAX_UNTHINNED_REQUESTS: u64 = 400_000;
/// New blocks are built in parallel, for hours with about this many requests in total.
const REQUESTS_PER_LOAD: u64 = 100_000;
/// The columns that [`read_block`] expects.
const BLOCK_COLUMNS: &str = "log, first_time, last_time, requests, max_text_hash, digests";

pub(crate) struct SqliteDigestIndex<'a>(pub &'a Connection);

impl SqliteDigestIndex<'_> {
    fn query<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> io::Result<Vec<T>> {
        let statement = self.0.prepare_cached(query);
        let rows = statement
            .and_then(|mut statement| statement.query_map(parameters, read_row)?.collect());
        rows.map_err(|error| io::Error::other(Error::from(error)))
    }

    fn query_logs(&self, condition: &str, parameters: impl Params) -> io::Result<Vec<IndexedLog>> {
        let query = format!(
            "SELECT log, path, format, min(first_time), max(last_time), sum(requests),
                 overlap_requests > 0
             FROM request_digests JOIN logs ON log = id WHERE {condition} GROUP BY log ORDER BY log"
        );
        self.query(&query, parameters, |row| {
            let (id, path, format, first, last, request_count, has_overlap) = row.try_into()?;
            Ok(IndexedLog {
                id,
                path,
                format,
                times: TimeRange { first, last },
                request_count,
                has_overlap,
            })
        })
    }
}

impl DigestIndex for SqliteDigestIndex<'_> {
    fn list_hours(&self, hours: RangeInclusive<Hour>) -> io::Result<Vec<Hour>> {
        let query = "SELECT DISTINCT hour FROM request_digests WHERE hour BETWEEN ? AND ?";
        self.query(query, hours.into_inner(), |row| row.get(0))
    }

    fn list_logs(&self, hours: RangeInclusive<Hour>) -> io::Result<Vec<IndexedLog>> {
        let condition = "log IN (SELECT log FROM request_digests WHERE hour BETWEEN ? AND ?)";
        self.query_logs(condition, hours.into_inner())
    }

    fn find_log(&self, id: i64) -> io::Result<Option<IndexedLog>> {
        Ok(self.query_logs("log = ?", [id])?.pop())
    }

    fn load_blocks(&self, hour: Hour) -> io::Result<Vec<(i64, DigestBlock)>> {
        let query = format!("SELECT {BLOCK_COLUMNS} FROM request_digests WHERE hour = ?");
        self.query(&query, [hour], read_block)
    }
}

fn read_block(row: &Row) -> rusqlite::Result<(i64, DigestBlock)> {
    let (log_id, first, last, request_count, max_text_hash) = row.try_into()?;
    let (times, bytes) = (TimeRange { first, last }, row.get_ref(5)?.as_blob()?);
    let block = DigestBlock::decode(times, request_count, max_text_hash, bytes);
    Ok((log_id, block))
}

/// Whether the digests of the log `log_id` cover its `request_count` requests.
pub(crate) fn has_digests(
    connection: &Connection,
    log_id: i64,
    request_count: u64,
) -> Result<bool> {
    let query = "SELECT coalesce(sum(requests), 0) >= ? FROM request_digests WHERE log = ?";
    let mut statement = connection.prepare_cached(query)?;
    Ok(statement.query_row(params![request_count, log_id], |row| row.get(0))?)
}

/// Adds the digests of each stream in `log_ids` to that log, and thins all but those of the latest
/// `max_unthinned_requests`.
pub(crate) fn save_digests(
    connection: &Connection,
    digests: &RecordedDigests,
    log_ids: &HashMap<StreamId, i64>,
    max_unthinned_requests: u64,
) -> Result<()> {
    let mut remaining_count: u64 = digests.list_hours().map(|(_, count)| count).sum();
    if remaining_count == 0 {
        return Ok(());
    }
    // Thinning first lets the new rows reuse the freed pages.
    thin_digests(
        connection,
        max_unthinned_requests.saturating_sub(remaining_count),
    )?;
    let mut remove = connection.prepare(&format!(
        "DELETE FROM request_digests WHERE log = ? AND hour = ? RETURNING {BLOCK_COLUMNS}"
    ))?;
    let mut hours = digests.list_hours().peekable();
    while hours.peek().is_some() {
        let (mut group, end_count) = (
            Vec::new(),
            remaining_count.saturating_sub(REQUESTS_PER_LOAD),
        );
        while remaining_count > end_count
            && let Some((hour, request_count)) = hours.next()
        {
            group.push((hour, remaining_count > max_unthinned_requests));
            remaining_count -= request_count;
        }
        let blocks =
            (group.par_iter()).map(|&(hour, is_thinned)| digests.load_blocks(hour, is_thinned));
        let blocks = blocks.collect::<io::Result<Vec<_>>>()?;
        for ((hour, is_thinned), blocks) in group.into_iter().zip(blocks) {
            for (stream, mut block) in blocks {
                let Some(log_id) = log_ids.get(&stream) else {
                    continue;
                };
                let stored = remove.query_row(params![log_id, hour], read_block);
                if let Some((_, stored_block)) = stored.optional()? {
                    block.merge(stored_block);
                    if is_thinned {
                        block.thin();
                    }
                }
                insert_block(connection, None, *log_id, &block, is_thinned)?;
            }
        }
    }
    Ok(())
}

/// Thins all blocks but the latest, which together have at most `max_unthinned_requests`.
pub(crate) fn thin_digests(connection: &Connection, max_unthinned_requests: u64) -> Result<()> {
    let row_ids: Vec<i64> = query_column(
        connection,
        "SELECT row_id FROM (
             SELECT rowid AS row_id, sum(requests) OVER (ORDER BY rowid DESC) AS later_requests
             FROM request_digests INDEXED BY request_digests_to_thin WHERE NOT is_thinned
         ) WHERE later_requests > ? ORDER BY row_id",
        [max_unthinned_requests],
    )?;
    // An update would leave each shrunken row alone in its page. A deletion merges the pages.
    let mut remove = connection.prepare(&format!(
        "DELETE FROM request_digests WHERE rowid = ? RETURNING {BLOCK_COLUMNS}"
    ))?;
    for row_id in row_ids {
        let (log_id, mut block) = remove.query_row([row_id], read_block)?;
        block.thin();
        insert_block(connection, Some(row_id), log_id, &block, true)?;
    }
    Ok(())
}

/// Without a `row_id`, the row is appended.
fn insert_block(
    connection: &Connection,
    row_id: Option<i64>,
    log_id: i64,
    block: &DigestBlock,
    is_thinned: bool,
) -> Result<()> {
    let mut insert = connection.prepare_cached(&format!(
        "INSERT INTO request_digests (rowid, hour, is_thinned, {BLOCK_COLUMNS})
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    ))?;
    insert.execute(params![
        row_id,
        block.times.first_hour(),
        is_thinned,
        log_id,
        block.times.first,
        block.times.last,
        block.request_count,
        block.max_text_hash,
        block.encode_digests(),
    ])?;
    Ok(())
}
