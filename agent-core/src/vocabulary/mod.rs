//! The types that every other layer speaks in. Nothing here knows of slots, runs or providers.

#[cfg_attr(
    not(feature = "durable"),
    allow(dead_code, reason = "only a store uses all of it")
)]
pub(crate) mod approval;
pub(crate) mod budget;
pub(crate) mod check;
pub(crate) mod compaction;
#[cfg_attr(
    not(feature = "durable"),
    allow(dead_code, reason = "only a store compares inputs")
)]
pub(crate) mod comparable;
pub(crate) mod content;
pub(crate) mod cost;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod format;
pub(crate) mod hook_kind;
pub(crate) mod ids;
pub(crate) mod json;
pub(crate) mod media;
pub(crate) mod message;
pub(crate) mod model;
pub(crate) mod name_table;
pub(crate) mod panics;
pub(crate) mod retry;
pub(crate) mod run_info;
pub(crate) mod schema;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod tool;
pub(crate) mod usage;
#[cfg(feature = "__validate")]
pub(crate) mod validator;
