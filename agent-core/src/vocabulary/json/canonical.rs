//! Serializing a value so that equal values give equal JSON, which reads back as it was.
//!
//! serde writes a `HashSet` as a list, in an order that differs from one set to the next, and
//! serde_json writes a float that is not finite as `null`. This adapter sorts the first and refuses
//! the second. It leaves the keys of a map in their order, since JSON objects compare without it.

use std::any::type_name;
use std::cell::Cell;

use serde::ser::{self, Error, Serialize, Serializer};

/// Wraps a value, a serializer or one of a serializer's compound writers.
pub(crate) struct Canonical<'a, T> {
    inner: T,
    /// Set once the value has turned out to hold a hashed map or set.
    is_unordered: &'a Cell<bool>,
}

impl<'a, T> Canonical<'a, T> {
    pub(crate) fn new(inner: T, is_unordered: &'a Cell<bool>) -> Self {
        Self {
            inner,
            is_unordered,
        }
    }
}

impl<T: Serialize> Serialize for Canonical<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.inner
            .serialize(Canonical::new(serializer, self.is_unordered))
    }
}

/// Whether the type's own name, without its parameters, ends in `name`.
fn is_named<T>(name: &str) -> bool {
    let path = type_name::<T>().split('<').next();
    path.is_some_and(|path| path.ends_with(name))
}

fn sorted_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut json = serde_json::to_value(value)?;
    json.sort_all_objects();
    Ok(json.to_string())
}

macro_rules! pass_on {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        fn $method(self, $($argument: $type),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument),*)
        }
    )*};
}

macro_rules! floats {
    ($($method:ident($type:ty);)*) => {$(
        fn $method(self, value: $type) -> Result<S::Ok, S::Error> {
            if !value.is_finite() {
                return Err(Error::custom(format_args!("JSON has no number for {value}")));
            }
            self.inner.$method(value)
        }
    )*};
}

macro_rules! wrap_value {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        fn $method<T: ?Sized + Serialize>(
            self,
            $($argument: $type,)*
            value: &T,
        ) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument,)* &Canonical::new(value, self.is_unordered))
        }
    )*};
}

macro_rules! wrap_writer {
    ($($method:ident($($argument:ident: $type:ty),*) -> $writer:ident;)*) => {$(
        type $writer = Canonical<'a, S::$writer>;

        fn $method(self, $($argument: $type),*) -> Result<Self::$writer, S::Error> {
            Ok(Canonical::new(self.inner.$method($($argument),*)?, self.is_unordered))
        }
    )*};
}

type Label = &'static str;

impl<'a, S: Serializer> Serializer for Canonical<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn collect_seq<I>(self, items: I) -> Result<S::Ok, S::Error>
    where
        I: IntoIterator<Item: Serialize>,
    {
        let items = items
            .into_iter()
            .map(|item| Canonical::new(item, self.is_unordered));
        if !is_named::<I>("HashSet") {
            return self.inner.collect_seq(items);
        }
        self.is_unordered.set(true);
        let mut items: Vec<_> = items.collect();
        // An item that cannot be written fails again below, with the serializer's own error.
        items.sort_by_cached_key(|item| sorted_json(item).ok());
        self.inner.collect_seq(items)
    }

    fn collect_map<K, V, I>(self, entries: I) -> Result<S::Ok, S::Error>
    where
        K: Serialize,
        V: Serialize,
        I: IntoIterator<Item = (K, V)>,
    {
        if is_named::<I>("HashMap") {
            self.is_unordered.set(true);
        }
        let wrap = |(key, value)| (key, Canonical::new(value, self.is_unordered));
        self.inner.collect_map(entries.into_iter().map(wrap))
    }

    floats! {
        serialize_f32(f32);
        serialize_f64(f64);
    }

    pass_on! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: Label);
        serialize_unit_variant(name: Label, index: u32, variant: Label);
    }

    wrap_value! {
        serialize_some();
        serialize_newtype_struct(name: Label);
        serialize_newtype_variant(name: Label, index: u32, variant: Label);
    }

    wrap_writer! {
        serialize_seq(length: Option<usize>) -> SerializeSeq;
        serialize_tuple(length: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Label, length: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Label, index: u32, variant: Label, length: usize)
            -> SerializeTupleVariant;
        serialize_map(length: Option<usize>) -> SerializeMap;
        serialize_struct(name: Label, length: usize) -> SerializeStruct;
        serialize_struct_variant(name: Label, index: u32, variant: Label, length: usize)
            -> SerializeStructVariant;
    }
}

macro_rules! writers {
    ($($writer:ident { $($method:ident($($argument:ident: $type:ty)?);)* })*) => {$(
        impl<W: ser::$writer> ser::$writer for Canonical<'_, W> {
            type Ok = W::Ok;
            type Error = W::Error;

            $(fn $method<T: ?Sized + Serialize>(
                &mut self,
                $($argument: $type,)?
                value: &T,
            ) -> Result<(), W::Error> {
                self.inner.$method($($argument,)? &Canonical::new(value, self.is_unordered))
            })*

            fn end(self) -> Result<W::Ok, W::Error> {
                self.inner.end()
            }
        }
    )*};
}

writers! {
    SerializeSeq { serialize_element(); }
    SerializeTuple { serialize_element(); }
    SerializeTupleStruct { serialize_field(); }
    SerializeTupleVariant { serialize_field(); }
    SerializeMap { serialize_key(); serialize_value(); }
    SerializeStruct { serialize_field(name: Label); }
    SerializeStructVariant { serialize_field(name: Label); }
}
