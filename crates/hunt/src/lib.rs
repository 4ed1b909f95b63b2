//! Detects scrapers that use browser user agents, and collects evidence against them.
//!
//! A [`ScraperDetector`] reads the logs twice:
//!
//! 1. `collect` stores a small record per page view, and `clients` groups the records by client.
//! 2. `detect` finds cohorts: groups of clients that behave unlike the site's other visitors.
//! 3. `describe` turns each cohort into a [`Suspect`], and `selection` applies the filters.
//! 4. `measure` reads the logs again to count each suspect's requests exactly.
//!
//! An [`EvidenceWriter`] can save the suspects' log lines during the second pass.

#![forbid(unsafe_code)]

mod clients;
mod collect;
mod counts;
mod describe;
mod detect;
mod detector;
mod error;
mod evidence;
pub mod formats;
mod measure;
mod networks;
mod page_existence;
mod page_view;
mod scope;
mod selection;
mod selector;
mod suspect;
mod time_range;
mod traffic;
mod view_summary;

pub use counts::{add_counts, sort_by_count};
pub use detector::ScraperDetector;
pub use error::Error;
pub use evidence::{EvidenceWriter, OrderedLineWriter, SuspectLines};
pub use scope::{InputStatus, Period, ReportScope};
pub use selector::Selector;
pub use suspect::{Confidence, PageViewCount, ScraperReport, Suspect, SuspectKind, Timeline};
