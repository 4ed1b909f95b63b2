//! Identifies the bot in a user agent, and verifies that a request came from that bot.
//!
//! A [`Classifier`] maps a user agent to a bot in the [`Catalogue`]. A [`Verifier`] checks the
//! client's IP address against the [`IpRanges`] for the day of the request, and against reverse DNS
//! answers. An [`AddressInference`] then revises those verdicts with what the whole input shows.

#![forbid(unsafe_code)]

mod address;
mod catalogue;
mod classify;
mod dns;
mod error;
pub mod files;
mod inference;
mod key_set;
mod networks;
mod ranges;
mod secret_files;
mod signature;
mod verify;

pub use address::{
    AddressSet, decode_address, encode_address, get_enclosing_prefix, get_routable_prefix,
    has_zeroed_host, parse_address, parse_plain_address, parse_prefix,
};
pub use catalogue::{
    ArchiveFeed, Bot, BotId, Catalogue, ClientHeader, IpRangeKind, IpRangeSource, Purpose,
    RangeArchive, RobotsCompliance,
};
pub use classify::{Classifier, UserAgentClass};
pub use dns::{AddressClaim, DnsAnswer, DnsSuffixes, ReverseName};
pub use error::Error;
pub use inference::{
    AddressEvidence, AddressInference, BrowserActivity, BrowserSample, Claimant, DayEvidence,
    EVIDENCE_RADIUS_DAYS, InputInference, InputNumber, OperatorSet, TimeSpan, rank_browser_request,
};
pub use key_set::PublicKey;
pub use networks::{Network, NetworkLookup};
pub use ranges::{
    ArchiveInfo, ArchiveOverview, ArchivedList, ChangeStatus, ImportOptions, IpRangeSnapshot,
    IpRanges, ListHistory, ListVersion, Period, RangeDocument, SavedArchivedList, SavedSnapshot,
    SnapshotDirectory, SnapshotInfo, SnapshotRevision, SourceOverview,
};
pub use secret_files::{is_secret_file, may_be_secret_file};
pub use signature::SignedRequest;
pub use verify::{
    AddressFields, ArchiveListing, ClientAddress, PublishedRanges, VerificationCache, Verifier,
    apply_cdn_verification,
};
