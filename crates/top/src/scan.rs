//! Answers one or more queries in a single scan of the logs.

use std::io;

use crawltally_pipeline::{EnrichedBatch, EnrichmentLevel, Scan, ScanSummary, Sink};
use crawltally_robots::RobotsDoubts;
use crawltally_source::Input;

use crate::query::Query;
use crate::resolver::Lookups;
use crate::row_table::RowTable;
use crate::sink::{TopSink, TopWorker, build_scan_filter};

/// Passes each batch to several sinks.
struct FanOutSink<'a>(Vec<TopSink<'a>>);

impl Sink for FanOutSink<'_> {
    type Worker = Vec<TopWorker>;

    fn create_worker(&self) -> Self::Worker {
        self.0.iter().map(TopSink::create_worker).collect()
    }

    fn enrichment_level(&self) -> EnrichmentLevel {
        let levels = self.0.iter().map(TopSink::enrichment_level);
        levels.fold(EnrichmentLevel::Fields, Ord::max)
    }

    fn consume_batch(&self, workers: &mut Self::Worker, batch: &EnrichedBatch) {
        for (sink, worker) in self.0.iter().zip(workers) {
            sink.consume_batch(worker, batch);
        }
    }
}

/// Returns a table with final verdicts for each of `queries`, which share `budget_bytes`. The filter
/// of `scan` may select by verdict. Fails if a temporary file cannot be read.
pub fn scan_logs(
    scan: Scan,
    inputs: &[Input],
    queries: &[Query],
    lookups: Lookups,
    budget_bytes: usize,
) -> io::Result<(Vec<RowTable>, ScanSummary)> {
    let (pipeline, filter) = (scan.pipeline, scan.filter);
    let create_sink = |query| {
        let timezone = pipeline.timezone.clone();
        TopSink::new(
            query,
            filter,
            lookups,
            timezone,
            budget_bytes / queries.len(),
        )
    };
    let create_sinks = || FanOutSink(queries.iter().map(create_sink).collect());
    let scan = Scan {
        filter: &build_scan_filter(filter),
        ..scan
    };
    let (sink, mut result) = scan.run_restartable(inputs, create_sinks);
    let robots_doubts = match scan.final_inference() {
        Some(_) => &pipeline.robots_doubts,
        None => &RobotsDoubts::new(&result.robots_evidence, &pipeline.robots_history),
    };
    let mut tables = Vec::new();
    for sink in sink.0 {
        let workers = result.workers.iter_mut().map(|workers| workers.remove(0));
        tables.push(sink.finish(workers.collect(), &result.inference, robots_doubts)?);
    }
    Ok((tables, result.summary))
}
