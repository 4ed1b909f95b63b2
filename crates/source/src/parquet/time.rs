//! Formats Parquet's dates and times as JSON strings in ISO 8601, or as `null` if out of range.
//!
//! Nearly every row has a new time, and jiff's formatter costs more than decoding all other columns,
//! so it formats only the dates.

use jiff::civil::{Date, date};
use jiff::{SignedDuration, Timestamp};

use super::fragments::write_json;

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// Caches the date of the last instant.
#[derive(Default)]
pub(super) struct TimeFormatter {
    /// Days since the Unix epoch.
    day: Option<i64>,
    /// An opening quote, the date of `day`, and `T`.
    date_prefix: String,
}

impl TimeFormatter {
    /// Writes the instant `value * unit_nanos` nanoseconds after the Unix epoch.
    pub fn write_instant(
        &mut self,
        value: i64,
        unit_nanos: i64,
        is_utc: bool,
        output: &mut Vec<u8>,
    ) {
        let (seconds, nanos) = split_seconds(value, unit_nanos);
        if !(Timestamp::MIN.as_second()..=Timestamp::MAX.as_second()).contains(&seconds) {
            return write_json(&(), output);
        }
        let day = seconds.div_euclid(SECONDS_PER_DAY);
        if self.day != Some(day)
            && let Some(date) = convert_day_to_date(day)
        {
            (self.day, self.date_prefix) = (Some(day), format!("\"{date}T"));
        }
        output.extend_from_slice(self.date_prefix.as_bytes());
        write_time_of_day(seconds.rem_euclid(SECONDS_PER_DAY) as u32, nanos, output);
        if is_utc {
            output.push(b'Z');
        }
        output.push(b'"');
    }
}

/// Writes the date `day` days after the Unix epoch.
pub(super) fn write_date(day: i64, output: &mut Vec<u8>) {
    write_json(&convert_day_to_date(day), output);
}

/// Writes the time `value * unit_nanos` nanoseconds after midnight.
pub(super) fn write_time(value: i64, unit_nanos: i64, output: &mut Vec<u8>) {
    let (seconds @ 0..SECONDS_PER_DAY, nanos) = split_seconds(value, unit_nanos) else {
        return write_json(&(), output);
    };
    output.push(b'"');
    write_time_of_day(seconds as u32, nanos, output);
    output.push(b'"');
}

fn convert_day_to_date(day: i64) -> Option<Date> {
    let duration = SignedDuration::from_secs(day.checked_mul(SECONDS_PER_DAY)?);
    date(1970, 1, 1).checked_add(duration).ok()
}

/// Returns the whole seconds, rounded down, and the remaining nanoseconds.
fn split_seconds(value: i64, unit_nanos: i64) -> (i64, u32) {
    let split = |unit_nanos: i64| {
        let units_per_second = NANOS_PER_SECOND / unit_nanos;
        let nanos = value.rem_euclid(units_per_second) * unit_nanos;
        (value.div_euclid(units_per_second), nanos as u32)
    };
    // A constant divisor compiles to a multiplication.
    match unit_nanos {
        1_000_000 => split(1_000_000),
        1_000 => split(1_000),
        _ => split(1),
    }
}

/// Writes `hh:mm:ss`, and the fraction of the second without trailing zeros.
fn write_time_of_day(seconds: u32, mut nanos: u32, output: &mut Vec<u8>) {
    let to_digit = |number: u32| b'0' + (number % 10) as u8;
    let mut text = *b"00:00:00";
    for (offset, number) in [
        (0, seconds / 3_600),
        (3, seconds / 60 % 60),
        (6, seconds % 60),
    ] {
        (text[offset], text[offset + 1]) = (to_digit(number / 10), to_digit(number));
    }
    output.extend_from_slice(&text);
    if nanos > 0 {
        output.push(b'.');
    }
    while nanos > 0 {
        output.push(to_digit(nanos / 100_000_000));
        nanos = nanos % 100_000_000 * 10;
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::Time;
    use jiff::tz::Offset;

    use super::*;

    /// Stores identify a file by this text, so it must never change.
    #[test]
    fn times_and_instants_equal_those_of_jiff() {
        let (mut rng, mut formatter) = (fastrand::Rng::with_seed(1), TimeFormatter::default());
        let limits = [Timestamp::MIN, Timestamp::MAX].map(Timestamp::as_millisecond);
        let near_limits = limits.map(|limit| [limit - 1, limit, limit + 1]).concat();
        let random = (0..5_000).map(|_| rng.i64(..) >> rng.u32(..64));
        for value in random.chain(near_limits).chain([86_399_999, 86_400_000]) {
            for unit_nanos in [1, 1_000, 1_000_000] {
                let duration =
                    SignedDuration::from_nanos_i128(i128::from(value) * i128::from(unit_nanos));
                let instant = Timestamp::from_duration(duration).ok();
                let local = instant.map(|instant| Offset::UTC.to_datetime(instant));
                let (mut actual, mut expected) = (Vec::new(), Vec::new());
                formatter.write_instant(value, unit_nanos, true, &mut actual);
                write_json(&instant, &mut expected);
                formatter.write_instant(value, unit_nanos, false, &mut actual);
                write_json(&local, &mut expected);
                write_time(value, unit_nanos, &mut actual);
                write_json(&Time::MIN.checked_add(duration).ok(), &mut expected);
                assert_eq!(String::from_utf8(actual), String::from_utf8(expected));
            }
        }
    }
}
