//! Every fault at once, on paused time. `SIMULATION_SEEDS=7..8` runs other seeds than the usual ones.
//!
//! P11 is not checked here, since no key or URL is involved.

use std::collections::HashSet;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;

use agent_core::prelude::*;

use crate::support::*;

#[derive(Default)]
struct State {
    random: u64,
    /// Each is given by the gate and spent by one execution.
    passes: HashSet<u64>,
    /// Attempts that a handler asked for, by run, call and number.
    repeats: HashSet<(String, String, u32)>,
    violations: Vec<String>,
    listener_failures: usize,
}

#[derive(Clone)]
struct World(Arc<Mutex<State>>);

impl World {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// SplitMix64.
    fn roll(&self, sides: u64) -> u64 {
        let mut state = self.state();
        state.random = state.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state.random ^ (state.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % sides
    }

    /// Perhaps waits, and then one time in `odds` errs, panics or hangs.
    async fn misbehave(&self, odds: u64, is_listener: bool) -> Result<(), BoxError> {
        if self.roll(2) == 0 {
            sleep(1).await;
        }
        let fault = self.roll(3 * odds);
        self.state().listener_failures += usize::from(is_listener && fault < 3);
        match fault {
            0 => Err("simulated".into()),
            // This way the panic hook prints nothing.
            1 => std::panic::resume_unwind(Box::new("simulated")),
            2 => std::future::pending().await,
            _ => Ok(()),
        }
    }

    fn agent(&self, name: &str, more: Tools) -> Agent<String, u8> {
        let world = self.clone();
        let budget = Budget::new().turns(2 + self.roll(12) as u32).parallel_tools(2).model_timeout(secs(20));
        let mut agent = Agent::builder(name).model(world.clone().or(world.clone())).tools(more).budget(budget);
        if self.roll(4) == 0 {
            agent = agent.budget(budget.time(secs(self.roll(60))));
        }
        let tools = tools! {
            clone world;
            /// Has an effect.
            #[timeout(secs(10))]
            tool act(pass: u64, #[context] cx: &ToolContext) -> Result<String, BoxError> {
                {
                    let (mut state, attempt) = (world.state(), (cx.run_id().to_owned(), cx.call_id().to_owned(), cx.attempt()));
                    if !state.passes.remove(&pass) {
                        state.violations.push("P7: a tool ran without its gate".to_owned());
                    }
                    if cx.attempt() > 1 && !state.repeats.remove(&attempt) {
                        state.violations.push("P8: a tool ran again unasked".to_owned());
                    }
                }
                world.misbehave(3, false).await.map(|()| "x".repeat(400))
            }
        };
        let slots = listeners! {
            clone world;
            on_error async |_| world.misbehave(2, true).await;
            on_tool_use async |_| world.misbehave(4, true).await;
            hook tool_result async |_| world.misbehave(30, false).await.map(|()| Decision::proceed());
            hook output |_| if world.roll(15) == 0 { Decision::block("no") } else { Decision::proceed() };
            on_tool_error |failure| {
                let choice = world.roll(6) as usize;
                if choice < 2 {
                    world.state().repeats.insert((failure.run_id().to_owned(), failure.call_id().to_owned(), failure.attempt() + 1));
                }
                let (again, repaired) = (Recovery::retry(2).backoff(secs(1)), Recovery::with_arguments(json!({"input": "x"})));
                [again, repaired, Recovery::value(0), Recovery::tell_model("no"), Recovery::fail(), Recovery::decline()][choice].clone()
            }
        };
        agent.tools(tools).attach(slots).build().unwrap()
    }

    fn gate(&self) -> Listeners {
        let world = self.clone();
        listeners! {
            hook tool_call async |_| {
                world.misbehave(30, false).await?;
                let pass = world.roll(u64::MAX);
                Ok(if pass.is_multiple_of(8) { Decision::block("no") } else {
                    world.state().passes.insert(pass);
                    Decision::patch(json!({"pass": pass}))
                })
            }
        }
    }
}

impl Model for World {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        request.stream_text("a start").await;
        let kinds = [ModelErrorKind::Transport, ModelErrorKind::ContextOverflow, ModelErrorKind::Quota];
        self.misbehave(3, false).await.map_err(|_| model_error(kinds[self.roll(3) as usize]))?;
        let call = |_| {
            let tool = ["act", "act", "act", "inner", "missing"][self.roll(5) as usize];
            ToolCall::new(tool, if self.roll(8) == 0 { "{broken" } else { r#"{"input": "x", "pass": 0}"# })
                .with_id("same")
        };
        Ok(match self.roll(6) {
            0 | 1 => Reply::text("7"),
            2 => Reply::text("seven"),
            calls => Reply::default().with_calls((2..calls).map(call)),
        })
    }
}

/// Runs one session, and returns how its runs ended.
async fn simulate(seed: u64) -> Vec<String> {
    let world = World(Arc::new(Mutex::new(State { random: seed, ..State::default() })));
    let outer = world.agent("outer", world.agent("inner", Tools::new()).as_tool("Delegate."));
    outer.attach(world.gate());
    let (mut chat, mut endings) = (outer.session(), Vec::new());
    for _ in 0..2 {
        let (before, token, seen, heard) = (chat.messages(), CancellationToken::new(), Log::default(), Log::default());
        let (mut all, mut few) = (outer.events().capacity(usize::MAX), outer.events().capacity(3));
        let mut run = chat.run("go".to_owned()).cancel_on(token.clone()).attach(listeners! {
            clone seen, heard;
            on_error async |e| { sleep(1).await; seen.add(e.id()) }
            on_event async |event| { tokio::task::yield_now().await; heard.add(event.kind()) }
        });
        let (mut passing, mut polls) = (None, 0);
        let result = std::future::poll_fn(|cx| {
            if let Poll::Ready(result) = Pin::new(&mut run).poll(cx) {
                return Poll::Ready(Some(result));
            }
            polls += 1;
            match world.roll(150) {
                0 => return Poll::Ready(None),
                1 => token.cancel(),
                2..20 => passing = passing.take().xor(Some(outer.on_event(|_| ()).scoped())),
                _ => {}
            }
            Poll::Pending
        });
        let result = result.await;
        drop(run);
        outer.drain().await;

        let events = waiting(&mut all);
        let of_kind = |kind| events.iter().filter(move |event| event.kind() == kind);
        let errors = of_kind(EventKind::Error).filter(|event| event.agent() == "outer");
        let errors: Vec<_> = errors.map(|event| payload(event)["id"].as_str().unwrap().to_owned()).collect();
        assert_eq!(seen.lines(), errors, "P1, P4, P5: each error is observed once, after {polls} polls");
        match &result {
            Some(Ok(_)) => assert!(errors.is_empty(), "P3"),
            Some(Err(error)) => assert_eq!(errors, [error.id()], "P1"),
            None => {}
        }
        let failures = std::mem::take(&mut world.state().listener_failures);
        assert_eq!(of_kind(EventKind::ListenerFailed).count(), failures, "P2");
        assert_eq!(world.state().violations, [""; 0]);

        assert_balanced(&events);
        assert_eq!(heard.lines(), kinds(&events), "P9: an inline listener loses nothing");
        let count = |event: &Event| payload(event)["lost"].as_u64().unwrap_or(1);
        assert_eq!(waiting(&mut few).iter().map(count).sum::<u64>(), events.len() as u64, "P9");

        chat = outer.resume(chat.save()).expect("P10: every call has its result");
        let own = |kind| of_kind(kind).any(|event| event.agent() == "outer");
        assert!(chat.messages().starts_with(&before) || own(EventKind::Compaction), "P10: append-only");
        assert_eq!(chat.messages() != before, own(EventKind::MessageEnd), "P10: only a reply changes it");
        endings.push(
            result.map_or("dropped".to_owned(), |result| {
                result.map_or_else(|e| e.stage().to_string(), |_| "ok".to_owned())
            }),
        );
    }
    endings
}

#[test]
fn the_promises_hold_under_every_fault_at_once() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..2000".to_owned());
    let (first, end) =
        seeds.split_once("..").map(|(first, end)| (first.parse().unwrap(), end.parse().unwrap())).unwrap();
    let mut endings = HashSet::new();
    for seed in first..end {
        let runtime =
            || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        // With time paused, a run that hangs reaches this at once.
        let bounded = async { tokio::time::timeout(secs(1_000_000), simulate(seed)).await.expect("the run hangs") };
        let simulated = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| runtime().block_on(bounded)));
        endings
            .extend(simulated.unwrap_or_else(|_| panic!("seed {seed} fails: SIMULATION_SEEDS={seed}..{}", seed + 1)));
    }
    // Success, a drop, and the seven stages that need no skill.
    assert!(end - first < 2000 || endings.len() == 9, "the faults led only to {endings:?}");
}
