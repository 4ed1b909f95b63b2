//! Follows a changed layout within one chunk.
//!
//! Sampled lines vote for the layout that is tried first on all lines, which then take the vectorized
//! path. No state outlives the chunk, so the result does not depend on the thread count.

use std::cell::Cell;

use crawltally_model::LANES;

use super::changed_layout::{ChangedLayouts, InferredLayout};
use super::changed_record::LayoutChange;
use super::chunk_sizes::ChunkSizeColumns;
use crate::field::Field;
use crate::format::FormatId;
use crate::layout::Layout;
use crate::lines::Line;
use crate::record::{MAX_RECORD_BYTES, Record, Span};
use crate::rejection::{DropReason, Rejection};
use crate::scalar_parser::ScalarParser;

const SAMPLE_COUNT: usize = 16;
/// Coprime with `SAMPLE_COUNT`. Consecutive samples are far apart, so a burst from one client does not
/// decide the vote.
const SAMPLE_STRIDE: usize = 7;
/// The vote ends when one layout has this many votes more than all others together.
const WINNING_MARGIN: usize = 3;
/// After this many consecutive failures, inference is attempted on one line in `RETRY_INTERVAL`.
const MAX_CONSECUTIVE_FAILURES: usize = 64;
const RETRY_INTERVAL: usize = 32;

/// The layout in which a line was parsed.
enum LineLayout {
    Head,
    /// An index in the registry. The head's index means that the line has new trailing fields.
    Registered(usize),
    Inferred(InferredLayout),
}

impl PartialEq for LineLayout {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Head, Self::Head) => true,
            (Self::Registered(left), Self::Registered(right)) => left == right,
            (Self::Inferred(left), Self::Inferred(right)) => left.format == right.format,
            _ => false,
        }
    }
}

/// Parses the lines of one chunk of a file whose layout may change.
pub(crate) struct ChunkLayout<'a> {
    changed_layouts: &'a ChangedLayouts,
    layouts: &'a [Layout],
    head_index: usize,
    head_has_trailing_fields: bool,
    selected: LineLayout,
    size_columns: ChunkSizeColumns<'a>,
    failure_count: Cell<usize>,
    /// The reason for the last failure, which is assumed for the lines that are not attempted.
    last_failure: Cell<Rejection>,
}

impl<'a> ChunkLayout<'a> {
    pub fn new<'parser: 'a>(
        changed_layouts: &'a ChangedLayouts,
        parser: &mut ScalarParser<'parser>,
        head_index: usize,
        lines: &'a [Line],
    ) -> Self {
        let (layouts, reference) = (
            parser.context.registry.layouts(),
            &changed_layouts.reference_line,
        );
        let match_reference = |layout: &Layout| {
            let body = Span::new(0, reference.len());
            layout.parse_line(reference, body, true, &mut Record::default())
        };
        let mut chunk_layout = Self {
            changed_layouts,
            layouts,
            head_index,
            head_has_trailing_fields: match_reference(&layouts[head_index]) != Ok(reference.len()),
            selected: LineLayout::Head,
            size_columns: ChunkSizeColumns::new(parser.decoder.chunk, lines),
            failure_count: Cell::new(0),
            last_failure: Cell::new(Rejection::LayoutMismatch),
        };
        if let Some(winner) = chunk_layout.select_by_vote(parser, lines) {
            chunk_layout.selected = winner;
            // A layout that also matches the head's lines would misread them.
            if chunk_layout.selected != LineLayout::Registered(head_index)
                && match_reference(chunk_layout.get_layout()).is_ok()
            {
                chunk_layout.selected = LineLayout::Head;
            }
        }
        chunk_layout.failure_count.set(0);
        chunk_layout
    }

    /// The layout that is tried first.
    pub fn get_layout(&self) -> &Layout {
        match &self.selected {
            LineLayout::Head => &self.layouts[self.head_index],
            LineLayout::Registered(index) => &self.layouts[*index],
            LineLayout::Inferred(inferred) => &inferred.layout,
        }
    }

    /// Whether trailing fields may be ignored without examining them.
    pub fn allows_trailing_fields(&self) -> bool {
        self.head_has_trailing_fields || self.selected != LineLayout::Head
    }

    /// Parses the line `body`. The outer error means that it matches no layout.
    pub fn parse_line(
        &self,
        parser: &mut ScalarParser,
        body: Span,
        record: &mut Record,
    ) -> Result<Result<(), DropReason>, Rejection> {
        if self.selected != LineLayout::Head
            && let Some(parsed) = parser.parse_in_layout(self.get_layout(), body)
        {
            *record = parsed;
            return Ok(Ok(()));
        }
        let (outcome, _) = self.parse_single_line(parser, body, record)?;
        Ok(outcome)
    }

    fn select_by_vote(&self, parser: &mut ScalarParser, lines: &[Line]) -> Option<LineLayout> {
        if lines.len() < LANES {
            return None;
        }
        let mut votes: Vec<LineLayout> = Vec::new();
        for sample_index in 0..SAMPLE_COUNT {
            let interval = sample_index * SAMPLE_STRIDE % SAMPLE_COUNT;
            let body = lines[interval * lines.len() / SAMPLE_COUNT].body;
            if (1..=MAX_RECORD_BYTES).contains(&body.len())
                && let Ok((Ok(()), layout)) =
                    self.parse_single_line(parser, body, &mut Record::default())
            {
                let vote_count = 1 + votes.iter().filter(|vote| **vote == layout).count();
                if 2 * vote_count >= votes.len() + 1 + WINNING_MARGIN {
                    return Some(layout);
                }
                votes.push(layout);
            }
        }
        None
    }

    /// Parses the line `body` in a known layout, or else in the one that is inferred from it.
    fn parse_single_line(
        &self,
        parser: &mut ScalarParser,
        body: Span,
        record: &mut Record,
    ) -> Result<(Result<(), DropReason>, LineLayout), Rejection> {
        let line = &parser.decoder.chunk[body.range()];
        let known_match = parser.parse_line(FormatId::Layout(self.head_index), body, record);
        let (layout, change) = match known_match.as_ref().map(|known| known.format_id) {
            Ok(FormatId::Layout(index)) => self.classify_line(line, index),
            Ok(FormatId::Json(_)) => (LineLayout::Head, None),
            Err(_) => (LineLayout::Head, LayoutChange::from_unmatched_line(line)),
        };
        let result = change.map(|change| self.infer_record(parser, change, body, record));
        match (result, known_match) {
            (Some(Ok(inferred)), _) => Ok((Ok(()), LineLayout::Inferred(inferred))),
            (Some(Err(reason @ Rejection::AmbiguousSize)), Err(_)) => Err(reason),
            _ if change == Some(LayoutChange::AddedInteger) => Err(Rejection::AmbiguousSize),
            _ => Ok((known_match?.outcome, layout)),
        }
    }

    /// Classifies a `line` that matches the layout at `index`.
    fn classify_line(&self, line: &[u8], index: usize) -> (LineLayout, Option<LayoutChange>) {
        let (layout, head_layout) = (&self.layouts[index], &self.layouts[self.head_index]);
        if index != self.head_index {
            let line_layout = match layout.definition.is_web_server_layout() {
                true => LineLayout::Registered(index),
                false => LineLayout::Head,
            };
            return (
                line_layout,
                LayoutChange::from_other_layout(line, layout, head_layout),
            );
        }
        let mut record = Record::default();
        match layout.parse_line(line, Span::new(0, line.len()), true, &mut record) {
            Ok(len) if len < line.len() && !self.head_has_trailing_fields => (
                LineLayout::Registered(index),
                LayoutChange::from_trailing_fields(&line[len..]),
            ),
            _ => (
                LineLayout::Head,
                LayoutChange::from_user_agent(line, record[Field::UserAgent]),
            ),
        }
    }

    /// Infers the layout of the line `body`. If that reads it better, replaces `record` and returns
    /// the layout.
    fn infer_record(
        &self,
        parser: &mut ScalarParser,
        change: LayoutChange,
        body: Span,
        record: &mut Record,
    ) -> Result<InferredLayout, Rejection> {
        let failure_count = self.failure_count.replace(self.failure_count.get() + 1);
        if failure_count >= MAX_CONSECUTIVE_FAILURES
            && !failure_count.is_multiple_of(RETRY_INTERVAL)
        {
            return Err(self.last_failure.get());
        }
        let result = self.changed_layouts.infer_layout(
            &parser.decoder.chunk[body.range()],
            &self.layouts[self.head_index],
            &self.size_columns,
            &parser.context.registry.get_time_options(),
        );
        let reason = result.as_ref().err().copied();
        (self.last_failure).set(reason.unwrap_or(Rejection::LayoutMismatch));
        let inferred = result?;
        *record = (parser.parse_in_layout(&inferred.layout, body))
            .filter(|parsed| change.is_improvement(&parser.decoder, record, parsed))
            .ok_or(Rejection::LayoutMismatch)?;
        self.failure_count.set(0);
        self.changed_layouts.report_layout(&inferred);
        Ok(inferred)
    }
}
