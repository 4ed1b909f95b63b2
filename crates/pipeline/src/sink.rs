//! The interface between the pipeline and the commands that consume its requests.

use std::ops::ControlFlow;

use crate::enrich::{EnrichedBatch, EnrichmentLevel};

/// Consumes enriched requests. Each thread has its own `Worker`.
pub trait Sink: Sync {
    type Worker: Send;

    fn create_worker(&self) -> Self::Worker;

    /// The most that the sink reads of a request.
    fn enrichment_level(&self) -> EnrichmentLevel {
        EnrichmentLevel::Verdicts
    }

    /// Receives a batch of one stream's requests, in stream order.
    fn consume_batch(&self, worker: &mut Self::Worker, batch: &EnrichedBatch);

    /// Called after the last batch of each chunk. With `ReadOptions::in_order`, `sequence` numbers
    /// the chunks from 0 in input order. `Break` ends the scan.
    fn end_chunk(&self, _worker: &mut Self::Worker, _sequence: u64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// For a scan that only collects evidence.
pub(crate) struct DiscardingSink;

impl Sink for DiscardingSink {
    type Worker = ();

    fn create_worker(&self) {}

    fn consume_batch(&self, _worker: &mut (), _batch: &EnrichedBatch) {}
}
