//! Schemas in the keywords that Gemini reads.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::references::collect;
use super::{describe, subschemas};

const READ: [&str; 18] = [
    "$defs",
    "$ref",
    "type",
    "format",
    "title",
    "description",
    "enum",
    "items",
    "prefixItems",
    "minItems",
    "maxItems",
    "minimum",
    "maximum",
    "anyOf",
    "oneOf",
    "properties",
    "additionalProperties",
    "required",
];

/// The references inside each definition, by the reference to it.
type Graph = HashMap<String, Vec<String>>;

pub(crate) fn for_gemini(mut schema: Value) -> Value {
    convert(&mut schema);
    let mut definitions = schema.as_object_mut().and_then(|root| root.remove("$defs"));
    let named = definitions
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .flatten();
    let mut parts: Vec<_> = named
        .map(|(name, part)| (format!("#/$defs/{name}"), part))
        .collect();
    parts.push(("#".to_owned(), &mut schema));

    let mut graph = Graph::new();
    for (reference, part) in &mut parts {
        collect(part, graph.entry(reference.clone()).or_default());
    }
    for (reference, part) in parts {
        if !graph[&reference].is_empty() {
            relax_recursion(part, &reference, &graph);
        }
    }
    if let Some(definitions) = definitions {
        schema["$defs"] = definitions;
    }
    schema
}

fn convert(schema: &mut Value) {
    let Value::Object(node) = schema else { return };
    // Generators wrap a reference so, to put a description beside it.
    if let Some([Value::Object(only)]) = node
        .get("allOf")
        .and_then(Value::as_array)
        .map(|all| &all[..])
    {
        let only = only.clone();
        node.remove("allOf");
        node.extend(only);
    }
    if node.contains_key("$ref") {
        node.retain(|keyword, _| keyword == "$ref" || keyword == "$defs");
    }
    if let Some(only) = node.remove("const") {
        node.insert("enum".to_owned(), json!([only]));
    }
    let mut unread = Vec::new();
    node.retain(|keyword, value| {
        let is_read = READ.contains(&keyword.as_str());
        if !is_read && keyword != "definitions" && !keyword.starts_with("x-") {
            unread.push(format!("({keyword}: {value})"));
        }
        is_read
    });
    for keyword in unread {
        describe(node, &keyword);
    }
    for child in subschemas(schema) {
        convert(child);
    }
}

/// Recursion must pass through a property that is not required.
fn relax_recursion(schema: &mut Value, within: &str, graph: &Graph) {
    let mut recursive = Vec::new();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, property) in properties.into_iter().flatten() {
        let mut references = Vec::new();
        collect(property, &mut references);
        if leads_to(references, within, graph) {
            recursive.push(Value::from(name.as_str()));
        }
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| !recursive.contains(name));
    }
    for child in subschemas(schema) {
        relax_recursion(child, within, graph);
    }
}

fn leads_to(mut references: Vec<String>, goal: &str, graph: &Graph) -> bool {
    let mut seen = HashSet::new();
    while let Some(reference) = references.pop() {
        if reference == goal {
            return true;
        }
        if let Some(inside) = graph
            .get(&reference)
            .filter(|_| seen.insert(reference.clone()))
        {
            references.extend(inside.iter().cloned());
        }
    }
    false
}
