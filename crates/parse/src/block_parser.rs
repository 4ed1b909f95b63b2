//! Parses lines in blocks of 64: with the vectorized parser, then with the scalar parser for the
//! lines that did not match.

use crawltally_model::{LANES, iter_set_bits, low_bits_mask};
use fearless_simd::{Level, dispatch};

use crate::address_prefix::{trim_address, trim_addresses};
use crate::block::Block;
use crate::chunk::ChunkCounts;
use crate::definition::Escape;
use crate::field::{Field, FieldSet};
use crate::format::{DetectedFormat, FormatId};
use crate::framing::TableSection;
use crate::infer::chunk_layout::ChunkLayout;
use crate::json::columns::parse_json_block;
use crate::keys::KeyMap;
use crate::layout::Layout;
use crate::lines::Line;
use crate::mode::ParseMode;
use crate::record::{MAX_RECORD_BYTES, Record, Span};
use crate::rejection::{DropReason, RejectedRecord, Rejection};
use crate::scalar_parser::{self, ScalarParser};
use crate::second_record::has_second_record;
use crate::server_message::is_collector_status_line;
use crate::simd::contains_byte;
use crate::value::{DecodeOptions, ValueDecoder};
use crate::vectorized::cursors::GatherSource;
use crate::vectorized::pattern::VectorizedLinePattern;

#[derive(Default)]
pub(crate) struct ParseOutput {
    /// Blocks from index `block_count` on are unused, and stay allocated for longer chunks.
    pub blocks: Vec<Block>,
    pub block_count: usize,
    pub rejected: Vec<RejectedRecord>,
    pub counts: ChunkCounts,
}

impl ParseOutput {
    pub fn drop_line(&mut self, line: &Line, reason: DropReason) {
        match reason {
            DropReason::Rejected(reason) => self.rejected.push(RejectedRecord {
                line: line.index,
                text: line.raw.range(),
                reason,
            }),
            DropReason::Skipped | DropReason::Duplicate => self.counts.skipped += 1,
        }
        self.counts.duplicates += u64::from(reason == DropReason::Duplicate);
    }
}

/// How the lines of a block are parsed together.
enum BlockFormat<'a> {
    /// Each line goes to the scalar parser.
    None,
    Pattern(VectorizedFormat<'a>),
    Json(&'a KeyMap),
}

/// The arguments of the vectorized parser.
struct VectorizedFormat<'a> {
    line_pattern: &'a VectorizedLinePattern,
    options: DecodeOptions<'a>,
    allows_trailing_fields: bool,
    trims_addresses: bool,
}

impl<'a> VectorizedFormat<'a> {
    fn new(line_pattern: &'a VectorizedLinePattern, options: DecodeOptions<'a>) -> Self {
        Self {
            line_pattern,
            options,
            allows_trailing_fields: true,
            trims_addresses: false,
        }
    }
}

/// Parses the lines of one chunk into `output`.
pub(crate) struct BlockParser<'a> {
    pub scalar_parser: ScalarParser<'a>,
    pub output: &'a mut ParseOutput,
    pub mode: ParseMode,
    pub next_line_index: usize,
}

impl<'a> BlockParser<'a> {
    /// Parses lines of a layout or JSON format, trying `default_format` first on each.
    pub fn parse_lines(
        &mut self,
        format: &'a DetectedFormat,
        default_format: FormatId,
        lines: &[Line],
    ) {
        let (context, chunk) = (self.scalar_parser.context, self.scalar_parser.decoder.chunk);
        // A line without the file's wrapper is not the server's output, and may be a corrupt record.
        let is_wrapped = |body: Span| {
            let index = lines.partition_point(|line| line.body.start < body.start);
            lines.get(index).is_some_and(|line| !line.lacks_wrapper)
        };
        let may_be_message = |body: Span| {
            format.definition().has_server_messages
                || (!format.wrappers.is_empty()
                    && (is_wrapped(body) || is_collector_status_line(&chunk[body.range()])))
        };
        let chunk_layout = match (&format.changed_layouts, default_format) {
            (Some(changed_layouts), FormatId::Layout(index)) => Some(ChunkLayout::new(
                changed_layouts,
                &mut self.scalar_parser,
                index,
                lines,
            )),
            _ => None,
        };
        let parse_scalar = |scalar_parser: &mut ScalarParser, body: Span, record: &mut Record| {
            let result = match &chunk_layout {
                Some(chunk_layout) => chunk_layout.parse_line(scalar_parser, body, record),
                None => (scalar_parser.parse_line(default_format, body, record))
                    .map(|format_match| format_match.outcome),
            };
            if let (Ok(Ok(())), FormatId::Layout(_)) = (&result, default_format) {
                record[Field::Address] = trim_address(chunk, record[Field::Address]);
            }
            result.unwrap_or_else(|reason| {
                let text = &chunk[body.range()];
                match scalar_parser::is_server_message(text, reason, may_be_message(body)) {
                    true => Err(DropReason::Skipped),
                    false => Err(reason.into()),
                }
            })
        };
        for block_lines in lines.chunks(LANES) {
            match default_format {
                FormatId::Layout(index) => {
                    let layout = (chunk_layout.as_ref())
                        .map_or(&context.registry.layouts()[index], ChunkLayout::get_layout);
                    let vectorized = VectorizedFormat {
                        allows_trailing_fields: (chunk_layout.as_ref())
                            .is_none_or(ChunkLayout::allows_trailing_fields),
                        trims_addresses: true,
                        ..VectorizedFormat::new(
                            &layout.line_pattern,
                            context.options_for_layout(layout),
                        )
                    };
                    let unmatched = self.parse_block(
                        block_lines,
                        BlockFormat::Pattern(vectorized),
                        parse_scalar,
                    );
                    self.reject_second_records(block_lines, unmatched, layout);
                }
                FormatId::Json(index) => {
                    let map = &context.registry.key_maps()[index];
                    self.parse_block(block_lines, BlockFormat::Json(map), parse_scalar);
                }
            }
        }
    }

    /// Adds a rejection for each request of the last block whose line has a second record. Only the
    /// `unmatched` lanes can have one. `layout` is the layout that was tried first.
    fn reject_second_records(&mut self, lines: &[Line], unmatched: u64, layout: &Layout) {
        let (index, chunk) = (
            self.output.block_count - 1,
            self.scalar_parser.decoder.chunk,
        );
        let layouts = self.scalar_parser.context.registry.layouts();
        let is_record = |line: &[u8]| {
            let (body, mut record) = (Span::new(0, line.len()), Record::default());
            (layouts.iter().chain([layout]))
                .any(|layout| layout.parse_line(line, body, true, &mut record).is_ok())
        };
        for lane in iter_set_bits(unmatched & self.output.blocks[index].requests) {
            let (line, block) = (&lines[lane], &self.output.blocks[index]);
            let get_span = |field: Field| block[field][lane];
            let is_escaped = layout.escape == Escape::Backslash;
            if has_second_record(chunk, line.body, get_span, is_escaped, is_record)
                && !layout.excludes_second_record(chunk, line.body)
            {
                self.output.drop_line(line, Rejection::SecondRecord.into());
            }
        }
    }

    /// Parses table rows, each with the header of the section that contains it.
    pub fn parse_tables(&mut self, sections: &[(usize, TableSection)], mut lines: &[Line]) {
        for (index, (_, section)) in sections.iter().enumerate() {
            let end = sections.get(index + 1).map_or(usize::MAX, |next| next.0);
            let rows;
            (rows, lines) =
                lines.split_at(lines.partition_point(|line| (line.raw.start as usize) < end));
            for block_lines in rows.chunks(LANES) {
                match section {
                    TableSection::Header => {
                        self.parse_block(block_lines, BlockFormat::None, |_, _, _| {
                            Err(DropReason::Skipped)
                        })
                    }
                    TableSection::Unknown => {
                        self.parse_block(block_lines, BlockFormat::None, |_, _, _| {
                            Err(Rejection::UnknownHeader.into())
                        })
                    }
                    TableSection::Rows(table, day) => {
                        let mut options = self.scalar_parser.context.options_for_table(table);
                        options.time.day = *day;
                        let parse_scalar =
                            |scalar_parser: &mut ScalarParser, body, record: &mut Record| {
                                scalar_parser.parse_row(table, &options, body, record)
                            };
                        self.parse_block(
                            block_lines,
                            BlockFormat::Pattern(VectorizedFormat::new(
                                &table.line_pattern,
                                options,
                            )),
                            parse_scalar,
                        )
                    }
                };
            }
        }
    }

    /// Parses up to 64 lines into the next block. Returns the mask of lines that the vectorized
    /// parser did not match.
    fn parse_block(
        &mut self,
        lines: &[Line],
        format: BlockFormat,
        parse_scalar: impl Fn(&mut ScalarParser, Span, &mut Record) -> Result<(), DropReason>,
    ) -> u64 {
        let index = self.output.block_count;
        self.output.block_count += 1;
        if self.output.blocks.len() == index {
            self.output.blocks.push(Block::EMPTY);
        }
        let block = &mut self.output.blocks[index];
        block.first_line = self.next_line_index;
        self.next_line_index += lines.len();
        match (self.mode, format) {
            (ParseMode::Scalar, _) | (_, BlockFormat::None) => block.clear(FieldSet::default()),
            (ParseMode::Vectorized(level), BlockFormat::Pattern(format)) => {
                parse_vectorized(level, lines, format, &mut self.scalar_parser.decoder, block)
            }
            (ParseMode::Vectorized(level), BlockFormat::Json(map)) => {
                parse_json_block(level, &mut self.scalar_parser, map, lines, block)
            }
        }
        self.output.counts.vectorized += u64::from(block.requests.count_ones());

        let unmatched = low_bits_mask(lines.len()) & !block.requests;
        for lane in iter_set_bits(unmatched) {
            let (line, mut record) = (&lines[lane], Record::default());
            let outcome = match line.body.len() {
                0 => Err(DropReason::Skipped),
                len if len > MAX_RECORD_BYTES => Err(Rejection::TooLong.into()),
                _ => parse_scalar(&mut self.scalar_parser, line.body, &mut record),
            };
            match outcome {
                Ok(()) => self.output.blocks[index].set_record(lane, &record),
                Err(reason) => self.output.drop_line(line, reason),
            }
        }
        unmatched
    }
}

/// Resets `block` and fills it with the requests that the vectorized parser matches.
fn parse_vectorized(
    level: Level,
    lines: &[Line],
    format: VectorizedFormat,
    decoder: &mut ValueDecoder,
    block: &mut Block,
) {
    let extent = Span {
        start: lines[0].body.start,
        end: lines[lines.len() - 1].body.end,
    };
    let text = GatherSource::new(decoder.chunk).filter(|_| extent.len() <= MAX_RECORD_BYTES);
    let Some(text) = text else {
        return block.clear(FieldSet::default());
    };
    let (line_pattern, options) = (format.line_pattern, format.options);
    block.clear(line_pattern.fields);
    dispatch!(level, simd => {
        let (escaped, escaped_quotes) = match options.escape.byte() {
            Some(byte) if contains_byte(simd, &decoder.chunk[extent.range()], byte) => {
                find_escapes(decoder.chunk, lines, byte)
            }
            _ => (0, 0),
        };
        let matching = line_pattern.match_lines(simd, text, lines, format.allows_trailing_fields, block)
            & !escaped_quotes;
        block.requests = decoder.decode_block((simd, text), block, &options, matching, escaped);
        if format.trims_addresses {
            trim_addresses((simd, text), decoder.chunk, block);
        }
    });
}

/// Returns the mask of lines that contain `escape_byte`, and the mask of those that contain `\"`,
/// which a pattern would take for a closing quote.
fn find_escapes(chunk: &[u8], lines: &[Line], escape_byte: u8) -> (u64, u64) {
    let (mut escaped, mut escaped_quotes) = (0, 0);
    let (mut index, end) = (0, lines[lines.len() - 1].body.end as usize);
    while let Some(start) = lines.get(index).map(|line| line.body.start as usize)
        && let Some(position) =
            memchr::memchr(escape_byte, &chunk[start..end]).map(|offset| start + offset)
    {
        while lines[index].body.end as usize <= position {
            index += 1;
        }
        let rest = &chunk[position..lines[index].body.end as usize];
        escaped |= 1 << index;
        escaped_quotes |= u64::from(
            memchr::memchr_iter(b'\\', rest).any(|offset| rest.get(offset + 1) == Some(&b'"')),
        ) << index;
        index += 1;
    }
    (escaped, escaped_quotes)
}
