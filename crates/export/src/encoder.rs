//! The trait that each export format implements, and the sink that runs it during a scan.

use std::ops::ControlFlow;

use crawltally_pipeline::{
    EnrichedBatch, EnrichedRequest, EnrichmentLevel, Scan, ScanSummary, Sink,
};
use crawltally_source::Input;

/// Encodes requests in one format.
pub(super) trait Encoder: Sync {
    /// Per-thread state that is kept between requests.
    type Cache: Default + Send;
    /// Accumulates the encoded requests of one input chunk.
    type Output: Default + Send;

    const ENRICHMENT_LEVEL: EnrichmentLevel = EnrichmentLevel::Verdicts;

    fn encode(&self, request: &EnrichedRequest, cache: &mut Self::Cache, output: &mut Self::Output);
}

/// Runs `scan`, and calls `submit` with the sequence number and output of each input chunk.
/// `submit` must leave the output empty.
pub(super) fn encode_requests<E: Encoder>(
    scan: &Scan,
    inputs: &[Input],
    encoder: E,
    submit: impl Fn(u64, &mut E::Output) -> ControlFlow<()> + Sync,
) -> ScanSummary {
    scan.run(inputs, &EncodingSink { encoder, submit }).summary
}

struct EncodingSink<E, S> {
    encoder: E,
    submit: S,
}

impl<E: Encoder, S: Fn(u64, &mut E::Output) -> ControlFlow<()> + Sync> Sink for EncodingSink<E, S> {
    type Worker = (E::Cache, E::Output);

    fn create_worker(&self) -> Self::Worker {
        Default::default()
    }

    fn enrichment_level(&self) -> EnrichmentLevel {
        E::ENRICHMENT_LEVEL
    }

    fn consume_batch(&self, (cache, output): &mut Self::Worker, batch: &EnrichedBatch) {
        for request in batch.iter() {
            self.encoder.encode(&request, cache, output);
        }
    }

    fn end_chunk(&self, (_, output): &mut Self::Worker, sequence: u64) -> ControlFlow<()> {
        (self.submit)(sequence, output)
    }
}
