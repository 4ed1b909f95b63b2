//! Decides when a layout is inferred: if no known format matches, or if one matches only in part.

use crate::definition::FormatDefinition;
use crate::detect::sampler::{FormatSampler, MAX_SAMPLE_RECORDS, MAX_WRAPPERS, MIN_SAMPLE_RECORDS};
use crate::field::Field;
use crate::format::{DetectedFormat, FormatId, Syntax};
use crate::infer::changed_layout::ChangedLayouts;
use crate::infer::error::InferenceError;
use crate::infer::infer_layout;
use crate::infer::known_layout::{
    LayoutFit, assess_line, has_numeric_host_headers, has_other_fields,
};
use crate::layout::Layout;
use crate::lines::{self, Line};
use crate::server_message::{is_error_log_line, looks_like_request};
use crate::wrapper::{Unwrapper, Wrapper};

/// About the number of lines in a head of typical requests.
const MAX_HEAD_LINES: usize = 8 * MAX_SAMPLE_RECORDS;

/// This many lines establish a layout even if most lines lack it, because a client has added separators
/// to their unquoted values.
const MIN_MINORITY_LINES: usize = 8;

/// The wrappers inside which a layout is inferred. Other prefixes become columns of the layout.
const WRAPPERS: [Wrapper; 7] = [
    Wrapper::Cri,
    Wrapper::Syslog,
    Wrapper::Timestamp,
    Wrapper::Compose,
    Wrapper::Grep,
    Wrapper::Docker,
    Wrapper::JsonMessage,
];

/// The non-blank lines at the start of a file, without their wrappers.
struct HeadLines<'a> {
    text: &'a [u8],
    lines: Vec<Line>,
}

impl<'a> HeadLines<'a> {
    fn iter_bodies(&self) -> impl Iterator<Item = &'a [u8]> {
        self.lines.iter().map(|line| &self.text[line.body.range()])
    }

    /// The lines that may be requests. A log need not have methods or user agents, so a line without
    /// either is omitted only if some line has one.
    fn list_requests(&self) -> Vec<&'a [u8]> {
        let is_text = |line: &&[u8]| !line.starts_with(b"{") && !is_error_log_line(line);
        let lines = Vec::from_iter(self.iter_bodies().filter(is_text));
        let requests = lines
            .iter()
            .copied()
            .filter(|line| looks_like_request(line));
        let requests = Vec::from_iter(requests);
        if requests.is_empty() { lines } else { requests }
    }

    /// Up to `MAX_SAMPLE_RECORDS` requests at even intervals, so that a burst from one client does not
    /// fill the sample.
    fn sample_requests(&self) -> Vec<&'a [u8]> {
        let requests = self.list_requests();
        let interval = requests.len().div_ceil(MAX_SAMPLE_RECORDS).max(1);
        requests.into_iter().step_by(interval).collect()
    }

    fn list_matches(&self, layout: &Layout) -> Vec<Line> {
        let is_match = |line: &&Line| assess_line(layout, &self.text[line.body.range()]).is_some();
        self.lines.iter().filter(is_match).copied().collect()
    }
}

struct InferredFormat {
    detected: DetectedFormat,
    /// The number of lines of the head that match the layout.
    match_count: usize,
}

impl FormatSampler<'_> {
    /// Returns the format of `text`, given the `known` format that was detected in it.
    pub(super) fn apply_inference(
        &mut self,
        text: &[u8],
        known: Option<DetectedFormat>,
    ) -> Result<DetectedFormat, Option<InferenceError>> {
        let mut detected = self.select_format(text, known)?;
        if let Some(changed_layouts) = &mut detected.changed_layouts {
            changed_layouts.set_head(text, &detected.wrappers);
        }
        Ok(detected)
    }

    fn select_format(
        &mut self,
        text: &[u8],
        known: Option<DetectedFormat>,
    ) -> Result<DetectedFormat, Option<InferenceError>> {
        if !self.registry.allows_inference() || lines::has_cr_line_endings(text) {
            return known.ok_or(None);
        }
        let Some(mut known) = known else {
            let lines = lines::iter_non_blank_lines(text).take(MAX_HEAD_LINES);
            let head = HeadLines {
                text,
                lines: lines.collect(),
            };
            return Ok(self.infer_inside_wrappers(&head, 0)?.detected);
        };
        let layout = match known.syntax {
            Syntax::Registered(FormatId::Layout(index)) => &self.registry.layouts()[index],
            _ => return Ok(known),
        };
        if !layout.definition.is_web_server_layout() || known.record_depth.is_some() {
            return Ok(known);
        }
        let mut unwrapper = Unwrapper::default();
        // Most files end here, so that many small ones are not slower to read.
        let head = self.unwrap_head(&mut unwrapper, text, &known.wrappers, MIN_SAMPLE_RECORDS);
        let is_exact = |line| assess_line(layout, line) == Some(LayoutFit::Exact);
        if head.iter_bodies().all(is_exact) {
            known.changed_layouts = head.iter_bodies().next().map(ChangedLayouts::new);
            return Ok(known);
        }
        let head = self.unwrap_head(&mut unwrapper, text, &known.wrappers, MAX_HEAD_LINES);
        match self.improve_layout(&head, layout) {
            Ok(Some(inferred)) => {
                let wrappers = known.wrappers;
                return Ok(DetectedFormat {
                    wrappers,
                    ..inferred
                });
            }
            Err((LayoutFit::Misplaced, error)) if error.has_remedy() => return Err(Some(error)),
            Err((_, error)) if error.has_remedy() => known.ambiguity = Some(error.to_string()),
            _ => {}
        }
        let reference_line = (head.iter_bodies()).find(|line| assess_line(layout, line).is_some());
        known.changed_layouts = reference_line.map(ChangedLayouts::new);
        Ok(known)
    }

    fn unwrap_head<'a>(
        &mut self,
        unwrapper: &'a mut Unwrapper,
        text: &'a [u8],
        wrappers: &[Wrapper],
        line_count: usize,
    ) -> HeadLines<'a> {
        let mut lines = Vec::from_iter(lines::iter_non_blank_lines(text).take(line_count));
        let text = unwrapper.remove_wrappers(wrappers, self.json_parser, text, &mut lines);
        HeadLines { text, lines }
    }

    /// Returns an inferred format if it reads more of `head` than the known `layout` does. An error
    /// comes with the fit of `layout`.
    fn improve_layout(
        &mut self,
        head: &HeadLines,
        layout: &Layout,
    ) -> Result<Option<DetectedFormat>, (LayoutFit, InferenceError)> {
        let requests = head.sample_requests();
        let fits = Vec::from_iter(requests.iter().map(|line| assess_line(layout, line)));
        let is_majority = |fit| 2 * fits.iter().filter(|&&other| other == fit).count() > fits.len();
        let is_misplaced = is_majority(Some(LayoutFit::Misplaced));
        if is_misplaced && has_numeric_host_headers(layout, &head.list_requests()) {
            return Ok(None);
        }
        let options = self.registry.get_time_options();
        if is_misplaced || is_majority(None) {
            let fit = match is_misplaced {
                true => LayoutFit::Misplaced,
                false => LayoutFit::Exact,
            };
            let (format, _) =
                infer_layout(&requests, None, &options).map_err(|error| (fit, error))?;
            let inferred = self.sample_inferred_layout(head, format, FormatDefinition::generic());
            return Ok(inferred.ok().map(|inferred| inferred.detected));
        }
        let is_extended = |fit: &&LayoutFit| **fit == LayoutFit::ExtraColumns;
        let extended_count = fits.iter().flatten().filter(is_extended).count();
        // The unit of a duration is in the layout's variable, which inference does not preserve.
        if 2 * extended_count <= fits.iter().flatten().count()
            || layout.fields.contains(Field::Duration)
        {
            return Ok(None);
        }
        let (format, inferred_layout) = infer_layout(&requests, Some(layout), &options)
            .map_err(|error| (LayoutFit::ExtraColumns, error))?;
        let compare_layouts = |line: &&[u8]| has_other_fields(layout, &inferred_layout, line);
        if requests.iter().find_map(compare_layouts) != Some(true) {
            return Ok(None);
        }
        let inferred = self.sample_inferred_layout(head, format, layout.definition);
        Ok(inferred.ok().map(|inferred| inferred.detected))
    }

    /// Infers the layout of `head` after removing its wrappers, unless more lines match a layout that
    /// is inferred from the whole lines. `depth` is the number of wrappers already removed.
    fn infer_inside_wrappers(
        &mut self,
        head: &HeadLines,
        depth: usize,
    ) -> Result<InferredFormat, InferenceError> {
        let (mut wrapped, mut wrapped_error) = (None, None);
        let can_wrap = |wrapper: &Wrapper| match wrapper {
            // The first of several columns that are separated by bars is not a container's name.
            Wrapper::Compose => !(head.iter_bodies().take(MIN_SAMPLE_RECORDS))
                .all(|line| memchr::memmem::find_iter(line, b" | ").count() > 2),
            _ => depth == 0 || !wrapper.splits_lines(),
        };
        for wrapper in WRAPPERS.into_iter().filter(can_wrap) {
            let has_wrapper = |line: &&Line| {
                (wrapper.extract_message(self.json_parser, head.text, line, &mut Vec::new()))
                    .is_some()
            };
            let wrapped_count = head.lines.iter().filter(has_wrapper).count();
            if depth == MAX_WRAPPERS || 2 * wrapped_count <= head.lines.len() {
                continue;
            }
            let (mut unwrapper, mut lines) = (Unwrapper::default(), head.lines.clone());
            let text =
                unwrapper.remove_wrappers(&[wrapper], self.json_parser, head.text, &mut lines);
            match self.infer_inside_wrappers(&HeadLines { text, lines }, depth + 1) {
                Ok(mut inferred) => {
                    inferred.detected.wrappers.insert(0, wrapper);
                    wrapped = Some(inferred);
                    break;
                }
                Err(error) => wrapped_error = wrapped_error.max(Some(error)),
            }
        }
        let options = self.registry.get_time_options();
        let whole =
            infer_layout(&head.sample_requests(), None, &options).and_then(|(format, _)| {
                self.sample_inferred_layout(head, format, FormatDefinition::generic())
            });
        // A wrapper may have taken the first record's time, which hides that there are two.
        if let Some(wrapped) = wrapped
            && !matches!(whole, Err(InferenceError::JoinedRecords))
        {
            let is_better = |whole: &InferredFormat| whole.match_count > wrapped.match_count;
            return Ok(whole.ok().filter(is_better).unwrap_or(wrapped));
        }
        match (whole, wrapped_error) {
            (_, Some(error)) if error.has_remedy() => Err(error),
            (Err(InferenceError::NoColumns), Some(error)) => Err(error),
            (whole, _) => whole,
        }
    }

    /// Returns the format of the lines of `head` that match the format string `format`. It has the
    /// name and the remedies of `definition`.
    fn sample_inferred_layout(
        &mut self,
        head: &HeadLines,
        format: String,
        definition: &'static FormatDefinition,
    ) -> Result<InferredFormat, InferenceError> {
        let registry = (self.registry.with_layout(&format, definition))
            .map_err(|_| InferenceError::AmbiguousSeparators)?;
        let index = registry.layouts().len() - 1;
        let matches = head.list_matches(&registry.layouts()[index]);
        // One or two example lines in a text document do not make it a log.
        let is_example = matches.len() < MIN_SAMPLE_RECORDS && 3 * matches.len() < head.lines.len();
        let is_rare =
            matches.len() < MIN_MINORITY_LINES && 3 * matches.len() < head.list_requests().len();
        if is_example || is_rare {
            return Err(InferenceError::VariableColumns);
        }
        let mut sampler = FormatSampler {
            registry: &registry,
            json_parser: self.json_parser,
            is_inside_prefix: false,
        };
        let format_id = FormatId::Layout(index);
        let sample = sampler.sample_lines(head.text, matches.iter().copied(), Some(format_id));
        let mut detected = sample.ok_or(InferenceError::VariableColumns)?.detected;
        if matches!(detected.syntax, Syntax::Registered(winner) if winner == format_id) {
            detected.set_inferred_layout(format);
            let reference_line = &head.text[matches[0].body.range()];
            detected.changed_layouts = Some(ChangedLayouts::new(reference_line));
        }
        Ok(InferredFormat {
            detected,
            match_count: matches.len(),
        })
    }
}
