//! The pages that have not reached anybody.

use std::time::SystemTime;

use crate::durable::store::StoreErrorKind::Conflict;
use crate::durable::store::filter::{Filter, Listing, Order, Query};
use crate::durable::store::page::{PageRow, Try};
use crate::durable::store::{Store, StoreError};
use crate::vocabulary::approval::system_time;

/// A stored page, about an error or an approval, that its receiver has not taken.
#[derive(Clone, Debug)]
pub struct UnsentPage(PageRow);

impl UnsentPage {
    /// The id of the error or the approval.
    pub fn about(&self) -> &str {
        self.0.field("id")
    }

    /// The name of the hook file's action that the page is for, or else the name of its outbox.
    pub fn receiver(&self) -> &str {
        self.0.action.as_ref().unwrap_or(&self.0.outbox)
    }

    /// The error's message. A page about an approval has none.
    pub fn message(&self) -> Option<&str> {
        Some(self.0.field("message")).filter(|it| !it.is_empty())
    }

    /// When it was stored.
    pub fn stored_at(&self) -> SystemTime {
        system_time(self.0.stored_at)
    }

    /// Why the last try at sending the page failed, or `None` if no try has ended yet.
    pub fn last_failure(&self) -> Option<&str> {
        self.0.last_failure.as_deref()
    }

    /// Whether the outbox has given the page up, and will not try it again.
    pub fn is_given_up(&self) -> bool {
        self.0.due_at.is_none()
    }
}

/// Looking into pages.
impl Store {
    /// The unsent pages of the runs that pass the filter, oldest first. Pages that are about no
    /// stored run are listed only if the filter sets no condition on runs.
    pub async fn unsent_pages(&self, filter: Filter) -> Result<Listing<UnsentPage>, StoreError> {
        let query = Query::new(filter, Order::OldestFirst)?;
        let found = self
            .backend
            .extras_for("unsent_pages")?
            .unsent_pages_of(query.clone())
            .await?;
        let Listing { items, next } = query.listing(found);
        let items = items.into_iter().map(UnsentPage).collect();
        Ok(Listing { items, next })
    }

    /// Takes a page that was given up off the list of unsent pages, once a person has seen it.
    ///
    /// # Errors
    ///
    /// It is a [`Conflict`](crate::StoreErrorKind::Conflict) while the page is still being tried.
    pub async fn dismiss_page(&self, page: UnsentPage) -> Result<(), StoreError> {
        match page.is_given_up() {
            true => self.backend.note_try(page.0, Try::Sent).await,
            false => Err(Conflict.because(
                "the page is still being tried; only one that was given up can be dismissed",
            )),
        }
    }
}
