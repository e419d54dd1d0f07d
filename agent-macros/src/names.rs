//! The words of the grammar, and suggestions for misspelt ones.

pub(crate) const SETTINGS: &[&str] = &[
    "model",
    "prompt",
    "budget",
    "retry",
    "compaction",
    "check_bounds",
];
pub(crate) const PARTS: &[&str] = &[
    "clone",
    "tool",
    "tools",
    "skill",
    "knowledge",
    "route",
    "validate",
];
pub(crate) const SLOTS: &[&str] = &[
    "on_error",
    "on_tool_use",
    "on_tool_error",
    "on_event",
    "on_skill_chosen",
    "on_knowledge_used",
    "hook",
];
pub(crate) const IN_SKILL: &[&str] = &["prompt", "uses", "knowledge"];
pub(crate) const HOOKS: &[&str] = &[
    "input",
    "model_request",
    "tool_call",
    "tool_result",
    "output",
];

// A proc macro cannot read agent-core's tables, so a test there holds these two lists to them.
pub(crate) const STAGES: &[&str] = &[
    "llm_call_failed",
    "response_parse_failed",
    "budget_exceeded",
    "skill_routing_failed",
    "skill_failed",
    "tool_failed",
    "permission_denied",
    "hook_failed",
    "cancelled",
    "resume_failed",
    "store_failed",
];
pub(crate) const EVENTS: &[&str] = &[
    "agent_start",
    "agent_end",
    "turn_start",
    "turn_end",
    "model_select",
    "message_update",
    "message_end",
    "tool_execution_start",
    "tool_execution_end",
    "tool_recovery",
    "retry",
    "compaction",
    "skill_chosen",
    "knowledge_used",
    "permission_denied",
    "listener_failed",
    "error",
    "events_lost",
    "usage",
    "extension_down",
    "tool_execution_update",
    "limiter_wait",
    "output_update",
    "reasoning_update",
    "approval_requested",
];

/// What other libraries call things.
pub(crate) const SYNONYMS: &[(&str, &str)] = &[
    ("system", "prompt"),
    ("system_prompt", "prompt"),
    ("preamble", "prompt"),
    ("instructions", "prompt"),
    ("llm", "model"),
    ("output_validator", "validate"),
    ("validator", "validate"),
    ("on_failure", "on_error"),
    ("on_err", "on_error"),
    ("on_tool_call", "on_tool_use"),
    ("pre_tool_use", "tool_call"),
    ("post_tool_use", "tool_result"),
    ("user_prompt_submit", "input"),
];

/// Words that people try for what is written in another place, with where.
const ELSEWHERE: &[(&[&str], &str)] = &[
    (
        &["durable", "store", "checkpointer"],
        "call `.durable(&store, \"name\")` on the agent, after the block",
    ),
    (
        &["approval", "requires_approval", "needs_approval", "ask"],
        "to ask a person, write `hook tool_call(name) |_| Decision::ask(\"why\");`",
    ),
    (
        &["on_approval", "on_approval_requested"],
        "write `on_event(approval_requested) |event| …;`",
    ),
    (
        &["price", "cost"],
        "write `model model.priced(price);`, and `Budget::cost` for a cap",
    ),
    (
        &["limiter", "rate_limit"],
        "write `model model.limited(&limiter);`",
    ),
];

pub(crate) fn clauses() -> impl Iterator<Item = &'static str> + Clone {
    SETTINGS.iter().chain(PARTS).chain(SLOTS).copied()
}

pub(crate) fn is_clause(word: &str) -> bool {
    word == "uses" || clauses().any(|clause| clause == word)
}

/// Case and underscores cost nothing, so `onToolUse` finds its match.
fn folded(word: &str) -> String {
    word.to_lowercase().replace(['_', '-'], "")
}

/// Our word for another library's.
pub(crate) fn synonym(word: &str) -> Option<&'static str> {
    let word = folded(word);
    let (_, ours) = SYNONYMS.iter().find(|(theirs, _)| folded(theirs) == word)?;
    Some(ours)
}

/// The candidate that `word` most likely means: itself, else one spelt like it, else its synonym.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl Iterator<Item = &'a str> + Clone,
) -> Option<&'a str> {
    let exact = candidates.clone().find(|name| *name == word);
    exact
        .or_else(|| spelt_like(word, candidates.clone()))
        .or_else(|| spelt_like(synonym(word)?, candidates))
}

fn spelt_like<'a>(
    word: &str,
    candidates: impl Iterator<Item = &'a str> + Clone,
) -> Option<&'a str> {
    let word = folded(word);
    let distances = candidates
        .clone()
        .map(|name| (strsim::osa_distance(&word, &folded(name)), name));
    let near = distances
        .filter(|(distance, _)| *distance <= (word.len() / 3).max(1))
        .min_by_key(|(far, _)| *far);
    let mut longer = candidates.filter(|name| word.len() > 3 && folded(name).starts_with(&word));
    near.map(|(_, name)| name)
        .or_else(|| longer.next().filter(|_| longer.next().is_none()))
}

/// "did you mean `x`?", or where the thing is written instead, or else the whole list.
pub(crate) fn advice<'a>(word: &str, candidates: impl Iterator<Item = &'a str> + Clone) -> String {
    if let Some(name) = closest(word, candidates.clone()) {
        return format!("did you mean `{name}`?");
    }
    if let Some((_, place)) = ELSEWHERE.iter().find(|(words, _)| words.contains(&word)) {
        return (*place).to_owned();
    }
    let names: Vec<_> = candidates.map(|name| format!("`{name}`")).collect();
    format!("expected one of {}", names.join(", "))
}

pub(crate) fn upper_camel(snake: &str) -> String {
    let capitalized = |word: &str| {
        word.chars()
            .take(1)
            .flat_map(char::to_uppercase)
            .chain(word.chars().skip(1))
            .collect()
    };
    snake
        .split('_')
        .map(|word| -> String { capitalized(word) })
        .collect()
}
