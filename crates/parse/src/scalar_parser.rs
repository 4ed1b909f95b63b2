//! The scalar parser: parses one record of any registered format. It is the fallback of the
//! vectorized parser, and the reference that it is tested against.

use std::cell::LazyCell;

use crate::definition::{Escape, FormatDefinition};
use crate::duration::DurationFormat;
use crate::field::{Field, FieldSet};
use crate::format::FormatId;
use crate::json::parser::JsonParser;
use crate::keys::{KeyMap, MatchedKeys};
use crate::layout::Layout;
use crate::record::{Record, Span};
use crate::registry::FormatRegistry;
use crate::rejection::{DropReason, Rejection};
use crate::server_message;
use crate::table::Table;
use crate::value::captures::Captures;
use crate::value::time::{TimestampOptions, TimestampParser};
use crate::value::{DecodeOptions, ValueDecoder};
use crate::wrapper::prefix;
use crate::wrapper::word::WordKind;

/// The state shared by all records of a file.
#[derive(Clone, Copy)]
pub(crate) struct ParseContext<'a> {
    pub registry: &'a FormatRegistry,
    pub captures: &'a Captures,
}

impl<'a> ParseContext<'a> {
    fn create_options(
        self,
        definition: &'static FormatDefinition,
        fields: FieldSet,
        duration_format: Option<DurationFormat>,
        escape: Escape,
        utc: bool,
    ) -> DecodeOptions<'a> {
        let time = TimestampOptions {
            zone: self.registry.zone.as_ref().filter(|_| !utc),
            order: self.registry.date_order,
            ..TimestampOptions::default()
        };
        DecodeOptions {
            definition,
            fields,
            duration_format,
            escape,
            omits_leading_slash: definition.omits_leading_slash,
            time,
            captures: self.captures,
        }
    }

    pub fn options_for_layout(self, layout: &'a Layout) -> DecodeOptions<'a> {
        let mut options = self.create_options(
            layout.definition,
            layout.fields,
            layout.duration_format,
            layout.escape,
            layout.definition.utc,
        );
        options.time.pattern = layout.time_pattern.as_deref();
        options
    }

    /// The options for values that have already been unescaped.
    pub fn options_for_json(self, map: &KeyMap, keys: MatchedKeys) -> DecodeOptions<'a> {
        self.create_options(
            map.definition,
            keys.fields,
            keys.duration_format,
            Escape::None,
            map.definition.utc,
        )
    }

    pub fn options_for_table(self, table: &Table) -> DecodeOptions<'a> {
        DecodeOptions {
            omits_leading_slash: table.omits_leading_slash,
            ..self.create_options(
                table.definition,
                table.fields,
                table.duration_format,
                Escape::None,
                table.utc,
            )
        }
    }
}

/// Parses one record at a time from `decoder.chunk`.
pub(crate) struct ScalarParser<'a> {
    pub context: ParseContext<'a>,
    pub decoder: ValueDecoder<'a>,
    pub json_parser: &'a mut JsonParser,
}

/// The format that a record matched, and the result of decoding it.
#[derive(Clone, Copy)]
pub(crate) struct FormatMatch {
    pub format_id: FormatId,
    pub fields: FieldSet,
    pub outcome: Result<(), DropReason>,
}

impl ScalarParser<'_> {
    /// Tries `default_format`, then the other formats in registry order. The result therefore
    /// depends on no other record, and a client cannot make its line match a different format.
    pub fn parse_record(
        &mut self,
        default_format: Option<FormatId>,
        body: Span,
        record: &mut Record,
    ) -> Result<FormatMatch, Rejection> {
        let mut reason = Rejection::LayoutMismatch;
        if let Some(default_format) = default_format {
            match self.parse_as(default_format, true, body, record) {
                Ok(format_match) => return Ok(format_match),
                Err(rejection) => reason = rejection,
            }
        }
        let registry = self.context.registry;
        let is_json =
            self.decoder.chunk[body.range()].starts_with(b"{") && !registry.key_maps().is_empty();
        let (count, to_format_id): (_, fn(usize) -> FormatId) = match is_json {
            true => (registry.key_maps().len(), FormatId::Json),
            false => (registry.layouts().len(), FormatId::Layout),
        };
        let line = &self.decoder.chunk[body.range()];
        let quote_count = LazyCell::new(|| memchr::memchr_iter(b'"', line).count());
        let may_match = |&format_id: &FormatId| match format_id {
            _ if Some(format_id) == default_format => false,
            FormatId::Layout(index) => registry.layouts()[index].quote_count <= *quote_count,
            FormatId::Json(_) => true,
        };
        for format_id in (0..count).map(to_format_id).filter(may_match) {
            match self.parse_as(format_id, registry.requested.is_some(), body, record) {
                Ok(format_match) => return Ok(format_match),
                Err(rejection @ (Rejection::InvalidJson | Rejection::NestingTooDeep)) => {
                    return Err(rejection);
                }
                Err(rejection)
                    if reason == Rejection::LayoutMismatch
                        && (is_json || default_format.is_none()) =>
                {
                    reason = rejection
                }
                Err(rejection) if reason == Rejection::MissingKeys => reason = rejection,
                Err(_) => {}
            }
        }
        Err(reason)
    }

    /// Like [`Self::parse_record`], but also accepts a syslog header, because a file may switch to
    /// syslog after its head.
    pub fn parse_line(
        &mut self,
        default_format: FormatId,
        body: Span,
        record: &mut Record,
    ) -> Result<FormatMatch, Rejection> {
        self.parse_record(Some(default_format), body, record)
            .or_else(|reason| {
                let text = &self.decoder.chunk[body.range()];
                let message = prefix::strip_syslog(text).ok_or(reason)?;
                let message_span = body.skip(text.len() - message.len());
                self.parse_record(Some(default_format), message_span, record)
                    .or(Err(reason))
            })
    }

    /// Returns the request in the line `body`, if it has one in `layout`.
    pub fn parse_in_layout(&mut self, layout: &Layout, body: Span) -> Option<Record> {
        let (mut record, options) = (Record::default(), self.context.options_for_layout(layout));
        (layout.parse_line(self.decoder.chunk, body, true, &mut record)).ok()?;
        (self.decoder.decode_record(&mut record, &options, true)).ok()?;
        Some(record)
    }

    /// Parses the record in one format. Unless `is_expected`, a JSON record must also have one of
    /// the format's detection keys.
    fn parse_as(
        &mut self,
        format_id: FormatId,
        is_expected: bool,
        body: Span,
        record: &mut Record,
    ) -> Result<FormatMatch, Rejection> {
        let chunk = self.decoder.chunk;
        let (options, has_escapes) = match format_id {
            FormatId::Layout(index) => {
                let layout = &self.context.registry.layouts()[index];
                layout
                    .parse_line(chunk, body, is_expected, record)
                    .map_err(|_| Rejection::LayoutMismatch)?;
                if layout.definition.requires_domain
                    && !is_expected
                    && WordKind::classify(&chunk[record[Field::Host].range()]) != WordKind::Host
                {
                    return Err(Rejection::LayoutMismatch);
                }
                let first_escape = layout
                    .escape
                    .byte()
                    .and_then(|escape_byte| memchr::memchr(escape_byte, &chunk[body.range()]));
                (
                    self.context.options_for_layout(layout),
                    first_escape.is_some(),
                )
            }
            FormatId::Json(index) => {
                let map = &self.context.registry.key_maps()[index];
                if map.definition.headerless {
                    return Err(Rejection::MissingKeys);
                }
                let parsed = self.json_parser.parse_object(map, chunk, body, record)?;
                let matched_keys = parsed.keys;
                if !parsed.escapes.is_empty() {
                    for field in matched_keys.fields.iter() {
                        self.decoder.decode_span(&mut record[field], b'\\');
                    }
                }
                let is_other_kind = is_expected
                    && self.decoder.filter_record(record, map.definition)
                        == Err(DropReason::Skipped);
                if !(matched_keys.identifies(map.definition)
                    || (is_expected && matched_keys.describes_request())
                    || is_other_kind)
                {
                    return Err(Rejection::MissingKeys);
                }
                (self.context.options_for_json(map, matched_keys), false)
            }
        };
        match self.decoder.decode_record(record, &options, has_escapes) {
            Err(DropReason::Rejected(reason)) => Err(reason),
            outcome => Ok(FormatMatch {
                format_id,
                fields: options.fields,
                outcome,
            }),
        }
    }

    pub fn parse_row(
        &mut self,
        table: &Table,
        options: &DecodeOptions,
        body: Span,
        record: &mut Record,
    ) -> Result<(), DropReason> {
        table.parse_row(self.decoder.chunk, body, record, self.decoder.rewritten)?;
        self.decoder.decode_record(record, options, false)
    }
}

/// Whether a line that matches no format is a comment or a server message, as opposed to a corrupt
/// request.
pub(crate) fn is_server_message(line: &[u8], reason: Rejection, has_server_messages: bool) -> bool {
    let has_key = |key: &str| memchr::memmem::find(line, key.as_bytes()).is_some();
    match reason {
        Rejection::MissingKeys => {
            has_server_messages
                || (has_key("\"level\"") && !server_message::looks_like_request(line))
        }
        Rejection::LayoutMismatch | Rejection::InvalidJson | Rejection::InvalidTime
            if !line.starts_with(b"{") =>
        {
            server_message::is_error_log_line(line)
                || ((has_server_messages || line.starts_with(b"#"))
                    && !server_message::looks_like_request(line))
        }
        _ => false,
    }
}

/// Returns `fields` and the fields derived from them in the decoded `record`.
pub(crate) fn add_derived_fields(mut fields: FieldSet, record: &Record) -> FieldSet {
    if fields.contains(Field::Request) {
        fields = fields | FieldSet::from_slice(&[Field::Method, Field::Target]);
    }
    for field in [Field::Address, Field::Host, Field::Status, Field::Cache] {
        if !record[field].is_empty() {
            fields.insert(field);
        }
    }
    fields
}

/// Parses one table row without a chunk.
pub(crate) fn parse_single_row(
    registry: &FormatRegistry,
    table: &Table,
    row: &[u8],
    record: &mut Record,
) -> Result<(), DropReason> {
    let context = ParseContext {
        registry,
        captures: &Captures::default(),
    };
    let decoder = ValueDecoder {
        chunk: row,
        rewritten: &mut Vec::new(),
        timestamp_parser: &mut TimestampParser::default(),
    };
    let mut scalar_parser = ScalarParser {
        context,
        decoder,
        json_parser: &mut JsonParser::default(),
    };
    scalar_parser.parse_row(
        table,
        &context.options_for_table(table),
        Span::new(0, row.len()),
        record,
    )
}
