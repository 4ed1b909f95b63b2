//! A request from a known bot, with its verdict and robots.txt status.

use crawltally_bots::{BotId, ClientAddress};
use crawltally_model::{Day, PaddedBytes, RobotsStatus, VerificationResult};
use crawltally_parse::Request;
use crawltally_robots::RuleId;

/// The bot that a request's user agent or signature names, and the results of checking the request.
#[derive(Clone, Copy)]
pub struct BotAnnotation {
    pub id: BotId,
    pub client: ClientAddress,
    pub verification: VerificationResult,
    /// `client` and `verification` are not final until
    /// [`AddressInference::revise`](crawltally_bots::AddressInference::revise) has seen them.
    pub is_provisional: bool,
    /// An unverified crawler asked for a file that holds credentials.
    pub is_secret_file: bool,
    pub robots_status: RobotsStatus<RuleId>,
}

impl BotAnnotation {
    /// Creates an annotation whose other fields the enricher has yet to fill in.
    #[inline(always)]
    pub(crate) fn new(bot: BotId) -> Self {
        Self {
            id: bot,
            client: ClientAddress::Unknown,
            verification: VerificationResult::UNVERIFIABLE,
            is_provisional: false,
            is_secret_file: false,
            robots_status: RobotsStatus::NoRules,
        }
    }
}

/// A request whose user agent names a known bot.
pub struct BotRequest<'a> {
    pub request: Request<'a>,
    /// The path and query, or `-`.
    pub target: PaddedBytes<'a>,
    pub(crate) path_len: u32,
    pub annotation: BotAnnotation,
    pub day: Day,
    /// The argument for [`EnrichedBatch::host`](crate::EnrichedBatch::host).
    pub host_index: u16,
    pub(crate) block_index: u8,
    pub(crate) lane: u8,
}

impl<'a> BotRequest<'a> {
    /// The target without its query.
    #[inline(always)]
    pub fn path(&self) -> PaddedBytes<'a> {
        self.target.truncate(self.path_len as usize)
    }
}
