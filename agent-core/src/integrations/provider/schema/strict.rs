//! Schemas in the subset that providers enforce.

use serde_json::{Map, Value};

use super::{describe, is_type, subschemas};

/// What one provider's strict mode takes.
pub(crate) struct Rules {
    optional: Optional,
    recursion: bool,
    /// Keywords that it refuses. They move into the description, and parsing still checks the type.
    refused: &'static [&'static str],
    /// Whether `type` may stand beside an `enum` or a `const`.
    typed_enums: bool,
    fits: fn(&Size) -> bool,
}

pub(crate) const OPENAI: Rules = Rules {
    optional: Optional::Require,
    recursion: true,
    refused: &["default"],
    typed_enums: true,
    fits: |size| size.depth <= 10 && size.properties <= 5000,
};

pub(crate) const OPENAI_ARGUMENTS: Rules = Rules {
    optional: Optional::RequireIfNullable,
    ..OPENAI
};

pub(crate) const ANTHROPIC: Rules = Rules {
    optional: Optional::Keep,
    recursion: false,
    refused: &[
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
    ],
    typed_enums: false,
    // Sixteen unions are allowed, and can still be "too complex for compilation".
    fits: |size| size.optional <= 24 && size.unions < 16,
};

/// What providers limit in a strict schema.
#[derive(Default)]
struct Size {
    /// Of objects within objects.
    depth: usize,
    properties: usize,
    optional: usize,
    unions: usize,
}

impl Size {
    fn add(&mut self, schema: &mut Value, mut depth: usize) {
        if let Some(properties) = schema["properties"].as_object() {
            let required = schema["required"].as_array().map_or(0, Vec::len);
            let is_union =
                |schema: &&Value| schema["anyOf"].is_array() || schema["type"].is_array();
            depth += 1;
            self.depth = self.depth.max(depth);
            self.properties += properties.len();
            self.optional += properties.len().saturating_sub(required);
            self.unions += properties.values().filter(is_union).count();
        }
        for child in subschemas(schema) {
            self.add(child, depth);
        }
    }
}

/// What becomes of a property that may be left out.
#[derive(Clone, Copy, PartialEq)]
enum Optional {
    Keep,
    Require,
    /// Required if null stands for leaving it out; otherwise the schema does not fit.
    RequireIfNullable,
}

const FORMATS: &[&str] = &[
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uuid",
];

/// Maps, tuples, sets and flattened enums. Closing them would change what they accept.
const UNFIT: &[&str] = &[
    "patternProperties",
    "propertyNames",
    "prefixItems",
    "uniqueItems",
    "allOf",
    "not",
    "if",
    "unevaluatedProperties",
    "unevaluatedItems",
    "contains",
    "minProperties",
    "maxProperties",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
];

/// The strict form of `schema`, or `None` if it has none.
pub(super) fn strict(schema: &Value, rules: &Rules) -> Option<Value> {
    let mut strict = convert(schema, rules)?;
    let mut size = Size::default();
    size.add(&mut strict, 0);
    (rules.fits)(&size).then_some(strict)
}

fn convert(schema: &Value, rules: &Rules) -> Option<Value> {
    let mut node = schema
        .as_object()
        .filter(|node| UNFIT.iter().all(|keyword| !node.contains_key(*keyword)))?
        .clone();
    if let Some(reference) = node.remove("$ref") {
        return rules
            .recursion
            .then(|| Value::from_iter([("$ref", reference)]));
    }
    if let Some(variants) = node.remove("oneOf") {
        node.insert("anyOf".to_owned(), variants);
    }
    let has = |keyword: &str| node.contains_key(keyword);
    let accepts_anything = !["type", "anyOf", "enum", "const"].into_iter().any(has);
    if accepts_anything
        || (has("anyOf") && has("properties"))
        || (is_type(schema, "array") && !has("items"))
    {
        return None;
    }
    if is_type(schema, "object") {
        close(&mut node, rules)?;
    }
    if !rules.typed_enums && (node.contains_key("enum") || node.contains_key("const")) {
        node.remove("type");
    }
    node.retain(|keyword, value| keyword != "format" || FORMATS.iter().any(|known| value == known));
    for keyword in rules.refused {
        if let Some(value) = node.remove(*keyword) {
            describe(&mut node, &format!("({keyword}: {value})"));
        }
    }
    let mut node = Value::from(node);
    for child in subschemas(&mut node) {
        *child = convert(child, rules)?;
    }
    Some(node)
}

fn close(node: &mut Map<String, Value>, rules: &Rules) -> Option<()> {
    if node
        .insert("additionalProperties".to_owned(), false.into())
        .is_some_and(|open| open != false)
    {
        return None;
    }
    let mut required = node
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    for (name, property) in node.get("properties")?.as_object()? {
        match rules.optional {
            _ if required.iter().any(|listed| listed == name) => {}
            Optional::Keep => {}
            Optional::RequireIfNullable if !is_nullable(property) => return None,
            _ => required.push(name.as_str().into()),
        }
    }
    node.insert("required".to_owned(), required.into());
    Some(())
}

fn is_nullable(schema: &Value) -> bool {
    is_type(schema, "null")
        || schema["anyOf"]
            .as_array()
            .is_some_and(|variants| variants.iter().any(is_nullable))
}
