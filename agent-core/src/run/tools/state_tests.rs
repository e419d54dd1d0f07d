//! Every state, event and kind of tool, and every way through them.

use std::collections::HashSet;

use super::CallState::{Asked, Done, Failed, New, Restarted, Started, Unknown};
use super::Event::{
    Allowed, Approved, CutOff, GivenUp, Invalid, Reached, Refused, Repeat, Reported, Retry,
    Returned, Settled, Unapproved, Withheld,
};
use super::Restart::{Barred, Safe, Unsafe};
use super::{Action, CallState, Event, Restart, next};

const STATES: [CallState; 7] = [New, Asked, Started, Restarted, Done, Failed, Unknown];
const EVENTS: [Event; 14] = [
    Reached, Allowed, Approved, Unapproved, Refused, Invalid, Withheld, Returned, Reported, CutOff,
    Retry, Repeat, Settled, GivenUp,
];

fn all() -> impl Iterator<Item = (CallState, Event, Restart)> {
    let of_state = |state| EVENTS.into_iter().map(move |event| (state, event));
    let pairs = STATES.into_iter().flat_map(of_state);
    pairs.flat_map(|(state, event)| [Safe, Unsafe, Barred].map(|restart| (state, event, restart)))
}

#[test]
fn p17_a_body_starts_in_these_cases_and_no_other() {
    let starts = |&(state, event, restart): &_| next(state, event, restart).1 == Action::Start;
    assert_eq!(
        Vec::from_iter(all().filter(starts)),
        [
            (New, Allowed, Safe),
            (New, Allowed, Unsafe),
            (New, Approved, Safe),
            (New, Approved, Unsafe),
            (Asked, Approved, Safe),
            (Asked, Approved, Unsafe),
            (Unknown, Allowed, Safe),
            (Unknown, Approved, Safe),
        ]
    );
}

#[test]
fn p17_a_call_that_is_done_stays_done() {
    for (_, event, restart) in all() {
        assert_eq!(next(Done, event, restart), (Done, Action::Stop));
    }
}

#[test]
fn p17_only_a_result_or_a_handlers_word_ends_a_doubt() {
    for (state, event, restart) in all().filter(|(state, ..)| matches!(state, Unknown | Restarted))
    {
        let is_in_doubt = matches!(next(state, event, restart).0, Unknown | Restarted);
        assert!(
            is_in_doubt || matches!(event, Returned | Settled | Repeat),
            "{state:?} {event:?} {restart:?}"
        );
    }
}

/// Follows every sequence of events beside a model of the world, in which an attempt may have had
/// its effect unless the tool or a handler has said that it did not.
#[test]
fn p17_no_sequence_of_events_starts_a_body_that_may_have_had_its_effect() {
    let (mut seen, mut open) = (HashSet::new(), vec![(New, false)]);
    let mut starts = 0;
    while let Some((state, may_have_acted)) = open.pop() {
        if !seen.insert((state as u8, may_have_acted)) {
            continue;
        }
        for (event, restart) in EVENTS.into_iter().flat_map(|e| [(e, Unsafe), (e, Barred)]) {
            let (after, action) = next(state, event, restart);
            if action == Action::Start {
                assert!(!may_have_acted, "{state:?} {event:?} {restart:?}");
                starts += 1;
            }
            let is_cleared = matches!(
                (state, event),
                (Started, Reported | Withheld) | (Unknown, Repeat)
            );
            open.push((
                after,
                action == Action::Start || (may_have_acted && !is_cleared),
            ));
        }
    }
    assert!(starts > 0 && seen.contains(&(Unknown as u8, true)));
}

#[test]
fn a_call_that_is_reached_never_stops_without_an_outcome() {
    for (state, _, restart) in all().filter(|(state, ..)| *state != Done) {
        assert_ne!(next(state, Reached, restart).1, Action::Stop, "{state:?}");
    }
}

#[test]
fn a_call_that_did_not_start_keeps_what_was_known_of_it() {
    for (from, to) in [
        ((Started, Withheld), (New, Action::Stop)),
        ((Restarted, Withheld), (Unknown, Action::Stop)),
        ((New, Refused), (Done, Action::Stop)),
        ((Asked, Refused), (Done, Action::Stop)),
        ((Unknown, Invalid), (Unknown, Action::Recover)),
    ] {
        for restart in [Safe, Unsafe, Barred] {
            assert_eq!(next(from.0, from.1, restart), to, "{from:?} {restart:?}");
        }
    }
}

#[test]
fn what_a_resumed_call_does_depends_on_whether_it_may_restart() {
    for (from, to) in [
        ((Failed, Reached, Safe), (New, Action::PassGates)),
        ((Failed, Reached, Unsafe), (Failed, Action::Recover)),
        ((Failed, Reached, Barred), (Unknown, Action::Recover)),
        ((Unknown, Unapproved, Safe), (Unknown, Action::Ask)),
        ((New, Allowed, Barred), (Unknown, Action::Recover)),
        ((Asked, Approved, Barred), (Unknown, Action::Recover)),
    ] {
        assert_eq!(next(from.0, from.1, from.2), to, "{from:?}");
    }
}
