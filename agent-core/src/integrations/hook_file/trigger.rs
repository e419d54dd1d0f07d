//! What a hook file's `event` can name.

use crate::vocabulary::text::shortened;
use crate::{EventKind, HookKind};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trigger {
    /// `on_error`, which fires once even when the error comes from a nested agent.
    Error,
    Event(EventKind),
    /// The action can veto.
    Gate(HookKind),
    ToolUse,
}

pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) trigger: Trigger,
    #[cfg_attr(
        not(feature = "cli"),
        allow(dead_code, reason = "only `agentctl` prints it")
    )]
    pub(crate) description: &'static str,
}

/// The names that agent-code's users know.
const ALIASES: [(&str, Trigger, &str); 7] = [
    (
        "pre_tool_use",
        Trigger::Gate(HookKind::ToolCall),
        "The same as `tool_call`.",
    ),
    (
        "post_tool_use",
        Trigger::ToolUse,
        "A tool call produced a result.",
    ),
    (
        "user_prompt_submit",
        Trigger::Gate(HookKind::Input),
        "The same as `input`.",
    ),
    (
        "pre_turn",
        Trigger::Event(EventKind::TurnStart),
        "The same as `turn_start`.",
    ),
    (
        "post_turn",
        Trigger::Event(EventKind::TurnEnd),
        "The same as `turn_end`.",
    ),
    (
        "post_compact",
        Trigger::Event(EventKind::Compaction),
        "The same as `compaction`.",
    ),
    (
        "stop",
        Trigger::Event(EventKind::AgentEnd),
        "The same as `agent_end`.",
    ),
];

pub(crate) fn catalog() -> impl Iterator<Item = Entry> + Clone {
    let events = EventKind::ALL.iter().map(|&kind| {
        let trigger = if kind == EventKind::Error {
            Trigger::Error
        } else {
            Trigger::Event(kind)
        };
        (kind.as_str(), trigger, kind.description())
    });
    let gates = HookKind::ALL
        .iter()
        .map(|&kind| (kind.as_str(), Trigger::Gate(kind), kind.description()));
    events
        .chain(gates)
        .chain(ALIASES)
        .map(|(name, trigger, description)| Entry {
            name,
            trigger,
            description,
        })
}

impl Trigger {
    /// Whether a durable run keeps its pages in the store.
    pub(super) fn is_stored(self) -> bool {
        matches!(
            self,
            Self::Error | Self::Event(EventKind::ApprovalRequested)
        )
    }

    pub(crate) fn has_tool(self) -> bool {
        use EventKind::{
            ApprovalRequested, PermissionDenied, ToolExecutionEnd, ToolExecutionStart,
            ToolExecutionUpdate, ToolRecovery,
        };
        matches!(
            self,
            Self::ToolUse
                | Self::Gate(HookKind::ToolCall | HookKind::ToolResult)
                | Self::Event(
                    ToolExecutionStart
                        | ToolExecutionUpdate
                        | ToolExecutionEnd
                        | ToolRecovery
                        | PermissionDenied
                        | ApprovalRequested
                )
        )
    }
}

/// Names match whatever their letter case, `-` and `_`.
pub(super) fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '-'], "")
}

/// The choice that `word` names, or a message with the nearest one.
pub(crate) fn pick<T>(
    what: &str,
    word: &str,
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> Result<T, String> {
    let (wanted, mut names) = (plain(word), Vec::new());
    for (name, choice) in choices {
        if plain(name) == wanted {
            return Ok(choice);
        }
        names.push(name);
    }
    let word = shortened(word, 40);
    let likeness = |name: &&str| (strsim::jaro_winkler(&plain(name), &plain(&word)) * 100.0) as u8;
    let advice = match names
        .iter()
        .copied()
        .max_by_key(likeness)
        .filter(|name| likeness(name) >= 80)
    {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of `{}`", names.join("`, `")),
    };
    Err(format!("unknown {what} {word:?}; {advice}"))
}
