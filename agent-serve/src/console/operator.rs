//! Who is using the console, and what they may do.

/// **Feature `console`.** Somebody who uses the [`Console`](crate::Console), as your login code has found
/// them. They can only read, until you let them do more.
#[derive(Clone, Debug)]
#[must_use]
pub struct Operator {
    pub(super) name: String,
    rights: Vec<Right>,
    pub(super) labels: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Right {
    Approve,
    Mend,
}

impl Operator {
    /// The name is stored with all that they do. An empty one is refused as a stranger is.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            rights: Vec::new(),
            labels: Vec::new(),
        }
    }

    /// Lets them approve a call, with its own arguments or with others, deny it, or answer in its place.
    pub fn may_approve(mut self) -> Self {
        self.rights.push(Right::Approve);
        self
    }

    /// Lets them settle calls, retry, dismiss and cancel runs, send messages to runs, and dismiss pages.
    pub fn may_mend(mut self) -> Self {
        self.rights.push(Right::Mend);
        self
    }

    /// Hides every run that lacks this label, on every route. If it is given several times, a run must
    /// have all those labels.
    pub fn only_label(mut self, label: impl Into<String>, value: impl std::fmt::Display) -> Self {
        self.labels.push((label.into(), value.to_string()));
        self
    }

    pub(super) fn has(&self, right: Right) -> bool {
        self.rights.contains(&right)
    }
}
