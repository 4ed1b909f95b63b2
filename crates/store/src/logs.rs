//! The `logs` and `rejected_lines` tables: which bytes of each log have been counted, with its line
//! counts, error and samples of rejected lines.

use crawltally_pipeline::{
    InputError, InputErrorKind, InputSummary, LineCounts, LogFingerprint, Overlap, RejectedLine,
    ScanSummary, UndecidedOverlap,
};
use foldhash::HashSet;
use ipnet::IpNet;
use rusqlite::{Connection, Row, Statement, params};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::robots_doubts::save_hostless_log;
use crate::sql::IS_FAILED_LOG;
use crate::store::Store;

/// The byte range of a log that one source has counted: `start..fingerprint.size`.
#[derive(Clone)]
pub(crate) struct LogSegment {
    pub id: i64,
    pub source_id: i64,
    pub path: String,
    pub start: u64,
    pub parsed_lines: u64,
    pub fingerprint: LogFingerprint,
}

/// The properties of a log that limit what a report can conclude from it. Stored as JSON in
/// `logs.remarks`. The keys are fixed: a renamed one would silently load as its default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct LogRemarks {
    #[serde(rename = "missing", skip_serializing_if = "Vec::is_empty")]
    missing_fields: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    caveats: Vec<String>,
    #[serde(
        rename = "masked_addresses",
        skip_serializing_if = "std::ops::Not::not"
    )]
    is_anonymised: bool,
    #[serde(rename = "evident_proxies", skip_serializing_if = "Vec::is_empty")]
    inferred_proxies: Vec<IpNet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    undecided_overlap: Option<UndecidedOverlap>,
}

impl LogRemarks {
    fn parse(json: Option<String>) -> Result<Self> {
        let remarks = json.map(|json| serde_json::from_str(&json)).transpose();
        Ok(remarks.map_err(Error::corrupt)?.unwrap_or_default())
    }
}

impl LogSegment {
    /// The columns that [`Self::from_row`] expects.
    const COLUMNS: &str =
        "id, source, path, start, parsed, opening, marks, size, crc, tail, resume_at, newlines";

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let checksums = row.get_ref(6)?.as_blob()?.as_chunks().0;
        let fingerprint = LogFingerprint {
            prefix_hash: row.get::<_, i64>(5)?.cast_unsigned(),
            prefix_checksums: checksums.iter().copied().map(u16::from_le_bytes).collect(),
            size: row.get(7)?,
            crc: row.get(8)?,
            tail_crc: row.get(9)?,
            offset: row.get(10)?,
            newline_count: row.get(11)?,
        };
        let (id, source_id, path, start, parsed_lines) = row.try_into()?;
        Ok(Self {
            id,
            source_id,
            path,
            start,
            parsed_lines,
            fingerprint,
        })
    }

    pub fn find_by_source(connection: &Connection, source_id: i64) -> Result<Vec<Self>> {
        Self::find_by_column(connection, "source", source_id)
    }

    pub fn find_by_prefix_hash(connection: &Connection, prefix_hash: u64) -> Result<Vec<Self>> {
        Self::find_by_column(connection, "opening", prefix_hash.cast_signed())
    }

    fn find_by_column(connection: &Connection, column: &str, value: i64) -> Result<Vec<Self>> {
        let mut statement = connection.prepare_cached(&format!(
            "SELECT {} FROM logs WHERE {column} = ? AND NOT {IS_FAILED_LOG}",
            Self::COLUMNS
        ))?;
        Ok(statement
            .query_map([value], Self::from_row)?
            .collect::<rusqlite::Result<_>>()?)
    }
}

/// Whether any counted log has this prefix hash.
pub(crate) fn is_prefix_hash_counted(connection: &Connection, prefix_hash: u64) -> Result<bool> {
    Ok(!LogSegment::find_by_prefix_hash(connection, prefix_hash)?.is_empty())
}

/// Returns the path and error kind of each log that has counts in spite of an error.
pub(crate) fn load_counted_log_errors(
    connection: &Connection,
) -> Result<HashSet<(String, InputErrorKind)>> {
    let query = "SELECT path, error_code, error FROM logs WHERE error IS NOT NULL AND size > 0";
    let read_row = |row: &Row| {
        let (path, error_code, message) = row.try_into()?;
        Ok((path, parse_input_error(error_code, message)?.kind))
    };
    connection
        .prepare(query)?
        .query_and_then([], read_row)?
        .collect()
}

/// Converts the columns `error_code` and `error` of a row whose `error` is not null.
pub(crate) fn parse_input_error(error_code: Option<String>, message: String) -> Result<InputError> {
    let code = error_code.unwrap_or_default();
    let kind = code
        .parse()
        .map_err(|_| Error::corrupt(format!("unknown error code {code:?}")))?;
    Ok(InputError { kind, message })
}

/// Writes the logs that a scan has read to one source.
pub(crate) struct LogWriter<'a> {
    connection: &'a Connection,
    upsert: Statement<'a>,
    source_id: i64,
    /// The samples from all logs of the scan.
    rejected_samples: &'a [RejectedLine],
}

impl<'a> LogWriter<'a> {
    pub fn new(
        connection: &'a Connection,
        source_id: i64,
        rejected_samples: &'a [RejectedLine],
    ) -> Result<Self> {
        let upsert = connection.prepare(
            "INSERT INTO logs (
                 id, source, path, format, parsed, rejected, skipped, duplicates, error_code, error,
                 remarks, start, size, opening, marks, crc, tail, resume_at, newlines,
                 overlap_requests, overlap_path
             ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, '{}'), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT (id) DO UPDATE SET
                 parsed = parsed + excluded.parsed, rejected = rejected + excluded.rejected,
                 skipped = skipped + excluded.skipped, duplicates = duplicates + excluded.duplicates,
                 path = excluded.path, format = excluded.format, remarks = excluded.remarks,
                 error_code = excluded.error_code, error = excluded.error,
                 size = excluded.size, marks = excluded.marks, crc = excluded.crc,
                 tail = excluded.tail, resume_at = excluded.resume_at, newlines = excluded.newlines,
                 overlap_requests = overlap_requests + excluded.overlap_requests,
                 overlap_path = coalesce(excluded.overlap_path, overlap_path)",
        )?;
        Ok(Self {
            connection,
            upsert,
            source_id,
            rejected_samples,
        })
    }

    /// `continued_log_id` is the row of the segment that the scan resumed from, if any. That row is
    /// extended, unless it belongs to another source and the log has grown. Returns the id
    /// of the row that was written.
    pub fn write_log(
        &mut self,
        continued_log_id: Option<i64>,
        fingerprint: &LogFingerprint,
        summary: &InputSummary,
    ) -> Result<i64> {
        let previous_segment = match continued_log_id {
            Some(id) => LogSegment::find_by_column(self.connection, "id", id)?.pop(),
            None => None,
        };
        let (existing_id, start) = match previous_segment {
            Some(segment)
                if segment.source_id == self.source_id
                    || segment.fingerprint.size == fingerprint.size =>
            {
                (Some(segment.id), segment.start)
            }
            Some(segment) => (None, segment.fingerprint.size),
            None => (None, 0),
        };
        let mut undecided_overlap = summary.undecided_overlap.clone();
        if let Some(id) = existing_id {
            let mut select = self
                .connection
                .prepare_cached("SELECT remarks FROM logs WHERE id = ?")?;
            let stored = LogRemarks::parse(select.query_row([id], |row| row.get(0))?)?;
            if let Some(stored_overlap) = stored.undecided_overlap {
                stored_overlap.merge_into(&mut undecided_overlap);
            }
        }
        let missing_fields = summary.missing_fields.iter();
        let remarks = LogRemarks {
            missing_fields: missing_fields.map(|field| field.name().into()).collect(),
            caveats: summary.caveats.clone(),
            is_anonymised: summary.is_anonymised,
            inferred_proxies: summary.inferred_proxies.clone(),
            undecided_overlap,
        };
        let checksums = fingerprint.prefix_checksums.iter().copied();
        let checksums = Vec::from_iter(checksums.map(u16::to_le_bytes));
        self.upsert.execute(params![
            existing_id,
            self.source_id,
            summary.path,
            summary.format,
            summary.lines.parsed,
            summary.lines.rejected,
            summary.lines.skipped,
            summary.lines.duplicates,
            summary.error.as_ref().map(|error| error.kind.into_str()),
            summary.error.as_ref().map(|error| &error.message),
            serde_json::to_string(&remarks).expect("remarks are serializable"),
            start,
            fingerprint.size,
            fingerprint.prefix_hash.cast_signed(),
            checksums.as_flattened(),
            fingerprint.crc,
            fingerprint.tail_crc,
            fingerprint.offset,
            fingerprint.newline_count,
            (summary.overlap.as_ref()).map_or(0, |overlap| overlap.request_count),
            summary.overlap.as_ref().map(|overlap| &overlap.path),
        ])?;
        let log_id = existing_id.unwrap_or(self.connection.last_insert_rowid());
        if let Some(log) = &summary.hostless_log {
            save_hostless_log(self.connection, log_id, log)?;
        }
        let samples = self.rejected_samples.iter();
        for sample in samples.filter(|sample| sample.path == summary.path) {
            self.connection.execute(
                "INSERT INTO rejected_lines SELECT ?1, ?2, ?3, ?4
                 WHERE (SELECT count(*) FROM rejected_lines WHERE log = ?1) < ?5",
                params![
                    log_id,
                    sample.line,
                    sample.reason,
                    sample.text,
                    ScanSummary::MAX_REJECTED_SAMPLES
                ],
            )?;
        }
        Ok(log_id)
    }
}

impl Store {
    /// Returns the summary of every counted or failed log, in insertion order.
    pub fn load_scan_summary(&self) -> Result<ScanSummary> {
        let mut select_inputs = self.connection.prepare(
            "SELECT path, format, error_code, error, parsed, rejected, skipped, duplicates, remarks,
                 overlap_requests, overlap_path
             FROM logs ORDER BY id",
        )?;
        let mut select_samples = self.connection.prepare(
            "SELECT path, line, reason, text FROM rejected_lines JOIN logs ON log = id
             ORDER BY log, line LIMIT ?",
        )?;
        let samples = select_samples.query_map([ScanSummary::MAX_REJECTED_SAMPLES], |row| {
            let (path, line, reason, text) = row.try_into()?;
            Ok(RejectedLine {
                path,
                line,
                reason,
                text,
            })
        })?;
        let inputs = select_inputs.query_and_then([], read_input_summary)?;
        Ok(ScanSummary {
            inputs: inputs.collect::<Result<_>>()?,
            rejected_samples: samples.collect::<rusqlite::Result<_>>()?,
        })
    }
}

fn read_input_summary(row: &Row) -> Result<InputSummary> {
    let (path, format, error_code, message, parsed, rejected, skipped, duplicates, remarks) =
        row.try_into()?;
    let remarks = LogRemarks::parse(remarks)?;
    let (request_count, overlap_path): (_, Option<String>) = (row.get(9)?, row.get(10)?);
    let parse_field = |name: String| serde_json::from_value(name.into()).ok();
    Ok(InputSummary {
        path,
        format,
        lines: LineCounts {
            parsed,
            rejected,
            skipped,
            duplicates,
        },
        error: Option::map(message, |message| parse_input_error(error_code, message))
            .transpose()?,
        skip_reason: None,
        overlap: overlap_path.map(|path| Overlap {
            request_count,
            path,
        }),
        missing_fields: remarks
            .missing_fields
            .into_iter()
            .filter_map(parse_field)
            .collect(),
        caveats: remarks.caveats,
        is_anonymised: remarks.is_anonymised,
        inferred_proxies: remarks.inferred_proxies,
        undecided_overlap: remarks.undecided_overlap,
        hostless_log: None,
    })
}
