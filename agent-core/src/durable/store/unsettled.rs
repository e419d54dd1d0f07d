//! The calls whose outcome a run has left unknown, and their settlements. These are a stored
//! format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::backend::RunKey;
use super::head::Head;
use crate::vocabulary::approval::{Millis, deep, system_time};
use crate::vocabulary::content::Content;
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::text::Name;

/// A call of an ended run that may or may not have had its effect. Look its
/// idempotency key up at whatever the tool changes, and [`settle`](crate::Store::settle) it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnsettledCall {
    pub(crate) agent: Name,
    pub(crate) key: Name,
    pub(crate) labels: BTreeMap<Name, Name>,
    pub(crate) tool: Name,
    #[serde(with = "deep")]
    pub(crate) arguments: Arc<Value>,
    pub(crate) idempotency_key: String,
    pub(crate) attempt: u32,
    pub(crate) began_at: Millis,
    pub(crate) standing: Standing,
    /// The start of the arguments as the session's own model wrote them. The notice of a settlement
    /// quotes it, so that the model knows which call is meant.
    pub(crate) reminder: Option<String>,
}

/// What would become of a call if its run went on.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    /// The run would not reach the call again, or would only replay how it went on without the
    /// call's result.
    Passed,
    /// The run would wait for the call's result, but starting the call again would repeat calls
    /// that were made inside it.
    Barred,
    Open,
}

impl UnsettledCall {
    /// The name that the agent was made durable under.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// The key of its run.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// A label that its run was submitted with.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(|value| &**value)
    }

    /// The tool that was called.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments that the tool got.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) gave the tool.
    pub fn idempotency_key(&self) -> &str {
        &self.idempotency_key
    }

    /// How many times the tool has been started for this call.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// When its latest attempt began.
    pub fn began_at(&self) -> SystemTime {
        system_time(self.began_at)
    }

    pub(crate) fn run(&self) -> RunKey {
        RunKey::new(&self.agent, &self.key)
    }
}

/// What a person has found out about an [`UnsettledCall`].
#[derive(Clone, Debug)]
pub struct Settlement {
    pub(crate) stored: StoredSettlement,
    pub(crate) attempt: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredSettlement {
    found: Found,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Found {
    Done(Content),
    NotDone(String),
    Repeat,
}

name_table! {
    /// The kinds of [`Settlement`].
    SettlementKind, "a kind of settlement" {
        /// The call had its effect.
        Done = "done",
        /// The call had no effect.
        NotDone = "not_done",
        /// The call had no effect, and is to run again.
        Repeat = "repeat",
    }
}

impl Settlement {
    /// The call had its effect, and `result` stands for what the tool would have returned. It passes
    /// the `tool_result` hooks.
    pub fn done(result: impl Into<Content>) -> Self {
        Self::of(Found::Done(result.into()))
    }

    /// The call had no effect. The model is told so, with the reason, and may make a new call.
    pub fn not_done(reason: impl Into<String>) -> Self {
        Self::of(Found::NotDone(reason.into()))
    }

    /// The call had no effect, and is to run again under the same idempotency key. It passes the
    /// `tool_call` hooks first.
    pub fn repeat() -> Self {
        Self::of(Found::Repeat)
    }

    /// Makes this a [`Conflict`](crate::StoreErrorKind::Conflict) unless the call is still at this
    /// [attempt](UnsettledCall::attempt). Give it whenever somebody else may have repeated the call
    /// since it was looked up.
    #[must_use]
    pub fn for_attempt(mut self, attempt: u32) -> Self {
        self.attempt = Some(attempt);
        self
    }

    fn of(found: Found) -> Self {
        let (stored, attempt) = (StoredSettlement { found }, None);
        Self { stored, attempt }
    }
}

impl StoredSettlement {
    pub(crate) fn kind(&self) -> SettlementKind {
        match self.found {
            Found::Done(_) => SettlementKind::Done,
            Found::NotDone(_) => SettlementKind::NotDone,
            Found::Repeat => SettlementKind::Repeat,
        }
    }
}

/// A request to settle a call.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settling {
    pub idempotency_key: String,
    pub(crate) by: Name,
    pub(crate) settlement: StoredSettlement,
    pub(crate) attempt: Option<u32>,
}

/// A call that a run has left unknown. It is kept until its run is removed.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallRow {
    pub call: UnsettledCall,
    /// How often the run had been retried when it left the call unknown.
    pub(crate) retries: u32,
    pub(crate) settled: Option<Settled>,
    /// The session whose later runs must know of the call. It is cleared once the session's model
    /// has been told the outcome.
    pub(crate) session: Option<Name>,
    /// Whether another run's log and history quote the call in a notice of its settlement. The
    /// call's run can then be erased only with its session.
    pub(crate) is_quoted: bool,
}

impl CallRow {
    pub(crate) fn left_by(head: &Head, call: UnsettledCall) -> Self {
        Self {
            call,
            retries: head.retries,
            settled: None,
            session: head.session.clone(),
            is_quoted: false,
        }
    }

    pub fn is_settled(&self) -> bool {
        self.settled.is_some()
    }

    pub(crate) fn found(&self) -> Option<&Found> {
        Some(&self.settled.as_ref()?.settlement.found)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Settled {
    pub(crate) settlement: StoredSettlement,
    pub(crate) by: Name,
    pub(crate) at: Millis,
}
