//! What each request does to the tables. A rule refuses before it writes anything.

pub(super) mod edit;
pub(super) mod reading;
pub(super) mod removing;
pub(super) mod runs;
mod sessions;
pub(super) mod settling;
