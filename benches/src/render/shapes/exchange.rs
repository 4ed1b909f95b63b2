//! The details of a request and its response that only production shapes log: headers, location
//! and TLS fingerprints. All derive from the [`Request`], so every shape logs the same values.

use std::fmt::{self, Display};
use std::ops::Deref;

use fastrand::Rng;
use jiff::Timestamp;

use crate::bots::{VerificationMethod, get_bot};
use crate::random::{choose, create_rng, sample_chance};
use crate::request::{Request, Verdict};

/// The autonomous systems of the two operators whose bots are verified by network.
const META_ASN: u32 = 32_934;
const YANDEX_ASN: u32 = 13_238;

#[derive(Clone, Copy)]
pub(super) struct Location {
    pub country_code: &'static str,
    pub country_name: &'static str,
    /// The IATA code of the nearest point of presence.
    pub airport: &'static str,
    pub language: &'static str,
    pub residential_asn: u32,
}

const LOCATIONS: &[(&str, &str, &str, &str, u32)] = &[
    ("US", "United States", "IAD", "en-US,en;q=0.9", 7922),
    ("US", "United States", "SJC", "en-US", 7018),
    ("DE", "Germany", "FRA", "de-DE,de;q=0.9,en;q=0.8", 3320),
    ("GB", "United Kingdom", "LHR", "en-GB,en;q=0.9", 2856),
    ("FR", "France", "CDG", "fr-FR,fr;q=0.9", 3215),
    ("JP", "Japan", "NRT", "ja", 4713),
    ("BR", "Brazil", "GRU", "pt-BR,pt;q=0.9,en;q=0.7", 28573),
];

pub(super) struct Exchange<'a> {
    request: &'a Request,
    /// Equal for the requests with one address and user agent.
    client_hash: u64,
    user_agent_hash: u64,
    pub location: Location,
}

impl Deref for Exchange<'_> {
    type Target = Request;

    fn deref(&self) -> &Request {
        self.request
    }
}

impl<'a> Exchange<'a> {
    pub(super) fn new(request: &'a Request) -> Self {
        let user_agent_hash = hash_text(&request.user_agent);
        let client_hash = user_agent_hash ^ hash_text(&request.address.to_string());
        let (country_code, country_name, airport, language, residential_asn) =
            choose(&mut create_rng(20, client_hash), LOCATIONS);
        Self {
            request,
            client_hash,
            user_agent_hash,
            location: Location {
                country_code,
                country_name,
                airport,
                language,
                residential_asn,
            },
        }
    }

    /// Creates a generator for the values that differ from request to request.
    pub(super) fn create_request_rng(&self) -> Rng {
        create_rng(21, self.id)
    }

    /// Creates a generator for the values that are constant for one client.
    pub(super) fn create_client_rng(&self) -> Rng {
        create_rng(22, self.client_hash)
    }

    pub(super) fn is_browser(&self) -> bool {
        self.claim.is_none() && self.user_agent.starts_with("Mozilla/5.0 (")
    }

    pub(super) fn is_verified_bot(&self) -> bool {
        self.claim
            .is_some_and(|claim| claim.verdict == Verdict::Verified)
    }

    /// Whether the firewall answered the request.
    pub(super) fn is_blocked(&self) -> bool {
        self.status == 403
    }

    pub(super) fn reaches_origin(&self) -> bool {
        !self.cache_hit && !self.is_blocked()
    }

    pub(super) fn asn(&self) -> u32 {
        let verified_claim = self.claim.filter(|_| self.is_verified_bot());
        match verified_claim.map(|claim| (claim.bot, get_bot(claim.bot).verification)) {
            Some(("YandexBot", _)) => YANDEX_ASN,
            Some((_, VerificationMethod::Network(..))) => META_ASN,
            _ if self.is_browser() => self.location.residential_asn,
            _ => choose(&mut self.create_client_rng(), &[8075, 14618, 16509, 24940]),
        }
    }

    pub(super) fn ja3(&self) -> impl Display {
        format_hex(create_rng(23, self.client_hash).u128(..), 32)
    }

    /// One of a few fingerprints for browsers, and one for each other user agent.
    pub(super) fn ja4(&self) -> impl Display {
        let (prefix, tls_stack) = if self.is_browser() {
            ("t13d1516h2", self.user_agent_hash % 5)
        } else {
            ("t13d1812h1", self.user_agent_hash)
        };
        let rng = &mut create_rng(24, tls_stack);
        let [ciphers, extensions] = [(); 2].map(|()| format_hex(rng.u128(..), 12));
        fmt::from_fn(move |formatter| write!(formatter, "{prefix}_{ciphers}_{extensions}"))
    }

    /// The start time in RFC 3339, with `precision` fractional digits.
    pub(super) fn format_time(&self, offset_ns: u32, precision: usize) -> impl Display {
        let time = Timestamp::from_nanosecond(
            i128::from(self.time_ms) * 1_000_000 + i128::from(offset_ns),
        )
        .expect("time_ms is a valid timestamp");
        fmt::from_fn(move |formatter| write!(formatter, "{time:.precision$}"))
    }

    pub(super) fn format_duration_seconds(&self) -> impl Display {
        let duration_ms = self.duration_ms;
        fmt::from_fn(move |formatter| {
            write!(
                formatter,
                "{}.{:03}",
                duration_ms / 1000,
                duration_ms % 1000
            )
        })
    }

    pub(super) fn content_type(&self) -> &'static str {
        let path = self.path_and_query().0;
        match path.rsplit_once('.').map(|(_, extension)| extension) {
            _ if self.status >= 400 => "text/html",
            Some("css") => "text/css",
            Some("js") => "text/javascript",
            Some("jpg") => "image/jpeg",
            Some("png") => "image/png",
            Some("webp") => "image/webp",
            Some("svg") => "image/svg+xml",
            Some("woff2") => "font/woff2",
            Some("pdf") => "application/pdf",
            Some("txt") => "text/plain",
            Some("xml") => "application/xml",
            _ => "text/html",
        }
    }

    pub(super) fn is_html(&self) -> bool {
        self.content_type() == "text/html"
    }

    /// The entity tag of a static file.
    pub(super) fn etag(&self) -> Option<String> {
        (!self.is_html()).then(|| format!("\"{:x}\"", hash_text(self.path_and_query().0)))
    }

    /// The request headers other than `Host`. Each client sends a different set.
    pub(super) fn list_request_headers(&self) -> Vec<(&'static str, &str)> {
        let rng = &mut self.create_client_rng();
        let is_navigation = self.is_browser() && self.is_html();
        let accept = if is_navigation {
            "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
        } else {
            "*/*"
        };
        let encodings = ["gzip", "gzip, br", "gzip, deflate, br, zstd"];
        let mut headers = vec![
            ("User-Agent", self.user_agent.as_str()),
            ("Accept", accept),
            ("Accept-Encoding", choose(rng, &encodings)),
            ("Referer", self.referrer.as_str()),
        ];
        let optional_headers: &[_] = if self.is_browser() {
            &[
                (100, "Accept-Language", self.location.language),
                (
                    70,
                    "Sec-Fetch-Mode",
                    if is_navigation { "navigate" } else { "no-cors" },
                ),
                (
                    40,
                    "Sec-Ch-Ua",
                    r#""Chromium";v="150", "Not?A_Brand";v="24""#,
                ),
                (40, "Sec-Ch-Ua-Mobile", "?0"),
                (30, "Priority", "u=1, i"),
                (30, "Cookie", "REDACTED"),
                (10, "Dnt", "1"),
            ]
        } else {
            &[
                (40, "Connection", "keep-alive"),
                (25, "From", "crawler@example.net"),
                (20, "Accept-Language", "en"),
                (15, "Cache-Control", "no-cache"),
            ]
        };
        for &(percentage, name, value) in optional_headers {
            if sample_chance(rng, percentage) {
                headers.push((name, value));
            }
        }
        headers.retain(|(_, value)| !value.is_empty());
        headers
    }
}

/// Formats the low `digit_count` hexadecimal digits of `value`.
pub(super) fn format_hex(value: u128, digit_count: usize) -> impl Display {
    let value = value & (u128::MAX >> (128 - 4 * digit_count));
    fmt::from_fn(move |formatter| write!(formatter, "{value:0digit_count$x}"))
}

/// FNV-1a, which unlike the standard library's hasher is stable across releases.
fn hash_text(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
