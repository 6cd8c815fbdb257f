//! A place in the log, as a user names it.

use std::borrow::Cow;
use std::str::FromStr;

use assize_core::text::{clip, parse_duration};
use assize_log::{self as log, Log, LogError};
use assize_projections::ids::Seq;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// No log is this long, and every `at_ms` since 2001 is larger.
const SMALLEST_TIME_MS: u64 = 1_000_000_000_000;

/// A place in the log, by an event's number or by a time.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Moment {
    Event(Seq),
    TimeMs(u64),
}

impl Moment {
    /// The last event at or before it, in a log that ends at event `head`.
    pub(super) fn last_event(self, log: &dyn Log, head: Seq) -> Result<Seq, LogError> {
        match self {
            Self::Event(seq) if seq > head => Err(LogError::NoSuchEvent { seq, head }),
            Self::Event(seq) => Ok(seq),
            Self::TimeMs(at_ms) => Ok(log::seq_at_time(log, at_ms)?.min(head)),
        }
    }

    /// The event after which "since" begins: an event is left out, and a time is taken in.
    pub(super) fn cursor(self, log: &dyn Log) -> Result<Seq, LogError> {
        match self {
            Self::Event(seq) => Ok(seq),
            Self::TimeMs(at_ms) => log::seq_at_time(log, at_ms.saturating_sub(1)),
        }
    }

    fn read(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Self> {
        if let Ok(number) = text.parse() {
            return Some(if number < SMALLEST_TIME_MS {
                Self::Event(number)
            } else {
                Self::TimeMs(number)
            });
        }
        if let Some(ago_ms) = parse_duration(text.trim_end_matches("ago").trim_end()) {
            return Some(Self::TimeMs((now.as_millisecond() as u64).saturating_sub(ago_ms)));
        }
        let local = |time: DateTime| zone.to_timestamp(time).ok();
        let last_shown = |time: Time| {
            let days = zone.to_datetime(now).date().series((-1).day()).take(2);
            days.filter_map(|day| local(day.to_datetime(time))).find(|instant| *instant <= now)
        };
        let instant = text.parse::<Timestamp>().ok();
        let instant = instant.or_else(|| local(text.parse().ok()?));
        let instant = instant.or_else(|| last_shown(format!("{text:0>5}").parse().ok()?))?;
        Some(Self::TimeMs(instant.as_millisecond().try_into().unwrap_or(0)))
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::read(text.trim(), Timestamp::now(), &TimeZone::system()).ok_or_else(|| {
            format!(
                "`{}` is no event or time; write a sequence number, `15m` for that long ago, \
                 `03:20`, `2027-01-31 03:20` or `2027-01-31T03:20:00Z`",
                clip(text, 80)
            )
        })
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Event(seq) => seq.serialize(to),
            Self::TimeMs(at_ms) => super::rfc3339(at_ms).serialize(to),
        }
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Moment {
    fn schema_name() -> Cow<'static, str> {
        "Moment".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["integer", "string"],
            "description": "A sequence number, or a time such as `15m` or `2027-01-31T03:20:00Z`",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_an_event_or_a_time_as_people_write_it() {
        let instant = |text: &str| text.parse::<Timestamp>().unwrap();
        let (now, zone) = (instant("2027-01-31T08:00:00+01:00"), TimeZone::posix("CET-1").unwrap());
        let time = |text| Some(Moment::TimeMs(instant(text).as_millisecond() as u64));
        for (text, expected) in [
            ("42", Some(Moment::Event(42))),
            ("1801378800000", time("2027-01-31T07:00Z")),
            ("90m", time("2027-01-31T05:30Z")),
            ("2h ago", time("2027-01-31T05:00Z")),
            ("3:20", time("2027-01-31T02:20Z")),
            ("23:10:05", time("2027-01-30T22:10:05Z")),
            ("2027-01-29", time("2027-01-28T23:00Z")),
            ("2027-01-29 12:00", time("2027-01-29T11:00Z")),
            ("2027-01-29T12:00:00.5-05:00", time("2027-01-29T17:00:00.5Z")),
            ("yesterday", None),
            ("-3", None),
            ("25:00", None),
        ] {
            assert_eq!(Moment::read(text, now, &zone), expected, "{text}");
        }
    }
}
