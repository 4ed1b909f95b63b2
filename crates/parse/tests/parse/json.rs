//! JSON records, with serde_json as the reference implementation.

use crawltally_parse::{DetectorOptions, Field, Rejection};
use fastrand::Rng;
use serde_json::Value;

use crate::support::{
    detect_format, join_lines, options_with_fields, parse_as_format, parse_log, parse_with_options,
};

const RECORD: &str =
    r#"{"time":1796464801,"ip":"192.0.2.1","path":"/a","status":200,"bytes":7,"ua":"Bot/1.0"}"#;
const EXPECTED_SUMMARY: &str = "192.0.2.1 /a 200 7 Bot/1.0";

fn generate_string(rng: &mut Rng) -> String {
    const PARTS: [&str; 20] = [
        "a",
        "Bot/1.0 ",
        "é",
        "{",
        "}",
        "[",
        ",",
        ":",
        r"\\",
        r"\/",
        r"\n",
        r"\u0041",
        r"\ud83d\ude00",
        r"\u005c",
        r#"\""#,
        r#"\",\"status\":404,\"ua\":\""#,
        "null",
        "0123456789012345678901234567890123456789",
        " ",
        "x",
    ];
    let parts = (0..rng.usize(..5)).map(|_| PARTS[rng.usize(..PARTS.len())]);
    format!("\"{}\"", parts.collect::<String>())
}

fn generate_value(rng: &mut Rng, depth: usize) -> String {
    match rng.usize(..if depth < 3 { 8 } else { 6 }) {
        0 => [
            "null",
            "true",
            "-1.5E+3",
            "12345678901234567890123456789012345678",
        ][rng.usize(..4)]
        .into(),
        1 => rng.u32(..).to_string(),
        2..6 => generate_string(rng),
        6 => format!(
            "[{}]",
            (0..rng.usize(..3))
                .map(|_| generate_value(rng, depth + 1))
                .collect::<Vec<_>>()
                .join(" ,")
        ),
        _ => format!(
            r#"{{"ua":{}, "status" : 1}}"#,
            generate_value(rng, depth + 1)
        ),
    }
}

fn generate_record(rng: &mut Rng) -> String {
    let agent = if rng.u8(..8) == 0 {
        "null".into()
    } else {
        generate_string(rng)
    };
    let mut pairs = [
        r#""time":1796464801"#.to_owned(),
        format!(
            r#""other":{}"#,
            if rng.bool() {
                "1".into()
            } else {
                generate_value(rng, 0)
            }
        ),
        r#""path":"/a""#.to_owned(),
        format!(
            r#""{}":{agent}"#,
            if rng.u8(..16) == 0 { r"\u0075a" } else { "ua" }
        ),
        format!(r#""status":{}"#, rng.u16(..1000)),
        format!(r#""referer":{}"#, generate_string(rng)),
        format!(r#""bytes":{}"#, rng.u64(..1 << 40) >> rng.u32(..40)),
    ];
    if rng.u8(..8) == 0 {
        rng.shuffle(&mut pairs);
    }
    format!(
        "{{{}}}",
        pairs.join(if rng.u8(..16) == 0 { " ,\t" } else { "," })
    )
}

#[test]
fn agrees_with_serde_json() {
    let mut rng = Rng::with_seed(11);
    let records: Vec<_> = (0..1500).map(|_| generate_record(&mut rng)).collect();
    for text in [
        records.join("\n"),
        format!("[{}]", records[..200].join(",")),
    ] {
        let log = parse_log(&text);
        assert!(log.rejected.is_empty() && log.requests.len() >= 200);
        for (request, record) in log.requests.iter().zip(&records) {
            let value: Value = serde_json::from_str(record).unwrap();
            let text = |key: &str| value[key].as_str().unwrap_or_default();
            assert_eq!(
                (&*request.agent, &*request.referrer, &request.raw),
                (text("ua"), text("referer"), record)
            );
            assert_eq!(
                (Some(request.status.into()), Some(request.bytes)),
                (value["status"].as_u64(), value["bytes"].as_u64())
            );
        }
    }
}

#[test]
fn record_truncated_at_any_length_is_rejected() {
    for end in 1..RECORD.len() {
        let log = parse_log(join_lines(&[RECORD, &RECORD[..end], RECORD]));
        assert_eq!(
            (log.requests.len(), log.rejected),
            (2, vec![(1, Rejection::InvalidJson)]),
            "{end}"
        );
    }
}

#[test]
fn invalid_json_from_nginx_is_accepted() {
    let text = b"{\"time\":1796464801,\"path\":\"/\\x22\",\"status\":000,\"upstream\":-,\"empty\":,\"ua\":\"\xe9\"}\n";
    assert_eq!(parse_log(text).summaries(), [" /\" 0 0 \u{fffd}"]);
}

#[test]
fn arrays_envelopes_and_indented_records_are_parsed() {
    let indented =
        serde_json::to_string_pretty(&serde_json::from_str::<Value>(RECORD).unwrap()).unwrap();
    for text in [
        format!("[{RECORD},{RECORD}]"),
        format!("[{RECORD}]\n[{RECORD}]\n"),
        format!("[\r\n{indented},\r\n{indented}\r\n]"),
        format!("{indented}\n{indented}\n"),
        format!("{RECORD}{RECORD}"),
        format!("{RECORD},\n{RECORD}\n"),
        format!("{{\"records\": [{RECORD}]}}\n{{\"records\":[]}}\n{{\"records\": [{RECORD}]}}\n"),
        format!("{{\"data\": [\n{RECORD},\n{RECORD}\n], \"paging\": {{\"next\": \"}}\"}}}}"),
        format!(
            r#"{{"took":1,"hits":{{"total":{{"value":2}},"hits":[{{"_source":{RECORD}}},{{"_source":{RECORD}}}]}}}}"#
        ),
    ] {
        let log = parse_log(&text);
        assert_eq!(
            (log.summaries(), log.rejected),
            (vec![EXPECTED_SUMMARY.to_owned(); 2], vec![]),
            "{text}"
        );
    }
}

#[test]
fn corrupt_text_in_array_is_rejected() {
    let log = parse_log(format!(
        "[{RECORD},\n{}\n[{RECORD}]\nstray text\n[{RECORD},{}",
        &RECORD[..30],
        &RECORD[..50]
    ));
    assert_eq!(log.requests.len(), 3);
    assert_eq!(
        log.rejected,
        [
            (1, Rejection::InvalidJson),
            (3, Rejection::InvalidJson),
            (4, Rejection::InvalidJson)
        ]
    );
}

#[test]
fn record_cut_at_any_byte_does_not_affect_later_documents() {
    let mut record: Value = serde_json::from_str(RECORD).unwrap();
    record["tags"] = serde_json::json!([{"name": "a"}, {"name": "b"}]);
    let indented = serde_json::to_string_pretty(&record).unwrap();
    for document in [
        indented,
        format!("[{RECORD}]"),
        format!("{{\"records\": [{RECORD}]}}"),
    ] {
        let intact = join_lines(&[&*document; 3]);
        let format = detect_format(DetectorOptions::default(), &intact);
        let record_start = document.rfind(r#"{"time"#).unwrap_or(0);
        // After a colon, a record without indentation validly continues with the next line.
        let is_decidable =
            |&len: &usize| document.contains('\n') || !document[..len].ends_with(':');
        let record_end = document.rfind("}]").unwrap_or(document.len() - 1);
        for len in (record_start + 1..=record_end).filter(is_decidable) {
            let text = format!("{intact}{}\n{intact}", &document[..len]);
            let log = parse_as_format(&format, text.as_bytes());
            assert_eq!((log.requests.len(), log.rejected.len()), (6, 1), "{text}");
        }
    }
}

#[test]
fn nested_objects_without_indentation_are_not_records() {
    let record = RECORD.replacen('{', "{\n\"tags\": [\n{},\n{}\n],\n\"extra\":\n{},\n", 1);
    let log = parse_log(join_lines(&[&*record; 2]));
    assert_eq!((log.requests.len(), log.rejected), (2, vec![]));
}

#[test]
fn keys_match_in_any_case_and_nesting() {
    let dotted = r#"{"@timestamp":"2026-12-05T10:00:01Z","source.ip":"192.0.2.1","url":{"path":"/a"},"http":{"response.status_code":200,"response":{"body.bytes":7}},"user_agent.original":"Bot/1.0"}"#;
    let columns = r#"{"DATE":"2026-12-05","TIME":"10:00:01","C_IP":"192.0.2.1","cs_uri_stem":"/a","sc_status":"200","sc_bytes":"7","cs_User_Agent":"Bot/1.0","x_host_header":"example.com"}"#;
    for (text, name) in [(dotted, "ecs"), (columns, "cloudfront")] {
        assert_eq!(detect_format(DetectorOptions::default(), text).name(), name);
        assert_eq!(parse_log(text).summaries(), [EXPECTED_SUMMARY]);
    }
}

#[test]
fn user_keys_override_default_keys() {
    let text = r#"{"when":1796464801,"who":{"ip":"192.0.2.1"},"ip":"10.0.0.1","request":"id-1","u":"/a","status":200,"bytes":7,"b":"Bot/1.0"}"#;
    let fields = [
        ("time", "when"),
        ("ip", "who.ip"),
        ("path", "u"),
        ("user-agent", "b"),
        ("host", "misspelt"),
    ];
    assert_eq!(
        parse_with_options(options_with_fields(&fields), text).summaries(),
        [EXPECTED_SUMMARY]
    );
    let format = detect_format(options_with_fields(&fields), text);
    assert!(!format.has_field(Field::Host) && format.caveats()[0].contains("host=misspelt"));
}

#[test]
fn non_request_records_are_skipped_or_rejected() {
    let format = detect_format(DetectorOptions::default(), RECORD);
    let log = parse_as_format(
        &format,
        join_lines(&[
            r#"{"level":"info","msg":"started"}"#,
            r#"{"a":1}"#,
            &RECORD.replace("200", "\"OK\""),
        ])
        .as_bytes(),
    );
    assert_eq!(
        (log.skipped, log.rejected),
        (
            1,
            vec![(1, Rejection::MissingKeys), (2, Rejection::InvalidStatus)]
        )
    );
}
