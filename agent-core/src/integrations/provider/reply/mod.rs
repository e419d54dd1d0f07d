//! What every provider needs to read a reply.

mod arguments;
mod counts;
mod draft;
mod in_flight;
mod lists;
mod stop;

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub(crate) use self::arguments::arguments_text;
pub(crate) use self::counts::{Count, latest, with_total};
pub(crate) use self::draft::Draft;
pub(crate) use self::in_flight::charged_if_dropped;
pub(crate) use self::lists::{Allowance, check_count, for_each};
pub(crate) use self::stop::Stop;
use super::classify::{classify, quote};
use crate::integrations::secrets::Secrets;
use crate::{ModelError, ModelErrorKind};

pub(crate) enum Unreadable {
    Malformed(String),
    /// It has more calls or parts than we hold.
    Flood(String),
    /// The text is an error, though the status was 200.
    Error,
}

impl Unreadable {
    pub(crate) fn into_error(self, text: &str, secrets: &Secrets) -> ModelError {
        let message = match self {
            Self::Error => return classify(200, text, secrets),
            Self::Flood(why) => format!("the reply {why}"),
            Self::Malformed(why) => {
                let (why, text) = (quote(&why, secrets), quote(text, secrets));
                format!("this is no model's reply ({why}), so check the base URL: {text}")
            }
        };
        ModelError::new(ModelErrorKind::MalformedReply, message)
    }
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Whether the text is an object with an `error`, or a list of one, as Gemini sends.
pub(crate) fn is_error(text: &str) -> bool {
    #[derive(Deserialize)]
    struct Body {
        error: Option<IgnoredAny>,
    }
    let object = text.trim_start().trim_start_matches('[');
    let mut bodies = serde_json::Deserializer::from_str(object).into_iter::<Body>();
    matches!(bodies.next(), Some(Ok(Body { error: Some(_) })))
}

pub(crate) fn cut_stream() -> ModelError {
    ModelError::new(
        ModelErrorKind::Transport,
        "the stream ended before the reply was whole",
    )
}

pub(crate) async fn within<T>(
    patience: Duration,
    waiting: impl Future<Output = T>,
) -> Result<T, ModelError> {
    tokio::time::timeout(patience, waiting).await.map_err(|_| {
        let message = format!("the server sent nothing for {patience:?}");
        ModelError::new(ModelErrorKind::Timeout, message)
    })
}
