//! The ids of workflows and the names of queues. Each begins with the store's task queue.

use agent_core::__private::store::RunKey;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub(crate) const RUN_WORKFLOW: &str = "agent_run";
pub(crate) const PAGE_WORKFLOW: &str = "agent_page";
pub(crate) const UPDATE: &str = "request";
pub(crate) const SIGNAL: &str = "tried";
pub(crate) const MEMO: &str = "agent_core";

/// So `/` parts them, and an approval's id needs no quotes in a shell.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'@');

fn escaped(name: &str) -> impl std::fmt::Display {
    utf8_percent_encode(name, ESCAPED)
}

pub(crate) fn run_workflow(store: &str, run: &RunKey) -> String {
    format!("{store}/{}/{}", escaped(&run.agent), escaped(&run.key))
}

/// Begins the ids of the run's approvals.
pub(crate) fn address(run: &RunKey) -> String {
    format!("{}/{}/", escaped(&run.agent), escaped(&run.key))
}

pub(crate) fn run_at(address: &str) -> Option<RunKey> {
    let mut parts = address.split('/');
    let mut next = || Some((*percent_decode_str(parts.next()?).decode_utf8().ok()?).into());
    Some(RunKey {
        agent: next()?,
        key: next()?,
    })
}

pub(crate) fn page_workflow(store: &str, outbox: &str, id: &str) -> String {
    format!("{}/{}", page_queue(store, outbox), escaped(id))
}

pub(crate) fn agent_queue(store: &str, agent: &str) -> String {
    format!("{store}/runs/{}", escaped(agent))
}

pub(crate) fn page_queue(store: &str, outbox: &str) -> String {
    format!("{store}/pages/{}", escaped(outbox))
}

pub(crate) fn lease_queue(store: &str, process: &str) -> String {
    format!("{store}/leases/{process}")
}

pub(crate) fn lease_activity(claim: u64) -> String {
    format!("lease-{claim}")
}
