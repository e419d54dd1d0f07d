//! Keys that nothing reads. Beside an optional argument left unset, such a key is likely that
//! argument misspelt, and the tool would run with a default that the model did not mean.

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

pub(crate) fn has_optional_property(schema: &Value) -> bool {
    match schema {
        Value::Object(node) => {
            properties(node).count() > list(node, "required").count()
                || node.values().any(has_optional_property)
        }
        Value::Array(schemas) => schemas.iter().any(has_optional_property),
        _ => false,
    }
}

/// What to tell the model, if a key that it `asked` with is still in the `arguments` and stray.
///
/// A tool with no Rust type may read more than its schema lists. So unless the schema is closed,
/// only another spelling of the unset argument counts.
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
    pointer: String,
    reason: String,
}

impl Search {
    fn visit(&mut self, value: &Value, asked: &Value, shape: &Shape<'_>) {
        match value {
            _ if shape.is_open => {}
            Value::Array(items) => {
                for (place, item) in items.iter().enumerate().filter(|(_, item)| is_nested(item)) {
                    self.enter(&place.to_string(), item, &asked[place], &shape.item(place));
                }
            }
            Value::Object(fields) => {
                let shape = shape.tagged_like(fields);
                self.check(fields, asked, &shape);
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
        let (mut known, mut unset, mut is_closed) = (Vec::new(), Vec::new(), false);
        for node in &shape.variants {
            let others = node
                .get("additionalProperties")
                .or(node.get("unevaluatedProperties"));
            if others.is_some_and(|others| *others != false)
                || node.contains_key("patternProperties")
            {
                return;
            }
            is_closed |= others.is_some();
            let is_given =
                |name: &Value| name.as_str().is_some_and(|name| fields.contains_key(name));
            let applies = list(node, "required").all(is_given);
            for (name, _) in properties(node) {
                known.push(name.as_str());
                let is_optional = !list(node, "required").any(|required| required == name);
                if applies && is_optional && fields.get(name).is_none_or(Value::is_null) {
                    unset.push(name.as_str());
                }
            }
        }
        for key in fields.keys() {
            let may_be_meant =
                |name: &&str| self.is_typed || is_closed || letters(name).eq(letters(key));
            if self.suspects.len() < MAX_SUSPECTS
                && !known.contains(&key.as_str())
                && asked.get(key).is_some()
                && unset.iter().any(may_be_meant)
            {
                let place = match self.pointer.strip_prefix('/') {
                    Some(path) => format!(" in `{}`", shortened(path, 100)),
                    None => String::new(),
                };
                let (shown, right) = (shortened(key, 100), quoted_list(known.iter().copied()));
                self.suspects.push(Suspect {
                    pointer: self.pointer_to(key),
                    reason: format!("there is no key `{shown}`{place}; the keys are {right}"),
                });
            }
        }
    }
}

fn is_nested(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
}
