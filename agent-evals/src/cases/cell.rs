//! Reading a table's cells as the types that are asked for, so that `007` stays text in a `String`.

use std::str::FromStr;

use serde::de::value::{Error, MapDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Value;

use super::file::folded;
use super::json::without_place;
use super::keys::check_distinct;
use crate::text::excerpt;

#[derive(Clone, Copy)]
pub(super) struct Cell<'a>(pub(super) &'a str);

impl Cell<'_> {
    fn is_not(self, wanted: &str) -> Error {
        match self.0 {
            "" => Error::custom(format!("the cell is empty, and must be {wanted}")),
            text => Error::custom(format!("`{}` is not {wanted}", excerpt(text))),
        }
    }

    /// A data frame writes whole numbers with `.0`. More zeros could be thousands, and are refused.
    fn whole<T: FromStr>(self) -> Result<T, Error> {
        let digits = self.0.strip_suffix(".0").unwrap_or(self.0);
        digits
            .parse()
            .map_err(|_| self.is_not("a whole number in plain digits that fits its type"))
    }

    /// `NaN` stands for a missing value, and would make every comparison with it fail.
    fn decimal<T: FromStr + Copy + Into<f64>>(self) -> Result<T, Error> {
        let number = self
            .0
            .parse()
            .ok()
            .filter(|number: &T| (*number).into().is_finite());
        number.ok_or_else(|| self.is_not("a number written as in 1234.5"))
    }

    fn json(self) -> Result<Value, Error> {
        check_distinct(self.0)
            .and_then(|()| serde_json::from_str(self.0))
            .map_err(|error| self.is_not(&format!("JSON ({})", without_place(&error))))
    }
}

/// The one of `names` that is written, exactly or else in another spelling.
fn spelt<'a>(written: &str, names: &[&'a str]) -> Option<&'a str> {
    let exact = names.iter().find(|name| **name == written);
    let mut alike = names.iter().filter(|name| folded(name) == folded(written));
    exact
        .or_else(|| alike.next().filter(|_| alike.next().is_none()))
        .copied()
}

macro_rules! numbers {
    ($parse:ident: $($method:ident $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.$parse()?)
        }
    )*};
}

macro_rules! as_json {
    ($($method:ident($($argument:ident: $type:ty),*)),*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Error> {
            self.json()?.$method($($argument,)* visitor).map_err(Error::custom)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.json() {
            Ok(json) => json.deserialize_any(visitor).map_err(Error::custom),
            Err(_) => visitor.visit_str(self.0),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.to_lowercase().as_str() {
            "true" | "yes" | "1" => visitor.visit_bool(true),
            "false" | "no" | "0" => visitor.visit_bool(false),
            _ => Err(self.is_not("`true` or `false`")),
        }
    }

    numbers!(whole:
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32,
        deserialize_i64 visit_i64, deserialize_i128 visit_i128, deserialize_u8 visit_u8,
        deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64,
        deserialize_u128 visit_u128);
    numbers!(decimal: deserialize_f32 visit_f32, deserialize_f64 visit_f64);
    as_json!(
        deserialize_seq(),
        deserialize_map(),
        deserialize_tuple(len: usize),
        deserialize_tuple_struct(name: &'static str, len: usize),
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
    );

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            "" => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.0.starts_with('{') {
            return self
                .json()?
                .deserialize_enum(name, variants, visitor)
                .map_err(Error::custom);
        }
        visitor.visit_enum(
            spelt(self.0, variants)
                .unwrap_or(self.0)
                .into_deserializer(),
        )
    }

    forward_to_deserialize_any!(bytes byte_buf unit_struct identifier ignored_any);
}

impl<'de> IntoDeserializer<'de> for Cell<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The cells that make one struct or map, each with the name of its field.
pub(super) struct Fields<'a>(pub(super) Vec<(&'a str, Cell<'a>)>);

impl<'de> Deserializer<'de> for Fields<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(self.0.into_iter()))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.iter().all(|(_, cell)| cell.0.is_empty()) {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        for (field, _) in &mut self.0 {
            *field = spelt(field, fields).ok_or_else(|| Error::unknown_field(field, fields))?;
        }
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
