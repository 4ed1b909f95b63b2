//! Tests of the traffic generator and the log renderer.

use std::collections::HashSet;

use crawltally_bench::{
    Field, Format, Options, Request, Shape, Traffic, Truth, Verdict, Wrapper, render, render_shape,
};
use serde_json::Value;

fn generate_requests(options: Options) -> Vec<Request> {
    Traffic::new(&options).collect()
}

fn render_text(format: Format, wrapper: Option<Wrapper>, requests: &[Request]) -> String {
    String::from_utf8(render(format, wrapper, requests)).unwrap()
}

fn contains_string(value: &Value, expected: &str) -> bool {
    match value {
        Value::String(text) => text == expected,
        Value::Array(items) => items.iter().any(|item| contains_string(item, expected)),
        Value::Object(members) => members.values().any(|item| contains_string(item, expected)),
        _ => false,
    }
}

#[test]
fn stream_depends_only_on_the_seed() {
    assert_eq!(
        generate_requests(Options::default()),
        generate_requests(Options::default())
    );
    assert_ne!(
        generate_requests(Options::default()),
        generate_requests(Options {
            seed: 2,
            ..Options::default()
        })
    );
}

#[test]
fn stream_has_requested_length_and_covers_days_in_approximate_order() {
    for requests in [0, 1, 7] {
        assert_eq!(
            generate_requests(Options {
                requests,
                ..Options::default()
            })
            .len() as u64,
            requests
        );
    }
    let requests = generate_requests(Options {
        requests: 5_000,
        days: 3,
        ..Options::default()
    });
    let first_of_december = 1_796_083_200_000;
    let days: HashSet<_> = requests
        .iter()
        .map(|request| (request.time_ms - first_of_december).div_euclid(86_400_000))
        .collect();
    assert_eq!(days, HashSet::from([0, 1, 2]));
    assert!(
        requests
            .windows(2)
            .all(|pair| pair[0].time_ms - pair[1].time_ms < 1_000)
    );
}

#[test]
fn default_traffic_has_every_verdict_and_the_expected_bot_share() {
    let truth = Truth::of(&generate_requests(Options {
        requests: 10_000,
        ..Options::default()
    }));
    let bot_hits: u64 = truth.bots.values().map(|bot| bot.all.hits).sum();
    assert!((3_450..3_550).contains(&bot_hits), "{bot_hits}");
    let verdicts: HashSet<_> = truth
        .bots
        .values()
        .flat_map(|bot| bot.verdicts.keys().map(|&verdict| verdict as u8))
        .collect();
    assert_eq!(verdicts.len(), 4);
    assert!(truth.bots["GPTBot"].violations > 0);
    assert!(truth.bots["PerplexityBot"].all.statuses[&403] > 0);
    assert!(truth.referrals["chatgpt.com"] > 0);
}

#[test]
fn healthy_traffic_has_no_spoofed_disallowed_or_blocked_requests() {
    let requests = generate_requests(Options {
        requests: 10_000,
        healthy: true,
        ..Options::default()
    });
    assert!(requests.iter().all(|request| request.status != 403));
    let mut claims = requests.iter().filter_map(|request| request.claim);
    assert!(claims.all(|claim| claim.verdict != Verdict::Spoofed && !claim.disallowed));
    assert!(
        requests
            .iter()
            .any(|request| request.target == "/robots.txt")
    );
}

#[test]
fn churn_makes_addresses_user_agents_and_paths_unique() {
    let requests = generate_requests(Options {
        requests: 5_000,
        churn: true,
        ..Options::default()
    });
    let count_distinct =
        |key: fn(&Request) -> String| requests.iter().map(key).collect::<HashSet<_>>().len();
    assert_eq!(count_distinct(|request| request.address.to_string()), 5_000);
    assert_eq!(count_distinct(|request| request.user_agent.clone()), 5_000);
    assert_eq!(
        count_distinct(|request| request.path_and_query().0.to_owned()),
        5_000
    );
}

#[test]
fn json_formats_are_valid_and_preserve_special_characters() {
    let requests = generate_requests(Options {
        requests: 200,
        awkward: true,
        ..Options::default()
    });
    let awkward = requests
        .iter()
        .find(|request| request.user_agent.contains('\\'))
        .unwrap();
    let mut checked_count = 0;
    for &format in Format::ALL {
        let log = render_text(format, None, &requests);
        if !log.trim_start_matches('[').starts_with('{') {
            continue;
        }
        let records: Value = log
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect();
        let is_percent_encoded = matches!(format, Format::Akamai | Format::CloudfrontJson);
        assert_eq!(
            contains_string(&records, &awkward.user_agent),
            !is_percent_encoded,
            "{format:?}"
        );
        checked_count += 1;
    }
    assert_eq!(checked_count, 15);
}

#[test]
fn shapes_are_valid_json_and_vary_in_structure() {
    let requests = generate_requests(Options {
        requests: 300,
        awkward: true,
        ..Options::default()
    });
    let awkward = requests
        .iter()
        .find(|request| request.user_agent.contains('\\'))
        .unwrap();
    for &shape in Shape::ALL {
        let log = String::from_utf8(render_shape(shape, None, &requests)).unwrap();
        let records = log
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert!(
            contains_string(&records.collect(), &awkward.user_agent),
            "{shape:?}"
        );
        let comma_counts =
            HashSet::<_>::from_iter(log.lines().map(|line| line.matches(",\"").count()));
        assert!(comma_counts.len() > 1, "{shape:?}");
        assert_eq!(
            log.contains(r"\u0026"),
            shape == Shape::Cloudflare,
            "{shape:?}"
        );
    }
}

#[test]
fn text_formats_escape_as_their_servers_do() {
    let mut requests = generate_requests(Options {
        requests: 1,
        ..Options::default()
    });
    requests[0].user_agent = r#"a "b"\ö"#.to_owned();
    for (format, expected) in [
        (Format::Combined, r#""a \"b\"\\\xc3\xb6""#),
        (Format::Nginx, r#""a \x22b\x22\x5C\xC3\xB6""#),
        (Format::Haproxy, r"|a #22b#22\#C3#B6|"),
        (Format::Traefik, r#""a "b"\ö""#),
        (Format::Cloudfront, "\ta%20%22b%22%5C%C3%B6\t"),
        (Format::Iis, r#" a+"b"\ö "#),
        (Format::CloudflareCsv, r#","a ""b""\ö","#),
    ] {
        let log = render_text(format, None, &requests);
        assert!(log.contains(expected), "{format:?}: {log}");
    }
}

#[test]
fn wrappers_preserve_the_line() {
    let requests = generate_requests(Options {
        requests: 100,
        awkward: true,
        ..Options::default()
    });
    let unwrapped = render_text(Format::Combined, None, &requests);
    for &wrapper in Wrapper::ALL {
        let log = render_text(Format::Combined, Some(wrapper), &requests);
        assert_eq!(log.lines().count(), 100);
        for (wrapped, line) in log.lines().zip(unwrapped.lines()) {
            let contains_line = match serde_json::from_str(wrapped) {
                Ok(record) => {
                    contains_string(&record, line) || contains_string(&record, &format!("{line}\n"))
                }
                Err(_) => wrapped.ends_with(line),
            };
            assert!(contains_line, "{wrapped}");
        }
    }
}

#[test]
fn formats_report_which_fields_they_log() {
    assert!(Format::Combined.carries(Field::Referrer) && !Format::Combined.carries(Field::Host));
    assert!(Format::Alb.carries(Field::Host) && !Format::Alb.carries(Field::Referrer));
    assert!(!Format::Common.carries(Field::UserAgent) && !Format::Bunny.carries(Field::Method));
}
