//! A day record of any version that has been deserialized, but not yet decoded into aggregates.

use crawltally_aggregate::ClientStatsKey;
use crawltally_bots::{AddressInference, BotId, Catalogue, VerificationCache};
use foldhash::HashSet;
use serde::Deserialize;

use super::day_aggregates::DayAggregates;
use super::decode::{DetachedPart, decode_aggregates, find_revised_bots};
use super::error::DecodeError;
use super::host_periods::HostPeriods;
use super::record_v1::AggregatesRecord;
use super::record_v2::PatternsRow;
use super::timeline::TimelineRecord;
use super::{record_v1, record_v2};

type Result<T> = std::result::Result<T, DecodeError>;

/// The layouts of the released versions.
pub(crate) enum ParsedRecord<'a> {
    V1((AggregatesRecord<'a, record_v1::StoredTotals>, HostPeriods)),
    V2(
        (
            AggregatesRecord<'a, record_v2::StoredTotals>,
            HostPeriods,
            Vec<PatternsRow<'a>>,
            TimelineRecord,
        ),
    ),
}

impl<'a> ParsedRecord<'a> {
    pub fn parse(version: u32, bytes: &'a [u8]) -> Result<Self> {
        match version {
            1 => deserialize(bytes).map(Self::V1),
            2 => deserialize(bytes).map(Self::V2),
            _ => Err(DecodeError::UnknownVersion(version)),
        }
    }

    /// Parses the start of a record, up to the statistics of its clients. They and the parts after
    /// them, which are most of its size, stay empty.
    pub fn parse_counts(version: u32, bytes: &'a [u8]) -> Result<Self> {
        let host_periods = HostPeriods::default();
        Ok(match version {
            1 => Self::V1((deserialize_counts(bytes)?, host_periods)),
            2 => {
                let record = deserialize_counts(bytes)?;
                Self::V2((record, host_periods, Vec::new(), TimelineRecord::default()))
            }
            _ => return Err(DecodeError::UnknownVersion(version)),
        })
    }

    /// Returns the bots with a pending request whose result differs when it is verified again.
    pub fn find_revised_bots(
        &self,
        cache: &mut VerificationCache,
        inference: &AddressInference,
    ) -> Result<HashSet<BotId>> {
        match self {
            Self::V1((record, _)) => find_revised_bots(record, cache, inference),
            Self::V2((record, ..)) => find_revised_bots(record, cache, inference),
        }
    }

    /// Decodes the clients for which `is_detached` is false in full. Of the others, it drops the
    /// pending requests, and returns the addresses and top-k lists separately.
    pub fn decode(
        self,
        catalogue: &Catalogue,
        is_detached: &dyn Fn(ClientStatsKey) -> bool,
    ) -> Result<(DayAggregates, Vec<DetachedPart<'a>>)> {
        let ((aggregates, parts), host_periods) = match self {
            Self::V1((record, host_periods)) => {
                let decoded = decode_aggregates(record, &[], catalogue, is_detached)?;
                (decoded, host_periods)
            }
            Self::V2((record, host_periods, patterns, timeline)) => {
                let mut decoded = decode_aggregates(record, &patterns, catalogue, is_detached)?;
                decoded.0.timeline = timeline.decode(catalogue)?;
                (decoded, host_periods)
            }
        };
        let day = DayAggregates {
            aggregates,
            host_periods,
        };
        Ok((day, parts))
    }
}

fn deserialize_counts<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<AggregatesRecord<'a, T>> {
    let (names, period, hosts, rules, groups, dropped_pending_hits, robots_sizes) =
        deserialize(bytes)?;
    Ok(AggregatesRecord {
        names,
        period,
        hosts,
        rules,
        groups,
        dropped_pending_hits,
        robots_sizes,
        has_client_stats_by_host: true,
        client_stats: Vec::new(),
    })
}

fn deserialize<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| DecodeError::Malformed(error.to_string()))
}
