//! One `[[hooks]]` entry: what the file says, and the sender that carries it out.

use std::sync::Arc;
use std::time::Duration;

use super::action::Action;
use super::trigger::{Trigger, plain};
use crate::paging::{Page, Receiver, Sender, Tried};
use crate::vocabulary::sync::BoxFuture;
use crate::{Name, Stage};

#[derive(Clone)]
pub(crate) struct Hook {
    pub(crate) rule: Arc<Rule>,
    pub(crate) sender: Arc<Sender>,
}

pub(crate) struct Rule {
    #[cfg_attr(not(feature = "durable"), allow(dead_code))]
    pub(super) line: usize,
    /// The event as the file names it, in its usual spelling.
    pub(super) event: &'static str,
    pub(crate) trigger: Trigger,
    pub(crate) stages: Option<Vec<Stage>>,
    pub(super) tools: Option<Vec<String>>,
    pub(super) action: Action,
    pub(super) timeout: Duration,
}

impl Rule {
    /// `aliases` are the names that the tool has at its MCP server or in its extension.
    pub(crate) fn covers_tool(&self, tool: &str, aliases: &[Name]) -> bool {
        let Some(wanted) = &self.tools else {
            return true;
        };
        let is_wanted = |name: &str| wanted.iter().any(|wanted| plain(wanted) == plain(name));
        is_wanted(tool) || aliases.iter().any(|alias| is_wanted(alias))
    }
}

impl Receiver for Rule {
    fn try_once<'a>(&'a self, page: &'a Page, left: Duration) -> BoxFuture<'a, Tried> {
        let message = self.action.message(self.event, page);
        Box::pin(async move { self.action.try_once(&message, self.timeout, left).await })
    }

    fn accepts(&self, page: &Page) -> bool {
        let field = |name: &str| page.content[name].as_str().unwrap_or_default();
        let has_stage = |stages: &Vec<Stage>| stages.iter().any(|it| it.as_str() == field("stage"));
        self.stages.as_ref().is_none_or(has_stage) && self.covers_tool(field("tool"), &[])
    }
}
