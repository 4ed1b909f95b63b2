//! Chooses between several integer columns of a changed layout that could each be the size. One line
//! cannot determine that, so the other lines of its chunk are sampled, and compared with the lines
//! before the change.

use std::cell::RefCell;

use super::assignment::Assignment;
use super::cells::Separator;
use super::hints::list_quoted_indexes;
use super::known_sizes::KnownSizes;
use super::sample::ColumnSample;
use crate::field::Field;
use crate::layout::Layout;
use crate::lines::Line;
use crate::record::MAX_RECORD_BYTES;

const MAX_SAMPLE_LINES: usize = 256;
/// Limits the cost of a chunk in which the lines have many different layouts.
const MAX_SAMPLED_LAYOUTS: usize = 8;

/// The separator and the field of each column, except for the size.
type LayoutKey = (Separator, Vec<Option<Field>>);

/// The size columns of the changed layouts in one chunk.
pub(super) struct ChunkSizeColumns<'a> {
    chunk: &'a [u8],
    lines: &'a [Line],
    /// The index of the size in each sampled layout, or `None` if it is ambiguous.
    size_indexes: RefCell<Vec<(LayoutKey, Option<usize>)>>,
}

impl<'a> ChunkSizeColumns<'a> {
    pub fn new(chunk: &'a [u8], lines: &'a [Line]) -> Self {
        Self {
            chunk,
            lines,
            size_indexes: RefCell::default(),
        }
    }

    /// If the size is the only ambiguity of the single-line `assignment`, and the chunk or the
    /// head determines its column, assigns that column and removes the ambiguity.
    pub fn resolve_ambiguity(
        &self,
        assignment: &mut Assignment,
        separator: Separator,
        head_layout: &Layout,
        head_sizes: &KnownSizes,
    ) {
        let [(Field::Bytes, candidates)] = &assignment.ambiguities[..] else {
            return;
        };
        let mut fields = assignment.fields.clone();
        fields[candidates[0]] = None;
        let (key, mut size_indexes) = ((separator, fields), self.size_indexes.borrow_mut());
        let size_index = match size_indexes.iter().find(|(other, _)| *other == key) {
            Some(&(_, size_index)) => size_index,
            None if size_indexes.len() == MAX_SAMPLED_LAYOUTS => None,
            None => {
                let size_index = self.sample_size_index(
                    assignment,
                    candidates,
                    separator,
                    head_layout,
                    head_sizes,
                );
                size_indexes.push((key, size_index));
                size_index
            }
        };
        // A line that the head decides must not depend on the other lines of its chunk.
        let size_index = size_index.filter(|index| candidates.contains(index));
        if let Some(index) = size_index.or_else(|| head_sizes.select_column(assignment, candidates))
        {
            assignment.fields.swap(candidates[0], index);
            assignment.ambiguities.clear();
        }
    }

    /// Finds the size among the lines of the chunk that have the columns of `assignment`.
    fn sample_size_index(
        &self,
        assignment: &Assignment,
        candidates: &[usize],
        separator: Separator,
        head_layout: &Layout,
        head_sizes: &KnownSizes,
    ) -> Option<usize> {
        let bodies = self.lines.iter().map(|line| &self.chunk[line.body.range()]);
        let mut chunk_sizes = KnownSizes::default();
        let changed_lines = Vec::from_iter(bodies.filter(|line| {
            (1..=MAX_RECORD_BYTES).contains(&line.len()) && !chunk_sizes.add_line(head_layout, line)
        }));
        let interval = changed_lines.len().div_ceil(MAX_SAMPLE_LINES).max(1);
        let sampled_lines = Vec::from_iter(changed_lines.into_iter().step_by(interval));
        let samples = ColumnSample::group_lines(&sampled_lines, separator);
        let has_same_columns = |sample: &&ColumnSample| {
            sample.columns.len() == assignment.columns.len()
                && list_quoted_indexes(&sample.columns) == list_quoted_indexes(assignment.columns)
        };
        let sample = samples.iter().find(has_same_columns)?;
        assignment.find_size_in_sample(sample, candidates, [&chunk_sizes, head_sizes])
    }
}
