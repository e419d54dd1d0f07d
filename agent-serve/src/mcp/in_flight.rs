//! Counting the calls that each caller has open in this process.

use std::collections::HashMap;

use tokio::sync::watch;

/// Its clones share the counts.
#[derive(Clone, Default)]
pub(super) struct InFlight(watch::Sender<HashMap<String, usize>>);

/// One call, which counts until this is dropped.
pub(super) struct Permit<'a> {
    counts: &'a InFlight,
    caller: String,
}

impl InFlight {
    /// Gives `None` if the caller has `limit` calls open already.
    pub(super) fn admit(&self, caller: String, limit: usize) -> Option<Permit<'_>> {
        let has_room = self.0.send_if_modified(|counts| {
            let open = counts.get(&caller).copied().unwrap_or(0);
            if open < limit {
                counts.insert(caller.clone(), open + 1);
            }
            open < limit
        });
        has_room.then(|| Permit {
            counts: self,
            caller,
        })
    }

    pub(super) async fn all_ended(&self) {
        // The channel cannot close, since `self` is its sender.
        let _ = self.0.subscribe().wait_for(HashMap::is_empty).await;
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.counts.0.send_modify(|counts| {
            match counts.get_mut(&self.caller) {
                Some(open) if *open > 1 => *open -= 1,
                _ => drop(counts.remove(&self.caller)),
            };
        });
    }
}
