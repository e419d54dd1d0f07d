//! The order in which a request's keys are written.

use serde::{Serialize, Serializer};
use serde_json::Value;

/// Local servers paste a tool's JSON into the prompt, and small models know it in this order.
const USUAL_ORDER: [&str; 3] = ["type", "name", "description"];

/// Writes each schema's properties in the order of its `required` list, which is the order of the
/// struct's fields.
///
/// A model fills them in as listed, so a `reasoning` field must stay ahead of the `answer`.
/// serde_json sorts keys, and its `preserve_order` feature would change that for the user's whole
/// program.
pub(crate) struct InFieldOrder<'a> {
    value: &'a Value,
    order: &'a [Value],
}

impl<'a> InFieldOrder<'a> {
    pub(crate) fn new(value: &'a Value) -> Self {
        Self { value, order: &[] }
    }
}

impl Serialize for InFieldOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self::new)),
            Value::Object(fields) => {
                let mut entries: Vec<_> = fields.iter().collect();
                let order = || {
                    self.order
                        .iter()
                        .filter_map(Value::as_str)
                        .chain(USUAL_ORDER)
                };
                entries.sort_by_key(|(name, _)| {
                    order()
                        .position(|first| first == *name)
                        .unwrap_or(usize::MAX)
                });
                let required = self.value["required"]
                    .as_array()
                    .map_or(&[][..], Vec::as_slice);
                serializer.collect_map(entries.into_iter().map(|(name, value)| {
                    (
                        name,
                        Self {
                            value,
                            order: if name == "properties" { required } else { &[] },
                        },
                    )
                }))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
