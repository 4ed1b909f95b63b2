//! The response sizes in the lines that have a file's first layout. A server sends the same response
//! again after its layout has changed, so they identify the size column even in a few lines.

use foldhash::{HashMap, HashSet};

use super::assignment::Assignment;
use crate::field::Field;
use crate::layout::Layout;
use crate::record::{Record, Span};
use crate::value::number;

/// A smaller size may equal a duration or a counter by chance.
const MIN_DISTINCTIVE_SIZE: u64 = 100;

/// The sizes of each response, by the result of [`build_response_key`].
#[derive(Default)]
pub(super) struct KnownSizes(HashMap<Vec<u8>, HashSet<u64>>);

/// Returns the status, and the target if the status is 200. `request` is a request line or a target.
fn build_response_key(status: &[u8], request: &[u8]) -> Vec<u8> {
    let target = request.split(|&byte| byte == b' ').nth(1);
    match status {
        b"200" => [status, target.unwrap_or(request)].concat(),
        _ => status.into(),
    }
}

impl KnownSizes {
    /// Adds the size of `line`. Returns `false` if `layout` does not match it.
    pub fn add_line(&mut self, layout: &Layout, line: &[u8]) -> bool {
        let (body, mut record) = (Span::new(0, line.len()), Record::default());
        if layout.parse_line(line, body, true, &mut record).is_err() {
            return false;
        }
        let get_value = |field: Field| &line[record[field].range()];
        let request = match get_value(Field::Request) {
            [] => get_value(Field::Target),
            request => request,
        };
        if let Some(size @ MIN_DISTINCTIVE_SIZE..) = number::parse_u64(get_value(Field::Bytes)) {
            let key = build_response_key(get_value(Field::Status), request);
            self.0.entry(key).or_default().insert(size);
        }
        true
    }

    /// Returns the one of `candidates` whose column has a known size in at least a quarter of the
    /// known responses, and four times as often as any other.
    pub fn select_column(&self, assignment: &Assignment, candidates: &[usize]) -> Option<usize> {
        let statuses = assignment.find_column(Field::Status)?;
        let requests = (assignment.find_column(Field::Request))
            .or_else(|| assignment.find_column(Field::Target))?;
        let find_sizes = |row: usize| {
            let key = build_response_key(statuses.values[row], requests.values[row]);
            Some((row, self.0.get(&key)?))
        };
        let known_rows = Vec::from_iter((0..assignment.line_count()).filter_map(find_sizes));
        let count_matches = |&index: &usize| {
            let is_match = |(row, sizes): &&(usize, &HashSet<u64>)| {
                number::parse_u64(assignment.columns[index].values[*row])
                    .is_some_and(|size| sizes.contains(&size))
            };
            (known_rows.iter().filter(is_match).count(), index)
        };
        let mut match_counts = Vec::from_iter(candidates.iter().map(count_matches));
        match_counts.sort_unstable();
        let &[(second_count, _), (best_count, index)] = match_counts.last_chunk()?;
        (4 * best_count >= known_rows.len() && best_count > 4 * second_count).then_some(index)
    }
}
