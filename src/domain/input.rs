//! Values that users send, checked once, as they are parsed.

use std::{fmt, sync::Arc};

use chrono::{DateTime, Datelike, Utc};
use serde::{Deserialize, Deserializer, Serialize, de};

pub type Capacity = Count<0, 1_000_000_000>;
pub type Quantity = Count<1, 1_000_000_000>;
/// Up to thirty days.
pub type HoldSeconds = Count<1, 2_592_000>;

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Count<const MIN: i64, const MAX: i64>(i64);

impl<const MIN: i64, const MAX: i64> Count<MIN, MAX> {
    pub fn get(self) -> i64 {
        self.0
    }
}

impl<'de, const MIN: i64, const MAX: i64> Deserialize<'de> for Count<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(Self(MIN))
    }
}

impl<const MIN: i64, const MAX: i64> de::Visitor<'_> for Count<MIN, MAX> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a whole number from {MIN} to {MAX}")
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self, E> {
        match (MIN..=MAX).contains(&number) {
            true => Ok(Self(number)),
            false => Err(E::invalid_value(de::Unexpected::Signed(number), &self)),
        }
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        self.visit_i64(i64::try_from(number).unwrap_or(i64::MAX))
    }

    // Some JSON writers spell 2 as 2.0.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self, E> {
        match number.fract() == 0.0 && (MIN as f64..=MAX as f64).contains(&number) {
            true => Ok(Self(number as i64)),
            false => Err(E::invalid_value(de::Unexpected::Float(number), &self)),
        }
    }
}

/// From 1 to 255 characters that Postgres can store. It is kept exactly as sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Text(Arc<str>);

impl Text {
    pub fn into_inner(self) -> Arc<str> {
        self.0
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for Text {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let length = text.chars().count();
        if !(1..=255).contains(&length) {
            return Err(format!("must be 1 to 255 characters long, not {length}"));
        }
        if text.contains('\0') {
            return Err("must not contain a NUL character".into());
        }
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for Text {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// An instant in RFC 3339, cut to the microseconds that Postgres keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Time(DateTime<Utc>);

impl Time {
    pub fn get(self) -> DateTime<Utc> {
        self.0
    }
}

impl TryFrom<String> for Time {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time: DateTime<Utc> = (text.trim().parse())
            .map_err(|_| "must be a time with its zone, like 2030-05-01T10:00:00+02:00")?;
        DateTime::from_timestamp_micros(time.timestamp_micros())
            .filter(|time| (1970..=9999).contains(&time.year()))
            .map(Self)
            .ok_or("must be in the years 1970 to 9999")
    }
}
