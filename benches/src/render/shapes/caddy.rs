//! Caddy's access log. Caddy iterates over a Go map of headers, so their order is random.

use fastrand::Rng;

use super::exchange::Exchange;
use super::json_writer::JsonWriter;

pub(super) fn write_record(json: &mut JsonWriter, exchange: &Exchange) {
    let rng = &mut exchange.create_request_rng();
    json.write_record(|json| {
        // The shortest decimal that identifies the float, as Go prints it.
        let seconds = exchange.time_ms as f64 / 1e3 + f64::from(rng.u32(1_000..900_000)) / 1e9;
        json.write_string(
            "level",
            if exchange.status >= 500 {
                "error"
            } else {
                "info"
            },
        );
        json.write_literal("ts", seconds);
        json.write_string("logger", "http.log.access.log0");
        json.write_string("msg", "handled request");
        json.write_object("request", |json| write_request(json, exchange, rng));
        json.write_literal("bytes_read", 0);
        json.write_string("user_id", "");
        let (duration, nanoseconds) = (exchange.format_duration_seconds(), rng.u32(..400_000));
        json.write_literal("duration", format_args!("{duration}{nanoseconds:06}"));
        json.write_literal("size", exchange.bytes);
        json.write_literal("status", exchange.status);
        let (etag, content_length) = (exchange.etag(), exchange.bytes.to_string());
        let mut headers = vec![
            ("Server", "Caddy"),
            ("Content-Type", exchange.content_type()),
        ];
        if let Some(etag) = &etag {
            headers.extend([("Etag", etag.as_str()), ("Content-Length", &content_length)]);
        }
        write_headers(json, "resp_headers", headers, rng);
    });
}

fn write_request(json: &mut JsonWriter, exchange: &Exchange, rng: &mut Rng) {
    json.write_string("remote_ip", exchange.address);
    json.write_string("remote_port", exchange.client_port());
    json.write_string("client_ip", exchange.address);
    json.write_string("proto", exchange.protocol);
    json.write_string("method", exchange.method);
    json.write_string("host", &exchange.host);
    json.write_string("uri", &exchange.target);
    write_headers(json, "headers", exchange.list_request_headers(), rng);
    json.write_object("tls", |json| {
        let is_http2 = exchange.protocol == "HTTP/2.0";
        json.write_literal("resumed", rng.bool());
        json.write_literal("version", 772);
        json.write_literal("cipher_suite", 4865);
        json.write_string("proto", if is_http2 { "h2" } else { "http/1.1" });
        json.write_string("server_name", &exchange.host);
    });
}

fn write_headers(json: &mut JsonWriter, key: &str, mut headers: Vec<(&str, &str)>, rng: &mut Rng) {
    rng.shuffle(&mut headers);
    json.write_object(key, |json| {
        for (name, value) in headers {
            json.write_string_array(name, [value]);
        }
    });
}
