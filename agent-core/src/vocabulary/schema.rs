//! JSON schemas of Rust types, and reading JSON with errors that a model can act on.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// Builds the schema of an object, property by property.
pub(crate) struct ObjectSchema {
    generator: SchemaGenerator,
    properties: Map<String, Value>,
    required: Vec<String>,
}

impl ObjectSchema {
    pub(crate) fn new() -> Self {
        Self {
            generator: generator(),
            properties: Map::new(),
            required: Vec::new(),
        }
    }

    pub(crate) fn property<T: JsonSchema>(
        &mut self,
        name: &str,
        description: &str,
        required: bool,
    ) {
        let mut schema = self.generator.subschema_for::<T>();
        schema.ensure_object();
        if !description.is_empty() {
            schema.insert("description".to_owned(), description.into());
        }
        self.properties.insert(name.to_owned(), schema.to_value());
        self.required.extend(required.then(|| name.to_owned()));
    }

    pub(crate) fn finish(self) -> Value {
        let schema =
            json!({"type": "object", "properties": self.properties, "required": self.required});
        with_definitions(schema, self.generator)
    }
}

pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let mut generator = generator();
    let mut schema = generator.subschema_for::<T>();
    schema.ensure_object();
    with_definitions(schema.to_value(), generator)
}

/// Several servers cannot follow `$ref`, so only recursive types get one.
fn generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
}

fn with_definitions(mut schema: Value, mut generator: SchemaGenerator) -> Value {
    let definitions = generator.take_definitions(true);
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

/// Like `from_value`, but the error says where. Tracking the path costs time, so only a failure
/// pays for it.
pub(crate) fn read_value<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    T::deserialize(value)
        .or_else(|_| serde_path_to_error::deserialize(value).map_err(|error| error.to_string()))
}

pub(crate) fn parses_as<T: DeserializeOwned>(value: &Value) -> Result<(), String> {
    read_value::<T>(value).map(drop)
}
