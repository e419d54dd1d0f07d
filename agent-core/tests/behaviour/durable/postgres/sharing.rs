//! What many processes do to one store at once.

use agent_core::{Settlement, Submission, Value};
use futures_util::future::join_all;

use super::*;

pub(super) fn noter(store: &Store) -> Desk {
    agent! { "desk": String -> String; model script().say("noted").repeat() }.durable(store, "desk")
}

pub(super) fn chat() -> Submission {
    Submission::new().session("chat")
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn replicas_that_submit_cancel_retry_and_work_at_once_keep_a_sessions_turns() {
    let database = Database::new().await;
    let desks = join_all([(); 3].map(async |()| noter(&database.store().await))).await;
    let (pages, _workers): (Vec<_>, Vec<_>) = desks
        .iter()
        .map(|it| (observed(it.agent()), working(it)))
        .unzip();
    let meddle = async |desk: &Desk| {
        for number in 0..40 {
            let key = number.to_string();
            desk.submit_with(&key, key.clone(), chat()).await.unwrap();
            let earlier = (number / 2).to_string();
            for acted in [desk.cancel(&earlier).await, desk.retry(&earlier).await] {
                if let Err(error) = acted {
                    assert_eq!(error.kind(), StoreErrorKind::Conflict, "{error}");
                }
            }
        }
    };
    join_all(desks.iter().map(meddle)).await;
    unless_stuck(desks[0].work().until_idle()).await.unwrap();
    let history = desks[0].history("chat").await.unwrap();
    let said = history
        .iter()
        .filter_map(|it| it.content().text().parse().ok());
    let said: Vec<u32> = said.collect();
    assert!(said.is_sorted_by(|one, next| one < next), "{said:?}");
    assert!(said.ends_with(&Vec::from_iter(20..40)), "{said:?}");
    assert!(
        pages
            .iter()
            .flat_map(Log::lines)
            .all(|stage| stage == "cancelled")
    );
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn of_people_who_answer_or_settle_at_once_exactly_one_is_heard() {
    let (database, log) = (Database::new().await, Log::default());
    let stores = join_all([(); 4].map(|()| database.store())).await;
    cut_off(&stores[0], payer(&log)).await;
    let desk = asking(&log).durable(&stores[0], "desk");
    let error = start(&desk).await.unwrap_err();
    let (key, approval) = (
        error.unknown_calls()[0].idempotency_key(),
        asked(desk.run("other", "go".to_owned()).await),
    );
    let settled = join_all(
        stores
            .iter()
            .map(|it| it.settle(key, "ada", Settlement::done("1"))),
    );
    let answered = join_all(stores.iter().map(|it| it.approve(approval.id(), "ada")));
    let (settled, answered) = tokio::join!(settled, answered);
    for heard in [settled, answered] {
        let refused = heard.iter().filter_map(|it| it.as_ref().err());
        assert_eq!(
            Vec::from_iter(refused.map(|it| it.kind())),
            [StoreErrorKind::Conflict; 3]
        );
    }
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn text_that_jsonb_would_refuse_or_rewrite_comes_back_as_it_was() {
    let database = Database::new().await;
    let (store, odd) = (
        database.store().await,
        r#"{"z":1e2,"a":-0.0,"nul":"\u0000"}"#,
    );
    let (lone, log) = (r#"["\ud800",1e2,-0.0]"#, Log::default());
    let model = script().call("keep", json!({"value": odd.parse::<Value>().unwrap()}));
    let desk = agent! {
        "desk": String -> String;
        model then_recite(model);
        clone log;
        /// Keep.
        tool keep(value: Value) { log.add(value) }
        hook tool_call |_| Decision::ask("\0");
    }
    .durable(&store, "desk");
    let input = format!("\0 {lone}");
    let approval = asked(desk.run(lone, input.clone()).await);
    store.approve(approval.id(), "\0").await.unwrap();
    assert!(done(desk.resume(lone).await).starts_with(&input));
    assert_eq!(log.lines(), [odd.parse::<Value>().unwrap().to_string()]);

    type Raw = Box<serde_json::value::RawValue>;
    let echo = agent! {
        "echo": Raw -> Raw;
        /// Echo.
        #[repeatable]
        skill echo |input| Ok(serde_json::from_str(input.get())?);
    };
    let input = serde_json::from_str(lone).unwrap();
    let ended = echo.durable(&store, "echo").run("key", input).await;
    assert!(
        matches!(&ended, Ok(Progress::Done(raw)) if raw.get() == lone),
        "{ended:?}"
    );

    for (key, why) in [
        ("a\0b".to_owned(), "NUL"),
        ("k".repeat(5_000), "1000 bytes"),
    ] {
        assert_has(desk.submit(&key, "go".to_owned()).await.unwrap_err(), why);
    }
    assert_has(desk.status("a\0b").await.unwrap_err(), "NUL");
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_prune_and_an_erasure_at_once_remove_each_run_once() {
    let database = Database::new().await;
    let (desk, other) = (noter(&database.store().await), database.store().await);
    for _ in 0..12 {
        for key in ["a", "b", "c"] {
            desk.submit_with(key, "go".to_owned(), chat())
                .await
                .unwrap();
            done(desk.resume(key).await);
        }
        let (erased, pruned) = tokio::join!(desk.erase_session("chat"), other.prune(secs(0)));
        assert_eq!(erased.unwrap() + pruned.unwrap(), 3);
    }
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_store_that_may_have_few_connections_waits_for_its_own() {
    let database = Database::new().await;
    let role = database.url.rsplit_once('/').unwrap().1;
    let grants = format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'few' CONNECTION LIMIT 3; \
         GRANT CREATE ON DATABASE {role} TO {role}"
    );
    execute(&database.url, &grants).await;
    let url = format!("postgres://{role}:few@{}/{role}", database.address());
    let desk = noter(&Store::postgres(&url).await.unwrap());
    let (pages, _worker) = (observed(desk.agent()), working(&desk));
    let run = async |key: u32| {
        desk.submit(&key.to_string(), "go".to_owned())
            .await
            .unwrap();
        desk.result(&key.to_string()).await.unwrap()
    };
    assert_eq!(join_all((0..60).map(run)).await, ["noted"; 60]);
    assert_eq!(pages.lines(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_statement_that_the_server_says_was_cancelled_is_tried_again() {
    let database = Database::new().await;
    let desk = noter(&database.store().await);
    let cancel_once = "CREATE SEQUENCE tries; \
        CREATE FUNCTION cancel_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            IF nextval('public.tries') = 1 THEN RAISE query_canceled; END IF; RETURN NEW; END $$; \
        CREATE TRIGGER cancel_once BEFORE UPDATE ON agent_core.runs \
            FOR EACH ROW EXECUTE FUNCTION cancel_once()";
    let pool = database.pool(1).await;
    desk.submit("key", "go".to_owned()).await.unwrap();
    sqlx::raw_sql(cancel_once).execute(&pool).await.unwrap();
    desk.cancel("key").await.unwrap();
    let tries = sqlx::query_scalar("SELECT last_value FROM tries").fetch_one(&pool);
    assert_eq!(tries.await.ok(), Some(2_i64));
}
