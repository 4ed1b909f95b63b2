//! Runs one pass over the inputs: parses and enriches each chunk that the source delivers, passes
//! it to the sink, and collects a result for each stream.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crawltally_parse::{
    self as parse, BlockSelection, ColumnParser, ColumnProjection, Field, FramingContext, Parser,
};
use crawltally_source::{
    self as source, Chunk, ColumnBatch, Input, StreamEnd, StreamHead, StreamId, StreamPlan,
};
use foldhash::HashMap;

use crate::address_state::AddressState;
use crate::dedup::{ChunkChecksum, PassPolicy, ReadPlan, ReadRange, ReadResult, RemainingInput};
use crate::enrich::{RequestEnricher, StreamMetadata};
use crate::input_error::{InputError, InputErrorKind};
use crate::overlap::{DigestRecorder, Exclusions, RecordProperties, Screener, SketchBuffer};
use crate::scan::Scan;
use crate::sink::Sink;
use crate::stream_caveats::StreamCaveats;
use crate::stream_stats::{StreamStats, retain_first_samples};
use crate::summary::{InputSummary, MAX_NON_REQUEST_LINES_PER_REQUEST, RejectedLine, SkipReason};

const REPORT_FIELDS: [Field; 4] = [Field::Address, Field::UserAgent, Field::Bytes, Field::Host];

/// Bounds the memory for a chunk in which syslog marks many lines as repeated.
pub(crate) const MAX_BLOCKS_PER_GROUP: usize = 256;

/// Receives a pass's requests before they are filtered, to find overlap.
#[derive(Clone, Copy, Default)]
pub(crate) enum Recorder<'a> {
    #[default]
    None,
    Sketches(&'a Screener),
    Digests(&'a DigestRecorder),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct PassOptions<'a> {
    pub recorder: Recorder<'a>,
    /// The name of the scan's only input. Unless that is an archive, nothing can overlap.
    pub sole_input_name: Option<&'a str>,
    /// Whether the requests go only to the recorder, and not to the sink.
    pub is_survey: bool,
    /// The requests that neither the recorder nor the sink receives.
    pub exclusions: Option<&'a HashMap<StreamId, &'a Exclusions>>,
    /// The sequence number of the pass's first chunk.
    pub first_sequence: u64,
}

impl<'a> PassOptions<'a> {
    pub fn for_survey(recorder: Recorder<'a>) -> Self {
        Self {
            recorder,
            is_survey: true,
            ..Self::default()
        }
    }

    fn get_recorder(&self, stream_name: &str) -> Recorder<'a> {
        match self.sole_input_name == Some(stream_name) {
            true => Recorder::None,
            false => self.recorder,
        }
    }
}

/// The result of one pass, or of both passes merged.
pub(crate) struct PassResult<W> {
    pub workers: Vec<W>,
    /// In input order.
    pub streams: Vec<StreamResult>,
    /// Samples of rejected lines, keyed by stream and line number.
    pub rejected: Vec<((StreamId, u64), RejectedLine)>,
    /// The sequence number for the next pass's first chunk.
    pub next_sequence: u64,
    /// Whether the sink ended the scan early.
    pub is_stopped: bool,
}

#[derive(Default)]
pub(crate) struct StreamResult {
    pub summary: InputSummary,
    pub read_result: ReadResult,
    /// `None` if the stream was not read.
    pub range: Option<ReadRange>,
    /// Whether it was read as columns. Its fingerprint then has only a valid prefix hash.
    pub has_columns: bool,
}

pub(crate) fn read_pass<S: Sink>(
    scan: &Scan,
    address_state: &AddressState,
    inputs: &[Input],
    sink: &S,
    policy: &dyn PassPolicy,
    options: PassOptions,
) -> PassResult<S::Worker> {
    let mut result = PassResult {
        workers: Vec::new(),
        streams: Vec::new(),
        rejected: Vec::new(),
        next_sequence: options.first_sequence,
        is_stopped: false,
    };
    for (_, mut worker) in source::read_inputs(
        inputs,
        &scan.read_options,
        &PassReader {
            scan,
            address_state,
            sink,
            policy,
            options,
            has_pipe: inputs.iter().any(Input::is_pipe),
        },
    ) {
        worker
            .enricher
            .iter_mut()
            .for_each(RequestEnricher::flush_evidence);
        if let Recorder::Sketches(screener) = options.recorder {
            screener.flush(&mut worker.sketches);
        }
        result.workers.push(worker.sink);
        result.streams.extend(worker.stream_results);
        result.rejected.extend(worker.rejected);
        result.next_sequence = result.next_sequence.max(worker.next_sequence);
        result.is_stopped |= worker.is_stopped;
    }
    result
        .streams
        .sort_unstable_by_key(|stream| stream.read_result.id);
    retain_first_samples(&mut result.rejected);
    result
}

impl<W> PassResult<W> {
    fn index_of(&self, id: StreamId) -> usize {
        let index = self
            .streams
            .binary_search_by_key(&id, |stream| stream.read_result.id);
        index.expect("the first pass has a result for every stream")
    }

    pub fn stream(&self, id: StreamId) -> &StreamResult {
        &self.streams[self.index_of(id)]
    }

    pub fn stream_mut(&mut self, id: StreamId) -> &mut StreamResult {
        let index = self.index_of(id);
        &mut self.streams[index]
    }

    /// Merges the `second` pass, whose results replace those of the streams that this pass
    /// deferred.
    pub fn merge_second_pass(&mut self, second: Self) {
        for stream in second.streams {
            let id = stream.read_result.id;
            *self.stream_mut(id) = stream;
        }
        self.workers.extend(second.workers);
        self.rejected.extend(second.rejected);
        retain_first_samples(&mut self.rejected);
        self.is_stopped = second.is_stopped;
    }
}

struct PassReader<'a, S> {
    scan: &'a Scan<'a>,
    address_state: &'a AddressState,
    sink: &'a S,
    policy: &'a dyn PassPolicy,
    options: PassOptions<'a>,
    has_pipe: bool,
}

/// Separate from [`Worker`], which is mutated while a parsed chunk borrows from these.
#[derive(Default)]
struct Parsers {
    text: Parser,
    columns: ColumnParser,
}

struct Worker<'a, W> {
    /// `None` in a survey.
    enricher: Option<RequestEnricher<'a>>,
    sketches: SketchBuffer,
    sink: W,
    stream_results: Vec<StreamResult>,
    rejected: Vec<((StreamId, u64), RejectedLine)>,
    /// The result for the stream that was just opened, if it is skipped.
    skipped_stream: StreamResult,
    next_sequence: u64,
    is_stopped: bool,
}

struct Stream {
    metadata: StreamMetadata,
    record_properties: RecordProperties,
    plan: ReadPlan,
    /// `Some` if the stream is read as columns.
    projection: Option<ColumnProjection>,
    stats: Mutex<StreamStats>,
    caveats: StreamCaveats,
    /// Whether the remaining chunks are discarded unparsed, because almost no line was a request.
    is_abandoned: AtomicBool,
}

impl Stream {
    fn record_chunk(
        &self,
        chunk: &Chunk<FramingContext>,
        parsed_chunk: &parse::ParsedChunk,
        checksum: ChunkChecksum,
    ) {
        self.caveats.record_chunk(chunk, parsed_chunk);
        let mut stats = self.stats.lock().expect("mutex poisoned");
        stats.record_chunk(chunk, parsed_chunk, checksum);
        // A resumed stream is known to be a log. Abandoning it would stall every later ingest.
        if stats.exceeds_non_request_limit && self.plan.span.start == 0 {
            self.is_abandoned.store(true, Relaxed);
        }
    }
}

/// Adapts the parser's framer to the source's trait.
pub(crate) struct Framer(parse::Framer);

pub(crate) fn create_framing(format: &parse::LogFormat) -> source::Framing<Framer> {
    match format.framing() {
        parse::Framing::Lines => source::Framing::Lines,
        parse::Framing::OrderedLines(framer) => source::Framing::OrderedLines(Framer(framer)),
        parse::Framing::Bytes(framer) => source::Framing::Bytes(Framer(framer)),
    }
}

impl source::Framer for Framer {
    type Context = FramingContext;

    fn frame(&mut self, text: &[u8], is_last: bool) -> (usize, FramingContext) {
        self.0.frame(text, is_last)
    }
}

impl<'a, S: Sink> source::Consumer for PassReader<'a, S> {
    type Worker = (Parsers, Worker<'a, S::Worker>);
    type Stream = Stream;
    type Framer = Framer;

    fn create_worker(&self) -> Self::Worker {
        let worker = Worker {
            enricher: (!self.options.is_survey).then(|| {
                RequestEnricher::new(self.scan, self.address_state, self.sink.enrichment_level())
            }),
            sketches: SketchBuffer::default(),
            sink: self.sink.create_worker(),
            stream_results: Vec::new(),
            rejected: Vec::new(),
            skipped_stream: StreamResult::default(),
            next_sequence: 0,
            is_stopped: false,
        };
        (Parsers::default(), worker)
    }

    fn open_stream(
        &self,
        (_, worker): &mut Self::Worker,
        head: &StreamHead,
    ) -> Option<StreamPlan<Stream, Framer>> {
        let id = self.policy.resolve_stream_id(head.id)?;
        if self.options.is_survey && matches!(self.options.get_recorder(head.name), Recorder::None)
        {
            return None;
        }
        let (format, plan) = self.detect_and_plan(id, head, &mut worker.skipped_stream)?;
        let framing = create_framing(&format);
        let metadata = StreamMetadata::new(id, head.name.to_owned(), format);

        let span = plan.span;
        // An earlier part of a resumed log may have been sampled, even if the new part is not.
        let caveats =
            StreamCaveats::new(span.start > 0 && metadata.format.has_field(Field::SampleInterval));
        let stream = Stream {
            record_properties: RecordProperties {
                has_user_agent: metadata.has_user_agent_field,
                partition_bytes: head.partition_bytes,
            },
            metadata,
            plan,
            projection: None,
            stats: Mutex::default(),
            caveats,
            is_abandoned: AtomicBool::new(false),
        };
        Some(StreamPlan {
            stream,
            framing,
            span,
        })
    }

    fn consume_chunk(
        &self,
        (parsers, worker): &mut Self::Worker,
        stream: &Stream,
        chunk: Chunk<'_, FramingContext>,
    ) -> ControlFlow<()> {
        let (format, empty_context) = (&stream.metadata.format, FramingContext::default());
        let is_abandoned = stream.is_abandoned.load(Relaxed);
        let parsed_chunk = match is_abandoned {
            true => parsers.text.parse(format, &empty_context, &[]),
            false => parsers.text.parse(format, &chunk.context, chunk.text),
        };
        self.consume_requests(worker, stream, &chunk, &parsed_chunk)
    }

    fn select_columns(&self, stream: &mut Stream, column_names: &[String]) -> Option<Vec<usize>> {
        let text_fallback = &self.scan.pipeline.text_fallback;
        // Checksums and digests cover the text, and a scan with a pipe cannot be restarted.
        let needs_text = stream.plan.computes_checksums
            || matches!(self.options.recorder, Recorder::Digests(_))
            || (self.options.exclusions).is_some_and(|all| all.contains_key(&stream.metadata.id))
            || self.has_pipe
            || text_fallback.contains(stream.plan.fingerprint.prefix_hash);
        if needs_text {
            return None;
        }
        let projection = ColumnProjection::new(&stream.metadata.format, column_names)?;
        Some(stream.projection.insert(projection).column_indexes.clone())
    }

    fn consume_columns(
        &self,
        (parsers, worker): &mut Self::Worker,
        stream: &Stream,
        batch: &ColumnBatch,
    ) -> Option<ControlFlow<()>> {
        let parsed_chunk = parsers.columns.parse(stream.projection.as_ref()?, batch)?;
        let chunk = Chunk {
            index: batch.index,
            text: batch.text,
            context: FramingContext::default(),
            oversized_line_count: 0,
            first_line: None,
            sequence: 0,
        };
        Some(self.consume_requests(worker, stream, &chunk, &parsed_chunk))
    }

    fn is_abandoned(&self, stream: &Stream) -> bool {
        stream.is_abandoned.load(Relaxed)
    }

    fn close_stream(&self, (_, worker): &mut Self::Worker, stream: Option<Stream>, end: StreamEnd) {
        let Some(id) = self.policy.resolve_stream_id(end.id) else {
            return;
        };
        let mut result = match stream {
            Some(stream) => worker.finish_stream(stream, &end),
            None => std::mem::take(&mut worker.skipped_stream),
        };
        result.summary.path = end.name;
        result.read_result.id = id;
        result.read_result.error = result.read_result.error.or(end.error);
        worker.stream_results.push(result);
    }

    fn report_progress(&self, stored_bytes: u64) {
        (self.scan.progress)(stored_bytes);
    }
}

impl<'a, S: Sink> PassReader<'a, S> {
    /// Passes the requests of `chunk` to the recorder and the sink, and records its line counts.
    fn consume_requests(
        &self,
        worker: &mut Worker<'a, S::Worker>,
        stream: &Stream,
        chunk: &Chunk<FramingContext>,
        parsed_chunk: &parse::ParsedChunk,
    ) -> ControlFlow<()> {
        let newline_count = u64::from(chunk.oversized_line_count) + parsed_chunk.newline_count();
        let checksum =
            ChunkChecksum::new(chunk.text, newline_count, stream.plan.computes_checksums);
        let (id, properties) = (stream.metadata.id, stream.record_properties);
        let exclusions = self.options.exclusions.and_then(|all| all.get(&id));
        let mut remaining = (parsed_chunk.blocks())
            .map(|block| exclusions.map_or(block, |set| set.filter_block(block, properties)))
            .filter(|block| block.lanes() != 0)
            .peekable();
        while remaining.peek().is_some() {
            let blocks: Vec<BlockSelection> =
                remaining.by_ref().take(MAX_BLOCKS_PER_GROUP).collect();
            match self.options.get_recorder(&stream.metadata.name) {
                Recorder::None => {}
                Recorder::Sketches(screener) => {
                    screener.record_chunk(&mut worker.sketches, (id, chunk.index), &blocks)
                }
                Recorder::Digests(recorder) => recorder.record_chunk(id, &blocks, properties),
            }
            if let Some(enricher) = &mut worker.enricher {
                enricher.enrich_blocks(&blocks, &stream.metadata, chunk.first_line, |batch| {
                    self.sink.consume_batch(&mut worker.sink, batch);
                });
            }
        }
        stream.record_chunk(chunk, parsed_chunk, checksum);
        let sequence = self.options.first_sequence + chunk.sequence;
        worker.next_sequence = worker.next_sequence.max(sequence + 1);
        let flow = self.sink.end_chunk(&mut worker.sink, sequence);
        worker.is_stopped |= flow.is_break();
        flow
    }

    /// Returns the stream's format and the range to read. If it is not to be read, returns `None`
    /// and records the reason in `skipped_stream`.
    fn detect_and_plan(
        &self,
        id: StreamId,
        head: &StreamHead,
        skipped_stream: &mut StreamResult,
    ) -> Option<(parse::LogFormat, ReadPlan)> {
        let is_mid_line = !head.text.ends_with(b"\n") && self.policy.may_grow(id, head);
        match self
            .scan
            .pipeline
            .detector
            .detect(head.text, head.is_complete && !is_mid_line)
        {
            Ok(format) => match self.policy.plan_read(id, head) {
                Ok(plan) => return Some((format, plan)),
                Err(remaining) => skipped_stream.read_result.remaining = remaining,
            },
            Err(_)
                if is_mid_line && head.is_complete && ReadPlan::ends_before_first_request(head) =>
            {
                skipped_stream.read_result.remaining = RemainingInput::UnfinishedLine;
            }
            Err(detection_error) if head.is_explicit || detection_error.resembles_access_log() => {
                skipped_stream.summary.error = Some(InputError {
                    kind: InputErrorKind::UnknownFormat,
                    message: detection_error.to_string(),
                });
            }
            Err(_) => skipped_stream.summary.skip_reason = Some(SkipReason::NotAnAccessLog),
        }
        None
    }
}

impl<W> Worker<'_, W> {
    fn finish_stream(
        &mut self,
        Stream {
            metadata,
            mut plan,
            projection,
            stats,
            caveats,
            is_abandoned,
            ..
        }: Stream,
        end: &StreamEnd,
    ) -> StreamResult {
        let stats = stats.into_inner().expect("mutex poisoned");
        let lines = stats.lines;
        let rejected = stats
            .finish(&metadata.name, &mut plan.fingerprint)
            .into_iter();
        self.rejected
            .extend(rejected.map(|line| ((metadata.id, line.line), line)));
        retain_first_samples(&mut self.rejected);
        let range = plan.get_delivered_range(end);
        let (fingerprint, remaining) =
            plan.finish(end.offset, !end.is_finished && end.error.is_none());
        let summary = InputSummary {
            format: Some(metadata.format.name().to_owned()),
            lines,
            missing_fields: REPORT_FIELDS
                .into_iter()
                .filter(|&field| !metadata.format.has_field(field))
                .collect(),
            caveats: metadata
                .format
                .caveats()
                .into_iter()
                .chain(caveats.into_messages())
                .collect(),
            ..Default::default()
        };
        // As a read error, this keeps an ingest from recording the unparsed text as counted.
        let error = is_abandoned.into_inner().then(|| {
            source::Error::Unsupported(format!(
                "abandoned because fewer than 1 in {MAX_NON_REQUEST_LINES_PER_REQUEST} of its first \
                 lines are {} requests, so any log after them is not counted",
                metadata.format.name()
            ))
        });
        StreamResult {
            summary,
            range: Some(range),
            has_columns: projection.is_some(),
            read_result: ReadResult {
                fingerprint: Some(fingerprint),
                remaining,
                error,
                ..ReadResult::default()
            },
        }
    }
}
