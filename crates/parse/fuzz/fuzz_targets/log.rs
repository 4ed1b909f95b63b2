//! Fuzzes detection, framing and parsing. If the input starts with `!`, the rest of its first line
//! is the value of `--log-format`.

#![no_main]

use std::hint::black_box;
use std::sync::LazyLock;

use crawltally_model::LANES;
use crawltally_model::redact::{redact_line, redact_path, redact_user_agent};
use crawltally_parse::{Detector, Field, Inspection, LogFormat, Parser};
use libfuzzer_sys::fuzz_target;

#[allow(dead_code)]
#[path = "../../tests/parse/support.rs"]
mod support;

static DETECTOR: LazyLock<Detector> = LazyLock::new(|| Detector::new(Default::default()).unwrap());

fuzz_target!(|input: &[u8]| {
    let Some(input) = input.strip_prefix(b"!") else {
        return fuzz_log(&DETECTOR, input);
    };
    let end = input.iter().position(|&byte| byte == b'\n');
    let (log_format, text) = input.split_at(end.map_or(input.len(), |end| end + 1));
    match Detector::new(support::options_with_format(
        String::from_utf8_lossy(log_format).trim_end(),
    )) {
        Ok(detector) => fuzz_log(&detector, text),
        Err(error) => drop(error.to_string()),
    }
});

fn fuzz_log(detector: &Detector, text: &[u8]) {
    black_box((
        redact_line(text),
        redact_path(text),
        redact_user_agent(text),
    ));
    match detector.detect(text, true) {
        Ok(format) => {
            black_box((format.caveats(), Inspection::new(&format, text, true, 2)));
            call_remaining_accessors(&format, text);
            // Panics if the vectorized and scalar parsers disagree, or if the result depends on the
            // chunk size.
            support::parse_with_ambiguous_lines(&format, text);
            support::parse_with_ambiguous_lines(&format, &repeat_to_fill_block(text));
        }
        Err(error) => drop(error.to_string()),
    }
}

/// Repeats `text` until it fills a block, because columns are only decoded for many lines at once.
fn repeat_to_fill_block(text: &[u8]) -> Vec<u8> {
    let text = [text.trim_ascii_end(), b"\n"].concat();
    let line_count = text.iter().filter(|&&byte| byte == b'\n').count();
    text.repeat((LANES + 2).div_ceil(line_count))
}

fn call_remaining_accessors(format: &LogFormat, text: &[u8]) {
    let mut parser = Parser::default();
    let chunk = parser.parse(format, &Default::default(), text);
    for request in chunk.requests() {
        black_box((request.forwarded(), request.is_forwarded()));
        black_box((request.cf_connecting_ip(), request.true_client_ip()));
        for text in [Field::Target, Field::UserAgent].map(|field| request.padded_field(field)) {
            black_box((text.bytes(), text.window(), text.last_word()));
        }
    }
    for rejected in chunk.rejected() {
        black_box(&text[rejected.text.clone()]);
    }
}
