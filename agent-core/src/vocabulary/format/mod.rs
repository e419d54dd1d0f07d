//! Turning an input into the model's text, and the model's answer into the output.

mod partial;

use std::any::{Any, TypeId};

pub(crate) use partial::PartialAnswer;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::vocabulary::comparable::{Comparable, Compare};
use crate::vocabulary::content::Content;
use crate::vocabulary::json;
use crate::vocabulary::schema::{read_value, schema_of};
use crate::vocabulary::tool::content_of;

/// It cannot be named outside the crate, so the two traits cannot be implemented there.
pub struct Sealed;

/// An input that a model can be given: any `Serialize` type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to a model",
    label = "the agent's input must be `Serialize`",
    note = "add `#[derive(serde::Serialize)]` to `{Self}`"
)]
pub trait ModelInput: Sized + 'static {
    #[doc(hidden)]
    fn to_content(&self, _: Sealed) -> Result<Content, serde_json::Error>;
    #[doc(hidden)]
    fn to_comparable(&self, _: Sealed) -> Option<Comparable>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static> ModelInput for T {
    fn to_content(&self, _: Sealed) -> Result<Content, serde_json::Error> {
        content_of(self)
    }

    fn to_comparable(&self, _: Sealed) -> Option<Comparable> {
        Comparable::of(self)
    }
}

/// An output that a model can give: any `Deserialize + JsonSchema` type that owns its data.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a model's answer",
    label = "the agent's output must be `Deserialize` and `JsonSchema`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to `{Self}`; for text, use \
            `String`"
)]
pub trait ModelOutput: Sized + 'static {
    #[doc(hidden)]
    fn schema(_: Sealed) -> Value;
    #[doc(hidden)]
    fn read(value: &Value) -> Result<Self, String>;
    #[doc(hidden)]
    fn read_text(json: &str) -> Result<Self, serde_json::Error>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + 'static> ModelOutput for T {
    fn schema(_: Sealed) -> Value {
        schema_of::<T>()
    }

    fn read(value: &Value) -> Result<Self, String> {
        read_value(value)
    }

    fn read_text(json: &str) -> Result<Self, serde_json::Error> {
        serde_json::from_str(json)
    }
}

pub(crate) struct InputFormat<In> {
    write: fn(&In) -> Result<Content, serde_json::Error>,
    pub(crate) compare: Compare<In>,
}

impl<In> InputFormat<In> {
    pub(crate) fn new() -> Self
    where
        In: ModelInput,
    {
        Self {
            write: |input| input.to_content(Sealed),
            compare: |input| input.to_comparable(Sealed),
        }
    }

    pub(crate) fn write(&self, input: &In) -> Result<Content, serde_json::Error> {
        (self.write)(input)
    }
}

/// The key under which anything but an object is asked for, since strict modes need an object at
/// the root.
const WRAPPER: &str = "value";

/// Gives the reason why a value does not fit.
pub(crate) type CheckValue = Box<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

pub(crate) struct OutputFormat<Out> {
    /// `None` for plain text.
    pub(crate) schema: Option<Value>,
    /// Without the wrapper.
    pub(crate) own_schema: fn() -> Value,
    /// What a value must pass besides parsing. All of them run, in order.
    pub(crate) checks: Vec<CheckValue>,
    pub(crate) wrapped: bool,
    /// The output's own JSON can look like the wrapper.
    ambiguous: bool,
    read: fn(&Value) -> Result<Out, String>,
    read_text: fn(&str) -> Result<Out, serde_json::Error>,
}

impl<Out: 'static> OutputFormat<Out> {
    pub(crate) fn new() -> Self
    where
        Out: ModelOutput,
    {
        let plain = TypeId::of::<Out>() == TypeId::of::<String>();
        let (schema, wrapped) = if plain {
            (None, false)
        } else {
            rooted(Out::schema(Sealed))
        };
        let inner = schema
            .as_ref()
            .map(|schema| schema["properties"][WRAPPER].to_string())
            .unwrap_or_default();
        let ambiguous = inner.contains(&format!("\"{WRAPPER}\":"))
            || inner.contains("\"additionalProperties\":{");
        let (own, mut checks) = (Out::schema(Sealed), Vec::<CheckValue>::new());
        if json::has_bounds(&own) {
            checks.push(Box::new(move |value| {
                json::check_bounds(value, &own, json::Reader::Type)
            }));
        }
        Self {
            schema,
            own_schema: || Out::schema(Sealed),
            checks,
            wrapped,
            ambiguous,
            read: Out::read,
            read_text: Out::read_text,
        }
    }

    pub(crate) fn parse(&self, answer: &str) -> Result<Out, String> {
        if self.schema.is_none() {
            let mut text = Some(answer.to_owned());
            if let Some(output) = (&mut text as &mut dyn Any)
                .downcast_mut::<Option<Out>>()
                .and_then(Option::take)
            {
                return Ok(output);
            }
        }
        let text = json_text(answer);
        if json::is_too_heavy(text) {
            if !self.checks.is_empty() {
                return Err("it has too many values to be checked".to_owned());
            }
            return self.read_heavy(text).map_err(|error| error.to_string());
        }
        let mut value = extract_json(answer)?;
        let read = |value: &Value| {
            let output = (self.read)(value)?;
            self.checks.iter().try_for_each(|check| check(value))?;
            Ok::<Out, String>(output)
        };
        let is_wrapper = self.wrapped && value.as_object().is_some_and(|keys| keys.len() == 1);
        let inner = value.get(WRAPPER).filter(|_| is_wrapper);
        let first = match inner {
            Some(inner) if self.ambiguous => {
                read(inner).or_else(|reason| read(&value).map_err(|_| reason))
            }
            Some(inner) => read(inner),
            None => read(&value),
        };
        let Some(schema) = self.schema.as_ref().filter(|_| first.is_err()) else {
            return first;
        };
        if self.wrapped && inner.is_none() {
            value = Value::from_iter([(WRAPPER, value)]);
        }
        json::coerce(&mut value, schema);
        read(if self.wrapped {
            &value[WRAPPER]
        } else {
            &value
        })
    }

    /// Reads the type straight from the text, since a `Value` would take many times its size.
    fn read_heavy(&self, text: &str) -> Result<Out, serde_json::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Wrapper<'a> {
            #[serde(borrow)]
            value: &'a RawValue,
        }
        match serde_json::from_str::<Wrapper>(text) {
            Ok(Wrapper { value }) if self.wrapped && text.starts_with('{') => {
                (self.read_text)(value.get())
            }
            _ => (self.read_text)(text),
        }
    }
}

fn rooted(mut schema: Value) -> (Option<Value>, bool) {
    let accepts_anything = schema.as_object().is_some_and(|keys| keys.is_empty());
    if schema["type"] == "object" || accepts_anything {
        return (Some(schema), false);
    }
    let definitions = schema.as_object_mut().and_then(|keys| keys.remove("$defs"));
    let mut root =
        json!({"type": "object", "properties": {WRAPPER: schema}, "required": [WRAPPER]});
    if let Some(definitions) = definitions {
        root["$defs"] = definitions;
    }
    (Some(root), true)
}

pub(crate) fn extract_json(answer: &str) -> Result<Value, String> {
    json::parse(json_text(answer)).map_err(|error| format!("it is not JSON ({error})"))
}

/// The raw text, then without one leading `<think>` block, then without one outer fence. Searching
/// the text for something that looks like JSON would find the model's drafts.
fn json_text(answer: &str) -> &str {
    let mut answer = answer.trim();
    let thought = answer
        .strip_prefix("<think>")
        .and_then(|rest| rest.split_once("</think>"));
    if let Some((_, rest)) = thought {
        answer = rest.trim();
    }
    let Some(fenced) = answer
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"))
    else {
        return answer;
    };
    let has_tag = fenced
        .get(..4)
        .is_some_and(|tag| tag.eq_ignore_ascii_case("json"));
    if has_tag { &fenced[4..] } else { fenced }.trim()
}
