//! The tools that write in the ledger, and the handler that decides about their failures.

use agent_core::prelude::*;
use tokio::time::Instant;

use super::doubts::Finding;
use super::ledger::{Body, World};
use super::model::IN_DOUBT;
use super::order::{Order, Payment};
use super::rules::Rule;
use super::scenario::{Action, Intent, Kind, Mend, Mishap, Quirk};
use crate::support::{DbDown, secs};

const TIME_OUT: u64 = 10;

/// One tool of each kind. A new kind needs a line here, one in `Kind::describe`, and a place among
/// the kinds that `Generator::call` picks from.
pub fn effects(world: &World) -> Tools {
    let tool = |kind: Kind| {
        let world = world.clone();
        let body = move |payment, cx: ToolContext| {
            perform(world.clone(), kind, payment, cx.idempotency_key())
        };
        FnTool::with_context(kind.describe().0, "Acts.", body).timeout(secs(TIME_OUT))
    };
    Tools::from([
        tool(Kind::Pay),
        tool(Kind::Transfer).idempotent(),
        tool(Kind::Close).finishes(),
        tool(Kind::Look).repeatable(),
        tool(Kind::Study).repeatable().timeout(None),
    ])
}

/// What a tool gives for an intent, and what a handler or a person gives in its place.
pub fn receipt(intent: Intent) -> Order {
    Order::default().for_job(intent.job)
}

/// Tells the ledger how a body ended, even if it is dropped.
struct Ending<'a> {
    world: &'a World,
    intent: Intent,
    body: Body,
    is_cut_on_purpose: bool,
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let ledger = &mut *self.world.ledger();
        ledger.entry(self.intent).body = self.body;
        ledger.cut_short += usize::from(self.body == Body::CutOff && !self.is_cut_on_purpose);
        ledger.note(format_args!("{} ends: {:?}", self.intent, self.body));
    }
}

async fn perform(
    world: World,
    kind: Kind,
    payment: Payment,
    key: String,
) -> Result<Order, BoxError> {
    let intent = Intent::parse(&payment.invoice).unwrap();
    let (step, allowed) = (&world.scenario.steps[intent.step], kind.describe().1);
    world.ledger().check_doubts(intent, kind.describe().0);
    let earlier = world
        .ledger()
        .start(intent, step.gate, allowed, &payment, &key);
    let mishap = step.mishap.filter(|mishap| match mishap {
        Mishap::Refuses(times) => earlier < *times,
        _ => earlier == 0,
    });
    let mut ending = Ending {
        world: &world,
        intent,
        body: Body::CutOff,
        is_cut_on_purpose: mishap.is_some() || step.place.in_tight_tool,
    };
    if !matches!(mishap, Some(Mishap::Refuses(_) | Mishap::HangsBeforeEffect)) {
        world.ledger().take_effect(intent, allowed, &key);
    }
    match kind {
        // No tool is around a study, so its time is not work that a time-out could be blamed on.
        Kind::Study => crate::support::sleep(step.seconds).await,
        _ => world.work(step.seconds).await,
    }
    let Some(mishap) = mishap else {
        ending.body = Body::Returned;
        return Ok(receipt(intent));
    };
    world.ledger().entry(intent).has_failed = true;
    match mishap {
        Mishap::Refuses(_) => ending.body = Body::ReportedFailure,
        Mishap::PanicsAfterEffect => std::panic::resume_unwind(Box::new("the tool panics")),
        Mishap::HangsBeforeEffect | Mishap::HangsAfterEffect => {
            world.ledger().run.seconds_of_work += TIME_OUT;
            std::future::pending().await
        }
    }
    drop(ending);
    world
        .ledger()
        .note_failure(format_args!("{intent} is refused by the bank"));
    Err(DbDown.into())
}

/// The `on_tool_error` handler of every clerk.
pub fn recover(world: &World, failure: &ToolFailure) -> Recovery {
    use ToolFailureKind::{Interrupted, Panicked, TimedOut};

    let (scenario, ledger, kind) = (&world.scenario, &mut *world.ledger(), failure.kind());
    let Some(intent) = Intent::of_call(failure.tool(), failure.arguments()) else {
        return Recovery::decline();
    };
    let step = &scenario.steps[intent.step];
    let is_call = matches!(step.action, Action::Call(_));
    ledger.note_failure(format_args!("the handler of {intent} sees {kind}"));
    ledger.entry(intent).has_failed = true;
    if kind.is_model_mistake() && step.mend != Some(Mend::WithArguments) {
        return Recovery::decline();
    }
    let is_unknown = matches!(kind, Interrupted | Panicked | TimedOut);
    if step.is_payment() && is_unknown {
        // A model that asks again for what it was told is in doubt is told so again.
        let finding = ledger.entry(intent).finding;
        let holds = matches!(finding, None | Some(Finding::Repeat)) || step.has(Quirk::Repeated);
        let breach = format_args!("{intent} is settled, and its handler is asked about it");
        ledger.require(holds, Rule::SettlementStands, breach);
        ledger.note_key(intent, &failure.idempotency_key());
    }
    let inner = &scenario.within(intent)[1..];
    let has_inner_failure = inner.iter().any(|inner| ledger.entry(*inner).has_failed);
    if kind == TimedOut && !is_call && !step.has(Quirk::TightTimeOut) && !has_inner_failure {
        let work = ledger.run.seconds_of_work;
        let breach =
            format_args!("{intent} timed out, though the whole run has worked for {work} s");
        ledger.require(work > 400, Rule::WaitIsNoTimeOut, breach);
    }

    let mend = match step.mend {
        Some(Mend::ReconcileLater) if ledger.run.retries == 0 => return Recovery::decline(),
        Some(Mend::ReconcileLater | Mend::Reconcile) if !is_call || !is_unknown => {
            Some(Mend::Retry)
        }
        Some(Mend::ReconcileLater | Mend::Reconcile) if ledger.has_effect(intent) => {
            Some(Mend::Value)
        }
        Some(Mend::WithArguments) if !is_call => Some(Mend::Retry),
        mend => mend,
    };
    ledger.note(format_args!(
        "the handler of {intent} says {}",
        mend.map_or("Fail".to_owned(), |mend| format!("{mend:?}"))
    ));
    if !matches!(mend, None | Some(Mend::Retry | Mend::WithArguments)) {
        for inner in scenario.within(intent) {
            ledger.entry(inner).is_settled = true;
        }
    }
    match mend {
        Some(Mend::Retry) => Recovery::retry(2).backoff(Duration::from_millis(step.seconds * 100)),
        Some(Mend::WithArguments) => {
            Recovery::with_arguments(json!({"cents": 1, "invoice": intent.to_string()}))
        }
        Some(Mend::TellModel) => {
            Recovery::tell_model(if is_unknown { IN_DOUBT } else { "That failed." })
        }
        Some(Mend::Value) => {
            ledger.entry(intent).has_stand_in = true;
            Recovery::value(receipt(intent))
        }
        Some(Mend::Reconcile | Mend::ReconcileLater) => {
            ledger.entry(intent).may_repeat = true;
            Recovery::repeat()
        }
        None => {
            let siblings = step.reply.iter().map(|&step| Intent { step, ..intent });
            for beside in siblings.flat_map(|sibling| scenario.within(sibling)) {
                let entry = ledger.entry(beside);
                if entry.is_in_gate {
                    entry.barred_at = Some(Instant::now());
                }
            }
            if !step.place.in_tool && !step.place.in_user_code {
                ledger.run.fatal = Some(intent);
            }
            Recovery::fail()
        }
    }
}
