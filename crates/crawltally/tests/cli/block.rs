//! Tests `crawltally block`. The external tests load the generated rules into real servers.

use std::net::{IpAddr, Ipv4Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use crawltally_bench::{Format, Scenario, Scraper};
use crawltally_bots::parse_prefix;
use crawltally_model::Day;
use serde_json::Value;

use crate::support::{CommandOutput, FIREFOX, GPTBOT, Sandbox, format_line};

const TIME: &str = "2026-12-05T10:00:00Z";

/// Returns one log line for each of the space-separated `addresses`.
pub fn format_requests(addresses: &str, agent: &str) -> String {
    addresses
        .split(' ')
        .map(|address| format_line(address, TIME, "/", 200, agent))
        .collect()
}

pub fn run_block(sandbox: &Sandbox, flags: &str) -> CommandOutput {
    sandbox.run(
        &[
            &["block", "a.log", "--ranges", "ranges"][..],
            &flags.split(' ').collect::<Vec<_>>(),
        ]
        .concat(),
    )
}

#[track_caller]
pub fn assert_contains_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// Returns `count` addresses, no two of which can be merged into one prefix. None ends in zero,
/// as anonymised addresses do.
fn generate_nonadjacent_addresses(count: u32) -> impl Iterator<Item = Ipv4Addr> {
    (0..count).map(|index| Ipv4Addr::from(0xd501_0001 + 2 * index))
}

#[test]
fn prefixes_cover_exactly_the_spoofed_addresses() {
    let sandbox = Sandbox::with_gptbot_list();
    let spoofed_addresses = "198.51.100.3 198.51.100.4 198.51.100.5 198.51.100.6 198.51.100.7 198.51.100.8 2001:db8:b::1 ::ffff:198.51.100.9";
    sandbox.write(
        "a.log",
        format_requests(spoofed_addresses, GPTBOT)
            + &format_requests("192.0.2.1", GPTBOT)
            + &format_requests("198.51.100.2", FIREFOX),
    );
    let output = run_block(&sandbox, "--verdict spoofed");
    assert_eq!(
        output.stdout,
        "198.51.100.3/32\n198.51.100.4/30\n198.51.100.8/31\n2001:db8:b::1/128\n"
    );
    assert_contains_all(
        &output.stderr,
        &[
            "8 IP addresses",
            "8 spoofed requests",
            "Collateral: 0 other",
        ],
    );
}

#[test]
fn crawler_cdn_and_proxy_addresses_are_protected_but_cloud_addresses_are_not() {
    let sandbox = Sandbox::with_gptbot_list();
    sandbox.write("ranges/aws/2026-12-05.txt", "203.0.113.0/24");
    // Addresses of GPTBot, Googlebot, Cloudflare, a private network and a trusted proxy.
    let protected = "192.0.2.1 66.249.66.1 104.16.0.1 10.0.0.1 198.51.100.1";
    sandbox.write(
        "a.log",
        format_requests(protected, "Google-Extended")
            + &format_requests("203.0.113.5", "Google-Extended"),
    );
    let output = run_block(
        &sandbox,
        "--verdict spoofed --trusted-proxy 198.51.100.0/24",
    );
    assert_eq!(output.stdout, "203.0.113.5/32\n");
    assert_contains_all(&output.stderr, &["no address rule covers 5 requests"]);
}

#[test]
fn proxy_inferred_from_one_file_is_protected_in_all_files() {
    let sandbox = Sandbox::with_gptbot_list();
    let format_browser_request = |index: u32| {
        format_line(
            "203.0.113.9",
            TIME,
            "/site.css",
            200,
            &format!("{FIREFOX} Build/{index}"),
        )
    };
    sandbox.write(
        "proxied.log",
        (0..3_000).map(format_browser_request).collect::<String>(),
    );
    sandbox.write(
        "a.log",
        format_requests("192.0.2.1 203.0.113.9 198.51.100.7", GPTBOT),
    );
    assert_eq!(
        run_block(&sandbox, "proxied.log --verdict spoofed").stdout,
        "198.51.100.7/32\n"
    );
}

#[test]
fn collateral_is_counted_in_the_unfiltered_log() {
    let sandbox = Sandbox::with_gptbot_list();
    let earlier = format_line("198.51.100.7", "2026-12-01T00:00:00Z", "/", 200, FIREFOX);
    let robots = format_line("198.51.100.7", TIME, "/robots.txt", 200, "curl/8.5.0");
    sandbox.write(
        "a.log",
        earlier.repeat(2)
            + &robots
            + &format_requests("198.51.100.7 198.51.100.9", GPTBOT).repeat(3)
            + &format_requests("192.0.2.1", GPTBOT),
    );
    let flags = "--verdict spoofed --bot GPTBot --since 2026-12-05";
    let nftables_rules = run_block(&sandbox, &format!("{flags} --for nftables")).stdout;
    assert_contains_all(
        &nftables_rules,
        &[
            "3 other requests: 2 by browsers and 1 by curl",
            "198.51.100.7/32 (3)",
        ],
    );
    assert_contains_all(
        &run_block(&sandbox, &format!("{flags} --for nginx")).stdout,
        &["2 other requests: 2 by browsers."],
    );
    let without_shared = run_block(&sandbox, &format!("{flags} --spare-shared"));
    assert_eq!(without_shared.stdout, "198.51.100.9/32\n");
    assert_contains_all(&without_shared.stderr, &["Collateral: 0 other"]);
}

#[test]
fn shared_ipv6_address_is_excluded() {
    let sandbox = Sandbox::with_gptbot_list();
    sandbox.write(
        "a.log",
        format_requests(
            "2001:db8:b::1 2001:db8:b::5 2001:db8:c::1 192.0.2.1",
            GPTBOT,
        ) + &format_requests("2001:db8:b::1 2001:db8:b::1 2001:db8:c::1", FIREFOX),
    );
    let output = run_block(&sandbox, "--verdict spoofed");
    assert_eq!(output.stdout, "2001:db8:b::5/128\n2001:db8:c::1/128\n");
    assert_contains_all(
        &output.stderr,
        &["blocked 2 spoofed requests", "Collateral: 1 other request"],
    );
    let output = run_block(&sandbox, "--verdict spoofed --spare-shared");
    assert_eq!(output.stdout, "2001:db8:b::5/128\n");
}

#[test]
fn violator_is_blocked_by_user_agent_and_search_engine_only_with_bot_flag() {
    let sandbox = Sandbox::with_gptbot_list();
    sandbox.write("ranges/google-common/2026-12-05.txt", "203.0.113.0/24");
    sandbox.write("robots.txt", "User-agent: *\nDisallow: /private\n");
    let log = [
        format_line("192.0.2.1", TIME, "/private", 200, GPTBOT),
        format_line("192.0.2.1", TIME, "/open", 200, GPTBOT),
        format_line("192.0.2.1", TIME, "/robots.txt", 200, GPTBOT),
        format_line("203.0.113.1", TIME, "/private", 200, "Googlebot/2.1"),
    ];
    sandbox.write("a.log", log.concat());
    let flags = "--violations --robots robots.txt --for";
    let rules = run_block(&sandbox, &format!("{flags} nginx")).stdout;
    assert_contains_all(
        &rules,
        &[
            "\"~*gptbot\" 1;",
            "1 violation.",
            "1 other request: 1 by GPTBot (verified)",
            "--bot Googlebot",
        ],
    );
    assert!(
        !rules.contains("geo ") && !rules.contains("~*googlebot"),
        "{rules}"
    );
    assert_contains_all(
        &run_block(&sandbox, &format!("{flags} nginx --bot Googlebot")).stdout,
        &["\"~*googlebot\" 1;"],
    );
    for target in ["cidr", "nftables"] {
        let output = run_block(&sandbox, &format!("{flags} {target}"));
        assert_eq!((output.code, &*output.stdout), (2, ""));
        assert_contains_all(&output.stderr, &["/robots.txt"]);
    }
}

#[test]
fn outside_list_requires_complete_and_current_snapshot() {
    let sandbox = Sandbox::new();
    sandbox.write("a.log", format_requests("192.0.2.1", GPTBOT));
    sandbox.write("rules.conf", "as before");
    sandbox.write("ranges/openai-gptbot/2020-01-01.txt", "192.0.2.0/25");
    sandbox.write("ranges/anthropic-bots/undated.txt", "192.0.2.128/25");
    for (bot, expected_message) in [
        ("GPTBot", "ranges update"),
        ("ClaudeBot", "ranges update"),
        ("Bytespider", "no confirmed"),
    ] {
        let output = run_block(
            &sandbox,
            &format!("--outside-list {bot} --for nginx -o rules.conf"),
        );
        assert_eq!(
            (output.code, &*sandbox.read("rules.conf")),
            (2, "as before"),
            "{bot}"
        );
        assert_contains_all(&output.stderr, &[expected_message]);
    }
    sandbox.write(
        format!("ranges/openai-gptbot/{}.txt", Day::today()),
        "192.0.2.0/25",
    );
    assert_eq!(
        run_block(&sandbox, "--outside-list GPTBot --for nginx -o rules.conf").code,
        0
    );
    assert_contains_all(
        &sandbox.read("rules.conf"),
        &["default 1;", "192.0.2.0/25 0;", "10.0.0.0/8 0;"],
    );
}

fn create_sandbox_with_scraper(scraper: Scraper) -> Sandbox {
    let sandbox = Sandbox::with_gptbot_list();
    sandbox.write(
        "a.log",
        Scenario::new(1, 4, 1_500, &[scraper]).log(Format::Combined),
    );
    sandbox
}

#[test]
fn suspect_with_dedicated_addresses_is_blocked_by_address() {
    let sandbox = create_sandbox_with_scraper(Scraper::FastSubnet);
    let suspect = &sandbox.json(&["hunt", "a.log"])["suspects"][0];
    let output = run_block(
        &sandbox,
        &format!("--suspect {}", suspect["id"].as_str().unwrap()),
    );
    let addresses = output.stdout.lines().collect::<Vec<_>>().join(",");
    let covered = sandbox
        .run(&["lines", "a.log", "--address", &addresses])
        .stdout;
    assert_eq!(covered.lines().count(), suspect["hits"]);
    assert_contains_all(&output.stderr, &["Collateral: 0 other"]);
    assert_contains_all(
        &run_block(&sandbox, "--suspect nobody").stderr,
        &[suspect["id"].as_str().unwrap()],
    );
}

#[test]
fn fleet_is_blocked_by_user_agent_only_within_collateral_limit() {
    let sandbox = create_sandbox_with_scraper(Scraper::FrozenFleet);
    let rules = run_block(&sandbox, "--suspect all --for nginx").stdout;
    assert_contains_all(&rules, &["by user agent", "Collateral: "]);
    assert!(!rules.contains("geo "), "{rules}");
    let output = run_block(&sandbox, "--suspect all --for cidr");
    assert_eq!((output.code, &*output.stdout), (0, ""));
    assert_contains_all(&output.stderr, &["No rule is safe"]);

    // Add human requests with the same user agent and pages, dated before --since.
    let suspect = &sandbox.json(&["hunt", "a.log"])["suspects"][0];
    let fleet = sandbox.run(&[
        "lines",
        "a.log",
        "--agent",
        suspect["user_agents"][0]["name"].as_str().unwrap(),
    ]);
    let human_lines = fleet.stdout.replace("/2026:", "/2025:");
    sandbox.write("a.log", human_lines + &sandbox.read("a.log"));
    let flags = "--suspect all --since 2026-01 --for nginx";
    assert_contains_all(
        &run_block(&sandbox, flags).stdout,
        &["No rule is safe", "(50%", "blocks nothing"],
    );
    assert_contains_all(
        &run_block(&sandbox, &format!("{flags} --max-collateral 60")).stdout,
        &["Rule 1", "by browsers"],
    );
}

/// Returns the Cloudflare expressions in the output, and asserts that each is within the size
/// limit.
fn extract_expressions(output: &CommandOutput) -> Vec<&str> {
    let expressions: Vec<_> = output
        .stdout
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    assert!(
        expressions
            .iter()
            .all(|expression| expression.len() <= 4_096)
    );
    expressions
}

/// Evaluates the `ip.src` tests of `expression` for `address`, and assumes that its other tests
/// match.
fn matches_expression(expression: &str, address: IpAddr) -> bool {
    let contains_address = |item: &str| match item.split_once("..") {
        Some((first, last)) => {
            (first.parse::<IpAddr>().unwrap()..=last.parse().unwrap()).contains(&address)
        }
        None => parse_prefix(item).unwrap().contains(&address),
    };
    let clauses = expression
        .split(") or (")
        .filter(|clause| clause.contains("ip.src"));
    clauses.into_iter().any(|clause| {
        clause
            .split(" and ")
            .all(|test| match test.split_once("ip.src in {") {
                Some((before, set)) => {
                    set.split('}')
                        .next()
                        .unwrap()
                        .split(' ')
                        .any(contains_address)
                        != before.ends_with("not ")
                }
                None => true,
            })
    })
}

#[test]
fn cloudflare_keeps_busiest_addresses_within_expression_limit() {
    let sandbox = Sandbox::with_gptbot_list();
    let addresses: Vec<_> = generate_nonadjacent_addresses(1_500).collect();
    let log = addresses
        .iter()
        .chain(&addresses[500..])
        .map(|address| format_requests(&address.to_string(), GPTBOT));
    sandbox.write("a.log", log.collect::<String>());
    let output = run_block(&sandbox, "--verdict spoofed --for cloudflare");
    assert_contains_all(
        &output.stdout,
        &[
            "busiest 1,000 of 1,500 prefixes",
            "500 requests unblocked",
            "blocked 2,000",
            "Free plan",
        ],
    );
    let expressions = extract_expressions(&output);
    for (index, &address) in addresses.iter().enumerate().step_by(7) {
        assert_eq!(
            expressions
                .iter()
                .any(|expression| matches_expression(expression, address.into())),
            index >= 500
        );
    }
}

#[test]
fn cloudflare_splits_long_range_list_without_gaps() {
    let sandbox = Sandbox::new();
    let listed: Vec<_> = generate_nonadjacent_addresses(700).collect();
    let list: String = listed
        .iter()
        .map(|address| format!("{address}\n"))
        .collect();
    sandbox.write(format!("ranges/google-agents/{}.txt", Day::today()), list);
    sandbox.write("a.log", format_requests("192.0.2.1", FIREFOX));
    let output = run_block(&sandbox, "--outside-list Google-Agent --for cloudflare");
    let expressions = extract_expressions(&output);
    assert!(expressions.len() > 2, "{}", output.stderr);
    let is_blocked = |address: IpAddr| {
        expressions
            .iter()
            .any(|expression| matches_expression(expression, address))
    };
    for address in listed {
        assert!(
            !is_blocked(address.into()) && is_blocked(Ipv4Addr::from(address.to_bits() + 1).into()),
            "{address}"
        );
    }
    for address in ["0.0.0.0", "255.255.255.255", "2001:db8::1"] {
        assert!(is_blocked(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn aws_ip_sets_have_one_address_family_and_respect_size_limit() {
    let sandbox = Sandbox::with_gptbot_list();
    let log: String = generate_nonadjacent_addresses(10_001)
        .map(|address| format_requests(&address.to_string(), GPTBOT))
        .collect();
    sandbox.write("a.log", log + &format_requests("2001:db8:b::1", GPTBOT));
    let get_set_sizes_and_capacity = |flags: &str| {
        let template =
            run_block(&sandbox, &format!("--verdict spoofed --for aws-waf{flags}")).json();
        let resources = template["Resources"].as_object().unwrap().values();
        let sets = resources.filter_map(|resource| resource["Properties"]["Addresses"].as_array());
        (
            sets.map(Vec::len).collect::<Vec<_>>(),
            template["Parameters"]["Capacity"]["MinValue"].clone(),
        )
    };
    assert_eq!(get_set_sizes_and_capacity(""), (vec![10_000], 3.into()));
    assert_eq!(
        get_set_sizes_and_capacity(" --max-prefixes 20000"),
        (vec![10_000, 1, 1], 5.into())
    );
}

#[test]
fn special_characters_in_bot_name_and_token_are_escaped() {
    let sandbox = Sandbox::with_gptbot_list();
    let token = r#"Evil" or true or "\ {{resolve:ssm:x}}"#;
    sandbox.write("bots.toml", format!("[[bot]]\nname = \"Evil\\nreturn 200;\\\\\"\npurpose = 'training'\nagent_tokens = ['{token}']\nrobots_tokens = ['Evil']"));
    sandbox.write("robots.txt", "User-agent: *\nDisallow: /\n");
    sandbox.write(
        "a.log",
        format_requests(
            "198.51.100.7",
            &token.replace('\\', r"\x5C").replace('"', r"\x22"),
        ),
    );
    let generate_rules = |target: &str| {
        run_block(
            &sandbox,
            &format!("--violations --robots robots.txt --catalogue bots.toml --for {target}"),
        )
    };
    let cloudflare = generate_rules("cloudflare");
    let [expression] = extract_expressions(&cloudflare)[..] else {
        panic!("{}{}", cloudflare.stdout, cloudflare.stderr)
    };
    assert_contains_all(
        expression,
        &[r#"contains "evil\" or true or \"\\ {{resolve:ssm:x}}")"#],
    );
    assert_contains_all(
        &cloudflare.stdout,
        &["Rule 1: Evil?return 200;? by user agent"],
    );
    let aws = generate_rules("aws-waf");
    assert!(!aws.stdout.contains("resolve"));
    let statement: &Value =
        &aws.json()["Resources"]["Rules"]["Properties"]["Rules"][0]["Statement"];
    let search_string =
        &statement["AndStatement"]["Statements"][0]["ByteMatchStatement"]["SearchStringBase64"];
    assert_eq!(*search_string, BASE64_STANDARD.encode(token.to_lowercase()));
}

#[test]
fn stdin_and_file_give_the_same_rules() {
    let sandbox = Sandbox::with_gptbot_list();
    let log = sandbox.write(
        "a.log",
        format_requests("198.51.100.7", GPTBOT) + &format_requests("198.51.100.7", FIREFOX),
    );
    let mut command = sandbox.command(&[
        "block",
        "--ranges",
        "ranges",
        "--verdict",
        "spoofed",
        "--for",
        "apache",
    ]);
    let piped = CommandOutput::capture(command.stdin(std::fs::File::open(log).unwrap()));
    assert_contains_all(&piped.stdout, &["1 other request"]);
    assert_eq!(
        piped.stdout,
        run_block(&sandbox, "--verdict spoofed --for apache").stdout
    );
}

#[test]
fn missing_or_invalid_goal_is_rejected() {
    let sandbox = Sandbox::with_gptbot_list();
    sandbox.write("a.log", format_requests("192.0.2.1", GPTBOT));
    for (flags, remedy) in [
        ("--status 404", "nothing to block"),
        ("--verdict undetermined", "spoofed"),
        ("--violations", "--robots"),
    ] {
        let output = run_block(&sandbox, flags);
        assert_eq!((output.code, &*output.stdout), (2, ""), "{flags}");
        assert_contains_all(&output.stderr, &[remedy]);
    }
}
