//! Times in records: ISO 8601 in UTC, as Python writes and reads them.

use std::time::SystemTime;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub(crate) fn format(time: SystemTime, pattern: &str) -> String {
    Timestamp::try_from(time).unwrap_or_default().strftime(pattern).to_string()
}

pub(crate) fn to_text(time: SystemTime) -> String {
    format(time, "%Y-%m-%dT%H:%M:%S%.6f+00:00")
}

/// A time without an offset is taken as UTC.
pub(crate) fn from_text(text: &str) -> Option<SystemTime> {
    let time = text.parse::<Timestamp>().or_else(|_| format!("{text}Z").parse());
    time.ok()?.try_into().ok()
}

fn parse<E: Error>(text: &str) -> Result<SystemTime, E> {
    from_text(text).ok_or_else(|| E::custom(format!("{text:?} is not a time")))
}

pub(crate) fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&to_text(*time))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
    parse(&String::deserialize(from)?)
}

pub(crate) mod optional {
    use serde::Serialize;

    use super::{Deserialize, Deserializer, Serializer, SystemTime, parse, to_text};

    pub(crate) fn serialize<S: Serializer>(
        time: &Option<SystemTime>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        time.map(to_text).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<SystemTime>, D::Error> {
        Option::<String>::deserialize(from)?.as_deref().map(parse).transpose()
    }
}
