//! Chooses a format by parsing a sample of records, each of which votes for the format that it
//! matches.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::detect::leading_fields::LeadingFieldStats;
use crate::detect::prefixed_records::has_absorbed_prefix;
use crate::field::{Field, FieldSet};
use crate::format::{DetectedFormat, FormatId, Syntax};
use crate::json::parser::JsonParser;
use crate::json::record_scanner::JsonRecordScanner;
use crate::lines::{self, Line, iter_non_blank_lines};
use crate::record::Record;
use crate::registry::FormatRegistry;
use crate::rejection::DropReason;
use crate::scalar_parser::{self, ParseContext, ScalarParser};
use crate::server_message;
use crate::table;
use crate::value::ValueDecoder;
use crate::value::captures::Captures;
use crate::value::time::TimestampParser;
use crate::wrapper::column::MessageColumn;
use crate::wrapper::{Unwrapper, Wrapper, prefix};

/// This many records determine the format, if they agree and have the essential fields.
pub(super) const MIN_SAMPLE_RECORDS: usize = 3;
/// The maximum number of records to sample otherwise.
pub(super) const MAX_SAMPLE_RECORDS: usize = 256;
pub(super) const MAX_WRAPPERS: usize = 3;

/// If `text` is `[]` or `{"records": []}`, returns the depth that its records would have.
fn get_empty_document_depth(text: &[u8]) -> Option<usize> {
    let is_punctuation = |byte: &&u8| byte.is_ascii_punctuation();
    let short_text = (text.len() <= 64).then_some(text)?;
    let punctuation: Vec<u8> = short_text.iter().filter(is_punctuation).copied().collect();
    match punctuation.as_slice() {
        b"[]" if !text.iter().any(u8::is_ascii_alphanumeric) => Some(1),
        br#"{"":[]}"# => Some(2),
        _ => None,
    }
}

/// Any timestamp followed by a word matches this wrapper, so it needs more evidence. Only requests
/// count, because the first word of a server message may look like a syslog tag.
fn is_aws_tail(text: &[u8], lines: impl Iterator<Item = Line>) -> bool {
    let lines = lines
        .take(MAX_SAMPLE_RECORDS)
        .map(|line| &text[line.body.range()]);
    let requests = lines.filter(|line| server_message::looks_like_request(line));
    requests
        .take(MIN_SAMPLE_RECORDS)
        .any(prefix::is_from_aws_tail)
}

pub(super) struct FormatSampler<'a> {
    pub registry: &'a Arc<FormatRegistry>,
    pub json_parser: &'a mut JsonParser,
    /// An unknown prefix has been removed. A nested search for another would take quadratic time.
    pub is_inside_prefix: bool,
}

/// The format that most sampled records matched.
pub(super) struct FormatSample {
    pub detected: DetectedFormat,
    pub parsed_count: usize,
    pub unparsed_count: usize,
    /// The number of parsed records whose first field appears to include a prefix.
    pub absorbed_prefix_count: usize,
    is_first_parsed: bool,
    /// Sampling more records is unnecessary.
    is_conclusive: bool,
}

impl FormatSample {
    /// Converts a sample of the lines inside `wrapper` to a sample of the wrapped lines.
    pub fn wrap_in(mut self, wrapper: Wrapper) -> Self {
        self.detected.wrappers.insert(0, wrapper);
        self.is_first_parsed = true;
        self
    }
}

impl FormatSampler<'_> {
    /// Returns the format of the file that starts with `head`, of which `complete_lines` is a
    /// prefix.
    pub fn detect_format(&mut self, head: &[u8], complete_lines: &[u8]) -> Option<DetectedFormat> {
        let Some(first_line) = iter_non_blank_lines(complete_lines).next() else {
            return Some(self.create_empty_format());
        };
        if let Some(columns) = &self.registry.columns {
            return self.detect_headerless_table(columns, complete_lines);
        }
        let content = &head[first_line.body.start as usize..];
        if let Some(depth) = get_empty_document_depth(content) {
            return Some(DetectedFormat {
                record_depth: Some(depth),
                ..self.create_empty_format()
            });
        }
        if content
            .strip_prefix(b"[")
            .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"))
        {
            return self.detect_json_document(head);
        }
        if !content.starts_with(b"{") && lines::has_cr_line_endings(complete_lines) {
            return None;
        }
        // If the first line cannot be a record, sampling lines is unnecessary.
        let first_line = &complete_lines[first_line.body.range()];
        let non_line_format = match first_line {
            [b'{'] | [b'{', .., b'{' | b'['] => self.detect_json_document(head),
            [b'{', ..] => None,
            _ if first_line.starts_with(b"#") || table::could_be_header(first_line) => {
                let table = self.detect_table(complete_lines);
                table.map(|table| {
                    self.detect_message_column(&table, complete_lines)
                        .unwrap_or(table)
                })
            }
            _ => None,
        };
        if non_line_format.is_some() {
            return non_line_format;
        }
        // An unknown prefix needs all lines, because any of them may show that it is a host column.
        let first_lines = lines::iter_lines(complete_lines).take(2 * MIN_SAMPLE_RECORDS);
        let quick_sample = (self.sample_known_wrappers(complete_lines, first_lines, 0))
            .filter(|sample| sample.is_conclusive && sample.is_clean());
        let sample = quick_sample.or_else(|| {
            self.sample_wrapped_lines(complete_lines, lines::iter_lines(complete_lines), 0)
        });
        let alternative = match &sample {
            Some(sample) if !sample.detected.wrappers.is_empty() => None,
            Some(sample)
                if sample.is_first_parsed && sample.parsed_count > sample.unparsed_count =>
            {
                None
            }
            Some(sample)
                if content.starts_with(b"{") && sample.parsed_count > sample.unparsed_count =>
            {
                None
            }
            _ if content.starts_with(b"{") => self.detect_json_document(head),
            _ => self.detect_table(complete_lines),
        };
        // One or two example lines in a text document do not make it a log.
        let is_log = |sample: &FormatSample| {
            sample.is_first_parsed
                || sample.parsed_count > 2
                || sample.unparsed_count <= 2 * sample.parsed_count
        };
        alternative
            .or(sample.filter(is_log).map(|sample| sample.detected))
            .or_else(|| {
                let is_directive = |line: Line| {
                    let line = &complete_lines[line.body.range()];
                    ["#Software:", "#Version:", "#Date:"]
                        .iter()
                        .any(|name| table::strip_directive(line, name).is_some())
                };
                iter_non_blank_lines(complete_lines)
                    .all(is_directive)
                    .then(|| self.create_empty_format())
            })
    }

    /// The format of a file without records.
    fn create_empty_format(&self) -> DetectedFormat {
        let format_id = if self.registry.layouts().is_empty() {
            FormatId::Json(0)
        } else {
            FormatId::Layout(self.registry.find_layout("combined").unwrap_or(0))
        };
        DetectedFormat {
            name: "empty",
            ..DetectedFormat::new(self.registry, Syntax::Registered(format_id), FieldSet::ALL)
        }
    }

    /// Samples `lines`, removing wrappers recursively. `depth` is the number already removed.
    pub fn sample_wrapped_lines(
        &mut self,
        text: &[u8],
        lines: impl Iterator<Item = Line> + Clone,
        depth: usize,
    ) -> Option<FormatSample> {
        let sample = self.sample_known_wrappers(text, lines.clone(), depth);
        if depth == MAX_WRAPPERS
            || self.is_inside_prefix
            || sample.as_ref().is_some_and(FormatSample::is_clean)
        {
            return sample;
        }
        let intact_count = sample
            .as_ref()
            .map_or(0, FormatSample::count_intact_records);
        self.sample_prefixed_records(text, lines, depth)
            .filter(|prefixed| prefixed.count_intact_records() > intact_count)
            .or(sample)
    }

    /// Like [`Self::sample_wrapped_lines`], but the outermost wrapper must be a known one.
    ///
    /// Prefix wrappers are tried before the plain line, because a prefix can match a layout's first
    /// field. JSON wrappers are tried last, because a JSON record may include its raw line as a
    /// message.
    pub fn sample_known_wrappers(
        &mut self,
        text: &[u8],
        lines: impl Iterator<Item = Line> + Clone,
        depth: usize,
    ) -> Option<FormatSample> {
        let first_lines: Vec<Line> = lines
            .clone()
            .filter(|line| !line.body.is_empty())
            .take(MIN_SAMPLE_RECORDS)
            .collect();
        let sample_inside = |sampler: &mut Self, wrapper: Wrapper| {
            let mut has_wrapper = |line| {
                wrapper
                    .extract_message(sampler.json_parser, text, line, &mut Vec::new())
                    .is_some()
            };
            // Framing keeps fragments in one chunk only for the outermost wrapper.
            let may_wrap = depth == 0 || (depth < MAX_WRAPPERS && !wrapper.splits_lines());
            if !may_wrap || !first_lines.iter().any(&mut has_wrapper) {
                return None;
            }
            // The first column of a user's format may be followed by a bar.
            if wrapper == Wrapper::Compose
                && let [layout] = sampler.registry.layouts()
                && first_lines.iter().all(|line| {
                    (layout.parse_line(text, line.body, true, &mut Record::default())).is_ok()
                })
                && text[first_lines[0].body.range()]
                    .iter()
                    .filter(|&&byte| byte == b'|')
                    .count()
                    > 1
            {
                return None;
            }
            if wrapper == Wrapper::AwsTail && !is_aws_tail(text, lines.clone()) {
                return None;
            }
            let (mut unwrapper, mut inner) = (Unwrapper::default(), lines.clone().collect());
            let text = unwrapper.remove_wrappers(&[wrapper], sampler.json_parser, text, &mut inner);
            let sample = sampler.sample_wrapped_lines(text, inner.into_iter(), depth + 1)?;
            Some(sample.wrap_in(wrapper))
        };
        let column = match depth {
            0 => MessageColumn::find_in_lines(text, first_lines.iter().copied()),
            _ => None,
        };
        let prefixed = (column.map(Wrapper::Csv).into_iter())
            .chain(Wrapper::PREFIXES)
            .find_map(|wrapper| sample_inside(self, wrapper));
        let unwrapped = prefixed.or_else(|| self.sample_lines(text, lines.clone(), None));
        unwrapped.or_else(|| {
            Wrapper::JSON
                .into_iter()
                .find_map(|wrapper| sample_inside(self, wrapper))
        })
    }

    /// Samples unwrapped `lines`, trying the `preferred` format first on each.
    pub fn sample_lines(
        &mut self,
        text: &[u8],
        lines: impl Iterator<Item = Line> + Clone,
        preferred: Option<FormatId>,
    ) -> Option<FormatSample> {
        let (mut rewritten, mut timestamp_parser, mut record) =
            (Vec::new(), TimestampParser::default(), Record::default());
        let mut scalar_parser = ScalarParser {
            context: ParseContext {
                registry: self.registry,
                captures: &Captures::default(),
            },
            decoder: ValueDecoder {
                chunk: text,
                rewritten: &mut rewritten,
                timestamp_parser: &mut timestamp_parser,
            },
            json_parser: self.json_parser,
        };
        let mut votes: Vec<(FormatId, usize)> = Vec::new();
        let (mut fields, mut capture_spans) = (FieldSet::default(), Vec::new());
        let (mut parsed_count, mut unparsed_count, mut is_first_parsed, mut has_agent) =
            (0, 0, false, false);
        let (mut is_conclusive, mut misplaced_agent_count) = (false, 0);
        let (mut leading_fields, mut forwarded_variant) = (LeadingFieldStats::default(), None);
        let (mut duration_kind, mut absorbed_prefix_count) = (None, 0);
        for line in lines.clone().filter(|line| !line.body.is_empty()) {
            let format_match = match scalar_parser.parse_record(preferred, line.body, &mut record) {
                Ok(format_match)
                    if format_match.outcome != Err(DropReason::Skipped)
                        || matches!(format_match.format_id, FormatId::Layout(_)) =>
                {
                    format_match
                }
                Ok(_) => continue,
                Err(reason) => {
                    unparsed_count += usize::from(!scalar_parser::is_server_message(
                        &text[line.body.range()],
                        reason,
                        false,
                    ));
                    continue;
                }
            };
            is_first_parsed |= unparsed_count == 0;
            parsed_count += 1;
            absorbed_prefix_count += usize::from(has_absorbed_prefix(text, line.body, &record));
            match votes
                .iter_mut()
                .find(|(format_id, _)| *format_id == format_match.format_id)
            {
                Some((_, count)) => *count += 1,
                None => votes.push((format_match.format_id, 1)),
            }
            fields = fields | scalar_parser::add_derived_fields(format_match.fields, &record);
            // A record may omit the origin's time if the origin was not contacted.
            let record_kind = record.duration_format.map(|format| format.kind);
            duration_kind = duration_kind.into_iter().chain(record_kind).min();
            has_agent |= !matches!(
                record[Field::UserAgent].resolve(text, scalar_parser.decoder.rewritten),
                b"" | b"-"
            );
            let is_agent = |field| {
                let value = record[field].resolve(text, scalar_parser.decoder.rewritten);
                value.starts_with(b"Mozilla/")
            };
            misplaced_agent_count += usize::from(
                !is_agent(Field::UserAgent)
                    && (is_agent(Field::Referrer) || is_agent(Field::ForwardedFor)),
            );
            if format_match.fields.contains(Field::Captures) {
                capture_spans.push(record[Field::Captures]);
            }
            if let (FormatId::Layout(index), None) = (format_match.format_id, preferred)
                && let Some(name) = &self.registry.layouts()[index].definition.forwarded_variant
            {
                leading_fields.add(&text[line.body.range()]);
                forwarded_variant = self.registry.find_layout(name);
            }
            let is_unambiguous = votes.len() == 1
                && !leading_fields.is_host_uncertain()
                && unparsed_count == 0
                && misplaced_agent_count == 0
                && has_agent
                && fields.contains(Field::Bytes)
                && fields.contains(Field::Status);
            is_conclusive = parsed_count == MAX_SAMPLE_RECORDS
                || (parsed_count >= MIN_SAMPLE_RECORDS && is_unambiguous);
            if is_conclusive {
                break;
            }
        }
        let (winner, _) = votes
            .into_iter()
            .min_by_key(|&(format_id, count)| (Reverse(count), format_id))?;
        let mut detected = DetectedFormat::new(self.registry, Syntax::Registered(winner), fields);
        detected.duration_kind = duration_kind;
        let is_affected = |&index: &usize| {
            detected.definition().forwarded_variant.is_some() || winner == FormatId::Layout(index)
        };
        if let Some(index) = forwarded_variant.filter(is_affected)
            && leading_fields.is_forwarding_header()
        {
            let sample = self.sample_lines(text, lines, Some(FormatId::Layout(index)))?;
            return Some(FormatSample {
                is_conclusive,
                ..sample
            });
        }
        // Quoted fields in a different order also match a layout, and no bot would then be
        // detected.
        let is_requested =
            self.registry.requested.is_some() || !detected.definition().fields.is_empty();
        if 2 * misplaced_agent_count > parsed_count && !is_requested {
            return None;
        }
        // Traefik logs `-` for every user agent unless it is configured to keep the header.
        if !has_agent
            && (parsed_count == MAX_SAMPLE_RECORDS
                || detected
                    .definition()
                    .remedies
                    .contains_key(&Field::UserAgent))
        {
            detected.fields.remove(Field::UserAgent);
        }
        if !capture_spans.is_empty() {
            detected.captures =
                Captures::infer(capture_spans.iter().map(|span| &text[span.range()]));
            detected.fields = detected.fields | detected.captures.fields();
        }
        Some(FormatSample {
            detected,
            parsed_count,
            unparsed_count,
            absorbed_prefix_count,
            is_first_parsed,
            is_conclusive,
        })
    }

    /// Detects JSON that is not one record per line.
    fn detect_json_document(&mut self, head: &[u8]) -> Option<DetectedFormat> {
        let quick_sample = self
            .sample_json_document(&head[..head.len().min(8 << 10)])
            .filter(|sample| sample.is_conclusive);
        Some(
            quick_sample
                .or_else(|| self.sample_json_document(head))?
                .detected,
        )
    }

    fn sample_json_document(&mut self, head: &[u8]) -> Option<FormatSample> {
        (1..=3).find_map(|depth| {
            let (_, json_records) = JsonRecordScanner::new(depth).scan(head, false);
            let records = {
                json_records
                    .iter()
                    .filter(|(_, rejection)| rejection.is_none())
                    .map(|&(span, _)| Line::new(head, span, 0))
            };
            let mut sample = self.sample_wrapped_lines(head, records, 1)?;
            sample.detected.record_depth = Some(depth);
            Some(sample)
        })
    }
}
