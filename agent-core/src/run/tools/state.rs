//! One call, one effect (P17): the states of a tool call, and the one function that moves between
//! them. It has no clock and no I/O, and nothing else decides whether a tool's body may start.

use serde::{Deserialize, Serialize};

/// How far a tool call has come. The names of the variants are part of a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallState {
    /// The body has not run, or it may run again as if it had not.
    New,
    /// A person has been asked.
    Asked,
    Started,
    /// The body has started again after an attempt whose outcome is unknown. If this attempt fails,
    /// that one may still have had its effect.
    Restarted,
    /// The call has a result or a refusal.
    Done,
    /// The tool reported a failure, or the arguments were refused.
    Failed,
    /// The call may or may not have had its effect.
    Unknown,
}

/// What starting the body again, under the same idempotency key, would do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Restart {
    /// The tool is `#[repeatable]` or `#[idempotent]`.
    Safe,
    /// It would repeat the effect, if the last attempt had one.
    Unsafe,
    /// It would repeat calls that agents inside the tool have made, and under new keys.
    Barred,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    /// The run has come to the call, for the first time or again.
    Reached,
    /// The gates let the call through, and no person has to be asked.
    Allowed,
    /// The gates let the call through, and a person has approved these very arguments.
    Approved,
    /// The gates let the call through, and it still needs a person's approval.
    Unapproved,
    /// A gate blocked the call, or a person denied it.
    Refused,
    /// The tool is unknown, or the arguments do not fit it.
    Invalid,
    /// The call was given up before its body started.
    Withheld,
    /// The tool returned its result.
    Returned,
    /// The tool returned an error.
    Reported,
    /// The tool never said how the call ended.
    CutOff,
    /// `Recovery::retry`, `Recovery::with_arguments` or `Durable::retry` asks for another attempt.
    Retry,
    /// A handler has returned `Recovery::repeat`, by which it vouches that the call had no effect.
    Repeat,
    /// A handler or a person gave the result.
    Settled,
    /// The failure goes to the model, or ends the run.
    GivenUp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    PassGates,
    Ask,
    /// Start the tool's body.
    Start,
    /// Ask the `on_tool_error` handlers.
    Recover,
    /// Do nothing more. If a handler asked for another attempt, this means that it is declined.
    Stop,
}

pub(crate) fn next(state: CallState, event: Event, restart: Restart) -> (CallState, Action) {
    use CallState::{Asked, Done, Failed, New, Restarted, Started, Unknown};
    use Event::{
        Allowed, Approved, CutOff, Invalid, Reached, Refused, Repeat, Reported, Retry, Returned,
        Settled, Unapproved, Withheld,
    };
    use Restart::{Barred, Safe, Unsafe};

    match (state, event, restart) {
        (Done, _, _) => (Done, Action::Stop),
        (_, Settled, _) => (Done, Action::Stop),

        // In these arms the body is running, or was running when the process ended.
        (Started | Restarted, Returned, _) => (Done, Action::Stop),
        (Started, Withheld, _) => (New, Action::Stop),
        (Restarted, Withheld, _) => (Unknown, Action::Stop),
        (Started, Reported, Safe | Unsafe) => (Failed, Action::Recover),
        (Started | Restarted, Reported | CutOff, _) => (Unknown, Action::Recover),

        // These arms decide whether the call may go to its gates.
        (New | Asked, Reached, Safe | Unsafe) => (state, Action::PassGates),
        (Started | Restarted | Unknown, Reached, Safe) => (Unknown, Action::PassGates),
        (Failed, Reached, Safe) => (New, Action::PassGates),
        (Failed, Reached, Unsafe) => (Failed, Action::Recover),
        (_, Reached, _) => (Unknown, Action::Recover),
        (Failed, Retry, Safe | Unsafe) => (New, Action::PassGates),
        (Unknown, Retry, Safe) => (Unknown, Action::PassGates),
        (Unknown, Repeat, Safe | Unsafe) => (New, Action::PassGates),

        // These arms follow what the gates and a person have said.
        (New, Allowed | Approved, Safe | Unsafe) | (Asked, Approved, Safe | Unsafe) => {
            (Started, Action::Start)
        }
        (Unknown, Allowed | Approved, Safe) => (Restarted, Action::Start),
        (New | Asked | Unknown, Allowed | Approved, Barred) => (Unknown, Action::Recover),
        (New | Asked, Unapproved, _) | (Asked, Allowed, _) => (Asked, Action::Ask),
        (Unknown, Unapproved, Safe) => (Unknown, Action::Ask),
        (New | Asked, Refused, _) => (Done, Action::Stop),
        (New | Asked, Invalid, _) => (Failed, Action::Recover),
        (Unknown, Invalid, _) => (Unknown, Action::Recover),

        // A call that is given up keeps its state, and so does one for which the event is not allowed.
        _ => (state, Action::Stop),
    }
}

#[cfg(test)]
#[path = "state_tests.rs"]
mod tests;
