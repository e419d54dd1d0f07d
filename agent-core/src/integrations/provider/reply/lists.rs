//! Reading lists without holding them. Three bytes of `{},` would otherwise cost a hundred.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Unreadable;
use crate::vocabulary::json::{MAX_WEIGHT, weight};

/// The calls or blocks that one reply may have.
const MAX_PARTS: usize = 4096;

pub(crate) fn check_count(count: usize) -> Result<(), Unreadable> {
    if count > MAX_PARTS {
        return Err(Unreadable::Flood(format!(
            "has more than {MAX_PARTS} calls or parts"
        )));
    }
    Ok(())
}

/// Bounds the memory of the JSON that one reply keeps for its provider.
#[derive(Default)]
pub(crate) struct Allowance {
    spent: usize,
}

impl Allowance {
    pub(crate) fn parse(&mut self, text: &str) -> Result<Value, Unreadable> {
        self.spent = self.spent.saturating_add(weight(text) + size_of::<Value>());
        if self.spent > MAX_WEIGHT {
            return Err(Unreadable::Flood("has too many values to keep".to_owned()));
        }
        Ok(serde_json::from_str(text)?)
    }
}

/// Reads the items of `list` one at a time.
pub(crate) fn for_each<'a, T: Deserialize<'a>>(
    list: Option<&'a RawValue>,
    read: impl FnMut(T) -> Result<(), Unreadable>,
) -> Result<(), Unreadable> {
    let Some(list) = list else { return Ok(()) };
    let mut items = Items {
        read,
        refusal: None,
        item: PhantomData,
    };
    let walked = list.deserialize_seq(&mut items);
    match items.refusal {
        Some(refusal) => Err(refusal),
        None => Ok(walked?),
    }
}

struct Items<T, F> {
    read: F,
    refusal: Option<Unreadable>,
    item: PhantomData<T>,
}

impl<'a, T: Deserialize<'a>, F: FnMut(T) -> Result<(), Unreadable>> Visitor<'a>
    for &mut Items<T, F>
{
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element::<Option<T>>()? {
            if let Some(Err(refusal)) = item.map(&mut self.read) {
                self.refusal = Some(refusal);
                return Err(A::Error::custom("refused"));
            }
        }
        Ok(())
    }
}
