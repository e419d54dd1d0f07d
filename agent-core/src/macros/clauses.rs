//! One item for each keyword. Editors complete the keywords from this module, and show these
//! comments on hover.

#![allow(non_camel_case_types)]

/// `model EXPR;` sets the model. The input must be `Serialize`, and the output
/// `Deserialize + JsonSchema`.
pub struct model;
/// `prompt EXPR;` sets the system prompt of the agent or of a skill. `prompt |run| …;` makes one
/// for each run, from its ids and context.
pub struct prompt;
/// `budget Budget::new().turns(8);` sets the limits of each run.
pub struct budget;
/// `retry RetryPolicy::none();` sets how a failed model call is repeated. The default is 2 retries.
pub struct retry;
/// `compaction Compaction::summarize();` sets how the history shrinks when it overflows the model's
/// context.
pub struct compaction;
/// `check_bounds;` checks tool arguments and typed answers against all that their schemas state,
/// such as patterns and formats. Ranges and lengths hold without it. It needs the feature `bounds`.
pub struct check_bounds;
/// `clone a, b;` gives each closure and tool its own clone of these variables. The caller keeps the
/// originals.
pub struct clone;
/// `tool name(arg: T) -> R { … }` declares an async tool. Its doc comments and types are what the
/// model sees.
pub struct tool;
/// `tools EXPR;` adds tools made elsewhere: shared ones, an MCP server's, other agents.
pub struct tools;
/// `skill name |input| …;` is a skill written in Rust. `skill name { prompt …; uses a, b; }` is run
/// by the model.
pub struct skill;
/// `uses a, b;` lists the only tools that this skill may call.
pub struct uses;
/// `knowledge name || text;` is loaded only when the model asks for it.
pub struct knowledge;
/// `route |input| "name";` picks the skill for an input.
pub struct route;
/// `validate |output| Check::pass();` checks each answer that parses. The reason of a `Check::fail`
/// goes back to the model, which tries again. With `|output, run|` it can
/// read the run's context.
pub struct validate;
/// `on_error |e| …;` sees each error once, before the caller gets it. `on_error(stage | stage)`
/// filters.
pub struct on_error;
/// `on_tool_use |used| …;` sees each tool call that produced a result. `on_tool_use(tool | tool)`
/// filters.
pub struct on_tool_use;
/// `on_tool_error |failure| Recovery::retry(3);` recovers from a failed tool call.
/// `on_tool_error(tool | tool)` filters.
pub struct on_tool_error;
/// `on_event |event| …;` sees each event inline and loses none. `on_event(kind | kind)` filters.
pub struct on_event;
/// `on_skill_chosen |choice| …;` sees which skill was chosen.
pub struct on_skill_chosen;
/// `on_knowledge_used |used| …;` sees each piece of knowledge that the model loads.
pub struct on_knowledge_used;
/// `hook NAME |pending| Decision::proceed();` blocks or patches. NAME is `input`, `model_request`,
/// `tool_call`, `tool_result` or `output`.
pub struct hook;
