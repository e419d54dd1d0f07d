//! Models that need no network.

pub(crate) mod scripted;
