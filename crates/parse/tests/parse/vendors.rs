//! Vendor-specific behaviour that `generated_logs` does not cover.

use crawltally_model::CacheStatus;
use crawltally_parse::DetectorOptions;
use jiff::tz::TimeZone;

use crate::support::{TIMESTAMP, detect_format, join_lines, parse_log, parse_with_options};

fn create_cloudflare_record(extra: &str) -> String {
    format!(
        r#"{{"ClientIP":"192.0.2.1","ClientRequestURI":"/a","EdgeResponseStatus":200,"EdgeStartTimestamp":1796464801,{extra}}}"#
    )
}

#[test]
fn layouts_without_a_generator_are_detected_and_parsed() {
    let combined = r#"[05/Dec/2026:10:00:01 +0000] "GET /a HTTP/1.1" 200 7 "-" "Bot/1.0""#;
    let haproxy = "192.0.2.1:4000 [05/Dec/2026:10:00:01.000] web app/s1 0/0/0/0/+0 200 +7 - - ---- 1/1/0/0/0 0/0 {Bot/1.0}";
    for (name, line) in [
        ("ingress-nginx", format!("192.0.2.1 - [192.0.2.1] - - {combined} 80 0.1 [web-80] 10.0.0.1:80, 10.0.0.2:80 0, 7")),
        ("haproxy", format!(r#"{haproxy} "GET https://example.com/a HTTP/2.0" 0/0/0/0/0 example.com/TLSv1.3/TLS_AES"#)),
        ("haproxy", format!(r#"{haproxy} {{text/html}} "GET /a"#)),
        ("istio", r#"[2026-12-05T10:00:01.000Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 7 1 1 "-" "Bot/1.0" "id" "example.com" "10.0.0.2:80" outbound|80||web 10.0.0.1:5 10.0.0.1:80 192.0.2.1:4000 - default"#.into()),
        ("s3", r#"0a1b site [05/Dec/2026:10:00:01 +0000] 192.0.2.1 - ID REST.GET.OBJECT a "GET /a HTTP/1.1" 200 - 7 900 1 1 - "Bot/1.0" -"#.into()),
        ("w3c", "2026-12-05 10:00:01 10.0.0.4 GET /a - 443 - 192.0.2.1 Bot/1.0 - 200 0 0 15".into()),
        ("cloudfront", "2026-12-05 10:00:01 FRA56 7 192.0.2.1 GET d1.cloudfront.net /a 200 - Bot/1.0 - - Hit id example.com https 90 0.1 - TLSv1.3".replace(' ', "\t")),
        ("cloudfront-realtime", "1796464801.5 192.0.2.1 0.1 200 7 GET https example.com /a 90 FRA56 id d1.cloudfront.net 0.1 HTTP/2.0 IPv4 Bot/1.0 - - - Hit - TLSv1.3".replace(' ', "\t")),
    ] {
        assert_eq!(detect_format(DetectorOptions::default(), &line).name(), name);
        let log = parse_log(join_lines(&[&line]));
        let bytes = if name == "w3c" { 0 } else { 7 };
        assert_eq!((log.single_request().summary(), log.single_request().time), (format!("192.0.2.1 /a 200 {bytes} Bot/1.0"), TIMESTAMP), "{line}");
    }
}

#[test]
fn haproxy_logs_local_time_and_bare_ipv6() {
    let line = r#"2001:db8::7:4000 [05/Dec/2026:11:00:01.999] web web/<NOSRV> -1/-1/-1/-1/0 -1 0 - - PR-- 1/1/0/0/0 0/0 "<BADREQ>""#;
    let options = DetectorOptions {
        timezone: TimeZone::get("Europe/Berlin").ok(),
        ..DetectorOptions::default()
    };
    let log = parse_with_options(
        options,
        join_lines(&[
            line,
            "192.0.2.1:4000 [05/Dec/2026:11:00:01.999] web/1: SSL handshake failure",
        ]),
    );
    assert_eq!(
        (
            log.single_request().summary().as_str(),
            log.single_request().time,
            log.skipped
        ),
        ("2001:db8::7  0 0 ", TIMESTAMP, 1)
    );
}

#[test]
fn duplicate_records_count_once() {
    let fastly = |edge| {
        format!(
            r#"{{"timestamp":1796464801,"url":"/a","response_status":200,"fastly_is_edge":{edge}}}"#
        )
    };
    let akamai = |midgress| {
        format!(
            r#"{{"reqTimeSec":"1796464801","reqPath":"a","statusCode":"200","isMidgress":"{midgress}"}}"#
        )
    };
    let azure = |first| {
        format!(
            r#"{{"time":1796464801,"properties":{{"requestUri":"/a","httpStatusCode":"200","isReceivedFromClient":{first}}}}}"#
        )
    };
    let vercel = |id, status| {
        format!(
            r#"{{"requestId":"{id}","proxy":{{"timestamp":1796464801000,"path":"/a","statusCode":{status}}}}}"#
        )
    };
    for (first, duplicate) in [
        (
            create_cloudflare_record(r#""ClientRequestSource":"eyeball""#),
            create_cloudflare_record(r#""ClientRequestSource":"edgeWorkerFetch""#),
        ),
        (
            create_cloudflare_record(r#""WorkerSubrequest":false"#),
            create_cloudflare_record(r#""WorkerSubrequest":true"#),
        ),
        (
            create_cloudflare_record(r#""ParentRayID":"00""#),
            create_cloudflare_record(r#""ParentRayID":"8a1b""#),
        ),
        (fastly(true), fastly(false)),
        (akamai(0), akamai(1)),
        (azure(true), azure(false)),
        (vercel("a", 200), vercel("a", 200)),
        (vercel("a", 200), vercel("b", -1)),
    ] {
        for text in [
            join_lines(&[&first, &duplicate]),
            format!("[{first},{duplicate}]"),
        ] {
            let log = parse_log(&text);
            assert_eq!(
                (&log.single_request().raw, log.skipped, log.duplicates),
                (&first, 1, 1),
                "{text}"
            );
        }
    }
    let log = parse_log(join_lines(&[
        r#"{"requestId":"a","message":"built"}"#,
        &vercel("a", 200),
    ]));
    assert_eq!((log.single_request().line, log.duplicates), (1, 0));

    // A Parquet row has dotted names, and nulls instead of an absent object.
    let row = r#"{"requestId":"a","proxy.timestamp":1796464801000,"proxy.path":"/a","proxy.statusCode":200}"#;
    let message = r#"{"requestId":"a","proxy.timestamp":null,"proxy.path":null}"#;
    let log = parse_log(join_lines(&[
        &row.replace(r#""a""#, r#""b""#),
        message,
        row,
        row,
    ]));
    assert_eq!((log.requests.len(), log.duplicates), (2, 1));
}

#[test]
fn merged_subrequests_do_not_overwrite_their_parent() {
    let record = create_cloudflare_record(
        r#""Subrequests":[{"ClientIP":"203.0.113.9","EdgeResponseStatus":500}]"#,
    );
    assert_eq!(parse_log(record).summaries(), ["192.0.2.1 /a 200 0 "]);
}

#[test]
fn non_request_record_kinds_are_skipped() {
    let s3 = |operation, request| {
        format!(
            "0a1b site [05/Dec/2026:10:00:01 +0000] 192.0.2.1 - ID {operation} a {request} 200 - 7 9 1 1 - - -"
        )
    };
    let caddy = |logger| {
        format!(
            r#"{{"ts":1796464801,"logger":"{logger}","request":{{"remote_ip":"192.0.2.1","uri":"/a"}},"status":502}}"#
        )
    };
    let azure = |category| {
        format!(
            r#"{{"time":1796464801,"category":"{category}","properties":{{"requestUri":"/a","socketIp":"192.0.2.1"}}}}"#
        )
    };
    for (request, other) in [
        (
            s3("WEBSITE.GET.OBJECT", "\"GET /a HTTP/1.1\""),
            s3("S3.EXPIRE.OBJECT", "-"),
        ),
        (caddy("http.log.access.log0"), caddy("http.log.error.log0")),
        (
            caddy("http.log.access"),
            r#"{"ts":1796464801,"msg":"serving"}"#.into(),
        ),
        (
            azure("frontdooraccesslog"),
            azure("FrontDoorWebApplicationFirewallLog"),
        ),
    ] {
        let log = parse_log(join_lines(&[&other, &request]));
        assert_eq!(
            (&log.single_request().raw, log.skipped, log.duplicates),
            (&request, 1, 0)
        );
    }
}

#[test]
fn cdn_metadata_fields_are_parsed() {
    let log = parse_log(create_cloudflare_record(
        r#""ClientASN":64496,"ClientCountry":"de","JA4":"t13d""#,
    ));
    assert_eq!(
        (
            log.single_request().asn,
            &*log.single_request().country,
            &*log.single_request().ja4
        ),
        (Some(64496), "de", "t13d")
    );
    for (statuses, cache) in [
        (
            "hit HIT-CLUSTER RefreshHit stream_hit REMOTE_HIT stale revalidated 1",
            CacheStatus::Hit,
        ),
        (
            "miss MISS-CLUSTER expired dynamic BYPASS HITPASS 0",
            CacheStatus::Miss,
        ),
        ("unknown Error -", CacheStatus::Unknown),
    ] {
        for status in statuses.split(' ') {
            assert_eq!(
                parse_log(create_cloudflare_record(&format!(
                    r#""CacheCacheStatus":"{status}""#
                )))
                .single_request()
                .cache,
                cache,
                "{status}"
            );
        }
    }
    for (keys, challenged) in [
        (r#""SecurityAction":"managedChallenge""#, true),
        (r#""SecurityActions":["log","block"]"#, true),
        (r#""SecurityAction":"managedChallengeBypassed""#, false),
        (
            r#""FirewallMatchesActions":[],"WAFAction":"unknown""#,
            false,
        ),
    ] {
        assert_eq!(
            parse_log(create_cloudflare_record(keys))
                .single_request()
                .challenged,
            challenged,
            "{keys}"
        );
    }
}
