use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{Call, ToolBody, ToolSpec, Tools};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::BoxError;

/// Text that is loaded only when the model asks for it.
///
/// The model sees it as a tool with no arguments, so tool hooks and `on_tool_error` apply. It fires
/// `on_knowledge_used` in place of `on_tool_use`.
#[derive(Clone)]
#[must_use]
pub struct Knowledge(pub(crate) Tools);

impl Knowledge {
    /// Knowledge that `load` gives each time the model asks.
    pub fn new<T: Into<Content>>(
        name: &str,
        description: &str,
        load: impl Fn() -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self::new_async(name, description, move || {
            std::future::ready(load().map(Into::<Content>::into))
        })
    }

    /// [`new`](Self::new) for an async closure.
    pub fn new_async<T, Fut>(
        name: &str,
        description: &str,
        load: impl Fn() -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        T: Into<Content>,
        Fut: Future<Output = Result<T, BoxError>> + Send,
    {
        Self::from_parts(name, description, load, |load, _, _| {
            Box::pin(async { Ok(load().await?.into()) })
        })
    }

    pub(crate) fn from_parts<F: Send + Sync + 'static>(
        name: &str,
        description: &str,
        load: F,
        call: Call<F>,
    ) -> Self {
        let spec = ToolSpec::new(
            name,
            description,
            json!({"type": "object", "properties": {}, "required": []}),
        );
        Self(Tools::single(
            ToolSpec {
                is_knowledge: true,
                ..spec.repeatable()
            },
            Arc::new(ToolBody(load, call)),
        ))
    }

    /// Time to load it, or `None` for no limit. 10 minutes by default.
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self(self.0.timeout(timeout))
    }

    /// Cuts a longer text, as [`ToolSpec::max_output`] says.
    pub fn max_output(self, bytes: usize) -> Self {
        Self(self.0.max_output(bytes))
    }
}

impl fmt::Debug for Knowledge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Knowledge").field(&self.0).finish()
    }
}
