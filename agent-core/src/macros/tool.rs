//! What a `tool` clause expands to.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::closures::{Outcome, Shareable, accept_only_itself, expected};
use super::probe::Expected;
use crate::agent::builder::AgentBuilder;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::BoxError;
use crate::vocabulary::json::ArgumentCheck;
use crate::vocabulary::schema::{ObjectSchema, parses_as, read_value};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::tool::{
    Call, ToolBody, ToolContext, ToolError, ToolSpec, Tools, content_of,
};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's argument",
    label = "an argument must be `Deserialize` and `JsonSchema`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to your type"
)]
pub trait ToolArgument: Sized {
    fn parameter(name: &'static str, docs: &'static str) -> Parameter<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> ToolArgument for T {
    fn parameter(name: &'static str, docs: &'static str) -> Parameter<Self> {
        // A missing argument is read as null, so whatever accepts null is optional.
        let required = read_value::<T>(&Value::Null).is_err();
        Parameter {
            described: Described {
                name,
                docs,
                required,
                add: ObjectSchema::property::<T>,
                parses: parses_as::<T>,
            },
            read: read_value,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Described {
    name: &'static str,
    docs: &'static str,
    required: bool,
    add: fn(&mut ObjectSchema, &str, &str, bool),
    parses: fn(&Value) -> Result<(), String>,
}

impl Described {
    /// Reads this parameter's argument. The error is what the model is told.
    fn read<T>(
        &self,
        arguments: &Value,
        read: fn(&Value) -> Result<T, String>,
    ) -> Result<T, String> {
        let (name, given) = (self.name, arguments.get(self.name));
        read(given.unwrap_or(&Value::Null)).map_err(|reason| match given {
            Some(_) => format!("argument `{name}`: {reason}"),
            None => format!("argument `{name}` is missing"),
        })
    }
}

pub struct Parameter<T> {
    described: Described,
    read: fn(&Value) -> Result<T, String>,
}

pub fn parameter<T: ToolArgument>(name: &'static str, docs: &'static str) -> Parameter<T> {
    T::parameter(name, docs)
}

/// Stands in for a parameter whose type the macro has refused.
pub fn unchecked_parameter<T>() -> Parameter<T> {
    unreachable!("it is only ever emitted beside a compile error")
}

impl<T> Parameter<T> {
    /// `S` is `T` with the parameter's `#[schemars]` attributes.
    pub fn described_by<S: JsonSchema>(mut self) -> Self {
        self.described.add = ObjectSchema::property::<S>;
        self
    }

    pub fn describe(&self) -> Described {
        self.described
    }

    pub fn read(&self, arguments: &Value) -> Result<T, ToolError> {
        let argument = self.described.read(arguments, self.read);
        argument.map_err(ToolError::bad_arguments)
    }
}

pub fn signature(name: &str, docs: &str, parameters: &[Described]) -> ToolSpec {
    let mut schema = ObjectSchema::new();
    for parameter in parameters {
        (parameter.add)(
            &mut schema,
            parameter.name,
            parameter.docs,
            parameter.required,
        );
    }
    let parameters = parameters.to_vec();
    let parses = ArgumentCheck::new(move |arguments| {
        parameters
            .iter()
            .try_for_each(|parameter| parameter.read(arguments, parameter.parses))
    });
    ToolSpec::new(name, docs, schema.finish()).typed(parses)
}

pub fn tool<P, F, Arguments, R>(spec: ToolSpec, parameters: P, body: F, call: Call<(P, F)>) -> Tools
where
    P: Send + Sync + 'static,
    F: AsyncFn(Arguments, &ToolContext) -> R + Shareable + 'static,
{
    Tools::single(spec, Arc::new(ToolBody((parameters, body), call)))
}

type Finish<F, Out> = for<'a> fn(
    &'a F,
    Expected<Out>,
    &'a Value,
    &'a ToolContext,
) -> BoxFuture<'a, Result<Content, ToolError>>;

/// `tool`, for one that must return the agent's output.
pub fn finishing_tool<In, Out: 'static, P, F, Arguments, R>(
    _: &AgentBuilder<In, Out>,
    spec: ToolSpec,
    parameters: P,
    body: F,
    call: Finish<(P, F), Out>,
) -> Tools
where
    P: Send + Sync + 'static,
    F: AsyncFn(Arguments, &ToolContext) -> R + Shareable + 'static,
{
    let body = ToolBody(((parameters, body), call), |(tool, call), arguments, cx| {
        call(tool, expected(), arguments, cx)
    });
    Tools::single(spec, Arc::new(body))
}

#[diagnostic::on_unimplemented(
    message = "this tool finishes the run with `{Found}`, but the agent's output is `{Self}`",
    label = "expected `{Self}`, bare or in a `Result`",
    note = "the result of a `#[finishes]` tool is the run's answer"
)]
pub trait FinishingResult<Found> {
    fn accept(found: Found) -> Self;
}

accept_only_itself!(FinishingResult);

pub fn answer<Found, Out: FinishingResult<Found>>(
    returned: Outcome<Found>,
    _: Expected<Out>,
) -> Outcome<Out> {
    returned.map(Out::accept)
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's result",
    label = "a result must be `Serialize`, bare or in a `Result`",
    note = "add `#[derive(serde::Serialize)]` to your type"
)]
pub trait ToolOutput {
    fn to_content(&self) -> Result<Content, serde_json::Error>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static> ToolOutput for T {
    fn to_content(&self) -> Result<Content, serde_json::Error> {
        content_of(self)
    }
}

pub fn tool_result<T: ToolOutput>(returned: Result<T, BoxError>) -> Result<Content, ToolError> {
    returned?.to_content().map_err(ToolError::unwritable)
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool or a set of tools",
    label = "expected `Tools`, a tool, or an array or `Vec` of them",
    note = "declare shared tools with `tools! {{ … }}`, and use another agent with \
            `.as_tool(description)`"
)]
pub trait IntoTools: Into<Tools> {}

#[diagnostic::do_not_recommend]
impl<T: Into<Tools>> IntoTools for T {}

pub fn tools(tools: impl IntoTools) -> Tools {
    tools.into()
}
