//! Tests that a report's counts equal the generator's ground truth, however the work is
//! partitioned.

use std::collections::BTreeMap;

use crawltally_bench::{Format, Options, Request, Shape, Truth, Wrapper, render, render_shape};
use serde_json::{Value, json};

use crate::support::{GPTBOT, Sandbox, find_bot, format_line, split_words};

fn generate_traffic(seed: u64, requests: u64) -> (Sandbox, Vec<Request>) {
    Sandbox::with_traffic(&Options {
        seed,
        requests,
        ..Options::default()
    })
}

fn run_report(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.json(
        &[
            &["report", "--robots", "robots.txt", "--ranges", "ranges"],
            args,
        ]
        .concat(),
    )
}

/// Asserts that `actual` has every value that `expected` has. `json_path` labels a failure.
fn assert_includes(actual: &Value, expected: &Value, json_path: &str) {
    match expected.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| {
            assert_includes(&actual[key], value, &format!("{json_path}.{key}"))
        }),
        None => assert_eq!(actual, expected, "{json_path}"),
    }
}

fn assert_matches_ground_truth(report: &Value, requests: &[Request]) {
    let truth = Truth::of(requests);
    assert_includes(&report["totals"], &json!(truth.totals), "totals");
    assert_eq!(report["bots"].as_array().unwrap().len(), truth.bots.len());
    for (name, expected) in &truth.bots {
        assert_includes(find_bot(report, name), &json!(expected), name);
    }
    let referrals = report["referrals"].as_array().unwrap().iter();
    let hits = referrals.map(|row| (row["source"].as_str().unwrap(), row["hits"].clone()));
    assert_eq!(Value::from_iter(hits), json!(truth.referrals));
}

#[test]
fn counts_match_ground_truth() {
    for (seed, format) in [
        (1, Format::Combined),
        (2, Format::Cloudflare),
        (3, Format::Cloudfront),
    ] {
        let (sandbox, requests) = generate_traffic(seed, 10_000);
        sandbox.write("access.log", render(format, None, &requests));
        assert_matches_ground_truth(&run_report(&sandbox, &["access.log"]), &requests);
    }
}

#[test]
fn production_shapes_match_ground_truth() {
    let (sandbox, requests) = Sandbox::with_traffic(&Options {
        requests: 2_000,
        awkward: true,
        ..Options::default()
    });
    let shapes = Shape::ALL.iter().filter(|&&shape| shape != Shape::AwsWaf);
    let variants = shapes.map(|&shape| (shape, None));
    for (shape, wrapper) in variants.chain([(Shape::Caddy, Some(Wrapper::Docker))]) {
        println!("{shape:?} {wrapper:?}");
        sandbox.write("access.log", render_shape(shape, wrapper, &requests));
        let report = run_report(&sandbox, &["access.log"]);
        assert_eq!(report["lines"]["rejected"], 0);
        assert_matches_ground_truth(&report, &requests);
    }

    // AWS WAF logs no size and no status.
    sandbox.write("access.log", render_shape(Shape::AwsWaf, None, &requests));
    let report = run_report(&sandbox, &["access.log"]);
    assert_eq!(report["totals"]["hits"], requests.len());
    for (name, expected) in Truth::of(&requests).bots {
        let verdicts = (expected.verdicts.iter())
            .map(|(verdict, counts)| (verdict, json!({"hits": counts.hits})));
        let expected = json!({
            "hits": expected.all.hits,
            "disallowed": expected.all.disallowed,
            "violations": expected.violations,
            "verdicts": BTreeMap::from_iter(verdicts),
        });
        assert_includes(find_bot(&report, name), &expected, name);
    }
}

/// With this many days, threads flush groups to the shared aggregates, and switch between IP range
/// snapshots.
#[test]
fn shuffled_year_matches_ground_truth() {
    let (sandbox, mut requests) = Sandbox::with_traffic(&Options {
        requests: 60_000,
        days: 365,
        ..Options::default()
    });
    fastrand::Rng::with_seed(1).shuffle(&mut requests);
    sandbox.write("access.log", render(Format::Combined, None, &requests));
    assert_matches_ground_truth(
        &run_report(&sandbox, &["access.log", "--threads=2"]),
        &requests,
    );
}

#[test]
fn report_is_independent_of_threads_chunks_and_file_order() {
    let (sandbox, requests) = generate_traffic(4, 9_000);
    sandbox.write("whole.log", render(Format::Combined, None, &requests));
    for (name, part) in ["a.log", "b.log", "c.log"]
        .iter()
        .zip(requests.chunks(3_001))
    {
        sandbox.write(name, render(Format::Combined, None, part));
    }
    let get_figures = |args: &[&str]| {
        let mut report = run_report(&sandbox, args);
        report["inputs"].take();
        for finding in report["findings"].as_array_mut().unwrap() {
            finding["evidence"].take();
        }
        report
    };
    let expected = get_figures(&["whole.log", "--threads", "1"]);
    for args in [
        "whole.log --threads 7 --chunk-size 997",
        "whole.log --threads 3 --chunk-size 64 --mmap",
        "a.log b.log c.log --threads 2",
        "c.log a.log b.log --threads 5 --chunk-size 30000",
    ] {
        assert!(get_figures(&split_words(args)) == expected, "{args}");
    }
}

#[test]
fn filters_count_only_matching_requests() {
    let (sandbox, requests) = generate_traffic(5, 6_000);
    sandbox.write("access.log", render(Format::Cloudflare, None, &requests));
    let unfiltered = run_report(&sandbox, &["access.log"]);
    let count_hits = |args: &[&str]| {
        let report = run_report(&sandbox, &[&["access.log"], args].concat());
        assert_eq!(report["lines"], unfiltered["lines"]);
        report["totals"]["hits"].as_u64().unwrap()
    };
    let gptbot = find_bot(&unfiltered, "GPTBot");
    assert_eq!(count_hits(&["--bot", "gptbot"]), gptbot["hits"]);
    assert_eq!(
        count_hits(&["--bot", "GPTBot", "--verdict", "spoofed"]),
        gptbot["verdicts"]["spoofed"]["hits"]
    );
    assert_eq!(
        count_hits(&split_words(
            "--bot GPTBot --since 2026-12-10 --until 2026-12-10"
        )),
        gptbot["days"]["2026-12-10"]["hits"]
    );
    assert_eq!(
        count_hits(&["--until", "2026-12-09"]) + count_hits(&["--since", "2026-12-10"]),
        unfiltered["totals"]["hits"]
    );
    assert_eq!(
        count_hits(&["--host", "WWW.example.com:443"]),
        unfiltered["totals"]["hits"]
    );
    assert_eq!(count_hits(&["--host", "example.org"]), 0);
    let training = unfiltered["bots"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|bot| bot["purpose"] == "training");
    assert_eq!(
        count_hits(&["--purpose", "training"]),
        training
            .map(|bot| bot["hits"].as_u64().unwrap())
            .sum::<u64>()
    );
}

/// A bot's requests are aggregated in batches, which mix hosts and are flushed early if the paths
/// are long.
#[test]
fn buffered_paths_of_any_length_keep_text_and_host() {
    let sandbox = Sandbox::new();
    let build_path = |length: usize| format!("/{}", &"long-path-".repeat(60)[..length - 1]);
    let lengths = [1, 63, 64, 65, 192, 193, 512];
    let requests = (0..700).map(|index| {
        let (host, path) = (
            ["a.example", "b.example"][index % 2],
            build_path(lengths[index % 7]),
        );
        let time = "2026-12-05T10:00:00Z";
        format!(
            "{host}:443 {}",
            format_line("192.0.2.1", time, &path, 200, GPTBOT)
        )
    });
    sandbox.write("a.log", requests.collect::<String>());
    let get_top_paths = |report: &Value| {
        let items = report["top_paths"]["items"].as_array().unwrap().iter();
        Vec::from_iter(items.map(|item| (item["key"].clone(), item["hits"].clone())))
    };
    let build_expected = |hits| lengths.map(|length| (json!(build_path(length)), json!(hits)));
    let report = sandbox.json(&["report", "a.log"]);
    assert_eq!(
        get_top_paths(find_bot(&report, "GPTBot")),
        build_expected(100)
    );
    assert_eq!(report["hosts"].as_array().unwrap().len(), 2);
    for host in report["hosts"].as_array().unwrap() {
        assert_eq!(
            get_top_paths(find_bot(host, "GPTBot")),
            build_expected(50)[..3]
        );
    }
}
