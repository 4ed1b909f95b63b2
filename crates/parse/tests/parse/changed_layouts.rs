//! Layouts that change within a file. `parse_as_format` checks that chunk boundaries have no effect.

use crawltally_parse::{DetectorOptions, LogFormat, Rejection};

use crate::support::{
    COMBINED_LINE, ParsedLog, TIMESTAMP, detect_format, join_lines, options_with_format,
    parse_as_format, parse_in_chunks, parse_with_ambiguous_lines,
};

const SUMMARY: &str = "192.0.2.1 /a 200 7 Bot/1.0";
const TAB_LINE: &str = "1796464801\t192.0.2.1\tGET\t/a\t200\t7\t0.5\tBot/1.0\texample.com";

/// Parses `later_lines` in the format that is detected from `head_line` alone.
fn parse_after_head(head_line: &str, later_lines: &[&str]) -> (LogFormat, ParsedLog) {
    let format = detect_format(DetectorOptions::default(), join_lines(&[head_line; 3]));
    let log = parse_as_format(&format, join_lines(later_lines).as_bytes());
    (format, log)
}

#[test]
fn added_removed_and_reordered_columns_are_followed() {
    let ltsv = "time:1796464801\thost:192.0.2.1\turi:/a\tstatus:200\tsize:7\tua:Bot/1.0";
    for (head_line, later_line) in [
        (COMBINED_LINE, COMBINED_LINE.replace(" 7 ", " 7 0.431 ")),
        (COMBINED_LINE, COMBINED_LINE.replace(" 7 ", " 7 - ")),
        (
            COMBINED_LINE,
            COMBINED_LINE.replacen(" - ", " example.com ", 1),
        ),
        (
            COMBINED_LINE,
            COMBINED_LINE.replace(" 7 ", " 7 \"example.com\" "),
        ),
        (COMBINED_LINE, COMBINED_LINE.replace("] ", "] TLSv1.3 443 ")),
        (COMBINED_LINE, ltsv.into()),
        (COMBINED_LINE, TAB_LINE.into()),
        (TAB_LINE, COMBINED_LINE.into()),
        (TAB_LINE, TAB_LINE.replace("\t0.5", "")),
        (TAB_LINE, TAB_LINE.replace("\tGET", "\t51234\tGET")),
        (TAB_LINE, format!("{TAB_LINE}\t51234")),
        (ltsv, format!("{ltsv}\treqtime:0.5")),
    ] {
        let (_, log) = parse_after_head(head_line, &[head_line, &later_line, head_line]);
        assert_eq!(log.summaries(), [SUMMARY; 3], "{later_line}");
        assert_eq!(log.requests[1].time, TIMESTAMP);
    }
}

#[test]
fn changed_layout_is_reported_once_and_can_be_pasted() {
    let line = COMBINED_LINE.replace(" 7 ", " 7 0.431 ");
    let bare_line =
        (line.replace("Bot/1.0", "-").replace(" 7 ", " - ")).replace("GET /a HTTP/1.1", "-");
    let (format, log) = parse_after_head(COMBINED_LINE, &[&bare_line, &line]);
    assert_eq!(log.summaries(), ["192.0.2.1  200 0 ", SUMMARY]);
    let [caveat] = &format.caveats()[..] else {
        panic!("{:?}", format.caveats());
    };
    let text = join_lines(&[&bare_line, &line]);
    let pasted = detect_format(
        options_with_format(caveat.split('\'').nth(1).unwrap()),
        &text,
    );
    assert_eq!(
        parse_as_format(&pasted, text.as_bytes()).requests,
        log.requests
    );
}

#[test]
fn forwarded_chain_and_host_survive_an_added_column() {
    let head_line = format!(r#"{COMBINED_LINE} 0.1 "203.0.113.9, 10.0.0.1" example.com"#);
    let (_, log) = parse_after_head(&head_line, &[&head_line.replace(" 0.1 ", " 0.1 0.2 ")]);
    let request = log.single_request();
    assert_eq!(
        (&*request.forwarded_for, &*request.host),
        ("203.0.113.9, 10.0.0.1", "example.com")
    );
}

#[test]
fn client_text_in_changed_layout_keeps_its_field() {
    let line = COMBINED_LINE.replace("192.0.2.1", "10.0.0.1");
    for (referrer, agent) in [
        ("66.249.66.1", "Bot/1.0"),
        ("-", "66.249.66.1"),
        ("Mozilla/5.0 (X11)", "GPTBot"),
        ("Mozilla/5.0 (X11)", "-"),
        ("404", "GET /b HTTP/1.1"),
        ("01/Jan/2020:00:00:00 +0000", "Bot/1.0"),
    ] {
        let changed = line.replace(
            r#""-" "Bot/1.0""#,
            &format!(r#"0.4 "{referrer}" "{agent}""#),
        );
        let text = join_lines(&[&line, &changed, &line]);
        let format = detect_format(DetectorOptions::default(), &line);
        let request = &parse_with_ambiguous_lines(&format, text.as_bytes()).requests[1];
        assert_eq!(
            (request.summary(), request.time, &*request.forwarded_for),
            (
                format!("10.0.0.1 /a 200 7 {}", agent.trim_matches('-')),
                TIMESTAMP,
                ""
            )
        );
    }
}

#[test]
fn truncated_corrupt_and_ambiguous_lines_are_rejected() {
    let truncated = (1..TAB_LINE.rfind('\t').unwrap()).map(|end| TAB_LINE[..end].to_owned());
    let others = [
        TAB_LINE.replace("\t7\t", "\t7x\t"),
        TAB_LINE.replace("\t7\t", "\t7\t90\t"),
        TAB_LINE.replace("\tGET", "\t198.51.100.1\tGET"),
        format!("{}\t{TAB_LINE}", &TAB_LINE[..20]),
    ];
    for line in truncated.chain(others) {
        let (format, log) = parse_after_head(TAB_LINE, &[&line]);
        assert_eq!(
            (log.rejected.len(), format.caveats().len()),
            (1, 1),
            "{line}"
        );
    }
}

#[test]
fn application_message_is_not_a_changed_layout() {
    let message = "2026-12-05T10:00:01Z INFO 192.0.2.1 GET /a 200 12";
    assert_eq!(parse_after_head(COMBINED_LINE, &[message]).1.requests, []);
}

#[test]
fn explicit_format_is_not_followed() {
    let format = detect_format(options_with_format("combined"), COMBINED_LINE);
    let line = COMBINED_LINE.replace(" 7 ", " 7 0.431 ");
    assert_eq!(parse_as_format(&format, line.as_bytes()).rejected.len(), 1);
}

#[test]
fn appended_host_and_forwarded_chain_are_read() {
    let chain = "203.0.113.9, 10.0.0.1";
    for (columns, expected) in [
        ("example.com", ("example.com", "")),
        (r#""example.com""#, ("example.com", "")),
        (&format!(r#"0.1 "{chain}""#), ("", chain)),
        (&format!(r#""{chain}" example.com"#), ("example.com", chain)),
        (r#"0.1 "198.51.100.1:8080""#, ("", "")),
    ] {
        let (_, log) = parse_after_head(COMBINED_LINE, &[&format!("{COMBINED_LINE} {columns}")]);
        let request = log.single_request();
        assert_eq!(
            (&*request.host, &*request.forwarded_for),
            expected,
            "{columns}"
        );
        assert_eq!(request.summary(), SUMMARY);
    }
}

#[test]
fn column_inserted_beside_unquoted_user_agent_is_not_absorbed() {
    let head_line = "1796464801|192.0.2.1|GET|/a|200|7|Bot/1.0|example.com";
    for columns in ["Bot/1.0|0.5", "0.5|Bot/1.0"] {
        let (_, log) = parse_after_head(head_line, &[&head_line.replace("Bot/1.0", columns)]);
        assert_eq!(log.summaries(), [SUMMARY], "{columns}");
    }
}

#[test]
fn changed_layout_takes_the_vectorized_path() {
    for later_line in [
        COMBINED_LINE.replace(" 7 ", " 7 0.431 "),
        format!("{COMBINED_LINE} 0.431"),
        format!("{COMBINED_LINE} example.com"),
        format!(r#"{COMBINED_LINE} "203.0.113.9""#),
        format!("example.com {COMBINED_LINE}"),
        TAB_LINE.into(),
    ] {
        let lines = [&[COMBINED_LINE; 3][..], &[&*later_line; 200]].concat();
        let (_, log) = parse_after_head(COMBINED_LINE, &lines);
        assert_eq!(log.summaries(), [SUMMARY; 203], "{later_line}");
        assert!(log.vectorized_count >= 198, "{later_line}");
    }
}

#[test]
fn inference_is_attempted_less_often_after_consecutive_failures() {
    let format = detect_format(DetectorOptions::default(), COMBINED_LINE);
    let changed_line = COMBINED_LINE.replace(" 7 ", " 7 0.431 ");
    let lines = [
        &["cache /tmp/a has 200 entries"; 1000][..],
        &[&*changed_line; 40],
    ]
    .concat();
    let log = parse_in_chunks(&format, join_lines(&lines).as_bytes(), usize::MAX);
    // The first attempt after index 1000 is at index 1024.
    assert_eq!((log.requests.len(), log.rejected.len()), (16, 1024));
}

#[test]
fn size_beside_inserted_integer_is_determined_by_the_chunk() {
    let format = detect_format(DetectorOptions::default(), COMBINED_LINE);
    let get_size = |index: u64| 1000 << (index % 5);
    for columns in [
        "{micros} {size}",
        "{size} {micros}",
        "{micros} {size} {micros}1",
    ] {
        let create_line = |index: u64| {
            let values = (columns.replace("{size}", &get_size(index).to_string()))
                .replace("{micros}", &(5000 + 37 * index).to_string());
            (COMBINED_LINE.replace(" 7 ", &format!(" {values} ")))
                .replace("192.0.2.1", &format!("192.0.2.{index}"))
                .replace("/a", &format!("/{}", index % 5))
                + "\n"
        };
        // The changed lines are a minority and a majority of the chunk.
        for head_count in [400, 3] {
            let text = join_lines(&vec![COMBINED_LINE; head_count])
                + &String::from_iter((0..100).map(create_line));
            let log = parse_in_chunks(&format, text.as_bytes(), usize::MAX);
            let sizes = Vec::from_iter(log.requests.iter().map(|request| request.bytes));
            let expected = [vec![7; head_count], Vec::from_iter((0..100).map(get_size))].concat();
            assert_eq!(sizes, expected, "{columns}");
        }
    }
}

#[test]
fn size_beside_inserted_integer_is_rejected_without_evidence() {
    for columns in [
        "200 7 431",
        "200 431 7",
        "200 443 7",
        "200 - 431",
        "304 431 -",
    ] {
        let line = COMBINED_LINE.replace("200 7", columns);
        let (_, log) = parse_after_head(COMBINED_LINE, &[&line]);
        assert_eq!(
            (log.requests.len(), log.rejected),
            (0, vec![(0, Rejection::AmbiguousSize)]),
            "{columns}"
        );
    }
    let line = COMBINED_LINE.replace(" 7 ", " 431 7 ");
    let (_, log) = parse_after_head(COMBINED_LINE, &[&*line; 100]);
    assert_eq!((log.requests.len(), log.rejected.len()), (0, 100));
}

#[test]
fn host_in_place_of_the_identity_column_is_read() {
    let line = COMBINED_LINE.replacen(" - ", " example.com ", 1);
    let (_, log) = parse_after_head(COMBINED_LINE, &[&line]);
    assert_eq!(log.single_request().host, "example.com");
}

const COMMON_TEMPLATE: &str =
    r#"{ip} - - [05/Dec/2026:10:00:01 +0000] "GET {path} HTTP/1.1" 200 {size}"#;

/// Returns the lines of `template` for the requests with the given `indexes`.
fn create_lines(template: &str, indexes: std::ops::Range<usize>) -> String {
    let create_line = |index: usize| {
        let values = [
            ("{ip}", &*format!("192.0.2.{}", index % 200)),
            ("{path}", &format!("/{}", index % 23)),
            ("{size}", &(1000 + 400 * (index % 23)).to_string()),
            ("{micros}", &(50_000 + 37 * index).to_string()),
            ("{host}", "example.com"),
            ("{chain}", "203.0.113.9, 10.0.0.1"),
            ("{referrer}", ["-", "https://example.com/"][index % 2]),
            (
                "{agent}",
                ["Mozilla/5.0 (X11)", "curl/8.5", "Bot/1.0", "Wget", "-"][index % 5],
            ),
        ];
        let replace_value = |line: String, (name, value)| line.replace(name, value);
        values.into_iter().fold(template.into(), replace_value) + "\n"
    };
    indexes.map(create_line).collect()
}

/// Asserts that a log that changes from `old_template` to `new_template` has the same requests as one
/// that does not change, wherever the change and the chunk boundaries are.
#[track_caller]
fn assert_change_is_followed(old_template: &str, new_template: &str) {
    const LINE_COUNT: usize = 161;
    let unchanged_text = create_lines(old_template, 0..LINE_COUNT);
    let format = detect_format(DetectorOptions::default(), &unchanged_text);
    let expected = parse_in_chunks(&format, unchanged_text.as_bytes(), usize::MAX).requests;
    assert_eq!(expected.len(), LINE_COUNT);
    for old_count in [30, 81, 150] {
        let text = create_lines(old_template, 0..old_count)
            + &create_lines(new_template, old_count..LINE_COUNT);
        let format = detect_format(DetectorOptions::default(), &text);
        for chunk_size in [2000, 7000, text.len() - 150, usize::MAX] {
            let log = parse_in_chunks(&format, text.as_bytes(), chunk_size);
            let context = format!("{new_template} after {old_count} lines, {chunk_size} bytes");
            assert_eq!(log.rejected, [], "{context}");
            assert_eq!(log.requests.len(), LINE_COUNT, "{context}");
            for mut request in log.requests {
                let expected = &expected[request.line as usize];
                request.raw.clone_from(&expected.raw);
                assert_eq!(request, *expected, "{context}");
            }
        }
    }
}

#[test]
fn integer_beside_the_size_is_followed_in_chunks_of_any_length() {
    let combined_template = format!(r#"{COMMON_TEMPLATE} "{{referrer}}" "{{agent}}""#);
    let tab_template = "1796464801\t{ip}\tGET\t{path}\t200\t{size}\tTLSv1.3";
    for template in [COMMON_TEMPLATE, &combined_template, tab_template] {
        let separator = if template == tab_template { "\t" } else { " " };
        for columns in [["{micros}", "{size}"], ["{size}", "{micros}"]] {
            let changed = template.replace("{size}", &columns.join(separator));
            assert_change_is_followed(template, &changed);
        }
    }
}

#[test]
fn integer_beside_the_size_is_ambiguous_if_the_headers_are_removed_too() {
    let line = COMBINED_LINE.replace(r#"7 "-" "Bot/1.0""#, "431 7");
    let (_, log) = parse_after_head(COMBINED_LINE, &[&line]);
    assert_eq!(
        (log.requests.len(), log.rejected),
        (0, vec![(0, Rejection::AmbiguousSize)])
    );
}

#[test]
fn integer_beside_the_size_of_common_is_rejected_without_evidence() {
    let line = COMBINED_LINE.trim_end_matches(r#" "-" "Bot/1.0""#);
    let (_, log) = parse_after_head(line, &[&*line.replace(" 7", " 431 7"); 100]);
    let expected = Vec::from_iter((0..100).map(|line| (line, Rejection::AmbiguousSize)));
    assert_eq!((log.requests.len(), log.rejected), (0, expected));
}

#[test]
fn lines_with_equal_integers_do_not_select_the_size_column() {
    let template = format!(r#"{COMMON_TEMPLATE} "-" "Bot/1.0""#);
    let format = detect_format(DetectorOptions::default(), create_lines(&template, 0..30));
    let text = create_lines(&template.replace("200 {size}", "304 0 0"), 0..99)
        + &create_lines(&template.replace("{size}", "0 {size}"), 0..1);
    let log = parse_in_chunks(&format, text.as_bytes(), usize::MAX);
    assert_eq!((log.requests.len(), log.requests[99].bytes), (100, 1000));
}

#[test]
fn header_that_swaps_columns_with_the_user_agent_is_followed() {
    for (template, header) in [
        (
            &*format!(r#"{COMMON_TEMPLATE} "{{referrer}}" "{{agent}}""#),
            "{referrer}",
        ),
        (
            &format!(r#"{COMMON_TEMPLATE} "{{agent}}" "{{referrer}}""#),
            "{referrer}",
        ),
        (
            &format!(r#"{COMMON_TEMPLATE} "-" "{{agent}}" "{{chain}}""#),
            "{chain}",
        ),
        (
            "1796464801\t{ip}\tGET\t{path}\t200\t{size}\t{agent}\t{host}",
            "{host}",
        ),
    ] {
        let swapped = (template.replace("{agent}", "{other}"))
            .replace(header, "{agent}")
            .replace("{other}", header);
        assert_change_is_followed(template, &swapped);
    }
}

#[test]
fn swapped_headers_between_other_lines_need_several_clients() {
    let swapped_line = COMBINED_LINE.replace(r#""-" "Bot/1.0""#, r#""Bot/1.0" "-""#);
    for (client_count, expected_agent) in [(2, ""), (3, "Bot/1.0")] {
        let create_line =
            |index| swapped_line.replace("192.0.2.1", &format!("192.0.2.{index}")) + "\n";
        // The swapped lines start a block, where they are probed.
        let text = join_lines(&[COMBINED_LINE; 64])
            + &String::from_iter((0..client_count).map(create_line))
            + COMBINED_LINE;
        let format = detect_format(DetectorOptions::default(), COMBINED_LINE);
        let log = parse_in_chunks(&format, text.as_bytes(), usize::MAX);
        assert_eq!(log.requests[64].agent, expected_agent);
        let caveats = format.caveats().concat();
        let is_reported = caveats.contains("agent and referrer columns are swapped");
        assert_eq!(is_reported, client_count == 3);
    }
}

#[test]
fn unquoted_user_agent_may_end_in_a_url_in_parentheses() {
    let agent = "Mozilla/5.0 (compatible; Bot/1.0; http://bot.example/)";
    let (_, log) = parse_after_head(COMBINED_LINE, &[&TAB_LINE.replace("Bot/1.0", agent)]);
    assert_eq!(log.single_request().agent, agent);
}
