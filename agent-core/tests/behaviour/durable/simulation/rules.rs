//! The rules that a scenario is held to.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// P17: no intent takes effect twice.
    OneEffect,
    /// P17: one intent has one idempotency key, and no other intent has that key.
    OneKey,
    /// P17: a body starts again only after it has reported a failure, or on a handler's `repeat`.
    NoBlindRestart,
    /// A failure that the run recovered from replays as it happened.
    RecoveredStaysFailed,
    /// Of the finishing calls of one reply, none starts once one has given the answer.
    OneFinish,
    /// P7: every start has passed the outermost gate with those arguments, and was not blocked.
    PassedTheGate,
    /// P16: a call that was asked about runs only after a yes.
    Answered,
    /// P16: a call runs with arguments that were approved.
    AsApproved,
    /// Nobody is asked about arguments that do not fit the tool.
    AskedAboutValidArguments,
    /// P8: a call that waits in a gate does not start once a call beside it has failed for good.
    StopsBesideFailure,
    /// A log that does not fit cuts off no tool.
    MismatchCutsNothing,
    /// Time spent waiting for a person counts against no time-out.
    WaitIsNoTimeOut,
    /// What the model is told of a call is what happened.
    ToldTheTruth,
    /// A model that is told of a nested agent's failure is told of the payments in it.
    ToldOfNestedCalls,
    /// Compaction leaves a line for each payment.
    CompactionKeepsPayments,
    /// A session's history keeps the payments of its earlier runs.
    SessionKeepsPayments,
    /// A message that was sent is in the history or in `unread`.
    MessageKept,
    /// A run is `Done` only with its own answer, and when all that it owed has happened.
    DoneMeansDone,
    /// A run that is `Done` stayed within its budget.
    WithinBudget,
    /// P15: every failure and every question reaches its listeners.
    Announced,
    /// P15: a listener fires once unless a worker died.
    AnnouncedOnce,
    /// An error names the calls that its run left unknown.
    UnknownCallsNamed,
    /// `unsettled` lists just the calls that errors name, as they were made, and misses no effect.
    UnsettledListed,
    /// The first settlement counts, and the call is then neither started nor doubted against it.
    SettlementStands,
    /// The last settlement reopens a run, unless it was cancelled or a later one has begun.
    SettledGoesOn,
    /// A session's next request tells the model of a settlement, and only once.
    ToldOfSettlement,
    /// While a call is unsettled, its tool starts in the session only after a yes.
    DoubtAsks,
    /// A cancellation cuts off no tool that ends within its grace.
    CancelLeavesNothing,
    /// A follower ends with the run's steps, each once and in order.
    FollowedExactly,
    /// A follower shows the text of one attempt at a time, and none once the run has ended.
    NoStaleText,
    /// An erasure is refused for a reason and changes nothing, or else removes all of its runs.
    ErasedWholly,
    /// A prune removes the runs that have ended, but for those with an unsettled call.
    PruneSpares,
    /// There is no `resume_failed` without a deploy or three deaths to explain it.
    Resumes,
    /// A run fails only for a cause, and after `retry` only for a new or a lasting one.
    FailsForCause,
    /// Every run that can go on does, and one that is cancelled ends.
    GoesOn,
    /// The store reads back what it accepted, and takes what the manual says that it takes.
    StoreWorks,
    /// P6: no panic reaches the caller.
    NoPanic,
}

/// What some seed must come to, or a rule would hold only because it was never tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Case {
    Reopened,
    Repeated,
    SettledLate,
    Noticed,
    AskedInDoubt,
    RanAmended,
    CancelledAtWork,
    TextReset,
    Erased,
    ErasureRefused,
    Spared,
}

impl Case {
    pub const ALL: [Self; 11] = [
        Self::Reopened,
        Self::Repeated,
        Self::SettledLate,
        Self::Noticed,
        Self::AskedInDoubt,
        Self::RanAmended,
        Self::CancelledAtWork,
        Self::TextReset,
        Self::Erased,
        Self::ErasureRefused,
        Self::Spared,
    ];
}
