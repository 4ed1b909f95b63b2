//! Prefixes that collectors and console encoders put before records.

use crawltally_parse::DetectorOptions;

use crate::support::{
    COMBINED_LINE, TIMESTAMP, detect_format, join_lines, parse_as_format, parse_log,
};

const SUMMARY: &str = "192.0.2.1 /a 200 7 Bot/1.0";
const CADDY_FIELDS: &str = r#"{"request": {"remote_ip": "192.0.2.1", "uri": "/a", "headers": {"User-Agent": ["Bot/1.0"]}}, "size": 7, "status": 200}"#;
const PREFIXES: [&str; 17] = [
    "1893456000000\t2030-01-01T00:00:00.000Z\t",
    "2030-01-01T00:00:00+01:00\t",
    "2030-01-01 00:00:00.120\t",
    "2030-01-01 00:00:00 ",
    "2030-01-01T00:00:00Z {} ",
    r#"2030-01-01T00:00:00Z {app="nginx", pod="web 1"}    "#,
    r#"{app="nginx", note="a \"} b"} "#,
    "2030-01-01 00:00:00,123 INFO web-1 ",
    "[2030-01-01 00:00:00] [web] ",
    "01/Jan/2030 00:00:00 10.0.0.5 nginx[7]: ",
    "1893456000\tproduction web\t",
    "\x1b[32mINFO\x1b[0m ",
    "1893456000 ",
    "web-1|",
    "[web]",
    "17:",
    "1893456000 Jan  1 00:00:00 web nginx: ",
];

#[test]
fn prefixes_are_removed_from_every_kind_of_record() {
    let json = r#"{"time":"2026-12-05T10:00:01Z","ip":"192.0.2.1","path":"/a","status":200,"bytes":7,"ua":"Bot/1.0","method":"GET"}"#;
    let ipv6 = COMBINED_LINE.replace("192.0.2.1", "2001:db8::1");
    for prefix in PREFIXES {
        for record in [COMBINED_LINE, json] {
            let log = parse_log(format!("{prefix}{record}\n").repeat(4));
            assert_eq!(log.summaries(), [SUMMARY; 4], "{prefix}{record}");
            let request = &log.requests[0];
            assert_eq!(
                (request.time, &*request.host),
                (TIMESTAMP, ""),
                "{prefix}{record}"
            );
        }
        let log = parse_log(format!(
            "{prefix}{COMBINED_LINE}\n{prefix}{COMBINED_LINE}\n{prefix}{ipv6}\n"
        ));
        assert_eq!(log.requests[2].peer, "2001:db8::1", "{prefix}");
    }
}

#[test]
fn virtual_host_after_prefix_is_kept() {
    for prefix in PREFIXES
        .iter()
        .filter(|prefix| prefix.ends_with([' ', '\t']))
    {
        let log = parse_log(format!("{prefix}example.com:443 {COMBINED_LINE}\n"));
        let request = log.single_request();
        assert_eq!(
            (&*request.host, &*request.summary()),
            ("example.com:443", SUMMARY),
            "{prefix}"
        );
    }
}

#[test]
fn grafana_metadata_is_skipped_and_line_without_prefix_is_parsed() {
    let prefixed = format!("{}{COMBINED_LINE}", PREFIXES[0]);
    let log = parse_log(join_lines(&[
        r#"Common labels: {"app":"nginx"}"#,
        "Line limit: 1000",
        r#"Total bytes processed: "1.2 MB""#,
        "",
        &prefixed,
        &prefixed,
        COMBINED_LINE,
    ]));
    assert_eq!(log.summaries(), [SUMMARY; 3]);
    assert_eq!((log.skipped, log.rejected.len()), (4, 0));
}

#[test]
fn unusual_first_field_is_not_a_prefix() {
    for first_field in [
        "2001:db8:1:2:x:x:x:x",
        "::ffff:192.0.2.1",
        "unix:",
        "c2FsdA==",
        "localhost 192.0.2.1",
        "192.0.2.7, 192.0.2.1",
    ] {
        let text = COMBINED_LINE.replace("192.0.2.1", first_field);
        let format = detect_format(DetectorOptions::default(), text);
        assert_eq!(format.wrappers().count(), 0, "{first_field}");
    }
}

#[test]
fn record_inside_field_of_prefixed_line_is_not_parsed() {
    let prefixed = format!("{}{COMBINED_LINE}", PREFIXES[0]);
    let forged = format!("{}upstream error for \"/x\"\t{COMBINED_LINE}", PREFIXES[0]);
    let log = parse_log(join_lines(&[&prefixed, &prefixed, &prefixed, &forged]));
    assert_eq!((log.requests.len(), log.rejected.len()), (3, 1));
}

#[test]
fn console_encoder_supplies_time_and_logger() {
    for time in [
        "2026/12/05 10:00:01.120",
        "1796464801.12",
        "2026-12-05T11:00:01.120+0100",
    ] {
        for outer_prefix in ["", PREFIXES[0], "caddy-1  | "] {
            let start = format!("{outer_prefix}{time}\t\x1b[34mINFO\x1b[0m");
            let access = format!(
                "{start}\thttp.log.access.log0\thandled request\t{}",
                CADDY_FIELDS.replace(r#""uri""#, r#""method": "GET", "uri""#)
            );
            let log = parse_log(join_lines(&[
                &format!("{start}\tserving initial configuration"),
                &access,
                &format!("{start}\thttp.log.error\tdial tcp: timeout\t{CADDY_FIELDS}"),
                &access,
            ]));
            assert_eq!(log.summaries(), [SUMMARY; 2], "{start}");
            assert_eq!(
                (log.requests[0].time, log.skipped),
                (TIMESTAMP, 2),
                "{start}"
            );
        }
    }
}

#[test]
fn host_column_with_invalid_values_is_not_a_prefix() {
    for host in [
        "a.example,b.example",
        "${jndi:ldap://x}",
        "12345",
        "INFO",
        "a:b",
    ] {
        let text = format!("{host} {COMBINED_LINE}\n").repeat(300)
            + &format!("a.example {COMBINED_LINE}\n");
        let log = parse_log(text);
        assert_eq!(log.summaries(), [SUMMARY; 301], "{host}");
        assert_eq!(log.requests[300].host, "a.example", "{host}");
    }
    let log = parse_log(format!("1893456000 a.example,b.example {COMBINED_LINE}\n"));
    assert_eq!(log.single_request().host, "a.example,b.example");
}

#[test]
fn prefix_that_begins_after_the_head_is_not_part_of_the_address() {
    let format = detect_format(DetectorOptions::default(), COMBINED_LINE);
    for prefix in PREFIXES.into_iter().chain(["access.log:", "web\t"]) {
        for address in ["192.0.2.1", "2001:db8::1"] {
            // A line number and an IPv6 address form another valid IPv6 address.
            if prefix == "17:" && address.contains(':') {
                continue;
            }
            let line = format!("{prefix}{}", COMBINED_LINE.replace("192.0.2.1", address));
            let log = parse_as_format(&format, join_lines(&[&*line; 3]).as_bytes());
            assert_eq!(log.requests.len() + log.rejected.len(), 3, "{line}");
            assert!(log.rejected.is_empty() || prefix.contains(' '), "{line}");
            for request in log.requests {
                assert_eq!(request.peer, address, "{line}");
            }
        }
    }
}
