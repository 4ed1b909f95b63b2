//! The fixed-size records that the first pass stores for each request. They hold hashes, not text.

use crawltally_bots::BotId;

use crate::selector::ClientKey;

/// Memory use grows with the number of page views, so collection stops above this limit.
pub const MAX_PAGE_VIEWS: usize = 100_000_000;
/// The referrer id of a request without a referrer.
pub const NO_REFERRER: u16 = 0;
/// The referrer id of the analysed site itself.
pub const SELF_REFERRER: u16 = 1;
/// The URL pattern of a request that is an exploit, or whose status shows that there is no page.
pub const NOT_A_PAGE: u16 = 0;
/// The URL pattern of a URL such as `/admin`, which is too generic to resemble others.
pub const NO_URL_PATTERN: u16 = 1;

/// One request for a page by a client with a browser user agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageView {
    /// Unix time in seconds.
    pub time: u32,
    /// A hash of the URL.
    pub page: u32,
    /// A hash of the site section.
    pub section: u16,
    /// A hash of the referrer's host, [`NO_REFERRER`] or [`SELF_REFERRER`].
    pub referrer: u16,
    /// The bit length of the number of other visitors who viewed this page.
    pub popularity: u8,
    /// Whether the page is among the site's most popular.
    pub is_popular: bool,
    /// Whether the client received the page.
    pub is_served: bool,
    /// Whether the URL names a page. A blocked or failed request does not show that, so
    /// `page_existence` infers it from the served requests.
    pub is_existing_page: bool,
    /// A hash shared by similar URLs, [`NOT_A_PAGE`] or [`NO_URL_PATTERN`].
    pub url_pattern: u16,
    /// False for documents and data, which load no assets.
    pub is_web_page: bool,
    /// Whether the URL looks like part of a crawler trap.
    pub is_trap: bool,
}

impl PageView {
    #[inline]
    pub fn has_referrer(&self) -> bool {
        self.referrer != NO_REFERRER
    }
}

/// A request for a page or an asset by a client with a browser user agent.
#[derive(Clone, Copy)]
pub struct BrowserRow {
    pub key: ClientKey,
    /// `None` for an asset request.
    pub view: Option<PageView>,
    /// The autonomous system number that the CDN logged, or 0.
    pub asn: u32,
    /// A hash of the JA4 TLS fingerprint, or 0 if none was logged.
    pub ja4_id: u16,
    /// Whether the browser version was outdated at the time of the request.
    pub is_outdated: bool,
}

/// Totals of the images that were served to a client with a browser user agent.
#[derive(Clone, Copy)]
pub struct ImageTotals {
    pub hits: u64,
    pub hits_with_referrer: u64,
    pub bytes: u64,
    /// Unix times in seconds.
    pub first_time: u32,
    pub last_time: u32,
}

impl ImageTotals {
    #[inline]
    pub fn merge(self, other: Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            hits_with_referrer: self.hits_with_referrer + other.hits_with_referrer,
            bytes: self.bytes.saturating_add(other.bytes),
            first_time: self.first_time.min(other.first_time),
            last_time: self.last_time.max(other.last_time),
        }
    }
}

/// One client's images from one site section, in one chunk of a log.
#[derive(Clone, Copy)]
pub struct ImageRow {
    pub key: ClientKey,
    pub section: u16,
    pub totals: ImageTotals,
}

/// A request for a page by a known bot that is not spoofed.
#[derive(Clone, Copy)]
pub struct BotPageView {
    pub time: u32,
    pub page: u32,
    pub bot: BotId,
    pub is_blocked: bool,
}
