//! Runs with a given history, an inbox, validators, compaction and prices, in a journal.

use agent_core::{Check, Limiter, Price};

use super::*;

struct Tenant(&'static str);

fn desk(model: impl Model) -> Agent<&'static str, u32> {
    let limiter = Limiter::new().requests_per_minute(1);
    agent! {
        "desk";
        model model.priced(Price::per_million(1.0, 0.0)).limited(&limiter);
        prompt |run| run.context::<Tenant>().unwrap().0;
        budget Budget::new().repairs(1);
        compaction Compaction::summarize().above(400);
        /// Settle.
        #[finishes]
        tool settle(cents: u32) -> u32 { cents }
        /// Look.
        #[max_output(100)]
        tool look() -> String { "secret ".repeat(100) }
        /// Refund.
        tool refund() {}
        validate |cents| Check::fail(format!("{cents} is too much"));
        hook model_request |_| Decision::patch(RequestPatch::new().tools(["settle", "look"]));
    }
}

/// A run that uses all of it, and fails.
async fn record(journal: Journal) -> agent_core::Report<u32> {
    let billed = |reply: Reply| reply.usage(Usage::new(100, 0));
    let model = script()
        .say("a secret summary")
        .reply(billed(Reply::call("look", json!({}))))
        .reply(billed(Reply::text("7")))
        .reply(billed(Reply::call("settle", json!({"cents": 9}))));
    let signed = Reply::text("secret").provider_data("here", json!("reasoning"));
    let history = [
        Message::user("secret ".repeat(300)),
        Message::Assistant(signed.message().clone()),
    ];
    let run = desk(model)
        .run("go")
        .history(history)
        .context(Tenant("Acme"));
    let inbox = run.inbox();
    inbox.send("secret one").unwrap();
    let run = run.on_tool_use(move |_| _ = inbox.send("secret two"));
    run.attach(journal).report().await
}

#[tokio::test(start_paused = true)]
async fn a_shaped_run_replays_to_the_same_error_and_messages() {
    let scratch = Scratch::new();
    let recorded = record(scratch.journal().with_content()).await;
    let error = recorded.result.unwrap_err();
    assert_has(&error, "9 is too much");
    assert_eq!(
        recorded.messages[0].content(),
        "Summary of earlier turns: a secret summary"
    );
    assert!(!scratch.text().contains("reasoning"));

    let replay = Replay::load(&scratch.path, error.id()).unwrap();
    let run = replay.session(&desk(replay.clone())).unwrap().run("go");
    replay.send_to(run.inbox());
    let again = run
        .context(Tenant("Acme"))
        .replace_tools(replay.tools())
        .report()
        .await;
    assert_eq!(again.result.unwrap_err().to_string(), error.to_string());
    assert_eq!(
        (again.messages, again.usage),
        (recorded.messages, recorded.usage)
    );

    let replay = Replay::load(&scratch.path, error.id()).unwrap();
    let without_inbox = desk(replay).run("go").context(Tenant("Acme")).await;
    assert_has(
        without_inbox.unwrap_err(),
        "a message from the inbox was \"secret one\"",
    );
}

#[tokio::test(start_paused = true)]
async fn without_content_a_journal_has_no_history_inbox_or_summary() {
    let scratch = Scratch::new();
    record(scratch.journal()).await.result.unwrap_err();
    assert_has(scratch.text(), "\"cost\":300000000");
    assert!(!scratch.text().contains("secret"));
}

#[tokio::test]
async fn a_later_run_of_an_edited_session_replays_from_the_edit() {
    let chat = |model: AnyModel| -> Chat {
        agent! { model model }
    };
    let (scratch, agent) = (
        Scratch::new(),
        chat(AnyModel::new(script().say("one").say("two"))),
    );
    agent.attach(scratch.journal().with_content());
    let mut session = agent.session();
    session.run("a").await.unwrap();
    session
        .set_messages([Message::user("edited"), Message::assistant("one")])
        .unwrap();
    session.run("b").await.unwrap();
    let error = session.run("c").await.unwrap_err();

    let replay = Replay::load(&scratch.path, error.id()).unwrap();
    assert_eq!(
        replay.session(&agent).unwrap().messages(),
        session.messages()
    );
}

#[cfg(feature = "cli")]
#[tokio::test(start_paused = true)]
async fn the_report_page_shows_cost_waits_and_the_inbox() {
    let scratch = Scratch::new();
    for _ in 0..2 {
        record(scratch.journal().with_content())
            .await
            .result
            .unwrap_err();
    }
    let unpriced: Chat = agent! { model script().reply(Reply::text("hi").usage(Usage::new(1, 1))) };
    unpriced.run("go").attach(scratch.journal()).await.unwrap();

    let page = scratch.report();
    for part in [
        "They cost <strong>$0.0006</strong>, without 1 that used a model with no price.",
        "tokens 300 · $0.0003",
        "(scripted, 100 tokens, $0.0001)",
        "waited 61800 ms",
        "2 messages were given",
        "secret two",
    ] {
        assert_has(&page, part);
    }
}

#[tokio::test]
async fn a_run_that_went_on_without_its_old_reasoning_replays() {
    let scratch = Scratch::new();
    let model = script()
        .reply(Reply::call("add", one_and_two()).provider_data("here", json!("reasoning")))
        .fail(model_error(ModelErrorKind::BadRequest))
        .say("3");
    let run = with_tools(model, Budget::new(), &Log::default()).run("go");
    assert_eq!(
        run.attach(scratch.journal().with_content()).await.unwrap(),
        "3"
    );
    let replay = Replay::load(&scratch.path, scratch.events()[0].run_id()).unwrap();
    let again = with_tools(replay, Budget::new(), &Log::default());
    assert_eq!(again.run("go").await.unwrap(), "3");
}
