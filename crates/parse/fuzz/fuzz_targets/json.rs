//! Compares the JSON parser with serde_json. Each line of the input is the end of an AWS WAF record,
//! such as `"ja4Fingerprint":"a"}`.

#![no_main]

use std::cell::RefCell;
use std::sync::LazyLock;

use crawltally_parse::{LogFormat, ParseMode, Parser};
use libfuzzer_sys::fuzz_target;

#[path = "../../tests/parse/json_reference.rs"]
mod json_reference;
#[allow(dead_code)]
#[path = "../../tests/parse/support.rs"]
mod support;

static FORMAT: LazyLock<LogFormat> = LazyLock::new(json_reference::detect_waf_format);

thread_local! {
    /// Reused, so that their key caches fill up and evict.
    static PARSERS: RefCell<[Parser; 2]> =
        RefCell::new([Parser::default(), Parser::with_mode(ParseMode::Scalar)]);
}

fuzz_target!(|input: &[u8]| {
    let lines: Vec<_> = (input.split(|&byte| byte == b'\n'))
        .map(|line| [json_reference::RECORD_PREFIX.as_bytes(), line].concat())
        .collect();
    let text = lines.join(&b'\n');
    let [vectorized_log, scalar_log] = PARSERS.with_borrow_mut(|parsers| {
        (parsers.each_mut())
            .map(|parser| support::parse_with_parser(parser, &FORMAT, &text, usize::MAX))
    });
    support::assert_logs_equal(&vectorized_log, &scalar_log, &text);
    json_reference::assert_matches_reference(&lines, &vectorized_log);
});
