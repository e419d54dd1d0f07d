//! Holding a value to the ranges and lengths that its schema states.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt::Display;

use serde_json::{Map, Number, Value};

use super::shape::{Shape, allows_type_of, has_required, item, list, properties, property};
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

const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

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

/// What will read the value. serde reads it in more ways than a schema shows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    /// Only the schema is known.
    Unknown,
    /// A Rust type, which is known to read every key.
    TypeOfAllKeys,
    /// A Rust type, which may pass over keys.
    Type,
}

/// The error says where the value is out of bounds, for the model.
pub(crate) fn check_bounds(value: &Value, schema: &Value, reader: Reader) -> Result<(), String> {
    let mut walk = Walk {
        root: schema,
        reader,
        steps: 0,
    };
    walk.check(value, schema, Way::to(schema))
        .map_err(|violation| {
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

/// How the walk came to a schema, from the one for the whole of this value.
#[derive(Clone, Copy)]
struct Way<'a> {
    whole: &'a Value,
    chain: usize,
}

impl<'a> Way<'a> {
    fn to(whole: &'a Value) -> Self {
        Self { whole, chain: 0 }
    }

    fn on(self) -> Self {
        let chain = self.chain + 1;
        Self { chain, ..self }
    }
}

struct Walk<'a> {
    root: &'a Value,
    reader: Reader,
    steps: usize,
}

impl<'a> Walk<'a> {
    fn check(&mut self, value: &Value, schema: &'a Value, way: Way<'a>) -> Checked {
        self.steps += 1;
        let node = match schema {
            _ if self.steps > MAX_STEPS => return violation("it is too intricate to check".into()),
            Value::Object(node) if way.chain <= MAX_CHAIN => node,
            _ => return Ok(()),
        };
        check_rules(value, node)?;
        for part in list(node, "allOf").chain(self.target(node)) {
            self.check(value, part, way.on())?;
        }
        for union in UNIONS {
            self.check_union(value, Vec::from_iter(list(node, union)), way.on())?;
        }
        match value {
            Value::Object(fields) => self.check_fields(fields, node, way.whole),
            // serde also reads a struct from a list of its fields, where no bound would be found.
            Value::Array(_) if self.reader != Reader::Unknown && is_struct_only(value, node) => {
                violation("it must be an object".into())
            }
            Value::Array(items) => self.check_items(items, node),
            _ => Ok(()),
        }
    }

    /// serde takes the first variant that parses. A schema alone lets any of them hold.
    fn check_union(&mut self, value: &Value, variants: Vec<&'a Value>, way: Way<'a>) -> Checked {
        let mut fitting = variants.clone();
        fitting.retain(|variant| self.fits(value, variant, 0));
        let mut check = |variant: &&'a Value| self.check(value, variant, way);
        match (fitting.split_first(), variants.is_empty()) {
            (_, true) => Ok(()),
            // It may parse all the same, by an alias that the schema does not show.
            (None, _) => variants.iter().try_for_each(check),
            (Some((first, others)), _) => match check(first) {
                Err(_) if self.any_holds(value, others, way) => Ok(()),
                checked => checked,
            },
        }
    }

    fn any_holds(&mut self, value: &Value, variants: &[&'a Value], way: Way<'a>) -> bool {
        self.reader == Reader::Unknown
            && (variants.iter()).any(|variant| self.check(value, variant, way).is_ok())
    }

    /// Whether the value has the types, tags and keys that the schema asks for, whatever its bounds.
    fn fits(&mut self, value: &Value, schema: &'a Value, chain: usize) -> bool {
        self.steps += 1;
        let node = match schema {
            Value::Object(node) if chain <= MAX_CHAIN && self.steps <= MAX_STEPS => node,
            _ => return *schema != false,
        };
        let mut choices = list(node, "enum").chain(node.get("const")).peekable();
        let mut parts = list(node, "allOf").chain(self.target(node));
        let fits_here = (!node.contains_key("type") || allows_type_of(node, value))
            && (choices.peek().is_none() || choices.any(|choice| choice == value))
            && parts.all(|part| self.fits(value, part, chain + 1))
            && UNIONS.iter().all(|union| {
                !node.contains_key(*union)
                    || list(node, union).any(|variant| self.fits(value, variant, chain + 1))
            });
        fits_here
            && match value {
                Value::Object(fields) => {
                    has_required(node, fields)
                        && fields.iter().all(|(name, field)| {
                            property(node, name).is_none_or(|schema| self.fits(field, schema, 0))
                        })
                }
                Value::Array(items) => items.iter().enumerate().all(|(place, one)| {
                    item(node, place).is_none_or(|schema| self.fits(one, schema, 0))
                }),
                _ => true,
            }
    }

    fn check_fields(&mut self, fields: &Node, node: &'a Node, whole: &'a Value) -> Checked {
        let absent = self.may_have_aliases(fields, node);
        for (name, field) in fields {
            if let Some(schema) = property(node, name) {
                self.check_inside(name, field, schema)?;
            }
            if !absent.is_empty() && !Shape::new(self.root, vec![whole]).lists(name) {
                for schema in &absent {
                    self.check_inside(name, field, schema)?;
                }
            }
        }
        Ok(())
    }

    /// The schemas of the absent properties for which a key that is not listed may stand.
    fn may_have_aliases(&self, fields: &Node, node: &'a Node) -> Vec<&'a Value> {
        let absent = || properties(node).filter(|(name, _)| !fields.contains_key(*name));
        let is_required = |name: &String| list(node, "required").any(|required| required == name);
        let required = Vec::from_iter(absent().filter(|(name, _)| is_required(name)));
        let takes_more = node
            .get("additionalProperties")
            .is_some_and(|more| *more != false);
        let candidates = match self.reader {
            Reader::Unknown => Vec::new(),
            Reader::TypeOfAllKeys if required.is_empty() && !takes_more => absent().collect(),
            Reader::TypeOfAllKeys | Reader::Type => required,
        };
        candidates.into_iter().map(|(_, schema)| schema).collect()
    }

    fn check_items(&mut self, items: &[Value], node: &'a Node) -> Checked {
        for (place, one) in items.iter().enumerate() {
            if let Some(schema) = item(node, place) {
                self.check_inside(place, one, schema)?;
            }
        }
        // A set drops what is repeated, and would then be shorter than its least length.
        let is_set = node.get("uniqueItems") == Some(&Value::Bool(true));
        if is_set
            && node.contains_key("minItems")
            && items.iter().collect::<HashSet<_>>().len() < items.len()
        {
            return violation("its items must all differ".into());
        }
        Ok(())
    }

    fn check_inside(&mut self, step: impl Display, value: &Value, schema: &'a Value) -> Checked {
        self.check(value, schema, Way::to(schema))
            .map_err(|mut violation| {
                violation.place.insert_str(0, &format!("/{step}"));
                violation
            })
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
