//! Fuzzes layout inference. Each byte from 0x80 on stands for a typical value, so that short inputs
//! are plausible logs. The text before the first form feed is the head of the file, and the lines
//! after it may have another layout.

#![no_main]

use std::hint::black_box;
use std::sync::LazyLock;

use crawltally_parse::{Detector, LogFormat};
use libfuzzer_sys::fuzz_target;

#[allow(dead_code)]
#[path = "../../tests/parse/support.rs"]
mod support;

const FORM_FEED: u8 = 0x0c;
const MAX_TEXT_BYTES: usize = 4096;
const VALUES: [&str; 32] = [
    "192.0.2.1",
    "2001:db8::1",
    "10.0.0.1:80",
    "203.0.113.9, 10.0.0.2",
    "[05/Dec/2026:10:00:01 +0000]",
    "05/Dec/2026:10:00:01 +0000",
    "2026-12-05T10:00:01Z",
    "2026-12-05 10:00:01",
    "12/05/2026 10:00:01 +0100",
    "1796464801.5",
    "\"GET /a HTTP/1.1\"",
    "GET",
    "/a?b=c",
    "HTTP/1.1",
    "200",
    "304",
    "1234",
    "0.250",
    "example.com",
    "https://example.com/",
    "Mozilla/5.0 (X11; Linux) Firefox/145.0",
    "\"Bot/1.0\"",
    "\"-\"",
    "HIT",
    "rt=",
    "ua=",
    "size:",
    " | ",
    support::COMBINED_LINE,
    "192.0.2.1 1796464801 GET /a 200 7",
    "192.0.2.1\t1796464801\tGET\t/a\t200\t7\tBot/1.0",
    "ip=192.0.2.1 ts=1796464801 path=/a status=200 bytes=7",
];

static DETECTOR: LazyLock<Detector> = LazyLock::new(|| Detector::new(Default::default()).unwrap());

fuzz_target!(|input: &[u8]| {
    let text = expand_values(input);
    let head_len = text.iter().position(|&byte| byte == FORM_FEED);
    let (head, rest) = text.split_at(head_len.unwrap_or(text.len()));
    // Some rules apply only from eight lines on.
    let head = [head, b"\n"].concat().repeat(1 + input.len() % 2 * 8);
    match DETECTOR.detect(&head, true) {
        Ok(format) => {
            // Panics if the vectorized and scalar parsers disagree, or if the result depends on the
            // chunk size although no line is ambiguous.
            let later_lines = rest.get(1..).unwrap_or_default();
            support::parse_with_ambiguous_lines(&format, &[&head, later_lines, b"\n"].concat());
            black_box(format.caveats());
            check_format_string(&format, &head);
        }
        Err(error) => drop(error.to_string()),
    }
});

fn expand_values(input: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    for &byte in input {
        match byte {
            _ if text.len() >= MAX_TEXT_BYTES => break,
            0x80..0xc0 => text.extend(VALUES[usize::from(byte) % VALUES.len()].bytes()),
            _ => text.push(byte),
        }
    }
    text
}

/// Checks that `--log-format` accepts the inferred format string, and reads the same request from a
/// log whose lines are all equal.
fn check_format_string(format: &LogFormat, head: &[u8]) {
    let Some(format_string) = format.inferred_layout() else {
        return;
    };
    assert!(!format_string.contains(['\'', '\n']), "{format_string}");
    let detector = Detector::new(support::options_with_format(format_string)).unwrap();
    let mut lines = head.split_inclusive(|&byte| byte == b'\n');
    let first_line = lines.next();
    if lines.all(|line| Some(line) == first_line)
        && let Ok(pasted) = detector.detect(head, true)
        && pasted.wrappers().eq(format.wrappers())
    {
        let [expected, actual] =
            [format, &pasted].map(|format| support::parse_in_chunks(format, head, usize::MAX));
        assert_eq!(actual.requests, expected.requests, "{format_string}");
    }
}
