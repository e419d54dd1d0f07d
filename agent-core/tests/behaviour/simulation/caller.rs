//! A caller that cancels, drops, aborts and neglects its run, and attaches to it meanwhile.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use agent_core::prelude::*;
use agent_core::{AttachGuard, Events, Inbox, Report};
use tokio::time::timeout;

use super::agents::Simulated;
use super::world::World;
use crate::support::*;

pub enum Ending {
    Returned(Box<Report<u8>>),
    Dropped,
    Aborted,
}

#[derive(Clone)]
pub struct Caller {
    pub world: World,
    pub agent: Simulated,
    pub token: CancellationToken,
    pub inbox: Option<Inbox>,
    pub habits: Arc<Mutex<Habits>>,
}

#[derive(Default)]
pub struct Habits {
    /// It left the run unpolled for a while, so the run cannot be held to a time.
    pub paused: bool,
    /// A listener that comes and goes, beside a subscriber that does the same.
    visitor: Option<(AttachGuard, Events)>,
    pub visitor_heard: Log,
    pub visitor_was_due: Log,
    /// The messages that the inbox took.
    pub sent: Vec<String>,
}

impl Habits {
    /// Returns whether the visitor was there.
    pub fn detach_visitor(&mut self) -> bool {
        let Some((_guard, mut events)) = self.visitor.take() else {
            return false;
        };
        for kind in kinds(&waiting(&mut events)) {
            self.visitor_was_due.add(kind);
        }
        true
    }
}

enum Polled {
    Ended(Ending),
    Paused,
}

impl Caller {
    /// An aborted task is not awaited, so its run still exists when this returns.
    pub async fn drive(&self, run: Run<u8>) -> Ending {
        let harassed = self.clone().harass(run);
        if !self.world.one_in(5) {
            return harassed.await;
        }
        let mut task = tokio::spawn(harassed);
        match timeout(secs(self.world.roll(40)), &mut task).await {
            Ok(ending) => ending.unwrap(),
            Err(_) if task.is_finished() => task.await.unwrap(),
            Err(_) => {
                task.abort();
                Ending::Aborted
            }
        }
    }

    async fn harass(self, run: Run<u8>) -> Ending {
        let mut run = Box::pin(run.report());
        loop {
            match self.poll_until_distracted(run.as_mut()).await {
                Polled::Ended(ending) => return ending,
                Polled::Paused => self.pause().await,
            }
        }
    }

    async fn poll_until_distracted(
        &self,
        mut run: Pin<&mut impl Future<Output = Report<u8>>>,
    ) -> Polled {
        poll_fn(|cx| {
            if let Poll::Ready(report) = run.as_mut().poll(cx) {
                return Poll::Ready(Polled::Ended(Ending::Returned(Box::new(report))));
            }
            match self.world.roll(300) {
                0 => return Poll::Ready(Polled::Ended(Ending::Dropped)),
                1 | 2 => return Poll::Ready(Polled::Paused),
                3 => self.token.cancel(),
                4..40 => self.toggle_visitor(),
                40..55 => self.send(),
                _ => {}
            }
            Poll::Pending
        })
        .await
    }

    async fn pause(&self) {
        self.habits.lock().unwrap().paused = true;
        if timeout(secs(1), self.world.file.lock()).await.is_err() {
            let violation = "a run that is not polled holds what other runs need";
            self.world.state().violations.push(violation);
        }
        sleep(self.world.roll(100)).await;
    }

    fn send(&self) {
        let letter = format!("letter {}", self.world.roll(u64::MAX));
        if self
            .inbox
            .as_ref()
            .is_some_and(|inbox| inbox.send(&letter).is_ok())
        {
            self.habits.lock().unwrap().sent.push(letter);
        }
    }

    fn toggle_visitor(&self) {
        let mut habits = self.habits.lock().unwrap();
        if !habits.detach_visitor() {
            let heard = habits.visitor_heard.clone();
            let listener = self.agent.on_event(move |event| heard.add(event.kind()));
            habits.visitor = Some((listener.scoped(), self.agent.events().capacity(usize::MAX)));
        }
    }
}
