//! A file's text to hooks.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use toml::de::DeTable;

use super::action::Action;
use super::hook::{Hook, Rule};
use super::parse_action::{self, Settings};
use super::syntax;
use super::table::{Field, Mistake, line_at};
use super::trigger::{Trigger, catalog, plain};
use crate::integrations::secrets::Secrets;
use crate::paging::{Groups, Identity, Queue, Sender};
use crate::{EventKind, Name, RetryPolicy, Stage};

const VERSION: u64 = 1;

pub(super) fn hooks(text: &str, path: &Path) -> Result<Vec<Hook>, Mistake> {
    let root = DeTable::parse(text).map_err(|error| syntax::mistake(text, &error))?;
    let fields: Vec<_> = root
        .get_ref()
        .iter()
        .map(|(key, value)| Field {
            key: key.get_ref(),
            value,
        })
        .collect();
    let named = |name: &'static str| {
        fields
            .iter()
            .copied()
            .filter(move |field| plain(field.key) == name)
    };
    for version in named("hooksversion") {
        if version.positive_number()? > VERSION {
            return Err(version.mistake(format!(
                "this release reads hook files up to version {VERSION}; upgrade it"
            )));
        }
    }
    // Other tables are ignored, but not one that was plainly meant for us.
    let has_action = |item: &Field<'_>| {
        item.entries()
            .is_ok_and(|mut keys| keys.any(|field| plain(field.key) == "action"))
    };
    let near = fields
        .iter()
        .filter(|field| matches!(strsim::osa_distance(&plain(field.key), "hooks"), 1));
    if let Some(stray) = near.flat_map(|field| field.items()).find(has_action) {
        return Err(stray.mistake(format!(
            "unknown table {:?}; did you mean `[[hooks]]`?",
            stray.key
        )));
    }
    // An editor that is saving leaves the file empty for a moment, and a reload then would drop
    // every gate.
    if fields.is_empty() {
        return Err(Mistake {
            at: 0,
            message: "the file is empty; for no hooks, write `hooks = []`".to_owned(),
        });
    }
    let inner = fields
        .iter()
        .filter_map(|field| field.entries().ok())
        .flatten()
        .filter(|field| plain(field.key) == "hooks");
    if let Some(stray) = inner
        .flat_map(Field::items)
        .find(has_action)
        .filter(|_| named("hooks").next().is_none())
    {
        return Err(stray.mistake("hooks inside another table are not read; write `[[hooks]]`"));
    }
    let entries = named("hooks").flat_map(Field::items);
    let mut hooks = entries
        .map(|entry| hook(entry, text, path))
        .collect::<Result<Vec<_>, _>>()?;
    share_secrets(&mut hooks);
    Ok(hooks.into_iter().map(|hook| hook.into_hook(path)).collect())
}

fn hook(entry: Field<'_>, text: &str, path: &Path) -> Result<Parsed, Mistake> {
    let table = entry.table(&["event", "stage", "tool_name", "name", "action"])?;
    let (event, trigger) = table
        .require("event")?
        .choice(catalog().map(|entry| (entry.name, (entry.name, entry.trigger))))?;
    if trigger != Trigger::Error {
        table.forbid(&["stage"], "goes only with `event = \"error\"`")?;
    }
    if !trigger.is_stored() {
        let reason = "goes only with `event = \"error\"` or `\"approval_requested\"`";
        table.forbid(&["name"], reason)?;
    }
    if !trigger.has_tool() {
        table.forbid(
            &["tool_name"],
            &format!("would never match, since `{event}` has no tool"),
        )?;
    }
    let stage =
        |field: Field<'_>| field.choice(Stage::ALL.iter().map(|stage| (stage.as_str(), *stage)));
    let tool = |field: Field<'_>| Ok(field.text()?.trim().to_owned());
    let stages = table
        .get("stage")
        .map(|field| field.each(stage))
        .transpose()?;
    let tools = table
        .get("tool_name")
        .map(|field| field.each(tool))
        .transpose()?;
    let Settings {
        action,
        timeout,
        retry_for,
        queue,
        groups,
    } = parse_action::settings(table.require("action")?, event, trigger, path)?;
    let name = table.get("name").map(Field::text).transpose()?;
    let rule = Rule {
        line: line_at(text, entry.value.span().start),
        event,
        trigger,
        stages,
        tools,
        action,
        timeout,
    };
    Ok(Parsed {
        rule,
        name: name.map(|name| name.trim().into()),
        retry_for,
        queue,
        groups,
    })
}

/// A hook whose action does not know the secrets of the others yet.
struct Parsed {
    rule: Rule,
    name: Option<Name>,
    retry_for: Option<Duration>,
    queue: Queue,
    groups: Groups,
}

impl Parsed {
    fn into_hook(self, path: &Path) -> Hook {
        let (rule, file) = (Arc::new(self.rule), path.display());
        let origin = match &self.name {
            Some(name) => format!("{} {name} in {file}", rule.event),
            None => format!("{file}:{}", rule.line),
        };
        let sender = Arc::new(Sender {
            label: format!("the {} hook at {file}:{}", rule.event, rule.line),
            identity: Identity {
                name: self.name,
                kind: rule.action.kind(),
                origin: origin.into(),
            },
            event: match rule.trigger {
                Trigger::Error => Some(EventKind::Error),
                Trigger::Event(kind) => Some(kind),
                Trigger::Gate(_) | Trigger::ToolUse => None,
            },
            receiver: rule.clone(),
            first_tries: RetryPolicy::new(),
            timeout: rule.timeout,
            retry_for: self.retry_for,
            queue: self.queue,
            groups: self.groups,
        });
        Hook { rule, sender }
    }
}

/// A command inherits the variables that the HTTP actions take their secrets from.
fn share_secrets(hooks: &mut [Parsed]) {
    let mut all = Secrets::default();
    for hook in &*hooks {
        if let Action::Http(http) = &hook.rule.action {
            all.add_unmistakable(&http.secrets);
        }
    }
    let all = Arc::new(all);
    for hook in hooks {
        if let Action::Shell(shell) = &mut hook.rule.action {
            shell.secrets = all.clone();
        }
    }
}
