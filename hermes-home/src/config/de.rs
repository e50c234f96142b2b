//! Reads typed values from the tree, as forgivingly as is safe.
//!
//! The target type decides what a scalar means: `off` is `"off"` for a string and `false` for a
//! boolean, and `"8080"` is a number where one is wanted. An entry with no value is absent, as is
//! `""` for an `Option`. A lone value stands for a list of one. Variant names ignore case.

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Unexpected, Visitor};
use serde_json::Value;

use super::node::{Entry, Kind, Node};
use super::scalar;

#[derive(Debug)]
pub(super) struct Mismatch {
    pub message: String,
    pub line: Option<usize>,
    /// The way from the section down to the value, such as `[1].model`.
    pub below: String,
}

impl Mismatch {
    fn within(mut self, step: &str, line: usize) -> Self {
        self.below.insert_str(0, step);
        self.line.get_or_insert(line);
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Mismatch {}

/// No message repeats the value, which may be a key.
impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), line: None, below: String::new() }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        match found {
            Unexpected::Signed(n) => Self::custom(format_args!("{n} is out of range")),
            _ => Self::custom(format_args!("expected {expected}")),
        }
    }
}

fn expected<T>(what: &str) -> Result<T, Mismatch> {
    Err(de::Error::custom(format_args!("expected {what}")))
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a Node);

impl<'a> Reader<'a> {
    fn text(self) -> Option<&'a str> {
        if let Kind::Scalar { text, .. } = &self.0.kind { Some(text) } else { None }
    }

    fn is_blank(self) -> bool {
        self.0.is_null() || self.text() == Some("")
    }

    fn number(self) -> Option<f64> {
        let text = self.text()?.trim();
        scalar::resolve(text).as_f64().or_else(|| text.parse().ok()).filter(|n| n.is_finite())
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match &self.0.kind {
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Map(_) => self.deserialize_map(visitor),
            Kind::Scalar { text, .. } => match self.0.to_json() {
                Value::Null => visitor.visit_unit(),
                Value::Bool(flag) => visitor.visit_bool(flag),
                Value::Number(number) if number.is_f64() => self.deserialize_f64(visitor),
                Value::Number(_) => self.deserialize_i64(visitor),
                _ => visitor.visit_str(text),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let flag = self.text().and_then(hermes_types::text::yes_or_no);
        flag.map_or_else(|| expected("true or false"), |flag| visitor.visit_bool(flag))
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let exact = self.text().and_then(|text| scalar::resolve(text.trim()).as_i64());
        let whole =
            || self.number().filter(|n| n.fract() == 0.0 && n.abs() < 9e15).map(|n| n as i64);
        exact.or_else(whole).map_or_else(|| expected("a whole number"), |n| visitor.visit_i64(n))
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.number().map_or_else(|| expected("a number"), |n| visitor.visit_f64(n))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.text().map_or_else(|| expected("a single value"), |text| visitor.visit_str(text))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.is_blank() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let items = match &self.0.kind {
            Kind::List(items) => items.as_slice(),
            Kind::Map(entries) if entries.is_empty() => &[],
            _ if self.is_blank() => &[],
            _ => std::slice::from_ref(self.0),
        };
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let empty_list = matches!(&self.0.kind, Kind::List(items) if items.is_empty());
        if !matches!(self.0.kind, Kind::Map(_)) && !self.is_blank() && !empty_list {
            return expected("indented `key: value` lines");
        }
        visitor.visit_map(Entries { rest: self.0.entries().iter(), current: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let text = self.text().unwrap_or_default().trim();
        let named = |name: &str| variants.iter().find(|variant| variant.eq_ignore_ascii_case(name));
        // A YAML 1.1 writer turns `off` into `false`.
        let switch = || named(if scalar::boolean(text)? { "on" } else { "off" });
        match named(text).or_else(switch) {
            Some(variant) => visitor.visit_enum(StrDeserializer::new(variant)),
            None => expected(&format!("one of {}", variants.join(", "))),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    forward!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32);
    forward!(deserialize_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);
    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct);
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Mismatch;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Mismatch> {
        let Some((index, item)) = self.0.find(|(_, item)| !item.is_null()) else { return Ok(None) };
        let value = seed.deserialize(Reader(item));
        value.map(Some).map_err(|error| error.within(&format!("[{index}]"), item.line))
    }
}

struct Entries<'a> {
    rest: std::slice::Iter<'a, Entry>,
    current: Option<&'a Entry>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Mismatch;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Mismatch> {
        self.current = self.rest.find(|entry| !entry.value.is_null());
        self.current.map(|entry| seed.deserialize(StrDeserializer::new(&entry.key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Mismatch> {
        let Some(entry) = self.current.take() else { return expected("a key") };
        let value = seed.deserialize(Reader(&entry.value));
        value.map_err(|error| error.within(&format!(".{}", entry.key), entry.line))
    }
}
