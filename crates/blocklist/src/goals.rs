//! What the user wants to block, and which requests each rule is intended to match.

use std::net::IpAddr;

use crawltally_bots::{BotId, get_enclosing_prefix};
use crawltally_hunt::Suspect;
use crawltally_model::Verdict;
use crawltally_pipeline::{EnrichedRequest, Filter};
use ipnet::IpNet;

/// What to block. Each goal produces its own rules.
#[derive(Default)]
pub struct BlockGoals {
    /// Block the IP addresses that sent spoofed requests.
    pub spoofed_addresses: bool,
    /// Block by user agent the bots that have robots.txt violations with one of these verdicts.
    pub violations: Vec<Verdict>,
    pub suspects: Vec<Suspect>,
    /// Block these bots' user agents from every IP address outside their current IP range lists.
    pub outside_list: Vec<BotId>,
    /// Block the IP addresses, user agents or bots that the scan's filter names.
    pub selection: bool,
}

/// The requests that a rule is intended to block. Any other request that it blocks is collateral.
#[derive(Clone, Copy)]
pub(crate) enum BlockCriterion<'a> {
    /// The spoofed requests of every bot.
    Spoofed,
    /// The spoofed requests of one bot.
    SpoofedBot(BotId),
    /// One bot's robots.txt violations with one of these verdicts.
    Violations(BotId, &'a [Verdict]),
    Suspect(&'a Suspect),
    /// The requests of one bot that match the filter. For `None`, all requests that match it, except
    /// those of verified bots and of visitors whom an assistant referred.
    Selected(Option<BotId>),
}

impl BlockCriterion<'_> {
    /// Returns the entry with which an address rule blocks `address`. A scraper loses its whole
    /// IPv6 /64, because one machine can use any address in it.
    pub fn get_blocked_prefix(self, address: IpAddr) -> IpNet {
        let ipv6_length = if matches!(self, Self::Spoofed) {
            128
        } else {
            64
        };
        get_enclosing_prefix(address, 32, ipv6_length)
    }

    #[inline]
    pub fn matches(self, request: &EnrichedRequest, filter: &Filter) -> bool {
        let annotation = request.bot.map(|annotation| {
            (
                annotation.id,
                annotation.verification.verdict,
                annotation.robots_status,
            )
        });
        match (self, annotation) {
            (Self::Suspect(suspect), _) => {
                suspect.selector.matches(request) && filter.matches(request)
            }
            (Self::Selected(None), Some((_, Verdict::Verified, _))) => false,
            (Self::Selected(None), _) => {
                filter.matches(request) && request.referring_assistant().is_none()
            }
            (Self::Selected(Some(target_bot)), Some((bot, ..))) => {
                bot == target_bot && filter.matches(request)
            }
            (Self::Spoofed, Some((_, Verdict::Spoofed, _))) => filter.matches(request),
            (Self::SpoofedBot(target_bot), Some((bot, Verdict::Spoofed, _))) => bot == target_bot,
            (Self::Violations(target_bot, verdicts), Some((bot, verdict, robots_status))) => {
                bot == target_bot
                    && verdicts.contains(&verdict)
                    && robots_status.is_violation(verdict)
                    && filter.matches(request)
            }
            _ => false,
        }
    }
}
