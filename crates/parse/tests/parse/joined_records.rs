//! Several records on one line.

use crawltally_parse::{Detector, DetectorOptions, Rejection};

use crate::support::{
    COMBINED_LINE, detect_format, join_lines, options_with_format, parse_as_format, parse_log,
};

const JSON_LINE: &str =
    r#"{"time":1796464801,"ip":"192.0.2.1","path":"/a","status":200,"ua":"Bot/1.0"}"#;

#[test]
fn joined_records_count_in_order_with_their_own_raw_text() {
    for line in [COMBINED_LINE, JSON_LINE] {
        let records =
            [1, 2, 3, 4, 5].map(|index| line.replace("192.0.2.1", &format!("192.0.2.{index}")));
        let log = parse_log(join_lines(&[
            &records[0],
            &records[1..4].concat(),
            "",
            &records[4],
        ]));
        assert_eq!(
            Vec::from_iter(log.requests.iter().map(|request| request.raw.clone())),
            records
        );
        assert_eq!(
            Vec::from_iter(log.requests.iter().map(|request| request.line)),
            [0, 1, 1, 1, 3]
        );
        assert_eq!(
            (&*log.requests[2].peer, log.skipped, log.rejected.len()),
            ("192.0.2.3", 1, 0)
        );
    }
}

#[test]
fn joined_records_inside_a_wrapper_count() {
    let line = format!("Dec  5 10:00:01 web nginx: {COMBINED_LINE}");
    let log = parse_log(join_lines(&[&line, &format!("{line}{COMBINED_LINE}")]));
    assert_eq!((log.requests.len(), log.rejected.len()), (3, 0));
}

#[test]
fn record_joined_to_a_fragment_is_rejected() {
    for line in [COMBINED_LINE, JSON_LINE] {
        let joined = format!("{line}{}", &line[..line.len() - 4]);
        let log = parse_log(join_lines(&[line, line, &joined]));
        assert_eq!((log.requests.len(), log.rejected.len()), (2, 1), "{line}");
    }
}

#[test]
fn record_forged_in_user_agent_does_not_count() {
    let forged = COMBINED_LINE.replace("192.0.2.1", "203.0.113.9");
    let agent = format!("x\"{}", forged.trim_end_matches('"'));
    let traefik_line = format!(r#"{COMBINED_LINE} 7 "site" "http://10.0.0.2" 3ms"#);
    let traefik_agent = format!(r#"x" 1 "a" "b" 1ms{}"#, forged.trim_end_matches('"'));
    let json_agent = format!("x\"}}{}", JSON_LINE.replace("192.0.2.1", "203.0.113.9"));
    for (line, logged_agent) in [
        (COMBINED_LINE, agent.replace('"', "\\\"")),
        (COMBINED_LINE, agent.replace('"', "\\x22")),
        (&traefik_line, traefik_agent),
        (JSON_LINE, json_agent.replace('"', "\\\"")),
    ] {
        let hostile = line.replace("Bot/1.0", &logged_agent);
        // The parser searches only rejected lines for boundaries, so add a truncated copy.
        let log = parse_log(join_lines(&[
            line,
            line,
            line,
            &hostile,
            &hostile[..hostile.len() - 1],
        ]));
        // Traefik does not escape quotes, so its truncated copy is also a valid request joined to the
        // start of another.
        assert_eq!(
            (log.requests.len(), log.rejected.len()),
            (4 + usize::from(line == traefik_line), 1),
            "{hostile}"
        );
        assert!(
            log.requests
                .iter()
                .all(|request| request.peer != "203.0.113.9"),
            "{hostile}"
        );
    }
}

#[test]
fn second_record_without_a_quote_before_it_is_not_ignored() {
    for line in [
        &*format!("{COMBINED_LINE} 0.003"),
        &format!(r#"{COMBINED_LINE} "-" rt=0.003"#),
        &format!(r#"{COMBINED_LINE} "-" "TLSv1.3""#),
        COMBINED_LINE.trim_end_matches(r#" "-" "Bot/1.0""#),
        "1796464801\t192.0.2.1\tGET\t/a\t200\t7\t0.5\tBot/1.0\texample.com",
        "1796464801\t192.0.2.1\tGET\t/a\t200\t7\tBot/1.0\t0.5",
        "2026-12-05T10:00:01Z 192.0.2.1 GET /a 200 7 Mozilla/5.0 (X11)",
    ] {
        let format = detect_format(DetectorOptions::default(), join_lines(&[line; 3]));
        let text = join_lines(&[line, &line.repeat(2), line]);
        let log = parse_as_format(&format, text.as_bytes());
        assert!(log.requests.len() == 4 || log.rejected.len() == 1, "{line}");
        assert!(
            log.requests
                .iter()
                .all(|request| request.peer == "192.0.2.1"),
            "{line}"
        );
    }
}

#[test]
fn timestamp_in_trailing_fields_is_not_a_second_record() {
    let line = format!("{COMBINED_LINE} 0.003 started=[05/Dec/2026:10:00:00 +0000] 200 7");
    let log = parse_log(join_lines(&[&*line; 4]));
    assert_eq!((log.requests.len(), log.rejected.len()), (4, 0));
}

#[test]
fn inferred_layout_does_not_span_two_records() {
    for record in [
        COMBINED_LINE,
        r#"2026-12-05T10:00:01Z 192.0.2.1 "GET /a HTTP/1.1" 200 7 "Bot/1.0""#,
        "192.0.2.1\t1796464801\tGET\t/a\t200\t7\tBot/1.0",
        "1796464801|192.0.2.1|GET|/a|200|7|Bot/1.0|0.5",
        "ip=192.0.2.1 ts=1796464801 path=/a status=200 bytes=7",
    ] {
        for (prefix, separator) in [("vn", " | "), ("", " | "), ("", " "), ("", "\t"), ("", "")] {
            let line = format!("{prefix}{record}{separator}{record}");
            let text = join_lines(&[&*line; 9]);
            let detector = Detector::new(DetectorOptions::default()).unwrap();
            // A file that is refused loses nothing silently.
            let Ok(format) = detector.detect(text.as_bytes(), true) else {
                continue;
            };
            let log = parse_as_format(&format, text.as_bytes());
            assert!(
                log.requests.len() == 18 || log.rejected.len() == 9,
                "{line}: {:?}",
                format.caveats()
            );
        }
    }
}

#[test]
fn lines_of_two_records_are_refused_with_the_cause() {
    let record = r#"1796464801 192.0.2.1 "GET /a HTTP/1.1" 200 7 "Bot/1.0""#;
    let text = format!("{record} {record}\n").repeat(9);
    let detector = Detector::new(DetectorOptions::default()).unwrap();
    let error = detector.detect(text.as_bytes(), true).unwrap_err();
    assert!(error.to_string().contains("two records"), "{error}");
}

#[test]
fn second_timestamp_in_the_last_value_is_found() {
    let format_string = r"$msec\t$remote_addr\t$request_uri\t$status\t$http_user_agent ...";
    let line = "1796464801\t192.0.2.1\t/a\t200\tMozilla/5.0 (X11)";
    let text = join_lines(&[line, &line.repeat(2), line, line, line]);
    let format = detect_format(options_with_format(format_string), &text);
    let log = parse_as_format(&format, text.as_bytes());
    assert_eq!(log.rejected, [(1, Rejection::SecondRecord)]);
}

#[test]
fn columns_of_a_format_string_are_not_a_second_record() {
    let format_string = "$remote_addr $msec $request_uri $status $_ $_ $_ $_ ...";
    let line = "192.0.2.1 1796464801 /a 200 10.0.0.1 1796464801 /a 200 1 2 3 4";
    let text = join_lines(&[line; 9]);
    let format = detect_format(options_with_format(format_string), &text);
    let log = parse_as_format(&format, text.as_bytes());
    assert_eq!((log.requests.len(), log.rejected.len()), (9, 0));
}
