use agent_core::prelude::*;
use agent_core::{Cost, Price};

use super::billed;
use crate::support::*;

fn only(tools: &'static [&'static str]) -> Listeners {
    listeners! {
        hook model_request |_| Decision::patch(RequestPatch::new().tools(tools.iter().copied()))
    }
}

fn offered(model: &ScriptedModel) -> Vec<String> {
    let names = |tools: &[ToolSpec]| {
        tools
            .iter()
            .map(ToolSpec::name)
            .collect::<Vec<_>>()
            .join(" ")
    };
    model
        .requests()
        .iter()
        .map(|request| names(&request.tools))
        .collect()
}

#[tokio::test]
async fn p7_a_tool_that_a_patch_left_out_does_not_run_and_other_runs_keep_it() {
    let (log, model) = (
        Log::default(),
        script().call("add", one_and_two()).say("done").repeat(),
    );
    let agent = with_tools(model.clone(), Budget::new(), &log);
    let guest = agent
        .run("go")
        .attach(only(&["nap", "made_up"]))
        .report()
        .await;
    assert_has(
        result_texts(&guest.messages)[0],
        "no such tool; the tools are `nap`",
    );
    assert!(log.lines().is_empty());

    agent.run("go").await.unwrap();
    assert_eq!(log.lines(), ["add 1 2"]);
    assert_eq!(
        offered(&model),
        ["nap", "nap", "add broken nap", "add broken nap"]
    );
}

#[tokio::test]
async fn a_later_patch_narrows_the_tools_and_never_widens_them() {
    let (log, model) = (Log::default(), script().say("done"));
    let agent = with_tools(model.clone(), Budget::new(), &log);
    agent.attach(only(&["add", "nap"]));
    agent.attach(listeners! {
        clone log;
        hook model_request |request| {
            log.add(request.tools().collect::<Vec<_>>().join(" "));
            Decision::proceed()
        }
    });
    agent
        .run("go")
        .attach(only(&["nap", "broken"]))
        .await
        .unwrap();
    assert_eq!(log.lines(), ["add nap"]);
    assert_eq!(offered(&model), ["nap"]);
}

#[tokio::test]
async fn with_no_tool_left_only_those_that_the_history_calls_are_declared() {
    let model = script().call("add", one_and_two()).reply_with(|request| {
        let declared: Vec<_> = request
            .declared_tools()
            .iter()
            .map(ToolSpec::name)
            .collect();
        Ok(Reply::text(format!(
            "{} {declared:?}",
            request.tools().len()
        )))
    });
    let agent = with_tools(model, Budget::new(), &Log::default());
    assert_eq!(
        agent.run("go").attach(only(&[])).await.unwrap(),
        r#"0 ["add"]"#
    );
}

#[tokio::test(start_paused = true)]
async fn a_patched_model_answers_one_request_with_the_agents_retries_and_its_own_price() {
    let large = script()
        .named("large")
        .fail(model_error(ModelErrorKind::Overloaded));
    let large = large
        .reply(billed(Reply::call("add", one_and_two())))
        .priced(Price::per_million(1.0, 0.0));
    let small = script()
        .named("small")
        .say("done")
        .priced(Price::per_million(9.0, 9.0));
    let agent = with_tools(small, Budget::new(), &Log::default());
    agent.attach(listeners! {
        hook model_request |request| match request.turn() {
            1 => Decision::patch(RequestPatch::new().model(large.clone())),
            _ => Decision::proceed(),
        }
    });
    let mut events = agent.events();
    assert_eq!(
        agent.run("go").report().await.usage.cost,
        Some(Cost::dollars(0.001))
    );
    let events = waiting(&mut events);
    let replies = events
        .iter()
        .filter(|event| event.kind() == EventKind::MessageEnd);
    let models: Vec<_> = replies
        .map(|event| payload(event)["model"].take())
        .collect();
    assert_eq!(models, ["large", "small"]);
}

#[tokio::test]
async fn a_test_host_shows_what_a_hook_allows_and_which_model_it_chose() {
    let hooks = only(&["search"]).attach(listeners! {
        hook model_request |_| Decision::patch(RequestPatch::new().model(script().named("small")))
    });
    let HookOutcome::Allowed(request) = TestHost::new(hooks).model_request("", []).await else {
        panic!("the hooks let it through");
    };
    assert!(request.allows("search") && !request.allows("refund"));
    assert_eq!(request.chosen_model(), Some("small"));
}
