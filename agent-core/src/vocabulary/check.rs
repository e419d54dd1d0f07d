//! What a validator decides.

/// A validator's verdict on an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Check(pub(crate) Result<(), String>);

impl Check {
    /// The answer will do.
    pub fn pass() -> Self {
        Self(Ok(()))
    }

    /// The answer will not do. The model is told the reason and tries again, for as long as
    /// [`Budget::repairs`](crate::Budget::repairs) allows.
    pub fn fail(reason: impl Into<String>) -> Self {
        Self(Err(reason.into()))
    }
}
