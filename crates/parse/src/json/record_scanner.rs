//! Finds the records in JSON that is not one record per line: arrays, pretty-printed objects, and
//! envelopes such as `{"records": [...]}`.

use crawltally_model::{iter_set_bits, load_zero_padded, match_byte_64};
use fearless_simd::{Level, Simd, dispatch};
use serde::de::IgnoredAny;

use crate::record::{MAX_RECORD_BYTES, Span};
use crate::rejection::Rejection;
use crate::simd::{PrefixXor, find_escaped_bytes};

/// The span of a record, or of malformed text and the reason to reject it.
pub(crate) type RecordRange = (Span, Option<Rejection>);

/// An incremental scanner. Each call to `scan` must pass the text from where the previous call's
/// consumed bytes end.
pub(crate) struct JsonRecordScanner {
    /// The brace depth of a record's keys: 1 in an array, 2 in `{"records": [...]}`.
    record_depth: usize,
    depth: usize,
    /// The number of unconsumed bytes that have already been scanned.
    scanned_len: usize,
    in_string: bool,
    is_next_escaped: bool,
    /// The last consumed byte that is not whitespace.
    previous_byte: u8,
    record_start: Option<usize>,
    /// The indentation of the open record, if it starts its line.
    record_indent: Option<usize>,
    /// The open record has nested objects that are not indented, so indentation says nothing.
    is_unindented: bool,
    /// The start of the current top-level object, until a record is found inside it.
    envelope_start: Option<usize>,
    /// The start of the text between two top-level objects.
    gap_start: usize,
}

impl JsonRecordScanner {
    pub fn new(record_depth: usize) -> Self {
        Self {
            record_depth,
            depth: 0,
            scanned_len: 0,
            in_string: false,
            is_next_escaped: false,
            previous_byte: 0,
            record_start: None,
            record_indent: None,
            is_unindented: false,
            envelope_start: None,
            gap_start: 0,
        }
    }

    /// Returns the number of bytes consumed, and the records in them. `is_last` is set at the end
    /// of the file.
    pub fn scan(&mut self, text: &[u8], is_last: bool) -> (usize, Vec<RecordRange>) {
        let mut json_records = Vec::new();
        dispatch!(Level::new(), simd => self.scan_braces(simd, text, &mut json_records));
        let mut consumed = json_records.last().map_or(0, |(span, _)| span.end as usize);
        if is_last || text.len() - consumed > MAX_RECORD_BYTES {
            consumed = text.len();
            match self.record_start {
                Some(start) if !is_last && consumed - start <= MAX_RECORD_BYTES => consumed = start,
                Some(start) => {
                    let reason = if consumed - start > MAX_RECORD_BYTES {
                        Rejection::TooLong
                    } else {
                        Rejection::InvalidJson
                    };
                    json_records.push((Span::new(start, consumed), Some(reason)));
                    self.record_start = None;
                }
                None if self.depth == 0 => {
                    self.reject_stray_text(text, consumed, &mut json_records)
                }
                None => {}
            }
        }
        self.previous_byte = self.find_last_non_whitespace(text, consumed);
        self.scanned_len = text.len() - consumed;
        self.record_start = self.record_start.map(|start| start - consumed);
        self.envelope_start = self
            .envelope_start
            .and_then(|start| start.checked_sub(consumed));
        self.gap_start = self.gap_start.saturating_sub(consumed);
        (consumed, json_records)
    }

    #[inline(always)]
    fn scan_braces<S: Simd>(&mut self, simd: S, text: &[u8], json_records: &mut Vec<RecordRange>) {
        let (prefix_xor, mut base) = (PrefixXor::new(simd), self.scanned_len);
        'blocks: while base < text.len() {
            let len = (text.len() - base).min(64);
            let bytes = load_zero_padded(text, base);
            let escaped_bytes =
                find_escaped_bytes(match_byte_64(simd, &bytes, b'\\'), self.is_next_escaped);
            let quotes = match_byte_64(simd, &bytes, b'"') & !(escaped_bytes as u64);
            let mut in_string_mask = prefix_xor.compute(quotes);
            in_string_mask ^= 0u64.wrapping_sub(self.in_string.into());
            let braces = (match_byte_64(simd, &bytes, b'{') | match_byte_64(simd, &bytes, b'}'))
                & !in_string_mask;
            for bit in iter_set_bits(braces | (match_byte_64(simd, &bytes, b'\n') & in_string_mask))
            {
                match bytes[bit] {
                    b'{' => self.open_object(text, base + bit, json_records),
                    b'}' => self.close_object(base + bit + 1, json_records),
                    _ => {
                        self.reject_truncated_record(base + bit, json_records);
                        base += bit + 1;
                        continue 'blocks;
                    }
                }
            }
            self.in_string = in_string_mask >> 63 == 1;
            self.is_next_escaped = escaped_bytes >> len & 1 == 1;
            base += len;
        }
    }

    fn find_last_non_whitespace(&self, text: &[u8], position: usize) -> u8 {
        *text[..position]
            .trim_ascii_end()
            .last()
            .unwrap_or(&self.previous_byte)
    }

    fn open_object(&mut self, text: &[u8], position: usize, json_records: &mut Vec<RecordRange>) {
        let indent = self.measure_indent(text, position);
        if let Some((start, indent)) = self.record_start.zip(indent)
            && self.is_interrupted(&text[start..=position], indent)
        {
            let end = start + memchr::memrchr(b'\n', &text[start..position]).unwrap_or(0);
            json_records.push((Span::new(start, end), Some(Rejection::InvalidJson)));
            // The next record is either in the same envelope, or starts another document.
            let is_sibling = self.record_indent == Some(indent);
            self.depth = if is_sibling { self.record_depth - 1 } else { 0 };
            (self.record_start, self.gap_start) = (None, position);
        }
        if self.depth == 0 {
            self.reject_stray_text(text, position, json_records);
            self.envelope_start = Some(position);
        }
        self.depth += 1;
        // An object after a colon is part of the envelope, such as its pagination.
        if self.depth == self.record_depth && self.find_last_non_whitespace(text, position) != b':'
        {
            (self.record_start, self.envelope_start) = (Some(position), None);
            (self.record_indent, self.is_unindented) = (indent, false);
        }
    }

    /// Returns the column of the brace at `position`, if only white space and `[` precede it on its
    /// line. A bracket does not count as indentation.
    fn measure_indent(&self, text: &[u8], position: usize) -> Option<usize> {
        let before = text[..position]
            .strip_suffix(b"[")
            .unwrap_or(&text[..position]);
        match before
            .iter()
            .rposition(|byte| !matches!(byte, b' ' | b'\t'))
        {
            Some(index) => (before[index] == b'\n').then_some(before.len() - index - 1),
            None => (self.previous_byte == 0).then_some(before.len()),
        }
    }

    /// Whether the open `record` was cut off before its last byte, which is a brace that starts a line
    /// with `indent`.
    fn is_interrupted(&mut self, record: &[u8], indent: usize) -> bool {
        let record_indent = self.record_indent.unwrap_or(0);
        if indent > record_indent || self.is_unindented {
            return false;
        }
        let second_line = record
            .split(|&byte| byte == b'\n')
            .nth(1)
            .unwrap_or_default();
        let is_indented = second_line.len() - second_line.trim_ascii_start().len() > record_indent;
        let is_valid_prefix =
            || serde_json::from_slice::<IgnoredAny>(record).is_err_and(|error| error.is_eof());
        self.is_unindented = !is_indented && is_valid_prefix();
        !self.is_unindented
    }

    fn close_object(&mut self, end: usize, json_records: &mut Vec<RecordRange>) {
        /// Distinguishes an envelope without records, which is shorter, from a record without an
        /// envelope.
        const MAX_EMPTY_ENVELOPE_BYTES: usize = 160;
        if self.depth == self.record_depth
            && let Some(start) = self.record_start.take()
        {
            json_records.push((Span::new(start, end), None));
        }
        if self.depth == 1 {
            self.gap_start = end;
            if let Some(start) = self
                .envelope_start
                .take()
                .filter(|start| end - start > MAX_EMPTY_ENVELOPE_BYTES)
            {
                json_records.push((Span::new(start, end), None));
            }
        }
        self.depth = self.depth.saturating_sub(1);
    }

    /// Rejects a record whose line ends inside a string, and resets the state for the next line.
    fn reject_truncated_record(&mut self, position: usize, json_records: &mut Vec<RecordRange>) {
        let start = self.record_start.take().or(self.envelope_start.take());
        let start = start.unwrap_or(if self.depth == 0 {
            self.gap_start
        } else {
            position
        });
        json_records.push((Span::new(start, position), Some(Rejection::InvalidJson)));
        (
            self.depth,
            self.gap_start,
            self.in_string,
            self.is_next_escaped,
        ) = (0, position, false, false);
    }

    /// Rejects each line between top-level objects that contains more than punctuation.
    fn reject_stray_text(&mut self, text: &[u8], end: usize, json_records: &mut Vec<RecordRange>) {
        let gap = Span::new(self.gap_start, end);
        let is_stray = |byte: &u8| byte.is_ascii_alphanumeric();
        let mut start = 0;
        for line in text[gap.range()].split(|&byte| byte == b'\n') {
            if line.iter().any(is_stray) {
                json_records.push((
                    gap.subspan(start, start + line.len()),
                    Some(Rejection::InvalidJson),
                ));
            }
            start += line.len() + 1;
        }
        self.gap_start = end;
    }
}
