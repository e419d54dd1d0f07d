//! Choosing what to list, and going through a long list a part at a time.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::backend::Stored;
use super::error::StoreError;
use super::error::StoreErrorKind::Invalid;
use super::head::Head;
use super::unsettled::UnsettledCall;
use crate::durable::status::RunState;
use crate::vocabulary::approval::{Approval, Millis, millis_at};
use crate::vocabulary::error::Stage;
use crate::vocabulary::text::{Name, shortened};

/// Chooses which runs to list, or whose approvals, unsettled calls or unsent pages. An item must
/// meet every condition that is set.
///
/// A list of runs is read from an index if at most one of `state`, `label`, `session`, `stage` and
/// `group` is set. With more, the store looks through the runs that have one of them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Filter {
    pub(crate) agent: Option<Name>,
    pub(crate) state: Option<RunState>,
    pub(crate) is_unfinished: bool,
    pub(crate) labels: Vec<(Name, Name)>,
    pub(crate) key: Option<Name>,
    pub(crate) cause: Option<Name>,
    pub(crate) session: Option<Name>,
    pub(crate) stage: Option<Stage>,
    pub(crate) since: Millis,
    pub(crate) before: Millis,
    pub(crate) limit: usize,
    after: Option<Cursor>,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            agent: None,
            state: None,
            is_unfinished: false,
            labels: Vec::new(),
            key: None,
            cause: None,
            session: None,
            stage: None,
            since: 0,
            before: Millis::MAX,
            limit: 50,
            after: None,
        }
    }
}

impl Filter {
    /// Lets everything through, 50 at a time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the runs of the agent that was made durable under this name.
    pub fn agent(mut self, name: impl Into<Name>) -> Self {
        self.agent = Some(name.into());
        self
    }

    /// Only the runs in this state. A second call replaces the first.
    pub fn state(mut self, state: RunState) -> Self {
        self.state = Some(state);
        self
    }

    /// Only the runs that are neither done nor failed. No index covers this condition, so the store
    /// looks through all the runs that the rest of the filter chooses.
    pub fn unfinished(mut self) -> Self {
        self.is_unfinished = true;
        self
    }

    /// Only the runs that were submitted with this label. If you set several labels, set the rarest
    /// last, since the store uses its index only for the last one.
    pub fn label(mut self, name: impl Into<Name>, value: impl fmt::Display) -> Self {
        self.labels.push((name.into(), value.to_string().into()));
        self
    }

    /// Only the runs with this key, of which each agent has one at most.
    pub fn key(mut self, key: impl fmt::Display) -> Self {
        self.key = Some(key.to_string().into());
        self
    }

    /// Only the runs of the [group of failures](crate::Store::failures) that has this id.
    pub fn group(mut self, id: impl Into<Name>) -> Self {
        self.cause = Some(id.into());
        self
    }

    /// Only the runs of this session.
    pub fn session(mut self, id: impl fmt::Display) -> Self {
        self.session = Some(id.to_string().into());
        self
    }

    /// Only the runs that have failed at this stage.
    pub fn stage(mut self, stage: Stage) -> Self {
        self.stage = Some(stage);
        self
    }

    /// Only the items from this time or later. The time of a run is when it was submitted, that of
    /// an approval when it was asked for, that of a call when it began, and that of a page when it
    /// was stored.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.since = millis_at(time);
        self
    }

    /// As [`since`](Self::since), for those before this time.
    pub fn before(mut self, time: SystemTime) -> Self {
        self.before = millis_at(time);
        self
    }

    /// Sets the most items that a listing has. A limit of 0 counts as 1.
    pub fn limit(mut self, items: usize) -> Self {
        self.limit = items.max(1);
        self
    }

    /// Goes on from the [`next`](Listing::next) of an earlier listing.
    pub fn after(mut self, cursor: impl Into<Cursor>) -> Self {
        self.after = Some(cursor.into());
        self
    }
}

/// A place in a listing, or among a run's updates. It is plain text, so a client can keep it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cursor(Name);

impl Cursor {
    /// The cursor as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn not_for(&self, what: &str) -> StoreError {
        let text = shortened(&self.0, 40);
        Invalid.because(format_args!("{text:?} is not a cursor of {what}"))
    }
}

impl From<&str> for Cursor {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Cursor {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&Self> for Cursor {
    fn from(cursor: &Self) -> Self {
        cursor.clone()
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One part of a list.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listing<T> {
    /// The items, of which there are at most as many as the filter's limit.
    pub items: Vec<T>,
    /// The cursor to give to [`Filter::after`] for the next part, or `None` if this is the last.
    pub next: Option<Cursor>,
}

/// Where an item stands in its list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub at: Millis,
    /// Orders the items of one millisecond.
    pub tie: Name,
}

impl Place {
    pub fn numbered(at: Millis, number: i64) -> Self {
        let tie = format!("{number:019}").into();
        Self { at, tie }
    }

    /// The number that [`numbered`](Self::numbered) was given.
    pub(crate) fn number(&self) -> i64 {
        self.tie.parse().unwrap_or(0)
    }

    pub fn of_call(call: &UnsettledCall) -> Self {
        let (at, tie) = (call.began_at, call.idempotency_key().into());
        Self { at, tie }
    }

    pub fn of_approval(approval: &Approval) -> Self {
        let (at, tie) = (approval.asked_at, approval.id.clone());
        Self { at, tie }
    }
}

pub type Placed<T> = Vec<(Place, T)>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    OldestFirst,
    NewestFirst,
}

/// A filter as a back end gets it.
#[derive(Clone)]
pub struct Query {
    pub(crate) filter: Filter,
    pub(crate) order: Order,
    pub(crate) after: Option<Place>,
    /// This is the filter's limit plus one. The extra item shows whether the list goes on.
    pub(crate) limit: usize,
}

impl Query {
    pub(crate) fn new(filter: Filter, order: Order) -> Stored<Self> {
        let place = |cursor: &Cursor| {
            // Postgres would fail on a NUL, which no cursor has.
            let text = Some(cursor.as_str()).filter(|it| !it.contains('\0'));
            let place = text
                .and_then(|it| it.split_once('_'))
                .and_then(|(at, tie)| {
                    let (at, tie) = (at.parse().ok()?, tie.into());
                    Some(Place { at, tie })
                });
            place.ok_or_else(|| cursor.not_for("a listing"))
        };
        Ok(Self {
            after: filter.after.as_ref().map(place).transpose()?,
            limit: filter.limit.saturating_add(1),
            filter,
            order,
        })
    }

    pub fn state(&self) -> Option<RunState> {
        self.filter.state
    }

    /// Whether the run passes the filter, leaving aside its `since` and `before`.
    pub fn is_for(&self, head: &Head) -> bool {
        let filter = &self.filter;
        filter.agent.as_ref().is_none_or(|name| *name == head.agent)
            && filter.state.is_none_or(|state| state == head.state)
            && !(filter.is_unfinished && head.has_ended())
            && (filter.labels.iter()).all(|(name, value)| head.labels.get(name) == Some(value))
            && (filter.session.is_none() || filter.session == head.session)
            && (filter.stage.is_none() || filter.stage == head.stage())
            && filter.key.as_ref().is_none_or(|key| *key == head.key)
            && (filter.cause.is_none() || filter.cause == head.cause())
    }

    /// Whether the filter sets no condition on runs. Only then does a page that has no run pass it.
    pub(crate) fn is_for_all(&self) -> bool {
        let Filter {
            agent,
            state,
            is_unfinished,
            labels,
            key,
            cause,
            session,
            stage,
            ..
        } = &self.filter;
        [agent, key, cause, session].iter().all(|it| it.is_none())
            && state.is_none()
            && stage.is_none()
            && labels.is_empty()
            && !is_unfinished
    }

    /// Keeps the items that are in the query's time range and past its cursor, sorts them, and cuts
    /// them to its limit.
    pub fn select<T>(&self, mut items: Placed<T>) -> Placed<T> {
        let compare = |one: &Place, other: &Place| match self.order {
            Order::OldestFirst => one.cmp(other),
            Order::NewestFirst => other.cmp(one),
        };
        items.retain(|(place, _)| {
            (self.filter.since..self.filter.before).contains(&place.at)
                && (self.after.as_ref()).is_none_or(|after| compare(after, place).is_lt())
        });
        items.sort_by(|(one, _), (other, _)| compare(one, other));
        items.truncate(self.limit);
        items
    }

    /// Makes a listing of what a back end has found. A damaged item is `None` and is left out. It
    /// still counts for the cursor, so that it does not hide the items after it.
    pub(crate) fn listing<T>(&self, mut found: Placed<Option<T>>) -> Listing<T> {
        let has_more = found.len() > self.filter.limit;
        found.truncate(self.filter.limit);
        let last = found.last().filter(|_| has_more);
        Listing {
            next: last.map(|(Place { at, tie }, _)| format!("{at}_{tie}").into()),
            items: found.into_iter().filter_map(|(_, item)| item).collect(),
        }
    }
}
