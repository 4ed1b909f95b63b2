//! Extracts the evidence about client addresses from one thread's batches.

use std::net::{IpAddr, Ipv4Addr};

use crawltally_bots::{
    AddressEvidence, BrowserActivity, BrowserSample, Claimant, ClientAddress, OperatorSet,
    TimeSpan, VerificationCache, Verifier, get_routable_prefix, has_zeroed_host, is_secret_file,
    parse_address, rank_browser_request,
};
use crawltally_model::{ContentKind, Day, Verdict, is_served, iter_set_bits, lanes_where};
use crawltally_parse::BlockSelection;
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::batch::EnrichedBatch;
use super::bot_request::BotRequest;
use super::request::EnrichedRequest;
use crate::address_state::{AddressState, get_input_number};

/// Past either limit, a thread moves its evidence to the shared state.
const MAX_LOCAL_CLAIMANTS: usize = 1_024;
const MAX_LOCAL_DAYS: usize = 64;
/// Adding samples to a day sorts all of its samples, so this many are added at once.
const MAX_BUFFERED_SAMPLES: usize = 128;

pub(crate) struct EvidenceCollector<'a> {
    verifier: &'a Verifier,
    shared: &'a AddressState,
    /// Has no browser samples, which go directly to `shared`.
    local: AddressEvidence,
    /// The latest known result of [`AddressState::get_max_browser_rank`] for each day.
    max_browser_ranks: HashMap<Day, u32>,
    /// Indexed by bot id. Empty for a bot whose name says nothing about its address.
    operators: Vec<OperatorSet>,
    /// The latest claimants and samples, which are added one day at a time.
    claimants: Vec<(Day, IpAddr, Claimant)>,
    samples: Vec<(Day, BrowserSample)>,
    /// Verifies forwarded addresses.
    verification_cache: VerificationCache<'a>,
}

impl<'a> EvidenceCollector<'a> {
    pub fn new(verifier: &'a Verifier, shared: &'a AddressState) -> Self {
        let operators =
            verifier
                .catalogue()
                .bots()
                .iter()
                .map(|bot| match bot.is_hosted_crawler() {
                    true => OperatorSet::from_name(bot.operator.as_ref().unwrap_or(&bot.name)),
                    false => OperatorSet::EMPTY,
                });
        Self {
            verifier,
            shared,
            local: AddressEvidence::default(),
            max_browser_ranks: HashMap::default(),
            operators: operators.collect(),
            claimants: Vec::new(),
            samples: Vec::new(),
            verification_cache: VerificationCache::new(verifier),
        }
    }

    /// `batch` must have provisional verdicts, and be filtered only by time.
    #[inline(always)]
    pub fn add_batch(&mut self, batch: &EnrichedBatch) {
        self.add_bot_requests(batch);
        for (block, columns) in batch
            .blocks_with_columns()
            .filter(|(block, _)| block.lanes() != 0)
        {
            let browsers = block.retain_lanes(columns.browser_lanes);
            for lane in iter_set_bits(self.select_sample_lanes(browsers, columns.utc_day)) {
                self.add_browser_request(&batch.get_request(block, columns, lane));
            }
        }
        for claimants in self.claimants.chunk_by(|left, right| left.0 == right.0) {
            self.local.update_day(claimants[0].0, |evidence| {
                for &(_, address, claimant) in claimants {
                    evidence.add_claimant(address, claimant);
                }
            });
        }
        self.claimants.clear();
        if self.samples.len() >= MAX_BUFFERED_SAMPLES {
            self.flush_samples();
        }
        if self.local.claimant_count() > MAX_LOCAL_CLAIMANTS
            || self.local.days().len() > MAX_LOCAL_DAYS
        {
            self.flush();
        }
    }

    fn flush_samples(&mut self) {
        self.samples
            .sort_unstable_by_key(|&(day, sample)| (day, sample.rank));
        for samples in self.samples.chunk_by(|left, right| left.0 == right.0) {
            let (day, samples) = (samples[0].0, samples.iter().map(|&(_, sample)| sample));
            let max_rank = self.shared.add_browser_samples(day, samples);
            self.max_browser_ranks.insert(day, max_rank);
        }
        self.samples.clear();
    }

    /// Moves all of this thread's evidence to the shared state.
    pub fn flush(&mut self) {
        self.flush_samples();
        self.shared.add_evidence(&std::mem::take(&mut self.local));
    }

    #[inline(always)]
    fn add_bot_requests(&mut self, batch: &EnrichedBatch) {
        // Nearly every batch is within one day, so times are added to the evidence once per batch.
        let mut verified: Option<(Day, TimeSpan)> = None;
        for bot_request in batch.context.bot_requests {
            let (annotation, time) = (&bot_request.annotation, bot_request.request.time());
            if annotation.is_provisional {
                self.add_claimant(bot_request, batch);
            } else if annotation.verification.is_verified_by_address() {
                let (day, times) = (Day::from_utc_time(time), TimeSpan::at(time));
                match &mut verified {
                    Some((known_day, known_times)) if *known_day == day => {
                        known_times.extend(times)
                    }
                    _ => self.add_verified_times(verified.replace((day, times))),
                }
            }
        }
        self.add_verified_times(verified);
    }

    fn add_verified_times(&mut self, verified: Option<(Day, TimeSpan)>) {
        if let Some((day, times)) = verified {
            self.local
                .update_day(day, |evidence| evidence.add_verified_times(times));
        }
    }

    #[inline(always)]
    fn add_claimant(&mut self, bot_request: &BotRequest, batch: &EnrichedBatch) {
        let (request, annotation) = (&bot_request.request, &bot_request.annotation);
        let ClientAddress::Direct(address) = annotation.client else {
            return;
        };
        let (day, stream) = (Day::from_utc_time(request.time()), batch.context.metadata);
        let forwards_verified_address = request.is_forwarded()
            && !self.verifier.has_trusted_proxies()
            && stream
                .get_address_fields(request)
                .list_forwarded_addresses()
                .any(|forwarded| {
                    let client = ClientAddress::Direct(forwarded);
                    forwarded != address
                        && self
                            .verification_cache
                            .verify(annotation.id, client, day)
                            .verdict
                            == Verdict::Verified
                });
        let claimant = Claimant {
            operators: self.operators[usize::from(annotation.id.0)],
            has_probe: annotation.is_secret_file,
            forwards_verified_address,
            times: TimeSpan::at(request.time()),
            input: get_input_number(stream.id),
        };
        self.claimants.push((day, address, claimant));
    }

    /// The lanes that can enter their day's sample. `utc_day` is `None` if they span several days.
    #[inline(always)]
    fn select_sample_lanes(&mut self, browsers: BlockSelection, utc_day: Option<Day>) -> u64 {
        let (times, bytes) = (browsers.times(), browsers.bytes());
        let mut get_max_rank = |day| {
            let entry = self.max_browser_ranks.entry(day);
            *entry.or_insert_with(|| self.shared.get_max_browser_rank(day))
        };
        let Some(max_rank) = utc_day.map(&mut get_max_rank) else {
            let can_enter = |&lane: &usize| {
                rank_browser_request(times[lane], bytes[lane])
                    <= get_max_rank(Day::from_utc_time(times[lane]))
            };
            return iter_set_bits(browsers.lanes())
                .filter(can_enter)
                .fold(0, |lanes, lane| lanes | 1 << lane);
        };
        browsers.lanes()
            & lanes_where!(|lane| rank_browser_request(times[lane], bytes[lane]) <= max_rank)
    }

    #[inline(never)]
    fn add_browser_request(&mut self, enriched: &EnrichedRequest) {
        let (request, path) = (&enriched.parsed, enriched.path());
        // Behind a known proxy, a request says only that the site has visitors.
        let address = match enriched.resolve_logged_client() {
            ClientAddress::Direct(address) => Some(address),
            _ => None,
        };
        let activity = if address.is_none()
            || !is_served(request.status(), request.is_challenged())
            || is_secret_file(path)
        {
            BrowserActivity::Other
        } else if ContentKind::from_path(path).is_asset() {
            BrowserActivity::ReceivedAsset
        } else {
            BrowserActivity::ReceivedPage
        };
        let is_forwarded = request.is_forwarded() && !self.verifier.has_trusted_proxies() && {
            let fields = enriched.stream.get_address_fields(request);
            let nearest = fields.list_forwarded_addresses().next();
            address.is_some()
                && address == parse_address(fields.peer)
                && nearest.is_some()
                && nearest != address
        };
        let sample = BrowserSample {
            rank: rank_browser_request(request.time(), request.bytes()),
            network: address.map_or(Ipv4Addr::UNSPECIFIED.into(), |address| {
                get_routable_prefix(address).addr()
            }),
            user_agent_hash: xxh3_64(&request.decode_user_agent()) as u16,
            activity,
            has_zeroed_host: address.is_some_and(has_zeroed_host),
            is_forwarded,
            input: get_input_number(enriched.stream.id),
        };
        let day = Day::from_utc_time(request.time());
        self.samples.push((day, sample));
    }
}
