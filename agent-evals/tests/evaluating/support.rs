use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::prelude::*;
use agent_evals::{Case, Eval, Results};

#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    /// Gives the count before this one.
    pub fn add(&self) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed)
    }

    pub fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

/// Cases that expect their own number, from 0.
pub fn numbers(count: usize) -> Vec<Case<usize, usize>> {
    Vec::from_iter((0..count).map(|n| Case::new(format!("n{n}"), n, n)))
}

pub fn exact(cases: Vec<Case<usize, usize>>) -> Eval<usize, usize, usize> {
    Eval::new(cases).score("exact", |got: &usize, expected: &usize| got == expected)
}

/// A model that says its input back, for 1,000 tokens in and 100 out.
pub fn parrot() -> ScriptedModel {
    let reply = |request: Request<'_>| {
        Ok(
            Reply::text(request.messages().last().unwrap().content().clone())
                .usage(Usage::new(1_000, 100)),
        )
    };
    ScriptedModel::new().reply_with(reply).repeat()
}

pub fn echo(model: impl Model) -> Agent<usize, usize> {
    agent! { model model }
}

/// The results of an agent that passes each case as often as `passes` says, in its first trials.
pub async fn with_passes(passes: &[usize], repeat: usize) -> Results {
    let left = Vec::from_iter(passes.iter().map(|passes| (*passes, Counter::default())));
    let agent = agent! {
        "fixed": usize -> usize;
        /// Answers rightly until the case's passes are used up.
        skill answer |n| if left[n].1.add() < left[n].0 { n } else { n + 1_000_000 };
    };
    exact(numbers(passes.len()))
        .repeat(repeat)
        .run(&agent)
        .await
        .unwrap()
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
