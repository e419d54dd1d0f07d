//! The one seam between a run and whatever keeps its progress.
//!
//! A plain run's checkpoint is [`Plain`], which does nothing: it loads nothing, saves nothing and
//! never waits. To follow a plain run, pass over every call of it.
//!
//! A durable run's checkpoint is its log, in `durable/log`. To resume is to run the loop again, in
//! which each step loads what it saved before.

mod saved;

use std::future::poll_fn;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

pub use saved::Tally;
pub(crate) use saved::{
    CallProgress, Checked, Compacted, End, Ending, Finding, Forgiven, Heard, Patched, Replied,
    Route, Savable, Saved, SkillProgress,
};
use serde_json::Value;

use super::config::AgentConfig;
use super::meter::Stop;
use super::state::RunState;
use super::step::{Key, Path};
use crate::vocabulary::approval::Ask;
use crate::vocabulary::comparable::Comparable;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::Fault;
use crate::vocabulary::message::ToolCall;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{CallKey, MadeCall};

/// A wait at a checkpoint. It also ends when the run is stopped, so the caller must check the meter
/// after it.
pub(crate) type Wait<'a> = BoxFuture<'a, ()>;

pub(crate) fn no_wait() -> Wait<'static> {
    Box::pin(poll_fn(|_| Poll::Ready(())))
}

/// The checkpoint of one run, or of one step in which runs may start.
pub(crate) trait Checkpoint: Send + Sync {
    fn load(&self, _: Key) -> Option<Saved> {
        None
    }

    fn save(&self, _: Key, _: &dyn Fn() -> Saved) {}

    /// Says that the call's body has not run, even if its start has just been saved.
    fn take_back_start(&self, _: &CallKey) {}

    fn progress(&self, _: Key) -> Progress {
        Progress::New
    }

    /// Waits until new work may begin.
    fn begin(&self, _: Key) -> Wait<'_> {
        no_wait()
    }

    /// Waits until all that was saved would survive a crash.
    fn commit(&self, _: Key) -> Wait<'_> {
        no_wait()
    }

    /// Says whether the user's code is running, in which case dropping the run would lose its
    /// outcome.
    fn set_work(&self, _: Work) {}

    /// Names a saved record that the code has not come to, if there is one. It is called after the
    /// code has succeeded.
    fn unread(&self) -> Option<String> {
        None
    }

    /// Says that what was saved does not fit the code, and waits until the run is stopped.
    fn mismatch(&self, _why: String) -> Wait<'_> {
        no_wait()
    }

    /// Whether the run is being taken out of memory, to go on later.
    fn is_suspended(&self) -> bool {
        false
    }

    /// The checkpoint of a step whose code may start runs.
    fn enter(&self, _: Key, _: Nesting) -> Arc<dyn Checkpoint> {
        plain()
    }

    /// The checkpoint of a run that this step's code starts.
    fn open(&self, _: &NewRun<'_>) -> (Arc<dyn Checkpoint>, Option<Opened>) {
        (plain(), None)
    }

    /// Says that the run or step is over.
    fn leave(&self) {}

    /// The calls that were made inside this run or step, before it was opened or entered.
    fn calls_made(&self) -> Vec<MadeCall> {
        Vec::new()
    }

    /// Whether the runs inside this step go on where they were, if its code starts again.
    fn resumes_runs(&self) -> bool {
        false
    }

    /// Lets the failed runs inside this step go on, for another attempt at it. `blamed` is the id
    /// of the nested error that the last attempt failed with.
    fn reopen(&self, _blamed: Option<&str>) {}

    /// Gives the means to ask a person, or `None` if the run cannot wait for one.
    fn approvals(&self) -> Option<&dyn Approvals> {
        None
    }

    /// Why a new call of this tool needs a person, whatever its gates say.
    fn doubts_about(&self, _tool: &str) -> Vec<String> {
        Vec::new()
    }

    /// For how long this run or step has only waited for a person, or been held back here.
    fn time_waited(&self) -> Duration {
        Duration::ZERO
    }
}

/// Asking a person about the call whose checkpoint this is.
pub(crate) trait Approvals: Sync {
    /// The arguments that a person has approved for this attempt in place of those asked about.
    fn amendment(&self, path: Path) -> Option<Amendment>;

    /// Says where the call's approval stands. It fails if the hooks would make the run ask a person
    /// again and again without end.
    fn verdict(&self, question: &Question<'_>) -> Result<Verdict, Fault>;

    /// Asks, and waits until the answer has come or the run is stopped.
    fn ask<'a>(&'a self, run: &'a RunState, question: Question<'a>) -> Wait<'a>;
}

pub(crate) struct Amendment {
    pub(crate) by: Name,
    pub(crate) shown: Arc<Value>,
    pub(crate) given: Arc<Value>,
}

/// A call that has passed its gates.
pub(crate) struct Question<'a> {
    pub(crate) call: &'a ToolCall,
    pub(crate) path: Path,
    pub(crate) arguments: &'a Arc<Value>,
    pub(crate) asks: &'a [Ask],
}

pub(crate) enum Verdict {
    /// No gate asks for an approval of this call, and none has asked before.
    NotNeeded,
    /// Nobody has approved these very arguments for these reasons.
    Missing,
    Approved,
    Denied {
        approval: Name,
        reason: String,
    },
    Answered(Content),
}

/// How far a step had come before the run was resumed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    New,
    Begun,
    Finished,
}

#[derive(Clone, Copy)]
pub(crate) enum Work {
    Idle,
    /// The user's code is running, and may hold its thread for this long.
    Running {
        timeout: Option<Duration>,
    },
}

impl Work {
    pub(crate) const LISTENERS: Self = Self::Running {
        timeout: Some(Duration::ZERO),
    };
}

/// How the runs that a step's code starts are found again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nesting {
    /// The step is a member or an agent as a tool, so it has exactly one run.
    ByPlace,
    /// The code may start again, so each run is found by its agent and its input.
    ByInput,
    /// The code is a handler, router, prompt or validator. Only its runs that made calls are found
    /// again.
    Callback,
    /// The code never starts again by itself, so its runs are plain ones.
    Once,
}

pub(crate) struct NewRun<'a> {
    pub(crate) agent: &'a AgentConfig,
    /// The key that was given with `Run::key`.
    pub(crate) key: Option<&'a Name>,
    /// The caller has given the run a context value, which may be all that tells it apart from
    /// another run.
    pub(crate) has_own_context: bool,
    pub(crate) input: &'a dyn Fn() -> Option<Comparable>,
}

/// What a run has from its checkpoint as it starts.
pub(crate) struct Opened {
    pub(crate) run_id: Name,
    /// Counts the times that a worker has taken the durable run, from 1.
    pub(crate) stretch: u64,
    pub(crate) is_resumed: bool,
}

struct Plain;

impl Checkpoint for Plain {}

pub(crate) fn plain() -> Arc<dyn Checkpoint> {
    static PLAIN: LazyLock<Arc<Plain>> = LazyLock::new(|| Arc::new(Plain));
    PLAIN.clone()
}

/// A guard that leaves its checkpoint when it is dropped, even if others still hold the checkpoint.
pub(crate) struct Entered(pub(super) Arc<dyn Checkpoint>);

impl Deref for Entered {
    type Target = dyn Checkpoint;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.0.leave();
    }
}

impl RunState {
    /// Does `work`, unless the run has done it before it was resumed.
    pub(super) async fn once<T: Savable, E>(
        &self,
        key: Key,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        if let Some(saved) = self.load(key) {
            return Ok(saved);
        }
        let value = work.await?;
        self.save(key, || value.clone());
        Ok(value)
    }

    pub(super) fn load<T: Savable>(&self, key: Key) -> Option<T> {
        T::from_saved(self.checkpoint.load(key)?)
    }

    /// Saves a value together with what the run has spent, so that the two always agree.
    pub(super) fn save<T: Savable>(&self, key: Key, value: impl Fn() -> T) {
        self.checkpoint.save(key, &|| value().into_saved());
        self.meter.save();
    }

    pub(super) fn enter(&self, key: Key, nesting: Nesting) -> Entered {
        Entered(self.checkpoint.enter(key, nesting))
    }

    /// Stops the run, because what it saved does not fit the code.
    pub(crate) async fn mismatch(&self, why: String) -> Stop {
        self.checkpoint.mismatch(why).await;
        self.meter.cancel()
    }

    /// Stops the run if the code that has just succeeded did not do all that it did before.
    pub(super) async fn check_all_read(&self, checkpoint: &dyn Checkpoint) -> Result<(), Stop> {
        let Some(why) = checkpoint.unread() else {
            return Ok(());
        };
        checkpoint.mismatch(why).await;
        Err(self.meter.cancel())
    }
}
