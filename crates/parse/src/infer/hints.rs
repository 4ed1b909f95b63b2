//! Locates the fields of a file's first layout in a line to which columns were added, or from which
//! some were removed. One line has too few values to distinguish similar columns.

use super::sample::{Column, ColumnSample};
use crate::field::Field;
use crate::layout::Layout;

/// The columns of one line in the first layout. Empty if that layout has another separator.
#[derive(Default)]
pub(super) struct PositionHints {
    fields: Vec<Option<Field>>,
    quoted_indexes: Vec<usize>,
}

pub(super) fn list_quoted_indexes(columns: &[Column]) -> Vec<usize> {
    let is_quoted =
        |&index: &usize| columns[index].is_quoted() && !columns[index].has_optional_quotes;
    (0..columns.len()).filter(is_quoted).collect()
}

impl PositionHints {
    pub fn new(sample: &ColumnSample, layout: &Layout) -> Self {
        let fields = sample.match_layout(layout, 0).unwrap_or_default();
        match fields.contains(&Some(Field::Status)) {
            true => Self {
                fields,
                quoted_indexes: list_quoted_indexes(&sample.columns),
            },
            false => Self::default(),
        }
    }

    pub fn find_index(&self, field: Field) -> Option<usize> {
        self.fields.iter().position(|&old| old == Some(field))
    }

    /// Whether the first layout reads the column after that of `field`.
    pub fn is_followed_by_field(&self, field: Field) -> bool {
        (self.find_index(field))
            .is_some_and(|index| matches!(self.fields.get(index + 1), Some(Some(_))))
    }

    /// Whether `columns` are as many as the first layout's and quoted alike, with the time in the same
    /// position. A line that has them and does not match that layout is corrupt.
    pub fn has_same_columns(&self, columns: &[Column], time_index: usize) -> bool {
        columns.len() == self.fields.len()
            && self.fields[time_index] == Some(Field::Time)
            && list_quoted_indexes(columns) == self.quoted_indexes
    }

    /// Whether `fields` are the first layout's, except for a host in a column that it does not read.
    pub fn is_only_host_added(&self, fields: &[Option<Field>]) -> bool {
        let differences = self
            .fields
            .iter()
            .zip(fields)
            .filter(|(old, new)| old != new);
        differences.eq([(&None, &Some(Field::Host))])
    }

    /// Whether `columns` start with as many as the first layout's, quoted alike, and `index` is after
    /// those.
    pub fn is_appended(&self, index: usize, columns: &[Column]) -> bool {
        (1..=index).contains(&self.fields.len())
            && list_quoted_indexes(&columns[..self.fields.len()]) == self.quoted_indexes
    }

    /// Returns the indexes in `columns` that have the same distance as `field` had to the nearest
    /// `assigned` field before it, or to the nearest one after it.
    pub fn list_indexes(
        &self,
        field: Field,
        columns: &[Column],
        assigned: &[Option<Field>],
    ) -> Vec<usize> {
        let Some(old_index) = self.find_index(field) else {
            return Vec::new();
        };
        // Pairs of an old and a new index, in the old order.
        let find_anchor = |(old, field): (usize, &Option<Field>)| {
            let is_same = |other: &Option<Field>| other.is_some() && other == field;
            Some((old, assigned.iter().position(is_same)?))
        };
        let anchors = Vec::from_iter(self.fields.iter().enumerate().filter_map(find_anchor));
        if !anchors.is_sorted_by_key(|&(_, new)| new) {
            return Vec::new();
        }
        let quoted_indexes = list_quoted_indexes(columns);
        let quoted_rank = (self.quoted_indexes.iter()).position(|&index| index == old_index);
        if let Some(rank) = quoted_rank
            && quoted_indexes.len() == self.quoted_indexes.len()
        {
            return vec![quoted_indexes[rank]];
        }
        let (before, after) =
            anchors.split_at(anchors.partition_point(|&(old, _)| old < old_index));
        let line_end = (self.fields.len(), columns.len());
        let neighbours = [
            before.last().unwrap_or(&(0, 0)),
            after.first().unwrap_or(&line_end),
        ];
        let shift_index = |&(old, new): &(usize, usize)| (old_index + new).checked_sub(old);
        let mut indexes = Vec::from_iter(neighbours.into_iter().filter_map(shift_index));
        indexes.retain(|index| {
            *index < columns.len() && quoted_indexes.contains(index) == quoted_rank.is_some()
        });
        indexes.sort_unstable();
        indexes.dedup();
        indexes
    }
}
