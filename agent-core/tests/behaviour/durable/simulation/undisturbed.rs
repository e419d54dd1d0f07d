//! Runs that are crashed at their writes, and held to the same run left undisturbed.
//!
//! No model here has a key, so P11 is in `files.rs`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::__private::{Fate, NextWrite, Processes, with_faults};
use agent_core::{AttachGuard, Status};

use super::dice::Dice;
use super::seeds;
use crate::durable::*;

/// What outlives the crashes, beside the store.
#[derive(Clone, Default)]
struct World {
    /// The idempotency key of each payment.
    ledger: Log,
    /// The arguments of each call that needed a yes and ran, and of each that got one.
    gated: Log,
    approved: Log,
    used: Log,
    announced: Log,
    /// The id of each error, but for those of the store.
    pages: Log,
    /// The same, from a listener that was attached in the middle of the run.
    late_pages: Log,
    /// The arguments of each call that has passed the outermost gate.
    passed: Log,
    /// Broken promises that were seen inside the run, where a panic would be caught.
    breaches: Log,
}

fn member(dice: &mut Dice, world: &World, is_repeatable: bool, depth: u8) -> Agent<String, String> {
    let tools = [
        "pay", "pay", "look", "look", "gated", "mended", "helper", "helper", "broken",
    ];
    let mut model = ScriptedModel::new().latency(Duration::from_millis(dice.below(2)));
    for _ in 0..dice.below(3) + u64::from(depth == 0) {
        let mut reply = Reply::text("");
        for _ in 0..=dice.below(3) {
            let (number, may_break) = (dice.below(1 << 30), dice.below(4) == 0);
            reply = match tools[dice.below(8 + u64::from(may_break)) as usize] {
                "helper" if depth == 0 => {
                    reply.and_call("helper", json!({"input": number.to_string()}))
                }
                "helper" => reply.and_call("look", json!({"number": number})),
                tool => reply.and_call(tool, json!({"number": number})),
            };
        }
        model = model.reply(reply.usage(Usage::new(dice.below(100), 7)));
    }
    let helper = (depth == 0).then(|| {
        member(dice, world, is_repeatable, 1)
            .named("helper")
            .as_tool("Helps.")
    });
    let World {
        ledger,
        gated,
        passed,
        breaches,
        ..
    } = world.clone();
    let effects = tools! {
        clone ledger, gated, passed, breaches;
        /// Pay.
        tool pay(number: u64, #[context] cx: &ToolContext) -> u64 {
            ledger.add(cx.idempotency_key());
            if !passed.lines().contains(&json!({"number": number}).to_string()) {
                breaches.add("P7");
            }
            sleep(number % 3).await;
            number
        }
        /// Pay, after a yes.
        tool gated(number: u64, #[context] cx: &ToolContext) -> u64 {
            ledger.add(cx.idempotency_key());
            gated.add(json!({"number": number}));
            number
        }
    };
    agent! {
        model then_recite(model);
        tools if is_repeatable { effects.repeatable() } else { effects };
        tools helper.unwrap_or_default();
        /// Look.
        #[repeatable]
        tool look(number: u64) -> u64 { sleep(number % 2).await; number }
        /// Fail or panic (P6), unless the number is 0.
        #[repeatable]
        tool mended(number: u64) -> Result<u64, DbDown> {
            match number {
                0 => Ok(0),
                _ if number.is_multiple_of(2) => Err(DbDown),
                _ => std::panic::resume_unwind(Box::new("odd")),
            }
        }
        /// Fail.
        #[repeatable]
        tool broken(number: u64) -> Result<u64, DbDown> { sleep(number % 2).await; Err(DbDown) }
        hook tool_call("gated") |_| Decision::ask("money");
        on_tool_error(mended) |_| Recovery::with_arguments(json!({"number": 0}));
        on_tool_error("pay" | "gated") |_| Recovery::retry(2);
    }
}

fn agent(seed: u64, world: &World) -> Agent<String, String> {
    let mut dice = Dice(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let shape = dice.below(4);
    let mut next = || member(&mut dice, world, seed.is_multiple_of(2), 0);
    let join: Agent<(String, String), String> = agent! {
        /// Join.
        #[recorded]
        #[repeatable]
        skill join |(one, other)| one + &other;
    };
    let agent = match shape {
        0 => next().then(next()),
        1 => fan_out((next(), next())).then(join),
        2 => next().within(Budget::new().turns(100)),
        _ => next(),
    };
    let World {
        used,
        announced,
        pages,
        passed,
        breaches,
        ..
    } = world.clone();
    agent.attach(listeners! {
        clone used, announced, pages, passed, breaches;
        on_error |_| Err::<(), _>(DbDown);
        on_error async |error| {
            sleep(1).await;
            if error.stage() != Stage::StoreFailed {
                pages.add(error.id());
            }
        };
        hook tool_call |call| { passed.add(call.arguments()); Decision::proceed() };
        hook model_request |request| {
            let calls = request.messages().iter().flat_map(Message::tool_calls);
            if calls.count() != results(request.messages()).len() {
                breaches.add("P10");
            }
            Decision::proceed()
        };
        on_tool_use("pay") |call| used.add(call.arguments());
        on_event(approval_requested) |event| announced.add(&payload(event)["id"]);
    });
    agent
}

#[derive(Debug, PartialEq)]
struct Ending {
    answer: Result<String, Stage>,
    usage: Usage,
    turns: u32,
}

impl Ending {
    fn new(result: Result<String, AgentError>, status: Status) -> Self {
        Self {
            answer: result.map_err(|error| error.stage()),
            usage: status.usage,
            turns: status.turns,
        }
    }
}

/// P4: the first event attaches a pager, from inside a listener.
fn attach_late(agent: &Agent<String, String>, world: &World) -> AttachGuard {
    let (inner, pages, once) = (agent.clone(), world.late_pages.clone(), Once::new());
    let pager = listeners! { on_error |error| pages.add(error.id()) };
    let attach = move |_: &Event| once.call_once(|| drop(inner.attach(pager.clone())));
    agent.on_event(attach).scoped()
}

async fn to_the_end(desk: &Desk, store: &Store, world: &World) -> Result<String, AgentError> {
    loop {
        match start(desk).await {
            Ok(Progress::Done(answer)) => return Ok(answer),
            Ok(Progress::Waiting(approvals)) => {
                let approval = &approvals[0];
                assert!(
                    world
                        .announced
                        .lines()
                        .contains(&json!(approval.id()).to_string()),
                    "P15"
                );
                let number = approval.arguments()["number"].as_u64().unwrap();
                let answered = if number.is_multiple_of(4) {
                    store.deny(approval.id(), "ada", "no").await
                } else {
                    world.approved.add(approval.arguments());
                    store.approve(approval.id(), "ada").await
                };
                answered.unwrap();
            }
            Err(error) if error.stage() == Stage::StoreFailed => {}
            Err(error) => return Err(error),
            Ok(other) => panic!("{other:?}"),
        }
    }
}

/// Gives how the run ended and how many writes it made. `faults` is by the write's number.
fn live(seed: u64, faults: &BTreeMap<usize, Fate>) -> (Ending, usize) {
    let (world, store) = (World::default(), Store::memory());
    let (mut processes, case) = (
        Processes::at(&store),
        format!("seed {seed} with {faults:?}"),
    );
    for life in 1.. {
        let fates = faults.clone();
        let fate = move |write: NextWrite| *fates.get(&write.number).unwrap_or(&Fate::Made);
        let ended = processes.run_next(paused_runtime(), fate, async |process| {
            sleep(10_000).await;
            let desk = agent(seed, &world).durable(&process.store, "desk");
            let mut events = desk.agent().events().capacity(1 << 16);
            let _attaching = attach_late(desk.agent(), &world);
            // P5: a caller that gives up loses nothing.
            if !faults.is_empty() && seed.is_multiple_of(3) {
                let _ =
                    tokio::time::timeout(Duration::from_millis(seed % 2_500), start(&desk)).await;
                sleep(60).await;
            }
            let result = tokio::time::timeout(secs(5_000), to_the_end(&desk, &store, &world)).await;
            let result = result.unwrap_or_else(|_| panic!("{case} hangs"));
            desk.agent().drain().await;
            assert_balanced(&waiting(&mut events));
            (result, desk.status("key").await.unwrap())
        });
        if let Some((result, status)) = ended {
            check(&case, &world, &result, seed.is_multiple_of(2), life);
            return (Ending::new(result, status), processes.writes());
        }
    }
    unreachable!("there are only so many faults")
}

fn check(
    case: &str,
    world: &World,
    result: &Result<String, AgentError>,
    is_repeatable: bool,
    lives: usize,
) {
    let (ledger, approved) = (world.ledger.lines(), world.approved.lines());
    assert_eq!(world.breaches.lines(), [""; 0], "{case}");
    for key in &ledger {
        let times = ledger.iter().filter(|other| *other == key).count();
        assert!(times <= lives, "P8: {case} paid {times} times");
        assert!(times == 1 || is_repeatable, "P13: {case} paid twice");
    }
    assert!(
        world
            .gated
            .lines()
            .iter()
            .all(|call| approved.contains(call)),
        "P16: {case}"
    );
    match result {
        Err(error) => {
            let pages = world
                .pages
                .lines()
                .iter()
                .filter(|id| *id == error.id())
                .count();
            assert!(
                (1..=lives).contains(&pages),
                "P1, P15: {case} paged {pages} times"
            );
            assert_has(world.late_pages.lines().concat(), error.id());
            let kept = suppressed(error).concat();
            assert!(kept.contains("the database is down"), "P2: {case}");
        }
        Ok(_) => {
            assert_eq!(world.pages.lines(), [""; 0], "P3: {case}");
            let paid = HashSet::<&String>::from_iter(&ledger).len();
            assert!(
                world.used.lines().len() + world.gated.lines().len() >= paid,
                "P15: {case} hid a call"
            );
        }
    }
}

fn assert_goes_on(seed: u64, calm: &Ending, faults: BTreeMap<usize, Fate>) {
    assert_ends_alike(seed, calm, live(seed, &faults).0, faults);
}

fn assert_ends_alike(seed: u64, calm: &Ending, ending: Ending, faults: BTreeMap<usize, Fate>) {
    match (&calm.answer, &ending.answer) {
        // What runs beside a failure gets as far as the timing lets it.
        (Err(_), answer) => assert!(answer.is_err(), "seed {seed} with {faults:?} hid a failure"),
        (Ok(_), Err(Stage::ToolFailed)) if !seed.is_multiple_of(2) => {}
        _ => assert_eq!(&ending, calm, "P12: seed {seed} with {faults:?}"),
    }
}

#[test]
#[ignore = "takes about ten seconds"]
fn p12_a_run_goes_on_from_a_crash_before_or_after_any_write() {
    let mut answered = 0;
    for seed in 0..12 {
        let (calm, writes) = live(seed, &BTreeMap::new());
        answered += u32::from(calm.answer.is_ok());
        for write in 0..writes {
            for fate in [Fate::CrashBefore, Fate::CrashAfter] {
                assert_goes_on(seed, &calm, BTreeMap::from([(write, fate)]));
            }
        }
    }
    assert!(
        (6..12).contains(&answered),
        "{answered} of the seeds succeed"
    );
}

#[test]
fn p12_a_run_goes_on_from_two_crashes_and_writes_that_fail() {
    for seed in seeds(0..150) {
        let (calm, writes) = live(seed, &BTreeMap::new());
        let mut dice = Dice(!seed);
        // A claim whose answer is lost counts as a death, and three of those end a run (P15).
        let crashes = [Fate::CrashBefore, Fate::CrashAfter];
        let fates = [
            crashes[dice.below(2) as usize],
            [Fate::MadeUnknown, crashes[0], crashes[1]][dice.below(3) as usize],
            Fate::Refused,
        ];
        let faults = fates.map(|fate| (dice.below(writes as u64) as usize, fate));
        assert_goes_on(seed, &calm, faults.into());
    }
}

/// From this write on, all of the first worker's come late, and a second takes the run over.
async fn beside_a_frozen_worker(seed: u64, frozen_at: usize) -> Ending {
    let (world, store, frozen) = (World::default(), Store::memory(), CancellationToken::new());
    let (writes, freeze) = (AtomicUsize::new(0), frozen.clone());
    let slow = with_faults(&store, move || {
        if writes.fetch_add(1, Ordering::Relaxed) < frozen_at {
            return Fate::Made;
        }
        freeze.cancel();
        Fate::Late
    });
    let [first, second] = [&slow, &store].map(|store| agent(seed, &world).durable(store, "desk"));
    let _attaching = [&first, &second].map(|desk| attach_late(desk.agent(), &world));
    let mut working = std::pin::pin!(to_the_end(&first, &store, &world));
    frozen.run_until_cancelled(&mut working).await;
    let (_, result) = tokio::join!(working, to_the_end(&second, &store, &world));
    let case = format!("seed {seed}, frozen at {frozen_at}");
    check(&case, &world, &result, seed.is_multiple_of(2), 2);
    Ending::new(result, second.status("key").await.unwrap())
}

#[test]
fn p14_a_worker_whose_writes_come_late_starts_nothing_beside_the_next() {
    for seed in 0..12 {
        let (calm, writes) = live(seed, &BTreeMap::new());
        for write in 0..writes {
            let ending = paused_runtime().block_on(beside_a_frozen_worker(seed, write));
            assert_ends_alike(seed, &calm, ending, [(write, Fate::Late)].into());
        }
    }
}

#[test]
fn a_member_that_stopped_waiting_does_not_replace_the_failure_beside_it() {
    let faults = BTreeMap::from([(12, Fate::CrashAfter), (19, Fate::CrashBefore)]);
    assert_eq!(live(2677, &faults).0.answer, Err(Stage::ToolFailed));
}
