//! Property tests of the JSON parser on records of random shape, at every SIMD level.

use crawltally_parse::{DetectorOptions, Rejection};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::json_reference::{RECORD_PREFIX, assert_matches_reference, detect_waf_format};
use crate::support::{ParsedLog, detect_format, join_lines, parse_in_chunks, parse_log};
use crate::vectorized::{assert_matches_scalar, create_parsers};

/// Known keys, which also occur at the wrong depth, and keys that resemble them.
const KEYS: [&str; 16] = [
    "httpRequest",
    "headers",
    "country",
    "User-Agent",
    "referer",
    "ja4Fingerprint",
    "name",
    "value",
    "httpRequest.country",
    "ja4Fingerprints",
    "xja4Fingerprint",
    r#"x\",\"ja4Fingerprint"#,
    ":authority",
    "",
    "a-key-that-is-longer-than-one-vector-1",
    "a-key-that-is-longer-than-one-vector-and-also-longer-than-two-vectors",
];

const STRING_PARTS: [&str; 16] = [
    "a",
    "é",
    "{",
    "}",
    "[",
    "],",
    ":",
    r"\\",
    r"\\\\\\",
    r"\/",
    r"\n",
    r"\u0026",
    r"\ud83d\ude00",
    r#"\""#,
    r#"\",\"ja4Fingerprint\":\""#,
    "Mozilla/5.0 (compatible; Bot/1.0; +https://example.com/bot)",
];

struct RecordGenerator(Rng);

impl RecordGenerator {
    fn generate_record(&mut self) -> String {
        let headers = self.generate_list(|generator| {
            let name = ["user-agent", "Referer", "accept"][generator.0.usize(..3)];
            let members = vec![
                generator.format_member("name", &format!("\"{name}\"")),
                generator.generate_string_member("value"),
            ];
            format!("{{{}}}", generator.mix_members(members, 2))
        });
        let headers = match self.0.bool() {
            true => format!("[{headers}]"),
            false => {
                let members = vec![self.generate_string_member("User-Agent")];
                format!("{{{}}}", self.mix_members(members, 2))
            }
        };
        let members = vec![
            self.format_member("headers", &headers),
            self.generate_string_member("country"),
        ];
        let request = format!("{{{}}}", self.mix_members(members, 1));
        let members = vec![
            self.format_member("httpRequest", &request),
            self.generate_string_member("ja4Fingerprint"),
        ];
        format!("{RECORD_PREFIX}{}}}", self.mix_members(members, 0))
    }

    /// Adds random members to `members`, and joins them in random order.
    fn mix_members(&mut self, mut members: Vec<String>, depth: usize) -> String {
        for _ in 0..self.0.usize(..3) {
            let value = self.generate_value(depth);
            // The unique keys overflow the parser's key cache.
            let key = match self.0.bool() {
                true => KEYS[self.0.usize(..KEYS.len())].into(),
                false => format!("key{}", self.0.u32(..)),
            };
            members.push(self.format_member(&key, &value));
        }
        self.0.shuffle(&mut members);
        members.join(",")
    }

    fn generate_value(&mut self, depth: usize) -> String {
        match self.0.usize(..if depth < 3 { 5 } else { 3 }) {
            0 => ["null", "true", "0", "-1.5E+3", "200"][self.0.usize(..5)].into(),
            1 | 2 => self.generate_string(),
            3 => {
                let elements = self.generate_list(|generator| generator.generate_value(depth + 1));
                format!("[{}]", self.add_whitespace(&elements))
            }
            _ => {
                let members = self.mix_members(Vec::new(), depth + 1);
                format!("{{{}}}", self.add_whitespace(&members))
            }
        }
    }

    fn generate_list(&mut self, generate_element: impl Fn(&mut Self) -> String) -> String {
        let elements = (0..self.0.usize(..4)).map(|_| {
            let element = generate_element(self);
            self.add_whitespace(&element)
        });
        elements.collect::<Vec<_>>().join(",")
    }

    fn generate_string(&mut self) -> String {
        let parts =
            (0..self.0.usize(..6)).map(|_| STRING_PARTS[self.0.usize(..STRING_PARTS.len())]);
        format!("\"{}\"", parts.collect::<String>())
    }

    fn generate_string_member(&mut self, key: &str) -> String {
        let value = self.generate_string();
        self.format_member(key, &value)
    }

    fn format_member(&mut self, key: &str, value: &str) -> String {
        let key = match self.0.u8(..8) {
            0 => format!("\"{}\"", key.replace('e', r"\u0065")),
            _ => format!("\"{key}\""),
        };
        format!(
            "{}:{}",
            self.add_whitespace(&key),
            self.add_whitespace(value)
        )
    }

    fn add_whitespace(&mut self, text: &str) -> String {
        let mut choose_whitespace = || *[" ", "\t", " \r "].get(self.0.usize(..16)).unwrap_or(&"");
        format!("{}{text}{}", choose_whitespace(), choose_whitespace())
    }
}

fn generate_records(seed: u64, record_count: usize) -> Vec<Vec<u8>> {
    let mut generator = RecordGenerator(Rng::with_seed(seed));
    let records = (0..record_count).map(|_| generator.generate_record().into_bytes());
    records.collect()
}

fn parse_and_compare(lines: &[Vec<u8>]) -> ParsedLog {
    let text = lines.join(&b'\n');
    let log = assert_matches_scalar(&mut create_parsers(), &detect_waf_format(), &text);
    assert_matches_reference(lines, &log);
    log
}

#[test]
fn valid_records_of_any_shape_agree_with_serde_json() {
    let log = parse_and_compare(&generate_records(1, 400));
    assert_eq!((log.requests.len(), log.rejected), (400, vec![]));
}

#[test]
fn truncated_records_are_rejected_without_affecting_the_next() {
    let (mut lines, mut rng) = (generate_records(2, 200), Rng::with_seed(2));
    let mut expected = Vec::new();
    for (line, index) in lines.iter_mut().zip(0..) {
        if rng.bool() {
            // A record that ends in a brace gets past the check of its last byte.
            let last_brace = line[..line.len() - 1]
                .iter()
                .rposition(|&byte| byte == b'}');
            let len = last_brace.filter(|_| rng.bool()).map(|index| index + 1);
            line.truncate(len.unwrap_or(rng.usize(1..line.len())));
            expected.push((index, Rejection::InvalidJson));
        }
    }
    assert_eq!(parse_and_compare(&lines).rejected, expected);
}

#[test]
fn mutated_records_are_accepted_only_if_balanced() {
    let (mut lines, mut rng) = (generate_records(3, 400), Rng::with_seed(3));
    for line in &mut lines {
        let index = rng.usize(RECORD_PREFIX.len()..line.len());
        match rng.bool() {
            true => line.insert(index, *rng.choice(b"\"\\{}[],:").unwrap()),
            false => drop(line.remove(index)),
        }
    }
    let log = parse_and_compare(&lines);
    assert!(log.requests.len() > 50 && log.rejected.len() > 50);
}

#[test]
fn records_of_any_shape_are_parsed_in_blocks() {
    let text = generate_records(4, 200).join(&b'\n');
    let log = parse_in_chunks(&detect_waf_format(), &text, usize::MAX);
    assert_eq!(log.vectorized_count, 200);
}

#[test]
fn records_in_json_wrappers_agree_with_serde_json() {
    let lines = generate_records(5, 100);
    let wrappers: [fn(&str) -> String; 2] = [
        |line| {
            let message = Value::from(format!("{line}\n"));
            format!(r#"{{"log":{message},"stream":"stdout"}}"#)
        },
        |line| json!({"PRIORITY": "6", "MESSAGE": line, "_PID": "7"}).to_string(),
    ];
    for wrap_line in wrappers {
        let wrapped_lines =
            (lines.iter()).map(|line| wrap_line(str::from_utf8(line).unwrap()) + "\n");
        assert_matches_reference(&lines, &parse_log(wrapped_lines.collect::<String>()));
    }
}

#[test]
fn records_in_one_block_keep_their_own_address_key_and_duration_unit() {
    let records = [
        r#"{"time":1796464801,"path":"/","ip":"192.0.2.1","xff":"192.0.2.2","duration_ms":3}"#,
        r#"{"time":1796464801,"path":"/","status":200,"xff":"192.0.2.2","duration_us":3}"#,
        r#"{"time":1796464801,"path":"/","ip":"192.0.2.3","duration_s":3}"#,
    ];
    let text = join_lines(&records).repeat(30);
    let format = detect_format(DetectorOptions::default(), &text);
    let log = assert_matches_scalar(&mut create_parsers(), &format, text.as_bytes());
    let actual = (log.requests.iter()).map(|request| (&*request.peer, request.duration_micros));
    let expected = [
        ("192.0.2.1", Some(3_000)),
        ("192.0.2.2", Some(3)),
        ("192.0.2.3", Some(3_000_000)),
    ];
    assert_eq!(actual.collect::<Vec<_>>(), expected.repeat(30));
}
