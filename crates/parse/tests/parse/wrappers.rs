//! Log lines inside syslog, container, journal and CSV wrappers.

use crawltally_parse::{DetectorOptions, Rejection};
use serde_json::json;

use crate::support::{COMBINED_LINE, TIMESTAMP, detect_format, join_lines, parse_log};

const EXPECTED_SUMMARY: &str = "192.0.2.1 /a 200 7 Bot/1.0";

fn wrap_in_docker(stream: &str, text: &str) -> String {
    json!({"log": text, "stream": stream, "time": "2030-01-01T00:00:00Z"}).to_string()
}

fn wrap_in_cri(stream: &str, text: &str) -> String {
    let (tag, text) = text
        .strip_suffix('\n')
        .map_or(("P", text), |text| ("F", text));
    format!("2030-01-01T00:00:00.1Z {stream} {tag} {text}")
}

#[test]
fn docker_records_may_change_their_key_order() {
    let record = r#"{"level":"info","time":1796464801,"ip":"192.0.2.1","path":"/a","status":200}"#;
    let first = wrap_in_docker("stdout", &format!("{record}\n"));
    let reordered = format!(r#"{{"stream":"stdout","log":{}}}"#, json!(record));
    let log = parse_log(join_lines(&[
        &first, &first, &first, &reordered, &reordered,
    ]));
    assert_eq!((log.requests.len(), log.rejected), (5, vec![]));
}

#[test]
fn wrappers_are_detected_and_removed() {
    let syslog = format!("<190>Jan  1 00:00:00 web nginx: {COMBINED_LINE}");
    for (line, wrappers) in [
        (syslog.clone(), "syslog"),
        (
            format!("Jan 11 00:00:00 nginx[7]: {COMBINED_LINE}"),
            "syslog",
        ),
        (
            format!("2030-01-01T00:00:00+01:00 web nginx: {COMBINED_LINE}"),
            "syslog",
        ),
        (
            format!(
                "99 <134>1 2030-01-01T00:00:00Z web nginx 7 - [a b=\"c\\] d\"][e] \u{feff}{COMBINED_LINE}"
            ),
            "syslog",
        ),
        (
            format!("2030-01-01T00:00:00.1Z {COMBINED_LINE}"),
            "timestamps",
        ),
        (format!("web-1   | {COMBINED_LINE}"), "compose"),
        (
            json!({"__REALTIME_TIMESTAMP": "1", "MESSAGE": COMBINED_LINE.as_bytes()}).to_string(),
            "json-message",
        ),
        (
            json!({"@timestamp": "2030-01-01T00:00:00Z", "message": COMBINED_LINE}).to_string(),
            "json-message",
        ),
        (
            wrap_in_docker("stdout", &format!("{syslog}\n")),
            "docker syslog",
        ),
        (
            wrap_in_cri(
                "stdout",
                &format!("{}\n", json!({"message": COMBINED_LINE})),
            ),
            "cri json-message",
        ),
    ] {
        assert_eq!(
            detect_format(DetectorOptions::default(), &line)
                .wrappers()
                .collect::<Vec<_>>()
                .join(" "),
            wrappers
        );
        let log = parse_log(join_lines(&[&line]));
        assert_eq!(
            (
                log.single_request().summary().as_str(),
                log.single_request().time,
                &log.single_request().raw
            ),
            (EXPECTED_SUMMARY, TIMESTAMP, &line)
        );
    }
}

#[test]
fn fragments_are_joined_by_stream() {
    for wrap in [wrap_in_docker, wrap_in_cri] {
        for split_index in 1..COMBINED_LINE.len() {
            let (start, end) = COMBINED_LINE.split_at(split_index);
            let log = parse_log(join_lines(&[
                &wrap("stdout", start),
                &wrap("stderr", "starting up\n"),
                &wrap("stdout", &format!("{end}\n")),
            ]));
            assert_eq!(
                (log.single_request().summary().as_str(), log.skipped),
                (EXPECTED_SUMMARY, 2),
                "{split_index}"
            );
        }
    }
}

#[test]
fn unterminated_fragment_is_parsed_alone() {
    let complete_line = wrap_in_cri("stdout", &format!("{COMBINED_LINE}\n"));
    let log = parse_log(
        join_lines(&[&wrap_in_cri("stderr", COMBINED_LINE)])
            + &join_lines(&[complete_line.as_str(); 20])
            + &wrap_in_cri("stderr", "a message\n"),
    );
    assert_eq!(
        (log.summaries(), log.skipped),
        (vec![EXPECTED_SUMMARY.to_owned(); 21], 1)
    );
}

#[test]
fn server_messages_are_skipped_and_truncated_requests_rejected() {
    let error = r#"2026/12/05 10:00:01 [error] 7#7: open() failed, request: "GET /a HTTP/1.1""#;
    let text = [
        COMBINED_LINE,
        "worker started",
        error,
        &COMBINED_LINE[..60],
        &COMBINED_LINE[..30],
    ]
    .map(|line| format!("Dec  5 10:00:01 web nginx: {line}\n"));
    let log = parse_log(text.concat());
    assert_eq!(
        (log.requests.len(), log.skipped, log.rejected),
        (
            1,
            2,
            vec![
                (3, Rejection::LayoutMismatch),
                (4, Rejection::LayoutMismatch)
            ]
        )
    );
}

#[test]
fn syslog_repeated_message_expands_to_several_requests() {
    let log = parse_log(format!(
        "Dec  5 10:00:01 web nginx: {COMBINED_LINE}\nDec  5 10:00:01 web nginx: message repeated 3 times: [ {COMBINED_LINE}]\n"
    ));
    assert_eq!(log.summaries(), [EXPECTED_SUMMARY; 4]);
}

#[test]
fn cloudwatch_stream_name_is_not_parsed_as_host() {
    let wrap_in_aws_tail = |fraction: &str, message: &str| {
        format!("2030-01-01T00:00:00{fraction}+00:00 ecs/web/0a1b2c {message}\n")
    };
    let start = wrap_in_aws_tail(".120000", "/docker-entrypoint.sh: ready for start up");
    for (host_prefix, host) in [("", ""), ("example.com:443 ", "example.com:443")] {
        let line = format!("{host_prefix}{COMBINED_LINE}");
        for messages in [0, 8] {
            let log = parse_log(
                start.repeat(messages)
                    + &wrap_in_aws_tail("", &line)
                    + &wrap_in_aws_tail(".123000", &line),
            );
            assert_eq!(log.summaries(), [EXPECTED_SUMMARY; 2]);
            assert!(
                log.requests.iter().all(|request| request.host == host),
                "{log:?}"
            );
        }
    }
}

#[test]
fn host_after_other_timestamp_is_not_parsed_as_cloudwatch_stream() {
    for prefix in [".123000000Z", "+00:00", ".123000+00:00 web nginx:"] {
        let log = parse_log(format!(
            "2030-01-01T00:00:00{prefix} example.com {COMBINED_LINE}\n"
        ));
        assert_eq!(log.single_request().host, "example.com", "{prefix}");
    }
}

#[test]
fn csv_message_column_is_parsed_as_log_lines() {
    let quoted = |line: &str| format!("\"{}\"", line.replace('"', "\"\""));
    let (line, line_with_newline) = (quoted(COMBINED_LINE), quoted(&format!("{COMBINED_LINE}\n")));
    let syslog = quoted(&format!("Jan 11 00:00:00 web nginx: {COMBINED_LINE}"));
    let time = "2030-01-01 00:00:00.000";
    for (header, row, wrappers) in [
        ("@timestamp,@message", format!("{time},{line}"), 1),
        (
            "@timestamp,@message,@log",
            format!("{time},{line_with_newline},web"),
            1,
        ),
        (
            "\"_raw\",\"_time\",host",
            format!("{line},\"{time}\",web"),
            1,
        ),
        ("Export\n\nlog;Message", format!("web;{syslog}"), 2),
        ("time\tmessage", format!("{time}\t{COMBINED_LINE}"), 1),
    ] {
        let text = join_lines(&[header, &row, &row]);
        let log = parse_log(&text);
        assert_eq!(
            log.summaries(),
            [EXPECTED_SUMMARY, EXPECTED_SUMMARY],
            "{header}"
        );
        assert_eq!(
            (log.requests[1].time, &log.rejected[..]),
            (TIMESTAMP, &[][..])
        );
        let format = detect_format(DetectorOptions::default(), &text);
        assert_eq!(format.wrappers().next(), Some("csv-message"));
        assert_eq!(format.wrappers().count(), wrappers);
    }
}

#[test]
fn request_outside_message_column_is_rejected() {
    let line = format!("\"{}\"", COMBINED_LINE.replace('"', "\"\""));
    let (row, swapped) = (format!("web,{line}"), format!("{line},web"));
    let log = parse_log(join_lines(&[
        "Host,Raw", &row, &row, &row, &swapped, "web,up",
    ]));
    assert_eq!((log.requests.len(), log.rejected.len()), (3, 1));
}

#[test]
fn message_column_takes_precedence_over_collector_and_incomplete_columns() {
    let line = format!("\"{}\"", COMBINED_LINE.replace('"', "\"\""));
    let (few_columns, all) = ("time,host,status,uri", "time,host,status,uri,ip,agent");
    let google = "timestamp,httpRequest.requestUrl,httpRequest.status,httpRequest.remoteIp,httpRequest.userAgent";
    for (names, values, column, summary) in [
        (few_columns, "web1,404,/b", "message", EXPECTED_SUMMARY),
        (all, "web1,404,/b,192.0.2.9,X", "_raw", EXPECTED_SUMMARY),
        (google, ",,,", "textPayload", EXPECTED_SUMMARY),
        (
            all,
            "site,404,/b,192.0.2.9,X",
            "message",
            "192.0.2.9 /b 404 0 X",
        ),
    ] {
        let row = format!("2030-01-01T00:00:00Z,{values},{line}");
        let log = parse_log(join_lines(&[&format!("{names},{column}"), &row]));
        assert_eq!(log.summaries(), [summary], "{names},{column}");
    }
    let notes = parse_log(join_lines(&[
        &format!("{few_columns},raw"),
        "2030-01-01T00:00:00Z,site,404,/b,x",
    ]));
    assert_eq!(notes.single_request().target, "/b");
}

#[test]
fn line_without_the_wrapper_is_rejected_unless_it_is_a_status_line() {
    let wrapped = format!("2026-12-05T10:00:01Z {COMBINED_LINE}\n").repeat(3);
    let log = parse_log(format!(
        "{wrapped}2026-12-05T10:00:01Z worker started\n-- No entries --\n2026-12-05T10:0\n192.0.2.1|/a|200|7\n"
    ));
    let expected = [5, 6].map(|index| (index, Rejection::LayoutMismatch));
    assert_eq!(
        (log.requests.len(), log.skipped, &log.rejected[..]),
        (3, 2, &expected[..])
    );
}
