//! Tests for the finding `robots-compliance`. Requests start at 10:00 UTC, one minute apart.

use serde_json::json;

use super::{
    BROWSER, Findings, LogBuilder, ROBOTS_TXT, SPOOFED_GPTBOT, VERIFIED_GPTBOT, assert_contains_all,
};
use crate::support::{Sandbox, split_words};

const ID: &str = "robots-compliance";
const FLAGS: [&str; 2] = ["--robots", "robots"];

/// Creates a sandbox in which /shop/ is closed at 08:00 on 5 December.
fn create_sandbox(log: &LogBuilder) -> Sandbox {
    let sandbox = log.create_sandbox();
    sandbox.write("robots/example.com/2026-11-01.txt", ROBOTS_TXT);
    sandbox.write(
        "robots/example.com/2026-12-05T080000Z.txt",
        format!("{ROBOTS_TXT}Disallow: /shop/\n"),
    );
    sandbox
}

fn create_log_before_change() -> LogBuilder {
    LogBuilder::new().add_requests(1..=4, 47, VERIFIED_GPTBOT, "/shop/a", 200)
}

fn run_report(log: &LogBuilder) -> Findings {
    Findings::from_report(&create_sandbox(log), &FLAGS)
}

#[test]
fn bot_that_stops_in_time_is_reported_with_its_times() {
    let log = create_log_before_change()
        .add_requests(5..=5, 61, VERIFIED_GPTBOT, "/shop/a", 200)
        .add_requests(6..=8, 2, VERIFIED_GPTBOT, "/robots.txt", 200)
        .add_requests(6..=9, 3, VERIFIED_GPTBOT, "/blog/a", 200)
        // Neither a spoofed request nor one for a URL that was always disallowed is the last one.
        .add_requests(7..=7, 3, SPOOFED_GPTBOT, "/shop/a", 200)
        .add_requests(8..=8, 1, VERIFIED_GPTBOT, "/private/a", 200);
    let expected = [
        "closed URLs to GPTBot at 08:00 on 5 December 2026",
        "188 requests (48 a day) before the change, and 61 requests (15 a day) after it",
        "next fetched robots.txt at 10:00 on 6 December 2026",
        "at 11:00 on 5 December 2026, 3 hours after the change, within its grace period of 24 hours",
        "none in the next 95 hours",
    ];
    let findings = run_report(&log);
    let finding = findings.assert_finding(ID, "info", "2026-12-05", &expected);
    assert_eq!(finding["evidence"]["hits"], 61);
}

#[test]
fn grace_left_is_reported_if_the_log_ends_within_it() {
    let log = create_log_before_change().add_requests(5..=5, 61, VERIFIED_GPTBOT, "/shop/a", 200);
    let expected = ["21 hours of grace left", "not received robots.txt"];
    run_report(&log).assert_finding(ID, "info", "2026-12-05", &expected);
}

#[test]
fn bot_that_stops_at_once_is_reported() {
    let log =
        create_log_before_change().add_requests(5..=7, 1, VERIFIED_GPTBOT, "/robots.txt", 200);
    run_report(&log).assert_finding(ID, "info", "2026-12-05", &["no disallowed request"]);
}

#[test]
fn late_bot_is_reported_from_logs_and_from_a_store() {
    let log = create_log_before_change()
        .add_requests(5..=7, 1, VERIFIED_GPTBOT, "/shop/a", 200)
        .add_requests(5..=6, 2, VERIFIED_GPTBOT, "/shop/b", 200)
        .add_requests(7..=7, 1, VERIFIED_GPTBOT, "/robots.txt", 200)
        .add_requests(9..=9, 1, BROWSER, "/", 200);
    let sandbox = create_sandbox(&log);
    let expected = ["at 10:00 on 7 December 2026, 50 hours after the change, beyond its grace"];
    Findings::from_report(&sandbox, &FLAGS).assert_finding(ID, "info", "2026-12-05", &expected);

    sandbox.run(&split_words(
        "ingest it's.log --store s.db --ranges ranges --robots robots",
    ));
    let report = sandbox.json(&split_words("report --store s.db"));
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["id"] == ID).unwrap();
    let expected = [
        "The new rules matched 7 requests",
        "For all URLs, it made 188 requests",
        "next fetched robots.txt on 7 December 2026",
        "was on 7 December 2026, at most 64 hours after the change, beyond its grace",
    ];
    assert_contains_all(finding["message"].as_str().unwrap(), &expected);
    assert_eq!(finding["evidence"]["hits"], 7);
}

#[test]
fn change_that_closes_nothing_that_the_real_bot_used_is_not_reported() {
    let background = LogBuilder::new().add_requests(1..=9, 10, VERIFIED_GPTBOT, "/blog/a", 200);
    for log in [
        background
            .clone()
            .add_requests(1..=4, 1, VERIFIED_GPTBOT, "/shop/a", 200),
        background
            .clone()
            .add_requests(1..=9, 10, SPOOFED_GPTBOT, "/shop/a", 200),
        background.add_requests(1..=9, 10, VERIFIED_GPTBOT, "/private/a", 200),
        // The change is after the end of the log.
        create_log_before_change(),
    ] {
        run_report(&log).assert_no_finding(ID);
    }
}

#[test]
fn only_a_change_that_may_reopen_urls_ends_the_period_after() {
    let log = create_log_before_change()
        .add_requests(5..=5, 61, VERIFIED_GPTBOT, "/shop/a", 200)
        .add_requests(6..=9, 3, VERIFIED_GPTBOT, "/blog/a", 200);
    for (later_rules, expected) in [
        (
            "Disallow: /shop/\nDisallow: /unused/\n",
            "none in the next 95 hours",
        ),
        (
            "Disallow: /shop/\nAllow: /shop/a\n",
            "none in the next 24 hours",
        ),
        ("", "none in the next 24 hours"),
    ] {
        let sandbox = create_sandbox(&log);
        sandbox.write(
            "robots/example.com/2026-12-06T110000Z.txt",
            format!("{ROBOTS_TXT}{later_rules}"),
        );
        Findings::from_report(&sandbox, &FLAGS).assert_finding(
            ID,
            "info",
            "2026-12-05",
            &[expected],
        );
    }
}

#[test]
fn moved_rule_is_listed_once_at_its_latest_line() {
    let log = LogBuilder::new().add_requests(7..=9, 10, VERIFIED_GPTBOT, "/shop/a", 200);
    let sandbox = create_sandbox(&log);
    sandbox.write(
        "robots/example.com/2026-12-09.txt",
        "User-agent: *\nDisallow: /shop/\n",
    );
    let report = sandbox.json(&[
        "report", "it's.log", "--ranges", "ranges", "--robots", "robots",
    ]);
    let expected =
        json!([{"line": 2, "text": "Disallow: /shop/", "disallowed": 30, "violations": 30}]);
    assert_eq!(report["bots"][0]["rules"], expected);
}
