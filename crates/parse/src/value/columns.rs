//! Decodes the records of a block column by column, with a per-record fallback for unusual values.
//!
//! Each operation first loads one word per lane, then runs a branchless loop that the compiler
//! vectorizes.

use std::hint::select_unpredictable;

use crawltally_model::{Column, LANES, has_lane, iter_set_bits};
use fearless_simd::Simd;

use super::time::{ByteRangePattern, MAX_UNIX_SECONDS, TimestampTemplate};
use super::{DecodeOptions, ValueDecoder, number, target};
use crate::block::Block;
use crate::field::Field;
use crate::record::Span;
use crate::vectorized::cursors::{Aligned, Cursors, GatherSource};

/// With fewer lanes than this, decoding them one at a time is faster.
const MIN_VECTORIZED_LANES: u32 = 8;

/// A chunk, and scratch space for two words per lane.
struct ColumnDecoder<'a, S> {
    simd: S,
    text: GatherSource<'a>,
    first_words: Aligned<u64>,
    second_words: Aligned<u64>,
}

impl ValueDecoder<'_> {
    /// Applies [`decode_record`](Self::decode_record) to the `lanes` of a block. `escaped` is the
    /// mask of lanes with escape sequences. Returns the mask of lanes that are requests.
    #[inline(always)]
    pub fn decode_block<S: Simd>(
        &mut self,
        (simd, text): (S, GatherSource),
        block: &mut Block,
        options: &DecodeOptions,
        mut lanes: u64,
        escaped: u64,
    ) -> u64 {
        let (first_words, second_words) = Default::default();
        let mut columns = ColumnDecoder {
            simd,
            text,
            first_words,
            second_words,
        };
        for lane in iter_set_bits(lanes & (escaped | columns.find_lanes_to_prepare(block, options)))
        {
            let outcome = self.filter_and_unescape(
                &mut block.lane_mut(lane),
                options,
                has_lane(escaped, lane),
            );
            lanes ^= u64::from(outcome.is_err()) << lane;
        }

        if options.duration_format.is_some() {
            block.duration_formats.fill(options.duration_format);
        }

        let mut unparsed_times = lanes;
        while unparsed_times.count_ones() >= MIN_VECTORIZED_LANES {
            let sample = block.lane_mut(unparsed_times.trailing_zeros() as usize);
            let text = |field| sample[field].resolve(self.chunk, self.rewritten);
            let template = self.timestamp_parser.build_template(
                text(Field::Date),
                text(Field::Time),
                &options.time,
            );
            let parsed_times = match &template {
                Some(template) => columns.parse_times(block, template, unparsed_times),
                None => 0,
            };
            unparsed_times &= !parsed_times;
            if parsed_times.count_ones() < MIN_VECTORIZED_LANES {
                break;
            }
        }
        for lane in iter_set_bits(unparsed_times | lanes & !columns.parse_statuses_and_sizes(block))
        {
            match self.parse_numbers(&block.lane_mut(lane), options) {
                Ok(numbers) => block.set_numbers(lane, numbers),
                Err(_) => lanes ^= 1 << lane,
            }
        }

        let normalized = if options.fields.contains(Field::Request) {
            columns.split_requests(block)
        } else {
            columns.find_complete_targets(block, options)
        };
        for lane in iter_set_bits(lanes & !normalized) {
            self.normalize_target(&mut block.lane_mut(lane), options);
        }
        if options.needs_address_normalization() {
            for lane in iter_set_bits(lanes) {
                self.normalize_addresses(&mut block.lane_mut(lane), options);
            }
        }
        lanes
    }
}

impl<S: Simd> ColumnDecoder<'_, S> {
    /// The mask of lanes that [`ValueDecoder::filter_and_unescape`] could change even if they have
    /// no escape sequence.
    #[inline(always)]
    fn find_lanes_to_prepare(&self, block: &Block, options: &DecodeOptions) -> u64 {
        if options.filters_records()
            || options.fields.contains_any(&[
                Field::Captures,
                Field::SampleInterval,
                Field::FallbackStatus,
                Field::CacheLookup,
            ])
        {
            return u64::MAX;
        }
        let mut encoded = 0;
        for &field in options.percent_encoded_fields() {
            let mut cursors = Cursors::new(self.simd, self.text, &block[field]);
            cursors.seek(b'%');
            encoded |= !(cursors.matching_lanes() & cursors.at_end());
        }
        encoded
    }

    /// Parses the timestamps in `lanes` that match `template`, and returns their mask.
    #[inline(always)]
    fn parse_times(
        &mut self,
        block: &mut Block,
        template: &TimestampTemplate,
        mut lanes: u64,
    ) -> u64 {
        lanes &= self.match_byte_ranges(&block[Field::Time], &template.time);
        if block.filled.contains(Field::Date) {
            lanes &= self.match_byte_ranges(&block[Field::Date], &template.date);
        }
        let offset = template.offset;
        (self.text).load_words(
            &block[Field::Time],
            move |span| span.start.wrapping_add(offset),
            &mut self.first_words,
        );
        let mut parsed = 0;
        macro_rules! parse_lanes {
            ($is_time_of_day:literal) => {
                for lane in 0..LANES {
                    let seconds = template.to_seconds::<$is_time_of_day>(self.first_words.0[lane]);
                    let is_parsed =
                        has_lane(lanes, lane) & (0..=MAX_UNIX_SECONDS).contains(&seconds);
                    block.times[lane] = select_unpredictable(is_parsed, seconds, block.times[lane]);
                    parsed |= u64::from(is_parsed) << lane;
                }
            };
        }
        match template.is_time_of_day {
            true => parse_lanes!(true),
            false => parse_lanes!(false),
        }
        parsed
    }

    #[inline(always)]
    fn match_byte_ranges(&self, spans: &Column<Span>, byte_ranges: &ByteRangePattern) -> u64 {
        let mut cursors = Cursors::new(self.simd, self.text, spans);
        let parts = byte_ranges
            .minimums
            .as_chunks()
            .0
            .iter()
            .zip(byte_ranges.ranges.as_chunks().0);
        for (start, (minimums, ranges)) in (0..byte_ranges.len).step_by(32).zip(parts) {
            cursors.expect_byte_ranges(minimums, ranges);
            cursors.advance(|_, _| (byte_ranges.len - start).min(32) as u32);
        }
        cursors.matching_lanes() & cursors.at_end()
    }

    /// Parses the statuses and sizes. Returns the mask of lanes in which both are plain integers.
    #[inline(always)]
    fn parse_statuses_and_sizes(&mut self, block: &mut Block) -> u64 {
        let text = self.text;
        text.load_words(
            &block[Field::Status],
            |span| span.start,
            &mut self.first_words,
        );
        text.load_words(
            &block[Field::Bytes],
            |span| span.start,
            &mut self.second_words,
        );
        let mut parsed = 0;
        for lane in 0..LANES {
            let (status_span, size_span) = (block[Field::Status][lane], block[Field::Bytes][lane]);
            let status = number::parse_word(self.first_words.0[lane], status_span.len());
            let size = number::parse_word(self.second_words.0[lane], size_span.len());
            (block.statuses[lane], block.bytes[lane]) = (status as u16, size);
            let is_covered = text.covers(status_span) & text.covers(size_span);
            parsed |= u64::from(is_covered & (status <= 999) & (size != number::INVALID)) << lane;
        }
        parsed
    }

    /// Splits the request lines of the form `GET /path HTTP/1.1`, and returns their mask.
    #[inline(always)]
    fn split_requests(&mut self, block: &mut Block) -> u64 {
        let text = self.text;
        let [lines, methods, targets] =
            block.columns_mut([Field::Request, Field::Method, Field::Target]);
        text.load_words(lines, |line| line.start, &mut self.first_words);
        text.load_words(
            lines,
            |line| line.end.wrapping_sub(target::PROTOCOL_LEN as u32),
            &mut self.second_words,
        );
        let mut standard = 0;
        for lane in 0..LANES {
            let line = lines[lane];
            let method_len = target::measure_standard_method(
                self.first_words.0[lane],
                self.second_words.0[lane],
                line.len(),
            );
            let is_standard = (method_len != 0) & text.covers(line);
            let [method, target] = target::split_standard_request(line, method_len);
            methods[lane] = select_unpredictable(is_standard, method, methods[lane]);
            targets[lane] = select_unpredictable(is_standard, target, targets[lane]);
            standard |= u64::from(is_standard) << lane;
        }
        standard
    }

    /// The mask of lanes whose target starts with a slash and has no separate query field.
    #[inline(always)]
    fn find_complete_targets(&mut self, block: &Block, options: &DecodeOptions) -> u64 {
        let mut targets = Cursors::new(self.simd, self.text, &block[Field::Target]);
        targets.peek();
        targets.mark_mismatches(|_, word| (word as u8 != b'/').into());
        let mut is_complete = targets.matching_lanes() & !targets.at_end();
        if options.fields.contains(Field::Query) {
            let mut queries = Cursors::new(self.simd, self.text, &block[Field::Query]);
            queries.peek();
            queries.advance(|_, word| (word as u8 == b'-').into());
            is_complete &= queries.matching_lanes() & queries.at_end();
        }
        is_complete
    }
}
