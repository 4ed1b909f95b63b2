//! The assignment of fields to columns while it is being built, and the ways to choose between
//! candidate columns.

use foldhash::HashSet;

use super::hints::PositionHints;
use super::sample::{Column, ColumnSample};
use super::values;
use crate::field::Field;

pub(super) struct Assignment<'a> {
    pub columns: &'a [Column<'a>],
    /// The field of each column.
    pub fields: Vec<Option<Field>>,
    /// The fields for which several columns remained, with their indexes. The first is assigned.
    pub ambiguities: Vec<(Field, Vec<usize>)>,
    /// Set if the sample is one line of a file whose head has another layout.
    pub hints: Option<&'a PositionHints>,
    /// A known layout reads the lines if an ambiguity remains, which is then only reported.
    pub has_known_layout: bool,
}

/// Retains the `candidates` that satisfy `predicate`, unless none does.
pub(super) fn prefer(candidates: &mut Vec<usize>, predicate: impl Fn(usize) -> bool) {
    if candidates.len() > 1 && candidates.iter().any(|&index| predicate(index)) {
        candidates.retain(|&index| predicate(index));
    }
}

impl<'a> Assignment<'a> {
    pub fn new(sample: &'a ColumnSample<'a>, hints: Option<&'a PositionHints>) -> Self {
        Self {
            columns: &sample.columns,
            fields: vec![None; sample.columns.len()],
            ambiguities: Vec::new(),
            hints,
            has_known_layout: false,
        }
    }

    pub fn find_index(&self, field: Field) -> Option<usize> {
        self.fields.iter().position(|&other| other == Some(field))
    }

    pub fn find_column(&self, field: Field) -> Option<&'a Column<'a>> {
        Some(&self.columns[self.find_index(field)?])
    }

    pub fn has_field(&self, field: Field) -> bool {
        self.find_index(field).is_some()
    }

    pub fn line_count(&self) -> usize {
        self.columns.first().map_or(0, |column| column.values.len())
    }

    /// The indexes of the unassigned columns that satisfy `predicate`. Empty if `field` already has
    /// a column.
    pub fn list_candidates(&self, field: Field, predicate: impl Fn(&Column) -> bool) -> Vec<usize> {
        if self.has_field(field) {
            return Vec::new();
        }
        let is_candidate =
            |&index: &usize| self.fields[index].is_none() && predicate(&self.columns[index]);
        (0..self.columns.len()).filter(is_candidate).collect()
    }

    /// The unassigned columns at which the head's layout suggests `field`.
    pub fn list_hinted(&self, field: Field) -> Vec<usize> {
        let Some(hints) = self.hints.filter(|_| !self.has_field(field)) else {
            return Vec::new();
        };
        let mut indexes = hints.list_indexes(field, self.columns, &self.fields);
        indexes.retain(|&index| self.fields[index].is_none());
        indexes
    }

    pub fn prefer_hinted(&self, field: Field, candidates: &mut Vec<usize>) {
        if candidates.len() > 1 {
            let hinted = self.list_hinted(field);
            prefer(candidates, |index| hinted.contains(&index));
        }
    }

    pub fn assign(&mut self, field: Field, index: Option<usize>) {
        if let Some(index) = index {
            self.fields[index] = Some(field);
        }
    }

    /// Assigns the first of `candidates`, and records an ambiguity if another has different values.
    pub fn assign_unique(&mut self, field: Field, mut candidates: Vec<usize>) {
        let Some(&first) = candidates.first() else {
            return;
        };
        self.fields[first] = Some(field);
        let columns = self.columns;
        candidates
            .retain(|&index| index == first || columns[index].values != columns[first].values);
        if candidates.len() > 1 {
            self.ambiguities.push((field, candidates));
        }
    }

    /// Whether the column at `index` directly follows that of `field`.
    pub fn is_after(&self, index: usize, field: Field) -> bool {
        index > 0 && self.fields[index - 1] == Some(field)
    }

    /// Whether the column at `index` starts the Common Log Format's `%h %l %u [%t]`.
    pub fn starts_common_prefix(&self, index: usize) -> bool {
        let is_bare = |column: &Column| column.opening.is_empty() && column.label.is_empty();
        self.find_index(Field::Time) == Some(index + 3)
            && self.columns[index + 3].opening == b"["
            && self.columns[index..index + 3].iter().all(is_bare)
            && self.columns[index + 1].separator_before == b" "
    }

    /// Identifies the client of the line at `row`: its peer, or else the last public IP address that
    /// was forwarded.
    pub fn get_client(&self, row: usize) -> &'a [u8] {
        let get_value = |field| {
            let column = self.find_column(field);
            column.map_or(&[][..], |column| column.values[row])
        };
        let peer = get_value(Field::Address);
        let forwarded = values::split_entries(get_value(Field::ForwardedFor)).rev();
        let mut addresses = std::iter::once(peer).chain(forwarded);
        (addresses.find(|address| values::is_public_address(address))).unwrap_or(peer)
    }

    /// Counts the distinct clients, and then the lines, whose value at `index` satisfies
    /// `predicate`. One client has one vote, however many requests it sends.
    pub fn count_votes(&self, index: usize, predicate: impl Fn(&[u8]) -> bool) -> (usize, usize) {
        let column = &self.columns[index];
        let line_count = column.count(&predicate);
        if line_count < 2 {
            return (line_count, line_count);
        }
        let rows = (0..column.values.len()).filter(|&row| predicate(column.values[row]));
        let clients = rows.map(|row| values::parse_address(self.get_client(row)));
        (HashSet::from_iter(clients).len(), line_count)
    }
}
