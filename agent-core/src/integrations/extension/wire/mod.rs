//! What goes over the pipes.

pub(super) mod events;
pub(super) mod frame;
pub(super) mod hook;
pub(super) mod lines;
pub(super) mod media;
pub(super) mod messages;
pub(super) mod methods;

use serde::de::{DeserializeOwned, Error};
use serde_json::{Map, Value};

use crate::vocabulary::text::shortened;

pub(super) const MAX_LINE_BYTES: usize = 32 << 20;

pub(super) type Object = Map<String, Value>;

/// Reads parameters or a result. Serde alone would take an array for a struct.
pub(super) fn read<T: DeserializeOwned>(value: Value) -> serde_json::Result<T> {
    if value.is_object() {
        serde_json::from_value(value)
    } else {
        Err(Error::custom("expected a JSON object"))
    }
}

/// The start of the other process's text, for where all of it might be megabytes.
pub(super) fn excerpt(text: &str) -> String {
    shortened(text, 1000)
}
