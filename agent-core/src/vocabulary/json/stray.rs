//! Keys that nothing reads. A model that sends one, such as `dry_run`, means something that the
//! tool would not do.

use serde_json::{Map, Value, json};

use super::ArgumentCheck;
use super::shape::{Shape, list, properties};
use crate::vocabulary::text::{quoted_list, shortened};

/// Each costs a parse of all the arguments.
const MAX_SUSPECTS: usize = 16;

/// A schema lists no alias. But a key that the type reads refuses a value of the wrong kind.
fn is_ignored_by(typed: &ArgumentCheck, arguments: &Value, pointer: &str) -> bool {
    let mut probe = arguments.clone();
    [json!(true), json!({"": []})].into_iter().all(|wrong| {
        probe
            .pointer_mut(pointer)
            .map(|place| *place = wrong)
            .is_some()
            && typed.run(&probe).is_ok()
    })
}

/// What to tell the model, if a key that it `asked` with is still in the `arguments` and stray.
///
/// A tool with no Rust type is taken to read what its schema lists, unless the schema allows more or
/// is that of an object with any keys.
pub(crate) fn find_stray_key(
    arguments: &Value,
    asked: &Value,
    schema: &Value,
    typed: Option<&ArgumentCheck>,
) -> Option<String> {
    let mut search = Search {
        is_typed: typed.is_some(),
        pointer: String::new(),
        suspects: Vec::new(),
    };
    search.visit(arguments, asked, &Shape::of(schema));
    if search.suspects.is_empty() || typed.is_some_and(|typed| typed.run(arguments).is_err()) {
        return None;
    }
    let mut suspects = search.suspects.into_iter();
    let stray = suspects
        .find(|key| typed.is_none_or(|typed| is_ignored_by(typed, arguments, &key.pointer)));
    stray.map(|stray| stray.reason)
}

struct Search {
    is_typed: bool,
    /// Where the search stands.
    pointer: String,
    suspects: Vec<Suspect>,
}

struct Suspect {
    /// The key and its object's schema. An alias in each item of a list is probed only once.
    kind: (String, *const Map<String, Value>),
    pointer: String,
    reason: String,
}

impl Search {
    fn visit(&mut self, value: &Value, asked: &Value, shape: &Shape<'_>) {
        match value {
            // A type's schema also allows anything where an optional enum is flattened into it.
            _ if shape.is_open && (!self.is_typed || shape.variants.is_empty()) => {}
            Value::Array(items) => {
                for (place, item) in items.iter().enumerate().filter(|(_, item)| is_nested(item)) {
                    self.enter(&place.to_string(), item, &asked[place], &shape.item(place));
                }
            }
            Value::Object(fields) => {
                // A type may know a variant by an alias, which no tag in its schema matches.
                let tagged = shape.tagged_like(fields);
                let is_aliased = self.is_typed && tagged.variants.is_empty();
                let shape = if is_aliased { shape } else { &tagged };
                // A key that only another variant of an enum has is not read either.
                let complete = self.is_typed.then(|| shape.complete_in(fields)).flatten();
                self.check(fields, asked, complete.as_ref().unwrap_or(shape));
                for (name, field) in fields.iter().filter(|(_, field)| is_nested(field)) {
                    self.enter(name, field, &asked[name], &shape.property(name));
                }
            }
            _ => {}
        }
    }

    fn enter(&mut self, step: &str, value: &Value, asked: &Value, shape: &Shape<'_>) {
        let length = self.pointer.len();
        self.pointer = self.pointer_to(step);
        self.visit(value, asked, shape);
        self.pointer.truncate(length);
    }

    fn pointer_to(&self, step: &str) -> String {
        format!(
            "{}/{}",
            self.pointer,
            step.replace('~', "~0").replace('/', "~1")
        )
    }

    fn check(&mut self, fields: &Map<String, Value>, asked: &Value, shape: &Shape<'_>) {
        if shape.variants.is_empty() || shape.variants.iter().any(|node| self.takes_more(node)) {
            return;
        }
        let known = || shape.variants.iter().flat_map(|node| properties(node));
        let is_unknown = |key: &&String| !shape.lists(key);
        for key in fields.keys().filter(is_unknown) {
            if self.suspects.len() == MAX_SUSPECTS {
                return;
            }
            let kind = (key.clone(), std::ptr::from_ref(shape.variants[0]));
            if asked.get(key).is_none() || self.suspects.iter().any(|seen| seen.kind == kind) {
                continue;
            }
            let place = match self.pointer.strip_prefix('/') {
                Some(path) => format!(" in `{}`", shortened(path, 100)),
                None => String::new(),
            };
            let right = match known().next() {
                Some(_) => format!(
                    "the keys are {}",
                    quoted_list(known().map(|(name, _)| &**name))
                ),
                None => "it takes none".to_owned(),
            };
            self.suspects.push(Suspect {
                kind,
                pointer: self.pointer_to(key),
                reason: format!("there is no key `{}`{place}; {right}", shortened(key, 100)),
            });
        }
    }

    /// Whether an object may have keys that this schema does not list.
    fn takes_more(&self, node: &Map<String, Value>) -> bool {
        let listed = node.get("properties").and_then(Value::as_object);
        let is_unlisted = |name: &Value| properties(node).all(|(listed, _)| name != listed);
        let others = node.get("additionalProperties");
        match others.or(node.get("unevaluatedProperties")) {
            _ if node.contains_key("patternProperties") => true,
            Some(others) => *others != false,
            None if self.is_typed => false,
            None if list(node, "required").any(is_unlisted) => true,
            None if self.pointer.is_empty() => listed.is_none(),
            None => properties(node).next().is_none(),
        }
    }
}

fn is_nested(value: &Value) -> bool {
    value.is_object() || value.is_array()
}
