//! A Vercel log drain. A request that invokes a function has up to three entries, which all repeat
//! its `requestId` and `proxy`.

use super::exchange::{Exchange, format_hex};
use super::json_writer::JsonWriter;

pub(super) fn write_records(json: &mut JsonWriter, exchange: &Exchange) {
    let rng = &mut exchange.create_request_rng();
    let invokes_function = exchange.reaches_origin() && exchange.is_html();
    let entry_count = if invokes_function { rng.u32(1..=3) } else { 1 };
    let region = format!("{}1", exchange.location.airport.to_ascii_lowercase());
    let vercel_id = format!(
        "{}-{}",
        exchange.time_ms,
        format_hex(exchange.id.into(), 16)
    );
    let end_ms = exchange.time_ms + i64::from(exchange.duration_ms);
    for entry_index in 0..entry_count {
        json.write_record(|json| {
            json.write_string(
                "id",
                format_args!("{end_ms}{:015}", rng.u64(..10u64.pow(15))),
            );
            if invokes_function {
                json.write_string("message", format_message(exchange, entry_index));
                json.write_string("type", "stdout");
            }
            json.write_literal("timestamp", end_ms);
            json.write_string("requestId", format_args!("{region}::{vercel_id}"));
            if invokes_function && entry_index == 0 {
                json.write_literal("statusCode", exchange.status);
            }
            json.write_object("proxy", |json| {
                json.write_literal("timestamp", exchange.time_ms);
                json.write_string("region", &region);
                if !invokes_function {
                    json.write_string("pathType", "STATIC");
                    json.write_string("vercelId", &vercel_id);
                }
                write_proxy_fields(json, exchange);
            });
            json.write_string("projectId", "prj_4hG7kLm2Np9QrS5tUv8WxY1zAb3C");
            json.write_string("projectName", "site");
            json.write_string("deploymentId", "dpl_6dE9fGh2Jk5LmN8pQr1StU4vWx7Y");
            json.write_string("source", if invokes_function { "lambda" } else { "static" });
            json.write_string("host", "site-example.vercel.app");
            let path = exchange.path_and_query().0;
            json.write_string(
                "path",
                if invokes_function {
                    "/[...slug]"
                } else {
                    &path[1..]
                },
            );
            json.write_string("environment", "production");
            json.write_string("branch", "main");
            json.write_string("ja4Digest", exchange.ja4());
        });
    }
}

fn write_proxy_fields(json: &mut JsonWriter, exchange: &Exchange) {
    json.write_string("method", exchange.method);
    json.write_string("host", &exchange.host);
    json.write_string("path", &exchange.target);
    json.write_literal("statusCode", exchange.status);
    json.write_string("scheme", "https");
    let user_agent = Some(&exchange.user_agent).filter(|text| !text.is_empty());
    json.write_string_array("userAgent", user_agent);
    json.write_optional_string("referer", &exchange.referrer);
    json.write_string("clientIp", exchange.address);
    json.write_literal("responseByteSize", exchange.bytes);
    json.write_string(
        "vercelCache",
        if exchange.cache_hit { "HIT" } else { "MISS" },
    );
    if exchange.is_blocked() {
        json.write_string("wafAction", "deny");
    }
}

/// The runtime's summary, then the application's output: JSON with keys that `proxy` also has.
fn format_message(exchange: &Exchange, entry_index: u32) -> String {
    let (id, duration_ms) = (format_hex(exchange.id.into(), 16), exchange.duration_ms);
    match entry_index {
        0 => format!("REPORT RequestId: {id} Duration: {duration_ms} ms Memory Size: 1024 MB"),
        _ => format!(
            r#"{{"level":"info","path":"/api/content","statusCode":200,"ms":{duration_ms}}}"#
        ),
    }
}
