//! Parses timestamps, with a fast path for the fixed-width formats that servers write.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};

use super::date_formats::{
    DateOrder, parse_date, parse_free_form_time, parse_utc_offset, parse_with_pattern,
    skip_fraction, to_unix_seconds,
};
use super::number::{self, all_digits};
use crate::rejection::Rejection;

/// The last second of 2069. The window of 36,525 days from 1970 bounds all state that is kept by
/// day. It is fixed, so a record's result depends on neither the clock nor other records.
pub(super) const MAX_UNIX_SECONDS: i64 = 36_525 * 86_400 - 1;

#[derive(Clone, Copy, Default)]
pub(crate) struct TimestampOptions<'a> {
    /// The time zone of timestamps without an offset. `None` means UTC.
    pub zone: Option<&'a TimeZone>,
    /// A strftime pattern, for a format that is not recognised without one.
    pub pattern: Option<&'a str>,
    /// The date of timestamps that have only a time of day.
    pub day: Option<Date>,
    pub order: Option<DateOrder>,
}

/// Parses timestamps. Caches the last date, which consecutive records nearly always share.
#[derive(Default)]
pub(crate) struct TimestampParser {
    /// A key made from the text of a date, and the Unix time of its midnight in UTC.
    cached_date: Option<((u64, u64), i64)>,
    /// A minute of local time and its UTC offset. Valid for one chunk, which has one time zone.
    cached_offset: Option<(i64, i64)>,
}

impl TimestampParser {
    pub fn clear_zone_cache(&mut self) {
        self.cached_offset = None;
    }

    /// Returns Unix seconds. `date` is empty unless the format has a separate date field.
    #[inline(always)]
    pub fn parse(
        &mut self,
        date: &[u8],
        time: &[u8],
        options: &TimestampOptions,
    ) -> Result<i64, Rejection> {
        let fixed_width = if options.pattern.is_some() {
            None
        } else {
            self.parse_fixed_width(date, time, options)
        };
        let seconds = match fixed_width {
            Some(seconds) => seconds,
            None => self.parse_any_format(date, time, options)?,
        };
        if (0..=MAX_UNIX_SECONDS).contains(&seconds) {
            Ok(seconds)
        } else {
            Err(Rejection::TimeOutOfRange)
        }
    }

    /// Builds a template for timestamps with the same date, offset and format as this one.
    pub(super) fn build_template(
        &mut self,
        date: &[u8],
        time: &[u8],
        options: &TimestampOptions,
    ) -> Option<TimestampTemplate> {
        let start = find_time_of_day(time);
        // In a Unix timestamp, the variable part is the last eight of the ten digits of seconds.
        let offset = start.unwrap_or(2);
        let rest = time.get(offset + 8..)?;
        let zone = if start.is_some() {
            skip_fraction(rest)
        } else {
            &[]
        };
        if options.pattern.is_some()
            || (options.zone.is_some() && start.is_some() && zone.trim_ascii().is_empty())
        {
            return None;
        }
        let mut template = TimestampTemplate {
            date: ByteRangePattern::new(date, 0..0)?,
            time: ByteRangePattern::new(time, offset..time.len() - zone.len())?,
            offset: offset as u32,
            is_time_of_day: start.is_some(),
            base_seconds: 0,
        };
        let word = u64::from_le_bytes(*time[offset..].first_chunk()?);
        let variable_seconds = match template.is_time_of_day {
            true => template.to_seconds::<true>(word),
            false => template.to_seconds::<false>(word),
        };
        template.base_seconds = self.parse_fixed_width(date, time, options)? - variable_seconds;
        Some(template)
    }

    /// Parses the fixed-width formats that servers write.
    #[inline(always)]
    fn parse_fixed_width(
        &mut self,
        date: &[u8],
        time: &[u8],
        options: &TimestampOptions,
    ) -> Option<i64> {
        let Some(start) = find_time_of_day(time) else {
            return parse_unix_time(time);
        };
        let (date, time_of_day) = match start {
            0 => (date, time),
            _ => (&time[..start - 1], &time[start..]),
        };
        let (time_of_day, rest) = time_of_day.split_first_chunk()?;
        let local = self.get_midnight(date)? + parse_time_of_day(u64::from_le_bytes(*time_of_day))?;
        match rest {
            b"Z" => Some(local),
            _ => self.convert_to_utc(local, parse_utc_offset(skip_fraction(rest))?, options),
        }
    }

    /// Returns the Unix time at which `date` starts in UTC.
    #[inline(always)]
    fn get_midnight(&mut self, date: &[u8]) -> Option<i64> {
        let (start, end) = date
            .first_chunk()
            .zip(date.last_chunk())
            .filter(|_| date.len() <= 11)?;
        let key = (
            u64::from_le_bytes(*start),
            u64::from(u32::from_le_bytes(*end)) << 8 | date.len() as u64,
        );
        match self.cached_date {
            Some((cached_key, midnight)) if cached_key == key => Some(midnight),
            _ => {
                // The cache outlives the file, so it must not depend on the file's date order.
                let day = parse_date(date, None)
                    .ok()
                    .filter(|(_, rest)| rest.is_empty())?
                    .0;
                Some(
                    self.cached_date
                        .insert((key, to_unix_seconds(day.into())?))
                        .1,
                )
            }
        }
    }

    #[inline(always)]
    fn convert_to_utc(
        &mut self,
        local: i64,
        offset: Option<i64>,
        options: &TimestampOptions,
    ) -> Option<i64> {
        match (offset, options.zone) {
            (None, Some(zone)) => Some(local - self.get_zone_offset(local, zone)?),
            _ => Some(local - offset.unwrap_or(0)),
        }
    }

    /// An ambiguous local time, at the end of daylight saving time, resolves to the earlier
    /// instant.
    fn get_zone_offset(&mut self, local: i64, zone: &TimeZone) -> Option<i64> {
        match self.cached_offset {
            Some((minute, offset)) if minute == local / 60 => Some(offset),
            _ => {
                let civil = Offset::UTC.to_datetime(jiff::Timestamp::from_second(local).ok()?);
                let offset = local - zone.to_timestamp(civil).ok()?.as_second();
                Some(self.cached_offset.insert((local / 60, offset)).1)
            }
        }
    }

    /// Parses any supported format.
    #[cold]
    fn parse_any_format(
        &mut self,
        date: &[u8],
        time: &[u8],
        options: &TimestampOptions,
    ) -> Result<i64, Rejection> {
        let (local, offset) = match options.pattern {
            Some(pattern) => parse_with_pattern(pattern, time),
            None => {
                let time = if time.is_empty() { date } else { time }.trim_ascii();
                let time = time
                    .strip_prefix(b"[")
                    .and_then(|time| time.strip_suffix(b"]"))
                    .unwrap_or(time);
                // With fewer than ten digits, a spreadsheet has rounded off the seconds.
                let decimal = number::parse_scientific(time)
                    .filter(|(_, digits)| *digits >= 10)
                    .map(|(number, _)| number.to_string());
                if let Some(seconds) =
                    parse_unix_time(decimal.as_ref().map_or(time, String::as_bytes))
                {
                    return Ok(seconds);
                }
                let (day, time_of_day) = match time {
                    [_, b':', ..] | [_, _, b':', ..] if date.is_empty() => {
                        (options.day.ok_or(Rejection::InvalidTime)?, time)
                    }
                    [_, b':', ..] | [_, _, b':', ..] => (parse_date(date, options.order)?.0, time),
                    _ => parse_date(time, options.order)?,
                };
                parse_free_form_time(time_of_day).and_then(|(time_of_day, offset)| {
                    Some((to_unix_seconds(day.into())? + time_of_day, offset))
                })
            }
        }
        .ok_or(Rejection::InvalidTime)?;
        self.convert_to_utc(local, offset, options)
            .ok_or(Rejection::InvalidTime)
    }
}

/// Matches timestamps with the same date and offset, whose value depends on only eight bytes.
pub(super) struct TimestampTemplate {
    pub date: ByteRangePattern,
    pub time: ByteRangePattern,
    /// The offset of those eight bytes in the timestamp.
    pub offset: u32,
    /// Whether they are `HH:MM:SS`, as opposed to the last digits of a Unix time.
    pub is_time_of_day: bool,
    /// The Unix time to which their value is added.
    base_seconds: i64,
}

impl TimestampTemplate {
    /// Converts the eight variable bytes to Unix seconds. Negative for an invalid time of day.
    #[inline(always)]
    pub fn to_seconds<const IS_TIME_OF_DAY: bool>(&self, word: u64) -> i64 {
        match IS_TIME_OF_DAY {
            true => parse_time_of_day(word).map_or(-1, |seconds| self.base_seconds + seconds),
            false => self
                .base_seconds
                .wrapping_add(number::parse_word(word, 8) as i64),
        }
    }
}

/// Matches texts of length `len` whose byte `i` is in `minimums[i]..=minimums[i] + ranges[i]`.
pub(super) struct ByteRangePattern {
    pub len: usize,
    pub minimums: [u8; 64],
    pub ranges: [u8; 64],
}

impl ByteRangePattern {
    /// Matches the texts that differ from `sample` only in the digits within `variable`.
    fn new(sample: &[u8], variable: Range<usize>) -> Option<Self> {
        let (mut minimums, mut ranges) = ([0; 64], [u8::MAX; 64]);
        minimums.get_mut(..sample.len())?.copy_from_slice(sample);
        ranges[..sample.len()].fill(0);
        for index in variable.filter(|&index| sample[index].is_ascii_digit()) {
            (minimums[index], ranges[index]) = (b'0', 9);
        }
        let len = sample.len();
        Some(Self {
            len,
            minimums,
            ranges,
        })
    }
}

/// Returns the offset of `HH:MM:SS` in the fixed-width formats.
#[inline(always)]
fn find_time_of_day(time: &[u8]) -> Option<usize> {
    match time {
        [_, _, b':', ..] => Some(0),
        [_, _, _, _, b'-', _, _, _, _, _, b'T' | b' ', ..] => Some(11),
        [_, _, b'/', _, _, _, _, _, _, _, _, b':', ..] => Some(12),
        _ => None,
    }
}

/// Parses `HH:MM:SS`, as a little-endian word, to seconds since midnight.
#[inline(always)]
fn parse_time_of_day(word: u64) -> Option<i64> {
    let digits = word ^ u64::from_le_bytes(*b"00:00:00");
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8);
    let pair = |byte: u32| (pairs >> (8 * byte) & 0xff) as i64;
    let (hour, minute, second) = (pair(0), pair(3), pair(6));
    let valid = all_digits(digits) & (digits & 0x0000_ff00_00ff_0000 == 0);
    (valid & (hour < 24) & (minute < 60) & (second <= 60))
        .then_some(hour * 3600 + minute * 60 + second)
}

/// Parses a Unix timestamp to seconds. Its length determines the unit, from seconds to nanoseconds.
#[inline(always)]
fn parse_unix_time(text: &[u8]) -> Option<i64> {
    let (seconds, rest) = text.split_at_checked(10)?;
    let is_valid = match rest.len() {
        3 | 6 | 9 if rest[0].is_ascii_digit() => rest.iter().all(u8::is_ascii_digit),
        _ => skip_fraction(rest).is_empty(),
    };
    Some(number::parse_u64(seconds).filter(|_| is_valid)? as i64)
}

#[cfg(test)]
mod tests {
    use crawltally_model::SECONDS_PER_DAY;

    use super::*;

    fn parse_timestamp(time: &str) -> Result<i64, Rejection> {
        TimestampParser::default().parse(b"", time.as_bytes(), &TimestampOptions::default())
    }

    #[test]
    fn parses_one_instant_in_every_format() {
        for text in [
            "05/Dec/2026:14:00:01 +0000",
            "05/Dec/2026:08:30:01 -0530",
            "[05/Dec/2026:14:00:01 +0000]",
            "05/Dec/2026:14:00:01.060",
            "2026-12-05T14:00:01Z",
            "2026-12-05T15:00:01.123456789+01:00",
            "2026-12-05T14:00:01+0000",
            "2026-12-05 14:00:01 UTC",
            "2026-12-05 14:00:01 +0000 UTC",
            "2026/12/05 14:00:01",
            "5.12.2026 14:00:01",
            "Dec 5, 2026 @ 14:00:01.000",
            "December 5, 2026 2:00:01 PM",
            "Sat, 05 Dec 2026 14:00:01 GMT",
            "1796479201",
            "1796479201.25",
            "1.79647920125e+18",
            "1796479201999",
            "1796479201999999",
            "1796479201999999999",
        ] {
            assert_eq!(parse_timestamp(text), Ok(1_796_479_201), "{text}");
        }
    }

    #[test]
    fn rejects_invalid_and_ambiguous_timestamps() {
        for text in [
            "",
            "-",
            "31/Feb/2026:10:00:00 +0000",
            "05/Dec/2026:24:00:00 +0000",
            "17964792011",
            "1.79648E+18",
            "2026-12-05",
            "14:00:01",
        ] {
            assert_eq!(parse_timestamp(text), Err(Rejection::InvalidTime), "{text}");
        }
        assert_eq!(
            parse_timestamp("05/12/2026 14:00"),
            Err(Rejection::AmbiguousDate)
        );
    }

    #[test]
    fn accepts_only_the_years_1970_to_2069() {
        assert_eq!(parse_timestamp("1970-01-01T00:00:00Z"), Ok(0));
        assert_eq!(
            parse_timestamp("2069-12-31T23:59:59Z"),
            Ok(MAX_UNIX_SECONDS)
        );
        for text in ["1969-12-31T23:59:59Z", "2070-01-01T00:00:00Z", "9999999999"] {
            assert_eq!(
                parse_timestamp(text),
                Err(Rejection::TimeOutOfRange),
                "{text}"
            );
        }
    }

    #[test]
    fn local_times_follow_daylight_saving() {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let options = TimestampOptions {
            zone: Some(&zone),
            ..TimestampOptions::default()
        };
        let mut parser = TimestampParser::default();
        for (local, utc) in [
            ("29/Mar/2026:01:59:59.000", "2026-03-29T00:59:59Z"),
            ("29/Mar/2026:03:00:00.000", "2026-03-29T01:00:00Z"),
            ("2026-10-25 02:30:00", "2026-10-25T00:30:00Z"),
            ("2026-10-25 03:00:00", "2026-10-25T02:00:00Z"),
            ("2026-10-25T03:00:00Z", "2026-10-25T03:00:00Z"),
        ] {
            assert_eq!(
                parser.parse(b"", local.as_bytes(), &options),
                parse_timestamp(utc),
                "{local}"
            );
        }
    }

    #[test]
    fn cached_date_is_not_used_for_another_date() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut parser = TimestampParser::default();
        for _ in 0..5000 {
            let seconds = 1_796_479_201 + random.i64(0..3 * SECONDS_PER_DAY);
            let zone = Offset::from_seconds(random.i32(-1..2) * 1800)
                .unwrap()
                .to_time_zone();
            let time =
                jiff::ZonedDateTime::new(jiff::Timestamp::from_second(seconds).unwrap(), zone);
            let pattern = ["%d/%b/%Y:%T %z", "%FT%T%:z", "%d/%b/%Y:%T.123 %z"][random.usize(..3)];
            let text = time.strftime(pattern).to_string();
            assert_eq!(
                parser.parse(b"", text.as_bytes(), &TimestampOptions::default()),
                Ok(seconds),
                "{text}"
            );
        }
    }
}
