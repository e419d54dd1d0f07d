//! Following a durable run from any process.

mod feed;

use std::collections::HashSet;
use std::fmt;
use std::fmt::Display;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub(super) use feed::Feeds;
use feed::{Feed, News, Reader, View};
use futures_core::Stream;

use super::log::StepPlace;
use super::store::StoreErrorKind::Unavailable;
use super::store::backend::{RunKey, Stored};
use super::store::draft::Draft;
use super::store::filter::Cursor;
use super::store::{Store, StoreError};
use super::update::{Update, UpdateKind};
use crate::vocabulary::approval::millis_at;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

impl Store {
    /// The [updates](Update) of a run so far, without streamed text and progress.
    pub async fn steps(&self, agent: &str, key: impl Display) -> Result<Vec<Update>, StoreError> {
        let (mut reader, mut read) = (Reader::new(self, RunKey::new(agent, key)), News::default());
        reader.read(&mut read).await?;
        let mut position = Position {
            run_id: read.root.map(|root| root.run_id),
            ..Position::default()
        };
        let steps = read.steps.into_iter().chain(read.ending);
        let with_cursor = |(step, update)| {
            position.step = step;
            let cursor = position.cursor();
            Update { cursor, ..update }
        };
        Ok(steps.map(with_cursor).collect())
    }
}

/// The [updates](Update) of a durable run, from its start to its end, through waits, crashes and
/// changes of worker. It is made by [`Durable::follow`](crate::Durable::follow), and does no work on
/// the run.
///
/// An outage of the store is one error of the kind [`Unavailable`](crate::StoreErrorKind), after
/// which the stream goes on. Any other error is its last item. To drop it changes nothing, and no
/// update is lost if a call of `next` is dropped.
#[must_use = "a stream does nothing until it is polled"]
pub struct Updates {
    store: Store,
    run: RunKey,
    /// How far the follower has come, or the error of a bad cursor. It is `None` once the stream is
    /// over.
    position: Option<Stored<Position>>,
    feed: Option<Arc<Feed>>,
    /// The wait for the view's next change, which gives false if the feed's task has ended.
    changed: Option<BoxFuture<'static, bool>>,
}

/// How far a follower has come.
#[derive(Default)]
struct Position {
    /// The id of the run, which tells it from an earlier one of its key. It is `None` at the start.
    run_id: Option<Name>,
    step: StepPlace,
    /// The claim and the number of the latest draft.
    draft: (u64, u64),
    /// The runs that have streamed text to the follower, which no reply has replaced.
    speaking: HashSet<Name>,
    /// The follower resumed from a cursor which says that `speaking` was not empty. A cursor does
    /// not say which runs were in it.
    was_speaking: bool,
    outages: u64,
}

impl Updates {
    pub(super) fn new(store: &Store, run: RunKey) -> Self {
        Self {
            store: store.clone(),
            run,
            position: Some(Ok(Position::default())),
            feed: None,
            changed: None,
        }
    }

    /// Goes on after the update that had this [cursor](Update::cursor).
    pub fn after(mut self, cursor: impl Into<Cursor>) -> Self {
        let cursor = cursor.into();
        self.position = Some(Position::parse(&cursor).ok_or_else(|| cursor.not_for("a run")));
        self
    }

    /// The next update, or `None` after the run's end.
    pub async fn next(&mut self) -> Option<Result<Update, StoreError>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    fn end_with(&mut self, last: Option<Stored<Update>>) -> Poll<Option<Stored<Update>>> {
        (self.position, self.feed, self.changed) = (None, None, None);
        Poll::Ready(last)
    }
}

impl Stream for Updates {
    type Item = Result<Update, StoreError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            let mut has_task = true;
            if let Some(changed) = &mut this.changed {
                has_task = ready!(changed.as_mut().poll(cx));
                this.changed = None;
            }
            let position = match &mut this.position {
                Some(Ok(position)) => position,
                other => return Poll::Ready(other.take().and_then(Result::err).map(Err)),
            };
            let feed = (this.feed).get_or_insert_with(|| Feed::join(&this.store, &this.run));
            let mut receiver = feed.view.clone();
            let next = position.next(&receiver.borrow_and_update());
            match next {
                Next::Item(item) => return Poll::Ready(Some(item)),
                Next::Last(item) => return this.end_with(item),
                Next::Nothing if has_task => {
                    this.changed = Some(Box::pin(async move { receiver.changed().await.is_ok() }));
                }
                Next::Nothing => {
                    let ended = Unavailable.because("the runtime that read the run has ended");
                    this.feed = None;
                    return Poll::Ready(Some(Err(ended)));
                }
            }
        }
    }
}

enum Next {
    Item(Stored<Update>),
    Last(Option<Stored<Update>>),
    Nothing,
}

impl Position {
    fn cursor(&self) -> Cursor {
        let ((entry, place), (claim, draft)) = (self.step, self.draft);
        let is_speaking = u8::from(self.was_speaking || !self.speaking.is_empty());
        let run_id = self.run_id.as_deref().unwrap_or_default();
        format!("{run_id}.{entry}.{place}.{claim}.{draft}.{is_speaking}").into()
    }

    fn parse(cursor: &Cursor) -> Option<Self> {
        let (run_id, numbers) = cursor.as_str().split_once('.')?;
        let numbers = numbers.split('.').map(|number| number.parse().ok());
        let numbers: Vec<u64> = numbers.collect::<Option<_>>()?;
        let [entry, place, claim, draft, is_speaking] = numbers[..] else {
            return None;
        };
        Some(Self {
            draft: (claim, draft),
            was_speaking: is_speaking != 0,
            run_id: Some(run_id.into()),
            step: (entry, place.try_into().ok()?),
            ..Self::default()
        })
    }

    fn next(&mut self, view: &View) -> Next {
        if let Some(root) = &view.root
            && *self.run_id.get_or_insert_with(|| root.run_id.clone()) != root.run_id
        {
            return Next::Last(Some(Err(self.cursor().not_for("this run"))));
        }
        // A view that was read before the cursor was made has nothing to say about the drafts yet.
        let is_behind = view.position < self.step.0 || view.claims < self.draft.0;
        let next = match view.root.is_some() && !is_behind {
            true => self.next_step(view).or_else(|| self.next_draft(view)),
            false => None,
        };
        let with_cursor = |update, position: &Self| {
            let cursor = position.cursor();
            Ok(Update { cursor, ..update })
        };
        match (next, &view.ending, &view.failure, &view.outage) {
            (Some(update), ..) => Next::Item(with_cursor(update, self)),
            (_, Some((place, update)), ..) => {
                let is_new = std::mem::replace(&mut self.step, *place) < *place;
                Next::Last(is_new.then(|| with_cursor(update.clone(), self)))
            }
            (_, _, Some(failure), _) => Next::Last(Some(Err(failure.clone()))),
            (.., (count, Some(outage))) if *count != self.outages => {
                self.outages = *count;
                Next::Item(Err(outage.clone()))
            }
            _ => Next::Nothing,
        }
    }

    fn next_step(&mut self, view: &View) -> Option<Update> {
        let first = view.steps.partition_point(|(place, _)| *place <= self.step);
        let (place, update) = view.steps.get(first)?;
        self.step = *place;
        if let UpdateKind::Reply { .. } = update.kind {
            self.speaking.remove(update.run_id());
            // Only a composed agent has several runs that speak.
            self.was_speaking &= update.parent_run_id().is_some();
        }
        Some(update.clone())
    }

    /// Gives the next draft, or a `Reset` if the text that the follower has is void. It is called
    /// only once all steps have been given, so no recorded reply has replaced that text.
    fn next_draft(&mut self, view: &View) -> Option<Update> {
        let (claim, seen) = self.draft;
        let is_void = |(draft, update): &(Draft, Update)| {
            let is_known = self.was_speaking || self.speaking.contains(update.run_id());
            draft.number > seen && is_known && matches!(update.kind, UpdateKind::Reset {})
        };
        let has_text = self.was_speaking || !self.speaking.is_empty();
        let starts_over = match view.claim == Some(claim) {
            true => view.drafts.iter().any(is_void),
            false => true,
        };
        if starts_over {
            // The drafts are given again from the first, since a `Reset` also voids the good text
            // of other runs.
            self.draft = (view.claim.unwrap_or(claim), 0);
            (self.was_speaking, self.speaking) = (false, HashSet::new());
            if has_text {
                let now = millis_at(std::time::SystemTime::now());
                return Some(Update::new(view.root.clone()?, now, UpdateKind::Reset {}));
            }
        }
        let first = (view.drafts).partition_point(|(draft, _)| draft.number <= self.draft.1);
        for (draft, update) in &view.drafts[first..] {
            self.draft.1 = draft.number;
            match update.kind {
                UpdateKind::Reset {} => continue,
                UpdateKind::Text { .. } | UpdateKind::Reasoning { .. } => {
                    self.speaking.insert(draft.run_id.clone());
                }
                _ => {}
            }
            return Some(update.clone());
        }
        None
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates")
            .field("run", &self.run)
            .finish_non_exhaustive()
    }
}
