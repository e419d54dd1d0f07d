//! Taking what can mean only one thing: `4.0` for an integer, and JSON in quotes where no string is
//! allowed.

use serde_json::Value;

use super::shape::Shape;
use super::weight::{MAX_WEIGHT, weight};

/// Past this, a float may not be the integer that was written.
const MAX_EXACT: f64 = (1_u64 << 53) as f64;

/// Most values need none, and this tells without a look at the schema.
pub(crate) fn may_need_coercion(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64(),
        Value::String(text) => {
            text.starts_with(|c: char| c.is_ascii_digit() || "-[{".contains(c))
                || text == "true"
                || text == "false"
        }
        Value::Array(items) => items.iter().any(may_need_coercion),
        Value::Object(fields) => fields.values().any(may_need_coercion),
        Value::Null | Value::Bool(_) => false,
    }
}

/// Changes only what `schema` refuses as it stands.
pub(crate) fn coerce(value: &mut Value, schema: &Value) {
    let mut allowance = MAX_WEIGHT;
    coerce_to(value, &Shape::of(schema), &mut allowance);
}

/// `allowance` bounds the memory of all the JSON that comes out of strings.
fn coerce_to(value: &mut Value, shape: &Shape<'_>, allowance: &mut usize) {
    if shape.is_open || !may_need_coercion(value) {
        return;
    }
    if !shape.allows_type_of(value) {
        let unquoted = unquoted(value, allowance);
        let integer = integer(unquoted.as_ref().unwrap_or(value));
        let mut meanings = unquoted.into_iter().chain(integer);
        if let Some(meant) = meanings.find(|meant| shape.allows_type_of(meant)) {
            *value = meant;
        }
    }
    match value {
        Value::Array(items) => {
            for (place, item) in items.iter_mut().enumerate() {
                coerce_to(item, &shape.item(place), allowance);
            }
        }
        Value::Object(fields) => {
            let shape = shape.tagged_like(fields);
            for (name, field) in fields {
                coerce_to(field, &shape.property(name), allowance);
            }
        }
        _ => {}
    }
}

fn unquoted(value: &Value, allowance: &mut usize) -> Option<Value> {
    let text = value.as_str()?;
    *allowance = allowance.checked_sub(weight(text))?;
    serde_json::from_str(text).ok()
}

fn integer(value: &Value) -> Option<Value> {
    let number = value
        .as_f64()
        .filter(|number| number.fract() == 0.0 && number.abs() < MAX_EXACT)?;
    Some((number as i64).into())
}
