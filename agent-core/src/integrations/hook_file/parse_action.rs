//! A hook's `action` table.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::action::Action;
use super::http_action::HttpAction;
use super::pager_formats::Format;
use super::shell_action::ShellAction;
use super::table::{Field, Mistake, Table};
use super::trigger::Trigger;
use crate::HookKind;
use crate::integrations::http;
use crate::integrations::secrets::Secrets;
use crate::paging::{Groups, Queue};

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
/// A command takes four file descriptors, and many processes may have only 1,024.
const DEFAULT_PAGES_AT_ONCE: u64 = 16;
/// More, since a gate may wait for a person.
const DEFAULT_GATES_AT_ONCE: u64 = 64;
const DEFAULT_QUEUED: u64 = 100_000;
const PAGERDUTY_URL: &str = "https://events.pagerduty.com/v2/enqueue";

const SHARED_KEYS: [&str; 6] = [
    "type",
    "timeout_ms",
    "retry_ms",
    "group_ms",
    "max_concurrent",
    "max_queued",
];
const SHELL_KEYS: [&str; 2] = ["command", "env_remove"];
const HTTP_KEYS: [&str; 7] = [
    "url",
    "console",
    "method",
    "headers",
    "format",
    "routing_key",
    "severity",
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Shell,
    Http,
    Ask,
}

pub(super) struct Settings {
    pub(super) action: Action,
    pub(super) timeout: Duration,
    pub(super) retry_for: Option<Duration>,
    pub(super) queue: Queue,
    pub(super) groups: Groups,
}

pub(super) fn settings(
    field: Field<'_>,
    event: &str,
    trigger: Trigger,
    path: &Path,
) -> Result<Settings, Mistake> {
    let table = field.table(&[&SHARED_KEYS[..], &SHELL_KEYS, &HTTP_KEYS, &["reason"]].concat())?;
    let kind = table.require("type")?.choice([
        ("shell", Kind::Shell),
        ("http", Kind::Http),
        ("ask", Kind::Ask),
    ])?;
    if kind != Kind::Ask {
        table.forbid(&["reason"], "goes only with `type = \"ask\"`")?;
    }
    let is_gate = matches!(trigger, Trigger::Gate(_));
    // Version 1 of the format allows the key on this one gate, and such a file must still open.
    if is_gate && event != "user_prompt_submit" {
        table.forbid(
            &["retry_ms"],
            "has no use on a gate, whose run waits for the answer",
        )?;
    }
    if trigger != Trigger::Error {
        table.forbid(&["group_ms"], "goes only with `event = \"error\"`")?;
    }
    let positive = |key| table.get(key).map(Field::positive_number).transpose();
    let number = |key| table.get(key).map(Field::number).transpose();
    let count = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
    let at_once = if is_gate {
        DEFAULT_GATES_AT_ONCE
    } else {
        DEFAULT_PAGES_AT_ONCE
    };
    Ok(Settings {
        timeout: Duration::from_millis(positive("timeout_ms")?.unwrap_or(DEFAULT_TIMEOUT_MS)),
        retry_for: number("retry_ms")?.map(Duration::from_millis),
        queue: Queue::new(
            count(positive("max_concurrent")?.unwrap_or(at_once)),
            count(number("max_queued")?.unwrap_or(DEFAULT_QUEUED)),
        ),
        groups: Groups::new(positive("group_ms")?.map(Duration::from_millis)),
        action: match kind {
            Kind::Http => {
                table.forbid(&SHELL_KEYS, "goes only with `type = \"shell\"`")?;
                Action::Http(Box::new(http_action(field, &table, is_gate)?))
            }
            Kind::Shell => {
                table.forbid(&HTTP_KEYS, "goes only with `type = \"http\"`")?;
                Action::Shell(shell_action(field, &table, is_gate, path)?)
            }
            Kind::Ask if trigger != Trigger::Gate(HookKind::ToolCall) => {
                return Err(
                    field.mistake("`type = \"ask\"` goes only with `event = \"tool_call\"`")
                );
            }
            Kind::Ask => {
                let others = [&SHARED_KEYS[1..], &SHELL_KEYS, &HTTP_KEYS].concat();
                table.forbid(&others, "has no use with `type = \"ask\"`")?;
                Action::Ask(table.require("reason")?.text()?.to_owned())
            }
        },
    })
}

fn shell_action(
    whole: Field<'_>,
    table: &Table<'_>,
    is_gate: bool,
    path: &Path,
) -> Result<ShellAction, Mistake> {
    let command = table.require("command")?;
    if command.text()?.contains("${env:") {
        return Err(
            command.mistake("the shell reads variables itself: write \"$NAME\" in a command")
        );
    }
    let file = std::path::absolute(path)
        .map_err(|error| whole.mistake(format!("the file has no folder: {error}")))?;
    let removed = table
        .get("env_remove")
        .map(Field::items)
        .unwrap_or_default();
    Ok(ShellAction {
        command: command.text()?.to_owned(),
        folder: file.parent().unwrap_or(&file).to_owned(),
        env_remove: removed
            .into_iter()
            .map(variable_name)
            .collect::<Result<_, _>>()?,
        is_gate,
        secrets: Arc::default(),
    })
}

/// A pattern or a `$NAME` would remove nothing, in silence.
fn variable_name(field: Field<'_>) -> Result<String, Mistake> {
    let name = field.text()?.trim();
    if name.contains(|c: char| "$*?=,".contains(c) || c.is_whitespace() || c.is_control()) {
        return Err(
            field.mistake("`env_remove` takes a list of whole names, such as [\"OPENAI_API_KEY\"]")
        );
    }
    Ok(name.to_owned())
}

fn http_action(whole: Field<'_>, table: &Table<'_>, is_gate: bool) -> Result<HttpAction, Mistake> {
    let mut secrets = Secrets::default();
    let formats = [
        ("json", Format::Json),
        ("slack", Format::Slack),
        ("pagerduty", Format::pagerduty()),
    ];
    let mut format = table
        .get("format")
        .map_or(Ok(Format::Json), |field| field.choice(formats))?;
    if let Format::PagerDuty {
        routing_key,
        severity,
    } = &mut format
    {
        *routing_key = table.require("routing_key")?.expanded(|_| ())?;
        secrets.add(routing_key);
        if let Some(field) = table.get("severity") {
            *severity =
                field.choice(["critical", "error", "warning", "info"].map(|name| (name, name)))?;
        }
    } else {
        table.forbid(
            &["routing_key", "severity"],
            "goes only with `format = \"pagerduty\"`",
        )?;
    }

    let (url, at) = match (table.require("url"), &format) {
        (Err(_), Format::PagerDuty { .. }) => (PAGERDUTY_URL.to_owned(), whole),
        (Ok(field), _) => (field.expanded(|value| secrets.add(value))?, field),
        (Err(missing), _) => return Err(missing),
    };
    let url =
        http::parse_url(&url).map_err(|why| at.mistake(format!("`url` is unusable: {why}")))?;
    secrets.add_webhook(&url);

    let console = table.get("console").map(|field| {
        let url = http::parse_url(&field.expanded(|_| ())?);
        url.map_err(|why| field.mistake(format!("`console` is unusable: {why}")))
    });

    let mut headers =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    for field in table
        .get("headers")
        .map(Field::entries)
        .transpose()?
        .into_iter()
        .flatten()
    {
        let value = field.expanded(|value| secrets.add(value))?;
        secrets.add_header(field.key, &value);
        let header = HeaderName::try_from(field.key)
            .ok()
            .zip(HeaderValue::try_from(value).ok());
        let (name, mut value) =
            header.ok_or_else(|| field.mistake("this header has a character that HTTP forbids"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    let methods = ["POST", "PUT", "PATCH", "GET", "DELETE"].into_iter();
    let methods = methods.zip([
        Method::POST,
        Method::PUT,
        Method::PATCH,
        Method::GET,
        Method::DELETE,
    ]);
    let method = table
        .get("method")
        .map_or(Ok(Method::POST), |field| field.choice(methods))?;
    Ok(HttpAction {
        url,
        console: console.transpose()?,
        method,
        headers,
        format,
        is_gate,
        secrets,
        client: OnceLock::new(),
    })
}
