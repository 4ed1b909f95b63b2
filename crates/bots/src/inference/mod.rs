//! Infers from the whole input which addresses are scanners, proxies or anonymised.
//!
//! A scan collects [`AddressEvidence`] for each UTC day. [`AddressInference`] draws the conclusions
//! from it, and revises the verdicts that the IP range lists gave to single requests.

mod conclusions;
mod evidence;
mod network_key;
mod rules;

pub use conclusions::{AddressInference, InputInference};
pub use evidence::{
    AddressEvidence, BrowserActivity, BrowserSample, Claimant, DayEvidence, InputNumber,
    OperatorSet, TimeSpan, rank_browser_request,
};
pub use rules::EVIDENCE_RADIUS_DAYS;
