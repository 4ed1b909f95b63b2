//! Reads a scan's inputs in up to two passes, and reads them again if some requests overlap.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use crawltally_source::{Error, Input, StreamId};
use foldhash::HashMap;

use crate::address_state::AddressState;
use crate::dedup::{
    Comparison, FirstPass, IngestHistory, LogRef, ReplayPass, SecondPass, compare_candidates,
};
use crate::overlap::{
    DigestIndex, DigestRecorder, PlannedOverlap, RecordedDigests, ScannedLog, Screener,
    UndecidedCause, UndecidedOverlap, plan_exclusions,
};
use crate::reader::{PassOptions, PassResult, Recorder, read_pass};
use crate::scan::Scan;
use crate::sink::{DiscardingSink, Sink};

/// The streams that have requests to leave out.
pub(crate) type OverlapPlans = BTreeMap<StreamId, PlannedOverlap>;

/// The state of a scan whose inputs have been read into a sink.
pub(crate) struct ScanRead<W> {
    pub result: PassResult<W>,
    pub address_state: AddressState,
    /// Not applied to `result` yet.
    pub comparisons: Vec<(StreamId, Comparison)>,
    pub overlaps: OverlapPlans,
    /// Whether the read must be repeated: see `crate::text_fallback`.
    pub needs_restart: bool,
    /// Maps a stream that was read to the stream that starts with the same text, and is credited
    /// with it.
    successors: HashMap<StreamId, StreamId>,
}

impl<W> ScanRead<W> {
    /// Reads the text of `inputs` that is not a prefix of another input or of a log in `history`.
    /// Without a `history`, the passes compute no checksums.
    pub fn read(
        scan: &Scan,
        inputs: &[Input],
        sink: &impl Sink<Worker = W>,
        history: Option<&dyn IngestHistory>,
        options: PassOptions,
    ) -> Self {
        let first_pass = FirstPass::new(inputs, history);
        let (address_state, mut comparisons) = (AddressState::default(), Vec::new());
        let mut result = read_pass(scan, &address_state, inputs, sink, &first_pass, options);
        let candidates = first_pass.into_duplicate_candidates();
        let shared_prefix_hashes = candidates.iter().map(|(prefix_hash, _)| *prefix_hash);
        let column_streams = (result.streams.iter_mut())
            .filter(|stream| stream.has_columns)
            .filter_map(|stream| Some((stream.range?.prefix_hash, &mut stream.read_result.error)));
        let needs_restart =
            (scan.pipeline.text_fallback).update(column_streams, shared_prefix_hashes);
        if !candidates.is_empty() && !result.is_stopped && !needs_restart {
            let scan = scan.without_progress();
            comparisons = compare_candidates(&scan, inputs, history, candidates, &result);
            let second_pass = SecondPass::new(inputs, history, &comparisons);
            if !second_pass.subset.inputs.is_empty() {
                let options = PassOptions {
                    first_sequence: result.next_sequence,
                    ..options
                };
                let inputs = &second_pass.subset.inputs;
                let second = read_pass(&scan, &address_state, inputs, sink, &second_pass, options);
                result.merge_second_pass(second);
            }
        }
        let successors = comparisons
            .iter()
            .filter_map(|(id, comparison)| match comparison {
                Comparison::Identical { other, .. } => Some((*other, *id)),
                Comparison::HasNewText {
                    counted_prefix: Some((LogRef::Stream(earlier), _)),
                    ..
                } if result.stream(*id).range.is_some() => Some((*earlier, *id)),
                _ => None,
            });
        Self {
            successors: successors.collect(),
            result,
            address_state,
            comparisons,
            overlaps: OverlapPlans::new(),
            needs_restart,
        }
    }

    /// Returns the stream that is credited with the text that was read from `stream`.
    pub fn get_log(&self, stream: StreamId) -> StreamId {
        std::iter::successors(Some(stream), |id| self.successors.get(id).copied())
            .last()
            .expect("the sequence starts with `stream`")
    }

    /// Finds the overlap among the streams that `screener` selects, by reading those again. If a
    /// temporary file is unreadable, the first stream gets the error.
    pub fn screen_for_overlap(&mut self, scan: &Scan, inputs: &[Input], screener: Screener) {
        let outcome = screener
            .finish(|id| self.get_log(id))
            .and_then(|screening| {
                for (log, shared) in screening.shared_lines {
                    let overlap = UndecidedOverlap {
                        cause: UndecidedCause::IdenticalLines,
                        request_count: shared.line_count,
                        is_estimate: shared.is_estimate,
                        path: self.result.stream(shared.other).summary.path.clone(),
                    };
                    self.add_undecided_overlap(log, overlap);
                }
                let logs = screening.candidates;
                if logs.len() < 2 {
                    return Ok(());
                }
                let recorder = DigestRecorder::new(std::env::temp_dir());
                let pass = self.create_replay(inputs, |id| logs.contains(&self.get_log(id)));
                read_pass(
                    &scan.for_survey(),
                    &AddressState::default(),
                    &pass.subset.inputs,
                    &DiscardingSink,
                    &pass,
                    PassOptions::for_survey(Recorder::Digests(&recorder)),
                );
                self.plan_overlap(scan, &recorder.finish(|id| self.get_log(id)), None)
            });
        if let (Err(error), Some(stream)) = (outcome, self.result.streams.first_mut()) {
            stream.read_result.error = Some(Error::Io(format!(
                "cannot compare the logs, because a temporary file is unreadable ({error}); set \
                 TMPDIR to another directory"
            )));
        }
    }

    /// Sets [`Self::overlaps`], and records the undecided overlap in the streams' summaries.
    pub fn plan_overlap(
        &mut self,
        scan: &Scan,
        digests: &RecordedDigests,
        index: Option<&dyn DigestIndex>,
    ) -> io::Result<()> {
        let continued_log_ids: HashMap<StreamId, i64> = (self.comparisons.iter())
            .filter_map(|(id, comparison)| match comparison {
                Comparison::HasNewText {
                    counted_prefix: Some((LogRef::Stored(log_id, _), _)),
                    ..
                } => Some((*id, *log_id)),
                _ => None,
            })
            .collect();
        let describe_stream = |id| {
            let stream = self.result.stream(id);
            ScannedLog {
                path: &stream.summary.path,
                format: stream.summary.format.as_deref(),
                continued_log_id: continued_log_ids.get(&id).copied(),
                remaining: stream.read_result.remaining,
            }
        };
        let plan = plan_exclusions(
            digests,
            index,
            describe_stream,
            scan.pipeline.allows_overlap,
        )?;
        self.overlaps = plan.planned;
        for (log, overlap) in plan.undecided {
            self.add_undecided_overlap(log, overlap);
        }
        Ok(())
    }

    fn add_undecided_overlap(&mut self, log: StreamId, overlap: UndecidedOverlap) {
        overlap.merge_into(&mut self.result.stream_mut(log).summary.undecided_overlap);
    }

    /// Delivers the same requests to `sink`, except those of [`Self::overlaps`]. The state of the
    /// earlier sink is discarded.
    pub fn replay<S: Sink>(
        mut self,
        scan: &Scan,
        inputs: &[Input],
        sink: &S,
        recorder: Recorder,
    ) -> ScanRead<S::Worker> {
        self.result.workers = Vec::new();
        let pass = self.create_replay(inputs, |_| true);
        let get_exclusions = |id| Some(&self.overlaps.get(&self.get_log(id))?.exclusions);
        let exclusions = (self
            .result
            .streams
            .iter()
            .map(|stream| stream.read_result.id))
        .filter_map(|id| Some((id, get_exclusions(id)?)))
        .collect();
        let options = PassOptions {
            recorder,
            exclusions: Some(&exclusions),
            ..PassOptions::default()
        };
        let address_state = AddressState::default();
        let replayed = read_pass(
            scan,
            &address_state,
            &pass.subset.inputs,
            sink,
            &pass,
            options,
        );
        for stream in replayed.streams.iter().filter(|_| !replayed.is_stopped) {
            let id = stream.read_result.id;
            // A store retries a stream that is credited to another only if it has changed.
            let error = (stream.read_result.error.clone()).filter(|_| self.get_log(id) == id);
            let original = self.result.stream_mut(id);
            if stream.summary.lines.parsed != original.summary.lines.parsed {
                original.read_result.error = error.or(Some(Error::ChangedDuringRead));
            }
        }
        ScanRead {
            result: PassResult {
                workers: replayed.workers,
                streams: self.result.streams,
                rejected: self.result.rejected,
                next_sequence: replayed.next_sequence,
                is_stopped: replayed.is_stopped,
            },
            address_state,
            comparisons: self.comparisons,
            overlaps: self.overlaps,
            needs_restart: false,
            successors: self.successors,
        }
    }

    fn create_replay(
        &self,
        inputs: &[Input],
        is_selected: impl Fn(StreamId) -> bool,
    ) -> ReplayPass {
        let ranges = (self.result.streams.iter())
            .filter(|stream| stream.summary.lines.parsed > 0 && is_selected(stream.read_result.id))
            .filter_map(|stream| Some((stream.read_result.id, stream.range?)));
        ReplayPass::new(inputs, ranges.collect())
    }
}

/// Records the digests of one reading of the inputs.
pub(crate) fn record_digests<W>(
    temp_directory: PathBuf,
    read: impl FnOnce(Recorder) -> ScanRead<W>,
) -> (ScanRead<W>, RecordedDigests) {
    let recorder = DigestRecorder::new(temp_directory);
    let scan_read = read(Recorder::Digests(&recorder));
    let digests = recorder.finish(|id| scan_read.get_log(id));
    (scan_read, digests)
}
