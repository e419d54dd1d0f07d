//! What the parts of a durable run are doing, which tells when it can leave memory.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

/// A run or a tool call, with those that are going on inside it.
#[derive(Default)]
pub(crate) struct Activity {
    outer: Option<Arc<Activity>>,
    inner: Mutex<Vec<Weak<Activity>>>,
    /// The approval that it waits for.
    awaited: Mutex<Option<Name>>,
    /// It has begun something whose outcome is not recorded yet.
    is_at_work: AtomicBool,
    /// A call inside it failed because its outcome is unknown.
    was_interrupted: AtomicBool,
    /// Turns in and inside it that have been charged and have no reply yet.
    pub(super) open_turns: AtomicU32,
}

impl Activity {
    pub(crate) fn begin_inner(self: &Arc<Self>) -> Arc<Self> {
        let activity = Arc::new(Self {
            outer: Some(self.clone()),
            ..Self::default()
        });
        let mut inner = unpoisoned(self.inner.lock());
        inner.retain(|earlier| earlier.strong_count() > 0);
        inner.push(Arc::downgrade(&activity));
        activity
    }

    pub(super) fn outward(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |activity| activity.outer.as_deref())
    }

    fn inner(&self) -> Vec<Arc<Self>> {
        unpoisoned(self.inner.lock())
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    pub(super) fn set_awaited(&self, approval: Option<Name>) {
        *unpoisoned(self.awaited.lock()) = approval;
    }

    pub(crate) fn set_at_work(&self, is_at_work: bool) {
        self.is_at_work.store(is_at_work, Ordering::Relaxed);
    }

    pub(crate) fn mark_interrupted(&self) {
        for activity in self.outward() {
            activity.was_interrupted.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        self.was_interrupted.load(Ordering::Relaxed)
    }

    /// The approvals that it waits for, if nothing else in it can go on.
    pub(crate) fn awaited(&self) -> Option<Vec<Name>> {
        if let Some(approval) = unpoisoned(self.awaited.lock()).clone() {
            return Some(vec![approval]);
        }
        let inner: Option<Vec<_>> = self.inner().iter().map(|inner| inner.awaited()).collect();
        Some(inner?.concat()).filter(|approvals| !approvals.is_empty())
    }

    /// Whether dropping it now would leave an outcome unknown. What has durable runs inside it is
    /// repeatable, so only they count.
    pub(crate) fn is_at_work(&self) -> bool {
        match &*self.inner() {
            [] => self.is_at_work.load(Ordering::Relaxed),
            inner => inner.iter().any(|inner| inner.is_at_work()),
        }
    }
}
