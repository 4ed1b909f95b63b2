//! The ways to run a scan. Each counts a request once, however many inputs have it.

use std::io;

use crawltally_source::{Input, StreamId};
use foldhash::HashMap;

use crate::address_state::AddressState;
use crate::dedup::{CountedTextPass, IngestHistory};
use crate::filter::Filter;
use crate::overlap::{DigestRecorder, RecordedDigests, Screener};
use crate::pipeline::Pipeline;
use crate::reader::{PassOptions, Recorder, read_pass};
use crate::scan::{ResumeResult, Scan, ScanResult};
use crate::scan_read::{ScanRead, record_digests};
use crate::scan_result::build_result;
use crate::sink::{DiscardingSink, Sink};

impl Pipeline {
    /// Passes each request of `inputs` that matches `filter` to `sink`.
    pub fn run<S: Sink>(
        &self,
        inputs: &[Input],
        filter: &Filter,
        sink: &S,
    ) -> ScanResult<S::Worker> {
        self.scan(inputs, filter).run(inputs, sink)
    }

    /// Reads `inputs` without a sink. Of `filter`, only the time range applies.
    pub fn collect_evidence(&self, inputs: &[Input], filter: &Filter) -> ScanResult<()> {
        let filter = filter.keep_time_range();
        let scan = self.scan(inputs, &filter);
        scan.run_restartable(inputs, || DiscardingSink).1
    }
}

impl Scan<'_> {
    /// Reads `inputs` into `sink`, which receives no request twice. Unless an earlier scan found the
    /// inputs to be disjoint, that takes a preliminary pass, which [`Self::run_restartable`] avoids.
    pub fn run<S: Sink>(&self, inputs: &[Input], sink: &S) -> ScanResult<S::Worker> {
        if self.may_overlap(inputs) {
            let survey = self.for_survey();
            let (_, read) = survey.read_and_screen(inputs, || DiscardingSink, true);
            if !read.overlaps.is_empty() {
                return build_result(self, read.replay(self, inputs, sink, Recorder::None)).0;
            }
        }
        let read = ScanRead::read(self, inputs, sink, None, PassOptions::default());
        build_result(self, read).0
    }

    /// Reads `inputs` into a new sink. If they turn out to overlap or to have a replayed signature,
    /// it discards that sink and fills another. Returns the sink that the result belongs to.
    pub fn run_restartable<S: Sink>(
        &self,
        inputs: &[Input],
        create_sink: impl Fn() -> S,
    ) -> (S, ScanResult<S::Worker>) {
        self.repeat_if_nonce_replayed(inputs, |scan| scan.run_once(inputs, &create_sink))
    }

    fn run_once<S: Sink>(
        &self,
        inputs: &[Input],
        create_sink: impl Fn() -> S,
    ) -> (S, ScanResult<S::Worker>) {
        let (mut sink, mut read) = if self.may_overlap(inputs) {
            self.read_and_screen(inputs, &create_sink, false)
        } else {
            let sink = create_sink();
            let read = ScanRead::read(self, inputs, &sink, None, PassOptions::default());
            (sink, read)
        };
        if !read.overlaps.is_empty() {
            sink = create_sink();
            read = read.replay(&self.without_progress(), inputs, &sink, Recorder::None);
        }
        (sink, build_result(self, read).0)
    }

    /// Like [`Self::run_restartable`], for only the requests that are not in `history`. Fails if a
    /// temporary file or the history's digests are unreadable.
    pub fn resume<S: Sink>(
        &self,
        inputs: &[Input],
        create_sink: impl Fn() -> S,
        history: &dyn IngestHistory,
    ) -> io::Result<ResumeResult<S>> {
        self.repeat_if_nonce_replayed(inputs, |scan| {
            scan.resume_once(inputs, &create_sink, history)
        })
    }

    fn resume_once<S: Sink>(
        &self,
        inputs: &[Input],
        create_sink: impl Fn() -> S,
        history: &dyn IngestHistory,
    ) -> io::Result<ResumeResult<S>> {
        let mut sink = create_sink();
        let (mut read, mut digests) = record_digests(history.temp_directory(), |recorder| {
            let options = PassOptions {
                recorder,
                ..PassOptions::default()
            };
            ScanRead::read(self, inputs, &sink, Some(history), options)
        });
        history.use_digest_index(&mut |index| read.plan_overlap(self, &digests, Some(index)))?;
        if !read.overlaps.is_empty() && !read.result.is_stopped {
            drop(digests);
            sink = create_sink();
            (read, digests) = record_digests(history.temp_directory(), |recorder| {
                read.replay(&self.without_progress(), inputs, &sink, recorder)
            });
        }
        let (result, read_results) = build_result(self, read);
        Ok(ResumeResult {
            sink,
            result,
            read_results,
            digests,
        })
    }

    /// Computes the digests of the text that `history` has counted without them, as far as `inputs`
    /// still start with it. Also returns the id of the stored log that each such stream starts with.
    pub fn digest_counted_text(
        &self,
        inputs: &[Input],
        history: &dyn IngestHistory,
    ) -> (RecordedDigests, HashMap<StreamId, i64>) {
        let recorder = DigestRecorder::new(history.temp_directory());
        let pass = CountedTextPass::new(history);
        let options = PassOptions::for_survey(Recorder::Digests(&recorder));
        let (scan, address_state) = (self.for_survey(), AddressState::default());
        let result = read_pass(
            &scan,
            &address_state,
            inputs,
            &DiscardingSink,
            &pass,
            options,
        );
        let mut streams_by_log = HashMap::default();
        for (id, log) in pass.into_logs() {
            let stream = result.stream(id);
            let has_counted_text =
                (stream.read_result.fingerprint.as_ref()).is_some_and(|actual| {
                    (actual.size, actual.crc) == (log.fingerprint.size, log.fingerprint.crc)
                });
            if has_counted_text && stream.summary.lines.parsed == log.request_count {
                streams_by_log.insert(log.id, id);
            }
        }
        let log_ids = streams_by_log.into_iter().map(|(log, id)| (id, log));
        (recorder.finish(|id| id), log_ids.collect())
    }

    /// A pipe cannot be read again, so a scan that has one does not look for overlap.
    fn may_overlap(&self, inputs: &[Input]) -> bool {
        !inputs.iter().any(Input::is_pipe) && !self.pipeline.disjoint_inputs.contains(inputs)
    }

    /// A nonce's first use counts as signed until a second network sends it. If `read` finds such a
    /// nonce, it is called again, and the verifier then refuses every use. A pipe is read only once.
    fn repeat_if_nonce_replayed<T>(&self, inputs: &[Input], read: impl Fn(&Self) -> T) -> T {
        let verifier = &self.pipeline.verifier;
        let previous_count = verifier.replayed_nonce_count();
        let result = read(self);
        if verifier.replayed_nonce_count() == previous_count || inputs.iter().any(Input::is_pipe) {
            return result;
        }
        drop(result);
        read(&self.without_progress())
    }

    fn read_and_screen<S: Sink>(
        &self,
        inputs: &[Input],
        create_sink: impl Fn() -> S + Copy,
        is_survey: bool,
    ) -> (S, ScanRead<S::Worker>) {
        let sink = create_sink();
        let screener = Screener::new(std::env::temp_dir());
        let options = PassOptions {
            recorder: Recorder::Sketches(&screener),
            sole_input_name: (inputs.len() == 1).then(|| &*inputs[0].name),
            is_survey,
            ..PassOptions::default()
        };
        let mut read = ScanRead::read(self, inputs, &sink, None, options);
        if read.needs_restart {
            drop((read, sink, screener));
            return (self.without_progress()).read_and_screen(inputs, create_sink, is_survey);
        }
        if !read.result.is_stopped {
            read.screen_for_overlap(self, inputs, screener);
            if read.overlaps.is_empty() {
                self.pipeline.disjoint_inputs.insert(inputs);
            }
        }
        (sink, read)
    }
}
