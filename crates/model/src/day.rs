//! Calendar days stored as integers, and conversion from Unix time.

use std::fmt;
use std::ops::{Add, Range, Sub};
use std::str::FromStr;

use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

pub const SECONDS_PER_DAY: i64 = 86_400;
const EPOCH: Date = date(1970, 1, 1);

/// Days since 1970-01-01.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::Pod, bytemuck::Zeroable,
)]
#[repr(transparent)]
pub struct Day(pub i32);

impl Day {
    #[inline]
    pub fn from_utc_time(time: i64) -> Self {
        Self(time.div_euclid(SECONDS_PER_DAY) as i32)
    }

    pub fn from_local_time(time: i64, zone: &TimeZone) -> Self {
        Self::from_utc_time(time + get_utc_offset_seconds(to_timestamp(time), zone))
    }

    /// The current day in UTC.
    pub fn today() -> Self {
        Self::from_utc_time(Timestamp::now().as_second())
    }

    /// The Unix time of this day's midnight in UTC.
    pub fn utc_start(self) -> i64 {
        i64::from(self.0) * SECONDS_PER_DAY
    }

    /// The Unix time at which this day begins in `zone`.
    pub fn start_in(self, zone: &TimeZone) -> i64 {
        let midnight = zone.to_timestamp(self.date().into());
        midnight.map_or(self.utc_start(), |midnight| midnight.as_second())
    }

    pub fn date(self) -> Date {
        EPOCH.saturating_add(SignedDuration::from_hours(24 * i64::from(self.0)))
    }
}

impl From<Date> for Day {
    fn from(date: Date) -> Self {
        Self::from_utc_time(date.duration_since(EPOCH).as_secs())
    }
}

impl Add<i32> for Day {
    type Output = Self;

    fn add(self, days: i32) -> Self {
        Self(self.0.saturating_add(days))
    }
}

impl Sub<i32> for Day {
    type Output = Self;

    fn sub(self, days: i32) -> Self {
        Self(self.0.saturating_sub(days))
    }
}

impl FromStr for Day {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<Date>().map(Self::from)
    }
}

impl<'de> serde::Deserialize<'de> for Day {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Date::deserialize(deserializer).map(Self::from)
    }
}

impl fmt::Debug for Day {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.date().fmt(f)
    }
}

impl serde::Serialize for Day {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Converts Unix times to days in a time zone. It caches the last day, so that nearby times need no
/// time zone lookup.
pub struct LocalDayCache {
    zone: TimeZone,
    cached_day: Day,
    /// The Unix times that fall on `cached_day` and share one UTC offset.
    cached_range: Range<i64>,
}

impl LocalDayCache {
    pub fn new(zone: TimeZone) -> Self {
        Self {
            zone,
            cached_day: Day(0),
            cached_range: 0..0,
        }
    }

    #[inline]
    pub fn get_day(&mut self, time: i64) -> Day {
        if !self.cached_range.contains(&time) {
            self.load_day(time);
        }
        self.cached_day
    }

    /// Whether `time` is known to fall on the day that [`get_day`](Self::get_day) last returned. It
    /// can be false for a time on that day if the UTC offset changes during the day.
    #[inline]
    pub fn is_in_cached_day(&self, time: i64) -> bool {
        self.cached_range.contains(&time)
    }

    #[cold]
    fn load_day(&mut self, time: i64) {
        let previous_transition = self.zone.preceding(to_timestamp(time + 1)).next();
        let next_transition = self.zone.following(to_timestamp(time)).next();
        let offset_start =
            previous_transition.map_or(i64::MIN, |transition| transition.timestamp().as_second());
        let offset_end =
            next_transition.map_or(i64::MAX, |transition| transition.timestamp().as_second());
        let offset = get_utc_offset_seconds(to_timestamp(time), &self.zone);
        self.cached_day = Day::from_utc_time(time + offset);
        let midnight = i64::from(self.cached_day.0) * SECONDS_PER_DAY - offset;
        self.cached_range = offset_start.max(midnight)..offset_end.min(midnight + SECONDS_PER_DAY);
    }
}

fn to_timestamp(time: i64) -> Timestamp {
    Timestamp::from_second(time).unwrap_or(Timestamp::MAX)
}

fn get_utc_offset_seconds(time: Timestamp, zone: &TimeZone) -> i64 {
    zone.to_offset(time).seconds().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_day_cache_handles_dst_transitions_in_any_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for name in [
            "UTC",
            "Europe/Berlin",
            "America/Santiago",
            "Australia/Lord_Howe",
        ] {
            let zone = TimeZone::get(name).unwrap();
            let mut cache = LocalDayCache::new(zone.clone());
            for _ in 0..5_000 {
                let time = 1_767_225_600 + rng.i64(0..2 * 365 * 48) * 1_800 - rng.i64(0..2);
                let expected = to_timestamp(time).to_zoned_datetime(zone.clone()).date();
                assert_eq!(cache.get_day(time).date(), expected);
                assert_eq!(Day::from_local_time(time, &zone), Day::from(expected));
            }
        }
    }
}
