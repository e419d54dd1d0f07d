//! A drill that has proved less than it seems to says so.

use super::*;

fn sound(bank: Bank) -> Desk {
    careful(refunding(), bank)
}

/// Looks something up so many times, and pays in the middle.
fn long(lookups: u64) -> impl Fn(Bank) -> Desk {
    let script = (0..=lookups).fold(ScriptedModel::new(), |script, id| match id == lookups / 2 {
        true => script.call("refund", json!({})),
        false => script.call("find", json!({"id": id})),
    });
    let script = script.say("Done.").by_turn();
    move |bank| {
        agent! {
            "desk";
            model script.clone();
            /// Find an order.
            #[repeatable]
            tool find(id: u64) -> u64 { id }
            /// Pay money back.
            tool refund() { bank.pay("") }
        }
    }
}

#[tokio::test]
async fn there_is_one_trial_for_every_fault_at_every_place() {
    let report = drill(sound).await;
    let (at_writes, others): (Vec<_>, Vec<_>) =
        (names(&report).into_iter()).partition(|name| name.contains("-write-"));
    assert_eq!(
        others,
        [
            "fail-model-1",
            "cancel-at-model-1",
            "fail-tool-refund-1",
            "cancel-at-tool-refund-1",
            "crash-in-tool-refund-1",
            "lose-answer-of-tool-refund-1",
            "time-out-tool-refund-1",
            "panic-in-tool-refund-1",
            "fail-model-2",
            "cancel-at-model-2"
        ]
    );
    let both = |write| ["before", "after"].map(|when| format!("crash-{when}-write-{write}"));
    assert_eq!(
        at_writes,
        Vec::from_iter((1..=at_writes.len() / 2).flat_map(both))
    );
    assert!(at_writes.len() >= 8, "{at_writes:?}");
    assert_says(
        trial(&report, "fail-model-2"),
        &["a person retries", "is done"],
    );
    assert_says(
        trial(&report, "cancel-at-model-1"),
        &["the run fails: cancelled"],
    );
    assert_says(report, &["No `on_error` listener heard"]);
}

#[tokio::test]
async fn a_drill_that_could_prove_nothing_fails() {
    assert_fails(&unchecked(sound).run(ticket()).await, &["it has no check"]);
    assert_fails(
        &drill_of(sound).max_trials(0).run(ticket()).await,
        &["no trial"],
    );
    assert_fails(
        &drill_of(sound).run_session("chat", []).await,
        &["no input"],
    );
    let misspelt = drill_of(sound).only("crash").run(ticket()).await;
    assert_fails(&misspelt, &["no trial named `crash`", "fail-model-1"]);
}

#[tokio::test]
async fn a_clean_run_that_fails_ends_the_drill() {
    let report = drill(|bank| careful(ScriptedModel::new().by_turn(), bank)).await;
    assert_fails(
        &report,
        &["its clean run failed", "the script has no step 1"],
    );
    assert_eq!(names(&report), ["clean"]);

    let unmet = unchecked(sound).check(|_| Err("the books are open"));
    assert_fails(
        &unmet.run(ticket()).await,
        &["its clean run failed", "the books are open"],
    );
}

#[tokio::test]
async fn likely_mistakes_in_the_drill_itself_are_explained() {
    let script = || ScriptedModel::new().call("refund", json!({})).say("Done.");
    assert_fails(
        &drill(move |bank| careful(script(), bank)).await,
        &["add `.by_turn()`"],
    );

    let own_store = |bank: &Bank, _: &Store| sound(bank.clone()).durable(&Store::memory(), "desk");
    let drill = Drill::new(Bank::default, own_store).check(|_| true);
    assert_fails(&drill.run(ticket()).await, &["another store"]);

    let waiting = |_| {
        agent! {
            "desk": String -> String;
            model refunding();
            /// Waits as for a socket that is slower than the drill's clock.
            #[timeout(Duration::from_secs(5))]
            tool refund() { std::future::pending::<()>().await }
        }
    };
    assert_fails(
        &drill_of(waiting).run(ticket()).await,
        &["add `.real_time()`"],
    );

    let exact = unchecked(sound).check(|bank| bank.payments() == 1);
    assert_fails(
        &exact.run(ticket()).await,
        &["put \"exactly once\" in `check_answer`"],
    );
}

#[tokio::test]
#[should_panic(expected = "it has no check")]
async fn assert_passed_panics_with_the_report() {
    unchecked(sound).run(ticket()).await.assert_passed();
}

#[tokio::test]
async fn a_bounded_drill_keeps_the_rare_tool_and_names_what_it_left_out() {
    let report = drill_of(long(12)).max_trials(24).run(ticket()).await;
    assert!(report.passed(), "{report}");
    assert_eq!(report.trials().len(), 24);
    assert!(trial(&report, "crash-in-tool-refund-1").needs_person());
    let (left_out, first) = (report.left_out().count(), report.left_out().next().unwrap());
    let all = left_out + 24;
    let said = format!("{left_out} of {all} trials were left out, and `max_trials({all})`");
    assert_says(&report, &[&said, first]);
}

#[tokio::test]
async fn a_trial_that_never_comes_to_its_fault_is_not_counted_as_passed() {
    let made = Mutex::new(0);
    let report = drill(move |bank| {
        let made = &mut *made.lock().unwrap();
        *made += 1;
        match *made {
            1 => sound(bank),
            _ => careful(ScriptedModel::new().say("No."), bank),
        }
    })
    .await;
    assert!(report.left_out().any(|name| name == "fail-tool-refund-1"));
    assert_says(report, &["never came to its fault"]);
}

#[tokio::test]
async fn ten_calls_are_drilled_whole_and_no_wait_takes_real_time() {
    let began = std::time::Instant::now();
    let report = drill(long(9)).await;
    println!("{} trials in {:?}", report.trials().len(), began.elapsed());
    assert_passes_whole(&report);
    // One lease of 15 s that was really waited for would take longer than this.
    assert!(began.elapsed() < Duration::from_secs(15));
}
