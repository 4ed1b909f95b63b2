//! Adds the bot, verdict, robots.txt status, host and local day to parsed requests.

mod batch;
mod bot_request;
mod context;
mod counting_sort;
mod enricher;
mod evidence_collector;
mod hosts;
mod level;
mod request;
mod robots_collector;
mod signatures;
mod stream_metadata;
mod user_agent_cache;
mod user_agents;

pub use batch::{EnrichedBatch, HostDayPartition};
pub use bot_request::{BotAnnotation, BotRequest};
pub use context::EnrichmentColumns;
pub(crate) use enricher::RequestEnricher;
pub use hosts::Host;
pub use level::EnrichmentLevel;
pub use request::EnrichedRequest;
pub use stream_metadata::StreamMetadata;
