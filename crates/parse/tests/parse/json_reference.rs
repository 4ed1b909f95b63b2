//! A reference reader of AWS WAF records, built on serde_json. That format has top-level keys, nested
//! objects and a header list. The fuzz target `json` also uses it.

use std::collections::HashMap;
use std::fmt;

use crawltally_parse::{DetectorOptions, LogFormat, Rejection};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::support::{ParsedLog, detect_format};

/// The start of a record, with the keys that make it a request. Further members follow.
pub const RECORD_PREFIX: &str =
    r#"{"timestamp":1796464801000,"webaclId":"a","httpRequest.clientIp":"192.0.2.1","#;

/// The normalised paths of the compared fields.
const AGENT_PATH: &str = "httprequestheadersuser-agent";
const REFERRER_PATH: &str = "httprequestheadersreferer";
const COUNTRY_PATH: &str = "httprequestcountry";
const JA4_PATH: &str = "ja4fingerprint";
const HEADER_LIST_PATH: &str = "httprequestheaders";

pub fn detect_waf_format() -> LogFormat {
    let record = format!(r#"{RECORD_PREFIX}"action":"ALLOW"}}"#);
    let format = detect_format(DetectorOptions::default(), record);
    assert_eq!(format.name(), "aws-waf");
    format
}

/// Asserts that `log` has serde_json's values for each of `lines` that is valid JSON, and no request
/// for a line that is unbalanced. Each line starts with [`RECORD_PREFIX`], or with part of it.
pub fn assert_matches_reference(lines: &[Vec<u8>], log: &ParsedLog) {
    for (line, index) in lines.iter().zip(0..) {
        let request = log.requests.iter().find(|request| request.line == index);
        let context = line.escape_ascii();
        if serde_json::from_slice::<Value>(line).is_err() {
            assert!(request.is_none() || is_balanced(line), "{context}");
            continue;
        }
        let mut values = ValuesByPath::default();
        values.visit_value("", serde_json::from_slice(line).unwrap());
        if values.0["timestamp"] != "1796464801000" {
            let is_invalid = log.rejected.contains(&(index, Rejection::InvalidJson));
            assert!(!is_invalid, "{context}");
            continue;
        }
        let request = request.unwrap_or_else(|| panic!("no request for {context}"));
        for (path, actual) in [
            (AGENT_PATH, &request.agent),
            (REFERRER_PATH, &request.referrer),
            (COUNTRY_PATH, &request.country),
            (JA4_PATH, &request.ja4),
        ] {
            let expected = values.0.get(path).filter(|value| *value != "-");
            let expected = expected.map_or("", String::as_str);
            assert_eq!(actual, expected, "{path} in {context}");
        }
    }
}

/// Whether every string is terminated, and every bracket and brace has its counterpart.
fn is_balanced(line: &[u8]) -> bool {
    let (mut closing_bytes, mut in_string, mut is_escaped) = (Vec::new(), false, false);
    for &byte in line {
        match byte {
            b'"' if !is_escaped => in_string = !in_string,
            b'[' if !in_string => closing_bytes.push(b']'),
            b'{' if !in_string => closing_bytes.push(b'}'),
            b']' | b'}' if !in_string && closing_bytes.pop() != Some(byte) => return false,
            _ => {}
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    closing_bytes.is_empty() && !in_string
}

/// The text of the scalar that applies at each normalised path.
#[derive(Default)]
struct ValuesByPath(HashMap<String, String>);

impl ValuesByPath {
    fn visit_value(&mut self, path: &str, value: &RawValue) {
        if let Some(members) = parse_members(value) {
            for (key, value) in members {
                if path.is_empty() && key == "_source" {
                    self.visit_value(path, value);
                } else if let Some(path) = join_path(path, &key) {
                    self.visit_value(&path, value);
                }
            }
        } else if let (HEADER_LIST_PATH, Some(headers)) = (path, parse_elements(value)) {
            for members in headers.into_iter().filter_map(parse_members) {
                self.visit_header(&members);
            }
        } else {
            for (index, scalar) in flatten_scalars(value).into_iter().enumerate() {
                self.store_scalar(path, scalar, index > 0);
            }
        }
    }

    fn visit_header(&mut self, members: &[(String, &RawValue)]) {
        let find_scalar = |expected_key: &str| {
            let is_match = |(key, value): &&(String, &RawValue)| {
                key.eq_ignore_ascii_case(expected_key) && !value.get().starts_with(['{', '['])
            };
            members.iter().rfind(is_match).map(|member| member.1)
        };
        if let (Some(name), Some(value)) = (find_scalar("name"), find_scalar("value"))
            && let Ok(name) = serde_json::from_str::<String>(name.get())
            && let Some(path) = join_path(HEADER_LIST_PATH, &name)
        {
            self.store_scalar(&path, value, true);
        }
    }

    /// The last value applies, except that a repeated user agent or referrer header does not.
    fn store_scalar(&mut self, path: &str, scalar: &RawValue, is_in_list: bool) {
        if !(is_in_list && [AGENT_PATH, REFERRER_PATH].contains(&path) && self.0.contains_key(path))
        {
            let text = serde_json::from_str::<Option<String>>(scalar.get());
            let text = text.map_or(scalar.get().into(), Option::unwrap_or_default);
            self.0.insert(path.into(), text);
        }
    }
}

fn join_path(parent: &str, key: &str) -> Option<String> {
    let name = key.strip_prefix("_source.").unwrap_or(key).replace('.', "");
    (!name.is_empty()).then(|| format!("{parent}{}", name.to_ascii_lowercase()))
}

fn flatten_scalars(value: &RawValue) -> Vec<&RawValue> {
    match parse_elements(value) {
        Some(elements) => elements.into_iter().flat_map(flatten_scalars).collect(),
        None if value.get().starts_with('{') => Vec::new(),
        None => vec![value],
    }
}

fn parse_elements(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

/// Returns the members of an object in order, with duplicate keys.
fn parse_members(value: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    struct MembersVisitor;

    impl<'de> Visitor<'de> for MembersVisitor {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    let mut deserializer = serde_json::Deserializer::from_str(value.get());
    deserializer.deserialize_map(MembersVisitor).ok()
}
