//! The ids of workflows and the names of queues. Each begins with the store's task queue.

use agent_core::__private::store::RunKey;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ring::digest::{SHA256, digest};

pub(crate) const RUN_WORKFLOW: &str = "agent_run";
pub(crate) const PAGE_WORKFLOW: &str = "agent_page";
pub(crate) const SUCCESSOR_WORKFLOW: &str = "agent_successor";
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

/// A server on Postgres or MySQL takes ids of 255 bytes, and so does PagerDuty. An approval's id is
/// its run's path and some 30 bytes more.
const MAX_ID_BYTES: usize = 200;

/// No server takes a longer id.
const MAX_SERVER_ID_BYTES: usize = 1_000;

/// No escaped name has this.
const DIGEST_MARK: char = '~';

/// What follows the store in an id: `path`, or its digest if the id would be too long.
fn bounded(store: &str, path: String) -> String {
    if store.len() + path.len() < MAX_ID_BYTES {
        return path;
    }
    let digest = URL_SAFE_NO_PAD.encode(digest(&SHA256, path.as_bytes()));
    format!("{DIGEST_MARK}{digest}")
}

fn path_of(run: &RunKey) -> String {
    format!("{}/{}", escaped(&run.agent), escaped(&run.key))
}

pub(crate) fn run_workflow(store: &str, run: &RunKey) -> String {
    format!("{store}/{}", bounded(store, path_of(run)))
}

/// The id that format 1 gave the run, if that was another.
pub(crate) fn unbounded_run_workflow(store: &str, run: &RunKey) -> Option<String> {
    let id = format!("{store}/{}", path_of(run));
    (MAX_ID_BYTES + 1..=MAX_SERVER_ID_BYTES)
        .contains(&id.len())
        .then_some(id)
}

/// Begins the ids of the run's approvals.
pub(crate) fn address(store: &str, run: &RunKey) -> String {
    // A shell would take a `~` at the start for a home folder.
    let path = bounded(store, path_of(run));
    match path.starts_with(DIGEST_MARK) {
        true => format!("/{path}/"),
        false => format!("{path}/"),
    }
}

/// What the id of an approval says of its run.
pub(crate) enum Addressed {
    Run(RunKey),
    Workflow(String),
}

pub(crate) fn run_at(store: &str, address: &str) -> Option<Addressed> {
    let mut parts = address.split('/');
    let (agent, key) = (parts.next()?, parts.next()?);
    if key.starts_with(DIGEST_MARK) {
        return Some(Addressed::Workflow(format!("{store}/{key}")));
    }
    let unescaped = |name| Some((*percent_decode_str(name).decode_utf8().ok()?).into());
    Some(Addressed::Run(RunKey {
        agent: unescaped(agent)?,
        key: unescaped(key)?,
    }))
}

pub(crate) fn page_workflow(store: &str, outbox: &str, id: &str) -> String {
    let path = format!("pages/{}/{}", escaped(outbox), escaped(id));
    format!("{store}/{}", bounded(store, path))
}

/// The workflow that names the one successor of a run's execution.
pub(crate) fn successor_workflow(store: &str, execution: &str) -> String {
    format!("{store}/executions/{execution}/successor")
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
