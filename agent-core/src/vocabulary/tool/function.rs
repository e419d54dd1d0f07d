//! Tools made from closures.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{DynTool, ToolContext, ToolError, ToolSpec, Tools};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::BoxError;
use crate::vocabulary::json::ArgumentCheck;
use crate::vocabulary::media::{Media, refuse_media_as_json};
use crate::vocabulary::schema::{parses_as, read_value, schema_of};
use crate::vocabulary::sync::BoxFuture;

/// Strings pass as plain text, and everything else as JSON, with any media in it beside that.
pub(crate) fn content_of<T: Serialize + 'static>(value: &T) -> Result<Content, serde_json::Error> {
    let any: &dyn Any = value;
    if let Some(content) = any.downcast_ref::<Content>() {
        return Ok(content.clone());
    }
    if let Some(media) = any.downcast_ref::<Media>() {
        return Ok(Content::from(media.marker(1)).with(media.clone()));
    }
    match any
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(any.downcast_ref::<&str>().copied())
    {
        Some(text) => Ok(text.into()),
        None => {
            let (json, media) = Media::collect(|| serde_json::to_string(value));
            let json = json?;
            refuse_media_as_json(&json)?;
            Ok(Content::from(json).with_all(media))
        }
    }
}

pub(crate) type Call<F> =
    for<'a> fn(&'a F, &'a Value, &'a ToolContext) -> BoxFuture<'a, Result<Content, ToolError>>;

/// A closure, and a function that knows its concrete type well enough to prove that its future is
/// `Send`.
pub(crate) struct ToolBody<F>(pub(crate) F, pub(crate) Call<F>);

impl<F: Send + Sync> DynTool for ToolBody<F> {
    fn call_boxed<'a>(
        &'a self,
        arguments: &'a Value,
        cx: &'a ToolContext,
    ) -> BoxFuture<'a, Result<Content, ToolError>> {
        (self.1)(&self.0, arguments, cx)
    }
}

/// A tool made from a closure, without the macros. Its schema is that of the argument struct.
///
/// ```
/// # use agent_core::prelude::*;
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Add { a: i64, b: i64 }
///
/// let add = FnTool::new("add", "Add two numbers.", |Add { a, b }| async move { Ok(a + b) });
/// ```
#[derive(Clone)]
#[must_use]
pub struct FnTool(Tools);

impl FnTool {
    /// A tool whose arguments are the fields of `Args`.
    pub fn new<Args, R, Fut>(
        name: &str,
        description: &str,
        run: impl Fn(Args) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Args: DeserializeOwned + JsonSchema + Send,
        R: Serialize + 'static,
        Fut: Future<Output = Result<R, BoxError>> + Send,
    {
        Self::with_context(name, description, move |arguments, _| run(arguments))
    }

    /// A tool that also gets the [`ToolContext`].
    pub fn with_context<Args, R, Fut, F>(name: &str, description: &str, run: F) -> Self
    where
        F: Fn(Args, ToolContext) -> Fut + Send + Sync + 'static,
        Args: DeserializeOwned + JsonSchema + Send,
        R: Serialize + 'static,
        Fut: Future<Output = Result<R, BoxError>> + Send,
    {
        let body = ToolBody(run, |run, arguments, cx| {
            Box::pin(async move {
                let arguments = read_value(arguments).map_err(ToolError::bad_arguments)?;
                let result = run(arguments, cx.clone()).await?;
                content_of(&result).map_err(ToolError::unwritable)
            })
        });
        let spec = ToolSpec::new(name, description, schema_of::<Args>());
        let parses: fn(&Value) -> Result<(), String> = parses_as::<Args>;
        Self(Tools::single(
            spec.typed(ArgumentCheck::new(parses)),
            Arc::new(body),
        ))
    }

    /// Time for one execution, or `None` for no limit. 10 minutes by default.
    pub fn timeout(self, timeout: impl Into<Option<std::time::Duration>>) -> Self {
        Self(self.0.timeout(timeout))
    }

    /// Runs the tool alone, as [`ToolSpec::sequential`] says.
    pub fn sequential(self) -> Self {
        Self(self.0.sequential())
    }

    /// Makes its result the run's answer, as [`ToolSpec::finishes`] says.
    pub fn finishes(self) -> Self {
        Self(self.0.finishes())
    }

    /// Cuts a longer result, as [`ToolSpec::max_output`] says.
    pub fn max_output(self, bytes: usize) -> Self {
        Self(self.0.max_output(bytes))
    }

    /// Says that running it twice does no harm, as [`ToolSpec::repeatable`] says.
    pub fn repeatable(self) -> Self {
        Self(self.0.repeatable())
    }

    /// Says that it passes its idempotency key on, as [`ToolSpec::idempotent`] says.
    pub fn idempotent(self) -> Self {
        Self(self.0.idempotent())
    }
}

impl From<FnTool> for Tools {
    fn from(tool: FnTool) -> Self {
        tool.0
    }
}

impl fmt::Debug for FnTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FnTool").field(&self.0).finish()
    }
}
