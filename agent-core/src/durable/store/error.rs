use crate::vocabulary::name_table::name_table;
use crate::vocabulary::text::Name;

name_table! {
    /// The ways in which a call to a store fails.
    StoreErrorKind, "a kind of store error" {
        /// The store cannot be read or written just now, as with a full disk or a locked file.
        Unavailable = "unavailable",
        /// The file is not a store, a later release made it, or Postgres refuses the password or the role.
        Unusable = "unusable",
        /// What was stored cannot be read.
        Damaged = "damaged",
        /// The store has no such run, approval or call.
        NotFound = "not_found",
        /// The state of the run, approval or call does not allow the request, as when an approval
        /// has been answered already.
        Conflict = "conflict",
        /// A value passes a limit of the store, which the message names.
        TooLarge = "too_large",
        /// This kind of store does not support the request.
        Unsupported = "unsupported",
        /// An argument cannot be used, such as an empty name for who answers.
        Invalid = "invalid",
    }
}

/// Why a call to a [`Store`](crate::Store) failed.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
    sqlstate: Option<Name>,
}

impl StoreError {
    /// Which kind of failure this is.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    /// The code of the error that Postgres gave, if it gave one. After `40001` or `40P01` from
    /// `submit_in`, start your transaction again.
    pub fn sqlstate(&self) -> Option<&str> {
        self.sqlstate.as_deref()
    }

    /// Whether Postgres could not get a lock in time or had no free connection. Nothing has been
    /// written then, so the request can be tried again.
    pub(super) fn is_busy(&self) -> bool {
        // Now and then Postgres reports a lock's time-out as a cancelled statement, which is 57014.
        matches!(self.sqlstate(), Some("55P03" | "57014" | "53300"))
    }

    #[cfg(feature = "postgres")]
    pub(super) fn with_sqlstate(self, sqlstate: Option<&str>) -> Self {
        let sqlstate = sqlstate.map(Name::from);
        Self { sqlstate, ..self }
    }
}

impl StoreErrorKind {
    #[doc(hidden)]
    pub fn because(self, message: impl ToString) -> StoreError {
        StoreError {
            kind: self,
            message: message.to_string(),
            sqlstate: None,
        }
    }
}

// A `main` that returns the error prints its `Debug` form, so that form is kept readable.
impl std::fmt::Debug for StoreError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {self}", self.kind)
    }
}
