//! What a run allocates and keeps. The counts are exact, so a leak shows without the benchmark's
//! million rounds.

use agent_core::prelude::*;
use allocation_counter::AllocationInfo;
use tracing::subscriber::NoSubscriber;

use crate::support::*;

/// Calls `work` for a while to fill queues and caches, and then measures as many calls again.
fn settled(rounds: usize, mut work: impl AsyncFnMut()) -> AllocationInfo {
    let _untraced = trace_to(NoSubscriber::new());
    let runtime = paused_runtime();
    let mut repeat = || (0..rounds).for_each(|_| runtime.block_on(work()));
    repeat();
    allocation_counter::measure(repeat)
}

fn adder() -> Chat {
    agent! {
        model ScriptedModel::new().call("add", one_and_two()).say("3").repeat();
        /// Add two numbers.
        tool add(a: i64, b: i64) -> i64 { a + b }
    }
}

fn allocations_of_a_run(agent: &Chat) -> u64 {
    settled(1, async || assert_eq!(agent.run("go").await.unwrap(), "3")).count_total
}

#[test]
fn a_tool_turn_and_the_answer_take_few_allocations() {
    let allocations = allocations_of_a_run(&adder());
    assert!((1..=60).contains(&allocations), "{allocations}");
}

#[test]
fn runs_keep_nothing_however_they_end() {
    let inner =
        agent! { "inner": String -> String; model ScriptedModel::new().say("fine").repeat() };
    let model = ScriptedModel::new()
        .call("inner", json!({"input": "x"}))
        .say("done");
    let agent: Chat = agent! {
        model model.fail(model_error(ModelErrorKind::Quota)).stall().stall().repeat();
        tools inner.as_tool("Delegate.");
        on_error async |_| { sleep(2).await; Err("broken".into()) }
        on_event async |_| tokio::task::yield_now().await;
    };
    let _never_read = agent.events().capacity(0);
    let kept = settled(200, async || {
        agent.run("succeeds").await.unwrap();
        tokio::time::timeout(secs(1), agent.run("is dropped while its listener runs"))
            .await
            .unwrap_err();
        tokio::time::timeout(secs(1), agent.run("is dropped in a model call"))
            .await
            .unwrap_err();
        let token = CancellationToken::new();
        let cancelling = async { (sleep(1).await, token.cancel()) };
        let (cancelled, _) = tokio::join!(
            agent.run("is cancelled").cancel_on(token.clone()),
            cancelling
        );
        assert_eq!(cancelled.unwrap_err().stage(), Stage::Cancelled);
        agent.drain().await;
    });
    assert_eq!(kept.bytes_current, 0);
}

#[test]
fn attaching_and_subscribing_keep_nothing_once_undone() {
    let agent = adder();
    let kept = settled(1000, async || {
        agent.on_error(|_| ()).detach();
        drop(
            agent
                .hook_tool_call_async(|_| async { Decision::proceed() })
                .scoped(),
        );
        drop(agent.events());
    });
    assert_eq!(kept.bytes_current, 0);
}

/// Copying all that came before is how a session turns quadratic, and shows in the bytes allocated.
#[test]
fn a_long_session_costs_in_proportion_to_its_runs() {
    let bytes = |runs| {
        let session = async || {
            let mut chat = adder().session();
            for _ in 0..runs {
                chat.run("go").await.unwrap();
            }
        };
        settled(1, session).bytes_total
    };
    let (short, long) = (bytes(256), bytes(8 * 256));
    assert!(long < 10 * short, "{long} bytes against {short}");
}
