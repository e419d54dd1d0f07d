//! Schemas that providers accept, from whatever a type or a tool's server gave.
//!
//! What goes out may allow more than the original. The tool or the type still checks what comes
//! back.

mod gemini;
mod order;
mod references;
mod root;
mod strict;
mod tidy;

use serde_json::{Map, Value, json};

pub(crate) use self::gemini::for_gemini;
pub(crate) use self::order::InFieldOrder;
use self::strict::Rules;
pub(crate) use self::strict::{ANTHROPIC, OPENAI, OPENAI_ARGUMENTS};
use crate::Dialect;

/// The schema of a tool's arguments, as every wire takes it.
pub(crate) struct Parameters {
    pub(crate) schema: Value,
    /// Its root was a union, so a strict form would ask for the keys of every variant at once.
    is_merged: bool,
}

impl Parameters {
    pub(crate) fn strict(&self, rules: &Rules) -> Option<Value> {
        if self.is_merged {
            None
        } else {
            strict::strict(&self.schema, rules)
        }
    }
}

pub(crate) fn parameters(schema: &Value) -> Parameters {
    let mut schema = tidied(schema);
    let is_merged = root::make_object(&mut schema);
    give_tuples_items(&mut schema);
    Parameters { schema, is_merged }
}

/// The strict form of an answer's schema, if it has one.
pub(crate) fn strict_answer(schema: &Value, rules: &Rules) -> Option<Value> {
    strict::strict(&tidied(schema), rules)
}

/// An answer's schema for a server that is not asked to be strict.
pub(crate) fn loose_answer(schema: &Value, dialect: Dialect) -> Value {
    let mut schema = tidied(schema);
    // Local servers turn the schema into a grammar, which these would loosen.
    if dialect == Dialect::Official {
        if root::has_union(&schema) {
            root::make_object(&mut schema);
        }
        give_tuples_items(&mut schema);
    }
    schema
}

fn tidied(schema: &Value) -> Value {
    let mut schema = schema.clone();
    references::gather(&mut schema);
    tidy::tidy(&mut schema);
    schema
}

/// OpenAI wants `items` in every array.
fn give_tuples_items(schema: &mut Value) {
    for child in subschemas(schema) {
        give_tuples_items(child);
    }
    if schema["prefixItems"].is_array() && schema.get("items").is_none() {
        // A copy of a deep member would double the schema at each level.
        let members = schema["prefixItems"].as_array().into_iter().flatten();
        let shallow = members.map(|member| match member["type"].as_str() {
            Some(kind) if kind != "array" => json!({"type": kind}),
            _ => json!({}),
        });
        schema["items"] = any_of(shallow.collect());
    }
}

fn any_of(variants: Vec<Value>) -> Value {
    let mut distinct: Vec<Value> = Vec::new();
    for variant in variants {
        if !distinct.contains(&variant) {
            distinct.push(variant);
        }
    }
    match distinct.len() {
        0 => json!({}),
        1 => distinct.remove(0),
        _ => json!({"anyOf": distinct}),
    }
}

/// The schemas directly inside this one. A boolean `additionalProperties` is a setting, not one.
fn subschemas(schema: &mut Value) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => found.extend(named.values_mut()),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
                found.extend(listed);
            }
            ("additionalProperties" | "unevaluatedProperties", child @ Value::Object(_))
            | ("items" | "contains" | "propertyNames" | "not" | "if" | "then" | "else", child) => {
                found.push(child);
            }
            _ => {}
        }
    }
    found
}

fn is_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(types) => types.iter().any(|listed| listed == name),
        only => only == name,
    }
}

/// Tells the model in words what the schema can no longer say.
fn describe(node: &mut Map<String, Value>, more: &str) {
    let description = node
        .get("description")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let description = format!("{description} {more}").trim().into();
    node.insert("description".to_owned(), description);
}
