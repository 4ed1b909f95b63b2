//! Splits one line into cells. Quotes and brackets enclose a value, and a label may precede it.

use std::ops::Range;

use super::values;
use crate::server_message::starts_with_pattern;

/// The limit on the cells of a line, which bounds the work of inference.
const MAX_CELLS: usize = 96;
const MAX_LABEL_BYTES: usize = 40;
/// Pairs of opening and closing text.
const ENCLOSURES: [(&str, &str); 5] = [
    ("\"", "\""),
    ("[\"", "\"]"),
    ("[", "]"),
    ("(", ")"),
    ("<", ">"),
];

/// The text between two cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Separator {
    /// A tab, in a line whose cells are all `label:value`.
    Ltsv,
    /// A comma or a semicolon may be followed by a space.
    Text(&'static str),
    /// One space or tab.
    Whitespace,
}

impl Separator {
    /// In order of precedence.
    pub const ALL: [Self; 8] = [
        Self::Ltsv,
        Self::Text("\t"),
        Self::Text(" | "),
        Self::Text("|"),
        Self::Whitespace,
        Self::Text(", "),
        Self::Text(","),
        Self::Text(";"),
    ];

    /// Returns the length of the separator at the start of `text`, if there is one.
    fn measure(self, text: &[u8]) -> Option<usize> {
        match (self, text.first()?) {
            (Self::Ltsv, b'\t') | (Self::Whitespace, b' ' | b'\t') => Some(1),
            (Self::Text(separator @ ("," | ";")), _) if text.starts_with(separator.as_bytes()) => {
                Some(1 + usize::from(text.get(1) == Some(&b' ')))
            }
            (Self::Text(separator), &first) if separator.as_bytes()[0] == first => text
                .starts_with(separator.as_bytes())
                .then_some(separator.len()),
            _ => None,
        }
    }

    /// The byte of the separator that is not padding.
    fn get_distinctive_byte(self) -> u8 {
        match self {
            Self::Ltsv => b'\t',
            Self::Text(text) => text.trim_matches(' ').as_bytes()[0],
            Self::Whitespace => b' ',
        }
    }

    fn is_at_cell_end(self, text: &[u8]) -> bool {
        text.is_empty() || self.measure(text).is_some()
    }

    /// Returns the position of the first separator at or after `start`, or the length of `line`.
    fn find_cell_end(self, line: &[u8], start: usize) -> usize {
        let (first, second) = match self {
            Self::Ltsv => (b'\t', b'\t'),
            Self::Text(text) => (text.as_bytes()[0], text.as_bytes()[0]),
            Self::Whitespace => (b' ', b'\t'),
        };
        memchr::memchr2_iter(first, second, &line[start..])
            .map(|offset| start + offset)
            .find(|&position| self.is_at_cell_end(&line[position..]))
            .unwrap_or(line.len())
    }

    /// Servers escape tabs, so a client cannot add a cell to such a line.
    pub fn is_tab(self) -> bool {
        matches!(self, Self::Ltsv | Self::Text("\t"))
    }
}

/// The location of one cell in its line.
#[derive(Clone, Debug)]
pub(super) struct Cell {
    /// The whole cell, with its label and enclosure.
    pub range: Range<usize>,
    /// The end of the label and its `=` or `:`. Equals `range.start` if there is no label.
    pub label_end: usize,
    pub value: Range<usize>,
    /// The syntax, CSV or logfmt, quotes only the values that need it.
    pub has_optional_quotes: bool,
}

/// Splits `line` at `separator`. Returns `None` if it has too few or too many cells, or a quote that
/// encloses no cell.
pub(super) fn split_cells(line: &[u8], separator: Separator) -> Option<Vec<Cell>> {
    /// A time, a client, a request and a status.
    const MIN_CELLS: usize = 4;
    if separator != Separator::Whitespace {
        memchr::memchr_iter(separator.get_distinctive_byte(), line).nth(MIN_CELLS - 2)?;
    }
    let (mut cells, mut start) = (Vec::with_capacity(16), 0);
    while cells.len() < MAX_CELLS {
        let cell = read_cell(line, start, separator)?;
        let end = cell.range.end;
        cells.push(cell);
        match separator.measure(&line[end..]) {
            Some(len) => start = end + len,
            None => return (cells.len() >= MIN_CELLS).then_some(cells),
        }
    }
    None
}

fn read_cell(line: &[u8], start: usize, separator: Separator) -> Option<Cell> {
    let label_len = match separator {
        Separator::Ltsv => measure_label(&line[start..], b':')?,
        _ => measure_label(&line[start..], b'=').unwrap_or(0),
    };
    let label_end = start + label_len;
    let has_optional_quotes = match separator {
        Separator::Whitespace => label_len > 0,
        Separator::Text(text) => text.starts_with([',', ';']),
        Separator::Ltsv => false,
    };
    let enclosed = ENCLOSURES.iter().find_map(|(opening, closing)| {
        let rest = line[label_end..].strip_prefix(opening.as_bytes())?;
        let len = find_closing(rest, closing.as_bytes())?;
        let value = label_end + opening.len()..label_end + opening.len() + len;
        let end = value.end + closing.len();
        (separator.is_at_cell_end(&line[end..])).then_some((value, end, *opening == "\""))
    });
    if let Some((value, end, is_quoted)) = enclosed {
        return Some(Cell {
            range: start..end,
            label_end,
            value,
            has_optional_quotes: has_optional_quotes && is_quoted,
        });
    }
    let end = match separator {
        Separator::Whitespace => find_words_end(line, label_end, label_len > 0),
        _ => separator.find_cell_end(line, label_end),
    };
    let has_quote = find_closing(&line[label_end..end], b"\"").is_some();
    (!has_quote || separator == Separator::Ltsv).then_some(Cell {
        range: start..end,
        label_end,
        value: label_end..end,
        has_optional_quotes,
    })
}

/// Returns the length of the name and `delimiter` at the start of `text`.
fn measure_label(text: &[u8], delimiter: u8) -> Option<usize> {
    let is_name_byte = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let name = text.iter().take(MAX_LABEL_BYTES).take_while(is_name_byte);
    let len = name.count();
    (text.first()?.is_ascii_alphabetic() && text.get(len) == Some(&delimiter)).then_some(len + 1)
}

/// Returns the position of `closing` in `text`, unless an unescaped quote precedes it.
fn find_closing(text: &[u8], closing: &[u8]) -> Option<usize> {
    let mut position = 0;
    loop {
        position += memchr::memchr3(b'\\', b'"', closing[0], text.get(position..)?)?;
        if text[position] != b'\\' {
            return text[position..].starts_with(closing).then_some(position);
        }
        position += 2;
    }
}

/// Returns the end of the unenclosed value at `start`. It is one word, unless it is a list, a time
/// with a UTC offset, or a user agent.
fn find_words_end(line: &[u8], start: usize, has_label: bool) -> usize {
    let find_word_end = |start| Separator::Whitespace.find_cell_end(line, start);
    if starts_with_pattern(&line[start..], "Mozill?/9.9 ") {
        let is_before_label =
            |&space: &usize| has_label && measure_label(&line[space + 1..], b'=').is_some();
        let mut spaces = memchr::memchr_iter(b' ', &line[start..]).map(|offset| start + offset);
        let end = spaces.find(is_before_label).unwrap_or(line.len());
        return memchr::memchr(b'\t', &line[start..end]).map_or(end, |offset| start + offset);
    }
    let (mut word_start, mut end) = (start, find_word_end(start));
    while line.get(end) == Some(&b' ') {
        let next_end = find_word_end(end + 1);
        let is_continued = match (&line[word_start..end], &line[end + 1..next_end]) {
            ([entry @ .., b','], _) => values::is_address(entry) || values::is_number(entry),
            (word, next) => is_time_suffix(next) && values::has_time_of_day(word),
        };
        if !is_continued {
            break;
        }
        (word_start, end) = (end + 1, next_end);
    }
    end
}

/// Whether `word` changes the meaning of a time of day before it.
fn is_time_suffix(word: &[u8]) -> bool {
    match word {
        b"AM" | b"PM" => true,
        [b'+' | b'-', offset @ ..] => ["9999", "99:99"]
            .iter()
            .any(|pattern| offset.len() == pattern.len() && starts_with_pattern(offset, pattern)),
        _ => false,
    }
}
