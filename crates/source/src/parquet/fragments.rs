//! A list of text fragments in one buffer, such as the values of a batch of rows.

use std::ops::Range;

use crate::ColumnBatch;

/// A fragment up to this length is copied as one block of this size, with no call and no loop.
pub(super) const COPY_BLOCK_BYTES: usize = 64;

const JSON_NULL: &[u8] = b"null";

/// The start and end offsets of a fragment.
pub(super) type FragmentSpan = [u32; 2];

/// How values are written as text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueSyntax {
    Json,
    /// As JSON, but without quotes and escapes. Null is empty.
    Plain,
}

pub(super) struct Fragments {
    pub syntax: ValueSyntax,
    /// Starts with [`JSON_NULL`], so only null has offset 0.
    pub text: Vec<u8>,
    /// Several fragments may share a span. Valid only while `text` is shorter than 4 GiB.
    pub spans: Vec<FragmentSpan>,
}

impl Fragments {
    pub fn new(syntax: ValueSyntax) -> Self {
        Self {
            syntax,
            text: JSON_NULL.to_vec(),
            spans: Vec::new(),
        }
    }

    pub fn null_span(&self) -> FragmentSpan {
        match self.syntax {
            ValueSyntax::Json => [0, JSON_NULL.len() as u32],
            ValueSyntax::Plain => ColumnBatch::NULL_SPAN,
        }
    }

    /// Removes all fragments, but keeps the first `retained_length` bytes of the text.
    pub fn reset(&mut self, retained_length: usize) {
        self.text.truncate(retained_length);
        self.spans.clear();
    }

    /// Adds a fragment that consists of the bytes that `write` appends.
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.text.len();
        write(&mut self.text);
        self.spans.push([start as u32, self.text.len() as u32]);
    }

    /// Adds the JSON value that `write` appends, which must have no escapes.
    #[inline]
    pub fn push_json(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.text.len() as u32;
        write(&mut self.text);
        let end = self.text.len() as u32;
        let span = match (self.syntax, self.text[start as usize]) {
            (ValueSyntax::Plain, b'"') => [start + 1, end - 1],
            (_, b'n') => self.null_span(),
            _ => [start, end],
        };
        self.spans.push(span);
    }

    /// Must be called after the last `push` and before `copy_fragment`.
    pub fn add_padding(&mut self) {
        self.text.extend_from_slice(&[0; COPY_BLOCK_BYTES]);
    }

    /// Copies fragment `index` to `output` at `offset`, and returns the offset after it. Up to
    /// [`COPY_BLOCK_BYTES`] further bytes may be overwritten.
    #[inline(always)]
    pub fn copy_fragment(&self, index: usize, output: &mut [u8], offset: usize) -> usize {
        let [start, end] = self.spans[index].map(|offset| offset as usize);
        let length = end - start;
        if length <= COPY_BLOCK_BYTES {
            output[offset..offset + COPY_BLOCK_BYTES]
                .copy_from_slice(&self.text[start..start + COPY_BLOCK_BYTES]);
        } else {
            copy_long_fragment(&self.text[start..end], &mut output[offset..]);
        }
        offset + length
    }

    /// The text of the fragments at `indexes`, if they all have the same span.
    pub fn get_constant_value(&self, indexes: Range<usize>) -> Option<&[u8]> {
        let (first_span @ &[start, end], others) = self.spans[indexes].split_first()?;
        let is_constant = others.iter().all(|span| span == first_span);
        is_constant.then(|| &self.text[start as usize..end as usize])
    }

    /// The length of the longest of the fragments at `indexes`.
    pub fn get_max_length(&self, indexes: Range<usize>) -> usize {
        let lengths = self.spans[indexes].iter().map(|[start, end]| end - start);
        lengths.fold(0, u32::max) as usize
    }
}

/// Not inlined, or the compiler would merge this copy and the fixed-size one into one `memcpy` call.
#[inline(never)]
fn copy_long_fragment(fragment: &[u8], output: &mut [u8]) {
    output[..fragment.len()].copy_from_slice(fragment);
}

pub(super) fn write_json(value: &impl serde::Serialize, output: &mut Vec<u8>) {
    // Cannot fail: the output is a `Vec`, and all the value types used here are serialisable.
    let _ = serde_json::to_writer(output, value);
}
