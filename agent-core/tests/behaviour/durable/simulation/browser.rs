//! Somebody who follows a run, and keeps what was shown when the connection or the process ends.

use std::collections::BTreeMap;

use agent_core::prelude::*;
use agent_core::{Cursor, Durable, Update, UpdateKind};

use super::dice::Dice;
use super::ledger::{Ledger, World};
use super::order::Order;
use super::rules::{Case, Rule};

#[derive(Default)]
pub struct Browser {
    cursor: Option<Cursor>,
    steps: Vec<Update>,
    /// The streamed text that no reply or reset has replaced, by the id of its run.
    text: BTreeMap<String, String>,
}

/// Follows the run to its end. Now and then it falls behind, or connects anew.
pub async fn follow(world: World, desk: Durable<Order, Order>, job: u64, mut dice: Dice) {
    'connection: loop {
        let mut updates = desk.follow(format!("job{job}"));
        if let Some(cursor) = world.ledger().browser(job).cursor.clone() {
            updates = updates.after(cursor);
        }
        while let Some(update) = updates.next().await {
            match update {
                Ok(update) => world.ledger().show(job, update),
                Err(error) => return world.ledger().breach(Rule::FollowedExactly, error),
            }
            match dice.below(24) {
                0 => continue 'connection,
                1 => tokio::time::sleep(Duration::from_millis(dice.below(2_000))).await,
                _ => {}
            }
        }
        return;
    }
}

/// A follower's cursor also says how far the text has come, so only the rest is compared.
fn is_same(one: &Update, other: &Update) -> bool {
    (one.kind(), one.run_id(), one.at()) == (other.kind(), other.run_id(), other.at())
}

impl Ledger {
    fn browser(&mut self, job: u64) -> &mut Browser {
        self.browsers.entry(job).or_default()
    }

    fn show(&mut self, job: u64, update: Update) {
        let browser = self.browser(job);
        browser.cursor = Some(update.cursor().clone());
        match update.kind() {
            UpdateKind::Text { text, .. } => {
                let shown = browser.text.entry(update.run_id().to_owned()).or_default();
                shown.push_str(text);
                let shown = shown.clone();
                let holds = self.streamed.iter().any(|said| said.starts_with(&shown));
                let breach =
                    format_args!("the follower shows {shown:?}, which no model began with");
                self.require(holds, Rule::NoStaleText, breach);
            }
            UpdateKind::Reset { .. } => {
                browser.text.clear();
                self.reach(Case::TextReset);
            }
            UpdateKind::Progress { .. } => {}
            kind => {
                if let UpdateKind::Reply { .. } = kind {
                    browser.text.remove(update.run_id());
                }
                // A failure stands at the end of a run's steps, and only until more comes.
                (browser.steps).pop_if(|last| matches!(last.kind(), UpdateKind::Failed { .. }));
                browser.steps.push(update);
            }
        }
    }

    /// For a follower that has come to the end of a run whose steps are these.
    pub fn check_browser(&mut self, job: u64, steps: &[Update]) {
        let Browser {
            steps: shown, text, ..
        } = self.browser(job);
        let alike = (shown.iter().zip(steps)).take_while(|(one, other)| is_same(one, other));
        let alike = alike.count();
        let (got, due) = (shown.get(alike).cloned(), steps.get(alike));
        let left = Vec::from_iter(text.values().cloned());
        let breach = format_args!("step {alike} of job {job} is {due:?}, and was shown as {got:?}");
        let holds = got.is_none() && due.is_none();
        self.require(holds, Rule::FollowedExactly, breach);
        let breach = format_args!("job {job} has ended, and {left:?} is still shown");
        self.require(left.is_empty(), Rule::NoStaleText, breach);
    }
}
