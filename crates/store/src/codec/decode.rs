//! Decodes day records. The bytes are untrusted, so every index, count and time is validated.

use std::str::FromStr;

use crawltally_aggregate::{
    Aggregates, ClientKind, ClientPart, ClientStats, ClientStatsKey, DistinctUrls, GroupKey,
    HostId, MinuteCounts, PendingVerification, RobotsRule, RuleKey, TopKEntry, TopKKind, TopKPart,
};
use crawltally_bots::{AddressInference, BotId, Catalogue, VerificationCache};
use crawltally_model::{
    CacheStatus, ContentKind, Day, Reason, RequestTotals, RobotsStatus, TrainingPreference,
    Verdict, VerificationResult,
};
use crawltally_pipeline::Assistant;
use datasketches::hll::HllSketch;
use foldhash::HashSet;
use jiff::Timestamp;

use super::error::DecodeError;
use super::record_v1::{
    AggregatesRecord, ClientStatsRow, GroupRow, NameIndex, StoredClient, StoredRobotsStatus,
    get_cache_status_name, get_top_k_name, validate_hits,
};
use super::record_v2::PatternsRow;
use super::{record_v1, record_v2};

type Result<T> = std::result::Result<T, DecodeError>;

/// A client's addresses and top-k lists, which were left out of its day's aggregates.
pub(crate) struct DetachedPart<'a> {
    /// `None` for the pooled hosts.
    pub host: Option<&'a str>,
    pub client: ClientStatsKey,
    pub part: ClientPart<'a>,
}

/// The stored form of [`RequestTotals`] in some record version.
pub(super) trait VersionedTotals:
    Copy + TryInto<RequestTotals, Error = DecodeError>
{
}

impl VersionedTotals for record_v1::StoredTotals {}
impl VersionedTotals for record_v2::StoredTotals {}

/// See [`ParsedRecord::find_revised_bots`](super::ParsedRecord::find_revised_bots).
pub(super) fn find_revised_bots<T>(
    record: &AggregatesRecord<T>,
    cache: &mut VerificationCache,
    inference: &AddressInference,
) -> Result<HashSet<BotId>> {
    let mut decoder = RowDecoder::new(&record.names, cache.catalogue());
    let mut bots = HashSet::default();
    for row in record.groups.iter().filter(|row| !row.pending.is_empty()) {
        let day = decode_day(row.day)?;
        if let ClientKind::Bot(bot, old) = decoder.decode_client(row.client)?
            && !bots.contains(&bot)
            && row.pending.iter().any(|pending| {
                let utc_day = day + i32::from(pending.utc_day_offset);
                inference.reverify(cache, bot, pending.address.into(), utc_day, old) != old
            })
        {
            bots.insert(bot);
        }
    }
    Ok(bots)
}

/// Bots are looked up by name or former name, so `catalogue` may differ from the encoder's.
/// `patterns` is empty for a record that predates them. For `is_detached`, see
/// [`ParsedRecord::decode`](super::ParsedRecord::decode).
pub(super) fn decode_aggregates<'a, T: VersionedTotals>(
    record: AggregatesRecord<'a, T>,
    patterns: &[PatternsRow],
    catalogue: &Catalogue,
    is_detached: &dyn Fn(ClientStatsKey) -> bool,
) -> Result<(Aggregates, Vec<DetachedPart<'a>>)> {
    let mut aggregates = Aggregates::default();
    let mut decoder = RowDecoder::new(&record.names, catalogue);
    decoder.intern_hosts_and_rules(&record, &mut aggregates);

    aggregates.period = record.period.map(validate_period).transpose()?;
    let mut pending_entries = Vec::new();
    for row in &record.groups {
        let (day, group) = (decode_day(row.day)?, decoder.decode_group_key(row)?);
        aggregates.groups.add(day, group, row.totals.try_into()?);
        if ClientStatsKey::from_client_kind(group.client).is_some_and(is_detached) {
            continue;
        }
        for pending_row in &row.pending {
            let pending = PendingVerification {
                day,
                group,
                address: pending_row.address.into(),
                utc_day: day + i32::from(pending_row.utc_day_offset),
            };
            pending_entries.push((pending, pending_row.totals.try_into()?));
        }
    }
    aggregates.pending.totals.reserve(pending_entries.len());
    for (pending, totals) in pending_entries {
        aggregates.pending.add(pending, totals);
    }
    aggregates.pending.dropped_hits = validate_hits(record.dropped_pending_hits)?;
    for &(day, host_index, size, hits) in &record.robots_sizes {
        let key = (decode_day(day)?, decoder.get_host(host_index)?, size);
        aggregates.robots_sizes.insert(key, validate_hits(hits)?);
    }
    aggregates.client_stats.is_by_host = record.has_client_stats_by_host;
    let (mut client_stats, mut detached_parts) = (Vec::new(), Vec::new());
    for (index, row) in record.client_stats.into_iter().enumerate() {
        let Some(client) = ClientStatsKey::from_client_kind(decoder.decode_client(row.client)?)
        else {
            continue;
        };
        let (host_id, host_index) = (decoder.get_host(row.host_index)?, row.host_index);
        let (mut stats, part) = decoder.decode_client_stats(row, patterns.get(index))?;
        if is_detached(client) {
            let host = (host_index.checked_sub(1)).map(|index| record.hosts[usize::from(index)]);
            detached_parts.push(DetachedPart { host, client, part });
        } else {
            stats.merge_parts([&part].into_iter());
        }
        client_stats.push((host_id, client, stats));
    }
    aggregates.client_stats.merge_all(client_stats);
    Ok((aggregates, detached_parts))
}

/// Maps the indexes in one record's rows to this release's ids and enum values.
struct RowDecoder<'a> {
    catalogue: &'a Catalogue,
    hosts: Vec<HostId>,
    rules: Vec<RuleKey>,
    bots: NameCache<'a, BotId>,
    verdicts: NameCache<'a, Verdict>,
    reasons: NameCache<'a, Reason>,
    content_kinds: NameCache<'a, ContentKind>,
    cache_statuses: NameCache<'a, CacheStatus>,
    top_k_kinds: NameCache<'a, TopKKind>,
    assistants: NameCache<'a, Option<Assistant>>,
}

impl<'a> RowDecoder<'a> {
    fn new(names: &'a [String], catalogue: &'a Catalogue) -> Self {
        Self {
            catalogue,
            hosts: vec![HostId::POOLED],
            rules: vec![RuleKey(0)],
            bots: NameCache::new(names),
            verdicts: NameCache::new(names),
            reasons: NameCache::new(names),
            content_kinds: NameCache::new(names),
            cache_statuses: NameCache::new(names),
            top_k_kinds: NameCache::new(names),
            assistants: NameCache::new(names),
        }
    }

    fn intern_hosts_and_rules<T>(&mut self, record: &AggregatesRecord<T>, target: &mut Aggregates) {
        let hosts = record.hosts.iter();
        self.hosts
            .extend(hosts.map(|&host| HostId(target.hosts.intern(host))));
        let rules = record.rules.iter().map(|&(line, text)| RobotsRule {
            line,
            text: text.into(),
        });
        self.rules
            .extend(rules.map(|rule| RuleKey(target.rules.intern(&rule))));
    }

    fn get_host(&self, index: u16) -> Result<HostId> {
        let host = self.hosts.get(usize::from(index)).copied();
        host.ok_or(DecodeError::InvalidValue("host index"))
    }

    fn get_rule(&self, index: u16) -> Result<RuleKey> {
        let rule = self.rules.get(usize::from(index)).copied();
        rule.ok_or(DecodeError::InvalidValue("rule index"))
    }

    fn decode_client(&mut self, client: StoredClient) -> Result<ClientKind> {
        Ok(match client {
            StoredClient::Bot {
                name,
                verdict,
                reason,
            } => {
                let verification = VerificationResult {
                    verdict: self.verdicts.resolve(verdict, parse_variant)?,
                    reason: reason
                        .map(|reason| self.reasons.resolve(reason, parse_variant))
                        .transpose()?,
                };
                let bot = self.bots.resolve(name, |name| self.catalogue.find(name))?;
                ClientKind::Bot(bot, verification)
            }
            // Referrals from a site that is no longer listed as an assistant count as browsers.
            StoredClient::Referred(source) => self
                .assistants
                .resolve(source, |source| Some(Assistant::from_name(source)))?
                .map_or(ClientKind::Browser, ClientKind::Referred),
            StoredClient::Browser => ClientKind::Browser,
            StoredClient::Automated => ClientKind::Automated,
            StoredClient::EmptyUserAgent => ClientKind::EmptyUserAgent,
            StoredClient::UserAgentNotLogged => ClientKind::UserAgentNotLogged,
        })
    }

    fn decode_group_key<T>(&mut self, row: &GroupRow<T>) -> Result<GroupKey> {
        Ok(GroupKey {
            host: self.get_host(row.host_index)?,
            client: self.decode_client(row.client)?,
            status: row.status,
            content_kind: self
                .content_kinds
                .resolve(row.content_kind, parse_variant)?,
            robots_status: match row.robots_status {
                StoredRobotsStatus::NoRules => RobotsStatus::NoRules,
                StoredRobotsStatus::Allowed => {
                    RobotsStatus::Allowed(TrainingPreference::Unrecorded)
                }
                StoredRobotsStatus::AllowedByOverride => {
                    RobotsStatus::AllowedByOverride(TrainingPreference::Unrecorded)
                }
                StoredRobotsStatus::AllowedWithPreference {
                    is_override,
                    is_opt_out,
                } => {
                    let preference = match is_opt_out {
                        true => TrainingPreference::OptOut,
                        false => TrainingPreference::NoOptOut,
                    };
                    match is_override {
                        true => RobotsStatus::AllowedByOverride(preference),
                        false => RobotsStatus::Allowed(preference),
                    }
                }
                StoredRobotsStatus::DisallowedExempt(index) => {
                    RobotsStatus::DisallowedExempt(self.get_rule(index)?)
                }
                StoredRobotsStatus::Disallowed(index) => {
                    RobotsStatus::Disallowed(self.get_rule(index)?)
                }
            },
            cache_status: self.cache_statuses.resolve(row.cache_status, |name| {
                [CacheStatus::Unknown, CacheStatus::Hit, CacheStatus::Miss]
                    .into_iter()
                    .find(|&status| get_cache_status_name(status) == name)
            })?,
            is_challenged: row.is_challenged,
        })
    }

    /// The returned stats do not include the returned part.
    fn decode_client_stats<'b, T: VersionedTotals>(
        &mut self,
        row: ClientStatsRow<'b, T>,
        patterns: Option<&PatternsRow>,
    ) -> Result<(Box<ClientStats>, ClientPart<'b>)> {
        let mut stats = Box::new(ClientStats {
            has_mixed_verdicts: row.has_mixed_verdicts,
            ..ClientStats::default()
        });
        // Stats that hold only the addresses of re-verified requests have the default period, which
        // is empty and would fail validation.
        if row.period != (stats.first_seen, stats.last_seen) {
            (stats.first_seen, stats.last_seen) = validate_period(row.period)?;
        }

        let sketch = row.address_sketch.as_deref().map(HllSketch::deserialize);
        let sketch = sketch
            .transpose()
            .map_err(|_| DecodeError::InvalidValue("address sketch"))?;
        stats.addresses.sketch = sketch.map(Box::new);
        let (mut address_keys, mut previous_key) = (row.address_key_deltas, 0_u64);
        for key in &mut address_keys {
            *key = key.wrapping_add(previous_key);
            previous_key = *key;
        }
        stats.addresses.removed_count = row.removed_address_count;

        let mut minute = 0_u32;
        let hits_by_minute = row.minute_deltas.iter().map(|&(delta, hits)| {
            minute = minute.wrapping_add(delta);
            (minute, hits)
        });
        stats.minutes = MinuteCounts::from_parts(hits_by_minute, row.is_minute_count_estimated);

        let mut stored_urls = patterns.iter().flat_map(|row| &row.distinct_urls);
        let mut lists = Vec::with_capacity(row.top_k.len());
        for top_k in row.top_k {
            let kind = self.top_k_kinds.resolve(top_k.kind, |name| {
                let mut kinds = TopKKind::ALL.into_iter();
                kinds.find(|&kind| get_top_k_name(kind) == name)
            })?;
            let mut urls = Vec::new();
            if TopKKind::WITH_URLS.contains(&kind) {
                for bytes in stored_urls.by_ref().take(top_k.entries.len()) {
                    let sketch = DistinctUrls::from_bytes(bytes);
                    urls.push(sketch.ok_or(DecodeError::InvalidValue("URL sketch"))?);
                }
            }
            let entries = top_k.entries.into_iter().map(|entry| {
                Ok(TopKEntry {
                    key: entry.key,
                    totals: entry.totals.try_into()?,
                    max_error: validate_hits(entry.max_error)?,
                })
            });
            let list = TopKPart {
                entries: entries.collect::<Result<_>>()?,
                urls,
                evicted_totals: top_k.evicted_totals.try_into()?,
                max_error: validate_hits(top_k.max_error)?,
            };
            if kind == TopKKind::Sections && patterns.is_none() {
                let hits = list.entries.iter().map(|entry| entry.totals.hits);
                stats.hits_without_patterns =
                    hits.fold(list.evicted_totals.hits, u64::saturating_add);
            }
            lists.push((kind, list));
        }
        if let Some(row) = patterns {
            stats.hits_without_patterns = validate_hits(row.hits_without_patterns)?;
        }
        let part = ClientPart {
            address_keys,
            top_k: lists,
        };
        Ok((stats, part))
    }
}

/// Caches the value that each of a record's names resolves to.
struct NameCache<'a, T> {
    names: &'a [String],
    values: Vec<Option<T>>,
}

impl<'a, T: Copy> NameCache<'a, T> {
    fn new(names: &'a [String]) -> Self {
        Self {
            names,
            values: vec![None; names.len()],
        }
    }

    fn resolve(&mut self, index: NameIndex, look_up: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        let value = self
            .values
            .get_mut(index as usize)
            .ok_or(DecodeError::InvalidValue("name index"))?;
        let name = &self.names[index as usize];
        *value = value.or_else(|| look_up(name));
        value.ok_or_else(|| DecodeError::UnknownName(name.clone()))
    }
}

fn parse_variant<T: FromStr>(name: &str) -> Option<T> {
    name.parse().ok()
}

fn decode_day(days_since_epoch: i32) -> Result<Day> {
    let start_time = i64::from(days_since_epoch) * 86_400;
    validate_period((start_time, start_time)).map(|_| Day(days_since_epoch))
}

fn validate_period((first, last): (i64, i64)) -> Result<(i64, i64)> {
    let is_valid_time = |time| Timestamp::from_second(time).is_ok();
    (first <= last && is_valid_time(first) && is_valid_time(last))
        .then_some((first, last))
        .ok_or(DecodeError::InvalidValue("timestamp"))
}
