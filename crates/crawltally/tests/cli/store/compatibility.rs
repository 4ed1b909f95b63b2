//! Stores written by earlier releases stay readable and writable.
//!
//! The fixtures in `testdata/` were written by commit 1bec1a9, and must never be regenerated.
//! `testdata/store-v1-inputs/` has their input logs and the commands that made them.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use rusqlite::types::Value as SqlValue;
use serde_json::{Value, json};

use super::{
    assert_fatal_error, assert_silent_success, format_requests, get_total_hits, open_database,
    run_command, run_json,
};
use crate::identity::traffic::format_proxied_visitors;
use crate::support::{FIREFOX, GPTBOT, Sandbox, find_bot, format_line};

const TESTDATA_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata");
/// The working directory in which the fixtures were written.
const FIXTURE_DIRECTORY: &str = "/srv/example";
const FIXTURES: [&str; 6] = [
    "clients", "failures", "merged", "pruned", "remarks", "stamps",
];
/// Opens `crawl.db` for writing, and changes no data.
const MIGRATE: &str = "prune -q --store crawl.db --before 2000-01";

fn read_testdata(name: &str) -> String {
    fs::read_to_string(Path::new(TESTDATA_DIRECTORY).join(name)).unwrap()
}

fn copy_directory(sandbox: &Sandbox, source: &Path, destination: &Path) {
    for entry in fs::read_dir(source).unwrap() {
        let entry = entry.unwrap();
        let destination = destination.join(entry.file_name());
        if entry.path().is_dir() {
            copy_directory(sandbox, &entry.path(), &destination);
        } else {
            sandbox.write(destination, fs::read(entry.path()).unwrap());
        }
    }
}

/// Creates a sandbox with the fixtures' inputs, and with one fixture as `crawl.db`.
fn load_fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let inputs = Path::new(TESTDATA_DIRECTORY).join("store-v1-inputs");
    copy_directory(&sandbox, &inputs, Path::new(""));
    let directory = sandbox.path("").canonicalize().unwrap();
    let dump = read_testdata(&format!("store-v1-{name}.sql")).replace(
        &format!(r#""place":"{FIXTURE_DIRECTORY}"#),
        &format!(r#""place":"{}"#, directory.display()),
    );
    open_database(&sandbox, "crawl.db")
        .execute_batch(&dump)
        .unwrap();
    sandbox
}

fn query_rows(sandbox: &Sandbox, store: &str, query: &str) -> Vec<Vec<SqlValue>> {
    let connection = open_database(sandbox, store);
    let mut statement = connection.prepare(query).unwrap();
    let column_count = statement.column_count();
    let rows = statement.query_map([], |row| {
        (0..column_count).map(|index| row.get(index)).collect()
    });
    rows.unwrap().map(Result::unwrap).collect()
}

/// Returns the rows of a query that selects one text column.
fn query_strings(sandbox: &Sandbox, query: &str) -> Vec<String> {
    let connection = open_database(sandbox, "crawl.db");
    let mut statement = connection.prepare(query).unwrap();
    let rows = statement.query_map([], |row| row.get(0));
    rows.unwrap().map(Result::unwrap).collect()
}

fn get_store_version(sandbox: &Sandbox) -> i64 {
    let connection = open_database(sandbox, "crawl.db");
    connection
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap()
}

fn read_store_bytes(sandbox: &Sandbox) -> Vec<u8> {
    fs::read(sandbox.path("crawl.db")).unwrap()
}

/// Asserts equality, except that objects in `actual` may have additional keys.
#[track_caller]
fn assert_json_includes(actual: &Value, expected: &Value, location: &str) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, value) in fields {
                assert_json_includes(&actual[key], value, &format!("{location}.{key}"));
            }
        }
        (Value::Array(items), Value::Array(expected_items))
            if items.len() == expected_items.len() =>
        {
            for (index, (item, expected)) in items.iter().zip(expected_items).enumerate() {
                assert_json_includes(item, expected, &format!("{location}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{location}"),
    }
}

/// Compares the report from `store` with the one that the fixture's writer gave.
#[track_caller]
fn assert_original_report(sandbox: &Sandbox, store: &str, fixture: &str) {
    // That writer did not mask the words of the lines that it quoted.
    let expected = read_testdata(&format!("store-v1-{fixture}.json"))
        .replace(r#""no log line""#, r#""*** *** ***""#)
        .replace("`not a log`", "`*** *** ***`");
    let expected = serde_json::from_str(&expected);
    let mut actual = run_json(sandbox, &format!("report --store {store} --full"));
    // That writer's top lists included spoofed requests, which now takes a verdict filter.
    let flags = "--full --verdict verified,unverifiable,undetermined,spoofed";
    let with_spoofed = run_json(sandbox, &format!("report --store {store} {flags}"));
    for bot in actual["bots"].as_array_mut().unwrap() {
        let source = find_bot(&with_spoofed, bot["name"].as_str().unwrap());
        for key in ["top_paths", "top_sections", "top_missing_paths"] {
            bot[key] = source[key].clone();
        }
    }
    assert_json_includes(&actual, &expected.unwrap(), fixture);
}

#[test]
fn reading_gives_the_original_report_and_does_not_modify_the_file() {
    for fixture in FIXTURES {
        let sandbox = load_fixture(fixture);
        let original_bytes = read_store_bytes(&sandbox);
        assert_original_report(&sandbox, "crawl.db", fixture);
        assert_silent_success(&sandbox, "merge --store all.db crawl.db");
        assert_original_report(&sandbox, "all.db", fixture);
        assert!(read_store_bytes(&sandbox) == original_bytes, "{fixture}");
    }
}

#[test]
fn write_protected_store_is_readable() {
    let sandbox = load_fixture("clients");
    let mut permissions = fs::metadata(sandbox.path("crawl.db"))
        .unwrap()
        .permissions();
    permissions.set_readonly(true);
    fs::set_permissions(sandbox.path("crawl.db"), permissions).unwrap();
    assert_original_report(&sandbox, "crawl.db", "clients");
    assert_eq!(get_store_version(&sandbox), 1);
}

#[test]
fn migration_keeps_the_report_and_the_documented_tables() {
    // The migration masks the log text in `logs.error` and `rejected_lines.text`.
    let queries = [
        "SELECT day, host, client, bot, assistant, verdict, reason, status, hits, bytes, disallowed, violations
         FROM counts ORDER BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10",
        "SELECT name, operator, purpose FROM bots",
        "SELECT path, format, parsed, rejected, skipped, error IS NULL FROM logs",
        "SELECT log, line, reason FROM rejected_lines",
        "SELECT list, date, origin, prefixes, sha256 FROM list_copies",
        "SELECT host, date, origin FROM robots_copies",
        "SELECT name, value FROM settings WHERE name != 'robots_doubts_basis'",
    ];
    for fixture in FIXTURES {
        let sandbox = load_fixture(fixture);
        let query_tables = || queries.map(|query| query_rows(&sandbox, "crawl.db", query));
        let original_rows = query_tables();
        assert_silent_success(&sandbox, MIGRATE);
        assert!(get_store_version(&sandbox) > 1, "{fixture}");
        assert_eq!(query_tables(), original_rows, "{fixture}");
        assert_original_report(&sandbox, "crawl.db", fixture);
    }
}

#[test]
fn new_store_has_the_columns_and_stored_names_of_a_migrated_one() {
    for (fixture, arguments) in [
        ("clients", "clients --robots robots.txt"),
        ("remarks", "remarks"),
    ] {
        let sandbox = load_fixture(fixture);
        assert_silent_success(&sandbox, MIGRATE);
        assert_silent_success(
            &sandbox,
            &format!("ingest --store new.db --ranges ranges {arguments}"),
        );
        // Version 1 had no reason `probe`, which the requests for `/.env` now have.
        let update = "UPDATE tally_counts SET reason = 'not-listed' WHERE reason = 'probe'";
        let updated_count = open_database(&sandbox, "new.db")
            .execute(update, [])
            .unwrap();
        assert_eq!(updated_count, usize::from(fixture == "clients"));
        for query in [
            "SELECT object.name, field.cid, field.name, field.type
             FROM sqlite_schema AS object, pragma_table_info(object.name) AS field ORDER BY 1, 2",
            // Version 1 had no durations.
            "SELECT day, host, client, bot, assistant, verdict, reason, status, hits, bytes, disallowed, violations
             FROM counts ORDER BY day, host, client, bot, verdict, reason, status",
            // Caveats are messages, whose wording may change. The next test covers proxies.
            "SELECT path, json_remove(remarks, '$.caveats', '$.evident_proxies'),
                 json_array_length(remarks, '$.caveats'),
                 size, opening, marks, crc, tail, resume_at, newlines
             FROM logs ORDER BY path",
        ] {
            let [migrated, new] =
                ["crawl.db", "new.db"].map(|store| query_rows(&sandbox, store, query));
            assert_eq!(new, migrated, "{fixture}: {query}");
        }
    }
}

#[test]
fn inferred_proxies_are_stored_as_in_a_migrated_store() {
    let sandbox = load_fixture("remarks");
    // Unlike those in the fixture's log, these browsers load assets, which a proxy now requires.
    sandbox.write(
        "assets.log",
        format_proxied_visitors("203.0.113.5", "20 10:00"),
    );
    assert_silent_success(&sandbox, "ingest --store crawl.db assets.log");
    let query = "SELECT path || ' ' || (remarks -> 'evident_proxies') AS entry FROM logs
                 WHERE entry IS NOT NULL ORDER BY path";
    assert_eq!(
        query_strings(&sandbox, query),
        ["assets.log", "remarks/proxied.log"].map(|path| format!(r#"{path} ["203.0.113.0/24"]"#))
    );
}

#[test]
fn version_1_days_have_null_durations_and_patterns_beside_new_days() {
    let sandbox = load_fixture("clients");
    let old_report = run_json(&sandbox, "report --store crawl.db");
    let old_bot = find_bot(&old_report, "GPTBot");
    for key in ["duration_ms", "top_patterns", "top_parameters"] {
        assert_eq!(old_bot.get(key), Some(&Value::Null), "{key}");
    }

    let record = json!({
        "time_iso8601": "2027-01-02T10:00:00+00:00", "remote_addr": "10.0.0.1", "status": 200,
        "request_uri": "/item/12", "http_user_agent": GPTBOT, "upstream_response_time": "0.250",
    });
    sandbox.write("timed.log", format!("{record}\n"));
    let timezone = old_report["timezone"].as_str().unwrap();
    assert_silent_success(
        &sandbox,
        &format!("ingest -q --store new.db timed.log --timezone {timezone}"),
    );
    assert_silent_success(&sandbox, "merge --store crawl.db new.db");
    let report = run_json(&sandbox, "report --store crawl.db");
    let bot = find_bot(&report, "GPTBot");
    assert_eq!(report["ai"]["duration_share"], 1.0);
    for (day, figures) in bot["days"].as_object().unwrap() {
        assert_eq!(
            figures["duration_ms"],
            json!((day == "2027-01-02").then_some(250)),
            "{day}"
        );
    }
    let patterns = &bot["top_patterns"];
    assert_eq!(patterns["items"][0]["key"], "/item/{n}");
    assert!(patterns["estimate"] == true && patterns["unrecorded"].as_u64() > Some(0));
    let query = "SELECT day FROM counts WHERE duration_ms IS NOT NULL";
    assert_eq!(query_strings(&sandbox, query), ["2027-01-02"]);
}

#[test]
fn corrupt_store_is_not_migrated() {
    for statement in [
        "UPDATE tallies SET data = zeroblob(length(data))",
        // This one fails in the middle of the migration, which must roll back.
        "UPDATE announced SET finding = 'x' WHERE finding = 'warning: robots-mistake'",
    ] {
        let sandbox = load_fixture("clients");
        open_database(&sandbox, "crawl.db")
            .execute_batch(statement)
            .unwrap();
        let original_bytes = read_store_bytes(&sandbox);
        for command in [
            MIGRATE,
            "ingest --store crawl.db servers",
            "report --store crawl.db",
        ] {
            assert_fatal_error(&sandbox, command, "the store is corrupt");
        }
        assert!(read_store_bytes(&sandbox) == original_bytes, "{statement}");
    }
}

#[test]
fn concurrent_writers_migrate_once() {
    let sandbox = load_fixture("pruned");
    let children = [(); 4].map(|()| {
        let mut command = sandbox.command(&["ingest", "--store", "crawl.db", "servers"]);
        command.stdin(Stdio::null()).spawn().unwrap()
    });
    for mut child in children {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 4 + 24);
}

#[test]
fn announced_findings_are_not_new_after_migration() {
    let filtered = "--fail-on warning --since 2026-12-05 --until 2026-12-07 --host www.example.com \
                    --bot GPTBot --purpose training --verdict verified,spoofed";
    for (fixture, flags) in [
        ("remarks", "--fail-on info"),
        ("clients", "--fail-on info"),
        ("clients", filtered),
    ] {
        let sandbox = load_fixture(fixture);
        let command = format!("report --store crawl.db -o report.json {flags}");
        assert_eq!(run_command(&sandbox, &command).code, 1, "{command}");
        for _ in 0..2 {
            assert_silent_success(&sandbox, &format!("{command} --only-new"));
        }
    }
}

#[test]
fn failed_logs_get_error_codes_and_are_listed_once_until_read() {
    let sandbox = load_fixture("failures");
    let query = "SELECT path || ' ' || error_code FROM logs WHERE error IS NOT NULL ORDER BY path";
    let expected = [
        "failures/bad-checksum.gz corrupt",
        "failures/bad-start.gz corrupt",
        "failures/rejected.log mostly-rejected",
        "failures/trailing.gz trailing-data",
        "failures/truncated.gz truncated",
        "failures/unknown.txt unknown-format",
    ];
    assert_silent_success(&sandbox, MIGRATE);
    assert_eq!(query_strings(&sandbox, query), expected);

    // Failures are matched by their codes, so the stored wording must not matter.
    let reword = "UPDATE logs SET error = 'other wording' WHERE error IS NOT NULL";
    open_database(&sandbox, "crawl.db")
        .execute_batch(reword)
        .unwrap();
    let ingest = "ingest --store crawl.db failures failures/unknown.txt";
    assert_eq!(run_command(&sandbox, ingest).code, 3);
    assert_eq!(query_strings(&sandbox, query), expected);
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 14);

    // These two are recognised by their content, under a new path.
    assert_silent_success(
        &sandbox,
        "ingest --store crawl.db repaired/bad-checksum.gz repaired/truncated.gz",
    );
    // This one has no prefix hash, and is recognised by its absolute path.
    fs::rename(
        sandbox.path("repaired/bad-start.gz"),
        sandbox.path("failures/bad-start.gz"),
    )
    .unwrap();
    assert_silent_success(&sandbox, "ingest --store crawl.db ./failures/bad-start.gz");
    assert_eq!(
        query_strings(&sandbox, query),
        [expected[2], expected[3], expected[5]]
    );
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 14 + 1_000 + 11 + 5);
}

#[test]
fn pruned_day_is_not_restored_by_ingest_or_merge() {
    let sandbox = load_fixture("pruned");
    fs::copy(sandbox.path("crawl.db"), sandbox.path("old.db")).unwrap();
    assert_silent_success(&sandbox, "ingest --store crawl.db servers");
    assert_silent_success(&sandbox, "merge --store crawl.db old.db");
    assert_silent_success(&sandbox, "merge --store old.db crawl.db");
    for store in ["crawl.db", "old.db"] {
        assert_eq!(get_total_hits(&sandbox, store), 4 + 24, "{store}");
    }
}

#[test]
fn merged_store_accepts_further_ingests_and_merges() {
    let sandbox = load_fixture("merged");
    let grown_log = sandbox.read("servers/a.log") + &format_requests(0..2);
    sandbox.write("servers/a.log", grown_log);
    assert_silent_success(&sandbox, "ingest --store a.db servers/a.log");
    assert_silent_success(&sandbox, "merge --store crawl.db a.db");
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 30 + 2);

    let grown_log = sandbox.read("servers/b.log") + &format_requests(10..13);
    sandbox.write("servers/b.log", grown_log);
    assert_silent_success(&sandbox, "ingest --store crawl.db servers");
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 30 + 2 + 3);
}

#[test]
fn unfinished_last_line_counts_after_migration() {
    let sandbox = load_fixture("stamps");
    sandbox.write("unfinished.log", sandbox.read("unfinished.log") + "\n");
    assert_silent_success(
        &sandbox,
        "ingest --store crawl.db servers/a.log unfinished.log",
    );
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 8 + 1);
}

/// The log from which `testdata/store-v1.sql` was made.
fn format_original_log() -> String {
    let format_request = |address, path, status, user_agent| {
        format_line(address, "2026-12-05T23:30:00Z", path, status, user_agent)
    };
    [
        format_requests(0..3),
        format_request("2001:db8:a::1", "/private/a", 200, GPTBOT),
        format_request("2001:db8:b::1", "/.env", 404, GPTBOT),
        format_request("203.0.113.9", "/robots.txt", 200, "Bytespider"),
        format_request("203.0.113.9", "/?utm_source=chatgpt.com", 200, FIREFOX),
        format_request("203.0.113.9", "/", 200, "unheard-of-crawler/1.0"),
        format_request("203.0.113.9", "/", 200, "-"),
        "no log line\n".to_owned(),
    ]
    .concat()
}

#[test]
fn store_with_time_zone_opens_and_resumes_its_log() {
    let sandbox = Sandbox::new();
    open_database(&sandbox, "crawl.db")
        .execute_batch(&read_testdata("store-v1.sql"))
        .unwrap();
    let report = run_json(&sandbox, "report --store crawl.db");
    assert_eq!(
        (&report["lines"]["read"], &report["timezone"]),
        (&json!(10), &json!("Europe/Berlin"))
    );
    assert_eq!(report["referrals"][0]["source"], "chatgpt.com");
    let gptbot = find_bot(&report, "GPTBot");
    assert_eq!(
        (&gptbot["violations"], &gptbot["days"]["2026-12-06"]["hits"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(gptbot["verdicts"]["verified"]["hits"], 4);
    assert_eq!(gptbot["verdicts"]["spoofed"]["statuses"], json!({"404": 1}));
    assert_eq!(
        gptbot["top_violation_paths"]["items"][0]["key"],
        "/private/a"
    );

    let log = format_original_log();
    sandbox.write("access.log.1", log.clone() + &format_requests(10..12));
    sandbox.write("access.log.2", &log[..format_requests(0..2).len()]);
    let ingest = "ingest --store crawl.db access.log.1 access.log.2";
    assert_eq!(run_command(&sandbox, ingest).code, 0);
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), 11);
}

#[test]
fn version_1_store_recognises_its_requests_after_one_ingest() {
    let sandbox = load_fixture("merged");
    let expected = get_total_hits(&sandbox, "crawl.db");
    assert_silent_success(&sandbox, "ingest --store crawl.db servers");
    let query = "SELECT sum(requests) FROM request_digests";
    let digest_count = open_database(&sandbox, "crawl.db").query_row(query, [], |row| row.get(0));
    assert_eq!(digest_count, Ok(expected as i64));

    let trimmed = sandbox
        .read("servers/a.log")
        .split_once('\n')
        .unwrap()
        .1
        .to_owned();
    sandbox.write(
        "servers/a.log",
        trimmed + &format_requests(900_000..900_005),
    );
    assert_silent_success(&sandbox, "ingest --store crawl.db servers");
    assert_eq!(get_total_hits(&sandbox, "crawl.db"), expected + 5);
}

#[test]
fn version_1_store_recognises_its_parquet_file_under_any_name() {
    let sandbox = load_fixture("parquet");
    fs::rename(sandbox.path("parquet"), sandbox.path("moved")).unwrap();
    assert_silent_success(&sandbox, "ingest --store crawl.db moved");
    assert_original_report(&sandbox, "crawl.db", "parquet");
    let report = run_json(&sandbox, "report moved");
    assert_eq!(
        json!([report["totals"]["hits"], report["totals"]["bytes"]]),
        json!([3_000, 11_991])
    );
}

#[test]
fn version_1_days_have_null_training_opt_outs() {
    let report = run_json(&load_fixture("clients"), "report --store crawl.db");
    let bot = find_bot(&report, "GPTBot");
    assert_eq!(bot.get("training_opt_out"), Some(&Value::Null));
    assert!(bot["training_opt_out_unrecorded"].as_u64() > Some(0));
}
