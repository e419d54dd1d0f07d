//! How an agent's input and output appear as a tool's arguments and result, which must both be objects.

use std::marker::PhantomData;
use std::sync::Arc;

use agent_core::ToolSpec;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reply::{self, Refusal};
use super::stored::MAX_KEY_BYTES;

const KEY: &str = "key";
const KEY_DESCRIPTION: &str = "Your own name for this piece of work, such as a ticket's number or a \
    new UUID. A call with the same key and arguments never does the work twice, and gives the first \
    call's result. Keep the key when you try again, and use a new one only for new work.";

const MAX_NAME_CHARS: usize = 128;

// Doc comments on these two would reach clients as descriptions.
#[derive(Deserialize, JsonSchema)]
struct WrappedInput<In> {
    input: In,
}

#[derive(Serialize, JsonSchema)]
struct WrappedOutput<Out> {
    output: Out,
}

/// Whether a value is an object itself, or is the one field of an object around it.
#[derive(Clone, Copy)]
enum Shape {
    Object,
    Wrapped,
}

/// A tool's entry in the list, with the reading and writing that its schemas promise.
pub(super) struct Signature<In, Out> {
    pub(super) listing: Tool,
    /// This describes the arguments without the key.
    spec: ToolSpec,
    input: Shape,
    output: Shape,
    types: PhantomData<fn(In) -> Out>,
}

impl<In, Out> Signature<In, Out>
where
    In: DeserializeOwned + JsonSchema + 'static,
    Out: Serialize + JsonSchema,
{
    pub(super) fn plain(name: &str, description: &str) -> Self {
        Self::new(name, description, is_object)
    }

    /// The tool takes a key too, which [`take_key`] reads.
    pub(super) fn keyed(name: &str, description: &str) -> Self {
        let mut signature = Self::new(name, description, has_room_for_key);
        let mut schema = signature.spec.parameters().clone();
        schema["properties"][KEY] = json!({
            "type": "string",
            "minLength": 1,
            "maxLength": MAX_KEY_BYTES,
            "description": KEY_DESCRIPTION,
        });
        match schema["required"].as_array_mut() {
            Some(required) => required.push(KEY.into()),
            None => schema["required"] = json!([KEY]),
        }
        signature.listing.input_schema = shared(schema);
        signature
    }

    fn new(name: &str, description: &str, fields_are_arguments: fn(&Value) -> bool) -> Self {
        let (input, spec) = match ToolSpec::of::<In>(name, description) {
            spec if fields_are_arguments(spec.parameters()) => (Shape::Object, spec),
            _ => (
                Shape::Wrapped,
                ToolSpec::of::<WrappedInput<In>>(name, description),
            ),
        };
        let (output, output_schema) = match written_schema::<Out>() {
            schema if is_object(&schema) => (Shape::Object, schema),
            _ => (Shape::Wrapped, written_schema::<WrappedOutput<Out>>()),
        };
        let input_schema = shared(spec.parameters().clone());
        Self {
            listing: Tool::new(tool_name(name), description.to_owned(), input_schema)
                .with_raw_output_schema(shared(output_schema)),
            spec,
            input,
            output,
            types: PhantomData,
        }
    }

    pub(super) fn read(&self, arguments: JsonObject) -> Result<In, Refusal> {
        let arguments = Value::Object(arguments);
        self.spec.check(&arguments).map_err(Refusal::arguments)?;
        let input = match self.input {
            Shape::Object => In::deserialize(arguments),
            Shape::Wrapped => WrappedInput::deserialize(arguments).map(|it| it.input),
        };
        input.map_err(Refusal::arguments)
    }

    /// The result has the answer as text too, for the clients that read nothing else.
    pub(super) fn write(&self, output: &Out) -> CallToolResult {
        let output = match serde_json::to_value(output) {
            Ok(output) => output,
            Err(error) => {
                tracing::error!(tool = %self.listing.name, %error, "an answer is not JSON");
                return reply::unwritable();
            }
        };
        let text = (output.as_str()).map_or_else(|| output.to_string(), str::to_owned);
        let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
        result.structured_content = Some(match self.output {
            Shape::Object => output,
            Shape::Wrapped => json!(WrappedOutput { output }),
        });
        result
    }
}

pub(super) fn take_key(arguments: &mut JsonObject) -> Result<String, Refusal> {
    // The key becomes a label, which operators read and in which Postgres cannot keep a NUL.
    let fits =
        |key: &str| (1..=MAX_KEY_BYTES).contains(&key.len()) && !key.contains(char::is_control);
    match arguments.remove(KEY) {
        Some(Value::String(key)) if fits(&key) => Ok(key),
        _ => Err(Refusal::arguments(format_args!(
            "`{KEY}` must be a string of 1 to {MAX_KEY_BYTES} bytes, with no control characters"
        ))),
    }
}

fn is_object(schema: &Value) -> bool {
    schema["type"] == "object"
}

/// Whether the schema lists all its fields, and none is named as the key is. A map or a flattened enum
/// could have such a field unlisted.
fn has_room_for_key(schema: &Value) -> bool {
    let unlisted = [
        "additionalProperties",
        "unevaluatedProperties",
        "patternProperties",
        "oneOf",
        "anyOf",
        "allOf",
        "$ref",
    ];
    let is_absent = |keyword| schema.get(keyword).is_none_or(|it| it == false);
    is_object(schema)
        && schema["properties"].get(KEY).is_none()
        && unlisted.into_iter().all(is_absent)
}

/// The schema of what serde writes, which differs from what it reads for a field that is skipped.
fn written_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut generator = (settings.with(|it| it.inline_subschemas = true)).into_generator();
    let mut schema = generator.subschema_for::<T>();
    let definitions = generator.take_definitions(true);
    if !definitions.is_empty() {
        schema.insert("$defs".to_owned(), definitions.into());
    }
    schema.to_value()
}

/// Clients of the older revisions refuse a whole list in which a field's schema is `true`, as that of a
/// `Value` is. So such a field gets `{}`, which means the same.
fn shared(mut schema: Value) -> Arc<JsonObject> {
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields.into_iter().flat_map(JsonObject::values_mut) {
        if *field == true {
            *field = json!({});
        }
    }
    Arc::new(schema.as_object().cloned().unwrap_or_default())
}

/// The name, in the characters that the protocol allows.
fn tool_name(agent: &str) -> String {
    let allowed = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
    let characters = agent.chars().map(|it| if allowed(it) { it } else { '_' });
    characters.take(MAX_NAME_CHARS).collect()
}
