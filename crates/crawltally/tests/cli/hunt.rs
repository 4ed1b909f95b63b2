//! Tests `crawltally hunt` and its evidence directory on generated logs.

use std::fs::{self, File};
use std::path::Path;

use crawltally_bench::{Format, Scenario, Scraper};
use serde_json::{Value, json};

use crate::support::{CommandOutput, FIREFOX, Sandbox, format_line, split_words};

const DAY_COUNT: u32 = 4;
const VISIT_COUNT: u32 = 1_500;

fn get_binary_path() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_crawltally"))
}

fn create_sandbox_with_scrapers(scrapers: &[Scraper]) -> (Sandbox, String) {
    let log =
        String::from_utf8(Scenario::new(1, DAY_COUNT, VISIT_COUNT, scrapers).log(Format::Combined))
            .unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("access.log", &log);
    (sandbox, log)
}

/// Returns 600 log lines from `address`, one per second. `{}` in `target` is replaced by a counter.
fn format_burst(address: &str, target: &str, status: u16, agent: &str) -> String {
    let format_request = |second: u32| {
        let time = format!("2026-12-02T03:{:02}:{:02}Z", second / 60, second % 60);
        format_line(
            address,
            &time,
            &target.replace("{}", &second.to_string()),
            status,
            agent,
        )
    };
    (0..600).map(format_request).collect()
}

fn get_suspects(report: &Value) -> &[Value] {
    report["suspects"].as_array().unwrap()
}

#[test]
fn logs_without_scrapers_have_no_suspects() {
    for seed in 1..=8 {
        let (_, kinds) = Scenario::new(seed, DAY_COUNT, VISIT_COUNT, &[])
            .score(get_binary_path())
            .unwrap();
        assert_eq!(kinds, [""; 0], "seed {seed}");
    }
}

#[test]
fn always_active_prefetch_proxy_is_not_a_suspect() {
    let (_, kinds) = Scenario::new(702_000, 30, 5_000, &[])
        .score(get_binary_path())
        .unwrap();
    assert_eq!(kinds, [""; 0]);
}

#[test]
fn each_scraper_kind_is_detected_and_classified() {
    for (scraper, kind) in [
        (Scraper::HeavyAddress, "heavy-address"),
        (Scraper::Headless, "heavy-address"),
        (Scraper::FastSubnet, "subnet"),
        (Scraper::SlowSubnet, "subnet"),
        (Scraper::CloudNetwork, "cloud-network"),
        (Scraper::RotatingFleet, "rotating-fleet"),
        (Scraper::FrozenFleet, "frozen-fleet"),
        (Scraper::Sweep, "sweep"),
        (Scraper::Trap, "trap"),
        (Scraper::Handover, "handover"),
    ] {
        let (score, kinds) = Scenario::new(1, DAY_COUNT, VISIT_COUNT, &[scraper])
            .score(get_binary_path())
            .unwrap();
        assert_eq!(kinds, [kind], "{scraper:?}");
        assert!(score.meets_targets(), "{scraper:?}: {score:?}");
    }
}

#[test]
fn filters_select_suspects_without_changing_detection() {
    let (sandbox, log) = create_sandbox_with_scrapers(&[Scraper::FrozenFleet]);
    let burst = format_burst("203.0.113.77", "/catalogue/item-{}", 200, FIREFOX);
    let upload = format_line(
        "203.0.113.77",
        "2026-12-02T03:05:00Z",
        "/form",
        418,
        FIREFOX,
    );
    sandbox.write("access.log", log + &burst + &upload.replace("GET", "POST"));
    let run_hunt =
        |flags: &str| sandbox.json(&split_words(format!("hunt access.log {flags}").trim()));
    let unfiltered = run_hunt("");
    let [first, second] = get_suspects(&unfiltered) else {
        panic!("expected two suspects: {unfiltered}");
    };
    let mut expected = if first["addresses"] == 1 {
        first
    } else {
        second
    }
    .clone();
    let suspect_flag = format!("--suspect {}", expected["id"].as_str().unwrap());
    for (flags, matching_hits) in [
        ("--address 203.0.113.77", json!(601)),
        (
            "--address 203.0.113.77 --exclude-status 200 --client browser",
            json!(1),
        ),
        ("--path /catalogue/item-59", json!(11)),
        ("--status 418 --method POST --agent firefox", json!(1)),
        (&suspect_flag, Value::Null),
    ] {
        let report = run_hunt(flags);
        expected["matching_hits"] = matching_hits;
        assert_eq!(report["suspects"], json!([expected]), "{flags}");
        assert_eq!(report["omitted_suspects"], 1, "{flags}");
        assert_eq!(report["examined"], unfiltered["examined"], "{flags}");
    }

    let text = sandbox
        .run(&split_words("hunt access.log --status 599"))
        .stdout;
    assert!(
        text.starts_with("2 suspects") && text.contains("the filters omit 2"),
        "{text}"
    );
    run_hunt("--status 418 --evidence evidence");
    let file_count = fs::read_dir(sandbox.path("evidence")).unwrap().count();
    assert_eq!(
        file_count, 3,
        "expected one log, the summary and the manifest"
    );
}

#[test]
fn filters_that_hide_assets_and_referrers_create_no_suspects() {
    let (sandbox, _) = create_sandbox_with_scrapers(&[]);
    for flags in [
        "--content page",
        "--exclude-path *.css --exclude-path *.js",
        "--status 200",
    ] {
        let report = sandbox.json(&split_words(&format!("hunt access.log {flags}")));
        assert_eq!(
            (&report["suspects"], &report["omitted_suspects"]),
            (&json!([]), &json!(0)),
            "{flags}"
        );
    }
}

#[test]
fn evidence_has_counted_lines_in_input_order_at_any_thread_count() {
    let (sandbox, log) =
        create_sandbox_with_scrapers(&[Scraper::FrozenFleet, Scraper::HeavyAddress]);
    let run_hunt = |directory, threads| {
        sandbox.json(&[
            "hunt",
            "access.log",
            "--evidence",
            directory,
            "--threads",
            threads,
            "--chunk-size",
            "8192",
        ])
    };
    let report = run_hunt("one", "1");
    assert_eq!(report, run_hunt("four", "4"));
    assert_eq!(get_suspects(&report).len(), 2);
    for suspect in get_suspects(&report) {
        let lines = sandbox.read(format!("one/{}.log", suspect["id"].as_str().unwrap()));
        assert_eq!(suspect["hits"], lines.lines().count());
        let timeline = suspect["timeline"]["hits"].as_array().unwrap();
        assert_eq!(
            suspect["hits"],
            timeline.iter().filter_map(Value::as_u64).sum::<u64>()
                + suspect["hits_outside_period"].as_u64().unwrap()
        );
        let mut input = log.lines();
        assert!(lines.lines().all(|line| input.any(|logged| logged == line)));
    }
    let files: Vec<_> = fs::read_dir(sandbox.path("one"))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(files.len(), 4);
    for file in files {
        assert_eq!(
            sandbox.read(file.path()),
            sandbox.read(Path::new("four").join(file.file_name()))
        );
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777,
            0o600
        );
    }
}

#[test]
fn manifest_has_digest_of_each_input() {
    const EMPTY_SHA256: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let sandbox = Sandbox::with_gptbot_list();
    sandbox.write("empty.log", "");
    sandbox.write("robots.txt", "abc");
    sandbox.json(&[
        "hunt",
        "empty.log",
        "--robots",
        "robots.txt",
        "--ranges",
        "ranges",
        "--evidence=out",
    ]);
    let manifest: Value = serde_json::from_str(&sandbox.read("out/manifest.json")).unwrap();
    assert_eq!(
        manifest["inputs"],
        json!([{"path": "empty.log", "bytes": 0, "sha256": EMPTY_SHA256}])
    );
    assert_eq!(
        manifest["robots"][0]["sha256"],
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert!(
        manifest["lists"]
            .as_array()
            .unwrap()
            .iter()
            .any(|snapshot| snapshot["date"] == "2026-12-05")
    );
    assert_eq!(
        manifest["command"],
        "crawltally hunt empty.log --robots robots.txt --ranges ranges --format json"
    );
}

#[test]
fn text_report_fits_100_columns_without_truncating_user_agents() {
    let (sandbox, log) = create_sandbox_with_scrapers(&[]);
    let agent = format!("{FIREFOX} {}Last/1.0", "Extension/1.0 ".repeat(8));
    sandbox.write(
        "access.log",
        log + &format_burst("203.0.113.9", "/a/{}", 200, &agent),
    );
    let text = sandbox.run(&["hunt", "access.log"]).stdout;
    assert!(text.contains("Last/1.0"), "{text}");
    assert!(
        text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
}

#[test]
fn only_evidence_summary_refers_to_evidence_files() {
    let (sandbox, _) = create_sandbox_with_scrapers(&[Scraper::HeavyAddress]);
    let output = sandbox.run(&["hunt", "access.log", "--format=markdown", "--evidence=out"]);
    assert!(
        output.stdout.contains("## heavy-address-"),
        "{}",
        output.stderr
    );
    for file in ["manifest.json", ".log`"] {
        assert!(sandbox.read("out/summary.md").contains(file) && !output.stdout.contains(file));
    }
}

#[test]
fn evidence_directory_among_inputs_is_rejected() {
    let (sandbox, _) = create_sandbox_with_scrapers(&[Scraper::HeavyAddress]);
    sandbox.json(&["hunt", "access.log", "--evidence", "out"]);
    let output = sandbox.run(&["hunt", ".", "--evidence", "out"]);
    assert_eq!(output.code, 2);
    assert!(
        output.stderr.contains("count its lines again"),
        "{}",
        output.stderr
    );
}

#[test]
fn stdin_and_file_give_the_same_report() {
    let (sandbox, _) = create_sandbox_with_scrapers(&[Scraper::RotatingFleet]);
    let mut piped = sandbox.command(&["hunt", "--format", "json"]);
    let mut piped =
        CommandOutput::capture(piped.stdin(File::open(sandbox.path("access.log")).unwrap())).json();
    assert_eq!(get_suspects(&piped).len(), 1);
    piped["inputs"][0]["path"] = json!("access.log");
    assert_eq!(piped, sandbox.json(&["hunt", "access.log"]));
}

#[test]
fn bots_and_vulnerability_scanners_are_not_suspects() {
    let (sandbox, log) = create_sandbox_with_scrapers(&[]);
    let bots = format_burst("198.51.100.1", "/a/{}", 200, "python-requests/2.32")
        + &format_burst("198.51.100.2", "/a/{}", 200, crate::support::GPTBOT);
    sandbox.write(
        "access.log",
        log + &bots + &format_burst("203.0.113.9", "/{}.php", 404, FIREFOX),
    );
    assert_eq!(sandbox.json(&["hunt", "access.log"])["suspects"], json!([]));
}

#[test]
fn log_text_is_escaped_and_query_values_appear_only_in_raw_lines() {
    let (sandbox, log) = create_sandbox_with_scrapers(&[]);
    let agent = format!("{FIREFOX} <script>\u{1b}[2J|x");
    sandbox.write(
        "access.log",
        log + &format_burst("203.0.113.9", "/<b>/{}?token=hunter2", 200, &agent),
    );
    let report = sandbox.json(&["hunt", "access.log", "--evidence", "out"]);
    assert!(
        sandbox
            .read(format!(
                "out/{}.log",
                report["suspects"][0]["id"].as_str().unwrap()
            ))
            .contains("hunter2")
    );
    assert_eq!(
        sandbox.run(&["hunt", "access.log", "-o", "hunt.html"]).code,
        0
    );
    let (html, text) = (
        sandbox.read("hunt.html"),
        sandbox.run(&["hunt", "access.log"]).stdout,
    );
    assert!(html.contains("<svg") && !html.contains("<script>") && !html.contains("/<b>"));
    for output in [
        html,
        text,
        sandbox.read("out/summary.md"),
        report.to_string(),
    ] {
        assert!(
            output.contains("203.0.113.9")
                && !output.contains("hunter2")
                && !output.contains('\u{1b}')
        );
    }
}

#[test]
fn proxied_log_reports_missing_addresses_and_lists_none() {
    let (sandbox, log) = create_sandbox_with_scrapers(&[Scraper::FrozenFleet]);
    let proxied = log
        .lines()
        .map(|line| format!("10.0.0.1 {}\n", line.split_once(' ').unwrap().1));
    sandbox.write("access.log", proxied.collect::<String>());
    let report = sandbox.json(&["hunt", "access.log"]);
    assert!(
        report["unused_signals"]
            .to_string()
            .contains("--trusted-proxy")
    );
    let [suspect] = get_suspects(&report) else {
        panic!("{report}")
    };
    assert_eq!(
        (&suspect["kind"], &suspect["addresses"]),
        (&json!("cohort"), &json!(0))
    );
}

#[test]
fn log_without_assets_reports_unused_signal() {
    let (sandbox, log) = create_sandbox_with_scrapers(&[]);
    let pages = log
        .lines()
        .filter(|line| !line.contains("/static/") && !line.contains("/media/"));
    sandbox.write("access.log", pages.collect::<Vec<_>>().join("\n"));
    let report = sandbox.json(&["hunt", "access.log"]);
    assert!(report["unused_signals"].to_string().contains("Assets: "));
    assert_eq!(report["suspects"], json!([]));
}

#[test]
fn asn_and_ja4_from_cdn_log_are_reported() {
    let format_record = |number: u32| {
        let is_scraper = number.is_multiple_of(2);
        let record = json!({
            "EdgeStartTimestamp": 1_796_083_200 + number * 20,
            "ClientIP": format!("73.{}.{}.9", number % 251, number / 251),
            "ClientASN": if is_scraper { 64_500 } else { 64_501 + number % 7 },
            "JA4": if is_scraper { "t13d190900_aaaa_bbbb" } else { "t13d1516h2_cccc_dddd" },
            "ClientRequestHost": "example.com",
            "ClientRequestMethod": "GET",
            "ClientRequestURI": format!("/a/{}", if is_scraper { number + 100 } else { number % 9 }),
            "ClientRequestReferer": if is_scraper { "" } else { "https://www.google.com/" },
            "ClientRequestUserAgent": if is_scraper { FIREFOX.replace("140", "90") } else { FIREFOX.into() },
            "EdgeResponseStatus": 200,
            "EdgeResponseBytes": 100,
        });
        format!("{record}\n")
    };
    let sandbox = Sandbox::new();
    sandbox.write(
        "edge.log",
        (0..2_000).map(format_record).collect::<String>(),
    );
    let suspect = &sandbox.json(&["hunt", "edge.log"])["suspects"][0];
    assert_eq!(
        suspect["networks"],
        json!([{"name": "AS64500", "page_views": 1_000}])
    );
    assert_eq!(
        suspect["ja4"],
        json!([{"name": "t13d190900_aaaa_bbbb", "page_views": 1_000}])
    );
    assert!(suspect["evidence"].to_string().contains("JA4"));
}

#[test]
fn evidence_replaces_only_unmodified_earlier_evidence() {
    let (sandbox, _) = create_sandbox_with_scrapers(&[Scraper::HeavyAddress]);
    let run_hunt = |inputs: &[&str], directory| {
        sandbox.run(&[&["hunt", "--evidence", directory], inputs].concat())
    };
    for name in ["notes/summary.md", "app/manifest.json"] {
        sandbox.write(name, "{}");
        let output = run_hunt(&["access.log"], name.split('/').next().unwrap());
        assert_eq!((output.code, &*sandbox.read(name)), (2, "{}"));
    }

    let report = sandbox.json(&["hunt", "access.log", "--evidence", "out"]);
    let path = format!("out/{}.log", report["suspects"][0]["id"].as_str().unwrap());
    assert_eq!(run_hunt(&["access.log"], "out").code, 0);
    let lines = sandbox.read(&path);
    let output = run_hunt(&["access.log", &path], "out");
    assert!(
        output.stderr.contains("it is an input file"),
        "{}",
        output.stderr
    );
    assert_eq!(sandbox.read(&path), lines);

    sandbox.write(&path, "edited\n");
    assert_eq!(run_hunt(&["access.log"], "out").code, 2);
    assert_eq!(sandbox.read(&path), "edited\n");
}
