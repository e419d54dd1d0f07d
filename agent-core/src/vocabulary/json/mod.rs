//! The JSON that a model writes: its size, and the mistakes that its schema shows.

mod added;
mod bounds;
pub(crate) mod canonical;
mod check;
mod closer;
mod coerce;
mod shape;
pub(crate) mod stored;
mod stray;
mod weight;

pub(crate) use added::{without_added_strings, without_added_values};
pub(crate) use bounds::{Reader, check_bounds, has_bounds};
pub(crate) use check::ArgumentCheck;
pub(crate) use closer::Closer;
pub(crate) use coerce::{coerce, may_need_coercion};
pub(crate) use shape::describes_object;
pub(crate) use stray::find_stray_key;
#[cfg(feature = "__provider")]
pub(crate) use weight::{MAX_WEIGHT, weight};
pub(crate) use weight::{depth, is_too_heavy, parse};
