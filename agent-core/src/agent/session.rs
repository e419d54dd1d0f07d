//! History across runs, and its saved form.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::Agent;
use crate::run::future::Run;
use crate::run::history::{Counted, History, Origin, SessionHistory};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::media::MediaTable;
use crate::vocabulary::message::{HistoryError, Message, check_pairing, media_in};
use crate::vocabulary::text::{Name, one_line};

const FORMAT: &str = "agent-core session";
const VERSION: u64 = 2;
/// A session with no media is still saved in this one, which earlier releases read.
const TEXT_ONLY_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stamp {
    format: Name,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    format: Name,
    version: u64,
    id: Name,
    turns: u32,
    messages: Arc<Vec<Message>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    counted: Option<Counted>,
    /// The base64 of the media that the messages refer to, by its id, so that each is here once.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    media: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
}

/// Why a saved session cannot be resumed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ResumeError {
    /// A later release saved it, in this version of the format.
    #[error(
        "the session is in format version {0}, and this release reads up to {VERSION}; upgrade \
         agent-core"
    )]
    NewerVersion(u64),
    /// It is cut short, edited wrongly or no session at all.
    #[error("the saved session is damaged: {0}")]
    Damaged(String),
}

/// A conversation with an agent: each run sees the history of those before it.
///
/// However a run ends, every tool call in the history has a result. A run that fails before the
/// model's first reply leaves the history as it was.
///
/// ```
/// # use agent_core::prelude::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let model = ScriptedModel::new().say("Hello, Ada.").say("Ada.");
/// # let agent = agent! { "chat": &str -> String; model model };
/// let mut chat = agent.session();
/// chat.run("I am Ada.").await?;
/// let saved: String = chat.save();
///
/// let mut chat = agent.resume(saved)?;
/// chat.run("Who am I?").await?;
/// assert_eq!(chat.messages().len(), 4);
/// # Ok(()) }
/// ```
pub struct Session<In, Out> {
    agent: Agent<In, Out>,
    id: Name,
    history: Arc<SessionHistory>,
}

impl<In: Send + 'static, Out: Send + 'static> Agent<In, Out> {
    /// Starts a conversation that keeps its history across runs.
    pub fn session(&self) -> Session<In, Out> {
        Session {
            agent: self.clone(),
            id: new_id(),
            history: Arc::default(),
        }
    }

    /// Carries on from what [`Session::save`] gave, in this process or another.
    pub fn resume(&self, saved: impl AsRef<[u8]>) -> Result<Session<In, Out>, ResumeError> {
        let damaged = |why: &dyn fmt::Display| ResumeError::Damaged(one_line(&why.to_string()));
        let text = str::from_utf8(saved.as_ref()).map_err(|_| damaged(&"it is not UTF-8 text"))?;
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str(text).map_err(|why| damaged(&why))? {
            Stamp { format, .. } if format != FORMAT => {
                return Err(damaged(&format!("its format is `{format}`")));
            }
            Stamp { version, .. } if version > VERSION => {
                return Err(ResumeError::NewerVersion(version));
            }
            _ => {}
        }
        let mut table = MediaTable::default();
        let Saved {
            id,
            turns,
            messages,
            counted,
            media,
            ..
        } = table
            .with(|| serde_json::from_str(text))
            .map_err(|why| damaged(&why))?;
        for (id, base64) in media {
            if let Some(media) = table.0.get(&*id) {
                media.fill(
                    BASE64_STANDARD
                        .decode(&*base64)
                        .map_err(|why| damaged(&why))?,
                );
            }
        }
        if let Some(media) = table.0.values().find(|media| !media.is_whole()) {
            return Err(damaged(&format!(
                "the bytes of an attachment are missing ({media})"
            )));
        }
        check_pairing(&messages).map_err(|why| damaged(&why))?;
        Ok(Session {
            agent: self.clone(),
            id,
            history: Arc::new(SessionHistory::new(History {
                messages,
                turns,
                counted,
                is_edited: false,
            })),
        })
    }
}

impl<In: Send + 'static, Out: Send + 'static> Session<In, Out> {
    /// Prepares the next run. If an earlier one is still going, this one waits for it.
    pub fn run(&mut self, input: In) -> Run<Out> {
        let run = self.agent.run_in(Origin::of(self.history.clone()), input);
        run.session_id(&self.id)
    }
}

impl<In, Out> Session<In, Out> {
    /// The id in this session's errors and events. It is random unless you set it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Sets the id.
    #[must_use]
    pub fn with_id(self, id: impl Into<Name>) -> Self {
        Self {
            id: id.into(),
            ..self
        }
    }

    /// The history as the last finished run left it.
    pub fn messages(&self) -> Vec<Message> {
        self.history.saved().messages.to_vec()
    }

    /// Replaces the history, to edit a message or to drop the last answer and ask again. A run that
    /// was prepared before this goes on from the old history, and adds nothing to the new one.
    ///
    /// # Errors
    ///
    /// If the messages part a tool call from its result. The history then stays as it was.
    pub fn set_messages(&mut self, messages: impl Into<Vec<Message>>) -> Result<(), HistoryError> {
        let messages = Arc::new(messages.into());
        check_pairing(&messages)?;
        self.history = edited(History {
            messages,
            counted: None,
            ..self.history.saved()
        });
        Ok(())
    }

    /// A session with a new id that goes its own way from the history as it stands.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            id: new_id(),
            history: edited(self.history.saved()),
        }
    }

    /// The id and the history as versioned JSON, for [`Agent::resume`]. It holds neither the prompt
    /// nor any key.
    pub fn save(&self) -> String {
        let History {
            messages,
            turns,
            counted,
            ..
        } = self.history.saved();
        let media = media_in(&messages);
        let saved = Saved {
            format: FORMAT.into(),
            version: if media.clone().next().is_some() {
                VERSION
            } else {
                TEXT_ONLY_VERSION
            },
            media: media
                .filter_map(|media| Some(((&**media.id()).into(), media.base64()?.into())))
                .collect(),
            id: self.id.clone(),
            turns,
            messages: messages.clone(),
            counted,
        };
        MediaTable::default()
            .with(|| serde_json::to_string(&saved))
            .expect("a history holds only strings and JSON")
    }
}

fn edited(history: History) -> Arc<SessionHistory> {
    Arc::new(SessionHistory::new(History {
        is_edited: true,
        ..history
    }))
}

impl<In, Out> fmt::Debug for Session<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("agent", &self.agent.name())
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
