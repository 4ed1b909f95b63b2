//! How much enrichment a sink or a filter needs.

/// Each level includes the earlier ones. Whatever lies above a scan's level is not computed, and
/// must not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EnrichmentLevel {
    /// The logged fields, the client's IP address, the canonical host and the local day.
    Fields,
    /// The class of the user agent, and which bot sent the request.
    Bots,
    /// Verdicts and robots.txt statuses, and the evidence for them in the scan's result.
    Verdicts,
}
