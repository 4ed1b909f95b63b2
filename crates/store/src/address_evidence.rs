//! The `address_evidence` table: what each UTC day's requests show about their addresses.
//!
//! Merging evidence is idempotent, so one row serves all sources, and a merge of stores that share
//! logs needs no plan.

use std::collections::BTreeMap;

use crawltally_bots::{AddressEvidence, AddressInference, DayEvidence, EVIDENCE_RADIUS_DAYS};
use crawltally_model::Day;
use rayon::prelude::*;
use rusqlite::{Connection, params};

use crate::day_rows::{compress, decompress, verify_checksum};
use crate::error::{Error, Result};
use crate::sql::query_column;

/// Evidence is loaded for this many days at a time, to keep memory use independent of their number.
const DAYS_PER_LOAD: usize = 32;

/// The rows of the days `first..=last`. The evidence of a pruned day is `None`.
fn load_rows(
    connection: &Connection,
    first: Day,
    last: Day,
) -> Result<BTreeMap<Day, Option<DayEvidence>>> {
    let query = "SELECT utc_day, crc, data FROM address_evidence WHERE utc_day BETWEEN ? AND ?";
    let mut statement = connection.prepare_cached(query)?;
    let rows = statement.query_map([first.0, last.0], |row| row.try_into())?;
    let rows: Vec<(i32, Option<u32>, Option<Vec<u8>>)> = rows.collect::<rusqlite::Result<_>>()?;
    let rows = rows.into_par_iter().map(|(day, crc, data)| {
        let evidence = crc.zip(data).map(|(crc, data)| {
            verify_checksum(crc, &data)?;
            postcard::from_bytes(&decompress(&data)?).map_err(Error::corrupt)
        });
        Ok((Day(day), evidence.transpose()?))
    });
    rows.collect()
}

fn list_days(connection: &Connection, first: Day, last: Day) -> Result<Vec<Day>> {
    let query = "SELECT utc_day FROM address_evidence WHERE utc_day BETWEEN ? AND ? ORDER BY 1";
    Ok(query_column(connection, query, [first.0, last.0])?
        .into_iter()
        .map(Day)
        .collect())
}

/// Adds `evidence` to the row of `day`, unless that has been pruned.
pub(crate) fn add_day(connection: &Connection, day: Day, evidence: &DayEvidence) -> Result<()> {
    // `AddressEvidence` limits the size of the union.
    let mut merged = AddressEvidence::default();
    merged.update_day(day, |merged| merged.merge(evidence));
    match load_rows(connection, day, day)?.remove(&day) {
        Some(None) => return Ok(()),
        Some(Some(stored)) => merged.update_day(day, |merged| merged.merge(&stored)),
        None => {}
    }
    let data =
        compress(&postcard::to_vec(&merged.days()[&day]).expect("evidence is serializable"))?;
    let mut replace =
        connection.prepare_cached("REPLACE INTO address_evidence VALUES (?, ?, ?)")?;
    replace.execute(params![day.0, crc32fast::hash(&data), data])?;
    Ok(())
}

/// Replaces the conclusions in `inference` about the UTC days that overlap the local days
/// `first..=last`. It skips a day next to a pruned one, whose stored verdicts rest on more evidence.
/// Returns whether it skipped any.
pub(crate) fn update_inference(
    connection: &Connection,
    inference: &mut AddressInference,
    (first, last): (Day, Day),
) -> Result<bool> {
    let mut has_skipped_days = false;
    for days in list_days(connection, first - 1, last + 1)?.chunks(DAYS_PER_LOAD) {
        let rows = load_rows(
            connection,
            days[0] - EVIDENCE_RADIUS_DAYS,
            days[days.len() - 1] + EVIDENCE_RADIUS_DAYS,
        )?;
        let is_complete = |&day: &Day| {
            let mut window = rows.range(day - EVIDENCE_RADIUS_DAYS..=day + EVIDENCE_RADIUS_DAYS);
            window.all(|(_, evidence)| evidence.is_some())
        };
        let complete_days = Vec::from_iter(days.iter().copied().filter(is_complete));
        has_skipped_days |= complete_days.len() < days.len();
        let evidence = rows
            .into_iter()
            .filter_map(|(day, evidence)| Some((day, evidence?)));
        inference.update_days(&evidence.collect(), &complete_days);
    }
    Ok(has_skipped_days)
}

/// The conclusions that apply to the local days `first..=last`.
pub(crate) fn load_inference(
    connection: &Connection,
    days: (Day, Day),
) -> Result<AddressInference> {
    let mut inference = AddressInference::default();
    update_inference(connection, &mut inference, days)?;
    Ok(inference)
}

/// Adds all evidence of `incoming` to `target`. Pruning is local to each store, so a day that
/// `incoming` has pruned is marked only if `target` has no evidence for it.
pub(crate) fn merge_stores(target: &Connection, incoming: &Connection) -> Result<()> {
    for day in list_days(incoming, Day(i32::MIN), Day(i32::MAX))? {
        match load_rows(incoming, day, day)?.remove(&day).flatten() {
            Some(evidence) => add_day(target, day, &evidence)?,
            None => {
                _ = target.execute(
                    "INSERT OR IGNORE INTO address_evidence (utc_day) VALUES (?)",
                    [day.0],
                )?
            }
        }
    }
    Ok(())
}

/// Deletes the evidence of the UTC days `first..=last`. A future day, whose evidence came from a
/// wrong clock, is not marked as pruned: that would discard its real evidence when it arrives.
pub(crate) fn prune(connection: &Connection, (first, last): (Day, Day)) -> Result<()> {
    connection.execute(
        "UPDATE address_evidence SET crc = NULL, data = NULL WHERE utc_day BETWEEN ? AND ?",
        [first.0, last.0],
    )?;
    connection.execute(
        "DELETE FROM address_evidence WHERE utc_day BETWEEN ? AND ?",
        [first.max(Day::today() + 1).0, last.0],
    )?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use crawltally_bots::{
        BrowserActivity, BrowserSample, Claimant, OperatorSet, TimeSpan, rank_browser_request,
    };

    use super::*;

    /// If this fails, existing stores cannot be read: add a migration, and keep these bytes.
    #[test]
    fn encoding_of_store_version_3_is_unchanged() {
        let mut evidence = DayEvidence::default();
        evidence.add_verified_times(TimeSpan { first: 1, last: 2 });
        let mut operators = OperatorSet::from_name("OpenAI");
        operators.extend(OperatorSet::from_name("Anthropic"));
        let claimant = Claimant {
            operators,
            has_probe: true,
            forwards_verified_address: false,
            times: TimeSpan { first: 3, last: 4 },
            input: (0, 0),
        };
        evidence.add_claimant([203, 0, 113, 9].into(), claimant);
        for (time, network, activity) in [
            (1_796_428_800, "198.51.100.0", BrowserActivity::Other),
            (1_796_428_801, "198.51.100.0", BrowserActivity::ReceivedPage),
            (1_796_428_802, "2001:db8::", BrowserActivity::ReceivedAsset),
        ] {
            evidence.add_browsers([BrowserSample {
                rank: rank_browser_request(time, 100),
                network: network.parse().unwrap(),
                user_agent_hash: 5,
                activity,
                has_zeroed_host: false,
                is_forwarded: true,
                input: (0, 0),
            }]);
        }
        let bytes = postcard::to_vec(&evidence).unwrap();
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        let expected_hex = concat!(
            // The verified times, the claimants, then the browser samples.
            "010204",
            "0100cb007109d6e5018bea01ffff0301000608",
            "03b887e4bf0100c633640005000001",
            "a2ced5a10d00c633640005010001",
            "f8e8b4e20d0120010db800000000000000000000000005020001",
        );
        assert_eq!(hex, expected_hex);
        assert_eq!(
            postcard::from_bytes::<DayEvidence>(&bytes).unwrap(),
            evidence
        );
    }
}
