//! What a schema allows at one place in a value.

use serde_json::{Map, Value};

type Node = Map<String, Value>;

/// The schemas that may apply, with references followed and unions spread out.
pub(super) struct Shape<'a> {
    root: &'a Value,
    pub(super) variants: Vec<&'a Node>,
    /// One of them allows anything.
    pub(super) is_open: bool,
}

impl<'a> Shape<'a> {
    pub(super) fn of(root: &'a Value) -> Self {
        Self::new(root, vec![root])
    }

    pub(super) fn new(root: &'a Value, mut waiting: Vec<&'a Value>) -> Self {
        let mut shape = Self {
            root,
            variants: Vec::new(),
            is_open: waiting.is_empty(),
        };
        let mut followed = Vec::new();
        while let Some(schema) = waiting.pop() {
            let Value::Object(node) = schema else {
                shape.is_open |= *schema != false;
                continue;
            };
            let mut says_something = false;
            if let Some(Value::String(reference)) = node.get("$ref") {
                let target = reference
                    .strip_prefix('#')
                    .and_then(|path| root.pointer(path));
                says_something = target.is_some();
                if !followed.contains(&reference) {
                    followed.push(reference);
                    waiting.extend(target);
                }
            }
            for union in ["anyOf", "oneOf", "allOf"] {
                says_something |= node.contains_key(union);
                waiting.extend(list(node, union));
            }
            if ["type", "enum", "const", "properties", "required"]
                .iter()
                .any(|key| node.contains_key(*key))
            {
                says_something = true;
                shape.variants.push(node);
            }
            shape.is_open |= !says_something;
        }
        shape
    }

    /// Whether a value of this one's type is allowed, whatever the bounds.
    pub(super) fn allows_type_of(&self, value: &Value) -> bool {
        self.is_open || self.variants.iter().any(|node| allows_type_of(node, value))
    }

    /// Leaves the variants of an object whose tags, if they have any, are those of `fields`.
    pub(super) fn tagged_like(&self, fields: &Node) -> Self {
        let has_tags = |node: &&Node| {
            allows_type_of(node, &Value::Object(Map::new())) && has_tags_of(node, fields)
        };
        let variants = self.variants.iter().copied().filter(has_tags).collect();
        Self { variants, ..*self }
    }

    pub(super) fn property(&self, name: &str) -> Self {
        self.inside(|node| property(node, name))
    }

    pub(super) fn item(&self, place: usize) -> Self {
        self.inside(|node| item(node, place))
    }

    /// Leaves the variants that `fields` has all the required keys of, if there are any.
    pub(super) fn complete_in(&self, fields: &Node) -> Option<Self> {
        let mut variants = self.variants.clone();
        variants.retain(|node| has_required(node, fields));
        (!variants.is_empty()).then_some(Self { variants, ..*self })
    }

    pub(super) fn lists(&self, name: &str) -> bool {
        let mut listed = self
            .variants
            .iter()
            .filter_map(|node| node.get("properties"));
        listed.any(|properties| properties.get(name).is_some())
    }

    fn inside(&self, child: impl Fn(&'a Node) -> Option<&'a Value>) -> Self {
        let children = self.variants.iter().filter_map(|node| child(node));
        let mut shape = Self::new(self.root, children.collect());
        shape.is_open |= self.is_open;
        shape
    }
}

/// Whether the schema, or one of its variants, is that of an object.
pub(crate) fn describes_object(schema: &Value) -> bool {
    let variants = Shape::of(schema).variants;
    variants
        .iter()
        .any(|node| allows_type_of(node, &Map::new().into()))
}

pub(super) fn list<'a>(node: &'a Node, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    node.get(keyword)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
}

pub(super) fn properties(node: &Node) -> impl Iterator<Item = (&String, &Value)> {
    node.get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
}

/// The schema of an object's field. No pattern is matched, so one is known to apply only where it is
/// all that is allowed, as for a map with integer keys.
pub(super) fn property<'a>(node: &'a Node, name: &str) -> Option<&'a Value> {
    let listed = node.get("properties").and_then(|all| all.get(name));
    let others = node.get("additionalProperties");
    match node.get("patternProperties").and_then(Value::as_object) {
        None => listed.or(others),
        Some(patterns) if patterns.len() == 1 && others == Some(&Value::Bool(false)) => {
            listed.or(patterns.values().next())
        }
        Some(_) => listed,
    }
}

pub(super) fn item(node: &Node, place: usize) -> Option<&Value> {
    let member = node.get("prefixItems").and_then(|all| all.get(place));
    member.or(node.get("items"))
}

pub(super) fn has_required(node: &Node, fields: &Node) -> bool {
    let is_given = |name: &Value| name.as_str().is_some_and(|name| fields.contains_key(name));
    list(node, "required").all(is_given)
}

/// Whether no field contradicts a tag of this variant.
fn has_tags_of(node: &Node, fields: &Node) -> bool {
    properties(node).all(|(name, property)| {
        let tag = property.get("const");
        tag.is_none_or(|tag| fields.get(name).is_none_or(|given| given == tag))
    })
}

pub(super) fn allows_type_of(node: &Node, value: &Value) -> bool {
    let name = type_name(value);
    let allows = |listed: &Value| listed == name || (listed == "number" && name == "integer");
    match node.get("type") {
        Some(Value::Array(types)) => types.iter().any(allows),
        Some(only) => allows(only),
        None if node.contains_key("enum") || node.contains_key("const") => list(node, "enum")
            .chain(node.get("const"))
            .any(|choice| type_name(choice) == name),
        None => value.is_object(),
    }
}

/// `4.0` is a number and no integer, as it is to serde.
fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
