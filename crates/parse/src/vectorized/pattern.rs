//! A compiled line pattern, which is matched against 64 lines at a time.

use crawltally_model::iter_set_bits;
use fearless_simd::Simd;

use crate::block::Block;
use crate::field::{Field, FieldSet};
use crate::lines::Line;
use crate::record::Span;
use crate::second_record::{MIN_RECORD_BYTES, find_similar_timestamps};
use crate::vectorized::cursors::{Aligned, Cursors, GatherSource};
use crate::vectorized::element::{FieldTerminator, PatternElement, TrailingFields};
use crate::vectorized::step::{MAX_LITERAL_BYTES, PatternStep};

#[derive(Debug)]
pub(crate) struct VectorizedLinePattern {
    steps: Vec<PatternStep>,
    trailing_fields: TrailingFields,
    /// The field that takes the rest of the line, if there is one.
    unterminated_field: Option<Field>,
    /// The field with which a timestamp starts.
    time_field: Field,
    /// The time is the first value and no literal follows the last, which can therefore absorb the
    /// timestamp of a second record.
    may_absorb_time: bool,
    pub fields: FieldSet,
}

impl VectorizedLinePattern {
    /// Compiles `elements` to steps. A literal longer than `MAX_LITERAL_BYTES` takes several steps.
    pub fn new(elements: &[PatternElement], trailing_fields: TrailingFields) -> Self {
        let no_value = PatternElement::new(FieldTerminator::NoValue, None, b"");
        let (mut steps, mut literal) = (Vec::new(), &[][..]);
        for element in elements.iter().chain([&no_value]) {
            while let Some((prefix, rest)) = literal
                .split_at_checked(MAX_LITERAL_BYTES)
                .filter(|(_, rest)| !rest.is_empty())
            {
                steps.push(PatternStep::new(prefix, &no_value, None));
                literal = rest;
            }
            if element.terminator != FieldTerminator::NoValue || !literal.is_empty() {
                steps.push(PatternStep::new(
                    literal,
                    element,
                    steps.last().and_then(PatternStep::stop_byte),
                ));
            }
            literal = &element.literal_after;
        }
        let fields: FieldSet = elements
            .iter()
            .filter_map(|element| element.field)
            .collect();
        let unterminated_field = (elements.last())
            .filter(|element| element.terminator == FieldTerminator::Until(b'\n'))
            .and_then(|element| element.field);
        let time_field = match fields.contains(Field::Date) {
            true => Field::Date,
            false => Field::Time,
        };
        let first_value =
            (elements.iter()).find(|element| element.terminator != FieldTerminator::NoValue);
        Self {
            time_field,
            may_absorb_time: first_value.is_some_and(|element| element.field == Some(time_field))
                && (elements.last()).is_some_and(|element| element.literal_after.is_empty()),
            unterminated_field,
            steps,
            trailing_fields,
            fields,
        }
    }

    /// Matches `lines` and stores their field spans in `block`. Returns the mask of matching lanes.
    /// A line with trailing fields is a mismatch unless `allows_trailing_fields` is set, and so is one
    /// that may end in a second record.
    #[inline(always)]
    pub fn match_lines<S: Simd>(
        &self,
        simd: S,
        text: GatherSource,
        lines: &[Line],
        allows_trailing_fields: bool,
        block: &mut Block,
    ) -> u64 {
        let mut bodies = Aligned::default();
        for (body, line) in bodies.0.iter_mut().zip(lines) {
            *body = line.body;
        }
        let mut cursors = Cursors::new(simd, text, &bodies.0);
        let blank = cursors.at_end();
        for step in &self.steps {
            step.apply(&mut cursors, block);
        }
        let mut matching = cursors.matching_lanes() & !blank;
        if !allows_trailing_fields {
            matching &= cursors.at_end();
        }
        let mut open_lanes = matching;
        if self.unterminated_field.is_none() {
            open_lanes &= !cursors.at_end();
        }
        for lane in iter_set_bits(open_lanes) {
            let rest = Span {
                start: cursors.positions()[lane],
                ..bodies.0[lane]
            };
            let is_mismatch = !self.trailing_fields.allows(text.get(rest))
                || self.may_have_second_record(
                    |span| text.get(span),
                    |field| block[field][lane],
                    rest,
                );
            matching ^= u64::from(is_mismatch) << lane;
        }
        matching
    }

    /// Whether a line that matches up to its trailing fields `rest` may end in a second record. No
    /// other part of it can have one, because each value ends at its first terminator. Both parsers
    /// call this, so that they agree.
    #[inline(always)]
    pub fn may_have_second_record<'a>(
        &self,
        get_text: impl Fn(Span) -> &'a [u8],
        get_span: impl Fn(Field) -> Span,
        rest: Span,
    ) -> bool {
        let mut searched = self.unterminated_field.map_or(rest, &get_span);
        if searched.len() < MIN_RECORD_BYTES {
            return false;
        }
        let time = get_span(self.time_field);
        if self.may_absorb_time {
            // One more byte is for a closing bracket or quote.
            searched.start = (searched.start.saturating_sub(time.len() as u32 + 1)).max(time.end);
        }
        (find_similar_timestamps(get_text(searched), get_text(time)).next()).is_some()
    }
}
