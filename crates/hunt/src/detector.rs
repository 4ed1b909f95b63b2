//! Runs the passes of scraper detection.

use crawltally_bots::{AddressInference, NetworkLookup};
use crawltally_pipeline::{Filter, Scan, ScanSummary, VerdictMode};
use crawltally_source::SpooledInputs;
use rayon::prelude::*;

use crate::collect::{PageViewCollector, PageViewRows};
use crate::describe::{Describer, create_image_draft, describe_unused_signals};
use crate::detect::{detect_cohorts, find_image_scrapers};
use crate::formats::render_evidence_summary;
use crate::measure::{SuspectDraft, measure_suspects};
use crate::networks::NetworkInterner;
use crate::selection::select_drafts;
use crate::traffic::Traffic;
use crate::{Error, EvidenceWriter, ReportScope, ScraperReport};

/// Detects scrapers in `inputs`, which are read more than once.
pub struct ScraperDetector<'a> {
    /// Its filter selects the requests to analyse. Its verdicts may be final or provisional.
    pub scan: &'a Scan<'a>,
    /// The filter of `scan`, plus the conditions that select which suspects to report.
    pub selection: &'a Filter,
    pub inputs: &'a SpooledInputs,
    pub networks: &'a NetworkLookup,
    /// `selection` as command-line flags, which the report quotes.
    pub filter_flags: &'a [String],
}

impl ScraperDetector<'_> {
    /// Returns the suspects and the first pass's line counts. If `evidence` is given, also writes
    /// the evidence directory.
    pub fn run(
        &self,
        evidence: Option<&EvidenceWriter>,
    ) -> Result<(ScraperReport, ScanSummary), Error> {
        let inputs = self.inputs.inputs();
        let (collected, summary, new_inference) = self.collect_page_views()?;
        let inference = self.scan.final_inference().unwrap_or(&new_inference);
        let mut scan = self
            .scan
            .clone()
            .with_verdict_mode(VerdictMode::Final(inference));
        let (mut report, drafts) = self.detect_suspects(collected, &summary);
        if !summary.has_readable_log() && drafts.is_empty() {
            return Ok((report, summary));
        }
        let detected_count = drafts.len();
        let drafts = select_drafts(drafts, self.selection, &scan, inputs)?;
        report.omitted_suspects = (detected_count - drafts.len()) as u64;
        match evidence.filter(|_| summary.has_readable_log()) {
            None => report.suspects = measure_suspects(&scan, inputs, drafts, None),
            Some(evidence) => {
                scan.read_options.in_order = true;
                let ids = drafts
                    .iter()
                    .map(|draft| draft.suspect.id.clone())
                    .collect();
                let file_digests = evidence.write_lines(ids, |line_writer| {
                    report.suspects = measure_suspects(&scan, inputs, drafts, Some(line_writer));
                })?;
                let summary = render_evidence_summary(&report);
                evidence.finish(&summary, file_digests, &scan, inputs)?;
            }
        }
        Ok((report, summary))
    }

    /// Runs the first pass. With provisional verdicts, the same pass draws the returned conclusions
    /// about IP addresses, and is repeated only if they can change which client sent a request.
    fn collect_page_views(&self) -> Result<(PageViewRows, ScanSummary, AddressInference), Error> {
        let (scan, inputs) = (self.scan, self.inputs.inputs());
        let (collector, result) = scan.run_restartable(inputs, PageViewCollector::default);
        let (mut collected, inference) = (collector.into_rows()?, result.inference);
        if scan.final_inference().is_none() && inference.hides_visitors() {
            drop(collected);
            let collector = PageViewCollector::default();
            let scan = scan
                .clone()
                .with_verdict_mode(VerdictMode::Final(&inference));
            scan.run(inputs, &collector);
            collected = collector.into_rows()?;
        }
        collected.finalize_bot_views(&inference, scan.pipeline.verifier.catalogue());
        Ok((collected, result.summary, inference))
    }

    /// Returns a report without suspects, and the drafts that the second pass completes.
    fn detect_suspects(
        &self,
        collected: PageViewRows,
        summary: &ScanSummary,
    ) -> (ScraperReport, Vec<SuspectDraft>) {
        let has_masked_addresses = collected.has_masked_addresses();
        let mut networks = NetworkInterner::new(self.networks);
        let traffic = Traffic::new(collected.rows, &mut networks);
        let detection = detect_cohorts(&traffic, collected.bot_views);
        let image_scrapers =
            find_image_scrapers(&traffic, collected.image_rows, &detection.cohorts);
        let image_drafts: Vec<_> = image_scrapers
            .iter()
            .map(|scraper| {
                create_image_draft(scraper, &traffic, &mut networks, has_masked_addresses)
            })
            .collect();
        let describer = Describer {
            traffic: &traffic,
            baseline: &detection.baseline,
            networks: &networks,
            catalogue: self.scan.pipeline.verifier.catalogue(),
            has_masked_addresses,
        };
        let report = ScraperReport {
            scope: ReportScope::new(summary, collected.time_range, self.filter_flags),
            examined: collected.examined,
            suspects: Vec::new(),
            omitted_suspects: 0,
            unused_signals: describe_unused_signals(&describer),
        };
        let drafts = detection
            .cohorts
            .par_iter()
            .map(|cohort| describer.create_draft(cohort));
        (report, drafts.chain(image_drafts).collect())
    }
}
