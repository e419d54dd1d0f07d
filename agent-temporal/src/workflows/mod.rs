//! The code that Temporal replays. A change to the commands that it gives, or to the rules of
//! agent-core's `Head`, needs `patched`; the histories in `tests/samples` show when.

mod host;
mod page;
mod run;
mod run_state;
mod successor;

use std::marker::PhantomData;
use std::time::{Duration, SystemTime};

use agent_core::__private::store::{Millis, millis};
pub(crate) use host::Host;
pub use host::replay;
pub(crate) use run_state::{MAX_INPUT_BYTES, head_too_large};
use serde::Serialize;
use serde::de::DeserializeOwned;
use temporalio_common::ActivityDefinition;
use temporalio_sdk::{
    MemoValue, TimerOptions, WaitConditionOptions, WorkflowCancellationToken, WorkflowContext,
};

use crate::format::{Versioned, names};

/// No SDK worker runs these: the store polls for them itself.
struct Activity<In>(&'static str, PhantomData<In>);

impl<In> Activity<In> {
    const fn named(name: &'static str) -> Self {
        Self(name, PhantomData)
    }
}

impl<In: Serialize + DeserializeOwned + 'static> ActivityDefinition for Activity<In> {
    type Input = In;
    type Output = ();

    fn name(&self) -> &str {
        self.0
    }
}

fn since_epoch(time: Option<SystemTime>) -> Millis {
    let since = time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    since.map_or(0, millis)
}

fn memo<T: Serialize + Send + Sync + 'static>(value: T) -> MemoValue {
    MemoValue::new(Versioned::new(value))
}

fn memo_change<T: Serialize + Send + Sync + 'static>(
    value: T,
) -> [(&'static str, Option<MemoValue>); 1] {
    [(names::MEMO, Some(memo(value)))]
}

/// Unlike the SDK's own waits, this and the two below outlast a request to cancel the workflow.
fn uncancelled() -> WorkflowCancellationToken {
    WorkflowCancellationToken::new()
}

fn timer(time: Millis) -> TimerOptions {
    // Past this Temporal refuses a timer. Whoever waits longer starts another.
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
    let mut options = TimerOptions::from(Duration::from_millis(time.max(1)).min(LONGEST));
    options.cancellation_token = Some(uncancelled());
    options
}

fn until<'a, W>(
    ctx: &'a WorkflowContext<W>,
    holds: impl FnMut(&W) -> bool + 'a,
) -> impl futures_util::future::FusedFuture + 'a {
    let mut options = WaitConditionOptions::default();
    options.cancellation_token = Some(uncancelled());
    ctx.wait_condition_with_options(holds, options)
}
