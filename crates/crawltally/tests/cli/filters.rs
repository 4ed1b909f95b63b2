//! Tests that a filter selects the same requests on every command, and the flags `--json` and
//! `--top`.

use crawltally_bench::{Format, Scenario, Scraper};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::support::{FIREFOX, GPTBOT, Sandbox, find_bot, format_line, split_words};

const TIME: &str = "2026-12-05T10:00:00Z";

/// Creates a Cloudflare log in which request `n` has the path `/n` and 2^n bytes, so that a byte
/// total identifies a set of requests.
fn create_sandbox() -> Sandbox {
    let requests = [
        ("192.0.2.1", GPTBOT, "GET", 200, "us", 8075, ""),
        ("203.0.113.9", GPTBOT, "GET", 404, "nl", 64496, ""),
        (
            "203.0.113.20",
            "AhrefsBot/7.0",
            "HEAD",
            200,
            "fr",
            64497,
            "",
        ),
        (
            "198.51.100.7",
            FIREFOX,
            "GET",
            200,
            "de",
            64498,
            "https://chatgpt.com/",
        ),
        (
            "198.51.100.7",
            FIREFOX,
            "POST",
            302,
            "de",
            64498,
            "https://WWW.example.org/a",
        ),
        (
            "198.51.100.8",
            "acme-scraper/2",
            "GET",
            500,
            "nl",
            64496,
            "https://notexample.org/example.org",
        ),
        ("198.51.100.9", "", "GET", 200, "us", 64499, ""),
    ];
    let records = requests.iter().enumerate().map(|(index, request)| {
        let (address, agent, method, status, country, asn, referrer) = request;
        let record = json!({
            "EdgeStartTimestamp": TIME, "ClientIP": address, "ClientRequestHost": "example.com",
            "ClientRequestMethod": method, "ClientRequestURI": format!("/{index}"),
            "ClientRequestUserAgent": agent, "ClientRequestReferer": referrer,
            "EdgeResponseStatus": status, "EdgeResponseBytes": 1 << index,
            "ClientCountry": country, "ClientASN": asn,
        });
        format!("{record}\n")
    });
    let sandbox = Sandbox::with_gptbot_list();
    sandbox.write("a.log", records.collect::<String>());
    sandbox.write("robots.txt", "User-agent: *\nDisallow: /0\nDisallow: /1\n");
    sandbox
}

fn run_json(sandbox: &Sandbox, command: &str) -> Value {
    sandbox.json(&split_words(command))
}

#[test]
fn lines_reports_and_stores_select_the_same_requests() {
    let sandbox = create_sandbox();
    let settings = "--ranges ranges --robots robots.txt";
    let ingest = sandbox.run(&split_words(&format!(
        "ingest a.log --store s.db {settings}"
    )));
    assert_eq!(ingest.code, 0, "{}", ingest.stderr);
    let cases: [(&str, &[u32], bool); _] = [
        ("--ai", &[0, 1], true),
        ("--operator openai", &[0, 1], true),
        ("--client referred,nameless", &[3, 6], true),
        ("--client browser,automated", &[4, 5], true),
        ("--client bot --exclude-bot GPTBot", &[2], true),
        ("--exclude-bot GPTBot", &[2, 3, 4, 5, 6], true),
        (
            "--since 2026-Q4 --until 2026-Q4 --verdict spoofed",
            &[1],
            true,
        ),
        ("--method post,HEAD", &[2, 4], false),
        ("--country NL", &[1, 5], false),
        ("--asn AS64496,8075", &[0, 1, 5], false),
        ("--referrer example.org", &[4], false),
        ("--status 4xx,500", &[1, 5], false),
        ("--reason list", &[0], false),
        ("--violations", &[0], false),
        ("--disallowed", &[0, 1], false),
        (
            "--address 198.51.100.0/24 --exclude-address 198.51.100.7",
            &[5, 6],
            false,
        ),
        (
            "--exclude-path /1 --exclude-path /*3$",
            &[0, 2, 4, 5, 6],
            false,
        ),
        ("--exclude-agent MOZILLA", &[2, 5, 6], false),
        ("--exclude-status 2xx,404", &[4, 5], false),
    ];
    for (flags, indexes, is_supported_by_store) in cases {
        let expected_bytes: u64 = indexes.iter().map(|index| 1 << index).sum();
        let lines = sandbox.run(&split_words(&format!(
            "lines a.log --json {settings} {flags}"
        )));
        let rows = (lines.stdout.lines()).map(|row| serde_json::from_str::<Value>(row).unwrap());
        let line_bytes: u64 = rows.map(|row| row["bytes"].as_u64().unwrap()).sum();
        assert_eq!(line_bytes, expected_bytes, "{flags}: {}", lines.stderr);

        let report = run_json(&sandbox, &format!("report a.log {settings} {flags}"));
        assert_eq!(report["totals"]["bytes"], expected_bytes, "{flags}");
        let from_store = sandbox.run(&split_words(&format!("report --store s.db --json {flags}")));
        if is_supported_by_store {
            assert_eq!(from_store.json()["totals"], report["totals"], "{flags}");
        } else {
            assert_eq!(from_store.code, 2, "{flags}");
            let first_flag = report["filters"][0].as_str().unwrap();
            assert!(
                first_flag.starts_with(split_words(flags)[0]),
                "{first_flag}"
            );
            assert!(
                from_store.stderr.contains(first_flag),
                "{}",
                from_store.stderr
            );
        }
    }
}

#[test]
fn reason_filter_uses_the_verdicts_of_the_whole_log() {
    let sandbox = Sandbox::with_gptbot_list();
    let mut log = format_line("203.0.113.9", TIME, "/", 200, GPTBOT);
    for agent in [GPTBOT, "ClaudeBot/1.0", "PerplexityBot/1.0", "CCBot/2.0"] {
        log += &format_line("203.0.113.9", TIME, "/.env", 404, agent);
    }
    let command = split_words("report - --ranges ranges --reason scanner --json");
    let report = sandbox.pipe(&command, log.as_bytes()).json();
    assert_eq!(report["totals"]["hits"], 1);
    let finding = &report["findings"][0];
    assert_eq!(finding["id"], "scanner");
    assert!(
        finding["evidence"]["command"]
            .as_str()
            .unwrap()
            .ends_with("--reason scanner")
    );
}

#[test]
fn suspect_filter_selects_the_requests_that_hunt_counted() {
    let sandbox = Sandbox::new();
    let log = Scenario::new(2, 2, 400, &[Scraper::FrozenFleet]).log(Format::Combined);
    sandbox.write("a.log", &log);
    let suspect = &run_json(&sandbox, "hunt a.log")["suspects"][0];
    let id = suspect["id"].as_str().unwrap();
    let report = run_json(&sandbox, &format!("report a.log --suspect {id}"));
    assert_eq!(report["totals"]["hits"], suspect["hits"]);
    let lines = sandbox.pipe(&["lines", "-", "--suspect", id], &log);
    assert_eq!(lines.stdout.lines().count(), suspect["hits"]);

    let unknown = sandbox.run(&["lines", "a.log", "--suspect", "none"]);
    assert!(
        unknown.code == 2 && unknown.stderr.contains(id),
        "{}",
        unknown.stderr
    );
}

#[test]
fn invalid_or_unsupported_filter_is_named() {
    let sandbox = create_sandbox();
    for (command, message) in [
        ("hunt a.log --status 404 --ai", "--ai: hunt examines only"),
        (
            "hunt a.log --client bot",
            "--client bot: hunt examines only",
        ),
        (
            "hunt a.log --exclude-bot GPTBot",
            "--exclude-bot GPTBot: hunt examines only",
        ),
        ("hunt a.log --suspect none", "unknown suspect `none`"),
        ("report a.log --operator OpenIA", "did you mean `OpenAI`"),
        ("report a.log --asn x", "expected an AS number"),
        (
            "report a.log --referrer https://example.org/",
            "without a scheme",
        ),
        ("report a.log --json --format csv", "cannot be used with"),
    ] {
        let output = sandbox.run(&split_words(command));
        assert!(
            output.code == 2 && output.stderr.contains(message),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn minutes_and_hours_count_back_from_now_and_never_prune() {
    let sandbox = Sandbox::new();
    let log = [5, 60, 3_000].map(|minutes| {
        let time = Timestamp::now() - minutes.minutes();
        format_line("198.51.100.7", &time.to_string(), "/", 200, FIREFOX)
    });
    sandbox.write("a.log", log.concat());
    for (since, expected_hits) in [("30m", 1), ("2h", 2), ("1w", 3)] {
        let report = run_json(&sandbox, &format!("report a.log --since {since}"));
        assert_eq!(report["totals"]["hits"], expected_hits, "{since}");
    }
    sandbox.run(&split_words("ingest a.log --store s.db"));
    let output = sandbox.run(&split_words("prune --store s.db --before 6m"));
    assert!(
        output.code == 2 && output.stderr.contains("minutes"),
        "{}",
        output.stderr
    );
}

#[test]
fn json_flag_equals_format_json() {
    let sandbox = create_sandbox();
    for command in [
        "a.log",
        "hunt a.log",
        "inspect a.log",
        "bots GPTBot",
        "robots lint robots.txt",
    ] {
        let output = sandbox.run(&split_words(&format!("{command} --json")));
        assert_eq!(output.json(), run_json(&sandbox, command), "{command}");
    }
}

#[test]
fn top_flag_sets_the_length_of_lists() {
    let sandbox = Sandbox::with_gptbot_list();
    let paths = (0..30).map(|index| format!("/page-{index}"));
    let log = paths.map(|path| format_line("192.0.2.1", TIME, &path, 200, GPTBOT));
    sandbox.write("a.log", log.collect::<String>());
    for (flags, expected_length) in [("", 10), ("--top 25", 25), ("--top 1", 1), ("--top 0", 30)] {
        let command = format!("report a.log --ranges ranges --bot GPTBot {flags}");
        let report = run_json(&sandbox, &command);
        let items = find_bot(&report, "GPTBot")["top_paths"]["items"]
            .as_array()
            .unwrap();
        assert_eq!(items.len(), expected_length, "{flags}");
        let text = sandbox.run(&split_words(&command)).stdout;
        let is_listed = |index: &u32| text.contains(&format!("/page-{index} "));
        assert_eq!((0..30).filter(is_listed).count(), expected_length, "{text}");
    }
}
