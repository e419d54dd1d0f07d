//! The root of a tool's schema, which providers want to be a plain object.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::references::target;
use super::{any_of, describe};

const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
const REFUSED: [&str; 7] = ["$ref", "enum", "const", "not", "if", "then", "else"];

pub(super) fn has_union(schema: &Value) -> bool {
    UNIONS.iter().any(|union| schema.get(union).is_some())
}

/// Gives the root the properties of all its variants, and requires what every variant does. The
/// arguments keep their shape. Returns whether there was a choice among variants.
pub(super) fn make_object(schema: &mut Value) -> bool {
    let mut is_merged = false;
    if has_union(schema) || schema.get("$ref").is_some() {
        let original = schema.clone();
        let mut merger = Merger {
            root: &original,
            followed: HashSet::from(["#"]),
            properties: BTreeMap::new(),
            choices: Vec::new(),
        };
        schema["required"] = merger.add(&original).into();
        let properties = merger.properties.into_iter();
        schema["properties"] = properties
            .map(|(name, kinds)| (name, any_of(kinds)))
            .collect();
        is_merged = !merger.choices.is_empty();
        if let Value::Object(root) = schema {
            for choice in merger.choices.iter().filter(|choice| !choice.is_empty()) {
                describe(root, choice);
            }
        }
    }
    if let Value::Object(root) = schema {
        root.retain(|keyword, _| {
            !UNIONS
                .iter()
                .chain(&REFUSED)
                .any(|refused| refused == keyword)
        });
        root.insert("type".to_owned(), "object".into());
        root.entry("properties").or_insert(Map::new().into());
    }
    is_merged
}

struct Merger<'a> {
    root: &'a Value,
    followed: HashSet<&'a str>,
    properties: BTreeMap<&'a str, Vec<Value>>,
    /// A sentence for each union, which is empty if its variants require the same keys.
    choices: Vec<String>,
}

impl<'a> Merger<'a> {
    /// Returns the names that `schema` requires.
    fn add(&mut self, schema: &'a Value) -> Vec<&'a str> {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            self.properties
                .entry(name)
                .or_default()
                .push(property.clone());
        }
        let mut required: Vec<_> = list(&schema["required"])
            .filter_map(Value::as_str)
            .collect();
        let reference = schema["$ref"]
            .as_str()
            .filter(|new| self.followed.insert(new));
        let referred = reference.and_then(|reference| target(self.root, reference));
        for part in list(&schema["allOf"]).chain(referred) {
            required.extend(self.add(part));
        }
        for union in ["anyOf", "oneOf"] {
            required.extend(self.add_union(&schema[union]));
        }
        let mut seen = HashSet::new();
        required.retain(|name| seen.insert(*name));
        required
    }

    fn add_union(&mut self, union: &'a Value) -> Vec<&'a str> {
        let objects = list(union).filter(|variant| variant["type"] != "null");
        let variants: Vec<_> = objects.map(|variant| self.add(variant)).collect();
        let Some(mut common) = variants.first().cloned() else {
            return Vec::new();
        };
        common.retain(|name| variants.iter().all(|required| required.contains(name)));
        if variants
            .iter()
            .any(|required| required.len() > common.len())
        {
            let sets: Vec<_> = variants
                .iter()
                .map(|set| format!("({})", set.join(", ")))
                .collect();
            self.choices.push(format!(
                "Give the keys of one of these sets: {}.",
                sets.join(", ")
            ));
        } else {
            self.choices.push(String::new());
        }
        common
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
