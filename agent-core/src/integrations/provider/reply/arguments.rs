//! A call's arguments, as servers give them.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// Arguments are JSON text in a string, or the object itself.
pub(crate) fn arguments_text(arguments: Option<&RawValue>) -> String {
    let text = arguments.map_or("", RawValue::get);
    serde_json::from_str(text).unwrap_or_else(|_| text.to_owned())
}

/// The arguments alone, if a stream has put an empty placeholder before or after them, or has sent
/// them twice. Two that differ could mean either, so the model is left to mend them.
pub(super) fn without_repeats(text: &str) -> Option<&str> {
    if serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return None;
    }
    let mut found = None;
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.ok()?.get();
        let is_placeholder = matches!(value, "{}" | "{ }" | "null" | "\"\"");
        if !is_placeholder && *found.get_or_insert(value) != value {
            return None;
        }
    }
    Some(found.unwrap_or("{}"))
}
