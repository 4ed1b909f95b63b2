//! Layouts: line formats defined by an nginx or Apache format string. This file has their scalar
//! parser, a backtracking matcher.

mod apache;
mod compile;
mod directive;
mod nginx;

pub(crate) use self::compile::look_up_variable;
use crate::definition::{Escape, FormatDefinition};
use crate::duration::DurationFormat;
use crate::field::{Field, FieldSet};
use crate::record::{Record, Span};
use crate::simd::is_numeric;
use crate::value::number;
use crate::vectorized::element::{FieldTerminator, PatternElement, TrailingFields};
use crate::vectorized::pattern::VectorizedLinePattern;

/// Ends a user's format string if further fields may follow it on a line.
pub(crate) const FURTHER_FIELDS: &str = " ...";

/// A compiled format string.
#[derive(Debug)]
pub(crate) struct Layout {
    pub definition: &'static FormatDefinition,
    pub escape: Escape,
    pub fields: FieldSet,
    pub duration_format: Option<DurationFormat>,
    /// The strftime pattern of the timestamp, if it cannot be parsed without one.
    pub time_pattern: Option<String>,
    pub line_pattern: VectorizedLinePattern,
    /// The number of quotes in the layout's literals. A line with fewer cannot match.
    pub quote_count: usize,
    parts: Vec<Part>,
    trailing_fields: TrailingFields,
}

#[derive(Debug)]
struct Part {
    element: PatternElement,
    /// The value may contain its terminator byte, so every later occurrence is also a possible end.
    may_contain_terminator: bool,
}

/// A token of a format string.
#[derive(Debug, PartialEq)]
enum Token {
    Text(String),
    /// A variable, by its nginx name.
    Variable(String),
    /// A timestamp, by its strftime pattern.
    Time(String),
}

impl Layout {
    /// Stores the field spans of the line `body` in `record`, and returns the length of the line
    /// without its trailing fields. On a mismatch, returns the length of the longest prefix that
    /// matched.
    ///
    /// A client can inject separators into values that the server does not escape. If the line then
    /// has several parses, the first is used, without any address field on which they differ.
    ///
    /// If `is_expected` is set, a forwarding header before the peer may contain anything. Otherwise
    /// the correct parse could be excluded, and part of the header taken for the peer.
    pub fn parse_line(
        &self,
        chunk: &[u8],
        body: Span,
        is_expected: bool,
        record: &mut Record,
    ) -> Result<usize, usize> {
        let (len, _) = self.match_line(chunk, body, is_expected, record)?;
        Ok(len)
    }

    /// Whether the line `body` matches, and no part of it can be a second record. That is so for every
    /// line that the vectorized parser matches.
    pub fn excludes_second_record(&self, chunk: &[u8], body: Span) -> bool {
        let mut record = Record::default();
        let Ok((len, false)) = self.match_line(chunk, body, true, &mut record) else {
            return false;
        };
        let get_text = |span: Span| &chunk[span.range()];
        !(self.line_pattern).may_have_second_record(get_text, |field| record[field], body.skip(len))
    }

    /// Like [`Self::parse_line`], but also returns whether a value extends past its first possible end.
    fn match_line(
        &self,
        chunk: &[u8],
        body: Span,
        is_expected: bool,
        record: &mut Record,
    ) -> Result<(usize, bool), usize> {
        let mut matcher = Matcher {
            allows_any_first_header: is_expected && self.fields.contains(Field::Address),
            layout: self,
            text: &chunk[..body.end as usize],
            spans: [Span::EMPTY; _],
            record,
            has_match: false,
            match_end: 0,
            has_match_backtracked: false,
            is_joined_line: false,
            furthest: body.start as usize,
            remaining_budget: 64 * body.len() + 4096,
        };
        matcher.match_parts(0, body.start as usize, false);
        let Matcher {
            has_match,
            match_end,
            has_match_backtracked,
            furthest,
            remaining_budget,
            ..
        } = matcher;
        if has_match && remaining_budget == 0 {
            let ambiguous_fields = self
                .parts
                .iter()
                .skip_while(|part| !part.may_contain_terminator)
                .filter_map(|part| part.element.field);
            ambiguous_fields
                .filter(|&field| FieldSet::ADDRESSES.contains(field))
                .for_each(|field| record[field] = Span::default());
        }
        if has_match {
            Ok((match_end - body.start as usize, has_match_backtracked))
        } else {
            Err(furthest - body.start as usize)
        }
    }
}

/// The state of the backtracking search over one line.
struct Matcher<'a> {
    layout: &'a Layout,
    /// The chunk, up to the end of the line.
    text: &'a [u8],
    spans: [Span; Field::COUNT],
    record: &'a mut Record,
    /// A forwarding header at the start of the line need not look like a list of IP addresses.
    allows_any_first_header: bool,
    has_match: bool,
    /// The position at which the first parse ends.
    match_end: usize,
    has_match_backtracked: bool,
    /// The line appears to be a truncated line joined to the next one.
    is_joined_line: bool,
    /// The furthest position matched without backtracking.
    furthest: usize,
    /// The number of bytes that may still be examined, which keeps the time linear in the line
    /// length.
    remaining_budget: usize,
}

impl Matcher<'_> {
    /// Matches the parts from `index` on at `start`. `has_backtracked` is set if an earlier value
    /// extends past its first possible end. Returns whether the search is finished.
    fn match_parts(&mut self, index: usize, start: usize, mut has_backtracked: bool) -> bool {
        if !has_backtracked {
            self.furthest = self.furthest.max(start);
        }
        let Some(Part {
            element,
            may_contain_terminator,
        }) = self.layout.parts.get(index)
        else {
            return self.layout.trailing_fields.allows(&self.text[start..])
                && self.record_match(start, has_backtracked);
        };
        if let Some(quote) = self.find_optional_closing_quote(element, start) {
            if let Some(field) = element.field {
                self.spans[field as usize] = Span::new(start + 1, quote);
            }
            let next_start = quote + 1 + element.literal_after.len();
            return self.text[quote + 1..].starts_with(&element.literal_after)
                && self.match_parts(index + 1, next_start, has_backtracked);
        }
        let mut search_from = self.text.len().min(start + element.skip);
        while let Some(end) = self.find_value_end(element, start, search_from, has_backtracked) {
            let literal_matches = self.text[end..]
                .iter()
                .take(element.literal_after.len())
                .eq(&element.literal_after);
            let must_be_address_list = index == 1 && !self.allows_any_first_header;
            if literal_matches
                && is_plausible(element, must_be_address_list, &self.text[start..end])
            {
                if let Some(field) = element.field {
                    self.spans[field as usize] = Span::new(start, end);
                }
                // A line truncated before its request and joined to the next parses as one line
                // with a long user name. The address is then the first client's, and the rest the
                // second's.
                if element.field.is_none()
                    && element.terminator == FieldTerminator::Until(b' ')
                    && !self.has_match
                {
                    self.is_joined_line = self.text[start..end].starts_with(b"- ");
                }
                if self.match_parts(
                    index + 1,
                    end + element.literal_after.len(),
                    has_backtracked,
                ) {
                    return true;
                }
            }
            // If quotes are escaped, an unescaped one shows that a truncated line is joined to the
            // next.
            let is_at_unescaped_quote =
                self.layout.escape == Escape::Backslash && self.text[end..].starts_with(b" \"");
            if !may_contain_terminator || end == self.text.len() || is_at_unescaped_quote {
                break;
            }
            (search_from, has_backtracked) = (end + 1, true);
        }
        self.remaining_budget == 0
    }

    /// If `element` has optional quotes and its value at `start` is quoted, returns the position of the
    /// closing quote.
    fn find_optional_closing_quote(
        &mut self,
        element: &PatternElement,
        start: usize,
    ) -> Option<usize> {
        let FieldTerminator::Cell(delimiter) = element.terminator else {
            return None;
        };
        let rest = self.text[start..].strip_prefix(b"\"")?;
        let len = self.measure_value(start + 1, start + 1, rest, b'"');
        self.remaining_budget = self.remaining_budget.saturating_sub(len);
        let is_cell_end = rest.get(len + 1).is_none_or(|&next| next == delimiter);
        (len < rest.len() && is_cell_end && self.remaining_budget > 0).then_some(start + 1 + len)
    }

    /// Returns the offset of the first unescaped `stop` in `rest`, or its length. `rest` is at
    /// `search_from`, within the value that begins at `start`.
    fn measure_value(&self, start: usize, search_from: usize, rest: &[u8], stop: u8) -> usize {
        let can_be_escaped = stop == b'"' && self.layout.escape == Escape::Backslash;
        let count_backslashes = |len: usize| {
            self.text[start..search_from + len]
                .iter()
                .rev()
                .take_while(|&&byte| byte == b'\\')
                .count()
        };
        memchr::memchr_iter(stop, rest)
            .find(|&len| !can_be_escaped || count_backslashes(len) % 2 == 0)
            .unwrap_or(rest.len())
    }

    /// Returns the first possible end, at or after `search_from`, of the value that begins at
    /// `start`.
    fn find_value_end(
        &mut self,
        element: &PatternElement,
        start: usize,
        search_from: usize,
        has_backtracked: bool,
    ) -> Option<usize> {
        /// Limits the cost of fake timestamp starts that a client injects. As in the vectorized
        /// parser, the first attempt has no limit.
        const MAX_TIMESTAMP_BYTES: usize = 64;
        let rest = &self.text[search_from..];
        let rest = if has_backtracked && element.field == Some(Field::Time) {
            &rest[..rest.len().min(MAX_TIMESTAMP_BYTES)]
        } else {
            rest
        };
        let len = match element.terminator {
            terminator if element.is_list => measure_list(rest, terminator)?,
            FieldTerminator::Number => {
                Some(rest.iter().take_while(|&&byte| is_numeric(byte)).count())
                    .filter(|&len| len > 0)?
            }
            // The vectorized parser tries only this width, and both parsers must agree.
            FieldTerminator::Until(_)
                if let Some(width) = element.width.filter(|_| !has_backtracked)
                    && (self.text.get(start + width..))
                        .is_some_and(|end| end.starts_with(&element.literal_after)) =>
            {
                start + width - search_from
            }
            FieldTerminator::UntilPadded(stop) => {
                let len = memchr::memchr(stop, rest.get(1..)?);
                len.unwrap_or(rest.len())
            }
            FieldTerminator::Until(stop) | FieldTerminator::Cell(stop) => {
                self.measure_value(start, search_from, rest, stop)
            }
            _ => 0,
        };
        self.remaining_budget = self.remaining_budget.saturating_sub(len + 8);
        (self.remaining_budget > 0).then_some(search_from + len)
    }

    /// Whether a space follows the forwarded chain, instead of a closing quote.
    fn is_chain_split(&self) -> bool {
        self.text[self.spans[Field::ForwardedFor as usize].end as usize..].starts_with(b" ")
    }

    /// Records a parse of the whole line. Returns whether no other parse can exist.
    fn record_match(&mut self, end: usize, has_backtracked: bool) -> bool {
        // A forwarded chain that ends in a comma continues in what was taken for the next value.
        let chain = &self.text[self.spans[Field::ForwardedFor as usize].range()];
        if has_backtracked && !self.has_match && chain.ends_with(b",") && self.is_chain_split() {
            return false;
        }
        if !self.has_match {
            (self.has_match, self.match_end) = (true, end);
            self.has_match_backtracked = has_backtracked;
            self.record.spans = self.spans;
            if self.is_joined_line {
                self.record[Field::Address] = Span::default();
            }
            return !has_backtracked;
        }
        for field in FieldSet::ADDRESSES.iter() {
            if self.record[field] != self.spans[field as usize] {
                self.record[field] = Span::default();
            }
        }
        false
    }
}

/// Returns the length of the nginx list, such as `502, 200 : 200`, at the start of `text`.
fn measure_list(text: &[u8], terminator: FieldTerminator) -> Option<usize> {
    let is_number = terminator == FieldTerminator::Number;
    let mut len = 0;
    loop {
        let is_in_entry = |byte: &&u8| {
            if is_number {
                is_numeric(**byte)
            } else {
                **byte != b' '
            }
        };
        len += text[len..].iter().take_while(is_in_entry).count();
        len += match text.split_at(len) {
            ([], _) if is_number => return None,
            ([.., b','], [b' ', ..]) => 1,
            (_, [b',', b' ', ..]) => 2,
            (_, [b' ', b':', b' ', ..]) => 3,
            _ => return Some(len),
        };
    }
}

/// Whether `value` is acceptable for the element's field, which prunes incorrect parses.
fn is_plausible(element: &PatternElement, must_be_address_list: bool, value: &[u8]) -> bool {
    match element.field {
        // A user name may contain the bracket that starts the timestamp.
        Some(Field::Time) => !value.iter().skip(1).any(|&byte| byte == b'['),
        // Requiring numbers here determines where an unquoted request line ends.
        Some(Field::Status | Field::Bytes) => {
            number::parse_size(value).is_some() || value.contains(&b'\\')
        }
        // A line may start with a list of IP addresses, but not with arbitrary words.
        Some(Field::ForwardedFor)
            if must_be_address_list && element.terminator == FieldTerminator::Until(b' ') =>
        {
            let last_entry_len = value
                .iter()
                .rev()
                .take(64)
                .take_while(|&&byte| byte != b',')
                .count();
            !value[value.len() - last_entry_len..]
                .trim_ascii_start()
                .contains(&b' ')
        }
        _ => true,
    }
}
