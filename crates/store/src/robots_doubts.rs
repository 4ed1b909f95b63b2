//! The `hostless_logs` and `robots_doubts` tables, with which a store doubts the same robots.txt
//! rules as a report on all of its logs.

use crawltally_bots::Catalogue;
use crawltally_pipeline::{Filter, HostlessLog, HostlessRequests, find_concurrent_periods};
use crawltally_robots::{ConcurrentLogPeriod, RobotsDoubts, RobotsEvidence};
use foldhash::HashMap;
use jiff::tz::TimeZone;
use rayon::prelude::*;
use rusqlite::{Connection, params};

use crate::codec::decode_counts;
use crate::day_rows::CompressedRecord;
use crate::error::{Error, Result};
use crate::sql::{get_setting, set_setting};
use crate::store::Store;

/// The setting that identifies the counts from which `robots_doubts` was derived.
const DOUBTS_BASIS_KEY: &str = "robots_doubts_basis";

impl Store {
    /// Returns the periods, within the time range of `filter`, that several logs without a host
    /// field cover.
    pub fn load_concurrent_logs(&self, filter: &Filter) -> Result<Vec<ConcurrentLogPeriod>> {
        let mut logs = load_hostless_logs(&self.connection)?;
        logs.retain_mut(|HostlessLog { requests, .. }| {
            requests.first_time = requests.first_time.max(filter.since.unwrap_or(i64::MIN));
            requests.last_time = requests.last_time.min(filter.until.unwrap_or(i64::MAX) - 1);
            !requests.is_empty()
        });
        let timezone = self.timezone()?.unwrap_or(TimeZone::UTC);
        Ok(find_concurrent_periods(logs.iter().collect(), &timezone))
    }

    /// Rebuilds `robots_doubts` if the counts have changed, so that `counts.violations` equals a
    /// report on the whole store. `catalogue` must come from [`Self::extend_catalogue`].
    pub fn update_robots_doubts(&self, catalogue: &Catalogue) -> Result<()> {
        let transaction = rusqlite::Transaction::new_unchecked(
            &self.connection,
            rusqlite::TransactionBehavior::Immediate,
        )?;
        let query = "SELECT count(*) || ':' || total(hits) FROM tallies WHERE crc IS NOT NULL";
        let basis: String = transaction.query_row(query, [], |row| row.get(0))?;
        let history = self.load_robots_history()?;
        if history.is_empty()
            || get_setting(&transaction, DOUBTS_BASIS_KEY)?.as_ref() == Some(&basis)
        {
            return Ok(());
        }
        let mut evidence = load_day_evidence(&transaction, catalogue)?;
        evidence.concurrent_logs = self.load_concurrent_logs(&Filter::default())?;
        save_doubts(
            &transaction,
            &RobotsDoubts::new(&evidence, &history),
            catalogue,
        )?;
        set_setting(&transaction, DOUBTS_BASIS_KEY, &basis)?;
        Ok(transaction.commit()?)
    }
}

/// Adds `log` to what is stored for the row `log_id` of `logs`.
pub(crate) fn save_hostless_log(
    connection: &Connection,
    log_id: i64,
    log: &HostlessLog,
) -> Result<()> {
    let mut upsert = connection.prepare_cached(
        "INSERT INTO hostless_logs VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
             first_time = min(first_time, excluded.first_time),
             last_time = max(last_time, excluded.last_time),
             has_given_file = has_given_file OR excluded.has_given_file",
    )?;
    let HostlessRequests {
        first_time,
        last_time,
        has_given_file,
    } = log.requests;
    upsert.execute(params![
        log_id,
        log.host,
        first_time,
        last_time,
        has_given_file
    ])?;
    Ok(())
}

/// Joins the segments of a log that several sources have counted.
fn load_hostless_logs(connection: &Connection) -> Result<Vec<HostlessLog>> {
    let mut statement = connection.prepare(
        "SELECT host, first_time, last_time, has_given_file, opening, start
         FROM hostless_logs JOIN logs ON log = id ORDER BY start",
    )?;
    let mut logs = Vec::<HostlessLog>::new();
    let mut indexes_by_prefix_hash = HashMap::<(i64, String), usize>::default();
    for row in statement.query_map([], |row| row.try_into())? {
        let (host, first_time, last_time, has_given_file, prefix_hash, start): (
            String,
            _,
            _,
            _,
            _,
            u64,
        ) = row?;
        let requests = HostlessRequests {
            first_time,
            last_time,
            has_given_file,
        };
        let index = *indexes_by_prefix_hash
            .entry((prefix_hash, host.clone()))
            .or_insert(logs.len());
        match logs.get_mut(index).filter(|_| start > 0) {
            Some(log) => log.requests.merge(requests),
            None => logs.push(HostlessLog { host, requests }),
        }
    }
    Ok(logs)
}

/// Returns the evidence in all day records.
fn load_day_evidence(connection: &Connection, catalogue: &Catalogue) -> Result<RobotsEvidence> {
    let query = "SELECT crc, data, record_version FROM tallies WHERE crc IS NOT NULL";
    let mut statement = connection.prepare(query)?;
    let mut records = statement.query_and_then([], CompressedRecord::from_row)?;
    let mut evidence = RobotsEvidence::default();
    loop {
        let group = records.by_ref().take(4 * rayon::current_num_threads());
        let group = group.collect::<Result<Vec<_>>>()?;
        if group.is_empty() {
            return Ok(evidence);
        }
        let days = group.par_iter().map(|record| {
            let (version, bytes) = record.decompress()?;
            let counts = decode_counts(version, &bytes, catalogue).map_err(Error::corrupt)?;
            Ok(counts.collect_robots_evidence())
        });
        for day_evidence in days.collect::<Result<Vec<_>>>()? {
            evidence.merge(day_evidence);
        }
    }
}

/// Covers every disallowed request, because a new verdict can make it a violation.
fn save_doubts(
    connection: &Connection,
    doubts: &RobotsDoubts,
    catalogue: &Catalogue,
) -> Result<()> {
    connection.execute("DELETE FROM robots_doubts", [])?;
    let mut insert = connection.prepare("INSERT INTO robots_doubts VALUES (?, ?, ?)")?;
    let mut select = connection.prepare(
        "SELECT DISTINCT day, name, host FROM tallies JOIN tally_counts ON tally = id
         WHERE client = 'bot' AND disallowed > 0",
    )?;
    for row in select.query_map([], |row| row.try_into())? {
        let (date, name, host): (String, String, Option<String>) = row?;
        let day = date.parse().map_err(Error::corrupt)?;
        let find_doubt = |bot| doubts.find_doubt(host.as_deref(), bot, day, catalogue);
        if catalogue.find(&name).and_then(find_doubt).is_some() {
            insert.execute(params![date, name, host])?;
        }
    }
    Ok(())
}
