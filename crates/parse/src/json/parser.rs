//! Finds the spans of the fields in JSON records, one record or one block at a time.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use crate::block::FieldColumns;
use crate::field::FieldSet;
use crate::json::delimiters::DelimiterIndex;
use crate::json::key_cache::KeyCache;
use crate::json::record_reader::{Cursor, OuterObject, RecordReader};
use crate::json::selector::FieldSelector;
use crate::json::syntax::trim_whitespace;
use crate::keys::{KeyMap, MatchedKeys};
use crate::record::{Record, Span};
use crate::rejection::Rejection;

/// The length of the text that is indexed at a time, unless one record is longer. The text and its
/// index then stay in the L1 cache.
const WINDOW_BYTES: u32 = 12 << 10;

#[derive(Default)]
pub(crate) struct JsonParser {
    index: DelimiterIndex,
    /// Allocated on first use.
    key_cache: Option<Box<KeyCache>>,
    outer_objects: Vec<OuterObject>,
    /// The output of `parse_object`, allocated on first use.
    columns: Option<Box<FieldColumns>>,
}

/// What parsing a record found, other than the field spans.
#[derive(Clone, Copy, Default)]
pub(crate) struct ParsedObject {
    pub keys: MatchedKeys,
    /// A span that covers every backslash in the record.
    pub escapes: Span,
}

/// The records to parse, and the keys to look up in them.
#[derive(Clone, Copy)]
pub(super) struct RecordBatch<'a> {
    pub map: &'a KeyMap,
    pub text: &'a [u8],
    /// At most 64, in ascending order.
    pub bodies: &'a [Span],
}

impl JsonParser {
    /// Stores in `record` the spans of the values whose keys are in `map`.
    pub fn parse_object(
        &mut self,
        map: &KeyMap,
        chunk: &[u8],
        body: Span,
        record: &mut Record,
    ) -> Result<ParsedObject, Rejection> {
        let batch = RecordBatch {
            map,
            text: chunk,
            bodies: &[body],
        };
        let mut results = [Err(Rejection::InvalidJson)];
        let mut columns = (self.columns.take()).unwrap_or_else(allocate_columns);
        record.clear();
        for field in self
            .parse_batch(Level::new(), batch, &mut columns, &mut results)
            .iter()
        {
            record[field] = columns[field as usize][0];
        }
        self.columns = Some(columns);
        results[0]
    }

    /// Parses record `n` of `batch` into `results[n]` and lane `n` of `columns`. The spans of absent
    /// fields are not written. Returns the fields that were.
    pub(super) fn parse_batch(
        &mut self,
        level: Level,
        batch: RecordBatch,
        columns: &mut FieldColumns,
        results: &mut [Result<ParsedObject, Rejection>],
    ) -> FieldSet {
        let mut output = BatchOutput {
            columns,
            results,
            written_fields: FieldSet::default(),
        };
        let mut lane = 0;
        while let Some(&Span { start, .. }) = batch.bodies.get(lane) {
            let following = batch.bodies[lane + 1..].iter();
            let last_lane = lane
                + following
                    .take_while(|body| body.end - start <= WINDOW_BYTES)
                    .count();
            let end = batch.bodies[last_lane].end;
            dispatch!(level, simd => self.index.rebuild(simd, batch.text, Span { start, end }));
            let lanes = lane..last_lane + 1;
            lane = dispatch!(level, simd => self.parse_window(simd, batch, lanes, &mut output));
        }
        output.written_fields
    }

    /// Parses the records in `lanes`, which `self.index` covers, and returns the next lane to parse.
    /// It stops at a record that the index takes for part of a string, because an earlier one has an
    /// unpaired quote.
    #[inline(always)]
    fn parse_window<S: Simd>(
        &mut self,
        simd: S,
        batch: RecordBatch,
        lanes: Range<usize>,
        output: &mut BatchOutput,
    ) -> usize {
        let (mut positions, mut escapes) = (self.index.positions().iter(), self.index.escapes());
        let key_cache: &mut KeyCache = self.key_cache.get_or_insert_with(KeyCache::allocate);
        let mut reader = RecordReader {
            simd,
            map: batch.map,
            outer_objects: &mut self.outer_objects,
            selector: FieldSelector::new(output.columns),
        };
        for lane in lanes.clone() {
            let body = trim_whitespace(batch.text, batch.bodies[lane]);
            output.results[lane] = Err(Rejection::InvalidJson);
            if !matches!(batch.text[body.range()], [b'{', .., b'}']) {
                continue;
            }
            if positions.find(|&&position| position >= body.start) != Some(&body.start) {
                return lane;
            }
            reader.selector.start_record(lane);
            let cursor = Cursor::new(batch.text, body.start as usize, positions.clone());
            let result = reader.read_record(key_cache, cursor);
            // Copying the struct whole would stall on the recent stores to its fields.
            let keys = MatchedKeys {
                fields: reader.selector.keys.fields,
                duration_format: reader.selector.keys.duration_format,
                has_detection_key: reader.selector.keys.has_detection_key,
            };
            output.written_fields = output.written_fields | keys.fields;
            match result {
                Ok(cursor) if cursor.position + 1 == body.end as usize => {
                    positions = cursor.remaining;
                    let escapes = merge_escapes(&mut escapes, body);
                    output.results[lane] = Ok(ParsedObject { keys, escapes });
                }
                Ok(_) => {}
                Err(rejection) => output.results[lane] = Err(rejection),
            }
        }
        lanes.end
    }
}

#[cold]
#[inline(never)]
fn allocate_columns() -> Box<FieldColumns> {
    Box::new([[Span::EMPTY; _]; _])
}

/// The outputs of [`JsonParser::parse_batch`].
struct BatchOutput<'a> {
    columns: &'a mut FieldColumns,
    results: &'a mut [Result<ParsedObject, Rejection>],
    written_fields: FieldSet,
}

/// Returns a span that covers the `escapes` that overlap `body`, and removes those that do not
/// extend past it.
#[inline(always)]
fn merge_escapes(escapes: &mut &[Span], body: Span) -> Span {
    let mut merged = Span::EMPTY;
    while let [escape, rest @ ..] = *escapes
        && escape.start < body.end
    {
        if merged.end <= body.start {
            merged.start = escape.start;
        }
        merged.end = escape.end;
        if escape.end > body.end {
            break;
        }
        *escapes = rest;
    }
    merged
}
