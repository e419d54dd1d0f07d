//! A tool call that waits for a person.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::content::Content;
use super::name_table::name_table;
use super::text::Name;

/// Since the Unix epoch, by the store's clock.
pub type Millis = u64;

/// It saturates.
pub fn millis(time: Duration) -> Millis {
    time.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// A time before the epoch is 0.
pub(crate) fn millis_at(time: SystemTime) -> Millis {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.map_or(0, millis)
}

pub(crate) fn system_time(at: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at)
}

/// One reason to ask a person.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ask {
    pub(crate) reason: String,
    pub(crate) within: Option<Duration>,
    /// No hook asks this, but an earlier call of the tool may have had its effect.
    pub(crate) is_doubt: bool,
}

impl Ask {
    pub(crate) fn because(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            within: None,
            is_doubt: false,
        }
    }
}

/// A question to a person about one tool call, with its final arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub(crate) id: Name,
    pub(crate) agent: Name,
    pub(crate) key: Name,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) labels: BTreeMap<Name, Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) asked_by: Vec<Name>,
    /// The call's place in its run's log.
    pub(crate) call: String,
    pub(crate) attempt: u32,
    pub(crate) tool: Name,
    #[serde(with = "deep")]
    pub(crate) arguments: Arc<Value>,
    pub(crate) reasons: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_repeat_effect: bool,
    pub(crate) asked_at: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires_after: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answer: Option<Answer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub(crate) verdict: Verdict,
    /// `None` if nobody answered.
    pub(crate) by: Option<Name>,
    pub(crate) at: Millis,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    ApprovedWith(#[serde(with = "deep")] Arc<Value>),
    Denied(String),
    Answered(Content),
    /// The run has ended, or no longer asks this.
    Withdrawn,
}

name_table! {
    /// The ways in which an [`Approval`] is closed.
    AnswerKind, "a kind of answer" {
        /// A person let the call run.
        Approved = "approved",
        /// A person let it run with other arguments.
        ApprovedWith = "approved_with",
        /// A person refused it.
        Denied = "denied",
        /// A person gave its result.
        Answered = "answered",
        /// Nobody answered in time, which is a denial.
        Expired = "expired",
        /// The run has ended, or no longer asks this.
        Withdrawn = "withdrawn",
    }
}

impl Answer {
    pub(crate) fn kind(&self) -> AnswerKind {
        match self.verdict {
            Verdict::Approved => AnswerKind::Approved,
            Verdict::ApprovedWith(_) => AnswerKind::ApprovedWith,
            Verdict::Denied(_) if self.by.is_none() => AnswerKind::Expired,
            Verdict::Denied(_) => AnswerKind::Denied,
            Verdict::Answered(_) => AnswerKind::Answered,
            Verdict::Withdrawn => AnswerKind::Withdrawn,
        }
    }
}

impl Approval {
    /// The id to answer it with.
    pub fn id(&self) -> &str {
        &self.id
    }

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

    /// The agents from the outermost down to the one whose call it is.
    pub fn asked_by(&self) -> &[Name] {
        &self.asked_by
    }

    /// The tool that would run.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Exactly what the tool would get.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Why each hook asks.
    pub fn reasons(&self) -> &[String] {
        &self.reasons
    }

    /// Whether one of the reasons is that an earlier call of the tool in this session may have had its
    /// effect. Only somebody who can look that call up should answer then.
    pub fn may_repeat_effect(&self) -> bool {
        self.may_repeat_effect
    }

    /// When it was asked.
    pub fn asked_at(&self) -> SystemTime {
        system_time(self.asked_at)
    }

    /// When it becomes a denial, if it is open and was asked with a time limit.
    pub fn expires_at(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.deadline()?))
    }

    /// How it was closed, unless it is open.
    pub fn answer(&self) -> Option<AnswerKind> {
        self.answer.as_ref().map(Answer::kind)
    }

    /// Who answered it and when, if somebody has.
    pub fn answered_by(&self) -> Option<(&str, SystemTime)> {
        let answer = self.answer.as_ref()?;
        Some((answer.by.as_deref()?, system_time(answer.at)))
    }

    /// The arguments that a person has let the call run with. They are its own, unless the person
    /// gave others.
    pub fn approved_arguments(&self) -> Option<&Value> {
        match self.verdict()? {
            Verdict::Approved => Some(&self.arguments),
            Verdict::ApprovedWith(others) => Some(others),
            _ => None,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.answer.is_none()
    }

    pub(crate) fn verdict(&self) -> Option<&Verdict> {
        Some(&self.answer.as_ref()?.verdict)
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        Some(
            self.asked_at
                .saturating_add(self.expires_after.filter(|_| self.is_open())?),
        )
    }
}

/// Most JSON readers stop at 128 levels, and an approval is stored and printed inside several. So
/// arguments that are nested very deeply are written as a string of their JSON.
pub(crate) mod deep {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Arc, Value};
    use crate::vocabulary::json::{depth, stored};

    const MAX_DEPTH: usize = 64;

    pub(crate) fn serialize<S: Serializer>(arguments: &Value, to: S) -> Result<S::Ok, S::Error> {
        match arguments.to_string() {
            json if depth(&json) > MAX_DEPTH => json.serialize(to),
            _ => arguments.serialize(to),
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<Value>, D::Error> {
        match Value::deserialize(from)? {
            Value::String(json) => stored::read(&json).map_err(Error::custom),
            arguments => Ok(Arc::new(arguments)),
        }
    }
}
