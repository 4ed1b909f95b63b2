//! Layouts that are inferred from the head of a file.

use crawltally_parse::{DateOrder, Detector, DetectorOptions, Field, LogFormat, Parser};

use crate::support::{
    COMBINED_LINE, TIMESTAMP, detect_format, options_with_format, parse_as_format, parse_log,
    parse_with_ambiguous_lines, parse_with_options,
};

const TIME: &str = "05/Dec/2026:10:00:01 +0000";
const SUMMARY: &str = "192.0.2.1 /a 200 7 Bot/1.0";

/// Returns `count` lines, in which `{n}` is the line's number.
fn create_log(template: &str, count: usize) -> String {
    let create_line = |number: usize| template.replace("{n}", &number.to_string()) + "\n";
    (1..=count).map(create_line).collect()
}

fn detect_default(text: &str) -> LogFormat {
    detect_format(DetectorOptions::default(), text)
}

fn get_error_message(text: &str) -> String {
    let detector = Detector::new(DetectorOptions::default()).unwrap();
    let error = detector.detect(text.as_bytes(), true).unwrap_err();
    assert!(error.resembles_access_log(), "{error}");
    error.to_string()
}

#[test]
fn inferred_format_string_gives_the_same_result_as_log_format() {
    for (line, expected) in [
        (
            format!(r#"192.0.2.1 example.com - [{TIME}] "GET /a HTTP/1.1" 200 7 "-" "Bot/1.0""#),
            r#"$remote_addr $host $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#,
        ),
        (
            format!(r#"192.0.2.1 - - [{TIME}]  "GET /a HTTP/1.1" 200 7 "Bot/1.0" 0.1 "x" y"#),
            r#"$remote_addr $_ $remote_user [$time_local]  "$request" $status $body_bytes_sent "$http_user_agent" ..."#,
        ),
        (
            format!(
                "time:[{TIME}]\thost:192.0.2.1\treq:GET /a HTTP/1.1\tstatus:200\treqsize:90\tsize:7\tua:Bot/1.0"
            ),
            r"time:[$time_local]\thost:$remote_addr\treq:$request\tstatus:$status\treqsize:$_\tsize:$body_bytes_sent\tua:$http_user_agent",
        ),
        (
            r#"ts=1796464801 ip=192.0.2.1 method=GET path=/a status=200 bytes=7 ua="Bot/1.0""#
                .into(),
            "ts=$msec ip=$remote_addr method=$request_method path=$request_uri status=$status bytes=$body_bytes_sent ua=$http_user_agent",
        ),
        (
            r#"2026-12-05 11:00:01 +0100 "Bot/1.0" 200 GET /a HTTP/1.1 7 192.0.2.1"#.into(),
            r#"$date $time_with_offset "$http_user_agent" $status $request_method $request_uri $server_protocol $body_bytes_sent $remote_addr"#,
        ),
    ] {
        let text = create_log(&line, 3);
        let format = detect_default(&text);
        assert_eq!(format.inferred_layout(), Some(expected));
        assert!(format.caveats()[0].contains(&format!("--log-format '{expected}'")));
        let log = parse_as_format(&format, text.as_bytes());
        assert_eq!(log.summaries(), [SUMMARY; 3], "{line}");
        assert_eq!(log.requests[0].time, TIMESTAMP, "{line}");
        let pasted = parse_with_options(options_with_format(expected), &text);
        assert_eq!(pasted.requests, log.requests);
    }
}

#[test]
fn layout_is_inferred_inside_wrappers() {
    let line = r#"192.0.2.1 2026-12-05T10:00:01Z 200 "GET /a HTTP/1.1" 7 "Bot/1.0""#;
    let docker = format!(
        r#"{{"log":"{}\n","stream":"stdout"}}"#,
        line.replace('"', "\\\"")
    );
    for (wrapped, wrappers) in [
        (
            format!("Jan  1 00:00:00 web.example nginx: {line}"),
            &["syslog"][..],
        ),
        (format!("2030-01-01T00:00:00Z stdout F {line}"), &["cri"]),
        (format!("web-1  | {line}"), &["compose"]),
        (docker, &["docker"]),
        (
            line.replace(' ', " | ").replace("GET | /a | ", "GET /a "),
            &[],
        ),
    ] {
        let text = create_log(&wrapped, 3);
        assert!(
            detect_default(&text)
                .wrappers()
                .eq(wrappers.iter().copied()),
            "{wrapped}"
        );
        let log = parse_log(&text);
        assert_eq!(log.summaries(), [SUMMARY; 3], "{wrapped}");
        assert_eq!(
            (log.requests[0].time, &*log.requests[0].host),
            (TIMESTAMP, "")
        );
    }
}

#[test]
fn extra_columns_of_known_format_are_typed() {
    for (extra, host, forwarded_for) in [
        (
            r#"0.012 "203.0.113.9, 10.0.0.1""#,
            "",
            "203.0.113.9, 10.0.0.1",
        ),
        (
            r#""-" 0.012 "203.0.113.9, 10.0.0.1" x"#,
            "",
            "203.0.113.9, 10.0.0.1",
        ),
        (
            "0.012 203.0.113.9, 10.0.0.1 example.com",
            "example.com",
            "203.0.113.9, 10.0.0.1",
        ),
        (r#""example.com""#, "example.com", ""),
        (
            r#""203.0.113.9" host=example.com"#,
            "example.com",
            "203.0.113.9",
        ),
        // These are the server's and the upstream server's IP addresses.
        (
            r#"198.51.100.1 "10.0.0.1:80, 10.0.0.2:80" example.com"#,
            "example.com",
            "",
        ),
    ] {
        let text = create_log(&format!("{COMBINED_LINE} {extra}"), 3);
        assert!(detect_default(&text).name().starts_with("combined"));
        let log = parse_log(&text);
        assert_eq!(log.summaries(), [SUMMARY; 3], "{extra}");
        let request = &log.requests[0];
        assert_eq!(
            (&*request.host, &*request.forwarded_for),
            (host, forwarded_for)
        );
    }
}

#[test]
fn known_format_without_typed_extra_columns_is_not_inferred() {
    for extra in ["", " 0.012 TLSv1.3", r#" "-""#, r#" "203.0.113.9" 1234"#] {
        let format = detect_default(&create_log(&format!("{COMBINED_LINE}{extra}"), 3));
        assert_eq!((format.inferred_layout(), format.caveats()), (None, vec![]));
    }
}

#[test]
fn only_labelled_numbers_are_durations() {
    for (extra, expected_micros) in [
        ("0.250", None),
        ("250000", None),
        ("rt=250", None),
        ("time_taken=0.250", None),
        ("rt=0.250", Some(250_000)),
        ("request_time=0.250", Some(250_000)),
        (r#"rt=0.250 uct="0.001" urt="0.125""#, Some(125_000)),
        ("urt=0.100, 0.025 rt=0.250", Some(125_000)),
    ] {
        let text = create_log(&format!("{COMBINED_LINE} {extra}"), 3);
        assert_eq!(get_first_duration(&text), expected_micros, "{extra}");
    }
    let ltsv = "time:1796464801\thost:192.0.2.1\turi:/a\tstatus:200\tsize:7\treqtime:0.250";
    assert_eq!(get_first_duration(ltsv), Some(250_000));
    assert_eq!(
        get_first_duration(&format!("{ltsv}\tapptime:0.125")),
        Some(125_000)
    );
}

fn get_first_duration(text: &str) -> Option<u64> {
    let (format, mut parser) = (detect_default(text), Parser::default());
    let chunk = parser.parse(&format, &Default::default(), text.as_bytes());
    let micros = chunk.requests().next().unwrap().duration_micros();
    assert_eq!(format.has_field(Field::Duration), micros.is_some());
    micros
}

#[test]
fn ambiguous_columns_are_named_with_format_strings_that_resolve_them() {
    for (template, cause, expected) in [
        (
            r#"192.0.2.1 1796464801 "GET /a HTTP/1.1" 200 7 90 "Bot/1.0""#,
            "Columns 5 and 6 could each be the response size.",
            [SUMMARY, "192.0.2.1 /a 200 90 Bot/1.0"],
        ),
        (
            r#"1796464801 192.0.2.1 "GET /a HTTP/1.1" 200 7 "Bot/1.0" 198.51.100.1"#,
            "Columns 2 and 7 could each be the client's IP address.",
            [SUMMARY, "198.51.100.1 /a 200 7 Bot/1.0"],
        ),
    ] {
        let text = create_log(template, 3);
        let message = get_error_message(&text);
        assert!(message.contains(cause), "{message}");
        let read_first_request = |rest: &str| {
            let options = options_with_format(rest.split('\'').next().unwrap());
            parse_with_options(options, &text).summaries().remove(0)
        };
        let alternatives = message.split("--log-format '").skip(1);
        assert_eq!(
            Vec::from_iter(alternatives.map(read_first_request)),
            expected
        );
    }
}

#[test]
fn ambiguous_extra_columns_are_reported_and_not_read() {
    let text = create_log(
        &format!(r#"{COMBINED_LINE} 0.1 "203.0.113.{{n}}" "198.51.100.{{n}}""#),
        5,
    );
    let format = detect_default(&text);
    assert!(!format.has_field(Field::ForwardedFor));
    assert!(format.caveats()[0].contains("Columns 11 and 12 could each be X-Forwarded-For"));
}

#[test]
fn refusal_names_the_cause() {
    for (line, cause) in [
        (
            r#"1796464801 "GET /a HTTP/1.1" 200 7 "Bot/1.0""#,
            "No column has the client's IP address",
        ),
        (
            r#"192.0.2.1 x "GET /a HTTP/1.1" 200 7 "Bot/1.0""#,
            "No column has a timestamp",
        ),
        (
            "192.0.2.1 1796464801 GET /a 200 Mozilla/5.0 (X11) Firefox/145.0 7",
            "has no quotes",
        ),
        (
            r#"192.0.2.1 12/05/2026 10:00:01 "GET /a HTTP/1.1" 200 7"#,
            "--date-order",
        ),
        // PHP-FPM's log repeats requests of the access log.
        (
            r#"127.0.0.1 - 05/Dec/2026:10:00:01 +0000 "GET /index.php" 200"#,
            "a response size",
        ),
    ] {
        let message = get_error_message(&create_log(line, 3));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn date_order_applies_to_inferred_layout() {
    let template = r#"192.0.2.1 12/{n}/2026 10:00:01 "GET /a HTTP/1.1" 200 7"#;
    assert_eq!(
        parse_log(create_log(template, 20)).requests[4].time,
        TIMESTAMP
    );
    let options = DetectorOptions {
        date_order: Some(DateOrder::MonthFirst),
        ..DetectorOptions::default()
    };
    let log = parse_with_options(options, create_log(template, 5));
    assert_eq!(log.requests[4].time, TIMESTAMP);
}

#[test]
fn names_of_inferred_layouts_are_valid_log_formats() {
    for (name, prefix) in [
        ("lighttpd", "192.0.2.1 example.com - "),
        ("beanstalk", "192.0.2.1 (203.0.113.9, 10.0.0.1) - - "),
    ] {
        let line = COMBINED_LINE.replace("192.0.2.1 - - ", prefix);
        let log = parse_with_options(options_with_format(name), create_log(&line, 3));
        assert_eq!(log.summaries(), [SUMMARY; 3]);
        let request = &log.requests[0];
        assert!(request.host == "example.com" || request.forwarded_for.starts_with("203."));
    }
}

/// One client sends most of the head, with other fields' values in everything that it controls.
#[test]
fn client_text_cannot_steer_inference() {
    let format_line = |address: &str, referrer: &str, agent: &str, cookie: &str| {
        format!(
            "{TIME} {address} \"GET /a HTTP/1.1\" 200 \"{referrer}\" \"{agent}\" {cookie} 7 \"-\"\n"
        )
    };
    let honest_line = |index: usize| {
        let referrer = ["-", "https://example.com/"][index % 2];
        format_line(&format!("192.0.2.{index}"), referrer, "Bot/1.0", "-")
    };
    let honest_lines = String::from_iter((1..=8).map(honest_line));
    let expected = detect_default(&honest_lines);
    for forged in [
        "66.249.66.1",
        "66.249.66.1, 66.249.66.2",
        "x 66.249.66.1",
        "ip=66.249.66.1",
        "rt=9.999",
        "evil.example",
        "https://evil.example/",
        "Mozilla/5.0 (compatible; GPTBot/1.3)",
        "GET /b HTTP/1.1",
        "01/Jan/2020:00:00:00 +0000",
        "404",
        "123456",
        "HIT",
        "x|1796464801|66.249.66.1|GET|/b|404|9|Bot/2.0|x",
    ] {
        for position in 0..3 {
            let mut values = ["-"; 3];
            values[position] = forged;
            let forged_lines = format_line("203.0.113.9", values[0], values[1], values[2]);
            let text = forged_lines.repeat(200) + &honest_lines;
            let format = detect_default(&text);
            // `$_text` also ignores its column.
            let layout = format.inferred_layout().unwrap().replace("$_text", "$_");
            assert_eq!(Some(&*layout), expected.inferred_layout(), "{forged_lines}");
            for request in parse_with_ambiguous_lines(&format, text.as_bytes()).requests {
                let addresses = request.peer + &request.forwarded_for;
                assert!(!addresses.contains("66.249"), "{forged_lines}");
            }
        }
    }
}

#[test]
fn unquoted_forwarded_chain_is_not_split() {
    let format_line = |chain: &str| {
        format!("1796464801 10.0.0.1 \"GET /a HTTP/1.1\" 200 7 {chain} example.com - x\n")
    };
    let head = format_line("203.0.113.9, 10.0.0.2").repeat(3);
    let text = head.clone() + &format_line("66.249.66.1, 203.0.113.9, 10.0.0.2");
    let log = parse_as_format(&detect_default(&head), text.as_bytes());
    let request = &log.requests[3];
    assert!(
        request.forwarded_for.ends_with("203.0.113.9, 10.0.0.2"),
        "{request:?}"
    );
    assert_eq!(request.host, "example.com");
}

#[test]
fn timestamp_before_a_delimiter_is_a_column() {
    let browser = "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0";
    for (delimiter, quote) in [("|", ""), (",", "\""), (";", "\"")] {
        let create_line = |agent: &str| {
            let columns = "2026-12-05T10:00:01+00:00|192.0.2.{n}|GET|/a|200|7|";
            format!("{}{quote}{agent}{quote}", columns.replace('|', delimiter))
        };
        // Only the lines with a space resemble a timestamp prefix and a message.
        let text =
            create_log(&create_line(browser), 40) + &create_log(&create_line("curl/8.5"), 10);
        let log = parse_log(text);
        assert_eq!((log.requests.len(), log.skipped), (50, 0), "{delimiter}");
        assert_eq!(
            (log.requests[0].time, &*log.requests[0].agent),
            (TIMESTAMP, browser)
        );
    }
}

#[test]
fn wrapper_is_not_chosen_if_more_whole_lines_match() {
    // Inside the timestamp wrapper, only the second group has a time.
    let line = "2026-12-05T10:00:01Z 192.0.2.{n} GET /a 200 7 \"Bot/1.0\"";
    let text = create_log(line, 40)
        + &create_log(
            &line.replace(" GET", " [05/Dec/2026:10:00:01 +0000] GET"),
            10,
        );
    let log = parse_log(text);
    assert_eq!((log.requests.len(), log.skipped), (50, 0));
}

#[test]
fn ipv6_address_with_port_and_without_brackets_is_the_peer() {
    let line = r#"1796464801;2001:db8:1:2:3:4:5:{n}:16299;200;7;"GET /a HTTP/2.0";"Bot/1.0";"-""#;
    let log = parse_log(create_log(line, 3));
    assert_eq!(
        log.summaries()[2],
        "2001:db8:1:2:3:4:5:3:16299 /a 200 7 Bot/1.0"
    );
}

#[test]
fn size_of_common_is_the_integer_that_behaves_like_one() {
    for columns in ["{size} {n}000", "{n}000 {size}"] {
        let create_lines = |status: &str, size: &str| {
            let columns = columns.replace("{size}", size);
            let template =
                format!(r#"192.0.2.{{n}} - - [{TIME}] "GET /a HTTP/1.1" {status} {columns}"#);
            create_log(&template, 5)
        };
        let text = create_lines("200", "512") + &create_lines("304", "-");
        let sizes = Vec::from_iter(
            parse_log(&text)
                .requests
                .iter()
                .map(|request| request.bytes),
        );
        assert_eq!(sizes, [[512; 5], [0; 5]].concat(), "{columns}");
        let is_inferred = detect_default(&text).inferred_layout().is_some();
        assert_eq!(is_inferred, columns.starts_with("{n}"));
    }
}

#[test]
fn rows_that_a_spreadsheet_saved_give_the_same_requests() {
    let create_row = |delimiter: &str, [address, status, size]: [&str; 3]| {
        let time = "2026-12-05T10:00:01Z";
        [time, address, "GET", "/a", status, "1.250", size].join(delimiter)
            + delimiter.trim_end_matches(' ')
            + "\"Bot/1.0\"\n"
    };
    for (delimiter, status, [small_size, large_size]) in [
        (",", "200", ["7", "\"6,000\""]),
        (";", "200", ["7", "6.000"]),
        ("\t", "200", ["7", "6 000"]),
        (",", "200.0", ["7.0", "6000.0"]),
        (",", "2.00E+02", ["7", "6.00E+03"]),
        (", ", "200", ["7", "6000"]),
        ("; ", "200", ["7", "6000"]),
    ] {
        let text = create_row(delimiter, ["192.0.2.1", status, small_size])
            + &create_row(delimiter, ["192.0.2.1", status, large_size]);
        let expected = [SUMMARY, "192.0.2.1 /a 200 6000 Bot/1.0"];
        assert_eq!(parse_log(&text).summaries(), expected, "{text}");
    }
    let text = create_row("\t", ["192.0.2.1", "200", "7"]).repeat(10)
        + &create_row("\t", [" 192.0.2.1 ", "200", "7"]);
    assert_eq!(parse_log(text).summaries(), [SUMMARY; 11]);
}

#[test]
fn size_of_common_without_evidence_is_reported_as_ambiguous() {
    let text = create_log(&COMBINED_LINE.replace(r#""-" "Bot/1.0""#, "{n}000"), 10);
    assert_eq!(parse_log(&text).requests[0].bytes, 7);
    let caveats = detect_default(&text).caveats();
    assert!(caveats[0].contains("Columns 7 and 8 could each be the response size"));
}
