//! A Google Cloud `LogEntry` of a global load balancer. Zero, false and empty values are omitted.

use super::exchange::{Exchange, format_hex};
use super::json_writer::JsonWriter;

pub(super) fn write_record(json: &mut JsonWriter, exchange: &Exchange) {
    let rng = &mut exchange.create_request_rng();
    json.write_record(|json| {
        json.write_object("httpRequest", |json| write_http_request(json, exchange));
        json.write_string("insertId", format_hex(exchange.id.into(), 14));
        json.write_object("jsonPayload", |json| write_payload(json, exchange));
        json.write_string("logName", "projects/example/logs/requests");
        json.write_string(
            "receiveTimestamp",
            exchange.format_time(rng.u32(600_000_000..2_000_000_000), 9),
        );
        json.write_object("resource", |json| {
            json.write_object("labels", |json| {
                json.write_string("backend_service_name", "site-backend");
                json.write_string("forwarding_rule_name", "site-https");
                json.write_string("project_id", "example");
                json.write_string("target_proxy_name", "site-https-proxy");
                json.write_string("url_map_name", "site");
                json.write_string("zone", "global");
            });
            json.write_string("type", "http_load_balancer");
        });
        json.write_string(
            "severity",
            if exchange.status >= 400 {
                "WARNING"
            } else {
                "INFO"
            },
        );
        json.write_string("spanId", format_hex(rng.u128(..), 16));
        json.write_string("timestamp", exchange.format_time(rng.u32(..1_000_000), 6));
        let trace_id = format_hex(rng.u128(..), 32);
        json.write_string("trace", format_args!("projects/example/traces/{trace_id}"));
    });
}

fn write_http_request(json: &mut JsonWriter, exchange: &Exchange) {
    if exchange.cache_hit {
        json.write_literal("cacheHit", true);
    }
    if !exchange.is_blocked() {
        json.write_literal("cacheLookup", true);
    }
    json.write_string(
        "latency",
        format_args!("{}s", exchange.format_duration_seconds()),
    );
    json.write_optional_string("referer", &exchange.referrer);
    json.write_string("remoteIp", exchange.address);
    json.write_string("requestMethod", exchange.method);
    json.write_string("requestSize", exchange.request_bytes());
    json.write_string(
        "requestUrl",
        format_args!("https://{}{}", exchange.host, exchange.target),
    );
    if exchange.bytes > 0 {
        json.write_string("responseSize", exchange.bytes);
    }
    if exchange.reaches_origin() {
        json.write_string("serverIp", "10.20.0.4");
    }
    json.write_literal("status", exchange.status);
    json.write_optional_string("userAgent", &exchange.user_agent);
}

fn write_payload(json: &mut JsonWriter, exchange: &Exchange) {
    const CACHE_DECISIONS: [&str; 4] = [
        "RESPONSE_HAS_ETAG",
        "RESPONSE_HAS_LAST_MODIFIED",
        "RESPONSE_HAS_CONTENT_TYPE",
        "CACHE_MODE_USE_ORIGIN_HEADERS",
    ];
    let (action, outcome, priority, details) = match (exchange.is_blocked(), exchange.cache_hit) {
        (true, _) => ("DENY", "DENY", 1000, "denied_by_security_policy"),
        (false, true) => ("ALLOW", "ACCEPT", i32::MAX, "response_from_cache"),
        (false, false) => ("ALLOW", "ACCEPT", i32::MAX, "response_sent_by_backend"),
    };
    json.write_string(
        "@type",
        "type.googleapis.com/google.cloud.loadbalancing.type.LoadBalancerLogEntry",
    );
    json.write_string("backendTargetProjectNumber", "projects/123456789012");
    if !exchange.is_blocked() {
        let first_index = if exchange.is_html() { 2 } else { 0 };
        json.write_string_array("cacheDecision", &CACHE_DECISIONS[first_index..]);
    }
    // A backend's security policy does not see the requests that the cache answers.
    if exchange.cache_hit {
        json.write_string("cacheId", exchange.location.airport);
    } else {
        json.write_object("enforcedSecurityPolicy", |json| {
            json.write_string("configuredAction", action);
            json.write_string("name", "site-policy");
            json.write_string("outcome", outcome);
            json.write_literal("priority", priority);
        });
    }
    json.write_string("remoteIp", exchange.address);
    if !exchange.cache_hit {
        json.write_object("securityPolicyRequestData", |json| {
            json.write_object("remoteIpInfo", |json| {
                json.write_literal("asn", exchange.asn());
                json.write_string("regionCode", exchange.location.country_code);
            });
            json.write_string("tlsJa4Fingerprint", exchange.ja4());
        });
    }
    json.write_string("statusDetails", details);
}
