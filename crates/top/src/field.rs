//! The fields that are read from each request. Keys are derived from them once for each group.

use crawltally_pipeline::{EnrichmentLevel, Filter};

use crate::key::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Field {
    Client,
    Bot,
    /// A bot request's [`Claim`](crate::group::Claim).
    Claim,
    /// The client's IP address, but only if the verdict is provisional.
    ProvisionalAddress,
    Agent,
    Address,
    Asn,
    Country,
    Ja4,
    Host,
    Path,
    Section,
    Pattern,
    /// The sorted names of the query's parameters.
    Params,
    Method,
    Status,
    Content,
    Cache,
    Referrer,
    Day,
    Hour,
    Minute,
}

impl Field {
    pub fn enrichment_level(self) -> EnrichmentLevel {
        match self {
            Self::Claim | Self::ProvisionalAddress => EnrichmentLevel::Verdicts,
            Self::Client | Self::Bot => EnrichmentLevel::Bots,
            _ => EnrichmentLevel::Fields,
        }
    }
}

const VERDICT_FIELDS: &[Field] = &[Field::Bot, Field::Claim, Field::ProvisionalAddress];

/// Whether `filter` has a condition that the sink applies, because it needs a final verdict.
pub(crate) fn has_verdict_conditions(filter: &Filter) -> bool {
    !(filter.verdicts.is_empty() && filter.reasons.is_empty()) || filter.violations
}

/// Returns the distinct fields that `keys` and the verdict conditions of `filter` need.
pub(crate) fn list_fields(keys: &[Key], filter: &Filter, has_asn_database: bool) -> Vec<Field> {
    let get_fields = |key: &Key| -> &[Field] {
        match key {
            Key::Client => &[Field::Client],
            Key::Bot | Key::Operator | Key::Purpose => &[Field::Bot],
            Key::Verdict | Key::Reason => VERDICT_FIELDS,
            Key::Agent => &[Field::Agent],
            Key::Address | Key::Network => &[Field::Address],
            Key::Asn if has_asn_database => &[Field::Asn, Field::Address],
            Key::Asn => &[Field::Asn],
            Key::Country => &[Field::Country],
            Key::Ja4 => &[Field::Ja4],
            Key::Host => &[Field::Host],
            Key::Path => &[Field::Path],
            Key::Section => &[Field::Section],
            Key::Pattern => &[Field::Pattern],
            Key::Param => &[Field::Params],
            Key::Method => &[Field::Method],
            Key::Status => &[Field::Status],
            Key::Content => &[Field::Content],
            Key::Cache => &[Field::Cache],
            Key::Referrer => &[Field::Referrer],
            Key::Month | Key::Day => &[Field::Day],
            Key::Hour => &[Field::Hour],
            Key::Minute => &[Field::Minute],
        }
    };
    let mut fields = Vec::from_iter(keys.iter().flat_map(get_fields).copied());
    if has_verdict_conditions(filter) {
        fields.extend(VERDICT_FIELDS);
    }
    if filter.violations {
        // The doubts about robots.txt are by host and day.
        fields.extend([Field::Host, Field::Day]);
    }
    fields.sort_unstable();
    fields.dedup();
    fields
}
