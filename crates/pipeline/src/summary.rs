//! The line counts and errors of a scan, by input. Every line is parsed, rejected or skipped.

use std::fmt;
use std::ops::AddAssign;

use crawltally_parse::Field;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::hostless_log::HostlessLog;
use crate::input_error::{InputError, InputErrorKind};
use crate::overlap::UndecidedOverlap;

/// A stream is abandoned once it exceeds this ratio and either of the two line counts below.
pub(crate) const MAX_NON_REQUEST_LINES_PER_REQUEST: u64 = 1_000;
const MAX_REJECTED_LINES: u64 = 1_000_000;
/// Higher than `MAX_REJECTED_LINES`, because a valid log can consist mostly of server messages.
const MAX_NON_REQUEST_LINES: u64 = 20_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineCounts {
    pub parsed: u64,
    pub rejected: u64,
    /// Blank lines, headers, server messages and duplicate records of a request.
    pub skipped: u64,
    /// The number of `skipped` lines that are duplicate records.
    pub duplicates: u64,
}

impl LineCounts {
    pub fn total(&self) -> u64 {
        self.parsed + self.rejected + self.skipped
    }

    /// Whether a stream that starts with these lines has too few requests to be worth parsing.
    pub(crate) fn exceeds_non_request_limit(&self) -> bool {
        let non_request_count = self.rejected + self.skipped.saturating_sub(self.duplicates);
        (self.rejected >= MAX_REJECTED_LINES || non_request_count >= MAX_NON_REQUEST_LINES)
            && non_request_count > self.parsed * MAX_NON_REQUEST_LINES_PER_REQUEST
    }
}

impl AddAssign for LineCounts {
    fn add_assign(&mut self, other: Self) {
        self.parsed += other.parsed;
        self.rejected += other.rejected;
        self.skipped += other.skipped;
        self.duplicates += other.duplicates;
    }
}

/// One file, pipe, object or archive member.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputSummary {
    pub path: String,
    pub format: Option<String>,
    pub lines: LineCounts,
    /// Set if the input was unreadable, truncated or mostly rejected.
    pub error: Option<InputError>,
    /// Set if the input was skipped, which is not an error.
    pub skip_reason: Option<SkipReason>,
    /// The fields that a report needs and the input's format lacks.
    pub missing_fields: Vec<Field>,
    pub caveats: Vec<String>,
    pub is_anonymised: bool,
    pub inferred_proxies: Vec<IpNet>,
    /// Set if requests were left out because other logs have them.
    pub overlap: Option<Overlap>,
    /// Set if requests were counted although other logs may have them.
    pub undecided_overlap: Option<UndecidedOverlap>,
    /// Set if the scan checked bot requests without a host against robots.txt.
    pub hostless_log: Option<HostlessLog>,
}

/// The requests of an input that were counted in other logs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overlap {
    pub request_count: u64,
    /// The log that has most of them.
    pub path: String,
}

/// Why an input was not counted, although nothing is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    /// All of its requests were counted in other logs, most or all of them under this path.
    DuplicateOf(String),
    NotAnAccessLog,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::DuplicateOf(path) => write!(f, "a copy of {path}"),
            Self::NotAnAccessLog => f.write_str("not an access log"),
        }
    }
}

impl InputSummary {
    /// Whether the input was skipped because it is not an access log.
    pub fn is_not_access_log(&self) -> bool {
        self.skip_reason == Some(SkipReason::NotAnAccessLog)
    }

    /// The path of the counted log that this input duplicates.
    pub fn duplicate_of(&self) -> Option<&str> {
        match &self.skip_reason {
            Some(SkipReason::DuplicateOf(path)) => Some(path),
            _ => None,
        }
    }

    /// Returns an error if more records were rejected than parsed.
    pub(crate) fn check_rejection_rate(&self) -> Option<InputError> {
        let LineCounts {
            parsed, rejected, ..
        } = self.lines;
        let format = self.format.as_ref().filter(|_| rejected > parsed)?;
        let message = format!(
            "{rejected} of {} records do not match the {format} format; \
             run `crawltally inspect` to see why, or set --log-format",
            rejected + parsed
        );
        Some(InputError {
            kind: InputErrorKind::MostlyRejected,
            message,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RejectedLine {
    pub path: String,
    pub line: u64,
    pub reason: String,
    /// The line, truncated and redacted.
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct ScanSummary {
    /// In input order.
    pub inputs: Vec<InputSummary>,
    /// The first few rejected lines.
    pub rejected_samples: Vec<RejectedLine>,
}

impl ScanSummary {
    /// How many rejected lines are shown.
    pub const MAX_REJECTED_SAMPLES: usize = 5;

    pub fn line_counts(&self) -> LineCounts {
        let mut lines = LineCounts::default();
        self.inputs.iter().for_each(|input| lines += input.lines);
        lines
    }

    /// The path and the error message of each input that failed.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &str)> {
        self.inputs
            .iter()
            .filter_map(|input| Some((&*input.path, &*input.error.as_ref()?.message)))
    }

    /// Whether any input was a log. An empty one counts, unless another input failed.
    pub fn has_readable_log(&self) -> bool {
        self.inputs.iter().any(|input| input.lines.parsed > 0)
            || self.failures().next().is_none()
                && self.inputs.iter().any(|input| input.skip_reason.is_none())
    }
}
