//! The failures of the user's own code.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::ops::Deref;

use std::sync::Arc;
use std::time::Duration;

use crate::vocabulary::panics::{Contained, catch};
use crate::vocabulary::text::one_line;

/// Any error. `?` converts to it from errors, `String` and `&str`.
pub type BoxError = Box<dyn Error + Send + Sync + 'static>;

/// An error from your own code, shared so that it is cheap to clone. It derefs to `dyn Error`, so
/// `cause.downcast_ref::<MyError>()` works.
#[derive(Clone)]
pub struct Cause(Arc<Contained<Box<HoldsError>>>);

/// `AsRef`, since boxing an `anyhow::Error` as a `dyn Error` would hide the type inside it.
type HoldsError = dyn AsRef<dyn Error + Send + Sync> + Send + Sync;

impl Cause {
    pub(crate) fn new(error: impl Into<BoxError>) -> Self {
        error
            .into()
            .downcast::<BoxedCause>()
            .map_or_else(Self::holding, |boxed| boxed.0)
    }

    pub(crate) fn holding(
        error: impl AsRef<dyn Error + Send + Sync> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Contained::new(Box::new(error))))
    }

    /// A `BoxError` that `new` turns back into this cause.
    pub(crate) fn boxed(self) -> BoxError {
        Box::new(BoxedCause(self))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BoxedCause(Cause);

impl Deref for Cause {
    type Target = dyn Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        let holder: &HoldsError = &***self.0;
        holder.as_ref()
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&**self))
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

/// A user's `Display` is user code too, and may panic.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    catch(|| error.to_string()).unwrap_or_else(|_| "an error whose `Display` panicked".to_owned())
}

/// A bound on the source chain, which a user's error type could make endless.
const MAX_CAUSES: usize = 64;

/// `first` and its sources. The chain ends at a `source` that panics.
pub(crate) fn chain<'a>(
    first: Option<&'a (dyn Error + 'static)>,
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    let source = |error: &&'a (dyn Error + 'static)| {
        catch(|| (*error).source()).unwrap_or_else(|fault| {
            tracing::warn!("the `source` of an error {fault}");
            None
        })
    };
    std::iter::successors(first, source).take(MAX_CAUSES)
}

/// What a hook that keeps its own time returns, to fail with [`Fault::Timeout`].
#[derive(Debug, thiserror::Error)]
#[error("timed out after {0:?}")]
pub(crate) struct TimedOut(pub(crate) Duration);

/// What a hook of the library's returns, to have a part of its failure printed.
#[derive(Debug, thiserror::Error)]
#[error("{whole}")]
pub(crate) struct Explained {
    /// These words quote nothing that the hook was given.
    pub(crate) printable: String,
    pub(crate) whole: Cause,
}

impl Explained {
    pub(crate) fn boxed(printable: impl Into<String>, whole: impl Into<BoxError>) -> BoxError {
        Box::new(Self {
            printable: printable.into(),
            whole: Cause::new(whole),
        })
    }
}

/// How a tool, skill, hook, handler or listener failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// It returned this error.
    Error(Cause),
    /// It panicked with this message.
    Panic(String),
    /// It did not finish in this time.
    Timeout(Duration),
}

impl Fault {
    pub(crate) fn error(error: impl Into<BoxError>) -> Self {
        Self::Error(Cause::new(error))
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let message = payload
            .downcast_ref::<&str>()
            .copied()
            .or(payload.downcast_ref::<String>().map(String::as_str));
        Self::Panic(message.unwrap_or("(no message)").to_owned())
    }

    /// Drops the user's error, unless it is shared. Fails if its destructor panics.
    pub(crate) fn dispose(self) -> Result<(), Self> {
        match self {
            Self::Error(Cause(error)) => Arc::into_inner(error).map_or(Ok(()), Contained::dispose),
            Self::Panic(_) | Self::Timeout(_) => Ok(()),
        }
    }

    /// What happened, with the user's own words passed through `quote`.
    pub(crate) fn text(&self, quote: impl Fn(&str) -> String) -> String {
        match self {
            Self::Error(cause) => format!("failed: {}", quote(&cause.to_string())),
            Self::Panic(message) => format!("panicked: {}", quote(message)),
            Self::Timeout(limit) => format!("timed out after {limit:?}"),
        }
    }

    /// The error that was returned, if one was.
    pub fn cause(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Error(cause) => Some(&**cause),
            _ => None,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(one_line))
    }
}
