//! Tests every change to a run's head, from every state that a sequence of changes can reach.

use std::collections::HashSet;

use serde_json::json;

use super::{Approval, Change, Head, Millis, RunState, StoreError, Then, Verdict, Write};

const LEASE: Millis = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Claim,
    /// The worker's lease runs out, and so does any approval's time.
    Lapse,
    Progress,
    Ask,
    Wait,
    HandBack,
    Succeed,
    Fail,
    /// A write arrives from the worker that held the previous claim.
    LateWrite,
    Approve,
    Deny,
    Send,
    Read,
    Cancel,
    Retry,
}

const STEPS: [Step; 15] = {
    use Step::*;
    [
        Claim, Lapse, Progress, Ask, Wait, HandBack, Succeed, Fail, LateWrite, Approve, Deny, Send,
        Read, Cancel, Retry,
    ]
};

fn approval(number: usize) -> Approval {
    let approval = json!({
        "id": format!("run-{number}"), "agent": "desk", "key": "key", "call": "turn:1/call:0",
        "attempt": 1, "tool": "pay", "arguments": {}, "reasons": [], "asked_at": 0,
        "expires_after": LEASE,
    });
    serde_json::from_value(approval).unwrap()
}

/// Gives `None` for a step that nobody would take in this state.
fn take(head: &mut Head, step: Step, now: &mut Millis) -> Option<Result<(), StoreError>> {
    let mut write = Write {
        run_id: head.run_id.clone(),
        claim: head.claims,
        ..Write::default()
    };
    let answer = |verdict| {
        let (id, by) = (head.approvals.last()?.id.clone(), "ada".into());
        Some(Change::Answer { id, by, verdict })
    };
    match step {
        Step::Claim => return head.is_due(*now).then(|| head.claim(LEASE, *now)).map(Ok),
        Step::Lapse => {
            *now += LEASE;
            return Some(Ok(()));
        }
        Step::Approve => return Some(head.change(answer(Verdict::Approved)?, *now)),
        Step::Deny => return Some(head.change(answer(Verdict::Denied("no".into()))?, *now)),
        Step::Send => return Some(head.change(Change::Send("hurry".into()), *now)),
        Step::Cancel => return Some(head.change(Change::Cancel, *now)),
        Step::Retry => return Some(head.retry(*now)),
        Step::Progress => write.is_progress = true,
        Step::Ask => write.approvals = vec![approval(head.approvals.len())],
        Step::Read => write.read = vec![(*head.unread.keys().next()?, false)],
        // No worker waits in a run that was already cancelled when it took it. Nor does it wait for
        // an approval that was already closed then.
        Step::Wait if head.is_to_cancel && !head.has_news => return None,
        Step::Wait => {
            let latest = head.approvals.last();
            let awaited = latest.filter(|latest| latest.is_open() || head.has_news)?;
            write.then = Then::Wait(vec![awaited.id.clone()]);
        }
        Step::HandBack => write.then = Then::HandBack,
        Step::Succeed => {
            let (output, yields_to_messages) = ("1".to_owned(), true);
            write.then = Then::Succeed {
                output,
                yields_to_messages,
            };
        }
        Step::Fail => {
            let error = json!({"stage": "cancelled", "message": "stopped"});
            write.then = Then::Fail(serde_json::from_value(error).unwrap());
        }
        Step::LateWrite => {
            (write.claim, write.then) = (head.claims.checked_sub(1)?, Then::HandBack)
        }
    }
    Some(head.write(&write, *now))
}

/// Sums up all of a head that later steps can depend on. Counts are capped and times are left out,
/// so that the number of states is finite.
fn gist(head: &Head, now: Millis) -> String {
    let latest = head.approvals.last();
    let latest = latest.map(|it| (it.verdict(), it.deadline().map(|at| at <= now)));
    let counts = (head.claims.min(2), head.deaths.min(3), head.unread.len());
    let flags = (head.is_to_cancel, head.has_news, head.is_due(now));
    format!("{} {latest:?} {counts:?} {flags:?}", head.state)
}

fn check(before: &Head, step: Step, after: &Head, now: Millis) {
    let why = format!("{step:?} from {}", gist(before, now));
    let open = after.open_approvals().count();
    assert!(
        open <= usize::from(!after.has_ended()),
        "open approvals: {why}"
    );
    assert_eq!(
        after.state == RunState::Done,
        after.output.is_some(),
        "{why}"
    );
    assert_eq!(
        after.state == RunState::Failed,
        after.error.is_some(),
        "{why}"
    );
    assert!(
        after.state != RunState::Done || after.unread.is_empty(),
        "unanswered: {why}"
    );
    if after.state == RunState::Waiting {
        assert!(
            open == 1 && !after.is_to_cancel,
            "nothing would wake it: {why}"
        );
    }
    assert!(step != Step::LateWrite, "P14: {why}");
    assert!(
        !before.has_ended() || matches!(step, Step::Retry | Step::Lapse),
        "{why}"
    );
    assert!(
        before.state != RunState::Done || step == Step::Lapse,
        "{why}"
    );
    for (old, new) in before.approvals.iter().zip(&after.approvals) {
        assert!(old.is_open() || json!(old) == json!(new), "P16: {why}");
    }
    let deaths = match step {
        Step::Claim => before.deaths + u32::from(before.state == RunState::Running),
        Step::Progress | Step::Wait | Step::HandBack | Step::Succeed | Step::Fail => 0,
        _ => before.deaths,
    };
    assert_eq!(after.deaths, deaths, "P15: {why}");
}

#[test]
fn every_change_from_every_state_keeps_the_rules_or_changes_nothing() {
    let first = Head::new("desk".into(), "key".into(), "run".into(), None);
    let (mut seen, mut open) = (HashSet::new(), vec![(first, 0)]);
    let (mut states, mut taken) = (HashSet::new(), HashSet::new());
    while let Some((before, then)) = open.pop() {
        if before.unread.len() > 2 || !seen.insert(gist(&before, then)) {
            continue;
        }
        states.insert(before.state);
        for step in STEPS {
            let (mut after, mut now) = (before.clone(), then);
            match take(&mut after, step, &mut now) {
                Some(Ok(())) => {
                    check(&before, step, &after, now);
                    taken.insert(step as u8);
                    open.push((after, now));
                }
                _ => assert_eq!(json!(before), json!(after), "a refused {step:?} changed it"),
            }
        }
    }
    // Every state but `Queued` is reached, since only a session queues a run. Every step but the
    // late write succeeds in some state.
    assert_eq!((states.len(), taken.len()), (5, STEPS.len() - 1));
}

#[test]
fn a_run_may_be_claimed_once_it_is_due_by_a_worker_that_accepts_its_deaths() {
    let mut head = Head::new("desk".into(), "key".into(), "run".into(), None);
    head.claim(LEASE, 0);
    assert!(!head.may_be_claimed(1, LEASE - 1));
    assert!(!head.may_be_claimed(0, LEASE));
    assert!(head.may_be_claimed(1, LEASE));
}
