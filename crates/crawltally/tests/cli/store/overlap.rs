//! A request that several inputs have is counted once, in a report, in a store and in a merge.

use std::fs;
use std::ops::Range;

use serde_json::{Value, json};

use super::{
    assert_fatal_error, assert_silent_success, compress_gzip, format_health_checks,
    format_requests, get_total_hits, run_command, run_json,
};
use crate::support::{FIREFOX, GPTBOT, Sandbox, split_words};

const INGEST: &str = "ingest --store crawl.db logs";

fn get_report_hits(sandbox: &Sandbox, paths: &str) -> Value {
    run_json(sandbox, &format!("report {paths}"))["totals"]["hits"].clone()
}

/// Keeps the lines whose index matches `predicate`.
fn filter_lines(text: &str, predicate: impl Fn(usize) -> bool) -> String {
    let lines = text.split_inclusive('\n').enumerate();
    let selected = lines.filter(|&(index, _)| predicate(index));
    selected.map(|(_, line)| line).collect()
}

/// Formats the requests of `format_requests` as JSON, dated `delay_seconds` later.
fn format_json_requests(seconds: impl Iterator<Item = i64>, delay_seconds: i64) -> String {
    let format_request = |second: i64| {
        let record = json!({
            "time": 1_796_428_800 + second + delay_seconds,
            "remote_addr": "198.51.100.7",
            "method": "GET",
            "uri": format!("/{second}"),
            "status": 200,
            "bytes": 420,
            "user_agent": GPTBOT,
        });
        format!("{record}\n")
    };
    seconds.map(format_request).collect()
}

/// Asserts that the two logs together have `expected` requests: in a report, in `lines`, in one
/// ingest, and in two ingests in either order between which the first log is replaced.
#[track_caller]
fn assert_union(first: &str, second: &str, expected: u64) {
    let sandbox = Sandbox::new();
    sandbox.write("both/a.log", first);
    sandbox.write("both/b.log", second);
    assert_eq!(get_report_hits(&sandbox, "both"), expected, "report");
    let hits = get_report_hits(&sandbox, "both --threads 3 --chunk-size 3000");
    assert_eq!(hits, expected, "report in small chunks");
    let printed_count = run_command(&sandbox, "lines both").stdout.lines().count();
    assert_eq!(printed_count as u64, expected, "lines");
    assert_silent_success(&sandbox, "ingest --store both.db both");
    assert_eq!(get_total_hits(&sandbox, "both.db"), expected, "one ingest");
    for (store, versions) in [
        ("forward.db", [first, second]),
        ("reverse.db", [second, first]),
    ] {
        for text in versions {
            sandbox.write("access.log", text);
            assert_silent_success(&sandbox, &format!("ingest --store {store} access.log"));
        }
        assert_eq!(get_total_hits(&sandbox, store), expected, "{store}");
    }
}

#[test]
fn log_appended_to_a_monthly_archive_each_night_counts_once() {
    let (sandbox, mut archive) = (Sandbox::new(), Vec::new());
    for night in 0..3 {
        let start = night * 86_400;
        sandbox.write("logs/access.log", format_requests(start..start + 500));
        assert_silent_success(&sandbox, INGEST);
        archive.extend(compress_gzip(format_requests(start..start + 600)));
        sandbox.write("logs/2026-12.gz", &archive);
        sandbox.write("logs/access.log", "");
        assert_silent_success(&sandbox, INGEST);
    }
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 1_800);
}

#[test]
fn concatenation_beside_its_originals_counts_once() {
    let sandbox = Sandbox::new();
    let logs = [20..30, 10..20, 0..10].map(format_requests);
    for (name, text) in ["access.log", "access.log.1", "access.log.2"]
        .iter()
        .zip(&logs)
    {
        sandbox.write(format!("logs/{name}"), text);
    }
    assert_silent_success(&sandbox, INGEST);
    sandbox.write("logs/all.log", logs.concat());
    assert_silent_success(&sandbox, INGEST);
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 30);

    let report = run_json(&sandbox, "report logs");
    assert_eq!(report["totals"]["hits"], 30);
    let skipped = report["inputs"].as_array().unwrap().iter();
    let skipped = skipped.filter(|input| input["skipped"] == "a copy of logs/all.log");
    assert_eq!(skipped.count(), 3);
}

#[test]
fn overlapping_pipes_count_once() {
    let concatenate =
        |ranges: &[Range<i64>]| String::from_iter(ranges.iter().cloned().map(format_requests));
    for (pipes, expected) in [
        (
            vec![
                concatenate(&[10..20, 0..10]),
                concatenate(&[20..30, 10..20, 0..10]),
            ],
            30,
        ),
        ([0..1_000, 100..1_100].map(format_requests).into(), 1_100),
        // The last window shares a single request with the first.
        ([0..100, 50..150, 99..199].map(format_requests).into(), 199),
    ] {
        let sandbox = Sandbox::new();
        for text in pipes {
            let output = sandbox.pipe(&split_words("ingest --store crawl.db -"), text.as_bytes());
            assert_eq!((output.code, &*output.stderr), (0, ""));
        }
        assert_eq!(get_total_hits(&sandbox, "crawl.db"), expected);
    }
}

#[test]
fn log_that_is_trimmed_and_grows_counts_once() {
    assert_union(&format_requests(0..20), &format_requests(5..30), 30);
}

#[test]
fn log_that_loses_lines_and_grows_counts_once() {
    for deleted in [950..951, 1_890..1_900, 1_590..1_891] {
        let edited = filter_lines(&format_requests(0..2_000), |index| {
            !deleted.contains(&index)
        });
        assert_union(&format_requests(0..1_900), &edited, 2_000);
    }
}

#[test]
fn extract_counts_once() {
    let log = format_requests(0..2_000);
    assert_union(&log, &filter_lines(&log, |index| index % 17 == 3), 2_000);
    assert_union(&log, &filter_lines(&log, |index| index == 1_234), 2_000);
}

#[test]
fn copy_with_other_line_endings_counts_once() {
    let log = format_requests(0..40);
    assert_union(&log, &format!("\u{feff}{}", log.replace('\n', "\r\n")), 40);
}

#[test]
fn identical_lines_count_as_often_as_one_log_has_them() {
    let repeat_last = |seconds: Range<i64>, count| {
        format_requests(seconds.clone())
            + &format_requests(seconds.end..seconds.end + 1).repeat(count)
    };
    assert_union(&repeat_last(0..20, 2), &repeat_last(10..20, 5), 25);
    // A rotation can separate two identical lines.
    assert_union(&format_requests(0..20), &format_requests(19..40), 41);
}

#[test]
fn two_servers_with_identical_health_checks_all_count() {
    let format_log = |own_seconds: &[i64]| {
        String::from_iter((0..300).map(|second| match own_seconds.contains(&second) {
            true => format_requests(second..second + 1),
            false => format_health_checks(second..second + 1),
        }))
    };
    assert_union(&format_log(&[7, 200]), &format_log(&[90]), 600);
    assert_union(&format_log(&[7, 200]), &format_log(&[]), 600);

    // Between two ingests, both servers log nothing but health checks.
    let sandbox = Sandbox::new();
    for end in [300, 301, 310] {
        sandbox.write(
            "logs/a.log",
            format_log(&[7]) + &format_health_checks(300..end),
        );
        sandbox.write(
            "logs/b.log",
            format_log(&[9]) + &format_health_checks(300..end),
        );
        assert_silent_success(&sandbox, INGEST);
        assert_eq!(get_total_hits(&sandbox, "crawl.db"), 2 * end as u64);
    }
}

#[test]
fn two_servers_with_the_same_paths_for_other_clients_all_count() {
    let log = format_requests(0..100);
    assert_union(&log, &log.replace(GPTBOT, FIREFOX), 200);
}

#[test]
fn same_requests_in_other_lines_count_once_and_exit_with_3() {
    let log = format_requests(0..40);
    for copy in [
        log.replace("192.0.2.1", "192.0.2.0"),
        log.replace(&format!(" \"-\" \"{GPTBOT}\""), ""),
        format_json_requests(0..40, 0),
        format_json_requests(0..40, 1),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("logs/access.log", &log);
        assert_silent_success(&sandbox, INGEST);
        sandbox.write("logs/copy.log", &copy);
        let output = run_command(&sandbox, "report logs --format json");
        assert_eq!(
            (output.code, &output.json()["totals"]["hits"]),
            (3, &json!(40)),
            "{copy}"
        );
        assert_eq!(get_report_hits(&sandbox, "logs --allow-overlap"), 80);

        let ingest_output = run_command(&sandbox, INGEST);
        assert_eq!(
            (ingest_output.code, get_total_hits(&sandbox, "crawl.db")),
            (3, 40)
        );
        for stderr in [output.stderr, ingest_output.stderr] {
            let expected =
                "logs/copy.log: 40 of its 40 requests were left out, because logs/access.log";
            assert!(
                stderr.contains(expected) && stderr.contains("--allow-overlap"),
                "{stderr}"
            );
        }
        sandbox.write("config.toml", "allow-overlap = true");
        assert_silent_success(&sandbox, &format!("{INGEST} --config config.toml"));
        assert_eq!(get_total_hits(&sandbox, "crawl.db"), 80);
    }
}

#[test]
fn one_recurring_request_in_two_formats_counts_once() {
    let sandbox = Sandbox::new();
    let log = format_health_checks(0..40);
    sandbox.write("logs/a.log", &log);
    sandbox.write(
        "logs/b.log",
        log.replace(" \"-\" \"ELB-HealthChecker/2.0\"", ""),
    );
    let output = run_command(&sandbox, "lines logs");
    assert_eq!((output.code, output.stdout), (3, log));
}

#[test]
fn anonymised_copy_is_the_one_that_is_left_out() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "logs/a.log",
        format_requests(0..40).replace("192.0.2.1", "192.0.2.0"),
    );
    sandbox.write("logs/b.log", format_requests(0..40));
    let output = run_command(&sandbox, "lines logs");
    assert_eq!((output.code, output.stdout), (3, format_requests(0..40)));
}

#[test]
fn origin_log_is_left_out_beside_the_files_of_its_cdn() {
    let sandbox = Sandbox::new();
    for edge in 0..4 {
        let text = format_json_requests((edge..600).step_by(4), 1);
        sandbox.write(format!("logs/cdn/{edge}.json"), text);
    }
    let cache_misses = filter_lines(&format_requests(0..600), |index| index % 3 == 0);
    sandbox.write("logs/origin.log", cache_misses);
    let output = run_command(&sandbox, "report logs --format json");
    assert_eq!(
        (output.code, &output.json()["totals"]["hits"]),
        (3, &json!(600))
    );
    assert!(
        output.stderr.contains("logs/origin.log: 200 of its 200"),
        "{}",
        output.stderr
    );
}

#[test]
fn parquet_file_moved_into_a_partition_directory_counts_once() {
    let sandbox = Sandbox::new();
    sandbox.write("access.log", format_requests(0..40));
    fs::create_dir_all(sandbox.path("logs/year=2026")).unwrap();
    assert_silent_success(&sandbox, "lines access.log -o logs/a.parquet");
    assert_silent_success(&sandbox, INGEST);
    fs::copy(
        sandbox.path("logs/a.parquet"),
        sandbox.path("logs/year=2026/a.parquet"),
    )
    .unwrap();
    assert_eq!(get_report_hits(&sandbox, "logs"), 40);
    fs::remove_file(sandbox.path("logs/a.parquet")).unwrap();
    assert_silent_success(&sandbox, INGEST);
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 40);
}

#[test]
fn members_of_one_archive_are_compared() {
    let (sandbox, mut archive) = (Sandbox::new(), tar::Builder::new(Vec::new()));
    for (name, seconds) in [("a.log", 0..20), ("b.log", 10..35)] {
        let (text, mut header) = (format_requests(seconds), tar::Header::new_gnu());
        header.set_size(text.len() as u64);
        archive
            .append_data(&mut header, name, text.as_bytes())
            .unwrap();
    }
    sandbox.write("logs.tar", archive.into_inner().unwrap());
    assert_eq!(get_report_hits(&sandbox, "logs.tar"), 35);
    assert_eq!(
        run_command(&sandbox, "lines logs.tar").stdout,
        format_requests(0..35)
    );
}

#[test]
fn pipe_is_compared_with_the_files_of_a_report() {
    let sandbox = Sandbox::new();
    sandbox.write("access.log", format_requests(0..20));
    let piped_text = format_requests(10..35);
    let output = sandbox.pipe(
        &split_words("report - access.log --json"),
        piped_text.as_bytes(),
    );
    assert_eq!(output.json()["totals"]["hits"], 35);
}

#[test]
fn reports_say_what_was_left_out() {
    let sandbox = Sandbox::new();
    sandbox.write("logs/a.log", format_requests(0..30));
    sandbox.write("logs/b.log", format_requests(18..40));
    assert_silent_success(&sandbox, INGEST);
    for command in ["report logs", "report --store crawl.db"] {
        let report = run_json(&sandbox, command);
        let (input, lines) = (&report["inputs"][1], &report["lines"]);
        assert_eq!(input["overlapping_requests"], 12, "{command}");
        assert_eq!(input["overlaps"], "logs/a.log", "{command}");
        assert_eq!(
            [&lines["read"], &lines["parsed"], &lines["skipped"]],
            [52, 40, 12]
        );
        let notes = report["notes"].to_string();
        assert!(
            notes.contains("logs/b.log (12 also in logs/a.log)"),
            "{notes}"
        );
    }
}

/// Returns the notes on undecided overlap, without their explanations.
fn list_undecided_notes(report: &Value) -> Vec<&str> {
    let notes = report["notes"].as_array().unwrap().iter();
    let notes = notes.filter_map(|note| note.as_str()?.strip_prefix("Possibly counted twice: "));
    notes.map(|note| note.split_once(". ").unwrap().0).collect()
}

#[test]
fn identical_lines_that_prove_no_copy_all_count_with_a_note() {
    let log = format_requests(0..600);
    let add_health_checks = |text: String| text + &format_health_checks(0..600);
    for (first, second, expected_hits, expected_notes) in [
        (
            filter_lines(&log, |index| index % 7 == 1),
            filter_lines(&log, |index| index % 11 == 2),
            86 + 55,
            vec!["8 requests in logs/b.log (with logs/a.log)"],
        ),
        (
            format_requests(0..20_000),
            format_requests(19_999..20_100),
            20_101,
            vec!["1 request in logs/b.log (with logs/a.log)"],
        ),
        (format_requests(0..20), format_requests(20..30), 30, vec![]),
        (
            add_health_checks(format_requests(0..30)),
            add_health_checks(format_requests(30..50)),
            1_250,
            vec![],
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("logs/a.log", &first);
        sandbox.write("logs/b.log", &second);
        assert_silent_success(&sandbox, INGEST);
        for command in ["report logs", "report --store crawl.db"] {
            let report = run_json(&sandbox, command);
            assert_eq!(report["totals"]["hits"], expected_hits, "{command}");
            assert_eq!(list_undecided_notes(&report), expected_notes, "{command}");
        }

        // The note outlasts later ingests of the same log.
        sandbox.write("logs/b.log", second + &format_requests(30_000..30_005));
        assert_silent_success(&sandbox, INGEST);
        let report = run_json(&sandbox, "report --store crawl.db");
        assert_eq!(list_undecided_notes(&report), expected_notes);
    }
}

#[test]
fn identical_lines_of_large_extracts_are_estimated_at_any_thread_count() {
    let (sandbox, log) = (Sandbox::new(), format_requests(0..40_000));
    sandbox.write("logs/a.log", filter_lines(&log, |index| index % 2 == 1));
    // Its first lines are its own, so only the sample can show that it shares 3,000.
    let is_selected = |index: usize| index.is_multiple_of(20) || index >= 10_000 && index % 10 == 5;
    sandbox.write("logs/b.log", filter_lines(&log, is_selected));
    let report = run_json(&sandbox, "report logs --threads 1");
    assert_eq!(report["totals"]["hits"], 25_000);
    let notes = list_undecided_notes(&report);
    let estimate = notes[0].strip_prefix("about ").unwrap().split(' ').next();
    let estimate: u64 = estimate.unwrap().replace(',', "").parse().unwrap();
    assert!(estimate.abs_diff(3_000) < 300, "{notes:?}");
    let parallel_report = run_json(&sandbox, "report logs --threads 3");
    assert_eq!(list_undecided_notes(&parallel_report), notes);
}

#[test]
fn hunt_and_block_see_each_request_once() {
    let sandbox = Sandbox::with_gptbot_list();
    let format_log = |seconds: Range<i64>| {
        format_requests(seconds.clone()).replace("192.0.2.1", "203.0.113.9")
            + &format_requests(seconds).replace(GPTBOT, FIREFOX)
            + &format_requests(200..201)
    };
    sandbox.write("logs/a.log", format_log(0..300));
    sandbox.write("logs/b.log", format_log(100..400));
    sandbox.write("whole.log", format_log(0..400));
    let [overlapping, whole] = ["logs", "whole.log"].map(|path| {
        let output = run_command(
            &sandbox,
            &format!("block {path} --ranges ranges --verdict spoofed"),
        );
        assert!(output.stderr.contains("400"), "{}", output.stderr);
        let examined = run_json(&sandbox, &format!("hunt {path}"))["examined"].clone();
        (examined, output.stdout, output.stderr)
    });
    assert!(!whole.0.is_null());
    assert_eq!(overlapping, whole);
}

#[test]
fn merge_recognises_stores_of_overlapping_logs() {
    let sandbox = Sandbox::new();
    let log = format_requests(0..2_000);
    for (name, text) in [
        ("whole", log.clone()),
        ("trimmed", format_requests(500..2_000)),
        ("extract", filter_lines(&log, |index| index % 17 == 3)),
        (
            "edited",
            filter_lines(&format_requests(0..2_100), |index| {
                !(1_690..1_991).contains(&index)
            }),
        ),
        ("json", format_json_requests(0..2_000, 0)),
    ] {
        sandbox.write(name, text);
        assert_silent_success(&sandbox, &format!("ingest --store {name}.db {name}"));
    }
    for (store, order) in [
        ("a.db", "whole.db trimmed.db extract.db"),
        ("b.db", "extract.db whole.db trimmed.db"),
    ] {
        assert_silent_success(&sandbox, &format!("merge --store {store} {order}"));
        assert_eq!(get_total_hits(&sandbox, store), 2_000, "{order}");
    }
    // The merged store recognises the requests too.
    assert_silent_success(&sandbox, "ingest --store b.db edited");
    assert_eq!(get_total_hits(&sandbox, "b.db"), 2_100);
    assert_fatal_error(
        &sandbox,
        "merge --store a.db edited.db",
        "Shared logs: edited",
    );

    let output = run_command(&sandbox, "merge --store a.db json.db");
    assert_eq!((output.code, get_total_hits(&sandbox, "a.db")), (3, 2_000));
    assert!(
        output.stderr.contains("json: left out, because whole"),
        "{}",
        output.stderr
    );
    assert_silent_success(&sandbox, "merge --store a.db json.db --allow-overlap");
    assert_eq!(get_total_hits(&sandbox, "a.db"), 4_000);
}
