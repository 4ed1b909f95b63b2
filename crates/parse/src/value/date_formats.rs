//! Parses dates, times of day and UTC offsets in the free-form formats of spreadsheets and exports.

use crawltally_model::SECONDS_PER_DAY;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use super::number::{self, split_digits};

use crate::rejection::Rejection;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The order of day and month in a date such as `05/12/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Parses the date at the start of `text`, and returns the remaining text. `order` is required if
/// the order of day and month is ambiguous.
pub(crate) fn parse_date(
    text: &[u8],
    order: Option<DateOrder>,
) -> Result<(Date, &[u8]), Rejection> {
    fn split_component(text: &[u8]) -> (&[u8], &[u8]) {
        let text = &text[text
            .iter()
            .take_while(|byte| b" ,./-".contains(byte))
            .count()..];
        match text
            .iter()
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count()
        {
            0 => split_digits(text),
            letters => text.split_at(letters),
        }
    }
    let parse_month_name = |name: &[u8]| {
        let has_prefix = |month: &&str| {
            month
                .as_bytes()
                .get(..name.len().max(3))
                .is_some_and(|start| start.eq_ignore_ascii_case(name))
        };
        MONTHS
            .iter()
            .position(has_prefix)
            .map(|index| index as u64 + 1)
    };
    let (mut first, mut rest) = split_component(text);
    let is_weekday =
        first.first().is_some_and(u8::is_ascii_alphabetic) && parse_month_name(first).is_none();
    if is_weekday {
        (first, rest) = split_component(rest);
    }
    let is_dotted = rest.starts_with(b".");
    let (second, rest) = split_component(rest);
    let (third, rest) = split_component(rest);
    let (year, month, day) = match (first.len(), third.len()) {
        _ if parse_month_name(first).is_some() => (third, first, second),
        (4, 1 | 2) => (first, second, third),
        (1 | 2, 4) if is_dotted || parse_month_name(second).is_some() => (third, second, first),
        (1 | 2, 4) if order == Some(DateOrder::DayFirst) => (third, second, first),
        (1 | 2, 4) if order == Some(DateOrder::MonthFirst) => (third, first, second),
        (1 | 2, 2 | 4) if number::parse_u64(second).is_some() => {
            return Err(Rejection::AmbiguousDate);
        }
        _ => return Err(Rejection::InvalidTime),
    };
    let build_date = || {
        let month = parse_month_name(month).or_else(|| number::parse_u64(month))?;
        let year = number::parse_u64(year)?.try_into().ok()?;
        Date::new(
            year,
            month.try_into().ok()?,
            number::parse_u64(day)?.try_into().ok()?,
        )
        .ok()
    };
    Ok((build_date().ok_or(Rejection::InvalidTime)?, rest))
}

/// Parses a time of day with optional seconds, fraction, AM or PM, and UTC offset. Returns the
/// seconds since midnight, and the offset.
pub(super) fn parse_free_form_time(text: &[u8]) -> Option<(i64, Option<i64>)> {
    fn parse_component(text: &[u8], limit: u64) -> Option<(i64, &[u8])> {
        let (digits, rest) = split_digits(text);
        Some((
            number::parse_u64(digits).filter(|&value| value < limit)? as i64,
            rest,
        ))
    }
    let (mut hour, rest) = parse_component(
        &text[text
            .iter()
            .take_while(|byte| b" Tt:,@_".contains(byte))
            .count()..],
        24,
    )?;
    let (minute, rest) = parse_component(rest.strip_prefix(b":")?, 60)?;
    let (second, rest) = rest
        .strip_prefix(b":")
        .map_or(Some((0, rest)), |rest| parse_component(rest, 61))?;
    let mut rest = skip_fraction(rest).trim_ascii_start();
    if let [
        meridiem @ (b'A' | b'a' | b'P' | b'p'),
        b'M' | b'm',
        after @ ..,
    ] = rest
    {
        hour = hour % 12
            + if meridiem.eq_ignore_ascii_case(&b'p') {
                12
            } else {
                0
            };
        rest = after;
    }
    Some((hour * 3600 + minute * 60 + second, parse_utc_offset(rest)?))
}

/// Parses `text` with a strftime `pattern`. Returns the local time in seconds, and its UTC offset.
pub(super) fn parse_with_pattern(pattern: &str, text: &[u8]) -> Option<(i64, Option<i64>)> {
    let parts = jiff::fmt::strtime::parse(pattern, text).ok()?;
    Some((
        to_unix_seconds(parts.to_datetime().ok()?)?,
        parts.offset().map(|offset| offset.seconds().into()),
    ))
}

pub(super) fn to_unix_seconds(civil: DateTime) -> Option<i64> {
    Some(Offset::UTC.to_timestamp(civil).ok()?.as_second())
}

#[inline(always)]
pub(super) fn skip_fraction(text: &[u8]) -> &[u8] {
    match text {
        [b'.' | b',', rest @ ..] => split_digits(rest).1,
        _ => text,
    }
}

/// Parses a UTC offset to seconds east of UTC. Returns `Some(None)` if `text` is empty, and `None`
/// if it is invalid.
#[inline]
pub(super) fn parse_utc_offset(text: &[u8]) -> Option<Option<i64>> {
    let text = text.trim_ascii_start();
    let (sign, hours, minutes) = match *text.strip_suffix(b" UTC").unwrap_or(text) {
        [] => return Some(None),
        [b'Z' | b'z'] | [b'U', b'T', b'C'] | [b'G', b'M', b'T'] => return Some(Some(0)),
        [sign, a, b] => (sign, [a, b], *b"00"),
        [sign, a, b, c, d] | [sign, a, b, b':', c, d] => (sign, [a, b], [c, d]),
        _ => return None,
    };
    let (hours, minutes) = (
        number::parse_u64(&hours)? as i64,
        number::parse_u64(&minutes)? as i64,
    );
    let seconds = hours * 3600 + minutes * 60;
    match sign {
        _ if seconds >= SECONDS_PER_DAY || minutes >= 60 => None,
        b'+' => Some(Some(seconds)),
        b'-' => Some(Some(-seconds)),
        _ => None,
    }
}
