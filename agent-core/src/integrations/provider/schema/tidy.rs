//! Older drafts, boolean schemas and common mistakes, in the plain form of draft 2020-12.

use serde_json::{Map, Value, json};

use super::{is_type, subschemas};

const TYPES: [&str; 7] = [
    "object", "array", "string", "number", "integer", "boolean", "null",
];

pub(super) fn tidy(schema: &mut Value) {
    let Value::Object(node) = schema else {
        *schema = json!({});
        return;
    };
    node.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "$id" | "$comment" => false,
        "default" | "const" => true,
        _ => !value.is_null(),
    });
    mend_type(node);
    mend_items(node);
    mend_bounds(node);
    drop_impossible(node);
    mend_required(node);
    if is_type(schema, "array") && schema.get("items").or(schema.get("prefixItems")).is_none() {
        schema["items"] = json!({});
    }
    for child in subschemas(schema) {
        tidy(child);
    }
}

fn mend_type(node: &mut Map<String, Value>) {
    let Some(types) = node.get_mut("type") else {
        return;
    };
    let types = match types {
        Value::Array(types) => types.as_mut_slice(),
        only => std::slice::from_mut(only),
    };
    for name in types {
        let written = name.as_str().unwrap_or("null");
        match TYPES
            .iter()
            .find(|known| known.eq_ignore_ascii_case(written))
        {
            Some(known) => *name = (*known).into(),
            None => {
                node.remove("type");
                return;
            }
        }
    }
}

/// Up to draft 7, a tuple's members were a list under `items`.
fn mend_items(node: &mut Map<String, Value>) {
    if node.get("items").is_some_and(Value::is_array) {
        let (members, rest) = (node.remove("items"), node.remove("additionalItems"));
        node.extend(members.map(|members| ("prefixItems".to_owned(), members)));
        node.extend(rest.map(|rest| ("items".to_owned(), rest)));
    }
    if node.get("items") == Some(&Value::Bool(false)) {
        let members = node
            .get("prefixItems")
            .and_then(Value::as_array)
            .map_or(0, Vec::len);
        node.remove("items");
        node.insert("maxItems".to_owned(), members.into());
    }
}

/// In draft 4, a flag made the bound beside it exclusive.
fn mend_bounds(node: &mut Map<String, Value>) {
    for (flag, bound) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if let Some(&Value::Bool(is_exclusive)) = node.get(flag) {
            node.remove(flag);
            if is_exclusive && let Some(bound) = node.remove(bound) {
                node.insert(flag.to_owned(), bound);
            }
        }
    }
}

/// A property or a variant whose schema is `false` can never be given.
fn drop_impossible(node: &mut Map<String, Value>) {
    node.retain(|keyword, value| match (keyword.as_str(), value) {
        ("properties", Value::Object(properties)) => {
            properties.retain(|_, property| *property != false);
            true
        }
        // PHP writes an empty object as a list.
        ("properties", _) => false,
        ("anyOf" | "oneOf" | "allOf", Value::Array(variants)) => {
            variants.retain(|variant| *variant != false);
            !variants.is_empty()
        }
        _ => true,
    });
}

/// In draft 3, each property said whether it was required. Gemini refuses a name with no property.
fn mend_required(node: &mut Map<String, Value>) {
    node.retain(|keyword, value| keyword != "required" || value.is_array());
    let Some(Value::Object(properties)) = node.get("properties") else {
        return;
    };
    let listed = node.get("required").and_then(Value::as_array);
    let listed = listed.into_iter().flatten().filter_map(Value::as_str);
    let marked = properties
        .iter()
        .filter(|(_, property)| property["required"] == true);
    let mut required: Vec<&str> = Vec::new();
    for name in listed.chain(marked.map(|(name, _)| name.as_str())) {
        if properties.contains_key(name) && !required.contains(&name) {
            required.push(name);
        }
    }
    if !required.is_empty() || node.contains_key("required") {
        node.insert("required".to_owned(), required.into());
    }
}
