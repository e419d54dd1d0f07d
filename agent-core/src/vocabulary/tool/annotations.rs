//! What a tool claims about its effects.

/// What a tool claims about its effects, as an MCP server lists it.
///
/// Nothing checks these claims, so they deserve only the trust that their server does. The library
/// never acts on them. The default, which every tool that claims nothing has, is the most wary.
///
/// ```
/// # use agent_core::prelude::*;
/// let read_only = listeners! {
///     hook tool_call |call| match call.annotations().is_read_only() {
///         true => Decision::proceed(),
///         false => Decision::block("this desk only reads"),
///     };
/// };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ToolAnnotations {
    read_only: bool,
    destructive: bool,
    idempotent: bool,
    open_world: bool,
}

impl Default for ToolAnnotations {
    fn default() -> Self {
        Self {
            read_only: false,
            destructive: true,
            idempotent: false,
            open_world: true,
        }
    }
}

impl ToolAnnotations {
    /// `readOnlyHint`: it changes nothing. False by default.
    pub fn is_read_only(self) -> bool {
        self.read_only
    }

    /// `destructiveHint`: it may delete or overwrite, and not only add. True by default, even for a
    /// read-only tool, for which it means nothing.
    pub fn is_destructive(self) -> bool {
        self.destructive
    }

    /// `idempotentHint`: the same call again changes nothing more. False by default.
    pub fn is_idempotent(self) -> bool {
        self.idempotent
    }

    /// `openWorldHint`: it may reach things outside its own system, as a web search does. True by
    /// default.
    pub fn is_open_world(self) -> bool {
        self.open_world
    }

    /// Sets [`is_read_only`](Self::is_read_only).
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Sets [`is_destructive`](Self::is_destructive).
    pub fn destructive(self, destructive: bool) -> Self {
        Self {
            destructive,
            ..self
        }
    }

    /// Sets [`is_idempotent`](Self::is_idempotent).
    pub fn idempotent(self, idempotent: bool) -> Self {
        Self { idempotent, ..self }
    }

    /// Sets [`is_open_world`](Self::is_open_world).
    pub fn open_world(self, open_world: bool) -> Self {
        Self { open_world, ..self }
    }
}
