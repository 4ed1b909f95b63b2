//! Helpers that detect, frame and parse a whole log, as the pipeline does. The fuzz target `log`
//! also uses them.

use crawltally_model::CacheStatus;
use crawltally_parse::{
    Detector, DetectorOptions, Framing, FramingContext, LogFormat, ParseMode, Parser, Rejection,
    Request,
};

/// The Unix time of `COMBINED_LINE`: 2026-12-05T10:00:01Z.
pub const TIMESTAMP: i64 = 1_796_464_801;
pub const COMBINED_LINE: &str =
    r#"192.0.2.1 - - [05/Dec/2026:10:00:01 +0000] "GET /a HTTP/1.1" 200 7 "-" "Bot/1.0""#;

/// An owned copy of a request's fields.
#[derive(Clone, Debug, PartialEq)]
pub struct ParsedRequest {
    pub time: i64,
    pub status: u16,
    pub bytes: u64,
    pub peer: String,
    pub method: String,
    pub host: String,
    pub target: String,
    pub referrer: String,
    pub agent: String,
    pub forwarded_for: String,
    pub country: String,
    pub ja4: String,
    pub asn: Option<u32>,
    pub cache: CacheStatus,
    pub challenged: bool,
    pub duration_micros: Option<u64>,
    pub raw: String,
    pub line: u64,
}

impl ParsedRequest {
    fn new(request: Request, lines_before: u64) -> Self {
        let to_string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            time: request.time(),
            status: request.status(),
            bytes: request.bytes(),
            peer: to_string(request.peer()),
            method: to_string(request.method()),
            host: to_string(request.host()),
            target: to_string(request.target()),
            referrer: to_string(request.referrer()),
            agent: to_string(&request.decode_user_agent()),
            forwarded_for: to_string(request.forwarded_for()),
            country: to_string(request.country()),
            ja4: to_string(request.ja4()),
            asn: request.asn(),
            cache: request.cache_status(),
            challenged: request.is_challenged(),
            duration_micros: request.duration_micros(),
            raw: to_string(request.raw()),
            line: lines_before + u64::from(request.line_index()),
        }
    }

    /// The IP address, target, status, size and user agent, separated by spaces.
    pub fn summary(&self) -> String {
        format!(
            "{} {} {} {} {}",
            self.peer, self.target, self.status, self.bytes, self.agent
        )
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct ParsedLog {
    pub requests: Vec<ParsedRequest>,
    pub rejected: Vec<(u64, Rejection)>,
    pub skipped: u64,
    pub duplicates: u64,
    /// The number of lines that the vectorized parser matched.
    pub vectorized_count: u64,
}

impl ParsedLog {
    pub fn summaries(&self) -> Vec<String> {
        self.requests.iter().map(ParsedRequest::summary).collect()
    }

    /// Asserts that the log has one request and no rejected lines, and returns the request.
    #[track_caller]
    pub fn single_request(&self) -> &ParsedRequest {
        assert_eq!(
            (self.requests.len(), &self.rejected[..]),
            (1, &[][..]),
            "{self:?}"
        );
        &self.requests[0]
    }
}

pub fn options_with_format(log_format: &str) -> DetectorOptions {
    DetectorOptions {
        log_format: Some(log_format.into()),
        ..DetectorOptions::default()
    }
}

pub fn options_with_fields(fields: &[(&str, &str)]) -> DetectorOptions {
    let fields = fields
        .iter()
        .map(|&(name, key)| (name.into(), key.into()))
        .collect();
    DetectorOptions {
        fields,
        ..DetectorOptions::default()
    }
}

#[track_caller]
pub fn detect_format(options: DetectorOptions, text: impl AsRef<[u8]>) -> LogFormat {
    let text = text.as_ref();
    let head = &text[..text.len().min(256 << 10)];
    match Detector::new(options)
        .unwrap()
        .detect(head, head.len() == text.len())
    {
        Ok(format) => format,
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
pub fn parse_log(text: impl AsRef<[u8]>) -> ParsedLog {
    parse_with_options(DetectorOptions::default(), text)
}

#[track_caller]
pub fn parse_with_options(options: DetectorOptions, text: impl AsRef<[u8]>) -> ParsedLog {
    parse_as_format(&detect_format(options, &text), text.as_ref())
}

/// Parses `text`, and asserts that the result depends on neither the chunk size nor the parse mode.
#[track_caller]
pub fn parse_as_format(format: &LogFormat, text: &[u8]) -> ParsedLog {
    let log = parse_in_chunks(format, text, usize::MAX);
    assert_logs_equal(&parse_with_scalar_parser(format, text), &log, text);
    for chunk_size in [1, 700] {
        assert_logs_equal(&parse_in_chunks(format, text, chunk_size), &log, text);
    }
    if text.ends_with(b"\n") {
        // The vectorized parser cannot read the end of a chunk. Padding lets it reach every record.
        let padded = parse_in_chunks(format, &[text, &[b' '; 400]].concat(), usize::MAX);
        assert!(padded.requests == log.requests, "{}", text.escape_ascii());
    }
    log
}

/// Like [`parse_as_format`], but the chunk size may affect lines that are ambiguous on their own: those
/// with several possible sizes, or with swapped headers.
#[track_caller]
pub fn parse_with_ambiguous_lines(format: &LogFormat, text: &[u8]) -> ParsedLog {
    let rejected = parse_in_chunks(format, text, 1).rejected;
    if (rejected.iter()).all(|(_, reason)| *reason != Rejection::AmbiguousSize)
        && !(format.caveats().iter()).any(|caveat| caveat.contains("columns are swapped"))
    {
        return parse_as_format(format, text);
    }
    let log = parse_in_chunks(format, text, usize::MAX);
    assert_logs_equal(&parse_with_scalar_parser(format, text), &log, text);
    log
}

/// Asserts that two results for `text` are equal, except for `vectorized_count`.
#[track_caller]
pub fn assert_logs_equal(left: &ParsedLog, right: &ParsedLog, text: &[u8]) {
    if let Some((left, right)) = left
        .requests
        .iter()
        .zip(&right.requests)
        .find(|(left, right)| left != right)
    {
        assert_eq!(left, right);
    }
    let get_counts = |log: &ParsedLog| {
        (
            log.requests.len(),
            log.rejected.clone(),
            log.skipped,
            log.duplicates,
        )
    };
    assert_eq!(
        get_counts(left),
        get_counts(right),
        "{}",
        text[..text.len().min(4000)].escape_ascii()
    );
}

pub fn parse_in_chunks(format: &LogFormat, text: &[u8], chunk_size: usize) -> ParsedLog {
    parse_with_parser(&mut Parser::default(), format, text, chunk_size)
}

pub fn parse_with_scalar_parser(format: &LogFormat, text: &[u8]) -> ParsedLog {
    parse_with_parser(
        &mut Parser::with_mode(ParseMode::Scalar),
        format,
        text,
        usize::MAX,
    )
}

/// Frames `text` in chunks of about `chunk_size` bytes, and parses each with `parser`.
pub fn parse_with_parser(
    parser: &mut Parser,
    format: &LogFormat,
    text: &[u8],
    chunk_size: usize,
) -> ParsedLog {
    let (mut framing, mut log) = (format.framing(), ParsedLog::default());
    let (mut start, mut end, mut line_count) = (0, 0usize, 0);
    while start < text.len() {
        end = end.saturating_add(chunk_size).min(text.len());
        while end < text.len() && text[end - 1] != b'\n' && !matches!(framing, Framing::Bytes(_)) {
            end += 1;
        }
        let (len, context) = match &mut framing {
            Framing::Lines => (end - start, FramingContext::default()),
            Framing::OrderedLines(framer) | Framing::Bytes(framer) => {
                framer.frame(&text[start..end], end == text.len())
            }
        };
        assert!(end - start - len <= 1 << 20 && (end < text.len() || start + len == end));
        if len == 0 {
            continue;
        }
        let chunk = parser.parse(format, &context, &text[start..start + len]);
        log.requests.extend(
            chunk
                .requests()
                .map(|request| ParsedRequest::new(request, line_count)),
        );
        log.rejected.extend(
            chunk
                .rejected()
                .iter()
                .map(|rejected| (line_count + u64::from(rejected.line), rejected.reason)),
        );
        log.skipped += chunk.skipped_count();
        log.duplicates += chunk.duplicate_count();
        log.vectorized_count += chunk.vectorized_count();
        line_count += chunk.newline_count();
        start += len;
    }
    log.requests.sort_by_key(|request| request.line);
    log
}

pub fn join_lines(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}
