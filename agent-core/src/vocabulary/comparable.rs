//! An input in a form that tells whether two runs were given the same one.

use std::any::Any;

use serde::Serialize;
use serde_json::Value;

use super::content::Content;

pub struct Comparable {
    /// Equal inputs give equal JSON, whatever the order of their maps and sets.
    pub(crate) json: Value,
    /// The input as a model would get it.
    pub(crate) content: Content,
    /// The input has a hashed map or set, so `content` may differ between equal inputs.
    pub(crate) is_unordered: bool,
}

pub(crate) type Compare<In> = fn(&In) -> Option<Comparable>;

impl Comparable {
    #[cfg(feature = "durable")]
    pub(crate) fn of<T: Serialize + 'static>(input: &T) -> Option<Self> {
        let is_unordered = std::cell::Cell::new(false);
        let content = super::tool::content_of(input).ok()?;
        let canonical = super::json::canonical::Canonical::new(input, &is_unordered);
        // A `Value` cannot hold all that can be written, such as an integer of 128 bits.
        let json = serde_json::to_value(canonical).unwrap_or_else(|_| content.text().into());
        Some(Self {
            json,
            content,
            is_unordered: is_unordered.get(),
        })
    }

    #[cfg(not(feature = "durable"))]
    pub(crate) fn of<T: Serialize + 'static>(_: &T) -> Option<Self> {
        None
    }

    /// Reads the commonest inputs of an agent whose input need not be `Serialize`.
    pub(crate) fn of_common_type(input: &dyn Any) -> Option<Self> {
        macro_rules! first_of {
            ($($type:ty),*) => {
                None$(.or_else(|| input.downcast_ref::<$type>().and_then(Self::of)))*
            };
        }
        first_of!(
            String,
            &str,
            Content,
            Value,
            (),
            bool,
            char,
            u8,
            u16,
            u32,
            u64,
            u128,
            usize,
            i8,
            i16,
            i32,
            i64,
            i128,
            isize
        )
    }
}
