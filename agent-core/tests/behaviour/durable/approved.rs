//! A call that a person was asked about runs only as that person approved it.

use agent_core::Value;

use super::*;

on_every_store! {
    p16_a_float_that_a_hook_patches_in_is_approved_once_and_paid_to_the_bit,
    p16_deeply_nested_arguments_are_refused_or_read_back_whole,
}

/// Has no gate yet.
fn cashier(model: ScriptedModel, ledger: &Log) -> Agent<String, String> {
    agent! {
        "cashier";
        model then_recite(model);
        clone ledger;
        /// Pay.
        tool pay(cents: u64) -> u64 { ledger.add(cents); cents }
    }
}

fn gated(agent: Agent<String, String>) -> Agent<String, String> {
    agent.attach(listeners! { hook tool_call |_| Decision::ask("money") });
    agent
}

#[tokio::test(start_paused = true)]
async fn p16_arguments_that_change_after_an_approval_ask_again_though_no_gate_asks() {
    let (store, ledger) = (Store::memory(), Log::default());
    let agent = || cashier(script().call("pay", json!({"cents": 9000})), &ledger);
    let approval = asked(start(&gated(agent()).durable(&store, "desk")).await);
    store.approve(approval.id(), "ada").await.unwrap();

    let desk = agent().durable(&store, "desk");
    desk.agent()
        .attach(listeners! { hook tool_call |_| Decision::patch(json!({"cents": 90000})) });
    let resumed = start(&desk).await;
    assert_eq!(ledger.lines(), [""; 0]);
    assert_eq!(asked(resumed).arguments(), &json!({"cents": 90000}));
}

#[tokio::test(start_paused = true)]
async fn p16_a_call_waits_for_its_answer_though_the_gate_has_stopped_asking() {
    let (store, ledger) = (Store::memory(), Log::default());
    let both = Reply::call("pay", json!({"cents": 1})).and_call("pay", json!({"cents": 2}));
    let agent = || cashier(script().reply(both.clone()), &ledger);
    let Ok(Progress::Waiting(open)) = start(&gated(agent()).durable(&store, "desk")).await else {
        panic!("it does not wait")
    };
    let about = |cents: u64| {
        let approval = open
            .iter()
            .find(|approval| approval.arguments()["cents"] == cents);
        approval.unwrap().id()
    };
    store.approve(about(1), "ada").await.unwrap();

    let desk = agent().durable(&store, "desk");
    let resumed = start(&desk).await;
    assert_eq!(ledger.lines(), ["1"]);
    assert_eq!(asked(resumed).id(), about(2));
    store.deny(about(2), "ada", "one is enough").await.unwrap();
    assert_has(done(start(&desk).await), "one is enough");
    assert_eq!(ledger.lines(), ["1"]);
}

async fn p16_a_float_that_a_hook_patches_in_is_approved_once_and_paid_to_the_bit(store: Store) {
    const CONVERTED: f64 = 108.473_372_000_000_01;
    let ledger = Log::default();
    let desk = agent! {
        "desk": String -> String;
        model script().call("pay", json!({"euros": 100})).say("done").by_turn();
        clone ledger;
        /// Pay.
        tool pay(euros: f64) { ledger.add(euros.to_bits()) }
        hook tool_call |_| Decision::patch(json!({"euros": CONVERTED}));
        hook tool_call |_| Decision::ask("money");
    }
    .durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    assert_eq!(done(start(&desk).await), "done");
    assert_eq!(ledger.lines(), [CONVERTED.to_bits().to_string()]);
}

#[tokio::test(start_paused = true)]
async fn nobody_is_asked_about_arguments_that_the_tool_cannot_take() {
    let (store, ledger) = (Store::memory(), Log::default());
    let model = script()
        .call("pay", json!({"cents": "lots"}))
        .call("pay", json!({"cents": 10}));
    let desk = gated(cashier(model, &ledger)).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    assert_eq!(approval.arguments(), &json!({"cents": 10}));
    store.approve(approval.id(), "ada").await.unwrap();
    done(start(&desk).await);
    assert_eq!(ledger.lines(), ["10"]);
}

async fn p16_deeply_nested_arguments_are_refused_or_read_back_whole(store: Store) {
    for depth in [20, 122, 124, 125, 126, 127, 128] {
        let (ledger, name) = (Log::default(), format!("desk-{depth}"));
        let tree = (1..depth).fold(json!(1), |inner, _| json!([inner]));
        let desk = gated(agent! {
            model script().call("plant", json!({"tree": tree})).say("done").by_turn();
            clone ledger;
            /// Plant.
            tool plant(tree: Value) { ledger.add(tree) }
        })
        .durable(&store, name);
        let mut planted = Vec::new();
        if let Progress::Waiting(open) = start(&desk).await.unwrap() {
            assert_eq!(open[0].arguments()["tree"], tree);
            store.approve(open[0].id(), "ada").await.unwrap();
            planted.push(tree.to_string());
        }
        assert_eq!(done(start(&desk).await), "done");
        assert_eq!(ledger.lines(), planted);
        assert!(depth > 20 || !planted.is_empty());
    }
}
