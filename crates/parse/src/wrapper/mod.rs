//! Removes wrappers: the prefixes and envelopes that log collectors put around a server's lines.

pub(crate) mod collector_prefix;
pub(crate) mod column;
mod console;
pub(crate) mod prefix;
pub(crate) mod word;

use std::sync::LazyLock;

use collector_prefix::CollectorPrefix;
use column::MessageColumn;

use crate::definition::FormatDefinition;
use crate::field::Field;
use crate::json::parser::JsonParser;
use crate::keys::KeyMap;
use crate::lines::Line;
use crate::record::{Record, Span};
use crate::value::escape;

/// The maximum number of lines of the other stream between two fragments of one line.
pub(crate) const MAX_FRAGMENT_GAP_LINES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wrapper {
    Cri,
    /// A timestamp, a level and a logger before a JSON object.
    Console,
    AwsTail,
    Syslog,
    Timestamp,
    Compose,
    Grep,
    Docker,
    /// The JSON of journald or a log shipper, with the line as its message.
    JsonMessage,
    Csv(MessageColumn),
    /// The prefix of any other collector.
    Prefix(CollectorPrefix),
}

/// A wrapper's metadata about the line inside it.
#[derive(Clone, Copy, Default)]
pub(crate) struct WrapperMetadata {
    /// 0 for stdout, 1 for stderr.
    pub stream: usize,
    /// The line continues in the next record of the same stream.
    pub is_partial: bool,
    repeats: u16,
}

/// The key maps of `Docker` and `JsonMessage`. `Field::Request` receives the line, and
/// `Field::Kind` the stream.
static JSON_KEY_MAPS: LazyLock<[KeyMap; 2]> = LazyLock::new(|| {
    static EMPTY_DEFINITION: LazyLock<FormatDefinition> = LazyLock::new(FormatDefinition::default);
    let map = |keys: &[(Field, &str)]| {
        KeyMap::new(
            &EMPTY_DEFINITION,
            &keys
                .iter()
                .map(|&(field, key)| (field, key.into()))
                .collect::<Vec<_>>(),
        )
    };
    [
        map(&[(Field::Request, "log"), (Field::Kind, "stream")]),
        map(&[
            (Field::Request, "message"),
            (Field::Request, "textPayload"),
            (Field::Request, "log"),
        ]),
    ]
});

impl Wrapper {
    pub const PREFIXES: [Self; 7] = [
        Self::Cri,
        Self::Console,
        Self::AwsTail,
        Self::Syslog,
        Self::Timestamp,
        Self::Compose,
        Self::Grep,
    ];
    pub const JSON: [Self; 2] = [Self::Docker, Self::JsonMessage];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cri => "cri",
            Self::Console => "console",
            Self::Prefix(_) => "prefix",
            Self::AwsTail => "aws-logs-tail",
            Self::Syslog => "syslog",
            Self::Timestamp => "timestamps",
            Self::Compose => "compose",
            Self::Grep => "grep",
            Self::Docker => "docker",
            Self::JsonMessage => "json-message",
            Self::Csv(_) => "csv-message",
        }
    }

    /// Whether the wrapper may split a long line into fragments.
    pub fn splits_lines(self) -> bool {
        matches!(self, Self::Cri | Self::Docker)
    }

    /// Appends the line inside the wrapper to `output`. Returns `None` if `line` does not have this
    /// wrapper.
    pub fn extract_message(
        self,
        json_parser: &mut JsonParser,
        chunk: &[u8],
        line: &Line,
        output: &mut Vec<u8>,
    ) -> Option<WrapperMetadata> {
        let text = &chunk[line.body.range()];
        let mut metadata = WrapperMetadata::default();
        let message = match self {
            Self::Timestamp => prefix::strip_timestamp(text)?,
            Self::AwsTail => prefix::strip_aws_tail(text)?,
            Self::Compose => prefix::strip_compose(text)?,
            Self::Grep => prefix::strip_grep(text)?,
            Self::Prefix(prefix) => prefix.strip(text)?,
            Self::Console => return console::convert_to_json(text, output).map(|()| metadata),
            Self::Syslog => {
                let message = prefix::strip_syslog(text)?;
                let (message, count) = prefix::parse_repeated(message).unwrap_or((message, 1));
                metadata.repeats = count.saturating_sub(1);
                message
            }
            Self::Cri => {
                // A fragment may end in spaces, which were trimmed from the line's body.
                let spaces = chunk[line.body.end as usize..]
                    .iter()
                    .take_while(|&&byte| byte == b' ')
                    .count();
                let (message, is_stderr, is_partial) =
                    prefix::strip_cri(&chunk[line.body.start as usize..][..text.len() + spaces])?;
                metadata = WrapperMetadata {
                    stream: is_stderr.into(),
                    is_partial,
                    repeats: 0,
                };
                message
            }
            Self::Csv(column) => return column.extract_message(text, output).map(|()| metadata),
            Self::Docker | Self::JsonMessage => {
                return self.extract_json_message(json_parser, chunk, line.body, output);
            }
        };
        output.extend_from_slice(message);
        Some(metadata)
    }

    fn extract_json_message(
        self,
        json_parser: &mut JsonParser,
        chunk: &[u8],
        body: Span,
        output: &mut Vec<u8>,
    ) -> Option<WrapperMetadata> {
        let is_docker = self == Self::Docker;
        let mut record = Record::default();
        let fields = json_parser
            .parse_object(
                &JSON_KEY_MAPS[usize::from(!is_docker)],
                chunk,
                body,
                &mut record,
            )
            .ok()?
            .keys
            .fields;
        let message = fields
            .contains(Field::Request)
            .then(|| record[Field::Request].range())?;
        if is_docker && !fields.contains(Field::Kind) {
            return None;
        }
        // Collectors keep Docker's keys, in another order, but drop its line feeds. Fragments cannot
        // be detected in their output.
        let may_be_fragment = is_docker && chunk[body.range()].starts_with(b"{\"log\"");
        let start = output.len();
        if chunk[message.start - 1] == b'"' {
            escape::decode(chunk, message, b'\\', output);
        } else {
            // journald writes text that is not printable UTF-8 as an array of bytes.
            let array_start = body.start as usize
                + memchr::memrchr(b'[', &chunk[body.start as usize..message.start])?;
            let array_end =
                message.end + memchr::memchr(b']', &chunk[message.end..body.end as usize])?;
            output.extend(serde_json::from_slice::<Vec<u8>>(&chunk[array_start..=array_end]).ok()?);
        }
        let has_line_feed = output.len() > start && output.pop_if(|last| *last == b'\n').is_some();
        let stream = usize::from(chunk[record[Field::Kind].range()] == *b"stderr");
        Some(WrapperMetadata {
            stream,
            is_partial: may_be_fragment && !has_line_feed,
            repeats: 0,
        })
    }
}

/// Removes the wrappers from a chunk's lines, copying the inner lines to its own buffer.
#[derive(Default)]
pub(crate) struct Unwrapper {
    text: Vec<u8>,
    outer_text: Vec<u8>,
    outer_lines: Vec<Line>,
}

/// The fragments of one line that have been read so far.
struct PendingLine {
    line: Line,
    text: Vec<u8>,
    last_index: usize,
}

impl Unwrapper {
    /// Joins fragments, updates `lines`, and returns the text that their `body` spans now refer to.
    pub fn remove_wrappers<'a>(
        &'a mut self,
        wrappers: &[Wrapper],
        json_parser: &mut JsonParser,
        chunk: &'a [u8],
        lines: &mut Vec<Line>,
    ) -> &'a [u8] {
        for (layer, &wrapper) in wrappers.iter().enumerate() {
            std::mem::swap(&mut self.text, &mut self.outer_text);
            std::mem::swap(lines, &mut self.outer_lines);
            self.text.clear();
            lines.clear();
            let outer = if layer == 0 { chunk } else { &self.outer_text };
            remove_wrapper(
                wrapper,
                layer == 0,
                json_parser,
                (outer, &self.outer_lines),
                &mut self.text,
                lines,
            );
        }
        if wrappers.is_empty() {
            chunk
        } else {
            &self.text
        }
    }
}

/// Removes one wrapper from `outer_lines`, appending to `text` and `lines`. Lines without the
/// wrapper are copied unchanged, and get `lacks_wrapper` if it `is_outermost`.
fn remove_wrapper(
    wrapper: Wrapper,
    is_outermost: bool,
    json_parser: &mut JsonParser,
    (outer, outer_lines): (&[u8], &[Line]),
    text: &mut Vec<u8>,
    lines: &mut Vec<Line>,
) {
    let mut emit = |line: Line, start: usize, text: &mut Vec<u8>| {
        lines.push(Line {
            body: Line::new(text, Span::new(start, text.len()), 0).body,
            ..line
        });
        text.push(b'\n');
    };
    let mut pending_by_stream: [Option<PendingLine>; 2] = [None, None];
    for index in 0..=outer_lines.len() {
        let is_expired = |pending: &mut PendingLine| {
            index == outer_lines.len() || index - pending.last_index > MAX_FRAGMENT_GAP_LINES + 1
        };
        for pending in pending_by_stream
            .iter_mut()
            .filter_map(|pending| pending.take_if(is_expired))
        {
            let start = text.len();
            text.extend(pending.text);
            emit(pending.line, start, text);
        }
        let Some(&(mut line)) = outer_lines.get(index) else {
            break;
        };
        let start = text.len();
        let Some(metadata) = wrapper.extract_message(json_parser, outer, &line, text) else {
            // A CSV cell may contain line breaks, so a line need not be a whole row.
            line.lacks_wrapper |= is_outermost && !matches!(wrapper, Wrapper::Csv(_));
            text.extend_from_slice(&outer[line.body.range()]);
            emit(line, start, text);
            continue;
        };
        line.repeats = line.repeats.max(metadata.repeats);
        let pending = &mut pending_by_stream[metadata.stream];
        if metadata.is_partial || pending.is_some() {
            let fragments = pending.get_or_insert(PendingLine {
                line,
                text: Vec::new(),
                last_index: index,
            });
            fragments.text.extend(text.drain(start..));
            (fragments.line.raw.end, fragments.last_index) = (line.raw.end, index);
            let Some(joined) = pending.take_if(|_| !metadata.is_partial) else {
                continue;
            };
            text.extend(joined.text);
            line = joined.line;
        }
        emit(line, start, text);
    }
}
