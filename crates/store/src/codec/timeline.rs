//! The stored form of a day's [`Timeline`]. It is part of record version 2, so its layout must not
//! change.

use std::net::IpAddr;

use crawltally_aggregate::{
    HostTimeline, MinuteSeries, SampleMeasure, SampledRequest, Timeline, WeightedSample,
};
use crawltally_bots::{BotId, Catalogue};
use crawltally_model::VerificationResult;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error::DecodeError;

type Result<T> = std::result::Result<T, DecodeError>;

/// A stored measure is an index into this list.
const MEASURES: [SampleMeasure; 3] = [
    SampleMeasure::Hits,
    SampleMeasure::Bytes,
    SampleMeasure::Duration,
];

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct TimelineRecord(Vec<HostRow>);

#[derive(Serialize, Deserialize)]
struct HostRow {
    name: Option<String>,
    hits: MinuteColumns,
    server_errors: MinuteColumns,
    bytes_by_hour: Vec<(i64, u64)>,
    samples: Vec<SampleRow>,
}

/// Separate columns compress better than pairs.
#[derive(Serialize, Deserialize)]
struct MinuteColumns {
    minute_deltas: Vec<u32>,
    counts: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct SampleRow {
    measure_index: usize,
    period_start: i64,
    level: u8,
    requests: Vec<RequestRow>,
}

#[derive(Serialize, Deserialize)]
struct RequestRow {
    /// Seconds after `period_start`.
    time_offset: u32,
    rank: u32,
    weight: u64,
    hits: u64,
    address: Option<IpAddr>,
    bot: Option<BotRow>,
    is_provisional: bool,
    user_agent_hash: u16,
    pattern: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct BotRow {
    name: String,
    verdict: String,
    reason: Option<String>,
}

impl TimelineRecord {
    pub fn new(timeline: &Timeline, catalogue: &Catalogue) -> Self {
        let rows = timeline.hosts.iter().map(|(name, host)| HostRow {
            name: name.clone(),
            hits: MinuteColumns::new(&host.hits),
            server_errors: MinuteColumns::new(&host.server_errors),
            bytes_by_hour: Vec::from_iter(host.bytes_by_hour.clone()),
            samples: Vec::from_iter(
                (host.samples.iter()).map(|(&key, sample)| SampleRow::new(key, sample, catalogue)),
            ),
        });
        Self(rows.collect())
    }

    pub fn decode(self, catalogue: &Catalogue) -> Result<Timeline> {
        let hosts = self.0.into_iter().map(|row| {
            let samples = row.samples.into_iter().map(|row| row.decode(catalogue));
            let hours = row.bytes_by_hour.into_iter();
            let hours = hours.map(|(start, bytes)| Ok((validate_time(start)?, bytes)));
            let host = HostTimeline {
                hits: row.hits.decode(),
                server_errors: row.server_errors.decode(),
                bytes_by_hour: hours.collect::<Result<_>>()?,
                samples: samples.collect::<Result<_>>()?,
            };
            Ok((row.name, host))
        });
        Ok(Timeline {
            hosts: hosts.collect::<Result<_>>()?,
        })
    }
}

impl MinuteColumns {
    fn new(series: &MinuteSeries) -> Self {
        let mut previous = 0;
        let runs = series.to_sorted_runs().into_iter();
        let (minute_deltas, counts) = runs
            .map(|(minute, count)| (minute - std::mem::replace(&mut previous, minute), count))
            .unzip();
        Self {
            minute_deltas,
            counts,
        }
    }

    fn decode(self) -> MinuteSeries {
        let mut minute = 0_u32;
        let minutes = self.minute_deltas.into_iter().map(|delta| {
            minute = minute.wrapping_add(delta);
            minute
        });
        MinuteSeries::from_runs(minutes.zip(self.counts))
    }
}

impl SampleRow {
    fn new(
        (measure, period_start): (SampleMeasure, i64),
        sample: &WeightedSample,
        catalogue: &Catalogue,
    ) -> Self {
        let requests = sample.requests.iter().map(|request| RequestRow {
            time_offset: (request.time - period_start) as u32,
            rank: request.rank,
            weight: request.weight,
            hits: request.hits,
            address: request.address,
            bot: request.bot.map(|(bot, result)| BotRow {
                name: catalogue.get(bot).name.clone(),
                verdict: result.verdict.into_str().into(),
                reason: result.reason.map(|reason| reason.into_str().into()),
            }),
            is_provisional: request.is_provisional,
            user_agent_hash: request.user_agent_hash,
            pattern: request.pattern.to_vec(),
        });
        let measure_index = MEASURES.iter().position(|&listed| listed == measure);
        Self {
            measure_index: measure_index.expect("MEASURES lists every measure"),
            period_start,
            level: sample.level,
            requests: requests.collect(),
        }
    }

    fn decode(self, catalogue: &Catalogue) -> Result<((SampleMeasure, i64), WeightedSample)> {
        let measure = MEASURES.get(self.measure_index);
        let measure = *measure.ok_or(DecodeError::InvalidValue("sample measure"))?;
        let period_start = validate_time(self.period_start)?;
        let requests = self.requests.into_iter().map(|row| {
            Ok(SampledRequest {
                time: validate_time(period_start + i64::from(row.time_offset))?,
                rank: row.rank,
                weight: row.weight,
                hits: row.hits,
                address: row.address,
                bot: row.bot.map(|bot| bot.decode(catalogue)).transpose()?,
                is_provisional: row.is_provisional,
                user_agent_hash: row.user_agent_hash,
                pattern: row.pattern.into(),
                country: None,
            })
        });
        let sample = WeightedSample {
            level: self.level,
            requests: requests.collect::<Result<_>>()?,
        };
        Ok(((measure, period_start), sample))
    }
}

impl BotRow {
    fn decode(self, catalogue: &Catalogue) -> Result<(BotId, VerificationResult)> {
        let unknown = |name: &String| DecodeError::UnknownName(name.clone());
        let parse_reason = |name: &String| name.parse().map_err(|_| unknown(name));
        let result = VerificationResult {
            verdict: self.verdict.parse().map_err(|_| unknown(&self.verdict))?,
            reason: self.reason.as_ref().map(parse_reason).transpose()?,
        };
        let bot = catalogue.find(&self.name);
        Ok((bot.ok_or_else(|| unknown(&self.name))?, result))
    }
}

fn validate_time(time: i64) -> Result<i64> {
    let timestamp = Timestamp::from_second(time);
    timestamp
        .map(|_| time)
        .map_err(|_| DecodeError::InvalidValue("timestamp"))
}
