use agent_core::ErrorKind;
use agent_core::prelude::*;

use crate::support::*;

struct Tenant(&'static str);

fn systems(model: &ScriptedModel) -> Vec<String> {
    model
        .requests()
        .into_iter()
        .map(|request| request.system)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_prompt_is_made_once_for_each_run_from_its_context() {
    let (log, model) = (
        Log::default(),
        script()
            .fail(model_error(ModelErrorKind::Overloaded))
            .call("ping", json!({}))
            .say("done")
            .repeat(),
    );
    let agent: Chat = agent! {
        model model.clone();
        clone log;
        prompt |run| {
            log.add(run.session_id());
            run.context::<Tenant>().map_or("us", |tenant| tenant.0)
        };
        /// Ping.
        tool ping() {}
    };
    let mut events = agent.events();
    agent
        .run("go")
        .session_id("a")
        .context(Tenant("Acme"))
        .await
        .unwrap();
    agent.run("go").session_id("b").await.unwrap();
    assert_eq!(log.lines(), ["a", "b"]);
    assert_eq!(systems(&model), ["Acme", "Acme", "Acme", "us", "us", "us"]);
    assert_eq!(payload(&waiting(&mut events)[1])["prompt"], "Acme");
}

#[tokio::test]
async fn the_router_and_the_skill_share_one_making_of_the_agents_prompt() {
    let (log, model) = (Log::default(), script().say("refund").say("7"));
    let agent = agent! {
        "desk": &str -> u8;
        model model.clone();
        clone log;
        prompt async |_| { log.add("agent"); Ok::<_, DbDown>("For Acme.") };
        /// Refund.
        skill refund { prompt |run| { log.add("refund"); format!("As {}.", run.agent()) } }
        /// Chat.
        skill chat { prompt |_| { log.add("chat"); "Chat." } }
    };
    assert_eq!(agent.run("go").await.unwrap(), 7);
    assert_eq!(log.lines(), ["agent", "refund"]);
    let systems = systems(&model);
    assert_has(&systems[0], "For Acme.\n\nChoose the skill");
    assert_has(
        &systems[1],
        "For Acme.\n\nAs desk.\n\nGive your final answer as JSON",
    );
}

#[tokio::test]
async fn the_builder_mixes_fixed_and_made_prompts() {
    let model = script().say("done").repeat();
    let builder = || Chat::builder("desk").model(model.clone());
    let skill = || ModelSkill::new("work", "Work.");
    for builder in [
        builder()
            .prompt("A.")
            .skill(skill().prompt_async(async |_| Ok("B."))),
        builder()
            .prompt_fn(|_| Ok("A."))
            .skill(skill().prompt("B.")),
    ] {
        builder.build().unwrap().run("go").await.unwrap();
    }
    assert_eq!(systems(&model), ["A.\n\nB."; 2]);
}

#[tokio::test(start_paused = true)]
async fn p1_a_prompt_that_errs_panics_or_hangs_fails_the_run_once_before_any_request() {
    let model = script();
    let cases: [(Chat, &str); 4] = [
        (
            agent! { model model.clone(); prompt |_| Err::<String, _>(DbDown) },
            "the prompt could not be made; its closure failed: the database is down",
        ),
        (
            agent! { model model.clone(); prompt |_| panic!("oops") },
            "panicked: oops",
        ),
        (
            agent! { model model.clone(); prompt async |_| { sleep(99).await; "late" } },
            "timed out after 60s",
        ),
        (
            agent! {
                model model.clone();
                /// Work.
                skill work { #[timeout(secs(2))] prompt async |_| { sleep(99).await; "late" } }
            },
            "of skill `work` could not be made; its closure timed out after 2s",
        ),
    ];
    for (agent, words) in cases {
        let errors = observed(&agent);
        let error = agent.run("go").await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Prompt { .. }));
        assert_has(error, words);
        assert_eq!(errors.lines(), ["hook_failed"]);
    }
    assert_eq!(model.request_count(), 0);
}

#[tokio::test]
async fn no_prompt_is_made_for_an_input_that_is_blocked() {
    let agent: Chat =
        agent! { model script(); prompt |_| panic!("made"); hook input |_| Decision::block("no") };
    assert_eq!(
        agent.run("go").await.unwrap_err().stage(),
        Stage::PermissionDenied
    );
}
