//! Showing a model its changed arguments, without what a hook has added to them.

use std::collections::HashSet;

use serde_json::Value;

const HIDDEN: &str = "(not shown)";

/// Gives `arguments` with a value only where the model `asked` with one. Anything else may be a
/// secret that a hook has put in. A model that must send a key leaves it out as `null` or `""`.
pub(crate) fn without_added_values(arguments: &Value, asked: &Value) -> Value {
    match (arguments, asked) {
        (Value::Null, _) => Value::Null,
        (Value::Object(fields), _) => {
            let shown = |(key, field): (&String, _)| {
                (key.clone(), without_added_values(field, &asked[key]))
            };
            Value::Object(fields.iter().map(shown).collect())
        }
        (Value::Array(items), Value::Array(sent)) if items.len() == sent.len() => {
            let pairs = items.iter().zip(sent);
            Value::from_iter(pairs.map(|(item, sent)| without_added_values(item, sent)))
        }
        // An item may have been put in anywhere, so its place does not show who wrote it.
        (Value::Array(items), Value::Array(sent)) => {
            let sent: HashSet<&Value> = sent.iter().collect();
            let shown = |item: &Value| match sent.contains(item) {
                true => item.clone(),
                false => HIDDEN.into(),
            };
            items.iter().map(shown).collect()
        }
        (Value::Array(_), _) | (_, Value::Null) => HIDDEN.into(),
        _ if *asked == "" && arguments != asked => HIDDEN.into(),
        _ => arguments.clone(),
    }
}

/// Takes the strings that were added to `arguments` out of an error's `text`, which may quote them.
pub(crate) fn without_added_strings(text: &str, arguments: &Value, asked: &Value) -> String {
    /// A shorter string is no secret, and would be found inside the error's own words.
    const MIN_BYTES: usize = 4;
    let shown = without_added_values(arguments, asked);
    let (mut text, mut open) = (text.to_owned(), vec![(arguments, &shown)]);
    while let Some((value, shown)) = open.pop() {
        match value {
            _ if value == shown => {}
            Value::Object(fields) => open.extend(fields.iter().map(|(key, it)| (it, &shown[key]))),
            Value::Array(items) => {
                open.extend(items.iter().zip(0..).map(|(it, at)| (it, &shown[at])))
            }
            Value::String(added) if added.len() >= MIN_BYTES => {
                // serde quotes a string as `Debug` does.
                text = text
                    .replace(&format!("{added:?}"), HIDDEN)
                    .replace(added, HIDDEN);
            }
            _ => {}
        }
    }
    text
}
