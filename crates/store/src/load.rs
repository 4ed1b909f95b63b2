//! Loads the stored days and merges them into the aggregates for a report.

use crawltally_aggregate::{Aggregates, ClientStatsKey, HostId};
use crawltally_bots::{AddressClaim, AddressInference, VerificationCache, Verifier};
use crawltally_model::Day;
use crawltally_pipeline::Filter;
use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;
use rayon::prelude::*;

use crate::address_evidence::load_inference;
use crate::codec::{DayAggregates, DetachedPart, ParsedRecord};
use crate::day_rows::CompressedRecord;
use crate::error::{Error, Result};
use crate::sql::query_column;
use crate::store::Store;

/// One thread merges days together until they have this many compressed bytes. They take about
/// seven times as much when decoded.
const BATCH_BYTES: usize = 1 << 20;

/// The records of all sources for one day.
type DayRecords = Vec<CompressedRecord>;

impl Store {
    /// Returns the aggregates that a scan of the original logs would give, with pending requests
    /// verified again by `verifier`. `filter` may select by day, host, bot, purpose and verdict.
    pub fn load_aggregates(&mut self, verifier: &Verifier, filter: &Filter) -> Result<Aggregates> {
        let (inference, batches) = self.read_batches(filter, None)?;
        let loader = DayLoader {
            verifier,
            inference: &inference,
            filter,
        };
        let totals = batches.try_fold(Aggregates::default, |mut total, batch| -> Result<_> {
            loader.merge_batch(&mut total, batch?)?;
            Ok(total)
        });
        let total = totals.try_reduce_with(|mut total, other| {
            total.merge(other);
            Ok(total)
        });
        total.unwrap_or_else(|| Ok(Aggregates::default()))
    }

    /// Returns the address claims that match `filter` and that a DNS lookup could decide.
    /// `day_range` limits them further to a first and a last day, inclusive.
    pub fn load_dns_claims(
        &mut self,
        verifier: &Verifier,
        filter: &Filter,
        day_range: Option<(Day, Day)>,
    ) -> Result<Vec<AddressClaim>> {
        // The lookups can change the verdicts, so the verdict filter does not apply yet.
        let filter_without_verdicts = Filter {
            verdicts: Vec::new(),
            ..filter.clone()
        };
        let (inference, batches) = self.read_batches(filter, day_range)?;
        let loader = DayLoader {
            verifier,
            inference: &inference,
            filter: &filter_without_verdicts,
        };
        let claims_by_batch = batches.map(|batch| {
            let mut claims = Vec::new();
            for records in batch? {
                let days = records
                    .iter()
                    .map(|record| record.decode(verifier.catalogue()));
                let aggregates = loader.finish_day(DayAggregates::merge_all(days)?)?;
                let day_claims = aggregates.collect_address_claims().into_iter();
                claims.extend(day_claims.filter(|claim| verifier.needs_dns(claim)));
            }
            Ok(claims)
        });
        Ok(claims_by_batch.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Returns the conclusions about the days in the period of `filter` and in `day_range`, and
    /// batches of those days' records.
    fn read_batches(
        &mut self,
        filter: &Filter,
        day_range: Option<(Day, Day)>,
    ) -> Result<(
        AddressInference,
        impl ParallelIterator<Item = Result<Vec<DayRecords>>>,
    )> {
        let timezone = self.timezone()?.unwrap_or(TimeZone::UTC);
        let (start_day, end_day) = get_day_bounds(filter, &timezone)?;
        let mut days = Vec::new();
        let query = "SELECT DISTINCT day FROM tallies ORDER BY day";
        for date in query_column::<String>(&self.connection, query, [])? {
            let day = date.parse::<Day>().map_err(Error::corrupt)?;
            if (start_day..end_day).contains(&day)
                && day_range.is_none_or(|(first, last)| (first..=last).contains(&day))
            {
                days.push(day);
            }
        }

        let inference = match days.first().zip(days.last()) {
            Some((&first, &last)) => load_inference(&self.connection, (first, last))?,
            None => AddressInference::default(),
        };

        // The closure captures `&mut Connection` because that is `Send`, unlike `&Connection`.
        let connection = &mut self.connection;
        let mut days = days.into_iter();
        let mut read_batch = move || -> Result<Option<Vec<DayRecords>>> {
            let connection = &mut *connection;
            let mut statement = connection.prepare_cached(
                "SELECT crc, data, record_version FROM tallies WHERE day = ? AND crc IS NOT NULL",
            )?;
            let (mut batch, mut batch_bytes) = (Vec::new(), 0);
            while batch_bytes < BATCH_BYTES
                && let Some(day) = days.next()
            {
                let rows =
                    statement.query_and_then([day.to_string()], CompressedRecord::from_row)?;
                let records = rows.collect::<Result<DayRecords>>()?;
                batch_bytes += records.iter().map(CompressedRecord::size).sum::<usize>();
                batch.push(records);
            }
            Ok((!batch.is_empty()).then_some(batch))
        };
        let batches = std::iter::from_fn(move || read_batch().transpose());
        Ok((inference, batches.par_bridge()))
    }
}

/// Decodes days, verifies their pending requests again, and applies a filter.
struct DayLoader<'a> {
    verifier: &'a Verifier,
    inference: &'a AddressInference,
    filter: &'a Filter,
}

impl DayLoader<'_> {
    fn merge_batch(&self, total: &mut Aggregates, batch: Vec<DayRecords>) -> Result<()> {
        let decompress_day =
            |records: DayRecords| records.iter().map(CompressedRecord::decompress).collect();
        let days: Vec<Vec<_>> = batch
            .into_iter()
            .map(decompress_day)
            .collect::<Result<_>>()?;
        let mut parts = Vec::new();
        for records in &days {
            let (aggregates, day_parts) = self.decode_day(records)?;
            total.merge(aggregates);
            parts.extend(day_parts);
        }
        let host_ids = total
            .client_stats()
            .map(|(host, ..)| (total.host_name(host), host));
        let host_ids = HashMap::from_iter(host_ids);
        let parts = parts.into_iter().map(|detached| {
            let host = host_ids.get(&detached.host).copied();
            (
                (host.unwrap_or(HostId::POOLED), detached.client),
                detached.part,
            )
        });
        let parts = parts.collect();
        total.merge_client_parts(parts);
        Ok(())
    }

    /// `records` holds the version and the bytes of each. Most of a record is pending requests,
    /// addresses and top-k lists, which need hash tables only for a bot whose results change.
    fn decode_day<'a>(
        &self,
        records: &'a [(u32, Vec<u8>)],
    ) -> Result<(Aggregates, Vec<DetachedPart<'a>>)> {
        let mut cache = VerificationCache::new(self.verifier);
        let (mut parsed_records, mut revised_bots) = (Vec::new(), HashSet::default());
        for (version, bytes) in records {
            let record = ParsedRecord::parse(*version, bytes).map_err(Error::corrupt)?;
            let bots = record.find_revised_bots(&mut cache, self.inference);
            revised_bots.extend(bots.map_err(Error::corrupt)?);
            parsed_records.push(record);
        }
        let is_detached =
            |client| !matches!(client, ClientStatsKey::Bot(bot, _) if revised_bots.contains(&bot));
        let mut parts = Vec::new();
        let days = parsed_records.into_iter().map(|record| -> Result<_> {
            let decoded = record.decode(self.verifier.catalogue(), &is_detached);
            let (day, day_parts) = decoded.map_err(Error::corrupt)?;
            parts.extend(day_parts);
            Ok(day)
        });
        let mut aggregates = self.finish_day(DayAggregates::merge_all(days)?)?;
        aggregates.finalize_day();

        let retained_clients = aggregates.client_stats();
        let retained_clients =
            retained_clients.map(|(host, client, _)| (aggregates.host_name(host), client));
        let retained_clients = HashSet::from_iter(retained_clients);
        parts.retain(|part| {
            let host = part.host.filter(|_| aggregates.has_client_stats_by_host());
            retained_clients.contains(&(host, part.client))
        });
        Ok((aggregates, parts))
    }

    fn finish_day(&self, day: DayAggregates) -> Result<Aggregates> {
        let (mut aggregates, filter) = (day.aggregates, self.filter);
        if !filter.hosts.is_empty() && !aggregates.has_client_stats_by_host() {
            return Err(Error::UnsupportedFilter(
                "the store has too many hosts to keep details for each, so --host cannot be used",
            ));
        }
        if let Some(period) = day.host_periods.get_combined_period(&filter.hosts) {
            aggregates.narrow_period(period);
        }
        aggregates.reverify_pending(self.verifier, self.inference);
        aggregates.retain(filter, self.verifier.catalogue());
        Ok(aggregates)
    }
}

/// Returns the period of `filter` as a half-open range of days. Fails if a bound is not at the
/// start of a day.
fn get_day_bounds(filter: &Filter, timezone: &TimeZone) -> Result<(Day, Day)> {
    let to_day = |time: i64| match Day::from_local_time(time, timezone) {
        day if day != Day::from_local_time(time - 1, timezone) => Ok(day),
        _ => Err(Error::UnsupportedFilter(
            "a store counts whole days, so --since and --until cannot include a time of day",
        )),
    };
    Ok((
        filter.since.map_or(Ok(Day(i32::MIN)), to_day)?,
        filter.until.map_or(Ok(Day(i32::MAX)), to_day)?,
    ))
}
