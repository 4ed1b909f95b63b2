//! Follows growing logs: parses, enriches and filters their new lines as they arrive.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crawltally_parse::{self as parse, FramingContext, LogFormat, Parser};
use crawltally_source::{
    self as source, Chunk, FollowError, FollowStatus, Follower, LiveConsumer, StreamHead, StreamId,
};

use crate::address_state::{AddressState, VerdictMode};
use crate::enrich::{EnrichedBatch, EnrichmentLevel, RequestEnricher, StreamMetadata};
use crate::filter::Filter;
use crate::pipeline::{Pipeline, ignore_progress};
use crate::reader::{Framer, MAX_BLOCKS_PER_GROUP, create_framing};
use crate::scan::Scan;
use crate::summary::LineCounts;

/// A log's format is detected again each time its text doubles, up to this length.
const MAX_REDETECTION_BYTES: usize = 64 << 10;

/// Receives the requests of a [`LiveScan`].
pub trait LiveSink {
    fn consume_batch(&mut self, batch: &EnrichedBatch);
}

/// What a [`LiveScan`] has read so far.
#[derive(Default)]
pub struct LiveSummary {
    pub lines: LineCounts,
    /// The number of access logs that have been opened.
    pub log_count: usize,
    /// Messages about inputs that were not read in full, which the caller removes.
    pub problems: Vec<String>,
    has_read_errors: bool,
    /// The logs whose text so far matches no format.
    undetected_streams: BTreeSet<StreamId>,
}

impl LiveSummary {
    /// Whether an input could not be read, or has an unknown format.
    pub fn has_failures(&self) -> bool {
        self.has_read_errors || !self.undetected_streams.is_empty()
    }
}

/// A scan that does not end. Its verdicts use the requests that have been read so far.
pub struct LiveScan<'a, S: LiveSink> {
    follower: Follower<LiveReader<'a, S>>,
    reader: LiveReader<'a, S>,
}

impl Pipeline {
    /// Starts to follow `paths`, and lends the scan to `drive`, which polls it. Fails with a path
    /// that cannot be followed.
    pub fn follow<S: LiveSink, T>(
        &self,
        paths: &[PathBuf],
        filter: &Filter,
        sink: S,
        drive: impl FnOnce(&mut LiveScan<S>) -> T,
    ) -> Result<T, (PathBuf, FollowError)> {
        let scan = Scan {
            pipeline: self,
            read_options: self.read_options.clone(),
            filter,
            verdict_mode: VerdictMode::Incremental,
            progress: ignore_progress(&[]),
        };
        let address_state = AddressState::default();
        let mut live_scan = LiveScan {
            follower: Follower::new(paths)?,
            reader: LiveReader {
                pipeline: self,
                parser: Parser::default(),
                enricher: RequestEnricher::new(&scan, &address_state, EnrichmentLevel::Verdicts),
                sink,
                summary: LiveSummary::default(),
            },
        };
        Ok(drive(&mut live_scan))
    }
}

impl<S: LiveSink> LiveScan<'_, S> {
    /// Passes some new requests to the sink, without blocking. Those before `min_time`, in Unix
    /// seconds, may be skipped or repeated.
    pub fn poll(&mut self, min_time: i64) -> FollowStatus {
        self.follower.poll(&mut self.reader, min_time)
    }

    pub fn sink(&mut self) -> &mut S {
        &mut self.reader.sink
    }

    pub fn summary(&mut self) -> &mut LiveSummary {
        &mut self.reader.summary
    }
}

struct LiveReader<'a, S> {
    pipeline: &'a Pipeline,
    parser: Parser,
    enricher: RequestEnricher<'a>,
    sink: S,
    summary: LiveSummary,
}

struct LiveStream {
    metadata: StreamMetadata,
    /// The text so far, while the format may be detected again. A new file starts with one line,
    /// which can lack fields that later lines have.
    head: Option<Vec<u8>>,
    /// The length of the text from which the format was detected.
    detected_length: usize,
}

impl LiveStream {
    fn refine_format(&mut self, pipeline: &Pipeline, text: &[u8]) {
        let Some(head) = &mut self.head else {
            return;
        };
        head.extend_from_slice(text);
        if head.len() >= 2 * self.detected_length {
            self.detected_length = head.len();
            if let Ok(format) = pipeline.detector.detect(head, false)
                && has_independent_lines(&format)
            {
                let name = std::mem::take(&mut self.metadata.name);
                self.metadata = StreamMetadata::new(self.metadata.id, name, format);
            }
        }
        if self.detected_length >= MAX_REDETECTION_BYTES {
            self.head = None;
        }
    }
}

fn has_independent_lines(format: &LogFormat) -> bool {
    matches!(format.framing(), parse::Framing::Lines)
}

impl<S: LiveSink> LiveConsumer for LiveReader<'_, S> {
    type Stream = LiveStream;
    type Framer = Framer;

    fn open_stream(&mut self, head: &StreamHead) -> Option<(LiveStream, source::Framing<Framer>)> {
        let format = match self.pipeline.detector.detect(head.text, head.is_complete) {
            Ok(format) => format,
            Err(error) => {
                if (head.is_explicit || error.resembles_access_log())
                    && self.summary.undetected_streams.insert(head.id)
                {
                    (self.summary.problems).push(format!("{}: {error}", head.name));
                }
                return None;
            }
        };
        self.summary.undetected_streams.remove(&head.id);
        self.summary.log_count += 1;
        let framing = create_framing(&format);
        let stream = LiveStream {
            head: has_independent_lines(&format).then(Vec::new),
            detected_length: head.text.len(),
            metadata: StreamMetadata::new(head.id, head.name.to_owned(), format),
        };
        Some((stream, framing))
    }

    fn find_latest_time(&mut self, stream: &LiveStream, head: &[u8], sample: &[u8]) -> Option<i64> {
        let format = &stream.metadata.format;
        let mut context = FramingContext::default();
        if let parse::Framing::OrderedLines(mut framer) = format.framing() {
            framer.frame(head, true);
            (_, context) = framer.frame(sample, true);
        }
        let chunk = self.parser.parse(format, &context, sample);
        chunk.requests().map(|request| request.time()).max()
    }

    fn consume_chunk(&mut self, stream: &mut LiveStream, chunk: Chunk<'_, FramingContext>) {
        stream.refine_format(self.pipeline, chunk.text);
        let metadata = &stream.metadata;
        let parsed_chunk = (self.parser).parse(&metadata.format, &chunk.context, chunk.text);
        let lines = LineCounts::from_chunk(&chunk, &parsed_chunk);
        if lines.rejected > 0 && self.summary.lines.rejected == 0 {
            let reason = (parsed_chunk.rejected().first())
                .map_or("longer than 1 MiB".into(), |line| line.reason.to_string());
            let name = &metadata.name;
            (self.summary.problems).push(format!("{name}: a line could not be parsed: {reason}"));
        }
        self.summary.lines += lines;
        let mut remaining = parsed_chunk.blocks().peekable();
        while remaining.peek().is_some() {
            let blocks = Vec::from_iter(remaining.by_ref().take(MAX_BLOCKS_PER_GROUP));
            (self.enricher).enrich_blocks(&blocks, metadata, None, |batch| {
                self.sink.consume_batch(batch);
            });
        }
    }

    fn report_error(&mut self, name: &str, error: FollowError) {
        self.summary.has_read_errors = true;
        self.summary.problems.push(format!("{name}: {error}"));
    }
}
