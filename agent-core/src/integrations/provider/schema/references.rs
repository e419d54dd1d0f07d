//! References in the only forms that every provider resolves: `#` and `#/$defs/Name`.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::subschemas;

const DEFINITIONS: &str = "#/$defs/";

/// Moves whatever else is referred to into `$defs`. A reference to nothing allows anything.
pub(super) fn gather(schema: &mut Value) {
    if !has_stray_reference(schema) {
        return;
    }
    let original = schema.clone();
    let mut gathered = Gathered {
        original: &original,
        names: HashMap::new(),
        waiting: Vec::new(),
    };
    if let Value::Object(root) = schema {
        root.retain(|keyword, _| keyword != "$defs" && keyword != "definitions");
    }
    gathered.rewrite(schema);
    let mut definitions = Map::new();
    while let Some((name, mut definition)) = gathered.waiting.pop() {
        gathered.rewrite(&mut definition);
        definitions.insert(name, definition);
    }
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
}

/// What a reference points to within `root`.
pub(super) fn target<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(
        &percent_decode_str(reference.strip_prefix('#')?)
            .decode_utf8()
            .ok()?,
    )
}

fn has_stray_reference(schema: &mut Value) -> bool {
    let mut references = Vec::new();
    collect(schema, &mut references);
    references.iter().any(|reference| {
        let is_defined = |name: &str| schema["$defs"].get(name).is_some();
        reference != "#" && !reference.strip_prefix(DEFINITIONS).is_some_and(is_defined)
    })
}

pub(super) fn collect(schema: &mut Value, references: &mut Vec<String>) {
    references.extend(schema["$ref"].as_str().map(str::to_owned));
    for child in subschemas(schema) {
        collect(child, references);
    }
}

struct Gathered<'a> {
    original: &'a Value,
    /// The name in `$defs` for each reference.
    names: HashMap<String, String>,
    waiting: Vec<(String, Value)>,
}

impl Gathered<'_> {
    fn rewrite(&mut self, schema: &mut Value) {
        if let Value::Object(node) = schema
            && let Some(Value::String(reference)) = node.get("$ref")
            && reference != "#"
        {
            match self.name(reference) {
                Some(name) => node.insert("$ref".to_owned(), format!("{DEFINITIONS}{name}").into()),
                None => node.remove("$ref"),
            };
        }
        for child in subschemas(schema) {
            self.rewrite(child);
        }
    }

    fn name(&mut self, reference: &str) -> Option<String> {
        if let Some(name) = self.names.get(reference) {
            return Some(name.clone());
        }
        let definition = target(self.original, reference)?;
        let last = reference.rsplit('/').next().unwrap_or_default();
        let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while self.names.values().any(|taken| *taken == name) {
            name = format!("{name}_{}", self.names.len());
        }
        self.names.insert(reference.to_owned(), name.clone());
        self.waiting.push((name.clone(), definition.clone()));
        Some(name)
    }
}
