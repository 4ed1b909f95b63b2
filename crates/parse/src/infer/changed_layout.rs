//! Follows a layout that changes within a file.
//!
//! The layout of a line is inferred from that line, its chunk and the head of its file alone, so the
//! result does not depend on the order in which threads parse chunks.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use foldhash::HashMap;

use super::assignment::Assignment;
use super::cells::Separator;
use super::chunk_sizes::ChunkSizeColumns;
use super::format_string::write_format_string;
use super::hints::PositionHints;
use super::known_sizes::KnownSizes;
use super::sample::{Column, ColumnSample};
use super::{assign_fields, values};
use crate::field::{Field, FieldSet};
use crate::json::parser::JsonParser;
use crate::layout::Layout;
use crate::lines;
use crate::record::{Record, Span};
use crate::rejection::Rejection;
use crate::value::time::TimestampOptions;
use crate::wrapper::{Unwrapper, Wrapper};

const MAX_CACHED_LAYOUTS: usize = 256;
const MAX_REPORTED_LAYOUTS: usize = 4;
const MAX_HEAD_BYTES: usize = 128 << 10;

/// The layout of one line.
pub(super) struct InferredLayout {
    pub format: String,
    pub layout: Arc<Layout>,
    column_count: usize,
}

/// The state for inferring the layouts of one file's later lines.
pub(crate) struct ChangedLayouts {
    /// A line in the layout of the head.
    pub(super) reference_line: Vec<u8>,
    /// The first lines of the file, and their wrappers. They are parsed only if a size is ambiguous.
    head: (Vec<u8>, Vec<Wrapper>),
    head_sizes: OnceLock<KnownSizes>,
    /// One for each of `Separator::ALL`.
    hints: OnceLock<Vec<PositionHints>>,
    layouts: RwLock<HashMap<String, Option<Arc<Layout>>>>,
    /// For each column count, the format string with the most fields, and their number. A line with
    /// absent values shows fewer of them.
    reported: RwLock<BTreeMap<usize, (usize, String)>>,
    /// The headers that have swapped columns with the user agent.
    swapped_fields: RwLock<FieldSet>,
}

impl ChangedLayouts {
    pub fn new(reference_line: &[u8]) -> Self {
        Self {
            reference_line: reference_line.into(),
            head: Default::default(),
            head_sizes: OnceLock::new(),
            swapped_fields: RwLock::default(),
            hints: OnceLock::new(),
            layouts: RwLock::default(),
            reported: RwLock::default(),
        }
    }

    pub fn set_head(&mut self, text: &[u8], wrappers: &[Wrapper]) {
        let prefix = &text[..text.len().min(MAX_HEAD_BYTES)];
        let text = lines::trim_partial_line(prefix, prefix.len() == text.len());
        self.head = (text.into(), wrappers.into());
    }

    fn get_head_sizes(&self, head_layout: &Layout) -> &KnownSizes {
        self.head_sizes.get_or_init(|| {
            let ((text, wrappers), mut unwrapper) = (&self.head, Unwrapper::default());
            let mut lines = Vec::from_iter(lines::iter_non_blank_lines(text));
            let text =
                unwrapper.remove_wrappers(wrappers, &mut JsonParser::default(), text, &mut lines);
            let mut sizes = KnownSizes::default();
            for line in lines {
                sizes.add_line(head_layout, &text[line.body.range()]);
            }
            sizes
        })
    }

    /// Describes the changes that have been followed so far.
    pub fn describe_changes(&self) -> Vec<String> {
        let reported = self.reported.read().unwrap_or_else(PoisonError::into_inner);
        let layouts = (reported.values().take(MAX_REPORTED_LAYOUTS))
            .map(|(_, format)| format!("Some lines have another layout, inferred as '{format}'"));
        let swapped_fields = (self.swapped_fields.read()).unwrap_or_else(PoisonError::into_inner);
        let swaps = swapped_fields.iter().map(|field| {
            format!(
                "In some lines, the agent and {} columns are swapped. They were read in that order.",
                field.name()
            )
        });
        layouts.chain(swaps).collect()
    }

    /// Records the headers in `fields` for [`Self::describe_changes`].
    pub fn report_swapped_fields(&self, fields: FieldSet) {
        if fields != FieldSet::default() {
            let mut all = (self.swapped_fields.write()).unwrap_or_else(PoisonError::into_inner);
            *all = *all | fields;
        }
    }

    /// Infers the layout of `line`, which `head_layout` does not match. Returns an error if the line is
    /// ambiguous, truncated or not a request.
    pub(super) fn infer_layout(
        &self,
        line: &[u8],
        head_layout: &Layout,
        size_columns: &ChunkSizeColumns,
        time_options: &TimestampOptions,
    ) -> Result<InferredLayout, Rejection> {
        let create_hints = |separator| {
            ColumnSample::from_line(&self.reference_line, separator)
                .map(|sample| PositionHints::new(&sample, head_layout))
                .unwrap_or_default()
        };
        let all_hints = (self.hints).get_or_init(|| Separator::ALL.map(create_hints).into());
        // The head's separator is tried first, because a client can put the others into values.
        let mut candidates = Vec::from_iter(Separator::ALL.into_iter().zip(all_hints));
        candidates.sort_by_key(|(_, hints)| hints.find_index(Field::Status).is_none());
        for (separator, hints) in candidates {
            let Some(sample) = ColumnSample::from_line(line, separator) else {
                continue;
            };
            let mut assignment = Assignment::new(&sample, Some(hints));
            if assign_fields(&mut assignment, time_options).is_err() {
                continue;
            }
            if let [(Field::Bytes, _)] = assignment.ambiguities[..] {
                let head_sizes = self.get_head_sizes(head_layout);
                size_columns.resolve_ambiguity(&mut assignment, separator, head_layout, head_sizes);
            }
            let is_corrupt = (assignment.find_index(Field::Time))
                .is_none_or(|time_index| hints.has_same_columns(&sample.columns, time_index))
                && !hints.is_only_host_added(&assignment.fields);
            let is_request = !is_corrupt
                && !has_prose(&assignment)
                && !lacks_fields(&assignment, head_layout)
                && !is_truncated(line, &assignment, head_layout);
            return match assignment.ambiguities[..] {
                [] if is_request => {
                    (self.compile(&sample, &assignment.fields)).ok_or(Rejection::LayoutMismatch)
                }
                [(Field::Bytes, _)] if is_request => Err(Rejection::AmbiguousSize),
                _ => Err(Rejection::LayoutMismatch),
            };
        }
        Err(Rejection::LayoutMismatch)
    }

    /// Returns the layout in which the columns of `sample` have `fields`.
    fn compile(&self, sample: &ColumnSample, fields: &[Option<Field>]) -> Option<InferredLayout> {
        let format = write_format_string(sample, fields);
        let layouts = self.layouts.read().unwrap_or_else(PoisonError::into_inner);
        let cached = layouts.get(&format).cloned();
        drop(layouts);
        let layout = cached.unwrap_or_else(|| {
            let layout = Layout::from_user_format(&format).ok().map(Arc::new);
            let mut layouts = self.layouts.write().unwrap_or_else(PoisonError::into_inner);
            if layouts.len() == MAX_CACHED_LAYOUTS {
                layouts.clear();
            }
            layouts.insert(format.clone(), layout.clone());
            layout
        })?;
        (sample.match_layout(&layout, 0)? == fields).then_some(InferredLayout {
            format,
            layout,
            column_count: fields.len(),
        })
    }

    /// Records `inferred` for [`Self::describe_changes`].
    pub(super) fn report_layout(&self, inferred: &InferredLayout) {
        let entry = (
            inferred.layout.fields.iter().count(),
            inferred.format.clone(),
        );
        let reported = self.reported.read().unwrap_or_else(PoisonError::into_inner);
        let is_improvement = reported.get(&inferred.column_count) < Some(&entry);
        drop(reported);
        if is_improvement {
            let mut reported = (self.reported.write()).unwrap_or_else(PoisonError::into_inner);
            let best = reported.entry(inferred.column_count).or_default();
            *best = entry.max(std::mem::take(best));
        }
    }
}

/// Whether the line has consecutive words outside any field. It is then a message, in which a client's
/// text may imitate a request.
fn has_prose(assignment: &Assignment) -> bool {
    let is_word = |index: usize| {
        let column = &assignment.columns[index];
        let word = column.values[0]
            .strip_suffix(b":")
            .unwrap_or(column.values[0]);
        assignment.fields[index].is_none()
            && column.label.is_empty()
            && column.opening.is_empty()
            && word.len() > 1
            && word.iter().all(u8::is_ascii_alphabetic)
    };
    (1..assignment.columns.len()).any(|index| {
        assignment.columns[index].separator_before == b" " && is_word(index - 1) && is_word(index)
    })
}

/// Whether the line lacks the size or the user agent that `head_layout` has, as an application's
/// message about a request does. An absent value may be either of them.
fn lacks_fields(assignment: &Assignment, head_layout: &Layout) -> bool {
    let is_missing = |field| head_layout.fields.contains(field) && !assignment.has_field(field);
    let has_absent_value = |field| {
        let is_absent = |column: &Column| values::is_absent(column.values[0]);
        assignment.list_hinted(field).is_empty()
            && !assignment.list_candidates(field, is_absent).is_empty()
    };
    [Field::Bytes, Field::UserAgent]
        .into_iter()
        .any(|field| is_missing(field) && !has_absent_value(field))
}

/// Whether `line` is the start of a line in `head_layout`. If it ends with a quoted user agent, or a
/// quoted column after one, or if its user agent has moved, columns are no longer logged instead.
/// The same holds if it has every field, and ends in a column that is not read.
fn is_truncated(line: &[u8], assignment: &Assignment, head_layout: &Layout) -> bool {
    let has_field = |field| assignment.has_field(field);
    if assignment.fields.last() == Some(&None) && head_layout.fields.iter().all(has_field) {
        return false;
    }
    let body = Span::new(0, line.len());
    let (Err(matched_len), Some(last)) = (
        head_layout.parse_line(line, body, true, &mut Record::default()),
        assignment.columns.last(),
    ) else {
        return false;
    };
    let has_agent = (assignment.find_column(Field::UserAgent))
        .is_some_and(|agents| values::is_user_agent(agents.values[0]));
    let old_index = (assignment.hints).and_then(|hints| hints.find_index(Field::UserAgent));
    let is_agent_moved = old_index != assignment.find_index(Field::UserAgent);
    let last_len =
        last.label.len() + last.opening.len() + last.values[0].len() + last.closing.len();
    matched_len >= line.len() - last_len && !(has_agent && (last.is_quoted() || is_agent_moved))
}
