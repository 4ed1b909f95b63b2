//! The first pass: stores a fixed-size record for each page view by a browser or a known bot.

mod browser_age;
mod page;
mod url_pattern;

use std::net::IpAddr;
use std::ops::ControlFlow;
use std::sync::Mutex;

use crawltally_bots::{AddressInference, Catalogue, ClientAddress};
use crawltally_model::{
    ContentKind, Day, Verdict, VerificationResult, is_blocked, is_redirect, is_served,
};
use crawltally_pipeline::{EnrichedBatch, EnrichedRequest, Sink};
use foldhash::HashMap;
use page::Page;
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;
use crate::page_view::{
    BotPageView, BrowserRow, ImageRow, ImageTotals, MAX_PAGE_VIEWS, NO_REFERRER, NOT_A_PAGE,
    PageView, SELF_REFERRER,
};
use crate::selector::ClientKey;
use crate::time_range::TimeRange;

/// The number of slots in each of a worker's direct-mapped caches.
const CACHE_SLOTS: usize = 4_096;

#[derive(Default)]
pub struct PageViewRows {
    pub rows: Vec<BrowserRow>,
    pub bot_views: Vec<BotPageView>,
    /// The views whose verdicts can still change, each with its client and its provisional verdict.
    provisional_bot_views: Vec<(BotPageView, IpAddr, VerificationResult)>,
    pub image_rows: Vec<ImageRow>,
    /// Covers every request that matches the filter.
    pub time_range: TimeRange,
    /// The number of requests with a browser user agent.
    pub examined: u64,
    /// The number of those whose client address is anonymised.
    masked_count: u64,
}

impl PageViewRows {
    /// Whether over a tenth of the browser requests have anonymised addresses. Fewer may be real
    /// addresses that end in zero.
    pub fn has_masked_addresses(&self) -> bool {
        10 * self.masked_count > self.examined
    }

    /// A bot's page view counts as a quarter, because it needs less memory.
    fn is_over_limit(&self) -> bool {
        let bot_view_count = self.bot_views.len() + self.provisional_bot_views.len();
        self.rows.len() + self.image_rows.len() + bot_view_count / 4 > MAX_PAGE_VIEWS
    }

    /// Moves the provisional views that `inference` does not find to be spoofed to `bot_views`.
    pub fn finalize_bot_views(&mut self, inference: &AddressInference, catalogue: &Catalogue) {
        for (view, address, result) in std::mem::take(&mut self.provisional_bot_views) {
            let utc_day = Day::from_utc_time(view.time.into());
            let (_, result) = inference.revise(catalogue.get(view.bot), address, utc_day, result);
            if result.verdict != Verdict::Spoofed {
                self.bot_views.push(view);
            }
        }
    }

    #[inline]
    fn add_bot_request(&mut self, request: &EnrichedRequest) {
        let Some(bot) = request.bot else {
            return;
        };
        let path = request.path();
        if !is_page_view(request, ContentKind::from_path(path)) {
            return;
        }
        let view = BotPageView {
            time: get_unix_time(request),
            page: identify_page(request, path).id,
            bot: bot.id,
            is_blocked: is_blocked(request.parsed.status(), request.parsed.is_challenged()),
        };
        match bot.client {
            ClientAddress::Direct(address) if bot.is_provisional => {
                self.provisional_bot_views
                    .push((view, address, bot.verification));
            }
            _ if bot.verification.verdict == Verdict::Spoofed => {}
            _ => self.bot_views.push(view),
        }
    }
}

#[derive(Default)]
pub struct PageViewCollector(Mutex<PageViewRows>);

pub struct CollectorWorker {
    collected: PageViewRows,
    /// Clients with a recently stored asset row. One such row per client is sufficient.
    asset_client_cache: Vec<Option<ClientKey>>,
    /// The current chunk's served images, by client and section.
    images: HashMap<(ClientKey, u16), ImageTotals>,
    /// The day from which a user agent is outdated, by user agent hash.
    outdated_from_cache: Vec<Option<(u32, Option<Day>)>>,
}

impl PageViewCollector {
    pub fn into_rows(self) -> Result<PageViewRows, Error> {
        let rows = self.0.into_inner().expect("mutex poisoned");
        if rows.is_over_limit() {
            return Err(Error::TooManyPageViews);
        }
        Ok(rows)
    }
}

impl Sink for PageViewCollector {
    type Worker = CollectorWorker;

    fn create_worker(&self) -> CollectorWorker {
        CollectorWorker {
            collected: PageViewRows::default(),
            asset_client_cache: vec![None; CACHE_SLOTS],
            images: HashMap::default(),
            outdated_from_cache: vec![None; CACHE_SLOTS],
        }
    }

    fn consume_batch(&self, worker: &mut CollectorWorker, batch: &EnrichedBatch) {
        for request in batch.iter() {
            worker.collected.time_range.add(request.parsed.time());
            match ClientKey::from_request(&request) {
                Some(key) => worker.add_browser_request(key, &request),
                None => worker.collected.add_bot_request(&request),
            }
        }
    }

    fn end_chunk(&self, worker: &mut CollectorWorker, _sequence: u64) -> ControlFlow<()> {
        let mut collected = self.0.lock().expect("mutex poisoned");
        collected.rows.append(&mut worker.collected.rows);
        collected.bot_views.append(&mut worker.collected.bot_views);
        (collected.provisional_bot_views).append(&mut worker.collected.provisional_bot_views);
        let images = worker.images.drain();
        let image_rows = images.map(|((key, section), totals)| ImageRow {
            key,
            section,
            totals,
        });
        collected.image_rows.extend(image_rows);
        collected.time_range.merge(worker.collected.time_range);
        collected.examined += std::mem::take(&mut worker.collected.examined);
        collected.masked_count += std::mem::take(&mut worker.collected.masked_count);
        if collected.is_over_limit() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl CollectorWorker {
    #[inline]
    fn add_browser_request(&mut self, key: ClientKey, request: &EnrichedRequest) {
        self.collected.examined += 1;
        self.collected.masked_count +=
            u64::from(matches!(request.resolve_client(), ClientAddress::Masked(_)));
        let parsed = &request.parsed;
        let path = request.path();
        let content_kind = ContentKind::from_path(path);
        if is_page_view(request, content_kind) {
            let row = BrowserRow {
                key,
                view: Some(create_page_view(request, path, content_kind)),
                asn: parsed.asn().unwrap_or(0),
                ja4_id: if parsed.ja4().is_empty() {
                    0
                } else {
                    hash_label(parsed.ja4())
                },
                is_outdated: self.is_outdated(key, request),
            };
            self.collected.rows.push(row);
        } else if content_kind.is_asset() && key.has_address() {
            if is_served_image(request, content_kind) {
                self.add_image(key, request);
            }
            let (high, low) = key.host_key();
            let slot = (high ^ low ^ u64::from(key.agent)) as usize % CACHE_SLOTS;
            if self.asset_client_cache[slot].replace(key) != Some(key) {
                self.collected.rows.push(BrowserRow {
                    key,
                    view: None,
                    asn: 0,
                    ja4_id: 0,
                    is_outdated: false,
                });
            }
        }
    }

    #[inline]
    fn add_image(&mut self, key: ClientKey, request: &EnrichedRequest) {
        let time = get_unix_time(request);
        let image = ImageTotals {
            hits: 1,
            hits_with_referrer: u64::from(!matches!(request.parsed.referrer(), b"" | b"-")),
            bytes: request.parsed.bytes(),
            first_time: time,
            last_time: time,
        };
        self.images
            .entry((key, hash_label(request.section())))
            .and_modify(|totals| *totals = totals.merge(image))
            .or_insert(image);
    }

    #[inline]
    fn is_outdated(&mut self, key: ClientKey, request: &EnrichedRequest) -> bool {
        let slot = &mut self.outdated_from_cache[key.agent as usize % CACHE_SLOTS];
        slot.take_if(|(agent, _)| *agent != key.agent);
        let (_, outdated_day) = slot.get_or_insert_with(|| {
            (
                key.agent,
                browser_age::estimate_outdated_day(request.parsed.user_agent()),
            )
        });
        outdated_day.is_some_and(|outdated_day| outdated_day <= request.day)
    }
}

/// Whether `request` is a GET for a page or for data, as opposed to an asset or an upload.
#[inline]
pub fn is_page_view(request: &EnrichedRequest, content_kind: ContentKind) -> bool {
    (content_kind.is_page() || content_kind == ContentKind::Data)
        && matches!(request.parsed.method(), b"GET" | b"")
}

#[inline]
pub fn is_served_image(request: &EnrichedRequest, content_kind: ContentKind) -> bool {
    content_kind == ContentKind::Image
        && is_served(request.parsed.status(), request.parsed.is_challenged())
}

#[inline]
fn create_page_view(request: &EnrichedRequest, path: &[u8], content_kind: ContentKind) -> PageView {
    let parsed = &request.parsed;
    let page = identify_page(request, path);
    let referrer = match page::extract_host(parsed.referrer()) {
        b"" | b"-" => NO_REFERRER,
        host if host == request.host.as_bytes() => SELF_REFERRER,
        host => hash_label(host),
    };
    let (status, target) = (parsed.status(), parsed.target());
    let is_served = is_served(status, parsed.is_challenged());
    let is_missing =
        !parsed.is_challenged() && (is_redirect(status) || matches!(status, 400 | 404 | 405 | 410));
    let url_pattern = if is_missing || !is_served && url_pattern::is_exploit(path, target) {
        NOT_A_PAGE
    } else {
        url_pattern::hash_url_pattern(path, target.len() > path.len())
    };
    PageView {
        time: get_unix_time(request),
        page: page.id,
        section: hash_label(request.section()),
        referrer,
        popularity: 0,
        is_popular: false,
        is_served,
        // The status is 0 if the log has none.
        is_existing_page: is_served || status == 0,
        url_pattern,
        is_web_page: matches!(content_kind, ContentKind::Home | ContentKind::Page),
        is_trap: page.is_trap,
    }
}

#[inline]
fn identify_page(request: &EnrichedRequest, path: &[u8]) -> Page {
    let query = request.parsed.target().get(path.len() + 1..);
    Page::new(request.host, path, query.unwrap_or_default())
}

#[inline]
fn get_unix_time(request: &EnrichedRequest) -> u32 {
    request.parsed.time().clamp(0, u32::MAX.into()) as u32
}

/// Hashes a section, a referrer's host or a JA4 fingerprint. The result is never [`NO_REFERRER`] or
/// [`SELF_REFERRER`].
#[inline]
pub fn hash_label(text: &[u8]) -> u16 {
    (xxh3_64(text) as u16).max(SELF_REFERRER + 1)
}
