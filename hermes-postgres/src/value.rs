//! Values on their way to and from the server.
//!
//! PostgreSQL's text cannot hold U+0000, so every string is escaped on the way in and restored on
//! the way out: U+0000 as U+0001 `0`, and U+0001 as U+0001 `1`. JSON has neither, and stays as it is.

use std::borrow::Cow;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use tokio_postgres::types::ToSql;

use crate::DatabaseError;

fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(['\0', '\u{1}']) {
        return text.into();
    }
    text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0").into()
}

fn unescape(text: String) -> String {
    if !text.contains('\u{1}') {
        return text;
    }
    text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}")
}

/// An argument of a statement. [`args!`](crate::args) makes a list of them.
pub struct Arg<'a>(pub(crate) Box<dyn ToSql + Send + Sync + 'a>);

/// The arguments of a statement.
#[doc(hidden)]
#[macro_export]
macro_rules! args {
    ($($value:expr),* $(,)?) => { &[$($crate::store::Arg::from($value)),*] };
}

macro_rules! arguments {
    ($($type:ty => $convert:expr;)*) => {$(
        impl<'a> From<$type> for Arg<'a> {
            fn from(value: $type) -> Self {
                Self(Box::new($convert(value)))
            }
        }

        impl<'a> From<Option<$type>> for Arg<'a> {
            fn from(value: Option<$type>) -> Self {
                Self(Box::new(value.map($convert)))
            }
        }
    )*};
}

fn escape_all(texts: &[String]) -> Vec<Cow<'_, str>> {
    texts.iter().map(|text| escape(text)).collect()
}

arguments! {
    bool => std::convert::identity;
    i64 => std::convert::identity;
    f64 => std::convert::identity;
    SystemTime => std::convert::identity;
    &'a [u8] => std::convert::identity;
    &'a [i64] => std::convert::identity;
    &'a [f32] => std::convert::identity;
    &'a str => escape;
    &'a [String] => escape_all;
}

/// One row of an answer.
pub struct Row(pub(crate) tokio_postgres::Row);

impl Row {
    /// The value in a column, counted from 0.
    pub fn get<T: Column>(&self, column: usize) -> Result<T, DatabaseError> {
        T::read(self, column)
    }

    /// A column of JSON text, parsed. `NULL` reads as `null`.
    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T, DatabaseError> {
        let text: Option<&str> = self.0.try_get(column).map_err(DatabaseError::unreadable)?;
        Ok(serde_json::from_str(text.unwrap_or("null"))?)
    }
}

/// A type that [`Row::get`] can give.
pub trait Column: Sized {
    /// Reads it.
    fn read(row: &Row, column: usize) -> Result<Self, DatabaseError>;
}

macro_rules! columns {
    ($($type:ty => $convert:expr;)*) => {$(
        impl Column for $type {
            fn read(row: &Row, column: usize) -> Result<Self, DatabaseError> {
                let value = row.0.try_get::<_, $type>(column);
                value.map($convert).map_err(DatabaseError::unreadable)
            }
        }

        impl Column for Option<$type> {
            fn read(row: &Row, column: usize) -> Result<Self, DatabaseError> {
                let value = row.0.try_get::<_, Self>(column).map_err(DatabaseError::unreadable)?;
                Ok(value.map($convert))
            }
        }
    )*};
}

columns! {
    bool => std::convert::identity;
    i64 => std::convert::identity;
    f64 => std::convert::identity;
    SystemTime => std::convert::identity;
    Vec<u8> => std::convert::identity;
    Vec<i64> => std::convert::identity;
    String => unescape;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn any_text_comes_back(text in "[\\x00\\x0101é]{0,12}") {
            let escaped = escape(&text).into_owned();
            prop_assert!(!escaped.contains('\0'));
            prop_assert_eq!(unescape(escaped), text);
        }
    }
}
