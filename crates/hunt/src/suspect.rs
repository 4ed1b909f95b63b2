//! The result of scraper detection, from which every output format is rendered. The field names are
//! the JSON keys.

use jiff::Timestamp;
use serde::Serialize;

use crate::scope::ReportScope;
use crate::selector::Selector;

#[derive(Clone, Debug, Serialize)]
pub struct ScraperReport {
    #[serde(flatten)]
    pub scope: ReportScope,
    /// The number of requests with a browser user agent.
    pub examined: u64,
    /// Sorted by descending `matching_hits`, then by descending `hits`.
    pub suspects: Vec<Suspect>,
    /// The number of suspects that were detected, but that the filters do not select.
    pub omitted_suspects: u64,
    /// One sentence for each signal that the logs lack the data for.
    pub unused_signals: Vec<String>,
}

/// A group of clients that appear to be one scraper.
#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    /// Deterministic for the same input, and safe to use as a file name.
    pub id: String,
    pub kind: SuspectKind,
    pub confidence: Confidence,
    pub hits: u64,
    /// The requests that match the filters, if a filter selects suspects by their requests. Every
    /// other figure covers all of the suspect's requests.
    pub matching_hits: Option<u64>,
    /// The requests that received their content.
    pub served_hits: u64,
    pub blocked_hits: u64,
    /// The requests for which the log has only a proxy's IP address, or none.
    pub hits_without_address: u64,
    /// The requests before `from` or after `to`.
    pub hits_outside_period: u64,
    pub bytes: u64,
    /// The number of distinct IP addresses, counting an IPv6 /64 as one. 0 if the log lacks client
    /// addresses.
    pub addresses: u64,
    /// The number of distinct pages requested. At ten million pages, hash collisions lower it by
    /// about 0.1%.
    pub pages: u64,
    /// The number of those that were served at least once.
    pub served_pages: u64,
    /// With `to`, the period that holds the bulk of the requests. `timeline` covers only those.
    pub from: Timestamp,
    pub to: Timestamp,
    /// One sentence for each way in which the suspect differs from ordinary visitors.
    pub evidence: Vec<String>,
    pub timeline: Timeline,
    /// This list and the next four hold the top entries by page views, or for an image scraper, by
    /// served images.
    pub top_addresses: Vec<PageViewCount>,
    pub networks: Vec<PageViewCount>,
    pub sections: Vec<PageViewCount>,
    pub user_agents: Vec<PageViewCount>,
    pub ja4: Vec<PageViewCount>,
    #[serde(skip)]
    pub selector: Selector,
}

impl Suspect {
    /// Returns the name of what the top lists count.
    pub(crate) fn get_count_label(&self) -> &'static str {
        match self.kind {
            SuspectKind::ImageScraper => "Images",
            _ => "Page requests",
        }
    }

    /// Returns the title and entries of each non-empty top list.
    pub(crate) fn top_lists(&self) -> impl Iterator<Item = (&'static str, &[PageViewCount])> {
        let top_lists = [
            ("IP addresses", &self.top_addresses[..]),
            ("Networks", &self.networks),
            ("Sections", &self.sections),
            ("User agents", &self.user_agents),
            ("JA4", &self.ja4),
        ];
        top_lists.into_iter().filter(|(_, list)| !list.is_empty())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct PageViewCount {
    pub name: String,
    pub page_views: u64,
}

/// Request counts in equal time steps.
#[derive(Clone, Debug, Serialize)]
pub struct Timeline {
    pub from: Timestamp,
    pub step_seconds: u32,
    pub hits: Vec<u64>,
}

/// The pattern of a suspect's traffic. A fleet is many IP addresses that each send few requests.
/// The serialised name is also the prefix of the suspect's id.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumCount,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive, const_into_str)]
pub enum SuspectKind {
    HeavyAddress,
    Subnet,
    CloudNetwork,
    #[serde(rename = "frozen-fleet")]
    #[strum(serialize = "frozen-fleet")]
    StaticUserAgentFleet,
    RotatingFleet,
    Sweep,
    Trap,
    #[serde(rename = "handover")]
    #[strum(serialize = "handover")]
    BlockEvasion,
    /// The log lacks client IP addresses, so this may be one client or many.
    #[serde(rename = "cohort")]
    #[strum(serialize = "cohort")]
    UnknownAddresses,
    ImageScraper,
}

impl SuspectKind {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::HeavyAddress => "High-volume IP address",
            Self::ImageScraper => "Bulk image downloads from one IP address",
            Self::Subnet => "Scraping distributed over a subnet",
            Self::CloudNetwork => "Scraping distributed over a cloud network",
            Self::StaticUserAgentFleet => "Many IP addresses with one user agent",
            Self::RotatingFleet => "Many IP addresses with rotating user agents",
            Self::Sweep => "Many IP addresses crawling one section",
            Self::Trap => "Many IP addresses in a crawler trap",
            Self::BlockEvasion => "Traffic that continued a blocked bot's crawl",
            Self::UnknownAddresses => "Scraping from IP addresses that are not logged",
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumCount,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive, const_into_str)]
pub enum Confidence {
    Medium,
    High,
}
