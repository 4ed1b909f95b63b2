//! The entry point: from logs or a store to the report model.

use crawltally_aggregate::{Aggregates, AggregationSink, PendingPolicy};
use crawltally_bots::AddressInference;
use crawltally_fetch::{DnsError, DnsResolver};
use crawltally_pipeline::{Filter, Pipeline, ScanResult, ScanSummary, VerdictMode};
use crawltally_robots::{RobotsDoubts, RobotsEvidence};
use crawltally_source::{Input, SpoolError, SpooledInputs};
use crawltally_store::Store;

use crate::build::build_report;
use crate::build::context::{PreviousPeriod, ReportData};
use crate::model::Report;
use crate::options::ReportOptions;
use crate::periods::ComparisonPeriods;
use crate::sink::{ReportAggregates, ReportSink};
use crate::sitemap::Sitemap;

/// Where the requests of a report come from.
pub enum ReportSource<'a> {
    Logs(&'a [Input]),
    Store(&'a mut Store),
}

/// What a report covers.
pub struct ReportRequest {
    pub filter: Filter,
    /// The result of a preliminary pass over the logs, which also set the pipeline's robots.txt
    /// doubts. Required if [`Filter::needs_final_verdicts`].
    pub inference: Option<AddressInference>,
    /// The filter's period and the one before it, if the report compares them.
    pub periods: Option<ComparisonPeriods>,
    pub sitemap: Option<Sitemap>,
    pub options: ReportOptions,
}

impl ReportRequest {
    /// The filter, extended to the earlier period of a comparison.
    pub fn build_scan_filter(&self) -> Filter {
        let previous_start = self.periods.as_ref().map(|periods| periods.previous.start);
        Filter {
            since: previous_start.or(self.filter.since),
            ..self.filter.clone()
        }
    }
}

pub struct CreatedReport {
    pub report: Report,
    pub summary: ScanSummary,
    /// Returned so that a caller that is about to exit can skip freeing it.
    _aggregates: ReportAggregates,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error(transparent)]
    Store(#[from] crawltally_store::Error),
    #[error(transparent)]
    Dns(#[from] DnsError),
    #[error(transparent)]
    Spool(#[from] SpoolError),
    #[error("cannot read a temporary file: {0}; set TMPDIR to another directory")]
    TempFile(#[from] std::io::Error),
}

/// Aggregates the requests of `source`, verifies them by reverse DNS if `dns` is given, and
/// computes the report's figures and findings.
pub fn create_report(
    pipeline: &mut Pipeline,
    dns: Option<&mut DnsResolver>,
    source: ReportSource,
    request: &ReportRequest,
) -> Result<CreatedReport, ReportError> {
    let is_from_logs = matches!(source, ReportSource::Logs(_));
    let (mut report_aggregates, scan_summary) = match source {
        ReportSource::Logs(inputs) => aggregate_logs(pipeline, dns, inputs, request)?,
        ReportSource::Store(store) => load_from_store(pipeline, dns, store, request)?,
    };
    report_aggregates.current.redact();
    report_aggregates.previous.redact();
    let withdrawn_violations = report_aggregates
        .current
        .withdraw_violations(&pipeline.robots_doubts, pipeline.verifier.catalogue());
    let data = ReportData {
        withdrawn_violations: &withdrawn_violations,
        aggregates: &report_aggregates.current,
        scan_summary: &scan_summary,
        pipeline,
        filter: &request.filter,
        previous_period: request.periods.as_ref().map(|periods| PreviousPeriod {
            periods,
            aggregates: &report_aggregates.previous,
        }),
        sitemap: request.sitemap.as_ref(),
        coverage: is_from_logs.then_some(&report_aggregates.coverage),
        full_samples: report_aggregates.full_samples.as_ref(),
        compliance: Some(&report_aggregates.compliance)
            .filter(|observations| is_from_logs && observations.is_complete()),
    };
    Ok(CreatedReport {
        report: build_report(data, &request.options),
        summary: scan_summary,
        _aggregates: report_aggregates,
    })
}

fn aggregate_logs(
    pipeline: &mut Pipeline,
    mut dns: Option<&mut DnsResolver>,
    inputs: &[Input],
    request: &ReportRequest,
) -> Result<(ReportAggregates, ScanSummary), ReportError> {
    // A pipe may have to be read again if it overlaps another input.
    let spooled = (inputs.len() > 1 && inputs.iter().any(Input::is_pipe))
        .then(|| SpooledInputs::new(inputs.to_vec()))
        .transpose()?;
    let inputs = spooled.as_ref().map_or(inputs, SpooledInputs::inputs);
    // Verdicts are final only after the scan, so the verdict filter is applied then.
    let scan_filter = Filter {
        verdicts: Vec::new(),
        ..request.build_scan_filter()
    };
    let pending_policy = if dns.is_some() {
        PendingPolicy::ForDns
    } else {
        PendingPolicy::None
    };
    let create_sink = || ReportSink {
        aggregation_sink: AggregationSink::new(pipeline, pending_policy, std::env::temp_dir()),
        pipeline,
        periods: request.periods.as_ref(),
        sitemap: request.sitemap.as_ref(),
        verdicts: &request.filter.verdicts,
        shared: Default::default(),
    };
    let verdict_mode =
        (request.inference.as_ref()).map_or(VerdictMode::Provisional, VerdictMode::Final);
    let (sink, scan_result) = pipeline
        .scan(inputs, &scan_filter)
        .with_verdict_mode(verdict_mode)
        .run_restartable(inputs, create_sink);
    let ScanResult {
        workers,
        summary: scan_summary,
        inference,
        robots_evidence,
        evidence,
    } = scan_result;
    // Counting the deferred requests reuses its memory.
    drop(evidence);
    let mut report_aggregates = sink.finish(workers, &inference)?;
    if request.inference.is_none() {
        pipeline.robots_doubts = RobotsDoubts::new(&robots_evidence, &pipeline.robots_history);
    }
    // The samples cannot be filtered by verdict.
    if request.options.needs_breakdown && request.filter.verdicts.is_empty() {
        let timeline = &report_aggregates.current.timeline;
        report_aggregates.full_samples =
            Some(timeline.copy_full_samples(&pipeline.verifier, &inference));
    }
    for aggregates in [
        &mut report_aggregates.current,
        &mut report_aggregates.previous,
    ] {
        if let Some(dns) = &mut dns {
            dns.resolve(&mut pipeline.verifier, &aggregates.collect_address_claims())?;
            aggregates.reverify_pending(&pipeline.verifier, &inference);
        }
        aggregates.timeline.finalize(&pipeline.verifier, &inference);
        if !request.filter.verdicts.is_empty() {
            aggregates.retain(&request.filter, pipeline.verifier.catalogue());
        }
    }
    report_aggregates
        .compliance
        .finalize(&pipeline.verifier, &inference);
    Ok((report_aggregates, scan_summary))
}

fn load_from_store(
    pipeline: &mut Pipeline,
    mut dns: Option<&mut DnsResolver>,
    store: &mut Store,
    request: &ReportRequest,
) -> Result<(ReportAggregates, ScanSummary), ReportError> {
    let mut load_period = |filter: &Filter| -> Result<_, ReportError> {
        if let Some(dns) = &mut dns {
            let claims = store.load_dns_claims(&pipeline.verifier, filter, None)?;
            dns.resolve(&mut pipeline.verifier, &claims)?;
        }
        Ok(store.load_aggregates(&pipeline.verifier, filter)?)
    };
    let mut report_aggregates = ReportAggregates {
        current: load_period(&request.filter)?,
        ..ReportAggregates::default()
    };
    if let Some(periods) = &request.periods {
        report_aggregates.previous = load_period(&periods.create_previous_filter(&request.filter))?;
    }
    if !pipeline.robots_history.is_empty() {
        let evidence =
            load_robots_evidence(pipeline, store, &request.filter, &report_aggregates.current)?;
        pipeline.robots_doubts = RobotsDoubts::new(&evidence, &pipeline.robots_history);
    }
    Ok((report_aggregates, store.load_scan_summary()?))
}

/// Returns the evidence of all requests in the period of `filter`. `selected` holds those that match
/// the whole filter.
fn load_robots_evidence(
    pipeline: &Pipeline,
    store: &mut Store,
    filter: &Filter,
    selected: &Aggregates,
) -> Result<RobotsEvidence, ReportError> {
    let period_filter = filter.keep_time_range();
    let mut evidence = match *filter == period_filter {
        true => selected.collect_robots_evidence(),
        false => store
            .load_aggregates(&pipeline.verifier, &period_filter)?
            .collect_robots_evidence(),
    };
    if pipeline.default_host.is_none() {
        evidence.concurrent_logs = store.load_concurrent_logs(filter)?;
    }
    Ok(evidence)
}
