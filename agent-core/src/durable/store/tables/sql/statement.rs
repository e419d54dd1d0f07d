//! A statement with its parameters, and a row of its result.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::durable::store::StoreError;
use crate::durable::store::StoreErrorKind::Damaged;
use crate::durable::store::backend::Stored;
use crate::vocabulary::json::stored;
use crate::vocabulary::text::Name;

pub(crate) struct Statement {
    pub(crate) text: Cow<'static, str>,
    /// This is an error if one of the parameters could not be written as JSON.
    pub(crate) parameters: Stored<Vec<Cell>>,
}

/// Makes a [`Statement`] of its text and its parameters.
macro_rules! sql {
    ($text:expr $(, $parameter:expr)* $(,)?) => {
        $crate::durable::store::tables::sql::Statement::new($text, [$($parameter.into()),*])
    };
}

pub(crate) use sql;

impl Statement {
    pub(crate) fn new(
        text: impl Into<Cow<'static, str>>,
        parameters: impl IntoIterator<Item = Parameter>,
    ) -> Self {
        Self {
            text: text.into(),
            parameters: parameters.into_iter().map(|it| it.0).collect(),
        }
    }
}

pub(crate) enum Cell {
    Integer(Option<i64>),
    Text(Option<String>),
    /// Only a parameter can be a list.
    List(Vec<i64>),
}

pub(crate) struct Parameter(Stored<Cell>);

pub(super) fn json(value: &impl Serialize) -> Parameter {
    let json = serde_json::to_string(value).map_err(|error| Damaged.because(error));
    Parameter(json.map(|json| Cell::Text(Some(json))))
}

fn saturated(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

macro_rules! parameters {
    ($($type:ty: |$value:ident| $cell:expr,)*) => {$(
        impl From<$type> for Parameter {
            fn from($value: $type) -> Self {
                Self(Ok($cell))
            }
        }
    )*};
}

parameters! {
    i64: |number| Cell::Integer(Some(number)),
    u64: |number| Cell::Integer(Some(saturated(number))),
    usize: |number| Cell::Integer(Some(saturated(number))),
    bool: |flag| Cell::Integer(Some(flag.into())),
    Option<u64>: |number| Cell::Integer(number.map(saturated)),
    String: |text| Cell::Text(Some(text)),
    &str: |text| Cell::Text(Some(text.to_owned())),
    &Name: |text| Cell::Text(Some(text.to_string())),
    Option<&str>: |text| Cell::Text(text.map(str::to_owned)),
    Vec<i64>: |numbers| Cell::List(numbers),
    &[u64]: |numbers| Cell::List(numbers.iter().copied().map(saturated).collect()),
}

/// A row of a result. Each method takes the next column.
pub(crate) struct Row(pub(crate) std::vec::IntoIter<Cell>);

fn damaged(why: impl std::fmt::Display) -> StoreError {
    Damaged.because(format_args!("a stored row is damaged: {why}"))
}

impl Row {
    pub(crate) fn integer<T: TryFrom<i64>>(&mut self) -> Stored<T> {
        let number = match self.0.next() {
            Some(Cell::Integer(Some(number))) => number.try_into().ok(),
            _ => None,
        };
        number.ok_or_else(|| damaged("a column has no such number as it should"))
    }

    pub(crate) fn flag(&mut self) -> Stored<bool> {
        Ok(self.integer::<i64>()? != 0)
    }

    pub(crate) fn text(&mut self) -> Stored<String> {
        match self.0.next() {
            Some(Cell::Text(Some(text))) => Ok(text),
            _ => Err(damaged("a column has no text")),
        }
    }

    pub(crate) fn name(&mut self) -> Stored<Name> {
        self.text().map(Name::from)
    }

    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Stored<T> {
        stored::read(&self.text()?).map_err(damaged)
    }
}
