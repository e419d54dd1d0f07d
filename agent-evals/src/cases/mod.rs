//! Cases, and the places that they come from.

mod cell;
mod file;
mod json;
mod keys;
mod row;
mod table;

use std::path::Path;

use agent_core::{Agent, Message, Replay, ScriptedModel, agent};
pub use file::FileError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// An input for an agent, with what its scorers should expect. Use `()` to expect nothing.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Case<In, Expected> {
    /// No other case of the eval may have it. A comparison pairs cases by it.
    pub name: String,
    /// What the agent is run on.
    pub input: In,
    /// What the scorers are given beside the answer. The agent never sees it.
    pub expected: Expected,
    /// The conversation before the input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
}

impl<In, Expected> Case<In, Expected> {
    /// A case with no history.
    pub fn new(name: impl Into<String>, input: In, expected: Expected) -> Self {
        Self {
            name: name.into(),
            input,
            expected,
            history: Vec::new(),
        }
    }

    /// Starts each of its runs from these messages.
    #[must_use]
    pub fn history(self, messages: impl Into<Vec<Message>>) -> Self {
        Self {
            history: messages.into(),
            ..self
        }
    }

    /// The case as one line of a file that [`load`](Self::load) reads.
    pub fn to_json(&self) -> Result<String, serde_json::Error>
    where
        Self: Serialize,
    {
        serde_json::to_string(self)
    }

    /// Reads a file of JSON lines or a table, such as CSV, with `name`, `input` and `expected`.
    /// In a table, a struct may have a column for each field, as in `input.subject`.
    ///
    /// # Errors
    ///
    /// The error has the line and the cause. A file with no case is an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Self>, FileError>
    where
        In: DeserializeOwned,
        Expected: DeserializeOwned,
    {
        file::load(path.as_ref())
    }

    /// Takes the input and the history of a run in a journal with content. `id` is that of an
    /// error, a run or a session, as for [`Replay::load`].
    ///
    /// The input is the first text that a model got, as the `input` hooks left it.
    ///
    /// # Errors
    ///
    /// If the run cannot be replayed, or its input is not an `In` or has media.
    pub fn from_journal(
        name: impl Into<String>,
        journal: impl AsRef<Path>,
        id: &str,
        expected: Expected,
    ) -> Result<Self, FileError>
    where
        In: DeserializeOwned,
    {
        let refuse = |cause: String| FileError::new(journal.as_ref(), cause);
        let replay = Replay::load(&journal, id).map_err(FileError::of_replay)?;
        if !replay.input_media().is_empty() {
            let advice = "make this case in code, from `Replay::input_media`";
            return Err(refuse(format!("the run's input has media; {advice}")));
        }
        // The journal has an input that is text as it is, and any other as JSON.
        let input = serde_json::from_value(Value::from(replay.input()))
            .or_else(|_| serde_json::from_str(replay.input()))
            .map_err(|error| refuse(format!("the run's input is not of this type: {error}")))?;
        // A replay gives its history only as the session of some agent.
        let reader: Agent<String, String> = agent! { model ScriptedModel::new() };
        let session = replay.session(&reader);
        let session = session.map_err(|error| refuse(error.to_string()))?;
        Ok(Self::new(name, input, expected).history(session.messages()))
    }
}
