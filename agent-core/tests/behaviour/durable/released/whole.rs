//! What the sample of a store's tables holds, and how it must go on. SQLite and Postgres share it.
//! The names and inputs here are part of the samples, so they must not change.

use std::time::{SystemTime, UNIX_EPOCH};

use agent_core::{Filter, Settlement, Submission};

use super::*;

/// A sample's times are moved back to this one, in January 2020. So its scheduled run and its page
/// are due by the clock of any machine.
const WRITTEN_AT: u128 = 1_577_836_800_000;

/// The input is a tool's name and an amount for each call. The answer recites the history, without
/// the earlier answers. An amount that ends in 2 needs an approval, and a transfer times out only
/// while the sample is written.
fn desk(store: &Store, ledger: &Log, is_writer: bool) -> Desk {
    let model = script().reply_with(|request| {
        let said = request.messages().iter().map(|it| it.content().text());
        let mut said = Vec::from_iter(said.filter(|text| !text.is_empty()));
        let input = said.last().unwrap().split_once(' ');
        let Some((tool @ ("pay" | "transfer"), amounts)) = input else {
            said.retain(|text| !text.contains('|'));
            return Ok(Reply::text(said.join("|")));
        };
        let cents = |amount: &str| json!({"cents": amount.parse::<u64>().unwrap()});
        let mut arguments = amounts.split(' ').map(cents);
        let first = Reply::call(tool, arguments.next().unwrap());
        Ok(arguments.fold(first, |reply, more| reply.and_call(tool, more)))
    });
    let agent = agent! {
        "clerk";
        model model.repeat();
        clone ledger;
        /// Pay.
        tool pay(cents: u64) -> u64 {
            ledger.add(format!("paid {cents}"));
            cents
        }
        /// Transfer.
        #[timeout(secs(1))]
        tool transfer(cents: u64, #[context] cx: &ToolContext) -> u64 {
            ledger.add(format!("transferred {cents} under {}", cx.idempotency_key()));
            if is_writer {
                std::future::pending::<()>().await;
            }
            cents
        }
        hook tool_call |call| match call.arguments()["cents"].as_u64() {
            Some(cents) if cents % 10 == 2 => Decision::ask("it is money"),
            _ => Decision::proceed(),
        };
    };
    agent.durable(store, "desk")
}

async fn submit(desk: &Desk, key: &str, input: &str, submission: Submission) {
    let submitting = desk.submit_with(key, input.to_owned(), submission);
    submitting.await.unwrap();
}

fn in_chat() -> Submission {
    Submission::new().session("chat").label("tenant", "acme")
}

/// Leaves a run in each state that a store keeps with no worker at it.
pub async fn fill(store: &Store) {
    let (ledger, tries) = (Log::default(), Log::default());
    let desk = desk(store, &ledger, true);
    desk.agent().attach(pager(store, &tries, usize::MAX));

    submit(&desk, "done", "pay 1", in_chat()).await;
    done(desk.resume("done").await);
    submit(&desk, "waiting", "pay 2", in_chat()).await;
    asked(desk.resume("waiting").await);
    submit(&desk, "queued", "pay 3", in_chat()).await;

    let later = Submission::new().not_before(SystemTime::now() + secs(3_600));
    submit(&desk, "scheduled", "pay 4", later).await;

    let approval = asked(desk.run("amended", "pay 12".to_owned()).await);
    let approving = store.approve_with(approval.id(), "ada", json!({"cents": 7}));
    approving.await.unwrap();
    desk.send("amended", "thanks").await.unwrap();

    let failing = desk.run("failed", "transfer 5 6".to_owned());
    assert_eq!(failing.await.unwrap_err().unknown_calls().len(), 2);
    let calls = store.unsettled().await.unwrap();
    let first = calls.iter().find(|call| call.arguments()["cents"] == 5);
    let key = first.unwrap().idempotency_key();
    let settling = store.settle(key, "ada", Settlement::done("receipt"));
    settling.await.unwrap();
    assert!(!tries.lines().is_empty());
}

/// Moves the times in the dump of a store that was filled from `began` on.
pub fn backdated(dump: &str, began: SystemTime) -> String {
    let began = began.duration_since(UNIX_EPOCH).unwrap().as_millis();
    let times = began..began + secs(2 * 3_600).as_millis();
    let mut moved = String::new();
    for piece in dump.split_inclusive(|it: char| !it.is_ascii_alphanumeric()) {
        let word = piece.trim_end_matches(|it: char| !it.is_ascii_alphanumeric());
        match word
            .parse::<u128>()
            .ok()
            .filter(|time| times.contains(time))
        {
            Some(time) => moved += &piece.replace(word, &(time - began + WRITTEN_AT).to_string()),
            None => moved += piece,
        }
    }
    moved
}

async fn listed(store: &Store, filter: Filter) -> Vec<String> {
    let runs = store.runs(filter.agent("desk")).await.unwrap().items;
    let mut keys = Vec::from_iter(runs.iter().map(|run| run.key.to_string()));
    keys.sort();
    keys
}

/// Finds all that `fill` left, and takes each run to its end.
pub async fn finish(store: &Store) {
    let (ledger, pages) = (Log::default(), Log::default());
    let desk = desk(store, &ledger, false);
    let states = [
        ("done", RunState::Done),
        ("waiting", RunState::Waiting),
        ("queued", RunState::Queued),
        ("scheduled", RunState::Scheduled),
        ("amended", RunState::Ready),
        ("failed", RunState::Failed),
    ];
    for (key, state) in states {
        assert_eq!(listed(store, Filter::new().state(state)).await, [key]);
    }
    for of_chat in [
        Filter::new().session("chat"),
        Filter::new().label("tenant", "acme"),
    ] {
        assert_eq!(listed(store, of_chat).await, ["done", "queued", "waiting"]);
    }

    let error = desk.status("failed").await.unwrap().error.unwrap();
    desk.agent().attach(pager(store, &pages, 0));
    until(async || !pages.lines().is_empty()).await;

    let answer = async |key: &str| done(unless_stuck(desk.resume(key)).await);
    assert_eq!(answer("done").await, "pay 1|1");
    let approval = asked(desk.resume("waiting").await);
    assert_eq!(approval.arguments(), &json!({"cents": 2}));
    assert_eq!(approval.label("tenant"), Some("acme"));
    store.approve(approval.id(), "bob").await.unwrap();
    assert_eq!(answer("waiting").await, "pay 1|1|pay 2|2");
    assert_eq!(answer("queued").await, "pay 1|1|pay 2|2|pay 3|3");
    assert_eq!(desk.history("chat").await.unwrap().len(), 12);
    assert_eq!(answer("scheduled").await, "pay 4|4");

    let amended = desk.status("amended").await.unwrap().answered.remove(0);
    assert_eq!(amended.arguments(), &json!({"cents": 12}));
    assert_eq!(amended.answered_by().unwrap().0, "ada");
    assert!(answer("amended").await.ends_with("|thanks"));

    let [call] = &store.unsettled().await.unwrap()[..] else {
        panic!("one call was left unsettled");
    };
    let key = call.idempotency_key();
    let settling = store.settle(key, "bob", Settlement::repeat());
    settling.await.unwrap();
    assert_eq!(answer("failed").await, "transfer 5 6|receipt|6");

    submit(&desk, "new", "pay 8", Submission::new()).await;
    assert_eq!(answer("new").await, "pay 8|8");

    let repeated = format!("transferred 6 under {key}");
    assert_eq!(
        ledger.lines(),
        ["paid 2", "paid 3", "paid 4", "paid 7", &repeated, "paid 8"]
    );
    assert_eq!(pages.lines(), [&*error.id]);
    for (key, _) in states {
        let steps = json!(store.steps("desk", key).await.unwrap());
        assert_eq!(steps.as_array().unwrap().last().unwrap()["type"], "done");
    }
}
