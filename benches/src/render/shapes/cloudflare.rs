//! Cloudflare Logpush's `http_requests` dataset, with its keys in alphabetical order.

use fastrand::Rng;

use super::exchange::{Exchange, format_hex};
use super::json_writer::JsonWriter;
use crate::random::{choose, sample_chance};

/// The zone's custom log fields. Logpush omits the headers that a request lacks.
const LOGGED_HEADERS: [&str; 5] = [
    "Accept-Language",
    "Cache-Control",
    "From",
    "Priority",
    "Sec-Ch-Ua",
];

pub(super) fn write_record(json: &mut JsonWriter, exchange: &Exchange) {
    let rng = &mut exchange.create_request_rng();
    json.write_record(|json| {
        write_bot_fields(json, exchange, rng);
        let cache_status = match (exchange.cache_hit, exchange.is_html()) {
            (true, _) => "hit",
            (false, true) => "dynamic",
            (false, false) => "miss",
        };
        json.write_string("CacheCacheStatus", cache_status);
        json.write_literal("CacheResponseBytes", exchange.bytes);
        json.write_literal("CacheTieredFill", sample_chance(rng, 10));
        write_client_fields(json, exchange);
        write_edge_fields(json, exchange, rng);
        json.write_string("JA3Hash", exchange.ja3());
        json.write_string("JA4", exchange.ja4());
        let (origin_ip, origin_duration_ms, origin_status) = if exchange.reaches_origin() {
            ("198.51.100.10", exchange.duration_ms, exchange.status)
        } else {
            ("", 0, 0)
        };
        json.write_string("OriginIP", origin_ip);
        json.write_literal("OriginResponseDurationMs", origin_duration_ms);
        json.write_literal("OriginResponseStatus", origin_status);
        json.write_string("ParentRayID", "00");
        json.write_string("RayID", format_hex(exchange.id.into(), 16));
        json.write_object("RequestHeaders", |json| {
            for (name, value) in exchange.list_request_headers() {
                if LOGGED_HEADERS.contains(&name) {
                    json.write_string(&name.to_ascii_lowercase(), value);
                }
            }
        });
        write_security_fields(json, exchange, rng);
        let category = if exchange.is_verified_bot() {
            "AI Crawler"
        } else {
            ""
        };
        json.write_string("VerifiedBotCategory", category);
        json.write_literal("WAFAttackScore", rng.u32(60..100));
        json.write_literal("WorkerSubrequest", false);
        json.write_string("ZoneName", "example.com");
    });
}

fn write_bot_fields(json: &mut JsonWriter, exchange: &Exchange, rng: &mut Rng) {
    let (score, source, tags): (_, _, &[_]) = if exchange.is_verified_bot() {
        (1, "Verified Bot", &["verified", "crawler"])
    } else if exchange.is_browser() {
        (rng.u32(30..100), "Machine Learning", &[])
    } else {
        (1, "Heuristics", &["automated"])
    };
    let detection_count = rng.u32(..=if exchange.is_browser() { 1 } else { 2 });
    let detection_ids: Vec<_> = (0..detection_count)
        .map(|_| rng.u32(33_554_432..33_554_900).to_string())
        .collect();
    json.write_literal(
        "BotDetectionIDs",
        format_args!("[{}]", detection_ids.join(",")),
    );
    json.write_literal("BotScore", score);
    json.write_string("BotScoreSrc", source);
    json.write_string_array("BotTags", tags);
}

fn write_client_fields(json: &mut JsonWriter, exchange: &Exchange) {
    let is_mobile = exchange.user_agent.contains("Mobile");
    json.write_literal("ClientASN", exchange.asn());
    json.write_string(
        "ClientCountry",
        exchange.location.country_code.to_ascii_lowercase(),
    );
    json.write_string(
        "ClientDeviceType",
        if is_mobile { "mobile" } else { "desktop" },
    );
    json.write_string("ClientIP", exchange.address);
    json.write_string("ClientIPClass", "noRecord");
    json.write_literal("ClientRequestBytes", exchange.request_bytes());
    json.write_string("ClientRequestHost", &exchange.host);
    json.write_string("ClientRequestMethod", exchange.method);
    json.write_string("ClientRequestPath", exchange.path_and_query().0);
    json.write_string(
        "ClientRequestProtocol",
        exchange.protocol.trim_end_matches(".0"),
    );
    json.write_string("ClientRequestReferer", &exchange.referrer);
    json.write_string("ClientRequestScheme", "https");
    json.write_string("ClientRequestSource", "eyeball");
    json.write_string("ClientRequestURI", &exchange.target);
    json.write_string("ClientRequestUserAgent", &exchange.user_agent);
    json.write_string("ClientSSLCipher", "AEAD-AES128-GCM-SHA256");
    json.write_string("ClientSSLProtocol", "TLSv1.3");
    json.write_literal("ClientSrcPort", exchange.client_port());
}

fn write_edge_fields(json: &mut JsonWriter, exchange: &Exchange, rng: &mut Rng) {
    let start_ns = exchange.time_ms * 1_000_000;
    let end_ns = start_ns + i64::from(exchange.duration_ms) * 1_000_000;
    json.write_string("EdgeColoCode", exchange.location.airport);
    json.write_literal("EdgeEndTimestamp", end_ns);
    json.write_string(
        "EdgePathingOp",
        if exchange.is_blocked() { "ban" } else { "wl" },
    );
    json.write_literal(
        "EdgeResponseBodyBytes",
        exchange.bytes.saturating_sub(rng.u64(300..700)),
    );
    json.write_literal("EdgeResponseBytes", exchange.bytes);
    json.write_string("EdgeResponseContentType", exchange.content_type());
    json.write_literal("EdgeResponseStatus", exchange.status);
    json.write_literal("EdgeStartTimestamp", start_ns);
    json.write_literal("EdgeTimeToFirstByteMs", exchange.duration_ms);
}

/// The three arrays have one element for each matching rule; a terminating rule is the last.
fn write_security_fields(json: &mut JsonWriter, exchange: &Exchange, rng: &mut Rng) {
    const LOG_RULE: (&str, &str) = ("log", "5d1f0c8a7b3e4f62a9c04e7d18b6f3a2");
    const SKIP_RULE: (&str, &str) = ("skip", "c47e9b20d6a14853b1f7e3095a8c2d64");
    const BLOCK_RULE: (&str, &str) = ("block", "83a6f1d94c2b47e0956d0b3e7f1a5c98");
    let rules: &[_] = if exchange.is_blocked() {
        choose(rng, &[&[BLOCK_RULE][..], &[LOG_RULE, BLOCK_RULE]])
    } else {
        choose(
            rng,
            &[&[][..], &[], &[], &[LOG_RULE], &[LOG_RULE, SKIP_RULE]],
        )
    };
    let (action, rule_id) = if exchange.is_blocked() {
        BLOCK_RULE
    } else {
        ("", "")
    };
    json.write_string("SecurityAction", action);
    json.write_string_array("SecurityActions", rules.iter().map(|rule| rule.0));
    json.write_string("SecurityRuleID", rule_id);
    json.write_string_array("SecurityRuleIDs", rules.iter().map(|rule| rule.1));
    json.write_string_array("SecuritySources", rules.iter().map(|_| "firewallCustom"));
}
