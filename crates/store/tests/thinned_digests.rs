//! A store recognises the requests that it has counted from a sample of their digests.

use std::fs;
use std::ops::Range;

use crawltally_bots::Verifier;
use crawltally_parse::Detector;
use crawltally_pipeline::{Filter, InputErrorKind, Pipeline, UndecidedCause};
use crawltally_source::{DiscoveryOptions, discover_inputs};
use crawltally_store::{IngestOptions, IngestResult, Store};
use jiff::Timestamp;
use tempfile::TempDir;

/// Formats request number `index`. There are three a second, so that a range can end within one.
fn format_requests(indexes: impl Iterator<Item = i64>) -> String {
    let format_request = |index: i64| {
        let time = Timestamp::from_second(1_796_430_600 + index / 3).unwrap();
        let time = time.strftime("%d/%b/%Y:%T +0000");
        format!("192.0.2.1 - - [{time}] \"GET /{index} HTTP/1.1\" 200 5 \"-\" \"curl/8\"\n")
    };
    indexes.map(format_request).collect()
}

struct Fixture {
    directory: TempDir,
    pipeline: Pipeline,
    max_unthinned_requests: u64,
}

impl Fixture {
    fn new() -> Self {
        let detector = Detector::new(Default::default()).unwrap();
        Self {
            directory: TempDir::new().unwrap(),
            pipeline: Pipeline::new(detector, Verifier::bundled()),
            max_unthinned_requests: 0,
        }
    }

    fn open_store(&self, name: &str) -> Store {
        Store::open_or_create(&self.directory.path().join(name)).unwrap()
    }

    /// Replaces the log with `text`, and ingests it.
    fn ingest_text(&self, store: &str, text: &str) -> IngestResult {
        let path = self.directory.path().join("access.log");
        fs::write(&path, text).unwrap();
        let (inputs, filter) = (
            discover_inputs(&[path], &DiscoveryOptions::default()),
            Filter::default(),
        );
        let options = IngestOptions {
            max_unthinned_requests: self.max_unthinned_requests,
            ..IngestOptions::default()
        };
        let scan = self.pipeline.scan(&inputs, &filter);
        self.open_store(store)
            .ingest(&scan, inputs, &options)
            .unwrap()
    }
}

const COUNTED: Range<i64> = 1_001..9_001;

#[test]
fn copies_add_only_their_new_requests() {
    let fixture = Fixture::new();
    let edited = (COUNTED.start..9_100).filter(|index| !(4_000..4_301).contains(index));
    for (name, text, expected) in [
        ("trimmed", format_requests(2_000..9_100), 99),
        ("extended", format_requests(0..9_100), 1_001 + 99),
        ("edited", format_requests(edited), 99),
        ("extract", format_requests(COUNTED.step_by(7)), 0),
    ] {
        fixture.ingest_text(name, &format_requests(COUNTED));
        let result = fixture.ingest_text(name, &text);
        assert_eq!(
            (result.requests, result.failures),
            (expected, vec![]),
            "{name}"
        );
    }
}

#[test]
fn requests_that_cannot_be_identified_are_reported() {
    let fixture = Fixture::new();
    let log = format_requests(COUNTED);
    for (name, counted_text, expected) in [
        ("anonymised", log.replace("192.0.2.1", "192.0.2.0"), 0),
        ("extract", format_requests(COUNTED.step_by(4)), 6_000),
    ] {
        fixture.ingest_text(name, &counted_text);
        let result = fixture.ingest_text(name, &log);
        let kinds = result
            .failures
            .iter()
            .map(|log| log.error.as_ref().unwrap().kind);
        assert_eq!(
            (result.requests, kinds.collect()),
            (expected, vec![InputErrorKind::Overlap]),
            "{name}"
        );
    }
}

#[test]
fn log_too_small_to_compare_with_a_sample_is_counted_and_marked() {
    let fixture = Fixture::new();
    let other_server_log = format_requests(COUNTED.step_by(4)).replace("GET /", "GET /other/");
    for (name, text, expected_cause) in [
        (
            "extract",
            format_requests((2_000..8_000).step_by(1_500)),
            Some(UndecidedCause::ThinnedDigests),
        ),
        ("other-server", other_server_log, None),
        ("next", format_requests(COUNTED.end..COUNTED.end + 4), None),
    ] {
        fixture.ingest_text(name, &format_requests(COUNTED));
        let result = fixture.ingest_text(name, &text);
        assert_eq!(result.requests, text.lines().count() as u64, "{name}");
        let summary = fixture.open_store(name).load_scan_summary().unwrap();
        let overlap = summary.inputs[1].undecided_overlap.as_ref();
        assert_eq!(
            overlap.map(|overlap| overlap.cause),
            expected_cause,
            "{name}"
        );
    }
}

#[test]
fn merge_keeps_the_store_that_has_all_requests() {
    let fixture = Fixture::new();
    fixture.ingest_text("whole", &format_requests(COUNTED));
    fixture.ingest_text("trimmed", &format_requests(3_000..COUNTED.end));
    for (name, sources) in [("a", ["whole", "trimmed"]), ("b", ["trimmed", "whole"])] {
        let mut store = fixture.open_store(name);
        let mut merger = store.begin_merge().unwrap();
        for source in sources {
            assert!(
                merger
                    .add(&fixture.open_store(source), false)
                    .unwrap()
                    .is_empty()
            );
        }
        merger.commit().unwrap();
        assert_eq!(
            store.load_scan_summary().unwrap().line_counts().parsed,
            8_000
        );
    }
}

#[test]
fn earlier_requests_are_thinned_when_later_ones_arrive() {
    let fixture = Fixture {
        max_unthinned_requests: 1_000,
        ..Fixture::new()
    };
    for start in [0, 20_000] {
        fixture.ingest_text("crawl.db", &format_requests(start..start + 801));
    }
    let connection = rusqlite::Connection::open(fixture.directory.path().join("crawl.db")).unwrap();
    let query = "SELECT group_concat(length(digests) / 8 ORDER BY hour) FROM request_digests";
    let digest_counts: String = connection.query_row(query, [], |row| row.get(0)).unwrap();
    assert_eq!(digest_counts, "10,801");
    let result = fixture.ingest_text("crawl.db", &format_requests(100..851));
    assert_eq!(result.requests, 50);
}
