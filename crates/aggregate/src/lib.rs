//! Mergeable aggregates of requests, and the sink that fills them.
//!
//! [`Aggregates`] holds exact [`RequestTotals`](crawltally_model::RequestTotals) by day and
//! [`GroupKey`], and bounded sketches ([`ClientStats`]) by host and client. [`AggregationSink`]
//! fills one per thread from the pipeline's batches, and they are merged at the end.

#![forbid(unsafe_code)]

mod aggregates;
mod bot_batch;
mod bot_buffer;
mod bot_record;
mod client_parts;
mod client_stats;
mod compaction;
mod deferred;
mod disallowed_query;
mod distinct_addresses;
mod distinct_urls;
mod group_key;
mod group_totals;
mod hash_table;
mod interner;
mod key_cardinality;
mod measures;
mod minute_counts;
mod minute_runs;
mod packed_key;
mod pattern_cache;
mod pending_verification;
mod redaction;
mod reverification;
mod robots_doubts;
mod sink;
mod thread_aggregator;
mod timeline;
mod top_k;

pub use aggregates::Aggregates;
pub use client_parts::ClientPart;
pub use client_stats::{ClientStats, ClientStatsKey, TopKKind};
pub use crawltally_pipeline::{Segment, Spool};
pub use deferred::DeferredRequests;
pub use distinct_addresses::DistinctAddresses;
pub use distinct_urls::DistinctUrls;
pub use group_key::{ClientKind, GroupKey, HostId, RobotsRule, RuleKey};
pub use hash_table::BatchHashTable;
pub use measures::measure_request;
pub use minute_counts::MinuteCounts;
pub use pattern_cache::hash_shape;
pub use pending_verification::{PendingPolicy, PendingVerification};
pub use robots_doubts::WithdrawnViolations;
pub use sink::{AggregationSink, collect_address_claims};
pub use thread_aggregator::{SharedAggregates, ThreadAggregator};
pub use timeline::{
    HostTimeline, MAX_MINUTE_PERIOD_SECONDS, MinuteSeries, SECONDS_PER_HOUR, SECONDS_PER_MINUTE,
    SampleMeasure, SampledRequest, Timeline, WeightedSample, floor_time,
};
pub use top_k::{TopK, TopKEntry, TopKPart};
