//! Writes JSON members in the order given, with a vendor's escaping.

use std::fmt::{Display, Write as _};
use std::io::Write as _;

use crate::render::escape::{Escape, Escaper};

pub(super) struct JsonWriter {
    output: Vec<u8>,
    escaper: Escaper,
    unescaped: String,
    /// Whether a space follows each colon and comma.
    pub is_spaced: bool,
}

impl JsonWriter {
    pub(super) fn new(escape: Escape) -> Self {
        Self {
            output: Vec::new(),
            escaper: Escaper::new(escape),
            unescaped: String::new(),
            is_spaced: false,
        }
    }

    pub(super) fn drain_into(&mut self, output: &mut Vec<u8>) {
        output.append(&mut self.output);
    }

    /// Writes a top-level object, on a line of its own.
    pub(super) fn write_record(&mut self, write_members: impl FnOnce(&mut Self)) {
        if !self.output.is_empty() {
            self.output.push(b'\n');
        }
        self.write_enclosed(*b"{}", write_members);
    }

    pub(super) fn write_string(&mut self, key: &str, value: impl Display) {
        self.write_key(key);
        self.write_quoted(value);
    }

    /// Omits the member if `value` is empty.
    pub(super) fn write_optional_string(&mut self, key: &str, value: &str) {
        if !value.is_empty() {
            self.write_string(key, value);
        }
    }

    /// Writes a `value` that displays as JSON: a number, a Boolean, `null` or an array of numbers.
    pub(super) fn write_literal(&mut self, key: &str, value: impl Display) {
        self.write_key(key);
        write!(self.output, "{value}").expect("writing to a Vec cannot fail");
    }

    pub(super) fn write_object(&mut self, key: &str, write_members: impl FnOnce(&mut Self)) {
        self.write_key(key);
        self.write_enclosed(*b"{}", write_members);
    }

    pub(super) fn write_string_array(
        &mut self,
        key: &str,
        values: impl IntoIterator<Item: Display>,
    ) {
        self.write_array(key, values, Self::write_quoted);
    }

    pub(super) fn write_object_array<T>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = T>,
        mut write_members: impl FnMut(&mut Self, T),
    ) {
        self.write_array(key, items, |json, item| {
            json.write_enclosed(*b"{}", |json| write_members(json, item));
        });
    }

    fn write_array<T>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = T>,
        mut write_item: impl FnMut(&mut Self, T),
    ) {
        self.write_key(key);
        self.write_enclosed(*b"[]", |json| {
            for item in items {
                json.write_comma();
                write_item(json, item);
            }
        });
    }

    fn write_enclosed(&mut self, [open, close]: [u8; 2], write_content: impl FnOnce(&mut Self)) {
        self.output.push(open);
        write_content(self);
        self.output.push(close);
    }

    fn write_key(&mut self, key: &str) {
        self.write_comma();
        self.output.push(b'"');
        self.output.extend_from_slice(key.as_bytes());
        self.output.push(b'"');
        self.write_punctuation(b':');
    }

    /// Writes nothing before the first member or element.
    fn write_comma(&mut self) {
        if !matches!(self.output.last(), Some(b'{' | b'[')) {
            self.write_punctuation(b',');
        }
    }

    fn write_punctuation(&mut self, byte: u8) {
        self.output.push(byte);
        self.output.extend(self.is_spaced.then_some(b' '));
    }

    fn write_quoted(&mut self, value: impl Display) {
        self.unescaped.clear();
        write!(self.unescaped, "{value}").expect("writing to a String cannot fail");
        self.output.push(b'"');
        self.escaper
            .write(self.unescaped.as_bytes(), &mut self.output);
        self.output.push(b'"');
    }
}
