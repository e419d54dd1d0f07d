//! Cases as JSON objects, one after another or in one array.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Case;
use super::file::{BadLine, KEYS, Rows, folded, left_out, line_feeds};
use super::keys::check_distinct;

pub(super) fn read<In: DeserializeOwned, Expected: DeserializeOwned>(
    text: &str,
) -> Result<Rows<In, Expected>, BadLine> {
    let objects: Result<Vec<&RawValue>, _> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text),
        false => serde_json::Deserializer::from_str(text)
            .into_iter()
            .collect(),
    };
    let objects = objects.map_err(|error| BadLine {
        line: error.line(),
        cause: format!(
            "this is not JSON, or the line before it is not whole: {} at column {}",
            without_place(&error),
            error.column()
        ),
    })?;

    let (mut rows, mut line, mut counted_to) = (Vec::new(), 1, 0);
    for object in objects {
        // Each raw value is a slice of the text.
        let start = object.get().as_ptr().addr() - text.as_ptr().addr();
        line += line_feeds(&text[counted_to..start]);
        counted_to = start;
        rows.push((line, case(object).map_err(|cause| BadLine { line, cause })?));
    }
    Ok(rows)
}

fn case<In: DeserializeOwned, Expected: DeserializeOwned>(
    object: &RawValue,
) -> Result<Case<In, Expected>, String> {
    let keys: BTreeMap<String, &RawValue> = serde_json::from_str(object.get())
        .map_err(|_| "a case must be an object with `name`, `input` and `expected`")?;
    check_distinct(object.get()).map_err(|error| without_place(&error))?;
    let spellings = |key: &str| keys.keys().filter(|written| folded(written) == key).count();
    if let Some(key) = KEYS.into_iter().find(|key| spellings(key) > 1) {
        return Err(format!("the key `{key}` stands twice"));
    }
    let keys = BTreeMap::from_iter(keys.into_iter().map(|(key, value)| (folded(&key), value)));
    let name = match keys.get("name").map(|name| name.get()) {
        Some(number) if number.parse::<f64>().is_ok() => Some(number.to_owned()),
        _ => optional::<Option<String>>(&keys, "name")?.flatten(),
    };
    Ok(Case {
        name: name.unwrap_or_default(),
        input: required(&keys, "input")?,
        expected: required(&keys, "expected")?,
        history: optional(&keys, "history")?.unwrap_or_default(),
    })
}

fn required<T: DeserializeOwned>(
    keys: &BTreeMap<String, &RawValue>,
    key: &str,
) -> Result<T, String> {
    let value = optional(keys, key)?.or_else(left_out);
    value.ok_or_else(|| format!("the case has no `{key}`"))
}

fn optional<T: DeserializeOwned>(
    keys: &BTreeMap<String, &RawValue>,
    key: &str,
) -> Result<Option<T>, String> {
    let Some(value) = keys.get(key) else {
        return Ok(None);
    };
    let mut json = serde_json::Deserializer::from_str(value.get());
    serde_path_to_error::deserialize(&mut json)
        .map(Some)
        .map_err(|error| {
            let path = format!("{key}.{}", error.path());
            format!(
                "`{}`: {}",
                path.trim_end_matches('.'),
                without_place(error.inner())
            )
        })
}

/// The error's own line and column count from the start of a value, and not of the file.
pub(super) fn without_place(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).to_owned()
}
