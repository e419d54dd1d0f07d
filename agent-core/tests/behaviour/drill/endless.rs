//! A drill ends with a message, whatever the code that it runs does.

use std::sync::mpsc;

use super::*;

const SOON: Duration = Duration::from_millis(300);
const STUCK: &str = "The run never ends. Its process is still at work after";

/// Gives a call that blocks until the sender is dropped, so that no thread outlives its test.
fn blocker() -> (mpsc::Sender<()>, impl Fn() + Clone + Send + Sync) {
    let (hold, released) = mpsc::channel();
    let released = Arc::new(Mutex::new(released));
    (hold, move || _ = released.lock().unwrap().recv())
}

#[tokio::test]
async fn a_hook_whose_reason_keeps_changing_never_ends() {
    let report = drill(|bank| {
        let desk = careful(refunding(), bank);
        desk.hook_tool_call(|_| Decision::ask(format!("at {:?}", std::time::Instant::now())));
        desk
    })
    .await;
    assert_fails(
        &report,
        &["`refund` asks for approval again", "give the same reason"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_spins_stops_the_drill_at_its_trial() {
    let spinning = |bank: Bank| {
        let desk = careful(refunding(), bank.clone());
        desk.attach(listeners! {
            on_tool_error async |_| {
                while bank.payments() == 0 { tokio::task::yield_now().await }
                Recovery::value("Paid.")
            };
        });
        desk
    };
    // The trials before it must have time to pass on a busy machine.
    let drill = drill_of(spinning).watchdog(Duration::from_secs(2));
    let report = drill.run(ticket()).await;
    assert_fails(&report, &[STUCK, "stopped at the trial that never ends"]);
    let (last, earlier) = report.trials().split_last().unwrap();
    assert!(
        !last.passed() && earlier.iter().all(DrillTrial::passed),
        "{report}"
    );
    assert!(report.left_out().any(|name| name == "fail-model-2"));
}

#[tokio::test]
async fn a_blocking_task_that_does_not_return_never_ends_on_either_clock() {
    let (_hold, block) = blocker();
    let desk = move |bank| {
        tokio::task::spawn_blocking(block.clone());
        careful(refunding(), bank)
    };
    for drill in [drill_of(desk.clone()), drill_of(desk).real_time()] {
        let report = drill.watchdog(SOON).run(ticket()).await;
        assert_fails(&report, &[STUCK, "`spawn_blocking`"]);
    }
}

#[tokio::test]
async fn a_hook_that_blocks_its_thread_never_ends() {
    let (_hold, block) = blocker();
    let desk = move |bank| {
        let (desk, block) = (careful(refunding(), bank), block.clone());
        desk.hook_tool_call(move |_| {
            block();
            Decision::proceed()
        });
        desk
    };
    assert_fails(&drill_of(desk).watchdog(SOON).run(ticket()).await, &[STUCK]);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_waits_for_ever_is_given_up() {
    let drill = unchecked(|bank| careful(refunding(), bank))
        .check_async(async |_| std::future::pending::<()>().await)
        .watchdog(Duration::from_secs(1));
    assert_fails(&drill.run(ticket()).await, &["A check never ends"]);
}
