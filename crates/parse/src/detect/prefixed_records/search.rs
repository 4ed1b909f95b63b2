//! Tests the prefixes that a line may have, and selects the one that leaves records.

use crate::detect::sampler::{FormatSample, FormatSampler, MAX_SAMPLE_RECORDS};
use crate::lines::Line;
use crate::server_message::looks_like_request;
use crate::wrapper::collector_prefix::CollectorPrefix;
use crate::wrapper::word::{WordKind, split_prefix_word};
use crate::wrapper::{Unwrapper, Wrapper};

/// The number of lines on which each candidate is tested.
const TRIAL_LINES: usize = 5;
/// Candidates come from two lines, because the first may be a fragment.
const CANDIDATE_LINES: usize = 2;

impl FormatSample {
    /// Whether most lines are records, and have no prefix.
    pub fn is_clean(&self) -> bool {
        2 * self.count_intact_records() > self.parsed_count + self.unparsed_count
    }

    pub fn count_intact_records(&self) -> usize {
        self.parsed_count - self.absorbed_prefix_count
    }
}

impl FormatSampler<'_> {
    /// Finds the shortest prefix after which most requests in `lines` are records, and samples
    /// those. `depth` is the number of wrappers already removed.
    pub fn sample_prefixed_records(
        &mut self,
        text: &[u8],
        lines: impl Iterator<Item = Line> + Clone,
        depth: usize,
    ) -> Option<FormatSample> {
        let requests: Vec<Line> = (lines.clone().take(MAX_SAMPLE_RECORDS))
            .filter(|line| looks_like_request(&text[line.body.range()]))
            .take(TRIAL_LINES)
            .collect();
        let mut selected = None;
        'lines: for line in requests.iter().take(CANDIDATE_LINES) {
            let line = &text[line.body.range()];
            for prefix in CollectorPrefix::list_candidates(line) {
                let has_prefix = |line: &&Line| prefix.strip(&text[line.body.range()]).is_some();
                let prefixed: Vec<Line> = requests.iter().filter(has_prefix).copied().collect();
                if 2 * prefixed.len() <= requests.len() {
                    continue;
                }
                let Some(sample) = self.sample_after_prefix(prefix, text, prefixed, depth) else {
                    continue;
                };
                if !sample.is_clean() || sample.parsed_count < CANDIDATE_LINES.min(requests.len()) {
                    continue;
                }
                let bodies = lines.clone().map(|line| &text[line.body.range()]);
                if prefix.removes_request_field(bodies.filter(|body| looks_like_request(body))) {
                    break 'lines;
                }
                selected = Some(prefix);
                // After a prefix, a name without a dot is more likely a container than a host.
                let first_word = prefix.strip(line).and_then(split_prefix_word);
                let starts_with_name = sample.detected.name.starts_with("vhost")
                    && first_word
                        .is_some_and(|(word, _)| WordKind::classify(word) == WordKind::Name);
                if !starts_with_name {
                    break 'lines;
                }
            }
        }
        // A download may start with metadata, which would hide an inner wrapper.
        let records = lines.skip_while(|line| !looks_like_request(&text[line.body.range()]));
        self.sample_after_prefix(selected?, text, records.collect(), depth)
    }

    fn sample_after_prefix(
        &mut self,
        prefix: CollectorPrefix,
        text: &[u8],
        mut lines: Vec<Line>,
        depth: usize,
    ) -> Option<FormatSample> {
        let (wrapper, mut unwrapper) = (Wrapper::Prefix(prefix), Unwrapper::default());
        let text = unwrapper.remove_wrappers(&[wrapper], self.json_parser, text, &mut lines);
        let mut sampler = FormatSampler {
            registry: self.registry,
            json_parser: self.json_parser,
            is_inside_prefix: true,
        };
        let sample = sampler.sample_known_wrappers(text, lines.into_iter(), depth + 1)?;
        Some(sample.wrap_in(wrapper))
    }
}
