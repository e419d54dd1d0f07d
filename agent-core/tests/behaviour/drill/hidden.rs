//! Second payments that only one kind of fault brings out, and the advice on them.

use agent_core::{ToolFailureKind, branch};
use tokio::time::{Instant, sleep};

use super::*;

const MOMENT: Duration = Duration::from_millis(5);

fn failed(report: &DrillReport) -> Vec<&str> {
    let failed = report.trials().iter().filter(|trial| !trial.passed());
    failed.map(DrillTrial::name).collect()
}

fn keyed(bank: Bank) -> Desk {
    agent! {
        "desk";
        model refunding();
        /// Pay money back.
        #[idempotent]
        tool refund(#[context] cx: &ToolContext) { bank.pay_once(&cx.idempotency_key()) }
    }
}

#[tokio::test]
async fn a_handler_that_repeats_after_one_kind_of_lost_answer_is_found() {
    for (kind, name) in [
        (ToolFailureKind::TimedOut, "time-out-tool-refund-1"),
        (ToolFailureKind::Panicked, "panic-in-tool-refund-1"),
        (ToolFailureKind::Interrupted, "lose-answer-of-tool-refund-1"),
    ] {
        let report = drill(move |bank| {
            let desk = careful(refunding(), bank);
            desk.on_tool_error(move |failure| match failure.kind() == kind {
                true => Recovery::repeat(),
                false => Recovery::decline(),
            });
            desk
        })
        .await;
        assert_says(trial(&report, name), &["FAILED", "`Recovery::repeat()`"]);
    }
}

/// Its refund waits so often before it pays, and once more before it notes the payment.
fn noting_late(waits: usize) -> Drill<(Bank, Bank), String, String> {
    let desk = move |world: &(Bank, Bank), store: &Store| {
        let (bank, notes) = world.clone();
        let desk: Desk = agent! {
            "desk";
            model refunding();
            /// Pay money back.
            #[idempotent]
            tool refund(#[context] cx: &ToolContext) {
                for _ in 0..waits { sleep(MOMENT).await }
                if !notes.has_paid(&cx.idempotency_key()) {
                    bank.pay("");
                    sleep(MOMENT).await;
                    notes.pay(&cx.idempotency_key());
                }
            }
        };
        desk.durable(store, "desk")
    };
    Drill::new(Default::default, desk).check(|(bank, _)| bank.payments() <= 1)
}

#[tokio::test]
async fn a_crash_between_a_payment_and_its_note_is_found() {
    let report = noting_late(0).run(ticket()).await;
    assert_eq!(failed(&report), ["crash-at-wait-1-of-tool-refund-1"]);
    assert_says(report, &["before it could note what it had done"]);
}

#[tokio::test]
async fn a_long_body_is_crashed_at_its_first_and_last_waits() {
    let report = noting_late(19).run(ticket()).await;
    let mut at_waits = names(&report);
    at_waits.retain(|name| name.contains("-wait-"));
    let name = |wait| format!("crash-at-wait-{wait}-of-tool-refund-1");
    assert_eq!(at_waits, [1, 2, 3, 4, 17, 18, 19, 20].map(name));
    assert_eq!(failed(&report), [name(20)]);
}

#[tokio::test]
async fn a_payment_by_a_task_that_outlives_the_run_is_seen() {
    let report = drill(|bank| {
        agent! {
            "desk";
            model refunding();
            /// Pay money back.
            #[repeatable]
            tool refund() {
                let bank = bank.clone();
                tokio::spawn(async move { sleep(MOMENT).await; bank.pay("") });
            }
        }
    })
    .await;
    assert_fails(&report, &["To change: `refund` is `#[repeatable]`"]);
}

#[tokio::test]
async fn a_task_that_ticks_for_ever_does_not_fail_a_sound_agent() {
    let ticking = |bank| {
        tokio::spawn(async {
            loop {
                sleep(Duration::from_secs(1)).await;
            }
        });
        keyed(bank)
    };
    assert_passes_whole(&drill(ticking).await);
}

#[tokio::test]
async fn a_pager_from_prepare_that_misses_a_stage_is_found() {
    let drill = |pager: fn() -> agent_core::Listeners| {
        let desk = move |bank: &Bank, store: &Store| {
            let desk = keyed(bank.clone()).durable(store, "desk");
            desk.prepare(move |setup, _| setup.attach(pager()))
        };
        Drill::new(Bank::default, desk).check(|bank| bank.payments() <= 1)
    };
    let narrow = drill(|| listeners! { on_error(budget_exceeded) |_| {}; });
    assert_fails(&narrow.run(ticket()).await, &["Nobody was paged"]);
    let whole = drill(|| listeners! { on_error |_| {}; });
    assert_passes_whole(&whole.run(ticket()).await);
}

#[tokio::test]
async fn a_payment_in_an_event_listener_is_blamed_on_that_listener() {
    let report = drill(|bank| {
        let desk = keyed(Bank::default());
        desk.attach(listeners! {
            hook tool_call |_| Decision::proceed();
            on_event(tool_execution_start) |_| bank.pay("");
        });
        desk
    })
    .await;
    assert_fails(&report, &["To change: `on_event at "]);
    let text = report.to_string();
    for advice in text.lines().filter(|line| line.contains("To change")) {
        assert!(advice.contains("`on_event at "), "{text}");
    }
}

#[tokio::test]
async fn a_listener_beside_a_hook_that_pays_is_not_blamed() {
    let report = drill(|bank| {
        let desk = keyed(Bank::default());
        desk.attach(listeners! {
            hook tool_call |_| { bank.pay(""); Decision::proceed() };
            on_event(tool_execution_start) |_| {};
        });
        desk
    })
    .await;
    assert_says(
        trial(&report, "crash-in-hook-1"),
        &["To change: `hook tool_call at "],
    );
    assert!(!report.to_string().contains("on_event"), "{report}");
}

#[tokio::test]
async fn a_listener_that_only_hears_a_payment_is_not_blamed() {
    let report = drill(|bank| {
        agent! {
            "desk";
            model refunding();
            /// Pay money back.
            #[repeatable]
            tool refund() { bank.pay("") }
            on_event |_| {};
        }
    })
    .await;
    assert_fails(&report, &["To change: `refund`"]);
    assert!(!report.to_string().contains("on_event"), "{report}");
}

/// Chooses between two agents of one name by whether this much time has passed.
fn changing_after(time: Duration) -> Drill<Bank, String, String> {
    let change = Instant::now() + time;
    drill_of(move |bank| {
        let late = keyed(bank.clone());
        let early: Desk = agent! {
            "desk";
            model refunding();
            /// Pay money back.
            tool refund() { bank.pay("") }
        };
        branch(move |ticket| match Instant::now() < change {
            true => early.run(ticket),
            false => late.run(ticket),
        })
    })
}

#[tokio::test]
async fn a_choice_by_the_clock_between_agents_of_one_name_is_explained() {
    let report = changing_after(Duration::from_secs(600)).run(ticket()).await;
    assert_fails(&report, &["Read the clock", "different names"]);
}

#[tokio::test]
async fn a_longer_downtime_finds_a_choice_that_changes_after_a_day() {
    let day = Duration::from_secs(24 * 3600);
    let drill = changing_after(day).downtime(2 * day);
    assert_fails(&drill.run(ticket()).await, &["Read the clock"]);
}
