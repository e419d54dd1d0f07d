//! Hearing of a refusal in a run that outlives its trial.

use std::collections::BTreeMap;
use std::time::Duration;

use agent_core::Sandbox;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

/// A run that never ends must not hold up the eval. Its sandbox still guards it afterwards.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The place of a case, and the reason for a refusal in it.
type Refusal = (usize, String);

pub(super) struct Refusals {
    sender: UnboundedSender<Refusal>,
    receiver: UnboundedReceiver<Refusal>,
}

impl Refusals {
    pub(super) fn new() -> Self {
        let (sender, receiver) = unbounded_channel();
        Self { sender, receiver }
    }

    /// The sandbox for a trial of the case at `place`.
    pub(super) fn watch(&self, sandbox: &Sandbox, place: usize) -> Sandbox {
        let sender = self.sender.clone();
        sandbox.clone().on_refusal(move |reason| {
            // Once the eval has ended, there is nobody to tell.
            let _ = sender.send((place, reason.to_owned()));
        })
    }

    /// Waits for the runs that the trials left behind, and gives the first refusal of each case.
    pub(super) async fn settle(self) -> BTreeMap<usize, String> {
        let Self {
            sender,
            mut receiver,
        } = self;
        // Each run holds its sandbox and so a sender, and the channel closes with the last of them.
        drop(sender);
        let mut first = BTreeMap::new();
        let hear_all = async {
            while let Some((place, reason)) = receiver.recv().await {
                first.entry(place).or_insert(reason);
            }
        };
        let _ = timeout(LONGEST_WAIT, hear_all).await;
        first
    }
}
