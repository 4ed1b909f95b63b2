//! Decodes the field spans of a record into a request, for every syntax: filters records, unescapes
//! text, parses numbers and timestamps, and normalises the target and IP addresses.

pub(crate) mod captures;
mod columns;
pub(crate) mod date_formats;
pub(crate) mod escape;
pub(crate) mod number;
mod target;
pub(crate) mod time;

use captures::Captures;
use time::{TimestampOptions, TimestampParser};

use crate::definition::{AgentEncoding, Escape, FormatDefinition};
use crate::duration::DurationFormat;
use crate::field::{Field, FieldSet};
use crate::record::{FieldSpans, NumericFields, Record, Span};
use crate::rejection::{DropReason, Rejection};

/// The format-specific options for decoding a record's fields.
#[derive(Clone, Copy)]
pub(crate) struct DecodeOptions<'a> {
    pub definition: &'static FormatDefinition,
    pub fields: FieldSet,
    pub duration_format: Option<DurationFormat>,
    pub escape: Escape,
    /// Paths may omit their leading slash.
    pub omits_leading_slash: bool,
    pub time: TimestampOptions<'a>,
    pub captures: &'a Captures,
}

impl DecodeOptions<'_> {
    /// Whether `filter_record` can drop a record of this format.
    fn filters_records(&self) -> bool {
        self.fields.contains_any(&[Field::Kind, Field::Hop])
            || self.definition.duplicate_status.is_some()
    }

    fn percent_encoded_fields(&self) -> &'static [Field] {
        match self.definition.percent_encoded {
            true => &[Field::Target, Field::Query, Field::Referrer],
            false if self.definition.percent_encoded_referrer => &[Field::Referrer],
            false => &[],
        }
    }

    fn needs_address_normalization(&self) -> bool {
        self.definition.address_has_port
            || !self.fields.contains(Field::Address)
            || (self.definition.agent_encoding == AgentEncoding::Plus
                && self.fields.contains(Field::ForwardedFor))
    }
}

/// Decodes field values. Spans refer to `chunk` or `rewritten`.
pub(crate) struct ValueDecoder<'a> {
    pub chunk: &'a [u8],
    pub rewritten: &'a mut Vec<u8>,
    pub timestamp_parser: &'a mut TimestampParser,
}

impl ValueDecoder<'_> {
    /// Decodes a record whose spans are set. Unescaping is skipped unless `has_escapes` is set.
    pub fn decode_record(
        &mut self,
        record: &mut Record,
        options: &DecodeOptions,
        has_escapes: bool,
    ) -> Result<(), DropReason> {
        self.filter_and_unescape(record, options, has_escapes)?;
        // A quote inside a value never matches a vectorized pattern, so only this path needs this.
        if options.definition.escapes_quotes {
            self.unescape_quotes(record);
        }
        record.numbers = self.parse_numbers(record, options)?;
        record.duration_format = options.duration_format;
        self.normalize_target(record, options);
        if options.needs_address_normalization() {
            self.normalize_addresses(record, options);
        }
        Ok(())
    }

    fn parse_numbers(
        &mut self,
        record: &impl FieldSpans,
        options: &DecodeOptions,
    ) -> Result<NumericFields, Rejection> {
        let get_text = |field| record[field].resolve(self.chunk, self.rewritten);
        Ok(NumericFields {
            time: (self.timestamp_parser).parse(
                get_text(Field::Date),
                get_text(Field::Time),
                &options.time,
            )?,
            status: number::parse_status(get_text(Field::Status))
                .ok_or(Rejection::InvalidStatus)?,
            bytes: number::parse_size(get_text(Field::Bytes)).ok_or(Rejection::InvalidBytes)?,
        })
    }

    /// Filters the record, splits its captured headers, and decodes the log's escaping.
    fn filter_and_unescape(
        &mut self,
        record: &mut impl FieldSpans,
        options: &DecodeOptions,
        has_escapes: bool,
    ) -> Result<(), DropReason> {
        if options.filters_records() {
            self.filter_record(record, options.definition)?;
        }
        if options.fields.contains(Field::SampleInterval) {
            number::parse_sample_interval(self.get_text(record[Field::SampleInterval]))
                .ok_or(Rejection::InvalidSampleInterval)?;
        }
        if options.fields.contains(Field::FallbackStatus) && self.is_absent(record[Field::Status]) {
            record[Field::Status] = record[Field::FallbackStatus];
        }
        if options.fields.contains(Field::CacheLookup)
            && self.is_absent(record[Field::Cache])
            && self.get_text(record[Field::CacheLookup]) == b"true"
        {
            record[Field::Cache] = self.rewrite(|decoder| decoder.rewritten.extend(b"miss"));
        }
        if options.fields.contains(Field::Captures) {
            options.captures.assign_fields(record, self.chunk);
        }
        if has_escapes {
            self.unescape(record, options);
        }
        for &field in options.percent_encoded_fields() {
            // A referrer with a literal `://` was not encoded, so its escapes are its own.
            let is_plain = options.definition.percent_encoded_referrer
                && memchr::memmem::find(self.get_text(record[field]), b"://").is_some();
            if !is_plain {
                self.decode_span(&mut record[field], b'%');
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn get_text(&self, span: Span) -> &[u8] {
        span.resolve(self.chunk, self.rewritten)
    }

    #[inline(always)]
    fn is_absent(&self, span: Span) -> bool {
        matches!(self.get_text(span), b"" | b"-")
    }

    /// Returns the span of the text that `write` appends to `rewritten`.
    #[inline(always)]
    fn rewrite(&mut self, write: impl FnOnce(&mut Self)) -> Span {
        let start = self.rewritten.len();
        write(self);
        Span::new(
            Span::REWRITTEN_BASE + start,
            Span::REWRITTEN_BASE + self.rewritten.len(),
        )
    }

    fn append(&mut self, span: Span) {
        let range = span.range();
        match range.start.checked_sub(Span::REWRITTEN_BASE) {
            Some(start) => self
                .rewritten
                .extend_from_within(start..start + range.len()),
            None => self.rewritten.extend_from_slice(&self.chunk[range]),
        }
    }

    /// Returns an error if the record is not a request, or duplicates one.
    pub fn filter_record(
        &self,
        record: &impl FieldSpans,
        definition: &FormatDefinition,
    ) -> Result<(), DropReason> {
        let matches_any = |field, patterns: &[String]| {
            let value = self.get_text(record[field]);
            let matches_pattern = |pattern: &String| match pattern.as_bytes() {
                [prefix @ .., b'*'] => value.starts_with(prefix),
                exact => value.eq_ignore_ascii_case(exact),
            };
            patterns.iter().any(matches_pattern) || self.is_absent(record[field])
        };
        if !matches_any(Field::Kind, &definition.kinds) {
            return Err(DropReason::Skipped);
        }
        let has_status =
            |status: &String| self.get_text(record[Field::Status]) == status.as_bytes();
        if !matches_any(Field::Hop, &definition.first_hops)
            || definition.duplicate_status.as_ref().is_some_and(has_status)
        {
            return Err(DropReason::Duplicate);
        }
        Ok(())
    }

    fn unescape(&mut self, record: &mut impl FieldSpans, options: &DecodeOptions) {
        let Some(escape_byte) = options.escape.byte() else {
            return;
        };
        let mut fields = options.fields;
        if fields.contains(Field::Captures) {
            fields = fields | Captures::FIELDS;
            fields.remove(Field::Captures);
        }
        for field in fields.iter() {
            self.decode_span(&mut record[field], escape_byte);
        }
    }

    /// Removes the backslash before each quote in the user agent and the referrer.
    fn unescape_quotes(&mut self, record: &mut Record) {
        for field in [Field::UserAgent, Field::Referrer] {
            let text = &self.chunk[record[field].range()];
            if text.contains(&b'"') {
                let kept = text
                    .iter()
                    .enumerate()
                    .filter(|&(index, _)| !text[index..].starts_with(b"\\\""));
                record[field] =
                    self.rewrite(|decoder| decoder.rewritten.extend(kept.map(|(_, byte)| byte)));
            }
        }
    }

    /// Decodes the escape sequences in `span` that start with `escape_byte`.
    #[inline(always)]
    pub fn decode_span(&mut self, span: &mut Span, escape_byte: u8) {
        if memchr::memchr(escape_byte, self.get_text(*span)).is_none() {
            return;
        }
        let encoded = *span;
        *span = self.rewrite(|decoder| {
            if (encoded.start as usize) < Span::REWRITTEN_BASE {
                escape::decode(
                    decoder.chunk,
                    encoded.range(),
                    escape_byte,
                    decoder.rewritten,
                );
            } else {
                escape::decode(
                    &Vec::from(decoder.get_text(encoded)),
                    0..encoded.len(),
                    escape_byte,
                    decoder.rewritten,
                );
            }
        });
    }

    /// Decodes `+` in X-Forwarded-For, derives the peer from a forwarding header if the format has
    /// none, and removes the peer's port.
    fn normalize_addresses(&mut self, record: &mut impl FieldSpans, options: &DecodeOptions) {
        let list = record[Field::ForwardedFor];
        if options.definition.agent_encoding == AgentEncoding::Plus
            && self.get_text(list).contains(&b'+')
        {
            let start = self.rewritten.len();
            record[Field::ForwardedFor] = self.rewrite(|decoder| decoder.append(list));
            escape::plus_to_space(&mut self.rewritten[start..]);
        }
        let has_address = options.fields.contains(Field::Address);
        if !has_address && options.fields.contains(Field::AddressWithPort) {
            record[Field::Address] = self.remove_port(record[Field::AddressWithPort]);
        } else if !has_address {
            // A forwarding header was logged instead of the peer, so its last entry is the nearest
            // hop.
            let header = [
                Field::ForwardedFor,
                Field::CfConnectingIp,
                Field::TrueClientIp,
            ]
            .into_iter()
            .find(|&header| options.fields.contains(header));
            let list = record[header.unwrap_or(Field::ForwardedFor)];
            let text = self.get_text(list);
            let comma = memchr::memrchr(b',', text);
            let last_entry = text[comma.map_or(0, |comma| comma + 1)..].trim_ascii_start();
            record[Field::Address] = list.skip(text.len() - last_entry.len());
            record[Field::ForwardedFor] = list.subspan(0, comma.unwrap_or(0));
        } else if options.definition.address_has_port {
            record[Field::Address] = self.remove_port(record[Field::Address]);
        }
    }

    fn remove_port(&self, peer: Span) -> Span {
        let text = self.get_text(peer);
        let Some(colon) = text.iter().rposition(|&byte| byte == b':') else {
            return peer;
        };
        let bracket_len = usize::from(matches!(text[..colon], [b'[', .., b']']));
        peer.subspan(bracket_len, colon - bracket_len)
    }
}
