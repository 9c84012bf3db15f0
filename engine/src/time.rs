//! Lengths of time: as the harness states them, and as a run spends them.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// Long enough for any limit, and short enough to add to any `Instant`.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);

/// A length of time in a harness: `90s`, `20m`, `1h 30m`, `7d` or a number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let length = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) if !is_modest(text) => None,
            Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
        };
        let length = length.filter(|length| !length.is_zero() && *length <= LONGEST);
        length
            .map(Self)
            .ok_or_else(|| format!("`{text}` is no length of time above 0 and within 10 years, such as 90s, 20m or 7d"))
    }
}

/// Whether its parts cannot add up to 2^64 seconds, at which `humantime` panics.
fn is_modest(text: &str) -> bool {
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit() && !letter.is_whitespace());
    text.len() <= 200 && numbers.all(|number| number.chars().filter(char::is_ascii_digit).count() <= 10)
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs() {
            seconds @ 1.. if seconds % 86_400 == 0 && self.0.subsec_nanos() == 0 => {
                write!(formatter, "{}d", seconds / 86_400)
            }
            _ => humantime::format_duration(self.0).fmt(formatter),
        }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Self::parse(&text),
            other => Self::parse(&other.to_string()),
        }
        .map_err(de::Error::custom)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"], "description": "Such as 90s, 20m, 1h or 7d; a number is seconds."})
    }
}

/// Time spent, with work kept apart from waiting.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub work_s: f64,
    pub wait_s: f64,
}

impl Spent {
    pub fn total_s(self) -> f64 {
        self.work_s + self.wait_s
    }
}

impl Add for Spent {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { work_s: self.work_s + other.work_s, wait_s: self.wait_s + other.wait_s }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// A point on the wall clock, in milliseconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Moment(pub i64);

impl Moment {
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    /// Never negative, though the clock may have been set back.
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.saturating_sub(earlier.0).max(0) as f64 / 1000.0
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or_default()
    }

    /// From RFC 3339.
    pub fn parse(time: &str) -> Option<Self> {
        time.parse().ok().map(|time: jiff::Timestamp| Self(time.as_millisecond()))
    }

    /// For `serialize_with`. What is printed gives a moment in RFC 3339; only the record keeps the number.
    pub fn as_text<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.timestamp())
    }

    /// To the minute, in this machine's time zone.
    pub fn local(self) -> String {
        self.timestamp().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_as_people_write_them_and_round_trip() {
        for (text, seconds) in [("90", 90), ("20M", 1200), ("1h 30m", 5400), ("1.5h", 5400), ("45d", 3_888_000)] {
            let span = Span::parse(text).unwrap();
            assert_eq!(span, Span::seconds(seconds));
            assert_eq!(Span::parse(&span.to_string()), Ok(span));
        }
        for text in ["", "0", "-3", "nan", "1e300", "soon", "99y"] {
            assert!(Span::parse(text).is_err(), "{text}");
        }
    }
}
