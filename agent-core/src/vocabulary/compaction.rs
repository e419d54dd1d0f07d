//! How a history shrinks when it overflows the model's context.

use std::fmt;
use std::sync::Arc;

use super::error::BoxError;
use super::message::Message;
use super::model::{AnyModel, Model};
use super::sync::BoxFuture;

pub(crate) type Shrink =
    dyn Fn(Overflow) -> BoxFuture<'static, Result<Vec<Message>, BoxError>> + Send + Sync;

/// What to do when the model says that the history no longer fits. The history shrinks and the call
/// is made again, until it fits or nothing more can go. It stays as it was unless a call then
/// succeeds.
#[derive(Clone, Default)]
#[must_use]
pub struct Compaction {
    pub(crate) strategy: Strategy,
    pub(crate) above: Option<u64>,
}

#[derive(Clone, Default)]
pub(crate) enum Strategy {
    None,
    #[default]
    Trim,
    /// With the agent's own model, if none is given.
    Summarize(Option<AnyModel>),
    Custom(Arc<Shrink>),
}

impl Compaction {
    fn by(strategy: Strategy) -> Self {
        Self {
            strategy,
            above: None,
        }
    }

    /// The default: cut old tool results, then drop the oldest whole turns. The latest results are
    /// cut last, or sooner if they are most of the history.
    pub fn trim() -> Self {
        Self::by(Strategy::Trim)
    }

    /// Like [`trim`](Self::trim), but the agent's model summarizes the turns that go. If it cannot,
    /// they are dropped and its failure is suppressed.
    pub fn summarize() -> Self {
        Self::by(Strategy::Summarize(None))
    }

    /// Like [`summarize`](Self::summarize), with another model.
    pub fn summarize_with(model: impl Model) -> Self {
        Self::by(Strategy::Summarize(Some(AnyModel::new(model))))
    }

    /// An overflow ends the run.
    pub fn none() -> Self {
        Self::by(Strategy::None)
    }

    /// Your own way. Return a smaller history, or the same one if nothing more can go. It must keep
    /// the run's input and the messages from its inbox, and each call with its result. If it does
    /// not, or fails, that is suppressed beside the overflow.
    pub fn custom<Fut>(shrink: impl Fn(Overflow) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<Vec<Message>, BoxError>> + Send + 'static,
    {
        Self::by(Strategy::Custom(Arc::new(move |overflow| {
            Box::pin(shrink(overflow))
        })))
    }

    /// Also compacts before a request that would pass this many tokens, for a server that cuts a
    /// long request without a word. Leave room for the reply.
    ///
    /// The size is the last reply's count, plus a token for each 4 bytes since. If nothing more can
    /// go, the request is sent as it is. With [`none`](Self::none) the run ends instead.
    pub fn above(self, tokens: u64) -> Self {
        Self {
            above: Some(tokens),
            ..self
        }
    }
}

impl fmt::Debug for Compaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compaction")
            .field("above", &self.above)
            .finish_non_exhaustive()
    }
}

/// A history that does not fit, as [`Compaction::custom`] gets it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overflow {
    /// The messages, oldest first. The system prompt is not among them.
    pub messages: Vec<Message>,
    /// Where this run's input stands.
    pub input_at: usize,
}
