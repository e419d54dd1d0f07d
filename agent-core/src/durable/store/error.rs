use crate::vocabulary::name_table::name_table;

name_table! {
    /// The ways in which a call to a store fails.
    StoreErrorKind, "a kind of store error" {
        /// It cannot be read or written just now, as with a full disk or a locked file.
        Unavailable = "unavailable",
        /// The file is not a store, or a later release made it.
        Unusable = "unusable",
        /// A value cannot be stored, or what was stored cannot be read.
        Damaged = "damaged",
        /// It has no such run, approval or call.
        NotFound = "not_found",
        /// The run or approval is not in a state for this, as when it has been answered already.
        Conflict = "conflict",
        /// A value passes a limit of the store, which the message names.
        TooLarge = "too_large",
        /// This kind of store does not do that.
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
}

impl StoreError {
    /// How it failed.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}

impl StoreErrorKind {
    #[doc(hidden)]
    pub fn because(self, message: impl ToString) -> StoreError {
        StoreError {
            kind: self,
            message: message.to_string(),
        }
    }
}

// A `main` that returns the error prints this.
impl std::fmt::Debug for StoreError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {self}", self.kind)
    }
}
