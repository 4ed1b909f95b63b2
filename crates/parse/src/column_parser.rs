//! Parses Parquet rows from their columns, with the same result as from their JSON lines.

use crawltally_model::{LANES, iter_set_bits, low_bits_mask};
use crawltally_source::ColumnBatch;
use fearless_simd::{Level, dispatch};

use crate::block::Block;
use crate::block_parser::ParseOutput;
use crate::chunk::{ChunkCounts, ParsedChunk};
use crate::chunk_text::ChunkText;
use crate::field::Field;
use crate::format::{FormatId, LogFormat, Syntax};
use crate::keys::{KeyBinding, KeyMap, MatchedKeys};
use crate::lines::Line;
use crate::record::{Record, Span};
use crate::scalar_parser::ParseContext;
use crate::value::ValueDecoder;
use crate::value::time::TimestampParser;
use crate::vectorized::cursors::GatherSource;

/// The columns of a table that the fields of its format need.
pub struct ColumnProjection {
    format: LogFormat,
    keys: MatchedKeys,
    /// Ascending indexes into the table's columns.
    pub column_indexes: Vec<usize>,
    /// The field of each column that has one, with the column's position in `column_indexes`.
    fields: Vec<(Field, usize)>,
    /// The position of each column that gives the duration if those before it are null.
    fallback_durations: Vec<(KeyBinding, usize)>,
}

impl ColumnProjection {
    /// `format` is the format of the table's JSON lines. Returns `None` if they must be parsed as
    /// text, as when one column holds whole log lines.
    pub fn new(format: &LogFormat, column_names: &[String]) -> Option<Self> {
        let map = get_key_map(format)?;
        let bindings = column_names.iter().map(String::as_bytes);
        let bindings = Vec::from_iter(bindings.map(|name| map.look_up_top_level(name)));
        let mut ranks = Vec::from_iter(
            (bindings.iter()).filter_map(|binding| Some((binding.field?, binding.rank))),
        );
        ranks.sort_unstable();
        // The JSON parser resolves a repeated key row by row.
        let has_repeated_key = ranks.array_windows().any(|[left, right]| left == right);
        let (assigned_fields, keys) = map.assign_fields(&bindings);
        if has_repeated_key || !keys.describes_request() {
            return None;
        }
        let (mut column_indexes, mut fields, mut fallback_durations) = (vec![], vec![], vec![]);
        for (index, binding) in bindings.into_iter().enumerate() {
            match (assigned_fields[index], binding.field) {
                (Some(field), _) => fields.push((field, column_indexes.len())),
                (None, Some(Field::Duration)) => {
                    fallback_durations.push((binding, column_indexes.len()))
                }
                _ => continue,
            }
            column_indexes.push(index);
        }
        fallback_durations.sort_by_key(|(binding, _)| binding.rank);
        Some(Self {
            format: format.clone(),
            keys,
            column_indexes,
            fields,
            fallback_durations,
        })
    }

    /// Resets `block` to the undecoded values of the rows from `first_row` on. Returns their mask.
    fn load_block(&self, batch: &ColumnBatch, first_row: usize, block: &mut Block) -> u64 {
        let row_count = LANES.min(batch.row_count - first_row);
        block.clear(self.keys.fields);
        block.first_line = first_row;
        for &(field, position) in &self.fields {
            let (used, unused) = block[field].split_at_mut(row_count);
            used.copy_from_slice(&get_spans(batch, position)[first_row..][..row_count]);
            unused.fill(Span::EMPTY);
        }
        low_bits_mask(row_count)
    }

    /// Replaces each null duration of `block` with the value of the next column that has one.
    fn apply_fallback_durations(&self, batch: &ColumnBatch, block: &mut Block) {
        for (binding, position) in &self.fallback_durations {
            let spans = &get_spans(batch, *position)[block.first_line..];
            for lane in iter_set_bits(block.requests) {
                if bytemuck::cast::<_, [u32; 2]>(block[Field::Duration][lane])
                    == ColumnBatch::NULL_SPAN
                {
                    block[Field::Duration][lane] = spans[lane];
                    block.duration_formats[lane] = binding.duration_format;
                }
            }
        }
    }
}

/// Returns the keys of `format`, if each of its records is one JSON line with unaltered values.
fn get_key_map(LogFormat(format): &LogFormat) -> Option<&KeyMap> {
    let Syntax::Registered(FormatId::Json(index)) = format.syntax else {
        return None;
    };
    let map = &format.registry.key_maps()[index];
    let needs_text = map.definition.headerless
        || map.definition.escapes_quotes
        || map.definition.deduplication.is_some();
    (format.wrappers.is_empty() && !needs_text).then_some(map)
}

fn get_spans<'a>(batch: &ColumnBatch<'a>, position: usize) -> &'a [Span] {
    bytemuck::cast_slice(batch.get_spans(position))
}

/// Reuses its buffers, so keep one per thread.
#[derive(Default)]
pub struct ColumnParser {
    /// An empty line for each row.
    lines: Vec<Line>,
    timestamp_parser: TimestampParser,
    rewritten: Vec<u8>,
    output: ParseOutput,
}

impl ColumnParser {
    /// Parses the columns that `projection` selects. [`Request::raw`](crate::Request::raw) is empty
    /// for the resulting requests.
    ///
    /// Returns `None` if a row is rejected. The batch must then be parsed as JSON lines, because
    /// the row's other columns may match another format, and belong in the sample of rejected lines.
    pub fn parse<'a>(
        &'a mut self,
        projection: &ColumnProjection,
        batch: &ColumnBatch<'a>,
    ) -> Option<ParsedChunk<'a>> {
        let (map, text) = (
            get_key_map(&projection.format)?,
            GatherSource::new(batch.text)?,
        );
        let context = ParseContext {
            registry: &projection.format.0.registry,
            captures: &projection.format.0.captures,
        };
        let options = context.options_for_json(map, projection.keys);
        let new_indexes = self.lines.len()..batch.row_count;
        (self.lines).extend(new_indexes.map(|index| Line::new(&[], Span::EMPTY, index)));
        self.rewritten.clear();
        self.timestamp_parser.clear_zone_cache();
        let mut decoder = ValueDecoder {
            chunk: batch.text,
            rewritten: &mut self.rewritten,
            timestamp_parser: &mut self.timestamp_parser,
        };
        let (output, block_count) = (&mut self.output, batch.row_count.div_ceil(LANES));
        output.counts = ChunkCounts {
            newlines: batch.row_count as u64,
            ..ChunkCounts::default()
        };
        if output.blocks.len() < block_count {
            output.blocks.resize(block_count, Block::EMPTY);
        }
        for index in 0..block_count {
            let (block, first_row) = (&mut output.blocks[index], index * LANES);
            let lanes = projection.load_block(batch, first_row, block);
            block.requests = dispatch!(Level::new(), simd => {
                decoder.decode_block((simd, text), block, &options, lanes, 0)
            });
            projection.apply_fallback_durations(batch, block);
            output.counts.vectorized += u64::from(block.requests.count_ones());
            for row_index in iter_set_bits(lanes & !block.requests).map(|lane| first_row + lane) {
                let mut record = Record::default();
                for &(field, position) in &projection.fields {
                    record[field] = get_spans(batch, position)[row_index];
                }
                let reason = decoder.filter_record(&record, map.definition).err()?;
                output.drop_line(&self.lines[row_index], reason);
            }
        }
        ChunkText::append_padding(batch.text, &mut self.rewritten);
        Some(ParsedChunk {
            chunk_text: ChunkText {
                raw: &[],
                lines: &self.lines,
                body: batch.text,
                rewritten: &self.rewritten,
                agent_encoding: map.definition.agent_encoding,
            },
            blocks: &self.output.blocks[..block_count],
            rejected: &[],
            counts: self.output.counts,
        })
    }
}
