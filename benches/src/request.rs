//! A generated request, with the ground-truth labels that a log does not record.

use std::net::IpAddr;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Unique within a stream; logs derive their request ids and client ports from it.
    pub id: u64,
    /// The arrival time, in milliseconds since the Unix epoch.
    pub time_ms: i64,
    pub duration_ms: u32,
    pub address: IpAddr,
    pub host: String,
    pub method: &'static str,
    /// The path and query, as the client sent them.
    pub target: String,
    pub protocol: &'static str,
    pub status: u16,
    pub bytes: u64,
    /// Empty when the client sent none.
    pub referrer: String,
    /// Empty when the client sent none.
    pub user_agent: String,
    pub cache_hit: bool,
    /// Set when the user agent names a bot.
    pub claim: Option<Claim>,
    /// The AI assistant that referred this visitor. Set only on the landing page.
    pub referred_by: Option<&'static str>,
}

impl Request {
    pub fn path_and_query(&self) -> (&str, &str) {
        self.target.split_once('?').unwrap_or((&self.target, ""))
    }

    pub(crate) fn client_port(&self) -> u64 {
        32_768 + self.id % 28_000
    }

    /// The size of the request line and headers.
    pub(crate) fn request_bytes(&self) -> u64 {
        (180 + self.target.len() + self.user_agent.len()) as u64
    }
}

/// The bot that a request's user agent names, and the expected results for the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The bot's name in crawltally's catalogue.
    pub bot: &'static str,
    pub verdict: Verdict,
    pub disallowed: bool,
    pub violation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Verified,
    Spoofed,
    Unverifiable,
    Undetermined,
}
