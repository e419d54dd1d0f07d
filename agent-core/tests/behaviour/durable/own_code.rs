//! Agents that the user's code runs under locks, time-outs, fallbacks and spawns.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::*;

type Text = Agent<String, String>;

#[derive(Clone, Default)]
struct Counter(Arc<AtomicUsize>);

impl Counter {
    fn next(&self) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}

fn paying() -> ScriptedModel {
    let pay = script().reply_with(|request| {
        let what = request.messages()[0].content().text();
        Ok(Reply::call("pay", json!({"what": what})))
    });
    pay.say("done").by_turn()
}

/// Pays its input, and asks a person first if that has "ask" in it.
fn bank(name: &'static str, model: impl Model, ledger: &Log) -> Text {
    let bank: Text = agent! {
        model model;
        clone ledger;
        /// Pay.
        tool pay(what: String) { ledger.add(format!("{name} {what}")) }
        hook tool_call |call| match call.arguments().to_string().contains("ask") {
            true => Decision::ask("money"),
            false => Decision::proceed(),
        };
    };
    bank.named(name)
}

/// A repeatable skill, whose code is told how often it has run before.
fn skill<F>(code: impl Fn(usize) -> F + Send + Sync + 'static) -> Text
where
    F: Future<Output = Result<String, BoxError>> + Send,
{
    let runs = Counter::default();
    agent! {
        /// Work.
        #[repeatable]
        skill work async |_: String| -> Result<String, BoxError> { code(runs.next()).await };
    }
}

async fn approve(store: &Store, what: &str) {
    let open = store.approvals().await.unwrap();
    let wanted = open.iter().find(|open| open.arguments()["what"] == what);
    store.approve(wanted.unwrap().id(), "ada").await.unwrap();
}

/// Two members that each take the one permit after a delay, which is by the stretch.
fn sharing_a_permit(
    delays: [[u64; 2]; 2],
    ledger: &Log,
    store: &Store,
) -> agent_core::Durable<String, Vec<String>> {
    let permit = Arc::new(Semaphore::new(1));
    let members = [("ask", delays[0]), ("free", delays[1])].map(|(what, delays)| {
        let (bank, permit) = (bank("a", paying(), ledger), permit.clone());
        skill(move |before| {
            let (run, permit) = (bank.run(what.to_owned()), permit.clone());
            async move {
                sleep(delays[before.min(1)]).await;
                let _held = permit.acquire().await?;
                Ok(run.await?)
            }
        })
    });
    fan_out(members).durable(store, "desk")
}

#[tokio::test(start_paused = true)]
async fn a_replay_does_not_wait_for_code_that_waits_for_a_lock_of_an_unfinished_member() {
    let (store, ledger) = (Store::memory(), Log::default());
    let desk = sharing_a_permit([[5, 0], [0, 5]], &ledger, &store);
    desk.run("key", "go".into()).await.unwrap();
    approve(&store, "ask").await;
    let progress = unless_stuck(desk.resume("key")).await;
    assert!(matches!(progress, Ok(Progress::Done(_))));
    assert_eq!(ledger.lines(), ["a free", "a ask"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_reaches_a_run_that_is_still_in_memory() {
    let (store, ledger) = (Store::memory(), Log::default());
    let desk = sharing_a_permit([[0, 0], [1, 1]], &ledger, &store);
    let answer = async {
        sleep(30).await;
        approve(&store, "ask").await;
    };
    let (progress, ()) = tokio::join!(unless_stuck(desk.run("key", "go".into())), answer);
    assert!(matches!(progress, Ok(Progress::Done(_))));
    assert_eq!(ledger.lines(), ["a ask", "a free"]);
}

#[tokio::test(start_paused = true)]
async fn an_approval_stays_open_when_a_stretch_ends_before_its_run_is_reached() {
    let (store, ledger) = (Store::memory(), Log::default());
    let bank = bank("a", paying(), &ledger);
    let desk = skill(move |before| {
        let [one, two, three] = ["ask 1", "ask 2", "ask 3"].map(|what| bank.run(what.to_owned()));
        let three = async move {
            if before == 1 {
                sleep(60).await;
            }
            three.await
        };
        async { Ok(tokio::try_join!(one, two, three)?.0) }
    });
    let desk = desk.durable(&store, "desk");
    start(&desk).await.unwrap();
    for what in ["ask 1", "ask 3", "ask 2"] {
        approve(&store, what).await;
        desk.resume("key").await.unwrap();
    }
    assert_eq!(ledger.lines(), ["a ask 1", "a ask 3", "a ask 2"]);
}

#[tokio::test(start_paused = true)]
async fn p17_a_renamed_agent_does_not_pay_again_and_a_rollback_goes_on() {
    let (store, ledger) = (Store::memory(), Log::default());
    let deploy = |name| {
        let (first, last) = (
            bank(name, paying(), &ledger),
            bank("mail", paying(), &ledger),
        );
        let desk = skill(move |_| {
            let runs = (first.run("bill".into()), last.run("ask".into()));
            async {
                runs.0.await?;
                Ok(runs.1.await?)
            }
        });
        desk.durable(&store, "desk")
    };
    start(&deploy("payer")).await.unwrap();
    approve(&store, "ask").await;
    let error = deploy("cashier").resume("key").await.unwrap_err();
    assert_has(
        &error,
        "`cashier` could repeat the calls of a run of `payer`",
    );
    done(deploy("payer").resume("key").await);
    assert_eq!(ledger.lines(), ["payer bill", "mail ask"]);
}

/// Hangs at its first request.
struct SlowOnce(Counter, ScriptedModel);

impl Model for SlowOnce {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        if self.0.next() == 0 {
            sleep(100).await;
        }
        self.1.complete(request).await
    }
}

#[tokio::test(start_paused = true)]
async fn p17_a_run_that_a_skill_timed_out_times_out_again_and_never_pays() {
    let (store, ledger) = (Store::memory(), Log::default());
    let slow = bank("a", SlowOnce(Counter::default(), paying()), &ledger);
    let first = skill(move |_| {
        let run = timeout(secs(10), slow.run("bill".into()));
        async { Ok(run.await.unwrap_or(Ok("ask".into()))?) }
    });
    let desk = first
        .then(bank("b", paying(), &ledger))
        .durable(&store, "desk");
    start(&desk).await.unwrap();
    approve(&store, "ask").await;
    done(desk.resume("key").await);
    assert_eq!(ledger.lines(), ["b ask"]);
}

#[tokio::test(start_paused = true)]
async fn p17_runs_that_differ_only_by_their_context_need_keys() {
    for has_keys in [false, true] {
        let (store, ledger) = (Store::memory(), Log::default());
        let bank = bank("a", paying(), &ledger);
        let desk = skill(move |_| {
            let [one, two] = [1_u8, 2].map(|invoice| {
                let run = bank.run("bill".into()).context(invoice);
                if has_keys { run.key(invoice) } else { run }
            });
            async { Ok(one.await? + &two.await?) }
        });
        match start(&desk.durable(&store, "desk")).await {
            Ok(_) => assert!(has_keys),
            Err(error) => assert_has(&error, "differ only by their context"),
        }
        assert_eq!(ledger.lines().len(), if has_keys { 2 } else { 1 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_asks_an_agent_again_whose_answer_the_code_rejected() {
    let counter = || -> Text {
        agent! { model script().say("many").say("42"); }
    };
    let (store, inner) = (Store::memory(), counter());
    let by_tool: Text = agent! {
        model script().call("count", json!({})).say("done").by_turn();
        /// Count.
        #[repeatable]
        tool count() -> Result<u64, BoxError> { Ok(inner.run("go".into()).await?.parse()?) }
        on_tool_error |_| Recovery::retry(1);
    };
    done(start(&by_tool.durable(&store, "tool")).await);

    let inner = counter();
    let by_skill = skill(move |_| {
        let run = inner.run("go".into());
        async { Ok(run.await?.parse::<u64>()?.to_string()) }
    });
    let desk = by_skill.durable(&store, "skill");
    start(&desk).await.unwrap_err();
    desk.retry("key").await.unwrap();
    assert_eq!(done(desk.resume("key").await), "42");
}

#[tokio::test(start_paused = true)]
async fn p17_a_handler_that_has_paid_another_way_and_failed_goes_on_and_the_tool_does_not() {
    for is_idempotent in [false, true] {
        let (store, ledger, tries) = (Store::memory(), Log::default(), Counter::default());
        let model = script().call("pay", json!({"what": "bill"}));
        let model = model
            .fail(model_error(ModelErrorKind::BadRequest))
            .say("done");
        let fallback = bank("b", model, &ledger);
        let pay = tools! {
            clone ledger;
            /// Pay.
            tool pay(what: String) -> Result<(), DbDown> {
                if tries.next() == 0 { Err(DbDown) } else { ledger.add(what); Ok(()) }
            }
        };
        let desk: Text = agent! {
            model paying();
            tools if is_idempotent { pay.idempotent() } else { pay };
            on_tool_error |_| Recovery::retry(1);
            on_tool_error("pay") async |_| Ok(Recovery::value(fallback.run("bill".into()).await?));
        };
        let desk = desk.durable(&store, "desk");
        let error = start(&desk).await.unwrap_err();
        assert_has(&error, "a handler made calls and did not finish: `pay`");
        desk.retry("key").await.unwrap();
        done(desk.resume("key").await);
        assert_eq!(ledger.lines(), ["b bill"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_spawned_run_that_outlives_the_durable_one_finishes_or_pages() {
    for (what, paid, pages) in [("bill", 1, 0), ("ask", 0, 1)] {
        let ledger = Log::default();
        let bank = bank("a", paying().latency(secs(5)), &ledger);
        let paged = observed(&bank);
        let desk = skill(move |_| {
            tokio::spawn(bank.run(what.to_owned()));
            async {
                sleep(1).await;
                Ok("started".into())
            }
        });
        done(start(&desk.durable(&Store::memory(), "desk")).await);
        sleep(60).await;
        assert_eq!((ledger.lines().len(), paged.lines().len()), (paid, pages));
    }
}
