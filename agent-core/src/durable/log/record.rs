//! The records of a durable run's log. They are a stored format, as are the values that steps save.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::starts::Start;
use crate::run::checkpoint::Saved;
use crate::run::step::Key;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::json::stored;
use crate::vocabulary::message::Message;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{CallKey, MadeCall};

const VERSION: u32 = 2;

/// Names one run's part of the log. The root's is empty.
pub(super) type Scope = Name;

/// Tells apart the `within` and `named` wrappers around a run, counted from the outside. It is
/// `None` for the agent itself. A wrapper shares the scope of what it wraps, so that a deploy may
/// add one.
pub(super) type Layer = Option<usize>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    Opened(Box<Opened>),
    /// The messages that the root starts from, as `Setup::history` gave them.
    History(Arc<Vec<Message>>),
    /// What a step saved. A later record takes its place, and one with no value removes it.
    Step {
        #[serde(default, skip_serializing_if = "str::is_empty")]
        scope: Scope,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        layer: Layer,
        key: Key,
        value: Option<Saved>,
    },
    /// A call of a plain run inside the step at `site`.
    Made {
        scope: Scope,
        site: Key,
        call: MadeCall,
        /// The call's arguments, which only a record of the call's start has.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Arc<Value>>,
    },
    /// The call's body did not run after its last recorded start. `latest` is the start before that
    /// one, and counts as the latest again.
    NotStarted {
        call: CallKey,
        latest: Start,
    },
    /// What the model streamed as its reasoning for the run's next reply. Only followers read it.
    Reasoning {
        scope: Scope,
        text: String,
    },
    /// What the model was told before `turn` of a call that a person has settled.
    Told {
        idempotency_key: String,
        turn: u32,
        content: Content,
    },
    /// A message from the inbox, as it joined the history before `turn`. It has no content if a
    /// hook blocked it.
    Message {
        number: u64,
        turn: u32,
        content: Option<Content>,
    },
    /// The run with this scope made no call, and is to start afresh if it is started again.
    Discarded(Scope),
    /// The listeners have heard of the approval with this id.
    Announced(Name),
    /// The failures have been reopened for this many retries of the run.
    Retried(u32),
    /// The run was ended from outside its loop, after this many retries.
    GivenUp {
        retries: u32,
        error: Box<StoredError>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Opened {
    pub(super) scope: Scope,
    pub(super) run_id: Name,
    /// The run and the step whose code started it. It is `None` for the root.
    pub(super) site: Option<(Scope, Key)>,
    pub(super) is_pipeline: Option<bool>,
    pub(super) identity: Identity,
}

/// What a nested run is known by.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) agent: Name,
    /// A digest of the agent's name, and of the run's key or else its input.
    pub(super) label: Name,
    /// A digest of the input, if the library can read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) input: Option<Name>,
    /// A digest of each of the input's fields, to tell a person which has changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) fields: BTreeMap<String, Name>,
    /// The run comes from a log of version 1, which kept only a label and computed it differently.
    #[serde(skip)]
    pub(super) is_v1: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Commit<Records> {
    version: u32,
    #[serde(default)]
    pub(super) at: Millis,
    pub(super) records: Records,
}

pub(super) fn write_commit(at: Millis, records: &[Record]) -> Result<String, String> {
    stored::write(&Commit {
        version: VERSION,
        at,
        records,
    })
}

pub(super) fn read_commit(json: &str) -> Result<Commit<Vec<Record>>, String> {
    let why = match stored::read::<Commit<Vec<Record>>>(json) {
        Ok(commit) if commit.version == VERSION => return Ok(commit),
        Ok(_) => "it has no known version".to_owned(),
        Err(why) => why,
    };
    Err(match stored::read::<Commit<serde::de::IgnoredAny>>(json) {
        Ok(Commit { version, .. }) if version > VERSION => format!(
            "its log has format version {version}, and this release reads up to {VERSION}; \
             upgrade agent-core"
        ),
        _ => format!("a record is damaged: {why}"),
    })
}
