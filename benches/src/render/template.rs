//! Log line templates. `$name` inserts a value, and `$cache(HIT|MISS)` one of two words. Text
//! between `«` and `»` is omitted if its first value is empty. `«»` only terminates a name.

use std::io::Write;
use std::net::IpAddr;

use jiff::Timestamp;

use super::escape::{Escape, Escaper};
use crate::diurnal::DAY_MS;
use crate::request::Request;

/// A field that only some formats log. Every format has the time, the path and the status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Address,
    Host,
    Method,
    Query,
    Bytes,
    Referrer,
    UserAgent,
    CacheStatus,
}

#[derive(Clone, Copy)]
enum Value {
    Text(fn(&Request) -> &str),
    /// Percent-encoded, regardless of the format's escaping.
    Encoded(fn(&Request) -> &str),
    Number(fn(&Request) -> u64),
    PaddedDigits(fn(&Request) -> u64, u32),
    Address,
    /// The address, in brackets if it is IPv6, for use before a port.
    Socket,
    BytesOrDash,
    Id,
    /// An index into `DateCache::texts`.
    Date(usize),
    TimeOfDay,
    /// The line that a wrapper wraps.
    WrappedLine,
}

#[rustfmt::skip]
const VARIABLES: &[(&str, Option<Field>, Value)] = &[
    ("ip", Some(Field::Address), Value::Address),
    ("socket", Some(Field::Address), Value::Socket),
    ("host", Some(Field::Host), Value::Text(|request| &request.host)),
    ("method", Some(Field::Method), Value::Text(|request| request.method)),
    ("target", Some(Field::Query), Value::Text(|request| &request.target)),
    ("path", None, Value::Text(|request| request.path_and_query().0)),
    ("relative_path", None, Value::Text(|request| &request.path_and_query().0[1..])),
    ("query", Some(Field::Query), Value::Text(|request| request.path_and_query().1)),
    ("protocol", None, Value::Text(|request| request.protocol)),
    ("status", None, Value::Number(|request| request.status.into())),
    ("bytes", Some(Field::Bytes), Value::Number(|request| request.bytes)),
    ("bytes_or_dash", Some(Field::Bytes), Value::BytesOrDash),
    ("referrer", Some(Field::Referrer), Value::Text(|request| &request.referrer)),
    ("agent", Some(Field::UserAgent), Value::Text(|request| &request.user_agent)),
    ("encoded_agent", Some(Field::UserAgent), Value::Encoded(|request| &request.user_agent)),
    ("date", None, Value::Date(0)),
    ("clf_date", None, Value::Date(1)),
    ("syslog_date", None, Value::Date(2)),
    ("clock", None, Value::TimeOfDay),
    ("epoch", None, Value::Number(|request| request.time_ms as u64 / 1000)),
    ("ms", None, Value::PaddedDigits(|request| request.time_ms as u64, 3)),
    ("end_ms", None, Value::Number(|request| request.time_ms as u64 + u64::from(request.duration_ms))),
    ("took", None, Value::Number(|request| request.duration_ms.into())),
    ("took_s", None, Value::Number(|request| u64::from(request.duration_ms) / 1000)),
    ("took_ms", None, Value::PaddedDigits(|request| request.duration_ms.into(), 3)),
    ("received", None, Value::Number(Request::request_bytes)),
    ("port", None, Value::Number(Request::client_port)),
    ("id", None, Value::Id),
    ("line", None, Value::WrappedLine),
];

enum Segment {
    Literal(&'static str),
    Value(Value),
    Cache {
        hit: &'static str,
        miss: &'static str,
    },
    Optional(Vec<Segment>),
}

/// The current day in each date format, cached to avoid formatting it for every line.
#[derive(Default)]
struct DateCache {
    day: Option<i64>,
    texts: [String; 3],
}

pub(super) struct Template {
    segments: Vec<Segment>,
    fields: Vec<Field>,
    escaper: Escaper,
    encoder: Escaper,
    empty_value: &'static str,
    date_cache: DateCache,
}

impl Template {
    pub(super) fn new(text: &'static str, escape: Escape, empty_value: &'static str) -> Self {
        let (mut segments, mut fields) = (Vec::new(), Vec::new());
        for (index, part) in text.split(['«', '»']).enumerate() {
            let compiled = compile_segments(part, &mut fields);
            if index % 2 == 0 {
                segments.extend(compiled);
            } else {
                segments.push(Segment::Optional(compiled));
            }
        }
        let (escaper, encoder) = (Escaper::new(escape), Escaper::new(Escape::Percent));
        Self {
            segments,
            fields,
            escaper,
            encoder,
            empty_value,
            date_cache: DateCache::default(),
        }
    }

    pub(super) fn carries(&self, field: Field) -> bool {
        self.fields.contains(&field)
    }

    pub(super) fn write(&mut self, request: &Request, wrapped_line: &[u8], output: &mut Vec<u8>) {
        let day = Some(request.time_ms / DAY_MS);
        if self.date_cache.day != day {
            let time =
                Timestamp::from_millisecond(request.time_ms).expect("time_ms is a valid timestamp");
            let texts =
                ["%Y-%m-%d", "%d/%b/%Y", "%b %e"].map(|format| time.strftime(format).to_string());
            self.date_cache = DateCache { day, texts };
        }
        self.write_segments(&self.segments, request, wrapped_line, output);
    }

    fn write_segments(
        &self,
        segments: &[Segment],
        request: &Request,
        wrapped_line: &[u8],
        output: &mut Vec<u8>,
    ) {
        for segment in segments {
            match segment {
                Segment::Literal(text) => output.extend_from_slice(text.as_bytes()),
                Segment::Value(value) => self.write_value(*value, request, wrapped_line, output),
                Segment::Cache { hit, miss } => {
                    output.extend_from_slice(if request.cache_hit { hit } else { miss }.as_bytes());
                }
                Segment::Optional(segments) => {
                    let first_text = segments.iter().find_map(|segment| match segment {
                        Segment::Value(Value::Text(get) | Value::Encoded(get)) => {
                            Some(get(request))
                        }
                        _ => None,
                    });
                    if first_text != Some("") {
                        self.write_segments(segments, request, wrapped_line, output);
                    }
                }
            }
        }
    }

    fn write_value(
        &self,
        value: Value,
        request: &Request,
        wrapped_line: &[u8],
        output: &mut Vec<u8>,
    ) {
        // Writing to a Vec cannot fail, so the results of `write!` are dropped.
        match (value, request.address) {
            (Value::Text(get) | Value::Encoded(get), _) if get(request).is_empty() => {
                output.extend_from_slice(self.empty_value.as_bytes());
            }
            (Value::Text(get), _) => self.escaper.write(get(request).as_bytes(), output),
            (Value::Encoded(get), _) => self.encoder.write(get(request).as_bytes(), output),
            (Value::WrappedLine, _) => self.escaper.write(wrapped_line, output),
            (Value::Number(get), _) => write_number(get(request), output),
            (Value::PaddedDigits(get, width), _) => {
                write_padded_digits(get(request), width, output)
            }
            (Value::BytesOrDash, _) if request.bytes == 0 => output.push(b'-'),
            (Value::BytesOrDash, _) => write_number(request.bytes, output),
            (Value::Socket, IpAddr::V6(address)) => drop(write!(output, "[{address}]")),
            (Value::Address | Value::Socket, address) => drop(write!(output, "{address}")),
            (Value::Id, _) => drop(write!(output, "{:016x}", request.id)),
            (Value::Date(index), _) => {
                output.extend_from_slice(self.date_cache.texts[index].as_bytes())
            }
            (Value::TimeOfDay, _) => {
                let seconds = (request.time_ms % DAY_MS / 1000) as u64;
                write_padded_digits(seconds / 3600, 2, output);
                output.push(b':');
                write_padded_digits(seconds / 60 % 60, 2, output);
                output.push(b':');
                write_padded_digits(seconds % 60, 2, output);
            }
        }
    }
}

fn compile_segments(text: &'static str, fields: &mut Vec<Field>) -> Vec<Segment> {
    let mut parts = text.split('$');
    let mut segments = Vec::from_iter(parts.next().map(Segment::Literal));
    for part in parts {
        let rest = part.trim_start_matches(|character: char| {
            character.is_ascii_lowercase() || character == '_'
        });
        let name = &part[..part.len() - rest.len()];
        if name == "cache" {
            let (words, rest) = rest[1..]
                .split_once(')')
                .expect("$cache( has a closing parenthesis");
            let (hit, miss) = words.split_once('|').expect("$cache has two alternatives");
            fields.push(Field::CacheStatus);
            segments.extend([Segment::Cache { hit, miss }, Segment::Literal(rest)]);
        } else {
            let &(_, field, value) = VARIABLES
                .iter()
                .find(|row| row.0 == name)
                .expect("template variable is in VARIABLES");
            fields.extend(field);
            segments.extend([Segment::Value(value), Segment::Literal(rest)]);
        }
    }
    segments
}

fn write_number(value: u64, output: &mut Vec<u8>) {
    output.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Writes the last `width` digits, with leading zeros.
fn write_padded_digits(value: u64, width: u32, output: &mut Vec<u8>) {
    output.extend(
        (0..width)
            .rev()
            .map(|exponent| b'0' + (value / 10u64.pow(exponent) % 10) as u8),
    );
}
