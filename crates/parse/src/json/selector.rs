//! Chooses the value of each field among the keys of a record that map to it.

use std::ops::Range;

use crawltally_model::LANES;

use crate::block::FieldColumns;
use crate::field::Field;
use crate::json::syntax::{parse_plain_scalar, parse_scalar};
use crate::keys::{KeyBinding, MatchedKeys};
use crate::record::Span;
use crate::rejection::Rejection;

/// Keeps, for each field, the value of the key with the lowest rank.
pub(super) struct FieldSelector<'a> {
    /// The known keys of the current record.
    pub keys: MatchedKeys,
    columns: &'a mut FieldColumns,
    lane: usize,
    /// Valid for the fields in `keys`.
    ranks: [u8; Field::COUNT],
}

impl<'a> FieldSelector<'a> {
    #[inline(always)]
    pub fn new(columns: &'a mut FieldColumns) -> Self {
        Self {
            keys: MatchedKeys::default(),
            columns,
            lane: 0,
            ranks: [0; _],
        }
    }

    /// Starts a record, whose spans go to `lane`.
    #[inline(always)]
    pub fn start_record(&mut self, lane: usize) {
        (self.keys, self.lane) = (MatchedKeys::default(), lane);
    }

    /// Stores the scalar in `raw_value` unless `field` has one that takes precedence.
    /// `is_repeated_header` is set if a previous value of the same key is an earlier occurrence of a
    /// request header.
    #[inline(always)]
    pub fn consider_value(
        &mut self,
        (field, binding): (Field, &KeyBinding),
        raw_value: Span,
        is_repeated_header: bool,
        text: &[u8],
    ) -> Result<(), Rejection> {
        if self.consider_plain_value((field, binding), raw_value.range(), text) {
            return Ok(());
        }
        std::hint::cold_path();
        self.consider_any_value(field, binding, raw_value, is_repeated_header, text)
    }

    /// Like [`Self::consider_value`], but returns `false` instead of handling a repeated key or a value
    /// that [`parse_plain_scalar`] does not parse.
    #[inline(always)]
    pub fn consider_plain_value(
        &mut self,
        (field, binding): (Field, &KeyBinding),
        raw_value: Range<usize>,
        text: &[u8],
    ) -> bool {
        let Some(span) = parse_plain_scalar(text, raw_value) else {
            return false;
        };
        if self.keys.fields.contains(field) && binding.rank >= self.ranks[field as usize] {
            return binding.rank != self.ranks[field as usize];
        }
        self.store_value(field, binding, span);
        true
    }

    #[inline(never)]
    fn consider_any_value(
        &mut self,
        field: Field,
        binding: &KeyBinding,
        raw_value: Span,
        is_repeated_header: bool,
        text: &[u8],
    ) -> Result<(), Rejection> {
        let value = parse_scalar(text, raw_value)?;
        // Envoy Gateway logs the origin's time as null even for proxied requests, so the next key
        // must apply.
        if value.is_null && field == Field::Duration {
            return Ok(());
        }
        let mut span = value.span;
        if self.keys.fields.contains(field) {
            let best_rank = self.ranks[field as usize];
            if binding.rank > best_rank {
                return Ok(());
            }
            if binding.rank == best_rank {
                let previous = self.columns[field as usize][self.lane];
                match field {
                    // Servers use the first value of these headers. For other fields the last value
                    // is kept, because proxies append theirs.
                    Field::UserAgent | Field::Referrer if is_repeated_header => return Ok(()),
                    // A log template without escaping lets a client inject a second key.
                    Field::Address | Field::CdnVerified
                        if text[span.range()] != text[previous.range()] =>
                    {
                        span = Span::EMPTY;
                    }
                    _ => {}
                }
            }
        }
        self.store_value(field, binding, span);
        Ok(())
    }

    /// Stores the part of the label `span` that describes a bot, if the label starts with `prefix`.
    #[inline(always)]
    pub fn consider_bot_label(&mut self, prefix: &str, span: Span, text: &[u8]) {
        let label = text[span.range()].strip_prefix(prefix.as_bytes());
        if let Some((field, value)) = label.and_then(classify_bot_label) {
            let span = span.skip(span.len() - value.len());
            self.store_value(field, &KeyBinding::default(), span);
        }
    }

    #[inline(always)]
    fn store_value(&mut self, field: Field, binding: &KeyBinding, span: Span) {
        self.ranks[field as usize] = binding.rank;
        self.columns[field as usize][self.lane % LANES] = span;
        self.keys.fields.insert(field);
        if field == Field::Duration {
            self.keys.duration_format = binding.duration_format;
        }
    }
}

/// The field that a label of AWS WAF's Bot Control sets, and its value, which ends the label.
/// `developer_platform:verified` is left out: such a platform's customers choose the user agent.
fn classify_bot_label(label: &[u8]) -> Option<(Field, &[u8])> {
    match label {
        b"verified" | b"user_triggered:verified" => Some((Field::CdnVerified, b"verified")),
        _ if let Some(name) = label.strip_prefix(b"name:") => Some((Field::CdnBotName, name)),
        _ => Some((Field::CdnBotCategory, label.strip_prefix(b"category:")?)),
    }
}
