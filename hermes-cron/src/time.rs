//! Instants with their UTC offset, and time zones by name.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::CronError;
use crate::error::quoted;

/// An instant, to the microsecond, with the UTC offset of the place that it was meant for.
///
/// As text and in JSON it is ISO 8601: `2030-01-07T08:00:00+05:30`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LocalTime {
    pub(crate) instant: Timestamp,
    offset: Offset,
}

impl LocalTime {
    pub(crate) fn new(instant: Timestamp, zone: &TimeZone) -> Self {
        let instant = Timestamp::from_microsecond(instant.as_microsecond()).unwrap_or(instant);
        Self { instant, offset: zone.to_offset(instant) }
    }

    /// Reads ISO 8601. A time with no offset is in `zone`.
    pub(crate) fn parse(text: &str, zone: impl FnOnce() -> TimeZone) -> Option<Self> {
        let pieces = Pieces::parse(text.trim()).ok()?;
        let zone = match pieces.to_numeric_offset() {
            Some(offset) => offset.to_time_zone(),
            None => pieces.to_time_zone().ok()?.unwrap_or_else(zone),
        };
        let wall = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Some(Self::new(zone.to_timestamp(wall).ok()?, &zone))
    }

    /// The instant.
    pub fn system_time(self) -> SystemTime {
        self.instant.try_into().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Microseconds since 1970, for sorting.
    pub fn unix_micros(self) -> i64 {
        self.instant.as_microsecond()
    }

    /// For people to read: `Mon 2030-01-07 08:00 +05:30`.
    pub fn readable(self) -> String {
        self.format("%a %Y-%m-%d %H:%M %:z")
    }

    pub(crate) fn format(self, pattern: &str) -> String {
        self.zoned().strftime(pattern).to_string()
    }

    fn zoned(self) -> ZonedDateTime {
        self.instant.to_zoned_datetime(self.offset.to_time_zone())
    }
}

/// In UTC.
impl From<SystemTime> for LocalTime {
    fn from(time: SystemTime) -> Self {
        Self::new(Timestamp::try_from(time).unwrap_or_default(), &TimeZone::UTC)
    }
}

/// A time with no offset is in the system's zone, as the original reads it.
impl FromStr for LocalTime {
    type Err = CronError;

    fn from_str(text: &str) -> Result<Self, CronError> {
        Self::parse(text, hermes_files::system_time_zone).ok_or_else(|| {
            CronError::invalid(format!("{} is not a time such as 2030-01-31T09:00", quoted(text)))
        })
    }
}

impl fmt::Display for LocalTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_whole = self.instant.subsec_nanosecond() == 0;
        f.pad(&self.format(if is_whole { "%Y-%m-%dT%T%:z" } else { "%Y-%m-%dT%T%.6f%:z" }))
    }
}

impl fmt::Debug for LocalTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for LocalTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for LocalTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

pub(crate) fn after(instant: Timestamp, time: Duration) -> Timestamp {
    instant.checked_add(time).unwrap_or(Timestamp::MAX)
}

/// The zone of an IANA name. The error suggests the zone of a city.
pub(crate) fn zone(name: &str) -> Result<TimeZone, CronError> {
    hermes_files::time_zone(name.trim()).filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let city = name.rsplit('/').next().unwrap_or(name).trim().replace(' ', "_");
        let mut known = jiff::tz::db().available().map(|known| known.to_string());
        let near = known.find(|known| {
            known.split_once('/').is_some_and(|(_, own)| own.eq_ignore_ascii_case(&city))
        });
        let examples = "Asia/Kolkata, Europe/London or America/New_York";
        CronError::invalid(format!(
            "{} is not a known time zone; use an IANA name such as {}",
            quoted(name),
            near.as_deref().unwrap_or(examples)
        ))
    })
}
