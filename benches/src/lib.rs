//! Generates seeded web traffic for which the correct report is known by construction.
//!
//! [`Traffic`] yields the requests, [`render()`] writes them in any [`Format`] or [`Shape`], and [`Truth`] sums
//! the figures that a report must show, given [`robots_txt`] and the lists from [`write_ranges`].
//! This crate shares no code with crawltally, so a bug cannot cancel itself out in a comparison.
//!
//! ```
//! use crawltally_bench::{Format, Options, Traffic, Truth, render};
//!
//! let options = Options { requests: 500, ..Options::default() };
//! let requests: Vec<_> = Traffic::new(&options).collect();
//! let log = render(Format::Combined, None, &requests);
//! let lines = log.iter().filter(|&&byte| byte == b'\n').count();
//! assert_eq!(Truth::of(&requests).totals.hits, lines as u64);
//! ```

#![forbid(unsafe_code)]

mod addresses;
mod bots;
mod browsers;
mod diurnal;
mod options;
mod random;
mod ranges;
mod render;
mod request;
mod robots;
mod scenario;
mod site;
mod small_site;
mod traffic;
mod truth;
mod variations;

pub use options::Options;
pub use ranges::write_ranges;
pub use render::{Field, Format, LogWriter, Shape, Wrapper, render, render_shape};
pub use request::{Claim, Request, Verdict};
pub use robots::robots_txt;
pub use scenario::{Scenario, Score, Scraper, print_scores};
pub use small_site::{Anonymisation, LoggedRequest, ProxyKind, Sender, SiteProfile, SmallSite};
pub use traffic::Traffic;
pub use truth::{BotTruth, Counts, Totals, Truth};
