//! One item for each attribute of a clause. Editors show these comments on hover.

#![allow(non_camel_case_types)]

/// `#[timeout(Duration::from_secs(5))]` or `#[timeout(none)]` sets the time for one call.
pub struct timeout;
/// `#[name("pager")]` names a hook or a listener in errors and events.
pub struct name;
/// `#[fail_open]` lets the run go on if this hook errs, panics or times out.
pub struct fail_open;
/// `#[last]` runs this hook after all patches, so that what it approves is what runs.
pub struct last;
/// `#[allow_streaming]` lets text stream to subscribers before this `output` hook has seen it.
pub struct allow_streaming;
/// `#[sequential]` runs this tool alone: after the calls before it in a reply, and before those
/// after it.
pub struct sequential;
/// `#[finishes]` makes this tool's result the run's answer, so the model is not asked again.
pub struct finishes;
/// `#[max_output(20_000)]` cuts a result of more bytes to its head and its tail.
pub struct max_output;
/// `#[repeatable]` says that running this twice does no harm, so it may start again after a
/// time-out or a crash.
pub struct repeatable;
/// `#[idempotent]` says that this tool hands its idempotency key to whatever it changes, so a call
/// may start again under the same key.
pub struct idempotent;
/// `#[recorded]` stores this skill's output, so that a durable run does not run it again.
pub struct recorded;
