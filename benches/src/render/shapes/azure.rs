//! Azure Front Door's access log. Every number is a string. The envelope is written with spaces
//! between tokens, so that one shape exercises a reader's handling of whitespace.

use super::exchange::{Exchange, format_hex};
use super::json_writer::JsonWriter;

pub(super) fn write_record(json: &mut JsonWriter, exchange: &Exchange) {
    json.is_spaced = true;
    json.write_record(|json| {
        json.write_string("time", exchange.format_time(0, 7));
        json.write_string("resourceId", "/SUBSCRIPTIONS/00000000-0000-0000-0000-000000000000/RESOURCEGROUPS/WEB/PROVIDERS/MICROSOFT.CDN/PROFILES/SITE");
        json.write_string("category", "FrontDoorAccessLog");
        json.write_string("operationName", "Microsoft.Cdn/Profiles/AccessLog/Write");
        json.write_object("properties", |json| {
            json.is_spaced = false;
            write_properties(json, exchange);
        });
    });
}

fn write_properties(json: &mut JsonWriter, exchange: &Exchange) {
    let rng = &mut exchange.create_request_rng();
    let (host, target) = (&exchange.host, &exchange.target);
    let reference = [exchange.id.into(), rng.u128(..)].map(|value| format_hex(value, 32));
    json.write_string(
        "trackingReference",
        format_args!("{}-{}", reference[1], reference[0]),
    );
    json.write_string("httpMethod", exchange.method);
    json.write_string(
        "httpVersion",
        format_args!("{}.0.0", exchange.protocol.trim_start_matches("HTTP/")),
    );
    json.write_string("requestUri", format_args!("https://{host}:443{target}"));
    json.write_string("sni", host);
    json.write_string("requestBytes", exchange.request_bytes());
    json.write_string("responseBytes", exchange.bytes);
    json.write_string("userAgent", &exchange.user_agent);
    json.write_string("clientIp", exchange.address);
    json.write_string("clientPort", exchange.client_port());
    json.write_string("socketIp", exchange.address);
    json.write_string("timeToFirstByte", exchange.format_duration_seconds());
    json.write_string("timeTaken", exchange.format_duration_seconds());
    json.write_string("requestProtocol", "HTTPS");
    json.write_string("securityProtocol", "TLS 1.3");
    let rule_names = ["SecurityHeaders", "CacheStaticFiles"];
    json.write_string_array(
        "rulesEngineMatchNames",
        rule_names.iter().take(rng.u32(..=2) as usize),
    );
    json.write_string("httpStatusCode", exchange.status);
    json.write_string("httpStatusDetails", exchange.status);
    json.write_string("pop", exchange.location.airport);
    json.write_string(
        "cacheStatus",
        if exchange.cache_hit { "HIT" } else { "MISS" },
    );
    json.write_string("errorInfo", "NoError");
    json.write_string("ErrorInfo", "NoError");
    json.write_string("result", "N/A");
    json.write_string("endpoint", "site-a1b2c3d4e5f6g7h8.z01.azurefd.net");
    json.write_string("routingRuleName", "default-route");
    json.write_string("hostName", host);
    if exchange.reaches_origin() {
        json.write_string(
            "originUrl",
            format_args!("https://origin.example.com:443{target}"),
        );
        json.write_string("originIp", "198.51.100.10:443");
        json.write_string("originName", "origin.example.com:443");
    } else {
        for key in ["originUrl", "originIp", "originName"] {
            json.write_string(key, "N/A");
        }
    }
    json.write_string("referer", &exchange.referrer);
    json.write_string("clientCountry", exchange.location.country_name);
    json.write_string("domain", format_args!("{host}:443"));
    json.write_string("securityCipher", "TLS_AES_256_GCM_SHA384");
    json.write_string("securityCurves", "secp384r1");
}
