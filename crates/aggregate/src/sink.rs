//! The pipeline sink that aggregates a scan's requests, and merges its threads' results.

use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use crawltally_bots::{AddressClaim, AddressInference};
use crawltally_pipeline::{EnrichedBatch, Filter, Pipeline, Sink};
use crawltally_robots::RobotsEvidence;
use crawltally_source::Input;
use rayon::prelude::*;

use crate::Spool;
use crate::aggregates::Aggregates;
use crate::deferred::DeferredRequests;
use crate::pending_verification::PendingPolicy;
use crate::thread_aggregator::{AggregationContext, ThreadAggregator};

/// Aggregates a scan's requests. Pass the scan's workers to [`merge_workers`](Self::merge_workers)
/// afterwards.
pub struct AggregationSink<'a>(AggregationContext<'a>);

impl Sink for AggregationSink<'_> {
    type Worker = ThreadAggregator;

    fn create_worker(&self) -> ThreadAggregator {
        ThreadAggregator::default()
    }

    fn consume_batch(&self, aggregator: &mut ThreadAggregator, batch: &EnrichedBatch) {
        aggregator.add_batch(batch, &self.0);
    }
}

impl<'a> AggregationSink<'a> {
    /// Requests with provisional verdicts wait in a file in `temp_directory` if they are many.
    pub fn new(
        pipeline: &'a Pipeline,
        pending_policy: PendingPolicy,
        temp_directory: PathBuf,
    ) -> Self {
        Self(AggregationContext {
            catalogue: pipeline.verifier.catalogue(),
            robots_history: &pipeline.robots_history,
            pending_policy,
            spool: Spool::new(temp_directory),
        })
    }

    /// Counts the deferred requests with the verdicts that `inference` gives, and merges all
    /// aggregators. Fails if the temporary file cannot be read.
    pub fn merge_workers(
        &self,
        mut aggregators: Vec<ThreadAggregator>,
        inference: &AddressInference,
    ) -> io::Result<Aggregates> {
        let deferred = aggregators
            .iter_mut()
            .map(|aggregator| std::mem::take(&mut aggregator.deferred));
        let deferred = Vec::from_iter(deferred.filter(|deferred| !deferred.is_empty()));
        // Merging first frees the memory that the deferred requests then need.
        let per_thread = aggregators.into_par_iter().with_max_len(1);
        let merged = merge_all(per_thread.map(ThreadAggregator::into_aggregates).collect());
        if deferred.is_empty() {
            return Ok(limit_memory(merged));
        }
        let mut targets = Vec::from_iter((1..deferred.len()).map(|_| Aggregates {
            client_stats: merged.client_stats.create_empty_with_same_limits(),
            ..Aggregates::default()
        }));
        targets.insert(0, merged);
        // One queue keeps all threads busy until the last segment.
        let queue = Mutex::new(
            deferred
                .into_iter()
                .flat_map(DeferredRequests::into_segments),
        );
        let per_thread = targets.into_par_iter().with_max_len(1).map(|target| {
            let mut aggregator = ThreadAggregator::from(target);
            let segments = std::iter::from_fn(|| queue.lock().expect("mutex poisoned").next());
            aggregator.add_deferred(segments, inference, &self.0)?;
            Ok(aggregator.into_aggregates())
        });
        Ok(limit_memory(merge_all(
            per_thread.collect::<io::Result<_>>()?,
        )))
    }

    /// Ends an aggregator before the scan does. Its deferred requests are still to be counted, by
    /// [`resume_deferred`](Self::resume_deferred).
    pub fn split_off_deferred(
        &self,
        mut aggregator: ThreadAggregator,
    ) -> (Aggregates, DeferredRequests) {
        let deferred = std::mem::take(&mut aggregator.deferred).into_spooled(&self.0.spool);
        (limit_memory(aggregator.into_aggregates()), deferred)
    }

    /// Counts the requests that [`split_off_deferred`](Self::split_off_deferred) returned.
    pub fn resume_deferred(
        &self,
        parts: Vec<DeferredRequests>,
        inference: &AddressInference,
    ) -> io::Result<Aggregates> {
        let mut aggregator = ThreadAggregator::default();
        let segments = parts.into_iter().flat_map(DeferredRequests::into_segments);
        aggregator.add_deferred(segments, inference, &self.0)?;
        Ok(limit_memory(aggregator.into_aggregates()))
    }
}

fn merge_all(parts: Vec<Aggregates>) -> Aggregates {
    let merged = parts
        .into_par_iter()
        .with_max_len(1)
        .reduce_with(|mut target, source| {
            target.merge(source);
            target
        });
    merged.unwrap_or_default()
}

fn limit_memory(mut aggregates: Aggregates) -> Aggregates {
    aggregates.client_stats.limit_memory();
    aggregates.pool_rare_hosts();
    aggregates
}

/// Reads `inputs` to find the bots and IP addresses that DNS could still verify, and the conclusions
/// about addresses, so that a later scan sees final verdicts. Only the time range, hosts, bots and
/// purposes of `filter` apply, because its other conditions can depend on those verdicts.
pub fn collect_address_claims(
    pipeline: &Pipeline,
    inputs: &[Input],
    filter: &Filter,
) -> io::Result<(Vec<AddressClaim>, AddressInference, RobotsEvidence)> {
    let filter = Filter {
        hosts: filter.hosts.clone(),
        bots: filter.bots.clone(),
        purposes: filter.purposes.clone(),
        ..filter.keep_time_range()
    };
    let create_sink =
        || AggregationSink::new(pipeline, PendingPolicy::ForDns, std::env::temp_dir());
    let (sink, result) = pipeline
        .scan(inputs, &filter)
        .run_restartable(inputs, create_sink);
    let aggregates = sink.merge_workers(result.workers, &result.inference)?;
    Ok((
        aggregates.collect_address_claims(),
        result.inference,
        result.robots_evidence,
    ))
}
