//! Tests the decisions of `RobotsChecker` across dated snapshots, hosts and fallback groups.

use crawltally_bots::Catalogue;
use crawltally_model::PaddedBytes;
use crawltally_robots::{
    ClosureFinder, MAX_FILE_BYTES, RobotsChecker, RobotsDecision, RobotsFile, RobotsHistory,
    lint_file,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const DISALLOW_PRIVATE: &str = "User-agent: *\nDisallow: /private/\n";

fn build_history(snapshots: &[(&str, &str)]) -> RobotsHistory {
    let mut history = RobotsHistory::default();
    for (date, text) in snapshots {
        history.add(
            Some("example.com"),
            date.parse().ok(),
            "test",
            text.as_bytes(),
        );
    }
    history
}

/// Checks `(bot, time, target)` requests with one checker, and describes each decision. A violation
/// is `line N`, and any other disallowed request is `Exempt`.
fn check_requests(history: &RobotsHistory, requests: &[(&str, &str, &str)]) -> Vec<String> {
    let catalogue = Catalogue::bundled();
    let mut checker = RobotsChecker::new(history, &catalogue);
    let host = history.for_host("example.com").unwrap();
    let check = |&(bot, time, target): &(&str, &str, &str)| {
        let time: jiff::Timestamp = format!("2026-{time}Z").parse().unwrap();
        let bot = catalogue.find(bot).unwrap();
        match checker.check(host, bot, time.as_second(), target.as_bytes()) {
            RobotsDecision::Disallowed {
                rule,
                is_past_grace_period: true,
            } => {
                format!("line {}", history.rule(rule).line)
            }
            RobotsDecision::Disallowed { .. } => "Exempt".to_owned(),
            other => format!("{other:?}"),
        }
    };
    requests.iter().map(check).collect()
}

fn check_request(text: &str, bot: &str, target: &str) -> String {
    check_requests(
        &build_history(&[("undated", text)]),
        &[(bot, "12-05T00:00", target)],
    )
    .remove(0)
}

#[test]
fn unordered_requests_use_the_snapshot_of_their_time() {
    let history = build_history(&[
        (
            "2026-12-10T00:00",
            "User-agent: *\nDisallow: /new/\nDisallow: /private\n",
        ),
        ("2026-12-01T00:00", DISALLOW_PRIVATE),
        ("2026-12-02", DISALLOW_PRIVATE),
        ("2026-12-20", ""),
        ("2026-12-21", DISALLOW_PRIVATE),
    ]);
    let cases = [
        (("GPTBot", "12-10T00:00", "/private/a"), "line 3"),
        (("GPTBot", "11-30T23:59:59", "/private/a"), "NoRules"),
        (("GPTBot", "12-10T23:59:59", "/new/a"), "Exempt"),
        (("GPTBot", "12-01T00:00", "/private/a"), "Exempt"),
        (("GPTBot", "12-02T00:00", "/private/a"), "line 2"),
        (("GPTBot", "12-09T23:59:59", "/new/a"), "Allowed"),
        (("GPTBot", "12-11T00:00", "/new/a"), "line 2"),
        (("DuckAssistBot", "12-12T23:59:59", "/new/a"), "Exempt"),
        (("DuckAssistBot", "12-13T00:00", "/new/a"), "line 2"),
        (("GPTBot", "12-20T12:00", "/private/a"), "Allowed"),
        (("GPTBot", "12-31T12:00", "/private/a"), "line 2"),
        (("Amazonbot", "12-31T12:00", "/private/a"), "Exempt"),
    ];
    let (requests, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(check_requests(&history, &requests), expected);
}

#[test]
fn bots_use_their_documented_fallback_groups() {
    let text = "User-agent: *\nDisallow: /\nUser-agent: googlebot\nDisallow: /g/\n";
    assert_eq!(check_request(text, "Applebot", "/g/a"), "line 4");
    assert_eq!(check_request(text, "Applebot", "/a"), "Allowed");
    assert_eq!(check_request(text, "GPTBot", "/a"), "line 2");
    assert_eq!(check_request(text, "AdsBot-Google", "/a"), "Allowed");
    assert_eq!(
        check_request("User-agent: Sogou web spider\nDisallow: /", "Sogou", "/"),
        "line 2"
    );
}

#[test]
fn robots_txt_and_non_path_targets_are_allowed() {
    let text = "User-agent: *\nDisallow: *\n";
    for target in [
        "/robots.txt",
        "/robots%2Etxt",
        "/robots.txt?v=1",
        "",
        "*",
        "host:443",
    ] {
        assert_eq!(check_request(text, "GPTBot", target), "Allowed", "{target}");
    }
    assert_eq!(check_request(text, "GPTBot", "/robots.txt.bak"), "line 2");
}

#[test]
fn only_accidental_overrides_are_reported() {
    let add_gptbot_group = |rules| format!("{DISALLOW_PRIVATE}User-agent: GPTBot\n{rules}");
    assert_eq!(
        check_request(&add_gptbot_group("Allow: /"), "GPTBot", "/private/a"),
        "AllowedByOverride"
    );
    assert_eq!(
        check_request(&add_gptbot_group("Allow: /"), "GPTBot", "/public"),
        "Allowed"
    );
    assert_eq!(
        check_request(
            &add_gptbot_group("Allow: /private/"),
            "GPTBot",
            "/private/a"
        ),
        "Allowed"
    );
    let add_gptbot_group =
        |rules| format!("User-agent: *\nDisallow: /\nUser-agent: GPTBot\n{rules}");
    assert_eq!(
        check_request(&add_gptbot_group("Disallow:"), "GPTBot", "/a"),
        "Allowed"
    );
    assert_eq!(
        check_request(&add_gptbot_group("Crawl-delay: 5"), "GPTBot", "/a"),
        "AllowedByOverride"
    );
}

#[test]
fn rule_truncated_by_size_limit_is_dropped() {
    let (head, last) = ("User-agent: *\nDisallow: /a\n", "\nDisallow: /b");
    let at_limit = format!(
        "{head}{}{last}",
        "#".repeat(MAX_FILE_BYTES - head.len() - last.len())
    );
    assert_eq!(check_request(&at_limit, "GPTBot", "/bc"), "line 4");
    assert_eq!(
        check_request(&format!("{at_limit}\nDisallow: /c"), "GPTBot", "/bc"),
        "line 4"
    );
    assert_eq!(
        check_request(&format!("{at_limit}\nDisallow: /c"), "GPTBot", "/c"),
        "Allowed"
    );
    assert_eq!(
        check_request(&format!("{at_limit}c"), "GPTBot", "/bc"),
        "Allowed"
    );
    assert_eq!(
        check_request(&format!("{at_limit}c"), "GPTBot", "/a"),
        "line 2"
    );
}

#[test]
fn parser_accepts_any_line_ending_bom_and_case() {
    for end in ["\n", "\r\n", "\r"] {
        let text = format!("\u{FEFF}USER-AGENT : gptbot/1.0 {end}{end}\tdisallow:/a # why{end}");
        assert_eq!(check_request(&text, "GPTBot", "/a"), "line 3");
    }
}

#[test]
fn crawl_delay_applies_to_preceding_user_agents() {
    let text = "User-agent: ClaudeBot\nCrawl-delay: 0.5\nUser-agent: CCBot\nDisallow: /a\n\
                User-agent: *\nCrawl-delay: soon\nCrawl-delay: 9\n";
    let (history, catalogue) = (build_history(&[("undated", text)]), Catalogue::bundled());
    let host = history.for_host("example.com").unwrap();
    let get_delay =
        |name| history.crawl_delay(host, catalogue.get(catalogue.find(name).unwrap()), 0);
    assert_eq!(
        ["ClaudeBot", "CCBot", "Bingbot"].map(get_delay),
        [Some(0.5), None, Some(9.0)]
    );
}

#[test]
fn host_without_rules_uses_default_rules() {
    let mut history = RobotsHistory::default();
    history.add(Some("Example.com:443"), None, "own", b"");
    assert_eq!(history.single_host(), Some("example.com"));
    assert_eq!(history.for_host(""), None);
    history.add(None, None, "general", DISALLOW_PRIVATE.as_bytes());
    assert_eq!(history.single_host(), None);
    assert_eq!(history.for_host(""), history.for_host("other.example"));
    assert_ne!(history.for_host(""), history.for_host("example.com"));
}

fn generate_line() -> impl Strategy<Value = String> {
    prop_oneof![
        "User-agent: (\\*|GPTBot|Googlebot|GPT Bot|Other|)",
        "(Allow|Disallow|Crawl-delay|Content-Signal)[: ]?[/*$a%é# ]{0,5}",
        "\\PC{0,12}",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(9309),
        cases: 100,
        ..ProptestConfig::default()
    })]

    #[test]
    fn reported_line_numbers_are_valid_for_any_text(
        lines in proptest::collection::vec(generate_line(), 0..14),
    ) {
        let text = lines.join("\n");
        if let Some(number) = check_request(&text, "GPTBot", "/aaé").strip_prefix("line ") {
            prop_assert!(lines[number.parse::<usize>().unwrap() - 1].starts_with("Disallow"));
        }
        for diagnostic in lint_file(&RobotsFile::parse(text.as_bytes()), &Catalogue::bundled()) {
            prop_assert!(diagnostic.line.is_none_or(|line| !lines[line as usize - 1].is_empty()));
        }
    }
}

#[test]
fn unconfirmed_fallback_causes_no_violation_or_delay() {
    let googlebot_group = "User-agent: Googlebot\nCrawl-delay: 9\nDisallow: /a\n";
    let own_group = "User-agent: Kagibot\nDisallow: /a\n";
    assert_eq!(check_request(googlebot_group, "Applebot", "/a"), "line 3");
    assert_eq!(
        check_request(googlebot_group, "Amzn-SearchBot", "/a"),
        "Exempt"
    );
    assert_eq!(check_request(own_group, "Kagibot", "/a"), "line 2");
    assert_eq!(
        check_request("User-agent: *\nDisallow: /a", "Kagibot", "/a"),
        "line 2"
    );

    let history = build_history(&[
        ("2026-11-01", googlebot_group),
        ("2026-12-05T00:00", own_group),
    ]);
    let requests = [
        ("Applebot", "12-04T10:00:00", "/a"),
        ("Kagibot", "12-04T10:00:00", "/a"),
        ("Kagibot", "12-05T10:00:00", "/a"),
        ("Kagibot", "12-06T10:00:00", "/a"),
    ];
    assert_eq!(
        check_requests(&history, &requests),
        ["line 3", "Exempt", "Exempt", "line 2"]
    );

    let (catalogue, history) = (
        Catalogue::bundled(),
        build_history(&[("undated", googlebot_group)]),
    );
    let host = history.for_host("example.com").unwrap();
    let get_delay =
        |name| history.crawl_delay(host, catalogue.get(catalogue.find(name).unwrap()), 0);
    assert_eq!(
        (get_delay("Applebot"), get_delay("Kagibot")),
        (Some(9.0), None)
    );
}

#[test]
fn closing_change_is_the_last_snapshot_that_disallowed_an_allowed_url() {
    const RULES: [&str; 7] = [
        "Disallow: /",
        "Disallow: /a",
        "Disallow: /*b$",
        "Allow: /a/",
        "Allow: /a/b",
        "Allow: /*c",
        "Disallow:",
    ];
    let catalogue = Catalogue::bundled();
    let (bot, dates) = (
        catalogue.find("GPTBot").unwrap(),
        [1, 2, 3, 4, 5].map(|day| format!("2026-12-0{day}T00:00")),
    );
    let starts = dates.each_ref().map(|date| {
        format!("{date}Z")
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_second()
    });
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 100,
        ..ProptestConfig::default()
    };
    let rules = proptest::sample::subsequence(&RULES[..], 0..4);
    proptest!(config, |(files in proptest::array::uniform5(rules))| {
        let texts = files.map(|rules| format!("User-agent: *\n{}\n", rules.join("\n")));
        let snapshots = dates.iter().zip(&texts).map(|(date, text)| (&**date, &**text));
        let history = build_history(&Vec::from_iter(snapshots));
        let host = history.for_host("example.com").unwrap();
        let mut checker = RobotsChecker::new(&history, &catalogue);
        let mut finder = ClosureFinder::new(&history, &catalogue);
        for target in [&b"/a"[..], b"/a/b", b"/a/c", b"/b", b"/d"] {
            let decisions = starts.map(|time| checker.check(host, bot, time, target));
            let is_closed = decisions.map(|it| matches!(it, RobotsDecision::Disallowed { .. }));
            let closes = |&index: &usize| is_closed[index] && !is_closed[index - 1];
            for (index, &time) in starts.iter().enumerate() {
                let expected = match is_closed[index] {
                    true => (1..=index).rfind(closes),
                    false => (index + 1..starts.len()).find(closes),
                };
                let actual = PaddedBytes::with_padding(target, |target| {
                    let change = finder.find_closing_change(host, bot, time, target, is_closed[index]);
                    change.map(|change| change.start)
                });
                prop_assert_eq!(actual, expected.map(|index| starts[index]));
            }
        }
    });
}
