//! Local time. It is turned into instants here, before the rules see it.

use std::time::{SystemTime, UNIX_EPOCH};

use assize_projections::hours::Hours;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

/// The period for which running hours store UTC offsets. It is fixed, so that the config's hash is
/// too.
const FIRST_SECOND: i64 = 1_735_689_600; // 2025
const LAST_SECOND: i64 = 4_102_444_800; // 2100

/// The time on this machine, in milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// Reads `HH:MM` as minutes after midnight.
pub fn parse_minute(text: &str) -> Option<u32> {
    let (hour, minute) = text.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    let (hour, minute): (u32, u32) = (hour.parse().ok()?, minute.parse().ok()?);
    (hour < 24 && minute < 60).then_some(hour * 60 + minute)
}

pub fn hours(start_minute: u32, end_minute: u32, zone: &TimeZone) -> Hours {
    let first = Timestamp::constant(FIRST_SECOND, 0);
    let changes =
        zone.following(first).take_while(|change| change.timestamp().as_second() < LAST_SECOND);
    let changes = changes
        .map(|change| (change.timestamp().as_millisecond() as u64, change.offset().seconds()));
    let offsets = [(0, zone.to_offset(first).seconds())].into_iter().chain(changes).collect();
    Hours { start_minute, end_minute, offsets }
}

/// The first instant after `now_ms` at which the clock shows `minute`. On a night when clocks jump
/// over that time it is as much later as they jumped; when they show it twice, either may be next.
pub fn next_occurrence(minute: u32, now_ms: u64, zone: &TimeZone) -> Option<u64> {
    let time = Time::new((minute / 60) as i8, (minute % 60) as i8, 0, 0).ok()?;
    let today = zone.to_datetime(Timestamp::from_millisecond(now_ms as i64).ok()?).date();
    let instants = today.series(1.day()).take(3).flat_map(|date| {
        let local = zone.to_ambiguous_timestamp(date.to_datetime(time));
        [local.compatible(), local.later()]
    });
    instants.flatten().map(|instant| instant.as_millisecond() as u64).find(|at_ms| *at_ms > now_ms)
}

/// An instant as this machine's clock shows it.
pub fn local(at_ms: u64) -> String {
    let instant =
        Timestamp::from_millisecond(at_ms.try_into().unwrap_or(i64::MAX)).unwrap_or(Timestamp::MAX);
    instant.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clocks go from 02:00 to 03:00 on 2027-03-14, and from 02:00 back to 01:00 on 2027-11-07.
    fn new_york() -> TimeZone {
        TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap()
    }

    fn ms(text: &str) -> u64 {
        text.parse::<Timestamp>().unwrap().as_millisecond() as u64
    }

    fn window(start: &str, end: &str) -> Hours {
        hours(parse_minute(start).unwrap(), parse_minute(end).unwrap(), &new_york())
    }

    #[test]
    fn a_night_window_follows_the_wall_clock_through_both_changes() {
        let night = window("22:00", "06:00");
        assert!(
            night.is_open(ms("2027-03-14T05:59-04:00"))
                && !night.is_open(ms("2027-03-14T06:00-04:00"))
        );
        assert_eq!(night.next_opening(ms("2027-03-14T06:00-04:00")), ms("2027-03-14T22:00-04:00"));
        assert!(
            night.is_open(ms("2027-11-07T05:59-05:00"))
                && !night.is_open(ms("2027-11-07T06:00-05:00"))
        );
        assert_eq!(
            window("09:00", "17:00").next_opening(ms("2027-11-06T17:00-04:00")),
            ms("2027-11-07T09:00-05:00")
        );
    }

    #[test]
    fn a_window_whose_start_is_skipped_opens_at_the_jump() {
        let evening = ms("2027-03-13T20:00-05:00");
        assert_eq!(window("02:30", "05:00").next_opening(evening), ms("2027-03-14T03:00-04:00"));
        assert_eq!(window("02:10", "02:50").next_opening(evening), ms("2027-03-15T02:10-04:00"));
    }

    #[test]
    fn a_time_of_day_comes_once_however_the_clocks_change() {
        let next =
            |time, now| next_occurrence(parse_minute(time).unwrap(), ms(now), &new_york()).unwrap();
        assert_eq!(next("09:00", "2027-03-13T09:00-05:00"), ms("2027-03-14T09:00-04:00"));
        assert_eq!(next("02:30", "2027-03-14T01:45-05:00"), ms("2027-03-14T03:30-04:00"));
        assert_eq!(next("01:30", "2027-11-07T00:00-04:00"), ms("2027-11-07T01:30-04:00"));
        assert_eq!(next("01:30", "2027-11-07T01:45-04:00"), ms("2027-11-07T01:30-05:00"));
    }
}
