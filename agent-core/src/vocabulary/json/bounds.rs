//! Holding a value to the ranges and lengths that its schema states.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt::Display;

use serde_json::{Map, Number, Value};

use super::shape::{allows_type_of, has_tags_of, list, properties};
use crate::vocabulary::text::shortened;

type Node = Map<String, Value>;

/// Each keyword, with what it measures, how that may compare with its limit, and the rule in words.
type Rule = (
    &'static str,
    fn(&Value) -> Option<Number>,
    fn(Ordering) -> bool,
    &'static str,
);

const RULES: [Rule; 10] = [
    ("minimum", number, Ordering::is_ge, "it must be at least"),
    ("maximum", number, Ordering::is_le, "it must be at most"),
    (
        "exclusiveMinimum",
        number,
        Ordering::is_gt,
        "it must be more than",
    ),
    (
        "exclusiveMaximum",
        number,
        Ordering::is_lt,
        "it must be less than",
    ),
    (
        "minLength",
        characters,
        Ordering::is_ge,
        "its length must be at least",
    ),
    (
        "maxLength",
        characters,
        Ordering::is_le,
        "its length must be at most",
    ),
    (
        "minItems",
        items,
        Ordering::is_ge,
        "its number of items must be at least",
    ),
    (
        "maxItems",
        items,
        Ordering::is_le,
        "its number of items must be at most",
    ),
    (
        "minProperties",
        keys,
        Ordering::is_ge,
        "its number of keys must be at least",
    ),
    (
        "maxProperties",
        keys,
        Ordering::is_le,
        "its number of keys must be at most",
    ),
];

/// References and unions that lead one to the next for the same value. More are a circle.
const MAX_CHAIN: usize = 8;
/// Unions inside unions can take time that doubles with each level of the value.
const MAX_STEPS: usize = 5_000_000;

fn number(value: &Value) -> Option<Number> {
    value.as_number().cloned()
}

fn characters(value: &Value) -> Option<Number> {
    Some(value.as_str()?.chars().count().into())
}

fn items(value: &Value) -> Option<Number> {
    Some(value.as_array()?.len().into())
}

fn keys(value: &Value) -> Option<Number> {
    Some(value.as_object()?.len().into())
}

/// Whether the schema states a range or a length that parsing would not hold by itself.
pub(crate) fn has_bounds(schema: &Value) -> bool {
    match schema {
        Value::Object(node) => {
            let is_stated = |keyword: &str| {
                let limit = node.get(keyword).and_then(Value::as_number);
                limit.is_some_and(|limit| !is_limit_of_type(node, keyword, limit))
            };
            RULES.iter().any(|rule| is_stated(rule.0)) || node.values().any(has_bounds)
        }
        Value::Array(schemas) => schemas.iter().any(has_bounds),
        _ => false,
    }
}

/// schemars also writes down the limits of an integer type, and the length of a tuple.
fn is_limit_of_type(node: &Node, keyword: &str, limit: &Number) -> bool {
    let format = node.get("format").and_then(Value::as_str).unwrap_or("");
    let own: i64 = match (keyword, format) {
        ("minimum", "int8") => i8::MIN.into(),
        ("maximum", "int8") => i8::MAX.into(),
        ("minimum", "int16") => i16::MIN.into(),
        ("maximum", "int16") => i16::MAX.into(),
        ("maximum", "uint8") => u8::MAX.into(),
        ("maximum", "uint16") => u16::MAX.into(),
        ("minimum", _) if format.starts_with("uint") => 0,
        ("minItems" | "maxItems", _) if node.contains_key("prefixItems") => {
            return *limit == list(node, "prefixItems").count().into();
        }
        _ => return false,
    };
    limit.as_i64() == Some(own)
}

/// The error says where the value is out of bounds, for the model. `is_typed` says that the schema
/// is that of a Rust type, which serde reads in more ways than the schema shows.
pub(crate) fn check_bounds(value: &Value, schema: &Value, is_typed: bool) -> Result<(), String> {
    let mut walk = Walk {
        root: schema,
        is_typed,
        listed: HashSet::new(),
        steps: 0,
    };
    walk.note_names(schema);
    walk.check(value, schema, 0).map_err(|violation| {
        let Violation { place, reason } = *violation;
        match place.is_empty() {
            true => reason,
            false => format!("at {}: {reason}", shortened(&place, 200)),
        }
    })
}

struct Violation {
    /// A JSON pointer.
    place: String,
    reason: String,
}

type Checked = Result<(), Box<Violation>>;

fn violation(reason: String) -> Checked {
    let place = String::new();
    Err(Box::new(Violation { place, reason }))
}

struct Walk<'a> {
    root: &'a Value,
    is_typed: bool,
    /// The names of all properties. One of them is no alias, but belongs to a flattened enum.
    listed: HashSet<&'a str>,
    steps: usize,
}

impl Walk<'_> {
    fn check(&mut self, value: &Value, schema: &Value, chain: usize) -> Checked {
        self.steps += 1;
        let node = match schema {
            _ if self.steps > MAX_STEPS => return violation("it is too intricate to check".into()),
            Value::Object(node) if chain <= MAX_CHAIN => node,
            _ => return Ok(()),
        };
        check_rules(value, node)?;
        for part in list(node, "allOf").chain(self.target(node)) {
            self.check(value, part, chain + 1)?;
        }
        self.check_union(value, list(node, "anyOf"), chain)?;
        self.check_union(value, list(node, "oneOf"), chain)?;
        match value {
            Value::Object(fields) => self.check_fields(fields, node),
            // serde also reads a struct from a list of its fields, where no bound would be found.
            Value::Array(_) if self.is_typed && is_struct_only(value, node) => {
                violation("it must be an object".into())
            }
            Value::Array(items) => self.check_items(items, node),
            _ => Ok(()),
        }
    }

    /// The value must be within the bounds of one variant, of those that it is most like.
    fn check_union<'s>(
        &mut self,
        value: &Value,
        variants: impl Iterator<Item = &'s Value>,
        chain: usize,
    ) -> Checked {
        let mut variants = Vec::from_iter(variants.map(|one| (self.likeness(value, one), one)));
        let best = variants.iter().map(|(likeness, _)| *likeness).max();
        variants.retain(|(likeness, _)| Some(*likeness) == best);
        let mut checked = Ok(());
        for (_, variant) in variants {
            match self.check(value, variant, chain + 1) {
                Ok(()) => return Ok(()),
                Err(violation) => checked = checked.and(Err(violation)),
            }
        }
        checked
    }

    /// Whether the value has the variant's type, then its tags, then the keys that it requires.
    fn likeness(&self, value: &Value, variant: &Value) -> [bool; 3] {
        let referred = variant.as_object().and_then(|node| self.target(node));
        let Value::Object(node) = referred.unwrap_or(variant) else {
            return [*variant == true; 3];
        };
        let says_type = ["type", "enum", "const"].map(|key| node.contains_key(key));
        let has_type = !says_type.contains(&true) || allows_type_of(node, value);
        let Value::Object(fields) = value else {
            let is_chosen = list(node, "enum")
                .chain(node.get("const"))
                .any(|one| one == value);
            let is_like = has_type && (is_chosen || !says_type[1..].contains(&true));
            return [
                is_like,
                node.contains_key("properties") && !has_type,
                is_like,
            ];
        };
        let is_given = |name: &Value| name.as_str().is_some_and(|name| fields.contains_key(name));
        [
            has_type,
            has_tags_of(node, fields),
            list(node, "required").all(is_given),
        ]
    }

    fn check_fields(&mut self, fields: &Node, node: &Node) -> Checked {
        let others = node.get("additionalProperties");
        let others = others.filter(|_| !node.contains_key("patternProperties"));
        for (name, field) in fields {
            let listed = node.get("properties").and_then(|all| all.get(name));
            if let Some(schema) = listed.or(others.filter(|others| others.is_object())) {
                self.check_inside(name, field, schema)?;
            } else if self.is_typed && !self.listed.contains(name.as_str()) {
                // A schema lists no alias, so this key may stand for any property that is absent.
                for (_, schema) in properties(node).filter(|(name, _)| !fields.contains_key(*name))
                {
                    self.check_inside(name, field, schema)?;
                }
            }
        }
        Ok(())
    }

    fn check_items(&mut self, items: &[Value], node: &Node) -> Checked {
        let mut members = list(node, "prefixItems").chain(list(node, "items"));
        for (place, item) in items.iter().enumerate() {
            if let Some(schema) = members.next().or(node.get("items")) {
                self.check_inside(place, item, schema)?;
            }
        }
        Ok(())
    }

    fn check_inside(&mut self, step: impl Display, value: &Value, schema: &Value) -> Checked {
        self.check(value, schema, 0).map_err(|mut violation| {
            violation.place.insert_str(0, &format!("/{step}"));
            violation
        })
    }
}

impl<'a> Walk<'a> {
    fn note_names(&mut self, schema: &'a Value) {
        match schema {
            Value::Object(node) => {
                self.listed
                    .extend(properties(node).map(|(name, _)| name.as_str()));
                node.values().for_each(|part| self.note_names(part));
            }
            Value::Array(parts) => parts.iter().for_each(|part| self.note_names(part)),
            _ => {}
        }
    }

    fn target(&self, node: &Node) -> Option<&'a Value> {
        let path = node.get("$ref")?.as_str()?.strip_prefix('#')?;
        self.root.pointer(path)
    }
}

fn is_struct_only(list: &Value, node: &Node) -> bool {
    node.contains_key("properties") && !allows_type_of(node, list)
}

fn check_rules(value: &Value, node: &Node) -> Checked {
    for (keyword, measure, allows, rule) in RULES {
        if let Some(Value::Number(limit)) = node.get(keyword)
            && let Some(found) = measure(value)
            && !compare(&found, limit).is_some_and(allows)
        {
            return violation(format!("{rule} {limit}, and is {found}"));
        }
    }
    Ok(())
}

/// Integers are compared as they are, since a float cannot tell large ones apart.
fn compare(one: &Number, other: &Number) -> Option<Ordering> {
    let integer = |number: &Number| {
        let signed = number.as_i64().map(i128::from);
        signed.or(number.as_u64().map(i128::from))
    };
    match (integer(one), integer(other)) {
        (Some(one), Some(other)) => Some(one.cmp(&other)),
        _ => one.as_f64()?.partial_cmp(&other.as_f64()?),
    }
}
