//! The configuration that decides how logs are read and how their requests are classified.

use std::sync::{Arc, OnceLock};

use crawltally_bots::{Classifier, Verifier};
use crawltally_parse::Detector;
use crawltally_robots::{RobotsDoubts, RobotsHistory};
use crawltally_source::{Input, ReadOptions};
use jiff::tz::TimeZone;

use crate::overlap::DisjointInputs;
use crate::text_fallback::TextFallback;

/// Receives the number of input bytes, before decompression, read since its last call.
pub type ProgressCallback = Arc<dyn Fn(u64) + Send + Sync>;

/// Reads, deduplicates, parses, enriches and filters logs. Every command that reads logs uses one.
pub struct Pipeline {
    pub read_options: ReadOptions,
    pub detector: Detector,
    pub verifier: Verifier,
    pub robots_history: RobotsHistory,
    /// Where disallowed requests are not violations. Empty until a scan has collected the evidence.
    pub robots_doubts: RobotsDoubts,
    /// The host of requests whose log names none, in canonical form.
    pub default_host: Option<String>,
    /// The time zone in which days begin.
    pub timezone: TimeZone,
    /// Whether to count both of two logs that have the same requests in different records.
    pub allows_overlap: bool,
    pub(crate) disjoint_inputs: DisjointInputs,
    pub(crate) text_fallback: TextFallback,
    /// Called at the start of each scan, with its inputs.
    pub start_progress: fn(&[Input]) -> ProgressCallback,
    /// Built on first use, because a report from a store classifies no user agent.
    classifier: OnceLock<Classifier>,
}

impl Pipeline {
    /// A pipeline with no robots.txt rules, days in UTC and no progress display.
    pub fn new(detector: Detector, verifier: Verifier) -> Self {
        Self {
            read_options: ReadOptions::default(),
            detector,
            verifier,
            robots_history: RobotsHistory::default(),
            robots_doubts: RobotsDoubts::default(),
            default_host: None,
            timezone: TimeZone::UTC,
            allows_overlap: false,
            disjoint_inputs: DisjointInputs::default(),
            text_fallback: TextFallback::default(),
            start_progress: ignore_progress,
            classifier: OnceLock::new(),
        }
    }

    pub(crate) fn classifier(&self) -> &Classifier {
        self.classifier
            .get_or_init(|| Classifier::new(self.verifier.catalogue()))
    }
}

/// A [`Pipeline::start_progress`] that displays nothing.
pub fn ignore_progress(_inputs: &[Input]) -> ProgressCallback {
    Arc::new(|_| {})
}
