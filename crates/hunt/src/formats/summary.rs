//! The summary sentences that the text, Markdown and HTML formats share.

use crawltally_render::units::{format_bytes, format_count, format_list, format_quantity};
use crawltally_render::{FailureGroup, group_failures};
use jiff::Timestamp;

use crate::scope::ReportScope;
use crate::suspect::{ScraperReport, Suspect};

/// JSON output lists every input.
const MAX_LISTED_INPUTS: usize = 10;

impl ScraperReport {
    pub(super) fn format_headline(&self) -> String {
        let suspects = match self.suspects.len() as u64 + self.omitted_suspects {
            0 => "No suspects".into(),
            count => format_quantity(count, "suspect"),
        };
        let requests = format_quantity(self.examined, "request");
        let selection = match self.omitted_suspects {
            0 => String::new(),
            count => format!("; the filters omit {}", format_count(count)),
        };
        format!("{suspects} among {requests} with a browser user agent{selection}.")
    }
}

impl ReportScope {
    /// Returns sentences on what was read.
    pub(super) fn describe_inputs(&self) -> Vec<String> {
        let inputs = self
            .inputs
            .iter()
            .filter(|input| input.skip_reason.is_none());
        let mut sentences = vec![format!(
            "Read {} from {}; {} could not be parsed.",
            format_quantity(self.lines.total(), "line"),
            format_list(inputs.map(|input| &input.path), 3),
            format_count(self.lines.rejected)
        )];
        sentences.push(match self.period {
            Some(period) => format!(
                "The requests span {}.",
                format_period(period.from, period.to)
            ),
            None if self.filters.is_empty() => "The inputs contain no requests.".into(),
            None => "No request matches the filters.".into(),
        });
        sentences
    }

    /// Returns sentences on the filters, sampling and the failed inputs, which limit the report.
    pub(super) fn list_notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.filters.is_empty() {
            notices.push(format!("Filtered by {}", self.filters.join(" ")));
        }
        if self.is_sampled {
            notices.push(
                "The log is sampled, and each record is counted once. The real requests and \
                 bandwidth are higher, and a scraper can be missed."
                    .into(),
            );
        }
        let failures =
            (self.inputs.iter()).filter_map(|input| Some((&*input.path, input.error.as_deref()?)));
        let failures = group_failures(failures);
        let (listed, omitted) = failures.split_at(MAX_LISTED_INPUTS.min(failures.len()));
        notices.extend(
            listed
                .iter()
                .map(|group| format!("Not read in full: {group}")),
        );
        if let remaining_count @ 1.. = omitted.iter().map(FailureGroup::input_count).sum() {
            notices.push(format!(
                "Not read in full: {}.",
                format_quantity(remaining_count, "more input")
            ));
        }
        notices
    }
}

impl Suspect {
    /// Returns sentences on what the suspect requested, what it received, and when.
    pub(super) fn describe_totals(&self) -> Vec<String> {
        let addresses = match (self.addresses, self.hits_without_address) {
            (0, _) => String::new(),
            (count, 0) => format!(" from {}", format_quantity(count, "IP address")),
            (count, _) => format!(" from at least {}", format_quantity(count, "IP address")),
        };
        let mut sentences = vec![
            format!(
                "It made {}{addresses}, asked for {} and used {} of bandwidth.",
                format_quantity(self.hits, "request"),
                format_quantity(self.pages, "distinct page"),
                format_bytes(self.bytes)
            ),
            format!(
                "The site served {} ({}) and blocked {}.",
                format_quantity(self.served_hits, "request"),
                format_quantity(self.served_pages, "distinct page"),
                format_count(self.blocked_hits)
            ),
        ];
        if let Some(hits) = self.matching_hits {
            sentences.push(format!(
                "The filters match {} of its requests; the other figures cover all of them.",
                format_count(hits)
            ));
        }
        if self.hits_without_address > 0 {
            sentences.push(format!(
                "The log lacks the client's IP address for {}.",
                format_quantity(self.hits_without_address, "request")
            ));
        }
        let exception = match self.hits_outside_period {
            0 => String::new(),
            count => format!(
                ", apart from {}",
                format_quantity(count, "outlying request")
            ),
        };
        sentences.push(format!(
            "It was active from {}{exception}.",
            format_period(self.from, self.to)
        ));
        sentences
    }
}

fn format_period(from: Timestamp, to: Timestamp) -> String {
    let [from, to] = [from, to].map(|time| time.strftime("%Y-%m-%d %H:%M"));
    format!("{from} to {to} UTC")
}
