//! What a failed run returns.

mod agent_error;
mod fault;
mod kind;
mod record;
mod stage;
mod stored;
mod suppressed;

pub use agent_error::AgentError;
pub(crate) use agent_error::Incident;
pub use fault::{BoxError, Cause, Fault};
pub(crate) use fault::{Explained, TimedOut, chain, describe};
pub use kind::ErrorKind;
pub use record::{ErrorRecord, SuppressedRecord};
pub use stage::Stage;
pub use stored::StoredError;
pub use suppressed::Suppressed;
