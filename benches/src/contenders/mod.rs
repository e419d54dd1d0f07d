//! The same agent, written with each library and by hand.

pub mod autoagents;
pub mod by_hand;
pub mod ours;
pub mod rig;
