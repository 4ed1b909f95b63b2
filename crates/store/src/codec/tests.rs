//! Tests of day records: round trips, corruption, and the names that they store.

use std::collections::BTreeMap;
use std::sync::Arc;

use crawltally_aggregate::{Aggregates, AggregationSink, PendingPolicy};
use crawltally_bots::Verifier;
use crawltally_model::{CacheStatus, ContentKind, Day, Reason, RequestTotals, Verdict};
use crawltally_parse::Detector;
use crawltally_pipeline::{Filter, Pipeline, Scan};
use crawltally_source::{DiscoveryOptions, ReadOptions, discover_inputs};

use super::record_v1::get_cache_status_name;
use super::{DayAggregates, RECORD_VERSION, check_version, decode, decode_counts, encode};

const LOG: &str = r#"192.0.2.1 - - [05/Dec/2026:00:00:01 +0000] "GET /a HTTP/1.1" 200 12345678 "-" "Bytespider"
192.0.2.1 - - [05/Dec/2026:00:00:02 +0000] "GET /a HTTP/1.1" 200 87654321 "-" "Mozilla/5.0"
192.0.2.9 - - [05/Dec/2026:00:00:00 +0000] "GET / HTTP/1.1" 404 1 "-" "GPTBot/1.2"
192.0.2.9 - - [05/Dec/2026:00:00:03 +0000] "GET /robots.txt HTTP/1.1" 200 70 "-" "GPTBot/1.2"
"#;

fn aggregate_log(pipeline: &Pipeline) -> Aggregates {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("access.log");
    std::fs::write(&path, LOG).unwrap();
    let inputs = discover_inputs(&[path], &DiscoveryOptions::default());
    let scan = Scan {
        verdict_mode: Default::default(),
        pipeline,
        read_options: ReadOptions::default(),
        filter: &Filter::default(),
        progress: Arc::new(|_| {}),
    };
    let sink = AggregationSink::new(pipeline, PendingPolicy::All, std::env::temp_dir());
    let result = scan.run(&inputs, &sink);
    sink.merge_workers(result.workers, &result.inference)
        .unwrap()
}

fn sum_by_day(aggregates: &Aggregates) -> BTreeMap<Day, RequestTotals> {
    let mut totals_by_day = BTreeMap::<Day, RequestTotals>::new();
    for (day, _, totals) in aggregates.groups() {
        *totals_by_day.entry(day).or_default() += totals;
    }
    totals_by_day
}

#[test]
fn corrupt_record_is_rejected_or_causes_no_panic() {
    let detector = Detector::new(Default::default()).unwrap();
    let pipeline = Pipeline::new(detector, Verifier::bundled());
    let catalogue = pipeline.verifier.catalogue();
    let original = aggregate_log(&pipeline);
    let day = DayAggregates {
        aggregates: original.clone(),
        ..DayAggregates::default()
    };
    let valid_bytes = encode(&day, catalogue);
    let decoded = decode(RECORD_VERSION, &valid_bytes, catalogue)
        .unwrap()
        .aggregates;
    let summarise_day = |aggregates: &Aggregates| {
        let mut claims = aggregates.collect_address_claims();
        claims.sort_unstable_by_key(|claim| claim.address);
        (sum_by_day(aggregates), claims)
    };
    assert_eq!(summarise_day(&decoded), summarise_day(&original));
    let counts = decode_counts(RECORD_VERSION, &valid_bytes, catalogue).unwrap();
    assert_eq!(sum_by_day(&counts), sum_by_day(&original));
    assert_eq!(counts.robots_sizes, original.robots_sizes);
    assert!(!counts.robots_sizes.is_empty());

    let mut rng = fastrand::Rng::with_seed(1);
    let mut rejected_count = 0;
    for _ in 0..5_000 {
        let mut bytes = valid_bytes.clone();
        bytes[rng.usize(..valid_bytes.len())] = rng.u8(..);
        match decode(RECORD_VERSION, &bytes, catalogue) {
            Ok(DayAggregates { mut aggregates, .. }) => {
                aggregates.merge(original.clone());
                aggregates.reverify_pending(&pipeline.verifier, &Default::default());
                aggregates.finalize_day();
            }
            Err(_) => rejected_count += 1,
        }
    }
    assert!((1_000..5_000).contains(&rejected_count), "{rejected_count}");
}

#[test]
fn unknown_record_version_is_rejected() {
    let verifier = Verifier::bundled();
    let bytes = encode(&DayAggregates::default(), verifier.catalogue());
    for (version, is_known) in [
        (0, false),
        (RECORD_VERSION, true),
        (RECORD_VERSION + 1, false),
    ] {
        assert_eq!(check_version(version).is_ok(), is_known);
        assert_eq!(
            decode(version, &bytes, verifier.catalogue()).is_ok(),
            is_known
        );
    }
}

#[test]
fn names_in_record_version_1_are_still_known() {
    for name in ["verified", "unverifiable", "undetermined", "spoofed"] {
        assert!(name.parse::<Verdict>().is_ok(), "{name}");
    }
    let reasons = "list dns control-token not-listed no-address masked-address proxy-address \
                   other-list stale-list no-list needs-dns dns-failed network probe scanner \
                   foreign-network no-verified-crawler unknown-network signature cdn";
    for name in reasons.split(' ') {
        assert!(name.parse::<Reason>().is_ok(), "{name}");
    }
    let content_kinds =
        "home page script style image font media document data robots sitemap llms other";
    for name in content_kinds.split(' ') {
        assert!(name.parse::<ContentKind>().is_ok(), "{name}");
    }
    assert_eq!(
        [CacheStatus::Unknown, CacheStatus::Hit, CacheStatus::Miss].map(get_cache_status_name),
        ["unknown", "hit", "miss"]
    );
}
