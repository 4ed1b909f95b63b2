//! Accessors for the fields of one parsed request.

use std::borrow::Cow;
use std::hint::select_unpredictable;

use crawltally_model::{CacheStatus, CdnVerification, LANES, PaddedBytes, low_bits_mask};

use crate::block::Block;
use crate::chunk_text::ChunkText;
use crate::duration::DurationKind;
use crate::field::Field;
use crate::lines::Line;
use crate::record::Span;
use crate::value::{escape, number};

/// One parsed request. Text fields are unescaped, and empty if the log does not have them.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(crate) block: &'a Block,
    pub(crate) chunk_text: &'a ChunkText<'a>,
    pub(crate) lane: usize,
}

/// Defines an accessor for each `name: Field` pair.
macro_rules! text_fields {
    ($($(#[$doc:meta])* $name:ident: $field:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(&self) -> &'a [u8] {
            self.field_text(Field::$field)
        }
    )*};
}

impl<'a> Request<'a> {
    text_fields! {
        /// The peer of the connection, as logged: may be a host name or include a port.
        peer: Address,
        method: Method,
        /// The logged host, or else the host of an absolute target.
        host: Host,
        /// The path and query. Empty if the request line is malformed.
        target: Target,
        referrer: Referrer,
        /// May still contain IIS's `+` or a CDN's `%20` for each space: see
        /// [`Self::decode_user_agent`].
        user_agent: UserAgent,
        forwarded_for: ForwardedFor,
        /// The `Forwarded` header of RFC 7239.
        forwarded: Forwarded,
        cf_connecting_ip: CfConnectingIp,
        true_client_ip: TrueClientIp,
        country: Country,
        ja4: Ja4,
        security_action: SecurityAction,
        signature: Signature,
        signature_input: SignatureInput,
        signature_agent: SignatureAgent,
    }

    #[inline(always)]
    fn span(&self, field: Field) -> Span {
        self.block[field][self.lane % LANES]
    }

    #[inline(always)]
    fn line(&self) -> &Line {
        &self.chunk_text.lines[self.block.first_line + self.lane]
    }

    /// The text of `field`, or an empty slice if it is absent or `-`.
    #[inline(always)]
    pub(crate) fn field_text(&self, field: Field) -> &'a [u8] {
        let text = self.padded_field(field).bytes();
        // Branchless, because whether a referrer is present is unpredictable.
        let is_dash = (text.len() == 1) & (*text.first().unwrap_or(&0) == b'-');
        &text[usize::from(is_dash)..]
    }

    /// The text of `field`, for hot loops that run on every line. An absent value is empty or `-`.
    #[inline(always)]
    pub fn padded_field(&self, field: Field) -> PaddedBytes<'a> {
        self.chunk_text.padded(self.span(field))
    }

    /// Whether any forwarding header was logged for this request.
    #[inline(always)]
    pub fn is_forwarded(&self) -> bool {
        let headers = [
            Field::ForwardedFor,
            Field::Forwarded,
            Field::CfConnectingIp,
            Field::TrueClientIp,
        ];
        self.block.filled.contains_any(&headers)
            && headers.iter().any(|&header| !self.span(header).is_empty())
    }

    /// Unix seconds.
    #[inline]
    pub fn time(&self) -> i64 {
        self.block.times[self.lane % LANES]
    }

    /// The HTTP status, up to 999, or 0 if absent.
    #[inline]
    pub fn status(&self) -> u16 {
        self.block.statuses[self.lane % LANES]
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.block.bytes[self.lane % LANES]
    }

    /// The number of requests that this record represents, which is 1 unless the log is sampled.
    #[inline(always)]
    pub fn sample_interval(&self) -> u64 {
        if !self.block.filled.contains(Field::SampleInterval) {
            return 1;
        }
        std::hint::cold_path();
        number::parse_sample_interval(self.field_text(Field::SampleInterval)).unwrap_or(1)
    }

    /// The duration in microseconds. [`LogFormat::duration_kind`](crate::LogFormat::duration_kind)
    /// says what it measures.
    ///
    /// `None` if the log has no durations, or none for this request, as when a proxy did not
    /// contact the origin. Each call parses the value again.
    #[inline(always)]
    pub fn duration_micros(&self) -> Option<u64> {
        if !self.block.filled.contains(Field::Duration) {
            return None;
        }
        self.block.duration_formats[self.lane % LANES]?
            .parse_micros(self.padded_field(Field::Duration).bytes())
    }

    /// What [`duration_micros`](Self::duration_micros) measures. It is unspecified if that is `None`.
    #[inline(always)]
    pub fn duration_kind(&self) -> Option<DurationKind> {
        if self.block.filled.contains(Field::DurationKind)
            && self.field_text(Field::DurationKind) == DurationKind::Origin.into_str().as_bytes()
        {
            return Some(DurationKind::Origin);
        }
        self.block.duration_formats[self.lane % LANES].map(|format| format.kind)
    }

    /// The user agent with the format's encoding of spaces decoded, for display.
    pub fn decode_user_agent(&self) -> Cow<'a, [u8]> {
        escape::decode_agent(self.user_agent(), self.chunk_text.agent_encoding)
    }

    #[inline]
    pub fn asn(&self) -> Option<u32> {
        let text = self.field_text(Field::Asn);
        let number = number::parse_u64(text.strip_prefix(b"AS").unwrap_or(text))?;
        u32::try_from(number).ok().filter(|&asn| asn != 0)
    }

    #[inline(always)]
    pub fn cache_status(&self) -> CacheStatus {
        if !self.block.filled.contains(Field::Cache) {
            return CacheStatus::Unknown;
        }
        classify_cache_status(self.padded_field(Field::Cache))
    }

    /// Whether the CDN logged a challenge or a block.
    #[inline]
    pub fn is_challenged(&self) -> bool {
        // CloudFront logs no firewall action. AWS WAF's challenge has status 202 and the result type
        // `Error`, whereas a 202 from the origin is a `Miss`.
        (self.block.filled.contains(Field::SecurityAction)
            && is_blocking_action(self.security_action()))
            || (self.status() == 202 && self.field_text(Field::Cache) == b"Error")
    }

    /// `None` unless the CDN logged that it verified the bot.
    pub fn cdn_verification(&self) -> Option<CdnVerification<'a>> {
        let (name, category) = match self.field_text(Field::CdnVerified) {
            b"" | b"0" | b"false" => return None,
            b"1" | b"true" | b"verified" => (
                self.field_text(Field::CdnBotName),
                self.field_text(Field::CdnBotCategory),
            ),
            category => (&[][..], category),
        };
        Some(CdnVerification { name, category })
    }

    /// The record as it is in the file, with its wrappers but without its line feed. For a
    /// Parquet row, it is empty unless the file is read as JSON lines, as it always is in order.
    #[inline]
    pub fn raw(&self) -> &'a [u8] {
        &self.chunk_text.raw[self.line().raw.range()]
    }

    /// The zero-based index of the physical line in the chunk.
    #[inline]
    pub fn line_index(&self) -> u32 {
        self.line().index
    }
}

/// Classifies a cache status by its first four and last three bytes, ignoring case. Branchless,
/// because hits and misses alternate unpredictably.
#[inline(always)]
fn classify_cache_status(status: PaddedBytes) -> CacheStatus {
    // Fastly's HITPASS and Varnish's hitmiss go to the origin, as do Front Door's PRIVATE_NOSTORE and
    // CACHE_NOCONFIG.
    const MISS_PREFIXES: [&[u8; 4]; 10] = [
        b"priv", b"hitp", b"hitm", b"miss", b"expi", b"bypa", b"dyna", b"pass", b"0   ", b"fals",
    ];
    const HIT_PREFIXES: [&[u8; 4]; 6] = [b"stal", b"upda", b"reva", b"prer", b"1   ", b"true"];
    let prefix = u32::from_le_bytes(
        *status
            .window()
            .first_chunk()
            .expect("the window is at least 4 bytes long"),
    );
    let prefix = prefix & low_bits_mask(8 * status.len().min(4)) as u32 | 0x2020_2020;
    let matches_any = |words: &[&[u8; 4]]| {
        let is_prefix = |word: &&[u8; 4]| prefix == u32::from_le_bytes(**word);
        words.iter().fold(false, |any, word| any | is_prefix(word))
    };
    let suffix = (status.last_word() as u32 | 0x20_2020) << 8;
    let is_hit = matches_any(&HIT_PREFIXES)
        | (prefix << 8 == u32::from_le_bytes(*b"\0hit"))
        | (suffix == u32::from_be_bytes(*b"hit\0"));
    let hit_or_unknown = select_unpredictable(is_hit, CacheStatus::Hit, CacheStatus::Unknown);
    select_unpredictable(
        matches_any(&MISS_PREFIXES) | (suffix == u32::from_be_bytes(*b"fig\0")),
        CacheStatus::Miss,
        hit_or_unknown,
    )
}

fn is_blocking_action(action: &[u8]) -> bool {
    // An AWS load balancer's actions end at "waf" if the firewall blocked or challenged the request.
    const BLOCKING_ACTIONS: [&str; 15] = [
        "block",
        "captcha",
        "challenge",
        "jschallenge",
        "js_challenge",
        "managedChallenge",
        "managed_challenge",
        "challengeFailed",
        "jschallengeFailed",
        "connectionClose",
        "forceConnectionClose",
        "force_connection_close",
        "drop",
        "deny",
        "waf",
    ];
    BLOCKING_ACTIONS
        .iter()
        .any(|blocking| action.eq_ignore_ascii_case(blocking.as_bytes()))
}
