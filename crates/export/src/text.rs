//! Encodes requests as raw lines, JSON lines or CSV.
//!
//! Nearly all log text is plain ASCII, which is copied unchanged. Other text is escaped on a slow path.

use std::marker::PhantomData;
use std::net::IpAddr;

use crawltally_pipeline::{EnrichedRequest, EnrichmentLevel, Scan};
use crawltally_render::escape;

use crate::encoder::Encoder;
use crate::output_buffer::{Cursor, OutputBuffer, TimestampFormatter};
use crate::row::{COLUMNS, Column, RowBuilder, RowVisitor, RuleCache};

pub(super) struct RawEncoder;

impl Encoder for RawEncoder {
    type Cache = ();
    type Output = OutputBuffer;

    const ENRICHMENT_LEVEL: EnrichmentLevel = EnrichmentLevel::Fields;

    #[inline]
    fn encode(&self, request: &EnrichedRequest, (): &mut (), buffer: &mut OutputBuffer) {
        let raw = request.parsed.raw();
        buffer.append_with(raw.len() + 1, |cursor| {
            cursor.write_bytes(raw);
            cursor.write_bytes(b"\n");
        });
    }
}

/// The syntax of a text format. In every dialect, strings are enclosed in double quotes.
pub(super) trait Dialect: Sync {
    const NULL: &[u8];
    const ROW_TERMINATOR: &[u8];

    /// Writes the separator, and the key if there is one.
    fn write_value_prefix(cursor: &mut Cursor, column: Column, is_first_column: bool);
    /// Whether a string that starts with `byte` may skip escaping. A spreadsheet interprets some
    /// first characters as the start of a formula.
    fn is_safe_first_byte(byte: u8) -> bool;
    /// The result is at most [`MAX_ESCAPE_EXPANSION`] times as long as `text`.
    fn escape_text(text: &str) -> String;
}

/// The maximum escaped length of one byte: `\u001b`, plus the apostrophe that disables a formula.
const MAX_ESCAPE_EXPANSION: usize = 7;
/// An upper bound on the length of a key with its punctuation and a number, time or IP address.
const MAX_FIXED_FIELD_BYTES: usize = 64;

pub(super) struct Jsonl;

impl Dialect for Jsonl {
    const NULL: &[u8] = b"null";
    const ROW_TERMINATOR: &[u8] = b"}\n";

    #[inline(always)]
    fn write_value_prefix(cursor: &mut Cursor, column: Column, is_first_column: bool) {
        if is_first_column {
            cursor.write_bytes(b"{");
        }
        cursor.write_bytes(&column.json_key.as_bytes()[usize::from(is_first_column)..]);
    }

    #[inline(always)]
    fn is_safe_first_byte(_: u8) -> bool {
        true
    }

    fn escape_text(text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    }
}

pub(super) struct Csv;

impl Dialect for Csv {
    const NULL: &[u8] = b"";
    const ROW_TERMINATOR: &[u8] = b"\n";

    #[inline(always)]
    fn write_value_prefix(cursor: &mut Cursor, _: Column, is_first_column: bool) {
        if !is_first_column {
            cursor.write_bytes(b",");
        }
    }

    #[inline(always)]
    fn is_safe_first_byte(byte: u8) -> bool {
        matches!(byte, b'.'..=b'9' | b'A'..=b'z')
    }

    fn escape_text(text: &str) -> String {
        escape::escape_spreadsheet(text).replace('"', "\"\"")
    }
}

pub(super) struct TextEncoder<'a, D> {
    row_builder: RowBuilder<'a>,
    dialect: PhantomData<D>,
}

impl<'a, D> TextEncoder<'a, D> {
    pub fn new(scan: &Scan<'a>) -> Self {
        Self {
            row_builder: RowBuilder::new(scan),
            dialect: PhantomData,
        }
    }
}

impl<D: Dialect> Encoder for TextEncoder<'_, D> {
    type Cache = (RuleCache, TimestampFormatter);
    type Output = OutputBuffer;

    fn encode(
        &self,
        request: &EnrichedRequest,
        (rule_cache, timestamp_formatter): &mut Self::Cache,
        buffer: &mut OutputBuffer,
    ) {
        let row = self.row_builder.build_row(request, rule_cache);
        let mut text_length = TextLengthCounter(0);
        row.visit_values(&mut text_length);
        buffer.append_with(
            MAX_FIXED_FIELD_BYTES * COLUMNS.len() + MAX_ESCAPE_EXPANSION * text_length.0,
            #[inline(always)]
            |cursor| {
                let mut writer = RowWriter {
                    cursor,
                    timestamp_formatter,
                    is_first_column: true,
                    dialect: PhantomData::<D>,
                };
                row.visit_values(&mut writer);
                writer.cursor.write_bytes(D::ROW_TERMINATOR);
            },
        );
    }
}

/// Sums the lengths of a row's strings.
struct TextLengthCounter(usize);

impl RowVisitor for TextLengthCounter {
    fn visit_time(&mut self, _: Column, _: i64) {}
    fn visit_address(&mut self, _: Column, _: Option<IpAddr>) {}
    fn visit_integer(&mut self, _: Column, _: Option<u64>) {}
    fn visit_duration(&mut self, _: Column, _: Option<u64>) {}
    fn visit_boolean(&mut self, _: Column, _: Option<bool>) {}

    #[inline(always)]
    fn visit_text(&mut self, _: Column, value: &[u8]) {
        self.0 += value.len();
    }
}

struct RowWriter<'a, 'b, D> {
    cursor: &'b mut Cursor<'a>,
    timestamp_formatter: &'b mut TimestampFormatter,
    is_first_column: bool,
    dialect: PhantomData<D>,
}

impl<D: Dialect> RowWriter<'_, '_, D> {
    /// Writes the column's prefix, followed by the dialect's null if `value` is `None`. Returns `value`.
    #[inline(always)]
    fn begin_value<T>(&mut self, column: Column, value: Option<T>) -> Option<T> {
        D::write_value_prefix(
            self.cursor,
            column,
            std::mem::take(&mut self.is_first_column),
        );
        if value.is_none() {
            self.cursor.write_bytes(D::NULL);
        }
        value
    }
}

impl<D: Dialect> RowVisitor for RowWriter<'_, '_, D> {
    #[inline(always)]
    fn visit_time(&mut self, column: Column, unix_seconds: i64) {
        self.begin_value(column, Some(unix_seconds));
        self.cursor.write_bytes(b"\"");
        self.timestamp_formatter
            .write_timestamp(unix_seconds, self.cursor);
        self.cursor.write_bytes(b"\"");
    }

    #[inline(always)]
    fn visit_address(&mut self, column: Column, value: Option<IpAddr>) {
        if let Some(address) = self.begin_value(column, value) {
            self.cursor.write_bytes(b"\"");
            self.cursor.write_address(address);
            self.cursor.write_bytes(b"\"");
        }
    }

    #[inline(always)]
    fn visit_text(&mut self, column: Column, value: &[u8]) {
        if let Some(text) = self.begin_value(column, Some(value).filter(|text| !text.is_empty())) {
            self.cursor.write_bytes(b"\"");
            if !(D::is_safe_first_byte(text[0]) && self.cursor.try_write_unescaped(text)) {
                self.cursor
                    .write_bytes(D::escape_text(&String::from_utf8_lossy(text)).as_bytes());
            }
            self.cursor.write_bytes(b"\"");
        }
    }

    #[inline(always)]
    fn visit_integer(&mut self, column: Column, value: Option<u64>) {
        if let Some(number) = self.begin_value(column, value) {
            self.cursor.write_integer(number);
        }
    }

    #[inline(always)]
    fn visit_duration(&mut self, column: Column, micros: Option<u64>) {
        if let Some(micros) = self.begin_value(column, micros) {
            self.cursor.write_integer(micros / 1_000);
            if micros % 1_000 != 0 {
                let digits = [100, 10, 1].map(|divisor| b'0' + (micros / divisor % 10) as u8);
                self.cursor.write_bytes(b".");
                self.cursor.write_bytes(&digits);
            }
        }
    }

    #[inline(always)]
    fn visit_boolean(&mut self, column: Column, value: Option<bool>) {
        match self.begin_value(column, value) {
            Some(true) => self.cursor.write_bytes(b"true"),
            Some(false) => self.cursor.write_bytes(b"false"),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn format_values<D: Dialect>(
        max_length: usize,
        write: impl FnOnce(&mut RowWriter<D>),
    ) -> String {
        let mut buffer = OutputBuffer::default();
        buffer.append_with(max_length, |cursor| {
            let mut writer = RowWriter {
                cursor,
                timestamp_formatter: &mut TimestampFormatter::default(),
                is_first_column: false,
                dialect: PhantomData,
            };
            write(&mut writer);
        });
        String::from_utf8(buffer.take_bytes().to_vec()).unwrap()
    }

    /// Mostly lower-case letters, with some arbitrary and special bytes.
    fn generate_text() -> impl Strategy<Value = Vec<u8>> {
        let byte = prop_oneof![12 => b'a'..=b'z', 1 => any::<u8>(), 1 => prop::sample::select(&b"\"\\=-@ \x7f\x1f"[..])];
        prop::collection::vec(byte, 1..90)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2_000, ..Config::default() })]

        #[test]
        fn text_formatting_matches_the_slow_path(text in generate_text()) {
            let (max_length, lossy) = (MAX_FIXED_FIELD_BYTES + MAX_ESCAPE_EXPANSION * text.len(), String::from_utf8_lossy(&text));
            let json = format_values::<Jsonl>(max_length, |writer| writer.visit_text(COLUMNS[2], &text));
            prop_assert_eq!(json, format!(",\"host\":{}", serde_json::to_string(&lossy).unwrap()));
            let csv = format_values::<Csv>(max_length, |writer| writer.visit_text(COLUMNS[2], &text));
            prop_assert_eq!(csv, format!(",\"{}\"", Csv::escape_text(&lossy)));
        }

        #[test]
        fn addresses_integers_and_times_match_display(address: IpAddr, number: u64, shift in 0..64, time in -1_000_000..5_000_000_000i64) {
            let csv = format_values::<Csv>(3 * MAX_FIXED_FIELD_BYTES, |writer| {
                writer.visit_address(COLUMNS[0], Some(address));
                writer.visit_integer(COLUMNS[0], Some(number >> shift));
                writer.visit_time(COLUMNS[0], time);
            });
            let time = Timestamp::from_second(time).unwrap();
            prop_assert_eq!(csv, format!(",\"{address}\",{},\"{time}\"", number >> shift));
        }
    }
}
