//! The values of one bot request that aggregation uses.

use std::net::IpAddr;

use bytemuck::{Pod, Zeroable};
use crawltally_bots::{ClientAddress, decode_address, encode_address};
use crawltally_model::{Day, PaddedBytes, RequestTotals, RobotsStatus, is_served};

use crate::client_stats::TopKKind;
use crate::group_key::GroupKey;
use crate::packed_key::PackedGroupKey;

/// The top-k lists that count only some of a bot's requests.
pub(crate) const CONDITIONAL_KINDS: [TopKKind; 5] = [
    TopKKind::NotFoundPaths,
    TopKKind::ExemptDisallowedPaths,
    TopKKind::DisallowedPaths,
    TopKKind::ProbePaths,
    TopKKind::ServedSecretPaths,
];

/// It is plain data, so that buffering or deferring it is one copy.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct BotRecord {
    pub group: PackedGroupKey,
    pub time: i64,
    pub totals: RequestTotals,
    /// The big-endian result of [`encode_address`]. It is valid unless `address_kind` is [`AddressKind::NONE`].
    pub address: [u8; 16],
    pub day: Day,
    /// A hash of the query with its values, or 0 without a query. It is equal in every process.
    pub query_hash: u32,
    /// The lengths of the parts of the record's [`RecordText`].
    pub path_len: u16,
    pub pattern_query_len: u16,
    pub query_names_len: u16,
    pub address_kind: AddressKind,
    /// Bit `i` is set if the request counts towards `CONDITIONAL_KINDS[i]`.
    pub conditional_kinds: u8,
}

#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct AddressKind(u8);

impl AddressKind {
    pub const NONE: Self = Self(0);
    /// A proxy's address, or an anonymised one.
    pub const INDIRECT: Self = Self(1);
    pub const DIRECT: Self = Self(2);

    #[inline(always)]
    pub fn from_client(client: ClientAddress) -> Self {
        match client {
            ClientAddress::Direct(_) => Self::DIRECT,
            ClientAddress::Proxy(_) | ClientAddress::Masked(_) => Self::INDIRECT,
            ClientAddress::Unknown => Self::NONE,
        }
    }
}

/// The text that belongs to a [`BotRecord`].
#[derive(Clone, Copy)]
pub(crate) struct RecordText<'a> {
    /// Without its query, and truncated to the length of a top-k key.
    pub path: PaddedBytes<'a>,
    /// The suffix of `path` in its URL pattern: all parameter names, sorted.
    pub pattern_query: &'a [u8],
    /// The suffix of `path` in the lists of disallowed paths. Usually empty.
    pub query_names: &'a [u8],
}

impl BotRecord {
    /// Creates a record whose `time`, `day`, `totals` and `query_hash` are zero.
    #[inline(always)]
    pub fn new(
        group: GroupKey,
        client: ClientAddress,
        is_secret_file: bool,
        text: RecordText,
    ) -> Self {
        let is_served_secret = is_secret_file && is_served(group.status, group.is_challenged);
        let has_no_query = text.query_names.is_empty();
        let is_exempt = matches!(group.robots_status, RobotsStatus::DisallowedExempt(_));
        let is_disallowed = matches!(group.robots_status, RobotsStatus::Disallowed(_));
        Self {
            group: group.into(),
            address: client.address().map_or(0, encode_address).to_be_bytes(),
            path_len: text.path.len() as u16,
            pattern_query_len: text.pattern_query.len() as u16,
            query_names_len: text.query_names.len() as u16,
            address_kind: AddressKind::from_client(client),
            conditional_kinds: u8::from(group.status == 404)
                | u8::from(is_exempt & has_no_query) << 1
                | u8::from(is_disallowed & has_no_query) << 2
                | u8::from(is_secret_file && !is_served_secret) << 3
                | u8::from(is_served_secret) << 4,
            ..Self::zeroed()
        }
    }

    #[inline(always)]
    pub fn decode_address(&self) -> IpAddr {
        decode_address(u128::from_be_bytes(self.address))
    }
}

impl RecordText<'_> {
    /// Appends `path` and `pattern_query` to `output`.
    #[inline(always)]
    pub fn write_path_and_query(self, output: &mut Vec<u8>) {
        /// A path up to this length takes one fixed-size copy.
        const COPY_BYTES: usize = 64;
        let end = output.len() + self.path.len();
        output.extend_from_slice(&self.path.window()[..COPY_BYTES]);
        if self.path.len() > COPY_BYTES {
            output.extend_from_slice(&self.path.bytes()[COPY_BYTES..]);
        }
        output.truncate(end);
        if !self.pattern_query.is_empty() {
            output.extend_from_slice(self.pattern_query);
        }
    }
}
