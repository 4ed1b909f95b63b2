//! The description of a line from which a pattern is compiled.

use serde::Deserialize;

use crate::field::Field;

/// How a value ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FieldTerminator {
    /// The element has no value, only a literal.
    NoValue,
    /// Ends at the first occurrence of this byte.
    Until(u8),
    /// Ends one byte before the first occurrence of this byte, as at the separator ` | `.
    UntilPadded(u8),
    /// Ends at the first non-numeric byte.
    Number,
    /// A table cell: ends at this delimiter or, if it starts with a quote, at the next quote.
    Cell(u8),
}

/// A value and the literal text after it.
#[derive(Clone, Debug)]
pub(crate) struct PatternElement {
    pub terminator: FieldTerminator,
    pub field: Option<Field>,
    /// The number of leading bytes that cannot end the value, such as the colons of a timestamp.
    pub skip: usize,
    /// The usual length of the value. The vectorized parser matches no other length.
    pub width: Option<usize>,
    /// The value is followed by a space, and may be an nginx list with `, ` or ` : ` between its
    /// entries. The vectorized parser matches only a single entry.
    pub is_list: bool,
    pub literal_after: Vec<u8>,
}

impl PatternElement {
    pub fn new(terminator: FieldTerminator, field: Option<Field>, literal_after: &[u8]) -> Self {
        Self {
            terminator,
            field,
            skip: 0,
            width: None,
            is_list: false,
            literal_after: literal_after.to_vec(),
        }
    }
}

/// What may follow the last element on a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TrailingFields {
    #[default]
    Nothing,
    /// Further fields, of which the first is unquoted.
    Unquoted,
    Any,
}

impl TrailingFields {
    #[inline(always)]
    pub fn allows(self, rest: &[u8]) -> bool {
        match (self, rest) {
            (_, []) => true,
            (Self::Nothing, _) | (Self::Unquoted, [_, b'"', ..]) => false,
            (_, [separator, ..]) => matches!(separator, b' ' | b'\t' | b'|'),
        }
    }
}
