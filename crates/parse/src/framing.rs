//! Framing: the sequential stage that decides where a file may be split into chunks, and computes
//! the context that each chunk needs from the text before it.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::civil::Date;
use memchr::memmem::{self, Finder};

use crate::definition::DeduplicationRule;
use crate::format::{DetectedFormat, Header, LogFormat, Syntax};
use crate::json::parser::JsonParser;
use crate::json::record_scanner::{JsonRecordScanner, RecordRange};
use crate::lines::{self, Line};
use crate::record::{MAX_RECORD_BYTES, Span};
use crate::registry::FormatRegistry;
use crate::table::{self, MAX_ROW_LINE_BREAKS, Table};
use crate::value::date_formats::parse_date;
use crate::wrapper::{MAX_FRAGMENT_GAP_LINES, Wrapper};

/// How a file is split into chunks.
pub enum Framing {
    /// Any sequence of complete lines is a chunk, with the default [`FramingContext`].
    Lines,
    /// The framer must receive the file's complete lines in order.
    OrderedLines(Framer),
    /// The framer must receive the file's bytes in order, split at any position.
    Bytes(Framer),
}

/// The framing state of one file.
pub struct Framer {
    split_rule: Box<SplitRule>,
    recent_ids: Option<Box<RecentIds>>,
}

/// The rule for where a chunk may end.
enum SplitRule {
    /// After any line.
    Anywhere,
    /// After a line that leaves no fragment of a wrapped line pending.
    Fragments(Wrapper, JsonParser),
    /// After a JSON record.
    Documents(JsonRecordScanner),
    /// After a complete row.
    Tables(HeaderTracker),
}

/// What the parser needs to know about a chunk besides its text.
#[derive(Default)]
pub struct FramingContext {
    /// The JSON records, if they are not lines.
    pub(crate) json_records: Vec<RecordRange>,
    /// The sections of a table, each with its start offset.
    pub(crate) sections: Vec<(usize, TableSection)>,
    /// The sorted offsets of the records that duplicate an earlier request.
    pub(crate) duplicates: Vec<u32>,
}

/// A run of lines in a table that are parsed alike.
#[derive(Clone)]
pub(crate) enum TableSection {
    /// A header, or the title above the first header.
    Header,
    /// Rows, and the date from the last `#Date:` directive.
    Rows(Arc<Table>, Option<Date>),
    /// Rows under a header that does not describe a request.
    Unknown,
}

impl Framing {
    pub(crate) fn new(format: &DetectedFormat) -> Self {
        let recent_ids = format
            .definition()
            .deduplication
            .as_ref()
            .map(|rule| Box::new(RecentIds::new(rule)));
        let split_rule = match (&format.syntax, format.record_depth, format.wrappers.first()) {
            (_, Some(depth), _) => {
                return Self::Bytes(Framer {
                    split_rule: SplitRule::Documents(JsonRecordScanner::new(depth)).into(),
                    recent_ids,
                });
            }
            (Syntax::Table(table, header), ..) => SplitRule::Tables(HeaderTracker {
                registry: format.registry.clone(),
                header: *header,
                first_table: table.clone(),
                section: if *header == Header::Row {
                    TableSection::Header
                } else {
                    TableSection::Rows(table.clone(), None)
                },
                day: None,
            }),
            (.., Some(&wrapper)) if wrapper.splits_lines() => {
                SplitRule::Fragments(wrapper, JsonParser::default())
            }
            _ if recent_ids.is_some() => SplitRule::Anywhere,
            _ => return Self::Lines,
        };
        Self::OrderedLines(Framer {
            split_rule: split_rule.into(),
            recent_ids,
        })
    }
}

impl LogFormat {
    /// Creates the framing that splits one file of this format into chunks.
    pub fn framing(&self) -> Framing {
        Framing::new(&self.0)
    }

    /// Frames the complete records in `head` as one chunk. `is_complete` is set if `head` is the
    /// entire file.
    pub(crate) fn frame_head<'a>(
        &self,
        head: &'a [u8],
        is_complete: bool,
    ) -> (&'a [u8], FramingContext) {
        let complete_lines = lines::trim_partial_line(head, is_complete);
        let (len, context) = match self.framing() {
            Framing::Lines => (complete_lines.len(), FramingContext::default()),
            Framing::OrderedLines(mut framer) => framer.frame(complete_lines, is_complete),
            Framing::Bytes(mut framer) => framer.frame(head, is_complete),
        };
        (&head[..len], context)
    }
}

impl Framer {
    /// Returns the length of the next chunk at the start of `text`, and its context. The next
    /// call's `text` must start with the remainder, which is at most 1 MiB, and empty if `is_last`.
    pub fn frame(&mut self, text: &[u8], is_last: bool) -> (usize, FramingContext) {
        let mut context = FramingContext::default();
        let limit_remainder = |chunk_len: usize| {
            if is_last || text.len() - chunk_len > MAX_RECORD_BYTES {
                text.len()
            } else {
                chunk_len
            }
        };
        let chunk_len = match &mut *self.split_rule {
            SplitRule::Anywhere => text.len(),
            SplitRule::Fragments(wrapper, json_parser) => {
                limit_remainder(find_last_complete_line_end(*wrapper, json_parser, text))
            }
            SplitRule::Tables(tracker) => {
                let chunk_len = limit_remainder(tracker.find_last_complete_row_end(text));
                context.sections = tracker.find_sections(&text[..chunk_len]);
                chunk_len
            }
            SplitRule::Documents(scanner) => {
                let chunk_len;
                (chunk_len, context.json_records) = scanner.scan(text, is_last);
                chunk_len
            }
        };
        if let Some(recent_ids) = &mut self.recent_ids {
            let is_duplicate = |span: &Span| recent_ids.is_duplicate(&text[span.range()]);
            context.duplicates = match *self.split_rule {
                SplitRule::Documents(_) => context
                    .json_records
                    .iter()
                    .map(|range| range.0)
                    .filter(is_duplicate)
                    .map(|span| span.start)
                    .collect(),
                _ => lines::iter_lines(&text[..chunk_len])
                    .map(|line| line.raw)
                    .filter(is_duplicate)
                    .map(|span| span.start)
                    .collect(),
            };
        }
        (chunk_len, context)
    }
}

fn iter_lines_reversed(text: &[u8]) -> impl Iterator<Item = Line> {
    let line_before = |end: usize| {
        end.checked_sub(1)
            .map(|last| lines::find_line_at(text, last))
    };
    std::iter::successors(line_before(text.len()), move |line| {
        line_before(line.raw.start as usize)
    })
}

/// Returns the last offset at which no fragment is waiting for the rest of its line.
fn find_last_complete_line_end(
    wrapper: Wrapper,
    json_parser: &mut JsonParser,
    text: &[u8],
) -> usize {
    let (mut chunk_len, mut message) = (text.len(), Vec::new());
    loop {
        let mut is_stream_seen = [false; 2];
        let pending = iter_lines_reversed(&text[..chunk_len])
            .take(MAX_FRAGMENT_GAP_LINES + 1)
            .find(|line| {
                message.clear();
                let metadata = wrapper.extract_message(json_parser, text, line, &mut message);
                metadata.is_some_and(|metadata| {
                    !std::mem::replace(&mut is_stream_seen[metadata.stream], true)
                        && metadata.is_partial
                })
            });
        match pending {
            Some(fragment) => chunk_len = fragment.raw.start as usize,
            None => return chunk_len,
        }
    }
}

/// Tracks the header of a table, which may change within a file.
struct HeaderTracker {
    registry: Arc<FormatRegistry>,
    header: Header,
    first_table: Arc<Table>,
    section: TableSection,
    /// From the last `#Date:` directive.
    day: Option<Date>,
}

impl HeaderTracker {
    fn find_last_complete_row_end(&self, text: &[u8]) -> usize {
        let has_odd_quote_count = |line: Line| table::has_odd_quotes(&text[line.body.range()]);
        if self.header == Header::W3c
            || !iter_lines_reversed(text)
                .take(MAX_ROW_LINE_BREAKS)
                .any(has_odd_quote_count)
        {
            return text.len();
        }
        let lines: Vec<Line> = lines::iter_lines(text).collect();
        let mut rest = &lines[..];
        while let Some(first) = rest.first() {
            match self.first_table.count_continuation_lines(text, rest) {
                Some(extra_lines) => rest = &rest[extra_lines + 1..],
                None => return first.raw.start as usize,
            }
        }
        text.len()
    }

    fn find_sections(&mut self, text: &[u8]) -> Vec<(usize, TableSection)> {
        let mut sections = vec![(0, self.section.clone())];
        let first_table = self.first_table.clone();
        let finder = match self.header {
            Header::W3c => Finder::new(b"#"),
            Header::Row => Finder::new(&first_table.time_name),
            Header::None => return sections,
        };
        let mut search_from = 0;
        while let Some(offset) = text.get(search_from..).and_then(|rest| finder.find(rest)) {
            let line = lines::find_line_at(text, search_from + offset);
            search_from = line.raw.end as usize + 1;
            if self.apply_header(&text[line.body.range()]) {
                sections.extend([
                    (line.raw.start as usize, TableSection::Header),
                    (search_from, self.section.clone()),
                ]);
            }
        }
        sections
    }

    /// Updates the current section if `line` is a header or directive. Returns whether it is.
    fn apply_header(&mut self, line: &[u8]) -> bool {
        if self.header == Header::Row {
            return self
                .registry
                .get_csv_table(line)
                .map(|table| self.section = TableSection::Rows(table, None))
                .is_some();
        }
        if let Some(names) = table::strip_directive(line, "#Fields:") {
            let table = self
                .registry
                .get_w3c_table(names, self.first_table.delimiter);
            self.section = table.map_or(TableSection::Unknown, |table| {
                TableSection::Rows(table, self.day)
            });
        } else if let Some(date) = table::strip_directive(line, "#Date:") {
            self.day = parse_date(date, None).ok().map(|(day, _)| day);
            if let TableSection::Rows(_, day) = &mut self.section {
                *day = self.day;
            }
        }
        line.starts_with(b"#")
    }
}

/// The hashes of recent request ids, in two generations to bound memory.
struct RecentIds {
    id_key: Finder<'static>,
    required_key: Finder<'static>,
    newer: HashSet<u64>,
    older: HashSet<u64>,
}

impl RecentIds {
    const IDS_PER_GENERATION: usize = 50_000;

    fn new(rule: &DeduplicationRule) -> Self {
        let create_finder = |name: &str| memmem::Finder::new(&format!("\"{name}")).into_owned();
        Self {
            id_key: create_finder(&rule.id_key),
            required_key: create_finder(&rule.required_key),
            newer: HashSet::default(),
            older: HashSet::default(),
        }
    }

    /// Records the id of `record`, and returns whether it has been seen before.
    fn is_duplicate(&mut self, record: &[u8]) -> bool {
        let id = iter_members(record, &self.id_key).find(|(suffix, _)| suffix.is_empty());
        let id = id
            .and_then(|(_, value)| value.strip_prefix(b"\""))
            .and_then(|id| Some(&id[..memchr::memchr(b'"', id)?]))
            .filter(|id| !id.is_empty());
        // A table has a column with a dotted name for each member of an object.
        let is_required_object = |(suffix, value): (&[u8], &[u8])| match suffix {
            [] => value.starts_with(b"{"),
            [first, ..] => *first == b'.' && !value.starts_with(b"null"),
        };
        let Some(id) =
            id.filter(|_| iter_members(record, &self.required_key).any(is_required_object))
        else {
            return false;
        };
        if self.newer.len() == Self::IDS_PER_GENERATION {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        let hash = foldhash::quality::FixedState::default().hash_one(id);
        !self.newer.insert(hash) || self.older.contains(&hash)
    }
}

/// Finds the keys of `record` that start with the quote and the name in `key_start`. Yields the rest
/// of each name, and the text from its value on.
fn iter_members<'a>(
    record: &'a [u8],
    key_start: &'a Finder,
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    key_start.find_iter(record).filter_map(move |position| {
        let rest = &record[position + key_start.needle().len()..];
        // Inside a string, the closing quote would be escaped.
        let (suffix, rest) = rest.split_at(memchr::memchr2(b'"', b'\\', rest)?);
        let value = rest
            .strip_prefix(b"\"")?
            .trim_ascii_start()
            .strip_prefix(b":")?;
        Some((suffix, value.trim_ascii_start()))
    })
}
