//! The names of the hooks.

use super::name_table::name_table;

name_table! {
    /// The points at which a hook can block or patch.
    HookKind, "a hook" {
        /// Before the user's text joins the history; a patch replaces it.
        Input = "input",
        /// Before each model call; a patch changes that request only.
        ModelRequest = "model_request",
        /// Before each execution of a tool; a patch is merged into the arguments.
        ToolCall = "tool_call",
        /// Before a tool's result or error text joins the history; a patch replaces it.
        ToolResult = "tool_result",
        /// Before the model's answer is parsed; a patch replaces it.
        Output = "output",
    }
}
