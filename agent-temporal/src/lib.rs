#![doc = include_str!("../README.md")]

mod format;
mod options;
mod server;
mod store;
mod workflows;

use agent_core::{Store, StoreError};
pub use options::Options;

/// A store on the Temporal server that `options` names.
///
/// # Errors
///
/// If the server does not answer within 10 s, refuses the credentials, or has no such namespace.
pub async fn connect(options: Options) -> Result<Store, StoreError> {
    Ok(Store::on(store::Temporal::connect(options).await?))
}

/// For this crate's binary and tests only. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::workflows::replay;

    /// Its store runs no workflow code, which may be older than that of the workers.
    pub fn as_operator(options: crate::Options) -> crate::Options {
        crate::Options {
            runs_workflows: false,
            ..options
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/temporal.md")]
mod manual {}
