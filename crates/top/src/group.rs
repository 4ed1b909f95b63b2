//! A group of requests with equal fields, and the encoding of those fields as its key.
//!
//! Each field is a 16-bit length followed by its text, or by the bytes of a 128-bit word. A field
//! that a request lacks has the length 0.

use std::net::IpAddr;

use crawltally_bots::{BotId, decode_address};
use crawltally_model::{
    CacheStatus, ClientCategory, ContentKind, Day, Reason, Verdict, VerificationResult,
};
use strum::VariantArray;

use crate::field::Field;

/// Longer text is truncated, so that a few requests cannot fill a table.
pub(crate) const MAX_TEXT_BYTES: usize = 2_048;
/// Stands for a field that a request lacks. As an IP address it is multicast, and so no client's.
pub(crate) const ABSENT_WORD: u128 = u128::MAX;

/// The fields of a group, as logged. Those that the query does not need keep their defaults.
#[derive(Clone, Copy, Default)]
pub(crate) struct Group<'a> {
    pub client: Option<ClientCategory>,
    pub bot: Option<BotId>,
    pub claim: Option<Claim>,
    pub provisional_address: Option<IpAddr>,
    pub agent: &'a [u8],
    pub address: Option<IpAddr>,
    pub asn: Option<u32>,
    pub country: &'a [u8],
    pub ja4: &'a [u8],
    pub host: &'a [u8],
    pub path: &'a [u8],
    pub section: &'a [u8],
    pub pattern: &'a [u8],
    /// In the form `?color=&size=`.
    pub params: &'a [u8],
    pub method: &'a [u8],
    /// 0 if it is not logged.
    pub status: u16,
    pub content: Option<ContentKind>,
    pub cache: Option<CacheStatus>,
    /// The host and port of the referrer's URL.
    pub referrer: &'a [u8],
    pub day: Day,
    pub hour: i64,
    pub minute: i64,
}

/// The results of checking a bot's request, which the end of the scan can still change.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub verification: VerificationResult,
    /// Set only if the verdict is provisional.
    pub utc_day: Day,
    /// See [`RobotsStatus::Disallowed`](crawltally_model::RobotsStatus::Disallowed).
    pub can_be_violation: bool,
}

impl Claim {
    #[inline(always)]
    pub fn to_word(self) -> u128 {
        let VerificationResult { verdict, reason } = self.verification;
        u128::from(self.utc_day.0.cast_unsigned()) << 32
            | u128::from(self.can_be_violation) << 16
            | u128::from(reason.map_or(u8::MAX, |reason| reason as u8)) << 8
            | verdict as u128
    }

    fn from_word(word: u128) -> Self {
        let [verdict, reason, can_be_violation, ..] = word.to_le_bytes().map(usize::from);
        Self {
            verification: VerificationResult {
                verdict: Verdict::VARIANTS[verdict],
                reason: Reason::VARIANTS.get(reason).copied(),
            },
            utc_day: Day((word >> 32) as i32),
            can_be_violation: can_be_violation != 0,
        }
    }
}

#[inline(always)]
pub(crate) fn append_text(text: &[u8], group_key: &mut Vec<u8>) {
    let text = &text[..text.len().min(MAX_TEXT_BYTES)];
    group_key.extend_from_slice(&(text.len() as u16).to_le_bytes());
    group_key.extend_from_slice(text);
}

#[inline(always)]
pub(crate) fn append_word(word: u128, group_key: &mut Vec<u8>) {
    match word {
        ABSENT_WORD => append_text(&[], group_key),
        _ => append_text(&word.to_le_bytes(), group_key),
    }
}

impl<'a> Group<'a> {
    /// Overwrites `fields` with their values in `group_key`.
    #[inline]
    pub fn decode(&mut self, fields: &[Field], mut group_key: &'a [u8]) {
        for field in fields {
            let (len, rest) = group_key.split_first_chunk().expect("a field has a length");
            let text;
            (text, group_key) = rest.split_at(u16::from_le_bytes(*len).into());
            let word = text.first_chunk().map(|bytes| u128::from_le_bytes(*bytes));
            let address = || word.map(decode_address);
            let number = word.unwrap_or_default() as i64;
            match field {
                Field::Client => self.client = Some(ClientCategory::VARIANTS[number as usize]),
                Field::Bot => self.bot = word.map(|word| BotId(word as u16)),
                Field::Claim => self.claim = word.map(Claim::from_word),
                Field::ProvisionalAddress => self.provisional_address = address(),
                Field::Agent => self.agent = text,
                Field::Address => self.address = address(),
                Field::Asn => self.asn = word.map(|word| word as u32),
                Field::Country => self.country = text,
                Field::Ja4 => self.ja4 = text,
                Field::Host => self.host = text,
                Field::Path => self.path = text,
                Field::Section => self.section = text,
                Field::Pattern => self.pattern = text,
                Field::Params => self.params = text,
                Field::Method => self.method = text,
                Field::Status => self.status = number as u16,
                Field::Content => self.content = Some(ContentKind::VARIANTS[number as usize]),
                Field::Cache => {
                    let statuses = [CacheStatus::Hit, CacheStatus::Miss];
                    self.cache = statuses.into_iter().find(|&status| status as i64 == number);
                }
                Field::Referrer => self.referrer = text,
                Field::Day => self.day = Day(number as i32),
                Field::Hour => self.hour = number,
                Field::Minute => self.minute = number,
            }
        }
    }
}
