//! Finding a change of the arguments or of a result in what a gate printed, in the shapes of other
//! agents' hook systems. Such a gate has allowed only the changed call, which a hook file cannot make.

use serde_json::{Map, Value};

use super::denial::{WRAPPER_KEYS, offset_of};
use super::trigger::plain;

const ARGUMENT_KEYS: [&str; 2] = ["updatedinput", "modifiedargs"];
const RESULT_KEYS: [&str; 3] = [
    "updatedtooloutput",
    "updatedmcptooloutput",
    "modifiedresult",
];

/// The key under which `output` asks for a change. `context` is the JSON that the gate was given.
pub(super) fn key_in(output: &str, context: &str) -> Option<String> {
    let mut rest = output;
    while let Some(start) = rest.find('{') {
        rest = &rest[start..];
        let mut objects = serde_json::Deserializer::from_str(rest).into_iter();
        let length = match objects.next()? {
            Ok(object) => match changed_key(&object, false, context) {
                Some(key) => return Some(key.to_owned()),
                None => objects.byte_offset(),
            },
            Err(error) => offset_of(&error, rest),
        };
        rest = &rest[length..];
    }
    None
}

fn changed_key<'a>(
    object: &'a Map<String, Value>,
    is_wrapped: bool,
    context: &str,
) -> Option<&'a str> {
    let differs = |value: &Value, field: &str| {
        let given: Value = context.parse().unwrap_or_default();
        !value.is_null() && *value != given[field]
    };
    object.iter().find_map(|(key, value)| {
        let name = &*plain(key);
        if WRAPPER_KEYS.contains(&name) {
            return changed_key(value.as_object()?, true, context);
        }
        // Outside a wrapper, `tool_input` is how a log line quotes the call.
        let is_arguments = ARGUMENT_KEYS.contains(&name) || (is_wrapped && name == "toolinput");
        let is_change = (is_arguments && differs(value, "arguments"))
            || (RESULT_KEYS.contains(&name) && differs(value, "content"));
        is_change.then_some(key.as_str())
    })
}
