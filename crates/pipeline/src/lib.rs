//! The pipeline behind every command that reads logs: read, deduplicate, parse, enrich, filter.
//!
//! A [`Pipeline`] holds the configuration. Each [`Scan`] passes batches of enriched requests to a
//! [`Sink`].

#![forbid(unsafe_code)]

mod address_state;
mod assistant;
mod dedup;
mod enrich;
mod filter;
mod hostless_log;
mod input_error;
mod live;
mod ordered_writer;
mod overlap;
mod pipeline;
mod reader;
mod robots_evidence;
mod run;
mod scan;
mod scan_read;
mod scan_result;
mod sink;
mod spool;
mod stream_caveats;
mod stream_stats;
mod summary;
mod text_fallback;
mod url_host;

pub use address_state::VerdictMode;
pub use assistant::Assistant;
pub use dedup::{IngestHistory, IngestedLog, LogFingerprint, ReadResult, RemainingInput};
pub use enrich::{
    BotAnnotation, BotRequest, EnrichedBatch, EnrichedRequest, EnrichmentColumns, EnrichmentLevel,
    Host, HostDayPartition, StreamMetadata,
};
pub use filter::{Filter, RequestPredicate, Shared};
pub use hostless_log::{HostlessLog, HostlessRequests, find_concurrent_periods};
pub use input_error::{InputError, InputErrorKind};
pub use live::{LiveScan, LiveSink, LiveSummary};
pub use ordered_writer::OrderedWriter;
pub use overlap::{
    DigestBlock, DigestIndex, Hour, IndexedLog, LogCoverage, RecordedDigests, TimeRange,
    UndecidedCause, UndecidedOverlap, find_coverage,
};
pub use pipeline::{Pipeline, ProgressCallback, ignore_progress};
pub use scan::{ResumeResult, Scan, ScanResult};
pub use sink::Sink;
pub use spool::{Segment, Spool};
pub use summary::{InputSummary, LineCounts, Overlap, RejectedLine, ScanSummary, SkipReason};
pub use url_host::get_url_host;
