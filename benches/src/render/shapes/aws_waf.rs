//! An AWS WAF web ACL's log. Headers are an array of name-value objects, in the client's order
//! and letter case.

use std::iter;

use super::exchange::{Exchange, format_hex};
use super::json_writer::JsonWriter;

const RULE_GROUPS: [&str; 2] = [
    "AWS#AWSManagedRulesCommonRuleSet",
    "AWS#AWSManagedRulesBotControlRuleSet",
];

pub(super) fn write_record(json: &mut JsonWriter, exchange: &Exchange) {
    let (rule_id, action) = if exchange.is_blocked() {
        ("BlockCrawlers", "BLOCK")
    } else {
        ("Default_Action", "ALLOW")
    };
    json.write_record(|json| {
        json.write_literal("timestamp", exchange.time_ms);
        json.write_literal("formatVersion", 1);
        json.write_string("webaclId", "arn:aws:wafv2:us-east-1:123456789012:global/webacl/site/00000000-0000-4000-8000-000000000000");
        json.write_string("terminatingRuleId", rule_id);
        json.write_string("terminatingRuleType", "REGULAR");
        json.write_string("action", action);
        json.write_literal("terminatingRuleMatchDetails", "[]");
        json.write_string("httpSourceName", "CF");
        json.write_string("httpSourceId", "E1EXAMPLE2SITE");
        json.write_object_array("ruleGroupList", RULE_GROUPS, |json, group_id| {
            let is_counted = group_id == RULE_GROUPS[1] && exchange.claim.is_some();
            json.write_string("ruleGroupId", group_id);
            json.write_literal("terminatingRule", "null");
            let counted_rule = is_counted.then_some("CategoryAI");
            json.write_object_array("nonTerminatingMatchingRules", counted_rule, |json, id| {
                json.write_string("ruleId", id);
                json.write_string("action", "COUNT");
                json.write_literal("ruleMatchDetails", "[]");
            });
            json.write_literal("excludedRules", "null");
        });
        json.write_literal("rateBasedRuleList", "[]");
        json.write_literal("nonTerminatingMatchingRules", "[]");
        json.write_literal("requestHeadersInserted", "null");
        json.write_literal("responseCodeSent", "null");
        json.write_object("httpRequest", |json| write_http_request(json, exchange));
        if let Some(claim) = exchange.claim {
            let name = format!("name:{}", claim.bot.to_ascii_lowercase().replace('-', "_"));
            let verification = if exchange.is_verified_bot() { "verified" } else { "unverified" };
            json.write_object_array("labels", ["category:ai", &name, verification], |json, label| {
                json.write_string("name", format_args!("awswaf:managed:aws:bot-control:bot:{label}"));
            });
        }
        json.write_string("ja3Fingerprint", exchange.ja3());
        json.write_string("ja4Fingerprint", exchange.ja4());
    });
}

fn write_http_request(json: &mut JsonWriter, exchange: &Exchange) {
    let (path, query) = exchange.path_and_query();
    let mut headers = exchange.list_request_headers();
    exchange.create_client_rng().shuffle(&mut headers);
    let headers = iter::once(("Host", exchange.host.as_str())).chain(headers);
    json.write_string("clientIp", exchange.address);
    json.write_string("country", exchange.location.country_code);
    json.write_object_array("headers", headers, |json, (name, value)| {
        if exchange.protocol == "HTTP/2.0" {
            json.write_string("name", name.to_ascii_lowercase());
        } else {
            json.write_string("name", name);
        }
        json.write_string("value", value);
    });
    json.write_string("uri", path);
    json.write_string("args", query);
    json.write_string("httpVersion", exchange.protocol);
    json.write_string("httpMethod", exchange.method);
    json.write_string(
        "requestId",
        format_hex(exchange.create_request_rng().u128(..), 32),
    );
}
