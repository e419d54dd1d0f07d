//! The names under which a caller's runs are stored.
//!
//! These are a stored format. After a change to any of them, a call that is sent again would not find its
//! run, or would conflict with it.

use agent_core::{Filter, Submission};

use crate::Visitor;

/// The label that holds the caller's own key, by which an operator finds the run.
const KEY_LABEL: &str = "mcp_key";
/// The label by which a caller's runs are counted. Its id alone may be that of another tenant's caller.
const CALLER_LABEL: &str = "mcp_caller";

/// A key must fit into a label.
pub(super) const MAX_KEY_BYTES: usize = 200;

pub(super) fn caller_name(caller: &Visitor) -> String {
    caller.name_of("mcp-caller1", "")
}

pub(super) fn run_key(caller: &Visitor, key: &str) -> String {
    caller.name_of("mcp1", key)
}

/// `session` comes from the caller's arguments, so it is confined to the caller as the key is.
pub(super) fn submission(caller: &Visitor, key: &str, session: Option<&str>) -> Submission {
    let submission = (caller.submission())
        .label(KEY_LABEL, key)
        .label(CALLER_LABEL, caller_name(caller));
    match session {
        Some(id) => submission.session(caller.name_of("mcp-session1", id)),
        None => submission,
    }
}

pub(super) fn runs_of(caller: &Visitor, agent: &str) -> Filter {
    let of_agent = Filter::new().agent(agent);
    of_agent.label(CALLER_LABEL, caller_name(caller))
}
