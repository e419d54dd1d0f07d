//! Every fault at once, on paused time. `SIMULATION_SEEDS=7..8` runs other seeds than the usual
//! ones, and `SIMULATION_EVENTS=1` prints what happened.

mod agents;
mod caller;
mod checks;
mod model_errors;
mod world;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use agent_core::prelude::*;
use agents::Subject;
use caller::{Caller, Ending};
use checks::Timeline;
use model_errors::{SECRET, model_errors};
use tokio::time::Instant;
use tracing_subscriber::fmt::format::FmtSpan;
use world::{PASSWORD, World};

use crate::support::*;

const USUAL_SEEDS: std::ops::Range<u64> = 0..500;

/// Well-behaved listeners, attached to one run after all the others.
#[derive(Clone, Default)]
struct Witness {
    events: Arc<Mutex<Vec<(Instant, Event)>>>,
    page_began: Arc<OnceLock<Instant>>,
    pages: Log,
    /// By an async listener.
    heard: Log,
}

impl Witness {
    fn listeners(&self) -> Listeners {
        let Self {
            events,
            page_began,
            pages,
            heard,
        } = self;
        listeners! {
            clone events, page_began, pages, heard;
            on_event |event| events.lock().unwrap().push((Instant::now(), event.clone()));
            on_event async |event| {
                tokio::task::yield_now().await;
                heard.add(format!("{event:?}"))
            }
            on_error async |e| {
                page_began.get_or_init(Instant::now);
                sleep(1).await;
                pages.add(format!("{} {e}", e.id()))
            }
        }
    }
}

/// Makes one run of `chat`, checks it, and says how it ended. A panic that got out would fail it
/// (P6).
async fn simulate_run(
    world: &World,
    subject: &Subject,
    chat: &mut Session<String, u8>,
    traced: &Log,
) -> String {
    let agent = &subject.agent;
    let (before, witness) = (chat.messages(), Witness::default());
    let mut few = agent.events().capacity(3);
    let token = CancellationToken::new();
    let mut run = chat
        .run(format!("input {}", world.roll(u64::MAX)))
        .cancel_on(token.clone())
        .context(token.clone())
        .context(SECRET)
        .trace_content()
        .attach(witness.listeners());
    if world.one_in(5) {
        run = run
            .history(before.clone())
            .budget(Budget::new().turns(6).repairs(1));
    }
    let caller = Caller {
        world: world.clone(),
        agent: agent.clone(),
        token,
        inbox: world.one_in(2).then(|| run.inbox()),
        habits: Arc::default(),
    };
    let stream = run.events().capacity(usize::MAX);

    let ending = caller.drive(run).await;
    agent.drain().await;
    let pages = witness.pages.lines();
    // Runs that were spawned go on by themselves.
    sleep(100_000).await;
    let streamed = all_of(stream).await;

    let timeline = Timeline(std::mem::take(&mut witness.events.lock().unwrap()));
    let events = timeline.events();
    if std::env::var_os("SIMULATION_EVENTS").is_some() {
        timeline.print();
    }
    let report = match &ending {
        Ending::Returned(report) => Some(&**report),
        Ending::Dropped | Ending::Aborted => None,
    };
    let result = report.map(|report| &report.result);
    let error = result.and_then(|result| result.as_ref().err());
    let mut habits = caller.habits.lock().unwrap();
    let mut state = world.state();

    assert_eq!(state.violations, [""; 0]);
    timeline.check_pages(report, &pages, witness.page_began.get().copied());
    timeline.check_tokens(subject, report, std::mem::take(&mut state.billed));
    timeline.check_fatal_calls(&state.sequential, !habits.paused);
    if let Some(error) = error {
        timeline.check_that_a_stop_has_one_id(error);
    }
    assert_eq!(
        timeline
            .of_kind(EventKind::ListenerFailed)
            .filter(|event| payload(event)["listener"] != "the summary")
            // A hook that breaks on the note about changed arguments costs only the note.
            .filter(|event| !payload(event)["listener"]
                .to_string()
                .contains("hook tool_result"))
            .count(),
        std::mem::take(&mut state.listener_failures),
        "P2: each listener's failure is announced"
    );
    habits.detach_visitor();
    assert_eq!(
        habits.visitor_heard.lines(),
        habits.visitor_was_due.lines(),
        "P4: a listener hears all while attached, and no more"
    );

    assert_balanced(&events);
    let heard = witness.heard.lines();
    assert_eq!(
        heard.len(),
        events.len(),
        "P9: an async listener loses nothing"
    );
    if !subject.spawns {
        assert_eq!(
            kinds(&streamed),
            kinds(&events),
            "P9: the run's stream has it all"
        );
    }
    let count = |event: &Event| payload(event)["lost"].as_u64().unwrap_or(1);
    assert_eq!(
        waiting(&mut few).iter().map(count).sum::<u64>(),
        events.len() as u64,
        "P9: the bus keeps count"
    );

    if let Some(inbox) = &caller.inbox {
        let (history, unread) = (chat.messages(), inbox.unread());
        for letter in &habits.sent {
            let all = history.iter().map(Message::content).chain(&unread);
            let found = all.filter(|content| content.text() == letter).count();
            assert_eq!(
                found, 1,
                "a message is in the history or is given back, once"
            );
        }
    }

    let saved = chat.save();
    *chat = agent
        .resume(&saved)
        .expect("P10: every call has its result");
    let happened = |kind| timeline.of_kind(kind).any(|event| event.agent() == "outer");
    assert!(
        chat.messages().starts_with(&before) || happened(EventKind::Compaction),
        "P10: append-only"
    );
    assert_eq!(
        chat.messages() != before,
        happened(EventKind::MessageEnd) && subject.has_history,
        "P10: only a reply changes it"
    );

    let shown = format!(
        "{result:?} {saved} {} {}",
        heard.concat(),
        traced.lines().concat()
    );
    assert!(!shown.contains(&PASSWORD[..5]), "a redaction holds");
    // The kind has a tool's own error as it was, but no secret of the library's.
    let shown = format!("{shown} {:?}", error.map(AgentError::kind));
    assert!(!shown.contains(&SECRET[..8]), "P11: secrets stay out");

    match (&ending, error) {
        (_, Some(error)) => error.stage().to_string(),
        (Ending::Returned(_), None) => "ok".to_owned(),
        (Ending::Dropped, None) => "dropped".to_owned(),
        (Ending::Aborted, None) => "aborted".to_owned(),
    }
}

async fn simulate_session(world: World, traced: Log) -> [String; 2] {
    let subject = Subject::new(&world);
    let mut chat = subject.agent.session();
    let first = simulate_run(&world, &subject, &mut chat, &traced).await;
    let second = simulate_run(&world, &subject, &mut chat, &traced).await;
    [first, second]
}

#[test]
fn the_promises_hold_under_every_fault_at_once() {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(USUAL_SEEDS, |seeds| {
        let (first, end) = seeds
            .split_once("..")
            .expect("SIMULATION_SEEDS is a range, such as 7..8");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let (model_errors, mut endings) = (Arc::from(model_errors()), BTreeSet::new());
    for seed in seeds.clone() {
        let traced = Log::default();
        // Spans are slow to print, and a run takes other paths without them.
        let _tracing = if seed % 8 == 0 {
            let log = traced.clone();
            trace_to(
                tracing_subscriber::fmt()
                    .with_span_events(FmtSpan::CLOSE)
                    .with_writer(move || log.clone())
                    .finish(),
            )
        } else {
            trace_to(tracing::subscriber::NoSubscriber::new())
        };
        let simulation = simulate_session(World::new(seed, Arc::clone(&model_errors)), traced);
        // With time paused, a run that hangs reaches this at once.
        let bounded = async {
            tokio::time::timeout(secs(1_000_000), simulation)
                .await
                .expect("the run hangs")
        };
        let simulated = catch_unwind(AssertUnwindSafe(|| paused_runtime().block_on(bounded)));
        endings.extend(simulated.unwrap_or_else(|_| {
            panic!("seed {seed} fails: SIMULATION_SEEDS={seed}..{}", seed + 1)
        }));
    }
    // Success, a drop, an abort, and the seven stages that need no skill.
    assert!(
        seeds != USUAL_SEEDS || endings.len() == 10,
        "the faults led only to {endings:?}"
    );
}
