//! Parses a chunk: finds its records, removes their wrappers, and parses them in blocks.

use crawltally_model::iter_set_bits;

use crate::block::Block;
use crate::block_parser::{BlockParser, ParseOutput};
use crate::chunk::{ChunkCounts, ParsedChunk};
use crate::chunk_text::ChunkText;
use crate::format::{DetectedFormat, Header, LogFormat, Syntax};
use crate::framing::FramingContext;
use crate::infer::swapped_headers::restore_swapped_headers;
use crate::joined_records::split_joined_lines;
use crate::json::parser::JsonParser;
use crate::lines::{self, Line};
use crate::mode::ParseMode;
use crate::record::Span;
use crate::rejection::DropReason;
use crate::scalar_parser::{ParseContext, ScalarParser};
use crate::value::ValueDecoder;
use crate::value::time::TimestampParser;
use crate::wrapper::Unwrapper;

/// Parses chunks of any format. Reuses its buffers, so keep one per thread.
#[derive(Default)]
pub struct Parser {
    mode: ParseMode,
    lines: Vec<Line>,
    unwrapper: Unwrapper,
    json_parser: JsonParser,
    timestamp_parser: TimestampParser,
    rewritten: Vec<u8>,
    output: ParseOutput,
}

impl Parser {
    /// Creates a parser that uses `mode` instead of the fastest mode available.
    pub fn with_mode(mode: ParseMode) -> Self {
        Self {
            mode,
            ..Self::default()
        }
    }

    /// Parses the chunk `text`. `context` is what the file's framer returned for it.
    ///
    /// # Panics
    /// If `text` is 512 MiB or longer.
    pub fn parse<'a>(
        &'a mut self,
        format: &LogFormat,
        context: &FramingContext,
        text: &'a [u8],
    ) -> ParsedChunk<'a> {
        assert!(
            text.len() < Span::REWRITTEN_BASE / 4,
            "chunk length must be below 512 MiB to fit 32-bit offsets"
        );
        let format = &*format.0;
        self.output.block_count = 0;
        self.output.rejected.clear();
        self.output.counts = ChunkCounts::default();
        self.rewritten.clear();
        self.timestamp_parser.clear_zone_cache();
        self.find_records(format, context, text);

        let wrapped_line_count = self.lines.len();
        let body = self.unwrapper.remove_wrappers(
            &format.wrappers,
            &mut self.json_parser,
            text,
            &mut self.lines,
        );
        self.output.counts.skipped += (wrapped_line_count - self.lines.len()) as u64;
        let (initial_counts, initial_rejected_count) =
            (self.output.counts, self.output.rejected.len());
        let mut block_parser = BlockParser {
            scalar_parser: ScalarParser {
                context: ParseContext {
                    registry: &format.registry,
                    captures: &format.captures,
                },
                decoder: ValueDecoder {
                    chunk: body,
                    rewritten: &mut self.rewritten,
                    timestamp_parser: &mut self.timestamp_parser,
                },
                json_parser: &mut self.json_parser,
            },
            output: &mut self.output,
            mode: self.mode,
            next_line_index: 0,
        };
        match format.syntax {
            Syntax::Registered(default_format) => {
                block_parser.parse_lines(format, default_format, &self.lines);
                block_parser.output.rejected[initial_rejected_count..]
                    .sort_by_key(|rejected| rejected.text.start);
                // Joined lines are rare, so the chunk is parsed again instead of patched.
                if let Some(lines) = split_joined_lines(
                    &mut block_parser.scalar_parser,
                    default_format,
                    &self.lines,
                    &block_parser.output.rejected[initial_rejected_count..],
                    !format.wrappers.is_empty(),
                ) {
                    self.lines = lines;
                    block_parser
                        .output
                        .rejected
                        .truncate(initial_rejected_count);
                    block_parser.output.counts = initial_counts;
                    (
                        block_parser.output.block_count,
                        block_parser.next_line_index,
                    ) = (0, 0);
                    block_parser.parse_lines(format, default_format, &self.lines);
                }
                if let Some(changed_layouts) = &format.changed_layouts {
                    let output = &mut *block_parser.output;
                    changed_layouts.report_swapped_fields(restore_swapped_headers(
                        &block_parser.scalar_parser.decoder,
                        &mut output.blocks[..output.block_count],
                    ));
                }
            }
            Syntax::Table(..) => block_parser.parse_tables(&context.sections, &self.lines),
        }

        let ParseOutput {
            blocks,
            block_count,
            rejected,
            counts,
        } = &mut self.output;
        rejected.sort_by_key(|rejected| rejected.text.start);
        let blocks = &blocks[..*block_count];
        if !format.wrappers.is_empty() {
            let request_lines = |block: &Block| {
                let first_line = block.first_line;
                iter_set_bits(block.requests).map(move |lane| first_line + lane)
            };
            let get_repeat_count = |line: usize| u64::from(self.lines[line].repeats);
            counts.repeats = blocks
                .iter()
                .flat_map(request_lines)
                .map(get_repeat_count)
                .sum();
        }
        ChunkText::append_padding(body, &mut self.rewritten);
        let chunk_text = ChunkText {
            raw: text,
            lines: &self.lines,
            body,
            rewritten: &self.rewritten,
            agent_encoding: format.definition().agent_encoding,
        };
        ParsedChunk {
            chunk_text,
            blocks,
            rejected,
            counts: *counts,
        }
    }

    /// Fills `self.lines` with the records of `text`, except duplicates.
    fn find_records(&mut self, format: &DetectedFormat, context: &FramingContext, text: &[u8]) {
        self.lines.clear();
        let newlines = if format.record_depth.is_some() {
            self.collect_json_records(context, text)
        } else {
            lines::split_lines(self.mode, text, &mut self.lines)
        };
        self.output.counts.newlines = newlines as u64;
        if let Syntax::Table(table, Header::Row | Header::None) = &format.syntax {
            table.join_rows(text, &mut self.lines);
        }
        if !context.duplicates.is_empty() {
            let is_duplicate =
                |line: &mut Line| context.duplicates.binary_search(&line.raw.start).is_ok();
            for line in self.lines.extract_if(.., is_duplicate) {
                self.output.drop_line(&line, DropReason::Duplicate);
            }
        }
    }

    /// Fills `self.lines` with the JSON records that the framer found. Returns the number of line
    /// feeds in `text`.
    fn collect_json_records(&mut self, context: &FramingContext, text: &[u8]) -> usize {
        let count_newlines = |text| memchr::memchr_iter(b'\n', text).count();
        let (mut counted_to, mut line_index) = (0, 0);
        for &(span, rejection) in &context.json_records {
            line_index += count_newlines(&text[counted_to..span.start as usize]);
            counted_to = span.start as usize;
            let line = Line::new(text, span, line_index);
            match rejection {
                Some(reason) => self.output.drop_line(&line, reason.into()),
                None => self.lines.push(line),
            }
        }
        line_index + count_newlines(&text[counted_to..])
    }
}
